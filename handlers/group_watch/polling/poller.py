"""The polling worker. Each due group gets one page in its turn, so a backlog holds up no other group.

A crash repeats at most that page, and messages that are already in the inbox are skipped.
"""

import asyncio
import logging
from datetime import datetime, timedelta
from functools import partial

from core.clock import Clock
from core.config.settings import Settings
from feishu.client import FeishuClient, Page
from feishu.errors import FeishuError, Unreachable
from feishu.messages import Message
from feishu.quota import CallKind, counted_as
from handlers.access.group_changes import POLLS, current_pause, set_collaboration, unenrol
from handlers.access.group_settings import find_group, is_ordinary, watch_settings
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.group_watch.history import HistoryFailure, classify_failure, fetch_page, is_root, unseen_events
from handlers.group_watch.polling import reports
from handlers.group_watch.polling.intervals import MAX_RETRY_DELAY, PollBudget
from handlers.group_watch.polling.state import (
    PolledGroup,
    PollState,
    ReadProgress,
    current_monthly_polls,
    is_instant,
    load_snapshot,
    poll_state_of,
    save_state,
)
from storage.db.transaction import Transaction, bind
from storage.models import Group
from storage.repositories.inbox import NewEvent

log = logging.getLogger(__name__)

MIN_OVERLAP = timedelta(minutes=1)
MAX_OVERLAP = timedelta(minutes=15)
FAILURES_BEFORE_NOTICE = 8


async def read_page(services: Services, watched: PolledGroup, allowance: PollBudget) -> FeishuError | None:
    """Fetches and stores one page of a group's history. If that fails, it stores the failure and returns it."""
    write = services.database.write
    if not (read := await write(bind(_claim, services, watched, allowance))):
        return None
    try:
        page = await fetch_page(
            services.feishu,
            watched.group.id,
            page_token=read.page_token,
            newest_first=False,
            start=read.start,
            flattened=read.flattened,
        )
    except FeishuError as error:
        log.warning("Cannot read the history of %s: %s", watched.group.id, error)
        await write(bind(_store_failure, services, watched, allowance, read, error))
        return error
    await write(bind(_store_page, services, watched, allowance, read, page))
    return None


def start_of_read(*, watched_since: datetime, read_until: datetime, newest_seen: datetime | None) -> datetime:
    """Returns the time at which a read starts, which overlaps the previous read.

    Going back to the last message seen costs nothing, and allows for a clock that is ahead of Feishu's.
    """
    start = max(newest_seen or watched_since, read_until - MAX_OVERLAP)
    return max(min(start, read_until - MIN_OVERLAP), watched_since)


async def _claim(
    tx: Transaction, services: Services, watched: PolledGroup, allowance: PollBudget
) -> ReadProgress | None:
    """Reserves a call, and returns the read to make or None. Counting it first means that no crash can overspend."""
    now, group = services.clock.now(), await _still_watched(services.settings, watched)
    ledger = await current_monthly_polls(now, services.settings.zone)
    is_held = ledger.held_until is not None and now < ledger.held_until
    if not (group and group.watched_since) or is_held or ledger.used >= allowance.budget:
        return None
    state = poll_state_of(group)
    if state.called_at != watched.state.called_at or (await current_pause()).is_on:
        return None
    ledger.used += 1
    await ledger.save(tx)
    share = allowance.share(instant=watched.instant)
    state.credit = share.credit_after(state.credit, now - (state.called_at or now)) - 1
    state.called_at, group.next_poll_at = now, None
    if state.read is None or state.read.began_at < group.watched_since:
        start = start_of_read(
            watched_since=group.watched_since,
            read_until=group.read_until or group.watched_since,
            newest_seen=state.newest_seen,
        )
        state.read = ReadProgress(began_at=now, start=start)
    await save_state(tx, group, state, "next_poll_at")
    return state.read


async def _store_page(
    tx: Transaction,
    services: Services,
    watched: PolledGroup,
    allowance: PollBudget,
    read: ReadProgress,
    page: Page,
) -> None:
    if not (group := await _still_watched(services.settings, watched)):
        return
    if events := await _unseen(services.settings, services.feishu, services.identity, group, page.messages):
        await services.inbox.add(tx, events)
    state = poll_state_of(group)
    times = [state.newest_seen, *(message.created_at for message in page.messages)]
    state.newest_seen = max(filter(None, times), default=None)
    state.lacks_scope = state.has_complained = False
    if page.page_token is None:
        state.read, state.failures, group.read_until = None, 0, read.began_at
    elif page.page_token == read.page_token:
        state.read, state.failures = _without_token(read, state), state.failures + 1
    else:
        state.read = ReadProgress(began_at=read.began_at, start=read.start, page_token=page.page_token)
        state.failures = 0
    await _plan_next(tx, services.settings, services.clock, group, state, allowance)


