"""What each type of schedule does when it runs, and with which expert and settings."""

import asyncio
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue

from core.address import Address
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Profile
from core.home import Home
from core.language import LocalizedText
from core.run_status import Firing, RunStatus
from handlers.access.actors import Actor
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.agents.conversations.places import workspace_of
from handlers.agents.task_grants import TaskGrant, TaskRequest, grant_task
from handlers.automation.job_binding import start_run
from handlers.automation.schedules.attached_runs import await_report
from handlers.automation.schedules.overdue_runs import COLLECT_WITHIN
from handlers.automation.schedules.records import ExecutionRecord, ScheduleRecord, schedule_record
from handlers.automation.schedules.results import is_late, report_failure, report_success
from handlers.automation.schedules.settings import CHECKBACK, REMINDER, SchedulePlan
from handlers.automation.schedules.target_session import TargetSession, session_for_run, target_of_schedule
from handlers.base.directory import with_known_chat
from handlers.base.services import Services
from sessions.directory import SessionSpec
from sessions.hosted.permissions import unattended
from sessions.hosted.tasks import TaskPlan, new_task_id
from sessions.mailbox.items import FireItem
from storage.db.transaction import Transaction
from storage.models import Event, Job, JobApproval, Outcome, Run, RunOutcome, Schedule
from storage.reasons import Reason
from storage.repositories.inbox import Decision

AWAITS_APPROVAL = LocalizedText(
    en="It waits for the owner to approve the script.", zh="正在等待所有者批准脚本。"
)
COULD_NOT_START = LocalizedText(en="It could not start: {cause}.", zh="无法开始运行：{cause}。")


class ScheduleAction(Protocol):
    @property
    def granted(self) -> TaskGrant | None:
        """The expert and settings that do the work, or None if no agent is involved."""
        ...

    async def is_asleep(self) -> bool: ...

    async def start(self, tx: Transaction, event: Event, schedule: Schedule, run: Run) -> Decision:
        """Starts the run. The caller saves it."""
        ...


async def action_of(services: Services, schedule: Schedule, creator: Creator) -> ScheduleAction:
    """The action for a schedule's type. Raises `Refusal` if its expert, runtime or workspace is no longer available."""
    plan, origin = SchedulePlan.of(schedule), await with_known_chat(schedule.origin)
    if schedule.type == "message":
        return _Message(services, plan)
    if plan.job_id:
        return _Script(services, plan, plan.job_id)
    if plan.task:
        granted = await asyncio.to_thread(_granted, services, plan.task, creator)
        return _Subtask(services, plan, origin, creator, plan.task, granted)
    addressee = await target_of_schedule(services, schedule, creator, origin)
    if addressee.opening.profile.workspace:
        await asyncio.to_thread(_check_workspace, services, addressee.opening.profile)
    return _Prompt(services, plan, origin, creator, addressee)


async def refuse_run(
    tx: Transaction, services: Services, schedule: Schedule, run: Run, refusal: Refusal
) -> Decision:
    cause = LocalizedText(en=refusal.phrase.en.rstrip("."), zh=refusal.phrase.zh.rstrip("。."))
    run.status = RunStatus(Firing.REFUSED, cause=cause.en)
    error = COULD_NOT_START.format(cause=cause)
    await report_failure(tx, services, schedule, run, RunOutcome.FAILED, error)
    return Decision(Outcome.REFUSED, Reason.RUN_REFUSED, cause.en)


def _granted(services: Services, request: TaskRequest, creator: Creator) -> TaskGrant:
    granted = grant_task(request, creator.role, creator.bounds, services.settings, services.home)
    _check_workspace(services, granted.profile)
    return granted


def _check_workspace(services: Services, profile: Profile) -> None:
    if (
        profile.runtime != WATCH
        and profile.named_path
        and profile.node in (None, services.settings.node_name)
        and not services.home.folder(profile.named_path).is_dir()
    ):
        raise Refusal(
            LocalizedText(
                en=f"the workspace {profile.workspace} is not a folder",
                zh=f"工作目录 {profile.workspace} 不存在或不是文件夹",
            )
        )


def _fire_item(
    schedule: Schedule, run: Run, plan: SchedulePlan, origin: Address, creator: Creator
) -> FireItem:
    is_reminder = schedule.type == REMINDER
    return FireItem(
        address=origin,
        schedule_id=schedule.id,
        label=schedule.name,
        due_at=run.due_at,
        created_for=schedule.created_for,
        run_id=None if is_reminder else run.id,
        prompt=None if is_reminder else plan.text,
        changed_items=run.changed_items,
        trigger=CHECKBACK if schedule.type == CHECKBACK else run.trigger,
        silent_ok=plan.silent_ok,
        late=is_late(run),
        chain=creator.chain + 1,
        from_owner=creator.is_owner,
        made_by=creator.person,
        without_policy_allow=creator.without_policy_allow,
    )


@dataclass(frozen=True)
class _Message:
    services: Services
    plan: SchedulePlan
    granted: None = None

    async def is_asleep(self) -> bool:
        return False

    async def start(self, tx: Transaction, event: Event, schedule: Schedule, run: Run) -> Decision:
        await report_success(tx, self.services, schedule, run, self.plan.prompt, form="verbatim")
        return Decision(Outcome.HANDLED, Reason.MESSAGE_POSTED)


