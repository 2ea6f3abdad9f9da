"""Validates settings and builds the draft of a new or edited schedule. Stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cards.kit.text import clip
from core.address import Address
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Forbidden, Refusal
from core.home import Home
from core.language import LocalizedText
from core.zones import parse_zone
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights
from handlers.access.creators import Creator, with_lesser_rights
from handlers.agents.task_grants import TaskGrant, TaskRequest, grant_task
from handlers.automation.gates.settings import changed_gate, check_gate
from handlers.automation.schedules.settings import (
    CHECKBACK,
    NOTICES,
    ORIGIN,
    REMINDER,
    OwnSession,
    ReportTarget,
    SchedulePlan,
    ScheduleSettings,
)
from handlers.base.services import Services
from scheduler.durations import parse_duration
from scheduler.rules import Every, Once, Rule, first_run, parse_rule
from scheduler.times import parse_time
from scheduler.workdays import Workdays
from storage.models import Job, Schedule

ONE_OR_THE_OTHER = LocalizedText(
    en="A session that exists has its own expert and model: clear this, or clear those.",
    zh="已有的会话有自己的专家和模型。请清空这一项，或清空专家和模型。",
)


def changed_own_session(
    settings: Settings, home: Home, creator: Creator, before: OwnSession | None, given: ScheduleSettings
) -> OwnSession | None:
    """The settings of a session-prompt's own session after an edit, or None if it has none. Raises `Refusal`."""
    asked = given.task.model_dump(exclude_unset=True) if given.task else {}
    if stray := sorted(set(asked) - {"task", *OwnSession.model_fields}):
        raise Refusal(
            f"`task.{stray[0]}` is for schedule_type `subtask`: a `session-prompt` takes only agent, model and"
            " reasoning_effort."
        )
    asked.pop("task", None)
    if any(asked.values()) and (given.session or ORIGIN).strip().lower() != ORIGIN:
        raise Refusal(
            "`session` names one that has its expert and model: give that or `task`, not both."
        ).shown_as(ONE_OR_THE_OTHER, argument="session")
    if given.session and not any(asked.values()):
        return None
    # One expert's model means nothing to another.
    kept = before.model_dump() if before and asked.get("agent", before.agent) == before.agent else {}
    if not any((wanted := kept | asked).values()):
        return None
    own = OwnSession.model_validate(wanted)
    # Named now, so that a later change of the default does not change who runs it.
    return own.model_copy(update={"agent": own_session_grant(settings, home, creator, own).expert})


def own_session_grant(settings: Settings, home: Home, creator: Creator, own: OwnSession) -> TaskGrant:
    """Checks a schedule's own session by the rules for a task. It names no folder, so the disk is not read."""
    request = TaskRequest(task="-", agent=own.agent, model=own.model, reasoning_effort=own.reasoning_effort)
    return grant_task(request, creator.role, creator.bounds, settings, home)


MAX_CHAIN_RUNS = 20
LIMITED_TO_CONVERSATION = (
    "A schedule that a group or a guest made or edited stays in its conversation: the owner can make another."
)
LIMITED_TO_CONVERSATION_TEXT = LocalizedText(
    en="A schedule that was made or edited in a group, or by a guest, stays in its own conversation."
    " The owner can make a new one, in their private chat or in the console.",
    zh="在群里或由访客创建、修改的定时任务只能留在原来的会话里。所有者可以在私聊或控制台里新建一个。",
)
ONLY_AN_INTERVAL = LocalizedText(
    en="Only an interval, such as every 30m, has a start: clear this, or change when it runs.",
    zh="只有「每 30 分钟」这样的间隔才有起点。请清空这一项，或修改时间。",
)
FOR_A_SESSION_ONLY = ("session", "run_mode", "rotate_after_runs", "rotate_after")
PASSED_AS_GIVEN = ("run_mode", "silent_ok", "stop_after_run", "wake_policy", "overlap_policy")


@dataclass(frozen=True)
class ResolvedIds:
    """The ids in the settings, looked up. A field is None if it was not given."""

    origin: Address | None = None
    created_for: str | None = None
    targets: tuple[ReportTarget, ...] | None = None
    session_id: int | None = None
    follows_origin: bool = False
    """Use the origin's session, in place of one that was named before."""
    job: Job | None = None


@dataclass(frozen=True)
class ScheduleDraft:
    name: str
    type: str
    rule: Rule
    zone: ZoneInfo
    next_run_at: datetime | None
    """None keeps an existing schedule's next run."""
    plan: SchedulePlan
    creator: Creator
    origin: Address
    created_for: str | None


