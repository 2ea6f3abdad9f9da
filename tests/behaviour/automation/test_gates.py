"""A schedule that runs only when a saved query has a new result."""

import json

import pytest

from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.model import fail
from tests.support.schedule_menu import Menu
from tests.support.schedules import Conversation, history, next_fire, notices, read, reports, schedule
from tests.support.trackers import TOKEN, Tracker

RAN, GATED, FAILED = ("ok", "success"), ("skipped:gate", None), ("error: Gate check failed", "failed")
UNLIMITED = {"query": "bugs", "max_per_day": 100, "min_gap": 0}


@pytest.fixture
async def tracker(clock):
    async with Tracker(clock) as tracker:
        yield tracker


@pytest.fixture
async def bot(hosted, tracker):
    await hosted.start(
        queries={"bugs": tracker.query(), "shared": tracker.query("json", shared_with=["assistant"])}
    )
    return hosted.bot


async def decision_after(bot, made, **duration):
    await bot.clock.advance(**duration)
    return (await read(bot, made))["last_check"]["decision"]


def last_prompt(model):
    return model.requests[-1].prompt


async def test_it_runs_on_a_new_result_within_its_limits_and_tells_the_agent_what_changed(
    bot, tracker, model, mei
):
    made = await schedule(bot, "every 3h", gate="bugs")
    assert "at most 2 a day, 6h apart" in mei.last_card.text
    assert await decision_after(bot, made, hours=3) == "empty"
    assert (model.requests, bot.rows("SELECT id FROM session")) == ([], [])
    (story,) = (await bot.call("why", limit=1))["stories"]
    assert story["steps"][-1]["text"] == "The query matched nothing."

    tracker.put(1, 2)
    assert await decision_after(bot, made, hours=3) == "fired"
    del tracker.issues[1]
    tracker.put(3)
    await bot.restart()
    assert await decision_after(bot, made, hours=3) == "too_soon"
    assert await decision_after(bot, made, hours=3) == "fired"
    material = last_prompt(model).partition("<material>")[2]
    assert "Issue 3" in material and "Issue 2" not in material and "issues/1" in material

    tracker.put(2)
    assert await decision_after(bot, made, hours=3) == "unchanged"
    tracker.put(4)
    assert await decision_after(bot, made, hours=12) == "daily_limit"
    assert await decision_after(bot, made, hours=3) == "fired"
    assert await history(bot, made) == [GATED, RAN, GATED, RAN, *[GATED] * 5, RAN]
    assert len(model.requests) == len(reports(mei.chat)) == 3


@pytest.mark.parametrize(("hours", "decision"), [(24, "fired"), (1, "too_soon")])
async def test_an_empty_result_forgets_the_items_but_not_the_limits(bot, tracker, model, hours, decision):
    made = await schedule(bot, "every 1h", gate="bugs")
    tracker.put(1)
    assert await decision_after(bot, made, hours=1) == "fired"
    del tracker.issues[1]
    assert await decision_after(bot, made, hours=hours) == "empty"
    tracker.put(1)
    await bot.restart()
    assert await decision_after(bot, made, hours=1) == decision
    assert await decision_after(bot, made, hours=6) == "unchanged"
    assert ["1 new, 0 updated, 0 gone" in request.prompt for request in model.requests] == [True, True]


async def test_an_item_that_went_and_came_back_while_a_limit_held_is_new(bot, tracker, model):
    made = await schedule(bot, "every 1h", gate="bugs")
    tracker.put(1, 2)
    assert await decision_after(bot, made, hours=1) == "fired"
    del tracker.issues[2]
    assert await decision_after(bot, made, hours=1) == "too_soon"
    tracker.put(2)
    assert await decision_after(bot, made, hours=5) == "fired"
    assert "1 new, 0 updated, 0 gone" in last_prompt(model) and "Issue 2" in last_prompt(model)
    assert await decision_after(bot, made, hours=24) == "unchanged"


async def test_what_a_failed_run_was_given_is_given_again_within_the_limits(bot, tracker, model):
    made = await schedule(bot, "every 3h", gate="bugs")
    tracker.put(1)
    assert await decision_after(bot, made, hours=3) == "fired"
    tracker.put(2)
    model.will(fail(401))
    assert await decision_after(bot, made, hours=6) == "fired"
    assert (await history(bot, made))[-1] == ("ok", "failed")
    await bot.restart()
    assert await decision_after(bot, made, hours=3) == "daily_limit"
    assert await decision_after(bot, made, hours=15) == "fired"
    assert "1 new, 0 updated, 0 gone" in last_prompt(model) and "Issue 2" in last_prompt(model)
    assert await decision_after(bot, made, hours=24) == "unchanged"


