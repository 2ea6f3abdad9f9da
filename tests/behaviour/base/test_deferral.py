"""A temporary failure decides nothing: the event is put off, and tried again."""

import asyncio

import pytest

from handlers.chat import intake
from sandbox import scopes
from tests.support.agent import texts
from tests.support.model import hold
from tests.support.polled import Polled

CARD = {
    "schema": "2.0",
    "header": {"title": {"tag": "plain_text", "content": "Disk"}},
    "body": {"elements": [{"tag": "markdown", "content": "db-3 is at 98%"}]},
}
FAULTS = {
    "rate limit": lambda faults, route: faults.fail(route, code=99991400, times=None, retry_after=5),
    "bad gateway": lambda faults, route: faults.fail(route, status=502, times=None),
    "rejected token": lambda faults, route: faults.fail(route, code=99991663, times=None),
    "no connection": lambda faults, route: faults.disconnect(route, times=None),
    "no answer": lambda faults, route: faults.hang(route, times=None),
}
each_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


@pytest.fixture
def plan(feishu):
    feishu.scopes |= scopes.COMMENTS
    return feishu.document("Launch plan", ["We ship on Friday."])


@pytest.fixture
def stuck(feishu, clock, mei):
    """Says something whose quote Feishu fails to give."""

    async def stuck(text="see this", *, by=mei, chat=None, **how):
        earlier = await (by.says("the plan", chat=chat) if chat else by.says("/help"))
        feishu.faults.fail("get_message", status=502, times=None)
        message = await by.says(text, reply_to=earlier, **how)
        await clock.advance(seconds=2)
        return message

    return stuck


def calls(feishu, route):
    return sum(call.route == route for call in feishu.calls)


def reasons(bot):
    return [row["reason"] for row in bot.rows("SELECT reason FROM event ORDER BY id")]


def queued(bot):
    return [row["handle"] for row in bot.rows("SELECT handle FROM mail ORDER BY id")]


async def why(bot, message):
    (story,) = (await bot.call("why", message_id=message.id))["stories"]
    return "\n".join(step["text"] for step in story["steps"])


@each_fault
@pytest.mark.parametrize("route", ["query_comments", "list_blocks"])
async def test_a_comment_outlasts_the_failure(stopped_bot, feishu, clock, mei, plan, route, fault):
    bot = await stopped_bot.start(document_comments=True)
    fault(feishu.faults, route)
    thread = await mei.comments(plan, "safe?", quote="Friday", mention_bot=True)
    await clock.advance(seconds=28)
    assert (reasons(bot), thread.from_bot, mei.unread()) == (["deferred"], [], [])
    feishu.faults.clear()
    await clock.advance(seconds=40)
    (asked,) = (await (await bot.attach()).watch())["messages"]
    assert asked["texts"] == ["safe?"] and "We ship on Friday." in asked["quoted"]


@each_fault
@pytest.mark.parametrize("kind", ["card", "forward", "quote"])
async def test_a_message_arrives_whole_and_in_order(bot, feishu, clock, mei, lin, group, kind, fault):
    remark = await lin.says("db-3 is at 98%", chat=group)
    fault(feishu.faults, "get_message")
    if kind == "quote":
        first = await mei.says("see this", reply_to=remark, mention_bot=True)
    else:
        first = await (mei.sends("interactive", CARD) if kind == "card" else mei.forwards([remark]))
    second = await mei.says("and then", chat=first.chat, mention_bot=kind == "quote")
    await clock.advance(seconds=20)
    assert queued(bot) == []
    feishu.faults.clear()
    await clock.advance(seconds=40)
    assert queued(bot) == [first.id, second.id]
    assert "db-3 is at 98%" in str(await (await bot.attach()).watch())


async def test_it_outlasts_a_kill_and_why_and_status_say_what_it_waits_for(bot, feishu, clock, mei, stuck):
    first, second = await stuck(), await mei.says("and then")
    await bot.kill()
    await bot.start()
    await clock.advance(seconds=10)
    assert "Waiting to be tried again in" in await why(bot, first) and "HTTP 502" in await why(bot, first)
    assert f"Ahead of it is {first.id}" in await why(bot, second) and "HTTP 502" in await why(bot, second)
    backlog = (await bot.call("status"))["backlog"]
    assert backlog["deferred"] == 2 and "HTTP 502" in backlog["deferred_because"]
    await mei.says("/status")
    await clock.advance(seconds=2)
    assert "Put off here, and to be tried again: 2." in mei.unread()[-1]

    feishu.faults.clear()
    await clock.advance(seconds=40)
    assert queued(bot) == [first.id, second.id]
    assert "Failed attempts: 3" in await why(bot, first) and "tried again" not in await why(bot, first)
    assert (await bot.call("status"))["backlog"]["deferred"] == 0


