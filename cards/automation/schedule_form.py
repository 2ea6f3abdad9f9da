"""A schedule's form: its fields, their labels and their options. The card shows some, and the console all."""

import re
from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel

from core.config.queries import NO_GATE
from core.language import LocalizedText

LABELS = {
    "action": LocalizedText(en="Action", zh="执行方式"),
    "text": LocalizedText(en="Text", zh="内容"),
    "name": LocalizedText(en="Name", zh="名称"),
    "agent": LocalizedText(en="Expert", zh="专家"),
    "model": LocalizedText(en="Model", zh="模型"),
    "reasoning_effort": LocalizedText(en="Reasoning effort", zh="推理强度"),
    "permission_policy": LocalizedText(en="Permissions", zh="权限策略"),
    "workspace": LocalizedText(en="Workspace", zh="工作目录"),
    "timeout_seconds": LocalizedText(en="Time limit, in seconds", zh="时限（秒）"),
    "own_agent": LocalizedText(en="Expert", zh="专家"),
    "own_model": LocalizedText(en="Model", zh="模型"),
    "own_reasoning_effort": LocalizedText(en="Reasoning effort", zh="推理强度"),
    "session": LocalizedText(en="Prompt this session instead", zh="改为交给这个会话"),
    "run_mode": LocalizedText(en="Context", zh="上下文"),
    "rotate_after_runs": LocalizedText(en="New session after this many runs", zh="运行多少次后换新会话"),
    "rotate_after": LocalizedText(en="New session after this long", zh="多久之后换新会话"),
    "automation_job_id": LocalizedText(en="Job", zh="自动化任务"),
    "rule": LocalizedText(en="When", zh="时间"),
    "zone": LocalizedText(en="Time zone", zh="时区"),
    "anchor_at": LocalizedText(en="An interval counts from", zh="间隔的起点"),
    "wake_policy": LocalizedText(en="If late or asleep", zh="延迟或休眠时"),
    "overlap_policy": LocalizedText(en="If the last run is still going", zh="上一次还没结束时"),
    "chat_id": LocalizedText(en="Conversation", zh="所在会话"),
    "pasted_id": LocalizedText(en="Or a name or id", zh="或填写名称、ID"),
    "connections": LocalizedText(en="Post results to", zh="结果发往"),
    "deliver_to": LocalizedText(en="Also post to", zh="同时发到"),
    "silence": LocalizedText(en="If there is nothing to report", zh="没有新情况时"),
    "stop_after_run": LocalizedText(en="Stop when done", zh="完成后休眠"),
    "gate": LocalizedText(en="Saved query", zh="已保存的查询"),
    "gate_on": LocalizedText(en="Runs again when", zh="何时再次运行"),
    "gate_per_day": LocalizedText(en="Runs in a day, at most", zh="每天最多运行次数"),
    "gate_gap": LocalizedText(en="Gap between runs, at least", zh="两次运行的最小间隔"),
}
WAKE_POLICIES = {
    "wake": LocalizedText(en="Run if under an hour late", zh="延迟一小时以内照常运行"),
    "catch_up": LocalizedText(en="Run once, however late", zh="无论多晚都补运行一次"),
    "skip": LocalizedText(en="Do not wake a sleeping session", zh="不唤醒休眠中的会话"),
}
OVERLAP_POLICIES = {
    "skip": LocalizedText(en="Skip this run", zh="跳过这一次"),
    "queue": LocalizedText(en="Wait for it to end", zh="排队等它结束"),
    "allow": LocalizedText(en="Run alongside it", zh="同时运行"),
}
SILENCE_POLICIES = {
    "report": LocalizedText(en="Report anyway", zh="照常汇报"),
    "silent": LocalizedText(en="The agent may stay silent", zh="Agent 可以不汇报"),
}
WAS_DELETED = LocalizedText(
    en="Not saved: the schedule was deleted while this form was open. Saving now makes a new one.",
    zh="没有保存：打开表单之后，这个定时任务被删除了。现在保存会新建一个。",
)
_LABELLED = LocalizedText(en="{label}: {why}", zh="{label}：{why}")
_NEVER_BLANK = ("action", "run_mode", "wake_policy", "overlap_policy", "silence", "gate", "gate_on")
"""Drop-downs that have no blank option. If one is submitted blank, it keeps its value."""


class ScheduleForm(BaseModel, frozen=True):
    """What the fields hold, as typed and perhaps not valid. A blank one stands for its default."""

    action: str = "subtask"
    """The schedule's type."""
    text: str = ""
    name: str = ""

    agent: str = ""
    """This field and the next five are the settings that a task runs with."""
    model: str = ""
    reasoning_effort: str = ""
    permission_policy: str = ""
    workspace: str = ""
    timeout_seconds: str = ""

    own_agent: str = ""
    """This field and the next two are the settings that the schedule's own session starts with."""
    own_model: str = ""
    own_reasoning_effort: str = ""
    session: str = ""
    run_mode: str = "reuse-session"
    rotate_after_runs: str = ""
    rotate_after: str = ""

    automation_job_id: str = ""

    rule: str = ""
    zone: str = ""
    anchor_at: str = ""
    wake_policy: str = "wake"
    overlap_policy: str = "skip"

    chat_id: str = ""
    """The chat's id, or `<chat id>/<topic id>` for a schedule in a topic."""
    pasted_id: str = ""
    """A name or an id that was typed in. It overrides `chat_id`."""
    connections: tuple[str, ...] = ("origin",)
    """The delivery targets that are ticked."""
    deliver_to: str = ""
    """Other delivery targets, as typed."""
    silence: str = "report"
    stop_after_run: bool = False

    gate: str = NO_GATE
    gate_on: str = "set"
    gate_per_day: str = ""
    gate_gap: str = ""

    def with_entries(self, entries: Mapping[str, object]) -> Self:
        """A copy updated with the submitted entries. A field that is not among them keeps its value.

        What a client may change by itself, such as line endings and the order of choices, is normalized.
        """
        changes = {name: _tidy(name, entries[name]) for name in type(self).model_fields if name in entries}
        return self.model_copy(
            update={name: value for name, value in changes.items() if value or name not in _NEVER_BLANK}
        )

    def edits_since(self, opened: Self) -> dict[str, object]:
        return {name: value for name, value in self if value != getattr(opened, name)}


class ScheduleFormError(BaseModel, frozen=True):
    """Why a form was not saved."""

    why: LocalizedText
    field: str | None = None

    def under(self, label: LocalizedText) -> LocalizedText:
        return _LABELLED.format(label=label, why=self.why)


def _tidy(name: str, entry: object) -> object:
    if name == "connections":
        return tuple(
            sorted({str(one) for one in (entry if isinstance(entry, list | tuple) else [entry]) if one})
        )
    if name == "stop_after_run":
        return bool(entry)
    return re.sub(r"\r\n?|\n", "\n" if name == "text" else " ", str(entry or "")).strip()