def build_draft(
    services: Services,
    actor: Actor,
    given: ScheduleSettings,
    places: ResolvedIds,
    old: Schedule | None = None,
) -> ScheduleDraft:
    """Validates the settings and builds a draft, or raises `Refusal`. It reads the disk if a task has a workspace."""
    creator = with_lesser_rights(Creator.of(old), actor.creator) if old else actor.creator
    kind = given.schedule_type or ("job" if places.job else old.type if old else "subtask")
    if old and old.type == CHECKBACK:
        raise Refusal(
            LocalizedText(
                en="A checkback cannot be edited: cancel it, and make another.",
                zh="回访不能修改，请取消后重新创建。",
            )
        )
    with blame_argument("timezone"):
        named_zone = given.timezone or (old.timezone if old else services.settings.timezone)
        zone = parse_zone(named_zone)
    rule, next_run_at = parse_timing(services.clock, services.workdays, given, zone, old)
    check_chain(actor.creator, rule)
    plan = _plan(services.settings, services.home, creator, kind, given, places, old)
    origin = places.origin or (old.origin if old else None)
    assert origin is not None, "a new schedule is given its origin"
    _check_targets_allowed(creator, origin, plan)
    if plan.gate:
        is_fresh = kind == "subtask" or (kind == "session-prompt" and plan.run_mode == "new-session-per-run")
        check_gate(services.settings, creator, plan.gate, recurs=rule.recurs, is_fresh=is_fresh)
    name = (given.prompt if kind == REMINDER else None) or given.name or (old.name if old else None)
    return ScheduleDraft(
        name=name or name_from(plan.text),
        type=kind,
        rule=rule,
        zone=zone,
        next_run_at=next_run_at,
        plan=plan,
        creator=creator,
        origin=origin,
        created_for=places.created_for or (old.created_for if old else creator.person),
    )


def name_from(text: str) -> str:
    """The default name of a schedule: the start of its text."""
    return clip(" ".join(text.split()), 40)


def check_chain(creator: Creator, rule: Rule) -> None:
    """Limits what a scheduled run may schedule, since schedules that make schedules could multiply unnoticed."""
    if creator.chain and rule.recurs:
        raise Forbidden("A scheduled run cannot create or change a recurring schedule: ask a person to.")
    if creator.chain >= MAX_CHAIN_RUNS:
        raise Forbidden(
            f"{MAX_CHAIN_RUNS} follow-ups have run with no person in between: report where things stand."
        )


