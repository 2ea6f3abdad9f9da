"""The operation behind `larkwatch why` and the console's Ask why. `/why` finds its events the same way."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from cards.kit.text import clip, day_and_time, utc_offset
from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import Language, LocalizedText, joined
from core.operation import Arguments, Result
from feishu.comments import COMMENT_ADDED, handle
from handlers.access.destinations import FEISHU_ID
from handlers.admin.why.delivery_steps import standalone_delivery_steps
from handlers.admin.why.search import Search, SearchMatches, find, find_senders, parse_day
from handlers.admin.why.states import STATE_LABELS, EventState, event_state
from handlers.admin.why.steps import Step, StepKind
from handlers.admin.why.story import story_of
from handlers.admin.why.trail import Trail, event_text, sender_of, trail_of, trails_of
from handlers.base.directory import names_of
from handlers.base.names import resolve_filter
from handlers.base.services import Services
from handlers.comments.documents import token_in
from storage.db.database import Database
from storage.fields import storable
from storage.models import Delivery, Event
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import Outbox
from storage.retention_rules import KEYS_KEPT

EXCERPT_CHARACTERS = 120

NO_RECORD = LocalizedText(en="The bot has no record of that message.", zh="机器人没有那条消息的记录。")
NO_MATCH = LocalizedText(
    en="No stored message to the bot matches that.", zh="在已保存的消息里没有找到符合条件的。"
)
NO_MATCH_SINCE = LocalizedText(
    en="No message to the bot since {time} matches that. Older ones were not searched: give a date or a chat.",
    zh="{time} 以来的消息里没有找到符合条件的。更早的消息没有搜索，请指定日期或会话。",
)
WHAT_ARRIVES = LocalizedText(
    en="Feishu passes on a group's message only if it mentions the bot (or the app has the scope for all of"
    " them), and stops resending after about seven hours of downtime.",
    zh="群消息只有 @机器人（或应用有读取全部群消息的权限）时飞书才会推送；机器人离线约七小时后，飞书也不再重发。",
)
NO_SUCH_COMMENT = LocalizedText(
    en="No such comment is on record. The app must subscribe to drive.notice.comment_add_v1, and be mentioned by"
    " picking it from the list that @ opens.",
    zh="没有这条评论的记录。应用需要订阅 drive.notice.comment_add_v1，并且要从 @ 弹出的列表里选中机器人。",
)
NOTHING_IN_CHAT = LocalizedText(
    en="The bot has no record of anything from that chat: check that it is a member, and run `larkwatch doctor`.",
    zh="机器人没有这个会话的任何记录：请确认它在会话里，并运行 `larkwatch doctor`。",
)
OR_PRUNED = LocalizedText(
    en="Or its record was pruned, if it is older than {days} days or is one of the bot's own.",
    zh="如果已超过 {days} 天，或是机器人自己的消息，也可能是记录已被清理。",
).format(days=KEYS_KEPT.days)
WORDS_PRUNED = LocalizedText(en="Words that were pruned cannot be searched.", zh="已清理的内容无法搜索。")


class SearchArguments(Arguments):
    words: str | None = Field(default=None, max_length=2000)
    """Only messages and comments that hold all of these words, in any order and letter case."""
    sender: str | None = Field(default=None, max_length=255)
    """Only from this person: a name, a part of one, or an open id."""
    date: str | None = Field(default=None, max_length=255)
    """Only what was received on this day: 2027-01-04, 01-04, `today` or `yesterday`."""
    unanswered: bool = False
    """Only requests that have no answer: waiting, failed, stopped, left without a reply, or undelivered."""

    async def search(self, settings: Settings, clock: Clock) -> Search:
        return Search(
            words=storable(self.words or ""),
            senders=await find_senders(self.sender),
            day=parse_day(settings, clock, self.date),
            unanswered=self.unanswered,
        )


class WhyArguments(SearchArguments):
    message_id: str | None = Field(default=None, max_length=2000)
    """A message to or from the bot, a delivery id, any event's key, a comment's id or its document's link.

    What names none of those is taken as `words`."""
    chat_id: str | None = None
    """Only this chat. With nothing to look for, the latest events are told."""
    limit: int = Field(default=5, ge=1, le=100)
    lang: Language | None = None
    """By default, the server's."""


class StoryStep(Result):
    at: str | None = None
    zone: str | None = None
    """That of `at`, as people write it."""
    kind: StepKind
    text: str


class Story(Result):
    key: str
    type: str
    chat_id: str
    sender_id: str | None = None
    sender_name: str | None = None
    text: str | None = None
    """How the message begins. Only a search shows that, so that a story can be shared."""
    outcome: str
    reason: str | None = None
    state: EventState | None = None
    """What has become of it since its decision."""
    state_in_words: str | None = None
    steps: list[StoryStep]


