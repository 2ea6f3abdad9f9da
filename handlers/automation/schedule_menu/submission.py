"""Turns the card's form into a draft, within the choices and rights of whoever filled it in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cards.automation.schedule import describe_action
from cards.automation.schedule_editor import fits_an_input
from cards.automation.schedule_form import ScheduleForm
from cards.kit.text import one_line
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.language import LocalizedText
from handlers.access.actors import Actor
from handlers.access.creators import Creator
from handlers.agents.task_grants import TEMPORARY
from handlers.automation.gates.settings import offered_queries
from handlers.automation.jobs.manager import selectable_jobs
from handlers.automation.schedule_form import form_of, settings_from
from handlers.automation.schedule_menu.pages import Viewer
from handlers.automation.schedules.draft import ResolvedIds, ScheduleDraft, build_draft
from handlers.automation.schedules.lookups import stored_targets
from handlers.automation.schedules.settings import (
    ORIGIN,
    REMINDER,
    ReportTarget,
    SchedulePlan,
    ScheduleSettings,
)
from handlers.delivery.connection_sender import connection_address, label_of
from storage.db.transaction import Transaction
from storage.models import Job, Schedule

MAX_OFFERED_EXPERTS = 12  # Each is two options in two languages, and the card must also hold what was typed.

THIS_SESSION = LocalizedText(en="Prompts this conversation's agent", zh="交给当前会话的 Agent")
OWN_SESSION = LocalizedText(
    en="Prompts its own session of {expert}", zh="交给 {expert} 的专用会话（保留上下文）"
)
TASK_FOR_ATTACHED = LocalizedText(en="A task for the attached agent", zh="每次交给在线的 Agent 执行")
RUNS_JOB = LocalizedText(en="Runs job {id}: {name}", zh="运行自动化任务 {id}：{name}")

_FIELD_OF_TYPE = {"subtask": "agent", "session-prompt": "own_agent", "job": "automation_job_id"}


@dataclass(frozen=True)
class ActionChoice:
    type: str
    by: str = ""
    """The expert's name, or the job's id."""

    @classmethod
    def of(cls, form: ScheduleForm) -> "ActionChoice":
        field = _FIELD_OF_TYPE.get(form.action)
        return cls(form.action, getattr(form, field) if field else "")

    @property
    def value(self) -> str:
        return f"{self.type}:{self.by}"

    def made_in(self, form: ScheduleForm) -> ScheduleForm:
        """The form with this action chosen. A change resets the session fields, which the card cannot show or clear."""
        if self == ActionChoice.of(form):
            return form
        field = _FIELD_OF_TYPE.get(self.type)
        session = dict.fromkeys(("session", "own_model", "own_reasoning_effort"), "")
        return form.with_entries({"action": self.type, **session, **({field: self.by} if field else {})})


def action_choices(
    settings: Settings, creator: Creator, jobs: Sequence[Job], *, may_choose: bool, old: ScheduleForm | None
) -> dict[ActionChoice, LocalizedText]:
    """The actions that the form offers. The first is the default: for an edit, what the schedule does now."""
    own = creator.bounds.expert if creator.bounds else settings.owners_expert
    experts = list(dict.fromkeys([own, *settings.experts]))[:MAX_OFFERED_EXPERTS] if may_choose else [own]
    offered = [
        *([ActionChoice.of(old)] if old else []),
        ActionChoice("message"),
        *(ActionChoice("subtask", name) for name in experts),
        ActionChoice("session-prompt"),
        *(
            ActionChoice("session-prompt", name)
            for name in experts
            if may_choose and name in settings.experts and settings.experts[name].runtime != WATCH
        ),
        *(ActionChoice("job", str(job.id)) for job in jobs),
    ]
    if old and old.action == REMINDER:
        del offered[1:]
    return {choice: _label(choice, jobs, old) for choice in offered}


def _label(choice: ActionChoice, jobs: Sequence[Job], old: ScheduleForm | None) -> LocalizedText:
    if choice.type == "subtask" and choice.by == WATCH:
        return TASK_FOR_ATTACHED
    if choice.type == "session-prompt" and not (old and old.session and choice == ActionChoice.of(old)):
        return OWN_SESSION.format(expert=choice.by) if choice.by else THIS_SESSION
    if choice.type == "job" and (job := next((one for one in jobs if str(one.id) == choice.by), None)):
        return RUNS_JOB.format(id=job.id, name=one_line(job.name, 30))
    return describe_action(choice.type, choice.by)


MAX_OFFERED_JOBS = 10

NOT_OFFERED = LocalizedText(
    en="That action is no longer offered: choose another.", zh="这种执行方式已不可用，请重新选择。"
)
NOT_YOUR_FOLDER = LocalizedText(
    en="It works in a folder that someone else chose: ask the owner to change it.",
    zh="它的工作目录是别人指定的，请让所有者来修改。",
)


@dataclass(frozen=True)
class Submission:
    viewer: Viewer
    old: Schedule | None
    jobs: Sequence[Job]
    stored: ScheduleForm
    """The schedule as it is now, or what a new one starts with."""

    @classmethod
    async def of(cls, viewer: Viewer, old: Schedule | None = None) -> "Submission":
        if old:
            await viewer.check_may_edit(old)
        stored = form_of(viewer.services.settings, viewer.services.workdays, old)
        jobs = await selectable_jobs(viewer.actor, most=MAX_OFFERED_JOBS)
        return cls(viewer, old, jobs, stored if old else ActionChoice("message").made_in(stored))

    def choices(self) -> dict[ActionChoice, LocalizedText]:
        settings, old = self.viewer.services.settings, self.stored if self.old else None
        return action_choices(
            settings, self._actor.creator, self.jobs, may_choose=self._has_all_rights, old=old
        )

    def queries(self) -> list[str]:
        gate = SchedulePlan.of(self.old).gate if self.old else None
        return offered_queries(self.viewer.services.settings, self._actor.creator, gate)

    def connections(self) -> dict[str, LocalizedText]:
        """The connections that the form offers, with any that the schedule uses but the settings no longer have."""
        if not self._has_all_rights or self.stored.action == REMINDER:
            return {}
        settings = self.viewer.services.settings
        own = [name for name, target in stored_targets(self.old).items() if target.is_connection]
        return {name: label_of(settings, name) for name in (*own, *settings.connections)}

    def filled_in(self, opened: ScheduleForm, entries: Mapping[str, Any]) -> ScheduleForm:
        """The form with what the card sent. Whatever the card does not show stays as it was opened."""
        typed, offered = dict(entries), self.connections()
        action, ticked = typed.pop("action"), opened.with_entries({"connections": typed["connections"]})
        typed["connections"] = [
            *(name for name in opened.connections if name not in offered),
            *(name for name in ticked.connections if name in offered),
        ]
        form = opened.with_entries(typed)
        if not (form.text or fits_an_input(opened.text)):
            form = form.model_copy(update={"text": opened.text})
        kind, _, by = str(action or "").partition(":")
        return ActionChoice(kind, by).made_in(form) if action else form

    def draft(self, tx: Transaction, form: ScheduleForm) -> ScheduleDraft:
        """Validates the form, and builds the schedule's draft. Raises `Refusal`."""
        if ActionChoice.of(form) not in self.choices():
            raise Refusal(NOT_OFFERED, argument="schedule_type")
        services = self.viewer.services
        given = settings_from(services.settings, services.clock, services.workdays, form, self.old)
        workspace = form.workspace if form.action == "subtask" else ""
        if not (workspace and given.task):
            return build_draft(services, self._actor, given, self._places(given), self.old)
        if workspace.lower() not in TEMPORARY and not self._keeps_its_rights:
            raise Refusal(NOT_YOUR_FOLDER)
        # A write may not look at the disk. The card cannot change the workspace, and each fire checks it.
        given = given.model_copy(update={"task": given.task.model_copy(update={"workspace": TEMPORARY[0]})})
        drafted = build_draft(services, self._actor, given, self._places(given), self.old)
        task = drafted.plan.task and drafted.plan.task.model_copy(update={"workspace": workspace})
        return replace(drafted, plan=drafted.plan.model_copy(update={"task": task}))

    def _places(self, given: ScheduleSettings) -> ResolvedIds:
        """Resolves the ids in the settings. The card names only what it offered, so nothing has to be looked up."""
        known = stored_targets(self.old)
        targets = [
            known.get(name) or ReportTarget(name=name, address=connection_address(name))
            for name in given.deliver_to or ()
        ]
        return ResolvedIds(
            origin=None if self.old else self.viewer.address.of_conversation(),
            created_for=None if self.old else self.viewer.open_id,
            targets=None if given.deliver_to is None else tuple(targets),
            follows_origin=given.session == ORIGIN,
            job=next((job for job in self.jobs if str(job.id) == given.automation_job_id), None),
        )

    @property
    def _has_all_rights(self) -> bool:
        return self.viewer.sees_all and self._actor.creator.acts_for_owner

    @property
    def _keeps_its_rights(self) -> bool:
        """Whether an edit keeps the schedule's rights: the editor is the owner, an admin, or whose rights it has."""
        return (
            self.viewer.is_owner
            or self.viewer.is_admin
            or bool(self.old and Creator.of(self.old).person == self.viewer.open_id)
        )

    @property
    def _actor(self) -> Actor:
        if self.old and self._keeps_its_rights:
            return replace(self.viewer.actor, creator=Creator.of(self.old).model_copy(update={"chain": 0}))
        return self.viewer.actor