@contextmanager
def blame_argument(argument: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise type(refusal)(refusal.phrase, argument=argument) from None


def _check_targets_allowed(creator: Creator, origin: Address, plan: SchedulePlan) -> None:
    """Checks that the creator may reach the origin and every target.

    Unchanged ones are checked too, since an edit may keep places that someone with more rights chose.
    """
    if not creator.reaches(origin):
        raise NeedsOwnerRights(
            f"Its origin cannot be another chat or topic. {LIMITED_TO_CONVERSATION}"
        ).shown_as(LIMITED_TO_CONVERSATION_TEXT, argument="chat_id")
    for target in plan.targets:
        if (target.name == NOTICES and not creator.acts_for_owner) or not creator.reaches(
            target.address or origin
        ):
            is_an_id = target.address is not None and not target.is_connection
            raise NeedsOwnerRights(
                f"`deliver_to` cannot include {target.name}. {LIMITED_TO_CONVERSATION}"
            ).shown_as(LIMITED_TO_CONVERSATION_TEXT, argument="deliver_to" if is_an_id else "connections")


def _session_id(creator: Creator, places: ResolvedIds, before: SchedulePlan, *, had_one: bool) -> int | None:
    """The id of the session to prompt, or None for the origin's.

    `had_one`: the schedule already prompted the session in `before` or the origin's. An edit then keeps that,
    unless it names another.
    """
    if creator.acts_for_owner:
        kept = before.session_id if had_one else before.session_id or creator.session_id
        return None if places.follows_origin else places.session_id or kept
    own = creator.session_id or before.session_id
    if places.session_id not in (None, own):
        raise Forbidden(f"`session` cannot be changed. {LIMITED_TO_CONVERSATION}").shown_as(
            LIMITED_TO_CONVERSATION_TEXT, argument="session"
        )
    return own


def parse_timing(
    clock: Clock, workdays: Workdays, given: ScheduleSettings, zone: ZoneInfo, old: Schedule | None
) -> tuple[Rule, datetime | None]:
    """Returns the rule and its first run. The first run is None if an edit leaves the times unchanged."""
    now = clock.now()
    if not (spec := given.spec or (old and old.spec)):
        raise Refusal("`spec` is required: a rule such as `daily 09:00`, `every 30m` or `in 20m`.")
    with blame_argument("anchor_at"):
        anchor = parse_time(given.anchor_at, zone) if given.anchor_at else None
    with blame_argument("spec"):
        rule = parse_rule(spec, zone, now=now, anchor=anchor, calendar=workdays)
        # A new zone moves neither an interval's grid nor an instant.
        keeps_times = old and (zone.key == old.timezone or isinstance(rule, Every | Once))
        if old and rule.spec == old.spec and keeps_times and not anchor:
            return parse_rule(old.spec, zone, anchor=old.anchor_at, calendar=workdays), None
        next_run_at = first_run(rule, now)
    if anchor and not isinstance(rule, Every):
        raise Refusal("`anchor_at` is for an interval such as `every 30m`: leave it out.").shown_as(
            ONLY_AN_INTERVAL, argument="anchor_at"
        )
    return rule, next_run_at


def _plan(
    settings: Settings,
    home: Home,
    creator: Creator,
    kind: str,
    given: ScheduleSettings,
    places: ResolvedIds,
    old: Schedule | None,
) -> SchedulePlan:
    before = SchedulePlan.of(old) if old else SchedulePlan()
    if kind != "session-prompt" and (stray := [name for name in FOR_A_SESSION_ONLY if getattr(given, name)]):
        raise Refusal(f"`{stray[0]}` is for schedule_type `session-prompt`, and this one is `{kind}`.")
    if kind not in ("subtask", "session-prompt") and given.task:
        raise Refusal(f"`task` is for schedule_type `subtask`: give a `{kind}` its words in `prompt`.")
    words = (given.task and given.task.task) or given.prompt or before.text or (old and old.name)
    job_id = _job_id(kind, given, places, before)
    words = words or (places.job.name if places.job else None)
    if not words:
        raise Refusal("`prompt` is required: say what is to be done at each run.")
    changes: dict[str, Any] = {
        name: value for name in PASSED_AS_GIVEN if (value := getattr(given, name)) is not None
    }
    changes["job_id"] = job_id
    changes["prompt"] = "" if kind in ("subtask", REMINDER) else words
    changes["task"] = _task(settings, home, creator, words, given, before) if kind == "subtask" else None
    changes["gate"] = changed_gate(before.gate, given.gate)
    if places.targets is not None:
        changes["targets"] = places.targets
    own = (
        changed_own_session(settings, home, creator, before.own_session, given)
        if kind == "session-prompt"
        else None
    )
    changes["own_session"] = own
    if own:
        changes["session_id"] = None
    elif kind == "session-prompt" or (kind == REMINDER and not creator.acts_for_owner):
        had_one = old is not None and old.type == kind and not before.own_session
        changes["session_id"] = _session_id(creator, places, before, had_one=had_one)
    if given.rotate_after_runs is not None:
        changes["rotate_after_runs"] = given.rotate_after_runs or None
    if given.rotate_after:
        with blame_argument("rotate_after"):
            never = given.rotate_after.strip().lower() in ("never", "0")
            changes["rotate_after_seconds"] = (
                None if never else parse_duration(given.rotate_after) // timedelta(seconds=1)
            )
    return before.model_copy(update=changes)


def _job_id(kind: str, given: ScheduleSettings, places: ResolvedIds, before: SchedulePlan) -> int | None:
    if kind != "job":
        if places.job:
            raise Refusal(f"`automation_job_id` is for schedule_type `job`, and this one is `{kind}`.")
        return None
    if given.deliver_to not in (None, [], [ORIGIN]):
        raise Refusal(
            "A job has no report for `deliver_to`: what it emits wakes the conversation that owns it."
        )
    if not (job_id := places.job.id if places.job else before.job_id):
        raise Refusal("`automation_job_id` is required: make a job with automation_job_create.")
    return job_id


def _task(
    settings: Settings,
    home: Home,
    creator: Creator,
    words: str,
    given: ScheduleSettings,
    before: SchedulePlan,
) -> TaskRequest:
    earlier = before.task.model_dump(exclude_unset=True) if before.task else {}
    asked = given.task.model_dump(exclude_unset=True) if given.task else {}
    request = TaskRequest.model_validate(earlier | asked | {"task": words})
    granted = grant_task(request, creator.role, creator.bounds, settings, home)
    # Named now, so that a later change of the default does not change who runs it.
    return request.model_copy(update={"agent": granted.expert})