class Stories(Result):
    stories: list[Story]
    """The oldest first."""
    has_more: bool | None = None
    """A search has older matches too."""
    searched_since: str | None = None
    """Set if a search left older events unread."""


async def why(services: Services, caller: Caller, arguments: WhyArguments) -> Stories:
    """Tell what became of a message, and why. Name it, search for it, or get a chat's latest events."""
    language = arguments.lang or services.settings.lang
    name = storable(arguments.message_id or "").strip()
    if name and (named := await find_by_id(services.database, services.inbox, services.outbox, name)):
        return Stories(stories=[await _story_named(services, named, language)])
    if FEISHU_ID.fullmatch(name):
        raise Refusal(no_record_of(name).in_language(language))
    chat_id = await resolve_filter(services, arguments.chat_id)
    search = await arguments.search(services.settings, services.clock)
    search = replace(search, words=f"{name} {search.words}".strip(), columns={"chat_id": chat_id})
    if search.is_given:
        return await _matches(services, search, arguments.limit, language)
    events = Event.all(using_db=services.database.read_connection)
    events = events.filter(chat_id=chat_id) if chat_id else events
    latest = await events.order_by("-id").limit(arguments.limit)
    if chat_id and not latest:
        raise Refusal(NOTHING_IN_CHAT.in_language(language))
    return Stories(stories=[await _story(services, one, language) for one in await trails_of(latest[::-1])])


async def find_by_id(database: Database, inbox: Inbox, outbox: Outbox, name: str) -> Event | Delivery | None:
    """Finds an event by its key, by a message of ours that answers it, or by a comment's id or document.

    For a message of ours that answers no event, it returns the delivery itself.
    """
    if event := await inbox.find(name):
        return event
    if ours := await outbox.find(name):
        return (await Event.get_or_none(id=ours.event_id) if ours.event_id else None) or ours
    events = Event.filter(type=COMMENT_ADDED).using_db(database.read_connection).order_by("-id")
    if name.isdigit():
        return await events.filter(key__startswith=handle(name[:100], "")).first()
    return await events.filter(chat_id=(await token_in(name) or name)[:255]).first()


def no_record_of(name: str) -> LocalizedText:
    unknown = [NO_SUCH_COMMENT] if name.startswith("cm_") else [NO_RECORD, WHAT_ARRIVES]
    return joined([*unknown, OR_PRUNED], " ")


def no_match(settings: Settings, clock: Clock, search: Search, found: SearchMatches) -> LocalizedText:
    if found.stopped_at:
        since = day_and_time(settings.local(found.stopped_at.received_at), now=clock.now())
        return NO_MATCH_SINCE.format(time=since)
    may_name_a_comment = search.words.isdigit() or ("://" in search.words and " " not in search.words)
    pruned = [WORDS_PRUNED] if search.words else []
    return joined([NO_MATCH, NO_SUCH_COMMENT if may_name_a_comment else WHAT_ARRIVES, *pruned], " ")


async def _matches(services: Services, search: Search, limit: int, language: Language) -> Stories:
    found = await find(services.settings, services.database, search, limit + 1)
    # An empty result is valid for a search for unanswered requests. For any other search it is refused.
    if not (found.trails or search.unanswered):
        raise Refusal(no_match(services.settings, services.clock, search, found).in_language(language))
    return Stories(
        stories=[await _story(services, one, language, with_text=True) for one in found.trails[:limit][::-1]],
        has_more=len(found.trails) > limit or None,
        searched_since=found.stopped_at and services.settings.iso(found.stopped_at.received_at),
    )


async def _story_named(services: Services, named: Event | Delivery, language: Language) -> Story:
    if isinstance(named, Event):
        return await _story(services, await trail_of(named), language)
    steps = _localised_steps(services, standalone_delivery_steps(named), language)
    return Story(key=named.uid, type="delivery", chat_id=named.address.chat, outcome=named.state, steps=steps)


async def _story(services: Services, trail: Trail, language: Language, *, with_text: bool = False) -> Story:
    event, state, sender = trail.event, event_state(trail), sender_of(trail.event)
    return Story(
        key=event.key,
        type=event.type,
        chat_id=event.chat_id,
        sender_id=sender,
        sender_name=(await names_of([sender])).get(sender or "") if with_text else None,
        text=clip(event_text(trail), EXCERPT_CHARACTERS) or None if with_text else None,
        outcome=event.outcome,
        reason=event.reason,
        state=state,
        state_in_words=STATE_LABELS[state].in_language(language),
        steps=_localised_steps(services, await story_of(services, trail), language),
    )


def _localised_steps(services: Services, steps: Sequence[Step], language: Language) -> list[StoryStep]:
    return [
        StoryStep(
            at=step.at and services.settings.iso(step.at),
            zone=step.at and utc_offset(services.settings.local(step.at)),
            kind=step.kind,
            text=step.text.in_language(language).strip(),
        )
        for step in steps
    ]
