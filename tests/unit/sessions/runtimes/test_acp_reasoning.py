"""Reasoning that a coding agent's model leaks at the start of a message."""

from sessions.runtimes.contract import AnswerText

SAID = {
    "!say <th|ought>Hmm.</thou|ght>The port is 8081.": "The port is 8081.",
    "!say \\n|<think>Hmm.</think> !tool Look !say <think>Hmm.</think>\\nFound.": "Found.",
    "!say Found. !tool Look !say <think>Hmm.</think>": "Found.",
    "!say <think>It is 8081.": "It is 8081.",
    "!say It now strips </think>, and\\n<think> too.": "It now strips </think>, and\n<think> too.",
    "!say <t|able> it is": "<table> it is",
    "!say <th": "<th",
}


async def test_only_a_message_that_begins_with_a_tag_is_filtered(acp):
    await acp.start()
    for prompt, expected in SAID.items():
        host = await acp.ask(prompt)
        assert "".join(one.text for one in host.progress if isinstance(one, AnswerText)).strip() == expected
