"""Finds what a checkout holds that its repository lacks. Whatever cannot be told counts as work."""

import asyncio
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from core.filesystem import walk
from sessions.confinement.policy import Confinement
from sessions.hosted.checkout_record import BRANCH_PREFIX, CheckoutRecord
from sessions.hosted.git import OFFLINE, GitFailed, GitHost, run_git
from sessions.hosted.repositories import git_folder, restricted_if_possible
from sessions.runtimes.contract import AgentFailure

log = logging.getLogger(__name__)

Work = Literal["changes", "ignored_files", "commits", "inner_repository", "unknown"]

MAX_LISTING_BYTES = 32 * 2**20
SUBMODULE_MODE = "160000"
UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD")
"""What git keeps during a rebase or a merge, which may have put the changes aside (`--autostash`)."""
CACHES = frozenset(
    {"node_modules", ".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
)
"""Ignored files under these names are made again by their tools. Any other may be the only copy of something."""


@dataclass(frozen=True)
class WorkFinder:
    host: GitHost
    record: CheckoutRecord
    confinement: Confinement
    """For git in the checkout, with the record's isolation."""

    async def find(self) -> Work | None:
        """The first kind of work that it holds."""
        try:
            return await self._in_files() or ("commits" if await self._has_own_commits() else None)
        except (GitFailed, AgentFailure, OSError) as failure:
            log.info("Cannot tell what %s holds: %s", self.confinement.workspace, failure)
            return "unknown"

    async def _in_files(self) -> Work | None:
        workspace = self.confinement.workspace
        everything = ("--untracked-files=normal", "--ignored=matching", "--ignore-submodules=none")
        status = (await self._git("status", "--porcelain", "-z", *everything)).split("\0")[:-1]
        if any(not entry.startswith("!! ") for entry in status):
            return "changes"
        indexed = (await self._git("ls-files", "-v", "--stage", "-z")).split("\0")[:-1]
        if await asyncio.to_thread(any, (_escapes_status(workspace, entry) for entry in indexed)):
            return "changes"
        marks = await self._git("rev-parse", *(word for name in UNFINISHED for word in ("--git-path", name)))
        if await asyncio.to_thread(any, map(os.path.lexists, map(workspace.joinpath, marks.splitlines()))):
            return "changes"
        if any(CACHES.isdisjoint(entry[3:].split("/")) for entry in status):
            return "ignored_files"
        return "inner_repository" if await asyncio.to_thread(_has_inner_repository, workspace) else None

    async def _has_own_commits(self) -> bool:
        tips = set((await self._git("rev-list", "--max-count=1", "HEAD", "--")).split())
        # A commit made on a detached head is only in HEAD's log. One that was amended is in its branch's too.
        visited = (await self._git("rev-list", "--walk-reflogs", "HEAD", "--")).split()
        tips |= set(visited) - set((await self._git("rev-list", "--walk-reflogs", "--branches")).split())
        if self.record.is_clone:
            own = await self._git("rev-list", "--all", "--stdin", "--not", "--remotes=origin", commits=tips)
            return bool(own) and not await self._are_merged(own.split())
        if self.record.is_task:  # It never goes on, so its branches need no folder.
            return bool(await self._first_outside(tips, "--branches"))
        current = (await self._git("branch", "--show-current")).strip() or self.record.branch
        tips |= set((await self._git("rev-list", "-1", "--ignore-missing", self.record.branch, "--")).split())
        others = (f"--exclude={current}", f"--exclude={BRANCH_PREFIX}*", "--branches")
        # The repository's HEAD does not count: it may be detached here for a look, and then move on.
        return bool(await self._first_outside(tips, *others))

    async def _first_outside(self, commits: Iterable[str], *branches: str) -> str:
        return await self._git(
            "rev-list", "-1", "--stdin", "--not", *branches, "--tags", "--remotes", "--", commits=commits
        )

    async def _are_merged(self, commits: list[str]) -> bool:
        """Whether the repository's branches now have a clone's commits."""
        repository = self.record.repository
        reader = replace(self.confinement, readable=(*self.confinement.readable, repository))
        reader = await asyncio.to_thread(restricted_if_possible, reader)  # Others may write it.
        folder = await asyncio.to_thread(git_folder, repository)
        arguments = (f"--git-dir={folder}", "rev-list", "-1", "--stdin", "--not", "--branches", "--remotes")
        try:
            return not await run_git(
                reader, self.host, repository, arguments, variables=OFFLINE, stdin=_lines(commits)
            )
        except GitFailed:  # It does not know them.
            return False

    async def _git(self, *arguments: str, commits: Iterable[str] = ()) -> str:
        output = await run_git(
            self.confinement,
            self.host,
            self.confinement.workspace,
            # Without its own .git, a repository around it would answer. Its agent may be working, so no lock.
            ("--git-dir=.git", "--work-tree=.", "--no-optional-locks", *arguments),
            variables=OFFLINE,
            stdin=_lines(commits),
            max_bytes=MAX_LISTING_BYTES,
        )
        if len(output) >= MAX_LISTING_BYTES:
            raise GitFailed("git lists too much.")
        return os.fsdecode(output)


def _lines(commits: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{commit}\n" for commit in commits))


def _escapes_status(workspace: Path, entry: str) -> bool:
    """Whether an entry of the index may hold changes that `git status` does not look for.

    That is a file marked assume-unchanged or skip-worktree, or files in a submodule that was never cloned.
    """
    facts, _, name = entry.partition("\t")
    tag, mode, *_ = facts.split()
    if tag != "H":
        return os.path.lexists(workspace / name)
    if mode != SUBMODULE_MODE or not (folder := workspace / name).is_dir():
        return False
    return any(folder.iterdir()) and not os.path.lexists(folder / ".git")


def _has_inner_repository(workspace: Path) -> bool:
    """Such as a submodule, whose own commits and stashes the outer git does not see."""
    return sum(name == ".git" for name, _ in walk(workspace)) > 1
