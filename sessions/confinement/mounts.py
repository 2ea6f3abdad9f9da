"""Turns the paths that a process may use into real paths that expose none of our own files. It all blocks."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from core import secret_store
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from sessions.confinement.policy import Confinement

# larkwatch's own entries in its home folder. Any other link there is the user's, such as one to a named workspace.
HOME_ENTRIES = (
    *("config.toml", secret_store.FILE_NAME, "key", "token", "agent-token", "server.log", "server.log.1"),
    *("backups", "sessions", "workspaces", "downloads", "outbox", "jobs"),
)
# The database, its logs, the copies that an upgrade keeps, drafts of such copies, and what a restore sets aside.
DATABASE_FILE_PATTERNS = (
    "{}",
    "{}-wal",
    "{}-shm",
    "{}-journal",
    "{}.format-*",
    ".{}.copy-*",
    "replaced-*/{}*",
)


def own_files_outside_home(confinement: Confinement) -> list[Path]:
    """The real paths of larkwatch's files outside its home folder. All exist, and none is within another.

    A linked folder that contains our home folder, or the user's, does not count as ours.
    """
    home, user = confinement.home.resolve(), Path.home().resolve()
    linked = (Path(os.path.realpath(home / name)) for name in HOME_ENTRIES if (home / name).is_symlink())
    found = {
        path
        for path in (*linked, *_database_files(confinement.database, home))
        if os.access(path, os.F_OK)
        and not (path.is_relative_to(home) or home.is_relative_to(path) or user.is_relative_to(path))
    }
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _database_files(database: Path | None, home: Path) -> Iterator[Path]:
    if not database:
        return
    for path in {database.parent.resolve() / database.name, database.resolve()}:
        if not path.is_relative_to(home):
            for pattern in DATABASE_FILE_PATTERNS:
                yield from map(Path.resolve, path.parent.glob(pattern.format(glob.escape(path.name))))


MAX_LINKS = 40

WRITES_AROUND_HOME = LocalizedText(
    en="A restricted agent cannot be allowed to write to {path}, which holds larkwatch's home folder: "
    "name a narrower folder in the expert's write_paths.",
    zh="{path} 包含 larkwatch 的主目录，不能让受限的 Agent 写入。请在专家的 write_paths 里改用范围更小的文件夹。",
)
_SHOWS_OUR_FILE = LocalizedText(
    en="A restricted agent cannot be given {folder}: {path} is one of larkwatch's own files. "
    "Move that elsewhere, or name a narrower folder.",
    zh="不能把 {folder} 开放给受限的 Agent：{path} 是 larkwatch 自己的文件。请把它移到别处，或改用范围更小的文件夹。",
)


class UnsafePath(Refusal):
    """A configured path cannot be given to an agent safely. The fault is in the settings, not in the machine."""


@dataclass(frozen=True)
class Mount:
    path: Path
    """It exists, and no part of it is a link."""
    is_writable: bool


@dataclass(frozen=True)
class Mounts:
    """All of the file system that a restricted process sees."""

    mounts: Sequence[Mount]
    """Each comes after those that contain it."""
    links: dict[Path, str]
    """The links on the way to the mounts, with their targets."""
    hidden: Path
    """larkwatch's home folder. Nothing in it is shown by a mount that lies outside it."""
    outlying: Sequence[Path]
    """Our files elsewhere, to be hidden likewise. No mount of a restricted process holds one."""

    def covering(self, path: Path) -> list[Mount]:
        return [mount for mount in self.mounts if shows(mount.path, path, self.hidden, *self.outlying)]


