"""A follow-up during a turn: it steers that turn or is queued, and is never lost or doubled."""

from base64 import b64decode

import pytest

from sessions.runtimes.acp.presets import Preset
from tests.behaviour.base.test_floods import open_to_all
from tests.support.acp_agent import PNG
from tests.support.model import call, hold

QUEUED, STEERED = ["OneSecond"], ["OnIt"]


def reactions(message):
    return list(message.reactions.values())


@pytest.fixture
def go(tmp_path):
    return tmp_path / "go"


async def working(hosted, person, text, **where):
    card = await hosted.begin(person, f"!say Building. {text}", **where)
    await hosted.until(lambda: "Building." in card.text)
    return card


async def steer(hosted, person, text, **where):
    await hosted.clock.advance(seconds=1)
    message = await person.says(text, **where)
    await hosted.eventually(lambda: reactions(message) == STEERED)
    return message


async def why(hosted, message):
    (story,) = (await hosted.bot.call("why", message_id=message.id))["stories"]
    return "\n".join(step["text"] for step in story["steps"])


async def turns_end_as(hosted, *states):
    await hosted.eventually(lambda: hosted.turns() == list(states))


async def test_a_follow_up_steers_the_turn_and_why_says_so(hosted, mei, go):
    await hosted.start("coder", flags=["--steering"])
    card = await working(hosted, mei, f"!work {go}")
    message = await steer(hosted, mei, "!say Also the docs.")
    go.touch()
    assert (await hosted.ended(card)).text.count("Also the docs.") == 1
    assert hosted.turns() == ["succeeded"] and "Also the docs." in mei.chat.from_bot[-1].text
    assert mei.chat.messages[-1] is mei.chat.from_bot[-1]
    assert "during a turn, which it steered" in await why(hosted, message)
    transcript = await hosted.bot.call("session_transcript", session_id=mei.chat.id)
    assert "!say Also the docs." in str(transcript)


async def test_opencode_is_steered_by_a_second_prompt(hosted, mei, go, monkeypatch):
    monkeypatch.setattr("sessions.runtimes.acp.presets.PLAIN", Preset(steered_by="prompt"))
    await hosted.start("coder", flags=["--second-prompt"])
    card = await working(hosted, mei, f"!work {go}")
    await steer(hosted, mei, "!say Also the docs.")
    await hosted.eventually(lambda: "Follow-up received" in card.text)
    go.touch()
    assert (await hosted.ended(card)).text.count("Also the docs.") == 1
    assert hosted.turns() == ["succeeded"]


async def test_qwen_asks_for_follow_ups_after_its_tools(hosted, mei, go, monkeypatch):
    monkeypatch.setattr("sessions.runtimes.acp.presets.PLAIN", Preset(steered_by="poll"))
    await hosted.start("coder", flags=["--qwen"])
    card = await working(hosted, mei, f"!work {go}")
    message = await mei.says("!say Also the docs.")
    go.touch()
    assert (await hosted.ended(card)).text.count("Also the docs.") == 1
    assert (hosted.turns(), reactions(message)) == (["succeeded"], STEERED)


async def test_the_built_in_agent_takes_follow_ups_between_its_steps(hosted, model, clock, mei):
    await hosted.start()
    model.will([slow := hold("Looking."), call("task_list")], "Both done.")
    card = await hosted.begin(mei, "List the tasks")
    await slow.reached.wait()
    messages = [await mei.says("Only the failed ones"), await mei.sends_image(b64decode(PNG))]
    await clock.advance(seconds=1)
    assert [reactions(message) for message in messages] == [QUEUED, QUEUED]

    slow.release()
    assert "Both done." in (await hosted.ended(card)).text
    await clock.advance(seconds=1)
    assert [reactions(message) for message in messages] == [STEERED, STEERED]
    assert [message["role"] for message in model.requests[-1].messages[-3:]] == ["assistant", "tool", "user"]
    assert "Only the failed ones" in model.requests[-1].prompt
    assert "image_url" in str(model.requests[-1].messages[-1])

    await hosted.bot.restart()
    await hosted.ask(mei, "And now?")
    assert model.requests[-1].text.count("Only the failed ones") == 1
    assert (hosted.turns(), model.rejections) == (["succeeded"] * 2, [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        pytest.param([], "", id="it advertises no steering"),
        pytest.param(["--steering"], "unwelcome", id="it refuses"),
        pytest.param(["--slow-steering"], "", id="its turn ends first"),
    ],
)
async def test_a_follow_up_that_is_not_taken_makes_the_next_turn(hosted, mei, go, flags, words):
    await hosted.start("coder", flags=flags)
    first = await working(hosted, mei, f"!work {go}")
    message = await mei.says(f"{words} !echo")
    go.touch()
    await turns_end_as(hosted, "succeeded", "succeeded")
    second = await hosted.ended(await hosted.card_for(message))
    assert message.id in second.text and "already" not in second.text
    assert message.id not in first.text
    assert reactions(message) == QUEUED


