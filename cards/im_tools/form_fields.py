"""The fields of an agent's form: how they are declared, and how their submitted values are parsed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cards.kit.inputs import INPUT_LENGTH
from cards.kit.text import clip
from core.coercions import (
    from_json_text,
    parse_bool,
    parse_date,
    parse_datetime,
    parse_number,
    parse_time,
    to_list,
    to_text,
)
from core.errors import Refusal
from core.language import LocalizedText

FieldType = Literal[
    "text", "multiline", "number", "select", "multi_select", "checkbox", "date", "time", "datetime"
]
Scalar = str | int | float | bool
_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

_TYPE_SYNONYMS = {
    "string": "text", "input": "text", "password": "text", "textarea": "multiline",
    "multiline_text": "multiline", "integer": "number", "int": "number", "float": "number",
    "dropdown": "select", "radio": "select", "multiselect": "multi_select", "boolean": "checkbox",
    "bool": "checkbox", "date_time": "datetime",
}  # fmt: skip
_EXPECTED_DEFAULTS = {
    "number": "a number",
    "checkbox": "true or false",
    "date": "a date like 2027-01-15",
    "time": "a time like 09:00",
    "datetime": "a date and time like 2027-01-15 09:00",
}


class Option(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    label: _Label = Field(description="What the person sees.")
    value: Scalar = Field(description="What the answer holds.")

    @model_validator(mode="before")
    @classmethod
    def _from_any_shape(cls, given: Any) -> Any:
        if isinstance(given, Option):
            return given
        if not isinstance(given, dict):
            given = {"value": given}
        label, value = given.get("label") or given.get("text"), given.get("value")
        if isinstance(label, dict):  # Feishu's own text object
            label = label.get("content")
        value = label if value is None else value
        if not isinstance(value, Scalar) or value == "":
            raise ValueError('an option is a non-empty string, a number or {"label": …, "value": …}')
        return {"label": to_text(label or value), "value": value}

    @property
    def key(self) -> str:
        """The value as it travels through Feishu, which takes only strings."""
        return to_text(self.value)


def find_option(options: list[Option], given: object) -> Option:
    text = to_text(given)
    matches = [o for o in options if o.key == text] or [o for o in options if o.label == text]
    if not matches:
        raise ValueError("not one of the options")
    return matches[0]


class FormField(BaseModel):
    """One thing to ask for."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: str = Field(min_length=1, description="The answer's key in form_value; unique in the form.")
    label: _Label = Field(description="What the person sees above the field.")
    placeholder: str | None = Field(default=None, description="A hint shown while the field is empty.")
    # Moonshot refuses a schema with a property named `required`, so the schema has the other name.
    required: bool = Field(
        default=False,
        validation_alias=AliasChoices("is_required", "required"),
        description="Must be filled in; for a checkbox, must be ticked. Also accepted as `required`.",
    )
    hidden: bool = Field(
        default=False, description="A password input: masked while typed, and never shown on the card."
    )
    type: FieldType = Field(default="text", description="The kind of input, and so of the answer.")
    options: Annotated[
        list[Option], BeforeValidator(from_json_text, json_schema_input_type=list[str | float | Option])
    ] = Field(default=[], description="For select and multi_select: strings, or {label, value} objects.")
    default: Scalar | list[Scalar] | None = Field(
        default=None,
        description="The starting value: an option's value, a list of them for multi_select, "
        "YYYY-MM-DD for date, HH:MM for time, YYYY-MM-DD HH:MM for datetime.",
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        given = from_json_text(given)
        if not isinstance(given, dict):
            return given
        tidy = {key: value for key, value in given.items() if value not in (None, "", [])}
        kind = str(tidy.get("type", "select" if "options" in tidy else "text"))
        kind = kind.strip().lower().replace("-", "_")
        if kind == "password":
            tidy["hidden"] = True
        return tidy | {"type": _TYPE_SYNONYMS.get(kind, kind)}

    @field_validator("options")
    @classmethod
    def _distinct_options(cls, options: list[Option]) -> list[Option]:
        if repeated := _repeated(o.key for o in options) or _repeated(o.label for o in options):
            raise ValueError(f"the option {repeated!r} is listed twice; each needs its own label and value")
        return options

    @field_validator("default", mode="before")
    @classmethod
    def _read_default(cls, given: Any, info: ValidationInfo) -> Any:
        kind, options = info.data.get("type"), info.data.get("options", [])
        if info.data.get("hidden"):
            raise ValueError("a hidden field cannot have a default, as it would be written into the card")
        if kind is None or (kind in ("select", "multi_select") and not options):
            return None  # another validator reports the bad type or the missing options
        try:
            return _default(kind, options, given)
        except ValueError:
            choices = ", ".join(repr(option.value) for option in options)
            expected = _EXPECTED_DEFAULTS.get(kind, f"among the options ({choices})")
            raise ValueError(f"the default {given!r} is not {expected}") from None

    @model_validator(mode="after")
    def _suits_its_type(self) -> Self:
        has_choices = self.type in ("select", "multi_select")
        if has_choices and not self.options:
            raise ValueError(f"the {self.type} field {self.name!r} needs options")
        if self.options and not has_choices:
            raise ValueError(
                f"the field {self.name!r} has options, so its type must be select or multi_select"
            )
        if self.hidden and self.type not in ("text", "multiline", "number"):
            raise ValueError(f"hidden means a password input, which a {self.type} field cannot be")
        if not has_choices and len(to_text(self.default)) > INPUT_LENGTH:
            raise ValueError(
                f"the default of {self.name!r} is over the {INPUT_LENGTH} characters an input holds"
            )
        return self


def _default(kind: FieldType, options: list[Option], given: object) -> Scalar | list[Scalar]:
    match kind:
        case "select":
            return find_option(options, given).value
        case "multi_select":
            return list(dict.fromkeys(find_option(options, item).value for item in to_list(given)))
        case "number":
            return parse_number(given)
        case "checkbox":
            return parse_bool(given)
        case "date":
            return parse_date(given)
        case "time":
            return parse_time(given)
        case "datetime":
            return parse_datetime(given).isoformat()
    return to_text(given)


def _repeated(texts: Iterable[str]) -> str | None:
    return next((text for text, count in Counter(texts).items() if count > 1), None)


def _distinct_names(fields: list[FormField]) -> list[FormField]:
    if repeated := _repeated(field.name for field in fields):
        raise ValueError(f"two fields are named {repeated!r}; each needs its own name")
    return fields


FormFields = Annotated[
    list[FormField], Field(min_length=1), BeforeValidator(from_json_text), AfterValidator(_distinct_names)
]


def wire_name(position: int) -> str:
    """A field's name on the card. An agent's names may be any text, and Feishu does not say which names it accepts."""
    return f"f{position}"


MASK = "••••••"

_MISSING = LocalizedText(en="Please fill in “{label}”.", zh="请填写「{label}」。")
_UNTICKED = LocalizedText(en="Please tick “{label}”.", zh="请勾选「{label}」。")
_NOT_A_NUMBER = LocalizedText(
    en="“{label}” must be a number, like 12 or 3.5.", zh="「{label}」需要填数字，如 12 或 3.5。"
)
_UNREADABLE = LocalizedText(en="Please choose “{label}” again.", zh="请重新选择「{label}」。")


class InvalidAnswer(Refusal):
    """An answer that the person must correct. It names the field, and never repeats the answer."""


def read_answers(fields: Sequence[FormField], form_value: Mapping[str, Any] | None) -> dict[str, JsonValue]:
    """One answer for each field, under the agent's name for it."""
    given = form_value or {}
    return {field.name: _answer(field, given.get(wire_name(at))) for at, field in enumerate(fields)}


def without_secrets(fields: Sequence[FormField], answers: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """The answers with hidden fields masked, so that they can be stored and shown."""
    return {
        field.name: MASK if field.hidden and answers[field.name] is not None else answers[field.name]
        for field in fields
        if field.name in answers
    }


def _answer(field: FormField, given: object) -> JsonValue:
    blank = given is None or given == [] or not to_text(given).strip()
    label = clip(field.label, 40)
    try:
        answer = _blank(field) if blank else _read(field, given)
    except ValueError:
        problem = _NOT_A_NUMBER if field.type == "number" else _UNREADABLE
        raise InvalidAnswer(problem.format(label=label)) from None
    if field.required and field.type == "checkbox" and not answer:
        raise InvalidAnswer(_UNTICKED.format(label=label))
    if field.required and answer in (None, []):
        raise InvalidAnswer(_MISSING.format(label=label))
    return answer


def _blank(field: FormField) -> JsonValue:
    if field.type == "multi_select":
        return []
    return False if field.type == "checkbox" else None


def _read(field: FormField, given: object) -> JsonValue:
    match field.type:
        case "number":
            return parse_number(given)
        case "checkbox":
            return parse_bool(given)
        case "select":
            return find_option(field.options, given).value
        case "multi_select":
            return [
                find_option(field.options, item).value for item in to_list(given) if item not in (None, "")
            ]
        case "date":
            return parse_date(given)
        case "time":
            return parse_time(given)
        case "datetime":
            if (moment := parse_datetime(given)).tzinfo is None:
                raise ValueError("no offset")
            return moment.isoformat()
    return to_text(given)
