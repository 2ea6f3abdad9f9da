"""Adds the daily totals up by person, group, schedule and day."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date, timedelta

from pydantic import Field

from cards.spending import AllowanceView
from core.caller import Caller
from core.language import LocalizedText
from core.operation import Arguments, Result
from handlers.base.directory import names_of
from handlers.base.services import Services
from handlers.spending.allowance import allowance_of
from handlers.spending.ledger import day_of
from sessions.hosted.spending import MICROS
from storage.db import sql

DEFAULT_DAYS = 7
MAX_DAYS = 3660
OWNER = LocalizedText(en="The owner", zh="所有者")


class Totals(Result):
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tokens: int = 0
    cost: dict[str, float] = Field(default_factory=dict)
    """By currency, where agents report it."""

    @staticmethod
    def sum_of(parts: "Collection[Totals]") -> "Totals":
        cost: dict[str, float] = {}
        for part in parts:
            for currency, amount in part.cost.items():
                cost[currency] = round(cost.get(currency, 0) + amount, 6)
        counts = ("turns", "input_tokens", "output_tokens", "tokens")
        return Totals(**{name: sum(getattr(part, name) for part in parts) for name in counts}, cost=cost)


class Share(Totals):
    id: str | None
    """An open id, a chat's id or a schedule's. Among the people, None is for alerts, which nobody asked for."""
    name: str | None
    allowance: AllowanceView | None = None
    """A guest's, today."""


class Day(Totals):
    day: date


class UsageReport(Result):
    first_day: date
    last_day: date
    timezone: str
    total: Totals
    people: list[Share]
    """The largest first, as with groups and schedules."""
    groups: list[Share]
    schedules: list[Share]
    days: list[Day]
    """Every day of the period, the earliest first."""


class Period(Arguments):
    days: int = Field(DEFAULT_DAYS, ge=1, le=MAX_DAYS)
    """How many days, up to and including today."""


async def usage(services: Services, caller: Caller, arguments: Period) -> UsageReport:
    """Report turns, tokens and money by person, group, schedule and day."""
    return await usage_report(services, arguments.days)


async def usage_report(
    services: Services, days: int, *, person: str | None = None, group_id: str | None = None
) -> UsageReport:
    """The last `days` days: of everyone, or only of one person or in one group."""
    today = day_of(services.settings, services.clock.now())
    period = [today - timedelta(days=ago) for ago in reversed(range(days))]
    only = {column: value for column, value in {"person": person, "group_id": group_id}.items() if value}
    where = " AND ".join(["day >= ? AND day <= ?", *(f"{column} = ?" for column in only)])
    values = (period[0].isoformat(), today.isoformat(), *only.values())
    people, groups, schedules, by_day = [
        await _totals_by(column, where, *values) for column in ("person", "group_id", "schedule_id", "day")
    ]
    groups.pop("", None)
    schedules.pop("0", None)
    names = await names_of([*people, *groups])
    if (owner := services.identity.owner) and owner not in names:
        names[owner] = OWNER.in_language(services.settings.lang)
    named = await sql.report(
        f"SELECT id, name FROM schedule WHERE id IN (SELECT schedule_id FROM spending WHERE {where})", *values
    )
    active_today = await _totals_by("person", "day = ?", today.isoformat())
    return UsageReport(
        first_day=period[0],
        last_day=today,
        timezone=services.settings.timezone,
        total=Totals.sum_of(by_day.values()),
        people=[
            await _with_allowance(services, share) if share.id in active_today else share
            for share in _shares(people, names)
        ],
        groups=_shares(groups, names),
        schedules=_shares(schedules, {str(number): name for number, name in named}),
        days=[Day(day=day, **dict(by_day.get(day.isoformat(), Totals()))) for day in period],
    )


async def all_time_total() -> Totals:
    return Totals.sum_of((await _totals_by("currency", "TRUE")).values())


async def _totals_by(column: str, where: str, *values: object) -> dict[str, Totals]:
    rows = await sql.report(
        f"SELECT {column} AS share, currency, SUM(turns) AS turns, SUM(input_tokens) AS input_tokens,"
        " SUM(output_tokens) AS output_tokens, SUM(cost_micros) AS cost_micros"
        f" FROM spending WHERE {where} GROUP BY 1, 2 ORDER BY 1, 2",
        *values,
    )
    parts: dict[str, list[Totals]] = defaultdict(list)
    for key, currency, turns, read, written, micros in rows:
        parts[str(key)].append(
            Totals(
                turns=int(turns),
                input_tokens=int(read),
                output_tokens=int(written),
                tokens=int(read + written),
                cost={currency: int(micros) / MICROS} if currency else {},
            )
        )
    return {key: Totals.sum_of(found) for key, found in parts.items()}


def _shares(totals: dict[str, Totals], names: dict[str, str]) -> list[Share]:
    shares = [Share(id=key or None, name=names.get(key), **dict(one)) for key, one in totals.items()]
    return sorted(shares, key=lambda share: (-share.tokens, -share.turns, share.id or ""))


async def _with_allowance(services: Services, share: Share) -> Share:
    allowance = await allowance_of(services, share.id)
    return share.model_copy(update={"allowance": allowance.view}) if allowance else share
