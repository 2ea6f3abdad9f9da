"""Describes one schedule and its gate, on the cards for a saved schedule and for a missed one."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, Card, Note, Text
from cards.kit.text import DisplayText, clip, day_and_time, one_line, wall_time
from core.language import LocalizedText, joined

FIRE_ON = {
    "set": LocalizedText(en="items come or go", zh="条目有增减"),
    "updates": LocalizedText(en="items come, go or are updated", zh="条目有增减或更新"),
}
GATE_RESULTS = {
    "fired": LocalizedText(en="The query had a new result, so it ran.", zh="查询有新结果，已运行。"),
    "empty": LocalizedText(en="The query matched nothing.", zh="查询没有结果。"),
    "unchanged": LocalizedText(
        en="The query's result is the one that it last ran on.", zh="查询结果与上次运行时相同。"
    ),
    "too_soon": LocalizedText(
        en="The query has a new result, held back until the gap since the last run has passed.",
        zh="查询有新结果，但距上次运行的间隔太短，暂不运行。",
    ),
    "daily_limit": LocalizedText(
        en="The query has a new result, held back by the limit on runs in 24 hours.",
        zh="查询有新结果，但 24 小时内的运行次数已达上限，暂不运行。",
    ),
    "failed": LocalizedText(en="Gate check failed: {detail}", zh="运行条件检查失败：{detail}"),
}
_GATE = LocalizedText(
    en="Gate: runs only when {change} in {query} (at most {count} a day, {gap} apart)",
    zh="运行条件：{query} 的{change}时才运行（每天最多 {count} 次，间隔至少 {gap}）",
)
_CHECKED = LocalizedText(en="Last check, {at}: {verdict}", zh="上次检查于 {at}：{verdict}")
_UNCHECKED = LocalizedText(en="Not checked yet.", zh="还没有检查过。")


class GateView(BaseModel, frozen=True):
    query: str
    fire_on: str
    max_per_day: int
    min_gap: str


class GateCheckView(BaseModel, frozen=True):
    at: datetime  # in its schedule's zone
    verdict: str
    matches: int
    error: str | None = None


def describe_gate(gate: GateView) -> LocalizedText:
    return _GATE.format(
        query=gate.query, change=FIRE_ON[gate.fire_on], count=gate.max_per_day, gap=gate.min_gap
    )


def describe_gate_result(verdict: str, error: str | None) -> LocalizedText:
    return GATE_RESULTS[verdict].format(detail=one_line(error or "", 500))


def describe_gate_check(check: GateCheckView | None) -> LocalizedText:
    if not check:
        return _UNCHECKED
    return _CHECKED.format(
        at=day_and_time(check.at), verdict=describe_gate_result(check.verdict, check.error)
    )


_CREATED = LocalizedText(en="Schedule {id} saved", zh="定时任务 {id} 已保存")
_NEXT = LocalizedText(en="Next runs ({zone}):", zh="接下来的运行时间（{zone}）：")
_FACTS = LocalizedText(en="{doing} · results go to: {targets}", zh="{doing} · 结果发往：{targets}")
_DOING = {
    "subtask": LocalizedText(en="A fresh task for {expert}", zh="每次由 {expert} 执行新任务"),
    "session-prompt": LocalizedText(en="Prompts a session", zh="向会话发送提示"),
    "message": LocalizedText(en="Posts fixed text", zh="发送固定文字"),
    "job": LocalizedText(en="Runs a script", zh="运行脚本"),
    "reminder": LocalizedText(en="A reminder", zh="提醒"),
    "checkback": LocalizedText(en="The agent checks back", zh="Agent 回访"),
}
_TARGETS = {
    "origin": LocalizedText(en="here", zh="此处"),
    "notices": LocalizedText(en="the owner's notices", zh="所有者的通知"),
}
_RUNS_JOB = LocalizedText(
    en="Runs the script of job {id}, which wakes an agent only if it emits an event",
    zh="运行自动化任务 {id} 的脚本，只在脚本发出事件时唤醒 Agent",
)
_NOWHERE = LocalizedText(en="nowhere", zh="不发送")
_MISSED = LocalizedText(en="Schedule {id} was missed", zh="定时任务 {id} 已错过")
_WAS_DUE = LocalizedText(en="It was due {due}, and has not run.", zh="原定 {due}运行，没有执行。")
_RAN_LATER = LocalizedText(
    en="It was due {due}, and was started by hand on {started}.",
    zh="原定 {due}运行，已于 {started}手动运行。",
)
_DELETED = LocalizedText(en="It was due {due}, and has since been deleted.", zh="原定 {due}运行，现已删除。")
RUN_NOW = LocalizedText(en="Run now", zh="立即运行")


class RunMissed(Action, name="schedule.run_missed"):
    schedule_id: int


class ScheduleView(BaseModel, frozen=True):
    id: int
    name: str
    type: str
    rule: LocalizedText
    zone: str
    next_runs: list[datetime]  # in its zone
    now: datetime
    expert: str | None = None
    job_id: int | None = None
    text: str
    targets: list[str]
    gate: GateView | None = None
    warning: LocalizedText | None = None


class MissedView(BaseModel, frozen=True):
    id: int
    name: str
    due_at: datetime  # in its zone
    started_at: datetime | None = None  # by hand, in its zone
    deleted: bool = False


def with_weekday(moment: datetime, now: datetime | None = None) -> LocalizedText:
    """Formats a time with its weekday and without its zone, which the caller shows."""
    return wall_time(moment, now=now, weekday=True)


def describe_next_runs(view: ScheduleView) -> LocalizedText:
    return joined([_NEXT.format(zone=view.zone), *(with_weekday(run, view.now) for run in view.next_runs)])


def describe_action(schedule_type: str, expert: str | None) -> LocalizedText:
    return _DOING[schedule_type].format(expert=expert)


def describe_target(name: str, labels: Mapping[str, DisplayText]) -> DisplayText:
    """A delivery target's display name. `labels` overrides it where the usual word or an id would be unclear."""
    return labels.get(name) or _TARGETS.get(name, name)


def describe_schedule(view: ScheduleView, labels: Mapping[str, DisplayText]) -> LocalizedText:
    if view.job_id:
        return _RUNS_JOB.format(id=view.job_id)
    targets = (
        joined([describe_target(name, labels) for name in view.targets], ", ") if view.targets else _NOWHERE
    )
    return _FACTS.format(doing=describe_action(view.type, view.expert), targets=targets)


def created_card(view: ScheduleView) -> Card:
    return Card(
        title=_CREATED.format(id=view.id),
        subtitle=view.name,
        template="green",
        body=[
            Text(view.rule),
            Text(describe_next_runs(view)),
            Text(describe_gate(view.gate)) if view.gate else None,
            Text(view.warning, "red") if view.warning else None,
            Note(clip(view.text, 500)) if view.text else None,
            Note(describe_schedule(view, {})),
        ],
    )


def missed_card(view: MissedView) -> Card:
    due, is_open = day_and_time(view.due_at, weekday=True), not (view.started_at or view.deleted)
    if view.started_at:
        standing = _RAN_LATER.format(due=due, started=day_and_time(view.started_at, weekday=True))
    else:
        standing = (_DELETED if view.deleted else _WAS_DUE).format(due=due)
    return Card(
        title=_MISSED.format(id=view.id),
        subtitle=view.name,
        template="orange" if is_open else "grey",
        body=[
            Text(standing),
            Button(RUN_NOW, RunMissed(schedule_id=view.id), "primary_filled") if is_open else None,
        ],
    )
