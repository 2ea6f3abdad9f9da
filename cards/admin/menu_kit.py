"""The actions, labels and layout components that the cards of `/menu` are built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import ExpertAccess
from cards.kit.actions import Action
from cards.kit.components import Button, Component, Json, Text
from cards.kit.inputs import Caption, Select
from cards.kit.text import DisplayText, clip, one_line
from core.language import LocalizedText, joined

Section = Literal["home", "assistant", "people", "watched", "others", "notices"]
EditorPage = Literal["chat", "watch", "agent", "rules"]


class DecideGroupChange(Action, name="menu.decide"):
    confirmation: int
    agreed: bool


class ShowSection(Action, name="menu.show"):
    section: Section
    page: int = 0


class ShowGroup(Action, name="menu.group"):
    chat_id: str


class ShowSchedules(Action, name="menu.schedules"):
    pass


class SetPause(Action, name="menu.pause"):
    paused: bool


class Revoke(Action, name="menu.revoke"):
    open_id: str
    page: int


class Unblock(Action, name="menu.reconsider"):
    open_id: str
    page: int


class SaveAssistant(Action, name="menu.assistant"):
    form: int
    opened_on: str
    """A digest of the settings that the form began with."""
    warned_of: str = ""
    """The guests' expert that the card warned about, by showing what it can access."""


class OpenGroupEditor(Action, name="menu.edit"):
    chat_id: str
    page: EditorPage


class EditorStep(Action, name="menu.step"):
    editor: int
    on: EditorPage | None
    """The page that was submitted. The values alone cannot tell, because blank fields may be left out."""
    do: EditorPage | Literal["refresh", "find", "save", "cancel"]
    warned_at: int | None = None
    """The version of the group's settings at which the card warned of a conflict with these edits."""


NAME_LENGTH = 60
UNSET = "*"
"""The value of an option that leaves a setting to its default. Feishu might refuse an empty value."""

BACK = LocalizedText(en="Back", zh="返回")
CANCEL = LocalizedText(en="Cancel", zh="取消")
SAVE = LocalizedText(en="Save", zh="保存")
REFRESH = LocalizedText(en="Refresh", zh="刷新")
EXPERT = LocalizedText(en="Expert", zh="专家")
CONVERSATION = LocalizedText(en="Conversation", zh="对话模式")
CONVERSATIONS = {
    "topic": LocalizedText(en="One for each topic", zh="每个话题独立对话"),
    "continuous": LocalizedText(en="One for the whole group", zh="全群连续对话"),
}
SENDERS = {"user": LocalizedText(en="People", zh="成员"), "app": LocalizedText(en="Apps", zh="应用")}
_LABELLED = LocalizedText(en="{label}: {value}", zh="{label}：{value}")
_DETAILED = LocalizedText(en="{name} ({details})", zh="{name}（{details}）")
_UNITS = (
    (86_400, LocalizedText(en="{count} d", zh="{count} 天")),
    (3600, LocalizedText(en="{count} h", zh="{count} 小时")),
    (60, LocalizedText(en="{count} min", zh="{count} 分钟")),
    (1, LocalizedText(en="{count} s", zh="{count} 秒")),
)


class ExpertView(BaseModel, frozen=True):
    expert: str
    details: list[str] = []  # its runtime, model and reasoning effort
    reach: ExpertAccess | None = None

    @property
    def label(self) -> DisplayText:
        name, details = clip(self.expert, NAME_LENGTH), [clip(one, NAME_LENGTH) for one in self.details]
        return _DETAILED.format(name=name, details=" · ".join(details)) if details else name


@dataclass(frozen=True)
class Columns:
    """Columns of equal width, each a vertical stack of components."""

    stacks: Sequence[Sequence[Component]]

    def to_json(self) -> Json:
        columns = [
            {"tag": "column", "width": "weighted", "weight": 1, "elements": [one.to_json() for one in stack]}
            for stack in self.stacks
        ]
        return {"tag": "column_set", "horizontal_spacing": "medium", "columns": columns}


@dataclass(frozen=True)
class WideButton:
    """A button that fills its column."""

    button: Button
    small: bool = False

    def to_json(self) -> Json:
        return self.button.to_json() | {"width": "fill"} | ({"size": "small"} if self.small else {})


def labelled(label: DisplayText, value: DisplayText) -> LocalizedText:
    return _LABELLED.format(label=label, value=value)


def facts(*lines: DisplayText | None) -> Text:
    """Joins the non-empty lines into one text component, so that they sit close together."""
    return Text(joined(line for line in lines if line))


def short_name(name: str) -> DisplayText:
    return one_line(name, NAME_LENGTH)


def short_duration(seconds: int) -> LocalizedText:
    size, unit = next((size, unit) for size, unit in _UNITS if seconds % size == 0)
    return unit.format(count=seconds // size)


def choice(
    caption: DisplayText, name: str, options: Mapping[str, DisplayText], chosen: str
) -> list[Component]:
    """A drop-down with a caption. `chosen` is listed even if it is no longer an option, so it never changes unseen."""
    offered = {**options, chosen: options.get(chosen) or short_name(chosen)}
    return [Caption(caption), Select(name=name, options=offered, default=chosen)]
