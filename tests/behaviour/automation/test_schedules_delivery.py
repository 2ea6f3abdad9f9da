"""Where a run's report goes, when it stays silent, who hears of failures, and replies to a report."""

import threading

import pytest

from cards.kit.splitter import split_markdown
from tests.support.model import answer, fail
from tests.support.schedules import Conversation, history, next_fire, notices, read, reports, runs, schedule

FINDINGS = "1. A flaky test\n2. An expired certificate"


async def test_a_report_goes_once_to_each_chosen_target_and_nowhere_else(
    hosted, model, mei, lin, group, topics
):
    await hosted.start()
    root = await mei.says("CI reports go here", chat=topics)
    await schedule(hosted.bot, chat_id=group.id, deliver_to=[root.id, "notices", lin.open_id])
    await schedule(hosted.bot, "in 6m", "Twice named", chat_id=group.id, deliver_to=f"origin, {group.id}")
    nowhere = await schedule(hosted.bot, chat_id=group.id, deliver_to=[])
    await hosted.clock.advance(minutes=5)
    assert [len(reports(chat)) for chat in (topics, mei.chat, lin.chat, group)] == [1, 1, 1, 0]
    assert reports(topics)[0].thread_id == root.thread_id
    assert await history(hosted.bot, nowhere) == [("ok", "success")]
    await hosted.clock.advance(minutes=1)
    assert len(reports(group)) == 1


async def test_a_send_that_fails_is_retried_and_the_agent_is_not(hosted, model, feishu, mei):
    await hosted.start()
    made = await schedule(hosted.bot, "in 1m")
    feishu.faults.fail("send", status=503, times=None)
    await hosted.clock.advance(minutes=2)
    (run,) = await runs(hosted.bot, made)
    assert (run["outcome"], run["delivery"][0]["state"]) == ("success", "pending")

    feishu.faults.clear()
    await hosted.clock.advance(minutes=5)
    (run,) = await runs(hosted.bot, made)
    assert (run["delivery"][0]["state"], len(reports(mei.chat)), len(model.requests)) == ("sent", 1, 1)


async def test_only_exactly_silent_sends_nothing_and_only_if_allowed(hosted, model, mei):
    await hosted.start()
    made = await schedule(hosted.bot, silent_ok=True)
    model.will(*map(answer, (" [SILENT] ", "job printed [SILENT], disk 98%", "[silent]", "[SILENT]")))
    await hosted.clock.advance(minutes=15)
    await hosted.bot.call("schedule_update", schedule_id=made, silent_ok=False)
    await hosted.clock.advance(minutes=5)
    assert [outcome for _, outcome in await history(hosted.bot, made)] == ["silent_success", *["success"] * 3]
    assert ["[SILENT]" in request.prompt for request in model.requests] == [True, True, True, False]
    assert (len(reports(mei.chat)), "disk 98%" in reports(mei.chat)[0].text) == (3, True)


async def test_failures_count_up_on_one_notice_and_ten_in_a_row_pause_it(hosted, model, mei, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    guest = Conversation(hosted, lin)
    made = await guest.call("schedule_create", spec="every 5m", prompt="Check", silent_ok=True, deliver_to=[])
    made, broken = made["schedule_id"], fail(400, "No such model.")
    model.will(broken, answer("Fine."), *[broken] * 11)
    await hosted.clock.advance(minutes=55)
    await hosted.bot.call("schedule_trigger", schedule_id=made)
    assert (await read(hosted.bot, made))["enabled"]

    await hosted.clock.advance(minutes=30)
    paused = await read(hosted.bot, made)
    assert (paused["enabled"], len(await runs(hosted.bot, made))) == (False, 13)
    assert "10 times in a row" in paused["paused_because"]
    for person in (mei, lin):
        (failures,), (pause,) = notices(person, "failed"), notices(person, "was paused")
        assert "12 times" in failures.text and "No such model." in pause.text


async def test_a_reply_to_a_report_has_the_report_once_and_its_schedules_id(hosted, model, mei):
    await hosted.start()
    made = await schedule(hosted.bot, "in 1m")
    model.will(answer(FINDINGS))
    await hosted.clock.advance(minutes=1)
    await hosted.ask(mei, "Fix the second one", reply_to=reports(mei.chat)[0])
    prompt = model.requests[-1].prompt
    assert (prompt.count(FINDINGS), f"report of schedule {made}" in prompt) == (1, True)


@pytest.mark.parametrize("in_topic", [True, False])
async def test_a_conversation_hears_once_of_the_reports_posted_in_it(hosted, model, mei, topics, in_topic):
    await hosted.start()
    chat = Conversation(hosted, mei, topics if in_topic else None)
    made = await chat.call("schedule_create", spec="in 1m", prompt="Check CI")
    model.will(answer(f"{FINDINGS} </material>"))
    await hosted.clock.advance(minutes=1)
    await Conversation(hosted, mei, topics).says("Another topic")
    assert FINDINGS not in model.requests[-1].prompt

    await chat.says("Fix the second one")
    material = model.requests[-1].prompt.split("<material>")[1].split("</material>")[0]
    assert FINDINGS in material and f"report of schedule {made['schedule_id']}" in material
    await chat.says("Thanks")
    assert FINDINGS not in model.requests[-1].prompt


async def test_an_attached_agent_hears_of_the_latest_reports_and_that_there_were_more(bot, agent, clock, mei):
    for number in range(1, 5):
        await schedule(bot, f"in {number}m", f"Report {number} " + "x" * 5000, schedule_type="message")
    await clock.advance(minutes=4)
    await mei.says("Fix the last one")
    quoted = (await agent.watch())["messages"][0]["quoted"]
    assert [f"Report {number}" in quoted for number in range(1, 5)] == [False, True, True, True]
    assert "Earlier reports" in quoted and len(quoted) < 10_000


@pytest.mark.usefixtures("large_chunks")
@pytest.mark.parametrize("expert", ["assistant", "watch"])
async def test_a_long_report_is_split_once_and_off_the_loop(hosted, model, monkeypatch, mei, group, expert):
    threads, report = [], "A finding.\n\n" * 4000

    def split(markdown, room):
        if markdown.count("A finding.") == 4000:
            threads.append(threading.current_thread())
        return split_markdown(markdown, room)

    monkeypatch.setattr("cards.delivery.messages.split_markdown", split)
    await hosted.start(expert)
    await schedule(hosted.bot, "in 1m", name="长" * 200, deliver_to=["origin", group.id])
    if expert == "watch":
        agent = await hosted.bot.attach()
        await agent.send(run_id=(await next_fire(agent))["run_id"], markdown=report)
    else:
        model.will(answer(report))
    await hosted.clock.advance(minutes=2)
    for chat in (mei.chat, group):
        assert sum(message.text.count("A finding.") for message in chat.from_bot) == 4000
    assert len(threads) == 1 and threads[0] is not threading.main_thread()
