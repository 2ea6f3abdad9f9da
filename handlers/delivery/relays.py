"""Stores a message that we posted for someone else as that sender's, since Feishu tells nobody of our own."""

from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from handlers.base.content import MessageContent
from handlers.delivery.messages import encode_content
from storage.db.transaction import Transaction
from storage.models import Delivery
from storage.repositories.inbox import Inbox, NewEvent, rename_key

RELAYED = "relay"
"""The `source` of such an event."""


async def receive_relayed(tx: Transaction, inbox: Inbox, delivery: Delivery, message_id: str) -> None:
    """Call it in the write that records the delivery as sent, so that the message is taken up exactly once."""
    words = MessageContent.model_validate(delivery.content)
    if not words.relayed_for:
        return
    if (echo := await inbox.find(message_id)) and echo.source != RELAYED:
        await rename_key(tx, message_id, f"{message_id}:own", up_to_id=echo.id)
    message = Message(
        message_id=message_id,
        chat_id=delivery.address.chat,
        chat_type="group",
        sender_id=words.relayed_for.id,
        sender_type="app",
        sender_name=words.relayed_for.name,
        msg_type=words.msg_type,
        content=encode_content(words.content),
        created_at=delivery.created_at,
    )
    payload = {"history": message.model_dump(mode="json")}
    await inbox.add(tx, [NewEvent(message_id, MESSAGE_RECEIVED, RELAYED, message.chat_id, payload)])
