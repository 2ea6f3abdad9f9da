"""Lists events with what became of each, and shows one with its story."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from pydantic import Field

from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import Language, LocalizedText, quoted
from core.operation import Arguments, Result
from handlers.admin.activity.deliveries import DeliveryRecord, delivery_records
from handlers.admin.activity.retries import why_cannot_retry
from handlers.admin.why.decision_steps import decision_in_words
from handlers.admin.why.delivery_steps import MAX_DELIVERIES
from handlers.admin.why.operation import SearchArguments, StoryStep, WhyArguments, why
from handlers.admin.why.search import SearchMatches, find
from handlers.admin.why.states import STATE_LABELS, EventState, event_state
from handlers.admin.why.story import summary_of
from handlers.admin.why.trail import Trail, event_text, sender_of, trail_of, trails_of
from handlers.base.directory import names_of
from handlers.base.names import resolve_filter
from handlers.base.paging import PAGE_SIZE, Paged, page_of
from handlers.base.services import Services
from scheduler.fires import FIRED
from storage.db import sql
from storage.db.database import Database
from storage.models import Delivery, Event, Outcome, Task
from storage.models.inbox import IS_DECIDED
from storage.models.outbox import IS_UNDELIVERED

DECIDED = [outcome for outcome in Outcome if outcome != Outcome.PENDING]
MAX_EVENT_TYPES = 200


async def stored_types() -> list[str]:
    """Lists the types of decided events. It skips from type to type in the index, since DISTINCT reads every event."""
    first = f"SELECT MIN(type) FROM event WHERE {IS_DECIDED}"
    found = await sql.report(
        f"WITH RECURSIVE leap(name) AS (SELECT ({first}) UNION ALL"
        f" SELECT ({first} AND type > leap.name) FROM leap WHERE name IS NOT NULL)"
        " SELECT name FROM leap WHERE name IS NOT NULL LIMIT ?",
        MAX_EVENT_TYPES,
    )
    return [name for (name,) in found]


async def newest_events(
    *,
    chat_id: str | None,
    types: Sequence[str],
    type: str | None,
    outcome: Outcome | None,
    before: int,
    count: int,
) -> list[Event]:
    """Returns the newest `count` events that match the filters. `types` is the result of `stored_types`."""
    parts = _parts(chat_id, types, type, outcome)
    if not parts:
        return []
    newest_of_each = " UNION ALL ".join(
        f"SELECT id FROM (SELECT id FROM {source} AND id < ? ORDER BY id DESC LIMIT ?) AS part"
        for source, _ in parts
    )
    found = await sql.report(
        f"SELECT * FROM event WHERE id IN ({newest_of_each} ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
        *(value for _, values in parts for value in (*values, before, count)),
        count,
    )
    return sql.as_models(Event, found)


def _parts(
    chat_id: str | None, types: Sequence[str], type: str | None, outcome: Outcome | None
) -> list[tuple[str, list[str]]]:
    """Returns SQL for index ranges, each ordered by id, that together hold exactly the matching events."""
    if not type and not (chat_id and outcome):
        index = "event_by_chat" if chat_id else "event_by_outcome" if outcome else None
        return [_part(index, "TRUE", chat_id=chat_id, outcome=outcome)]
    index = "event_by_chat_and_type" if chat_id else "event_by_type"
    outcomes = [one for one in DECIDED if outcome in (None, one)]
    parts = [
        _part(index, IS_DECIDED, chat_id=chat_id, type=one_type, outcome=one_outcome)
        for one_type, one_outcome in product([type] if type else types, outcomes)
    ]
    if outcome in (None, Outcome.PENDING):
        parts.append(_part("event_by_outcome", "outcome = 'pending'", chat_id=chat_id, type=type))
    return parts


def _part(index: str | None, condition: str, **columns: str | None) -> tuple[str, list[str]]:
    given = {name: value for name, value in columns.items() if value}
    source = f"event INDEXED BY {index}" if index else "event"
    return f"{source} WHERE " + " AND ".join([condition, *(f"{name} = ?" for name in given)]), [
        *given.values()
    ]


EXCERPT_CHARACTERS = 120
SHOWN_CHARACTERS = 20_000
MAX_CHATS = 500

NO_EVENT = LocalizedText(
    en="There is no event {key}: Activity lists those that there are.",
    zh="没有事件{key}，可在「动态」里查看全部事件。",
)


class EventFilter(Paged, SearchArguments):
    chat_id: str | None = Field(default=None, max_length=255)
    type: str | None = Field(default=None, max_length=255)
    outcome: Outcome | None = None
    lang: Language | None = None


class EventRecord(Result):
    key: str
    type: str
    received_at: str
    chat_id: str
    chat_name: str | None
    sender: str | None
    text: str | None
    """What a message said."""
    schedule_id: str | None
    outcome: str
    reason: str | None
    decision: str
    """In words."""
    state: EventState
    """What has become of it since its decision."""
    state_in_words: str
    summary: str | None
    """Why it is in that state, where one sentence says so."""
    can_retry: bool


class EventList(Result):
    events: list[EventRecord]
    next_cursor: str | None
    searched_since: str | None
    """Set if a search stopped here before its page was full. `next_cursor` goes on from there."""
    types: list[str]
    chats: dict[str, str]
    """With `types`, what there is to filter by: the chats that have a name."""
    schedules: dict[str, str]
    """The names of those that fired."""


class EventName(Arguments):
    key: str = Field(max_length=2000)
    """Whatever `why` takes."""
    lang: Language | None = None


class EventDetails(Result):
    event: EventRecord | None
    """None for a message of ours that answers none."""
    key: str
    has_other_matches: bool
    """`key` was taken as words, and this is only the latest message that holds them."""
    steps: list[StoryStep]
    cannot_retry: str | None
    """For an event that was set aside: why it cannot be handled again."""
    session_id: str | None
    task_id: str | None
    undelivered: list[DeliveryRecord]


async def event_list(services: Services, caller: Caller, arguments: EventFilter) -> EventList:
    """List events with what became of each, the newest first. Search them, or keep only the unanswered."""
    language, types = arguments.lang or services.settings.lang, await stored_types()
    arguments = arguments.model_copy(update={"chat_id": await resolve_filter(services, arguments.chat_id)})
    found = await _found(services.settings, services.clock, services.database, arguments, types)
    trails, next_cursor = page_of(found.trails, lambda trail: trail.event.id, PAGE_SIZE)
    known = await sql.report("SELECT id FROM chat_group UNION ALL SELECT id FROM chat LIMIT ?", MAX_CHATS)
    chats = [chat_id for (chat_id,) in known]
    names = await names_of(
        [*chats, *(name for one in trails for name in (one.event.chat_id, sender_of(one.event)))]
    )
    records = [_record(services, trail, names, language, EXCERPT_CHARACTERS) for trail in trails]
    fired = list({int(record.schedule_id) for record in records if record.schedule_id})
    schedules = await sql.report(f"SELECT id, name FROM schedule WHERE id IN ({sql.slots(fired)})", *fired)
    return EventList(
        events=records,
        schedules={str(number): name for number, name in schedules},
        next_cursor=str(found.stopped_at.id) if found.stopped_at else next_cursor,
        searched_since=found.stopped_at and services.settings.iso(found.stopped_at.received_at),
        types=types,
        chats=dict(sorted(((one, names[one]) for one in chats if one in names), key=lambda chat: chat[1])),
    )


async def _found(
    settings: Settings, clock: Clock, database: Database, arguments: EventFilter, types: Sequence[str]
) -> SearchMatches:
    chat_id, search = arguments.chat_id, await arguments.search(settings, clock)
    if search.is_given:
        columns = {"chat_id": chat_id, "type": arguments.type, "outcome": arguments.outcome}
        return await find(
            settings, database, replace(search, columns=columns, before=arguments.before), PAGE_SIZE + 1
        )
    events = await newest_events(
        chat_id=chat_id,
        types=types,
        type=arguments.type,
        outcome=arguments.outcome,
        before=arguments.before,
        count=PAGE_SIZE + 1,
    )
    return SearchMatches(await trails_of(events))


async def event_show(services: Services, caller: Caller, arguments: EventName) -> EventDetails:
    """Show an event with its story, its session, and whatever of its answer did not arrive."""
    language, connection = arguments.lang or services.settings.lang, services.database.read_connection
    if not arguments.key.strip():
        raise Refusal(NO_EVENT.format(key=quoted(arguments.key)))
    told = await why(services, caller, WhyArguments(message_id=arguments.key, lang=language, limit=1))
    (story,) = told.stories
    event = await Event.get_or_none(key=story.key, using_db=connection)
    trail = await trail_of(event) if event else None
    mail = trail.mail if trail else None
    task = mail and await Task.get_or_none(session_id=mail.session_id, using_db=connection)
    names = await names_of([story.chat_id, story.sender_id])
    obstacle = why_cannot_retry(event) if event and event.outcome == Outcome.FAILED else None
    uids = [delivery.uid for delivery in trail.deliveries] if trail else [story.key]
    undelivered = await sql.report(
        f"SELECT * FROM delivery WHERE uid IN ({sql.slots(uids)}) AND +{IS_UNDELIVERED} ORDER BY +id LIMIT ?",
        *(*uids, MAX_DELIVERIES),
    )
    return EventDetails(
        event=trail and _record(services, trail, names, language, SHOWN_CHARACTERS),
        key=story.key,
        has_other_matches=bool(told.has_more),
        steps=story.steps,
        cannot_retry=obstacle and obstacle.in_language(language),
        session_id=str(mail.session_id) if mail else None,
        task_id=task.id if task else None,
        undelivered=await delivery_records(services, sql.as_models(Delivery, undelivered), language),
    )


def _record(
    services: Services, trail: Trail, names: Mapping[str, str], language: Language, room: int
) -> EventRecord:
    event, text, state = trail.event, event_text(trail), event_state(trail)
    sender, summary = (
        sender_of(event),
        summary_of(services.clock, services.database, services.identity, trail),
    )
    return EventRecord(
        key=event.key,
        type=event.type,
        received_at=services.settings.iso(event.received_at),
        chat_id=event.chat_id,
        chat_name=names.get(event.chat_id),
        sender=sender and names.get(sender, sender),
        text=text[:room] + "…" * (len(text) > room) or None,
        schedule_id=str(event.payload.get("schedule_id", "")) or None if event.type == FIRED else None,
        outcome=event.outcome,
        reason=event.reason,
        decision=decision_in_words(services.clock, services.database, services.identity, event)
        .in_language(language)
        .strip(),
        state=state,
        state_in_words=STATE_LABELS[state].in_language(language),
        summary=summary and summary.in_language(language).strip(),
        can_retry=why_cannot_retry(event) is None,
    )
