"""A turn's record, from the mail that makes it to its outcome."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, takewhile
from typing import NamedTuple

from core.address import Address
from core.caller import hosted_client
from core.errors import Refusal
from core.experts import WATCH, Profile
from core.language import LocalizedText
from sessions.hosted.approvals import Approvals
from sessions.hosted.background import BACKGROUND, BackgroundTurns
from sessions.hosted.live_turn import Summary
from sessions.hosted.permissions import unattended
from sessions.hosted.placement import IS_NEXT, Placement
from sessions.hosted.questions import Questions
from sessions.hosted.spending import record_spending
from sessions.hosted.transcript import close_after_crash, log_topic
from sessions.hub import Sessions
from sessions.mailbox.batches import MAX_BATCH_EVENTS, by_rights, count_fitting, turn_ready_at
from sessions.mailbox.items import (
    CallbackItem,
    EmittedEventItem,
    FireItem,
    LeasedItem,
    MailboxItem,
    MessageItem,
    TaskItem,
    source_of,
)
from sessions.mailbox.store import HOSTED_MAIL
from sessions.updates import TurnEnded, TurnQueued
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.fields import from_microseconds, storable
from storage.models import (
    UNDER_WAY,
    ApprovalState,
    Batch,
    Halt,
    LogEntry,
    Mail,
    Session,
    Task,
    Turn,
    TurnState,
)
from storage.reasons import Settlement
from storage.repositories import session_rows

# Signal topic: a session became idle or lost its token. Wakes `AgentPool.put_idle_to_sleep` in `pool.py`.
SLEEP = "sleep"
FROM_PEOPLE = ("message", "callback")
IS_ALERT = "(mail.kind = 'message' AND NOT mail.may_go_on)"

ALREADY_RETRIED = LocalizedText(en="That has already been run again.", zh="这次运行已经重试过了。")
REPLACED = LocalizedText(
    en="That conversation has been replaced by a new one: send the message again.",
    zh="那段会话已被新会话取代，请重新发送消息。",
)
RECALLED = LocalizedText(
    en="The message was recalled, so there is nothing to run.", zh="原消息已撤回，无法重试。"
)


# Signal topic: the turn was asked to stop, or its deadlines changed. Wakes `TurnRunner._supervise` in `runner.py`.
def halt_topic(turn_id: int) -> str:
    return f"halt of turn {turn_id}"


@dataclass(frozen=True)
class TurnOutcome:
    state: TurnState
    fault: str | None = None
    error: str | None = None
    answer: str = ""
    summary: Summary = field(default_factory=Summary)
    prepared: Sequence[object] = ()


class _Waiting(NamedTuple):
    session_id: int
    may_go_on: bool
    awaits_words: bool
    size: int
    queued_at: datetime


class Turns:
    def __init__(
        self,
        database: Database,
        sessions: Sessions,
        approvals: Approvals,
        questions: Questions,
        *,
        quiet: timedelta,
    ) -> None:
        self._database = database
        self._clock = database.clock
        self._sessions = sessions
        self._approvals = approvals
        self._questions = questions
        self.quiet = quiet
        self.placement = Placement(database, sessions.announce)
        self.background = BackgroundTurns(database, sessions.announce)

    async def under_way_in(self, session_id: int) -> Turn | None:
        return await sql.first(
            Turn,
            "SELECT * FROM turn WHERE state IN ('queued', 'running') AND session_id = ? ORDER BY id",
            session_id,
        )

    async def belongs_to_a_task(self, session: Session) -> bool:
        """Whether it is a task's session. That gets no second turn, which would have its rights without its limits."""
        return session.conversation is None and await Task.exists(session_id=session.id)

    async def next_in_line(self) -> list[Turn]:
        """The queued turns that have none before them in their session: ours, and stopped ones without a node."""
        return await sql.models(
            Turn,
            f"SELECT * FROM turn WHERE state = 'queued' AND {IS_NEXT}"
            " AND (holder = ? OR (holder IS NULL AND halt IS NOT NULL))"
            " AND (held_for IS NULL OR halt IS NOT NULL) ORDER BY id",
            self._database.node,
        )

    async def items_of(self, turn: Turn) -> list[LeasedItem]:
        mails = await sql.models(
            Mail, "SELECT * FROM mail WHERE batch_id = ? AND +state != 'withdrawn' ORDER BY id", turn.batch_id
        )
        return [await self._sessions.mailbox.open(mail) for mail in mails]

    async def first_event_id(self, turn: Turn) -> int | None:
        ((event_id,),) = await sql.rows("SELECT MIN(event_id) FROM mail WHERE batch_id = ?", turn.batch_id)
        return None if event_id is None else int(event_id)

    async def readiness(self, *, most_alerts: int) -> dict[int, datetime]:
        """When the mail of each idle hosted session is ready as a batch. Only the oldest `most_alerts` alerts count."""
        idle = (
            "FROM mail JOIN session ON session.id = mail.session_id WHERE mail.state = 'waiting'"
            " AND session.runtime != ?"
            " AND session.id NOT IN (SELECT session_id FROM turn WHERE state IN ('queued', 'running'))"
        )
        rows = await sql.rows(
            f"SELECT session_id, may_go_on, awaits_words, size, queued_at {idle} AND (NOT {IS_ALERT}"
            f" OR mail.id IN (SELECT mail.id {idle} AND {IS_ALERT} ORDER BY mail.id LIMIT ?))"
            " ORDER BY session_id, mail.id",
            *(WATCH, WATCH, most_alerts),
        )
        waiting = (
            _Waiting(session, more, bare, size, from_microseconds(at))
            for session, more, bare, size, at in rows
        )
        now = self._clock.now()
        return {
            session_id: turn_ready_at(list(mails), quiet=self.quiet, now=now)
            for session_id, mails in groupby(waiting, lambda mail: mail.session_id)
        }

    async def queue(self, tx: Transaction, session_id: int) -> Turn | None:
        """Make a turn of the session's oldest mail, unless it has one under way."""
        waiting = await sql.models(
            Mail,
            "SELECT * FROM mail WHERE state = 'waiting' AND session_id = ? ORDER BY id LIMIT ?",
            *(session_id, MAX_BATCH_EVENTS),
        )
        session = await self._sessions.directory.get(session_id)
        if not (waiting and session) or await self.under_way_in(session_id):
            return None
        if await self.belongs_to_a_task(session):
            await self._sessions.mailbox.settle(tx, waiting, by=Settlement.TASK_OVER)
            return None
        # Work that no person asked for just now has its own policy and result, so it is a turn by itself.
        alike = by_rights(waiting[: count_fitting(waiting)])[0]
        mails = list(takewhile(may_share_a_turn, alike)) or waiting[:1]
        client = hosted_client(session.id, session.expert)
        batch, handed = await self._sessions.leases.grant(tx, client, mails, f"t_{secrets.token_hex(8)}")
        return await self._create(tx, session, batch.id, [leased.item for leased in handed])

    async def start(self, tx: Transaction, turn: Turn) -> bool:
        """Mark the turn as running, if it still may. The agent may now act, so a crash no longer restarts it."""
        now = self._clock.now()
        started = await tx.change(
            "UPDATE turn SET state = 'running', started_at = ?"
            " WHERE id = ? AND state = 'queued' AND halt IS NULL AND holder = ?",
            *(now, turn.id, self._database.node),
        )
        if started:
            turn.state, turn.started_at = TurnState.RUNNING, now
        return bool(started)

    async def end(self, tx: Transaction, turn_id: int, outcome: TurnOutcome) -> None:
        turn = await tx.first(
            Turn,
            "UPDATE turn SET state = ?, fault = ?, error = ?, answer = ?, summary = ?, finished_at = ?"
            " WHERE id = ? AND state IN ('queued', 'running') RETURNING *",
            *(
                outcome.state,
                outcome.fault,
                outcome.error and storable(outcome.error),
                storable(outcome.answer),
            ),
            *(outcome.summary.as_json(), self._clock.now(), turn_id),
        )
        if not turn:
            return
        session = await Session.get(id=turn.session_id)
        if turn.halt == Halt.RECALL and not turn.started_at:
            # No agent has seen the messages that came with the recalled one, so they make the next turn.
            await self._sessions.mailbox.take_out_of_batch(tx, turn.batch_id)
        if turn.state != TurnState.SUCCEEDED:
            await self._sessions.mailbox.settle_for_retry(tx, turn.batch_id, by=Settlement.TURN)
        await self._sessions.leases.settle(tx, await Batch.get(id=turn.batch_id), because=Settlement.TURN)
        await self._approvals.lapse(tx, turn, session, ApprovalState.VOID)
        await self._questions.withdraw(tx, turn)
        await record_spending(tx, turn, outcome.summary)
        await self._sessions.announce(tx, TurnEnded(turn, session, outcome.prepared))
        await self.placement.place_waiting(tx)
        tx.signal(log_topic(turn.id))
        tx.signal(HOSTED_MAIL)

    async def halt(self, tx: Transaction, turn: Turn, halt: Halt, *, by: str | None) -> bool:
        """Ask whichever node runs the turn to end it. False if it is over."""
        asked = await tx.update(Turn.filter(id=turn.id, state__in=UNDER_WAY), halt=halt, halted_by=by)
        tx.signal(halt_topic(turn.id))
        if not turn.holder or turn.held_for:
            tx.signal(HOSTED_MAIL)
        return bool(asked)

    async def recall(self, tx: Transaction, turn: Turn) -> None:
        """Halt a turn after one of its messages was recalled. If others may be half done, a retry is offered."""
        was_handed_over = turn.state == TurnState.RUNNING or turn.retry_of
        has_more = was_handed_over and await self.items_of(turn)
        await self.halt(tx, turn, Halt.STOP if has_more else Halt.RECALL, by=None)

    async def stop_session(self, tx: Transaction, session: Session, *, by: str | None) -> tuple[bool, int]:
        """End its turns, drop waiting messages, and put it to sleep. Returns (had a turn, messages dropped)."""
        turns = await Turn.filter(state__in=UNDER_WAY, session_id=session.id)
        for turn in turns:
            await self.halt(tx, turn, Halt.STOP, by=by)
        dropped = await self._sessions.mailbox.withdraw_waiting(tx, session)
        await self.put_to_sleep(tx, session)
        return bool(turns), dropped

    async def hold(self, tx: Transaction, turn: Turn, person: str) -> None:
        """Keep a queued turn from starting while this person's allowance is used up."""
        turn.held_for = person
        await tx.save(turn, update_fields=["held_for"])
        await self.placement.take_back(tx, turn)

    async def release(self, tx: Transaction, held: Sequence[Turn]) -> None:
        for turn in held:
            turn.held_for = None
            await tx.save(turn, update_fields=["held_for"])
        await self.placement.place_waiting(tx)
        tx.signal(HOSTED_MAIL)

    async def set_card(self, tx: Transaction, turn: Turn, delivery_id: str) -> None:
        turn.card = delivery_id
        await tx.change("UPDATE turn SET card = ? WHERE id = ?", delivery_id, turn.id)

    async def put_to_sleep(self, tx: Transaction, session: Session) -> None:
        """Revoke the session's token now. Its agent is closed as soon as it is idle."""
        await session_rows.revoke_token(tx, session.id)
        tx.signal(SLEEP)

    async def retry(self, tx: Transaction, turn: Turn) -> Turn:
        session = await Session.get(id=turn.session_id)
        if (
            turn.state in (*UNDER_WAY, TurnState.SUCCEEDED)
            or turn.trigger == BACKGROUND
            or await Turn.exists(retry_of=turn.id, batch_id=turn.batch_id)
        ):
            raise Refusal(ALREADY_RETRIED)
        if session.conversation is None:
            raise Refusal(REPLACED)
        if not (handed := await self.items_of(turn)):
            raise Refusal(RECALLED)
        items = [leased.item for leased in handed]
        await self._sessions.leases.reset_source(tx, turn.batch_id, items)
        return await self._create(tx, session, turn.batch_id, items, retry_of=turn.id)

    async def recover(self, tx: Transaction, node: str) -> None:
        """End a stopped node's running turns as interrupted, with their text so far. They rerun only on request."""
        working = await Session.filter(awake_on=node, background_since__isnull=False)
        await self.background.report_lost_work(tx, working)
        if node == self._database.node:  # Our own stay marked awake until their processes have been ended.
            await session_rows.revoke_all_tokens(tx, node)
        else:
            await session_rows.mark_all_asleep(tx, node)
        await self.placement.release(tx, node)
        for turn in await Turn.filter(state=TurnState.RUNNING, holder=node):
            said = await LogEntry.filter(turn_id=turn.id, kind="text").order_by("seq")
            answer = "".join(entry.text for entry in said)
            summary = await close_after_crash(tx, turn, self._clock.now())
            await self.end(tx, turn.id, TurnOutcome(TurnState.INTERRUPTED, answer=answer, summary=summary))

    async def _create(
        self,
        tx: Transaction,
        session: Session,
        batch_id: int,
        items: Sequence[MailboxItem],
        *,
        retry_of: int | None = None,
    ) -> Turn:
        trigger, requester, address = _occasion(items, session)
        policy = Profile.model_validate(session.profile).permissions
        if policy == "policy-allow" and (source := source_of(items)) and source.without_policy_allow:
            policy = "ask"
        place = await self.placement.for_new_turn(tx, session)
        turn = await tx.create(
            Turn,
            session_id=session.id,
            batch_id=batch_id,
            trigger=trigger,
            requester=requester,
            address=address,
            policy=policy if trigger in FROM_PEOPLE else unattended(policy),
            chain=_chain(items),
            retry_of=retry_of,
            state=TurnState.QUEUED,
            holder=place.holder,
            waits_for=place.waits_for,
            created_at=self._clock.now(),
            summary={},
        )
        await self._sessions.announce(tx, TurnQueued(turn, session))
        tx.signal(HOSTED_MAIL)
        return turn


