"""Converts between a schedule and its form, which the `/schedules` card and the console share."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cards.automation.schedule_form import LABELS, ScheduleForm, ScheduleFormError
from cards.kit.text import utc_offset
from core.clock import Clock
from core.coercions import plain_digits
from core.config.queries import NO_GATE
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from core.validation import path_of
from handlers.access.creators import Creator
from handlers.automation.gates.settings import Gate, gap_of, gate_form_fields
from handlers.automation.schedules.draft import blame_argument, name_from
from handlers.automation.schedules.settings import (
    NOTICES,
    ORIGIN,
    REMINDER,
    OwnSession,
    SchedulePlan,
    ScheduleSettings,
    TaskChanges,
)
from handlers.base.names import split_typed
from scheduler.durations import format_duration
from scheduler.fires import rule_of
from scheduler.rule_syntax import classify
from scheduler.rules import Every, Once
from scheduler.times import parse_time
from scheduler.workdays import Workdays
from storage.models import Schedule


def form_of(settings: Settings, workdays: Workdays, old: Schedule | None) -> ScheduleForm:
    blank = ScheduleForm(zone=settings.zone.key, agent=settings.owners_expert)
    if not old:
        return blank
    plan, bounds, origin = SchedulePlan.of(old), Creator.of(old).bounds, old.origin
    ticked = [one.name for one in plan.targets if one.is_connection or one.name in (ORIGIN, NOTICES)]
    rule, zone = rule_of(old, workdays), ZoneInfo(old.timezone)
    anchor = rule.anchor.astimezone(zone) if isinstance(rule, Every) else None
    return blank.with_entries(
        {
            "action": old.type,
            "text": text_of(old),
            # A name that was derived from the text is left blank, so that it changes with the text.
            "name": "" if old.type == REMINDER or old.name == name_from(plan.text) else old.name,
            "agent": bounds.expert if bounds else blank.agent,
            **(plan.task.model_dump(exclude_defaults=True) if plan.task else {}),
            **{f"own_{name}": value for name, value in plan.own_session or ()},
            "session": plan.session_id,
            "run_mode": plan.run_mode,
            "rotate_after_runs": plan.rotate_after_runs,
            "rotate_after": format_duration(timedelta(seconds=plan.rotate_after_seconds or 0)),
            "automation_job_id": plan.job_id,
            "rule": _as_typed(rule, zone) if isinstance(rule, Once) else old.spec,
            "zone": old.timezone,
            # With its offset, since a change of zone does not move it.
            "anchor_at": anchor and f"{_wall_time(anchor)} {utc_offset(anchor)}",
            "wake_policy": plan.wake_policy,
            "overlap_policy": plan.overlap_policy,
            "chat_id": f"{origin.chat}/{origin.topic}"
            if origin.topic and not origin.private
            else origin.chat,
            "connections": ticked,
            "deliver_to": " ".join(one.name for one in plan.targets if one.name not in ticked),
            "silence": "silent" if plan.silent_ok else "report",
            "stop_after_run": plan.stop_after_run,
            **gate_form_fields(plan.gate),
        }
    )


def text_of(schedule: Schedule) -> str:
    return schedule.name if schedule.type == REMINDER else SchedulePlan.of(schedule).text


def _as_typed(rule: Once, zone: ZoneInfo) -> str:
    """A one-time rule as the form shows it: without its UTC offset, which would override a change of zone.

    The offset is kept where the local time alone would mean another moment, as in a repeated hour.
    """
    plain = _wall_time(rule.at.astimezone(zone))
    return plain if parse_time(plain, zone).timestamp() == rule.at.timestamp() else rule.spec


def _wall_time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")


FIELDS = {
    "schedule_type": "action",
    "prompt": "text",
    "runtime": "agent",
    "spec": "rule",
    "timezone": "zone",
    "reply_to": "chat_id",
    "gate.query": "gate",
    "gate.fire_on": "gate_on",
    "gate.max_per_day": "gate_per_day",
    "gate.min_gap": "gate_gap",
}
"""The form's field for each argument, where their names differ."""

