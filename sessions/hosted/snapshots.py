"""Records the state of a workspace as a git tree, and compares two such trees.

The trees are in a git folder of our own, in the session's folder, where its agent cannot write. It borrows the
objects of the workspace's repository and starts from a copy of its index, so only files that differ are read.
The repository is never written to, and none of the programs that its settings name is run.
"""

import asyncio
import os
import secrets
import shutil
import stat
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from pydantic import BaseModel

from core.errors import Refusal
from core.home import is_backup, write_private
from core.language import LocalizedText
from sessions.confinement.files import list_folder, open_file, remove_folder
from sessions.confinement.mounts import own_files_outside_home, shows
from sessions.confinement.policy import Confinement
from sessions.hosted.diffs import MAX_PATCH_BYTES, Diff, parse_diff
from sessions.hosted.git import OFFLINE, GitFailed, run_git
from sessions.hosted.workspaces import Folders
from sessions.runtimes.contract import AgentFailure
from storage.db.database import Database

MAX_SECONDS = 20
MAX_FILES = 10_000
MAX_BYTES = 100 * 2**20
"""With `MAX_FILES`, the most that one snapshot reads: what differs from the one before, or from the index."""
MAX_FILE_BYTES = 5 * 2**20
"""A larger file is not copied. It counts as binary, and as changed when its size or its time does."""
MAX_LISTING_BYTES = 16 * 2**20
MAX_INDEX_BYTES = 256 * 2**20
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

SHARED_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile)$"
"""The repository's settings that say how to read its files. None of them names a program."""
OUR_SETTINGS = (
    *("core.quotePath=false", "core.safecrlf=false", "core.splitIndex=false", "core.untrackedCache=false"),
    *("core.looseCompression=1", f"core.bigFileThreshold={MAX_FILE_BYTES}"),
)
IGNORED_WITHOUT_REPOSITORY = "node_modules/\n.venv/\n__pycache__/\n.DS_Store\n"
VARIABLES = OFFLINE | {"GIT_LITERAL_PATHSPECS": "1"}

TOO_MUCH = LocalizedText(
    en="Too much to compare: over {files:,} files or {megabytes} MB here are new, changed or not in git. "
    "Commit them, or list them in .gitignore.",
    zh="内容太多，无法比较：这里新增、修改或未纳入 git 的文件超过了 {files:,} 个或 {megabytes} MB。"
    "请先提交，或把它们写进 .gitignore。",
)
TOO_SLOW = LocalizedText(
    en="The folder could not be read within {seconds} seconds.", zh="未能在 {seconds} 秒内读完这个文件夹。"
)
FAILED = LocalizedText(en="The changes cannot be read: {cause}", zh="无法读取改动：{cause}")


class Repository(BaseModel, frozen=True):
    """The repository that a workspace lies in."""

    top: Path
    git_folder: Path
    common_folder: Path
    """It differs from `git_folder` in a worktree."""
    object_format: str
    settings: tuple[str, ...]


class _Record(BaseModel):
    repository: Repository | None
    first_tree: str | None = None
    """The workspace as the conversation's first turn found it."""
    is_too_large: bool = False


@dataclass(frozen=True)
class _Update:
    """How to bring the index up to date."""

    read: list[bytes]
    unread: dict[bytes, bytes]
    """What stands in for each file that is too large or cannot be read."""
    removed: list[bytes]


