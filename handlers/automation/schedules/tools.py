"""The `schedule_*` tools, which manage schedules in general."""

import asyncio
from collections.abc import Awaitable, Callable

from pydantic import Field

from core.caller import Caller
from core.errors import Refusal
from core.operation import Arguments, Result
from core.run_status import Firing
from handlers.access.actors import Actor
from handlers.access.authority import partial_list_note
from handlers.automation.gates.state import check_record
from handlers.automation.schedules import manager
from handlers.automation.schedules.actions import record_with_execution
from handlers.automation.schedules.draft import build_draft
from handlers.automation.schedules.fires import run_topic
from handlers.automation.schedules.lookups import resolve_ids
from handlers.automation.schedules.pagination import page_of_schedules
from handlers.automation.schedules.records import (
    RunRecord,
    ScheduleRecord,
    announce_schedule,
    latest_runs,
    run_record,
    schedule_record,
)
from handlers.automation.schedules.settings import CHECKBACK, ScheduleSettings
from handlers.base.audit import ChangedBy
from handlers.base.identity import Identity
from handlers.base.paging import Paged
from handlers.base.services import Services
from sessions.hub import Sessions
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Run, Schedule

PAGE_SIZE = 20
TRIGGER_WAIT_SECONDS = 5


class CreateArguments(ScheduleSettings):
    spec: str = Field(description=ScheduleSettings.model_fields["spec"].description)


class ScheduleName(Arguments):
    schedule_id: str


class GetArguments(ScheduleName):
    include_runs: bool = False
    runs: int = Field(default=20, ge=1, le=200)
    """How many of the latest to include."""


class UpdateArguments(ScheduleName, ScheduleSettings):
    pass


class EnableArguments(ScheduleName):
    enabled: bool


class ScheduleDetails(Result):
    schedule: ScheduleRecord
    runs: list[RunRecord] | None = None


class SchedulePage(Result):
    schedules: list[ScheduleRecord]
    total_count: int
    has_more: bool
    next_cursor: str | None
    note: str | None = None


class Deleted(Result):
    deleted: bool
    schedule_id: str
    note: str


async def schedule_create(services: Services, caller: Caller, arguments: CreateArguments) -> ScheduleRecord:
    """Schedule work that runs unattended, once or repeatedly, such as a daily report.

    Only to remind someone, use feishu_schedule_create. For one later look from this conversation, checkback_create.
    larkwatch shows the id and next runs in the chat, and posts each result.
    Check `description`, `next_runs` and `execution` in the result. Do not create it twice to see whether it exists.
    """
    return await create_from(services, caller, arguments)


async def create_from(services: Services, caller: Caller, arguments: ScheduleSettings) -> ScheduleRecord:
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    places = await resolve_ids(services, caller, arguments)
    drafted = await asyncio.to_thread(build_draft, services, actor, arguments, places)

    async def create(tx: Transaction) -> str:
        schedule = await manager.create(tx, services, actor, drafted)
        await announce_schedule(tx, services.clock, services.messenger, services.workdays, schedule)
        return str(schedule.id)

    schedule = await Schedule.get(id=await services.database.write_once(caller.key, create))
    return await record_with_execution(services, actor, schedule)


