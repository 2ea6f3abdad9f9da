"""A coding agent's questions, as a form in the chat."""

import json
from functools import partial

import pytest

ONE = '!question {"Which database?": ["SQLite", "PostgreSQL"]}'
TWO = '!question {"Which database?": ["SQLite", "PostgreSQL"], "Which port?": ["80", "443"]}'
OWN_WORDS = "Another answer, or a note"


async def form_in(hosted, chat):
    return await hosted.until(
        lambda: next((m for m in chat.from_bot if m.card and "Skip" in m.buttons), None)
    )


async def asked(hosted, person, text, **where):
    await hosted.begin(person, text, **where)
    return await form_in(hosted, where.get("chat") or person.chat)


async def reply_to_agent(hosted):
    """What the first turn's agent got, which it gives as its answer."""
    await hosted.eventually(lambda: hosted.turns()[0] == "succeeded")
    return json.loads(hosted.bot.rows("SELECT answer FROM turn ORDER BY id")[0]["answer"])


def elicit(required=(), **properties):
    schema = {"properties": properties, "required": list(required)}
    return f"!elicit {json.dumps({'message': 'Tell me', 'requestedSchema': schema})}"


async def test_a_form_reaches_the_agent_and_its_answer_comes_last(hosted, mei):
    await hosted.start("coder")
    form = await asked(hosted, mei, TWO)
    assert "SQLite: Take SQLite" in form.text and "Please answer the following" not in form.text
    assert "press Skip" in (await mei.submits(form, {})).toast
    await mei.submits(form, {"Which database?": "PostgreSQL", "Which port?": "443"})
    assert await reply_to_agent(hosted) == {
        "action": "accept",
        "content": {"question_0": "PostgreSQL", "question_1": "443"},
    }
    assert "Which database? PostgreSQL" in form.text and not form.buttons
    await hosted.until(lambda: "question_0" in mei.chat.messages[-1].text)


async def test_qwens_questions_are_a_form_whatever_the_policy(hosted, mei):
    await hosted.start("coder", coder={"permissions": "policy-allow"})
    questions = [{"question": "Which?", "multiSelect": True, "options": [{"label": one} for one in "ABC"]}]
    form = await asked(hosted, mei, f"!qwen {json.dumps(questions)}")
    await mei.submits(form, {"Which?": ["A", "C"], OWN_WORDS: "and D"})
    assert await reply_to_agent(hosted) == {
        "outcome": {"outcome": "selected", "optionId": "proceed_once"},
        "answers": {"0": "A, C, and D"},
    }


async def test_another_tool_with_questions_among_its_arguments_still_asks_for_permission(hosted, mei):
    await hosted.start("coder", coder={"permissions": "deny-all"})
    call = {
        "kind": "execute",
        "title": "rm",
        "rawInput": {"command": "rm x", "questions": [{"question": "?"}]},
    }
    assert "reject_once" in (await hosted.ask(mei, f"!permit {json.dumps(call)}")).text


async def test_a_message_answers_a_single_question(hosted, mei):
    await hosted.start("coder")
    form = await asked(hosted, mei, ONE)
    await hosted.clock.advance(seconds=1)
    await mei.says("/tmp")
    assert await reply_to_agent(hosted) == {"action": "accept", "content": {"question_0_custom": "/tmp"}}
    assert "Your words: /tmp" in form.text and "—" not in form.text and hosted.turns() == ["succeeded"]


async def test_so_does_a_voice_message(hosted, mei):
    await hosted.start("coder")
    await asked(hosted, mei, ONE)
    await mei.sends("audio", {"file_key": "file_voice", "duration": 2000, "speech_to_text": "DuckDB"})
    assert await reply_to_agent(hosted) == {"action": "accept", "content": {"question_0_custom": "DuckDB"}}


async def test_a_message_skips_a_longer_form_and_is_not_lost(hosted, mei):
    await hosted.start("coder")
    form = await asked(hosted, mei, TWO)
    await hosted.clock.advance(seconds=1)
    await mei.says("!say never mind")
    assert await reply_to_agent(hosted) == {"action": "decline"}
    await hosted.until(
        lambda: "Skipped" in form.text and any(m.card and "never mind" in m.text for m in mei.chat.from_bot)
    )


async def test_waiting_is_not_silence_and_ends_after_half_an_hour(hosted, clock, mei):
    await hosted.start("coder")
    form = await asked(hosted, mei, ONE)
    before = form.card
    await clock.advance(minutes=29)
    assert hosted.turns() == ["running"] and "Waiting for an answer" in mei.chat.from_bot[0].text
    why = partial(hosted.bot.call, "why", message_id=mei.chat.messages[0].id)
    assert "waits for an answer" in json.dumps(await why())
    await clock.advance(minutes=1)
    assert await reply_to_agent(hosted) == {"action": "decline"}
    assert "Expired" in form.text and "Nobody answered in time" in json.dumps(await why())
    assert "expired" in (await mei.clicks(form, "Skip", seen=before)).toast


@pytest.mark.parametrize(
    ("ending", "state"), [("/stop", "cancelled"), ("/interrupt", "cancelled"), ("kill", "interrupted")]
)
async def test_the_form_closes_with_its_turn(hosted, mei, ending, state):
    await hosted.start("coder")
    form = await asked(hosted, mei, ONE)
    if ending == "kill":
        await hosted.bot.kill()
        await hosted.bot.start()
    else:
        await hosted.command(mei, ending)
    await hosted.clock.advance(seconds=1)
    await hosted.until(lambda: "Withdrawn" in form.text and not form.buttons)
    await hosted.eventually(lambda: hosted.turns() == [state])


async def test_in_a_group_it_mentions_the_asker_and_nobody_else_answers(hosted, feishu, mei):
    lin = feishu.person("Lin")
    await hosted.start("coder")
    form = await asked(hosted, mei, ONE, chat=feishu.group("Ops", members=[mei, lin]), mention_bot=True)
    assert f"<at id={mei.open_id}>" in json.dumps(form.card)
    assert "someone else" in (await lin.submits(form, {"Which database?": "SQLite"})).toast
    await mei.clicks(form, "Skip")
    assert await reply_to_agent(hosted) == {"action": "decline"}


async def test_a_secret_reaches_the_agent_and_is_kept_nowhere(hosted, mei):
    await hosted.start("coder")
    token = {"type": "string", "title": "Token", "_meta": {"codex": {"isSecret": True}}}
    form = await asked(
        hosted, mei, elicit(["count"], token=token, count={"type": "integer", "title": "Count"})
    )
    assert "must be a number" in (await mei.submits(form, {"Token": "hunter2", "Count": "some"})).toast
    await mei.submits(form, {"Token": "hunter2", "Count": "３"})
    assert (await reply_to_agent(hosted))["content"] == {"token": "[password]", "count": 3}
    assert "hunter2" not in form.text and b"hunter2" not in hosted.bot.stored_bytes()
    assert hosted.bot.rows("SELECT sealed FROM question")[0]["sealed"] is None


@pytest.mark.parametrize(
    "field", [{"type": "object"}, {"type": "string", "enum": list(map(str, range(300)))}]
)
async def test_a_form_that_no_card_can_hold_is_declined_and_said_so(hosted, mei, field):
    await hosted.start("coder")
    card = await hosted.ask(mei, elicit(one=field))
    assert "could not be shown" in card.text and "decline" in card.text


async def test_a_task_has_nobody_to_ask(hosted):
    await hosted.start("coder")
    task = await hosted.finished(await hosted.bot.call("task_submit", task=ONE))
    assert "decline" in json.dumps(task)
