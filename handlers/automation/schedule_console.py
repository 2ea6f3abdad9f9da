"""The operations behind the console's schedule pages: the list, the history and the form."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from cards.automation.schedule import describe_action, describe_gate, describe_gate_check
from cards.automation.schedule_form import ScheduleForm
from core.caller import Caller
from core.errors import Refusal
from core.language import LocalizedText
from core.operation import Arguments, Result
from core.zones import parse_zone
from handlers.access.actors import Actor
from handlers.automation.gates.settings import offered_queries
from handlers.automation.gates.state import gate_view, last_check
from handlers.automation.jobs.manager import selectable_jobs
from handlers.automation.schedule_form import form_of, settings_from, timing_from
from handlers.automation.schedule_menu.pages import state_of
from handlers.automation.schedules import manager, tools
from handlers.automation.schedules.actions import record_with_execution
from handlers.automation.schedules.draft import blame_argument, parse_timing
from handlers.automation.schedules.pagination import page_of_schedules
from handlers.automation.schedules.records import (
    RUNS_SHOWN,
    RunRecord,
    ScheduleRecord,
    in_zone,
    latest_runs,
    run_records,
)
from handlers.automation.schedules.settings import CHECKBACK, NOTICES, ORIGIN, REMINDER, SchedulePlan
from handlers.automation.schedules.tools import PAGE_SIZE, ScheduleName
from handlers.base.directory import names_of
from handlers.base.paging import Paged
from handlers.base.services import Services
from handlers.delivery.connection_sender import label_of
from scheduler.fires import rule_of
from scheduler.rules import caveat, first_run, next_runs
from scheduler.workdays import Workdays
from storage.db import sql
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.models import Chat, Run, Schedule

GONE = LocalizedText(
    en="There is no schedule {id}. It may have been deleted.", zh="没有定时任务 {id}，它可能已被删除。"
)


class NoSuchSchedule(Refusal):
    pass


class ScheduleRow(Result):
    schedule_id: str
    name: str
    state: str
    can_be_edited: bool
    paused_because: str | None
    rule: LocalizedText
    doing: LocalizedText
    timezone: str
    next_run_at: str | None
    runs: list[RunRecord]


class ScheduleList(Result):
    schedules: list[ScheduleRow]
    next_cursor: str | None


class HistoryArguments(ScheduleName):
    cursor: str | None = Field(default=None, pattern=r"^\d{1,17}$")


class ScheduleHistory(Result):
    schedule: ScheduleRow
    record: ScheduleRecord
    warning: LocalizedText | None
    gate: LocalizedText | None
    last_check: LocalizedText | None
    next_cursor: str | None


class ChatIds(Arguments):
    ids: list[str] = Field(max_length=1000)


class ChatNames(Result):
    names: dict[str, str]


async def schedule_board(services: Services, caller: Caller, arguments: Paged) -> ScheduleList:
    """List schedules, the newest first and spent reminders last, each with its last run."""
    connection = services.database.read_connection
    schedules = manager.visible_to(await Actor.calling(services.sessions, services.identity, caller)).exclude(
        type=CHECKBACK
    )
    page, next_cursor = await page_of_schedules(schedules.using_db(connection), arguments.cursor, PAGE_SIZE)
    runs = await run_records(page, await _last_runs(page), on=connection)
    rows = [
        _row(services.workdays, one, [run for run in runs if run.schedule_id == str(one.id)]) for one in page
    ]
    return ScheduleList(schedules=rows, next_cursor=next_cursor)


async def schedule_history(
    services: Services, caller: Caller, arguments: HistoryArguments
) -> ScheduleHistory:
    """A schedule with a page of its runs, the newest first."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    schedule = await find_schedule(actor, arguments.schedule_id)
    runs = await latest_runs(services.database, schedule, PAGE_SIZE + 1, before=int(arguments.cursor or 0))
    gate = SchedulePlan.of(schedule).gate
    return ScheduleHistory(
        schedule=_row(services.workdays, schedule, runs[:PAGE_SIZE]),
        record=await record_with_execution(services, actor, schedule),
        warning=caveat(rule_of(schedule, services.workdays), services.clock.now()),
        gate=describe_gate(gate_view(gate)) if gate else None,
        last_check=describe_gate_check(await last_check(schedule)) if gate else None,
        next_cursor=runs[PAGE_SIZE - 1].run_id if runs[PAGE_SIZE:] else None,
    )


