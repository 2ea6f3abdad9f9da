"""Claims queued runs and carries them out: one at a time for each job, and a few jobs side by side."""

import asyncio
import json
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.automation.jobs.process import ScriptOutcome, ScriptProcess, confinement_of, runs_folder
from handlers.automation.jobs.results import end_job_run
from handlers.base.identity import Identity
from handlers.base.services import Services
from sessions.confinement.files import remove_folder
from sessions.runtimes.processes import end_orphans
from storage.db.database import Database
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction, bind
from storage.models import Job, JobApproval, JobRun, JobRunStatus, Run, Schedule
from storage.repositories import job_run_rows, run_rows
from storage.repositories.job_run_rows import JOB_RUNS

MAX_CONCURRENT_JOBS = 4
LOG_SAVED_AFTER_SECONDS = 1
CLAIM_MARGIN = timedelta(minutes=2)

INTERRUPTED = ScriptOutcome(
    JobRunStatus.INTERRUPTED,
    LocalizedText(
        en="larkwatch stopped while the script ran. It may be partly done; it emitted nothing, and is not run again.",
        zh="脚本运行途中 larkwatch 停止了。它可能只完成了一部分，没有发出事件，也不会自动重跑。",
    ),
)
JOB_CANCELLED = ScriptOutcome(
    JobRunStatus.CANCELLED, LocalizedText(en="The job was cancelled.", zh="自动化任务已取消。")
)
SCHEDULE_ENDED = ScriptOutcome(
    JobRunStatus.CANCELLED,
    LocalizedText(
        en="Its schedule was paused or deleted while it waited.", zh="排队期间，定时任务被暂停或删除了。"
    ),
)
TIMED_OUT = LocalizedText(
    en="The script was still running after {seconds} s, and was stopped.",
    zh="脚本运行超过 {seconds} 秒，已被终止。",
)
NOT_ALLOWED = LocalizedText(en="The script was not run: {cause}.", zh="脚本没有运行：{cause}。")


# Signalled when a job is cancelled or its creator loses access. `_wait_for_stop`, below, then stops the script.
def cancelled_topic(job_id: int) -> str:
    return f"cancelling of job {job_id}"


async def run_jobs(services: Services) -> None:
    await _clear_leftovers(services.home, services.database)
    await services.identity.known.wait()
    lanes = Lanes(services.database, JOB_RUNS, width=MAX_CONCURRENT_JOBS)
    try:
        await services.database.run_worker(JOB_RUNS, partial(_start_ready_jobs, services, lanes))
    finally:
        await lanes.close()


async def release_claims(tx: Transaction, services: Services, node: str) -> None:
    """Expires the claims of `node`. `run_jobs` ends those runs later, as at startup the owner is not yet known."""
    await job_run_rows.expire_claims(tx, node, services.clock.now())


async def _clear_leftovers(home: Home, database: Database) -> None:
    """Ends the processes and removes the folders that earlier runs left behind.

    A script dies with its server, but a process that it started in a separate OS session may live on.
    We go by the folders, since another node may have ended those runs in the database.
    """
    folders = runs_folder(home)
    if await asyncio.to_thread(lambda: any(folders.glob("*"))):
        await end_orphans(_marker_prefix(database))
        await asyncio.to_thread(remove_folder, folders)


async def _start_ready_jobs(services: Services, lanes: Lanes) -> datetime | None:
    """Ends abandoned runs and starts queued ones. Returns the time when another node's claim next expires."""
    busy, expiries = set(lanes.busy), []
    for run in await JobRun.filter(status=JobRunStatus.RUNNING):
        if str(run.job_id) in busy:
            continue
        if run.holder != services.database.node and run.expires_at and run.expires_at > services.clock.now():
            expiries.append(run.expires_at)
        else:
            await services.database.write(bind(end_job_run, services, run, INTERRUPTED))
    queued = await JobRun.filter(status=JobRunStatus.QUEUED).order_by("id").values_list("job_id")
    waiting = list(dict.fromkeys(job_id for (job_id,) in queued))
    ready = await Job.filter(id__in=waiting, approval=JobApproval.APPROVED, running=None).values_list("id")
    for job_id in waiting:
        if (job_id,) in ready and str(job_id) not in lanes.busy and not lanes.full:
            lanes.start(str(job_id), partial(_run_next, services, job_id))
    return min(expiries, default=None)


