"""Looks in a chat's history for a message that Feishu never confirmed, where its `uuid` may have lapsed.

It relies on the order of messages, so a wrong clock can at worst make the result `CANNOT_TELL`.
"""

import json
import logging
import re
from datetime import timedelta

from feishu.client import FeishuClient
from feishu.errors import FeishuError
from feishu.messages import Message
from handlers.base.content import message_text
from handlers.base.directory import with_known_chat
from handlers.base.identity import Identity
from handlers.base.sender import NotFound, Sent, retry_delay
from handlers.base.services import Services
from handlers.delivery.messages import message_id_of
from storage.models import Delivery
from storage.repositories.outbox import Outbox

log = logging.getLogger(__name__)

MAX_PAGES = 10
PAGE_SIZE = 50
CLOCK_AHEAD_AT_MOST = timedelta(hours=12)
"""How far our clock may be ahead of Feishu's. It is under a day, the soonest that a message's record is pruned."""
_NOT_COMPARED = re.compile(r'<at user_id="[\w-]+"></at>|@_user_\d+|\s')


async def read_back(services: Services, delivery: Delivery) -> Sent | NotFound:
    """Finds out whether a delivery arrived. Raises `FeishuError` if the history cannot be read for now."""
    try:
        return await _search_history(services.outbox, services.feishu, services.identity, delivery)
    except FeishuError as error:
        if retry_delay(error, attempts=delivery.attempts) is not None:
            raise
        log.info("Delivery %s cannot be looked for: %s", delivery.uid, error)
        return NotFound.CANNOT_TELL


async def _search_history(
    outbox: Outbox, feishu: FeishuClient, identity: Identity, delivery: Delivery
) -> Sent | NotFound:
    address = await with_known_chat(delivery.address)
    if not address.chat.startswith("oc_"):
        return NotFound.CANNOT_TELL
    anchors = list(filter(None, [await message_id_of(outbox, address.reply_to), address.topic]))
    containers = {address.chat: "chat"}
    for anchor in dict.fromkeys(anchors):
        answered = await feishu.get_message(anchor, retry=False)
        if not answered or answered[0].deleted:
            return NotFound.CANNOT_TELL
        if answered[0].thread_id:
            containers[answered[0].thread_id] = "thread"
    strays: list[Message] = []
    is_all_read = True
    for container, kind in containers.items():
        is_all_read &= await _collect_unmatched(
            feishu, identity, delivery, container, kind, anchors, into=strays
        )
    # Oldest first, since the next delivery may have the same text.
    for message in reversed(strays):
        is_in_its_place = message.parent_id in anchors if anchors else not message.parent_id
        if is_in_its_place and not _is_older(message, delivery) and _says_the_same(delivery, message):
            return Sent(message.message_id, address.chat)
    return NotFound.ABSENT if is_all_read and not strays else NotFound.CANNOT_TELL


async def _collect_unmatched(
    feishu: FeishuClient,
    identity: Identity,
    delivery: Delivery,
    container: str,
    kind: str,
    anchors: list[str],
    *,
    into: list[Message],
) -> bool:
    """Adds our messages that belong to no delivery to `into`, newest first.

    Returns whether it read the history back to a point before this delivery.
    """
    us, token = (feishu.app_id, identity.bot_open_id), None
    for _ in range(MAX_PAGES):
        page = await feishu.list_messages(
            container,
            container_type=kind,
            page_size=PAGE_SIZE,
            page_token=token,
            card_content="user_card_content",
            retry=False,
        )
        ours = [message.message_id for message in page.messages if message.sender_id in us]
        known = {one.message_id: one for one in await Delivery.filter(message_id__in=ours)}
        for message in page.messages:
            other = known.get(message.message_id)
            if message.message_id in anchors or (other and _went_before(other, delivery)):
                return True
            if message.message_id in ours and not other:
                into.append(message)
        if not (token := page.page_token):
            return True
    return False


def _went_before(other: Delivery, delivery: Delivery) -> bool:
    return other.conversation == delivery.conversation and other.id < delivery.id and not other.retried_at


def _is_older(message: Message, delivery: Delivery) -> bool:
    """Whether the message is too old to be this delivery, such as last month's reminder whose record was pruned."""
    return bool(message.created_at and message.created_at < delivery.created_at - CLOCK_AHEAD_AT_MOST)


def _says_the_same(delivery: Delivery, message: Message) -> bool:
    content = delivery.content
    forms = {
        content.get("msg_type", "interactive"): content.get("content") or content.get("card"),
        **({"post": content["plain"]} if content.get("plain") else {}),
    }
    if message.deleted or not (stored := forms.get(message.msg_type)):
        return False
    ours, theirs = (message_text(message.msg_type, one) for one in (json.dumps(stored), message.content))
    return _NOT_COMPARED.sub("", ours) == _NOT_COMPARED.sub("", theirs)