async def chat_names(services: Services, caller: Caller, arguments: ChatIds) -> ChatNames:
    """Tell what chats and people are called. An id whose name we have not learned is left out."""
    return ChatNames(names=await names_of(arguments.ids))


async def find_schedule(actor: Actor, schedule_id: str) -> Schedule:
    """Like `manager.find`, but its refusal is worded for a person who followed a link."""
    try:
        return await manager.find(actor, schedule_id)
    except StorageUnavailable:
        raise
    except Refusal:
        raise NoSuchSchedule(GONE.format(id=schedule_id[:20])) from None


async def _last_runs(schedules: Sequence[Schedule]) -> list[Run]:
    """Each schedule's last run. The subquery reads one index entry for each, where GROUP BY would read them all."""
    ids = [schedule.id for schedule in schedules]
    found = await sql.report(
        "SELECT * FROM run WHERE id IN (SELECT (SELECT id FROM run WHERE schedule_id = schedule.id"
        f" ORDER BY id DESC LIMIT 1) FROM schedule WHERE id IN ({sql.slots(ids)}))",
        *ids,
    )
    return sql.as_models(Run, found)


def _row(workdays: Workdays, schedule: Schedule, runs: list[RunRecord]) -> ScheduleRow:
    task = SchedulePlan.of(schedule).task
    return ScheduleRow(
        schedule_id=str(schedule.id),
        name=schedule.name,
        state=state_of(schedule),
        can_be_edited=schedule.type != CHECKBACK,
        paused_because=schedule.paused_because,
        rule=rule_of(schedule, workdays).describe(),
        doing=describe_action(schedule.type, task.agent if task else None),
        timezone=schedule.timezone,
        next_run_at=schedule.next_run_at and in_zone(schedule.next_run_at, schedule),
        runs=runs,
    )


MAX_OPTIONS = 200

A_TASK = LocalizedText(en="A fresh task each time", zh="每次新建任务")
ITS_TOPIC = LocalizedText(en="{chat} › its topic", zh="{chat} › 所在话题")
ITS_COMMENT = LocalizedText(en="Its comment on a document", zh="所在的文档评论")


class FormTarget(Arguments):
    schedule_id: str | None = None


class SaveArguments(FormTarget):
    version: int | None = None
    form: dict[str, Any]
    """Fields as `schedule_form` names them. One that is left out stays as it is, and a blank one is cleared."""


class RuleArguments(FormTarget):
    spec: str
    timezone: str | None = None
    anchor_at: str | None = None
    form: dict[str, Any] | None = None
    """Other fields, as for `schedule_save`."""


class FormOptions(Result):
    form: ScheduleForm
    version: int | None
    actions: dict[str, LocalizedText]
    experts: dict[str, str]
    chats: dict[str, str | LocalizedText]
    jobs: dict[str, str]
    connections: dict[str, LocalizedText]
    queries: dict[str, str]
    last_check: LocalizedText | None


class RulePreview(Result):
    rule: LocalizedText
    timezone: str
    next_runs: list[str]
    warning: LocalizedText | None


