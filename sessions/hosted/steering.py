"""Passes follow-ups to the agent of a running turn.

A follow-up joins the turn's batch before the agent gets it. From then on it shares the turn's fate, in a failure, a
crash and Retry. It goes back to its mailbox only if the agent refuses it, or ends the turn without acting on it.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from core.caller import Source
from sessions.hosted.live_turn import LiveTurn, ToolCall
from sessions.hub import Sessions
from sessions.mailbox.batches import MAX_BATCH_EVENTS, count_fitting, turn_ready_at
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER, LeasedItem, MailboxItem, MessageItem
from sessions.mailbox.leases import source_in
from sessions.runtimes.contract import Agent, AgentFailure, AnswerText, Progress, Prompt, Thought
from sessions.updates import TurnSteered
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Batch, Halt, Mail, Turn, TurnState

log = logging.getLogger(__name__)


# Signal topic: a message came for a session that has a turn under way. Wakes `Steering._watch`.
def follow_up_topic(session_id: int) -> str:
    return f"follow-up in session {session_id}"


def may_steer(item: MailboxItem, turn: Turn, source: Source | None) -> bool:
    """Whether the item may join a turn that has the rights of `source`: its requester's words, with those rights."""
    if not isinstance(item, MessageItem) or item.source or item.command or item.address.traits.in_document:
        return False
    has_same_rights = _rights(item.origin) == _rights(source)
    is_same_place = turn.address is not None and turn.address.conversation == item.address.conversation
    return has_same_rights and is_same_place and item.sender_id == turn.requester


async def was_steered(turn: Turn) -> bool:
    query = "SELECT 1 FROM mail WHERE batch_id = ? AND steered_into = ? LIMIT 1"
    return bool(await sql.rows(query, turn.batch_id, turn.id))


def _rights(source: Source | None) -> object:
    return source and (source.kind, source.person)


class FollowUps:
    """The stored side of steering."""

    def __init__(self, database: Database, sessions: Sessions, *, quiet: timedelta) -> None:
        self._clock = database.clock
        self._sessions = sessions
        self.quiet = quiet

    async def waiting_for(self, turn: Turn) -> list[Mail]:
        """The mail that may join the turn. Nothing overtakes what may not, and the batch stays within its limits."""
        waiting = await sql.models(
            Mail,
            "SELECT * FROM mail WHERE state = 'waiting' AND session_id = ? ORDER BY id LIMIT ?",
            *(turn.session_id, MAX_BATCH_EVENTS),
        )
        if not waiting:
            return []
        held = await sql.models(Mail, "SELECT * FROM mail WHERE batch_id = ?", turn.batch_id)
        source = source_in(await Batch.get(id=turn.batch_id))
        fitting = waiting[: max(count_fitting([*held, *waiting]) - len(held), 0)]
        return list(takewhile(lambda mail: may_steer(_item_in(mail), turn, source), fitting))

    def ready_at(self, mails: Sequence[Mail]) -> datetime:
        return turn_ready_at(mails, quiet=self.quiet, now=self._clock.now())

    async def join(self, tx: Transaction, turn: Turn, mails: Sequence[Mail]) -> bool:
        """Add the mail to the turn's batch, unless the mailbox or the turn has changed so that it may not."""
        waiting = [mail.id for mail in await self.waiting_for(turn)]
        if waiting[: len(mails)] != [mail.id for mail in mails]:
            return False
        if not await Turn.exists(id=turn.id, state=TurnState.RUNNING, halt=None):
            return False
        await self._sessions.mailbox.add_to_turn(tx, mails, turn)
        return True

    async def confirm(self, tx: Transaction, mails: Sequence[Mail]) -> None:
        await self._sessions.announce(tx, TurnSteered(mails))

    async def put_back(
        self, tx: Transaction, turn: Turn, mails: Sequence[Mail], *, was_handed_over: bool
    ) -> None:
        """Return the mail to its mailbox, unless the turn has been stopped: nothing of it may then go on."""
        if not await Turn.exists(id=turn.id, halt__in=(Halt.STOP, Halt.RECALL, Halt.REVOKE)):
            await self._sessions.mailbox.take_out_of_turn(tx, mails, was_handed_over=was_handed_over)


def _item_in(mail: Mail) -> MailboxItem:
    return MAILBOX_ITEM_ADAPTER.validate_python(mail.letter)


@dataclass(frozen=True)
class _Offer:
    mails: list[Mail]
    prompt: Prompt


