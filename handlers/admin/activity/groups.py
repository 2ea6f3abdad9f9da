"""The groups under watch, with their settings and incidents."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from core.caller import Caller
from core.config.groups import WatchSettings
from core.config.settings import Settings
from core.errors import Refusal
from core.language import Language, LocalizedText, quoted
from core.operation import Arguments, Result
from handlers.access.group_changes import current_pause
from handlers.access.group_settings import conversation_mode, resolve_watch_expert, watch_settings
from handlers.admin.why.states import STATE_LABELS, EventState, event_state
from handlers.admin.why.story import summary_of
from handlers.admin.why.trail import Trail, trails_of
from handlers.base.directory import names_of
from handlers.base.names import resolve_filter
from handlers.base.paging import PAGE_SIZE, Paged, page_of
from handlers.base.services import Services
from handlers.group_watch.alerts.failures import recent_failures
from handlers.group_watch.polling.reports import estimate_polling
from storage.db import sql
from storage.fields import from_microseconds
from storage.models import Alert, Event, Group

NO_GROUP = LocalizedText(
    en="The group {id} has never been watched or set up: send `@bot /watch on` there to start.",
    zh="群{id}没有开启过值守，也没有单独的设置：在群里发送「@机器人 开启群值守」即可开启。",
)
WITH_COUNTS = (
    "SELECT *,"
    " (SELECT COUNT(*) FROM alert WHERE state = 'queued' AND chat_id = chat_group.id) AS queued,"
    " (SELECT COUNT(*) FROM alert WHERE state = 'held' AND chat_id = chat_group.id) AS held,"
    " (SELECT written_at FROM alert WHERE chat_id = chat_group.id ORDER BY alert.id DESC LIMIT 1) AS latest"
    " FROM chat_group"
)


class InLanguage(Arguments):
    lang: Language | None = None


class GroupName(Paged, InLanguage):
    chat_id: str = Field(max_length=255)


class GroupRecord(Result):
    chat_id: str
    name: str
    state: Literal["watching", "paused", "disabled", "off"]
    """`paused` with every watch, `disabled` in its own settings, or `off`: not enrolled."""
    watched_since: str | None
    collaboration: bool
    expert: str | None
    model: str | None
    problem: str | None
    """Why its watch cannot start work."""
    queued: int
    held: int
    failed: int
    """Investigations that went wrong in the last 24 hours, and have not been run again."""
    last_incident_at: str | None


class GroupList(Result):
    groups: list[GroupRecord]


class AlertRecord(Result):
    message_id: str
    title: str
    state: str
    """Whether it has left the queue."""
    result: EventState
    """What has become of it."""
    result_in_words: str
    summary: str | None
    severity: str | None
    count: int
    first_at: str
    last_at: str
    recovered_at: str | None
    session_id: str | None


class GroupDetails(GroupRecord):
    conversation: str
    watch: WatchSettings
    responders: list[str]
    """By name, where we know it."""
    outlook: str | None
    """How soon its alerts are seen."""
    incidents: list[AlertRecord]
    next_cursor: str | None


async def group_list(services: Services, caller: Caller, arguments: InLanguage) -> GroupList:
    """List the groups that are watched, and after them those that only have settings of their own."""
    rows = await sql.report(f"{WITH_COUNTS} ORDER BY watched_since IS NULL, name, id")
    is_paused, failures = (await current_pause()).is_on, await recent_failures(services.clock.now())
    return GroupList(
        groups=[
            _record(services.settings, group, row, failures, arguments.lang, is_paused=is_paused)
            for group, row in zip(sql.as_models(Group, rows), rows, strict=True)
        ]
    )


async def group_show(services: Services, caller: Caller, arguments: GroupName) -> GroupDetails:
    """Show a group's settings and its incidents, the newest first."""
    chat_id = await resolve_filter(services, arguments.chat_id)
    if not (rows := await sql.report(f"{WITH_COUNTS} WHERE id = ?", chat_id or "")):
        raise Refusal(NO_GROUP.format(id=quoted(arguments.chat_id)))
    (group,), settings = sql.as_models(Group, rows), services.settings
    is_paused, failures = (await current_pause()).is_on, await recent_failures(services.clock.now())
    record = _record(services.settings, group, rows[0], failures, arguments.lang, is_paused=is_paused)
    found = await sql.report(
        "SELECT id, event_id FROM alert WHERE chat_id = ? AND id < ? ORDER BY id DESC LIMIT ?",
        *(group.id, arguments.before, PAGE_SIZE + 1),
    )
    page, next_cursor = page_of(found, lambda row: row["id"])
    events = Event.filter(id__in=[row["event_id"] for row in page]).using_db(
        services.database.read_connection
    )
    trails = {trail.event.id: trail for trail in await trails_of(await events)}
    watch = watch_settings(settings, group)
    names = await names_of(watch.responders)
    seen = (
        (await estimate_polling(services.settings, services.clock, services.usage, group)).words()
        if record.state == "watching"
        else None
    )
    return GroupDetails(
        **dict(record),
        conversation=conversation_mode(settings, group),
        watch=watch,
        responders=[names.get(one, one) for one in watch.responders],
        outlook=seen and seen.in_language(arguments.lang or settings.lang),
        incidents=[
            _alert_record(services, trail, trail.alert, arguments.lang or settings.lang)
            for row in page
            if (trail := trails.get(row["event_id"])) and trail.alert
        ],
        next_cursor=next_cursor,
    )


def _record(
    settings: Settings,
    group: Group,
    counts: Mapping[str, int],
    failures: Mapping[str, int],
    language: Language | None,
    *,
    is_paused: bool,
) -> GroupRecord:
    worker, problem = None, None
    try:
        worker = resolve_watch_expert(settings, group)
    except Refusal as refusal:
        problem = refusal.phrase.in_language(language or settings.lang)
    is_enabled = watch_settings(settings, group).enabled
    return GroupRecord(
        chat_id=group.id,
        name=group.name or group.id,
        state="off"
        if not group.watched_since
        else "disabled"
        if not is_enabled
        else "paused"
        if is_paused
        else "watching",
        watched_since=group.watched_since and settings.iso(group.watched_since),
        collaboration=group.collaboration,
        expert=worker and worker.expert,
        model=worker and worker.profile.model,
        problem=problem,
        queued=counts["queued"],
        held=counts["held"],
        failed=failures.get(group.id, 0),
        last_incident_at=settings.iso(from_microseconds(counts["latest"])) if counts["latest"] else None,
    )


def _alert_record(services: Services, trail: Trail, alert: Alert, language: Language) -> AlertRecord:
    result, summary = (
        event_state(trail),
        summary_of(services.clock, services.database, services.identity, trail),
    )
    return AlertRecord(
        message_id=alert.message_id,
        title=alert.title,
        state=alert.state,
        result=result,
        result_in_words=STATE_LABELS[result].in_language(language),
        summary=summary and summary.in_language(language).strip(),
        severity=alert.severity,
        count=alert.count,
        first_at=services.settings.iso(alert.written_at),
        last_at=services.settings.iso(alert.last_at),
        recovered_at=alert.recovered_at and services.settings.iso(alert.recovered_at),
        session_id=str(trail.mail.session_id) if trail.mail else None,
    )