def may_share_a_turn(mail: Mail) -> bool:
    """Whether it is from a person, and no command: an agent takes a command only as its whole prompt."""
    return mail.kind in FROM_PEOPLE and not mail.letter.get("command")


def _occasion(items: Sequence[MailboxItem], session: Session) -> tuple[str, str | None, Address | None]:
    """What triggered a turn, whom it answers, and where it is shown."""
    match next((item for item in reversed(items) if isinstance(item, MessageItem)), items[-1]):
        case MessageItem(review=True):
            return "review", None, None
        case MessageItem() as message:
            return "message", None if message.role == "app" else message.sender_id, message.address
        case CallbackItem() as callback if callback.address.conversation != session.address.conversation:
            # Whoever answers a card that was sent elsewhere must not see this session, or approve for it.
            return "callback", session.starter, session.address
        case CallbackItem() as callback:
            return "callback", callback.open_id or None, callback.address
        case FireItem() as fire:
            return fire.trigger, fire.created_for, None if fire.run_id else fire.address
        case EmittedEventItem() as emitted:
            return emitted.source, emitted.created_for, emitted.address
        case _:
            return "task", None, None


def _chain(items: Sequence[MailboxItem]) -> int:
    if isinstance(items[0], FireItem | TaskItem | EmittedEventItem):
        return items[0].chain
    # A card's expiry does not count as a person, or a scheduled run could escape its limits by sending a card.
    return int(all(isinstance(item, CallbackItem) and item.action == "expired" for item in items))
