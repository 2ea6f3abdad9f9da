"""What an answer's card and a transcript say of each tool call."""

import json

import pytest

from tests.support.model import answer, call


def update(**fields):
    return f"!update {json.dumps(fields)}"


BEGIN = update(sessionUpdate="tool_call", toolCallId="c", title="make test", status="in_progress")
END = update(sessionUpdate="tool_call_update", toolCallId="c", status="completed")


async def calls_logged(hosted):
    (session,) = (await hosted.bot.call("session_list"))["sessions"]
    (turn,) = (await hosted.bot.call("session_transcript", session_id=session["session_id"]))["turns"]
    return [passage["text"].rpartition(": ")[2] for passage in turn["passages"] if passage["kind"] == "tool"]


async def asking(hosted, mei):
    await hosted.start("coder")
    card = await hosted.begin(mei, "!ask make deploy")
    request = await hosted.until(lambda: next((m for m in mei.chat.from_bot if m is not card), None))
    await hosted.clock.advance(seconds=2)
    return card, request


@pytest.mark.parametrize(
    ("ending", "line", "logged"),
    [
        ("Allow once", "✅ make deploy", "done"),
        ("Deny", "🚫 make deploy · denied", "denied"),
        ("expiry", "🚫 make deploy · denied", "denied"),
        ("Stop", "make deploy · not run", "not run"),
        ("/interrupt", "make deploy · not run", "not run"),
        ("restart", "make deploy · not run", "not run"),
        ("kill", "make deploy · not run", "not run"),
    ],
)
async def test_a_command_that_awaits_approval_never_reads_as_running(
    hosted, clock, mei, ending, line, logged
):
    card, request = await asking(hosted, mei)
    assert "✋ make deploy · awaiting approval" in card.text
    assert "等待授权" in str(card.card)
    assert await calls_logged(hosted) == ["called", "approval requested"]

    match ending:
        case "expiry":
            await clock.advance(minutes=30)
        case "/interrupt":
            await hosted.command(mei, ending)
        case "restart":
            await hosted.bot.restart()
        case "kill":
            await hosted.bot.kill()
            await hosted.bot.start()
        case _:
            await mei.clicks(card if ending == "Stop" else request, ending)
    assert line in (await hosted.ended(card)).text
    assert await calls_logged(hosted) == ["called", "approval requested", logged]


@pytest.mark.parametrize(
    ("ending", "state"),
    [("Stop", "stopped"), ("/interrupt", "stopped"), ("silence", "stopped"), ("kill", "outcome unknown")],
)
async def test_a_running_command_ends_with_its_turn(hosted, clock, mei, shop, ending, state):
    await hosted.start("coder", coder={"workspace": str(shop)})
    card = await hosted.begin(mei, f"{BEGIN} !sh touch begun !hang")
    await hosted.eventually((shop / "begun").exists)
    await clock.advance(seconds=2)
    assert "⏳ make test" in card.text
    match ending:
        case "Stop":
            await mei.clicks(card, "Stop")
        case "/interrupt":
            await hosted.command(mei, ending)
        case "silence":
            await clock.advance(hours=2, minutes=1)
        case "kill":
            await hosted.bot.kill()
            await hosted.bot.start()
    assert f"make test · {state}" in (await hosted.ended(card)).text
    assert await calls_logged(hosted) == ["called", state]


@pytest.mark.parametrize("then", ["!crash", "!fail overloaded", "!say Done"])
async def test_a_call_whose_end_the_agent_never_reports_has_an_unknown_outcome(hosted, mei, then):
    await hosted.start("coder")
    assert "❓ make test · outcome unknown" in (await hosted.ask(mei, f"{BEGIN} {then}")).text
    assert await calls_logged(hosted) == ["called", "outcome unknown"]


async def test_a_command_allowed_just_before_a_crash_is_not_said_to_have_not_run(hosted, mei):
    await hosted.start("coder")
    asked = {"title": "make test", "kind": "execute", "rawInput": {"command": "make test"}}
    card = await hosted.begin(mei, f"!permit {json.dumps(asked)} !hang")
    request = await hosted.until(lambda: next((m for m in mei.chat.from_bot if m is not card), None))
    await hosted.clock.advance(seconds=2)
    await mei.clicks(request, "Allow once")
    await hosted.bot.kill()
    await hosted.bot.start()
    await hosted.clock.advance(seconds=10)
    assert "make test · outcome unknown" in (await hosted.ended(card)).text


async def test_two_calls_under_one_id_are_two_steps(hosted, mei):
    await hosted.start("coder")
    assert (await hosted.ask(mei, f"{BEGIN} {END} {BEGIN} {END}")).text.count("✅ make test") == 2


async def test_the_built_in_agents_call_that_the_policy_denies_reads_denied(hosted, model, mei):
    await hosted.start(assistant={"permissions": "deny-all"})
    model.will(call("feishu_schedule_list"), answer("I may not."))
    assert "🚫 feishu_schedule_list · denied" in (await hosted.ask(mei, "What is due?")).text
    assert await calls_logged(hosted) == ["called", "denied"]
