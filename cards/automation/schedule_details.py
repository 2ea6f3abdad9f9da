"""The `/schedules` pages about one schedule: details, run history and the confirmation before deleting."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import BaseModel

from cards.automation.schedule import (
    RUN_NOW,
    GateCheckView,
    ScheduleView,
    describe_gate,
    describe_gate_check,
    describe_next_runs,
    describe_schedule,
    describe_target,
)
from cards.automation.schedule_menu import (
    BACK,
    CANCELS_NOTHING,
    NUMBERED,
    PAUSE,
    REFRESH,
    RESUME,
    STATES,
    AskToDelete,
    CancelCheckback,
    Delete,
    MenuContext,
    OpenScheduleEditor,
    Pause,
    Resume,
    RunNow,
    ScheduleCardState,
    ScheduleContext,
    ShowDetails,
    ShowHistory,
    ShowList,
    click_result_line,
)
from cards.kit.components import (
    Button,
    ButtonRow,
    Card,
    Component,
    Divider,
    Note,
    Panel,
    Template,
    Text,
    clipped_to_fit,
)
from cards.kit.lists import Paging, Row
from cards.kit.text import DisplayText, clip, day_and_time, one_line
from core.language import LocalizedText, joined
from core.run_status import Firing, RunStatus

RUNS_PER_PAGE = 5

HISTORY = LocalizedText(en="History", zh="运行记录")
_NO_RUNS = LocalizedText(en="It has not run yet.", zh="还没有运行过。")
_FIRING = LocalizedText(en="Firing: {firing}", zh="触发：{firing}")
_OUTCOME = LocalizedText(en="Outcome: {outcome}", zh="结果：{outcome}")
_DELIVERY = LocalizedText(en="Delivery: {state} ({target})", zh="发送：{state}（{target}）")
_TASK = LocalizedText(en="Task {id}", zh="任务 {id}")
_SCRIPT_RUN = LocalizedText(en="Script run {id}", zh="脚本运行 {id}")
_TRIGGERS = {
    "scheduled": LocalizedText(en="Scheduled", zh="定时"),
    "manual": LocalizedText(en="Manual", zh="手动"),
}
_FIRINGS = {
    Firing.RUN: LocalizedText(en="started", zh="已启动"),
    Firing.QUEUE: LocalizedText(en="queued", zh="排队中"),
    Firing.HELD: LocalizedText(en="waiting for the daily allowance", zh="等待每日额度恢复"),
    Firing.OVER_ALLOWANCE: LocalizedText(
        en="skipped, the daily allowance was used up", zh="当天额度已用完，已跳过"
    ),
    Firing.MISSED: LocalizedText(en="missed", zh="已错过"),
    Firing.CHECKING: LocalizedText(en="checking its gate", zh="正在检查运行条件"),
    Firing.GATED: LocalizedText(en="skipped by its gate", zh="不满足运行条件，已跳过"),
    Firing.GATE_FAILED: LocalizedText(en="Gate check failed", zh="运行条件检查失败"),
    Firing.REFUSED: LocalizedText(en="could not start", zh="无法启动"),
    Firing.OFFLINE: LocalizedText(en="skipped, offline", zh="离线，已跳过"),
    Firing.OVERLAP: LocalizedText(en="skipped, the last run was still going", zh="上一次尚未结束，已跳过"),
    Firing.PAUSED: LocalizedText(en="skipped, paused", zh="暂停中，已跳过"),
}
_OUTCOMES = {
    "running": LocalizedText(en="running", zh="运行中"),
    "success": LocalizedText(en="success", zh="成功"),
    "silent_success": LocalizedText(en="success, nothing to report", zh="成功，无需汇报"),
    "failed": LocalizedText(en="failed", zh="失败"),
    "interrupted": LocalizedText(en="interrupted", zh="被中断"),
}
_DELIVERIES = {
    "sent": LocalizedText(en="sent", zh="已送达"),
    "pending": LocalizedText(en="on its way", zh="发送中"),
    "failed": LocalizedText(en="failed", zh="失败"),
    "uncertain": LocalizedText(en="may not have arrived", zh="可能未送达"),
}
_TROUBLE = {Firing.MISSED, "failed", "interrupted", "uncertain"}


class DeliveryView(BaseModel, frozen=True):
    target: str
    state: str
    error: str | None = None


class RunView(BaseModel, frozen=True):
    due_at: datetime  # in its schedule's zone
    trigger: str
    status: RunStatus
    outcome: str | None = None
    detail: str | None = None
    task_id: str | None = None
    job_run_id: str | None = None
    delivery: list[DeliveryView] = []


class HistoryView(BaseModel, frozen=True):
    id: int
    name: str
    zone: str
    runs: list[RunView]
    paging: Paging
    labels: dict[str, DisplayText] = {}
    now: datetime


def history_card(view: HistoryView, at: MenuContext) -> Card:
    def turn_to(page: int) -> ShowHistory:
        return at.then(ShowHistory, schedule_id=view.id, runs_page=page)

    def build(characters: int) -> Card:
        rows: list[Component] = [
            part
            for run in view.runs
            for part in (run_row(run, view.now, view.labels, characters=min(characters, 200)), Divider())
        ]
        back = Button(BACK, at.then(ShowDetails, schedule_id=view.id))
        refresh = [] if view.paging.page else [Button(REFRESH, turn_to(0))]
        return Card(
            title=view.name,
            subtitle=joined([HISTORY, view.zone, *view.paging.position()], " · "),
            body=[
                *(rows or [Text(_NO_RUNS, "grey")]),
                ButtonRow([*refresh, *view.paging.buttons(turn_to), back]),
            ],
        )

    return clipped_to_fit(build)


def run_row(
    run: RunView,
    now: datetime,
    labels: Mapping[str, DisplayText],
    *,
    before: DisplayText = "",
    characters: int = 200,
) -> Row:
    firing = _FIRINGS.get(run.status.firing) or str(run.status)
    ending = [_OUTCOME.format(outcome=_OUTCOMES.get(run.outcome, run.outcome))] if run.outcome else []
    lines: list[DisplayText] = [joined([_FIRING.format(firing=firing), *ending], " · ")]
    lines += [
        _DELIVERY.format(
            state=_DELIVERIES.get(sent.state, sent.state),
            target=one_line(describe_target(sent.target, labels), 40),
        )
        for sent in run.delivery
    ]
    causes = dict.fromkeys(filter(None, [run.detail, *(sent.error for sent in run.delivery)]))
    lines += [one_line(cause, characters) for cause in causes]
    lines += [_TASK.format(id=run.task_id)] if run.task_id else []
    lines += [_SCRIPT_RUN.format(id=run.job_run_id)] if run.job_run_id else []
    heading = joined(
        [day_and_time(run.due_at, now=now, weekday=True), _TRIGGERS.get(run.trigger, run.trigger)], " · "
    )
    went_wrong = _TROUBLE & {run.status.firing, run.outcome, *(sent.state for sent in run.delivery)}
    return Row([Text(joined([before, heading], ""), "red" if went_wrong else "default"), Note(joined(lines))])


SHOWN_UNFOLDED = 200

_TEMPLATES: dict[ScheduleCardState, Template] = {"active": "blue", "paused": "orange", "finished": "grey"}
_TEXT = LocalizedText(en="Text ({count} characters)", zh="内容（{count} 字）")
_LAST_RUN = LocalizedText(en="Last run: ", zh="上次运行：")
_EDIT = LocalizedText(en="Edit", zh="编辑")
_DELETE = LocalizedText(en="Delete", zh="删除")
_CANCEL_CHECKBACK = LocalizedText(en="Cancel checkback", zh="取消回访")
_REALLY = LocalizedText(en="Delete schedule {id}?", zh="删除定时任务 {id}？")
_FOR_GOOD = LocalizedText(
    en="This cannot be undone. To keep its settings, pause it instead.",
    zh="删除后无法恢复。如果想保留设置，可以改为暂停。",
)
_KEEP = LocalizedText(en="Keep it", zh="保留")


class DetailsView(BaseModel, frozen=True):
    schedule: ScheduleView
    state: ScheduleCardState
    paused_because: str | None = None
    labels: dict[str, DisplayText] = {}
    """Display names, by delivery target."""
    settings: list[DisplayText] = []
    """A line for each setting that differs from its default."""
    last_run: RunView | None = None
    last_check: GateCheckView | None = None
    news: LocalizedText | None = None


def details_card(view: DetailsView, at: MenuContext) -> Card:
    schedule = view.schedule
    here = at.then(ScheduleContext, schedule_id=schedule.id, in_list=False)
    return clipped_to_fit(
        lambda characters: Card(
            title=schedule.name,
            subtitle=joined([NUMBERED.format(id=schedule.id), STATES[view.state]], " · "),
            template=_TEMPLATES[view.state],
            body=[
                click_result_line(view.news),
                Text(clip(view.paused_because, 300), "red") if view.paused_because else None,
                Row(
                    [
                        Text(one_line(schedule.rule, characters)),
                        Note(describe_next_runs(schedule) if schedule.next_runs else schedule.zone),
                    ]
                ),
                Note(schedule.warning) if schedule.warning else None,
                _gate(view),
                Divider(),
                _text(schedule.text, characters),
                Note(joined([describe_schedule(schedule, view.labels), *view.settings])),
                *(
                    (Divider(), run_row(view.last_run, schedule.now, view.labels, before=_LAST_RUN))
                    if view.last_run
                    else ()
                ),
                *_buttons(view, here),
            ],
        )
    )


def deletion_card(schedule: ScheduleView, at: MenuContext) -> Card:
    return Card(
        title=_REALLY.format(id=schedule.id),
        subtitle=schedule.name,
        template="red",
        body=[
            Text(joined([_FOR_GOOD, CANCELS_NOTHING])),
            Note(joined([one_line(schedule.rule, 200), schedule.zone], " · ")),
            ButtonRow(
                [
                    Button(_DELETE, at.then(Delete, schedule_id=schedule.id), "danger_filled"),
                    Button(_KEEP, at.then(ShowDetails, schedule_id=schedule.id)),
                ]
            ),
        ],
    )


def _gate(view: DetailsView) -> Row | None:
    if not (gate := view.schedule.gate):
        return None
    check = describe_gate_check(view.last_check)
    has_failed = view.last_check and view.last_check.error
    return Row([Text(describe_gate(gate)), Text(check, "red") if has_failed else Note(check)])


def _text(text: str, characters: int) -> Text | Panel | None:
    if len(text) > SHOWN_UNFOLDED:
        return Panel(_TEXT.format(count=len(text)), [Text(clip(text, characters))])
    return Text(text) if text else None


def _buttons(view: DetailsView, here: ScheduleContext) -> list[ButtonRow]:
    back = Button(BACK, here.then(ShowList))
    if view.schedule.type == "checkback":
        cancel = Button(_CANCEL_CHECKBACK, here.then(CancelCheckback), "danger")
        return [ButtonRow([cancel, back] if view.state != "finished" else [back])]
    switch = {
        "active": [Button(PAUSE, here.then(Pause))],
        "paused": [Button(RESUME, here.then(Resume), "primary")],
    }.get(view.state, [])
    return [
        ButtonRow(
            [
                Button(RUN_NOW, here.then(RunNow), "primary"),
                *switch,
                Button(_EDIT, here.then(OpenScheduleEditor)),
            ]
        ),
        ButtonRow(
            [Button(HISTORY, here.then(ShowHistory)), Button(_DELETE, here.then(AskToDelete), "danger"), back]
        ),
    ]
