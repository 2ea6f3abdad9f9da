"""Making and changing schedules: the card, what reads back, and what is refused."""

from datetime import datetime

import pytest

from tests.support.agent import ToolError
from tests.support.clock import FakeClock
from tests.support.model import answer, hold
from tests.support.schedules import Conversation, history, notices, read, reports, runs, schedule


async def test_one_made_in_a_topic_is_shown_there_and_reports_there_after_a_restart(
    hosted, model, mei, topics
):
    await hosted.start()
    topic = Conversation(hosted, mei, topics)
    made = await topic.call("schedule_create", spec="Daily 9:00", name="CI", prompt="Check CI")
    assert (made["spec"], made["schedule_type"], made["enabled"]) == ("daily 09:00", "subtask", True)
    assert made["next_runs"] == [f"2027-01-0{day}T09:00:00+08:00" for day in (4, 5, 6)]
    card = topics.last_card
    assert card.title == f"Schedule {made['schedule_id']} saved"
    for fact in (made["description"], "Asia/Shanghai", "Mon", "Tue", "Wed", "09:00", "assistant"):
        assert fact in card.text

    await hosted.bot.restart()
    model.will(answer("CI is green."))
    await hosted.clock.advance(hours=1)
    (report,) = reports(topics)
    assert (report.title, "CI is green." in report.text) == ("⏰ CI · Scheduled", True)
    assert card.thread_id == report.thread_id == topic.first.thread_id
    assert "A scheduled run of schedule" in model.requests[-1].prompt
    assert "No person typed this" in model.requests[-1].prompt
    assert "Please do it" not in model.requests[-1].text

    (run,) = await runs(hosted.bot, made["schedule_id"])
    assert (run["status"], run["trigger"], run["outcome"]) == (
        f"ok:task:{run['task_id']}",
        "scheduled",
        "success",
    )
    assert run["delivery"] == [{"target": "origin", "state": "sent", "message_id": report.id}]
    assert (await hosted.bot.call("task_get", task_id=run["task_id"]))["summary"] == "CI is green."


async def test_a_message_needs_no_agent_and_is_posted_as_it_stands(bot, clock, mei):
    text = 'Stand-up {now} <at user_id="all"></at>'
    made = await schedule(bot, "in 20m", text, schedule_type="message")
    mei.unread()
    await clock.advance(minutes=45)
    (posted,) = mei.unread()
    assert (posted.startswith("Stand-up {now}"), mei.chat.from_bot[-1].mentioned) == (True, [])
    assert (await history(bot, made), (await read(bot, made))["next_runs"]) == ([("ok", "success")], [])


@pytest.mark.parametrize("clock", [FakeClock(datetime.fromisoformat("2026-09-30T08:00:00+08:00"))])
async def test_workdays_skip_the_national_holiday_and_take_in_its_make_up_day(bot, clock, mei):
    made = await schedule(bot, "workday 09:00", schedule_type="message")
    await bot.stop()
    await clock.move_to("2026-10-12T08:00:00+08:00")
    await bot.start()
    assert [run["due_at"][5:10] for run in await runs(bot, made)] == ["09-30", "10-08", "10-09", "10-10"]


@pytest.mark.parametrize(
    ("before", "after", "down_until", "due"),
    [
        pytest.param({}, {"holidays": "2027-01-04"}, "01-04T08:30", ["01-05"], id="now a holiday"),
        pytest.param({}, {"holidays": "2027-01-04"}, "01-04T09:10", ["01-05"], id="and passed while down"),
        pytest.param({"holidays": "2027-01-04"}, {}, "01-04T08:30", ["01-04", "01-05"], id="now worked"),
        pytest.param({}, {}, "01-04T09:10", ["01-04", "01-05"], id="unchanged, and passed while down"),
    ],
)
async def test_a_stored_next_run_follows_a_new_calendar(bot, clock, before, after, down_until, due):
    await bot.restart(**before)
    made = await schedule(bot, "workday 09:00", schedule_type="message")
    await bot.stop()
    await clock.move_to(f"2027-{down_until}:00+08:00")
    await bot.start(**{"holidays": ()} | after)
    await clock.move_to("2027-01-05T10:00:00+08:00")
    assert [(run["due_at"][5:10], run["status"]) for run in await runs(bot, made)] == [
        (at, "ok") for at in due
    ]


