"""Sends and updates cards that change: through CardKit where the card lives there, else as a message.

Changes to a CardKit card are numbered, so that no late frame can overwrite what the outbox has shown.
No number is stored. A frame's number comes from the card's age. An outbox update's number comes from delivery ids,
and is higher than any frame's.
"""

import logging
from copy import copy
from datetime import timedelta
from functools import partial

from cards.kit.components import Json
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.cardkit import message_content
from feishu.client import FeishuClient
from feishu.error_codes import STALE_SEQUENCE
from feishu.errors import (
    BadCard,
    CardAlreadySent,
    CardNotReady,
    ContentRefused,
    FeishuError,
    MissingScope,
    TargetGone,
)
from handlers.base.content import LastFrame, MessageContent, StreamingCard
from handlers.base.notices import notify_owner
from handlers.base.sender import NotFound, Sent, TooLateToRepeat, could_duplicate, retry_delay
from handlers.base.services import Services
from handlers.delivery.labels import card_with_label, post_with_label
from handlers.delivery.messages import encode_content, post, post_content, post_plain
from handlers.delivery.read_back import read_back
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import DELIVERY_PREFIX, Outbox

log = logging.getLogger(__name__)

TICK = timedelta(milliseconds=10)
MAX_FRAME_SEQUENCE = 2**27
"""The highest number of a frame. It is more ticks than there are in the 14 days for which a card can be updated."""
MAX_SEQUENCE = 2**31 - 1
ATTEMPTS_PER_DELIVERY = 512
CALLS_PER_ATTEMPT = 2


