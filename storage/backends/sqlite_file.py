"""Reads and copies a SQLite file that a server may have open, without changing it. All of it blocks."""

import fcntl
import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from core.filesystem import draft_folder

NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "fuse.sshfs")
NUMBERED_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%AUTOINCREMENT%'"
STEPS_PER_STOP_CHECK = 100_000


def connect(path: Path) -> sqlite3.Connection:
    # With no log beside it nobody has it open, and a mere reader would leave one behind, owned by this user.
    at_rest = not any(Path(f"{path.resolve()}-{log}").exists() for log in ("wal", "journal"))
    # Even a reader deletes the log of a file that has been emptied, and that may be all that is left.
    at_rest |= path.is_file() and not path.stat().st_size
    return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={at_rest:d}", uri=True, timeout=1)


def parts_of(path: Path) -> list[Path]:
    """The database file and its log files, as far as they exist."""
    return [file for part in ("", "-wal", "-shm", "-journal") if (file := Path(f"{path}{part}")).exists()]


def is_open_elsewhere(path: Path) -> bool:
    """Whether another process has the file open. In WAL mode every connection keeps a lock on it.

    Do not call it from a process that has the file open, which would lose its own lock.
    """
    with path.open("r+b") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def size(path: Path) -> int:
    """The size in bytes of the file and its write-ahead log."""
    total = 0
    for part in (path, Path(f"{path.resolve()}-wal")):
        with suppress(FileNotFoundError):
            total += part.stat().st_size
    return total


def migrations_of(path: Path) -> set[str]:
    with closing(connect(path)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tortoise_migrations'").fetchone():
            return set()
        return {name for (name,) in database.execute("SELECT name FROM tortoise_migrations")}


def rows_in(path: Path, query: str, *values: object) -> list[tuple[Any, ...]]:
    with closing(connect(path)) as database:
        return database.execute(query, values).fetchall()


def fact_in(path: Path, key: str) -> str | None:
    rows = rows_in(path, "SELECT value FROM fact WHERE key = ?", key)
    return str(rows[0][0]) if rows else None


def check(path: Path, *, thoroughly: bool = False, stopping: threading.Event | None = None) -> None:
    """Raises `sqlite3.Error` unless it is sound. `thoroughly` also compares each index with its table."""
    with closing(connect(path)) as database:
        if stopping:
            database.set_progress_handler(stopping.is_set, STEPS_PER_STOP_CHECK)
        (result,) = database.execute(f"PRAGMA {'integrity' if thoroughly else 'quick'}_check(1)").fetchone()
    if result != "ok":
        error = sqlite3.DatabaseError(" ".join(result.removeprefix("*** in database main ***").split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def copy_into(path: Path, copy: Path) -> None:
    """Copy the database, as of one commit, into a new private file. Writers carry on meanwhile."""
    copy.touch(mode=0o600, exist_ok=False)
    with closing(connect(path)) as database:
        database.execute("VACUUM INTO ?", [str(copy)])
    check(copy)
    with copy.open("rb") as file:
        os.fsync(file.fileno())


def snapshot(path: Path, copy: Path) -> None:
    """Like `copy_into`, but the copy appears whole or not at all."""
    with draft_folder(copy.parent, f".{path.name}.copy-") as draft:
        copy_into(path, draft / copy.name)
        (draft / copy.name).replace(copy)


def network_file_system(path: Path) -> str | None:
    """The kind of network file system that `path` is on, if any. WAL needs shared memory, which those lack."""
    holding = [
        mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)
    ]
    nearest = max(reversed(holding), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest.fstype if nearest and nearest.fstype in NETWORK_FILE_SYSTEMS else None