class Snapshots:
    """Its coroutines raise `Refusal`, with the reason in a person's words."""

    def __init__(self, database: Database, confinement: Confinement, folders: Folders) -> None:
        self._database = database
        self._folders = folders
        self._store = folders.snapshots
        self._agents_confinement = confinement
        self._record: _Record | None = None

    async def take_first(self) -> str | None:
        """`take`, at the start of a turn. None if the workspace proved too large, to spare each turn the wait."""
        async with self._opened() as record:
            if record.is_too_large:
                return None
        try:
            tree = await self.take()
        except _TooLarge:
            record.is_too_large = record.first_tree is None
            await self._save(record)
            raise
        if not record.first_tree:
            record.first_tree = tree
            await self._save(record)
        return tree

    async def take(self) -> str:
        """Record the workspace as it is now, and return the tree's id."""
        async with self._opened() as record:
            if not record.repository and not await asyncio.to_thread(os.listdir, self._folders.workspace):
                return EMPTY_TREE  # Most conversations have no files, and need no git.
            # Each snapshot works on a copy of the index, so two can run at once and a crash leaves no lock.
            scratch = self._store / f"scratch-{secrets.token_hex(6)}"
            try:
                await asyncio.to_thread(self._copy_index, scratch, record.repository)
                tree = await self._write_tree(scratch, record)
                await asyncio.to_thread((scratch / "index").replace, self._store / "index")
            except _TooLarge:
                # After a large checkout, the repository's own index is nearer to the truth.
                await asyncio.to_thread((self._store / "index").unlink, missing_ok=True)
                raise
            finally:
                await asyncio.to_thread(remove_folder, scratch)
            if record.is_too_large:
                record.is_too_large = False
                await self._save(record)
            return tree

    async def first_tree(self) -> str | None:
        async with self._opened() as record:
            return record.first_tree

    async def tree_of(self, revision: str) -> str | None:
        """The tree of a revision such as `HEAD` or `main`. None if the workspace's repository has no such one."""
        async with self._opened() as record:
            if not record.repository:
                return None
            try:
                found = await self._ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
            except GitFailed:
                return None
            return found.strip() if found.strip().isalnum() else None

    async def compare(self, old: str, new: str, mask: Callable[[str], str], *, within: str = ".") -> Diff:
        """What changed in the workspace, or in one path of it. `mask` hides passwords."""
        if old == new:
            return Diff()
        command = ("diff-tree", "-r", "-M", "--relative", "--no-ext-diff", "--no-textconv", old, new)
        async with self._opened():
            listing = await self._list(*command, "--raw", "--numstat", "-z", "--", within)
            patch = await self._git(*command, "--patch", "--", within, max_bytes=MAX_PATCH_BYTES)
            return await asyncio.to_thread(
                lambda: parse_diff(listing, patch, may_show=self._may_show, mask=mask)
            )

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[_Record]:
        try:
            async with self._database.clock.timeout(MAX_SECONDS):
                self._record = self._record or await asyncio.to_thread(self._load) or await self._create()
                yield self._record
        except TimeoutError:
            raise _TooLarge(TOO_SLOW.format(seconds=MAX_SECONDS)) from None
        except (GitFailed, AgentFailure, OSError) as error:
            raise Refusal(FAILED.format(cause=str(error))) from error

    def _load(self) -> _Record | None:
        try:
            record = _Record.model_validate_json((self._store / "record.json").read_bytes())
        except FileNotFoundError:
            return None
        if record.repository and not record.repository.common_folder.is_dir():
            remove_folder(self._store)  # The objects that it borrowed are gone.
            return None
        return record

    async def _save(self, record: _Record) -> None:
        await asyncio.to_thread(write_private, self._store / "record.json", record.model_dump_json())

    async def _create(self) -> _Record:
        record = _Record(repository=await self._find_repository())
        await asyncio.to_thread(_lay_out, self._store, record.repository)
        await self._save(record)
        return record

    async def _find_repository(self) -> Repository | None:
        workspace = await asyncio.to_thread(self._folders.workspace.resolve)
        # A repository around larkwatch's home folder is not the agent's.
        around = [] if self._folders.workspace_is_ours else workspace.parents
        if not await asyncio.to_thread(any, ((one / ".git").exists() for one in (workspace, *around))):
            return None
        facts = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        try:
            found = (await self._ask("rev-parse", "--path-format=absolute", *facts)).splitlines()
        except GitFailed:  # It is damaged, or hidden from the agent.
            return None
        if len(found) != len(facts) or not workspace.is_relative_to(top := Path(found[0])):
            return None
        if top != workspace and not await self._ask("ls-files"):
            return None  # It may well ignore the whole workspace.
        settings = ""
        with suppress(GitFailed):  # None is set.
            settings = await self._ask("config", "-z", "--get-regexp", SHARED_SETTINGS)
        return Repository(
            top=top,
            git_folder=Path(found[1]),
            common_folder=Path(found[2]),
            object_format=found[3],
            settings=tuple(one.replace("\n", "=", 1) for one in settings.split("\0")[:-1]),
        )

    def _copy_index(self, scratch: Path, repository: Repository | None) -> None:
        scratch.mkdir()
        if (self._store / "index").exists():
            shutil.copy2(self._store / "index", scratch / "index")
        elif repository:
            for name in list_folder(repository.git_folder):
                if name == "index" or name.startswith("sharedindex."):
                    _copy(repository.git_folder / name, (scratch if name == "index" else self._store) / name)

    async def _write_tree(self, scratch: Path, record: _Record) -> str:
        index = scratch / "index"
        # With any other value, git would run itself in each submodule, under that one's settings.
        tracked = await self._list(
            "diff-files", "--name-status", "-z", "--relative", "--ignore-submodules=dirty", index=index
        )
        fields = tracked.split(b"\0")
        statuses = dict(zip(fields[1::2], fields[::2], strict=False))
        removed = [path for path, status in statuses.items() if status == b"D"]
        present = [path for path, status in statuses.items() if status != b"D"]
        new, placeholders = await self._new_files(index, enters_repositories=not record.repository)
        update = await asyncio.to_thread(self._plan, [*present, *new], [*removed, *placeholders])
        await self._update_index(index, "--force-remove", "--stdin", lines=update.removed)
        await self._update_index(index, "--add", "--remove", "--replace", "--stdin", lines=update.read)
        await self._add_stand_ins(index, update.unread)
        return (await self._git("write-tree", "--missing-ok", index=index)).decode().strip()

    async def _new_files(self, index: Path, *, enters_repositories: bool) -> tuple[list[bytes], list[bytes]]:
        """The files that the index lacks, and the entries that were added to it only to find them.

        git lists a repository within the workspace as one folder, unless the index has an entry in there.
        """
        placeholders: list[bytes] = []
        while True:
            listed = await self._list("ls-files", "--others", "--exclude-standard", "-z", index=index)
            paths = listed.split(b"\0")[:-1]
            entries = [path + b".larkwatch" for path in paths if path.endswith(b"/")]
            if not (entries and enters_repositories):
                return [path for path in paths if not path.endswith(b"/")], placeholders
            await self._add_stand_ins(index, dict.fromkeys(entries, b""))
            placeholders += entries

    def _plan(self, paths: Iterable[bytes], removed: Iterable[bytes]) -> _Update:
        update, size = _Update([], {}, list(removed)), 0
        for count, path in enumerate(filter(self._may_show, paths), 1):
            file = self._workspace / os.fsdecode(path)
            try:
                found = file.lstat()
            except FileNotFoundError:
                update.removed.append(path)
                continue
            is_readable = stat.S_ISREG(found.st_mode) and os.access(file, os.R_OK)
            if stat.S_ISLNK(found.st_mode) or stat.S_ISDIR(found.st_mode):
                update.read.append(path)
            elif is_readable and found.st_size <= MAX_FILE_BYTES:
                update.read.append(path)
                size += found.st_size
            else:
                update.unread[path] = b"\0%d %d" % (found.st_size, found.st_mtime_ns)
            if count > MAX_FILES or size > MAX_BYTES:
                raise _too_much()
        return update

    async def _add_stand_ins(self, index: Path, contents: dict[bytes, bytes]) -> None:
        def write() -> bytes:
            files = [index.with_name(str(number)) for number in range(len(contents))]
            for file, content in zip(files, contents.values(), strict=True):
                file.write_bytes(content)
            return b"".join(os.fsencode(file) + b"\n" for file in files)

        if contents:
            files = await asyncio.to_thread(write)
            blobs = await self._git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=files)
            # Unlike the other ways to name a path, this one starts at the top of the repository.
            paths = (bytes(self._workspace.relative_to(self._top) / os.fsdecode(path)) for path in contents)
            lines = [b"100644 %s\t%s" % entry for entry in zip(blobs.split(), paths, strict=True)]
            await self._update_index(index, "--replace", "--index-info", lines=lines)

    async def _update_index(self, index: Path, *options: str, lines: Sequence[bytes]) -> None:
        if lines:
            await self._git("update-index", "-z", *options, index=index, stdin=b"\0".join([*lines, b""]))

    async def _list(self, *arguments: str, index: Path | None = None) -> bytes:
        if len(listing := await self._git(*arguments, index=index)) >= MAX_LISTING_BYTES:
            raise _too_much()
        return listing

    async def _git(
        self,
        *arguments: str,
        index: Path | None = None,
        stdin: bytes = b"",
        max_bytes: int = MAX_LISTING_BYTES,
    ) -> bytes:
        """Run git on our own git folder."""
        repository = self._record and self._record.repository
        settings = (*(repository.settings if repository else ()), *OUR_SETTINGS)
        variables = {
            "GIT_DIR": self._store,
            "GIT_WORK_TREE": self._top,
            "GIT_INDEX_FILE": index or self._store / "none",
        }
        agents = self._agents_confinement
        return await run_git(
            replace(agents, writable=(*agents.writable, self._store)),
            self._database,
            agents.workspace,
            [*(word for setting in settings for word in ("-c", setting)), *arguments],
            variables=VARIABLES | {name: str(path) for name, path in variables.items()},
            stdin=stdin,
            max_bytes=max_bytes,
        )

    async def _ask(self, *arguments: str) -> str:
        """Run git on the workspace's repository. Only for commands that read none of its files."""
        agents = self._agents_confinement
        return os.fsdecode(
            await run_git(agents, self._database, agents.workspace, arguments, variables=VARIABLES)
        )

    @property
    def _top(self) -> Path:
        return self._record.repository.top if self._record and self._record.repository else self._workspace

    @cached_property
    def _workspace(self) -> Path:
        return self._folders.workspace.resolve()

    @cached_property
    def _may_show(self) -> Callable[[bytes], bool]:
        """Tells whether a path is none of larkwatch's own files or backups, which a workspace may hold. It blocks."""
        confinement, workspace = self._agents_confinement, self._workspace
        hidden = (confinement.home.resolve(), *own_files_outside_home(confinement))

        @cache
        def is_in_backup(folder: Path) -> bool:
            return is_backup(folder) or (folder != folder.parent and is_in_backup(folder.parent))

        def may_show(path: bytes) -> bool:
            file = workspace / os.fsdecode(path)
            return shows(workspace, file, *hidden) and not is_in_backup(file.parent)

        return may_show