_NOT_WHOLE = LocalizedText(en="Give a whole number.", zh="请填写整数。")
_CAUSES = {
    "string_too_long": LocalizedText(
        en="It is too long: at most {max_length} characters fit.", zh="太长了，最多 {max_length} 个字。"
    ),
    "too_long": LocalizedText(
        en="At most {max_length} places fit in all.", zh="总共最多 {max_length} 个去向。"
    ),
    "int_parsing": _NOT_WHOLE,
    "int_parsing_size": _NOT_WHOLE,
    "greater_than_equal": LocalizedText(
        en="Give a whole number of at least {ge}.", zh="请填写不小于 {ge} 的整数。"
    ),
    "less_than_equal": LocalizedText(
        en="Give a whole number of at most {le}.", zh="请填写不大于 {le} 的整数。"
    ),
    "literal_error": LocalizedText(en="Choose one of the options.", zh="请从选项中选择。"),
}
_NOT_VALID = LocalizedText(
    en="That cannot be used here: enter something else.", zh="这个值无法使用，请重新填写。"
)


def problem_of(refusal: Refusal, form: ScheduleForm) -> ScheduleFormError:
    field = FIELDS.get(refusal.argument or "", refusal.argument)
    if form.action == "session-prompt" and field in OwnSession.model_fields:
        field = f"own_{field}"
    elif field == "chat_id" and form.pasted_id:
        field = "pasted_id"
    elif field == "deliver_to" and not form.deliver_to:
        field = "connections"
    return ScheduleFormError(why=refusal.phrase, field=field if field in LABELS else None)


def refusal_of(finding: ErrorDetails) -> Refusal:
    """Turns a Pydantic error, which is only in English, into a `Refusal` in both languages."""
    why = _CAUSES.get(finding["type"], _NOT_VALID).format(**finding.get("ctx", {}))
    return Refusal(why, argument=path_of(finding))


Model = TypeVar("Model", bound=BaseModel)

TASK_FIELDS = ("agent", "model", "reasoning_effort", "permission_policy", "workspace", "timeout_seconds")
SESSION_FIELDS = {"session", "own_agent", "own_model", "own_reasoning_effort"}
GATE_FIELDS = {"gate", "gate_on", "gate_per_day", "gate_gap"}

NO_TEXT = LocalizedText(
    en="It is blank: say what to post, or what the agent is to do.",
    zh="不能为空，请填写要发送的文字，或要 Agent 做的事。",
)
NO_RULE = LocalizedText(
    en="It is blank; write it like 'daily 09:00'.", zh="不能为空，可以写成「每天 9:00」。"
)
NO_JOB = LocalizedText(
    en="Choose the job to run. If there is none yet, ask an agent to write one.",
    zh="请选择要运行的自动化任务。如果还没有，请先让 Agent 写一个。",
)
NO_REPORT = LocalizedText(
    en="A job has no report to post: clear what you added, or choose another action.",
    zh="自动化任务没有可发送的报告。请去掉新加的去向，或换一种执行方式。",
)


def settings_from(
    settings: Settings, clock: Clock, workdays: Workdays, form: ScheduleForm, old: Schedule | None
) -> ScheduleSettings:
    """Converts a form to settings; for an edit, only what changed. Raises `Refusal`, which `problem_of` locates."""
    before = form_of(settings, workdays, old)
    edited = set(form.edits_since(before) if old else ScheduleForm.model_fields)
    # The fields of one action mean nothing to another, so a new action takes all of its own.
    for_action = set(ScheduleForm.model_fields) if "action" in edited else edited
    given = (
        _text_fields(form, edited, old)
        | _timing(settings, clock, form, before, old)
        | _action(form, for_action)
        | _destination_fields(settings, form, before, old)
        | _policies(form, edited)
    )
    return _parsed(ScheduleSettings, given)


def timing_from(
    settings: Settings, clock: Clock, workdays: Workdays, form: ScheduleForm, old: Schedule | None
) -> ScheduleSettings:
    """The part of `settings_from` that decides when it runs."""
    return _parsed(ScheduleSettings, _timing(settings, clock, form, form_of(settings, workdays, old), old))


def _text_fields(form: ScheduleForm, edited: Collection[str], old: Schedule | None) -> dict[str, object]:
    """The `prompt` and `name` settings. A new schedule that runs a job needs no text: it takes the job's name."""
    if not form.text and (form.action != "job" or (old and "text" in edited)):
        raise Refusal(NO_TEXT, argument="prompt")
    text = form.text if "text" in edited or not old else text_of(old)
    is_renamed = "name" in edited or ("text" in edited and not form.name)
    return {
        "prompt": text if "text" in edited else None,
        "name": (form.name or name_from(text)) if is_renamed else None,
    }


