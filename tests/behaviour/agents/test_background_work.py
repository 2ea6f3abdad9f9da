"""Work that an agent leaves running, and the turn that it then begins by itself."""

import json
import re

import pytest

from tests.behaviour.base.test_floods import open_to_all
from tests.support import acp_agent
from tests.support.pids import process_in

REPORT = "Report on background work"
LOST = "ended its work in the background"


@pytest.fixture
def done(tmp_path):
    return tmp_path / "done"


async def leave_work(hosted, person, done, then, **where):
    card = await hosted.ask(person, f"!pid !later {done} {then}", **where)
    assert "left running in the background" in card.text
    return card


async def report_in(hosted, chat):
    def latest():
        return next((message for message in reversed(chat.from_bot) if REPORT in message.text), None)

    return await hosted.until(latest)


async def request_in(hosted, chat):
    return await hosted.until(lambda: next((m for m in chat.from_bot if "Deny" in m.buttons), None))


def notices(chat):
    return sum(LOST in message.text for message in chat.from_bot)


@pytest.mark.parametrize("flags", [[], ["--qwen"]], ids=["claude", "qwen"])
async def test_a_report_is_a_turn_of_its_own_long_after_the_session_would_sleep(
    hosted, clock, mei, done, flags
):
    await hosted.start("coder", flags=flags)
    first = await leave_work(hosted, mei, done, "ask make deploy")
    await clock.advance(minutes=100)
    done.touch()
    await mei.clicks(await request_in(hosted, mei.chat), "Allow once")
    await hosted.eventually(lambda: hosted.turns() == ["succeeded", "succeeded"])
    await clock.advance(seconds=1)

    report = await report_in(hosted, mei.chat)
    assert report is not first and "allowed: make deploy" in report.text
    turn = (await hosted.bot.call("session_transcript", session_id=mei.chat.id))["turns"][-1]
    assert turn["trigger"] == "background" and "allowed: make deploy" in str(turn["passages"])
    (story,) = (await hosted.bot.call("why", message_id=mei.chat.messages[0].id))["stories"]
    assert "had left in the background began a turn" in str(story["steps"])
    await clock.advance(minutes=16)
    assert (await hosted.states(), notices(mei.chat)) == (["asleep"], 0)


@pytest.mark.parametrize("how", ["Stop", "/interrupt", "kill", "crash"])
async def test_a_report_ends_like_any_turn_and_has_nothing_to_retry(hosted, clock, mei, done, how):
    await hosted.start("coder")
    agent = process_in((await leave_work(hosted, mei, done, f"work {done}.never")).text)
    done.touch()
    report = await report_in(hosted, mei.chat)
    await mei.says("!say Next.")
    if how == "Stop":
        await mei.clicks(report, "Stop")
    elif how == "/interrupt":
        await mei.says(how)
    elif how == "kill":
        await hosted.bot.kill()
        await hosted.bot.start()
    else:
        agent.kill()
    ending = {"kill": "interrupted", "crash": "failed"}.get(how, "cancelled")
    await hosted.eventually(lambda: hosted.turns() == ["succeeded", ending, "succeeded"])
    await clock.advance(seconds=2)
    assert not report.buttons
    assert agent.is_running() == (how == "/interrupt")


async def test_what_comes_between_turns_without_a_marker_is_no_turn(hosted, mei, done):
    await hosted.start("coder")
    late = {"sessionUpdate": "tool_call_update", "toolCallId": "call-1", "status": "completed"}
    await leave_work(hosted, mei, done, f"update {json.dumps(late)}")
    done.touch()
    await hosted.eventually(lambda: hosted.bot.rows("SELECT 1 FROM session WHERE background_since IS NULL"))
    await hosted.ask(mei, "hello")
    assert hosted.turns() == ["succeeded", "succeeded"]


async def test_a_report_has_the_least_rights_of_the_turns_that_may_have_led_to_it(
    hosted, clock, mei, lin, topics, done
):
    coder = {"read_paths": [str(done.parent)], "approvers": "requester"}
    await hosted.start("coder", coder=coder)
    await open_to_all(mei, clock, topics)
    first = await hosted.ask(mei, "hello", chat=topics, mention_bot=True)
    in_topic = {"chat": topics, "mention_bot": True, "reply_to": first}
    granting = await hosted.begin(lin, "!ask make deploy", **in_topic)
    await mei.clicks(await request_in(hosted, topics), "Allow for this conversation")
    await hosted.ended(granting)
    await leave_work(hosted, lin, done, "ask make deploy", **in_topic)
    await hosted.ask(mei, "the owner spoke last", **in_topic)
    done.touch()
    await lin.clicks(request := await request_in(hosted, topics), "Allow once")
    assert "Allow once" in request.buttons
    sources = hosted.bot.rows("SELECT source FROM turn JOIN batch ON batch.id = batch_id ORDER BY turn.id")
    assert [lin.open_id in (row["source"] or "") for row in sources] == [False, True, True, False, True]


@pytest.mark.parametrize("after_a_hook", [False, True])
async def test_a_hooks_words_take_the_owners_rights_from_a_report(
    hosted, clock, mei, lin, done, after_a_hook
):
    await hosted.start("coder")
    await hosted.ask(mei, '!call hook_create {"name": "CI"}')
    url = re.search(r"/hooks/[\w-]+", hosted.bot.rows("SELECT answer FROM turn")[0]["answer"])[0]
    sending = json.dumps({"receive_id": lin.open_id, "text": "Deployed."})
    await leave_work(hosted, mei, done, f"call feishu_im_send {sending}")
    if after_a_hook:
        await hosted.bot.request("POST", url, json={})
        await hosted.eventually(lambda: hosted.turns() == ["succeeded"] * 3)
        await hosted.ask(mei, "the owner spoke last")
    done.touch()
    await hosted.until(
        lambda: lin.chat.from_bot or any("Allow this call" in m.buttons for m in mei.chat.from_bot)
    )
    assert len(lin.chat.from_bot) == (not after_a_hook)