async def test_other_topics_and_reminders_do_not_wait(bot, clock, mei, topics, stuck):
    first = await stuck(chat=topics, mention_bot=True)
    await mei.says("same topic", reply_to=first, mention_bot=True)
    other = await mei.says("another topic", chat=topics, mention_bot=True)
    assert queued(bot) == [other.id]
    await bot.call("feishu_schedule_create", label="Stretch", cron="* * * * *", chat_id=topics.id)
    await clock.advance(seconds=61)
    assert len(queued(bot)) == 2


async def test_a_failure_that_lasts_is_told_costs_few_calls_and_loses_nothing(bot, feishu, clock, mei, stuck):
    first, second = await stuck(), await mei.says("and then")
    mei.unread()
    await clock.advance(seconds=60)
    (notice,) = mei.unread()
    assert "I will keep trying" in notice and "HTTP 502" in notice
    await clock.advance(minutes=2)
    assert (queued(bot), mei.unread()) == ([], [])
    await clock.advance(minutes=2)
    assert queued(bot) == [second.id]
    assert mei.last_card.title == "An event keeps failing, and is still being tried"

    mei.unread()
    await clock.advance(hours=24)
    assert calls(feishu, "get_message") < 3 * 70 and not mei.unread()
    feishu.faults.clear()
    await clock.advance(hours=3)
    assert queued(bot) == [second.id, first.id]


async def test_a_long_line_makes_no_attempts_of_its_own(bot, feishu, clock, mei, stuck):
    first = await stuck()
    others = [await mei.says(f"number {number}", reply_to=first) for number in range(20)]
    await clock.advance(minutes=1)
    assert calls(feishu, "get_message") <= 3 * 6
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert queued(bot) == [first.id, *(message.id for message in others)]


async def test_stop_overtakes_and_drops_what_waits(hosted, model, feishu, clock, mei, stuck):
    await hosted.start()
    model.will(slow := hold("So far", then="."))
    card = await hosted.begin(mei, "work")
    await slow.reached.wait()
    first, second = await stuck(), await mei.says("and then")
    assert "2 waiting message(s) will not be answered" in await hosted.command(mei, "/stop")
    await hosted.ended(card)
    feishu.faults.clear()
    await clock.advance(minutes=6)
    assert hosted.turns() == ["cancelled"]
    for message in (first, second):
        assert await hosted.bot.decision_on(message) == ("ignored", "stopped_while_waiting")


async def test_stop_reaches_an_attached_agent_and_drops_only_its_senders_requests(
    bot, feishu, clock, lin, group, stuck
):
    bot.rows(
        "INSERT INTO chat_group (id, name, settings, version, collaboration, polling)"
        " VALUES (?, 'Team', '{}', 1, TRUE, '{}')",
        group.id,
    )
    owners = await stuck(chat=group, mention_bot=True)
    hers = await lin.says("and then", chat=group, mention_bot=True)
    stop = await lin.says("/stop", chat=group, mention_bot=True)
    assert await bot.decision_on(hers) == ("ignored", "stopped_while_waiting")
    assert queued(bot) == [stop.id]
    feishu.faults.clear()
    await clock.advance(seconds=10)
    assert queued(bot) == [stop.id, owners.id]


async def test_stop_in_a_comment_drops_only_what_waits_in_its_thread(stopped_bot, feishu, clock, mei, plan):
    bot = await stopped_bot.start(document_comments=True)
    feishu.faults.fail("list_blocks", status=502, times=None)
    thread = await mei.comments(plan, "rewrite it", quote="Friday", mention_bot=True)
    await mei.comments(plan, "safe?", quote="ship", mention_bot=True)
    await mei.replies(thread, "/stop", mention_bot=True)
    await clock.advance(seconds=70)
    assert thread.unread() == ["1 waiting message(s) will not be answered."]
    (notice,) = mei.unread()
    assert "I will keep trying" in notice and plan.token in notice
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert reasons(bot) == ["stopped_while_waiting", "queued", "command"]


async def test_a_recall_calls_it_off_and_frees_the_line(bot, mei, stuck):
    first, second = await stuck(), await mei.says("and then")
    await mei.recalls(first)
    assert await bot.decision_on(first) == ("ignored", "recalled")
    assert queued(bot) == [second.id]


async def test_retries_do_not_count_as_a_flood(stopped_bot, feishu, clock, lin, stuck):
    bot = await stopped_bot.start(allow_users=[lin.open_id], messages_per_minute=2)
    message = await stuck(by=lin)
    await clock.advance(seconds=20)
    feishu.faults.clear()
    await clock.advance(seconds=40)
    assert queued(bot) == [message.id]


async def test_alerts_keep_their_order_and_a_mention_does_not_wait(on_call, feishu, clock, mei, monitor):
    await on_call.start("watch")
    feishu.faults.fail("get_message", status=502, times=None)
    first = await monitor.sends("interactive", CARD, chat=on_call.group)
    second = await on_call.alert("web-1 is down")
    mention = await mei.says("hello", chat=on_call.group, mention_bot=True)
    await clock.advance(seconds=30)
    assert queued(on_call.bot) == [mention.id]
    feishu.faults.clear()
    await clock.advance(seconds=60)
    alerts = on_call.bot.rows("SELECT message_id, letter FROM alert ORDER BY id")
    assert [alert["message_id"] for alert in alerts] == [first.id, second.id]
    assert "db-3 is at 98%" in alerts[0]["letter"]