class _TooLarge(Refusal):
    """The workspace is past a limit on size or time."""


def _too_much() -> _TooLarge:
    return _TooLarge(TOO_MUCH.format(files=MAX_FILES, megabytes=MAX_BYTES // 2**20))


def _lay_out(store: Path, repository: Repository | None) -> None:
    """Make a git folder. `git init` would cost a process, and copy the user's templates."""
    for folder in ("objects/info", "refs", "info"):
        (store / folder).mkdir(parents=True, exist_ok=True)
    (store / "HEAD").write_text("ref: refs/heads/none\n")
    object_format = repository.object_format if repository else "sha1"
    (store / "config").write_text(
        f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"
    )
    # The workspace's .gitattributes could choose one of the user's own filters. This file outranks it.
    (store / "info/attributes").write_text("* -filter\n")
    if repository:
        (store / "objects/info/alternates").write_bytes(os.fsencode(repository.common_folder / "objects"))
        with suppress(OSError):  # It has none.
            _copy(repository.common_folder / "info/exclude", store / "info/exclude")
    else:
        (store / "info/exclude").write_text(IGNORED_WITHOUT_REPOSITORY)


def _copy(source: Path, target: Path) -> None:
    """Copy a repository's file with its time, by which git knows which entries of an index to distrust."""
    with open_file(source) as file:
        found = os.fstat(file.fileno())
        if found.st_size > MAX_INDEX_BYTES:
            raise _too_much()
        target.write_bytes(file.read(found.st_size))
    os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))
