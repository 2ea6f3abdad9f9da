"""Filling in a card's fields, with the checks that a client makes before it sends anything."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import NamedTuple

from sandbox.cards import view
from sandbox.errors import ClientRefusal
from sandbox.quirks import Quirks
from sandbox.state.chats import Chat
from sandbox.state.members import Directory
from sandbox.wire import Json

UTC_OFFSET = "+0800"


class Picker(NamedTuple):
    initial: str
    format: str


PICKERS = {
    "date_picker": Picker("initial_date", "%Y-%m-%d"),
    "picker_time": Picker("initial_time", "%H:%M"),
    "picker_datetime": Picker("initial_datetime", "%Y-%m-%d %H:%M"),
}
MULTI_SELECTS = ("multi_select_static", "multi_select_person")
FIELD_TAGS = ("input", "select_static", *MULTI_SELECTS, "checker", *PICKERS)

Value = str | bool | list[str]


class Exact(str):
    """A field's name or an option's value, never to be taken for another one's caption."""


@dataclass(frozen=True, slots=True)
class Field:
    element: Json
    captions: list[str]

    @property
    def label(self) -> str:
        return self.captions[0] if self.captions else str(self.element.get("name"))

    @property
    def required(self) -> bool:
        return bool(self.element.get("required", self.element["tag"] == "multi_select_static"))


def with_people(card: Json, directory: Directory, chat: Chat) -> Json:
    """A copy in which each person picker has the people that a client offers, by name.

    An option is only an open id. If there is none, or none that is valid, the chat's own members are offered.
    """
    card = copy.deepcopy(card)
    for element, _ in view.walk(view.elements_of(card)):
        if element.get("tag") != "multi_select_person":
            continue
        wanted = [option.get("value", "") for option in element.get("options", ())]
        found = [one for who in wanted if (one := directory.find(who)) and one.open_id == who]
        people = [one for one in found if not one.is_bot] or [one for one in chat.members if not one.is_bot]
        element["options"] = [
            {"value": one.open_id, "text": {"tag": "plain_text", "content": one.name}} for one in people
        ]
        offered = {one.open_id for one in people}
        element["selected_values"] = [who for who in element.get("selected_values", ()) if who in offered]
    return card


def fields_in(elements: list[Json]) -> list[Field]:
    """Each field with the words by which a person would know it: its label, else the text above it."""
    found: list[Field] = []
    above: list[Json] = []
    for element, _ in view.walk(elements):
        if element.get("tag") not in FIELD_TAGS:
            above += view.texts_of(element)
            continue
        texts = [*(view.texts_of(element) or above), element.get("placeholder", {})]
        captions = [
            _bare(view.read_source(text.get("tag"), source, str).text)
            for text in texts
            for source in (view.english(text), *view.in_every_language(text))
        ]
        found.append(Field(element, [caption for caption in captions if caption]))
        above = []
    return found


def find_field(fields: list[Field], key: str) -> Field:
    if isinstance(key, Exact):
        fields = [field for field in fields if field.element.get("name") == key]
    wanted = _bare(key)
    matches = (
        [field for field in fields if wanted in field.captions]
        or [field for field in fields if field.element.get("name") == key]
        or [field for field in fields if any(caption.startswith(wanted) for caption in field.captions)]
    )
    if len(matches) != 1:
        problem = "several fields match" if matches else "no field matches"
        raise ClientRefusal(f"{problem} {key!r}; there are {[field.label for field in fields]}")
    return matches[0]


def fill(form: Json, answers: Mapping[str, object], quirks: Quirks) -> Json:
    """The `form_value` that submitting would send."""
    fields = fields_in(view.children(form))
    entered = {}
    for key, answer in answers.items():
        field = find_field(fields, key)
        entered[field.element["name"]] = enter(field, answer)
    values: Json = {}
    for field in fields:
        name = field.element["name"]
        value = entered[name] if name in entered else _initial(field, quirks)
        if isinstance(value, bool):
            values[name] = str(value).lower() if quirks.checker_as_string else value
        elif value:
            values[name] = value
        elif field.required:
            raise ClientRefusal(f"{field.label!r} is required")
        elif quirks.blank_fields != "absent":
            values[name] = None if quirks.blank_fields == "null" else value
    return values


def enter(field: Field, answer: object) -> Value:
    """The value of a field once a person has given it `answer`. None clears it."""
    element, tag = field.element, field.element["tag"]
    if element.get("disabled"):
        raise ClientRefusal(f"{field.label!r} is disabled")
    if tag == "checker":
        if not isinstance(answer, bool):
            raise ClientRefusal(f"{field.label!r} is a tick box: give True or False")
        return answer
    if answer is None or answer == "":
        return [] if tag in MULTI_SELECTS else ""
    if tag in MULTI_SELECTS:
        choices = answer if isinstance(answer, list | tuple) else [answer]
        return [_option(field, choice) for choice in choices]
    if tag == "select_static":
        return _option(field, answer)
    if tag in PICKERS:
        return _picked(field, answer)
    typed, limit = str(answer), element.get("max_length", 1000)
    if len(typed) > limit:
        raise ClientRefusal(f"{field.label!r} takes at most {limit} characters")
    if "\n" in typed and element.get("input_type") != "multiline_text":
        raise ClientRefusal(f"{field.label!r} takes a single line")
    return typed


def _bare(caption: str) -> str:
    return caption.strip(" \n*_:：")


def _option(field: Field, answer: object) -> str:
    options, choice = field.element.get("options", ()), str(answer)
    by_text = () if isinstance(answer, Exact) else options
    matches = [option for option in by_text if choice in view.in_every_language(option["text"])]
    matches = matches or [option for option in options if option["value"] == choice]
    if not matches:
        offered = [view.english(option["text"]) for option in options]
        raise ClientRefusal(f"{field.label!r} has no option {choice!r}; it offers {offered}")
    return str(matches[0]["value"])


def _picked(field: Field, answer: object) -> str:
    layout = PICKERS[field.element["tag"]].format
    if not isinstance(answer, date | time):
        written = str(answer).removesuffix(f" {UTC_OFFSET}")
        try:
            answer = datetime.strptime(f"{written} {UTC_OFFSET}", f"{layout} %z")
        except ValueError:
            raise ClientRefusal(f"{field.label!r} takes {layout}, not {written!r}") from None
    return f"{answer.strftime(layout)} {UTC_OFFSET}"


def _initial(field: Field, quirks: Quirks) -> Value:
    element, tag = field.element, field.element["tag"]
    if tag == "checker":
        return bool(element.get("checked"))
    if tag in MULTI_SELECTS:
        return list(element.get("selected_values", ()))
    if tag == "select_static":
        return _initial_option(element, quirks)
    if tag in PICKERS:
        initial = element.get(PICKERS[tag].initial)
        return _picked(field, initial) if initial else ""
    return str(element.get("i18n_default_value", {}).get("en_us", element.get("default_value", "")))


def _initial_option(select: Json, quirks: Quirks) -> str:
    for index, option in enumerate(select.get("options", ()), start=1):
        if "initial_option" in select:
            known_as = option["value"] if quirks.initial_option_is == "value" else option["text"]["content"]
            chosen = known_as == select["initial_option"]
        else:
            chosen = index == select.get("initial_index")
        if chosen:
            return str(option["value"])
    return ""