@dataclass(frozen=True)
class _Script:
    """A schedule or a checkback that is bound to an automation job."""

    services: Services
    plan: SchedulePlan
    job_id: int
    granted: None = None

    async def is_asleep(self) -> bool:
        return False

    async def start(self, tx: Transaction, event: Event, schedule: Schedule, run: Run) -> Decision:
        services = self.services
        given: dict[str, JsonValue] = {
            "source": CHECKBACK if schedule.type == CHECKBACK else "schedule",
            "id": str(schedule.id),
            "name": schedule.name,
            "at": services.settings.iso(run.due_at),
            "payload": {"prompt": self.plan.prompt, "trigger": run.trigger},
        }
        try:
            started = await start_run(
                tx, services.clock, self.job_id, given, event_id=event.id, schedule_run_id=run.id
            )
        except Refusal as refusal:
            return await refuse_run(tx, services, schedule, run, refusal)
        run.status = RunStatus(Firing.RUN, job_run_id=started.id)
        if await Job.exists(id=self.job_id, approval=JobApproval.PENDING):
            run.detail = AWAITS_APPROVAL.in_language(services.settings.lang)
        return Decision(Outcome.HANDLED, Reason.JOB_STARTED, str(self.job_id))


@dataclass(frozen=True)
class _Subtask:
    services: Services
    plan: SchedulePlan
    origin: Address
    creator: Creator
    request: TaskRequest
    granted: TaskGrant

    async def is_asleep(self) -> bool:
        attached = self.granted.profile.runtime == WATCH
        return attached and not await self.services.sessions.presence.is_attended(self.origin.chat)

    async def start(self, tx: Transaction, event: Event, schedule: Schedule, run: Run) -> Decision:
        services, creator = self.services, self.creator
        item = _fire_item(schedule, run, self.plan, self.origin, creator)
        if self.granted.profile.runtime == WATCH:
            session = await services.sessions.directory.of_attached_agents(tx, self.origin)
            await services.sessions.mailbox.post(tx, session, event, item)
            run.session_id = session.id
            await_report(tx, services.clock, self.plan, run)
        else:
            opening = SessionSpec(
                self.granted.expert,
                self.granted.profile,
                starter=creator.person or services.identity.owner,
                acts_for_owner=creator.acts_for_owner,
                restricted=creator.bounds is not None and creator.bounds.restricted,
            )
            depth = creator.bounds.depth if creator.bounds else 0
            plan = TaskPlan(
                self.request.task,
                opening,
                self.origin,
                self.request.timeout_seconds,
                self.granted.repository,
                depth,
            )
            task = await services.hosting.tasks.start(tx, new_task_id(), plan, event, item)
            run.status = RunStatus(Firing.RUN, task_id=task.id)
            run.task_id, run.session_id = task.id, task.session_id
        return Decision(Outcome.ACCEPTED, Reason.QUEUED, address=self.origin)


@dataclass(frozen=True)
class _Prompt:
    """A session-prompt, a checkback or a reminder."""

    services: Services
    plan: SchedulePlan
    origin: Address
    creator: Creator
    addressee: TargetSession

    @property
    def granted(self) -> TaskGrant:
        profile = self.addressee.opening.profile
        if self.creator.without_policy_allow and profile.permissions == "policy-allow":
            profile = profile.model_copy(update={"permissions": "default"})
        return TaskGrant(self.addressee.opening.expert, profile)

    async def is_asleep(self) -> bool:
        if self.addressee.is_attached:
            return not await self.services.sessions.presence.is_attended(self.origin.chat)
        session = self.addressee.session
        return self.plan.run_mode == "reuse-session" and not (session and session.awake_on)

    async def start(self, tx: Transaction, event: Event, schedule: Schedule, run: Run) -> Decision:
        services = self.services
        session = await session_for_run(
            tx, services.clock, services.sessions, schedule, self.addressee, self.origin
        )
        is_reminder = schedule.type == REMINDER
        await services.sessions.mailbox.post(
            tx,
            session,
            event,
            _fire_item(schedule, run, self.plan, self.origin, self.creator),
            collect_by=services.clock.now() + COLLECT_WITHIN if is_reminder else None,
        )
        run.session_id = session.id
        if session.runtime == WATCH and is_reminder:
            run.is_open, run.finished_at = False, run.fired_at  # Nobody reports on a reminder.
        elif session.runtime == WATCH:
            await_report(tx, services.clock, self.plan, run)
        return Decision(Outcome.ACCEPTED, Reason.QUEUED, address=self.origin)


async def record_with_execution(services: Services, actor: Actor, schedule: Schedule) -> ScheduleRecord:
    """A schedule's record with `execution`, unless that would show a group or a guest the owner's settings."""
    record, creator = (
        schedule_record(services.settings, services.clock, services.workdays, schedule),
        Creator.of(schedule),
    )
    if creator.acts_for_owner and not actor.creator.acts_for_owner:
        return record
    try:
        granted = (
            await action_of(
                services, schedule, await check_creator_access(services.settings, services.identity, creator)
            )
        ).granted
    except Refusal as refusal:
        execution = ExecutionRecord(obstacle=refusal.phrase.in_language(services.settings.lang))
        return record.model_copy(update={"execution": execution})
    return record.model_copy(
        update={"execution": granted and _execution(services.settings, services.home, granted)}
    )


def _execution(settings: Settings, home: Home, granted: TaskGrant) -> ExecutionRecord:
    profile = granted.profile
    if profile.runtime == WATCH:
        return ExecutionRecord(expert=granted.expert, runtime=WATCH)
    is_here = profile.node in (None, settings.node_name)
    workspace = workspace_of(home, profile) if is_here else profile.workspace
    return ExecutionRecord(
        expert=granted.expert,
        runtime=profile.runtime,
        model=profile.model,
        reasoning_effort=profile.reasoning_effort,
        permission_policy=unattended(profile.permissions),
        workspace=workspace or "temporary",
    )
