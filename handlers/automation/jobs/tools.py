"""The tools for automation jobs."""

import asyncio
import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from cards.kit.text import clip
from core.caller import Caller
from core.config.settings import Settings
from core.errors import Refusal
from core.operation import Arguments, Result, Structured
from handlers.access.actors import Actor
from handlers.access.authority import partial_list_note
from handlers.access.targets import origin_of
from handlers.automation.job_binding import find, find_bindable_job
from handlers.automation.jobs import manager
from handlers.automation.jobs.manager import triggers_of
from handlers.automation.jobs.results import ended_topic
from handlers.automation.jobs.script import MAX_SCRIPT_CHARACTERS, validate_script
from handlers.automation.schedules.settings import Name
from handlers.base.paging import Paged, page_of
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Job, JobApproval, JobRun

AWAITS_OWNER = (
    "The owner has been sent the script on a card. Nothing runs until they approve; you can bind it now."
)


class JobRunRecord(Result):
    job_run_id: str
    trigger: str
    """`schedule 7`, `checkback 8`, `hook 2` or `test`."""
    status: str
    """`queued`, `running`, `succeeded`, `failed`, `timed_out`, `interrupted` or `cancelled`."""
    created_at: str
    version: int | None = None
    seconds: float | None = None
    error: str | None = None
    emitted: list[dict[str, Any]]
    """For a test, what it would have emitted."""
    state: dict[str, Any] | None = None
    """What a test would have kept."""
    log: str


class JobRecord(Result):
    automation_job_id: str
    name: str
    approval: str
    """`pending`, `approved` or `rejected`."""
    cancelled: bool
    version: int
    timeout_seconds: int
    chat_id: str
    created_at: str
    triggers: list[str]
    script: str | None = None
    state: dict[str, Any] | None = None
    runs: list[JobRunRecord] | None = None
    note: str | None = None


async def job_record(settings: Settings, job: Job) -> JobRecord:
    (record,) = await job_records(settings, [job])
    return record


async def job_records(settings: Settings, jobs: Sequence[Job]) -> list[JobRecord]:
    triggers = await triggers_of(jobs)
    return [_job_record(settings, job, triggers[job.id]) for job in jobs]


def _job_record(settings: Settings, job: Job, triggers: list[str]) -> JobRecord:
    return JobRecord(
        automation_job_id=str(job.id),
        name=job.name,
        approval=job.approval,
        cancelled=job.cancelled_at is not None,
        version=job.version,
        timeout_seconds=job.timeout_seconds,
        chat_id=job.origin.chat,
        created_at=settings.iso(job.created_at),
        triggers=triggers,
        note=AWAITS_OWNER if job.approval == JobApproval.PENDING and not job.cancelled_at else None,
    )


def job_run_record(settings: Settings, run: JobRun, *, longest_log: int | None = None) -> JobRunRecord:
    event, result = json.loads(run.given)["event"], json.loads(run.result or "{}")
    took = run.finished_at - run.started_at if run.started_at and run.finished_at else None
    return JobRunRecord(
        job_run_id=str(run.id),
        trigger="test" if run.is_test else f"{event['source']} {event['id']}",
        status=run.status,
        created_at=settings.iso(run.created_at),
        version=run.version,
        seconds=None if took is None else round(took.total_seconds(), 2),
        error=run.error,
        emitted=result.get("events", []),
        state=result.get("state") if run.is_test else None,
        # Cut from the start, since a traceback is at the end.
        log=clip(run.log[::-1], longest_log)[::-1] if longest_log else run.log,
    )


Script = Annotated[str, StringConstraints(min_length=1, max_length=MAX_SCRIPT_CHARACTERS)]
Seconds = Annotated[int, Field(ge=1, le=900)]

PAGE_SIZE = 20
MAX_LISTED_LOG_CHARACTERS = 1000
TEST_STARTS_WITHIN_SECONDS = 15


class CreateArguments(Arguments):
    name: Name
    script: Script
    """Python that defines `run(event, state, emit)`, using the standard library. `event` has `source`, `id`,
    `name`, `at` and a hook's `payload`. Changes to the dict `state` are kept. `emit(name, payload)` wakes this
    conversation; without it the run is silent. What it prints is logged."""
    timeout_seconds: Seconds = 60
    reply_to: str | None = None
    """The message that asked for it, whose conversation it wakes. By default, your current one."""
    chat_id: str | None = None


class JobName(Arguments):
    automation_job_id: str


class UpdateArguments(JobName):
    script: Script | None = None
    timeout_seconds: Seconds | None = None


class TestArguments(JobName):
    payload: Structured[dict[str, Any] | list[Any]] | None = None
    """As a hook would bring it."""
    state: Structured[dict[str, Any]] | None = None
    """In place of the job's own."""


class GetArguments(JobName):
    runs: int = Field(default=5, ge=0, le=200)
    """How many of the latest to include."""
    job_run_id: str | None = Field(default=None, pattern=r"^\d{1,17}$")
    """Only this run, with its whole log."""


