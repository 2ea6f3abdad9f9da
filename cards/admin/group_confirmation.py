"""Asks the owner, in the group, to confirm a change to it. Every member sees this card."""

from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import expert_access_note
from cards.admin.menu_kit import CANCEL, EXPERT, DecideGroupChange, ExpertView, facts, labelled, short_name
from cards.kit.components import Button, ButtonRow, Card, Component, Note, Template, Text
from core.config.groups import SenderKind
from core.language import LocalizedText

GroupChange = Literal["watch_on", "watch_off", "collab_on", "expert"]
ConfirmationResult = Literal["done", "cancelled", "stale"]


class ConfirmationView(BaseModel, frozen=True):
    id: int
    change: GroupChange
    group: str
    worker: ExpertView | None = None
    senders: tuple[SenderKind, ...] = ()
    outlook: LocalizedText | None = None
    is_ordinary: bool = False
    is_paused: bool = False
    ending: ConfirmationResult | None = None


_QUESTIONS = {
    "watch_on": LocalizedText(en="Watch this group?", zh="开启群值守？"),
    "watch_off": LocalizedText(en="Stop watching this group?", zh="关闭群值守？"),
    "collab_on": LocalizedText(en="Let members start work?", zh="开启协作模式？"),
    "expert": LocalizedText(en="Change this group's expert?", zh="更换本群的专家？"),
}
_AGREE = {
    "watch_on": LocalizedText(en="Start watching", zh="确认开启"),
    "watch_off": LocalizedText(en="Stop watching", zh="确认关闭"),
    "collab_on": LocalizedText(en="Let them", zh="确认开启"),
    "expert": LocalizedText(en="Change it", zh="确认更换"),
}
_DONE = {
    "watch_on": LocalizedText(en="Group watch is on", zh="群值守已开启"),
    "watch_off": LocalizedText(en="Group watch is off", zh="群值守已关闭"),
    "collab_on": LocalizedText(en="Collaboration is on", zh="协作模式已开启"),
    "expert": LocalizedText(en="This group's expert was changed", zh="本群的专家已更换"),
}
MEMBERS_MAY_ASK = LocalizedText(
    en="Any member, now or later, can mention me to give this expert work.",
    zh="群里的任何成员（包括以后加入的）都可以 @我，把工作交给这位专家。",
)
_EFFECTS = {
    "watch_on": LocalizedText(
        en="Each new topic from {senders} gets an agent's first look, with no mention needed.",
        zh="{senders}发起的每个新话题都会由 Agent 先行处理，无需 @机器人。",
    ),
    "watch_off": LocalizedText(
        en="New topics are no longer taken up. Work on those that have started is stopped, and the settings are kept.",
        zh="不再自动处理新话题。正在处理的话题会停止，设置会保留。",
    ),
    "collab_on": MEMBERS_MAY_ASK,
    "expert": LocalizedText(
        en="New conversations go to this expert, those of members and alerts too if they reach the group's."
        " What members had asked of the old one is stopped.",
        zh="新会话改由这位专家处理，原本交给本群专家的成员请求和告警也是如此。成员交给原专家的工作会停止。",
    ),
}
_IN_ORDINARY_GROUP = LocalizedText(
    en="Each new message from {senders} gets an agent's first look, in a thread under it, with no mention needed.",
    zh="{senders}发出的每条新消息都会由 Agent 先行处理，并以话题形式回复，无需 @机器人。",
)
_SENDERS: dict[tuple[SenderKind, ...], LocalizedText] = {
    ("app",): LocalizedText(en="an app", zh="应用"),
    ("user",): LocalizedText(en="a person", zh="成员"),
}
_ANYONE = LocalizedText(en="a person or an app", zh="成员或应用")
_GROUP = LocalizedText(en="Group", zh="群")
_PAUSED = LocalizedText(
    en="Every watch is paused. Resume them with /menu in private.",
    zh="所有群的值守目前已暂停，可私聊发送 /menu 恢复。",
)
_OWNER_ONLY = LocalizedText(en="Only the owner can answer this.", zh="只有所有者可以操作。")
_NEXT = LocalizedText(
    en="To try it, post a new topic without mentioning me. /menu has the settings.",
    zh="可以发一个不 @我 的新话题试试。发送 /menu 可调整设置。",
)
_NEXT_IN_ORDINARY_GROUP = LocalizedText(
    en="To try it, have your monitor post a test alert. /menu has the settings, such as whose messages are taken up.",
    zh="可以让监控系统发一条测试告警试试。发送 /menu 可调整设置，比如是否也处理成员的消息。",
)
_CANCELLED = LocalizedText(en="Cancelled", zh="已取消")
_STALE = LocalizedText(en="This card is out of date", zh="这张卡片已失效")
_UNCHANGED = LocalizedText(en="It changed nothing.", zh="没有做任何更改。")
_AGAIN = LocalizedText(
    en="It changed nothing. Send the command again.", zh="没有做任何更改，请重新发送命令。"
)


def group_facts(group: str, worker: ExpertView | None) -> Component:
    return facts(labelled(_GROUP, short_name(group)), labelled(EXPERT, worker.label) if worker else None)


def confirmation_card(view: ConfirmationView) -> Card:
    question = _QUESTIONS[view.change]
    if view.ending == "cancelled":
        return Card(title=_CANCELLED, subtitle=question, template="grey", body=[Text(_UNCHANGED)])
    if view.ending == "stale":
        return Card(title=_STALE, subtitle=question, template="grey", body=[Text(_AGAIN)])
    worker, effect = view.worker, _IN_ORDINARY_GROUP if view.is_ordinary else _EFFECTS[view.change]
    body: list[Component | None] = [
        Text(effect.format(senders=_SENDERS.get(view.senders, _ANYONE))),
        group_facts(view.group, worker),
        expert_access_note(worker.reach) if worker and worker.reach else None,
        Note(view.outlook) if view.outlook else None,
        Text(_PAUSED, "red") if view.is_paused else None,
    ]
    if view.ending:
        template: Template = "grey" if view.change == "watch_off" else "green"
        hint = (
            Text(_NEXT_IN_ORDINARY_GROUP if view.is_ordinary else _NEXT)
            if view.change == "watch_on"
            else None
        )
        return Card(title=_DONE[view.change], template=template, body=[*body, hint])
    buttons = [
        Button(_AGREE[view.change], DecideGroupChange(confirmation=view.id, agreed=True), "primary_filled"),
        Button(CANCEL, DecideGroupChange(confirmation=view.id, agreed=False)),
    ]
    return Card(title=question, template="orange", body=[*body, ButtonRow(buttons), Note(_OWNER_ONLY)])