async def _run_next(services: Services, job_id: int) -> None:
    database = services.database
    if not (claimed := await database.write(bind(_claim, services, job_id))):
        return
    job, run = claimed
    child, folder = ScriptProcess(), runs_folder(services.home) / str(run.id)
    saving = asyncio.create_task(_save_log(services.clock, services.database, run, child))
    try:
        ending = await child.run(
            {"script": job.script, "state": json.loads(job.state)} | json.loads(run.given),
            folder=folder,
            confinement=await database.with_retry(partial(confinement_of, services, job, folder)),
            marker=f"{_marker_prefix(services.database)}{run.id}",
            halt=partial(
                _wait_for_stop, services.clock, services.database, job, run, services.clock.steady()
            ),
        )
    except asyncio.CancelledError:
        await database.write(bind(end_job_run, services, run, INTERRUPTED, child.log))
        raise
    finally:
        saving.cancel()

    async def record(tx: Transaction) -> None:
        is_wanted = await Job.exists(id=job.id, cancelled_at=None)
        await end_job_run(tx, services, run, ending if is_wanted else JOB_CANCELLED, child.log)

    await database.write_with_retry(record)


async def _save_log(clock: Clock, database: Database, run: JobRun, child: ScriptProcess) -> None:
    """Saves the script's log as it grows, so that it can be read during the run and survives a kill."""
    while await child.has_printed.wait():
        await clock.sleep(LOG_SAVED_AFTER_SECONDS)
        child.has_printed.clear()
        await database.write_with_retry(
            lambda tx: job_run_rows.update_in_status(tx, run.id, JobRunStatus.RUNNING, log=child.log)
        )


async def _claim(tx: Transaction, services: Services, job_id: int) -> tuple[Job, JobRun] | None:
    """Claims the job's oldest queued run, if it may start. The job that it returns has the approved script."""
    job = await Job.get(id=job_id)
    run = await JobRun.filter(status=JobRunStatus.QUEUED, job_id=job_id).order_by("id").first()
    if not run:
        return None
    if ending := await _reason_not_to_run(services.settings, services.identity, job, run):
        await end_job_run(tx, services, run, ending)
        return None
    free = Job.filter(id=job.id, version=job.version, approval=JobApproval.APPROVED, running=None)
    if not await tx.update(free, running=run.id):
        return None
    now = services.clock.now()
    if not await job_run_rows.update_in_status(
        tx,
        run.id,
        JobRunStatus.QUEUED,
        status=JobRunStatus.RUNNING,
        version=job.version,
        holder=services.database.node,
        started_at=now,
        expires_at=now + timedelta(seconds=job.timeout_seconds) + CLAIM_MARGIN,
    ):
        await tx.update(Job.filter(id=job.id), running=None)
        return None
    if run.schedule_run_id:
        await run_rows.clear_detail(tx, run.schedule_run_id)
    tx.signal(JOB_RUNS)  # Other nodes must learn when this claim expires.
    return await Job.get(id=job.id), await JobRun.get(id=run.id)


async def _reason_not_to_run(
    settings: Settings, identity: Identity, job: Job, run: JobRun
) -> ScriptOutcome | None:
    if run.schedule_run_id and (fire := await Run.get_or_none(id=run.schedule_run_id)):
        schedule = await Schedule.get(id=fire.schedule_id)
        if schedule.deleted_at or not (schedule.enabled or fire.trigger == "manual"):
            return SCHEDULE_ENDED
    try:
        await check_creator_access(settings, identity, Creator.model_validate(job.creator))
    except Refusal as refusal:
        return ScriptOutcome(JobRunStatus.FAILED, NOT_ALLOWED.format(cause=refusal.phrase))
    return None


async def _wait_for_stop(
    clock: Clock, database: Database, job: Job, run: JobRun, began: datetime
) -> ScriptOutcome:
    """Waits until the run is cancelled or times out.

    `began` is on the steady clock, so that setting the clock back gives a script no extra time.
    """

    async def cancellation() -> ScriptOutcome | None:
        # A run is ended in the database first when its creator loses access.
        is_going = await JobRun.exists(id=run.id, status=JobRunStatus.RUNNING)
        return None if is_going and await Job.exists(id=job.id, cancelled_at=None) else JOB_CANCELLED

    ends = began + timedelta(seconds=job.timeout_seconds)
    with suppress(TimeoutError):
        async with clock.timeout((ends - clock.steady()).total_seconds()):
            if cancelled := await database.wait_for(cancelled_topic(job.id), cancellation, ends):
                return cancelled
    return ScriptOutcome(JobRunStatus.TIMED_OUT, TIMED_OUT.format(seconds=job.timeout_seconds))


def _marker_prefix(database: Database) -> str:
    """The prefix that marks this node's job processes. It differs from a session's, so agents' cleanup skips them."""
    return f"job:{database.node}:"
