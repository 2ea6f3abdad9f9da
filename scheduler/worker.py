"""The scheduler's loop. Before anything fires, it corrects stored next runs for today's calendar and clock."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.run_status import Firing
from scheduler.fires import SCHEDULES, Scheduler, fire_key, rule_of
from scheduler.rules import Cron, Every, Once, Rule, Workday, anchor_of
from scheduler.workdays import Workdays
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Run, Schedule
from storage.repositories import run_rows, schedule_rows
from storage.repositories.inbox import Inbox, rename_key

log = logging.getLogger(__name__)

MAX_PER_COMMIT = 100
NOT_RUN = (Firing.OFFLINE, Firing.MISSED)
LIVE = "SELECT * FROM schedule WHERE id > ? AND deleted_at IS NULL {} ORDER BY id LIMIT ?"
EARLIEST_VALID_TIME = datetime(2026, 1, 1, tzinfo=UTC)
"""An earlier clock means that the machine booted without its date. Nothing is corrected to such a clock."""
MAX_SKEW = timedelta(minutes=1)
"""Another node's clock may be this far ahead."""

NextRuns = dict[tuple[str, str, datetime | None], tuple[Rule, datetime | None]]
"""A cache of each rule and its next run, by spec, zone and anchor. Many schedules share one, and cron is slow."""


@dataclass(frozen=True)
class Correction:
    schedule: Schedule
    """The schedule as it was read, before the correction."""
    next_run_at: datetime | None
    anchor_at: datetime | None
    skipped_early: Sequence[Run] = ()
    """Records of due times that were skipped as too late, and have in fact yet to come."""
    spec: str | None = None
    """The new spec, if that changes too."""


async def correct_next_runs(database: Database, calendar: Workdays, *, step: timedelta) -> None:
    """Corrects the stored next runs that a changed calendar, or a clock that was set back, has made wrong.

    `step` is how far the clock has just been set back, or zero at a start.
    The rules are worked out in a thread, which also loads the holidays if a schedule needs them.
    """
    now, last_id = database.clock.now(), 0
    if now < EARLIEST_VALID_TIME:
        return
    known: NextRuns = {}
    # An ordinary start must not wait for every schedule to be read.
    query = LIVE.format("" if step or await _has_been_later(now) else "AND spec LIKE 'workday %'")
    while page := await sql.models(Schedule, query, last_id, MAX_PER_COMMIT):
        last_id, corrections = page[-1].id, []
        for schedule, rule in await asyncio.to_thread(_in_doubt, page, calendar, now, known):
            if isinstance(rule, Once) and _is_counted_from_the_future(rule, now):
                if schedule.next_run_at or not schedule.enabled:
                    corrections.append(_recounted(schedule, rule, now, step))
                continue
            runs = Run.filter(schedule_id=schedule.id).order_by("id")
            has_begun = await runs.filter(trigger="scheduled", due_at__lte=now).exists()
            ahead = await runs.filter(due_at__gt=now)
            if correction := await asyncio.to_thread(
                _correction, schedule, rule, ahead, now, has_begun=has_begun
            ):
                corrections.append(correction)
        if corrections:
            await database.write(bind(_store, corrections))


async def _has_been_later(now: datetime) -> bool:
    """Whether the clock was set back while we were down, as far as what we stored can tell."""
    return bool(
        await sql.rows(
            "SELECT 1 WHERE EXISTS (SELECT 1 FROM run WHERE fired_at > ?)"
            " OR (SELECT created_at FROM schedule WHERE id = (SELECT MAX(id) FROM schedule)) > ?"
            " OR (SELECT received_at FROM event WHERE id = (SELECT MAX(id) FROM event)) > ?",
            *(now, now, now),
        )
    )


def _in_doubt(
    schedules: list[Schedule], calendar: Workdays, now: datetime, known: NextRuns
) -> list[tuple[Schedule, Rule]]:
    """The schedules, with their rules, whose stored next run is not what their rule gives from now."""
    found = []
    for schedule in schedules:
        if (key := (schedule.spec, schedule.timezone, schedule.anchor_at)) not in known:
            try:
                rule = rule_of(schedule, calendar)
            except (Refusal, LookupError):
                log.exception("The rule of schedule %s can no longer be read", schedule.id)
                continue
            known[key] = rule, rule.next_after(now)
        rule, due = known[key]
        is_overdue = schedule.next_run_at is not None and schedule.next_run_at <= now
        differs = due != schedule.next_run_at and (not is_overdue or isinstance(rule, Workday))
        if differs or _is_counted_from_the_future(rule, now):
            found.append((schedule, rule))
    return found


def _is_counted_from_the_future(rule: Rule, now: datetime) -> bool:
    return isinstance(rule, Once) and rule.anchor is not None and rule.anchor > now + MAX_SKEW


