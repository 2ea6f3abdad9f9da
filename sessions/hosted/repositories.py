"""The repository that checkouts are made from: whether it can serve, and who may have chosen its settings."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from sessions.confinement.chosen_folders import short_path
from sessions.confinement.mechanisms import mechanism_for
from sessions.confinement.policy import Confinement
from sessions.hosted.git import OFFLINE, GitFailed, GitHost, run_git
from storage.db.database import Database
from storage.models import Session

_BARE = ("HEAD", "objects", "refs")

_MISSING = LocalizedText(
    en="There is no repository at {path}: clone one there, or change the workspace.",
    zh="{path} 处没有仓库，请先克隆到那里，或修改 workspace。",
)
_NOT_THE_TOP = LocalizedText(
    en="{path} has no .git: name the top folder of a git repository after worktree:.",
    zh="{path} 里没有 .git，worktree: 后面必须是 git 仓库的根目录。",
)
_EMPTY = LocalizedText(
    en="The repository {path} has no commit to start from: make a first commit there.",
    zh="仓库 {path} 还没有任何提交，请先在那里提交一次。",
)
_LINKED = LocalizedText(
    en="{path} is a worktree or a submodule, whose history a restricted agent cannot read: name a repository"
    " with a .git folder of its own.",
    zh="{path} 是 worktree 或子模块，受限的 Agent 读不到它的历史，请改用有独立 .git 文件夹的仓库。",
)
_UNREADABLE = LocalizedText(en="Git cannot read {path}: {cause}", zh="git 无法读取 {path}：{cause}")


def git_folder(repository: Path) -> Path:
    """Where its history and settings are: in `.git`, unless it is bare. It blocks."""
    inner = repository / ".git"
    is_bare = repository.name != ".git" and all(os.access(repository / name, os.F_OK) for name in _BARE)
    return repository if is_bare and not os.path.lexists(inner) else inner


def repository_obstacle(repository: Path) -> LocalizedText | None:
    """Why the path is no repository, as far as can be told without git. It blocks."""
    # Given a folder within a repository, git would check out all that lies around it.
    if os.access(git_folder(repository), os.F_OK):
        return None
    return (_NOT_THE_TOP if os.access(repository, os.F_OK) else _MISSING).format(path=short_path(repository))


async def check_repository(confinement: Confinement, host: GitHost, repository: Path) -> None:
    """Raises `Refusal` unless a checkout can start from it, or `AgentFailure` if git cannot be confined."""
    if obstacle := await asyncio.to_thread(repository_obstacle, repository):
        raise Refusal(obstacle)
    reader, path = replace(confinement, readable=(*confinement.readable, repository)), short_path(repository)
    folder = await asyncio.to_thread(git_folder, repository)
    arguments = (f"--git-dir={folder}", "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")
    try:
        head = await run_git(reader, host, repository, arguments, variables=OFFLINE)
    except GitFailed as failure:
        is_linked = confinement.isolation == "restricted" and await asyncio.to_thread(folder.is_file)
        raise Refusal((_LINKED if is_linked else _UNREADABLE).format(path=path, cause=str(failure))) from None
    if not head:
        raise Refusal(_EMPTY.format(path=path))


async def may_be_tampered_with(database: Database, confinement: Confinement, repository: Path) -> bool:
    """Whether a restricted agent can write the repository, and so choose what git runs there."""
    if await asyncio.to_thread(_overlaps, repository, confinement.open_to_others):
        return True
    if (session_id := await asyncio.to_thread(_session_around, repository, Home(confinement.home))) is None:
        return False
    session = await database.with_retry(lambda: Session.get_or_none(id=session_id))
    return session is None or session.restricted


def restricted_if_possible(confinement: Confinement) -> Confinement:
    """Where `restricted` does not work, no restricted agent has run. It blocks."""
    try:
        mechanism_for("restricted")
    except Refusal:
        return confinement
    return replace(confinement, isolation="restricted")


def _spellings(path: Path) -> set[Path]:
    """The path as written and with links resolved. Both count, since an agent may have made one of the links."""
    return {Path(os.path.normpath(path)), Path(os.path.realpath(path))}


def _overlaps(repository: Path, folders: tuple[Path, ...]) -> bool:
    """Whether a folder overlaps the repository's .git. The rest of the working tree cannot change what git runs."""
    return any(
        settings.is_relative_to(folder) or folder.is_relative_to(settings)
        for settings in _spellings(git_folder(repository))
        for named in folders
        for folder in _spellings(named)
    )


def _session_around(repository: Path, home: Home) -> int | None:
    for path in _spellings(repository):
        for parent in (*_spellings(home.workspaces), *_spellings(home.sessions)):
            if parent in path.parents and (name := path.relative_to(parent).parts[0]).isdecimal():
                return int(name)
    return None
