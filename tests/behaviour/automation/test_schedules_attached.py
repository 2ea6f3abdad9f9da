"""Runs that an attached agent carries out, and ends by sending with their `run_id`."""

import pytest

from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.model import answer, call
from tests.support.schedules import history, next_fire, notices, reports, schedule

RECURRING = {"spec": "daily 09:00", "prompt": "More"}


@pytest.mark.parametrize("kind", ["subtask", "session-prompt"])
async def test_a_send_with_the_run_id_completes_the_run_once_at_its_targets(agent, mei, group, kind):
    made = await schedule(agent, schedule_type=kind, deliver_to=[group.id])
    with pytest.raises(ToolError, match="names no run"):
        await agent.send(run_id="1", text="Too soon.")
    fire = await next_fire(agent)
    assert (fire["id"], fire["prompt"], fire["trigger"]) == (made, "Check CI", "scheduled")
    assert "not a person" in fire["note"] and "[SILENT]" not in fire["note"]
    assert await history(agent, made) == [("ok", "running")]

    sent = await agent.send(run_id=fire["run_id"], reply_to=fire["reply_to"], markdown="**Green**")
    (report,) = reports(group)
    assert (sent["message_id"], report.title, reports(mei.chat)) == (report.id, "⏰ Check CI · Scheduled", [])
    assert await history(agent, made) == [("ok", "success")]
    with pytest.raises(ToolError, match="already complete"):
        await agent.send(run_id=fire["run_id"], text="Again.")


async def test_silence_completes_a_run_and_sends_nothing(agent, mei):
    made = await schedule(agent, silent_ok=True)
    fire = await next_fire(agent)
    assert "[SILENT]" in fire["note"]
    assert (await agent.send(run_id=fire["run_id"], text="[SILENT]\n"))["silent"]
    assert (await history(agent, made), reports(mei.chat)) == ([("ok", "silent_success")], [])


async def test_a_word_in_passing_does_not_shut_out_the_report(agent, clock, mei):
    await schedule(agent, "in 1m")
    fire = await next_fire(agent)
    await agent.reply(fire, "On it.")
    await clock.advance(minutes=10)
    await agent.send(run_id=fire["run_id"], text="Green.")
    assert [report.text for report in reports(mei.chat)] == ["⏰ Check CI · Scheduled\nGreen."]


async def test_a_run_without_a_report_fails_on_time_and_is_not_handed_over_again(bot, clock, mei):
    agent = await bot.attach(mode="legacy")
    made = await schedule(agent, "in 1m", task={"timeout_seconds": 60})
    await next_fire(agent)
    await clock.advance(seconds=60)
    assert await history(bot, made) == [("ok", "failed")]
    assert "sent no report" in notices(mei, "failed")[0].text
    await agent.disconnect()
    assert (await (await bot.attach()).watch())["timed_out"]


async def test_with_no_agent_a_run_waits_an_hour_or_for_ever_or_not_at_all(bot, clock, mei):
    made = {
        policy: await schedule(bot, "in 1m", policy, wake_policy=policy)
        for policy in ("wake", "catch_up", "skip")
    }
    await clock.advance(minutes=60)
    assert await history(bot, made["skip"]) == [("missed", None)]
    assert await history(bot, made["wake"]) == [("ok", "running")]
    await clock.advance(minutes=1)
    assert await history(bot, made["wake"]) == [("missed", None)]
    assert len(notices(mei, "did not run")) == 2
    fire = await next_fire(await bot.attach())
    assert (fire["prompt"], fire["late"]) == ("catch_up", True)


async def test_in_a_run_it_cannot_make_recurring_schedules_unless_a_person_asks(agent, clock, mei):
    made = await schedule(agent)
    fire = await next_fire(agent)
    for tool, arguments in (
        ("schedule_create", RECURRING),
        ("feishu_schedule_create", {"label": "More", "cron": "0 9 * * *"}),
        ("schedule_update", {"schedule_id": made, "spec": "every 1m"}),
        ("schedule_trigger", {"schedule_id": made}),
    ):
        with pytest.raises(ToolError, match="A scheduled run cannot"):
            await agent.call(tool, **arguments)
    await agent.send(run_id=fire["run_id"], text="Green.")

    await clock.advance(minutes=5)
    await mei.says("And more, every morning")
    batch = await agent.watch()
    assert batch["messages"] and batch["fired_schedules"]
    assert (await agent.call("schedule_create", **RECURRING))["enabled"]


