"""The card that asks the owner to allow a tool call that someone else's input led to. It shows the whole call."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.agents.permission import REQUEST_BYTES, reveal_invisible
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Note, Person, Template, Text
from cards.kit.limits import text_size
from cards.kit.text import day_and_time, one_line
from core.caller import SourceKind
from core.language import LocalizedText

ConsentCardState = Literal["asked", "given", "refused", "lapsed"]


class DecideConsent(Action, name="consent.decide"):
    consent: int
    allow: bool


class ConsentView(BaseModel, frozen=True):
    id: int = 0
    state: ConsentCardState = "asked"
    agent: str
    source: SourceKind
    name: str | None = None  # of the hook or the job
    person: str | None = None  # an open id
    group: str | None = None  # its name
    tool: str
    arguments: dict[str, str]
    names: dict[str, str] = {}  # display names, by the ids that appear in the arguments
    module: str | None = None
    reach: LocalizedText | None = None  # what allowing that module lets the agent do
    minutes: int
    until: datetime  # in the zone to display


_LOOKS: dict[ConsentCardState, tuple[Template, LocalizedText]] = {
    "asked": ("orange", LocalizedText(en="Let the agent use your rights?", zh="允许 Agent 使用你的权限吗？")),
    "given": ("green", LocalizedText(en="Allowed until {time}", zh="已允许，{time}前有效")),
    "refused": ("grey", LocalizedText(en="Not allowed", zh="未允许")),
    "lapsed": ("grey", LocalizedText(en="This request has expired", zh="这个请求已过期")),
}
_SOURCES: dict[SourceKind, LocalizedText] = {
    "message": LocalizedText(en="someone else's message", zh="他人的消息"),
    "comment": LocalizedText(en="a comment on a document", zh="一条文档评论"),
    "alert": LocalizedText(en="an alert", zh="一条告警"),
    "card": LocalizedText(en="the answer to a card", zh="一张卡片的回复"),
    "schedule": LocalizedText(
        en="a schedule that you did not set yourself", zh="一个并非由你亲自设定的定时任务"
    ),
    "task": LocalizedText(en="a task that you did not set yourself", zh="一个并非由你亲自交办的任务"),
    "hook": LocalizedText(en="a call to hook {name}", zh="对 Hook {name} 的一次调用"),
    "job": LocalizedText(en="an event from job {name}", zh="自动化任务 {name} 发出的事件"),
}
_WORKING_ON = LocalizedText(
    en="The agent “{agent}” is working on {source}.", zh="Agent「{agent}」正在处理{source}。"
)
_FOR = LocalizedText(en="From or for:", zh="相关人：")
_IN_GROUP = LocalizedText(en="In the group: {name}", zh="所在群：{name}")
_WANTS = LocalizedText(en="This call goes beyond that conversation:", zh="以下调用超出了那个会话的权限：")
_OPENS = LocalizedText(
    en="Allowing it lets that conversation do this as you for {minutes} minutes: {title}.",
    zh="允许后，那个会话在 {minutes} 分钟内可以以你的身份：{title}。",
)
_RISK = LocalizedText(
    en="Whoever is there may see the result, and whatever it sets up keeps your rights."
    " With no answer by {time}, it is not done.",
    zh="那里的人可能看到结果，由此创建的任务也会保留你的权限。{time}前未处理则不会执行。",
)
_ASK_AGAIN = LocalizedText(
    en="Ask the agent again for a new card.", zh="再让 Agent 试一次，就会收到新的卡片。"
)
_ALLOW_CALL = LocalizedText(en="Allow this call", zh="允许这次调用")
_ALLOW_MODULE = LocalizedText(en="Allow for {minutes} minutes", zh="允许 {minutes} 分钟")
_DENY = LocalizedText(en="Deny", zh="拒绝")
_WITHDRAW = LocalizedText(en="Withdraw", zh="收回")


def consent_card(view: ConsentView) -> Card:
    template, title = _LOOKS[view.state]
    time = day_and_time(view.until)
    yes, no = (DecideConsent(consent=view.id, allow=allow) for allow in (True, False))
    allow = _ALLOW_MODULE.format(minutes=view.minutes) if view.module else _ALLOW_CALL
    closing: dict[ConsentCardState, list[Component]] = {
        "asked": [
            ButtonRow([Button(allow, yes, "primary_filled"), Button(_DENY, no)]),
            Note(_RISK.format(time=time)),
        ],
        "given": [ButtonRow([Button(_WITHDRAW, no)])],
        "refused": [ButtonRow([Button(allow, yes)])],
        "lapsed": [Note(_ASK_AGAIN)],
    }
    source = _SOURCES[view.source].format(name=one_line(view.name or "", 80))
    body = [
        Text(_WORKING_ON.format(agent=one_line(view.agent, 60), source=source)),
        Person(view.person, before=_FOR) if view.person else None,
        Text(_IN_GROUP.format(name=one_line(view.group, 60))) if view.group else None,
        Text(_WANTS),
        Text(_call(view)),
        Text(_OPENS.format(minutes=view.minutes, title=view.reach)) if view.reach else None,
        *closing[view.state],
    ]
    return Card(title=title.format(time=time), template=template, body=body)


def fits(view: ConsentView) -> bool:
    call = _call(view)
    return len(call) <= REQUEST_BYTES and text_size(call) <= REQUEST_BYTES


def _call(view: ConsentView) -> str:
    """The call as text. Short arguments come first and continuation lines are marked, so no value hides another."""
    arguments = sorted(view.arguments.items(), key=lambda argument: len(argument[1]))
    lines = [f"• {name}: {value}".replace("\n", "\n  │ ") for name, value in arguments]
    names = [f"({one} = {one_line(name, 60)})" for one, name in view.names.items()]
    return reveal_invisible("\n".join([view.tool, *lines, *names]))
