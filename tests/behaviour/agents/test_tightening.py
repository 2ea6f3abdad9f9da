"""What the owner takes from an expert is taken from the sessions that it already has."""

import pytest

from tests.support import acp_agent


async def tighten(hosted, **coder):
    experts = hosted.bot.settings["experts"] | {"coder": {"runtime": "tester"} | coder}
    await hosted.bot.restart(experts=experts)


async def request_in(hosted, chat):
    return await hosted.until(
        lambda: next((m for m in chat.from_bot if m.title == "Permission needed"), None)
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param({"permissions": "policy-allow"}, {"permissions": "deny-all"}, id="policy"),
        pytest.param({"permissions": "ask"}, {"permissions": "default"}, id="no more asking"),
        pytest.param({"permissions": "default", "allow": ["make *"]}, {"permissions": "default"}, id="allow"),
        pytest.param({"permissions": "default"}, {"permissions": "policy-allow"}, id="never widened"),
    ],
)
async def test_an_old_session_has_the_lesser_of_then_and_now(hosted, mei, before, after):
    await hosted.start("coder", coder=before)
    await hosted.ask(mei, "hello")
    await tighten(hosted, **after)
    assert "denied: make deploy" in (await hosted.ask(mei, "!ask make deploy")).text
    (session,) = (await hosted.bot.call("session_list"))["sessions"]
    shown = await hosted.bot.call("session_show", session_id=session["session_id"])
    assert shown["permissions"] in ("default", "deny-all")


async def test_a_requester_may_no_longer_approve(hosted, mei, lin):
    await hosted.start(
        "coder", coder={"approvers": "requester"}, allow_users=[lin.open_id], guest_expert="coder"
    )
    await hosted.ask(lin, "hello")
    await tighten(hosted)
    card = await hosted.begin(lin, "!ask make deploy")
    assert lin.name in (await request_in(hosted, mei.chat)).text
    assert card.chat.from_bot[-1] is card


async def test_a_retry_has_what_is_left(hosted, clock, mei):
    await hosted.start("coder", coder={"permissions": "policy-allow"})
    card = await hosted.ask(mei, "!ask make deploy !fail broken")
    await tighten(hosted, permissions="deny-all")
    await clock.advance(seconds=1)
    await mei.clicks(card, "Retry")
    again = await hosted.until(lambda: mei.last_card is not card and mei.last_card)
    assert "denied: make deploy" in (await hosted.ended(again)).text


@pytest.mark.parametrize(
    ("before", "asked", "summary"),
    [
        pytest.param("policy-allow", None, "denied", id="the expert's, and nobody is there to ask"),
        pytest.param("default", "policy-allow", "allowed", id="granted by the operator"),
    ],
)
async def test_a_task_that_was_queued_before_the_restart(hosted, before, asked, summary):
    await hosted.start("coder", coder={"permissions": before}, flags=["--mute"])
    task = await hosted.bot.call("task_submit", task="!ask make deploy", permission_policy=asked)
    assert hosted.turns() == ["queued"]
    hosted.bot.settings["runtimes"]["tester"]["command"] = acp_agent.command()
    await tighten(hosted, permissions="ask")
    assert f"{summary}: make deploy" in (await hosted.finished(task))["summary"]


async def test_an_expert_that_has_left_the_settings_does_no_more_work(hosted, mei):
    await hosted.start("coder", coder={"permissions": "policy-allow"})
    await hosted.ask(mei, "hello")
    experts = {"assistant": hosted.bot.settings["experts"]["assistant"]}
    await hosted.bot.restart(experts=experts, default_expert="assistant")
    card = await hosted.ask(mei, "!ask make deploy")
    assert card.title == "Failed" and "The expert coder is no longer in the settings" in card.text
    await hosted.command(mei, "/new")
    hosted.model.when("anyone", "Here.")
    assert "Here." in (await hosted.ask(mei, "anyone there?")).text
