"""Blocking work on whole folders: walking them, and creating one that appears whole or not at all."""

import errno
import fcntl
import logging
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)


def walk(
    path: Path, *, on_error: Callable[[OSError], object] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """The name and the `lstat` of `path` and of everything in it. Without `on_error`, raises `OSError`."""
    waiting = [str(path)]
    while waiting:  # Not os.walk, which recurses: an agent can make folders of any depth.
        current = waiting.pop()
        try:
            facts = os.lstat(current)
            yield current.rpartition(os.sep)[2], facts
            if stat.S_ISDIR(facts.st_mode):
                with os.scandir(current) as entries:
                    waiting += (entry.path for entry in entries)
        except OSError as error:
            if not on_error:
                raise
            on_error(error)


def bytes_of(facts: os.stat_result) -> int:
    """What a file takes on its disk. A folder's own entries are not counted."""
    return min(facts.st_size, facts.st_blocks * 512) if stat.S_ISREG(facts.st_mode) else 0


LOCK, UNFINISHED = "lock", "unfinished"
DRAFT_ENTRY = re.compile(rf"{LOCK}|{UNFINISHED}|larkwatch-\d{{8}}-\d{{6}}")
"""The names that a draft folder can hold. A draft left by an earlier version holds a folder named for its backup."""
REMOVE_AT_END_OF_INPUT = 'read -r _; exec rm -rf -- "$0"'


@contextmanager
def draft_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yields an empty private folder. Rename it to keep it.

    Otherwise it is removed when the block ends. If this process is killed, a cleaner process removes it. After a
    power cut, it is removed when the next draft with this prefix is made here.
    """
    _remove_abandoned(parent, prefix)
    with _claimed(parent, prefix) as folder:
        cleaner = subprocess.Popen(
            ["/bin/sh", "-c", REMOVE_AT_END_OF_INPUT, folder.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
            start_new_session=True,
        )
        with cleaner:
            (folder / UNFINISHED).mkdir(mode=0o700)
            yield folder / UNFINISHED


@contextmanager
def _claimed(parent: Path, prefix: str) -> Iterator[Path]:
    while True:
        folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
        try:
            lock = (folder / LOCK).open("a")
        except FileNotFoundError:
            continue
        try:
            with lock:
                # Until it is locked, another process may take it for abandoned.
                if _lock(lock) is not False and (folder / LOCK).exists():
                    yield folder
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path, prefix: str) -> None:
    for folder in parent.iterdir():
        if not re.fullmatch(rf"{re.escape(prefix)}\w{{8}}", folder.name) or folder.is_symlink():
            continue
        try:
            if all(DRAFT_ENTRY.fullmatch(entry.name) for entry in folder.iterdir()):
                with (folder / LOCK).open("a") as lock:
                    if _lock(lock):
                        shutil.rmtree(folder)
        except FileNotFoundError:
            continue
        except OSError as error:
            log.warning("Cannot remove %s, which was left unfinished: %s", folder, error.strerror)


def _lock(file: IO[str]) -> bool | None:
    """Tries to lock the file, and returns whether that worked. None on a file system without locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno == errno.EWOULDBLOCK else None
    return True