class JobPage(Result):
    jobs: list[JobRecord]
    has_more: bool
    next_cursor: str | None
    note: str | None = None


async def automation_job_create(services: Services, caller: Caller, arguments: CreateArguments) -> JobRecord:
    """Have a script do a mechanical check, and wake you only when there is something to judge.

    It runs once the owner has approved it. Bind a schedule, checkback or hook to it with `automation_job_id`.
    """
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    origin = await origin_of(services, caller, reply_to=arguments.reply_to, chat_id=arguments.chat_id)
    script = await asyncio.to_thread(validate_script, arguments.script)

    async def create(tx: Transaction) -> str:
        job = await manager.create(
            tx,
            services,
            actor,
            origin,
            name=arguments.name,
            script=script,
            timeout_seconds=arguments.timeout_seconds,
        )
        return str(job.id)

    return await _read_back(services, await services.database.write_once(caller.key, create))


async def automation_job_update(services: Services, caller: Caller, arguments: UpdateArguments) -> JobRecord:
    """Change a job's script or time limit, or ask the owner again. Its runs wait until the owner approves."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    script = arguments.script and await asyncio.to_thread(validate_script, arguments.script)

    async def update(tx: Transaction) -> str:
        job = await find_bindable_job(actor, arguments.automation_job_id)
        seconds = arguments.timeout_seconds or job.timeout_seconds
        await manager.update(
            tx, services, job, actor.by, script=script or job.script, timeout_seconds=seconds
        )
        return str(job.id)

    return await _read_back(services, await services.database.write_once(caller.key, update))


async def automation_job_test(services: Services, caller: Caller, arguments: TestArguments) -> JobRunRecord:
    """Run an approved script once, and see what it would emit. It emits nothing and keeps no state.

    Whatever else the script does is real. If it is still running, automation_job_get has the result later.
    """
    actor, database = await Actor.calling(services.sessions, services.identity, caller), services.database
    seconds = (await find(actor, arguments.automation_job_id)).timeout_seconds + TEST_STARTS_WITHIN_SECONDS

    async def start(tx: Transaction) -> str:
        job = await find_bindable_job(actor, arguments.automation_job_id)
        return str(
            (
                await manager.start_test(
                    tx,
                    services.settings,
                    services.clock,
                    job,
                    payload=arguments.payload,
                    state=arguments.state,
                )
            ).id
        )

    run_id = int(await database.write_once(caller.key, start))
    ended = JobRun.filter(id=run_id, finished_at__isnull=False)
    await database.wait_for(ended_topic(run_id), ended.first, caller.deadline(services.clock.after(seconds)))
    return job_run_record(services.settings, await JobRun.get(id=run_id))


async def automation_job_get(services: Services, caller: Caller, arguments: GetArguments) -> JobRecord:
    """Read a job back: its approval, script, state and triggers, and its latest runs with their logs."""
    job = await find(
        await Actor.calling(services.sessions, services.identity, caller), arguments.automation_job_id
    )
    latest = JobRun.filter(job_id=job.id).using_db(services.database.read_connection).order_by("-id")
    if not arguments.job_run_id:
        found = await latest.limit(arguments.runs) if arguments.runs else []
        runs = [
            job_run_record(services.settings, run, longest_log=MAX_LISTED_LOG_CHARACTERS) for run in found
        ]
    elif run := await latest.filter(id=int(arguments.job_run_id)).first():
        runs = [job_run_record(services.settings, run)]
    else:
        raise Refusal(f"`job_run_id` names no run of job {job.id}: leave it out to see the latest.")
    whole = {"script": job.script, "state": json.loads(job.state), "runs": runs}
    return (await job_record(services.settings, job)).model_copy(update=whole)


async def automation_job_list(services: Services, caller: Caller, arguments: Paged) -> JobPage:
    """List automation jobs, the newest first."""
    jobs = manager.visible_to(await Actor.calling(services.sessions, services.identity, caller)).using_db(
        services.database.read_connection
    )
    rest = jobs.filter(id__lt=int(arguments.cursor)) if arguments.cursor else jobs
    found = await rest.order_by("-id").limit(PAGE_SIZE + 1)
    page, next_cursor = page_of(found, lambda job: job.id, PAGE_SIZE)
    return JobPage(
        jobs=await job_records(services.settings, page),
        has_more=next_cursor is not None,
        next_cursor=next_cursor,
        note=partial_list_note(caller),
    )


async def automation_job_cancel(services: Services, caller: Caller, arguments: JobName) -> JobRecord:
    """Cancel a job for good, and stop its script. First remove the schedules, checkbacks and hooks bound to it."""
    actor = await Actor.calling(services.sessions, services.identity, caller)

    async def cancel(tx: Transaction) -> str:
        job = await find(actor, arguments.automation_job_id)
        await manager.cancel(tx, services, job, actor.by)
        return str(job.id)

    return await _read_back(services, await services.database.write_once(caller.key, cancel))


async def _read_back(services: Services, job_id: str) -> JobRecord:
    return await job_record(services.settings, await Job.get(id=int(job_id)))
