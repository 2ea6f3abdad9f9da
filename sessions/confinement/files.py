"""Lets the server, which is not confined, work in folders where an agent may plant links. It all blocks."""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from core.home import is_backup
from sessions.confinement.mounts import Resolver, own_files_outside_home, shows
from sessions.confinement.policy import Confinement

# Passing through a folder needs no right to list it, where the system can tell the two apart.
PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def real_path_within(path: Path, folders: Iterable[Path], confinement: Confinement) -> Path | None:
    """The resolved path, or None unless it is in one of the folders. Our own files and backups stay excluded."""
    real, resolver = path.resolve(), Resolver(confinement)
    hidden = (resolver.hidden, *own_files_outside_home(confinement))
    roots = {resolver.resolve(folder) for folder in folders}.difference(hidden)
    is_shown = any(root and shows(root, real, *hidden) for root in roots)
    return real if is_shown and not any(map(is_backup, real.parents)) else None


def open_file(real: Path) -> BinaryIO:
    """Open a resolved path to read. Raises `OSError` if it is no plain file, or a part of it has become a link."""
    with _opened(real) as descriptor:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "It is not a plain file")
        return os.fdopen(os.dup(descriptor), "rb")


def list_folder(real: Path) -> list[str]:
    """The sorted names in a folder. The name of a subfolder ends with a slash."""
    with _opened(real) as descriptor, os.scandir(descriptor) as entries:
        return sorted(entry.name + "/" * entry.is_dir() for entry in entries)


def remove_folder(folder: Path) -> None:
    """Remove as much of the folder as possible, however deep it is and whatever its permissions are.

    `shutil.rmtree` recurses, so a deep folder makes it raise. Here each level is moved to the top in its turn.
    """
    with suppress(OSError), _entered(str(folder)) as top:
        waiting = _move_folders_up(top, top)
        while waiting:
            with suppress(OSError), _entered(name := waiting.pop(), top) as inner:
                waiting += _move_folders_up(inner, top)
                os.rmdir(name, dir_fd=top)
        folder.rmdir()


def _move_folders_up(inner: int, top: int) -> list[str]:
    """Move the subfolders of `inner` into `top`, and delete its other entries. Returns the subfolders' new names."""
    with os.scandir(inner) as listing:
        entries = list(listing)
    moved = []
    for entry in entries:
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                _unlock(entry.name, inner)  # Moving a folder writes to it.
                os.rename(entry.name, name := secrets.token_hex(8), src_dir_fd=inner, dst_dir_fd=top)
                moved.append(name)
            else:
                os.unlink(entry.name, dir_fd=inner)
    return moved


def _unlock(name: str, within: int | None) -> None:
    with suppress(OSError, NotImplementedError, ValueError):  # How Python reports a symbolic link.
        os.chmod(name, 0o700, dir_fd=within, follow_symlinks=False)


@contextmanager
def _entered(name: str, within: int | None = None) -> Iterator[int]:
    _unlock(name, within)
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=within)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _opened(real: Path) -> Iterator[int]:
    """Open a path without following any link, and without blocking, since opening a pipe would wait for ever."""
    descriptor = os.open(real.anchor, PASS_THROUGH)
    try:
        steps = [(name, PASS_THROUGH) for name in real.parts[1:-1]]
        for name, flags in [*steps, (real.name or ".", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)]:
            outer, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)
