"""Handles changes to a group. Its watch ends if the bot is removed or it is dissolved."""

from core.language import LocalizedText
from feishu.events import ChatChange
from handlers.access.group_changes import recording, rename_group, set_collaboration, set_mode, unenrol
from handlers.access.group_settings import find_group
from handlers.base.audit import BY_SERVER
from handlers.base.directory import set_topic_mode
from handlers.base.feature import Effects
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from handlers.chat.guest_groups import remove_guest_group, rename_guest_group
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

WATCH_ENDED = LocalizedText(en="A group's watch has ended", zh="有一个群的值守已结束")
GONE = LocalizedText(
    en="The bot was removed from {name}, or the group was dissolved.",
    zh="机器人已被移出「{name}」，或该群已解散。",
)


async def on_group_gone(services: Services, event: Event) -> Effects:
    async def end(tx: Transaction) -> Decision:
        if group := await find_group(event.chat_id):
            # If the bot is added again, the owner decides again.
            async with recording(tx, services.settings, services.clock, BY_SERVER, group):
                await set_collaboration(tx, services.settings, services.sessions, group, is_open=False)
        await remove_guest_group(tx, services, event.chat_id, BY_SERVER)
        return await _end_watch(tx, services, event.chat_id)

    return end


async def on_group_updated(services: Services, event: Event) -> Effects:
    change = ChatChange.from_event(event.payload)

    async def follow(tx: Transaction) -> Decision:
        group = await find_group(event.chat_id)
        if change.name:
            await rename_guest_group(tx, event.chat_id, change.name)
        if change.name and group:
            await rename_group(tx, group, change.name)
        if change.topic_mode is not None:
            await set_topic_mode(tx, event.chat_id, topic_mode=change.topic_mode)
            if group:
                await set_mode(tx, group, topic_mode=change.topic_mode)
        return Decision(Outcome.HANDLED, Reason.GROUP_NOTED)

    return follow


async def _end_watch(tx: Transaction, services: Services, chat_id: str) -> Decision:
    group = await find_group(chat_id)
    if not (group and group.watched_since):
        return Decision(Outcome.HANDLED, Reason.GROUP_NOTED)
    async with recording(tx, services.settings, services.clock, BY_SERVER, group):
        await unenrol(tx, services.settings, services.sessions, group)
    detail = GONE.format(name=group.name or chat_id)
    await notify_owner(tx, services, f"watch of {chat_id} ended", WATCH_ENDED, detail)
    return Decision(Outcome.HANDLED, Reason.WATCH_ENDED, detail.in_language(services.settings.lang))
