"""Reasoning that a coding agent's model leaks into a message."""

import pytest

from sessions.runtimes.contract import AnswerText, WithdrawnText
from sessions.runtimes.reasoning import AgentReasoningFilter

SAID = {
    "!say <th|ought>Hmm.</thou|ght>The port is 8081.": "The port is 8081.",
    "!say \\n|<think>Hmm.</think> !tool Look !say <think>Hmm.</think>\\nFound.": "Found.",
    "!say Found. !tool Look !say <think>Hmm.</think>": "Found.",
    "!say Found. !tool Look !say Hmm.|\\n</th|ink>": "Found.",
    "!say <think>It is 8081.": "It is 8081.",
    "!say <t|able> it is": "<table> it is",
    "!say <th": "<th",
}


def answer_in(progress):
    text = ""
    for one in progress:
        if isinstance(one, AnswerText):
            text += one.text
        elif isinstance(one, WithdrawnText):
            text = text.removesuffix(one.text)
    return text


async def test_each_message_is_filtered(acp):
    await acp.start()
    for prompt, expected in SAID.items():
        assert answer_in((await acp.ask(prompt)).progress).strip() == expected


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("Let me see.\n</think>\n\nIt is 8081.", "It is 8081."),
        ("Let me see.</think>It is 8081.", "It is 8081."),
        ("我想想。</think>端口是 8081。", "端口是 8081。"),
        ("so 8081</think>\nIt is 8081.", "It is 8081."),
        ("</think>\n\nIt is 8081.", "It is 8081."),
        ("It is 8081.\n</think>", "It is 8081."),
        ("Hmm.</think>It strips </think>, and\n<think> too.", "It strips </think>, and\n<think> too."),
        ("It now strips </think>, and\n<think> too.", None),
        ("It now strips </think>\nand more.", None),
        ("现在会去掉</think>标签。", None),
        ("</think> is now stripped.", None),
        ("It got:\n```\nHmm.\n</think>\n```\nand `a.</think>`", None),
        ("It got:\n<think>\nHmm.\n</think>\nHi.", None),
        ("<final>A keyword.</final>", None),
    ],
)
def test_a_lone_closing_tag_ends_reasoning_unless_it_is_written_about(message, answer):
    for cut in range(len(message)):
        reader = AgentReasoningFilter()
        pieces = [*reader.feed(message[:cut]), *reader.feed(message[cut:]), *reader.end_message(is_last=True)]
        assert answer_in(pieces) == (answer or message)
