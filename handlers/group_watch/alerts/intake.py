"""Turns a new topic in a watched group into an alert: counted as a repeat, held, queued or started."""

import logging
from dataclasses import replace
from datetime import timedelta

from cards.kit.text import clip
from core.address import Address
from core.clock import Clock
from core.language import LocalizedText
from core.untrusted_text import unescape
from feishu.client import FeishuClient
from feishu.content import preview_text, text_of
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError, MissingScope
from feishu.events import Recall
from feishu.messages import Message
from handlers.access.group_changes import DIGESTS, current_pause
from handlers.access.group_settings import alert_address, find_group, is_ordinary, watch_settings
from handlers.access.people import is_on_blocklist
from handlers.base.commands import parse_command
from handlers.base.deferral import QueuePosition, fetch_with_timeout, in_order
from handlers.base.feature import Effects, LowPriority
from handlers.base.identity import Identity
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from handlers.chat.agent_input import mentioned_people, text_for_agent
from handlers.chat.intake import withdraw_message
from handlers.chat.message_context import MessageContext
from handlers.chat.topic_follow_ups import needs_mention
from handlers.group_watch.alerts import queue, repeats
from handlers.group_watch.alerts.eligibility import WatchFilter, ineligibility
from handlers.group_watch.alerts.text.fingerprints import parse_alert
from handlers.group_watch.polling.triggers import note_new_topic
from sessions.mailbox.items import MessageItem
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Alert, AlertState, Event, Group, Outcome
from storage.reasons import Reason
from storage.repositories import alert_rows, facts
from storage.repositories.inbox import Decision

log = logging.getLogger(__name__)

LOOKUP_SECONDS = 3


async def app_id_of(clock: Clock, database: Database, feishu: FeishuClient, message: Message) -> str:
    """Returns the sender's app id, asking Feishu once for each app. After a permanent error it returns the open id."""
    open_id = message.sender_id
    if not open_id.startswith("ou_"):
        return open_id
    key = f"app id of {open_id}"
    if known := await facts.get(key, str):
        return known
    try:
        items = await fetch_with_timeout(
            clock, LOOKUP_SECONDS, feishu.get_message(message.message_id, retry=False)
        )
    except FeishuError as error:
        if is_temporary(error):
            raise
        log.warning("Cannot learn the app id of %s: %s", open_id, error)
        return open_id
    app_id = next((item.sender_id for item in items if item.message_id == message.message_id), "") or open_id
    # Only a cache, so a handler that runs again does no harm by it.
    await database.write(lambda tx: facts.set(tx, key, app_id))
    return app_id


LATE_AFTER = timedelta(hours=1)
MAX_TITLE_CHARACTERS = 100
ALERTS = "alerts"
"""The order key of a group's alerts. They stay in order across topics, since a recovery must follow its alert."""
CANNOT_LIST_BOTS = LocalizedText(
    en="Alerts that mention other bots cannot be told apart", zh="无法识别 @了其他机器人的告警"
)