async def _store_failure(
    tx: Transaction,
    services: Services,
    watched: PolledGroup,
    allowance: PollBudget,
    read: ReadProgress,
    error: FeishuError,
) -> None:
    if not (group := await _still_watched(services.settings, watched)):
        return
    state, failure = poll_state_of(group), classify_failure(error)
    if failure is HistoryFailure.CHAT_GONE:
        await unenrol(tx, services.settings, services.sessions, group)
        await set_collaboration(tx, services.settings, services.sessions, group, is_open=False)
        await reports.send_notice(tx, services, reports.watch_ended(group, error))
        return
    if failure is HistoryFailure.QUOTA_SPENT:
        ledger = await current_monthly_polls(services.clock.now(), services.settings.zone)
        ledger.held_until = services.clock.now() + MAX_RETRY_DELAY
        await ledger.save(tx)
        await reports.send_monthly_notice(tx, services, reports.quota_spent(error))
    elif failure is HistoryFailure.PAGE_REFUSED and not read.flattened:
        state.read = read.model_copy(update={"flattened": True})
    else:
        state.failures += 1
        if failure is HistoryFailure.PAGE_REFUSED and not error.retryable:
            state.read = _without_token(read, state)
        await _notify_failure(tx, services, group, state, failure, error)
    await _plan_next(tx, services.settings, services.clock, group, state, allowance)


async def _notify_failure(
    tx: Transaction,
    services: Services,
    group: Group,
    state: PollState,
    failure: HistoryFailure,
    error: FeishuError,
) -> None:
    if failure is HistoryFailure.SCOPE_MISSING:
        if not state.lacks_scope:
            await reports.send_notice(tx, services, reports.scope_missing(error))
        state.lacks_scope = True
    elif not state.has_complained and (
        failure is HistoryFailure.BARRED or state.failures >= FAILURES_BEFORE_NOTICE
    ):
        await reports.send_notice(tx, services, reports.unreadable(group, error))
        state.has_complained = True


def _without_token(read: ReadProgress, state: PollState) -> ReadProgress:
    """Drops the page token, which may have expired. Pages come oldest first, so it resumes at the last message."""
    reached = state.newest_seen if read.page_token else None
    return ReadProgress(began_at=read.began_at, start=max(reached or read.start, read.start))


async def _plan_next(
    tx: Transaction, settings: Settings, clock: Clock, group: Group, state: PollState, allowance: PollBudget
) -> None:
    watched = PolledGroup(group, state, is_instant(settings, group, state))
    group.next_poll_at = watched.due_at(allowance, clock.now())
    await save_state(tx, group, state, "next_poll_at", "read_until")


async def _still_watched(settings: Settings, watched: PolledGroup) -> Group | None:
    group = await find_group(watched.group.id)
    is_same_watch = group and group.watched_since == watched.group.watched_since
    return group if is_same_watch and watch_settings(settings, group).enabled else None


async def _unseen(
    settings: Settings, feishu: FeishuClient, identity: Identity, group: Group, messages: list[Message]
) -> list[NewEvent]:
    ours = (feishu.app_id, identity.bot_open_id)
    roots = [
        message
        for message in messages
        if is_root(message) and message.sender_id not in ours and not _precedes_watch(message, group)
    ]
    if is_ordinary(group) and "user" not in watch_settings(settings, group).sender_types:
        roots = [one for one in roots if one.sender_type != "user" or any(map(one.mentions_id, ours))]
    return await unseen_events(roots, group.id, private=False)


def _precedes_watch(message: Message, group: Group) -> bool:
    """Whether the message is older than the watch. Feishu bounds a read in seconds, and dates one in milliseconds."""
    since, written = group.watched_since, message.created_at
    return bool(since and written and written + timedelta(milliseconds=1) <= since)


async def poll_groups(services: Services) -> None:
    await services.identity.known.wait()
    database, cut_off = services.database, asyncio.Event()
    polling = partial(database.run_worker, POLLS, partial(_poll_due, services, cut_off))
    await database.on_one_node(POLLS, polling, unfit=cut_off)


async def _poll_due(services: Services, cut_off: asyncio.Event) -> datetime | None:
    if not services.settings.poll_budget:
        return None
    found = await load_snapshot(services.settings, services.clock, services.usage)
    if not found.watched or (await current_pause()).is_on:
        return None
    if complaint := reports.budget_notice(found):
        await services.database.write(bind(reports.send_monthly_notice, services, complaint))
    now, ledger = services.clock.now(), found.ledger
    if not found.allowance.calls_left:
        return ledger.ends_at
    if ledger.held_until and now < ledger.held_until:
        return min(ledger.held_until, ledger.ends_at)
    queue = sorted(((one.due_at(found.allowance, now), one) for one in found.watched), key=lambda due: due[0])
    for due_at, one in queue:
        if due_at > now:
            break
        with counted_as(CallKind.POLLING):
            error = await read_page(services, one, found.allowance)
        if isinstance(error, Unreachable) and one.state.failures and services.database.roster.others_online:
            cut_off.set()  # The fault may be in this machine's network.
    return min(queue[0][0], ledger.ends_at)
