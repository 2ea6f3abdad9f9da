"""Counts the events, runs and failures of each of the last 24 hours."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from core.caller import Caller
from core.clock import Clock
from core.operation import Arguments, Result
from handlers.base.services import Services
from storage.db import sql
from storage.db.database import Database
from storage.models.hosted import TURN_WENT_WRONG
from storage.models.outbox import IS_GIVEN_UP
from storage.models.schedules import RUN_WENT_WRONG

HOURS = 24
HOUR = timedelta(hours=1)
SETTLES_WITHIN = timedelta(minutes=5)
"""The wait before a past hour's count is cached: rows are committed a little late, and nodes' clocks differ."""

EVENTS = "event INDEXED BY event_by_time WHERE received_at"
RUNS = "run INDEXED BY run_by_time WHERE fired_at"
FAILURES = (
    "event INDEXED BY event_set_aside WHERE outcome = 'failed' AND decided_at",
    f"run INDEXED BY run_gone_wrong WHERE {RUN_WENT_WRONG} AND finished_at",
    # A scheduled run's turn is left out, since its failure is already counted as the run's.
    f"turn INDEXED BY turn_gone_wrong WHERE {TURN_WENT_WRONG}"
    " AND trigger NOT IN ('scheduled', 'manual') AND finished_at",
    f"delivery INDEXED BY delivery_given_up WHERE {IS_GIVEN_UP} AND finished_at",
)

# A day may hold a million events. Those of an hour that is over cannot change, so they are counted once.
_settled: WeakKeyDictionary[Database, dict[str, dict[datetime, int]]] = WeakKeyDictionary()


class Hour(Result):
    starts_at: str
    events: int
    runs: int
    failures: int
    """Events set aside, runs and turns that went wrong, and deliveries given up, unless since retried."""


class LastDay(Result):
    hours: list[Hour]
    """The oldest first. The last is not over."""


async def last_day(services: Services, caller: Caller, arguments: Arguments) -> LastDay:
    """Count the events, the schedules' runs and the failures of each of the last 24 hours."""
    now = services.clock.now()
    this_hour = services.settings.local(now).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    hours = [this_hour - ago * HOUR for ago in reversed(range(HOURS))]
    events, runs = (
        await _count_once(services.clock, services.database, EVENTS, hours),
        await _count_once(services.clock, services.database, RUNS, hours),
    )
    failures = await _count(FAILURES, hours)
    return LastDay(
        hours=[
            Hour(
                starts_at=services.settings.iso(hour),
                events=events[hour],
                runs=runs[hour],
                failures=failures[hour],
            )
            for hour in hours
        ]
    )


async def _count_once(
    clock: Clock, database: Database, source: str, hours: Sequence[datetime]
) -> dict[datetime, int]:
    settled_before = clock.now() - HOUR - SETTLES_WITHIN
    settled = _settled.setdefault(database, {})
    known = settled.get(source, {})
    counts = known | await _count([source], [hour for hour in hours if hour not in known])
    settled[source] = {hour: counts[hour] for hour in hours if hour < settled_before}
    return counts


async def _count(sources: Sequence[str], hours: Sequence[datetime]) -> dict[datetime, int]:
    """Counts the rows of all `sources` in each hour. A source is SQL that ends with its time column."""
    counts: Counter[datetime] = Counter()
    for source in sources if hours else ():
        one_hour = f"(SELECT COUNT(*) FROM {source} BETWEEN ? AND ?)"
        bounds = (moment for hour in hours for moment in (hour, hour + HOUR - timedelta.resolution))
        (row,) = await sql.report("SELECT " + ", ".join([one_hour] * len(hours)), *bounds)
        counts.update(dict(zip(hours, row, strict=True)))
    return dict(counts)
