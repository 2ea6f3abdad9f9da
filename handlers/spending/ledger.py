"""The daily totals: adding to them, and the day that they count towards."""

from datetime import UTC, date, datetime, time, timedelta

from core.config.settings import Settings
from handlers.spending.accounts import Account
from storage.db import sql
from storage.db.transaction import Transaction

MAX_COST_MICROS = 10**15
"""A turn's cost beyond this is nonsense, and a sum of them might not fit a column."""
MAX_CURRENCY_LENGTH = 32


def day_of(settings: Settings, moment: datetime) -> date:
    return settings.local(moment).date()


def end_of(settings: Settings, day: date) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), settings.zone).astimezone(UTC)


async def charge(
    tx: Transaction,
    day: date,
    account: Account,
    *,
    turns: int = 0,
    input_tokens: int = 0,
    output_tokens: int = 0,
    cost_micros: int = 0,
    currency: str = "",
) -> None:
    await tx.change(
        "INSERT INTO spending (day, person, group_id, schedule_id, currency, turns, input_tokens, output_tokens,"
        " cost_micros) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (day, person, group_id, schedule_id, currency) DO UPDATE SET"
        " turns = spending.turns + excluded.turns, input_tokens = spending.input_tokens + excluded.input_tokens,"
        " output_tokens = spending.output_tokens + excluded.output_tokens,"
        " cost_micros = spending.cost_micros + excluded.cost_micros",
        *(day.isoformat(), account.person, account.group_id, account.schedule_id),
        currency.strip().upper()[:MAX_CURRENCY_LENGTH],
        *(turns, input_tokens, output_tokens, max(0, min(cost_micros, MAX_COST_MICROS))),
    )


async def used_by(person: str, day: date) -> tuple[int, int]:
    """The person's turns and tokens on that day."""
    ((turns, tokens),) = await sql.rows(
        "SELECT SUM(turns), SUM(input_tokens + output_tokens) FROM spending WHERE day = ? AND person = ?",
        *(day.isoformat(), person),
    )
    return int(turns or 0), int(tokens or 0)
