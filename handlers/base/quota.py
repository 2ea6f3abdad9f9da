"""Counts calls to Feishu against the monthly budget."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from core.config.settings import Settings
from feishu.quota import CallKind
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import CallCount

OPTIONAL_SHARE = 0.5
"""The share of the budget that polling and streaming may use together."""
POLLING_SHARE = 0.3
CATCH_UP_SHARE = 0.2
CATCH_UP_ADVANCE = 0.25
"""The part of `CATCH_UP_SHARE` that is available from the month's first day.

The rest becomes available as the month passes, so a longer gap also has more calls for catching up.
"""
RESERVE_SHARE = 0.1
"""The last share of the budget, which is kept for answers only."""
MIN_FORECAST_BASIS = timedelta(days=1)
"""The shortest period that a forecast is based on, since one busy hour says little about a month."""
TOLERATED_LEAD = 1.25
LOW_SHARE = 0.25


def month_bounds(now: datetime, zone: tzinfo) -> tuple[datetime, datetime]:
    first = now.astimezone(zone).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return first, (first + timedelta(days=32)).replace(day=1)


@dataclass(frozen=True)
class MonthlyBudget:
    budget: int
    """The calls allowed in a month. 0 for a plan without a quota."""
    poll_budget: int
    calls: Mapping[str, int]
    starts_at: datetime
    counted_since: datetime
    now: datetime
    ends_at: datetime
    is_spent: bool = False
    """Whether Feishu's latest answer said that the tenant's quota is spent. Other apps use that quota too."""

    @property
    def used(self) -> int:
        return sum(
            calls for kind, calls in self.calls.items() if kind not in (CallKind.FREE, CallKind.REFUSED)
        )

    @property
    def forecast(self) -> int:
        basis = max(self.now - self.counted_since, MIN_FORECAST_BASIS)
        return self.used + round(self.used * ((self.ends_at - self.now) / basis))

    @property
    def polling_budget(self) -> int:
        """The calls that polling may make in the whole month, including those already made."""
        if not self.budget:
            return self.poll_budget
        return min(self._polling_cap, self.calls.get(CallKind.POLLING, 0) + self._optional_left)

    @property
    def may_catch_up(self) -> bool:
        if not self.budget:
            return True
        earned = CATCH_UP_ADVANCE + (1 - CATCH_UP_ADVANCE) * (1 - self._time_left)
        has_room = self.calls.get(CallKind.CATCH_UP, 0) < self.budget * CATCH_UP_SHARE * earned
        return has_room and not self.is_low

    @property
    def is_low(self) -> bool:
        return bool(self.budget) and self.used >= self.budget * (1 - RESERVE_SHARE)

    @property
    def streaming_slowdown(self) -> float | None:
        """By how much to stretch the pauses between frames. None: only a turn's last frame is sent."""
        if not self.budget:
            return 1
        polled = self.calls.get(CallKind.POLLING, 0)
        kept_for_polling = self._polling_cap * self._time_left if polled else 0
        left = self._optional_left - kept_for_polling
        if left < 1:
            return None
        part_left = left / (left + self.calls.get(CallKind.STREAMING, 0))
        lead = max(self._time_left, LOW_SHARE) / part_left
        return lead if lead > TOLERATED_LEAD else 1

    @property
    def _time_left(self) -> float:
        """The fraction of the month that is left."""
        return (self.ends_at - self.now) / (self.ends_at - self.starts_at)

    @property
    def _polling_cap(self) -> int:
        return min(self.poll_budget, int(self.budget * POLLING_SHARE))

    @property
    def _optional_left(self) -> int:
        optional = self.calls.get(CallKind.POLLING, 0) + self.calls.get(CallKind.STREAMING, 0)
        left = min(self.budget * OPTIONAL_SHARE - optional, self.budget * (1 - RESERVE_SHARE) - self.used)
        return max(int(left), 0)


@dataclass
class _Tally:
    calls: int
    first_at: datetime
    last_at: datetime


async def _add_to_row(tx: Transaction, month: str, kind: str, tally: _Tally) -> None:
    await tx.change(
        "INSERT INTO call_count (month, kind, calls, first_at, last_at) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (month, kind) DO UPDATE SET calls = call_count.calls + excluded.calls,"
        " last_at = excluded.last_at",
        *(month, kind, tally.calls, tally.first_at, tally.last_at),
    )


class ApiUsage:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self.settings = settings
        self._stored: list[CallCount] = []
        self._unstored: dict[tuple[str, str], _Tally] = {}
        self.has_unstored = asyncio.Event()

    def count(self, kind: CallKind) -> None:
        now = self._database.clock.now()
        tally = self._unstored.setdefault((self._name(now), kind), _Tally(0, now, now))
        tally.calls, tally.last_at = tally.calls + 1, now
        self.has_unstored.set()

    async def read(self) -> MonthlyBudget:
        """Like `month`, but first reads the counts again, to include what other nodes have stored."""
        self._stored = await self._latest_rows()
        return self.month()

    def month(self) -> MonthlyBudget:
        settings, now = self.settings, self._database.clock.now()
        starts_at, ends_at = month_bounds(now, settings.zone)
        name = self._name(now)
        tallies: list[tuple[str, CallCount | _Tally]] = [
            (row.kind, row) for row in self._stored if row.month == name
        ]
        tallies += [(kind, tally) for (month, kind), tally in self._unstored.items() if month == name]
        calls: Counter[str] = Counter()
        for kind, tally in tallies:
            calls[kind] += tally.calls
        ran_before = any(row.month < name for row in self._stored)
        latest = max(
            ((tally.last_at, kind == CallKind.REFUSED) for kind, tally in tallies if kind != CallKind.FREE),
            default=None,
        )
        return MonthlyBudget(
            budget=settings.monthly_budget,
            poll_budget=settings.poll_budget,
            calls=calls,
            starts_at=starts_at,
            counted_since=starts_at
            if ran_before
            else min((tally.first_at for _, tally in tallies), default=now),
            now=now,
            ends_at=ends_at,
            is_spent=bool(latest and latest[1]),
        )

    async def add(self, tx: Transaction, calls: Mapping[CallKind, int]) -> None:
        """Stores the calls that another process has just made as this app."""
        now = self._database.clock.now()
        for kind, count in calls.items():
            await _add_to_row(tx, self._name(now), kind.value, _Tally(count, now, now))
        stored = await self._latest_rows()
        tx.after_commit(lambda: setattr(self, "_stored", stored))

    async def store(self, tx: Transaction) -> None:
        taken = {key: tally.calls for key, tally in self._unstored.items()}
        for (month, kind), calls in taken.items():
            await _add_to_row(tx, month, kind, replace(self._unstored[month, kind], calls=calls))
        stored = await self._latest_rows()

        def settle() -> None:
            self._stored = stored
            for key, calls in taken.items():
                self._unstored[key].calls -= calls
            self._unstored = {key: tally for key, tally in self._unstored.items() if tally.calls}
            if not self._unstored:
                self.has_unstored.clear()

        tx.after_commit(settle)

    async def _latest_rows(self) -> list[CallCount]:
        starts_at, _ = month_bounds(self._database.clock.now(), self.settings.zone)
        previous = self._name(starts_at - timedelta(days=1))
        return await sql.models(CallCount, "SELECT * FROM call_count WHERE month >= ?", previous)

    def _name(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.settings.zone):%Y-%m}"
