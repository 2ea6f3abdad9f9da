"""Finds what a turn changed in its workspace, and keeps that for the button on its answer."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from core.clock import Clock
from core.errors import Refusal
from sessions.confinement.mounts import writable_paths
from sessions.confinement.policy import Confinement
from sessions.hosted.diffs import Diff
from sessions.hosted.snapshots import Snapshots
from sessions.runtimes.contract import ToolUse
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import TurnDiff

log = logging.getLogger(__name__)

HEAD_START_SECONDS = 0.1
"""The longest that a prompt waits for the workspace to be read. The model then takes longer than most workspaces do."""


def can_change_workspace(confinement: Confinement) -> bool:
    workspace = confinement.workspace
    return any(
        workspace.is_relative_to(path) or path.is_relative_to(workspace)
        for path in writable_paths(confinement)
    )


class TurnChanges:
    """Begins to read the workspace at once. A failure costs only the answer's last line."""

    def __init__(self, snapshots: Snapshots, clock: Clock) -> None:
        self._snapshots, self._clock = snapshots, clock
        self._before = asyncio.create_task(self._read_before())
        self._has_used_tools = self._began_late = False

    async def give_head_start(self) -> None:
        with suppress(TimeoutError):
            async with self._clock.timeout(HEAD_START_SECONDS):
                await self.ready()

    async def ready(self) -> None:
        """Wait until the agent can change the workspace without our missing it."""
        await asyncio.wait([self._before])

    def note(self, use: ToolUse) -> None:
        self._has_used_tools = True
        self._began_late |= use.status == "done" and not self._before.done()

    async def found(self, mask: Callable[[str], str]) -> Diff | None:
        """What has changed. None after a turn without tools, in which any change was someone else's."""
        if not self._has_used_tools or self._before.cancelled() or not (before := await self._before):
            await self.close()
            return None
        try:
            diff = await self._snapshots.compare(before, await self._snapshots.take(), mask)
        except Refusal as refusal:
            log.info("A turn's changes are not counted: %s", refusal)
            return None
        return diff.model_copy(update={"began_late": self._began_late}) if diff.totals.files else None

    async def close(self) -> None:
        self._before.cancel()
        await asyncio.wait([self._before])

    async def _read_before(self) -> str | None:
        try:
            return await self._snapshots.take_first()
        except Refusal as refusal:
            log.info("A turn's changes will not be counted: %s", refusal)
            return None


async def store_diff(tx: Transaction, turn_id: int, diff: Diff) -> None:
    await tx.change(
        "INSERT INTO turn_diff (turn_id, data) VALUES (?, ?) ON CONFLICT (turn_id) DO NOTHING",
        *(turn_id, diff.model_dump_json(exclude_defaults=True)),
    )


async def stored_diff(turn_id: int) -> Diff | None:
    row = await TurnDiff.get_or_none(turn_id=turn_id)
    return Diff.model_validate_json(row.data) if row else None


async def latest_diff(session_id: int) -> Diff | None:
    rows = await sql.rows(
        "SELECT data FROM turn_diff JOIN turn ON turn.id = turn_id WHERE session_id = ?"
        " ORDER BY turn_id DESC LIMIT 1",
        session_id,
    )
    return Diff.model_validate_json(rows[0][0]) if rows else None
