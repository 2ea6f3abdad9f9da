"""Every change to the `run` table but pruning."""

from collections.abc import Sequence
from datetime import datetime

from core.run_status import Firing, RunStatus
from storage.db.transaction import Transaction
from storage.models import Run, RunOutcome


def unsaved(
    schedule_id: int,
    firing: Firing,
    *,
    due_at: datetime,
    now: datetime,
    trigger: str = "scheduled",
    detail: str | None = None,
) -> Run:
    return Run(
        schedule_id=schedule_id,
        trigger=trigger,
        due_at=due_at,
        fired_at=now,
        status=RunStatus(firing),
        detail=detail,
        deliveries={},
    )


async def save(tx: Transaction, run: Run) -> None:
    await tx.save(run)


async def add_all(tx: Transaction, runs: Sequence[Run]) -> None:
    await tx.bulk_create(Run, runs)


async def clear_detail(tx: Transaction, run_id: int) -> None:
    await tx.update(Run.filter(id=run_id), detail=None)


async def end_withdrawn(
    tx: Transaction, event_ids: Sequence[int], outcome: RunOutcome, detail: str, now: datetime
) -> None:
    """Ends the open runs of fires that no agent will be given."""
    await tx.update(
        Run.filter(event_id__in=event_ids, is_open=True),
        is_open=False,
        outcome=outcome,
        detail=detail,
        finished_at=now,
    )


async def drop_queued(tx: Transaction, schedule_id: int, firing: Firing, now: datetime) -> None:
    await tx.update(
        Run.filter(is_open=True, schedule_id=schedule_id, status__in=(Firing.QUEUE, Firing.HELD)),
        is_open=False,
        status=RunStatus(firing),
        finished_at=now,
    )


async def correct_future_times(tx: Transaction, now: datetime, *, checked_after: datetime) -> list[int]:
    """Make open runs due now if `check_at` is after `checked_after`. Returns their fires' event ids."""
    rows = await tx.rows(
        "UPDATE run SET check_at = ? WHERE is_open = TRUE AND check_at > ? RETURNING event_id",
        now,
        checked_after,
    )
    for (event_id,) in rows:
        await tx.change("UPDATE run SET fired_at = ? WHERE event_id = ? AND fired_at > ?", now, event_id, now)
    return [event_id for (event_id,) in rows]


async def delete(tx: Transaction, run_ids: Sequence[int]) -> None:
    await tx.delete(Run.filter(id__in=run_ids))
