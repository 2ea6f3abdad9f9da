"""A session's own copy of a git repository: a worktree, or a clone where a restricted agent is involved.

Git runs under confinement, since a repository's settings can make it run any program.

A worktree's commits are written into its repository, whose other branches and settings would be open to the agent.
"""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from core.errors import Refusal
from core.experts import Isolation
from core.secret_store import digest_of
from sessions.confinement.chosen_folders import short_path
from sessions.confinement.files import remove_folder
from sessions.confinement.policy import Confinement
from sessions.hosted.checkout_record import BRANCH_PREFIX, RECORD_NAME, CheckoutRecord
from sessions.hosted.checkout_work import Work, WorkFinder
from sessions.hosted.git import GitFailed, git
from sessions.hosted.repositories import check_repository, may_be_tampered_with, restricted_if_possible
from sessions.hosted.workspaces import Folders
from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.processes import end_processes
from storage.db.database import Database

log = logging.getLogger(__name__)

# A restricted agent has none of the user's settings, and git commits nothing without a name.
AUTHOR = ("--config", "user.name=larkwatch", "--config", "user.email=larkwatch@localhost")
# Those of other conversations and tasks are not this one's to read.
PEOPLES_BRANCHES = ("+refs/heads/*:refs/remotes/origin/*", f"^refs/heads/{BRANCH_PREFIX}*")
STAGING = ".larkwatch-clone"
# Signal topic, on this node only. Wakes `tidy_surplus` in `handlers/agents/checkouts.py`.
CHECKOUT_MADE = "checkout made"

_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def lock_on(folder: Path) -> asyncio.Lock:
    """Held on a workspace around `Checkout.make` and `tidy`, and on a repository while its worktrees change."""
    return _locks.setdefault(folder, asyncio.Lock())


