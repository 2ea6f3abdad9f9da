"""Alerts that wait: what becomes of them, what `why` says, and whom they must not hold up."""

import re

import pytest

from tests.behaviour.bot.test_query_plans import STAY_SMALL, statements  # noqa: F401
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.model import answer, hold


async def queued_behind_another(on_call, **rules):
    await on_call.start(default="watch", session_limit=1, **rules)
    await on_call.alert("db-01 is down")
    return await on_call.alert("db-02 is down")


async def test_why_says_what_an_alert_waits_for_and_why_it_never_started(on_call, feishu, lin):
    alert = await queued_behind_another(on_call, responders=[lin.open_id])
    said = await on_call.hosted.command(lin, "/why", chat=on_call.group, mention_bot=True, reply_to=alert)
    assert "Waiting for a free place, with 0 before it." in said
    on_call.set_watch(enabled=False)
    assert "switched on again" in await on_call.why(alert)
    on_call.pause()
    assert "until the pause" in await on_call.why(alert)
    await feishu.remove_bot(on_call.group)
    await idle()
    assert "Never started, because the watch ended." in await on_call.why(alert)


async def test_an_expert_that_goes_while_alerts_wait_is_reported_once(on_call, mei):
    alert = await queued_behind_another(on_call)
    on_call.set_watch(custom=True, execution={"expert": "gone"})
    agent = await on_call.bot.attach()
    await agent.reply((await agent.watch())["messages"][0], "Restarted.")
    await mei.says("hello")
    assert on_call.bot.rows("SELECT count FROM notice WHERE pool LIKE 'watch of %'") == [{"count": 1}]
    assert "The expert gone is not in the settings" in await on_call.why(alert)
    assert "cannot start" in on_call.in_topic(await on_call.alert("db-03 is down"))[0]


async def test_an_alert_does_not_wait_for_the_batch_window(on_call, model, mei):
    on_call.enrol()
    await on_call.hosted.start(batch_ms=400)
    await mei.says("hello")
    await on_call.alert("db-01 is down", pause=0)
    assert ["db-01" in request.prompt for request in model.requests] == [True]


async def test_an_attached_agent_gets_a_private_question_before_older_alerts(on_call, mei):
    await on_call.start(default="watch")
    await on_call.alert("db-01 is down")
    await mei.says("hello")
    batches = await (await on_call.bot.attach()).batches()
    assert [texts(batch) for batch in batches] == [["hello"], ["db-01 is down"]]


async def test_a_turn_that_ends_before_its_card_is_out_costs_one_message(
    on_call, feishu, model, clock, monkeypatch
):
    monkeypatch.setattr("handlers.delivery.worker.RESERVED_FOR_PRIVATE_CHATS", 47)
    await on_call.start()
    feishu.faults.hang("card_create")
    model.when("db-02", answer("Restart db-02."))
    await on_call.alert("db-01 is down")
    second = await on_call.alert("db-02 is down", pause=0)
    feishu.faults.clear()
    await clock.advance(seconds=1)
    (card,) = [message for message in on_call.group.from_bot if message.root_id == second.id]
    assert "Restart db-02." in card.text and len(card.versions) == 1


async def test_frames_in_groups_leave_a_crowded_rate_limit_to_answers(
    on_call, feishu, model, clock, mei, monkeypatch
):
    monkeypatch.setattr("feishu.rate_limits.RateLimiter.is_crowded", True)
    await on_call.start()
    model.when("db-01", slow := hold("Looking.", then=" Restart it."))
    card = await on_call.hosted.card_for(await on_call.alert("db-01 is down"))
    private = await on_call.hosted.begin(mei, "is db-01 down?")
    await clock.advance(seconds=2)
    assert ("Looking." in card.text, "Looking." in private.text) == (False, True)
    slow.release()
    assert "Restart it." in (await on_call.hosted.ended(card)).text


async def test_alerts_leave_turns_for_private_chats(on_call, model, mei, monkeypatch):
    monkeypatch.setattr("sessions.hosted.host.MAX_CONCURRENT_TURNS", 101)
    await on_call.start()
    model.when("is down", hold())
    for host in ("db-01", "db-02"):
        await on_call.alert(f"{host} is down")
    await on_call.hosted.ask(mei, "hello")
    assert on_call.hosted.turns() == ["running", "queued", "succeeded"]


async def test_a_topic_keeps_its_attached_agent_when_the_expert_becomes_hosted(on_call, model, mei):
    on_call.enrol()
    on_call.set_watch(custom=True, execution={"runtime": "watch"})
    await on_call.start()
    alert = await on_call.alert("db-01 is down")
    await mei.says("and now?", chat=on_call.group, mention_bot=True, reply_to=alert)
    assert on_call.bot.rows("SELECT runtime FROM session") == [{"runtime": "watch"}]


@pytest.mark.sqlite_only
async def test_the_watch_runs_on_indexes(statements, on_call, model, clock, mei):  # noqa: F811
    await on_call.start(session_limit=1, dedup=True, review=True)
    statements.clear()
    model.will(first := hold())
    alerts = [await on_call.alert(f"[FIRING] Down\nhost: db-{number}") for number in (1, 2, 2)]
    first.release()
    await clock.advance(seconds=1)
    await mei.clicks(mei.last_card, "Publish")
    await on_call.why(alerts[1])
    on_call.pause()
    await on_call.alert("[FIRING] Down\nhost: db-3")
    on_call.pause(over=True)
    await on_call.alert("[RESOLVED] Down\nhost: db-3")
    await on_call.alert("[RESOLVED] Down\nhost: db-2")
    during_start = len(statements)
    await on_call.bot.restart()  # Nothing has told it that the pause is over.
    del statements[during_start:]
    await clock.advance(seconds=6)
    await mei.clicks(next(m for m in on_call.group.from_bot if m.buttons), "Investigate 1")

    small = STAY_SMALL | {"chat_group", "latest"}  # The latter is a subquery with a limit.
    scans = {
        (step["detail"], query)
        for query in set(statements)
        if re.match(r"\s*(SELECT|UPDATE|DELETE)", query)
        for step in on_call.bot.rows(f"EXPLAIN QUERY PLAN {query}")
        if (table := re.match(r"SCAN ([a-z]\w*)", step["detail"])) and table[1] not in small
    }
    assert scans == set()