async def test_a_plain_reminder_is_no_run(agent):
    await agent.call("feishu_schedule_create", label="Set up the daily check", fire_at="2027-01-04T08:01:00")
    await next_fire(agent)
    assert (await agent.call("schedule_create", **RECURRING))["enabled"]
    with pytest.raises(ToolError, match="names no run"):
        await agent.send(run_id="1", text="Done.")


async def test_reminders_that_we_posted_ourselves_wait_as_one_letter(bot, clock, mei):
    agent = await bot.attach()
    await agent.call("feishu_schedule_create", label="other", fire_at="2027-01-04T08:01:00")
    await agent.call("feishu_schedule_create", label="water", cron="*/10 * * * *")
    await clock.advance(minutes=45)
    assert mei.unread().count("⏰ Reminder: water") == 4
    other, water = (await agent.watch())["fired_schedules"]
    assert (water["fire_at_iso"][11:16], "3 earlier fires" in water["note"]) == ("08:40", True)
    assert (other["posted"], "earlier" in other["note"]) == (True, False)


async def test_a_task_that_a_run_submits_is_held_to_the_runs_limits(hosted, model):
    await hosted.start("watch")
    agent = await hosted.bot.attach()
    await schedule(agent, "in 1m")
    await next_fire(agent)
    model.will(call("schedule_create", **RECURRING), answer("Done."))
    task = await agent.call("task_submit", task="Make it daily", agent="assistant")
    stream = {"terminal": False, "next_seq": 0}
    while not stream["terminal"]:
        stream = await agent.call("task_stream", task_id=task["task_id"], from_seq=stream["next_seq"])
    assert "cannot create or change a recurring schedule" in model.requests[-1].results[0]


async def test_what_was_made_for_a_guest_stops_with_their_access(stopped_bot, clock, mei, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    agent = await bot.attach()
    asked = await lin.says("Remind me to drink water")
    await agent.watch()
    made = await schedule(agent, "every 1h", "Drink water", schedule_type="message")
    reminder = await agent.call("feishu_schedule_create", label="Stretch", cron="30 9 * * *")
    await agent.send(reply_to=asked.id, text="Done.")
    lin.unread()
    await clock.advance(hours=1)
    assert lin.unread() == ["Drink water"]

    await bot.restart(allow_users=[])
    await bot.call("schedule_update", schedule_id=made, name="Water")
    assert len(notices(mei, "were paused")) == 1
    for paused in (made, reminder["id"]):
        await bot.call("schedule_set_enabled", schedule_id=paused, enabled=True)
    await clock.advance(hours=1)
    refused = ("error: its creator no longer has access to the bot", "failed")
    assert await history(bot, made) == [("ok", "success"), refused]
    assert await history(bot, reminder["id"]) == [refused]
    assert "Drink water" not in lin.unread() and len(notices(mei, "failed")) == 2


async def test_what_was_made_for_someone_who_never_had_access_runs(agent, clock, lin):
    made = await schedule(agent, "in 1m", "Stand-up", schedule_type="message", chat_id=lin.open_id)
    await clock.advance(minutes=1)
    assert await history(agent, made) == [("ok", "success")]


@pytest.mark.parametrize(
    ("seconds", "words"), [(30, "within 30 seconds"), (150, "within 2 minutes 30 seconds")]
)
async def test_a_run_without_a_report_names_the_time_that_it_had(agent, clock, mei, seconds, words):
    await schedule(agent, "in 1m", task={"timeout_seconds": seconds})
    await next_fire(agent)
    await clock.advance(seconds=seconds)
    assert words in notices(mei, "failed")[0].text


async def test_a_run_that_its_policy_skips_is_not_blamed_on_a_long_absence(bot, clock, mei):
    await schedule(bot, "in 1m", wake_policy="skip")
    await clock.advance(minutes=1)
    assert "is set to be skipped then" in notices(mei, "did not run")[0].text


async def test_a_saved_schedules_card_names_one_zone(agent, mei):
    await schedule(agent, "at 2027-01-04T01:00:00Z")
    await idle()
    assert "at 09:00 (UTC+08:00)\nNext runs (Asia/Shanghai):\nMon 4 Jan 09:00" in mei.last_card.text
