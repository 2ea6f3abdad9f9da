"""One server per home folder: an OS lock shows whether it is running, and a record holds its pid and URL.

Everything here may wait a moment for another process, so call it off the event loop.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from core.errors import Refusal
from core.home import Home, write_private

LOCK_FILE = "server.lock"
RECORD_FILE = "server.json"
STOPPED_FILE = "server.stopped"


@dataclass(frozen=True)
class ServerRecord:
    """The record of a home folder's latest server, whether or not it is still running."""

    pid: int
    started_at: float
    detached: bool
    url: str | None = None
    """Set once the server is listening."""
    exited_cleanly: bool = False
    problem: str | None = None
    """The error that ended the server, if it could record one."""

    def __str__(self) -> str:
        return f"pid {self.pid}, {self.url or 'still starting'}"


@dataclass(frozen=True)
class ServerState:
    last: ServerRecord | None = None
    locked: bool = False
    stopped: bool = False
    """Whether the server was stopped on purpose, as by `larkwatch stop`, and none has started since."""

    @property
    def living(self) -> ServerRecord | None:
        """The running server, or None. Signal only this pid: without the lock, it may be another program's by now."""
        return self.last if self.locked else None

    @property
    def url(self) -> str | None:
        return self.living.url if self.living else None


class CannotRecord(Refusal):
    pass


class ServerLock:
    """Held for a server's whole life. The kernel releases it however the process ends."""

    def __init__(self, home: Home, *, detached: bool) -> None:
        self._home = home
        self._run = ServerRecord(os.getpid(), time.time(), detached)
        home.create()
        with _turnstile(home):
            self._file = (home.path / LOCK_FILE).open("a")
            if not _try_lock(self._file.fileno()):
                self._file.close()
                raise Refusal(
                    f"A server is already running for {home.path} ({_read_run(home) or 'pid unknown'}): "
                    "use that one, or end it with `larkwatch stop`."
                )
            self._record()
            (home.path / STOPPED_FILE).unlink(missing_ok=True)

    def announce(self, url: str) -> None:
        self._record(url=url)

    def release(self, problem: str | None = None) -> None:
        # If the record cannot be written, as on a full disk, the stop looks like a crash, which does no harm.
        with self._file, suppress(CannotRecord):
            self._record(exited_cleanly=problem is None, problem=problem)

    def _record(self, **changes: Any) -> None:
        self._run = replace(self._run, **changes)
        try:
            write_private(self._home.path / RECORD_FILE, json.dumps(asdict(self._run)) + "\n")
        except OSError as error:
            raise CannotRecord(
                f"Cannot write in {self._home.path} ({error.strerror}): check the folder and its disk."
            ) from error


def read_state(home: Home) -> ServerState:
    try:
        with _turnstile(home), (home.path / LOCK_FILE).open() as file:
            locked = not _try_lock(file.fileno())
            return ServerState(_read_run(home), locked, (home.path / STOPPED_FILE).exists())
    except FileNotFoundError:
        return ServerState()
    except OSError as error:
        raise Refusal(
            f"Cannot use {home.path} as the home folder ({error.strerror}): set LARKWATCH_HOME to another."
        ) from error


def mark_stopped(home: Home) -> None:
    """Tell MCP proxies to leave the server down. The next server to start removes the mark."""
    (home.path / STOPPED_FILE).touch()


@contextmanager
def _turnstile(home: Home) -> Iterator[None]:
    """Locks the home folder briefly, so that the server's lock and its record are taken and read together.

    It also keeps a reader, which takes the server's lock for a moment to test it, from making a server's start fail.
    """
    folder = os.open(home.path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_run(home: Home) -> ServerRecord | None:
    try:
        record = json.loads((home.path / RECORD_FILE).read_bytes())
        # An MCP proxy keeps running through an upgrade, so it may read the record of a newer server.
        return ServerRecord(
            **{key: record[key] for key in ServerRecord.__dataclass_fields__ if key in record}
        )
    except (FileNotFoundError, ValueError, TypeError):
        return None
