"""How long a turn waits: for a picture's words, and for an agent that says nothing."""

import json
from base64 import b64decode

from tests.support.acp_agent import PNG


def tool(kind, status):
    update = {"sessionUpdate": kind, "toolCallId": "long", "title": "make world", "status": status}
    return f"!update {json.dumps(update)}"


BEGINS, ENDS = tool("tool_call", "in_progress"), tool("tool_call_update", "completed")


async def test_pictures_wait_for_their_words_and_make_one_turn(hosted, model, clock, mei):
    await hosted.start(batch_ms=400)
    for _ in range(2):
        await mei.sends_image(b64decode(PNG))
        await clock.advance(seconds=4)
    assert hosted.turns() == []
    question = await mei.says("Why is this red?")
    await clock.advance(seconds=0.5)
    await hosted.ended(await hosted.card_for(question))
    (request,) = model.requests
    assert request.prompt.count("[image ") == 2 and "Why is this red?" in request.prompt


async def test_a_picture_goes_alone_after_five_seconds_and_at_once_after_words(hosted, clock, mei):
    await hosted.start(batch_ms=400)
    picture = await mei.sends_image(b64decode(PNG))
    await clock.advance(seconds=5)
    await hosted.ended(await hosted.card_for(picture))

    await mei.says("And this one?")
    await mei.sends_image(b64decode(PNG))
    await clock.advance(seconds=0.5)
    assert len(hosted.turns()) == 2


async def running_a_tool(hosted, mei, then):
    await hosted.start("coder")
    card = await hosted.begin(mei, f"{BEGINS} !say Building {then}")
    await hosted.until(lambda: "Building" in card.text)
    return card


async def test_a_quiet_tool_is_not_silence(hosted, clock, mei, tmp_path):
    card = await running_a_tool(hosted, mei, f"!wait {tmp_path}/go {ENDS} !say Built")
    await clock.advance(minutes=17)
    (tmp_path / "go").touch()
    assert "Built" in (await hosted.ended(card)).text
    assert hosted.turns() == ["succeeded"]


async def test_an_agent_that_hangs_in_a_tool_ends_after_two_hours(hosted, clock, mei):
    card = await running_a_tool(hosted, mei, "!deaf")
    await clock.advance(minutes=119)
    assert hosted.turns() == ["running"]
    await clock.advance(minutes=2)
    assert "A tool ran for 2 hours" in (await hosted.ended(card)).text


async def test_an_agent_that_hangs_after_a_long_tool_ends_after_15_minutes(hosted, clock, mei, tmp_path):
    card = await running_a_tool(hosted, mei, f"!wait {tmp_path}/go {ENDS} !say Built !deaf")
    await clock.advance(minutes=20)
    (tmp_path / "go").touch()
    await hosted.until(lambda: "Built" in card.text)
    await clock.advance(minutes=14)
    assert hosted.turns() == ["running"]
    await clock.advance(minutes=2)
    assert "no sign for 15 minutes" in (await hosted.ended(card)).text