@pytest.mark.parametrize(("seconds", "name"), [(3, "Lin"), (40, None)], ids=["briefly", "for long"])
async def test_a_name_is_waited_for_briefly_and_then_asked_again(
    stopped_bot, feishu, clock, lin, seconds, name
):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    feishu.faults.fail("members", status=502, times=None)
    await lin.says("one")
    await clock.advance(seconds=seconds)
    feishu.faults.clear()
    await clock.advance(seconds=10)
    named = "SELECT name FROM person WHERE open_id = ?"
    assert (len(queued(bot)), bot.rows(named, lin.open_id)[0]["name"]) == (1, name)
    await lin.says("two")
    asked = calls(feishu, "members")
    await lin.says("three")
    assert (bot.rows(named, lin.open_id)[0]["name"], calls(feishu, "members")) == ("Lin", asked)


async def test_a_forward_whose_cards_always_fail_goes_on_with_a_note(bot, feishu, clock, mei, monitor, group):
    feishu.quirks.forward_fails_with_user_card_content = True
    await mei.forwards([await monitor.sends("interactive", CARD, chat=group)])
    await clock.advance(seconds=20)
    (text,) = texts(await (await bot.attach()).watch())
    assert "Disk" in text and "could not be fetched" in text


async def test_a_handler_that_runs_out_of_time_is_tried_again(bot, clock, mei, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(intake, "text_for_agent", lambda *_: asyncio.Event().wait())
        first = await mei.says("one")
    second = await mei.says("two")
    await clock.advance(seconds=61)
    assert "took over 60 seconds" in await why(bot, first)
    await clock.advance(seconds=5)
    assert queued(bot) == [first.id, second.id]


@pytest.mark.parametrize("is_down", [False, True], ids=["running", "down"])
async def test_a_clock_that_is_set_back_lengthens_no_pause(bot, feishu, clock, stuck, is_down):
    message = await stuck()
    if is_down:
        await bot.stop()
    await clock.step_back(hours=1)
    feishu.faults.clear()
    if is_down:
        await bot.start()
    await clock.advance(seconds=15)
    assert queued(bot) == [message.id]


async def test_many_hanging_retries_hold_a_command_up_for_one_attempt(bot, feishu, clock, mei, stuck):
    first = await stuck()
    for number in range(8):
        await mei.says(f"number {number}", reply_to=first)
    feishu.faults.clear()
    feishu.faults.hang("get_message", times=None)
    await clock.advance(minutes=7)
    command = await mei.says("/status")
    await clock.advance(seconds=16)
    assert await bot.decision_on(command) == ("handled", "command")


async def test_a_missed_message_takes_its_place_among_those_that_wait(bot, feishu, clock, mei, stuck):
    first = await stuck()
    await bot.stop()
    missed = await mei.says("while you were away", wait=False)
    await clock.advance(minutes=1)
    await bot.start()
    last = await mei.says("back?")
    await clock.advance(seconds=15)
    assert queued(bot) == []
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert queued(bot) == [first.id, missed.id, last.id]


async def test_an_alert_is_not_judged_without_the_list_of_bots(stopped_bot, feishu, clock, topics, monitor):
    polled = Polled(stopped_bot)
    polled.enrol(topics)
    await polled.start()
    deploy = feishu.other_app("Deploy")
    await deploy.says("hello", chat=topics)
    feishu.faults.fail("bots", status=502, times=None)
    alert = await monitor.says("roll back", chat=topics, mentions=[deploy])
    await clock.advance(minutes=20)
    feishu.faults.clear()
    await clock.advance(minutes=5)
    assert await stopped_bot.decision_on(alert) == ("ignored", "mentions_other_bot")


async def test_a_repeat_is_not_judged_without_its_apps_id(on_call, feishu, clock):
    await on_call.start("watch", dedup=True)
    feishu.faults.fail("get_message", status=502, times=None)
    await on_call.alert("db-01 is down")
    await clock.advance(minutes=1)
    feishu.faults.clear()
    await on_call.alert("db-01 is down")
    await clock.advance(minutes=2)
    assert on_call.bot.rows("SELECT count FROM alert") == [{"count": 2}]


async def test_a_request_is_not_placed_without_its_groups_mode(bot, feishu, clock, mei, group):
    feishu.faults.fail("get_chat", status=502, times=None)
    await mei.says("one", chat=group, mention_bot=True)
    await clock.advance(minutes=1)
    feishu.faults.clear()
    await mei.says("two", chat=group, mention_bot=True)
    await clock.advance(minutes=2)
    sessions = [row["session_id"] for row in bot.rows("SELECT session_id FROM mail")]
    assert len(sessions) == 2 and len(set(sessions)) == 1
