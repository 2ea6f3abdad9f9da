"""A turn's workspace: prepared before it, watched during it, and tidied after a task."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from core.experts import Profile
from sessions.confinement.chosen_folders import check_folder
from sessions.confinement.mounts import UnsafePath
from sessions.confinement.policy import Confinement
from sessions.hosted import workspaces
from sessions.hosted.checkout import Checkout, lock_on
from sessions.hosted.checkout_record import branch_of
from sessions.hosted.diffs import Diff
from sessions.hosted.snapshots import Snapshots
from sessions.hosted.turn_changes import TurnChanges, can_change_workspace
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.workspaces import Folders
from sessions.runtimes.contract import (
    AgentFailure,
    Fault,
    ToolUse,
)
from storage.models import Session, Task, Turn

log = logging.getLogger(__name__)


class TurnWorkspace:
    def __init__(self, stage: TurnServices, turn: Turn, session: Session, task: Task | None) -> None:
        self._stage, self._turn, self._session, self._task = stage, turn, session, task
        self._runtime = stage.settings().runtimes.get(session.runtime)
        self.folders = Folders.of(stage.home, session)
        self._changes: TurnChanges | None = None

    async def prepare(self) -> Folders:
        """Raises `AgentFailure`."""
        async with lock_on(self.folders.workspace):
            await workspaces.prepare(self.folders)
            if repository := self._repository:
                checkout, branch = await self._checkout(), branch_of(self._session, self._task)
                if not self._task and Profile.model_validate(self._session.profile).workspace_was_chosen:
                    await _check_chosen(checkout.confinement, repository)
                record = await checkout.make(repository, branch, is_task=self._task is not None)
                self.folders = replace(self.folders, shared=record.shared)
                if self._task and record.is_clone:
                    tasks = Task.filter(id=self._task.id)
                    await self._stage.database.write_with_retry(lambda tx: tx.update(tasks, is_clone=True))
        return self.folders

    async def watch(self) -> None:
        """Note how the workspace is now, if a coding agent can change it and the answer has a card."""
        stage, address = self._stage, self._turn.address
        if (
            not address
            or address.traits.diverts_cards
            or self._runtime is None
            or self._runtime.kind != "acp"
        ):
            return
        self.folders = await self.folders.with_shared()
        confinement = await stage.pool.confinement_of(self._session, self.folders)
        if can_change_workspace(confinement):
            snapshots = Snapshots(stage.database, confinement, self.folders)
            self._changes = TurnChanges(snapshots, stage.database.clock)
            await self._changes.give_head_start()

    def note(self, use: ToolUse) -> None:
        if self._changes:
            self._changes.note(use)

    async def ready(self) -> None:
        """Wait until the agent can change the workspace without our missing it."""
        if self._changes:
            await self._changes.ready()

    async def changes_found(self, mask: Callable[[str], str]) -> Diff | None:
        return await self._changes.found(mask) if self._changes else None

    async def stop_watching(self) -> None:
        if self._changes:
            await self._changes.close()

    async def tidy(self) -> None:
        if not self._repository:
            await workspaces.tidy(self.folders)
            return
        async with lock_on(self.folders.workspace):
            if work := await (await self._checkout()).tidy():
                log.info("The checkout of session %s stays, since it holds: %s", self._session.id, work)

    @property
    def _repository(self) -> Path | None:
        named = self._task and self._task.repository
        return self._stage.home.folder(named) if named else self.folders.repository

    async def _checkout(self) -> Checkout:
        confinement = await self._stage.pool.confinement_of(self._session, self.folders)
        return Checkout(self._stage.database, self.folders, confinement)


async def _check_chosen(confinement: Confinement, repository: Path) -> None:
    """A repository that was named in a chat is checked as a folder would be."""
    try:
        await asyncio.to_thread(
            check_folder, replace(confinement, workspace=repository, workspace_is_writable=False)
        )
    except UnsafePath as refusal:
        raise AgentFailure(Fault.MISCONFIGURED, str(refusal)) from refusal
