"""A turn's workspace: prepared before it, watched during it, and tidied after a task."""

from collections.abc import Callable
from dataclasses import replace

from sessions.hosted import workspaces
from sessions.hosted.checkout import Checkout
from sessions.hosted.diffs import Diff
from sessions.hosted.snapshots import Snapshots
from sessions.hosted.turn_changes import TurnChanges, can_change_workspace
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.workspaces import Folders
from sessions.runtimes.contract import (
    ToolUse,
)
from storage.models import Session, Task, Turn


class TurnWorkspace:
    def __init__(self, stage: TurnServices, turn: Turn, session: Session, task: Task | None) -> None:
        self._stage, self._turn, self._session, self._task = stage, turn, session, task
        self._runtime = stage.settings().runtimes.get(session.runtime)
        self.folders = Folders.of(stage.home, session)
        self._changes: TurnChanges | None = None

    async def prepare(self) -> Folders:
        """Raises `AgentFailure`."""
        await workspaces.prepare(self.folders)
        if checkout := await self._checkout():
            self.folders = replace(self.folders, shared=await checkout.make())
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
        checkout = await self._checkout()
        await (checkout.tidy() if checkout else workspaces.tidy(self.folders))

    async def _checkout(self) -> Checkout | None:
        if not (self._task and self._task.repository):
            return None
        confinement = await self._stage.pool.confinement_of(self._session, self.folders)
        return Checkout(self._stage.database, self._task, confinement)
