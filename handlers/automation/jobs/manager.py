"""Creates, updates, tests and cancels jobs. Each change is implemented only here."""

from collections.abc import Sequence
from typing import Any

from tortoise.expressions import Q
from tortoise.queryset import QuerySet

from cards.kit.text import clip
from core.caller import Role
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.actors import Actor
from handlers.access.destinations import Destination
from handlers.automation.jobs.approval import ask_owner, withdraw_request
from handlers.automation.jobs.results import end_queued_runs
from handlers.automation.jobs.runner import JOB_CANCELLED, cancelled_topic
from handlers.automation.schedules.settings import CHECKBACK, SchedulePlan
from handlers.base.audit import ChangedBy, record_change
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import Hook, Job, JobApproval, JobRun, Run, Schedule
from storage.repositories import job_run_rows

MAX_JOBS_PER_CONVERSATION = 50


def visible_to(actor: Actor) -> QuerySet[Job]:
    return actor.managed(Job.filter(cancelled_at=None))


async def selectable_jobs(actor: Actor, *, most: int) -> list[Job]:
    """The jobs that a form offers, the newest first."""
    return await visible_to(actor).exclude(approval=JobApproval.REJECTED).order_by("-id").limit(most)


async def create(
    tx: Transaction,
    services: Services,
    actor: Actor,
    origin: Destination,
    *,
    name: str,
    script: str,
    timeout_seconds: int,
) -> Job:
    creator, person = actor.creator, origin.person or actor.creator.person
    made_in = "" if creator.role == Role.OPERATOR else actor.conversation or origin.address.conversation
    if made_in and await Job.filter(made_in=made_in, cancelled_at=None).count() >= MAX_JOBS_PER_CONVERSATION:
        raise Refusal(
            f"This conversation has {MAX_JOBS_PER_CONVERSATION} jobs, which is the limit: cancel one."
        )
    job = await tx.create(
        Job,
        name=name,
        script=script,
        timeout_seconds=timeout_seconds,
        approval=JobApproval.PENDING,
        cards={},
        creator=creator.model_dump(mode="json", exclude_defaults=True),
        for_owner=creator.is_owner,
        origin=origin.address,
        made_in=made_in,
        created_for=person,
        created_at=services.clock.now(),
    )
    await record_change(
        tx, services.clock, actor.by, "job", "created", f"#{job.id} {job.name}", after=_recorded(job)
    )
    await ask_owner(tx, services, job)
    return job


async def update(
    tx: Transaction, services: Services, job: Job, by: ChangedBy, *, script: str, timeout_seconds: int
) -> None:
    """Stores a new version of a job, and asks the owner to approve it.

    An unchanged job is asked about again unless it is approved: a card can be lost, or grow too old to click.
    """
    if (job.script, job.timeout_seconds, job.approval) == (script, timeout_seconds, JobApproval.APPROVED):
        return
    await withdraw_request(tx, services, job, "replaced")
    if not await tx.update(
        Job.filter(id=job.id, version=job.version),
        script=script,
        timeout_seconds=timeout_seconds,
        version=job.version + 1,
    ):
        raise Refusal("Someone else has just changed it: read it back, and try again.")
    updated = await Job.get(id=job.id)
    await record_change(
        tx,
        services.clock,
        by,
        "job",
        "changed",
        f"#{job.id} {job.name}",
        before=_recorded(job),
        after=_recorded(updated),
    )
    await ask_owner(tx, services, updated)


def _recorded(job: Job) -> dict[str, object]:
    """Without its script, which may hold a secret."""
    return {"version": job.version, "timeout_seconds": job.timeout_seconds}


async def cancel(tx: Transaction, services: Services, job: Job, by: ChangedBy) -> None:
    """Cancels a job and its runs. The row stays, so that its past runs can still be explained."""
    if job.cancelled_at:
        return
    if triggers := (await triggers_of([job]))[job.id]:
        raise Refusal(
            LocalizedText(
                en=f"Job {job.id} is still bound to {', '.join(triggers)}: delete or cancel that first.",
                zh=f"还有定时任务、回访或 Webhook 会运行自动化任务 {job.id}，请先删除或取消它们。",
            )
        )
    await tx.update(Job.filter(id=job.id), cancelled_at=services.clock.now())
    await record_change(
        tx, services.clock, by, "job", "removed", f"#{job.id} {job.name}", before=_recorded(job)
    )
    await withdraw_request(tx, services, job, "cancelled")
    await end_queued_runs(tx, services, job, JOB_CANCELLED)
    tx.signal(cancelled_topic(job.id))


async def start_test(
    tx: Transaction, settings: Settings, clock: Clock, job: Job, *, payload: Any, state: dict[str, Any] | None
) -> JobRun:
    if job.approval != JobApproval.APPROVED:
        raise Refusal(
            f"The script of job {job.id} is {job.approval}, and not even a test runs before the owner approves it"
            " on the card in their private chat."
        )
    now = clock.now()
    event = {
        "source": "test",
        "id": str(job.id),
        "name": job.name,
        "at": settings.iso(now),
        "payload": payload,
    }
    given = {"event": event} | ({} if state is None else {"state": state})
    return await job_run_rows.queue(tx, job.id, given, now, is_test=True)


async def triggers_of(jobs: Sequence[Job]) -> dict[int, list[str]]:
    """Describes the schedules, checkbacks and hooks that can still start each job. Any of them blocks cancelling."""
    triggers: dict[int, list[str]] = {job.id: [] for job in jobs}
    if not jobs:
        return triggers
    running = await Run.filter(is_open=True).values_list("schedule_id", flat=True)
    schedules = await Schedule.filter(
        Q(next_run_at__gte=EPOCH) | Q(enabled=False) | Q(id__in=running),
        type__in=("job", CHECKBACK),
        deleted_at=None,
    ).order_by("id")
    hooks = await Hook.filter(job_id__in=list(triggers), cancelled_at=None).order_by("id")
    bound = [(hook.job_id, "hook", hook.id, hook.name) for hook in hooks] + [
        (SchedulePlan.of(one).job_id, CHECKBACK if one.type == CHECKBACK else "schedule", one.id, one.name)
        for one in schedules
    ]
    for job_id, kind, number, name in bound:
        if job_id in triggers:
            triggers[job_id].append(f"{kind} {number} ({clip(name, 50)})")
    return triggers