@pytest.mark.parametrize("clock", [FakeClock(datetime.fromisoformat("2040-01-04T08:00:00+08:00"))])
async def test_a_year_without_a_calendar_is_admitted_at_creation_and_in_one_notice(bot, clock, mei):
    made = await bot.call("schedule_create", spec="workday 09:00", prompt="Hello", schedule_type="message")
    assert "no holiday calendar for 2040" in made["warning"]
    assert "no holiday calendar for 2040" in notices(mei, "saved")[0].text
    await schedule(bot, "workday 10:00", schedule_type="message")
    await clock.jump(hours=1)
    (notice,) = notices(mei, "holiday calendar")
    assert ("makeup_workdays" in notice.text, "times" in notice.text) == (True, False)


async def test_an_update_changes_what_it_names_and_keeps_the_rest(bot, clock):
    made = await schedule(bot, "every 30m", silent_ok=True, task={"timeout_seconds": 60})
    before = await read(bot, made)
    await clock.advance(minutes=7)
    await bot.call("schedule_update", schedule_id=made, prompt="Check CD", spec="every 30 minutes")
    assert await read(bot, made) == before | {"task": before["task"] | {"task": "Check CD"}}

    moved = await bot.call("schedule_update", schedule_id=made, timezone="UTC")
    assert moved["next_run_at"] == "2027-01-04T00:30:00+00:00"
    moved = await bot.call("schedule_update", schedule_id=made, spec="daily 09:00", schedule_type="message")
    assert (moved["next_run_at"], moved["prompt"]) == ("2027-01-04T09:00:00+00:00", "Check CD")


async def test_resuming_counts_from_now_and_run_now_changes_nothing(bot, clock, mei):
    made = await schedule(bot, "every 1h", schedule_type="message")
    await bot.call("schedule_set_enabled", schedule_id=made, enabled=False)
    await clock.jump(minutes=150)
    paused = await read(bot, made)
    run = await bot.call("schedule_trigger", schedule_id=made)
    assert (run["trigger"], run["status"], await read(bot, made)) == ("manual", "ok", paused)

    resumed = await bot.call("schedule_set_enabled", schedule_id=made, enabled=True)
    assert resumed["next_run_at"] == "2027-01-04T11:00:00+08:00"
    assert mei.unread().count("Check CI") == 1


@pytest.mark.parametrize(
    ("tool", "arguments"), [("schedule_set_enabled", {"enabled": False}), ("schedule_delete", {})]
)
async def test_pausing_or_deleting_cancels_no_running_task_and_says_so(hosted, model, mei, tool, arguments):
    await hosted.start()
    made = await schedule(hosted.bot)
    model.will(slow := hold("Green."))
    run = await hosted.bot.call("schedule_trigger", schedule_id=made)
    note = (await hosted.bot.call(tool, schedule_id=made, **arguments))["note"]
    assert note == f"This cancels nothing. Still running: task {run['task_id']}."
    slow.release()
    await hosted.clock.advance(minutes=11)
    assert [report.title for report in reports(mei.chat)] == ["⏰ Check CI · Manual run"]
    assert "A manual run" in model.requests[0].prompt


async def test_the_list_is_paged(bot):
    made = [await schedule(bot, "daily 09:00", deliver_to=[]) for _ in range(21)]
    first = await bot.call("schedule_list")
    rest = await bot.call("schedule_list", cursor=first["next_cursor"])
    assert (first["total_count"], first["has_more"], rest["has_more"]) == (21, True, False)
    assert [one["schedule_id"] for one in first["schedules"] + rest["schedules"]] == made[::-1]


async def test_a_bad_argument_is_named_and_nothing_is_made(agent, mei):
    for arguments, named in (
        ({"spec": "every 30"}, "`spec`.*unit"),
        ({"spec": "every 30s"}, "`spec`.*more than once a minute"),
        ({"spec": "at 2027-01-01 09:00"}, "`spec`.*past"),
        ({"timezone": "UTC+8"}, "`timezone`.*Asia/Shanghai"),
        ({"prompt": None}, "`prompt` is required"),
        ({"spec": "daily 09:00", "anchor_at": "2027-01-05 09:00"}, "`anchor_at`"),
        ({"task": {"permission_policy": "escalate-to-main"}}, "unattended work cannot wait"),
        ({"task": {"agent": "wach"}}, "`agent`.*watch"),
        ({"rotate_after": "7d"}, "`rotate_after` is for"),
        ({"schedule_type": "session-prompt", "session": "99"}, "no session 99"),
        ({"schedule_type": "message", "task": "Check"}, "`task` is for"),
        ({"deliver_to": ["general"]}, "`deliver_to`"),
        ({"wake_policy": "always"}, "`wake_policy`"),
    ):
        with pytest.raises(ToolError, match=named):
            await agent.call("schedule_create", **{"spec": "every 5m", "prompt": "Check"} | arguments)
    assert ((await agent.call("schedule_list"))["total_count"], mei.unread()) == (0, [])
