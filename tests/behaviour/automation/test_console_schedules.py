"""The console's Schedules section."""

import re

import pytest

from tests.support.console import Console, Fields
from tests.support.jobs import Jobs, script_of
from tests.support.model import answer
from tests.support.schedules import read, schedule
from tests.support.trackers import Tracker


@pytest.fixture
async def tracker(clock):
    async with Tracker(clock) as tracker:
        yield tracker


@pytest.fixture
async def console(hosted, tracker):
    switched_off = {"kind": "slack", "url": tracker.url, "enabled": False}
    await hosted.start(queries={"bugs": tracker.query()}, connections={"ops": switched_off})
    async with Console(hosted.bot) as console:
        await console.sign_in()
        yield console


async def test_a_schedule_is_run_paused_resumed_and_deleted(bot, mei):
    await bot.call("schedule_create", spec="daily 09:00", schedule_type="message", prompt="<b>Stand up</b>")
    async with Console(bot) as console:
        await console.sign_in()
        assert "&lt;b&gt;Stand up" in (await console.get("/schedules")).html
        await console.post("/schedules/1/run", once="a")
        await console.post("/schedules/1/run", once="a")
        assert (await console.get("/schedules/1")).text.count("Success Manual") == 1
        assert "Schedule fired #1 <b>Stand up" in (await console.get("/activity")).text
        assert "Resume" in (await console.post("/schedules/1/pause", on="/schedules")).text
        assert "Active" in (await console.post("/schedules/1/resume", on="/schedules")).text
        assert "No schedules" in (await console.post("/schedules/1/delete")).text
        assert (await console.get("/schedules/1")).status == 404


async def test_checkbacks_jobs_and_hooks_are_listed_and_cancelled(bot, mei, group):
    await bot.call("checkback_create", after="30m", reason="Deploy", check="Is it up?")
    await bot.call("automation_job_create", name="Deploy", script="def run(event, state, emit): pass")
    await bot.call("hook_create", name="Deploy")
    async with Console(bot) as console:
        await console.sign_in()
        await bot.call("checkback_create", after="1h", reason="Disk", check="Full?", chat_id=group.id)
        in_group = (await console.get("/schedules/checkbacks", chat=group.id)).text
        assert "Disk" in in_group and "Deploy" not in in_group
        for tab in ("/schedules/checkbacks", "/schedules/jobs", "/schedules/hooks"):
            assert "Deploy" in (await console.get(tab)).text
            after = await console.post(f"{tab}/1/cancel", on=tab)
            assert "Cancelled." in after.text and "Deploy" not in after.text


async def test_a_tasks_settings_are_saved_kept_by_an_idle_edit_and_cleared(console, tracker, clock, group):
    bot = console.bot
    task = {
        "model": "large",
        "permission_policy": "deny-all",
        "timeout_seconds": "90",
        "workspace": "temporary",
    }
    gate = {"gate": "bugs", "gate_on": "updates", "gate_per_day": "5", "gate_gap": "1h"}
    places = {"pasted_id": group.id, "connections": ["notices", "ops"], "deliver_to": "ou_lin"}
    ticks = {"stop_after_run": ["on"]}
    await console.fill_in(
        "/schedules/new", text="Triage", rule="every 30m", silence="silent", **task | gate | places | ticks
    )
    made = await read(bot, "1")
    assert made["task"] == task | {"task": "Triage", "agent": "assistant", "timeout_seconds": 90}
    assert made["gate"] == {"query": "bugs", "fire_on": "updates", "max_per_day": 5, "min_gap": "1h"}
    assert (made["chat_id"], made["deliver_to"]) == (group.id, ["notices", "ops", "ou_lin"])
    assert made["silent_ok"] and made["stop_after_run"]

    await clock.advance(minutes=40)
    checked = await read(bot, "1")
    assert "The query matched nothing" in (await console.get("/schedules/1/edit")).text
    assert "in 20 min" in (await console.get("/schedules/preview", id="1", rule="every 30m")).text
    assert "Saved." in (await console.fill_in("/schedules/1/edit")).text
    assert await read(bot, "1") == checked

    blank = dict.fromkeys([*task, "deliver_to"], "") | {name: [] for name in (*ticks, "connections")}
    await console.fill_in("/schedules/1/edit", gate="none", silence="report", **blank)
    plain = await read(bot, "1")
    assert plain["task"] == (await read(bot, await schedule(bot, prompt="Triage")))["task"]
    assert not any(plain.get(name) for name in ("gate", "deliver_to", "silent_ok", "stop_after_run"))


