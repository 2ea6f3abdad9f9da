"""Defers an event after a temporary failure, with backoff, and keeps later events behind it."""

import logging
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from core.address import Address
from core.clock import Clock
from core.language import LocalizedText
from feishu.error_codes import is_temporary
from feishu.errors import BadCredentials, FeishuError, QuotaSpent, Unreachable
from handlers.base.notices import notify_of_event
from handlers.base.sender import retry_delay
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Wait
from storage.repositories.inbox import Deferral, Inbox

log = logging.getLogger(__name__)

T = TypeVar("T")
MAX_HOLD = timedelta(minutes=5)
"""The longest that an event waits for another, or makes others wait. Feishu may fail on one message for ever."""
MAX_OPTIONAL_FETCH_ATTEMPTS = 3


@dataclass(frozen=True)
class WaitNotice:
    """The message that tells an event's sender that the event has been put off."""

    address: Address
    words: LocalizedText
    """The text. It may use the placeholders `{cause}` and `{link}`."""
    link: str = ""


@dataclass(frozen=True)
class QueuePosition:
    """Which events of its chat an event must stay in order with, and whom to tell if it waits."""

    order_key: str
    """Events with the same key stay in order. If the key is the chat's id, all later requests in the chat wait."""
    sender_id: str | None = None
    address: Address | None = None
    notice: WaitNotice | None = None


class Deferred(Exception):
    """Raised to put an event off, which leaves it pending. Without an `error`, it only waits for an earlier event."""

    def __init__(self, position: QueuePosition, error: FeishuError | None = None) -> None:
        super().__init__(str(error or "An earlier event is waiting."))
        self.position, self.error = position, error


@contextmanager
def defer_on_failure(position: QueuePosition) -> Iterator[None]:
    try:
        yield
    except FeishuError as error:
        if is_temporary(error):
            raise Deferred(position, error) from error
        raise


@asynccontextmanager
async def in_order(clock: Clock, inbox: Inbox, event: Event, position: QueuePosition) -> AsyncIterator[None]:
    """Wraps a request's fetches: raises `Deferred` if an earlier event is waiting, or on a temporary failure.

    An event that is decided outside it, such as a command, waits for no other event.
    """
    if clock.now() < hold_ends_at(clock, event):
        topic = position.address.topic if position.address else None
        if ahead := await inbox.order_key_ahead(event, position.order_key, root=topic):
            raise Deferred(QueuePosition(ahead, position.sender_id, position.address))
    with defer_on_failure(position):
        yield


def hold_ends_at(clock: Clock, event: Event) -> datetime:
    return (event.deferred_at or clock.now()) + MAX_HOLD


async def fetch_with_timeout(clock: Clock, seconds: float, call: Awaitable[T]) -> T:
    """Awaits `call` for at most `seconds`. A timeout raises `Unreachable`, which is a temporary failure."""
    try:
        async with clock.timeout(seconds):
            return await call
    except TimeoutError:
        raise Unreachable("Feishu did not answer in time.") from None


def should_retry_optional_fetch(event: Event, error: FeishuError) -> bool:
    """Whether to retry a fetch that a request can do without, such as a name. That is worth only a few seconds."""
    is_brief = is_temporary(error) and not isinstance(error, BadCredentials | QuotaSpent)
    return is_brief and event.attempts < MAX_OPTIONAL_FETCH_ATTEMPTS


MAX_BACKOFF_SECONDS = 60
MAX_PAUSE = timedelta(hours=6)
MAX_CHAT_PAUSE = timedelta(seconds=10)
WAIT_NOTICE_AFTER = timedelta(minutes=1)
STILL_WAITING = LocalizedText(
    en="An event keeps failing, and is still being tried", zh="有一个事件持续失败，仍在重试"
)


def pause_before_retry(event: Event, error: FeishuError, *, waited: timedelta) -> timedelta:
    """The pause before an event is tried again.

    It doubles up to a minute, and is later a tenth of the wait so far, since every call counts for the quota.
    """
    doubled = timedelta(seconds=min(2 ** min(event.attempts + 1, 10), MAX_BACKOFF_SECONDS))
    spread = 1 + event.id % 16 / 64  # Events that failed together do not come back together.
    asked_for = retry_delay(error, attempts=1) or timedelta()
    return min(max(doubled, waited / 10, asked_for) * spread, MAX_PAUSE)


async def defer(tx: Transaction, services: Services, event: Event, deferred: Deferred) -> None:
    now, position, error = services.clock.now(), deferred.position, deferred.error
    hold_ends, asker = hold_ends_at(services.clock, event), (position.sender_id, position.address)
    if not error:
        await services.inbox.defer(
            tx, event, Deferral(Wait.IN_LINE, hold_ends, position.order_key, None, *asker)
        )
        return
    since = event.deferred_at or now
    pause = pause_before_retry(event, error, waited=now - since)
    due_at = now + pause
    order_key = position.order_key if due_at < hold_ends else None
    await services.inbox.defer(tx, event, Deferral(Wait.DEFERRED, due_at, order_key, str(error), *asker))
    # The chat's other retries would probably fail too, and its new events should not queue behind them.
    await services.inbox.pause_retries(tx, event.chat_id, until=now + min(pause / 2, MAX_CHAT_PAUSE))
    log.info("Event %s (%s) is put off for %.0f s: %s", event.key, event.type, pause.total_seconds(), error)

    if (notice := position.notice) and not event.wait_notice and due_at - since > WAIT_NOTICE_AFTER:
        words = notice.words.format(cause=error, link=notice.link)
        first, *_ = await services.messenger.send_text(tx, notice.address, words, event_id=event.id)
        await services.inbox.note_wait_notice(tx, event, first.uid)
    if not order_key and (event.order_key or not event.attempts):
        await notify_of_event(tx, services, "events put off", STILL_WAITING, event, str(error))
