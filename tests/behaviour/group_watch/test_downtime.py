"""What is said while events cannot reach us is found, in order, and the owner hears of the gap."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from core.home import Home
from sandbox import scopes
from storage.backends.sqlite import PRAGMAS
from tests.support.bot import Bot
from tests.support.idle import idle
from tests.support.on_call import OnCall


@pytest.fixture(autouse=True)
def no_resends(monkeypatch):
    """So that only history can bring a message."""
    monkeypatch.setattr("sandbox.push.delivery.RESEND_AFTER", ())


def texts(batch):
    return [text for group in batch["messages"] for text in group["texts"]]


def notices(mei):
    return [card for card in mei.chat.from_bot if card.card and card.title.startswith(("I was", "I cannot"))]


async def met(bot, mei):
    await mei.says("/help")
    await bot.clock.advance(minutes=30)


async def test_three_messages_from_eight_hours_down_come_in_order_before_a_live_one(bot, feishu, clock, mei):
    await met(bot, mei)
    await bot.stop()
    missed = []
    for text in ("one", "two", "three"):
        await clock.advance(hours=2)
        missed.append(await mei.says(text, wait=False))
    await clock.advance(hours=2)
    feishu.faults.hang("history")
    await bot.start()
    live = await mei.says("four")
    await feishu.resend(missed[1])
    assert "first read what was missed" in str(await bot.call("why", message_id=live.id))
    feishu.faults.clear()
    await clock.advance(minutes=1)

    batch = await (await bot.attach()).watch()
    assert texts(batch) == ["one", "two", "three", "four"]
    assert batch["messages"][0]["late"]
    (notice,) = notices(mei)
    assert notice.title == "I was away for 8 hours"
    for fact in ("was not running", "2 missed message(s)", "Clicks on cards"):
        assert fact in notice.text
    assert "history 6 hours after it was written" in str(await bot.call("why", message_id=missed[0].id))

    calls = len(feishu.calls)
    await clock.advance(minutes=20)
    assert len(feishu.calls) == calls


@pytest.mark.usual_pings
async def test_a_message_sent_into_a_mute_socket_is_found_after_the_reconnect(bot, feishu, clock, agent, mei):
    await met(bot, mei)
    feishu.faults.mute()
    await mei.says("anyone there?", wait=False)
    await clock.advance(minutes=2)
    assert texts(await agent.watch()) == ["anyone there?"]
    assert not notices(mei)


@pytest.mark.usual_pings
async def test_after_a_sleep_groups_and_topics_are_read_and_only_mentions_kept(
    hosted, feishu, clock, model, mei, lin, group, topics
):
    await hosted.start(late_after_seconds=7200)
    first = await hosted.ask(mei, "a topic that our answer opens", chat=group, mention_bot=True)
    await hosted.ask(mei, "hello", chat=topics, mention_bot=True)
    await clock.advance(minutes=1)
    feishu.faults.mute()
    chatter = await lin.says("lunch?", chat=topics, wait=False)
    missed = [
        await mei.says("in the old topic", reply_to=first, mention_bot=True, wait=False),
        await mei.says("in a new topic", reply_to=chatter, mention_bot=True, wait=False),
    ]
    await clock.jump(hours=1)
    await clock.advance(minutes=2)
    for message in missed:
        assert await hosted.bot.decision_on(message) == ("accepted", "queued")
        assert any(card.replied_to is message and card.thread_id for card in message.chat.from_bot)
    assert not hosted.bot.rows("SELECT 1 FROM event WHERE key = ?", chatter.id)
    (notice,) = notices(mei)
    assert "asleep" in notice.text


async def test_a_read_that_fails_half_way_keeps_its_cursor_and_holds_nobody_up(
    bot, feishu, clock, mei, monkeypatch
):
    monkeypatch.setattr("handlers.group_watch.history.MAX_PAGE_SIZE", 2)
    await met(bot, mei)
    await bot.stop()
    for number in range(5):
        await mei.says(str(number), wait=False)
    await clock.advance(hours=1)
    monkeypatch.setattr("handlers.group_watch.downtime.gaps.MAX_HOLD_TIME", timedelta(seconds=2))
    feishu.faults.hang("history")
    await bot.start()
    live = await mei.says("/help")
    await clock.advance(seconds=2)
    assert await bot.decision_on(live) == ("handled", "command")
    feishu.faults.clear()
    feishu.faults.fail("history", status=500, times=None)
    await clock.advance(minutes=5)
    assert [call.status for call in feishu.calls_to("history")][:2] == [200, 500]
    assert not bot.rows("SELECT 1 FROM event WHERE source = 'history'")
    assert "Not read: Mei" in notices(mei)[0].text

    await bot.kill()
    feishu.faults.clear()
    await bot.start()
    await clock.advance(minutes=1)
    assert texts(await (await bot.attach()).watch()) == list("01234")
    assert len(notices(mei)) == 1


async def test_a_missing_scope_is_named_once_and_what_it_hid_is_found_when_it_is_granted(
    bot, feishu, clock, mei, group
):
    await mei.says("/help", chat=group, mention_bot=True)
    await clock.advance(seconds=1)
    feishu.scopes -= {scopes.GROUP_MESSAGES_BY_PEOPLE}
    await bot.stop()
    missed = await mei.says("status?", chat=group, mention_bot=True, wait=False)
    for _ in range(2):
        await bot.restart()
        await clock.advance(minutes=10)
    (notice,) = notices(mei)
    assert "scope im:message.group_msg: Team" in notice.text
    feishu.scopes |= {scopes.GROUP_MESSAGES_BY_PEOPLE}
    await bot.restart()
    assert await bot.decision_on(missed) == ("accepted", "queued")


async def test_a_flapping_connection_costs_few_calls_and_loses_nothing(bot, feishu, clock, agent, mei):
    await met(bot, mei)
    for flap in range(40):
        await feishu.drop_connections()
        await idle()
        if flap == 30:
            await mei.says("between two connections", wait=False)
        await clock.advance(seconds=15)
    await clock.advance(minutes=30)
    assert 4 <= len(feishu.calls_to("history")) <= 8
    assert texts(await agent.watch()) == ["between two connections"]
    assert not notices(mei)


@pytest.mark.logs_errors
async def test_a_time_without_writes_is_a_gap_too(stopped_bot, clock, mei, monkeypatch):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    bot = await stopped_bot.start()
    await met(bot, mei)
    with bot.database_locked():
        await clock.advance(minutes=2)
        refused = await mei.says("/status")
    await clock.advance(minutes=1)
    assert await bot.decision_on(refused) == ("handled", "command")
    assert "database could not be written" in notices(mei)[0].text


@pytest.mark.logs_errors
async def test_what_a_short_lock_refused_is_read_from_history_wherever_it_was_said(
    stopped_bot, feishu, clock, mei, lin, topics, group, monkeypatch
):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    await met(bot, mei)
    root = await lin.says("a topic that never reached the bot", chat=topics)
    with bot.database_locked():
        refused = [
            await mei.says("in a known chat"),
            await lin.says("a first message"),
            await mei.says("in a quiet group", chat=group, mention_bot=True),
            await mei.says("in a quiet topic", chat=topics, reply_to=root, mention_bot=True),
        ]
        await idle()
    assert not any(message.acknowledged for message in refused)
    later = await mei.says("once it was over")
    await clock.advance(seconds=10)  # Feishu's first resend is due after fifteen.
    stored = {row["key"]: row for row in bot.rows("SELECT id, key, source, outcome FROM event")}
    assert [(stored[one.id]["source"], stored[one.id]["outcome"]) for one in refused] == [
        ("history", "accepted")
    ] * 4
    assert stored[refused[0].id]["id"] < stored[later.id]["id"]
    await clock.advance(minutes=10)
    assert bot.rows("SELECT COUNT(*) AS n FROM mail WHERE handle = ?", refused[0].id) == [{"n": 1}]
    assert not notices(mei)


async def test_the_notice_counts_missed_fires(bot, clock, agent, mei):
    await met(bot, mei)
    await bot.call("schedule_create", spec="every 1h", prompt="ping", schedule_type="message")
    await agent.disconnect()
    await bot.stop()
    await clock.advance(hours=3, minutes=30)
    await bot.start()
    await clock.advance(minutes=1)
    assert "2 scheduled run(s) were missed" in notices(mei)[0].text


async def test_of_two_nodes_one_reads_and_the_absence_of_one_is_no_gap(
    bot, feishu, clock, store, mei, tmp_path
):
    if not store.url:
        pytest.skip("Only PostgreSQL is shared by nodes.")
    other = Bot(feishu, Home(tmp_path / "other"), clock, store)
    await other.start(node_name="other", storage_key=bot.home.encryption_key())
    try:
        await met(bot, mei)
        await other.stop()
        await clock.advance(hours=1)
        await other.start()
        await clock.advance(hours=1, minutes=1)
        assert not notices(mei)

        calls = len(feishu.calls_to("history"))
        await other.stop()
        await bot.stop()
        missed = await mei.says("/status", wait=False)
        await clock.advance(hours=1)
        await bot.start()
        await other.start()
        await clock.advance(minutes=1)
        assert await bot.decision_on(missed) == ("handled", "command")
        assert len(feishu.calls_to("history")) - calls == 2  # One for each start.
        assert [notice.title for notice in notices(mei)] == ["I was away for 60 minutes"]
    finally:
        await other.close()


async def test_an_answer_to_our_own_message_is_found_in_a_chat_that_was_long_quiet(bot, clock, mei, lin):
    await lin.says("/help")
    await bot.stop()
    await clock.advance(days=8)
    await bot.start()
    await bot.call("feishu_im_send", receive_id=lin.open_id, text="Shall I ship it?")
    await bot.stop()
    missed = await lin.says("/help", wait=False)
    await clock.advance(hours=8)
    await bot.start()
    await clock.advance(seconds=5)
    assert bot.rows("SELECT source FROM event WHERE key = ?", missed.id) == [{"source": "history"}]


async def test_frequent_sleeps_keep_to_the_budget_and_what_is_put_off_is_read_later(bot, feishu, clock, mei):
    await bot.restart(monthly_budget=300, private_chats="everyone")
    people = [mei, *(feishu.person(f"Person {number}") for number in range(5))]
    for person in people:
        await person.says("hello")
    for _ in range(6):
        await clock.jump(minutes=15)
        await clock.advance(minutes=1)
    by_kind = (await bot.call("status"))["quota"]["by_kind"]
    assert 18 <= by_kind["catch_up"] == len(feishu.calls_to("history")) < 26  # Of 36.
    assert "to keep within the monthly budget" in notices(mei)[-1].text

    await bot.stop()
    missed = [await person.says("missed", wait=False) for person in people]
    await bot.start()
    await clock.advance(minutes=1)
    found = "SELECT key FROM event WHERE source = 'history'"
    assert bot.rows(found) == [{"key": missed[0].id}]  # The owner's chat is always read.
    await bot.stop()
    await clock.advance(days=20)
    await bot.start()
    await clock.advance(minutes=1)
    assert {row["key"] for row in bot.rows(found)} == {message.id for message in missed}


@pytest.mark.parametrize("why", ["paused", "out of calls"])
async def test_a_mention_is_found_in_a_watched_group_that_is_not_being_polled(
    hosted, feishu, clock, mei, lin, topics, why
):
    on_call = OnCall(hosted, topics, feishu.other_app("Monitor"), lin)
    on_call.enrol()
    bot = (await hosted.start("watch", poll_budget=1 if why == "out of calls" else 3000)).bot
    await mei.says("/help", chat=topics, mention_bot=True)
    await clock.advance(seconds=1)
    await bot.stop()
    if why == "paused":
        on_call.pause()
    missed = await mei.says("anyone?", chat=topics, mention_bot=True, wait=False)
    await clock.advance(hours=8)
    await bot.start()
    await clock.advance(seconds=5)
    assert bot.rows("SELECT reason FROM event WHERE key = ?", missed.id) == [{"reason": "queued"}]


@pytest.mark.parametrize("is_corrected", [False, True])
async def test_a_clock_that_ran_ahead_of_feishus_hides_no_message(
    bot, feishu, clock, mei, monkeypatch, is_corrected
):
    behind = timedelta(hours=3)
    feishus_clock = SimpleNamespace(
        now=lambda: clock.now() - behind, call_at=lambda when, ring: clock.call_at(when + behind, ring)
    )
    monkeypatch.setattr(feishu._tenant, "clock", feishus_clock)
    await met(bot, mei)
    await bot.stop()
    await mei.says("while it was down", wait=False)
    await clock.advance(minutes=20)
    if is_corrected:
        await clock.step_back(hours=3)
        behind = timedelta()
    await bot.start()
    await clock.advance(minutes=1)
    assert texts(await (await bot.attach()).watch()) == ["while it was down"]


@pytest.mark.parametrize(("hours", "found"), [(1, []), (8, ["back from leave"])])
async def test_a_quiet_chat_is_read_once_no_resend_will_come(stopped_bot, clock, mei, lin, hours, found):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    await lin.says("/help")
    await clock.advance(days=9)
    await bot.stop()
    await lin.says("back from leave", wait=False)
    await clock.advance(hours=hours)
    await bot.start()
    await clock.advance(minutes=1)
    assert texts(await (await bot.attach()).watch()) == found


@pytest.mark.parametrize("fault", [{"status": 502}, {"code": 99991403}], ids=["an outage", "a spent quota"])
async def test_a_read_outlasts_a_long_failure(bot, feishu, clock, mei, fault):
    await met(bot, mei)
    await bot.stop()
    await mei.says("still there?", wait=False)
    await clock.advance(hours=1)
    feishu.faults.fail("history", times=None, **fault)
    await bot.start()
    await clock.advance(hours=3)
    assert len(notices(mei)) == 1
    feishu.faults.clear()
    await clock.advance(hours=2)
    assert texts(await (await bot.attach()).watch()) == ["still there?"]
