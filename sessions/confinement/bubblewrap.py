"""The command line for bubblewrap, which gives a process its own view of the files and of the processes.

There is no `--die-with-parent`, which fires when the thread that started it ends, and no `--new-session`, since
whoever starts the command gives it a session, and stops it by that. Variables are never set or unset here: they
would be on the command line, or stay in /proc/1/environ.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from sessions.confinement.mounts import Mount, Mounts, is_within
from sessions.confinement.policy import Confinement
from sessions.confinement.seccomp import socket_filter

SSH_INCLUDES = Path("/etc/ssh/ssh_config.d")
UNPRIVILEGED_ID = "1000"
# bubblewrap takes a filter only as an open file.
WITH_FILTER_OPEN = ("/bin/sh", "-c", 'exec "$@" 9<"$0"')


def wrap(command: Sequence[str], confinement: Confinement, mounts: Mounts) -> list[str]:
    """Build the `bwrap` command line. It writes in the private folder, so it blocks."""
    if not (program := shutil.which("bwrap")):
        raise FileNotFoundError("bwrap is not installed")
    arguments = [str(Path(program).absolute()), "--unshare-user", "--unshare-pid", "--cap-drop", "ALL"]
    if confinement.has_own_sandbox and os.geteuid() == 0:
        # Without capabilities, root cannot make the user namespace of an inner sandbox.
        arguments += ["--uid", UNPRIVILEGED_ID, "--gid", UNPRIVILEGED_ID]
    if confinement.isolation == "restricted":
        stored_filter = _stored(confinement.private / "socket-filter", socket_filter())
        arguments = [*WITH_FILTER_OPEN, stored_filter, *arguments, "--seccomp", "9", *_allow_list(mounts)]
    else:
        arguments += ["--dev-bind", "/", "/", *_processes(), *_ssh_includes(confinement)]
        for ours in (mounts.hidden, *mounts.outlying):
            arguments += ["--ro-bind", os.devnull, str(ours)] if ours.is_file() else _emptied(ours, mounts)
    return [*arguments, "--chdir", str(confinement.workspace), "--", *command]


def _allow_list(mounts: Mounts) -> list[str]:
    outside = [mount for mount in mounts.mounts if not is_within(mount.path, mounts.hidden)]
    links = [link for link in mounts.links if not is_within(link, mounts.hidden)]
    # A mount of the root must not cover the fresh folders, nor they the mounts within them.
    root = [mount for mount in outside if mount.path == Path("/")]
    return [
        *("--unshare-ipc", *_binds(root), "--dev", "/dev", "--tmpfs", "/tmp"),
        *_binds(mount for mount in outside if mount not in root),
        *(*_links(links, mounts), *_processes(), *_emptied(mounts.hidden, mounts), "--remount-ro", "/"),
    ]


def _processes() -> list[str]:
    """Arguments for a new /proc. For root, /proc/sys is read-only, since root can write it without capabilities."""
    return ["--proc", "/proc", *(["--ro-bind", "/proc/sys", "/proc/sys"] if os.geteuid() == 0 else [])]


def _emptied(hidden: Path, mounts: Mounts) -> list[str]:
    """An empty, read-only folder in place of one of larkwatch's, with the process's own parts put back."""
    return [
        *("--tmpfs", str(hidden)),
        *_binds(mount for mount in mounts.mounts if is_within(mount.path, hidden)),
        *_links([link for link in mounts.links if is_within(link, hidden)], mounts),
        *("--remount-ro", str(hidden)),
    ]


def _binds(mounts: Iterable[Mount]) -> list[str]:
    return [
        word
        for mount in mounts
        for word in ("--bind" if mount.is_writable else "--ro-bind", str(mount.path), str(mount.path))
    ]


def _links(links: Iterable[Path], mounts: Mounts) -> list[str]:
    missing = (link for link in links if not mounts.covering(link))
    return [word for link in missing for word in ("--symlink", mounts.links[link], str(link))]


def _ssh_includes(confinement: Confinement) -> list[str]:
    """Arguments that mount our own copies over ssh's included config files.

    In a user namespace root's files appear to belong to `nobody`, and ssh refuses to include such a file.
    """
    if os.geteuid() == 0 or not os.access(SSH_INCLUDES, os.R_OK | os.X_OK):
        return []
    files = [path for path in SSH_INCLUDES.iterdir() if path.is_file() and os.access(path, os.R_OK)]
    return [
        word
        for path in files
        for word in (
            "--ro-bind",
            _stored(confinement.private / f"ssh-{path.name}", path.read_bytes()),
            str(path.resolve()),
        )
    ]


def _stored(path: Path, content: bytes) -> str:
    """Write the file atomically and return its path. Several processes of one session may be starting at once."""
    if not (path.exists() and path.read_bytes() == content):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(path)
    return str(path)
