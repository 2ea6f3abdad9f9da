"""One group: a summary that all its members may see, and its settings for the owner in private."""

from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import expert_access_note
from cards.admin.menu_kit import (
    BACK,
    CONVERSATION,
    CONVERSATIONS,
    EXPERT,
    SENDERS,
    ExpertView,
    OpenGroupEditor,
    ShowSection,
    facts,
    labelled,
    short_duration,
    short_name,
)
from cards.admin.monitors import MONITORS, ShowMonitors
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text
from cards.kit.text import one_line
from core.config.groups import ConversationMode, WatchSettings
from core.language import LocalizedText, joined

WatchState = Literal["on", "paused", "disabled", "off"]


class GroupView(BaseModel, frozen=True):
    chat_id: str
    name: str
    conversation: ConversationMode
    collaboration: bool
    ordinary: ExpertView | None  # None if the settings name what no longer exists
    state: WatchState
    watch: WatchSettings
    watcher: ExpertView | None
    responders: list[str] = []  # by name where known
    outlook: LocalizedText | None = None
    monitors: list[str] = []
    queued: int = 0
    failed: int = 0


WATCH_STATES: dict[WatchState, LocalizedText] = {
    "on": LocalizedText(en="On", zh="已开启"),
    "paused": LocalizedText(en="Paused, like every watch", zh="已随全局暂停"),
    "disabled": LocalizedText(en="Disabled in its settings", zh="已在设置中停用"),
    "off": LocalizedText(en="Off", zh="未开启"),
}
HOW_TO_ENROL = LocalizedText(
    en="To watch a group, mention me there with /watch on.",
    zh="在群里 @我 并发送「开启群值守」即可开启。",
)
_COLLABORATION = LocalizedText(en="Collaboration", zh="协作模式")
_OPEN = LocalizedText(en="On, any member may mention me", zh="已开启，成员都可以 @我")
_CLOSED = LocalizedText(en="Off, owner only", zh="未开启，仅限所有者")
_WATCH = LocalizedText(en="Group watch", zh="群值守")
_WATCHER = LocalizedText(en="Watch expert", zh="值守专家")
_FROM = LocalizedText(en="Takes up messages from", zh="处理来源")
_RESPONDERS = LocalizedText(en="Responders", zh="响应人")
_QUEUED = LocalizedText(en="Waiting for a place", zh="排队中")
_FAILED = LocalizedText(en="❌ Investigations that failed in the last 24 hours", zh="❌ 最近 24 小时排查失败")
_BROKEN = LocalizedText(en="⚠️ no longer in the settings", zh="⚠️ 已不在配置中，需要重新选择")
_LIMITS = LocalizedText(
    en="Up to {limit} active sessions, asleep after {sleep}", zh="最多 {limit} 个活跃会话，空闲 {sleep}后休眠"
)
_DEDUP = LocalizedText(en="Repeated alerts are merged within {window}", zh="{window}内的重复告警会合并")
_REVIEW = LocalizedText(en="Conclusions are reviewed before they are posted", zh="结论经审核后才发布")
_INSTRUCTIONS = LocalizedText(en="Standing instructions", zh="值守说明")
_SUMMARY = LocalizedText(en="How I work in this group", zh="本群概览")
_SETTINGS = LocalizedText(en="Group settings", zh="群设置")
_SENT_PRIVATELY = LocalizedText(
    en="I have sent the owner its settings in private.", zh="本群的设置已私聊发给所有者。"
)
_EDIT_CHAT = LocalizedText(en="Chat settings", zh="对话设置")
_EDIT_WATCH = LocalizedText(en="Watch settings", zh="值守设置")
MAX_NAMES_SHOWN = 10


def group_summary_card(view: GroupView, *, owner_has_settings: bool) -> Card:
    body: list[Component | None] = [
        _ordinary(view),
        Divider(),
        _watch(view),
        Note(_SENT_PRIVATELY) if owner_has_settings else None,
    ]
    return Card(title=_SUMMARY, subtitle=view.name, body=body)


def group_settings_card(view: GroupView) -> Card:
    body: list[Component | None] = [_ordinary(view), _reach(view.ordinary), Divider(), _watch(view)]
    if view.state == "off":
        body.append(Note(HOW_TO_ENROL))
    else:
        instructions = one_line(view.watch.instructions, 100)
        is_another = not (view.watcher and view.ordinary and view.watcher.reach == view.ordinary.reach)
        body += [
            _reach(view.watcher) if is_another else None,
            Note(labelled(_INSTRUCTIONS, instructions)) if instructions else None,
            Note(view.outlook) if view.outlook else None,
        ]
    buttons = [
        Button(_EDIT_WATCH, OpenGroupEditor(chat_id=view.chat_id, page="watch"), "primary"),
        Button(_EDIT_CHAT, OpenGroupEditor(chat_id=view.chat_id, page="chat")),
        Button(MONITORS, ShowMonitors(chat_id=view.chat_id)),
        Button(BACK, ShowSection(section="others" if view.state == "off" else "watched"), "text"),
    ]
    return Card(title=_SETTINGS, subtitle=view.name, body=[*body, ButtonRow(buttons)])


def _reach(worker: ExpertView | None) -> Note | Text | None:
    return expert_access_note(worker.reach) if worker and worker.reach else None


def _ordinary(view: GroupView) -> Text:
    return facts(
        labelled(CONVERSATION, CONVERSATIONS[view.conversation]),
        labelled(_COLLABORATION, _OPEN if view.collaboration else _CLOSED),
        labelled(EXPERT, view.ordinary.label if view.ordinary else _BROKEN),
    )


def _watch(view: GroupView) -> Text:
    state, watch = labelled(_WATCH, WATCH_STATES[view.state]), view.watch
    monitors = labelled(MONITORS, joined(map(short_name, view.monitors), " · ")) if view.monitors else None
    if view.state == "off":
        return facts(state, monitors)
    more = [f"+{len(view.responders) - MAX_NAMES_SHOWN}"] if len(view.responders) > MAX_NAMES_SHOWN else []
    responders = [*map(short_name, view.responders[:MAX_NAMES_SHOWN]), *more]
    return facts(
        state,
        labelled(_WATCHER, view.watcher.label if view.watcher else _BROKEN),
        labelled(_FROM, joined((SENDERS[kind] for kind in watch.sender_types), " · ")),
        monitors,
        labelled(_RESPONDERS, joined(responders, " · ")) if responders else None,
        _LIMITS.format(limit=watch.session_limit, sleep=short_duration(watch.sleep_after_seconds)),
        _DEDUP.format(window=short_duration(watch.dedup_window_seconds)) if watch.dedup else None,
        _REVIEW if watch.review else None,
        labelled(_QUEUED, str(view.queued)) if view.queued else None,
        labelled(_FAILED, str(view.failed)) if view.failed else None,
    )
