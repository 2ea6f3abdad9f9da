"""The confirm and form cards by which an agent asks a question, open and closed."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, JsonValue

from cards.im_tools.form_fields import MASK, FormField, FormFields, wire_name
from cards.kit.actions import Action
from cards.kit.components import (
    LABEL_LENGTH,
    TITLE_LENGTH,
    Button,
    ButtonRow,
    Card,
    Component,
    Form,
    Markdown,
    Note,
    Person,
    Template,
    Text,
    clipped_to_fit,
)
from cards.kit.inputs import Caption, Checkbox, Input, MultiSelect, Picker, Select
from cards.kit.text import clip, day_and_time, one_line, utc_offset
from core.coercions import to_list, to_text
from core.language import LocalizedText

CANCEL = LocalizedText(en="Cancel", zh="取消")


class Answer(Action, name="card.answer"):
    card: str
    choice: Literal["confirm", "cancel", "submit"]


class Outcome(BaseModel, frozen=True):
    kind: Literal["confirmed", "cancelled", "submitted", "skipped", "expired", "withdrawn"]
    by: str | None = None  # an open id
    at: datetime  # in the zone to display


_OUTCOMES = {
    "confirmed": ("✅", LocalizedText(en="Confirmed", zh="已确认")),
    "submitted": ("✅", LocalizedText(en="Submitted", zh="已提交")),
    "cancelled": ("🚫", LocalizedText(en="Cancelled", zh="已取消")),
    "skipped": ("⏭️", LocalizedText(en="Skipped", zh="已跳过")),
    "expired": ("⌛", LocalizedText(en="Expired", zh="已过期")),
    "withdrawn": ("🚫", LocalizedText(en="Withdrawn", zh="已收回")),
}
_SUMMARY = LocalizedText(en="{state}: {title}", zh="{state}：{title}")
_DEADLINE = LocalizedText(en="Open until {time}", zh="{time}前有效")
_CLOSED = LocalizedText(en="{icon} {state} · {time}", zh="{icon} {state} · {time}")
_CLOSED_BY = LocalizedText(en="{icon} {state} by", zh="{icon}")
_CLOSED_AT = LocalizedText(en="· {time}", zh="{state} · {time}")


def open_question(
    title: str,
    body: str | None,
    controls: Sequence[Component],
    *,
    state: LocalizedText,
    template: Template,
    expires_at: datetime,
) -> Card:
    deadline = Note(_DEADLINE.format(time=day_and_time(expires_at)))
    return Card(
        title=title,
        summary=_SUMMARY.format(state=state, title=title),
        template=template,
        body=[*_question(title, body), *controls, deadline],
    )


def closed_question(
    title: str, body: str | None, outcome: Outcome, answers: Sequence[Component] = ()
) -> Card:
    """The card of a closed question. The outcome is smaller than the controls that it replaces, so it still fits."""
    icon, state = _OUTCOMES[outcome.kind]
    slots = {"icon": icon, "state": state, "time": day_and_time(outcome.at)}
    verdict: Component = Text(_CLOSED.format(**slots))
    if outcome.by:
        verdict = Person(outcome.by, before=_CLOSED_BY.format(**slots), after=_CLOSED_AT.format(**slots))
    return Card(
        title=title,
        summary=_SUMMARY.format(state=state, title=title),
        template="green" if outcome.kind in ("confirmed", "submitted") else "grey",
        body=[*_question(title, body), *answers, verdict],
    )


def _question(title: str, body: str | None) -> list[Component | None]:
    # The header clips a long title, and nobody should agree to what they cannot read.
    return [
        Text(title) if len(title) > TITLE_LENGTH else None,
        Markdown(body) if body and body.strip() else None,
    ]


_CONFIRM = LocalizedText(en="Confirm", zh="确认")
_CHOSEN = LocalizedText(en="Chosen: {label}", zh="已选择：{label}")
_PLEASE_CONFIRM = LocalizedText(en="Please confirm", zh="待确认")


class ConfirmView(BaseModel, frozen=True):
    id: str
    title: str
    body: str | None = None  # an agent's markdown; never clipped, as it lists what is being agreed to
    confirm_label: str | None = None
    cancel_label: str | None = None
    template: Template = "red"
    expires_at: datetime  # in the zone to display
    outcome: Outcome | None = None


def confirm_card(view: ConfirmView) -> Card:
    if view.outcome:
        labels = {"confirmed": view.confirm_label, "cancelled": view.cancel_label}
        label = one_line(labels.get(view.outcome.kind) or "", LABEL_LENGTH)
        chosen = [Text(_CHOSEN.format(label=label))] if label else []
        return closed_question(view.title, view.body, view.outcome, chosen)
    confirm = Button(
        (view.confirm_label or "").strip() or _CONFIRM,
        Answer(card=view.id, choice="confirm"),
        "danger_filled" if view.template in ("red", "carmine") else "primary_filled",
    )
    cancel = Button((view.cancel_label or "").strip() or CANCEL, Answer(card=view.id, choice="cancel"))
    return open_question(
        view.title,
        view.body,
        [ButtonRow([confirm, cancel])],
        state=_PLEASE_CONFIRM,
        template=view.template,
        expires_at=view.expires_at,
    )


SUBMIT = LocalizedText(en="Submit", zh="提交")
_PLEASE_FILL_IN = LocalizedText(en="Please fill in", zh="待填写")
_A_NUMBER = LocalizedText(en="Enter a number", zh="请输入数字")


class FormView(BaseModel, frozen=True):
    id: str
    title: str
    body: str | None = None  # an agent's markdown
    submit_label: str | None = None
    fields: FormFields
    expires_at: datetime  # in the zone to display
    outcome: Outcome | None = None
    shown: dict[str, JsonValue] = {}  # from `without_secrets`


def form_card(view: FormView) -> Card:
    if view.outcome:
        return _closed_card(view, view.outcome)
    form = Form(
        [part for at, field in enumerate(view.fields) for part in controls_of(field, wire_name(at), view)],
        (view.submit_label or "").strip() or SUBMIT,
        Answer(card=view.id, choice="submit"),
    )
    return open_question(
        view.title,
        view.body,
        [form, Button(CANCEL, Answer(card=view.id, choice="cancel"))],
        state=_PLEASE_FILL_IN,
        template="blue",
        expires_at=view.expires_at,
    )


def controls_of(field: FormField, name: str, view: FormView) -> list[Component]:
    required, hint = field.required, field.placeholder
    default = None if field.default is None else to_text(field.default)
    options = {option.key: option.label for option in field.options}
    control: Component
    match field.type:
        case "checkbox":
            return [Checkbox(name=name, label=field.label, checked=bool(field.default), required=required)]
        case "select":
            control = Select(name=name, required=required, placeholder=hint, options=options, default=default)
        case "multi_select":
            chosen = [to_text(value) for value in to_list(field.default or [])]
            control = MultiSelect(
                name=name, required=required, placeholder=hint, options=options, default=chosen
            )
        case "date" | "time" | "datetime":
            if default and field.type == "datetime":
                default = _on_the_display_clock(datetime.fromisoformat(default), view)
            control = Picker(name=name, required=required, placeholder=hint, kind=field.type, default=default)
        case _:
            return [_input(field, name, default)]
    return [Caption(field.label, required), control]


def _input(field: FormField, name: str, default: str | None) -> Input:
    return Input(
        name=name,
        label=field.label,
        required=field.required,
        placeholder=field.placeholder or (_A_NUMBER if field.type == "number" else None),
        kind="password" if field.hidden else "multiline_text" if field.type == "multiline" else "text",
        default=default,
    )


def _on_the_display_clock(moment: datetime, view: FormView) -> str:
    if moment.tzinfo and view.expires_at.tzinfo:
        moment = moment.astimezone(view.expires_at.tzinfo)
    return f"{moment:%Y-%m-%d %H:%M}"


def _closed_card(view: FormView, outcome: Outcome) -> Card:
    fields = view.fields if outcome.kind == "submitted" else []

    def build(characters: int) -> Card:
        answers = [Text(answer_line(field, view.shown.get(field.name), characters)) for field in fields]
        return closed_question(view.title, view.body, outcome, answers)

    return clipped_to_fit(build)


def answer_line(field: FormField, answer: JsonValue, characters: int) -> str:
    if field.type == "checkbox":
        return f"{'☑' if answer else '☐'} {field.label}"
    label = field.label.rstrip(":：")
    colon = " " if label.endswith(("?", "？")) else ": " if label.isascii() else "："
    return label + colon + clip(answer_text(field, answer), characters)


def answer_text(field: FormField, answer: JsonValue) -> str:
    if answer is None or answer == []:
        return "—"
    if field.hidden:
        return MASK
    if field.options:
        labels = {option.key: option.label for option in field.options}
        keys = map(to_text, answer if isinstance(answer, list) else [answer])
        return ", ".join(labels.get(key, key) for key in keys)
    if field.type == "datetime":
        moment = datetime.fromisoformat(to_text(answer))
        return f"{moment:%Y-%m-%d %H:%M} ({utc_offset(moment)})"
    return to_text(answer)
