"""The cards on which someone asks for access, in private or for a group, and the owner decides."""

from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import ExpertAccess, expert_access_note
from cards.admin.group_confirmation import MEMBERS_MAY_ASK, group_facts
from cards.admin.menu_kit import ExpertView
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Note, Person, Template, Text
from cards.kit.text import clip, one_line
from core.language import LocalizedText


class RequestAccess(Action, name="access.ask"):
    open_id: str


class DecideAccess(Action, name="access.decide"):
    open_id: str
    allow: bool
    expert: str
    terms: str = ""
    """A digest of what the card said that the expert can access."""


class CheckAccess(Action, name="access.check"):
    open_id: str


class StrangerView(BaseModel, frozen=True):
    open_id: str
    state: Literal["refused", "asked", "allowed", "denied", "ended", "revoked", "replaced"] = "refused"


class ExpertOption(BaseModel, frozen=True):
    expert: str
    reach: ExpertAccess
    terms: str = ""


class AccessRequestView(BaseModel, frozen=True):
    open_id: str
    name: str | None = None
    offers: list[ExpertOption] = []
    expert: str | None = None  # once allowed
    state: Literal["asked", "allowed", "denied", "ended", "revoked"] = "asked"


_ENDED = LocalizedText(en="Your access has ended", zh="你的授权已结束")
_TO_STRANGER: dict[str, tuple[Template, LocalizedText, LocalizedText]] = {
    "refused": (
        "blue",
        LocalizedText(en="This bot is private", zh="这个机器人暂未对你开放"),
        LocalizedText(
            en="Sorry, I can only help people whom my owner has let in. Would you like me to ask?",
            zh="抱歉，我目前只能为获得授权的人服务。需要我帮你向所有者申请吗？",
        ),
    ),
    "asked": (
        "blue",
        LocalizedText(en="Request sent", zh="申请已发送"),
        LocalizedText(
            en="I have asked my owner. The answer will appear here. If it is yes, I will take up what you have sent.",
            zh="已经向所有者申请，结果会显示在这里。通过后我会处理你已发的消息，不用重发。",
        ),
    ),
    "allowed": (
        "green",
        LocalizedText(en="You have access", zh="申请已通过"),
        LocalizedText(en="Welcome! /help lists what I can do.", zh="欢迎！发送 /help 可查看用法。"),
    ),
    "denied": (
        "grey",
        LocalizedText(en="Request declined", zh="申请未通过"),
        LocalizedText(
            en="Sorry, my owner has not given you access for now.", zh="抱歉，所有者暂时没有为你开通。"
        ),
    ),
    "ended": (
        "grey",
        _ENDED,
        LocalizedText(
            en="My owner's settings no longer let you chat with me, or you have left the group that did."
            " What you had asked for here has been stopped, and your schedules are paused.",
            zh="所有者调整了设置，或你已不在获得授权的群里，因此不能再私聊使用。你在这里发起的工作已停止，定时任务已暂停。",
        ),
    ),
    "revoked": (
        "grey",
        _ENDED,
        LocalizedText(
            en="My owner has revoked it, here and in groups."
            " What you had asked for has been stopped, and your schedules are paused.",
            zh="所有者撤销了你的授权，私聊和群聊都不能再使用。你发起的工作已停止，定时任务已暂停。",
        ),
    ),
    "replaced": (
        "grey",
        LocalizedText(en="Out of date", zh="这张卡片已失效"),
        LocalizedText(en="See the newer card below.", zh="请看后面的新卡片。"),
    ),
}
_ASK = LocalizedText(en="Ask for access", zh="申请使用")