async def test_a_named_session_can_be_given_up(console, hosted, mei, group):
    await hosted.ask(mei, "hello", chat=group, mention_bot=True)
    named = {"session": "1", "rotate_after_runs": "3", "rotate_after": "2h"}
    await console.fill_in("/schedules/new", action="session-prompt", text="Recap", rule="daily 9:00", **named)
    made = await read(console.bot, "1")
    assert [made[name] for name in (*named, "chat_id")] == ["1", 3, "120m", group.id]
    await console.fill_in("/schedules/1/edit")
    assert await read(console.bot, "1") == made
    await console.fill_in("/schedules/1/edit", **dict.fromkeys(named, ""))
    assert not named.keys() & (await read(console.bot, "1")).keys()


async def test_a_session_of_its_own_outlasts_an_edit_and_the_loss_of_its_expert(console):
    async def own_after(path, **typed):
        await console.fill_in(path, **typed)
        return (await read(console.bot, "1")).get("own_session")

    new, edit = {"action": "session-prompt", "text": "Recap", "rule": "daily 9:00"}, "/schedules/1/edit"
    own = await own_after("/schedules/new", own_agent="coder", own_model="large", **new)
    assert own == await own_after(edit) == {"agent": "coder", "model": "large"}
    assert "Expert coder Model large" in (await console.get("/schedules/1")).text
    assert await own_after(edit, own_model="") == {"agent": "coder"}

    await console.bot.restart(experts={"assistant": {"runtime": "scripted", "model": "small"}})
    assert "It could not run now" in (await console.get("/schedules/1")).text
    assert Fields((await console.fill_in(edit)).html).marked == ["own_agent"]
    assert await own_after(edit, own_agent="") is None


async def test_a_mistake_marks_its_own_field_and_keeps_what_was_typed(console):
    for field, typed in {
        "zone": {"zone": "Mars"},
        "anchor_at": {"anchor_at": "soon"},
        "name": {"name": "n" * 201},
        "timeout_seconds": {"timeout_seconds": "long"},
        "workspace": {"workspace": "nowhere"},
        "pasted_id": {"pasted_id": "On call"},
        "deliver_to": {"deliver_to": "everyone"},
        "gate": {"gate": "bugs", "rule": "in 5m"},
        "gate_per_day": {"gate": "bugs", "gate_per_day": "0"},
        "gate_gap": {"gate": "bugs", "gate_gap": "a while"},
        "session": {"action": "session-prompt", "session": "99"},
        "rotate_after": {"action": "session-prompt", "rotate_after": "a while"},
        "automation_job_id": {"action": "job"},
    }.items():
        sent = {"text": "a <b>\n& c", "rule": "daily 9:00", "connections": ["ops"]} | typed
        shown = Fields((await console.fill_in("/schedules/new", **sent)).html)
        assert shown.marked == [field] and sent.items() <= shown.values.items(), field
    assert console.bot.rows("SELECT id FROM schedule") == []


async def test_a_run_leads_to_its_jobs_script_and_log_and_an_edit_keeps_a_rejected_job(console):
    bot, jobs = console.bot, Jobs(console.bot)
    job = await jobs.approved(script_of("print('<first>' + '.' * 2000)"), name="Price")
    await jobs.approved(script_of("pass"), name="Other")
    await console.fill_in("/schedules/new", action="job", automation_job_id=job, rule="daily 9:00")
    await console.post("/schedules/1/run")
    await jobs.finished()
    (log,) = re.findall(r'href="(/schedules/jobs/1\?run=\d+)', (await console.get("/schedules/1")).html)
    overview, whole = await console.get("/schedules/jobs/1"), await console.request("GET", log)
    assert "print('<first>'" in overview.text and "Schedule #1 Price" in overview.text
    assert "The whole log" in overview.text and "<first>..." in whole.text

    await bot.call("automation_job_update", automation_job_id=job, script=script_of("print(2)"))
    await jobs.answer("Reject")
    await console.fill_in("/schedules/1/edit", rule="daily 10:00")
    assert (await read(bot, "1"))["automation_job_id"] == job


async def test_a_topics_schedule_stays_in_its_topic_until_it_is_moved_to_its_group(
    console, clock, mei, topics
):
    asked = await mei.says("hello", chat=topics)
    await schedule(console.bot, "every 5m", "Tea", schedule_type="message", reply_to=asked.id)
    assert "› its topic" in (await console.get("/schedules/1/edit")).text
    for typed, is_in_topic in (({"name": "Break"}, True), ({"chat_id": topics.id}, False)):
        assert "Saved." in (await console.fill_in("/schedules/1/edit", **typed)).text
        await clock.advance(minutes=5)
        posted = topics.from_bot[-1]
        assert (posted.text, posted.thread_id == asked.thread_id) == ("Tea", is_in_topic)