async def on_message(services: Services, event: Event) -> Effects | None:
    """Decides whether a group's message is an alert. Returns None to leave the message to ordinary routing."""
    message = Message.from_stored(event.payload)
    group = None if message.chat_type == "p2p" else await find_group(message.chat_id)
    if not group:
        return None
    rules = watch_settings(services.settings, group)
    watch = WatchFilter(
        group.watched_since, rules.enabled, rules.sender_types, _our_ids(services.feishu, services.identity)
    )
    seen = text_of(message)
    is_command = parse_command(seen, services.commands) is not None
    refusal = ineligibility(message, watch, text=seen, is_command=is_command)
    if refusal in (Reason.NOT_MENTIONED, Reason.MENTIONS_THE_BOT):
        return None
    if refusal == Reason.NOT_A_NEW_TOPIC and await needs_mention(services, message) != Reason.NOT_MENTIONED:
        return None  # It is in a topic that someone began with a mention.
    where = await MessageContext.of(message)
    missing: MissingScope | None = None
    item: MessageItem | None = None
    sighting: repeats.Sighting | None = None
    thread_id: str | None = None
    if not refusal:
        async with in_order(
            services.clock, services.inbox, event, QueuePosition(ALERTS, message.sender_id, _address(where))
        ):
            if _has_ambiguous_mentions(event, message):
                bots, missing = await _other_bots(services.clock, services.feishu, event)
                refusal = ineligibility(
                    message, replace(watch, other_bots=bots), text=seen, is_command=is_command
                )
            item = None if refusal else await _item(services, event, where)
            if item and rules.dedup and item.role == "app":
                app_id = await app_id_of(services.clock, services.database, services.feishu, message)
                sighting = repeats.Sighting(parse_alert(unescape(item.text)), app_id, item.written_at)
                thread_id = await repeats.thread_of_first(services.clock, services.feishu, group.id, sighting)
    if rules.dedup and not sighting and refusal != Reason.OWN_MESSAGE:
        sighting = repeats.Sighting(
            parse_alert(seen),
            None if message.sender_type == "user" else "",
            message.created_at or event.received_at,
            where.alert_id or message.root_id,
        )

    async def effects(tx: Transaction) -> Decision:
        current = await find_group(group.id) or group
        # People's talk in an ordinary group is no sign of more alerts to come, so it hurries no poll.
        is_talk = is_ordinary(group) and message.sender_type == "user" and "user" not in rules.sender_types
        if not (message.root_id or is_talk) and refusal != Reason.OWN_MESSAGE:
            await note_new_topic(tx, services, current, event, message)
        if missing:
            await notify_owner(tx, services, "cannot list bots", CANNOT_LIST_BOTS, str(missing))
        if not (item and current.watched_since):
            if sighting:
                await _end_merging(tx, services, current, sighting)
            return Decision(Outcome.IGNORED, refusal or Reason.NOT_MENTIONED, sender_id=message.sender_id)
        if message.sender_type == "user":
            if await is_on_blocklist(services.settings, message.sender_id):
                return Decision(Outcome.IGNORED, Reason.BLOCKED, sender_id=message.sender_id)
            await where.remember(tx)
        decision = await _accept_alert(tx, services, event, current, item, sighting, thread_id)
        return replace(decision, sender_id=message.sender_id, address=item.address)

    return LowPriority(effects)


async def on_recall(services: Services, event: Event) -> Effects | None:
    unstarted = Alert.filter(message_id=Recall.from_event(event.payload).message_id).exclude(
        state=AlertState.STARTED
    )
    if not await unstarted.exists():
        return None

    async def withdraw(tx: Transaction) -> Decision:
        if alert := await unstarted.first():
            await queue.drop(tx, services.outbox, services.messenger, alert, by="recall")
            return Decision(Outcome.HANDLED, Reason.WITHDRAWN)
        return await withdraw_message(tx, services, Recall.from_event(event.payload).message_id)

    return withdraw


async def _accept_alert(
    tx: Transaction,
    services: Services,
    event: Event,
    group: Group,
    item: MessageItem,
    sighting: repeats.Sighting | None,
    thread_id: str | None,
) -> Decision:
    held_for = await _reason_to_hold(services.clock, item)
    alert = _new_alert(event.id, item, _title_of(item), held_for)
    if sighting:
        merged = await repeats.merge_with_earlier(
            tx,
            services,
            event,
            group,
            item,
            sighting,
            would_be_held=held_for is not None,
            thread_id=thread_id,
        )
        if not (merged and merged.reason == Reason.ALERT_REPEATS):
            await _end_merging(tx, services, group, sighting)
        if merged:
            return merged
        await repeats.begin_merging(services.feishu, group, alert, sighting)
    return await _add(tx, services, group, alert, held_for)


