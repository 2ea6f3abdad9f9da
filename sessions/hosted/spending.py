"""What turns have used: tokens, money and context. An agent reports its money as a running total."""

from dataclasses import dataclass

from sessions.hosted.live_turn import Summary
from sessions.runtimes.contract import ContextFill, RunningCost
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Turn

MICROS = 1_000_000
MAX_TOKENS = 10**12
"""A count beyond this is nonsense, and a sum of them might not fit a column."""
RECENT_TURNS_SEARCHED = 20


async def record_spending(tx: Transaction, turn: Turn, summary: Summary) -> None:
    """Store an ended turn's tokens and money in columns, over which they can be added up."""
    if not (summary.input_tokens or summary.output_tokens or summary.cost):
        return
    turn.cost_micros = await _cost_of_turn(turn.session_id, summary.cost) if summary.cost else None
    turn.currency = storable(summary.cost.currency) if summary.cost else None
    turn.input_tokens, turn.output_tokens = (
        count and max(0, min(count, MAX_TOKENS)) for count in (summary.input_tokens, summary.output_tokens)
    )
    await tx.change(
        "UPDATE turn SET input_tokens = ?, output_tokens = ?, cost_micros = ?, currency = ? WHERE id = ?",
        *(turn.input_tokens, turn.output_tokens, turn.cost_micros, turn.currency, turn.id),
    )


async def _cost_of_turn(session_id: int, reported: RunningCost) -> int | None:
    """What was added to the running total since the session's last report, in millionths. None if that is unknown.

    So what a crash left unreported counts towards the next turn.
    """
    last = await sql.first(
        Turn, "SELECT * FROM turn WHERE session_id = ? AND currency > '' ORDER BY id DESC LIMIT 1", session_id
    )
    earlier = Summary.model_validate(last.summary).cost if last else None
    goes_on = earlier and (earlier.series, earlier.currency) == (
        reported.series,
        reported.currency,
    )
    before = earlier.total if earlier and goes_on else reported.at_start
    if before is None:
        return None
    # A total that has fallen was begun afresh.
    return round(MICROS * (reported.total - before if reported.total >= before else reported.total))


@dataclass(frozen=True)
class SessionUsage:
    turns: int
    input_tokens: int
    output_tokens: int
    money: dict[str, float]
    """By currency."""
    model: str | None
    context: ContextFill | None


async def usage_of(session_id: int) -> SessionUsage:
    sums = await sql.rows(
        "SELECT currency, COUNT(*), SUM(input_tokens), SUM(output_tokens), SUM(cost_micros) FROM turn"
        " WHERE session_id = ? AND started_at IS NOT NULL GROUP BY currency",
        session_id,
    )
    recent = (
        await Turn.filter(session_id=session_id)
        .order_by("-id")
        .limit(RECENT_TURNS_SEARCHED)
        .values("summary")
    )
    summaries = [Summary.model_validate(turn["summary"]) for turn in recent]
    # A summary of the conversation outdates what was reported before it.
    latest = next((one for one in summaries if one.context or one.was_compacted), None)
    return SessionUsage(
        turns=sum(row[1] for row in sums),
        input_tokens=sum(int(row[2] or 0) for row in sums),
        output_tokens=sum(int(row[3] or 0) for row in sums),
        money={row[0]: int(row[4]) / MICROS for row in sums if row[4] is not None},
        model=next((one.model for one in summaries if one.model), None),
        context=latest.context if latest else None,
    )