def _timing(
    settings: Settings, clock: Clock, form: ScheduleForm, before: ScheduleForm, old: Schedule | None
) -> dict[str, object]:
    """The rule, zone and anchor settings. An interval keeps its start if its length changes; a cleared start is now."""
    if not form.rule:
        raise Refusal(NO_RULE, argument="spec")
    edited = form.edits_since(before)
    if old and not edited.keys() & {"rule", "zone", "anchor_at"}:
        return {}
    with blame_argument("spec"):
        is_interval = classify(form.rule)[0] == "every"
    anchor = form.anchor_at if "anchor_at" in edited or (is_interval and "rule" in edited) else None
    if is_interval and "anchor_at" in edited and not anchor:
        anchor = clock.now().isoformat(timespec="seconds")
    return {"spec": form.rule, "timezone": form.zone or settings.zone.key, "anchor_at": anchor}


def _action(form: ScheduleForm, edited: set[str]) -> dict[str, object]:
    given: dict[str, object] = {"schedule_type": form.action} if "action" in edited else {}
    if form.action == "job" and "automation_job_id" in edited:
        if not form.automation_job_id:
            raise Refusal(NO_JOB, argument="automation_job_id")
        given["automation_job_id"] = form.automation_job_id
    if form.action == "subtask":
        given["task"] = _task({name: getattr(form, name) for name in TASK_FIELDS if name in edited})
    if form.action == "session-prompt":
        if edited & SESSION_FIELDS:  # Together, they decide which session it prompts.
            given["task"] = _task({name: getattr(form, f"own_{name}") for name in OwnSession.model_fields})
            given["session"] = form.session or ORIGIN
        rotation = {
            "run_mode": form.run_mode,
            "rotate_after_runs": plain_digits(form.rotate_after_runs) or 0,
            "rotate_after": form.rotate_after or "never",
        }
        given |= {name: value for name, value in rotation.items() if name in edited}
    return given


def _task(typed: dict[str, str]) -> TaskChanges:
    """The task's settings. A blank field is set to its default, since a blank argument would keep the old value."""
    numbers = {"timeout_seconds": plain_digits(typed.get("timeout_seconds", ""))}
    defaults = {name: TaskChanges.model_fields[name].default for name, value in typed.items() if not value}
    return _parsed(TaskChanges, {**typed, **numbers}).model_copy(update=defaults)


def _destination_fields(
    settings: Settings, form: ScheduleForm, before: ScheduleForm, old: Schedule | None
) -> dict[str, object]:
    given: dict[str, object] = {}
    if origin := form.pasted_id or (form.chat_id if form.chat_id != before.chat_id else ""):
        chat, _, topic = origin.partition("/") if origin == form.chat_id else (origin, "", "")
        given["reply_to" if topic or chat.startswith("om_") else "chat_id"] = topic or chat
    had = [target.name for target in (SchedulePlan.of(old) if old else SchedulePlan()).targets]
    offered = (ORIGIN, NOTICES, *settings.connections)
    ticked = [name for name in (*offered, *form.connections) if name in form.connections]
    wanted = list(dict.fromkeys([*ticked, *split_typed(form.deliver_to)]))
    added = [name for name in wanted if name not in had]
    if form.action == "job" and added:
        raise Refusal(NO_REPORT, argument="connections" if added[0] in ticked else "deliver_to")
    if form.action not in ("job", REMINDER) and set(wanted) != set(had):
        given["deliver_to"] = [*(name for name in had if name in wanted), *added]
    return given


def _policies(form: ScheduleForm, edited: set[str]) -> dict[str, object]:
    as_typed = ("wake_policy", "overlap_policy", "stop_after_run")
    given: dict[str, object] = {name: getattr(form, name) for name in as_typed if name in edited}
    if "silence" in edited:
        given["silent_ok"] = form.silence == "silent"
    if edited & GATE_FIELDS:
        usual = Gate(query=form.gate)
        limits = {
            "fire_on": form.gate_on,
            "max_per_day": plain_digits(form.gate_per_day) or usual.max_per_day,
            "min_gap": form.gate_gap or gap_of(usual),
        }
        given["gate"] = {"query": form.gate, **({} if form.gate == NO_GATE else limits)}
    return given


def _parsed(model: type[Model], given: dict[str, object]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise refusal_of(error.errors()[0]) from None
