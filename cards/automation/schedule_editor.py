"""The form card that creates or edits a schedule, and the reading of its submitted values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from cards.automation.schedule import FIRE_ON
from cards.automation.schedule_form import (
    LABELS,
    OVERLAP_POLICIES,
    SILENCE_POLICIES,
    WAKE_POLICIES,
    ScheduleForm,
    ScheduleFormError,
)
from cards.automation.schedule_menu import CANCEL, MenuContext, SaveEdit, SaveNew, ShowDetails, ShowList
from cards.kit.components import Button, Card, Component, Form, Note, Panel, Text
from cards.kit.inputs import INPUT_LENGTH, Input, MultiSelect, Select, field_name
from cards.kit.limits import CardTooLarge
from cards.kit.lists import Row
from cards.kit.text import DisplayText, clip
from core.config.queries import NO_GATE
from core.language import LocalizedText

_NEW = LocalizedText(en="New schedule", zh="新建定时任务")
_EDIT = LocalizedText(en="Edit schedule {id}", zh="编辑定时任务 {id}")
_TEXT_HINT = LocalizedText(
    en="What to post, or what the agent is to do", zh="要发送的文字，或要 Agent 做的事"
)
_KEEPS_TEXT = LocalizedText(en="Leave blank to keep the text", zh="留空则保留原内容")
_TOO_LONG = LocalizedText(
    en="Its text is too long for this form, so whatever you type here replaces all of it. It begins: {start}",
    zh="原内容太长，无法在表单里修改；在这里输入的内容会整体替换它。原内容开头：{start}",
)
_WHEN_HINT = LocalizedText(en="daily 9:00", zh="每天 9:00")
_EXAMPLES = LocalizedText(
    en="Such as workday 9:00, every Monday 10am, every 30m, in 20m, tomorrow 15:00, or cron",
    zh="例如：工作日 9:00、每周一 10:00、每 30 分钟、20 分钟后、明天下午三点，或 cron 表达式",
)
_MORE = LocalizedText(en="Name, time zone and more", zh="名称、时区等")
_NAME_HINT = LocalizedText(en="By default, the start of the text", zh="默认取内容的开头")
_FROM_NOW = LocalizedText(en="By default, now", zh="默认从现在算起")
_GATE = LocalizedText(en="Gate: run only when there is something new", zh="运行条件：有新内容时才运行")
_NO_GATE = LocalizedText(en="No gate", zh="不设条件")
_SAVE = LocalizedText(en="Save", zh="保存")

_GATE_FIELDS = ("gate", "gate_on", "gate_per_day", "gate_gap")
_FOLDED = ("name", "zone", "anchor_at", "wake_policy", "overlap_policy", "silence", "connections")
_LABELS = {name: LABELS[name] for name in ("text", "rule", "action", *_GATE_FIELDS, *_FOLDED)} | {
    "connections": LocalizedText(en="Also post results to", zh="结果同时发到")
}
_WITHIN_ACTION = ("agent", "own_agent", "automation_job_id")
_SHORT_CHARACTERS = 40
"""The most characters kept in a field for a number, a duration or a time. A longer value is invalid anyway."""


class EditedSchedule(BaseModel, frozen=True):
    id: int
    version: int
    editor: int | None = None
    long_text: str | None = None
    """The schedule's text, if it is too long for an input box."""
    has_name: bool = True


class ScheduleEditorView(BaseModel, frozen=True):
    form: ScheduleForm
    actions: dict[str, DisplayText]
    """The options of the "Action" list. Each is a schedule type together with its expert or job."""
    action: str = ""
    connections: Mapping[str, DisplayText] = {}
    queries: list[str] = []
    edited: EditedSchedule | None = None
    problem: ScheduleFormError | None = None


def submitted_values(form_value: Mapping[str, Any], form: int | None) -> dict[str, Any]:
    """The submitted value of each of the card's fields. A blank one may be absent or null."""
    if form is not None:
        return {key: form_value.get(field_name(key, form)) for key in _LABELS}
    # A card from version 0.1: it has no `anchor_at`, and its option "unchanged:" means the current action.
    entries = {key: form_value.get(key) for key in _LABELS if key != "anchor_at"}
    return entries | {"action": None} if entries["action"] == "unchanged:" else entries


