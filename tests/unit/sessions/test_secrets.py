import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from sessions.hosted.passwords import PasswordFilter, SessionPasswords
from sessions.runtimes.contract import AnswerText, Thought, ToolUse


def knowing(*passwords):
    secrets = SessionPasswords()
    secrets.keep(1, passwords)
    return secrets


@given(st.sets(st.integers(0, 40)))
def test_no_part_of_a_password_passes_however_the_text_is_cut(cuts):
    text, screen = "Use hunhunter2 or hunter2hunter2, not hunt", PasswordFilter(knowing("hunter2"), 1)
    edges = [0, *sorted(cuts), len(text)]
    pieces = [AnswerText(text[start:end]) for start, end in pairwise(edges)]
    passed = [said for piece in pieces for said in screen.passed(piece)] + list(screen.rest())
    assert "".join(said.text for said in passed) == "Use hun[password] or [password][password], not hunt"


def test_what_was_held_back_keeps_its_place():
    screen = PasswordFilter(knowing("hunter2"), 1)
    given = [Thought("ah"), AnswerText("oh"), ToolUse("1", "login hunter2", "done")]
    assert [one for progress in given for one in screen.passed(progress)] == [
        *(Thought("a"), Thought("h"), AnswerText("o"), AnswerText("h")),
        ToolUse("1", "login [password]", "done"),
    ]


def test_a_memory_keeps_its_structure_and_its_arguments_stay_json():
    memory = {"parts": [{"part_kind": "text", "content": "a text"}, {"args": '{"text": 1234}'}]}
    said, called = knowing("text", "1234").hidden_in_memory(1, memory)["parts"]
    assert said == {"part_kind": "text", "content": "a [password]"}
    assert json.loads(called["args"]) == {"text": "[password]"}


def test_a_short_password_spoils_no_id_and_no_other_session():
    arguments = {"reply_to": "om_1", "text": "PIN 1"}
    assert knowing("1").hidden_in_arguments(1, arguments) == {"reply_to": "om_1", "text": "PIN [password]"}
    assert knowing("1").hidden_in_arguments(2, arguments) == arguments
