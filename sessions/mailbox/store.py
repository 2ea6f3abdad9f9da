"""Mailboxes: an accepted event waits in its session's mailbox until a runtime has dealt with it."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tortoise.queryset import QuerySet

from core.experts import WATCH
from core.untrusted_text import escape_start
from sessions.mailbox.batches import MAX_BATCH_CHARACTERS, grouped
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER, CallbackItem, LeasedItem, MailboxItem, MessageItem
from sessions.updates import Listener, MailPosted
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Event, Mail, MailState, Session, Turn
from storage.reasons import Settlement
from storage.repositories import inbox, session_rows
from storage.vault import Vault, WrongKey

# Signal topic: mail may be available to attached agents, or some was settled. Wakes `Watch.next_batch` in
# `sessions/attached/watch.py`, and the worker in `handlers/group_watch/alerts/queue.py`.
MAIL = "mail"
# Signal topic: mail with a `collect_by` may be waiting. Wakes `post_overdue_reminders` in
# `handlers/automation/schedules/overdue_runs.py`.
DEADLINES = "mail deadlines"
# Signal topic: a hosted session has mail, or a turn may start. Wakes `Host._start_turns` in
# `sessions/hosted/host.py`, and `skip_overdue_runs` in `handlers/automation/schedules/overdue_runs.py`.
HOSTED_MAIL = "hosted mail"

ITEM_OVERHEAD_CHARACTERS = 200
MAX_ITEM_CHARACTERS = MAX_BATCH_CHARACTERS * 3 // 4
MAX_ROWS_PER_UPDATE = 500
UNSETTLED = "state IN ('waiting', 'reserved', 'leased')"
HELD_FOR_ALLOWANCE = "(state = 'held' AND held_for IS NOT NULL)"
NO_REDELIVERY = f"settled_by IN ('{Settlement.RECALL}', '{Settlement.LOST_ACCESS}')"


class Mailbox:
    def __init__(self, database: Database, vault: Vault, listener: Listener) -> None:
        self._clock = database.clock
        self._vault = vault
        self._listener = listener

    async def post(
        self,
        tx: Transaction,
        session: Session,
        event: Event,
        item: MailboxItem,
        *,
        answers: dict[str, Any] | None = None,
        reserved: bool = False,
        collect_by: datetime | None = None,
        awaits_words: bool = False,
        may_be_held: bool = True,
    ) -> None:
        sealed = self._vault.seal(answers) if answers else None
        if sealed or event.sealed:
            await inbox.set_sealed(tx, event.id, sealed)
        for page in _pages(item) if session.runtime == WATCH else [item]:
            await tx.insert(
                "mail",
                session_id=session.id,
                event_id=event.id,
                kind=page.kind,
                handle=page.handle,
                letter=json.dumps(page.model_dump(mode="json"), separators=(",", ":")),
                size=_size(page) + len(str(answers or "")),
                may_go_on=isinstance(page, MessageItem) and not page.source,
                awaits_words=awaits_words,
                state=MailState.RESERVED if reserved else MailState.WAITING,
                queued_at=self._clock.now(),
                collect_by=collect_by,
                handovers=0,
            )
        if isinstance(item, MessageItem) and not session.has_had_a_message:
            await session_rows.mark_had_a_message(tx, session.id)
        tx.signal(MAIL if session.runtime == WATCH else HOSTED_MAIL)
        if collect_by:
            tx.signal(DEADLINES)
        if may_be_held and not reserved:
            await self._listener(tx, MailPosted(session, event.id, item))

    def announce_mail(self, tx: Transaction) -> None:
        """Wake attached and hosted agents, for mail that begins to wait without being posted."""
        tx.signal(MAIL)
        tx.signal(HOSTED_MAIL)

    async def open(self, mail: Mail) -> LeasedItem:
        """The mailbox item of this row, with its answers decrypted."""
        item, redelivered = MAILBOX_ITEM_ADAPTER.validate_python(mail.letter), mail.handovers > 1
        if mail.kind != "callback":
            return LeasedItem(item, redelivered)
        ((sealed,),) = await sql.rows("SELECT sealed FROM event WHERE id = ?", mail.event_id)
        try:
            return LeasedItem(item, redelivered, self._vault.open(sealed) if sealed else {})
        except WrongKey as error:
            return LeasedItem(item, redelivered, problem=str(error))

    async def settle_answered(self, tx: Transaction, handle: str) -> int | None:
        """Settle what a reply to `handle` answers: a group of messages up to the one named, or else one fire.

        Returns that fire's event, which the handle alone does not tell.
        """
        handed = await sql.models(
            Mail,
            f"SELECT * FROM mail WHERE handle = ? AND +{UNSETTLED} AND handovers > 0 AND kind != 'callback'"
            " ORDER BY id",
            handle,
        )
        if messages := [mail for mail in handed if mail.kind == "message"]:
            last = messages[-1]
            await self.settle(
                tx, await self._group_ending_with(last), by=Settlement.REPLY, answered_with=last.event_id
            )
        elif handed:
            await self.settle(tx, handed[:1], by=Settlement.REPLY)
            return handed[0].event_id
        return None

    async def settle_batch(self, tx: Transaction, batch_id: int, *, by: Settlement) -> list[Mail]:
        """Settle a whole batch. Returns the mail that no reply had settled."""
        await self.settle(tx, mails := await self._unsettled_in(batch_id), by=by)
        return mails

    async def settle(
        self, tx: Transaction, mails: Sequence[Mail], *, by: Settlement, answered_with: int | None = None
    ) -> None:
        if not mails:
            return
        await tx.change(
            "UPDATE mail SET state = 'settled', settled_at = ?, settled_by = ?, answered_with = ?, collect_by = NULL"
            f" WHERE id IN ({sql.slots(mails)})",
            self._clock.now(),
            by,
            answered_with,
            *(mail.id for mail in mails),
        )
        await self._wipe_answers(tx, mails)
        # Another client may have been waiting for this conversation.
        tx.signal(MAIL)

    async def release_batch(self, tx: Transaction, batch_id: int) -> bool:
        """Put what is unsettled back in its mailboxes, and tell whether there was any."""
        released = await tx.change(
            f"UPDATE mail SET state = CASE WHEN {NO_REDELIVERY} THEN 'withdrawn' ELSE 'waiting' END,"
            f" settled_at = CASE WHEN {NO_REDELIVERY} THEN CAST(? AS BIGINT) END"
            " WHERE batch_id = ? AND +state IN ('leased', 'reserved')",
            *(self._clock.now(), batch_id),
        )
        self.announce_mail(tx)
        tx.signal(DEADLINES)
        return released > 0

    async def settle_repeated_unread(self, tx: Transaction, batch_id: int) -> list[Mail]:
        """Settle and return the batch's mail that is already `repeated_unread`, and set that flag on the rest."""
        twice = [mail for mail in await self._unsettled_in(batch_id) if mail.repeated_unread]
        await self.settle(tx, twice, by=Settlement.HANDED_TWICE)
        await tx.change(
            f"UPDATE mail SET repeated_unread = TRUE WHERE batch_id = ? AND +{UNSETTLED}", batch_id
        )
        return twice

    async def take_out_of_batch(self, tx: Transaction, batch_id: int) -> None:
        """Undo a batch that no agent has seen: its remaining mail waits as if it had never been leased."""
        await tx.change(
            "UPDATE mail SET state = 'waiting', batch_id = NULL, handovers = handovers - 1"
            " WHERE batch_id = ? AND +state = 'leased'",
            batch_id,
        )

    async def add_to_turn(self, tx: Transaction, mails: Sequence[Mail], turn: Turn) -> None:
        """Lease waiting mail to a turn that is already running, as part of its batch."""
        await tx.change(
            "UPDATE mail SET state = 'leased', batch_id = ?, handovers = handovers + 1, steered_into = ?,"
            f" steered_at = ? WHERE id IN ({sql.slots(mails)})",
            *(turn.batch_id, turn.id, self._clock.now(), *(mail.id for mail in mails)),
        )

    async def take_out_of_turn(
        self, tx: Transaction, mails: Sequence[Mail], *, was_handed_over: bool
    ) -> None:
        """Undo `add_to_turn`, except for mail that has been recalled since."""
        undone = (
            "" if was_handed_over else ", handovers = handovers - 1, steered_into = NULL, steered_at = NULL"
        )
        await tx.change(
            f"UPDATE mail SET state = 'waiting', batch_id = NULL{undone}"
            f" WHERE id IN ({sql.slots(mails)}) AND +state = 'leased'",
            *(mail.id for mail in mails),
        )

    async def withdraw(self, tx: Transaction, mails: Sequence[Mail], *, by: Settlement) -> None:
        """Take mail out of its mailbox permanently, although no agent has dealt with it."""
        await self._end(
            tx, mails, by, state=MailState.WITHDRAWN, settled_at=self._clock.now(), collect_by=None
        )

    async def stop_redelivery(self, tx: Transaction, mails: Sequence[Mail], *, by: Settlement) -> None:
        """Keep leased mail from being handed over again. It stays leased, since a reply may still name it."""
        await self._end(tx, mails, by)

    async def recall(self, tx: Transaction, message_id: str) -> bool:
        """Withdraw a message that is still waiting, and tell whether it was."""
        pages = await Mail.filter(handle=message_id, kind="message")
        leased = [mail for mail in pages if mail.state == MailState.LEASED]
        waiting = [mail for mail in pages if mail.state in (MailState.WAITING, MailState.HELD)]
        await self.stop_redelivery(tx, leased, by=Settlement.RECALL)
        await self.withdraw(tx, waiting, by=Settlement.RECALL)
        return bool(waiting)

    async def recall_from_turn(self, tx: Transaction, mail: Mail) -> None:
        """Withdraw a turn's recalled message, even after the turn, so that a retry omits it. `settled_at` stays."""
        await self._end(tx, [mail], Settlement.RECALL, state=MailState.WITHDRAWN)

    async def withdraw_fires(self, tx: Transaction, schedule_id: int) -> list[int]:
        """Withdraw a schedule's fires that no agent has collected, and return their events' ids."""
        waiting = await Mail.filter(state__in=(MailState.WAITING, MailState.HELD), kind="fire")
        fires = [mail for mail in waiting if mail.letter["schedule_id"] == schedule_id]
        await self.withdraw(tx, fires, by=Settlement.SCHEDULE_DELETED)
        return [mail.event_id for mail in fires]

    async def withdraw_waiting(self, tx: Transaction, session: Session) -> int:
        """Withdraw the messages that wait for a session, and the events that an allowance holds. Tell how many."""
        waiting = await sql.models(
            Mail,
            "SELECT * FROM mail WHERE session_id = ? AND ((state = 'waiting' AND kind = 'message')"
            f" OR ({HELD_FOR_ALLOWANCE} AND kind IN ('message', 'event')))",
            session.id,
        )
        await self.withdraw(tx, waiting, by=Settlement.STOP)
        return len(waiting)

    async def hold(self, tx: Transaction, mail: Mail) -> None:
        """Keep it from agents until `release_held`."""
        await tx.update(
            Mail.filter(id=mail.id),
            state=MailState.HELD,
            queued_at=self._clock.now(),
            held_for=None,
            held_at=None,
        )

    async def release_held(self, tx: Transaction, mails: Sequence[Mail], session: Session) -> None:
        await tx.update(
            Mail.filter(id__in=[mail.id for mail in mails]),
            state=MailState.WAITING,
            session_id=session.id,
            queued_at=self._clock.now(),
        )
        self.announce_mail(tx)
        for mail in mails:
            item = MAILBOX_ITEM_ADAPTER.validate_python(mail.letter)
            await self._listener(tx, MailPosted(session, mail.event_id, item))

    async def hold_for_allowance(self, tx: Transaction, mail: Mail, person: str) -> None:
        """Keep it from agents until `release_for_allowance`."""
        await tx.update(
            Mail.filter(id=mail.id), state=MailState.HELD, held_for=person, held_at=self._clock.now()
        )

    async def release_for_allowance(self, tx: Transaction, person: str) -> None:
        held = Mail.filter(state=MailState.HELD, held_for=person)
        if await tx.update(held, state=MailState.WAITING, queued_at=self._clock.now()):
            self.announce_mail(tx)

    async def reserve_answers(self, tx: Transaction, card_id: str) -> None:
        """Keep a card's answers for the call that is blocked on it."""
        await tx.update(answers_to(card_id).filter(state=MailState.WAITING), state=MailState.RESERVED)

    async def release_answers(self, tx: Transaction, card_id: str) -> None:
        if await tx.update(answers_to(card_id).filter(state=MailState.RESERVED), state=MailState.WAITING):
            self.announce_mail(tx)

    async def end_deadline(self, tx: Transaction, mail: Mail, item: MailboxItem) -> None:
        """Clear the deadline of mail that no agent collected in time. It goes on waiting, with the given item."""
        await tx.update(Mail.filter(id=mail.id), collect_by=None, letter=item.model_dump(mode="json"))

    async def forward(self, tx: Transaction, old: Session, new: Session) -> None:
        """Move what waits for one session to another. The answers to an attached agent's cards stay for it."""
        kinds = ["message"] if old.runtime == WATCH else ["message", "callback"]
        await tx.change(
            f"UPDATE mail SET session_id = ? WHERE (state IN ('waiting', 'reserved') OR {HELD_FOR_ALLOWANCE})"
            f" AND session_id = ? AND kind IN ({sql.slots(kinds)})",
            *(new.id, old.id, *kinds),
        )

    async def not_handed_over(self) -> list[Mail]:
        return await sql.models(Mail, "SELECT * FROM mail WHERE state IN ('waiting', 'reserved', 'held')")

    async def with_attached_agents(self) -> list[Mail]:
        return await sql.models(
            Mail,
            "SELECT mail.* FROM mail JOIN session ON session.id = mail.session_id"
            " WHERE mail.state = 'leased' AND session.runtime = ?",
            WATCH,
        )

    async def settle_for_retry(self, tx: Transaction, batch_id: int, *, by: Settlement) -> None:
        """Settle a batch that may be run again: its passwords are wiped, and its other answers kept."""
        kept = {}
        for mail in await self._unsettled_in(batch_id):
            leased = await self.open(mail)
            if isinstance(leased.item, CallbackItem) and leased.answers:
                kept[mail.event_id] = {
                    k: v for k, v in leased.answers.items() if k not in leased.item.passwords
                }
        await self.settle_batch(tx, batch_id, by=by)
        for event_id, answers in kept.items():
            await inbox.set_sealed(tx, event_id, self._vault.seal(answers))

    async def items_of(self, batch_id: int) -> list[MailboxItem]:
        found = await sql.models(Mail, "SELECT * FROM mail WHERE batch_id = ? ORDER BY id", batch_id)
        return [MAILBOX_ITEM_ADAPTER.validate_python(mail.letter) for mail in found]

    async def _end(self, tx: Transaction, mails: Sequence[Mail], by: Settlement, **changes: Any) -> None:
        for start in range(0, len(mails), MAX_ROWS_PER_UPDATE):
            some = mails[start : start + MAX_ROWS_PER_UPDATE]
            await tx.update(Mail.filter(id__in=[mail.id for mail in some]), settled_by=by, **changes)
            await self._wipe_answers(tx, some)

    async def _wipe_answers(self, tx: Transaction, mails: Sequence[Mail]) -> None:
        callbacks = [mail.event_id for mail in mails if mail.kind == "callback"]
        if callbacks and await inbox.wipe_sealed(tx, callbacks):
            tx.purge_old_pages()

    async def _unsettled_in(self, batch_id: int) -> list[Mail]:
        return await sql.models(Mail, f"SELECT * FROM mail WHERE batch_id = ? AND +{UNSETTLED}", batch_id)

    async def _group_ending_with(self, last: Mail) -> list[Mail]:
        mails = await sql.models(
            Mail,
            "SELECT * FROM mail WHERE batch_id = ? AND +session_id = ? AND +id <= ? AND kind = 'message' ORDER BY id",
            *(last.batch_id, last.session_id, last.id),
        )
        groups = grouped([await self.open(mail) for mail in mails])
        group = next(group for group in groups if len(mails) - 1 in group)
        return [mails[position] for position in group if mails[position].settled_at is None]


def answers_to(card_id: str) -> QuerySet[Mail]:
    return Mail.filter(handle=card_id, kind="callback")


def _pages(item: MailboxItem) -> list[MailboxItem]:
    """Split a message that is too long for one batch into several items, since clients cut oversized results."""
    if not isinstance(item, MessageItem) or len(item.text) <= MAX_ITEM_CHARACTERS:
        return [item]
    texts = [
        item.text[start : start + MAX_ITEM_CHARACTERS]
        for start in range(0, len(item.text), MAX_ITEM_CHARACTERS)
    ]
    texts[1:] = map(escape_start, texts[1:])
    return [
        item.model_copy(
            update={
                "text": f"[part {number} of {len(texts)} of one long message]\n{text}",
                "quoted": item.quoted if number == 1 else None,
            }
        )
        for number, text in enumerate(texts, start=1)
    ]


def _size(item: MailboxItem) -> int:
    if isinstance(item, MessageItem):
        return ITEM_OVERHEAD_CHARACTERS + len(item.text) + len(item.quoted or "")
    return len(item.model_dump_json())
