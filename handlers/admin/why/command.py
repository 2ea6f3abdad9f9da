"""`/why` in a chat, within the rights of whoever types it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from tortoise.expressions import Q

from cards.kit.text import day_and_time, one_line
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText, joined
from feishu.events import MESSAGE_RECEIVED
from handlers.access.destinations import FEISHU_ID
from handlers.access.topics import is_responder_at
from handlers.admin.why.delivery_steps import recall_of, standalone_delivery_steps
from handlers.admin.why.operation import find_by_id, no_match, no_record_of
from handlers.admin.why.search import COMMAND, Search, find, find_senders, parse_day
from handlers.admin.why.states import STATE_LABELS, event_state
from handlers.admin.why.steps import Step
from handlers.admin.why.story import story_of
from handlers.admin.why.trail import Trail, event_text, is_from_a_tool, message_in, sender_of, trail_of
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.directory import names_of
from handlers.base.feature import Effects
from handlers.base.identity import Identity
from handlers.base.services import Services
from storage.models import Delivery, Event
from storage.reasons import Reason

MAX_EVENTS_BACK = 200
MAX_LISTED = 5
EXCERPT_CHARACTERS = 60
FILTER = re.compile(r"(?:^|\s)(from|来自|date|日期):\s*(\S+)", re.IGNORECASE)
FILTERS = {"from": "sender", "来自": "sender", "date": "date", "日期": "date"}

NOTHING_OF_YOURS = LocalizedText(
    en="The bot finds no earlier message of yours here. Reply to a message with /why, or send /why with some of"
    " its words.",
    zh="机器人在这里没有找到你之前的消息。可以回复某条消息并发送 /why，或在 /why 后面加上消息里的文字。",
)
NOT_YOURS = LocalizedText(
    en="Only the owner can ask about other people's messages.", zh="只有所有者可以查询其他人的消息。"
)
NOT_FROM_HERE = LocalizedText(
    en="The bot has no record of that in this chat. The owner can ask about any chat in private.",
    zh="机器人在这个会话里没有它的记录。所有者可以在私聊里查询任何会话。",
)
ONLY_YOURS = LocalizedText(
    en="Only your own messages in this chat were searched.", zh="只搜索了你在这个会话里的消息。"
)
ONLY_HERE = LocalizedText(en="Only this chat was searched.", zh="只搜索了这个会话。")
NOT_THE_OWNERS = LocalizedText(en="The owner's messages were not searched.", zh="没有搜索所有者的消息。")
ABOUT = LocalizedText(en="What became of {key}:", zh="{key} 的处理过程：")
SEVERAL = LocalizedText(
    en="Several messages match. For the story of one, send /why with its id.",
    zh="有多条消息符合。发送 /why 加上消息 ID，可以查看它的处理过程。",
)
OLDER = LocalizedText(
    en="Older ones may match too: add more words, from:NAME or date:2027-01-04.",
    zh="更早的消息里可能还有：可以再加一些文字、来自:姓名 或 日期:2027-01-04。",
)
RECALLED = LocalizedText(en="(recalled)", zh="（已撤回）")


async def _why(services: Services, request: CommandRequest) -> Effects:
    try:
        words = await (_about_argument if request.argument else _about_message)(services, request)
    except Refusal as refusal:
        if refusal.phrase == NOT_YOURS:
            return reply_with(services.messenger, request, NOT_YOURS, reason=Reason.NOT_OWN_MESSAGE)
        words = refusal.phrase
    return reply_with(services.messenger, request, words)


async def _about_message(services: Services, request: CommandRequest) -> LocalizedText:
    message = request.message
    # In a topic every message is a reply to the root, so there it means one's own last message, if any.
    is_reply = message.parent_id and not message.thread_id
    named: Event | Delivery | None = None if is_reply else await _last_of_sender(request)
    if not named and message.parent_id:
        named = await find_by_id(services.database, services.inbox, services.outbox, message.parent_id)
        ours = await services.outbox.find(message.parent_id)
        # What an agent sent here while it worked for another chat says nothing of that chat.
        is_foreign = isinstance(named, Event) and named.chat_id != message.chat_id
        if ours and is_from_a_tool(ours) and is_foreign and not _sees_all(request.context):
            named = ours
    if not named:
        return no_record_of(message.parent_id) if message.parent_id else NOTHING_OF_YOURS
    return await _story_text(services, request.context, named)


async def _about_argument(services: Services, request: CommandRequest) -> LocalizedText:
    context, typed = request.context, request.argument
    named = await find_by_id(services.database, services.inbox, services.outbox, typed)
    is_for_admin = _sees_others(context) and _is_others_message(services.identity, named)
    if named and (_sees_all(context) or is_for_admin or _chat_of(named) == request.message.chat_id):
        # A fire's key can be guessed, so only the owner may ask by key. Others must reply to what it posted.
        if isinstance(named, Event) and not (context.is_owner or sender_of(named)):
            raise Refusal(NOT_YOURS)
        return await _story_text(services, context, named)
    if FEISHU_ID.fullmatch(typed):
        return no_record_of(typed) if _sees_all(context) else NOT_FROM_HERE
    search = await _search_for(services.settings, services.clock, services.identity, request)
    found = await find(services.settings, services.database, search, MAX_LISTED + 1)
    if not found.trails:
        limit = (
            NOT_THE_OWNERS
            if _sees_others(context)
            else ONLY_HERE
            if context.is_owner_or_admin
            else ONLY_YOURS
        )
        scope = [] if _sees_all(context) else [limit]
        return joined([*scope, no_match(services.settings, services.clock, search, found)], " ")
    lines = await _listed(
        services.settings,
        services.clock,
        found.trails[:MAX_LISTED],
        with_chats=_sees_all(context) or _sees_others(context),
    )
    more = [OLDER] if len(found.trails) > MAX_LISTED or found.stopped_at else []
    if len(found.trails) == 1:
        return joined([*lines, await _story_text(services, context, found.trails[0].event), *more])
    return joined([SEVERAL, *lines, *more])


async def _search_for(
    settings: Settings, clock: Clock, identity: Identity, request: CommandRequest
) -> Search:
    context = request.context
    given = {FILTERS[name.lower()]: value for name, value in FILTER.findall(request.argument)}
    search = Search(
        words=FILTER.sub(" ", request.argument).strip(),
        day=parse_day(settings, clock, given.get("date")),
        columns={} if _sees_all(context) or _sees_others(context) else {"chat_id": request.message.chat_id},
        without_sender=identity.owner if _sees_others(context) else None,
        before=request.event.id,
    )
    if context.is_owner_or_admin:
        return replace(search, senders=await find_senders(given.get("sender")))
    # Refuse before looking up the name, since the result would reveal who has written to the bot.
    if "sender" in given:
        raise Refusal(NOT_YOURS)
    return replace(search, senders=[context.sender])


def _chat_of(named: Event | Delivery) -> str:
    return named.chat_id if isinstance(named, Event) else named.chat_id or named.address.chat


def _sees_all(context: CommandContext) -> bool:
    """Whether the answer may cover every chat: only for the owner in private, since everyone in a group reads it."""
    return context.is_owner and context.address.private


def _sees_others(context: CommandContext) -> bool:
    """Whether the answer may cover everyone's messages but the owner's: for an admin in private."""
    return context.is_admin and context.address.private


def _is_others_message(identity: Identity, named: Event | Delivery | None) -> bool:
    return (
        isinstance(named, Event)
        and named.type == MESSAGE_RECEIVED
        and named.sender_id not in (None, identity.owner)
    )


async def _story_text(services: Services, context: CommandContext, named: Event | Delivery) -> LocalizedText:
    if isinstance(named, Delivery):
        return joined(_lines(services.settings, services.clock, standalone_delivery_steps(named)))
    is_their_alert = named.key == context.address.topic and await is_responder_at(
        services.settings, context.address, context.sender
    )
    # A fire has no sender, and whoever replies to what it posted has seen that.
    if not (context.is_owner_or_admin or is_their_alert or sender_of(named) in (context.sender, None)):
        raise Refusal(NOT_YOURS)
    steps = await story_of(services, await trail_of(named), with_internals=_sees_all(context))
    return joined([ABOUT.format(key=named.key), *_lines(services.settings, services.clock, steps)])


def _lines(settings: Settings, clock: Clock, steps: Sequence[Step]) -> list[LocalizedText]:
    return [joined([_time(settings, clock, step.at) if step.at else "·", step.text], " ") for step in steps]


def _time(settings: Settings, clock: Clock, moment: datetime) -> LocalizedText:
    return day_and_time(settings.local(moment), now=clock.now(), seconds=True)


async def _listed(
    settings: Settings, clock: Clock, trails: Sequence[Trail], *, with_chats: bool
) -> list[LocalizedText]:
    names = await names_of(one for trail in trails for one in (sender_of(trail.event), trail.event.chat_id))
    lines = []
    for trail in trails:
        event = trail.event
        who = [names.get(sender_of(event) or ""), names.get(event.chat_id) if with_chats else None]
        said = RECALLED if await recall_of(event) else one_line(event_text(trail), EXCERPT_CHARACTERS)
        facts = [
            _time(settings, clock, event.received_at),
            *dict.fromkeys(who),
            said,
            STATE_LABELS[event_state(trail)],
            event.key,
        ]
        lines.append(joined(filter(None, facts), " · "))
    return lines


async def _last_of_sender(request: CommandRequest) -> Event | None:
    message = request.message
    earlier = (
        Event.filter(chat_id=message.chat_id, id__lt=request.event.id, type=MESSAGE_RECEIVED)
        .filter(Q(sender_id=message.sender_id) | Q(sender_id=None))
        .order_by("-id")
        .limit(MAX_EVENTS_BACK)
    )
    for event in await earlier:
        other = message_in(event)
        if not other or other.sender_id != message.sender_id or event.detail == COMMAND:
            continue
        is_in_a_topic = message.thread_id and message.root_id
        if not is_in_a_topic or message.root_id in (other.root_id, other.message_id):
            return event
    return None


WHY = Command(
    COMMAND,
    LocalizedText(
        en="what became of your last message, of the one that you reply to, or of one with these words",
        zh="查看你上一条消息、你回复的那条，或含有这些文字的消息的处理过程",
    ),
    _why,
    argument=LocalizedText(en="words", zh="文字"),
    takes_words=True,
    for_strangers=True,
)