def frame_sequence(*, card_age: timedelta, previous: int) -> int:
    return min(max(card_age // TICK, previous + 1), MAX_FRAME_SEQUENCE)


def update_sequence(*, deliveries_since_card: int, attempt: int, call: int = 0) -> int:
    """An outbox update's sequence number. It rises with each attempt, so a retry after a lost answer is accepted."""
    attempts = deliveries_since_card * ATTEMPTS_PER_DELIVERY + min(attempt, ATTEMPTS_PER_DELIVERY - 1)
    return min(MAX_FRAME_SEQUENCE + attempts * CALLS_PER_ATTEMPT + call, MAX_SEQUENCE)


REPLACES_CARD = LocalizedText(
    en="Feishu no longer lets me change the card above, so here is how it ends.",
    zh="飞书已不允许修改上面那张卡片，最终内容改在这里发送。",
)
STILL_ANSWERED = LocalizedText(
    en="They still arrive, on an ordinary card. {error}", zh="回答仍会通过普通卡片送达。{error}"
)
NO_STREAMING = LocalizedText(en="Answers cannot be typed out as they come", zh="回答暂时无法流式显示")


async def send_streaming_card(services: Services, delivery: Delivery, card: StreamingCard) -> Sent:
    # Feishu answers a repeated send with the first one's message, so the first attempt settles what is sent.
    entity_id = await _create(services, delivery, card) if delivery.attempts == 1 else delivery.entity_id
    send = partial(post, services.outbox, services.feishu, delivery, "interactive")
    if entity_id:
        try:
            return await send(message_content(entity_id))
        except CardAlreadySent:
            return await _sent_earlier(services, delivery)
        except CardNotReady as error:
            if delivery.attempts == 1:
                error.retryable = True
                raise
            log.warning("Delivery %s goes as an ordinary card: %s", delivery.uid, error)
            await services.database.write_with_retry(
                lambda tx: services.outbox.note_entity(tx, delivery, None)
            )
    return await send(card.card)


async def _sent_earlier(services: Services, delivery: Delivery) -> Sent:
    """The message that an unconfirmed attempt made. If it is not found, the card is still updated by its own id."""
    try:
        found = await read_back(services, delivery)
    except FeishuError as error:
        log.info("The message of delivery %s was not looked for: %s", delivery.uid, error)
        return Sent()
    return found if isinstance(found, Sent) else Sent()


def is_showing(card: Delivery) -> bool:
    return bool(card.message_id or (card.entity_id and card.state == DeliveryState.SENT))


async def _create(services: Services, delivery: Delivery, card: StreamingCard) -> str | None:
    cardkit = services.feishu.cardkit
    if not cardkit.may_be_available:
        return None
    owner_knows = cardkit.was_refused
    try:
        entity_id = await cardkit.create(card.card, urgent=delivery.address.private)
    except FeishuError as error:
        log.warning("Delivery %s goes as an ordinary card: %s", delivery.uid, error)
        if isinstance(error, MissingScope) and not owner_knows:
            detail = STILL_ANSWERED.format(error=error)
            await services.database.write_with_retry(
                lambda tx: notify_owner(tx, services, "cardkit", NO_STREAMING, detail)
            )
        return None
    await services.database.write_with_retry(lambda tx: services.outbox.note_entity(tx, delivery, entity_id))
    return entity_id


async def update_card(
    outbox: Outbox, feishu: FeishuClient, update: Delivery, card: Json, *, call: int = 0
) -> None:
    """Replaces a sent card. The card's own delivery is earlier in the same conversation, so it has ended by now."""
    name = update.updates or ""
    ours = await outbox.find(name)
    message_id = ours.message_id if ours else None if name.startswith(DELIVERY_PREFIX) else name
    urgent = update.address.private
    if ours and ours.entity_id and is_showing(ours):
        sequence = update_sequence(
            deliveries_since_card=update.id - ours.id, attempt=update.attempts, call=call
        )
        try:
            await feishu.cardkit.replace(ours.entity_id, card, sequence=sequence, urgent=urgent)
        except FeishuError as error:
            # aiohttp repeats a PUT whose connection dropped, and then the "newer update" is this very one.
            if error.code != STALE_SEQUENCE or sequence == MAX_SEQUENCE:
                raise
    elif message_id:
        await feishu.patch_card(message_id, encode_content(card), urgent=urgent)
    else:
        raise FeishuError("The card that this would update was never sent.")


async def show_last_frame(services: Services, delivery: Delivery, frame: LastFrame) -> Sent:
    try:
        await update_card(services.outbox, services.feishu, delivery, frame.card)
    except FeishuError as error:
        if isinstance(error, ContentRefused) or retry_delay(error, attempts=delivery.attempts) is not None:
            raise
        log.warning("Delivery %s goes as a new message: %s", delivery.uid, error)
        return await _send_as_new_message(services, delivery, frame, error)
    return Sent()


async def _send_as_new_message(
    services: Services, delivery: Delivery, frame: LastFrame, refusal: FeishuError
) -> Sent:
    if not isinstance(refusal, BadCard):
        frame = await _in_place_of_its_card(services.settings, services.outbox, delivery, frame, refusal)
    if could_duplicate(delivery.in_doubt_since, now=services.clock.now()):
        as_sent = copy(delivery)
        as_sent.content = frame.model_dump()
        if isinstance(found := await read_back(services, as_sent), Sent):
            return found
        if found is NotFound.CANNOT_TELL:
            raise TooLateToRepeat
    if not isinstance(refusal, BadCard):
        words = MessageContent(msg_type="interactive", content=frame.card, plain=frame.plain)
        return await post_content(services.outbox, services.feishu, delivery, words)
    sent = await post_plain(services.outbox, services.feishu, delivery, frame.plain)
    if frame.emptied:
        try:
            await update_card(services.outbox, services.feishu, delivery, frame.emptied, call=1)
        except FeishuError as error:
            if error.retryable:
                error.maybe_applied = True  # The post is out.
                raise
            log.warning("Delivery %s left its card unfinished: %s", delivery.uid, error)
    return sent


async def _in_place_of_its_card(
    settings: Settings, outbox: Outbox, delivery: Delivery, frame: LastFrame, refusal: FeishuError
) -> LastFrame:
    """Labels the frame as replacing its card, if that card is still in the chat with part of the same text."""
    card = await outbox.find(delivery.updates or "")
    if isinstance(refusal, TargetGone) or not (card and is_showing(card)):
        return frame
    plain = post_with_label(REPLACES_CARD.in_language(settings.lang), frame.plain)
    return frame.model_copy(update={"card": card_with_label(REPLACES_CARD, frame.card), "plain": plain})
