"""The clock runs ahead and is corrected: schedules follow it, and no due time runs twice."""

import pytest

from tests.behaviour.admin.test_clock_rollback import feishu  # noqa: F401
from tests.support.schedules import next_fire, read, runs, schedule


@pytest.fixture(params=["running", "down"])
def correct(request, bot, clock):
    async def set_back(**duration):
        if request.param == "down":
            await bot.stop()
        await clock.step_back(**duration)
        if request.param == "down":
            await bot.start()

    return set_back


async def message(bot, spec, **settings):
    return await schedule(bot, spec, "Stretch.", schedule_type="message", **settings)


async def next_run(bot, made):
    return ((await read(bot, made))["next_run_at"] or "")[:16]


async def ran(bot, made):
    return [run["due_at"][5:16] for run in await runs(bot, made) if run["status"] == "ok"]


async def test_an_interval_goes_on_at_once(bot, clock, mei, correct):
    made = await message(bot, "every 1m")
    await clock.jump(hours=8)
    await correct(hours=8)
    assert [run["due_at"][11:16] for run in await runs(bot, made)] == ["16:00"]
    mei.unread()
    await clock.advance(minutes=3)
    assert mei.unread().count("Stretch.") == 3


async def test_what_ran_early_does_not_run_again(bot, clock, correct):
    made = await message(bot, "every 1h")
    await clock.jump(hours=3)
    await correct(hours=3)
    await clock.advance(hours=4)
    assert await ran(bot, made) == [f"01-04T{hour}:00" for hour in ("11", "09", "10", "12")]


@pytest.mark.parametrize("spec", ["daily 09:00", "workday 09:00", "cron 0 9 * * *", "at 2027-01-04 09:00"])
@pytest.mark.parametrize("hours", [8, 365 * 24])
async def test_a_time_that_was_only_skipped_still_runs_and_only_once(bot, clock, mei, correct, spec, hours):
    made = await message(bot, spec)
    await clock.jump(hours=hours)
    await correct(hours=hours)
    assert await next_run(bot, made) == "2027-01-04T09:00"
    await clock.advance(minutes=61)
    await correct(minutes=30)
    assert await next_run(bot, made) == ("" if spec.startswith("at") else "2027-01-05T09:00")
    await clock.advance(hours=1)
    assert mei.unread().count("Stretch.") == 1


async def test_a_missed_one_shot_that_was_run_by_hand_stays_finished(bot, clock, mei, correct):
    made = await message(bot, "at 2027-01-04 09:00")
    await clock.jump(hours=8)
    await bot.call("schedule_trigger", schedule_id=made)
    await correct(hours=8)
    await clock.advance(hours=2)
    assert mei.unread().count("Stretch.") == 1


@pytest.mark.parametrize(
    ("spec", "first"),
    [
        ("every 5m", "2027-01-04T08:05"),
        ("every 1d", "2027-01-05T16:00"),
        ("daily 09:00", "2027-01-04T09:00"),
    ],
)
async def test_one_made_while_the_clock_was_ahead_follows_too(bot, clock, correct, spec, first):
    await clock.jump(hours=8)
    made = await message(bot, spec)
    await correct(hours=8)
    await bot.restart()
    assert await next_run(bot, made) == first


@pytest.mark.parametrize("days", [0, 3, 30])
async def test_a_later_start_and_a_pause_are_kept(bot, clock, correct, days):
    start = "2027-01-20T12:00"
    interval = await message(bot, "every 1d", anchor_at=start)
    reminder = (await bot.call("feishu_schedule_create", label="Hi", cron="0 9 * * *", fire_at=start))["id"]
    paused = await message(bot, "daily 09:00")
    await bot.call("schedule_set_enabled", schedule_id=paused, enabled=False)
    await clock.jump(days=days, hours=1)
    await correct(days=days, hours=1)
    await bot.restart()
    assert [await next_run(bot, made) for made in (interval, reminder, paused)] == [start, start, ""]


@pytest.mark.parametrize("is_paused", [False, True], ids=["active", "paused"])
async def test_a_delay_that_began_while_the_clock_was_ahead_keeps_its_length(
    bot, clock, mei, correct, is_paused
):
    before = await message(bot, "in 30h")
    await clock.jump(hours=8)
    delay, fixed = await message(bot, "in 20m"), await message(bot, "at 2027-01-04 16:20")
    await bot.call("schedule_update", schedule_id=delay, name="Renamed")
    await bot.call("schedule_set_enabled", schedule_id=delay, enabled=not is_paused)
    await correct(hours=8)
    await bot.call("schedule_set_enabled", schedule_id=delay, enabled=True)
    assert [await next_run(bot, made) for made in (before, delay, fixed)] == [
        "2027-01-05T14:00",
        "2027-01-04T08:20",
        "2027-01-04T16:20",
    ]
    assert not (await read(bot, delay)).get("anchor_at")
    await bot.restart()
    await clock.advance(hours=9)
    assert await ran(bot, delay) == ["01-04T08:20"]


async def test_a_checkback_keeps_what_was_left_of_its_delay(bot, clock, mei):
    await clock.jump(hours=8)
    await bot.call("checkback_create", after="30m", reason="CI", check="Is it green?", chat_id=mei.chat.id)
    await clock.advance(minutes=10)
    await clock.step_back(hours=8)
    (checkback,) = (await bot.call("checkback_list"))["checkbacks"]
    assert checkback["due_at"] == "2027-01-04T08:30:00+08:00"


@pytest.mark.parametrize(
    ("spec", "is_made_ahead", "first"),
    [("every 1h", True, "01-04T09:00"), ("daily 09:00", False, "01-04T09:00")],
)
async def test_one_that_is_paused_during_the_correction_runs_when_resumed(
    bot, clock, correct, spec, is_made_ahead, first
):
    await clock.jump(hours=8 * is_made_ahead)
    made = await message(bot, spec)
    await clock.jump(hours=8 * (not is_made_ahead))
    await bot.call("schedule_set_enabled", schedule_id=made, enabled=False)
    await correct(hours=8)
    assert await next_run(bot, made) == ""
    await bot.call("schedule_set_enabled", schedule_id=made, enabled=True)
    await clock.advance(minutes=61)
    assert await ran(bot, made) == [first]


async def test_a_clock_that_has_lost_its_date_corrects_nothing(bot, clock, mei):
    made = [await message(bot, spec) for spec in ("in 2h", "daily 09:00")]
    await bot.stop()
    await clock.step_back(days=27 * 365)
    await bot.start()
    assert [await next_run(bot, one) for one in made] == ["2027-01-04T10:00", "2027-01-04T09:00"]


async def test_an_unanswered_run_holds_up_its_schedule_no_longer(bot, clock, mei, correct):
    await clock.jump(hours=8)
    made = await schedule(bot, "every 10m", schedule_type="session-prompt")
    agent = await bot.attach()
    await next_fire(agent)
    await correct(hours=8)
    await clock.advance(minutes=71)
    first, *later = [run["status"] for run in await runs(bot, made)]
    assert (first, "ok" in later) == ("skipped:offline", True)
