"""Checkbacks: an agent comes back to its conversation once, and may stay silent."""

import pytest

from handlers.automation.schedules.draft import MAX_CHAIN_RUNS
from tests.support.agent import ToolError
from tests.support.model import answer, call
from tests.support.schedules import Conversation, next_fire, notices, reports

DEPLOY = {"after": "30m", "reason": "The deploy is running", "check": "See whether it ended"}


async def test_it_wakes_the_same_conversation_once_with_its_reason(hosted, model, mei, topics):
    await hosted.start()
    topic = Conversation(hosted, mei, topics)
    await topic.says("Deploy build 8081")
    made = await topic.call("checkback_create", **DEPLOY)
    assert made["due_at"].startswith("2027-01-04T08:30")
    await hosted.bot.restart()
    model.will(answer("It failed."))
    await hosted.clock.advance(hours=1)

    request, (report,) = model.requests[-1], reports(topics)
    assert DEPLOY["reason"] in request.prompt and DEPLOY["check"] in request.prompt and "8081" in request.text
    assert (report.title, report.thread_id) == ("⏰ The deploy is running · Checkback", topic.first.thread_id)
    assert await topic.call("checkback_list") == {"checkbacks": []}


async def test_a_chain_of_silent_checkbacks_ends_and_a_person_can_start_another(hosted, model, mei):
    await hosted.start()
    chat, soon = Conversation(hosted, mei), DEPLOY | {"after": "1m"}
    await chat.call("checkback_create", **soon)
    mei.unread()
    model.when("The checkback that you set", call("checkback_create", **soon), answer("[SILENT]"))
    await hosted.clock.advance(hours=1)
    assert (len(hosted.bot.rows("SELECT id FROM run")), mei.unread()) == (MAX_CHAIN_RUNS, [])
    assert "no person in between" in model.requests[-1].results[0]
    assert await chat.call("checkback_create", **soon)


async def test_an_attached_agents_chain_ends_too(agent, monkeypatch):
    monkeypatch.setattr("handlers.automation.schedules.draft.MAX_CHAIN_RUNS", 3)
    for _ in range(3):
        await agent.call("checkback_create", **DEPLOY | {"after": "1m"})
        fire = await next_fire(agent)
        await agent.send(run_id=fire["run_id"], text="[SILENT]")
    assert (fire["trigger"], fire["label"], fire["prompt"]) == (
        "checkback",
        DEPLOY["reason"],
        DEPLOY["check"],
    )
    with pytest.raises(ToolError, match="no person in between"):
        await agent.call("checkback_create", **DEPLOY)


async def test_an_attached_agent_that_says_nothing_has_not_failed_and_may_yet_report(agent, clock, mei):
    await agent.call("checkback_create", **DEPLOY)
    fire = await next_fire(agent)
    assert (await agent.watch())["timed_out"]
    await clock.jump(minutes=30)
    assert notices(mei, "failed") == []
    await agent.send(run_id=fire["run_id"], text="It ended.")
    assert len(reports(mei.chat)) == 1


async def test_it_is_listed_apart_from_schedules_until_cancelled_and_cannot_be_edited(agent, clock):
    made = await agent.call("checkback_create", **DEPLOY)
    assert (await agent.call("checkback_list"))["checkbacks"] == [made]
    assert (await agent.call("schedule_list"))["total_count"] == 0
    with pytest.raises(ToolError, match="cannot be edited"):
        await agent.call("schedule_update", schedule_id=made["checkback_id"], schedule_type="subtask")
    for cancelled in (True, False):
        assert (await agent.call("checkback_cancel", checkback_id=made["checkback_id"]))[
            "cancelled"
        ] is cancelled
    await clock.jump(minutes=30)
    assert (await agent.watch())["timed_out"]


async def test_a_bad_time_is_named_and_so_is_one_too_many(agent, monkeypatch):
    monkeypatch.setattr("handlers.automation.schedules.manager.MAX_CHECKBACKS_PER_CONVERSATION", 1)
    await agent.call("checkback_create", **DEPLOY)
    for when, named in (
        ({"after": None}, "either `after`"),
        ({"at": "2027-01-04T09:00:00"}, "either `after`"),
        ({"after": "30"}, "`after`.*unit"),
        ({"after": "9999999d"}, "`after`"),
        ({"after": None, "at": "2027-01-04T07:00:00"}, "`at`.*past"),
        ({}, "checkbacks waiting"),
    ):
        with pytest.raises(ToolError, match=named):
            await agent.call("checkback_create", **DEPLOY | when)