@pytest.mark.parametrize("ending", ["fail", "crash", "stop", "kill"])
async def test_retry_has_a_steered_message_once(hosted, mei, go, ending):
    await hosted.start("coder", flags=["--steering"])
    card = await working(hosted, mei, f"!work {go} !echo")
    message = await steer(hosted, mei, "in blue")
    if ending == "kill":
        await hosted.bot.kill()
        await hosted.bot.start()
    elif ending == "stop":
        await mei.clicks(card, "Stop")
    else:
        await steer(hosted, mei, oops := f"!{ending} Oops")
        go.touch()
    await hosted.clock.advance(seconds=1)
    await hosted.until(lambda: "Retry" in card.buttons)
    assert len(hosted.turns()) == 1
    if ending in ("fail", "crash"):
        await mei.recalls(next(one for one in mei.chat.messages if one.text == oops))

    go.touch()
    await mei.clicks(card, "Retry")
    await hosted.eventually(lambda: hosted.turns()[1:] == ["succeeded"])
    await hosted.clock.advance(seconds=1)
    assert mei.chat.last_card.text.count("in blue") == 1
    story = await why(hosted, message)
    assert story.index("which it steered") < story.index("again, on request")


async def test_interrupt_goes_on_with_a_follow_up_that_the_agent_had_not_reached(hosted, mei, go):
    await hosted.start("coder", flags=["--steering"])
    await working(hosted, mei, "!hang")
    message = await steer(hosted, mei, "!echo")
    await hosted.command(mei, "/interrupt")
    await turns_end_as(hosted, "cancelled", "succeeded")
    assert (
        "may have been given the following already"
        in (await hosted.ended(await hosted.card_for(message))).text
    )
    assert "queued again, marked as a repeat" in await why(hosted, message)


async def test_recalling_a_steered_message_stops_the_turn_and_retry_leaves_it_out(hosted, mei, go):
    await hosted.start("coder", flags=["--steering"])
    card = await working(hosted, mei, f"!work {go} !echo")
    await mei.recalls(await steer(hosted, mei, "drop the database"))
    await hosted.until(lambda: "Retry" in card.buttons)
    go.touch()
    await mei.clicks(card, "Retry")
    await turns_end_as(hosted, "cancelled", "succeeded")
    assert "Retry. An earlier try" in mei.chat.last_card.text
    assert "drop the database" not in mei.chat.last_card.text


@pytest.mark.parametrize("owner_began", [True, False])
async def test_only_the_requester_steers_and_nothing_overtakes(
    hosted, clock, mei, lin, topics, go, owner_began
):
    await hosted.start("coder", flags=["--steering"], coder={"read_paths": [str(go.parent)]})
    await open_to_all(mei, clock, topics)
    requester, other = (mei, lin) if owner_began else (lin, mei)
    card = await working(hosted, requester, f"!work {go}", chat=topics, mention_bot=True)
    in_topic = {"chat": topics, "mention_bot": True, "reply_to": card}
    await steer(hosted, requester, "!say Mine.", **in_topic)
    queued = [await person.says("!say Later.", **in_topic) for person in (other, requester)]
    await clock.advance(seconds=1)
    go.touch()
    await turns_end_as(hosted, *["succeeded"] * 3)
    text = (await hosted.ended(card)).text
    assert "Mine." in text and "Later." not in text
    assert [reactions(message) for message in queued] == [QUEUED, QUEUED]


async def test_the_owners_words_do_not_join_an_alerts_turn(hosted, on_call, model, mei):
    await on_call.start()
    model.will([slow := hold("Looking."), call("task_list")], "It is the disk.")
    alert = await on_call.alert("disk is full")
    await slow.reached.wait()
    await mei.says("Read my calendar", chat=on_call.group, reply_to=alert, mention_bot=True)
    slow.release()
    await turns_end_as(hosted, "succeeded", "succeeded")
    assert ["Read my calendar" in request.text for request in model.requests] == [False, False, True]


async def test_an_agents_command_is_queued_and_its_turn_is_not_steered(hosted, mei, go):
    await hosted.start("coder", flags=["--steering"])
    card = await working(hosted, mei, f"!work {go}")
    command = await mei.says("/review")
    go.touch()
    await turns_end_as(hosted, "succeeded", "succeeded")
    assert "ran: /review" in (await hosted.ended(await hosted.card_for(command))).text
    assert "/review" not in card.text and reactions(command) == QUEUED


async def test_a_follow_up_that_came_while_the_agent_started_steers_it(hosted, mei, topics, go):
    await hosted.start("coder", flags=["--steering"], max_agents=1)
    other = await working(hosted, mei, "!hang", chat=topics, mention_bot=True)
    card = await hosted.begin(mei, f"!work {go}")
    message = await mei.says("!say Also the docs.")
    await mei.clicks(other, "Stop")
    await hosted.eventually(lambda: reactions(message) == STEERED)
    go.touch()
    assert "Also the docs." in (await hosted.ended(card)).text


async def test_a_follow_up_that_a_denial_cut_off_is_queued_again(hosted, mei, go):
    await hosted.start("coder", flags=["--steering"])
    await working(hosted, mei, f"!askafter {go} rm -r build")
    message = await steer(hosted, mei, "!say In blue.")
    go.touch()
    request = await hosted.until(lambda: next((m for m in mei.chat.from_bot if "Deny" in m.buttons), None))
    await mei.clicks(request, "Deny")
    await turns_end_as(hosted, "failed", "succeeded")
    await hosted.until(lambda: "In blue." in mei.chat.last_card.text)
    assert "queued again" in await why(hosted, message)