def _recounted(schedule: Schedule, rule: Once, now: datetime, step: timedelta) -> Correction:
    """Moves a delay such as `in 20m` back with the clock, keeping its length. If `step` is unknown, it restarts now."""
    anchor = rule.anchor or now
    by = timedelta(seconds=round(max(step, anchor - now).total_seconds()))
    moved = Once((rule.at - by).astimezone(ZoneInfo(schedule.timezone)))
    return Correction(schedule, moved.at if schedule.enabled else None, anchor - by, spec=moved.spec)


def _correction(
    schedule: Schedule, rule: Rule, ahead: list[Run], now: datetime, *, has_begun: bool
) -> Correction | None:
    """The correction that a schedule needs, or None.

    `ahead` are its runs that are dated after now, which exist only if the clock was ahead.
    """
    early = [run for run in ahead if run.trigger == "scheduled"]
    if not schedule.enabled:
        return _correction_while_paused(schedule, rule, early, now)
    if (stored := schedule.next_run_at) is None:
        was_run_by_hand = early and ahead[-1].trigger == "manual"
        if not (isinstance(rule, Once) and early) or was_run_by_hand:
            return None
    elif stored <= now:
        # A time that passed while we were down is still due, if its day is worked.
        due = rule.next_after(stored - timedelta.resolution)
        return None if due == stored else Correction(schedule, due, schedule.anchor_at)

    first = min([*(run.due_at for run in early), *filter(None, [stored])])
    if isinstance(rule, Every) and now < rule.anchor < first:
        rule = _begun_by(rule, now)
    due = rule.next_after(now)
    if isinstance(rule, Every) and due == rule.anchor:
        due = first  # Its anchor is a due time only if it was chosen as the start.
    elif isinstance(rule, Cron) and not has_begun and _was_chosen(first, schedule, rule):
        due = first
    spent = {run.due_at for run in early if run.status.firing not in NOT_RUN}
    while due in spent:
        due = rule.next_after(due)
    skipped = [run for run in early if run.due_at not in spent]
    return Correction(schedule, due, anchor_of(rule), skipped) if due != stored or skipped else None


def _correction_while_paused(
    schedule: Schedule, rule: Rule, early: list[Run], now: datetime
) -> Correction | None:
    """Corrects a paused schedule's anchor and wrongly skipped runs. Its next run is worked out when it is resumed."""
    if isinstance(rule, Every) and now < rule.anchor:
        is_from_creation = abs(rule.anchor - schedule.created_at) < MAX_SKEW
        if is_from_creation or (early and rule.anchor < min(run.due_at for run in early)):
            rule = _begun_by(rule, now)
    skipped, anchor = [run for run in early if run.status.firing in NOT_RUN], anchor_of(rule)
    return Correction(schedule, None, anchor, skipped) if skipped or anchor != schedule.anchor_at else None


def _begun_by(rule: Every, now: datetime) -> Every:
    """Moves an interval's anchor that lies in the future back by whole periods, to now or earlier.

    An anchor less than one period ahead stays, or a tiny clock change would make the first run a period earlier.
    """
    if rule.anchor - now < rule.period:
        return rule
    return replace(rule, anchor=rule.anchor + (now - rule.anchor) // rule.period * rule.period)


def _was_chosen(first: datetime, schedule: Schedule, rule: Cron) -> bool:
    """Whether a repeating reminder was given its first run explicitly. That is not stored, so it is inferred."""
    return schedule.type == "reminder" and first != rule.next_after(schedule.created_at)


async def _store(tx: Transaction, corrections: list[Correction]) -> None:
    for correction in corrections:
        if await schedule_rows.correct_times(
            tx,
            correction.schedule,
            next_run_at=correction.next_run_at,
            anchor_at=correction.anchor_at,
            spec=correction.spec,
        ):
            await _reopen(tx, correction.skipped_early)


async def _reopen(tx: Transaction, skipped: Sequence[Run]) -> None:
    """Lets skipped due times fire again: frees their events' keys, and deletes the runs that have no event."""
    for run in skipped:
        if run.event_id:
            key = fire_key(run.schedule_id, run.due_at.isoformat())
            await rename_key(tx, key, f"{key}:early:{run.id}", up_to_id=run.event_id)
    await run_rows.delete(tx, [run.id for run in skipped if not run.event_id])


async def run_scheduler(database: Database, inbox: Inbox, workdays: Callable[[], Workdays]) -> None:
    corrected_for: timedelta | None = None
    corrected_by: Workdays | None = None

    async def step() -> datetime | None:
        nonlocal corrected_for, corrected_by
        rolled_back, calendar = database.clock.rolled_back, workdays()
        # At start, when a reload changes the calendar, and whenever the clock was set back, which wakes every worker.
        if (rolled_back, calendar) != (corrected_for, corrected_by):
            by = timedelta() if corrected_for is None else rolled_back - corrected_for
            await correct_next_runs(database, calendar, step=by)
            corrected_for, corrected_by = rolled_back, calendar
        return await database.write(Scheduler(database, inbox, calendar).fire_due, urgent=True)

    await database.run_worker(SCHEDULES, step)
