"""Moves a group's next poll after a new topic, a reconnection or a clock rollback."""

from datetime import timedelta

from core.clock import Clock
from feishu.messages import Message
from handlers.access.group_changes import POLLS
from handlers.access.group_settings import find_group
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.delivery.relays import RELAYED
from handlers.group_watch.history import HISTORY
from handlers.group_watch.polling.intervals import MIN_POLL_INTERVAL, wait_after_reconnecting
from handlers.group_watch.polling.state import is_instant, load_snapshot, poll_state_of, save_state
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Event, Group

EVENT_IN_TRANSIT = timedelta(seconds=3)


async def note_new_topic(
    tx: Transaction, services: Services, group: Group, event: Event, message: Message
) -> None:
    """Records a new topic in a watched group, and whether an event brought it, and plans the next poll.

    Call it within the write that decides the topic's root message.
    """
    if event.source == RELAYED:  # It says nothing of how Feishu brings other apps' messages.
        return
    if event.source == RELAYED:
        return  # We posted it for a monitor, so it says nothing of what Feishu's events bring.
    # The caller's copy may be older than the poller's last write.
    current = await find_group(group.id)
    if not (current and current.watched_since):
        return
    now, state = services.clock.now(), poll_state_of(current)
    was_instant = is_instant(services.settings, current, state)
    if _is_evidence(services.identity, event, message):
        belief = state.apps if message.sender_type == "app" else state.people
        if event.source == HISTORY:
            is_excused = (message.created_at or now) <= (state.reconnected_at or services.started_at)
            belief = belief.after_miss(now, is_excused=is_excused)
        else:
            belief = belief.after_event(now)
        if message.sender_type == "app":
            state.apps = belief
        else:
            state.people = belief
    planned = current.next_poll_at
    if not is_instant(services.settings, current, state):
        if not state.failures:
            current.next_poll_at = min(planned or now + MIN_POLL_INTERVAL, now + MIN_POLL_INTERVAL)
    elif not was_instant:
        current.next_poll_at = None  # One more read would only find what events bring.
    group.last_activity_at = current.last_activity_at = now
    await save_state(tx, current, state, "last_activity_at", "next_poll_at")
    if current.next_poll_at != planned:
        tx.signal(POLLS)


def _is_evidence(identity: Identity, event: Event, message: Message) -> bool:
    if message.sender_type == "unknown":
        return False
    if event.source != HISTORY:
        # A narrower scope brings the messages that mention us.
        return not message.mentions_id(identity.bot_open_id)
    was_overtaken = message.created_at and event.received_at - message.created_at < EVENT_IN_TRANSIT
    return not (event.duplicates or was_overtaken)


# Notified when this node connects to Feishu, or is back from an outage. `poll_after_reconnects` listens.
CONNECTED = "connected"
STEADY_AFTER = timedelta(hours=1)


def note_connection(database: Database, is_connected: bool) -> None:
    if is_connected:
        database.notifier.notify(CONNECTED)


async def poll_after_reconnects(services: Services) -> None:
    with services.database.notifier.listen(CONNECTED) as connected:
        await connected.wait()
        if services.clock.now() - services.started_at < MIN_POLL_INTERVAL:
            connected.clear()  # The read at the start serves for this one too.
        while True:
            await connected.wait()
            connected.clear()
            await services.database.write_with_retry(bind(schedule_catch_up_polls, services))


async def schedule_catch_up_polls(tx: Transaction, services: Services) -> None:
    """Plans an early poll of each watched group after a start or a reconnection.

    Repeated reconnections (`flaps`) back off. Their count is stored, so that a crash loop backs off too.
    """
    now = services.clock.now()
    for one in (await load_snapshot(services.settings, services.clock, services.usage)).watched:
        group, state = one.group, one.state
        is_flapping = state.reconnected_at is not None and now - state.reconnected_at < STEADY_AFTER
        state.reconnected_at, state.flaps = now, state.flaps + 1 if is_flapping else 0
        wanted = max(now, (state.called_at or now) + wait_after_reconnecting(state.flaps))
        group.next_poll_at = min(group.next_poll_at or wanted, wanted)
        await save_state(tx, group, state, "next_poll_at")
    tx.signal(POLLS)


async def correct_read_times(tx: Transaction, clock: Clock, step: timedelta) -> None:
    """Corrects polling times that are in the future. `step` is how far the clock was set back, or zero if unknown.

    Reads that started in Feishu's future found nothing, so the next goes back to the last message seen.
    """
    now = clock.now()
    for group in await Group.filter(watched_since__isnull=False):
        state = poll_state_of(group)
        latest = max(filter(None, (group.watched_since, group.read_until, state.called_at)))
        if latest <= now or not group.watched_since:
            continue
        if group.watched_since > now:
            group.watched_since -= max(step, latest - now)
        group.read_until = min(state.newest_seen or group.watched_since, now)
        group.last_activity_at = min(group.last_activity_at or now, now)
        group.next_poll_at, state.called_at, state.read = now, None, None
        state.reconnected_at = state.reconnected_at and min(state.reconnected_at, now)
        await save_state(tx, group, state, "watched_since", "read_until", "last_activity_at", "next_poll_at")
        tx.signal(POLLS)
