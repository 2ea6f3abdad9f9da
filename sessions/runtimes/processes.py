"""Starts a child process, and ends it with every process that carries its marker or descends from one that does."""

import asyncio
import logging
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sessions.runtimes.environment import MARKER_VARIABLE

if TYPE_CHECKING:
    import psutil

logger = logging.getLogger(__name__)

# A killed process that the kernel holds for longer, as on a dead network disk, can never run again anyway.
EXIT_TIMEOUT_SECONDS = 30.0
EXIT_POLL_SECONDS = 0.005
DRAIN_SECONDS = 2
STDIN, STDOUT = 0, 1


class ChildProcess(asyncio.SubprocessProtocol):
    """A child process whose descendants end when it ends. A subclass takes its output in `pipe_data_received`.

    Not asyncio's `Process`, which hears of an exit only once every grandchild has let go of the pipes.
    """

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self._over: asyncio.Future[None] = loop.create_future()
        """Done once it has exited or is being ended."""
        self._drained: asyncio.Future[None] = loop.create_future()

    async def spawn(
        self, arguments: Sequence[str], environment: Mapping[str, str], *, folder: Path, marker: str
    ) -> None:
        """Start the process. `marker` must be the one in `environment`. Raises `OSError`."""
        self._marker = marker
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *arguments, cwd=folder, env=environment, start_new_session=True
        )

    @property
    def is_alive(self) -> bool:
        return not self._over.done()

    @property
    def status(self) -> int | None:
        return self._transport.get_returncode()

    def write_line(self, line: str) -> None:
        """Write a line to its stdin. The line is dropped if that is closed."""
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(STDIN))
        if not stdin.is_closing():
            stdin.write(line.encode() + b"\n")

    async def close(self) -> None:
        """Kill all its processes, and wait until they are gone. Cancelling the wait does not stop that."""
        await asyncio.shield(self._end_soon())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def process_exited(self) -> None:
        self._end_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)

    def _end_soon(self) -> asyncio.Task[None]:
        if self.is_alive:
            self._over.set_result(None)
            if self.status is None:
                # Finding the whole tree takes a moment, and its own group can be stopped right now.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._transport.get_pid(), signal.SIGSTOP)
            self._ending = asyncio.create_task(self._end())
        return self._ending

    async def _end(self) -> None:
        try:
            await end_processes(self._marker, leader=self._transport.get_pid())
            await asyncio.wait([self._drained], timeout=DRAIN_SECONDS)
        finally:
            self._transport.close()


async def end_processes(marker: str, *, leader: int | None = None) -> None:
    """Kill the processes that carry `marker`, with their descendants, and wait until they are gone.

    `leader` is a child that we started with `start_new_session` and that lives or has only just ended. With
    it, those of its descendants are found too that have lost both the marker and their parent.
    """
    await asyncio.to_thread(_end, lambda found: found == marker, leader)


async def end_orphans(marker_prefix: str) -> None:
    """End what an earlier run of this node left behind."""
    if not marker_prefix:
        raise ValueError("An empty prefix would match the agents of every other larkwatch on this machine.")
    if ended := await asyncio.to_thread(_end, lambda found: found.startswith(marker_prefix), None):
        logger.info("Ended %d processes that an earlier run left behind", ended)


@dataclass(frozen=True)
class _Seen:
    process: "psutil.Process"
    parent: int
    session: int
    is_marked: bool


def _end(is_ours: Callable[[str], bool], leader: int | None) -> int:
    ended: set[psutil.Process] = set()
    while frozen := _freeze(is_ours, leader, passing_over=ended):
        # Children first: when a parent dies, the kernel wakes the stopped groups that it leaves behind.
        killed = [process for process in reversed(frozen) if _signal(process, signal.SIGKILL)]
        _wait_until_gone(killed)
        ended.update(frozen)
    return len(ended)


def _freeze(
    is_ours: Callable[[str], bool], leader: int | None, passing_over: "set[psutil.Process]"
) -> "list[psutil.Process]":
    """Stop all before killing any, so that none can fork away or act on the death of another."""
    frozen: dict[psutil.Process, None] = {}
    while True:
        family = _family(_survey(is_ours), leader)
        fresh = [process for process in family if process not in frozen and process not in passing_over]
        if not fresh:
            return list(frozen)
        for process in fresh:
            _signal(process, signal.SIGSTOP)
            frozen[process] = None


def _survey(is_ours: Callable[[str], bool]) -> dict[int, _Seen]:
    import psutil

    seen = {}
    # We carry a marker ourselves if an agent started us.
    for pid in set(psutil.pids()) - {0, os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                marker = _marker_of(process)
                is_marked = marker is not None and is_ours(marker)
                seen[pid] = _Seen(process, process.ppid(), os.getsid(pid), is_marked)
    return seen


def _marker_of(process: "psutil.Process") -> str | None:
    import psutil

    try:
        return process.environ().get(MARKER_VARIABLE)
    except psutil.AccessDenied:
        return None


def _family(seen: dict[int, _Seen], leader: int | None) -> "list[psutil.Process]":
    """The marked processes and their descendants, parents first.

    The members of a process session all descend from its leader, so they count too.
    """
    below: defaultdict[int, list[int]] = defaultdict(list)
    for pid, one in seen.items():
        below[one.parent].append(pid)
        below[one.session].append(pid)
    family = [pid for pid, one in seen.items() if one.is_marked]
    if leader is not None and (leader not in seen or seen[leader].parent == os.getpid()):
        family += [pid for pid in below[leader] if pid not in family]
    members = set(family)
    for pid in family:
        family += (fresh := set(below[pid]) - members)
        members |= fresh

    def depth(pid: int) -> int:
        steps = 0
        while (pid := seen[pid].parent) in members and steps < len(members):
            steps += 1
        return steps

    return [seen[pid].process for pid in sorted(family, key=depth)]


def _signal(process: "psutil.Process", number: signal.Signals) -> bool:
    import psutil

    try:
        process.send_signal(number)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        logger.warning("Cannot send %s to process %d, which runs as another user", number.name, process.pid)
        return False
    return True


def _wait_until_gone(processes: "list[psutil.Process]") -> None:
    """Wait for the processes to exit. They are not reaped, since asyncio collects our own children's status."""
    deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
    while processes := [process for process in processes if _lives(process)]:
        if time.monotonic() > deadline:
            logger.error("Processes %s were killed, but the system holds them", [p.pid for p in processes])
            return
        time.sleep(EXIT_POLL_SECONDS)


def _lives(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
