"""Which of a group's messages are for the bot without a mention: a starter's own, in a topic that it works in.

Feishu delivers such messages only to an app that has the scope for all of a group's messages.
"""

from collections.abc import Sequence

from core.address import Address
from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from handlers.base.services import Services
from storage.reasons import Reason

WORDLESS_TYPES = ("sticker", "system")
AT_ALL = "@_all"
"""What stands for @all in a text, whose list of mentions may leave it out."""


async def needs_mention(
    services: Services, message: Message, *, asked: Sequence[Message] = ()
) -> Reason | None:
    """Why a group's message that does not mention the bot is not for it. None for a follow-up.

    `asked` are requests that have not been decided yet, and so have no session.
    """
    if not message.root_id or message.sender_type != "user" or message.msg_type in WORDLESS_TYPES:
        return Reason.NOT_MENTIONED
    # In a topic every message names the root as its parent. Elsewhere a chain of replies stands for a topic.
    quoted = message.parent_id if message.parent_id != message.root_id else None
    ours = await services.outbox.find(quoted) if quoted else None
    root = (ours and ours.address.topic) or message.root_id
    if not (starter := await _starter_of(services, Address(chat=message.chat_id, topic=root), asked)):
        return Reason.NOT_MENTIONED
    if message.sender_id != starter:
        return Reason.NOT_THE_STARTER
    if message.mentions or AT_ALL in message.content or (quoted and not ours):
        return Reason.FOR_SOMEONE_ELSE
    return None


async def _starter_of(services: Services, topic: Address, asked: Sequence[Message]) -> str | None:
    if session := await services.sessions.directory.at(topic):
        # An alert's topic is where people discuss it.
        return None if session.on_watch else session.starter
    deferred = await services.inbox.deferred_in(topic.chat, topic)
    waiting = [
        *(Message.from_stored(one.payload) for one in deferred if one.type == MESSAGE_RECEIVED),
        *(one for one in asked if topic.topic in (one.message_id, one.root_id)),
    ]
    ours = (services.identity.bot_open_id, services.feishu.app_id)
    requests = (one for one in waiting if one.sender_type == "user" and any(map(one.mentions_id, ours)))
    return next((one.sender_id for one in requests), None)
