"""On one node: reads each chat back to its cursors, and puts what was missed into the inbox in order."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from core.clock import Clock
from feishu.client import FeishuClient
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError, MissingScope, QuotaSpent, TargetGone
from feishu.events import MESSAGE_RECEIVED, MalformedEvent
from feishu.messages import Message
from feishu.quota import CallKind, counted_as
from handlers.base.identity import Identity
from handlers.base.quota import ApiUsage
from handlers.base.services import Services
from handlers.chat.topic_follow_ups import needs_mention
from handlers.group_watch.downtime.gaps import MAX_TOPICS, OVER_BUDGET, load_coverage, save_coverage
from handlers.group_watch.downtime.notice import close_gap
from handlers.group_watch.history import HistoryFailure, classify_failure, fetch_page, is_root, unseen_events
from handlers.group_watch.polling.intervals import backoff_delay
from handlers.group_watch.polling.reports import HISTORY_SCOPE
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction, bind
from storage.models import Chat, Event, HistoryCursor, Outcome
from storage.repositories.inbox import INBOX, Inbox, NewEvent

log = logging.getLogger(__name__)

MAX_PAGES = 20
CHAT_WIDE_FAILURES = (
    HistoryFailure.CHAT_GONE,
    HistoryFailure.QUOTA_SPENT,
    HistoryFailure.SCOPE_MISSING,
    HistoryFailure.BARRED,
)


@dataclass
class CursorResult:
    cursor: HistoryCursor
    messages: list[Message] = field(default_factory=list)
    """Oldest first. None are kept of a read that failed, since older ones may be missing."""
    is_cut_short: bool = False
    is_put_off: bool = False
    """The read was not started, to keep within the monthly budget of calls."""
    error: FeishuError | None = None


async def read_chat(services: Services, cursors: Sequence[HistoryCursor]) -> list[CursorResult]:
    """Reads the missed history of a chat and its topics. The chat is read first, since it shows any new topics."""
    waiting, reads = sorted(cursors, key=lambda cursor: cursor.is_topic), []
    fatal: FeishuError | None = None
    while waiting:
        cursor = waiting.pop(0)
        if fatal:
            read = CursorResult(cursor, error=fatal)
        elif await _is_affordable(services.usage, services.identity, cursor):
            with counted_as(CallKind.CATCH_UP):
                read = await _read(services.clock, services.feishu, cursor)
        else:
            read = CursorResult(cursor, is_put_off=True)
        reads.append(read)
        if read.error and classify_failure(read.error) in CHAT_WIDE_FAILURES:
            fatal = read.error
        if not cursor.is_topic:
            opened = _topics_opened(
                services.feishu, services.identity, read, known={one.id for one in cursors}
            )
            waiting += opened[:MAX_TOPICS]
            read.is_cut_short |= len(opened) > MAX_TOPICS
    return reads


def is_for_us(feishu: FeishuClient, identity: Identity, message: Message, *, private: bool) -> bool:
    """Whether a person addressed the message to the bot. What people say among themselves is not stored."""
    ours = (identity.bot_open_id, feishu.app_id)
    is_addressed = private or any(map(message.mentions_id, ours))
    return is_addressed and message.sender_type == "user" and not message.deleted


async def said_to_us(
    services: Services, messages: Sequence[Message], *, private: bool = False
) -> list[Message]:
    """Those that address the bot, with the follow-ups that need not. Only an event says that its chat is private."""

    def is_addressed(one: Message) -> bool:
        return is_for_us(services.feishu, services.identity, one, private=private or one.chat_type == "p2p")

    asked = list(filter(is_addressed, messages))
    return [
        one
        for one in messages
        if is_addressed(one) or not (one.deleted or await needs_mention(services, one, asked=asked))
    ]


async def _is_affordable(usage: ApiUsage, identity: Identity, cursor: HistoryCursor) -> bool:
    """Whether the budget allows this read to start. The owner's private chat is always read.

    A read that has begun is finished whatever it costs, since half of one is of no use.
    """
    owner = identity.owner
    return usage.month().may_catch_up or bool(owner and await Chat.exists(id=cursor.id, peer=owner))


async def _read(clock: Clock, feishu: FeishuClient, cursor: HistoryCursor) -> CursorResult:
    try:
        if cursor.is_topic and not cursor.thread_id:
            # A topic that our own answer opened has an id that no event has told us.
            root = await feishu.get_message(cursor.id)
            cursor.thread_id = root[0].thread_id if root else None
            if not cursor.thread_id:
                return CursorResult(cursor)
        return await _read_back(feishu, cursor, cursor.unread_since or clock.now())
    except FeishuError as error:
        log.warning("Cannot read what was missed in %s: %s", cursor.id, error)
        return CursorResult(cursor, error=error)


async def _read_back(feishu: FeishuClient, cursor: HistoryCursor, since: datetime) -> CursorResult:
    """Reads history back to `since`, newest first, since Feishu takes no start time for a topic's history."""
    since = since.replace(microsecond=since.microsecond // 1000 * 1000)
    found: list[Message] = []
    token = None
    for _ in range(MAX_PAGES):
        fetch = partial(
            fetch_page,
            feishu,
            cursor.thread_id or cursor.chat_id,
            container_type="thread" if cursor.is_topic else "chat",
            page_token=token,
            newest_first=True,
            start=None if cursor.is_topic else since,
        )
        try:
            page = await fetch(flattened=False)
        except FeishuError as error:
            if classify_failure(error) is not HistoryFailure.PAGE_REFUSED:
                raise
            page = await fetch(flattened=True)
        recent = [message for message in page.messages if (message.created_at or since) >= since]
        found += recent
        token = page.page_token if len(recent) == len(page.messages) else None
        if not token:
            break
    return CursorResult(cursor, found[::-1], is_cut_short=token is not None)


def _topics_opened(
    feishu: FeishuClient, identity: Identity, read: CursorResult, *, known: set[str]
) -> list[HistoryCursor]:
    """Returns cursors for the new topics that a chat's read found. Those that address the bot come first."""
    chat = read.cursor
    roots = [one for one in read.messages if one.thread_id and is_root(one) and one.message_id not in known]
    return [
        HistoryCursor(
            id=root.message_id,
            chat_id=chat.chat_id,
            private=chat.private,
            thread_id=root.thread_id,
            unread_since=chat.unread_since,
        )
        for root in sorted(
            roots, key=lambda root: not is_for_us(feishu, identity, root, private=chat.private)
        )
    ]


READ_SCOPE = "im:message:readonly"
BUDGET_RETRY_DELAY = timedelta(hours=1)


async def store_missed(tx: Transaction, services: Services, reads: Sequence[CursorResult]) -> None:
    chat_id, private = reads[0].cursor.chat_id, reads[0].cursor.private
    said = await said_to_us(services, [one for read in reads for one in read.messages], private=private)
    if said:
        await _put_in_order(
            tx,
            services.clock,
            services.inbox,
            chat_id,
            said,
            await unseen_events(said, chat_id, private=private),
        )
    for read in reads:
        await _advance_cursor(tx, services.clock, read)
    coverage = await load_coverage(services.feishu) if any(read.is_cut_short for read in reads) else None
    if coverage and coverage.gap:
        coverage.gap.too_busy.add(chat_id)
        await save_coverage(tx, services.feishu, coverage)
    tx.signal(INBOX)


async def _put_in_order(
    tx: Transaction,
    clock: Clock,
    inbox: Inbox,
    chat_id: str,
    said: Sequence[Message],
    missed: Sequence[NewEvent],
) -> None:
    """Adds the missed events to the inbox, merged in time order with the chat's pending events, new or resent."""
    now = clock.now()
    waiting = await Event.filter(outcome=Outcome.PENDING, chat_id=chat_id).order_by("id")
    # History's own order settles what was written in the same millisecond.
    ranks = {message.message_id: rank for rank, message in enumerate(said)}

    def place(event: Event | NewEvent) -> tuple[datetime, int]:
        received_at = event.received_at if isinstance(event, Event) else now
        return written_at(event) or received_at, ranks.get(event.key, len(said))

    events: list[Event | NewEvent] = [*waiting, *missed]
    ordered = sorted(events, key=place)
    in_place = 0
    while in_place < len(waiting) and ordered[in_place] is waiting[in_place]:
        in_place += 1
    await inbox.line_up(tx, ordered[in_place:])


def written_at(event: Event | NewEvent) -> datetime | None:
    try:
        return Message.from_stored(event.payload).created_at if event.type == MESSAGE_RECEIVED else None
    except MalformedEvent:
        return None  # The router sets it aside.


async def _advance_cursor(tx: Transaction, clock: Clock, read: CursorResult) -> None:
    cursor: HistoryCursor = read.cursor
    error = read.error
    current = await HistoryCursor.get_or_none(id=cursor.id)
    if current and current.gaps != cursor.gaps:
        return  # Another gap came, after this read began.
    cursor.held_until = cursor.due_at = cursor.problem = cursor.lacks_scope = None
    if read.is_put_off:
        cursor.problem, cursor.due_at = OVER_BUDGET, clock.now() + BUDGET_RETRY_DELAY
    elif not error or isinstance(error, TargetGone) or classify_failure(error) is HistoryFailure.CHAT_GONE:
        cursor.unread_since, cursor.failures = None, 0
    else:
        cursor.problem, cursor.lacks_scope = str(error), _scope_lacking(error, private=cursor.private)
        if is_temporary(error):
            pause = BUDGET_RETRY_DELAY if isinstance(error, QuotaSpent) else backoff_delay(cursor.failures)
            cursor.due_at = clock.now() + min(pause, BUDGET_RETRY_DELAY)
        cursor.failures += 1
    await tx.save(cursor, force_create=not current, force_update=bool(current))


def _scope_lacking(error: FeishuError, *, private: bool) -> str | None:
    if isinstance(error, MissingScope) and error.scopes:
        return error.scopes[0]
    if classify_failure(error) is HistoryFailure.SCOPE_MISSING:
        return READ_SCOPE if private else HISTORY_SCOPE
    return None


# `heartbeat._store_gap` signals this when it has stored a gap. The work continues in `catch_up_chats`.
CATCH_UP = "catch up"
MAX_CONCURRENT_CHATS = 4
NOTICE_DELAY = timedelta(seconds=30)
"""The wait before a gap's notice, so that it can count what polling finds and the fires that were missed."""
FAILURES_BEFORE_NOTICE = 3


async def catch_up_chats(services: Services) -> None:
    await services.identity.known.wait()
    database = services.database

    async def work() -> None:
        lanes = Lanes(database, CATCH_UP, width=MAX_CONCURRENT_CHATS)
        try:
            await database.run_worker(CATCH_UP, partial(_step, services, lanes))
        finally:
            await lanes.close()

    await database.on_one_node(CATCH_UP, work)


async def _step(services: Services, lanes: Lanes) -> datetime | None:
    now, busy = services.clock.now(), set(lanes.busy)
    # The longest unread first, so that on a tight budget the chats take turns.
    cursors = await HistoryCursor.filter(due_at__isnull=False).order_by("unread_since", "-private", "id")
    if any(cursor.held_until and cursor.held_until <= now for cursor in cursors):
        await services.database.write(bind(_release_held_chats, now))
    due: dict[str, list[HistoryCursor]] = {}
    for cursor in cursors:
        if cursor.due_at and cursor.due_at <= now and cursor.chat_id not in busy:
            due.setdefault(cursor.chat_id, []).append(cursor)
    for chat_id in (await _awaited_first(list(due)))[: lanes.room]:
        lanes.start(chat_id, partial(_catch_up, services, due[chat_id]))

    times = [at for cursor in cursors for at in (cursor.due_at, cursor.held_until) if at and at > now]
    coverage = await load_coverage(services.feishu)
    if coverage and coverage.gap and not any(map(_holds_up_the_notice, cursors)):
        if timedelta() <= now - coverage.gap.back_at < NOTICE_DELAY:
            times.append(coverage.gap.back_at + NOTICE_DELAY)
        else:
            await services.database.write(bind(close_gap, services, coverage.back_at))
    return min(times, default=None)


def _holds_up_the_notice(cursor: HistoryCursor) -> bool:
    return cursor.failures < FAILURES_BEFORE_NOTICE and cursor.problem != OVER_BUDGET


async def _awaited_first(chat_ids: list[str]) -> list[str]:
    """Sorts the chats that have pending events first, since those events wait for the read."""
    if len(chat_ids) < 2:
        return chat_ids
    pending = Event.filter(outcome=Outcome.PENDING).distinct()
    awaited = {chat_id for (chat_id,) in await pending.values_list("chat_id")}
    return sorted(chat_ids, key=lambda chat_id: chat_id not in awaited)


async def _catch_up(services: Services, cursors: Sequence[HistoryCursor]) -> None:
    reads = await read_chat(services, cursors)
    await services.database.write(bind(store_missed, services, reads))


async def _release_held_chats(tx: Transaction, now: datetime) -> None:
    """Lets the router handle chats whose hold has expired, so that a slow read does not keep people waiting.

    The messages that the read finds are then handled after the newer ones.
    """
    await tx.update(HistoryCursor.filter(held_until__lte=now), held_until=None)
    tx.signal(INBOX)