class Resolver:
    """Follows links, but never one that a restricted process could have planted."""

    def __init__(self, confinement: Confinement) -> None:
        self.hidden = confinement.home.resolve()
        self.links: dict[Path, str] = {}
        self._workspaces = str(Home(self.hidden).workspaces.resolve())
        self._real: dict[str, str] = {}
        self._writable: set[Path] = set()
        self._untrusted: set[Path] = set()
        self._way: list[str] = []
        if confinement.isolation == "restricted":
            self._writable = {Path(os.path.realpath(path)) for path in writable_paths(confinement)}
            others = {Path(os.path.realpath(path)) for path in confinement.open_to_others}
            self._untrusted = self._writable | others

    def resolve(self, path: Path) -> Path | None:
        """The real path. None if it does not exist, or is reached by a link that a restricted process could have made.

        For a path within some session's default workspace, that workspace, whose contents may change at any time.
        """
        try:
            return Path(self._follow(str(path), depth=0))
        except OSError:
            return None

    def way_to(self, path: Path) -> list[Path]:
        """The real folders in which a name is looked up to reach the path, as far as it can be resolved."""
        self._real.clear()
        self._way.clear()
        self.resolve(path)
        return list(map(Path, self._way))

    def is_untrusted(self, real: Path) -> bool:
        """Whether a restricted process may have written it."""
        return self._is_a_workspace(str(real)) or any(is_within(real, folder) for folder in self._untrusted)

    def is_shown_whole(self, real: Path) -> bool:
        """Whether a path within it gets no mount of its own."""
        return self._is_a_workspace(str(real)) or any(is_within(real, folder) for folder in self._writable)

    def _is_a_workspace(self, real: str) -> bool:
        return real.rpartition("/")[0] == self._workspaces

    def _follow(self, path: str, depth: int) -> str:
        if depth > MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        parent, _, name = path.rstrip("/").rpartition("/")
        if not name:
            return "/"
        if path not in self._real:
            self._real[path] = self._step(self._follow(parent, depth), name, depth)
        return self._real[path]

    def _step(self, folder: str, name: str, depth: int) -> str:
        self._way.append(folder)
        if self._is_a_workspace(folder) or name == ".":
            return folder
        if name == "..":
            return str(Path(folder).parent)
        path = f"{folder.rstrip('/')}/{name}"
        try:
            target = os.readlink(path)  # noqa: PTH115 (Path would respell the target)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return path
        if self.is_untrusted(Path(folder)):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        real = self._follow(target if target.startswith("/") else f"{folder}/{target}", depth + 1)
        self.links[Path(path)] = target
        return real


def writable_paths(confinement: Confinement) -> list[Path]:
    is_restricted = confinement.isolation == "restricted"
    paths = [*confinement.writable]
    if is_restricted:
        paths += [confinement.private_home, confinement.private_temp]
    if confinement.workspace_is_writable or not is_restricted:
        paths.append(confinement.workspace)
    return paths


def mounts_for(confinement: Confinement, resolver: Resolver, further: Iterable[Path]) -> Mounts:
    """Work out the mounts of a process. The paths in `further` are added read-only. Raises `UnsafePath`."""
    hidden, outlying = resolver.hidden, own_files_outside_home(confinement)
    writable = set(_resolved(resolver, writable_paths(confinement)))
    readable = set(_resolved(resolver, [confinement.workspace, *confinement.readable, *further]))
    if confinement.isolation == "restricted":
        for path in writable.intersection(hidden.parents):
            # It could rename a folder on the way there, and find the home folder unprotected next time.
            raise UnsafePath(WRITES_AROUND_HOME.format(path=path))
        for part in outlying:
            # Covering a file would last only until it is next replaced, as an editor does.
            for path in (writable | readable).intersection((part, *part.parents)):
                raise UnsafePath(_SHOWS_OUR_FILE.format(folder=path, path=part))
    kept: list[Mount] = []
    for path in sorted((writable | readable) - {hidden, *outlying}, key=lambda path: path.parts):
        mount = Mount(path, path in writable)
        if not any(
            one.is_writable >= mount.is_writable and shows(one.path, path, hidden, *outlying) for one in kept
        ):
            kept.append(mount)
    return Mounts(kept, resolver.links, hidden, outlying)


def is_within(path: Path, folder: Path) -> bool:
    """`Path.is_relative_to`, many times faster."""
    return f"{path}/".startswith(str(folder).rstrip("/") + "/")


def shows(mounted: Path, path: Path, *hidden: Path) -> bool:
    return is_within(path, mounted) and all(
        is_within(mounted, one) or not is_within(path, one) for one in hidden
    )


def _resolved(resolver: Resolver, paths: Iterable[Path]) -> Iterator[Path]:
    return filter(None, map(resolver.resolve, paths))
