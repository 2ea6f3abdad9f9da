"""Posts one new message in a chat, as a reply to the right message or to none."""

import json
from typing import Any

from core.address import Address
from feishu.client import FeishuClient
from feishu.error_codes import is_temporary
from feishu.errors import BadCard, FeishuError, ReplyRefused, TargetGone
from feishu.events import MESSAGE_RECEIVED
from handlers.base.content import MessageContent
from handlers.base.sender import Sent
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Alert, Delivery
from storage.repositories.outbox import DELIVERY_PREFIX, Outbox


async def post_content(
    outbox: Outbox, feishu: FeishuClient, delivery: Delivery, words: MessageContent
) -> Sent:
    try:
        return await post(outbox, feishu, delivery, words.msg_type, words.content)
    except FeishuError as error:
        # Another app's message may hold a key or an open id that is not valid for us, whatever its type.
        is_foreign = words.relayed_for and type(error) is FeishuError and not is_temporary(error)
        if not (words.plain and (isinstance(error, BadCard) or is_foreign)):
            raise
    return await post_plain(outbox, feishu, delivery, words.plain)


async def post_plain(outbox: Outbox, feishu: FeishuClient, delivery: Delivery, plain: dict[str, Any]) -> Sent:
    return await post(outbox, feishu, delivery, "post", plain, uuid=f"{delivery.uid}-plain")


async def post(
    outbox: Outbox,
    feishu: FeishuClient,
    delivery: Delivery,
    msg_type: str,
    content: dict[str, Any],
    *,
    uuid: str | None = None,
) -> Sent:
    """Replies to `reply_to`, else to the topic's root, else to the chat, unless that topic has gone."""
    address, body, uuid = (
        delivery.address,
        encode_content(content),
        uuid or delivery.uid,
    )
    anchors = [await message_id_of(outbox, address.reply_to), address.topic]
    gone: FeishuError | None = None
    for anchor in filter(None, dict.fromkeys(anchors)):
        try:
            message = await feishu.reply(
                anchor,
                msg_type,
                body,
                uuid=uuid,
                in_thread=address.opens_topic,
                pace_key=address.chat or None,
                urgent=address.private,
            )
            break
        except TargetGone as error:
            gone = error
        except ReplyRefused:
            gone = None
    else:
        if gone and not await _outlives_its_topic(address):
            raise gone
        message = await feishu.send(address.chat, msg_type, body, uuid=uuid, urgent=address.private)
    return Sent(message.message_id, message.chat_id or None)


async def _outlives_its_topic(address: Address) -> bool:
    """Whether a message goes to the chat when its topic has gone. The answer to an ordinary group's alert does."""
    if address.private or not address.topic:
        return True
    return address.opens_topic and await Alert.exists(message_id=address.topic)


async def message_id_of(outbox: Outbox, name: str | None) -> str | None:
    """The message id for a message id or a delivery id. That delivery is earlier in the conversation, so has ended."""
    if not name or not name.startswith(DELIVERY_PREFIX):
        return name
    earlier = await outbox.find(name)
    return earlier.message_id if earlier else None


def encode_content(content: dict[str, Any]) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


async def without_needless_quote(tx: Transaction, address: Address) -> Address:
    """Drops `reply_to` in a private chat if it names the latest message there, since the quote would add nothing.

    Call it within the write that stores the card, so that every attempt to send it is the same request.
    """
    if address.topic or not (address.private and address.reply_to):
        return address
    latest = await sql.rows(
        "SELECT key, received_at FROM event WHERE chat_id = ? AND type = ? ORDER BY id DESC LIMIT 1",
        *(address.chat, MESSAGE_RECEIVED),
    )
    if not latest or latest[0][0] != address.reply_to or await _spoke_since(address, latest[0][1]):
        return address
    return address.model_copy(update={"reply_to": None})


async def _spoke_since(address: Address, microseconds: int) -> bool:
    ours = "FROM delivery WHERE conversation = ? AND +updates IS NULL"
    if await sql.rows(f"SELECT 1 {ours} AND state IN ('queued', 'sending') LIMIT 1", address.conversation):
        return True
    last = await sql.rows(
        f"SELECT finished_at {ours} AND state = 'sent' ORDER BY id DESC LIMIT 1", address.conversation
    )
    return bool(last and last[0][0] >= microseconds)
