"""The typed kit that every card is built from. It writes card JSON 2.0."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol

from cards.kit.actions import Action
from cards.kit.limits import MAX_TABLES, CardTooLarge, ensure_fits
from cards.kit.markdown import escape, safe_markdown
from cards.kit.text import DisplayText, one_line
from core.language import LocalizedText

__all__ = [
    "Button", "ButtonRow", "Card", "CardTooLarge", "Component", "Divider", "Form", "Json", "Link", "Markdown",
    "Mentions", "Note", "Panel", "Person", "Submit", "Template", "Text", "click_answer", "ensure_fits", "toast",
]  # fmt: skip

Json = dict[str, Any]
Template = Literal[
    "default", "blue", "wathet", "turquoise", "green", "yellow", "orange",
    "red", "carmine", "violet", "purple", "indigo", "grey",
]  # fmt: skip
ButtonStyle = Literal["default", "primary", "danger", "primary_filled", "danger_filled", "text"]

OPEN_ID = re.compile(r"ou_[\w-]{1,61}", re.ASCII)
LABEL_LENGTH = 100  # Feishu's limit for buttons and placeholders
TITLE_LENGTH = 120
SUMMARY_LENGTH = 80


class Component(Protocol):
    def to_json(self) -> Json: ...


def plain_text(words: DisplayText) -> Json:
    return {"tag": "plain_text", **_content(words)}


def lark_md(words: DisplayText, write: Callable[[str], str]) -> Json:
    """A `lark_md` text object. `write` adds the markup, and must escape the words."""
    return {"tag": "lark_md", **_content(words, write)}


def _content(words: DisplayText, write: Callable[[str], str] = str) -> Json:
    if isinstance(words, str):
        return {"content": write(words)}
    return {"content": write(words.en), "i18n_content": {"zh_cn": write(words.zh), "en_us": write(words.en)}}


def _all(components: Sequence[Component | None]) -> list[Json]:
    return [component.to_json() for component in components if component is not None]


@dataclass(frozen=True)
class Text:
    text: DisplayText
    color: Literal["default", "grey", "red", "green", "blue"] = "default"

    def to_json(self) -> Json:
        color = {} if self.color == "default" else {"text_color": self.color}
        return {"tag": "div", "text": plain_text(self.text) | color}


@dataclass(frozen=True)
class Note:
    """Small grey text."""

    text: DisplayText
    tucked: bool = False
    """Places the note close under the line above, indented past that line's icon."""

    def to_json(self) -> Json:
        text = plain_text(self.text) | {"text_size": "notation", "text_color": "grey"}
        return {"tag": "div", "text": text} | ({"margin": "-8px 0px 0px 22px"} if self.tucked else {})


@dataclass(frozen=True)
class Markdown:
    """An agent's markdown or ours, made safe. Several on one card must share the card's limit on tables."""

    text: DisplayText
    tables: int = MAX_TABLES
    pictures: Collection[str] = ()
    """The keys of the uploaded images that the text may show."""

    def to_json(self) -> Json:
        return {
            "tag": "markdown",
            **_content(
                self.text, lambda text: safe_markdown(text, tables=self.tables, pictures=self.pictures)
            ),
        }


@dataclass(frozen=True)
class Person:
    """Someone's avatar and name between two pieces of text. It notifies nobody."""

    open_id: str
    _: KW_ONLY
    before: DisplayText = ""
    after: DisplayText = ""

    def to_json(self) -> Json:
        if OPEN_ID.fullmatch(self.open_id):
            person = f"<person id='{self.open_id}' show_name=true show_avatar=true style='normal'></person>"
        else:
            person = escape(self.open_id)
        line = LocalizedText(en="{before} {person} {after}", zh="{before} {person} {after}").format(
            before=_escaped(self.before), person=person, after=_escaped(self.after)
        )
        return {"tag": "markdown", **_content(line.en if line.en == line.zh else line, str.strip)}


def _escaped(words: DisplayText) -> DisplayText:
    return (
        escape(words) if isinstance(words, str) else LocalizedText(en=escape(words.en), zh=escape(words.zh))
    )


@dataclass(frozen=True)
class Mentions:
    """@-mentions of people. This is the only component that notifies anyone."""

    open_ids: Sequence[str]

    def to_json(self) -> Json:
        tags = (f"<at id={who}></at>" if OPEN_ID.fullmatch(who) else escape(who) for who in self.open_ids)
        return {"tag": "markdown", "content": " ".join(tags)}


@dataclass(frozen=True)
class Divider:
    def to_json(self) -> Json:
        return {"tag": "hr"}


def _button(label: DisplayText, style: ButtonStyle, behavior: Json) -> Json:
    text = plain_text(one_line(label, LABEL_LENGTH))
    return {"tag": "button", "text": text, "type": style, "behaviors": [behavior]}


