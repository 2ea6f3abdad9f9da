"""The one implementation of each change to a group, and of the global pause."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from pydantic import BaseModel

from core.clock import Clock
from core.config.groups import GroupSettings
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.group_settings import (
    conversation_mode,
    find_group,
    own_settings,
    resolve_group_expert,
    resolve_watch_expert,
    watch_settings,
    with_expert,
)
from handlers.base.audit import ChangedBy, record_change
from handlers.base.directory import find_chat
from sessions.hub import Sessions
from sessions.mailbox.store import MAIL
from sessions.updates import AccessChanged
from storage.db.transaction import Transaction
from storage.models import Group
from storage.repositories import alert_rows, facts

# Signalled when a poll may be due. `poll_groups` in `handlers.group_watch.polling.poller` listens.
POLLS = "polls"
# Signalled when a digest card may need an update. The worker in `handlers.group_watch.alerts.digests` listens.
DIGESTS = "digests"
PAUSE = "group watch pause"


class WatchPause(BaseModel, frozen=True):
    """The latest global pause, which applies to all watched groups."""

    since: datetime | None = None
    until: datetime | None = None

    @property
    def is_on(self) -> bool:
        return self.since is not None and self.until is None

    def covers(self, moment: datetime) -> bool:
        return self.is_on or (
            self.since is not None and self.until is not None and self.since <= moment < self.until
        )


async def get_or_create_group(tx: Transaction, chat_id: str, name: str = "") -> Group:
    if not (group := await find_group(chat_id)):
        name = name or ((chat := await find_chat(chat_id)) and chat.name) or ""
        group = await tx.create(Group, id=chat_id, name=name, settings={}, polling={})
    if name and name != group.name:
        await rename_group(tx, group, name)
    return group


@asynccontextmanager
async def recording(
    tx: Transaction, settings: Settings, clock: Clock, by: ChangedBy, group: Group
) -> AsyncIterator[None]:
    """Records what its body changes of the group, as one entry in the audit log."""

    def state() -> dict[str, object]:
        own = own_settings(group)
        return {
            "watched": group.watched_since is not None,
            "collaboration": group.collaboration,
            "conversation": conversation_mode(settings, group),
            "defaults": own.defaults,
            "watch": watch_settings(settings, group),
        }

    before = state()
    yield
    await record_change(tx, clock, by, "group", "changed", group.id, before=before, after=state())


async def enrol(tx: Transaction, settings: Settings, clock: Clock, group: Group) -> None:
    """Starts watching a group. The caller has stored its chat, or it counts as ordinary. Raises `Refusal`."""
    if conversation_mode(settings, group) == "continuous":
        raise Refusal(
            LocalizedText(
                en="This group is one continuous conversation: set it to topics in /menu first.",
                zh="这个群目前是一段连续对话，请先在 /menu 里改为每个话题独立对话。",
            )
        )
    chat = await find_chat(group.id)
    await set_mode(tx, group, topic_mode=bool(chat and chat.topic_mode))
    own = own_settings(group)
    # Pinned, so that a later change of the bot's mode leaves the watch working.
    watch = own.watch and own.watch.model_copy(update={"enabled": True})
    is_running = group.watched_since and watch_settings(settings, group).enabled
    await _store(tx, group, own.model_copy(update={"conversation": "topic", "watch": watch}))
    if not is_running:
        await _start_reading(tx, clock, group)


async def set_mode(tx: Transaction, group: Group, *, topic_mode: bool) -> None:
    """Stores whether it is a group of topics, which decides whose messages its watch takes up."""
    if (own := own_settings(group)).ordinary == topic_mode:
        await _store(tx, group, own.model_copy(update={"ordinary": not topic_mode}))
        tx.signal(POLLS)


async def rename_group(tx: Transaction, group: Group, name: str) -> None:
    group.name = name
    await tx.save(group, update_fields=["name"])


async def save_polling(tx: Transaction, group: Group, *other_fields: str) -> None:
    """Store the poller's progress."""
    await tx.save(group, update_fields=["polling", *other_fields])


