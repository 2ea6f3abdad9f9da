"""The pages of `/menu` in a private chat: home, groups, people and notices."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.admin.admins import ADMINS, ShowAdmins
from cards.admin.group_settings import HOW_TO_ENROL, WATCH_STATES, WatchState
from cards.admin.invitation import EXPERTS, LET_PEOPLE_IN, OpenInvitation, RemoveGuestGroup
from cards.admin.menu_kit import (
    BACK,
    EXPERT,
    REFRESH,
    Columns,
    OpenGroupEditor,
    Revoke,
    Section,
    SetPause,
    ShowGroup,
    ShowSchedules,
    ShowSection,
    Unblock,
    WideButton,
    facts,
    labelled,
    short_name,
)
from cards.admin.reload import RELOAD, ReloadSettings
from cards.base import NoticeView
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text
from cards.kit.lists import Paging, Row
from cards.kit.text import DisplayText, clip, day_and_time, excerpt
from core.language import LocalizedText, joined


class HomeView(BaseModel, frozen=True):
    bot_name: str = ""
    problem: str | None = None
    started_at: datetime  # in the zone to display, like `paused_since`
    expert: str
    attached: list[str] | None = None  # None if no attached agent is connected or expected
    waiting: int = 0
    set_aside: int = 0
    undelivered: int = 0
    watched: int = 0
    paused_since: datetime | None = None
    schedules: int = 0
    notices: int = 0
    quota: LocalizedText | None = None
    is_for_owner: bool = True  # False for an admin


MENU = LocalizedText(en="Menu", zh="菜单")
ASSISTANT = LocalizedText(en="Assistant settings", zh="助手设置")
DEFAULT_EXPERT = LocalizedText(en="Default expert", zh="默认专家")
PEOPLE = LocalizedText(en="People", zh="授权名单")
NOTICES = LocalizedText(en="Notices", zh="通知")
_GROUPS = LocalizedText(en="Groups", zh="群值守")
_SCHEDULES = LocalizedText(en="Schedules", zh="定时任务")
_RUNNING = LocalizedText(en="Running since {time}", zh="运行正常，启动于 {time}")
_ATTACHED = LocalizedText(en="Attached agents", zh="在线 Agent")
_NOBODY = LocalizedText(en="none", zh="无")
_COUNTS = LocalizedText(
    en="Watched groups: {watched} · Schedules: {schedules} · Notices: {notices}",
    zh="值守群 {watched} 个 · 定时任务 {schedules} 个 · 通知 {notices} 条",
)
_BACKLOG = LocalizedText(
    en="{waiting} waiting for an agent · {set_aside} set aside · {undelivered} not delivered",
    zh="等待 Agent {waiting} 条 · 已搁置 {set_aside} 条 · 未送达 {undelivered} 条",
)
_PAUSED = LocalizedText(
    en="Every watch has been paused since {time}. Alerts are kept for a digest.",
    zh="所有群的值守从 {time} 起暂停，期间的告警会汇总成摘要。",
)
_PAUSE = LocalizedText(en="Pause watches", zh="暂停全部值守")
_RESUME = LocalizedText(en="Resume watches", zh="恢复全部值守")
_GUEST_CHOICES = LocalizedText(
    en="/expert NAME switches between {experts}.", zh="发送 /expert 名称 可在 {experts} 之间切换。"
)
_GUEST_HINT = LocalizedText(
    en="/help lists the commands that you can use.", zh="发送 /help 查看你可以使用的命令。"
)


def home_card(view: HomeView) -> Card:
    attached = joined(map(short_name, view.attached[:5]), " · ") if view.attached else _NOBODY
    has_backlog = view.waiting or view.set_aside or view.undelivered
    body: list[Component | None] = [
        Text(clip(view.problem, 300), "red") if view.problem else None,
        facts(
            None if view.problem else _RUNNING.format(time=day_and_time(view.started_at)),
            labelled(DEFAULT_EXPERT, short_name(view.expert)),
            None if view.attached is None else labelled(_ATTACHED, attached),
        ),
        Note(joined([_COUNTS, _BACKLOG] if has_backlog else [_COUNTS]).format(**dict(view))),
        Note(view.quota) if view.quota else None,
        Text(_PAUSED.format(time=day_and_time(view.paused_since)), "red") if view.paused_since else None,
        Divider(),
    ]
    buttons = [
        Button(ASSISTANT, ShowSection(section="assistant")),
        Button(LET_PEOPLE_IN, OpenInvitation()),
        Button(PEOPLE, ShowSection(section="people")),
        Button(_GROUPS, ShowSection(section="watched")),
        Button(_SCHEDULES, ShowSchedules()),
        *(
            [Button(NOTICES, ShowSection(section="notices")), Button(ADMINS, ShowAdmins())]
            if view.is_for_owner
            else []
        ),
        Button(REFRESH, ShowSection(section="home")),
    ]
    body += [Columns([[WideButton(one)] for one in buttons[at : at + 2]]) for at in range(0, len(buttons), 2)]
    body.append(WideButton(Button(RELOAD, ReloadSettings())))
    if view.paused_since:
        body.append(WideButton(Button(_RESUME, SetPause(paused=False), "primary_filled")))
    elif view.watched:
        body.append(WideButton(Button(_PAUSE, SetPause(paused=True), "danger")))
    return Card(title=MENU, subtitle=view.bot_name, template="orange" if view.problem else "blue", body=body)


def guest_card(expert: str, choices: Sequence[str] = ()) -> Card:
    body: list[Component | None] = [
        Text(labelled(EXPERT, short_name(expert))),
        Note(_GUEST_CHOICES.format(experts=_names(choices))) if len(choices) > 1 else None,
        Note(_GUEST_HINT),
        Button(_SCHEDULES, ShowSchedules()),
    ]
    return Card(title=MENU, body=body)


class GroupRow(BaseModel, frozen=True):
    chat_id: str
    name: str
    state: WatchState
    expert: str | None
    collaboration: bool


class PersonRow(BaseModel, frozen=True):
    open_id: str
    name: str | None
    standing: Literal["listed", "member", "allowed", "denied"]
    """`listed` is let in by `allow_users` or `private_chats`, and `member` by a group."""
    experts: list[str] = []


class GuestGroupRow(BaseModel, frozen=True):
    chat_id: str
    name: str
    experts: list[str]
    members: int | None  # None until they have been listed
    problem: str | None = None


_WATCHED = LocalizedText(en="Watched groups", zh="值守中的群")
_OTHERS = LocalizedText(en="Other groups", zh="其他群")
_NO_OTHERS = LocalizedText(
    en="No other group has settings. Mention me with /menu in a group to give it some.",
    zh="还没有其他单独设置过的群。在群里 @我 并发送 /menu 即可设置。",
)
_COLLABORATION = LocalizedText(en="Collaboration", zh="协作模式")
_DETAILS = LocalizedText(en="Details", zh="详情")
_EDIT = LocalizedText(en="Settings", zh="设置")
_NO_PEOPLE = LocalizedText(
    en="Nobody has been let in. Whoever writes to me can ask you for access.",
    zh="还没有为任何人开通。别人私聊我时可以向你申请。",
)
_EVERYONE = LocalizedText(
    en="Private chats are open to everyone whom you have not kept out.",
    zh="私聊目前对所有人开放，被拒绝或撤销的人除外。",
)
_LISTED = LocalizedText(en="Let in by the settings", zh="由设置开通")
_MEMBER = LocalizedText(en="Let in by a group", zh="随所在群开通")
_EVERYONE_IN = LocalizedText(en="Everyone in {group}", zh="群 {group} 的全部成员")
_MEMBER_COUNT = LocalizedText(en="Members: {count}", zh="成员 {count} 人")
_REMOVE = LocalizedText(en="Remove", zh="移除")
_DENIED = LocalizedText(en="Kept out, in groups too", zh="已拒绝，群聊里也不能使用")
_REVOKE = LocalizedText(en="Revoke", zh="撤销")
_RECONSIDER = LocalizedText(en="Unblock", zh="解除")
_NO_NOTICES = LocalizedText(en="Nothing has needed your attention.", zh="没有需要你关注的事。")
_TIMES = LocalizedText(en="{count} times", zh="{count} 次")


def groups_card(rows: Sequence[GroupRow], paging: Paging, *, watched: bool) -> Card:
    body: list[Component] = [_group(row) for row in rows] or [Note(HOW_TO_ENROL if watched else _NO_OTHERS)]
    if watched:
        return _paged(_WATCHED, "watched", paging, body, Button(_OTHERS, ShowSection(section="others")))
    return _paged(_OTHERS, "others", paging, body, Button(_WATCHED, ShowSection(section="watched")))


def people_card(rows: Sequence[GuestGroupRow | PersonRow], paging: Paging, *, open_to_everyone: bool) -> Card:
    body: list[Component] = [
        _person(row, paging.page) if isinstance(row, PersonRow) else _guest_group(row, paging.page)
        for row in rows
    ]
    if open_to_everyone:
        body.insert(0, Text(_EVERYONE, "red"))
    return _paged(
        PEOPLE,
        "people",
        paging,
        body or [Note(_NO_PEOPLE)],
        Button(LET_PEOPLE_IN, OpenInvitation(), "primary"),
    )


def notices_card(notices: Sequence[NoticeView], paging: Paging) -> Card:
    return _paged(NOTICES, "notices", paging, [_notice(one) for one in notices] or [Note(_NO_NOTICES)])


def _paged(
    title: LocalizedText, section: Section, paging: Paging, body: Sequence[Component], *more: Button
) -> Card:
    turning = paging.buttons(lambda page: ShowSection(section=section, page=page))
    buttons = ButtonRow([*turning, *more, Button(BACK, ShowSection(section="home"), "text")])
    subtitle: DisplayText = next(iter(paging.position()), "")
    return Card(title=title, subtitle=subtitle, body=[*body, buttons])


def _group(row: GroupRow) -> Row:
    details = [
        WATCH_STATES[row.state] if row.state != "off" else None,
        labelled(EXPERT, short_name(row.expert)) if row.expert else None,
        _COLLABORATION if row.collaboration else None,
    ]
    lines = [Text(short_name(row.name)), Note(joined(filter(None, details), " · ")) if any(details) else None]
    edit = OpenGroupEditor(chat_id=row.chat_id, page="chat" if row.state == "off" else "watch")
    return Row(lines, [Button(_DETAILS, ShowGroup(chat_id=row.chat_id)), Button(_EDIT, edit)])


def _person(row: PersonRow, page: int) -> Row:
    # People choose their own names, so the id is shown too.
    name, open_id = (
        Text(short_name(row.name or row.open_id)),
        Note(short_name(row.open_id)) if row.name else None,
    )
    if row.standing == "denied":
        return Row(
            [name, Note(_DENIED), open_id], [Button(_RECONSIDER, Unblock(open_id=row.open_id, page=page))]
        )
    how = {"listed": Note(_LISTED), "member": Note(_MEMBER)}.get(row.standing)
    revoke = Button(_REVOKE, Revoke(open_id=row.open_id, page=page), "danger")
    return Row(
        [name, _experts(row.experts), how, open_id],
        [Button(EXPERTS, OpenInvitation(subject=row.open_id)), revoke],
    )


def _guest_group(row: GuestGroupRow, page: int) -> Row:
    count = None if row.members is None else Note(_MEMBER_COUNT.format(count=row.members))
    lines: list[Component | None] = [
        Text(_EVERYONE_IN.format(group=short_name(row.name))),
        _experts(row.experts),
        Text(clip(row.problem, 300), "red") if row.problem else count,
    ]
    remove = Button(_REMOVE, RemoveGuestGroup(chat_id=row.chat_id, page=page), "danger")
    return Row(lines, [Button(EXPERTS, OpenInvitation(subject=row.chat_id)), remove])


def _experts(names: Sequence[str]) -> Note:
    return Note(labelled(EXPERTS if len(names) > 1 else EXPERT, _names(names) if names else _NOBODY))


def _names(experts: Sequence[str]) -> LocalizedText:
    return joined(map(short_name, experts), " · ")


def _notice(notice: NoticeView) -> Row:
    when = [day_and_time(notice.last_at), *([_TIMES.format(count=notice.count)] if notice.count > 1 else [])]
    detail = excerpt(notice.detail, 300)
    return Row([Text(notice.title), Note(detail) if detail else None, Note(joined(when, " · "))])
