"""The approval card shows a script whole and exactly."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cards.automation.job import JobView, approval_cards
from core.errors import Refusal
from handlers.automation.jobs.script import MAX_SCRIPT_CHARACTERS, validate_script

RUN = "def run(event, state, emit):\n    pass\n"


def shown(script):
    cards = approval_cards(JobView(id=1, name="Check", version=1, script=script, timeout_seconds=60))
    texts = [part["text"] for card in cards for part in card.to_json()["body"]["elements"] if "text" in part]
    pages = [text for text in texts if re.match(r"(\d+|↪)│", text["content"])]
    assert all(page["tag"] == "plain_text" for page in pages)
    return "\n".join(page["content"] for page in pages)


@given(st.text(st.characters(exclude_characters="·→")))
@example("```\n<at id=all></at>\n⟨U+0041⟩")
@example("\u200b" * MAX_SCRIPT_CHARACTERS)
@example('"\\\n' * (MAX_SCRIPT_CHARACTERS // 3))
def test_the_script_can_be_read_back_from_its_cards(script):
    lines = [row.partition("│")[2] for row in shown(script).replace("\n↪│", "").split("\n")]
    text = "\n".join(lines).translate(str.maketrans("·→", " \t"))
    assert re.sub(r"⟨U\+(\w+)⟩", lambda mark: chr(int(mark[1], 16)), text) == script.removesuffix("\n")


@pytest.mark.parametrize("mark", "\u202e\u200b\u2028\x0c\u3164\ufe0f\xa0\u05d0\U000e0041")
def test_what_would_not_be_seen_is_spelled_out(mark):
    assert shown(f"\tx = '价格{mark}'") == f"1│→x = '价格⟨U+{ord(mark):04X}⟩'"


@pytest.mark.parametrize(
    "typed", ["\ufeff" + RUN, RUN.replace("\n", "\r\n"), RUN.replace("\n", "\r"), "\n" + RUN]
)
def test_line_ends_are_as_python_reads_them(typed):
    assert validate_script(typed) == RUN


@pytest.mark.parametrize(
    ("script", "cause"),
    [(f"```python\n{RUN}```", "line 1"), ("print(1)", "must define"), ("def run(): pass", "must define")],
)
def test_a_script_that_could_not_work_never_reaches_the_owner(script, cause):
    with pytest.raises(Refusal, match=cause):
        validate_script(script)
