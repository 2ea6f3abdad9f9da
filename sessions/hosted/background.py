"""The record of a turn that an agent begins by itself, when work that it left in the background wakes it.

Such a turn has no mail. It shares the batch of an earlier turn, which gives it that turn's rights, ends it if that
requester loses access, and makes it part of that message's story.
"""

from collections.abc import Sequence

from core.caller import Source
from sessions.hosted.permissions import POLICY_RANK
from sessions.mailbox.leases import source_in
from sessions.updates import BackgroundWorkEnded, Listener, TurnQueued
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import UNDER_WAY, Batch, Session, Turn, TurnState
from storage.repositories import session_rows

BACKGROUND = "background"
"""The `trigger` of such a turn."""


class BackgroundTurns:
    def __init__(self, database: Database, listener: Listener) -> None:
        self._database = database
        self._listener = listener

    async def begin(self, tx: Transaction, session_id: int, *, since: int) -> Turn | None:
        """Store a running turn, unless the session has been stopped or has one under way, which then gets the output.

        No agent says which turn's work woke it. So it has the least rights of all the turns from `since` on.
        """
        session, node = await Session.get(id=session_id), self._database.node
        if session.awake_on != node or not session.token_hash:
            return None
        if await Turn.exists(session_id=session_id, state__in=UNDER_WAY):
            return None
        earlier = await Turn.filter(session_id=session_id, id__gte=since, started_at__isnull=False).order_by(
            "id"
        )
        if not (earlier := [turn for turn in earlier if turn.trigger != BACKGROUND]):
            return None
        batches = await sql.models(
            Batch,
            "SELECT * FROM batch WHERE id IN (SELECT batch_id FROM turn WHERE session_id = ? AND id >= ?)",
            *(session_id, since),
        )
        sources = {batch.id: source_in(batch) for batch in batches}
        origin = min(earlier, key=lambda turn: _trust(sources[turn.batch_id]))
        now = self._database.clock.now()
        turn = await tx.create(
            Turn,
            session_id=session_id,
            batch_id=origin.batch_id,
            trigger=BACKGROUND,
            requester=origin.requester if len({turn.requester for turn in earlier}) == 1 else None,
            address=origin.address or next((turn.address for turn in earlier if turn.address), None),
            policy=_least_policy(earlier),
            chain=max(turn.chain for turn in earlier),
            state=TurnState.RUNNING,
            holder=node,
            created_at=now,
            started_at=now,
            summary={},
        )
        await self._listener(tx, TurnQueued(turn, session))
        return turn

    async def report_lost_work(self, tx: Transaction, sessions: Sequence[Session]) -> None:
        """Announce that these sessions' agents are gone, for each that had work running."""
        for session in sessions:
            if session.background_since:
                await session_rows.set_background_since(tx, session.id, None)
                if turn := await Turn.get_or_none(id=session.background_since):
                    await self._listener(tx, BackgroundWorkEnded(turn))


def _trust(source: Source | None) -> tuple[bool, bool]:
    """Sorts the least trusted first. A hook or a run may reach targets beyond its conversation."""
    return source is None, bool(source and (source.targets or source.run_ids))


def _least_policy(turns: Sequence[Turn]) -> str:
    """`ask` allows no more by itself than `default` does, so it is kept if one of the turns had it."""
    return min((turn.policy for turn in turns), key=lambda policy: (POLICY_RANK[policy], policy != "ask"))