@dataclass(frozen=True)
class Button:
    """A button that sends its action. Put it outside any form, so that a blank required field cannot block it."""

    label: DisplayText
    action: Action
    style: ButtonStyle = "default"

    def to_json(self) -> Json:
        return _button(self.label, self.style, {"type": "callback", "value": self.action.to_value()})


@dataclass(frozen=True)
class Submit(Button):
    """A button inside a form, which sends the form's values. No two on a card may have the same action."""

    def to_json(self) -> Json:
        return super().to_json() | {"name": self.action.to_button_name(), "form_action_type": "submit"}


@dataclass(frozen=True)
class Link:
    """A button that opens a page."""

    label: DisplayText
    url: str
    style: ButtonStyle = "default"

    def to_json(self) -> Json:
        return _button(self.label, self.style, {"type": "open_url", "default_url": self.url})


@dataclass(frozen=True)
class ButtonRow:
    """Buttons side by side, wrapping on a narrow screen."""

    buttons: Sequence[Button | Link]

    def to_json(self) -> Json:
        columns = [{"tag": "column", "width": "auto", "elements": [button]} for button in _all(self.buttons)]
        return {"tag": "column_set", "flex_mode": "flow", "horizontal_spacing": "medium", "columns": columns}


@dataclass(frozen=True)
class Form:
    """Inputs (see `cards.kit.inputs`) and their submit button. It must sit directly in a card's body."""

    body: Sequence[Component | None]
    submit_label: DisplayText
    action: Action
    name: str = "form"
    beside: Sequence[Submit] = ()
    """Further buttons in the submit button's row."""
    style: ButtonStyle = "primary_filled"

    def to_json(self) -> Json:
        submit = Submit(self.submit_label, self.action, self.style)
        closing: Component = ButtonRow([submit, *self.beside]) if self.beside else submit
        return {"tag": "form", "name": self.name, "elements": _all([*self.body, closing])}


@dataclass(frozen=True)
class Panel:
    """A section that the reader can fold."""

    title: DisplayText
    body: Sequence[Component | None]
    expanded: bool = False

    def to_json(self) -> Json:
        return {
            "tag": "collapsible_panel",
            "expanded": self.expanded,
            "header": {
                "title": plain_text(self.title),
                "icon": {"tag": "standard_icon", "token": "down-small-ccm_outlined"},
                "icon_position": "right",
                "icon_expanded_angle": -180,
            },
            "border": {"color": "grey", "corner_radius": "6px"},
            "elements": _all(self.body),
        }


@dataclass(frozen=True, kw_only=True)
class Card:
    """A whole card. `summary` is the preview in the chat list, by default the title. A None in `body` is left out."""

    body: Sequence[Component | None]
    title: DisplayText = ""
    subtitle: DisplayText = ""
    template: Template = "blue"
    summary: DisplayText = ""

    @property
    def has_form(self) -> bool:
        return any(isinstance(component, Form) for component in self.body)

    def to_json(self) -> Json:
        """The card's JSON. Raises `CardTooLarge` if Feishu would refuse it for its size."""
        config: Json = {"update_multi": True}
        if summary := one_line(self.summary or self.title, SUMMARY_LENGTH):
            config["summary"] = _content(summary)
        card: Json = {"schema": "2.0", "config": config}
        if title := one_line(self.title, TITLE_LENGTH):
            card["header"] = {"template": self.template, "title": plain_text(title)}
            if subtitle := one_line(self.subtitle, TITLE_LENGTH):
                card["header"]["subtitle"] = plain_text(subtitle)
        card["body"] = {"elements": _all(self.body)}
        ensure_fits(card)
        return card


def clipped_to_fit(build: Callable[[int], Card]) -> Card:
    """The fullest card that fits, where `build(n)` clips display-only text to n characters."""
    for characters in (2000, 1000, 500, 200, 100, 50, 20):
        card = build(characters)
        try:
            card.to_json()
        except CardTooLarge:
            continue
        return card
    return build(1)


def toast(kind: Literal["info", "success", "error", "warning"], phrase: DisplayText) -> Json:
    """A brief message that only the person who clicked sees."""
    if isinstance(phrase, str):
        return {"type": kind, "content": phrase}
    return {"type": kind, "content": phrase.en, "i18n": {"zh_cn": phrase.zh, "en_us": phrase.en}}


def click_answer(toast: Json | None = None, card: Card | Json | None = None) -> Json:
    """The answer to a card callback. `card` replaces the clicked card for everyone."""
    answer: Json = {}
    if toast is not None:
        answer["toast"] = toast
    if card is not None:
        answer["card"] = {"type": "raw", "data": card.to_json() if isinstance(card, Card) else card}
    return answer