async def _end_merging(tx: Transaction, services: Services, group: Group, sighting: repeats.Sighting) -> None:
    """Ends the merging that a message puts in doubt, and takes up a repeat that was merged before it was seen."""
    for repeat in await repeats.end_merging(tx, services.settings, group, sighting):
        await take_up(
            tx, services, group, repeat.item, event_id=repeat.event_id, title=_title_of(repeat.item)
        )


def _title_of(item: MessageItem) -> str:
    return preview_text(unescape(item.text))


async def take_up(
    tx: Transaction, services: Services, group: Group, item: MessageItem, *, event_id: int, title: str
) -> Decision:
    """Queues an alert that is no chat message, or holds it for the digest."""
    held_for = await _reason_to_hold(services.clock, item)
    return await _add(tx, services, group, _new_alert(event_id, item, title, held_for), held_for)


async def _reason_to_hold(clock: Clock, item: MessageItem) -> Reason | None:
    if clock.now() - item.written_at > LATE_AFTER:
        return Reason.ALERT_LATE
    return Reason.ALERT_IN_PAUSE if (await current_pause()).covers(item.written_at) else None


def _new_alert(event_id: int, item: MessageItem, title: str, held_for: Reason | None) -> Alert:
    return Alert(
        event_id=event_id,
        message_id=item.message_id,
        chat_id=item.address.chat,
        title=clip(title, MAX_TITLE_CHARACTERS) or "…",
        written_at=item.written_at,
        letter=item.model_dump(mode="json"),
        state=AlertState.HELD if held_for else AlertState.QUEUED,
        digest_is_behind=held_for is not None,
        last_at=item.written_at,
    )


async def _add(
    tx: Transaction, services: Services, group: Group, alert: Alert, held_for: Reason | None
) -> Decision:
    await alert_rows.add(tx, alert)
    if held_for:
        tx.signal(DIGESTS)
        return Decision(Outcome.HANDLED, held_for)
    return await queue.admit(tx, services, group, alert)


async def _item(services: Services, event: Event, where: MessageContext) -> MessageItem:
    message = where.message
    if message.sender_type == "user":
        await where.look_up(services.clock, services.feishu)
        where.raise_if_worth_retrying(event)
    is_owner = message.sender_id == services.identity.owner
    return MessageItem(
        address=_address(where),
        message_id=message.message_id,
        sender_id=message.sender_id,
        role="app" if message.sender_type != "user" else "owner" if is_owner else "member",
        name=where.name,
        thread_id=message.thread_id,
        text=await text_for_agent(services, event, message, with_ids=False),
        mentions=mentioned_people(services.identity, message),
        written_at=message.created_at or event.received_at,
        source="group_watch",
    )


def _address(where: MessageContext) -> Address:
    return alert_address(where.group, where.message.chat_id, where.message.message_id)


def _our_ids(feishu: FeishuClient, identity: Identity) -> set[str]:
    return {identity.bot_open_id, feishu.app_id}


def _has_ambiguous_mentions(event: Event, message: Message) -> bool:
    said_which = "message" in event.payload and all(
        "mentioned_type" in entry
        for entry in event.payload["message"].get("mentions") or ()
        if isinstance(entry, dict)
    )
    return (
        message.sender_type != "user"
        and not said_which
        and any(mention.open_id for mention in message.mentions)
    )


async def _other_bots(
    clock: Clock, feishu: FeishuClient, event: Event
) -> tuple[set[str], MissingScope | None]:
    """Returns the ids of the group's bots, and the error if a missing scope prevents listing them.

    After a permanent error the set is empty, so the alert is accepted: most mentions are of whoever is on call.
    """
    try:
        return set(await fetch_with_timeout(clock, LOOKUP_SECONDS, feishu.chat_bots(event.chat_id))), None
    except FeishuError as error:
        if is_temporary(error):
            raise
        log.warning("Cannot list the bots of %s: %s", event.chat_id, error)
        return set(), error if isinstance(error, MissingScope) else None
