"""The command line for Landlock, which refuses a process whatever is not on a list, and needs no namespaces."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from sessions.confinement.mounts import Mounts, is_within
from sessions.confinement.policy import Confinement
from sessions.confinement.seccomp import socket_filter

LAUNCHER = Path(__file__).with_name("landlock_launcher.py")
# Not /dev/pts or /dev/shm, which are shared with the user's terminals and programs.
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


def wrap(command: Sequence[str], confinement: Confinement, mounts: Mounts) -> list[str]:
    """Build the launcher's command line. It may list folders, so it blocks."""
    rules = ["read:/proc", *(f"write:{device}" for device in DEVICES)]
    rules += [f"list:{folder.resolve()}" for folder in confinement.import_roots]
    for mount in mounts.mounts:
        access = "write" if mount.is_writable else "read"
        rules += [f"{access}:{path}" for path in _around(mounts.hidden, mount.path)]
    return [sys.executable, "-I", "-S", str(LAUNCHER), socket_filter().hex(), *rules, "--", *command]


def _around(hidden: Path, path: Path) -> Iterator[Path]:
    """The paths that cover `path` except for `hidden`. A Landlock rule has no exceptions, so siblings are listed."""
    if not is_within(hidden, path):
        yield path
    elif path != hidden:
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _around(hidden, entry)
