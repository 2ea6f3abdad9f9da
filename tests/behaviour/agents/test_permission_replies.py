"""Answering a request by typing, and how a denial's reason reaches the agent."""

import sys
from unittest.mock import AsyncMock

import pytest

from tests.support.model import answer, call
from tests.support.stories import story
from tests.unit.sessions.runtimes import model_mcp_server

REASON = "don't delete, move it"


@pytest.fixture
async def coder(hosted, lin):
    return await hosted.start("coder", allow_users=[lin.open_id], guest_expert="coder")


def states(hosted):
    return [row["state"] for row in hosted.bot.rows("SELECT state FROM approval ORDER BY id")]


async def test_allow_allows_once_however_it_is_typed(coder, clock, mei):
    typed = ["allow", "允许", " Ａllow。", "「允许」"]
    card = await coder.begin(mei, "!ask make test " * len(typed))
    for words in typed:
        request = await coder.request_in(mei.chat)
        assert "Any other text denies it" in request.text
        await clock.advance(seconds=1)
        reply = await mei.says(words)
        assert request.text.startswith("✅ Allowed: make test")
    assert (await coder.ended(card)).text.count("allowed: ") == len(typed)
    assert coder.turns() == ["succeeded"]
    assert "given permission" in str(await story(coder.bot, reply))


@pytest.mark.parametrize("directive", ["!ask rm old !hang", "!insist rm old", "!plan rm old"])
@pytest.mark.parametrize("way", ["reply", "form"])
async def test_a_reason_reaches_the_agent_in_the_same_turn(coder, mei, directive, way):
    card = await coder.begin(mei, f"!usage 10 1 {directive}")
    request = await coder.request_in(mei.chat)
    words = f"{REASON} !echo !usage 20 2"
    await (mei.says(words) if way == "reply" else mei.submits(request, {"Or deny it": words}))
    ended = await coder.ended(card)
    assert "was denied" in ended.text and "(owner, ou_mei)" in ended.text and REASON in ended.text
    assert "30 tokens in" in ended.text
    assert f"Reason: {REASON}" in request.text
    assert coder.turns() == ["succeeded"] and mei.chat.messages[-1] is ended


async def test_a_reason_reaches_the_built_in_agent(hosted, model, mei):
    await hosted.start(
        assistant={"mcp_servers": {"files": {"command": [sys.executable, "-P", model_mcp_server.__file__]}}}
    )
    model.when(REASON, answer("Moved."))
    model.when("tidy up", call("cat", name="old"))
    card = await hosted.begin(mei, "tidy up")
    await hosted.request_in(mei.chat)
    await mei.says(REASON)
    assert "Moved." in (await hosted.ended(card)).text


async def test_a_retry_still_has_the_reason(coder, clock, mei):
    card = await coder.begin(mei, "!echo !ask rm old")
    await coder.request_in(mei.chat)
    await mei.says(f"{REASON} !ask mv old new")
    await coder.request_in(mei.chat)
    await coder.bot.kill()
    await coder.bot.start()
    await clock.advance(seconds=2)
    await mei.clicks(await coder.ended(card), "Retry")
    await coder.request_in(mei.chat)
    await clock.advance(seconds=2)
    assert REASON in mei.chat.from_bot[-2].text


async def test_commands_pictures_and_bystanders_do_not_answer(coder, mei, lin, topics):
    card = await coder.begin(mei, "!ask make deploy", chat=topics, mention_bot=True)
    await coder.request_in(topics)
    here = {"chat": topics, "reply_to": card}
    assert "Waiting for permission" in await coder.command(mei, "/status", mention_bot=True, **here)
    await mei.says("/review", mention_bot=True, **here)
    await mei.says("what do you think?", mentions=[lin], **here)
    await lin.says("allow", mention_bot=True, **here)
    await coder.clock.advance(seconds=1)
    await coder.ask(mei, "allow", chat=topics, mention_bot=True)
    await coder.ask(mei, "allow")
    assert states(coder) == ["open"]
    await mei.says("allow", mention_bot=True, **here)
    assert states(coder) == ["allowed"]


async def test_a_text_written_before_the_request_was_shown_is_no_answer(coder, feishu, clock, mei, shop):
    card = await coder.begin(mei, f"!wait {shop}/go !ask make deploy")
    await clock.advance(seconds=1)
    feishu.faults.fail("send", code=99991400, status=429)
    (shop / "go").touch()
    await coder.eventually(lambda: coder.bot.rows("SELECT 1 FROM delivery WHERE error IS NOT NULL"))
    await mei.says("allow")
    await clock.advance(seconds=10)
    request = await coder.request_in(mei.chat)
    assert states(coder) == ["open"]
    await mei.clicks(request, "Deny")
    assert "denied: make deploy" in (await coder.ended(card)).text


async def test_nor_is_one_that_arrives_late(coder, feishu, clock, mei, shop):
    await coder.begin(mei, f"!wait {shop}/go !ask make deploy")
    feishu.faults.delay_event(5)
    await mei.says("allow", wait=False)
    await clock.advance(seconds=1)
    (shop / "go").touch()
    await coder.request_in(mei.chat)
    await clock.advance(seconds=5)
    await coder.eventually(lambda: len(coder.bot.rows("SELECT 1 FROM mail")) == 2)
    assert states(coder) == ["open"]


async def test_allow_under_an_earlier_request_does_not_allow_the_open_one(coder, mei):
    await coder.begin(mei, "!ask ls !ask make deploy")
    first = await coder.request_in(mei.chat)
    await mei.clicks(first, "Allow once")
    await coder.request_in(mei.chat)
    await mei.says("allow", reply_to=first)
    assert states(coder) == ["allowed", "open"]


async def test_a_guests_request_is_answered_only_by_quoting_it(coder, mei, lin):
    card = await coder.begin(lin, "!ask make deploy")
    request = await coder.request_in(mei.chat)
    assert "quote this card" in request.text
    await lin.says("allow")
    await coder.ask(mei, "My salary is private")
    assert states(coder) == ["open"]
    await mei.says("Not on Friday !echo", reply_to=request)
    text = (await coder.ended(card)).text
    assert "Not on Friday" in text and mei.chat.id not in text and "Quoted" not in text


async def test_a_voice_message_is_a_reason_too(coder, mei):
    card = await coder.begin(mei, "!ask rm old")
    request = await coder.request_in(mei.chat)
    await mei.sends("audio", {"file_key": "file_voice", "duration": 2000, "speech_to_text": REASON})
    await coder.ended(card)
    assert REASON in request.text and (states(coder), coder.turns()) == (["denied"], ["succeeded"])


@pytest.mark.parametrize("asking", ["!ask rm old", '!question {"Which?": ["A", "B"]}'])
async def test_a_message_after_an_interrupt_is_no_answer_to_the_turn_that_is_ending(
    coder, clock, mei, monkeypatch, asking
):
    await coder.begin(mei, asking)
    await coder.until(lambda: len(mei.chat.from_bot) == 2)
    monkeypatch.setattr("sessions.runtimes.acp.agent.AcpAgent.interrupt", AsyncMock())
    await coder.command(mei, "/interrupt")
    await mei.says("!say Something else.")
    await clock.advance(seconds=6)
    await coder.eventually(lambda: coder.turns() == ["cancelled", "succeeded"])
