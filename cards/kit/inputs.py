"""The components that go in a `Form`. Only `Input` and `Checkbox` have a label; give the others a `Caption`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cards.kit.components import LABEL_LENGTH, Json, lark_md, plain_text
from cards.kit.markdown import escape
from cards.kit.text import DisplayText, one_line
from core.language import LocalizedText

INPUT_LENGTH = 1000  # the most that Feishu lets anyone type

_CHOOSE = LocalizedText(en="Choose", zh="请选择")
_PICKER_TAGS = {"date": "date_picker", "time": "picker_time", "datetime": "picker_datetime"}


def field_name(key: str, form: int) -> str:
    """A field name unique to one form. One message shows many forms in turn, and a client may keep input by name."""
    return f"{key}_{form}"


def _marked(label: DisplayText, *, required: bool) -> Json:
    """A label, with a red star if the field is required. Feishu adds that star only to an input's own label."""
    if not required:
        return plain_text(label)
    return lark_md(label, lambda text: f"{escape(text)} <font color='red'>{escape('*')}</font>")


@dataclass(frozen=True)
class Caption:
    """A label above a control, placed as close as an input's own label is."""

    label: DisplayText
    required: bool = False

    def to_json(self) -> Json:
        text = _marked(self.label, required=self.required)
        return {"tag": "div", "text": text, "margin": "0px 0px -4px 0px"}


@dataclass(frozen=True, kw_only=True)
class _Control:
    name: str
    required: bool = False
    placeholder: DisplayText | None = None

    def _json(self, tag: str, usual_placeholder: DisplayText | None = None) -> Json:
        # `required` is always written, as its default differs between components.
        control: Json = {"tag": tag, "name": self.name, "required": self.required, "width": "fill"}
        if placeholder := self.placeholder or usual_placeholder:
            control["placeholder"] = plain_text(one_line(placeholder, LABEL_LENGTH))
        return control


@dataclass(frozen=True, kw_only=True)
class Input(_Control):
    label: DisplayText
    kind: Literal["text", "multiline_text", "password"] = "text"
    default: str | None = None

    def to_json(self) -> Json:
        control = self._json("input") | {"input_type": self.kind, "label": plain_text(self.label)}
        if self.kind == "multiline_text":
            control |= {"rows": 3, "auto_resize": True}
        if self.default:
            control["default_value"] = self.default
        return control


def _options(options: Mapping[str, DisplayText]) -> list[Json]:
    return [{"text": plain_text(label), "value": value} for value, label in options.items()]


@dataclass(frozen=True, kw_only=True)
class Select(_Control):
    options: Mapping[str, DisplayText]  # value to label
    default: str | None = None

    def to_json(self) -> Json:
        control = self._json("select_static", _CHOOSE) | {"options": _options(self.options)}
        if self.default is not None:
            # Not `initial_option`: Feishu does not say whether that takes a label or a value.
            control["initial_index"] = list(self.options).index(self.default) + 1
        return control


@dataclass(frozen=True, kw_only=True)
class MultiSelect(_Control):
    options: Mapping[str, DisplayText]  # value to label
    default: Sequence[str] = ()

    def to_json(self) -> Json:
        control = self._json("multi_select_static", _CHOOSE) | {"options": _options(self.options)}
        if self.default:
            control["selected_values"] = list(self.default)
        return control


@dataclass(frozen=True, kw_only=True)
class PersonPicker(_Control):
    """Chooses several people, whom Feishu shows by name and picture. It submits their open ids."""

    people: Sequence[str]
    """Their open ids. With none, Feishu offers the members of the card's own chat, and never the whole organisation."""
    default: Sequence[str] = ()

    def to_json(self) -> Json:
        control = self._json("multi_select_person", _CHOOSE)
        control["options"] = [{"value": open_id} for open_id in self.people]
        if self.default:
            control["selected_values"] = list(self.default)
        return control


@dataclass(frozen=True, kw_only=True)
class Picker(_Control):
    kind: Literal["date", "time", "datetime"]
    default: str | None = None  # 2027-01-15, 09:00 or 2027-01-15 09:00

    def to_json(self) -> Json:
        control = self._json(_PICKER_TAGS[self.kind], _CHOOSE)
        if self.default:
            control[f"initial_{self.kind}"] = self.default
        return control


@dataclass(frozen=True, kw_only=True)
class Checkbox:
    name: str
    label: DisplayText
    checked: bool = False
    required: bool = False
    """Only adds the red star: Feishu submits a form even if a box is unticked."""

    def to_json(self) -> Json:
        text = _marked(self.label, required=self.required)
        return {"tag": "checker", "name": self.name, "text": text, "checked": self.checked}