async def schedule_form(services: Services, caller: Caller, arguments: FormTarget) -> FormOptions:
    """What a schedule's form starts with, and what it offers."""
    actor, settings = await Actor.calling(services.sessions, services.identity, caller), services.settings
    old = await find_schedule(actor, arguments.schedule_id) if arguments.schedule_id else None
    form, gate = (
        form_of(services.settings, services.workdays, old),
        SchedulePlan.of(old).gate if old else None,
    )
    kinds = [REMINDER] if old and old.type == REMINDER else ["subtask", "session-prompt", "message", "job"]
    jobs = await selectable_jobs(actor, most=MAX_OPTIONS)
    connections = [
        name for name in (*settings.connections, *form.connections) if name not in (ORIGIN, NOTICES)
    ]
    return FormOptions(
        form=form,
        version=old.version if old else None,
        actions={kind: A_TASK if kind == "subtask" else describe_action(kind, None) for kind in kinds},
        experts=_with_own({name: name for name in settings.experts}, form.agent, form.own_agent),
        chats=await _chats(services.database, form, old),
        jobs=_with_own({str(job.id): job.name for job in jobs}, form.automation_job_id),
        connections={name: label_of(settings, name) for name in connections},
        queries={name: name for name in offered_queries(settings, actor.creator, gate)},
        last_check=describe_gate_check(await last_check(old)) if old and gate else None,
    )


async def schedule_preview(services: Services, caller: Caller, arguments: RuleArguments) -> RulePreview:
    """Tell how a time rule is read, and when it would run: for a new schedule, or after an edit."""
    actor, now = await Actor.calling(services.sessions, services.identity, caller), services.clock.now()
    old = await find_schedule(actor, arguments.schedule_id) if arguments.schedule_id else None
    typed = {"rule": arguments.spec, "zone": arguments.timezone, "anchor_at": arguments.anchor_at}
    form = form_of(services.settings, services.workdays, old).with_entries(
        (arguments.form or {}) | {name: value for name, value in typed.items() if value}
    )
    with blame_argument("timezone"):
        zone = parse_zone(form.zone or services.settings.timezone)
    rule, _ = parse_timing(
        services.clock,
        services.workdays,
        timing_from(services.settings, services.clock, services.workdays, form, old),
        zone,
        old,
    )
    first = first_run(rule, now)
    times = [moment.isoformat() for moment in (first, *next_runs(rule, first, RUNS_SHOWN - 1))]
    return RulePreview(rule=rule.describe(), timezone=zone.key, next_runs=times, warning=caveat(rule, now))


async def schedule_save(services: Services, caller: Caller, arguments: SaveArguments) -> ScheduleRecord:
    """Create a schedule from a form, or change one that is still at `version`."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    old = await find_schedule(actor, arguments.schedule_id) if arguments.schedule_id else None
    given = settings_from(
        services.settings,
        services.clock,
        services.workdays,
        form_of(services.settings, services.workdays, old).with_entries(arguments.form),
        old,
    )
    if not old:
        return await tools.create_from(services, caller, given)
    named = tools.ScheduleName(schedule_id=str(old.id))
    version = old.version if arguments.version is None else arguments.version
    return await tools.update_as_of(services, caller, named, given, version)


async def _chats(
    database: Database, form: ScheduleForm, old: Schedule | None
) -> dict[str, str | LocalizedText]:
    """The chats that the form offers, the schedule's own first. Its topic is a separate option from its group."""
    known = await Chat.all().using_db(database.read_connection).order_by("id").limit(MAX_OPTIONS)
    own = [old.origin.chat] if old and old.origin.traits.is_chat else []
    ids = [*own, *(chat.id for chat in known)]
    names = await names_of(ids)
    chats: dict[str, str | LocalizedText] = {chat: names.get(chat, chat) for chat in ids}
    if not old or form.chat_id in chats:
        return chats
    return {form.chat_id: ITS_TOPIC.format(chat=chats[own[0]]) if own else ITS_COMMENT, **chats}


def _with_own(offered: dict[str, str], *own: str) -> dict[str, str]:
    """Adds the schedule's current values to the options, even if they are gone, or saving would change them."""
    return {one: one for one in own if one and one not in offered} | offered