@pytest.mark.parametrize("session", ["origin", "1"])
async def test_a_session_prompt_that_is_moved_out_of_its_topic_reports_outside_it(
    console, hosted, model, mei, topics, session
):
    asked = (await hosted.ask(mei, "hello", chat=topics, mention_bot=True)).replied_to
    await schedule(console.bot, schedule_type="session-prompt", session=session, reply_to=asked.id)
    model.will(answer("First."), answer("Second."))
    await hosted.clock.advance(minutes=5, seconds=5)
    await console.fill_in("/schedules/1/edit", chat_id=topics.id)
    await hosted.clock.advance(minutes=5)
    in_topic = {
        words: [one.thread_id == asked.thread_id for one in topics.from_bot if words in one.text]
        for words in ("First.", "Second.")
    }
    assert in_topic == {"First.": [True], "Second.": [False]}


async def test_an_intervals_start_is_shown_and_kept_until_it_is_cleared(console):
    async def next_run_after(**typed):
        previewed = Fields((await console.get("/schedules/1/edit")).html).values | typed
        timing = {name: previewed[name] for name in ("rule", "zone", "anchor_at")}
        preview = (await console.get("/schedules/preview", id="1", **timing)).text
        assert "Saved." in (await console.fill_in("/schedules/1/edit", **typed)).text
        next_run = (await read(console.bot, "1"))["next_run_at"]
        assert re.search(r"Jan (\d\d:\d\d) UTC", preview)[1] == next_run[11:16]
        return next_run

    await schedule(console.bot, "every 2h", anchor_at="2027-01-06 09:15")
    assert (
        Fields((await console.get("/schedules/1/edit")).html).values["anchor_at"] == "2027-01-06 09:15 UTC+8"
    )
    assert await next_run_after(rule="every 3h") == "2027-01-06T09:15:00+08:00"
    assert await next_run_after(zone="Asia/Tokyo") == "2027-01-06T10:15:00+09:00"
    assert await next_run_after(anchor_at="") == "2027-01-04T12:00:00+09:00"
    assert await next_run_after(rule="daily 9:30") == "2027-01-04T09:30:00+09:00"
    assert await next_run_after(zone="") == "2027-01-04T09:30:00+08:00"


async def test_a_stale_form_is_refused_once_and_then_saves_only_its_own_edits(console):
    await schedule(console.bot, "daily 09:00", name="CI")
    path = "/schedules/1/edit"
    opened = Fields((await console.get(path)).html).values
    await console.bot.call("schedule_update", schedule_id="1", spec="daily 10:00")
    refused = await console.post(path, on=path, **opened | {"name": "Mine"})
    assert (refused.status, (await read(console.bot, "1"))["name"]) == (409, "CI")
    await console.post(path, on=path, **Fields(refused.html).values)
    saved = await read(console.bot, "1")
    assert (saved["name"], saved["spec"]) == ("Mine", "daily 10:00")


async def test_a_schedule_that_has_gone_says_so_and_its_form_becomes_a_new_ones(console):
    await schedule(console.bot, "daily 09:00")
    path = "/schedules/1/edit"
    opened = Fields((await console.get(path)).html).values
    await console.bot.call("schedule_delete", schedule_id="1")
    assert (
        "That schedule is no longer here." in (await console.post("/schedules/1/pause", on="/schedules")).text
    )
    refused = await console.post(path, on=path, **opened | {"text": "Mine"})
    assert "was deleted while" in refused.text and 'action="/schedules/new"' in refused.html
    await console.post("/schedules/new", **Fields(refused.html).values)
    assert (await read(console.bot, "2"))["task"]["task"] == "Mine"


async def test_every_time_on_the_schedule_pages_has_its_zone(console, clock):
    await schedule(console.bot, "every 5m", schedule_type="message")
    await console.bot.call("checkback_create", after="30m", reason="Deploy", check="Is it up?")
    await clock.advance(minutes=5)
    for path in ("/schedules", "/schedules/1", "/schedules/checkbacks"):
        zones = re.findall(r"Jan \d\d:\d\d (\S+)", (await console.get(path)).text)
        assert set(zones) == {"UTC+8"}, path