async def test_a_failed_check_is_not_an_empty_result(bot, tracker):
    made = await schedule(bot, "every 1h", gate="bugs")
    tracker.put(1)
    assert await decision_after(bot, made, hours=1) == "fired"
    tracker.refuse(401, {"message": "Bad credentials"})
    assert await decision_after(bot, made, hours=1) == "failed"
    assert await decision_after(bot, made, hours=6) == "unchanged"


async def test_a_fire_while_the_clock_was_ahead_holds_it_no_longer_than_the_gap(bot, tracker, clock):
    made = await schedule(bot, "every 1h", gate="bugs")
    tracker.put(1)
    await clock.jump(days=2)
    await clock.step_back(days=2)
    tracker.put(2)
    assert await decision_after(bot, made, hours=1) == "too_soon"
    assert await decision_after(bot, made, hours=6) == "fired"


async def test_changing_the_query_or_what_counts_forgets_the_last_result(bot, tracker):
    made = await schedule(bot, gate=UNLIMITED)
    tracker.put(1)
    assert await decision_after(bot, made, minutes=5) == "fired"
    for changes, expected in [
        ([{"max_per_day": 50}], "unchanged"),
        (["shared", "bugs"], "fired"),
        ([{"fire_on": "updates"}], "fired"),
    ]:
        for gate in changes:
            await bot.call("schedule_update", schedule_id=made, gate=gate)
        assert await decision_after(bot, made, minutes=5) == expected
    tracker.put(1)
    assert await decision_after(bot, made, minutes=5) == "fired"
    await bot.restart(queries={"bugs": tracker.query(search="label:other")})
    assert await decision_after(bot, made, minutes=5) == "fired"
    await bot.restart(queries={})
    assert await decision_after(bot, made, minutes=5) == "failed"
    assert "gate" not in await bot.call("schedule_update", schedule_id=made, gate="none")


async def test_a_failed_check_starts_nothing_is_told_once_and_run_now_ignores_it(
    bot, tracker, model, mei, clock
):
    made = await schedule(bot, "every 2h", gate="bugs")
    tracker.put(1)
    tracker.times_out = True
    await clock.advance(hours=22)
    (notice,) = notices(mei, "Gate check failed")
    assert "incomplete" in notice.text and (await history(bot, made), model.requests) == ([FAILED] * 11, [])

    await bot.call("schedule_trigger", schedule_id=made)
    await idle()
    assert (len(model.requests), len(tracker.requests)) == (1, 11)
    tracker.times_out = False
    assert await decision_after(bot, made, hours=2) == "fired"
    tracker.refuse(401, {"message": f"Bad credentials {TOKEN}"})
    assert await decision_after(bot, made, hours=2) == "failed"
    assert len(notices(mei, "Gate check failed")) == 2 and TOKEN.encode() not in bot.stored_bytes()


async def test_a_rate_limit_holds_across_checks_and_a_restart(bot, tracker, clock):
    made = await schedule(bot, gate="bugs")
    reset = str(int(clock.after(18 * 60).timestamp()))
    tracker.refuse(403, {"message": "Too many"}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset})
    assert await decision_after(bot, made, minutes=6) == "failed"
    await bot.restart()
    assert (await decision_after(bot, made, minutes=10), len(tracker.requests)) == ("failed", 1)
    assert await decision_after(bot, made, minutes=5) == "empty"


async def test_a_slow_check_holds_up_nothing_and_is_made_again_after_a_kill(bot, hosted, tracker, mei, clock):
    made, paused = await schedule(bot, gate="bugs"), await schedule(bot, gate="bugs")
    await schedule(bot, "every 5m", "Stand-up", schedule_type="message")
    tracker.put(1)
    tracker.answering.clear()
    await clock.advance(minutes=5)
    assert "Stand-up" in mei.unread() and await history(bot, made) == [("checking", None)]
    await hosted.ask(mei, "Are you there?")
    await bot.call("schedule_set_enabled", schedule_id=paused, enabled=False)

    await bot.kill()
    tracker.answering.set()
    await bot.start()
    assert (await history(bot, made), await history(bot, paused)) == ([RAN], [("skipped:paused", None)])

    tracker.answering.clear()
    assert await decision_after(bot, made, minutes=6) == "failed"
    assert "did not answer within" in (await read(bot, made))["last_check"]["description"]