_TO_OWNER: dict[str, tuple[Template, LocalizedText]] = {
    "asked": ("orange", LocalizedText(en="Access request", zh="使用申请")),
    "allowed": ("green", LocalizedText(en="Access allowed", zh="已同意使用申请")),
    "denied": ("grey", LocalizedText(en="Access denied", zh="已拒绝使用申请")),
    "revoked": ("grey", LocalizedText(en="Access revoked", zh="已撤销授权")),
    "ended": ("grey", LocalizedText(en="No access", zh="目前没有授权")),
}
_KEPT_OUT = LocalizedText(
    en="They can start no work, in private or in a group, until you unblock them under People in /menu.",
    zh="对方在私聊和群聊里都不能发起工作，除非你在 /menu 的「授权名单」里解除。",
)
_NOTES = {
    "asked": LocalizedText(
        en="Denying also keeps them from starting work in groups.", zh="拒绝后，对方在群里也不能发起工作。"
    ),
    "denied": _KEPT_OUT,
    "revoked": _KEPT_OUT,
    "ended": LocalizedText(
        en="They cannot chat in private now, and may ask again.", zh="对方目前不能私聊使用，可以重新申请。"
    ),
}
_SUMMARY = LocalizedText(en="{title}: {name}", zh="{title}：{name}")
_ASKED = LocalizedText(en="asked to use this bot.", zh="申请使用这个机器人。")
_WOULD_REACH = LocalizedText(
    en="Let them talk to the expert “{expert}”?", zh="让对方与专家「{expert}」对话？"
)
_REACHES = LocalizedText(
    en="They can now talk to the expert “{expert}”.", zh="对方现在可以与专家「{expert}」对话。"
)
_ALLOW = LocalizedText(en="Allow", zh="同意")
_ALLOW_ONE = LocalizedText(en="Allow {expert}", zh="同意使用 {expert}")
MAX_EXPERT_OPTIONS = 8
_CHECK = LocalizedText(en="Check again", zh="重新检查")
_DENY = LocalizedText(en="Deny", zh="拒绝")


def stranger_card(view: StrangerView) -> Card:
    template, title, text = _TO_STRANGER[view.state]
    may_ask = view.state in ("refused", "ended")
    ask = Button(_ASK, RequestAccess(open_id=view.open_id), "primary_filled") if may_ask else None
    return Card(title=title, template=template, body=[Text(text), ask])


def access_request_card(view: AccessRequestView) -> Card:
    template, title = _TO_OWNER[view.state]
    body: list[Component] = [Person(view.open_id, after=_ASKED)]
    if view.state == "asked":
        body += _choices(view)
    elif view.expert:
        body.append(Text(_REACHES.format(expert=clip(view.expert, 40))))
    if note := _NOTES.get(view.state):
        body.append(Note(note))
    name = clip(view.name or "", 60)
    # People choose their own names, so the id is shown too.
    body.append(Note(one_line(f"{name} · {view.open_id}" if name else view.open_id, 140)))
    summary = _SUMMARY.format(title=title, name=name) if name else title
    return Card(title=title, summary=summary, template=template, body=body)


def _choices(view: AccessRequestView) -> list[Component]:
    offers, parts = view.offers, list[Component]()
    for offer in offers:
        parts += [Text(_WOULD_REACH.format(expert=clip(offer.expert, 40))), expert_access_note(offer.reach)]
    buttons = [
        Button(
            _ALLOW if len(offers) == 1 else _ALLOW_ONE.format(expert=offer.expert),
            DecideAccess(open_id=view.open_id, allow=True, expert=offer.expert, terms=offer.terms),
            "primary_filled" if len(offers) == 1 else "primary",
        )
        for offer in offers
        if not offer.reach.obstacle
    ]
    if len(buttons) < len(offers):
        buttons.append(Button(_CHECK, CheckAccess(open_id=view.open_id)))
    deny = Button(_DENY, DecideAccess(open_id=view.open_id, allow=False, expert=""))
    return [*parts, ButtonRow([*buttons, deny])]


RequestState = Literal["asked", "opened", "declined", "replaced"]


class RequestGroupAccess(Action, name="group.ask"):
    chat_id: str


class DecideGroupAccess(Action, name="group.decide"):
    request: int
    allow: bool
    terms: str = ""
    """A digest of the access that the card said members would get."""


class GroupRequestView(BaseModel, frozen=True):
    id: int
    group: str
    asked_by: str  # an open id
    state: RequestState = "asked"
    worker: ExpertView | None = None  # None if the settings no longer have it
    terms: str = ""


