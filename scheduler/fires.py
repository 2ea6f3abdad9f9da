"""Turns due schedules into events. Setting a schedule's next run and storing its fire are one commit."""

import logging
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from core.errors import Refusal
from scheduler.rules import Once, Rule, parse_rule
from scheduler.workdays import Workdays
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Schedule
from storage.repositories import schedule_rows
from storage.repositories.inbox import Inbox, NewEvent

log = logging.getLogger(__name__)

# Signalled when a schedule's next run may have changed. The work continues in `scheduler.worker.run_scheduler`.
SCHEDULES = "schedules"
# The event type of a fire. The router hands it to `handlers.automation.schedules.fires.on_fire`.
FIRED = "schedule.fired"
MAX_FIRES_PER_COMMIT = 250
MAX_PASSED_TIMES_LISTED = 100


class Fire(BaseModel, frozen=True):
    """The payload of a fire."""

    schedule_id: int
    due_at: datetime
    trigger: Literal["scheduled", "manual"] = "scheduled"
    passed: tuple[datetime, ...] = ()
    """Earlier due times that went by while we were down, the oldest first. They are recorded, never run."""
    more_passed: bool = False
    run_id: int | None = None
    """A run that is already recorded, and may now begin."""


def rule_of(schedule: Schedule, calendar: Workdays) -> Rule:
    """A schedule's rule. A one-time rule is put in the schedule's zone, whatever offset it was written with."""
    zone = ZoneInfo(schedule.timezone)
    rule = parse_rule(schedule.spec, zone, anchor=schedule.anchor_at, calendar=calendar)
    return Once(rule.at.astimezone(zone), rule.anchor) if isinstance(rule, Once) else rule


def fire_key(schedule_id: int, occasion: str) -> str:
    return f"fire:{schedule_id}:{occasion}"


def fire_event(schedule: Schedule, fire: Fire) -> NewEvent:
    """The inbox event for a fire. Its key lets a due time or a recorded run fire only once, even if stored again."""
    occasion = f"run:{fire.run_id}" if fire.run_id else fire.due_at.isoformat()
    return NewEvent(
        key=fire_key(schedule.id, occasion),
        type=FIRED,
        source="scheduler",
        chat_id=schedule.origin.chat,
        payload=fire.model_dump(mode="json", exclude_defaults=True),
    )


def due_times(rule: Rule, first: datetime, now: datetime) -> tuple[list[datetime], bool]:
    """The due times from `first` until now, and whether there were too many to list. The latest is always listed."""
    times = [first]
    while (following := rule.next_after(times[-1])) and following <= now:
        if len(times) == MAX_PASSED_TIMES_LISTED:
            latest = _latest(rule, following, now)
            return [*times, latest], latest != following
        times.append(following)
    return times, False


def _latest(rule: Rule, known: datetime, now: datetime) -> datetime:
    """The last due time up to now. It searches back in growing steps, as a week of one-minute runs is slow to list."""
    back = timedelta(minutes=1)
    while now - back > known and not ((found := rule.next_after(now - back)) and found <= now):
        back *= 2
    latest, after = known, max(known, now - back)
    while (following := rule.next_after(after)) and following <= now:
        latest = after = following
    return latest


class Scheduler:
    def __init__(self, database: Database, inbox: Inbox, calendar: Workdays) -> None:
        self._database = database
        self._inbox = inbox
        self._calendar = calendar

    async def fire_due(self, tx: Transaction) -> datetime | None:
        """Stores fires for the schedules that are due. Returns the time when the next schedule is due."""
        now = self._database.clock.now()
        upcoming = "SELECT * FROM schedule WHERE next_run_at > 0 {} ORDER BY next_run_at LIMIT ?"
        fires = []
        # Schedules that are due together mostly move on together, so each such group takes one statement.
        moves: dict[tuple[datetime, datetime | None], list[int]] = {}
        for schedule in await sql.models(
            Schedule, upcoming.format("AND next_run_at <= ?"), now, MAX_FIRES_PER_COMMIT
        ):
            was_due = schedule.next_run_at or now
            fire, following = self._move_on(schedule, was_due, now)
            fires.append((schedule.id, fire_event(schedule, fire)))
            moves.setdefault((was_due, following), []).append(schedule.id)
        moved: set[int] = set()
        for (was_due, following), ids in moves.items():
            moved |= await schedule_rows.move_on(tx, ids, was_due=was_due, following=following)
        if moved:
            await self._inbox.add(tx, [event for schedule_id, event in fires if schedule_id in moved])
        soonest = await sql.first(Schedule, upcoming.format(""), 1)
        return soonest.next_run_at if soonest else None

    def _move_on(self, schedule: Schedule, was_due: datetime, now: datetime) -> tuple[Fire, datetime | None]:
        """Returns a due schedule's fire and its next run. After downtime only the latest due time fires."""
        try:
            rule = rule_of(schedule, self._calendar)
        except (Refusal, LookupError):
            log.exception("Schedule %s fires for the last time: its rule can no longer be read", schedule.id)
            return Fire(schedule_id=schedule.id, due_at=was_due), None
        following = rule.next_after(was_due)
        if following is None or following > now:
            return Fire(schedule_id=schedule.id, due_at=was_due), following
        (*passed, latest), more = due_times(rule, was_due, now)
        return Fire(
            schedule_id=schedule.id, due_at=latest, passed=tuple(passed), more_passed=more
        ), rule.next_after(now)