async def unenrol(tx: Transaction, settings: Settings, sessions: Sessions, group: Group) -> None:
    """Stops watching a group, and drops its held alerts. Its settings are kept for next time."""
    group.watched_since = group.next_poll_at = None
    await tx.save(group, update_fields=["watched_since", "next_poll_at"])
    # Queued alerts are dropped by the worker in `handlers.group_watch.alerts.queue`, which `MAIL` wakes.
    await alert_rows.drop_held(tx, group.id)
    tx.signal(DIGESTS)
    tx.signal(MAIL)
    await sessions.announce(tx, AccessChanged(settings))


async def set_collaboration(
    tx: Transaction, settings: Settings, sessions: Sessions, group: Group, *, is_open: bool
) -> None:
    """Opens or closes a group to members. Opening pins the expert that the owner saw, even if the default changes."""
    group.collaboration = is_open
    await tx.save(group, update_fields=["collaboration"])
    own = own_settings(group)
    if is_open and not own.defaults.expert:
        defaults = own.defaults.model_copy(update={"expert": resolve_group_expert(settings, group).expert})
        await _store(tx, group, own.model_copy(update={"defaults": defaults}))
    await sessions.announce(tx, AccessChanged(settings))


async def set_expert(
    tx: Transaction, settings: Settings, sessions: Sessions, group: Group, expert: str
) -> None:
    """Changes the group's expert. If others can use it, the caller has checked that the new one is ready for them."""
    own = own_settings(group)
    await _store(tx, group, own.model_copy(update={"defaults": with_expert(settings, group, expert)}))
    await sessions.announce(tx, AccessChanged(settings))


async def save_settings(
    tx: Transaction, settings: Settings, clock: Clock, sessions: Sessions, group: Group, own: GroupSettings
) -> None:
    """Validates and stores one group's settings. Raises `Refusal`, and stores nothing, if any is invalid."""
    changed = Group(id=group.id, settings=own.model_dump(mode="json"))
    if group.watched_since and conversation_mode(settings, changed) == "continuous":
        raise Refusal(
            LocalizedText(
                en="A watched group cannot become one continuous conversation: end its watch first.",
                zh="值守中的群不能改为连续对话，请先关闭群值守。",
            )
        )
    expert = resolve_group_expert(settings, changed).expert
    resolve_watch_expert(settings, changed)
    if group.collaboration:
        own = own.model_copy(update={"defaults": own.defaults.model_copy(update={"expert": expert})})
    if group.watched_since:
        own = own.model_copy(update={"conversation": "topic"})
    was_enabled = watch_settings(settings, group).enabled
    await _store(tx, group, own)
    if group.watched_since and not was_enabled and watch_settings(settings, group).enabled:
        await _start_reading(tx, clock, group)
    tx.signal(MAIL)  # A higher limit lets queued alerts start.
    tx.signal(POLLS)
    await sessions.announce(tx, AccessChanged(settings))


async def current_pause() -> WatchPause:
    return await facts.get(PAUSE, WatchPause) or WatchPause()


async def set_paused(tx: Transaction, clock: Clock, by: ChangedBy, *, paused: bool) -> None:
    pause, now = await current_pause(), clock.now()
    if pause.is_on == paused:
        return
    await record_change(tx, clock, by, "group", "paused" if paused else "resumed")
    await facts.set(tx, PAUSE, WatchPause(since=now) if paused else WatchPause(since=pause.since, until=now))
    if not paused:
        await tx.update(Group.filter(watched_since__isnull=False), next_poll_at=now)
    for topic in (POLLS, DIGESTS, MAIL):
        tx.signal(topic)


async def _store(tx: Transaction, group: Group, settings: GroupSettings) -> None:
    group.settings, group.version = settings.model_dump(mode="json"), group.version + 1
    await tx.save(group, update_fields=["settings", "version"])


async def _start_reading(tx: Transaction, clock: Clock, group: Group) -> None:
    """Starts polling the group from now on, so that a new watch does not act on old messages."""
    now = clock.now()
    group.watched_since = group.read_until = group.last_activity_at = group.next_poll_at = now
    await tx.save(group, update_fields=["watched_since", "read_until", "last_activity_at", "next_poll_at"])
    tx.signal(POLLS)