def fits_an_input(text: str) -> bool:
    """Whether the text fits in one input box. Clients may count an emoji as two characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2 <= INPUT_LENGTH


def schedule_editor_card(view: ScheduleEditorView, at: MenuContext) -> Card:
    """Builds the form card. If it is too large, the lists of options are shortened, never what was typed."""

    def build(count: int) -> Card:
        actions = {key: view.actions[key] for key in _first(list(view.actions), count, view.action)}
        queries = _first(view.queries, count, view.form.gate)
        return _form_card(view.model_copy(update={"actions": actions, "queries": queries}), at)

    for count in range(max(len(view.actions), len(view.queries)), 2, -2):
        with suppress(CardTooLarge):
            (card := build(count)).to_json()
            return card
    return build(2)


def _first(options: list[str], count: int, chosen: str) -> list[str]:
    return [option for place, option in enumerate(options) if place < count or option == chosen]


class _Fields:
    """Builds one form's fields and their error messages. The fields' names are unique to this form."""

    def __init__(self, view: ScheduleEditorView, number: int) -> None:
        self._form, self._number, self._problem = view.form, number, view.problem
        at_fault = view.problem.field if view.problem else None
        at_fault = "action" if at_fault in _WITHIN_ACTION else at_fault
        shown = {
            **dict.fromkeys(_GATE_FIELDS, bool(view.queries)),
            "action": len(view.actions) > 1,
            "connections": bool(view.connections),
        }
        self.at_fault = at_fault if at_fault in _LABELS and shown.get(at_fault, True) else None

    def problem(self, key: str | None) -> Text | None:
        if not self._problem or key != self.at_fault:
            return None
        return Text(self._problem.under(_LABELS[key]) if key else self._problem.why, "red")

    def typed(
        self, key: str, hint: DisplayText | None = None, *, most: int = INPUT_LENGTH, **more: Any
    ) -> Input:
        more.setdefault("default", getattr(self._form, key)[:most])
        return Input(name=field_name(key, self._number), label=_LABELS[key], placeholder=hint, **more)

    def choice(self, key: str, options: Mapping[str, DisplayText], chosen: str | None = None) -> Row:
        chosen = getattr(self._form, key) if chosen is None else chosen
        default = chosen if chosen in options else next(iter(options))
        select = Select(name=field_name(key, self._number), options=options, default=default)
        return Row([Text(_LABELS[key]), select, self.problem(key)])

    def several(self, key: str, options: Mapping[str, DisplayText]) -> Row:
        default = [name for name in getattr(self._form, key) if name in options]
        select = MultiSelect(name=field_name(key, self._number), options=options, default=default)
        return Row([Text(_LABELS[key]), select, self.problem(key)])


def _form_card(view: ScheduleEditorView, at: MenuContext) -> Card:
    edited, fields = view.edited, _Fields(view, at.drawn_by)
    more: list[Component | None] = [
        fields.typed("name", _NAME_HINT) if not edited or edited.has_name else None,
        fields.problem("name"),
        fields.typed("zone"),
        fields.problem("zone"),
        fields.typed("anchor_at", _FROM_NOW, most=_SHORT_CHARACTERS),
        fields.problem("anchor_at"),
        fields.choice("wake_policy", WAKE_POLICIES),
        fields.choice("overlap_policy", OVERLAP_POLICIES),
        fields.choice("silence", SILENCE_POLICIES),
        fields.several("connections", view.connections) if view.connections else None,
    ]
    body = [
        _text_input(fields, view.form.text, edited.long_text if edited else None),
        fields.problem("text"),
        Row([fields.typed("rule", _WHEN_HINT, required=True), fields.problem("rule") or Note(_EXAMPLES)]),
        fields.choice("action", view.actions, view.action) if len(view.actions) > 1 else None,
        _gate_fields(fields, view) if view.queries else None,
        Panel(_MORE, more, expanded=fields.at_fault in _FOLDED),
    ]
    save: SaveNew | SaveEdit = at.then(SaveNew, form=at.drawn_by)
    if edited:
        save = save.then(SaveEdit, schedule_id=edited.id, version=edited.version, editor=edited.editor)
    leave = at.then(ShowDetails, schedule_id=edited.id) if edited else at.then(ShowList)
    return Card(
        title=_EDIT.format(id=edited.id) if edited else _NEW,
        template="orange" if view.problem else "blue",
        body=[
            fields.problem(None),
            Form(body, _SAVE, save, name=field_name("form", at.drawn_by)),
            Button(CANCEL, leave),
        ],
    )


def _gate_fields(fields: _Fields, view: ScheduleEditorView) -> Panel:
    options: dict[str, DisplayText] = {NO_GATE: _NO_GATE, **{name: name for name in view.queries}}
    body: list[Component | None] = [
        fields.choice("gate", options),
        fields.choice("gate_on", FIRE_ON),
        fields.typed("gate_per_day", "2", most=_SHORT_CHARACTERS),
        fields.problem("gate_per_day"),
        fields.typed("gate_gap", "6h", most=_SHORT_CHARACTERS),
        fields.problem("gate_gap"),
    ]
    return Panel(_GATE, body, expanded=fields.at_fault in _GATE_FIELDS or view.form.gate in view.queries)


def _text_input(fields: _Fields, text: str, long_text: str | None) -> Component:
    if not long_text:
        return fields.typed("text", _TEXT_HINT, kind="multiline_text", required=True)
    return Row(
        [
            fields.typed(
                "text", _KEEPS_TEXT, kind="multiline_text", default="" if text == long_text else text
            ),
            Note(_TOO_LONG.format(start=clip(" ".join(long_text.split()), 80))),
        ]
    )
