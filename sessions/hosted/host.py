"""Turns hosted sessions' mail into turns and runs them: in order within a session, concurrently across sessions."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from sessions.hosted.runner import TurnRunner
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.turns import TurnOutcome
from sessions.mailbox.store import HOSTED_MAIL
from storage.db import sql
from storage.db.errors import StorageUnavailable
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction, bind
from storage.models import Session, Task, Turn, TurnState

MAX_CONCURRENT_TURNS = 1000
TURNS_RESERVED_FOR_PRIVATE_CHATS = 100
MAX_TURNS_PER_PERSON = 500
ALERTS_PER_PASS = 2
"""How many alerts one pass queues. Each new turn causes another pass, so a storm starts only as fast as we cope."""


class Host:
    def __init__(self, stage: TurnServices, must_wait: Callable[[], bool]) -> None:
        """No turn begins while `must_wait` returns True. Whoever ends that wait signals `HOSTED_MAIL`."""
        self._must_wait = must_wait
        self._stage = stage
        self._database = stage.database
        self._turns = stage.hosting.turns
        self._lanes = Lanes(stage.database, HOSTED_MAIL, width=MAX_CONCURRENT_TURNS)
        self._requesters: dict[str, str | None] = {}
        """The requester of each lane's turn."""
        self._finishing = False

    async def run(self) -> None:
        pool = self._stage.pool
        await pool.end_orphans()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._database.run_worker(HOSTED_MAIL, self._start_turns))
                group.create_task(pool.put_idle_to_sleep())
                group.create_task(pool.warm_up())
        finally:
            await self._lanes.close()
            await pool.close()

    async def finish(self) -> None:
        """Begin no more turns, and wait for those under way."""
        self._finishing = True
        if self._database.roster.others_online:
            with suppress(StorageUnavailable):  # Then turns that are placed here wait until we have stopped.
                await self._database.write(self._turns.placement.stop_taking_turns)
        await self._lanes.finish()

    async def _start_turns(self) -> datetime | None:
        if self._finishing or self._must_wait():
            return None
        await self._start_own_turns()
        readiness = await self._turns.readiness(most_alerts=ALERTS_PER_PASS)
        now = self._database.clock.now()
        ready = [session_id for session_id, at in readiness.items() if at <= now]
        await asyncio.gather(*(self._database.write(bind(self._turns.queue, one)) for one in ready))
        self._start_lanes(await self._turns.next_in_line())
        return min((at for at in readiness.values() if at > now), default=None)

    async def _start_own_turns(self) -> None:
        """Show the turns that agents have begun by themselves. Those are already running, so no limit holds them up."""
        for session_id, since in self._stage.pool.own_turns().items():
            if (lane := str(session_id)) in self._lanes.busy:
                continue
            if turn := await self._database.write(
                bind(self._turns.background.begin, session_id, since=since)
            ):
                self._lanes.start(lane, partial(self._run_own_turn, turn))
                self._requesters[lane] = turn.requester

    async def _run_own_turn(self, turn: Turn) -> None:
        session = await self._database.with_retry(lambda: Session.get(id=turn.session_id))
        await TurnRunner(self._stage, turn, session, None).run()

    def _start_lanes(self, turns: Sequence[Turn]) -> None:
        lanes = self._lanes
        self._requesters = {lane: self._requesters[lane] for lane in lanes.busy}
        held = Counter(filter(None, self._requesters.values()))
        for turn in turns:
            lane, is_private = str(turn.session_id), turn.address and turn.address.private
            has_room = (
                lanes.room > TURNS_RESERVED_FOR_PRIVATE_CHATS
                and held[turn.requester or ""] < MAX_TURNS_PER_PERSON
            )
            if lane not in lanes.busy and (lanes.room if is_private else has_room):
                lanes.start(lane, partial(self._run_turn, turn.id))
                self._requesters[lane] = turn.requester
                held.update(filter(None, [turn.requester]))

    async def _run_turn(self, turn_id: int) -> None:
        turn = await sql.first(Turn, "SELECT * FROM turn WHERE id = ?", turn_id)
        if not turn or self._finishing or turn.state != TurnState.QUEUED:
            return
        if not turn.holder:
            await self._database.write(bind(self._end_unplaced, turn_id))
        elif turn.holder == self._database.node:
            session = await Session.get(id=turn.session_id)
            task = await Task.get_or_none(turn_id=turn.id) if session.conversation is None else None
            await TurnRunner(self._stage, turn, session, task).run()

    async def _end_unplaced(self, tx: Transaction, turn_id: int) -> None:
        if await Turn.exists(id=turn_id, holder=None, halt__isnull=False):
            await self._turns.end(tx, turn_id, TurnOutcome(TurnState.CANCELLED))