_NOT_OPEN = LocalizedText(en="This group is not open to members", zh="本群还没有对成员开放")
_NOT_ACTED = LocalizedText(
    en="Sorry, I have not acted on your message. Members can give me work here once my owner turns collaboration on.",
    zh="抱歉，这条消息我没有处理。所有者开启协作模式后，成员才能在群里把工作交给我。",
)
_IN_PRIVATE = LocalizedText(
    en="You do have access in a private chat with me.", zh="你已经可以私聊我，把工作交给我。"
)
_AS_RESPONDER = LocalizedText(
    en="As a responder, you can mention me in a topic that the watch has taken up.",
    zh="作为响应人，你可以在值守已接手的话题里 @我。",
)
_HOURLY = LocalizedText(
    en="I say this at most once an hour to each person.", zh="这条提示对每个人每小时最多发一次。"
)
_ASK_OWNER = LocalizedText(en="Ask the owner", zh="向所有者申请")
_TO_MEMBER: dict[RequestState, tuple[Template, LocalizedText, LocalizedText]] = {
    "asked": (
        "blue",
        LocalizedText(en="Request sent", zh="申请已发送"),
        LocalizedText(
            en="I have asked my owner to open this group to its members. The answer will appear here.",
            zh="已向所有者申请对本群成员开放，结果会显示在这里。",
        ),
    ),
    "opened": (
        "green",
        LocalizedText(en="The owner opened this group", zh="所有者已对成员开放本群"),
        LocalizedText(en="Mention me to give me work.", zh="@我 即可把工作交给我。"),
    ),
    "declined": (
        "grey",
        LocalizedText(en="Request declined", zh="申请未通过"),
        LocalizedText(
            en="Sorry, my owner did not open this group. It can be asked for again a day after that answer.",
            zh="抱歉，所有者没有对成员开放本群。答复满一天后可以重新申请。",
        ),
    ),
}
_GROUP_TO_OWNER: dict[RequestState, tuple[Template, LocalizedText]] = {
    "asked": ("orange", LocalizedText(en="Open this group to its members?", zh="对群成员开放？")),
    "opened": ("green", LocalizedText(en="Opened to its members", zh="已对群成员开放")),
    "declined": ("grey", LocalizedText(en="Declined", zh="已拒绝申请")),
    "replaced": ("grey", LocalizedText(en="There is a newer card for this", zh="这项申请已有更新的卡片")),
}
_ASKED_IN_GROUP = LocalizedText(en="asked to give me work in this group.", zh="申请在这个群里把工作交给我。")
_NO_EXPERT = LocalizedText(
    en="This group's expert is no longer in the settings. Mention me there with /menu, and choose another.",
    zh="这个群的专家已不在配置中。请在群里 @我 发送 /menu 重新选择。",
)
_TO_CLOSE = LocalizedText(
    en="To close it, mention me there with /collab off.", zh="如需关闭，请在群里 @我 发送 /collab off。"
)
_OPEN = LocalizedText(en="Open it", zh="开放")
_DECLINE = LocalizedText(en="Decline", zh="拒绝")


def closed_group_card(chat_id: str, *, may_chat: bool, is_responder: bool) -> Card:
    body = [
        Text(_NOT_ACTED),
        Text(_AS_RESPONDER) if is_responder else None,
        Text(_IN_PRIVATE) if may_chat else None,
        Button(_ASK_OWNER, RequestGroupAccess(chat_id=chat_id), "primary_filled"),
        Note(_HOURLY),
    ]
    return Card(title=_NOT_OPEN, template="blue", body=body)


def members_card(state: RequestState) -> Card:
    template, title, text = _TO_MEMBER[state]
    return Card(title=title, template=template, body=[Text(text)])


def group_request_card(view: GroupRequestView) -> Card:
    template, title = _GROUP_TO_OWNER[view.state]
    body: list[Component | None] = [
        Person(view.asked_by, after=_ASKED_IN_GROUP),
        group_facts(view.group, view.worker),
    ]
    if view.state == "asked":
        body += _group_choices(view)
    elif view.state == "opened":
        body.append(Note(_TO_CLOSE))
    return Card(title=title, template=template, body=body)


def _group_choices(view: GroupRequestView) -> list[Component]:
    reach = view.worker.reach if view.worker else None
    if reach and not reach.obstacle:
        first = Button(
            _OPEN, DecideGroupAccess(request=view.id, allow=True, terms=view.terms), "primary_filled"
        )
    else:
        first = Button(
            _CHECK, DecideGroupAccess(request=view.id, allow=True)
        )  # Empty `terms` only checks again.
    return [
        Text(MEMBERS_MAY_ASK),
        expert_access_note(reach) if reach else Text(_NO_EXPERT, "red"),
        ButtonRow([first, Button(_DECLINE, DecideGroupAccess(request=view.id, allow=False))]),
    ]
