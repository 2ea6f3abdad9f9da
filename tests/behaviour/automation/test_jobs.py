"""Automation jobs: approval, triggers, and whom their events wake."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.agent import ToolError
from tests.support.jobs import Jobs, documented_example, script_of
from tests.support.model import answer
from tests.support.schedule_menu import Menu, stored
from tests.support.schedules import Conversation, history, notices, runs, schedule

COUNT = script_of("state['n'] = state.get('n', 0) + 1\nemit('counted', {'n': state['n'], 'event': event})")


@pytest.fixture
def jobs(stopped_bot):
    return Jobs(stopped_bot)


@pytest.mark.parametrize("checks", [6, pytest.param(288, marks=pytest.mark.slow, id="a day")])
async def test_five_minute_checks_with_one_crossing_make_one_model_call(hosted, model, jobs, mei, checks):
    prices = [120] * (checks // 2) + [95] * (checks // 2)

    async def price(request):
        return web.json_response({"price": prices.pop(0)})

    shop = web.Application()
    shop.router.add_get("/", price)
    await hosted.start()
    model.will(answer("It is down to 95."))
    async with TestServer(shop) as server:
        job = await jobs.approved(documented_example(str(server.make_url("/"))))
        await schedule(hosted.bot, "every 5m", prompt=None, schedule_type="job", automation_job_id=job)
        mei.unread()
        for _ in range(checks):
            await hosted.clock.advance(minutes=5)
            await jobs.finished()
            await jobs.until(lambda: "queued" not in hosted.turns() and "running" not in hosted.turns())

    (request,) = model.requests
    assert "An event from job 1" in request.prompt
    assert '<material>\n{"name": "price_dropped", "payload": {"price": 95,' in request.prompt
    (said,) = mei.unread()
    assert "It is down to 95." in str(said)
    outcomes = [row["outcome"] for row in hosted.bot.rows("SELECT outcome FROM run")]
    assert (prices, outcomes.count("success"), outcomes.count("silent_success")) == ([], 1, checks - 1)
    assert (await jobs.read(job))["runs"][0]["log"] == "price: 95\n"


async def test_nothing_runs_unapproved_and_a_change_needs_approval_again(bot, agent, jobs, clock, mei):
    job = (await agent.call("automation_job_create", name="Count", script=COUNT))["automation_job_id"]
    first = await jobs.card()
    assert "2│····state['n'] = state.get('n', 0) + 1" in first.text
    with pytest.raises(ToolError, match="not even a test"):
        await agent.call("automation_job_test", automation_job_id=job)
    every = (await agent.call("schedule_create", spec="every 5m", automation_job_id=job))["schedule_id"]
    await clock.advance(minutes=10)
    assert await history(bot, every) == [("ok:job:1", "running"), ("skipped:overlap", None)]
    assert "approve" in (await runs(bot, every))[0]["detail"]
    await bot.restart()
    assert bot.rows("SELECT status FROM job_run") == [{"status": "queued"}]

    await jobs.answer()
    await jobs.finished()
    agent = await bot.attach()
    (event,) = (await agent.watch())["events"]
    assert (event["source"], event["name"], event["payload"]["n"]) == ("job", "counted", 1)
    assert (event["payload"]["event"]["source"], event["payload"]["event"]["id"]) == ("schedule", every)
    await agent.send(reply_to=event["reply_to"], text="One.")
    stories = str(await bot.call("why"))
    assert "`larkwatch why job-run:1:1` follows it" in stories and "The owner approved" in stories

    await mei.says("Change the script")
    await agent.watch()
    await agent.call("automation_job_update", automation_job_id=job, script=script_of("emit('second')"))
    second = await jobs.card()
    await agent.call("automation_job_update", automation_job_id=job, script=script_of("emit('third')"))
    await clock.advance(minutes=5)
    assert (second.title, list(second.buttons)) == ("Job 1 has a newer card", [])
    await jobs.answer("Reject")
    await clock.advance(minutes=5)
    assert [run["status"] for run in await jobs.finished()] == ["succeeded", "failed"]
    assert (await history(bot, every))[-1] == ("error: the owner rejected the script of job 1", "failed")
    assert len(notices(mei, "failed")) == 1


async def test_a_click_approves_only_the_version_on_its_card_and_only_if_all_was_shown(bot, jobs, mei):
    job = await jobs.pending(COUNT)
    card = await jobs.card()
    bot.rows("UPDATE job SET version = 2")  # As if its card's update had not yet arrived.
    await mei.clicks(card, "Approve")
    assert (await jobs.read(job))["approval"] == "pending"

    long = await jobs.pending(COUNT + "\n# 很长的注释很长的注释" * 900)
    assert "last of" in (await jobs.card()).text
    bot.rows("UPDATE delivery SET state = 'failed' WHERE content LIKE '%part 1 of%'")
    await jobs.answer()
    assert (await jobs.read(long))["approval"] == "pending"


async def test_a_test_shows_what_would_be_emitted_and_changes_nothing(bot, agent, jobs):
    job = await jobs.approved(COUNT)
    tried = await jobs.test(job, state={"n": 41}, payload={"build": 7})
    (emitted,) = tried["emitted"]
    assert (tried["status"], tried["state"]) == ("succeeded", {"n": 42})
    assert emitted["payload"]["event"]["payload"] == {"build": 7}
    assert (await jobs.read(job))["state"] == {}
    assert not bot.rows("SELECT 1 FROM event WHERE source = 'job'")


async def test_it_cannot_be_cancelled_while_bound(bot, jobs):
    job = await jobs.pending(COUNT)
    card = await jobs.card()
    every = await schedule(bot, prompt=None, automation_job_id=job)
    await bot.call("schedule_set_enabled", schedule_id=every, enabled=False)
    await bot.call("checkback_create", after="1h", reason="Deploy", check="Ended?", automation_job_id=job)
    with pytest.raises(ToolError, match=r"bound to schedule 1 \(Check\), checkback 2 \(Deploy\)"):
        await bot.call("automation_job_cancel", automation_job_id=job)
    await bot.call("schedule_update", schedule_id=every, schedule_type="message")
    await bot.call("checkback_cancel", checkback_id="2")
    assert (await bot.call("automation_job_cancel", automation_job_id=job))["cancelled"]
    await bot.clock.advance(seconds=2)
    assert (card.title, (await bot.call("automation_job_list"))["jobs"]) == ("Job 1 was cancelled", [])
    for settings, cause in [
        ({"automation_job_id": job}, "was cancelled"),
        ({"automation_job_id": "9"}, "names no job"),
        ({"schedule_type": "job"}, "`automation_job_id` is required"),
    ]:
        with pytest.raises(ToolError, match=cause):
            await schedule(bot, **settings)


async def test_the_form_binds_a_job_where_it_may_be_seen(bot, feishu, jobs, mei, group):
    feishu.quirks.rate_limits = False
    first, second = [await jobs.pending(COUNT, name=name) for name in ("Price", "Stock")]
    menu = await Menu.opened_by(mei)
    await menu.create("Look", "every 5m", action=f"job:{first}")
    assert "Runs the script of job 1" in menu.text
    await menu.press("Edit")
    offered = menu.options("action")
    assert (offered[0], offered[-1]) == ("Runs job 1: Price", "Runs job 2: Stock")
    await menu.save(action=f"job:{second}")
    assert (await stored(bot))[0]["automation_job_id"] == second

    in_public = await Menu.opened_by(mei, chat=group)
    await in_public.press("New")
    assert "Price" not in str(in_public.message.card)


async def test_a_job_keeps_to_the_conversation_that_made_it(hosted, model, jobs, mei, topics):
    await hosted.start()
    owners = await jobs.approved(COUNT)
    topic = Conversation(hosted, mei, topics)
    await topic.says("Deploy build 8081")
    later = {"after": "10m", "reason": "Deploy", "check": "Ended?"}
    with pytest.raises(ToolError, match="names no job"):
        await topic.call("checkback_create", automation_job_id=owners, **later)
    own = (await topic.call("automation_job_create", name="Ours", script=COUNT))["automation_job_id"]
    await jobs.answer()
    assert [job["name"] for job in (await topic.call("automation_job_list"))["jobs"]] == ["Ours"]
    await topic.call("checkback_create", automation_job_id=own, **later)

    model.will(answer("Counted once."))
    (due,) = (await hosted.bot.call("checkback_list"))["checkbacks"]
    await hosted.clock.move_to(due["due_at"])
    await hosted.clock.advance(seconds=1)
    await jobs.finished()
    await hosted.clock.advance(seconds=5)
    assert "8081" in model.requests[-1].text and '"source": "checkback"' in model.requests[-1].prompt
    assert "Counted once." in topics.from_bot[-1].text
    assert topics.from_bot[-1].thread_id == topic.first.thread_id
    assert hosted.bot.rows("SELECT policy, chain FROM turn WHERE trigger = 'job'") == [
        {"policy": "default", "chain": 1}
    ]


async def test_a_guests_job_stops_with_their_access(hosted, jobs, lin, mei):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    made = await Conversation(hosted, lin).call("automation_job_create", name="Mine", script=COUNT)
    assert "Made in a conversation with" in (await jobs.answer()).text
    await schedule(hosted.bot, automation_job_id=made["automation_job_id"])
    await hosted.bot.restart(allow_users=[])
    await hosted.clock.advance(minutes=5)
    (run,) = await jobs.finished()
    assert run["started_at"] is None and "no longer has access" in run["error"]
