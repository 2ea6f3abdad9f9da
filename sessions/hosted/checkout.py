"""A task's own copy of a git repository: a worktree, or a clone where a restricted agent is involved.

Git runs under the session's confinement, since a repository's settings can make it run any program.

A worktree's commits are written into its repository, whose other branches and settings would be open to the agent.
"""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from core.errors import Refusal
from core.home import Home
from sessions.confinement.files import remove_folder
from sessions.confinement.mechanisms import mechanism_for
from sessions.confinement.policy import Confinement
from sessions.hosted.git import GitFailed, git
from sessions.runtimes.contract import AgentFailure, Fault
from storage.db.database import Database
from storage.models import Session, Task

log = logging.getLogger(__name__)

# A restricted agent has none of the user's settings, and git commits nothing without a name.
AUTHOR = ("--config", "user.name=larkwatch", "--config", "user.email=larkwatch@localhost")


def branch_of(task: Task) -> str:
    return f"larkwatch/{task.id}"


@dataclass(frozen=True)
class Checkout:
    database: Database
    task: Task
    confinement: Confinement
    """The confinement of the task's session."""

    async def make(self) -> tuple[Path, ...]:
        """Create the checkout if need be. Returns the other paths that its agent must write. Raises `AgentFailure`."""
        workspace, task = self.confinement.workspace, self.task
        if not await asyncio.to_thread((workspace / ".git").exists):
            task.is_clone = self._is_restricted or await self._may_be_tampered_with()
            await self.database.write_with_retry(
                lambda tx: tx.update(Task.filter(id=task.id), is_clone=task.is_clone)
            )
            try:
                await (self._clone() if task.is_clone else self._add_worktree())
            except GitFailed as failure:
                kind = "clone" if task.is_clone else "worktree"
                problem = f"Cannot make a {kind} of {task.repository}: {failure}"
                raise AgentFailure(Fault.MISCONFIGURED, problem) from failure
        return self._shared

    async def tidy(self) -> None:
        """Remove the checkout, unless it holds changes or commits."""
        workspace = self.confinement.workspace
        try:
            if not await asyncio.to_thread(_has_entries, workspace) or (
                self.task.is_clone and not await self._clone_holds_work()
            ):
                await asyncio.to_thread(remove_folder, workspace)
            elif not self.task.is_clone:
                await self._remove_worktree()
        except (GitFailed, AgentFailure) as failure:
            log.info("Task %s leaves work behind: %s", self.task.id, failure)

    @property
    def _is_restricted(self) -> bool:
        return self.confinement.isolation == "restricted"

    @property
    def _repository(self) -> Path:
        return Home(self.confinement.home).folder(self.task.repository or "")

    @property
    def _shared(self) -> tuple[Path, ...]:
        """The repository, if a worktree must write to it. `owner` isolation would hide one in the home folder."""
        return () if self.task.is_clone or self._is_restricted else (self._repository,)

    async def _may_be_tampered_with(self) -> bool:
        """Whether a restricted agent can write the repository, and so choose what git runs there."""
        home = Home(self.confinement.home)
        if await asyncio.to_thread(_overlaps, self._repository, self.confinement.open_to_others):
            return True
        if (session_id := await asyncio.to_thread(_session_around, self._repository, home)) is None:
            return False
        session = await self.database.with_retry(lambda: Session.get_or_none(id=session_id))
        return session is None or session.restricted

    async def _add_worktree(self) -> None:
        """Add the worktree, locked: another confined git cannot see its folder, and would prune it."""
        await self._in_repository(
            "worktree", "add", "--lock", "-B", branch_of(self.task), str(self.confinement.workspace)
        )

    async def _remove_worktree(self) -> None:
        """Remove the worktree and its branch. Git refuses if the worktree has changes, or the branch has commits."""
        workspace = self.confinement.workspace
        with suppress(GitFailed):  # Its agent may have done so.
            await self._in_repository("worktree", "unlock", str(workspace))
        try:
            await self._in_repository("worktree", "remove", str(workspace))
        except GitFailed:
            # To a confined git the folder itself is a mount, which it can only empty.
            if await asyncio.to_thread(_has_entries, workspace):
                raise
        try:
            await asyncio.to_thread(workspace.mkdir, exist_ok=True)
            await self._in_repository("branch", "-d", branch_of(self.task))
        finally:
            await asyncio.to_thread(workspace.rmdir)

    async def _in_repository(self, *arguments: str) -> None:
        confinement = replace(self.confinement, writable=(*self.confinement.writable, *self._shared))
        await git(confinement, self.database, self._repository, *arguments)

    async def _clone(self) -> None:
        workspace = self.confinement.workspace
        confinement = replace(self.confinement, readable=(*self.confinement.readable, self._repository))
        if not self._is_restricted and await asyncio.to_thread(_can_restrict):
            confinement = replace(confinement, isolation="restricted")
        run = partial(git, confinement, self.database, workspace)
        try:
            # A local clone would link the repository's own files into the agent's reach.
            author = AUTHOR if self._is_restricted else ()
            await run(
                "clone", "--quiet", "--no-local", "--template=", *author, "--", str(self._repository), "."
            )
            await run("checkout", "--quiet", "-B", branch_of(self.task))
        except BaseException:
            # Half a clone would pass for a whole one after a restart.
            await asyncio.to_thread(remove_folder, workspace)
            raise

    async def _clone_holds_work(self) -> bool:
        run = partial(git, self.confinement, self.database, self.confinement.workspace)
        if await run("status", "--porcelain", "--untracked-files=normal"):
            return True
        return bool(
            await run(
                "rev-list",
                "--max-count=1",
                "HEAD",
                "--branches",
                "--glob=refs/stash*",
                "--not",
                "--remotes=origin",
            )
        )


def _has_entries(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _can_restrict() -> bool:
    """Whether `restricted` isolation works here. If not, no restricted agent runs on this machine."""
    try:
        return mechanism_for("restricted") is not None
    except Refusal:
        return False


def _spellings(path: Path) -> set[Path]:
    """The path as written and with links resolved. Both count, since an agent may have made one of the links."""
    return {Path(os.path.normpath(path)), Path(os.path.realpath(path))}


def _overlaps(repository: Path, folders: tuple[Path, ...]) -> bool:
    """Whether a folder overlaps the repository's .git. The rest of the working tree cannot change what git runs."""
    return any(
        settings.is_relative_to(folder) or folder.is_relative_to(settings)
        for settings in _spellings(repository / ".git")
        for named in folders
        for folder in _spellings(named)
    )


def _session_around(repository: Path, home: Home) -> int | None:
    for path in _spellings(repository):
        for parent in (*_spellings(home.workspaces), *_spellings(home.sessions)):
            if parent in path.parents and (name := path.relative_to(parent).parts[0]).isdecimal():
                return int(name)
    return None
