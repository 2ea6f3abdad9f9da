"""Whether a due time becomes a run: lateness, overlap, crashes, and changes that race with a fire."""

import asyncio
from datetime import datetime

import pytest

from handlers.automation.schedules import fires
from tests.support.idle import idle
from tests.support.model import hold
from tests.support.schedules import history, next_fire, notices, read, reports, runs, schedule

DONE, OFFLINE = ("ok", "success"), ("skipped:offline", None)


async def down_for(bot, **duration):
    await bot.stop()
    await bot.clock.jump(**duration)
    await bot.start()


@pytest.fixture
def checking(monkeypatch):
    """Holds each fire between its checks and its effects, until this is set."""
    let_go, check = asyncio.Event(), fires.action_of

    async def slow_check(*arguments):
        action = await check(*arguments)
        await let_go.wait()
        return action

    monkeypatch.setattr(fires, "action_of", slow_check)
    return let_go


async def test_a_one_shot_three_minutes_late_runs_and_is_labelled_late(hosted, mei):
    await hosted.start()
    await schedule(hosted.bot, "in 10m")
    await schedule(hosted.bot, "in 10m", "Stand-up", schedule_type="message")
    await down_for(hosted.bot, minutes=13)
    (report,) = reports(mei.chat)
    assert "late, was due" in report.title and "08:10" in report.title
    assert any(
        text.startswith("[was due") and text.endswith("08:10 (UTC+8)] Stand-up") for text in mei.unread()
    )


async def test_a_one_shot_three_days_late_is_missed_and_can_be_run_now(hosted, model, mei, group):
    await hosted.start()
    made = await schedule(hosted.bot, "in 10m", chat_id=group.id)
    await down_for(hosted.bot, days=3)
    assert (await history(hosted.bot, made), model.requests) == ([("missed", None)], [])
    assert len(notices(mei, "did not run")) == 1

    await mei.clicks(group.last_card, "Run now")
    assert [report.title for report in reports(group)] == ["⏰ Check CI · Manual run"]


@pytest.mark.parametrize(
    ("spec", "wake_policy", "hours", "expected", "told"),
    [
        pytest.param("daily 09:00", "wake", 27, [OFFLINE, OFFLINE], 1, id="all too late"),
        pytest.param("daily 09:00", "wake", 25.5, [OFFLINE, DONE], 1, id="the last is in time"),
        pytest.param("daily 09:00", "catch_up", 27, [OFFLINE, DONE], 0, id="catches up once"),
        pytest.param("every 5m", "wake", 0.2, [OFFLINE, DONE], 0, id="a short stop"),
    ],
)
async def test_downtime_is_recorded_and_not_backfilled(bot, mei, spec, wake_policy, hours, expected, told):
    made = await schedule(bot, spec, schedule_type="message", wake_policy=wake_policy)
    await down_for(bot, hours=hours)
    assert (await history(bot, made), len(notices(mei, "did not run"))) == (expected, told)
    assert datetime.fromisoformat((await read(bot, made))["next_run_at"]) > bot.clock.now()


async def test_a_kill_mid_run_is_recorded_and_told_and_nothing_reruns(hosted, model, mei):
    await hosted.start()
    made = await schedule(hosted.bot, "daily 09:00")
    model.will(hold())
    await hosted.clock.advance(hours=1)
    await hosted.bot.kill()
    await hosted.bot.start()
    await hosted.clock.advance(hours=1)
    assert (await history(hosted.bot, made), len(model.requests)) == ([("ok", "interrupted")], 1)
    (notice,) = notices(mei, "failed")
    assert "is not run again" in notice.text


@pytest.mark.parametrize(
    ("policy", "meanwhile", "at_last"),
    [
        ("skip", ("skipped:overlap", None), ("skipped:overlap", None)),
        ("queue", ("queued", None), DONE),
        ("allow", DONE, DONE),
    ],
)
async def test_what_comes_due_during_a_run_follows_the_overlap_policy(
    hosted, model, policy, meanwhile, at_last
):
    await hosted.start()
    made = await schedule(hosted.bot, "every 1m", overlap_policy=policy)
    model.will(slow := hold())
    await hosted.clock.advance(minutes=3)
    assert await history(hosted.bot, made) == [("ok", "running"), meanwhile, meanwhile]
    slow.release()
    await idle()
    assert await history(hosted.bot, made) == [DONE, at_last, at_last]


async def test_pausing_drops_the_queued_runs(hosted, model):
    await hosted.start()
    made = await schedule(hosted.bot, "every 1m", overlap_policy="queue")
    model.will(slow := hold())
    await hosted.clock.advance(minutes=2)
    await hosted.bot.call("schedule_set_enabled", schedule_id=made, enabled=False)
    slow.release()
    await idle()
    assert await history(hosted.bot, made) == [DONE, ("skipped:paused", None)]


async def test_a_queued_run_that_two_endings_release_begins_once(bot, agent, clock, checking):
    checking.set()
    made = await schedule(bot, "every 10m", overlap_policy="queue", task={"timeout_seconds": 1230})
    first = await next_fire(agent)
    await clock.advance(minutes=20)
    checking.clear()
    await clock.advance(
        seconds=30
    )  # The first times out, which releases the second. So does its late report.
    await agent.send(run_id=first["run_id"], text="Late, but green.")
    checking.set()
    await idle()

    assert len((await agent.watch())["fired_schedules"]) == 1
    assert await history(bot, made) == [DONE, ("ok", "running"), ("queued", None)]


@pytest.mark.parametrize(
    ("tool", "arguments", "status", "posted"),
    [
        ("schedule_set_enabled", {"enabled": False}, "skipped:paused", []),
        ("schedule_delete", {}, "skipped:deleted", []),
        ("schedule_update", {"prompt": "New words"}, "ok", ["New words"]),
    ],
)
async def test_a_change_between_a_fire_and_its_handling_holds(
    bot, clock, mei, checking, tool, arguments, status, posted
):
    made = await schedule(bot, prompt="Old words", schedule_type="message")
    mei.unread()
    await clock.advance(minutes=5)
    await bot.call(tool, schedule_id=made, **arguments)
    checking.set()
    await idle()
    assert (mei.unread(), bot.rows("SELECT status FROM run")) == (posted, [{"status": status}])


async def test_a_task_that_outlasts_its_timeout_fails(hosted, model, mei):
    await hosted.start()
    made = await schedule(hosted.bot, "in 1m", task={"timeout_seconds": 60})
    model.will(hold())
    await hosted.clock.advance(minutes=2)
    (run,) = await runs(hosted.bot, made)
    assert (run["outcome"], "60 seconds" in notices(mei, "failed")[0].text) == ("failed", True)
