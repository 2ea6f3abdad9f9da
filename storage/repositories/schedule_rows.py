"""Every change to the `schedule` table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Schedule


async def save(tx: Transaction, schedule: Schedule) -> None:
    """Store a new schedule, or an edited one."""
    await tx.save(schedule)


async def save_session(tx: Transaction, schedule: Schedule) -> None:
    await tx.save(schedule, update_fields=["session_id", "session_since", "runs_in_session"])


async def set_creator(tx: Transaction, schedule: Schedule, creator: dict[str, Any]) -> None:
    schedule.creator = creator
    await tx.save(schedule, update_fields=["creator"])


async def set_enabled(
    tx: Transaction, schedule: Schedule, *, enabled: bool, because: str | None, next_run_at: datetime | None
) -> None:
    schedule.enabled, schedule.paused_because, schedule.next_run_at = enabled, because, next_run_at
    schedule.failures_in_a_row = 0 if enabled else schedule.failures_in_a_row
    await tx.save(schedule, update_fields=["enabled", "paused_because", "next_run_at", "failures_in_a_row"])


async def set_failures_in_a_row(tx: Transaction, schedule: Schedule, count: int) -> None:
    schedule.failures_in_a_row = count
    await tx.save(schedule, update_fields=["failures_in_a_row"])


async def mark_deleted(tx: Transaction, schedule: Schedule, now: datetime) -> None:
    schedule.next_run_at, schedule.deleted_at = None, now
    await tx.save(schedule, update_fields=["next_run_at", "deleted_at"])


async def move_on(
    tx: Transaction, ids: Sequence[int], *, was_due: datetime, following: datetime | None
) -> set[int]:
    """Set `next_run_at` to `following` for the schedules that are still due at `was_due`. Returns their ids."""
    rows = await tx.rows(
        f"UPDATE schedule SET next_run_at = ? WHERE id IN ({sql.slots(ids)}) AND +next_run_at = ? RETURNING id",
        *(following, *ids, was_due),
    )
    return {row[0] for row in rows}


async def correct_times(
    tx: Transaction,
    seen: Schedule,
    *,
    next_run_at: datetime | None,
    anchor_at: datetime | None,
    spec: str | None,
) -> bool:
    """Store a schedule's corrected times. False if it has changed since `seen` was read."""
    unchanged = Schedule.filter(
        id=seen.id, version=seen.version, next_run_at=seen.next_run_at, enabled=seen.enabled, deleted_at=None
    )
    # A form that is open on the old time must not save it back.
    edit = {"spec": spec, "version": seen.version + 1} if spec else {}
    return bool(await tx.update(unchanged, next_run_at=next_run_at, anchor_at=anchor_at, **edit))
