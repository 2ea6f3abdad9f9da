"""Adds and removes the "working" reaction on a comment."""

from collections.abc import Sequence

from core.address import Address
from feishu.comments import HANDLE_PREFIX
from handlers.comments.content import CommentReaction
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState, Mail
from storage.repositories.outbox import ASIDE, Outbox

WORKING_EMOJI = "Typing"
MAX_DELIVERIES_SEARCHED = 100


async def add_working_reaction(
    tx: Transaction, outbox: Outbox, address: Address, reply_id: str, request: str
) -> None:
    await outbox.add(
        tx, address, CommentReaction(reply_id=reply_id, request=request).model_dump(), aside=True
    )


async def clear_reactions(tx: Transaction, outbox: Outbox, address: Address) -> None:
    """Removes the "working" reaction from the thread's settled requests. A removal that failed is queued again."""
    states = (DeliveryState.QUEUED, DeliveryState.SENDING, DeliveryState.SENT)
    shown = Delivery.filter(state__in=states, conversation=address.conversation + ASIDE)
    marks = [
        CommentReaction.model_validate(one.content)
        for one in await shown.order_by("-id").limit(MAX_DELIVERIES_SEARCHED)
    ]
    removed = {one.request for one in marks if one.remove}
    for one in marks:
        if one.request not in removed and not await Mail.exists(handle=one.request, settled_at=None):
            await outbox.add(tx, address, one.model_copy(update={"remove": True}).model_dump(), aside=True)


async def clear_reactions_for(tx: Transaction, outbox: Outbox, settled: Sequence[Mail]) -> None:
    for mail in settled:
        if mail.handle.startswith(HANDLE_PREFIX):
            await clear_reactions(tx, outbox, MAILBOX_ITEM_ADAPTER.validate_python(mail.letter).address)