@dataclass(frozen=True)
class Checkout:
    database: Database
    folders: Folders
    confinement: Confinement
    """The confinement of its session."""

    async def make(self, repository: Path, branch: str, *, is_task: bool) -> CheckoutRecord:
        """Create the checkout if need be, and see that it suits the session's isolation. Raises `AgentFailure`."""
        record = await asyncio.to_thread(CheckoutRecord.read, self.folders.own)
        is_clone = self._is_restricted or await may_be_tampered_with(
            self.database, self.confinement, repository
        )
        wanted = CheckoutRecord(
            repository=repository,
            branch=branch,
            is_clone=is_clone,
            isolation=self.confinement.isolation,
            is_task=is_task,
        )
        try:
            if record and not record.is_whole:
                await self._clear()
                await asyncio.to_thread(self._workspace.mkdir, exist_ok=True)
            if not await asyncio.to_thread(_has_entries, self._workspace):
                return await self._create(wanted)
            return await self._adapt(record, wanted)
        except Refusal as refusal:
            raise AgentFailure(Fault.MISCONFIGURED, str(refusal)) from refusal
        except (GitFailed, OSError) as failure:
            kind = "clone" if is_clone else "worktree"
            problem = f"Cannot make a {kind} of {short_path(repository)}: {failure}"
            raise AgentFailure(Fault.MISCONFIGURED, problem) from failure

    async def work(self, record: CheckoutRecord) -> Work | None:
        """What would be lost with it."""
        if not record.is_clone and await may_be_tampered_with(
            self.database, self.confinement, record.repository
        ):
            return "unknown"
        if not (record.is_whole and await asyncio.to_thread(_has_entries, self._workspace)):
            return None
        confinement = replace(self._under(record.isolation), writable=record.shared)
        return await WorkFinder(self.database, record, confinement).find()

    async def tidy(self) -> Work | None:
        """Remove the checkout, unless it holds work, which is returned. Its agent must be asleep."""
        if not (record := await asyncio.to_thread(CheckoutRecord.read, self.folders.own)):
            with suppress(OSError):  # It is not empty, so it is not ours to remove.
                await asyncio.to_thread(self._workspace.rmdir)
            return None
        if work := await self.work(record):
            return work
        await self._save(record, is_whole=False)
        await self._clear()
        if not record.is_clone:
            await self._forget_worktree(record)
        await asyncio.to_thread((self.folders.own / RECORD_NAME).unlink)
        return None

    @property
    def _workspace(self) -> Path:
        return self.folders.workspace

    @property
    def _is_restricted(self) -> bool:
        return self.confinement.isolation == "restricted"

    @property
    def _marker(self) -> str:
        """It outlasts a crash, as the git that carries it may."""
        return f"{self.database.node}:checkout-{digest_of(str(self._workspace))[:12]}"

    def _under(self, isolation: Isolation) -> Confinement:
        return replace(self.confinement, isolation=isolation)

    async def _save(self, record: CheckoutRecord, *, is_whole: bool) -> CheckoutRecord:
        record = record.model_copy(update={"is_whole": is_whole})
        await asyncio.to_thread(record.write, self.folders.own)
        return record

    async def _clear(self) -> None:
        await end_processes(self._marker)
        await asyncio.to_thread(remove_folder, self._workspace)

    async def _create(self, record: CheckoutRecord) -> CheckoutRecord:
        maker = await self._for_cloning(record) if record.is_clone else self.confinement
        await check_repository(maker, self.database, record.repository)
        # What an earlier checkout began with would make the repository's later commits pass for changes.
        await asyncio.to_thread(remove_folder, self.folders.snapshots)
        await self._save(record, is_whole=False)
        if record.is_clone:
            await self._clone(maker, record.repository, self._workspace)
            await self._git(maker, self._workspace, "checkout", "--quiet", "-B", record.branch)
        else:
            await self._add_worktree(record)
        self.database.notifier.notify(CHECKOUT_MADE)
        return await self._save(record, is_whole=True)

    async def _adapt(self, record: CheckoutRecord | None, wanted: CheckoutRecord) -> CheckoutRecord:
        """Go on in what is there. Others may have been let into the conversation since it was made."""
        if not record:
            is_clone = await asyncio.to_thread((self._workspace / ".git").is_dir)
            isolation = "restricted" if is_clone else wanted.isolation
            found = wanted.model_copy(update={"is_clone": is_clone, "isolation": isolation})
            record = await self._save(found, is_whole=True)
        if wanted.is_clone and not record.is_clone:
            await self._turn_into_clone(record)
        is_restricted = record.isolation == "restricted"
        adapted = record.model_copy(
            update={
                "is_clone": record.is_clone or wanted.is_clone,
                "isolation": record.isolation if is_restricted else wanted.isolation,
            }
        )
        return record if adapted == record else await self._save(adapted, is_whole=True)

    async def _add_worktree(self, record: CheckoutRecord) -> None:
        """Add the worktree, locked: another confined git cannot see its folder, and would prune it."""
        repository, branch = record.repository, record.branch
        confinement = replace(self.confinement, writable=record.shared)
        async with lock_on(repository):
            # An earlier one may have been cut off or deleted. Its branch is taken up as it is, never reset.
            with suppress(GitFailed):  # There was none.
                await asyncio.to_thread(self._workspace.rmdir)
                await self._in_repository(record, "worktree", "remove", "-f", "-f", str(self._workspace))
            await asyncio.to_thread(self._workspace.mkdir, exist_ok=True)
            exists = await self._in_repository(record, "branch", "--list", branch)
            # With --no-checkout, others wait only for the entry, and not for every file.
            add = ("worktree", "add", "--lock", "--no-checkout", str(self._workspace))
            await self._git(confinement, repository, *add, *([branch] if exists else ["-b", branch]))
        await self._git(confinement, self._workspace, "reset", "--quiet", "--hard", "--no-recurse-submodules")

    async def _forget_worktree(self, record: CheckoutRecord) -> None:
        """Remove a removed worktree's entry, and its branch if the repository's HEAD has all its commits."""
        if await asyncio.to_thread(os.path.lexists, self._workspace):
            log.warning("Cannot remove all of %s", self._workspace)
        try:
            async with lock_on(record.repository):
                with suppress(GitFailed):  # It never had one, or someone has removed it.
                    await self._in_repository(record, "worktree", "remove", "-f", "-f", str(self._workspace))
                if await self._is_merged(record):
                    await self._in_repository(record, "branch", "-d", record.branch)
        except (GitFailed, AgentFailure) as failure:
            log.info("The branch %s stays: %s", record.branch, failure)

    async def _is_merged(self, record: CheckoutRecord) -> bool:
        """Whether HEAD has all the branch's commits, and so does another ref: a detached HEAD keeps nothing."""
        branch = record.branch
        if not await self._in_repository(record, "branch", "--list", "--merged=HEAD", branch):
            return False
        others = (f"--exclude={branch}", "--branches", "--tags", "--remotes")
        return not await self._in_repository(record, "rev-list", "-1", branch, "--not", *others, "--")

    async def _in_repository(self, record: CheckoutRecord, *arguments: str) -> str:
        confinement = replace(self._under(record.isolation), workspace=record.repository)
        return await self._git(confinement, record.repository, *arguments)

    async def _for_cloning(self, record: CheckoutRecord) -> Confinement:
        reader = replace(self.confinement, readable=(*self.confinement.readable, record.repository))
        return await asyncio.to_thread(restricted_if_possible, reader)

    async def _clone(self, confinement: Confinement, source: Path, target: Path, *options: str) -> None:
        # A local clone would link the repository's own files into the agent's reach.
        clone = ("clone", "--quiet", "--no-local", "--template=", "--single-branch", "--origin=origin")
        author = AUTHOR if self._is_restricted else ()
        await self._git(
            confinement, self._workspace, *clone, *author, *options, "--", str(source), str(target)
        )
        await self._git(confinement, target, "fetch", "--quiet", "--no-auto-gc", "origin", *PEOPLES_BRANCHES)

    async def _turn_into_clone(self, record: CheckoutRecord) -> None:
        """Give a worktree a git folder of its own, and leave its files alone. After a crash it can be done again.

        Its entry stays in the repository, with its index and its log.
        """
        link, staging = self._workspace / ".git", self._workspace / STAGING
        if await asyncio.to_thread(link.is_file):
            maker = await self._for_cloning(record)
            await end_processes(self._marker)
            await asyncio.to_thread(remove_folder, staging)
            await self._clone(maker, self._workspace, staging, "--no-checkout")
            await self._git(maker, staging, "remote", "set-url", "origin", str(record.repository))
            await self._git(maker, staging, "read-tree", "HEAD")
            await asyncio.to_thread(link.unlink)
        with suppress(FileNotFoundError):  # It has been moved already.
            await asyncio.to_thread((staging / ".git").rename, link)
        await asyncio.to_thread(remove_folder, staging)
        await asyncio.to_thread(remove_folder, self.folders.snapshots)  # They borrow from the repository.

    async def _git(self, confinement: Confinement, folder: Path, *arguments: str) -> str:
        return await git(confinement, self.database, folder, *arguments, marker=self._marker)


def _has_entries(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())
