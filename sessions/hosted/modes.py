"""A session's mode. Only planning is the agent's own: accepting edits is a grant, so the agent always asks us."""

from datetime import datetime
from typing import Literal

from sessions.hosted.grants import EDITS, Coverage, add_grants, grants_in, withdraw_grants
from storage.db import sql
from storage.db.transaction import Transaction
from storage.repositories import session_rows

Mode = Literal["ask", "edits", "plan"]
BY_THE_AGENT = "agent"


async def planned_by(session_id: int) -> str | None:
    ((who,),) = await sql.rows("SELECT planned_by FROM session WHERE id = ?", session_id)
    return who and str(who)


async def chose_to_plan(session_id: int) -> bool:
    """Whether a person put the session in plan mode."""
    return await planned_by(session_id) not in (None, BY_THE_AGENT)


async def mode_of(session_id: int) -> Mode:
    if await planned_by(session_id):
        return "plan"
    return "edits" if EDITS in map(Coverage.of, await grants_in(session_id)) else "ask"


async def set_mode(
    tx: Transaction, session_id: int, mode: Mode, *, by: str, speaker: str, now: datetime
) -> None:
    """`edits` serves the turns of `speaker`. `plan` keeps the grants, which serve again once the plan is approved."""
    await session_rows.set_planned_by(tx, session_id, by if mode == "plan" else None)
    if mode == "edits":
        await add_grants(tx, session_id, [EDITS], speaker=speaker, by=by, now=now)
    elif mode == "ask":
        await withdraw_grants(tx, session_id, kind=EDITS.kind)


async def note_agents_mode(tx: Transaction, session_id: int, *, plans: bool) -> None:
    """Record that the agent entered or left plan mode by itself. It cannot undo what a person chose."""
    if not await chose_to_plan(session_id):
        await session_rows.set_planned_by(tx, session_id, BY_THE_AGENT if plans else None)