async def schedule_get(services: Services, caller: Caller, arguments: GetArguments) -> ScheduleDetails:
    """Read a schedule back, and with `include_runs` how its latest runs fired, ended and were delivered."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    schedule = await manager.find(actor, arguments.schedule_id)
    runs = await latest_runs(services.database, schedule, arguments.runs) if arguments.include_runs else None
    more = {"runs": runs, "last_check": await check_record(schedule, services.settings.lang)}
    record = await record_with_execution(services, actor, schedule)
    return ScheduleDetails(schedule=record.model_copy(update=more), runs=runs)


async def schedule_list(services: Services, caller: Caller, arguments: Paged) -> SchedulePage:
    """List scheduled work and reminders, paused or spent ones too, but no checkbacks or calendar events.

    The newest come first, and spent reminders last. While `has_more`, there are others than these.
    """
    actor = await Actor.calling(services.sessions, services.identity, caller)
    schedules = manager.visible_to(actor).exclude(type=CHECKBACK).using_db(services.database.read_connection)
    page, next_cursor = await page_of_schedules(schedules, arguments.cursor, PAGE_SIZE)
    return SchedulePage(
        schedules=[
            schedule_record(services.settings, services.clock, services.workdays, schedule)
            for schedule in page
        ],
        total_count=await schedules.count(),
        has_more=next_cursor is not None,
        next_cursor=next_cursor,
        note=partial_list_note(caller),
    )


async def schedule_update(services: Services, caller: Caller, arguments: UpdateArguments) -> ScheduleRecord:
    """Change a schedule. What you leave out stays as it is."""
    return await update_as_of(services, caller, arguments, arguments, None)


async def update_as_of(
    services: Services, caller: Caller, named: ScheduleName, arguments: ScheduleSettings, version: int | None
) -> ScheduleRecord:
    """Updates a schedule. If `version` is given, from when a form was opened, it refuses if that has changed."""
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    old = await manager.find(actor, named.schedule_id)
    places = await resolve_ids(services, caller, arguments, old)
    drafted = await asyncio.to_thread(build_draft, services, actor, arguments, places, old)

    async def update(tx: Transaction, schedule: Schedule) -> None:
        if schedule.version != old.version or version not in (None, old.version):
            raise Refusal("Someone else has just changed it: read it back, and try again.")
        await manager.update(tx, services, schedule, drafted, actor.by)

    return await record_with_execution(
        services,
        actor,
        await _change(services.database, services.sessions, services.identity, caller, named, update),
    )


async def schedule_set_enabled(
    services: Services, caller: Caller, arguments: EnableArguments
) -> ScheduleRecord:
    """Pause or resume a schedule. Pausing cancels nothing that is running; resuming makes up for nothing."""
    actor = await Actor.calling(services.sessions, services.identity, caller)

    async def set_enabled(tx: Transaction, found: Schedule) -> None:
        if arguments.enabled and not found.enabled:
            actor.check_may_trigger(found)
        await manager.set_enabled(
            tx, services.clock, services.workdays, found, actor.by, enabled=arguments.enabled
        )

    schedule = await _change(
        services.database, services.sessions, services.identity, caller, arguments, set_enabled
    )
    return schedule_record(
        services.settings,
        services.clock,
        services.workdays,
        schedule,
        note=None if arguments.enabled else await running_note(schedule),
    )


async def schedule_delete(services: Services, caller: Caller, arguments: ScheduleName) -> Deleted:
    """Delete a schedule. That cancels nothing that is running."""
    schedule = await _change(
        services.database,
        services.sessions,
        services.identity,
        caller,
        arguments,
        lambda tx, found: manager.delete(tx, services.clock, services.sessions, found, ChangedBy.of(caller)),
    )
    return Deleted(deleted=True, schedule_id=str(schedule.id), note=await running_note(schedule))


async def schedule_trigger(services: Services, caller: Caller, arguments: ScheduleName) -> RunRecord:
    """Run a schedule once now, without changing it. The result goes to its targets as usual."""
    actor = await Actor.calling(services.sessions, services.identity, caller)

    async def trigger(tx: Transaction) -> str:
        schedule = await manager.find(actor, arguments.schedule_id)
        actor.check_may_trigger(schedule)
        return str((await manager.run_now(tx, services.clock, services.inbox, schedule)).id)

    run_id = int(await services.database.write_once(caller.key, trigger))
    fired = Run.filter(id=run_id).exclude(status=Firing.QUEUE)
    await services.database.wait_for(
        run_topic(run_id), fired.first, caller.deadline(services.clock.after(TRIGGER_WAIT_SECONDS))
    )
    run = await Run.get(id=run_id)
    return await run_record(await Schedule.get(id=run.schedule_id), run)


async def running_note(schedule: Schedule) -> str:
    names = [
        f"task {run.task_id}" if run.task_id else f"run {run.id}"
        for run in await manager.still_running(schedule)
    ]
    return (
        f"This cancels nothing. Still running: {', '.join(names)}."
        if names
        else "This cancels nothing, and no run is going."
    )


async def _change(
    database: Database,
    sessions: Sessions,
    identity: Identity,
    caller: Caller,
    named: ScheduleName,
    change: Callable[[Transaction, Schedule], Awaitable[None]],
) -> Schedule:
    actor = await Actor.calling(sessions, identity, caller)

    async def write(tx: Transaction) -> str:
        schedule = await manager.find(actor, named.schedule_id)
        await change(tx, schedule)
        return str(schedule.id)

    return await Schedule.get(id=await database.write_once(caller.key, write))
