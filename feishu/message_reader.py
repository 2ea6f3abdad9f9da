"""A message as text for an agent, after fetching the parts that Feishu leaves out."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from functools import partial

from feishu.client import FeishuClient
from feishu.content import needs_fetch, text_of
from feishu.error_codes import is_temporary
from feishu.errors import BadCredentials, FeishuError, MissingScope, QuotaSpent, TargetGone, Unreachable
from feishu.messages import Message

log = logging.getLogger(__name__)

# Asking for another form of the same message would fail in the same way.
_PERMANENT_ERRORS = (BadCredentials, MissingScope, QuotaSpent, TargetGone, Unreachable)

WillRetry = Callable[[FeishuError, bool], bool]
"""A callback that says whether to raise a fetch's error, because the caller will try again later.

Its second argument is True if only the cards inside a forward are missing.
"""


async def read_text(
    client: FeishuClient,
    message: Message,
    *,
    without_mention: str | None = None,
    zone: tzinfo = UTC,
    owner: str | None = None,
    will_retry: WillRetry | None = None,
    with_ids: bool = True,
) -> str:
    """A message as escaped text, with its whole card or its forwarded messages fetched if needed.

    A failed fetch raises only if `will_retry` says so. Otherwise the text ends with a note on what is missing, and why.
    """
    return await _read(client, message, None, without_mention, zone, owner, will_retry, with_ids)


async def read_message(
    client: FeishuClient,
    message_id: str,
    *,
    without_mention: str | None = None,
    zone: tzinfo = UTC,
    owner: str | None = None,
    will_retry: WillRetry | None = None,
) -> tuple[Message, str]:
    """Fetches a message by its id, such as a quoted one, and returns it with its text. Raises `FeishuError`."""
    items = await client.get_message(message_id)
    message = _find(message_id, items)
    return message, await _read(client, message, items, without_mention, zone, owner, will_retry, True)


async def _read(
    client: FeishuClient,
    message: Message,
    items: list[Message] | None,
    without_mention: str | None,
    zone: tzinfo,
    owner: str | None,
    will_retry: WillRetry | None,
    with_ids: bool,
) -> str:
    read = partial(
        text_of, without_mention=without_mention, zone=zone, escaped=True, owner=owner, with_ids=with_ids
    )
    if not needs_fetch(message):
        return read(message)
    note, only_cards = "", False
    try:
        if message.msg_type == "interactive":
            missing = "The whole card"
            message = await _whole_card(client, message)
        else:
            missing = "The forwarded messages"
            items = items or await client.get_message(message.message_id)
            # Asked for separately, because Feishu has been seen to fail a forward in this form.
            if any(item.msg_type == "interactive" and needs_fetch(item) for item in items):
                missing, only_cards = "The whole of the forwarded cards", True
                whole = await client.get_message(
                    message.message_id, card_content="user_card_content", retry=False
                )
                items = whole or items
    except FeishuError as error:
        if will_retry and will_retry(error, only_cards):
            raise
        log.warning("Could not fetch all of message %s: %s", message.message_id, error)
        note = f"\n[{missing} could not be fetched. {error}]"
    return read(message, children=items or ()) + note


async def _whole_card(client: FeishuClient, flat: Message) -> Message:
    """The card as it was sent, or else Feishu's internal form of it."""
    message_id = flat.message_id
    temporary: FeishuError | None = None
    try:
        card = _find(message_id, await client.get_message(message_id, card_content="user_card_content"))
    except _PERMANENT_ERRORS:
        raise
    except FeishuError as error:
        log.info("Card %s is not to be had as it was sent: %s", message_id, error)
        card, temporary = flat, error if is_temporary(error) else None
    try:
        if needs_fetch(card):
            raw = await client.get_message(message_id, card_content="raw_card_content", retry=False)
            card = _find(message_id, raw)
        if needs_fetch(card):
            raise FeishuError("Feishu gives only a summary of it.")
    except FeishuError as error:
        if temporary:  # A retry may still get the card as it was sent.
            raise temporary from error
        raise
    return card.model_copy(update={"mentions": card.mentions or flat.mentions})


def _find(message_id: str, items: Sequence[Message]) -> Message:
    for item in items:
        if item.message_id == message_id:
            return item
    raise TargetGone("Feishu no longer has that message.")
