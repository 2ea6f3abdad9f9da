import json
import re

import pytest

from cards.chat.access_requests import DecideAccess
from cards.im_tools.questions import Answer
from cards.kit.actions import RESERVED_KEY, Action, parse_action


class Rename(Action, name="test.rename"):
    schedule_id: int
    title: str = ""


@pytest.mark.parametrize(
    "action",
    [
        Answer(card="7", choice="submit"),
        DecideAccess(open_id="ou_1", allow=False, expert="助手"),
        Rename(schedule_id=3, title="站会 ?&/+"),
    ],
)
def test_either_the_value_or_the_name_brings_the_action_back(action):
    assert parse_action(json.loads(json.dumps(action.to_value())), None) == action
    assert parse_action({}, action.to_button_name()) == action


def test_a_submit_button_has_a_short_plain_name():
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,100}", Answer(card="f" * 36, choice="submit").to_button_name())


def test_a_button_from_before_a_field_was_added_still_works():
    value = {RESERVED_KEY: {"name": "test.rename", "fields": {"schedule_id": 3}}}
    assert parse_action(value, None) == Rename(schedule_id=3)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ({"action": "card.answer", "card": "7", "choice": "confirm"}, "submit"),
        (None, None),
        ({RESERVED_KEY: "card.answer"}, None),
        ({RESERVED_KEY: {"name": "retired", "fields": {}}}, None),
        ({RESERVED_KEY: {"name": "card.answer", "fields": {"card": "7", "choice": "maybe"}}}, None),
        ({}, "larkw_"),
        ({}, "larkw_中文"),
        ({}, "larkw_NQ"),
    ],
)
def test_what_is_not_ours_is_none(value, name):
    assert parse_action(value, name) is None


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="taken by Rename"):

        class Again(Action, name="test.rename"):
            pass