class Steering:
    """Steers one turn."""

    def __init__(
        self,
        database: Database,
        follow_ups: FollowUps,
        live: LiveTurn,
        *,
        write_prompt: Callable[[Sequence[LeasedItem]], Awaitable[Prompt]],
        on_taken: Callable[[Prompt], None],
    ) -> None:
        self._database, self._clock = database, database.clock
        self._follow_ups = follow_ups
        self._live, self._turn = live, live.turn
        self._write_prompt, self._on_taken = write_prompt, on_taken
        self._offer: _Offer | None = None
        """What is ready to be passed on, with its attachments fetched, so that no agent waits for those."""
        self._handing_over = asyncio.Lock()
        self._is_open = False
        self._is_under_way = False
        """The agent has produced something since its prompt, and since the last denial, at which some end the turn."""
        self._is_held_back = False
        self._calls: set[str] = set()
        self._unanswered: list[Mail] = []
        """What was passed on after the agent's last output."""
        self._pending: list[Mail] = []
        """What was pushed during the current step. The agent reads it at the next, which a denial may prevent."""

    @asynccontextmanager
    async def during_prompt(self, agent: Agent) -> AsyncIterator[None]:
        """Steer for the length of the block. What the agent then has not acted on is queued again, as a repeat."""
        if not agent.steering:
            yield
            return
        self._is_open, self._is_under_way, self._offer = True, False, None
        self._unanswered, self._pending = [], []
        watching = asyncio.create_task(self._watch(agent), name=f"steering of turn {self._turn.id}")
        try:
            yield
            self._is_open = False
            async with self._handing_over:
                await self._put_back(self._unanswered, was_handed_over=True)
        finally:
            self._is_open = False
            watching.cancel()
            (result,) = await asyncio.gather(watching, return_exceptions=True)
            if isinstance(result, Exception):
                log.error("Steering turn %s failed", self._turn.id, exc_info=result)

    def saw(self, progress: Progress | ToolCall) -> None:
        """Note what the agent does, which tells when it can be steered and whether it went on after a follow-up."""
        is_new_call = isinstance(progress, ToolCall) and progress.id not in self._calls
        if is_new_call or isinstance(progress, AnswerText | Thought):
            self._pending = self._pending if self._is_under_way else []
            self._is_under_way, self._unanswered = True, []
        if isinstance(progress, ToolCall):
            self._calls.add(progress.id)
            if progress.state == "denied":
                self._is_under_way, self._unanswered = False, self._pending or self._unanswered
            elif progress.state in ("done", "failed"):
                self._pending = []
        if self._is_held_back and self._may_push:
            self._is_held_back = False
            self._wake()

    async def take(self) -> Prompt | None:
        """The follow-ups that are ready, for an agent that asks between its steps."""
        async with self._handing_over:
            if not (offer := await self._join()):
                return None
            await self._announce(offer)
            return offer.prompt

    @property
    def _may_push(self) -> bool:
        # While a request is open, Claude would read a follow-up only at the end, and Codex drops it on a denial.
        return self._is_under_way and self._live.phase == "working"

    async def _watch(self, agent: Agent) -> None:
        prepared: list[int] = []
        with self._database.notifier.listen(follow_up_topic(self._turn.session_id)) as woken:
            while True:
                woken.clear()
                mails = await self._database.with_retry(lambda: self._follow_ups.waiting_for(self._turn))
                due = self._follow_ups.ready_at(mails) if mails else None
                if due and due <= self._clock.now():
                    due = None
                    if prepared != (ids := [mail.id for mail in mails]):
                        prepared, self._offer = ids, await self._prepare(mails)
                    if self._offer and agent.steering == "push":
                        await self._push(agent)
                await self._clock.wait(woken, until=due)

    async def _prepare(self, mails: list[Mail]) -> _Offer | None:
        items = [LeasedItem(_item_in(mail), redelivered=mail.handovers > 0) for mail in mails]
        try:
            return _Offer(mails, await self._write_prompt(items))
        except AgentFailure as failure:
            log.warning("A follow-up to turn %s stays queued: %s", self._turn.id, failure)
            return None

    async def _push(self, agent: Agent) -> None:
        self._is_held_back = not self._may_push
        async with self._handing_over:
            if self._is_held_back or not (offer := await self._join()):
                return
            self._pending = [*self._pending, *offer.mails]
            try:
                is_taken = await agent.steer(offer.prompt)
            except AgentFailure:
                return  # The turn fails of the same cause, and its Retry has the follow-up.
            if is_taken:
                await self._announce(offer)
                return
            self._unanswered = [mail for mail in self._unanswered if mail not in offer.mails]
            self._pending = [mail for mail in self._pending if mail not in offer.mails]
            await self._put_back(offer.mails, was_handed_over=False)

    async def _put_back(self, mails: list[Mail], *, was_handed_over: bool) -> None:
        if mails:
            await self._database.write_with_retry(
                bind(self._follow_ups.put_back, self._turn, mails, was_handed_over=was_handed_over)
            )

    async def _join(self) -> _Offer | None:
        offer, self._offer = self._offer, None
        if not (offer and self._is_open):
            return None
        if await self._database.write_with_retry(bind(self._follow_ups.join, self._turn, offer.mails)):
            self._unanswered = [*self._unanswered, *offer.mails]
            return offer
        self._wake()  # One was recalled, and the others may still go.
        return None

    async def _announce(self, offer: _Offer) -> None:
        self._on_taken(offer.prompt)
        await self._database.write_with_retry(bind(self._follow_ups.confirm, offer.mails))

    def _wake(self) -> None:
        self._database.notifier.notify(follow_up_topic(self._turn.session_id))
