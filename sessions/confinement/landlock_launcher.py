"""Runs a command under Landlock: `landlock_launcher.py FILTER ACCESS:PATH... -- COMMAND...`.

It starts before every confined process, so it imports next to nothing. It stays behind, outside the confinement,
as the parent of whatever the command orphans, so that no daemon outlives the command or hides from a stop.
"""

import ctypes
import os
import stat
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
# Under an older ABI, any file could be truncated.
MIN_ABI = 3
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES, TRUNCATE, IOCTL_DEV = 1 << 6 | 1 << 11, 1 << 14, 1 << 15
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV
RIGHTS = {"list": READ_DIR, "read": EXECUTE | READ_FILE | READ_DIR, "write": ~MAKE_DEVICES}
SCOPE_SOCKETS_AND_SIGNALS = 3
SET_SECCOMP, SECCOMP_FILTER, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 22, 2, 36, 38
CAPABILITIES_VERSION = 0x20080522
SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGTERM, SIGXFSZ = 1, 2, 9, 13, 15, 25
DEFAULT, IGNORE = 0, 1
CANNOT_RUN, NOT_FOUND, BY_SIGNAL = 126, 127, 128

libc = ctypes.CDLL(None, use_errno=True)


def main(arguments: list[str]) -> int:
    end = arguments.index("--")
    (program, *rules), command = arguments[:end], arguments[end + 1 :]
    _call("prctl", SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if child := os.fork():
        return _supervise(child)
    try:
        _call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _restrict_files(rules)
        # Drop all capabilities, or root could read the server's environment. With no_new_privs, exec restores none.
        _call("capset", _words(CAPABILITIES_VERSION), _words(0, 0, 0))
        _filter_calls(bytes.fromhex(program))
    except OSError as error:
        print(f"Landlock cannot be used: {error}", file=sys.stderr)
        return CANNOT_RUN
    for ignored_by_python in (SIGPIPE, SIGXFSZ):
        libc.signal(ignored_by_python, ctypes.c_void_p(DEFAULT))
    words = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
    libc.execvp(words[0], words)
    print(f"{command[0]}: {os.strerror(ctypes.get_errno())}", file=sys.stderr)
    return NOT_FOUND


def _restrict_files(rules: list[str]) -> None:
    abi = _call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION)
    if abi < MIN_ABI:
        raise OSError(f"this kernel has its version {abi}, and {MIN_ABI} (Linux 6.2) is needed")
    handled = (IOCTL_DEV if abi >= 5 else TRUNCATE) * 2 - 1
    attributes = _words(handled, 0, SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = _call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for rule in rules:
        access, _, path = rule.partition(":")
        try:
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(opened).st_mode)
        rights = RIGHTS[access] & (handled if is_folder else handled & FILE_RIGHTS)
        _call("syscall", ADD_RULE, ruleset, PATH_BENEATH, _words(rights, opened), 0)
        os.close(opened)
    _call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _filter_calls(program: bytes) -> None:
    steps = ctypes.create_string_buffer(program)
    _call("prctl", SET_SECCOMP, SECCOMP_FILTER, _words(len(program) // 8, ctypes.addressof(steps)), 0, 0)


def _supervise(child: int) -> int:
    """Wait for the command, kill its orphans, and return its status as a shell or bubblewrap would.

    The pipes are kept open, so that they close only once the status is known.
    """
    for meant_for_the_command in (SIGHUP, SIGINT, SIGTERM):
        libc.signal(meant_for_the_command, ctypes.c_void_p(IGNORE))
    ended, status = os.wait()
    while ended != child:
        ended, status = os.wait()
    while orphans := _children():
        for orphan in orphans:
            os.kill(orphan, SIGKILL)
            os.waitpid(orphan, 0)
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else BY_SIGNAL - code


def _children() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal() and _is_child(int(name))]


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _words(*values: int) -> bytes:
    """A C structure of 64-bit fields. Both processors of the socket filter are little-endian."""
    return b"".join(value.to_bytes(8, "little") for value in values)


def _call(function: str, *arguments: int | bytes) -> int:
    typed = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(libc, function)(*typed)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
