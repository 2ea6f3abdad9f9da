"""From an agent's questions to a `Form`, and from the answers to its reply."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from acp import schema

from core.lenient_json import as_object, json_at
from sessions.runtimes.contract import Answers, Choice, Field, FieldKind, Form

# What Claude and Codex say above any list of questions. Our card says it in both languages.
BOILERPLATE = ("Please answer the following questions.", "Codex needs your input to continue.")
QWEN_TOOL = "ask_user_question"
OWN_WORDS = re.compile(r"(.+)_(?:custom|note)")
KINDS: dict[str, FieldKind] = {
    "string": "text",
    "number": "number",
    "integer": "number",
    "boolean": "checkbox",
}


class UnsupportedForm(Exception):
    """The agent asked for something that a card cannot take."""


def form_of_elicitation(params: Any) -> Form:
    properties = as_object(json_at(params, "requestedSchema", "properties"))
    if json_at(params, "mode") not in ("form", None) or not properties:
        raise UnsupportedForm("it is not a form with fields")
    required = json_at(params, "requestedSchema", "required") or ()
    fields = {name: _field(name, as_object(one), name in required) for name, one in properties.items()}
    for name, field in fields.items():
        about = OWN_WORDS.fullmatch(name)
        if about and field.kind == "text" and (question := fields.get(about[1])) and question.choices:
            # Words of one's own are an answer too.
            fields[name] = Field(name, "", "text", is_secret=field.is_secret, adds_to=question.name)
            fields[question.name] = replace(question, is_required=False)
    message = str(json_at(params, "message") or "")
    return Form("" if message in BOILERPLATE else message, tuple(fields.values()))


def elicitation_reply(answers: Answers | None) -> dict[str, Any]:
    """`decline` lets the agent go on without an answer, where `cancel` would abort its call."""
    return {"action": "decline"} if answers is None else {"action": "accept", "content": answers}


def _field(name: str, described: dict[str, Any], is_required: bool) -> Field:
    is_list = described.get("type") == "array"
    choices = tuple(_choices(as_object(described.get("items")) if is_list else described))
    kind = ("multi_select" if is_list else "select") if choices else KINDS.get(str(described.get("type")))
    if not kind:
        raise UnsupportedForm(f"a field is of the type {described.get('type')}")
    title, description = (str(described.get(key) or "") for key in ("title", "description"))
    return Field(
        name,
        title or description or name,
        kind,
        description=description if title else "",
        choices=choices,
        # A box that is not ticked is an answer.
        is_required=is_required and kind != "checkbox",
        is_secret=kind == "text" and json_at(described, "_meta", "codex", "isSecret") is True,
    )


def _choices(described: dict[str, Any]) -> Iterator[Choice]:
    for one in map(as_object, described.get("oneOf") or described.get("anyOf") or ()):
        if isinstance(value := one.get("const"), str):
            yield Choice(value, str(one.get("title") or value), str(one.get("description") or ""))
    yield from (Choice(value, value) for value in described.get("enum") or () if isinstance(value, str))


def form_in_permission_request(request: schema.RequestPermissionRequest) -> Form | None:
    """Qwen Code asks its questions through a request for permission to use the tool that asks them."""
    call = request.tool_call
    questions = json_at(call.raw_input, "questions")
    # Another tool's arguments are the model's own, so they must not turn its approval into a form.
    if json_at(call.field_meta, "toolName") != QWEN_TOOL or not isinstance(questions, list) or not questions:
        return None
    fields: list[Field] = []
    for number, question in enumerate(map(as_object, questions)):
        choices = tuple(
            Choice(str(one.get("label")), str(one.get("label")), str(one.get("description") or ""))
            for one in map(as_object, question.get("options") or ())
        )
        kind: FieldKind = "multi_select" if question.get("multiSelect") else "select"
        label = str(question.get("question") or question.get("header") or number + 1)
        fields.append(Field(str(number), label, kind if choices else "text", choices=choices))
        if choices:
            fields.append(Field(f"{number}_custom", "", "text", adds_to=str(number)))
    return Form("", tuple(fields))


def permission_reply(
    request: schema.RequestPermissionRequest, form: Form, answers: Answers | None
) -> dict[str, Any]:
    """The reply has one text for each question, by its position. A refusal would end the turn, so none is sent."""
    said: dict[str, list[str]] = {}
    for field in form.fields:
        if answer := (answers or {}).get(field.name):
            said.setdefault(field.adds_to or field.name, []).extend(
                answer if isinstance(answer, list) else [answer]
            )
    chosen = next((option.option_id for option in request.options if option.kind == "allow_once"), None)
    outcome = {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}
    return {"outcome": outcome, "answers": {number: ", ".join(parts) for number, parts in said.items()}}
