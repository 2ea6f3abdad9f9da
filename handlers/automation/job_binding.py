"""Binds a schedule, a checkback or a hook to a job, and queues the job's runs.

The `JOB_RUNS` signal hands a queued run to `jobs.runner`, and `jobs.results` ends the schedule's run with it.
"""

from collections.abc import Mapping

from pydantic import JsonValue

from core.clock import Clock
from core.coercions import row_id
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights
from handlers.access.creators import Creator
from storage.db.transaction import Transaction
from storage.models import Job, JobApproval, JobRun, JobRunStatus
from storage.repositories import job_run_rows

MAX_QUEUED_RUNS = 1000

CANCELLED = LocalizedText(en="job {id} was cancelled", zh="自动化任务 {id} 已取消")
REJECTED = LocalizedText(
    en="the owner rejected the script of job {id}", zh="所有者拒绝了自动化任务 {id} 的脚本"
)
NOT_AVAILABLE = LocalizedText(
    en="That job was cancelled, or cannot be used from here.", zh="这个自动化任务已取消，或不能在这里使用。"
)
WIDER_RIGHTS = LocalizedText(
    en="That job has rights that this schedule has not.", zh="这个自动化任务的权限比这个定时任务更大。"
)
BACKLOG = LocalizedText(
    en="job {id} already has {count} runs waiting", zh="自动化任务 {id} 已有 {count} 次运行在排队"
)


async def find(actor: Actor, job_id: str | int) -> Job:
    job = await Job.get_or_none(id=number) if (number := row_id(job_id)) else None
    unknown = "`automation_job_id` names no job that you can manage: list them to see those that there are."
    if not job:
        raise Refusal(unknown).shown_as(NOT_AVAILABLE, argument="automation_job_id")
    if not actor.may_manage(job):
        raise NeedsOwnerRights(unknown).shown_as(NOT_AVAILABLE, argument="automation_job_id")
    return job


async def find_bindable_job(actor: Actor, job_id: str | int) -> Job:
    """Finds a job that the actor may bind a trigger to.

    Call it within the write that stores the trigger, or the job could be cancelled in between.
    """
    job = await find(actor, job_id)
    if job.cancelled_at:
        raise Refusal(
            f"`automation_job_id` names job {job.id}, which was cancelled: create another."
        ).shown_as(NOT_AVAILABLE, argument="automation_job_id")
    if not actor.creator.acts_for_owner and Creator.model_validate(job.creator).acts_for_owner:
        raise NeedsOwnerRights(
            f"Job {job.id} has rights that this conversation has not: ask the owner."
        ).shown_as(WIDER_RIGHTS, argument="automation_job_id")
    return job


async def start_run(
    tx: Transaction,
    clock: Clock,
    job_id: int,
    given: Mapping[str, JsonValue],
    *,
    event_id: int,
    schedule_run_id: int | None = None,
) -> JobRun:
    """Queues a run of a job. `given` is the script's `event`. Raises `Refusal`, having changed nothing.

    If the owner has not yet approved or rejected the script, the run waits for that decision.
    """
    if cause := why_job_cannot_run(await Job.get(id=job_id)):
        raise Refusal(cause)
    if await JobRun.filter(status=JobRunStatus.QUEUED, job_id=job_id).count() >= MAX_QUEUED_RUNS:
        raise Refusal(BACKLOG.format(id=job_id, count=MAX_QUEUED_RUNS))
    return await job_run_rows.queue(
        tx, job_id, {"event": dict(given)}, clock.now(), event_id=event_id, schedule_run_id=schedule_run_id
    )


def why_job_cannot_run(job: Job) -> LocalizedText | None:
    """Why the job cannot run (it was cancelled or rejected), or None. Waiting for approval is not such a reason."""
    if job.cancelled_at:
        return CANCELLED.format(id=job.id)
    return REJECTED.format(id=job.id) if job.approval == JobApproval.REJECTED else None
