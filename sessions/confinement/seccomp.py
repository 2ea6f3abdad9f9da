"""The system calls that a restricted process is refused on Linux, as a BPF program.

A Unix socket leads to Docker, systemd, D-Bus, tmux or ssh-agent, which act unconfined, and neither a read-only
mount nor Landlock before its ninth version stops a connection. The kernel's keyrings hold the user's logins.
"""

import errno
import platform
import socket
import struct
from dataclasses import dataclass

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
X32_CALLS, SOCKET_TYPE_MASK = 0x40000000, 0xF
IO_URING_SETUP = 425


@dataclass(frozen=True)
class _Numbers:
    architecture: int
    socket: int
    socketpair: int
    keyring: tuple[int, ...]


PROCESSORS = {
    "x86_64": _Numbers(0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": _Numbers(0xC00000B7, 198, 199, (217, 218, 219)),
}


def socket_filter() -> bytes:
    """Build the BPF program. Raises `OSError` on a processor whose system calls we do not know."""
    if not (numbers := PROCESSORS.get(platform.machine())):
        raise OSError(f"there is no socket filter for {platform.machine()}")
    allow, refuse = _step(RETURN, ALLOW), _step(RETURN, FAIL_WITH | errno.EACCES)
    unknown = _step(RETURN, FAIL_WITH | errno.ENOSYS)
    steps = [
        *(_step(LOAD, ARCHITECTURE), _step(IF_EQUAL, numbers.architecture, then=1), unknown),
        *(_step(LOAD, NUMBER), _step(IF_AT_LEAST, X32_CALLS, otherwise=1), unknown),
    ]
    # io_uring opens sockets without a system call.
    for number in (IO_URING_SETUP, *numbers.keyring):
        steps += _when(number, unknown)
    steps += _when(numbers.socket, _step(LOAD, FIRST_ARGUMENT), *_when(socket.AF_UNIX, refuse), allow)
    # Node.js makes its pipes from socket pairs. Only a datagram pair can be pointed at another socket.
    steps += _when(
        numbers.socketpair,
        *(_step(LOAD, SECOND_ARGUMENT), _step(AND, SOCKET_TYPE_MASK)),
        *(*_when(socket.SOCK_STREAM, allow), *_when(socket.SOCK_SEQPACKET, allow), refuse),
    )
    return b"".join([*steps, allow])


def _when(value: int, *steps: bytes) -> list[bytes]:
    return [_step(IF_EQUAL, value, otherwise=len(steps)), *steps]


def _step(code: int, value: int, *, then: int = 0, otherwise: int = 0) -> bytes:
    """One BPF instruction. `then` and `otherwise` are how many steps to skip."""
    return struct.pack("=HBBI", code, then, otherwise, value)
