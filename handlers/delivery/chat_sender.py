"""The sender for chats and topics: one attempt at one delivery."""

import asyncio
import os
from pathlib import Path
from typing import Any

from core.errors import Refusal
from core.home import Home
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from handlers.base.content import (
    CONTENT,
    Attachment,
    Buzz,
    CardUpdate,
    LastFrame,
    MessageContent,
    Reaction,
    StoredFile,
    StreamingCard,
    TextFile,
)
from handlers.base.sender import NEVER_CONFIRMED, SAFE_TO_REPEAT_FOR, Sender, Sent
from handlers.base.services import Services
from handlers.delivery.attachments import attachment_of, spool
from handlers.delivery.card_updates import send_streaming_card, show_last_frame, update_card
from handlers.delivery.failure_notices import notify_of_failure
from handlers.delivery.messages import post, post_content
from handlers.delivery.read_back import read_back
from storage.cluster.spool import Spool
from storage.models import Delivery


async def send_to_chat(services: Services, delivery: Delivery) -> Sent:
    """Makes one attempt to send a delivery, according to its kind of content. Raises `FeishuError`."""
    match CONTENT.validate_python(delivery.content):
        case MessageContent() as words:
            return await post_content(services.outbox, services.feishu, delivery, words)
        case StreamingCard() as streaming:
            return await send_streaming_card(services, delivery, streaming)
        case LastFrame() as frame:
            return await show_last_frame(services, delivery, frame)
        case Attachment() as attachment:
            return await _attach(services, delivery, attachment)
        case TextFile(name=name, data=text):
            return await _attach(services, delivery, Attachment(msg_type="file", name=name), text.encode())
        case StoredFile(path=path):
            is_here = await asyncio.to_thread(os.path.lexists, path)
            if not is_here and (data := await Spool(services.database).fetch(path)):
                return await _attach(
                    services, delivery, attachment_of(Path(path).name, data, len(data)), data
                )
            copy = await asyncio.to_thread(_spool_kept_file, services.home, delivery.uid, Path(path))
            return await _attach(services, delivery, copy)
        case CardUpdate(card=card):
            await update_card(services.outbox, services.feishu, delivery, card)
        case Reaction() as reaction:
            await _react(services, delivery, reaction)
        case Buzz(message_id=message_id, people=people):
            await services.feishu.buzz(message_id, people)
    return Sent()


async def _react(services: Services, delivery: Delivery, reaction: Reaction) -> None:
    reaction_id = await services.feishu.add_reaction(reaction.message_id, reaction.emoji)
    if not reaction.replaces:
        delivery.content["reaction_id"] = reaction_id
        await services.database.write_with_retry(lambda tx: services.outbox.save_content(tx, delivery))
        return
    earlier = await services.outbox.find(reaction.replaces)
    if earlier and (shown := Reaction.model_validate(earlier.content).reaction_id):
        await services.feishu.remove_reaction(reaction.message_id, shown)


def _spool_kept_file(home: Home, uid: str, path: Path) -> Attachment:
    if path.is_symlink():
        raise FeishuError(f"{path.name} has been replaced by a link to another file.")
    try:
        return spool(home, uid, path.parent.resolve() / path.name, None)
    except Refusal as refusal:
        raise FeishuError(str(refusal).replace("`file_path`", path.name)) from refusal


async def _attach(
    services: Services, delivery: Delivery, attachment: Attachment, data: bytes | None = None
) -> Sent:
    data = (
        data
        or await Spool(services.database).fetch(delivery.uid)
        or await _read(services.home, delivery, attachment)
    )
    return await post(
        services.outbox,
        services.feishu,
        delivery,
        attachment.msg_type,
        await _upload(services.feishu, attachment, data),
    )


async def _read(home: Home, delivery: Delivery, attachment: Attachment) -> bytes:
    try:
        return await asyncio.to_thread((home.spool / delivery.uid).read_bytes)
    except OSError as error:
        raise FeishuError(
            f"The stored copy of {attachment.name} cannot be read ({error.strerror})."
        ) from error


async def _upload(feishu: FeishuClient, attachment: Attachment, data: bytes) -> dict[str, Any]:
    try:
        if attachment.msg_type == "image":
            return {"image_key": await feishu.upload_image(data)}
        return {"file_key": await feishu.upload_file(attachment.name, data)}
    except FeishuError as error:
        error.maybe_applied = False  # An upload shows nobody anything.
        raise


CHAT_SENDER = Sender(
    send_to_chat,
    SAFE_TO_REPEAT_FOR,
    uncertain_reason=NEVER_CONFIRMED,
    read_back=read_back,
    on_failure=notify_of_failure,
)
