"""The form in `/menu` that lets several people or whole groups in, or names those who may start work by a comment."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import ExpertAccess, expert_access_note
from cards.admin.menu_kit import BACK, EXPERT, REFRESH, SAVE, ShowSection, labelled, short_name
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Form, Note, Text
from cards.kit.inputs import Caption, Input, MultiSelect, PersonPicker, Select, field_name
from cards.kit.text import DisplayText, one_line
from core.language import LocalizedText

Purpose = Literal["chat", "comments"]
MAX_CANDIDATES = 120
MAX_GROUPS = 25
MAX_EXPERTS_OFFERED = 30
MAX_EXPERTS_SHOWN = 5
"""With the other limits, what keeps the card under Feishu's 30 KB. So it is also the most that one guest can have."""
MAX_PROBLEM_CHARACTERS = 900


class OpenInvitation(Action, name="people.open"):
    purpose: Purpose = "chat"
    subject: str = ""
    """A person or a group that is in already, whose experts are to be changed."""


class SaveInvitation(Action, name="people.save"):
    form: int
    purpose: Purpose
    terms: str
    """A short digest for each expert whose reach the card showed."""


class RemoveGuestGroup(Action, name="people.remove_group"):
    chat_id: str
    page: int


class Invitation(BaseModel, frozen=True):
    """What the form's fields hold."""

    purpose: Purpose = "chat"
    people: list[str] = []
    names: str = ""
    groups: list[str] = []
    experts: list[str] = []


class InvitationView(BaseModel, frozen=True):
    form: int
    entered: Invitation
    candidates: list[str]
    """Open ids, with those who are picked first."""
    groups: dict[str, str]
    """Names by chat id, with those that are picked first."""
    experts: list[str]
    reaches: dict[str, ExpertAccess]
    terms: str
    problem: LocalizedText | None = None


LET_PEOPLE_IN = LocalizedText(en="Let people in", zh="为他人开通")
CHOOSE_AUTHORS = LocalizedText(en="Comment authors", zh="评论作者")
EXPERTS = LocalizedText(en="Experts", zh="专家")
TITLES: dict[Purpose, LocalizedText] = {"chat": LET_PEOPLE_IN, "comments": CHOOSE_AUTHORS}
_LOOKING = LocalizedText(en="Looking up my groups and their members…", zh="正在查询我所在的群和群成员……")
_PEOPLE = LocalizedText(en="People", zh="选择人员")
_NAMES = LocalizedText(en="Or names", zh="或填写姓名")
_NAMES_HINT = LocalizedText(en="Names or open ids, with commas between", zh="姓名或 open id，多个用逗号分隔")
_WHO_IS_OFFERED = LocalizedText(
    en="I know those who have written to me or share a group with me. If someone is missing, add me to a group of"
    " theirs, and refresh.",
    zh="我只认识找过我、或与我同群的人。如果找不到某人，请把我加入对方所在的群，再点刷新。",
)
_MORE_BY_NAME = LocalizedText(
    en="The lists are too long for a card: type the names of those who are not in them.",
    zh="名单太长，卡片放不下。没有列出的请直接填写名称。",
)
_GROUPS = LocalizedText(en="Everyone in these groups", zh="这些群的全部成员")
_MEANING: dict[Purpose, LocalizedText] = {
    "chat": LocalizedText(
        en="They can chat with me in private, and switch between several experts with /expert. A group lets in"
        " whoever joins it later too, guests from other organisations included, for as long as they are in it.",
        zh="开通后对方可以私聊我，有多位专家时可用 /expert 切换。"
        "按群开通时，之后入群的人（包括外部成员）同样可以使用，退群即失效。",
    ),
    "comments": LocalizedText(
        en="Their mentions in a document's comments start work. Whoever you take off this list has that work stopped.",
        zh="这些人在文档评论里 @我 即可发起任务。被移出名单的人，其评论任务会停止。",
    ),
}
_LET_THEM_IN = LocalizedText(en="Let them in", zh="开通")


def looking_card(title: LocalizedText) -> Card:
    return Card(title=title, body=[Text(_LOOKING)])


def invitation_card(view: InvitationView) -> Card:
    entered, purpose = view.entered, view.entered.purpose
    is_cut = len(view.candidates) > MAX_CANDIDATES or len(view.groups) > MAX_GROUPS
    fields: list[Component | None] = [
        Text(one_line(view.problem, MAX_PROBLEM_CHARACTERS), "red") if view.problem else None,
        *_people(view),
        Input(
            name=field_name("names", view.form),
            label=_NAMES,
            kind="multiline_text",
            placeholder=_NAMES_HINT,
            default=entered.names,
        ),
        Note(_MORE_BY_NAME if is_cut else _WHO_IS_OFFERED),
        *_groups(view),
        Note(_MEANING[purpose]),
        *_experts(view),
    ]
    save = SaveInvitation(form=view.form, purpose=purpose, terms=view.terms)
    form = Form(fields, _LET_THEM_IN if purpose == "chat" else SAVE, save, name=field_name("form", view.form))
    back = ShowSection(section="people" if purpose == "chat" else "assistant")
    buttons = ButtonRow([Button(REFRESH, OpenInvitation(purpose=purpose)), Button(BACK, back, "text")])
    return Card(title=TITLES[purpose], body=[form, buttons])


def _people(view: InvitationView) -> Sequence[Component]:
    if not (offered := view.candidates[: max(MAX_CANDIDATES, len(view.entered.people))]):
        return []
    name = field_name("people", view.form)
    return [Caption(_PEOPLE), PersonPicker(name=name, people=offered, default=view.entered.people)]


def _groups(view: InvitationView) -> Sequence[Component]:
    if not (offered := dict(list(view.groups.items())[:MAX_GROUPS])):
        return []
    names = list(offered.values())
    options: dict[str, DisplayText] = {
        chat_id: one_line(name if names.count(name) == 1 else f"{name[:24]} · {chat_id[-6:]}", 36)
        for chat_id, name in offered.items()
    }
    chosen = [chat_id for chat_id in view.entered.groups if chat_id in offered]
    return [
        Caption(_GROUPS),
        MultiSelect(name=field_name("groups", view.form), options=options, default=chosen),
    ]


def _experts(view: InvitationView) -> Sequence[Component]:
    name, chosen = field_name("experts", view.form), view.entered.experts
    offered = dict.fromkeys([*view.experts[:MAX_EXPERTS_OFFERED], *chosen])
    options: dict[str, DisplayText] = {expert: short_name(expert) for expert in offered}
    parts: list[Component]
    if view.entered.purpose == "chat":
        parts = [Caption(EXPERTS), MultiSelect(name=name, options=options, default=chosen)]
    else:
        parts = [Caption(EXPERT), Select(name=name, options=options, default=next(iter(chosen), None))]
    for expert, reach in view.reaches.items():
        parts += [Text(labelled(EXPERT, short_name(expert))), expert_access_note(reach)]
    return parts
