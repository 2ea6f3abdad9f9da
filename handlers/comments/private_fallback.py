"""Sends what cannot be posted in a comment to the asker's private chat, with the document's link."""

import asyncio
import hashlib
from copy import copy
from typing import Any

from cards.comments import source_label, with_source
from cards.delivery.messages import markdown_parts, text_parts
from core.clock import Clock
from core.config.settings import Settings
from core.language import LocalizedText, joined
from feishu.errors import FeishuError
from handlers.base.directory import private_chat_with, remember_private_chat
from handlers.base.messenger import part_content
from handlers.base.sender import SAFE_TO_REPEAT_FOR, Sent, TooLateToRepeat, could_duplicate
from handlers.base.services import Services
from handlers.comments.content import CommentText
from handlers.comments.documents import DocumentLink, document_at, document_link
from handlers.comments.replies import ReplyProgress
from handlers.delivery.chat_sender import send_to_chat
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import DELIVERY_PREFIX, Outbox

BEGUN_THERE = LocalizedText(
    en="Its start is in the comment too; here is all of it.", zh="开头部分已发在评论里，以下是完整内容。"
)
POINTERS = {
    "card": LocalizedText(
        en="I have sent you a card in our private chat. Please look there.",
        zh="我在私聊里给你发了一张卡片，请去那里查看。",
    ),
    "file": LocalizedText(
        en="I have sent you a file in our private chat.", zh="我在私聊里给你发了一个文件。"
    ),
}


async def update_privately(services: Services, delivery: Delivery) -> Sent:
    card, about = delivery.content["card"], await _source(services.settings, delivery)
    linked = with_source(card, about.title, about.url) or card
    return await _send(services, delivery, delivery.content | {"card": linked})


async def show_privately(services: Services, delivery: Delivery, progress: ReplyProgress) -> Sent:
    """Sends a card or a file to the private chat, and queues a reply in the thread that points to it."""
    await _begin(services.clock, services.database, services.outbox, delivery, progress)
    content, about = delivery.content, await _source(services.settings, delivery)
    is_card = content.get("msg_type") == "interactive"
    if is_card and (linked := with_source(content["content"], about.title, about.url)):
        content = content | {"content": linked}
    elif not content.get("privately"):  # That belongs to a card, which follows with the link.
        await _introduce(services, delivery, about)
    sent = await _send(services, delivery, content)
    if not (content.get("privately") or content.get("unannounced")):
        await services.database.write_with_retry(
            lambda tx: _point(tx, services, delivery, "card" if is_card else "file")
        )
    return sent


async def say_privately(
    services: Services, delivery: Delivery, progress: ReplyProgress, said: CommentText
) -> Sent:
    """Sends the whole text to the private chat. If its first pieces reached the comment, it says so."""
    await _begin(services.clock, services.database, services.outbox, delivery, progress)
    if not (progress.private_sent or await _follows_a_private_part(services.outbox, delivery)):
        begun = [BEGUN_THERE.in_language(services.settings.lang)] if progress.posted else []
        because = "\n".join([progress.private_because, *begun])
        await _introduce(services, delivery, await _source(services.settings, delivery), because)
    parts = await asyncio.to_thread(markdown_parts if said.is_markdown else text_parts, said.text)
    for number in range(len(progress.private_sent), len(parts)):
        if len(parts) > 1:
            progress.private_parts = len(parts)
            await progress.save(services.database, services.outbox, delivery)
        sent = await _send(services, delivery, part_content(parts[number]).model_dump(), f"-{number}")
        progress.private_sent.append(sent.message_id)
    return Sent(progress.private_sent[0], sent.chat_id)


async def _follows_a_private_part(outbox: Outbox, delivery: Delivery) -> bool:
    """Whether the previous part has just gone to the private chat, so that the text needs no second introduction."""
    return any(
        part.part_number == delivery.part_number - 1
        and part.state == DeliveryState.SENT
        and not delivery.retried_at
        and ReplyProgress.of(part).private_since
        for part in await outbox.parts_of(delivery)
    )


async def _begin(
    clock: Clock, database: Database, outbox: Outbox, delivery: Delivery, progress: ReplyProgress
) -> None:
    """Records the first private attempt. On a later one, raises `TooLateToRepeat` if it could make a duplicate.

    Each message has its own idempotency key, which Feishu remembers only for a time.
    """
    now = clock.now()
    if not progress.private_since:
        progress.private_since = now
        await progress.save(database, outbox, delivery)
    # A claim is in doubt from its own start, unless an earlier attempt may have been applied.
    elif could_duplicate(
        max(progress.private_since, delivery.in_doubt_since or now), now=now, safe_for=SAFE_TO_REPEAT_FOR
    ):
        raise TooLateToRepeat


async def _source(settings: Settings, delivery: Delivery) -> DocumentLink:
    return await document_link(settings, document_at(delivery.address))


async def _introduce(services: Services, delivery: Delivery, about: DocumentLink, because: str = "") -> None:
    lines = joined([source_label(about.title), about.url, *([because] if because else [])])
    part, *_ = text_parts(lines.in_language(services.settings.lang))
    await _send(services, delivery, part_content(part).model_dump(), "-link")


async def _send(services: Services, delivery: Delivery, content: dict[str, Any], suffix: str = "") -> Sent:
    if not (person := delivery.address.person or services.identity.owner):
        raise FeishuError("There is nobody to send this to in private.")
    forwarded = copy(delivery)
    forwarded.uid, forwarded.content = delivery.uid + suffix, content
    forwarded.address = await private_chat_with(person)
    sent = await send_to_chat(services, forwarded)
    if (chat_id := sent.chat_id) and forwarded.address.chat == person:
        await services.database.write_with_retry(lambda tx: remember_private_chat(tx, chat_id, person))
    return sent


async def _point(tx: Transaction, services: Services, delivery: Delivery, kind: str) -> None:
    """Queues a reply in the thread that points to the private chat: one per request for cards, and one for files."""
    address = delivery.address
    occasion = f"{address.conversation} {address.reply_to or delivery.event_id} {address.person} {kind}"
    uid = DELIVERY_PREFIX + hashlib.sha256(occasion.encode()).hexdigest()[:20]
    if not await services.outbox.find(uid):
        text = POINTERS[kind].in_language(services.settings.lang)
        pointer = CommentText(text=text, mentions=tuple(filter(None, [address.person])), only_here=True)
        await services.outbox.add(tx, address, pointer.model_dump(), uid=uid, event_id=delivery.event_id)
