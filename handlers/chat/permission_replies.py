"""An approver's typed answer to an open request for permission: "allow", or the reason for a denial."""

import re
import unicodedata
from datetime import timedelta
from itertools import count

from core.address import Address
from feishu.messages import Message
from handlers.access.approvers import approvers_of
from handlers.base.admins import copy_for, original_of
from handlers.base.commands import text_without_mention
from handlers.base.services import Services
from sessions.mailbox.items import MessageItem
from sessions.updates import ApprovalClosed
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Approval, Delivery, DeliveryState, Event, Outcome, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox

ALLOW = re.compile(r"""["'“‘「『]?(allow|允许|允許)["'”’」』]?[.。! ]*""")
MESSAGE_TIME_STEP = timedelta(milliseconds=1)
IS_OPEN = "state = 'open' AND turn_id IN (SELECT id FROM turn WHERE state = 'running' AND halt IS NULL"
"""A turn that is being stopped would never pass a reason on."""


async def answer_open_request(
    tx: Transaction,
    services: Services,
    event: Event,
    message: Message,
    item: MessageItem,
    here: Session | None,
) -> Decision | None:
    """Answers a request with the message. None if it is no answer, and so an ordinary message."""
    if item.command or not (spoken_words(message, item) or message.msg_type in ("text", "post")):
        return None
    # In a topic every message names the root as its parent.
    is_quoting = message.parent_id and not (message.thread_id and message.parent_id == message.root_id)
    quoted = await services.outbox.find(message.parent_id or "") if is_quoting else None
    if not (approval := await _open_request(quoted, here)):
        return None
    typed = spoken_words(message, item) or text_without_mention(message, services.identity.bot_open_id)
    typed = unicodedata.normalize("NFKC", typed).replace("\u200b", "").strip().casefold()
    card = await services.outbox.find(await copy_for(approval.card or "", item.sender_id))
    if not typed or not (card and was_seen(card, event, item)):
        return None
    turn = await Turn.get(id=approval.turn_id)
    session = await Session.get(id=turn.session_id)
    approvers = await approvers_of(services.settings, services.identity, turn, session, approval)
    quotes_it = quoted is not None and quoted.uid == card.uid
    is_in_place = quotes_it or card.address.conversation == item.address.conversation
    if not (turn.address and is_in_place and item.sender_id in approvers.everyone):
        return None

    approvals = services.hosting.approvals
    if not ALLOW.fullmatch(typed):
        reason = _as_reason(item, turn.address, quotes_the_request=quotes_it)
        is_answered = await approvals.deny(tx, approval, by=item.sender_id, reason=reason)
        decision = Decision(Outcome.HANDLED, Reason.PERMISSION_DENIED_WITH_REASON)
    elif is_quoting and not (quoted and quoted.uid in (card.uid, turn.card)):
        return None  # It allows something else, such as an earlier request.
    elif not await was_all_shown(services.outbox, card.uid):
        return None
    else:
        is_answered = await approvals.allow(tx, approval, by=item.sender_id)
        decision = Decision(Outcome.HANDLED, Reason.PERMISSION_ALLOWED)
    if not is_answered:
        return None
    await services.sessions.announce(tx, ApprovalClosed(approval, turn, session))
    return decision


def spoken_words(message: Message, item: MessageItem) -> str | None:
    """What was heard in the message itself, and not in one that it quotes."""
    return item.heard if message.msg_type == "audio" else None


async def was_all_shown(outbox: Outbox, card: str) -> bool:
    """Whether every message arrived that shows a request too long for its card."""
    for number in count():
        if not (part := await outbox.find(part_id(card, number))):
            break
        if part.state != DeliveryState.SENT:
            return False
    return True


def part_id(card: str, number: int) -> str:
    return f"{card}-{number}"


async def _open_request(quoted: Delivery | None, here: Session | None) -> Approval | None:
    """The request on the quoted card, else this conversation's. A turn has one open at a time."""
    query = f"SELECT * FROM approval WHERE {IS_OPEN}"
    if quoted and (
        approval := await sql.first(Approval, f"{query}) AND card = ?", await original_of(quoted.uid))
    ):
        return approval
    return (
        await sql.first(Approval, f"{query} AND session_id = ?) ORDER BY id DESC", here.id) if here else None
    )


def was_seen(card: Delivery, event: Event, item: MessageItem) -> bool:
    """Whether the card was in the chat before the message was written, by Feishu's clock and by ours."""
    if card.state != DeliveryState.SENT or not card.finished_at:
        return False
    return card.finished_at <= event.received_at and card.finished_at < item.written_at + MESSAGE_TIME_STEP


def _as_reason(item: MessageItem, address: Address, *, quotes_the_request: bool) -> MessageItem:
    unquoted = {"quoted": None, "quoted_id": None} if quotes_the_request else {}
    return item.model_copy(update={"address": address, **unquoted})
