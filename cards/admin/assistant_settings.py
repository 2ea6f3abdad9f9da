"""The form of the bot's own settings."""

from pydantic import BaseModel

from cards.access.expert_access import expert_access_note
from cards.admin.menu import ASSISTANT, DEFAULT_EXPERT
from cards.admin.menu_kit import (
    BACK,
    CONVERSATIONS,
    SAVE,
    UNSET,
    ExpertView,
    SaveAssistant,
    ShowSection,
    choice,
    short_name,
)
from cards.comments import COMMENTS, ShowComments
from cards.kit.components import Button, Card, Component, Form, Note, Text
from cards.kit.inputs import field_name
from cards.kit.text import DisplayText
from core.language import LocalizedText

MAX_EXPERTS = 40


class AssistantView(BaseModel, frozen=True):
    form: int
    opened_on: str
    values: dict[str, str | None]  # by the name of the setting
    experts: list[str]
    problem: LocalizedText | None = None
    guests_would_reach: ExpertView | None = None  # the guests' expert, shown as a warning before saving


LABELS = {
    "default_expert": DEFAULT_EXPERT,
    "group_conversation": LocalizedText(en="Conversations in groups", zh="群聊对话模式"),
    "private_chats": LocalizedText(en="Who may chat in private", zh="谁可以私聊"),
    "guest_expert": LocalizedText(en="Guests' expert", zh="访客使用的专家"),
}
_WHO = {
    "allowed": LocalizedText(en="You, and those you let in", zh="你和获得授权的人"),
    "everyone": LocalizedText(en="Everyone", zh="所有人"),
}
_NOT_SET = LocalizedText(en="Not set", zh="未设置")
_SCOPE = LocalizedText(
    en="Your conversations keep their expert, and a group's own settings come first."
    " Guests who lose their access or their expert have their work stopped."
    " What you save here replaces the value in config.toml until you change it there.",
    zh="你已有的会话仍使用原来的专家，群自己的设置优先。访客失去授权或被换了专家时，其工作会停止。"
    "这里保存的值会覆盖 config.toml，直到你修改文件里的对应项。",
)
_WARNING = LocalizedText(
    en="Not saved yet. Others would reach the expert {expert}:",
    zh="尚未保存。其他人将可以使用专家 {expert}：",
)
_AGREE = LocalizedText(en="Let them, and save", zh="确认并保存")


def assistant_card(view: AssistantView) -> Card:
    experts: dict[str, DisplayText] = {name: short_name(name) for name in view.experts[:MAX_EXPERTS]}
    options: dict[str, dict[str, DisplayText]] = {
        "default_expert": experts,
        "group_conversation": dict(CONVERSATIONS),
        "private_chats": dict(_WHO),
        "guest_expert": {UNSET: _NOT_SET, **experts},
    }
    fields: list[Component] = [
        part
        for key, label in LABELS.items()
        for part in choice(label, field_name(key, view.form), options[key], view.values[key] or UNSET)
    ]
    worker = view.guests_would_reach
    if worker and worker.reach:
        fields += [
            Text(_WARNING.format(expert=worker.label), "red"),
            expert_access_note(worker.reach),
        ]
    else:
        fields.append(Text(view.problem, "red") if view.problem else Note(_SCOPE))
    warned_of = worker.expert if worker and worker.reach and not worker.reach.obstacle else ""
    save = SaveAssistant(form=view.form, opened_on=view.opened_on, warned_of=warned_of)
    form = Form(fields, _AGREE if warned_of else SAVE, save, name=field_name("form", view.form))
    return Card(
        title=ASSISTANT,
        body=[form, Button(COMMENTS, ShowComments()), Button(BACK, ShowSection(section="home"), "text")],
    )