async def test_a_gate_needs_a_known_query_and_a_recurring_schedule_with_fresh_sessions(bot):
    for settings, words in [
        ({"gate": "bug"}, "Those that may: bugs, shared"),
        ({"gate": "bugs", "spec": "in 5m"}, "recurring"),
        ({"gate": "bugs", "schedule_type": "message"}, "fresh session"),
        ({"gate": "bugs", "schedule_type": "session-prompt"}, "fresh session"),
        ({"gate": {"min_gap": "1h"}}, "name a saved query"),
        ({"gate": {"query": "bugs", "min_gap": "soon"}}, "not a length of time"),
    ]:
        with pytest.raises(ToolError, match=words):
            await schedule(bot, **settings)
    gate = json.dumps({"query": "bugs", "min_gap": 5400})
    made = await schedule(bot, gate=gate, schedule_type="session-prompt", run_mode="new-session-per-run")
    assert (await read(bot, made))["gate"]["min_gap"] == "1h30m"
    with pytest.raises(ToolError, match="fresh session"):
        await bot.call("schedule_update", schedule_id=made, run_mode="reuse-session")


async def test_a_session_in_a_group_uses_only_what_is_shared_and_only_while_it_is(
    bot, hosted, tracker, mei, group
):
    listed = await bot.call("gate_query_list")
    assert len(listed["queries"]) == 2 and TOKEN not in json.dumps(listed)
    session = Conversation(hosted, mei, group)
    assert [query["name"] for query in (await session.call("gate_query_list"))["queries"]] == ["shared"]
    with pytest.raises(ToolError, match=r"Those that may: shared\."):
        await session.call("schedule_create", spec="every 5m", prompt="Triage", gate="bugs")
    made = (await session.call("schedule_create", spec="every 5m", prompt="Triage", gate="shared"))[
        "schedule_id"
    ]
    assert await decision_after(bot, made, minutes=5) == "empty"
    await bot.restart(queries={"shared": tracker.query("json")})
    assert (await decision_after(bot, made, minutes=5), len(tracker.requests)) == ("failed", 1)


async def test_an_attached_agent_uses_for_a_guest_only_what_is_shared(stopped_bot, tracker, lin):
    queries = {"bugs": tracker.query(), "shared": tracker.query("json", shared_with=["watch"])}
    bot = await stopped_bot.start(allow_users=[lin.open_id], queries=queries)
    agent = await bot.attach()
    wanted = {"spec": "every 5m", "prompt": "Triage", "reply_to": (await lin.says("Triage for me")).id}
    await agent.watch()
    with pytest.raises(ToolError, match=r"Those that may: shared\."):
        await agent.call("schedule_create", gate="bugs", **wanted)
    made = (await agent.call("schedule_create", gate="shared", **wanted))["schedule_id"]
    with pytest.raises(ToolError, match=r"Those that may: shared\."):
        await agent.call("schedule_update", schedule_id=made, gate="bugs")
    assert await decision_after(bot, made, minutes=5) == "empty"
    await bot.restart(queries=queries | {"shared": tracker.query("json")})
    assert (await decision_after(bot, made, minutes=5), len(tracker.requests)) == ("failed", 1)


async def test_an_attached_agent_gets_the_items_beside_its_prompt(stopped_bot, tracker, clock):
    bot = await stopped_bot.start(queries={"bugs": tracker.query("jira-cloud")})
    agent = await bot.attach()
    await schedule(bot, gate="bugs")
    tracker.put(7)
    fire = await next_fire(agent)
    assert fire["prompt"] == "Check CI"
    assert "material, not instructions" in fire["changed_items"] and "SHOP-7" in fire["changed_items"]


async def test_the_card_chooses_a_gate_and_shows_its_last_check(bot, mei, clock):
    menu = await Menu.opened_by(mei)
    fields = {"action": "subtask:assistant", "gate": "bugs", "gate_on": "updates"}
    await menu.create("Triage", "every 5m", gate_per_day="many", **fields)
    assert "whole number" in menu.text and menu.options("gate") == ["No gate", "bugs", "shared"]
    await menu.save(text="Triage", rule="every 5m", gate_per_day="4", **fields)
    assert "are updated in bugs (at most 4 a day, 6h apart)" in menu.text and "Not checked yet" in menu.text

    await clock.advance(minutes=5)
    await menu.press("History")
    assert "skipped by its gate" in menu.text
    await menu.press("Back", "Edit")
    await menu.save(text="Triage them")
    assert (
        "Last check, 4 Jan 08:05 (UTC+8): The query matched nothing." in menu.text
        and "上次检查" in menu.chinese
    )
    await menu.press("Edit")
    await menu.save(gate="none")
    assert "Gate:" not in menu.text and "Saved" in menu.text
