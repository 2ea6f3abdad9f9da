"""Reads a page of a chat's history as inbox events. Polling and catching up share it."""

from collections.abc import Sequence
from datetime import datetime
from enum import Enum, auto

from feishu.client import MAX_PAGE_SIZE, FeishuClient, Page
from feishu.error_codes import RATE_LIMITED, TOKEN_REJECTED
from feishu.errors import BadCredentials, FeishuError, MissingScope, QuotaSpent, Unreachable
from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from storage.db import sql
from storage.repositories.inbox import MAX_ROWS_PER_INSERT, NewEvent

_NOT_IN_CHAT = frozenset({230002, 232011})
_DISSOLVED = 232009
_NO_PERMISSION = 230027
_HISTORY_FORBIDDEN = 231203


class HistoryFailure(Enum):
    CHAT_GONE = auto()
    QUOTA_SPENT = auto()
    SCOPE_MISSING = auto()
    BARRED = auto()
    """The group's own settings forbid reading its history."""
    PAGE_REFUSED = auto()
    """Asking in another way may help: Feishu fails on some messages when cards are wanted whole."""
    UNAVAILABLE = auto()


def classify_failure(error: FeishuError) -> HistoryFailure:
    if error.code in _NOT_IN_CHAT or error.code == _DISSOLVED:
        return HistoryFailure.CHAT_GONE
    if isinstance(error, QuotaSpent):
        return HistoryFailure.QUOTA_SPENT
    if isinstance(error, MissingScope) or error.code == _NO_PERMISSION:
        return HistoryFailure.SCOPE_MISSING
    if error.code == _HISTORY_FORBIDDEN:
        return HistoryFailure.BARRED
    if isinstance(error, Unreachable | BadCredentials) or error.code in (RATE_LIMITED, *TOKEN_REJECTED):
        return HistoryFailure.UNAVAILABLE
    return HistoryFailure.PAGE_REFUSED


HISTORY = "history"


async def fetch_page(
    feishu: FeishuClient,
    container_id: str,
    *,
    container_type: str = "chat",
    page_token: str | None,
    newest_first: bool,
    start: datetime | None,
    flattened: bool,
) -> Page:
    """Fetches one page in one call, which the caller counts and paces. Some cards fail unless they are `flattened`."""
    return await feishu.list_messages(
        container_id,
        container_type=container_type,
        page_size=MAX_PAGE_SIZE,
        page_token=page_token,
        newest_first=newest_first,
        start=start,
        card_content=None if flattened else "user_card_content",
        retry=False,
    )


async def unseen_events(messages: Sequence[Message], chat_id: str, *, private: bool) -> list[NewEvent]:
    """Returns events for the messages that are not in the inbox, with the chat fields that a pushed event has."""
    fresh = {message.message_id: message for message in messages}
    keys = list(fresh)
    for start in range(0, len(keys), MAX_ROWS_PER_INSERT):
        some = keys[start : start + MAX_ROWS_PER_INSERT]
        for row in await sql.rows(f"SELECT key FROM event WHERE key IN ({sql.slots(some)})", *some):
            del fresh[row["key"]]
    return [_as_event(message, chat_id, private) for message in fresh.values()]


def is_root(message: Message) -> bool:
    return message.root_id in (None, message.message_id)


def _as_event(message: Message, chat_id: str, private: bool) -> NewEvent:
    place = {
        "chat_id": chat_id,
        "chat_type": "p2p" if private else "group",
        "root_id": None if is_root(message) else message.root_id,
    }
    payload = {"history": message.model_copy(update=place).model_dump(mode="json")}
    return NewEvent(message.message_id, MESSAGE_RECEIVED, HISTORY, chat_id, payload)
