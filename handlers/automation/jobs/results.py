"""Ends a job's run. Its record, the job's state, what it emitted and the notice of a failure are one write."""

import json

from cards.kit.text import clip
from core.language import LocalizedText
from handlers.access.creators import Creator
from handlers.automation.emitted_events import AutomationEvent
from handlers.automation.jobs.process import ScriptOutcome
from handlers.automation.jobs.script import ScriptOutput
from handlers.automation.schedules.results import close_run, report_failure
from handlers.base.notices import notify_owner_and_others
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Job, JobRun, JobRunStatus, Run, RunOutcome, Schedule
from storage.repositories import job_run_rows, run_rows
from storage.repositories.inbox import Inbox
from storage.repositories.job_run_rows import JOB_RUNS

FAILED = LocalizedText(en="Job {id} failed: {name}", zh="自动化任务 {id} 失败：{name}")
SEE_LOG = LocalizedText(
    en="{error} See `larkwatch job runs {id}`.", zh="{error} 详见 `larkwatch job runs {id}`。"
)
EMITTED = LocalizedText(en="The script emitted: {names}", zh="脚本发出了事件：{names}")


# Signalled when a run ends. `handlers.automation.jobs.tools.automation_job_test` waits for it.
def ended_topic(run_id: int) -> str:
    return f"end of job run {run_id}"


def emitted_event_key(run_id: int, number: int) -> str:
    return f"job-run:{run_id}:{number}"


async def end_job_run(
    tx: Transaction, services: Services, run: JobRun, ending: ScriptOutcome, log: str | None = None
) -> None:
    """Records how a run ended. What it emitted continues in `handlers.automation.emitted_events.on_emitted`.

    Does nothing if the stored status is no longer that of `run`, as when another node has marked it interrupted.
    """
    error = storable(ending.error.in_language(services.settings.lang)) if ending.error else None
    if not await job_run_rows.update_in_status(
        tx,
        run.id,
        run.status,
        status=ending.status,
        error=error,
        log=run.log if log is None else log,
        result=ending.result and ending.result.model_dump_json(exclude={"error"}),
        finished_at=services.clock.now(),
        expires_at=None,
    ):
        return
    await tx.update(Job.filter(id=run.job_id, running=run.id), running=None)
    tx.signal(JOB_RUNS)
    tx.signal(ended_topic(run.id))
    if run.is_test:
        return
    job = await Job.get(id=run.job_id)
    fire = await Run.get_or_none(id=run.schedule_run_id) if run.schedule_run_id else None
    schedule = await Schedule.get(id=fire.schedule_id) if fire else None
    if ending.result:
        await _store_output(
            tx, services.inbox, job, run, ending.result, Creator.of(schedule).chain if schedule else 0
        )
    if fire and schedule:
        await _close_schedule_run(tx, services, job, schedule, fire, ending, error)
    elif error and ending.status != JobRunStatus.CANCELLED:
        await _notify_failure(tx, services, job, error)


async def end_queued_runs(tx: Transaction, services: Services, job: Job, ending: ScriptOutcome) -> None:
    for run in await JobRun.filter(status=JobRunStatus.QUEUED, job_id=job.id).order_by("id"):
        await end_job_run(tx, services, run, ending)


async def _store_output(
    tx: Transaction, inbox: Inbox, job: Job, run: JobRun, result: ScriptOutput, chain: int
) -> None:
    await tx.update(Job.filter(id=job.id), state=json.dumps(result.state))
    creator = Creator.model_validate(job.creator)
    # The trigger's chain counts too, or a checkback and a job could start each other for ever.
    creator = creator.model_copy(update={"chain": max(creator.chain, chain)})
    await inbox.add(
        tx,
        [
            AutomationEvent(
                source="job",
                source_id=str(job.id),
                name=emitted.name,
                payload=emitted.payload,
                origin=job.origin,
                creator=creator,
                created_for=job.created_for,
            ).as_event(emitted_event_key(run.id, number))
            for number, emitted in enumerate(result.events, start=1)
        ],
    )


async def _close_schedule_run(
    tx: Transaction,
    services: Services,
    job: Job,
    schedule: Schedule,
    fire: Run,
    ending: ScriptOutcome,
    error: str | None,
) -> None:
    if ending.result:
        names = storable(clip(", ".join(emitted.name for emitted in ending.result.events), 200))
        fire.detail = EMITTED.format(names=names).in_language(services.settings.lang) if names else None
        await close_run(
            tx,
            services.clock,
            services.inbox,
            services.counts,
            schedule,
            fire,
            RunOutcome.SUCCESS if names else RunOutcome.SILENT,
        )
    elif ending.status == JobRunStatus.CANCELLED:
        fire.detail = error
        await close_run(
            tx, services.clock, services.inbox, services.counts, schedule, fire, RunOutcome.INTERRUPTED
        )
    else:
        outcome = RunOutcome.INTERRUPTED if ending.status == JobRunStatus.INTERRUPTED else RunOutcome.FAILED
        await report_failure(tx, services, schedule, fire, outcome, SEE_LOG.format(error=error, id=job.id))
    await run_rows.save(tx, fire)


async def _notify_failure(tx: Transaction, services: Services, job: Job, error: str) -> None:
    title = FAILED.format(id=job.id, name=clip(job.name, 50))
    detail = SEE_LOG.format(error=error, id=job.id)
    await notify_owner_and_others(tx, services, [job.created_for], f"job {job.id} failed", title, detail)
