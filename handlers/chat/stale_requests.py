"""Holds back a request that has grown old, until its sender chooses Run or Skip."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from cards.chat.stale_requests import DecideStaleRequest, StaleMessage, StaleRequestView, stale_request_card
from cards.kit.components import toast
from cards.kit.text import describe_duration
from core.clock import Clock
from core.config.settings import Settings
from core.experts import WATCH
from core.language import LocalizedText
from core.untrusted_text import unescape
from feishu.events import Click
from handlers.access.admin_rights import is_admin_of
from handlers.access.checks import access_loss_of
from handlers.base.clicks import ALREADY_ANSWERED, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.chat.kept_messages import RUN_UNASKED_WITHIN, forget_message
from sessions.hosted.turns import TurnOutcome
from sessions.hub import Sessions
from sessions.mailbox.items import MessageItem
from sessions.updates import SettledWithoutReply
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Event, LateRequest, Mail, MailState, Outcome, Session, Turn, TurnState
from storage.reasons import Reason, Settlement
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

WRITTEN_TOGETHER = timedelta(minutes=1)
MAX_MESSAGES_PER_CARD = 10
CLICKABLE_FOR = timedelta(days=14)


def is_late(settings: Settings, clock: Clock, written_at: datetime) -> bool:
    return clock.now() - written_at > settings.late_after


async def hold_if_late(
    tx: Transaction, services: Services, session: Session, event: Event, item: MessageItem
) -> bool:
    """Holds back a mailbox item that has just been posted, if it is stale. Returns whether it did.

    A message that was written together with a held one is held too.
    """
    age = services.clock.now() - item.written_at
    was_kept = bool(event.retried_at) and await forget_message(tx, event)
    # An attached agent is told of lateness and judges it, but nobody is waiting for an answer to an old kept message.
    if (session.runtime == WATCH and not was_kept) or age <= WRITTEN_TOGETHER:
        return False
    limit = services.settings.late_after
    if was_kept and item.address.private:
        limit = max(limit, RUN_UNASKED_WITHIN)
    if not (age > limit or await _card_to_join(session.id, item)):
        return False
    await _hold(tx, services, await Mail.get(event_id=event.id))
    return True


async def hold_stale_waiting(tx: Transaction, services: Services, *, away_since: datetime) -> None:
    """Holds back the waiting requests that became stale during downtime.

    Only the downtime counts: waiting behind a running turn makes nothing stale.
    """
    if not is_late(services.settings, services.clock, away_since):
        return
    cutoff = services.clock.now() - services.settings.late_after
    await _hold_waiting(tx, services, "mail.queued_at < ?", cutoff)
    # These have a card already, which now offers to run them again.
    for turn in await Turn.filter(state=TurnState.QUEUED, trigger="message", created_at__lt=cutoff):
        if await Mail.exists(batch_id=turn.batch_id, may_go_on=True):
            await services.hosting.turns.end(tx, turn.id, TurnOutcome(TurnState.INTERRUPTED))


async def hold_stale_inherited(tx: Transaction, services: Services, session: Session) -> None:
    """Holds back the stale requests of a session that takes over from attached agents, which never fetched them."""
    cutoff = services.clock.now() - services.settings.late_after
    await _hold_waiting(tx, services, "mail.queued_at < ? AND session.id = ?", cutoff, session.id)


async def expire_held_requests(tx: Transaction, clock: Clock, sessions: Sessions) -> None:
    expired = await Mail.filter(state=MailState.HELD, queued_at__lt=clock.now() - CLICKABLE_FOR)
    await sessions.mailbox.withdraw(tx, expired, by=Settlement.NEVER_CONFIRMED)


async def close_requests_for(tx: Transaction, services: Services, withdrawn: Sequence[Mail]) -> None:
    held = [mail.id for mail in withdrawn if mail.state == MailState.HELD]
    for card in {request.card for request in await LateRequest.filter(mail_id__in=held, choice=None)}:
        await tx.update(LateRequest.filter(card=card), choice="skip", answered_at=services.clock.now())
        request, sent = await LateRequest.filter(card=card).first(), await services.outbox.find(card)
        if request and sent:
            closed = stale_request_card(view_of(services.settings, request, await mail_for_card(card)))
            await services.messenger.update(tx, sent.address, card, closed.to_json())


async def mail_for_card(card: str) -> list[Mail]:
    return await sql.models(
        Mail,
        "SELECT mail.* FROM late_request JOIN mail ON mail.id = mail_id WHERE card = ? ORDER BY mail.id",
        card,
    )


def view_of(settings: Settings, request: LateRequest, mails: Sequence[Mail]) -> StaleRequestView:
    items = [(mail, MessageItem.model_validate(mail.letter)) for mail in mails]
    messages = [
        StaleMessage(
            text=None
            if mail.settled_by == Settlement.RECALL
            else item.text
            if item.role == "owner"
            else unescape(item.text),
            written_at=settings.local(item.written_at),
        )
        for mail, item in items
    ]
    return StaleRequestView(
        card=request.card,
        messages=messages,
        asked_at=request.asked_at,
        choice=request.choice,
        answered_by=request.answered_by,
    )


async def _hold_waiting(tx: Transaction, services: Services, condition: str, *values: object) -> None:
    for mail in await sql.models(
        Mail,
        "SELECT mail.* FROM mail JOIN session ON session.id = mail.session_id WHERE mail.state = 'waiting'"
        f" AND mail.may_go_on AND session.runtime != ? AND {condition} ORDER BY mail.id",
        *(WATCH, *values),
    ):
        await _hold(tx, services, mail)


async def _hold(tx: Transaction, services: Services, mail: Mail) -> None:
    now, item = services.clock.now(), MessageItem.model_validate(mail.letter)
    joined = await _card_to_join(mail.session_id, item)
    await services.sessions.mailbox.hold(tx, mail)
    request = await tx.create(LateRequest, mail_id=mail.id, card=joined or new_delivery_id(), asked_at=now)
    card = stale_request_card(view_of(services.settings, request, await mail_for_card(request.card)))
    if joined:
        await services.messenger.update(tx, item.address, joined, card.to_json(), event_id=mail.event_id)
    else:
        await services.messenger.send_card(tx, item.address, card, uid=request.card, event_id=mail.event_id)


async def _card_to_join(session_id: int, item: MessageItem) -> str | None:
    """The id of the open card that this message should be added to, if any.

    People send one request in several messages, which should run or be skipped together.
    """
    last = await Mail.filter(state=MailState.HELD, session_id=session_id).order_by("-id").first()
    request = await LateRequest.filter(mail_id=last.id, choice=None).first() if last else None
    if not (last and request) or await LateRequest.filter(card=request.card).count() >= MAX_MESSAGES_PER_CARD:
        return None
    before = MessageItem.model_validate(last.letter)
    is_together = abs(item.written_at - before.written_at) <= WRITTEN_TOGETHER
    return request.card if is_together and before.sender_id == item.sender_id else None


READ_ONLY_COMMANDS = frozenset({"/help", "/status", "/usage", "/why", "/menu", "/schedules", "/sessions"})
NOT_RUN = LocalizedText(
    en="I saw {name} {age} late, so I have not run it. Send it again if you still want it.",
    zh="我晚了 {age}才看到 {name}，所以没有执行。如果仍然需要，请再发一次。",
)


def refusal_if_late(
    settings: Settings, clock: Clock, name: str, written_at: datetime
) -> LocalizedText | None:
    if name in READ_ONLY_COMMANDS or not is_late(settings, clock, written_at):
        return None
    return NOT_RUN.format(name=name, age=describe_duration(clock.now() - written_at))


NOT_YOURS = LocalizedText(
    en="Only its sender or the owner can decide that.", zh="只有发送者或所有者可以决定。"
)
NO_LONGER_OPEN = LocalizedText(
    en="This expert is no longer open to its sender.", zh="发送者已不能再使用这个专家。"
)
LOOK_AGAIN = LocalizedText(
    en="More messages were found: look, and choose again.", zh="又找到了几条消息，请看过后重新选择。"
)
NOTHING_LEFT = LocalizedText(en="There is nothing left to run.", zh="已经没有可运行的内容了。")
DONE = {
    "run": LocalizedText(en="Running it.", zh="开始运行。"),
    "skip": LocalizedText(en="Skipped.", zh="已跳过。"),
}


async def on_answer(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideStaleRequest
) -> ClickResult:
    request, mails = await LateRequest.filter(card=action.card).first(), await mail_for_card(action.card)
    if not (request and mails):
        return unknown_card()
    item = MessageItem.model_validate(mails[0].letter)

    def redrawn(decision: Decision, words: LocalizedText) -> ClickResult:
        card = stale_request_card(view_of(services.settings, request, mails))
        return ClickResult(decision, toast("info", words), card, action.card)

    is_for_admin = item.role != "owner" and await is_admin_of(
        services.settings, services.identity, await Session.get(id=mails[0].session_id), click.open_id
    )
    if not (is_for_admin or click.open_id in (item.sender_id, services.identity.owner)):
        return ClickResult(Decision(Outcome.REFUSED, Reason.NOT_THE_SENDER), toast("error", NOT_YOURS))
    if request.choice:
        return redrawn(Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), ALREADY_ANSWERED)
    if action.shown != len(mails):
        return redrawn(Decision(Outcome.IGNORED, Reason.LATE_CARD_OUTDATED), LOOK_AGAIN)

    now, held = services.clock.now(), [mail for mail in mails if mail.state == MailState.HELD]
    is_gone = not held
    request.choice, request.answered_by = ("skip", None) if is_gone else (action.choice, click.open_id)
    if request.choice == "run":
        session = await services.sessions.directory.successor_of(tx, mails[0].session_id, item.address)
        if await access_loss_of(
            services.settings, services.identity, item.sender_id, item.address, session.expert
        ):
            return ClickResult(
                Decision(Outcome.REFUSED, Reason.LATE_ACCESS_GONE), toast("error", NO_LONGER_OPEN)
            )
        await services.sessions.mailbox.release_held(tx, held, session)
    else:
        await services.sessions.mailbox.withdraw(tx, held, by=Settlement.SKIPPED)
        await services.sessions.announce(tx, SettledWithoutReply(mails))
    await tx.update(
        LateRequest.filter(card=action.card),
        choice=request.choice,
        answered_by=request.answered_by,
        answered_at=now,
    )
    reason = Reason.LATE_RUN if request.choice == "run" else Reason.LATE_SKIPPED
    decision = Decision(Outcome.HANDLED, reason, address=item.address)
    return redrawn(decision, NOTHING_LEFT if is_gone else DONE[action.choice])
