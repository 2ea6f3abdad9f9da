"""Carries a change of an expert into the schedules and hooks that were made in its sessions.

Each holds a copy of its session's profile, from which its tasks begin.
"""

from core.config.settings import Settings
from handlers.access.creators import Creator
from sessions.hosted.expert_changes import ExpertChange, update_sessions
from storage.db.transaction import Transaction
from storage.models import Hook, Schedule
from storage.repositories import hook_rows, schedule_rows


async def follow_experts(tx: Transaction, node: str, settings: Settings) -> None:
    """Call it whenever this node takes up settings: at a start, and at a reload."""
    if not (changes := await update_sessions(tx, node, settings)):
        return
    for schedule in await Schedule.filter(deleted_at=None):
        if creator := _changed(Creator.of(schedule), changes):
            await schedule_rows.set_creator(tx, schedule, creator.model_dump(mode="json"))
    for hook in await Hook.filter(cancelled_at=None):
        if creator := _changed(Creator.model_validate(hook.creator), changes):
            await hook_rows.set_creator(tx, hook, creator.model_dump(mode="json"))


def _changed(creator: Creator, changes: dict[str, ExpertChange]) -> Creator | None:
    if not ((bounds := creator.bounds) and (change := changes.get(bounds.expert))):
        return None
    if (profile := change.applied_to(bounds.profile)) == bounds.profile:
        return None
    return creator.model_copy(update={"bounds": bounds.model_copy(update={"profile": profile})})