async def test_a_call_that_overtakes_its_reports_record_has_no_more_rights(hosted, mei, lin):
    await hosted.start("coder")
    await hosted.ask(mei, '!call hook_create {"name": "CI"}')
    url = re.search(r"/hooks/[\w-]+", hosted.bot.rows("SELECT answer FROM turn")[0]["answer"])[0]
    await hosted.bot.request("POST", url, json={})
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"] * 2)
    await hosted.ask(mei, "!setup")
    (server,) = json.loads(hosted.bot.rows("SELECT answer FROM turn")[-1]["answer"])["servers"]
    between_turns = await hosted.bot.attach(headers={one["name"]: one["value"] for one in server["headers"]})
    call = await between_turns.begin("feishu_im_send", receive_id=lin.open_id, text="Deployed.")
    assert not lin.chat.from_bot
    await mei.clicks(mei.last_card, "Allow this call")
    await hosted.clock.run(call)
    assert len(lin.chat.from_bot) == 1


async def test_background_work_keeps_a_session_awake_for_two_hours_and_its_end_is_told(
    hosted, clock, mei, done
):
    await hosted.start("coder")
    agent = process_in((await leave_work(hosted, mei, done, "say Never")).text)
    await clock.advance(minutes=119)
    assert (await hosted.states(), notices(mei.chat)) == (["idle"], 0)
    await clock.advance(minutes=2)
    await hosted.until(lambda: notices(mei.chat) == 1)
    assert not agent.is_running()


async def test_it_keeps_its_place_for_half_an_hour_and_a_private_chat_does_not_wait(
    hosted, clock, mei, topics, done
):
    await hosted.start("coder", max_agents=1)
    in_a_topic = {"chat": topics, "mention_bot": True}
    await leave_work(hosted, mei, done, "say Never", **in_a_topic)
    waiting = await hosted.begin(mei, "!say My turn.", **in_a_topic)
    assert "Here" in (await hosted.ask(mei, "!say Here")).text
    await clock.advance(minutes=29)
    assert hosted.turns() == ["succeeded", "queued", "succeeded"]
    await clock.advance(minutes=2)
    assert "My turn." in (await hosted.ended(waiting)).text
    await hosted.until(lambda: notices(topics) == 1)


async def test_waiting_work_does_not_take_the_place_before_the_report(hosted, mei, topics, done):
    await hosted.start("coder", max_agents=1)
    in_a_topic = {"chat": topics, "mention_bot": True}
    await leave_work(hosted, mei, done, "say Built.", **in_a_topic)
    waiting = await hosted.begin(mei, "!say My turn.", **in_a_topic)
    done.touch()
    await hosted.ended(waiting)
    assert "Built." in (await hosted.ended(await report_in(hosted, topics))).text


@pytest.mark.parametrize(("how", "told"), [("restart", 1), ("kill", 1), ("crash", 1), ("/stop", 0)])
async def test_lost_work_is_told_once_unless_someone_stopped_it(hosted, clock, mei, done, how, told):
    await hosted.start("coder")
    agent = process_in((await leave_work(hosted, mei, done, "say Never")).text)
    if how == "kill":
        await hosted.bot.kill()
        await hosted.bot.start()
    elif how == "restart":
        await hosted.bot.restart()
    elif how == "crash":
        agent.kill()
    else:
        await mei.says(how)
    await hosted.eventually(lambda: hosted.bot.rows("SELECT 1 FROM session WHERE awake_on IS NULL"))
    await hosted.bot.restart()
    await clock.advance(seconds=2)
    assert notices(mei.chat) == told


async def test_the_work_of_someone_who_loses_access_ends(hosted, clock, mei, lin, topics, done):
    await hosted.start("coder", coder={"read_paths": [str(done.parent)]})
    await open_to_all(mei, clock, topics)
    first = await hosted.ask(mei, "hello", chat=topics, mention_bot=True)
    card = await leave_work(hosted, lin, done, "say Never", chat=topics, mention_bot=True, reply_to=first)
    agent = process_in(card.text)
    await hosted.command(mei, "/collab off", chat=topics, mention_bot=True)
    await hosted.eventually(lambda: not agent.is_running())


async def test_a_follow_up_never_joins_a_report_since_that_has_no_retry(hosted, clock, mei, done):
    await hosted.start("coder", flags=["--steering"])
    await leave_work(hosted, mei, done, "ask make deploy")
    done.touch()
    await request_in(hosted, mei.chat)
    await mei.says(f"Not yet !say Waiting. !work {done}.never")
    report = await report_in(hosted, mei.chat)
    await hosted.until(lambda: "Waiting." in report.text)
    await mei.says("!say Next.")
    await clock.advance(seconds=2)
    await hosted.bot.kill()
    await hosted.bot.start()
    await hosted.until(lambda: "Next." in mei.chat.last_card.text)


async def test_an_agent_that_stops_asking_during_a_report_is_set_back(hosted, mei, done):
    claude = {"kind": "acp", "preset": "claude", "command": acp_agent.command()}
    await hosted.start(
        "coder", runtimes={"tester": claude, "scripted": {"kind": "model", "base_url": hosted.model.url}}
    )
    await leave_work(hosted, mei, done, "stray auto")
    done.touch()
    await hosted.eventually(lambda: hosted.turns() == ["succeeded", "succeeded"])
