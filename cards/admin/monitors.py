"""The pages of `/menu` on a group's monitors. They hold secret URLs, so only the owner sees them, in private."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import BaseModel

from cards.admin.menu_kit import BACK, CANCEL, ShowGroup, short_name
from cards.kit.actions import Action
from cards.kit.components import (
    Button,
    ButtonRow,
    Card,
    Component,
    Divider,
    Form,
    Markdown,
    Note,
    Panel,
    Text,
)
from cards.kit.inputs import Input, field_name
from cards.kit.lists import Paging, Row
from cards.kit.text import day_and_time, excerpt, one_line, sentences
from core.language import LocalizedText

NAME_FIELD = "name"
MAX_WATCH_CHARACTERS = 1500


class ShowMonitors(Action, name="menu.monitors"):
    chat_id: str
    page: int = 0


class ShowMonitor(Action, name="menu.monitor"):
    monitor: int
    is_removing: bool = False


class AddMonitor(Action, name="menu.add_monitor"):
    chat_id: str
    form: int


class RemoveMonitor(Action, name="menu.remove_monitor"):
    monitor: int


class MonitorView(BaseModel, frozen=True):
    id: int
    name: str
    chat_id: str
    last_posted_at: datetime | None  # these in the zone to display
    last_refused_at: datetime | None
    last_refusal: str | None


MONITORS = LocalizedText(en="Monitors", zh="监控接入")
_NONE = LocalizedText(
    en="A monitor such as Alertmanager or Grafana can post its alerts straight to me."
    " Each incident then gets one card here.",
    zh="Alertmanager、Grafana、夜莺等监控可以直接向我推送告警，每个故障在群里对应一张卡片。",
)
_LAST_POST = LocalizedText(en="Last post: {time}", zh="最近推送：{time}")
_NO_POST = LocalizedText(en="It has not posted yet.", zh="还没有收到推送。")
_REFUSED = LocalizedText(en="Refused {time}: {why}", zh="{time}被拒：{why}")
_OPEN = LocalizedText(en="Open", zh="查看")
_NAME = LocalizedText(en="A new monitor's name", zh="新监控的名称")
_ADD = LocalizedText(en="Add", zh="添加")
_PUTS_ON_WATCH = LocalizedText(en="Adding one puts the group on watch.", zh="添加后会开启本群的值守。")
_SECRET = LocalizedText(
    en="Keep this URL secret: whoever has it can post alerts.", zh="请勿泄露这个 URL：拿到它就能推送告警。"
)
_REMOVE = LocalizedText(en="Remove", zh="移除")
_REMOVE_FOR_GOOD = LocalizedText(en="Remove for good", zh="确认移除")
_STOPS_WORKING = LocalizedText(
    en="Its URL stops working at once, and cannot be brought back. The group stays on watch.",
    zh="移除后它的 URL 立即失效，且无法恢复。本群的值守保持开启。",
)


def monitors_card(
    chat_id: str,
    group: str,
    monitors: Sequence[MonitorView],
    paging: Paging,
    *,
    watch: LocalizedText,
    form: int,
) -> Card:
    rows: list[Component] = [
        Row([Text(short_name(one.name)), *_history(one)], [Button(_OPEN, ShowMonitor(monitor=one.id))])
        for one in monitors
    ]
    adding: list[Component] = [
        Input(name=field_name(NAME_FIELD, form), label=_NAME, required=True, placeholder="prometheus"),
        Note(one_line(sentences(_PUTS_ON_WATCH, watch), MAX_WATCH_CHARACTERS)),
    ]
    turning = paging.buttons(lambda page: ShowMonitors(chat_id=chat_id, page=page))
    body = [
        *(rows or [Note(_NONE)]),
        Divider(),
        Form(adding, _ADD, AddMonitor(chat_id=chat_id, form=form)),
        ButtonRow([*turning, Button(BACK, ShowGroup(chat_id=chat_id), "text")]),
    ]
    return Card(title=MONITORS, subtitle=group, body=body)


def monitor_card(
    view: MonitorView, url: str | None, warning: LocalizedText | None, setup: Mapping[str, LocalizedText]
) -> Card:
    buttons = [
        Button(_REMOVE, ShowMonitor(monitor=view.id, is_removing=True), "danger"),
        Button(BACK, ShowMonitors(chat_id=view.chat_id), "text"),
    ]
    body: list[Component | None] = [
        Text(url) if url else None,
        Note(_SECRET) if url else None,
        Text(warning, "red") if warning else None,
        *_history(view),
        *(Panel(sender, [Markdown(lines)]) for sender, lines in setup.items()),
        ButtonRow(buttons),
    ]
    return Card(title=MONITORS, subtitle=view.name, body=body)


def removal_card(view: MonitorView) -> Card:
    buttons = [
        Button(CANCEL, ShowMonitor(monitor=view.id)),
        Button(_REMOVE_FOR_GOOD, RemoveMonitor(monitor=view.id), "danger"),
    ]
    return Card(title=MONITORS, subtitle=view.name, body=[Text(_STOPS_WORKING), ButtonRow(buttons)])


def _history(view: MonitorView) -> list[Note]:
    lines = [_LAST_POST.format(time=day_and_time(view.last_posted_at)) if view.last_posted_at else _NO_POST]
    if view.last_refused_at:
        why = excerpt(view.last_refusal or "", 200)
        lines.append(_REFUSED.format(time=day_and_time(view.last_refused_at), why=why))
    return [Note(line) for line in lines]
