"""The `/schedules` card: its list page, with the actions and labels that all its pages use."""

from datetime import datetime
from typing import Literal, TypeVar

from pydantic import BaseModel

from cards.automation.schedule import with_weekday
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text
from cards.kit.lists import Paging, Row
from cards.kit.text import one_line
from core.language import LocalizedText, joined


class MenuContext(BaseModel, frozen=True):
    card: str
    """The card's delivery id, from which its conversation is found."""
    page: int = 0
    """The page of the list to come back to."""
    drawn_by: int
    """The event that drew this button, so that pressing it twice has one effect."""

    def then(self, kind: "type[Next]", **fields: object) -> "Next":
        return kind.model_validate(self.model_dump() | fields)


Next = TypeVar("Next", bound=MenuContext)


class ScheduleContext(MenuContext, frozen=True):
    schedule_id: int
    in_list: bool = False
    """Whether the button is on a row of the list. If so, the card still shows the list after the click."""


class ShowList(MenuContext, Action, name="schedules.list", frozen=True):
    pass


class ShowDetails(ScheduleContext, Action, name="schedules.details", frozen=True):
    pass


class ShowHistory(ScheduleContext, Action, name="schedules.history", frozen=True):
    runs_page: int = 0


class Pause(ScheduleContext, Action, name="schedules.pause", frozen=True):
    pass


class Resume(ScheduleContext, Action, name="schedules.resume", frozen=True):
    pass


class RunNow(ScheduleContext, Action, name="schedules.run", frozen=True):
    pass


class AskToDelete(ScheduleContext, Action, name="schedules.ask_to_delete", frozen=True):
    pass


class Delete(ScheduleContext, Action, name="schedules.delete", frozen=True):
    pass


class CancelCheckback(ScheduleContext, Action, name="schedules.cancel_checkback", frozen=True):
    pass


class OpenNew(MenuContext, Action, name="schedules.new", frozen=True):
    pass


class OpenScheduleEditor(ScheduleContext, Action, name="schedules.edit", frozen=True):
    pass


class SaveNew(MenuContext, Action, name="schedules.create", frozen=True):
    form: int | None = None
    """The number in the names of the form's fields (see `field_name`)."""


class SaveEdit(ScheduleContext, Action, name="schedules.update", frozen=True):
    version: int
    form: int | None = None
    editor: int | None = None
    """The id of the `Editor` row that holds the values that the form was opened with."""


ScheduleCardState = Literal["active", "paused", "finished"]

STATES: dict[ScheduleCardState, LocalizedText] = {
    "active": LocalizedText(en="Active", zh="已启用"),
    "paused": LocalizedText(en="Paused", zh="已暂停"),
    "finished": LocalizedText(en="Finished", zh="已结束"),
}
NUMBERED = LocalizedText(en="Schedule {id}", zh="定时任务 {id}")
PAUSE = LocalizedText(en="Pause", zh="暂停")
RESUME = LocalizedText(en="Resume", zh="恢复")
CANCEL = LocalizedText(en="Cancel", zh="取消")
BACK = LocalizedText(en="Back", zh="返回")
REFRESH = LocalizedText(en="Refresh", zh="刷新")
CANCELS_NOTHING = LocalizedText(en="Nothing that is running is cancelled.", zh="正在运行的任务不会被取消。")


def click_result_line(news: LocalizedText | None) -> Text | None:
    """A line that says what the last click did. A toast disappears too fast for a whole sentence."""
    return Text(news, "blue") if news else None


ROWS_PER_PAGE = 5

_TITLE = LocalizedText(en="Schedules", zh="定时任务")
_IN_ALL = LocalizedText(en="{total} in all", zh="共 {total} 个")
_MADE_HERE = LocalizedText(en="{total} made here", zh="在这里创建的 {total} 个")
_EMPTY = LocalizedText(
    en="No schedules here yet. Make one below, or ask the agent.",
    zh="这里还没有定时任务。可以直接新建，也可以让 Agent 来创建。",
)
_NEXT = LocalizedText(en="Next: {time}", zh="下次：{time}")
_CHECKBACK = LocalizedText(en="Checkback", zh="Agent 回访")
_FAILING = LocalizedText(en="Failed runs in a row: {count}", zh="已连续失败 {count} 次")
_DETAILS = LocalizedText(en="Details", zh="详情")
_NEW = LocalizedText(en="New", zh="新建")


class RowView(BaseModel, frozen=True):
    id: int
    name: str
    state: ScheduleCardState
    is_checkback: bool = False
    rule: LocalizedText
    next_run: datetime | None = None  # in its zone
    zone: str
    failures: int = 0


class ListView(BaseModel, frozen=True):
    rows: list[RowView]
    paging: Paging
    shows_all: bool
    now: datetime
    news: LocalizedText | None = None


def list_card(view: ListView, at: MenuContext) -> Card:
    at = at.then(MenuContext, page=view.paging.page)
    rows: list[Component] = [part for row in view.rows for part in (_row(row, view.now, at), Divider())]
    count = (_IN_ALL if view.shows_all else _MADE_HERE).format(total=view.paging.total)
    turning = view.paging.buttons(lambda page: at.then(ShowList, page=page))
    return Card(
        title=_TITLE,
        subtitle=joined([count, *view.paging.position()], " · ") if rows else "",
        body=[
            click_result_line(view.news),
            *(rows or [Text(_EMPTY, "grey")]),
            ButtonRow(
                [
                    Button(_NEW, at.then(OpenNew), "primary_filled"),
                    *(turning or [Button(REFRESH, at.then(ShowList))]),
                ]
            ),
        ],
    )


def _row(row: RowView, now: datetime, at: MenuContext) -> Row:
    standing = _NEXT.format(time=with_weekday(row.next_run, now)) if row.next_run else STATES[row.state]
    buttons = [Button(_DETAILS, at.then(ShowDetails, schedule_id=row.id))]
    if row.is_checkback:
        buttons.append(Button(CANCEL, at.then(CancelCheckback, schedule_id=row.id)))
    elif row.state == "active":
        buttons.append(Button(PAUSE, at.then(Pause, schedule_id=row.id, in_list=True)))
    elif row.state == "paused":
        buttons.append(Button(RESUME, at.then(Resume, schedule_id=row.id, in_list=True), "primary"))
    return Row(
        [
            Text(one_line(f"#{row.id} {row.name}", 50), "default" if row.state == "active" else "grey"),
            Note(_CHECKBACK if row.is_checkback else one_line(row.rule, 80)),
            Note(joined([standing, row.zone], " · ")),
            Text(_FAILING.format(count=row.failures), "red") if row.failures else None,
        ],
        buttons,
    )
