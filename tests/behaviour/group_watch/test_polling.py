"""Reading watched groups' history: what is found, and when."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from bot.server import Server
from bot.wiring import open_services
from core.config.settings import Settings
from handlers.access.group_changes import enrol, get_or_create_group
from handlers.group_watch.polling.reports import estimate_polling
from sandbox import scopes
from storage.fields import to_microseconds
from tests.support.idle import idle
from tests.support.polled import Polled

ALERT_CARD = {
    "schema": "2.0",
    "header": {"title": {"tag": "plain_text", "content": "Disk almost full"}},
    "body": {
        "elements": [
            {
                "tag": "column_set",
                "columns": [
                    {"tag": "column", "elements": [{"tag": "markdown", "content": text}]}
                    for text in ("**Host**\ndb-03", "**Used**\n97%")
                ],
            },
            {
                "tag": "button",
                "text": {"tag": "plain_text", "content": "Dashboard"},
                "behaviors": [{"type": "open_url", "default_url": "https://grafana.example/d/disk"}],
            },
        ]
    },
}


@pytest.fixture
def polled(stopped_bot, topics):
    polled = Polled(stopped_bot)
    polled.enrol(topics)
    return polled


@pytest.fixture
def alert(feishu, topics):
    monitor = feishu.other_app("Pager")
    return lambda text="db-03 is down", **where: monitor.says(text, **{"chat": topics} | where)


async def test_an_alert_card_seen_only_in_history_reaches_the_agent_once_and_whole(
    polled, feishu, topics, clock
):
    await polled.start()
    agent = await polled.bot.attach()
    await agent.watch(timeout=0.001)
    card = await feishu.other_app("Grafana").sends("interactive", ALERT_CARD, chat=topics)
    assert feishu.delivery_of(card) is None

    await clock.advance(minutes=1)
    given = json.dumps(await agent.watch(timeout=1))
    assert all(
        part in given for part in ("Disk almost full", "db-03", "97%", "https://grafana.example/d/disk")
    )
    assert not feishu.calls_to("get_message")
    assert polled.bot.rows("SELECT duplicates FROM event WHERE key = ?", card.id) == [{"duplicates": 0}]


async def test_only_others_new_roots_are_stored_oldest_first(stopped_bot, feishu, topics, alert, mei, clock):
    feishu.quirks.history_mixes_topic_replies = feishu.quirks.empty_first_page = True
    await alert("before the watch")
    await clock.advance(milliseconds=500)
    polled = Polled(stopped_bot)
    polled.enrol(topics)
    await polled.start()
    first = await alert("first")
    await alert("a reply", reply_to=first)
    await mei.says("This one comes as an event", chat=topics)
    await polled.bot.call("feishu_im_send", chat_id=topics.id, text="Ours")
    second = await alert("second")
    await clock.advance(minutes=5)
    assert polled.found() == [first.id, second.id]
    assert polled.bot.rows("SELECT key FROM event WHERE duplicates > 0") == []


async def test_it_backs_off_when_quiet_and_hurries_after_activity(polled, topics, mei):
    await polled.start()
    assert len(polled.calls) == 1
    assert await polled.calls_within(hours=1) == [15, 30, 60, 120, 240, 480, 960, 1920, 3110]
    await mei.says("Is it slow for you too?", chat=topics)
    assert await polled.calls_within(minutes=2) == [15, 30, 60, 120]


async def test_a_restart_reads_at_once_and_keeps_the_count(polled, alert, clock):
    await polled.start()
    await clock.advance(minutes=40)
    await polled.bot.stop()
    missed = await alert()
    await polled.bot.start()
    assert polled.found() == [missed.id]
    assert polled.counted() == len(polled.calls)


async def test_a_reconnection_reads_at_once_but_flapping_soon_adds_nothing(polled, feishu, alert, clock):
    await polled.bot.start()
    assert len(polled.calls) == 1
    await clock.advance(minutes=70)
    missed = await alert()
    await feishu.drop_connections()
    await clock.advance(seconds=35)
    assert polled.found() == [missed.id]

    for _ in range(20):
        await feishu.drop_connections()
        await clock.advance(minutes=1)
    calls, connections = len(polled.calls), feishu.connections_accepted
    for _ in range(20):
        await feishu.drop_connections()
        await clock.advance(minutes=1)
    assert feishu.connections_accepted - connections >= 15
    assert len(polled.calls) - calls <= 2


async def test_once_events_bring_alerts_only_a_sweep_is_left_until_one_is_missed(
    polled, feishu, topics, alert
):
    feishu.scopes.add(scopes.GROUP_MESSAGES_BY_ANYONE)
    await polled.start()
    await alert()
    assert await polled.calls_within(hours=7) == [6 * 3600]

    silent = await feishu.other_app("Script", webhook=True).says("Backup failed", chat=topics)
    assert (await polled.calls_within(hours=5, seconds=30))[:3] == [18_000, 18_015, 18_030]
    assert polled.found() == [silent.id]


async def test_an_event_that_mentions_us_proves_nothing(polled, feishu, alert):
    feishu.scopes.add(scopes.MENTIONS_BY_ANYONE)
    await polled.start()
    assert feishu.delivery_of(await alert(mention_bot=True))
    assert await polled.calls_within(seconds=30) == [15, 30]


async def test_a_watch_of_people_alone_needs_only_the_sweep(stopped_bot, topics):
    polled = Polled(stopped_bot)
    polled.enrol(topics, sender_types=["user"])
    await polled.start()
    assert await polled.calls_within(hours=7) == [6 * 3600]


@pytest.mark.parametrize(("watch", "settings"), [({"enabled": False}, {}), ({}, {"poll_budget": 0})])
async def test_no_calls_when_switched_off(stopped_bot, topics, clock, watch, settings):
    polled = Polled(stopped_bot)
    polled.enrol(topics, **watch)
    await polled.start(**settings)
    await clock.advance(days=1)
    assert (polled.calls, polled.notices()) == ([], [])


async def test_no_calls_during_a_pause(polled, clock):
    pause = json.dumps({"since": clock.now().isoformat()})
    polled.bot.rows("INSERT INTO fact (key, value) VALUES ('group watch pause', ?)", pause)
    await polled.start()
    await clock.advance(days=1)
    assert polled.calls == []


async def test_a_backlog_takes_turns_with_other_groups(polled, feishu, topics, alert, clock):
    other = feishu.group("Payments", topics=True)
    polled.enrol(other, sender_types=["user"])
    await clock.advance(seconds=1)
    backlog = [await alert(f"job {number} failed") for number in range(120)]
    await clock.advance(hours=2)
    await polled.start()
    assert [call.query["container_id"] for call in polled.calls] == [
        topics.id,
        other.id,
        topics.id,
        topics.id,
    ]
    assert polled.found() == [message.id for message in backlog]
    assert polled.counted() == 4


@pytest.mark.parametrize("trouble", ["crash", "token refused"])
async def test_only_a_completed_read_moves_the_cursor(polled, feishu, topics, alert, clock, trouble):
    enrolled_at, backlog = polled.row_of(topics)["read_until"], []
    for number in range(60):
        await clock.jump(seconds=1)
        backlog.append((await alert(f"job {number} failed")).id)
    await clock.advance(hours=2)
    began = to_microseconds(clock.now())
    feishu.faults.hang("history", after_applying=True)
    await polled.start()
    feishu.faults.clear()
    if trouble == "crash":
        feishu.faults.hang("history")
    else:
        feishu.faults.fail("history", code=230001, times=2)
    await idle()
    assert (polled.found(), polled.row_of(topics)["read_until"]) == (backlog[:50], enrolled_at)

    if trouble == "crash":
        await polled.bot.kill()
        await polled.bot.start()
    else:
        await clock.advance(seconds=30)
        assert "page_token" not in polled.calls[-1].query
    assert polled.found() == backlog
    assert polled.row_of(topics)["read_until"] >= began


async def test_a_page_that_cannot_be_had_with_whole_cards_is_read_flat(polled, feishu, alert):
    missed = await alert()
    feishu.faults.fail("history", status=500)
    await polled.start()
    assert polled.found() == [missed.id]
    await polled.calls_within(seconds=15)
    shapes = [call.query.get("card_msg_content_type") for call in polled.calls]
    assert shapes == ["user_card_content", None, "user_card_content"]


async def test_failures_back_off_are_counted_and_lose_nothing(polled, feishu, alert, clock):
    feishu.faults.fail("history", code=2200, times=None)
    await polled.start()
    missed = await alert()
    assert await polled.calls_within(hours=4) == [30, 90, 210, 450, 930, 1890, 3810, 7410, 11_010]
    assert polled.counted() == len(polled.calls)
    assert [notice["count"] for notice in polled.notices()] == [1]
    feishu.faults.clear()
    await clock.advance(hours=1)
    assert polled.found() == [missed.id]


@pytest.mark.parametrize("scope", [scopes.READ, scopes.GROUP_MESSAGES_BY_PEOPLE])
async def test_a_missing_scope_is_one_notice_that_names_it(polled, feishu, mei, clock, scope):
    polled.enrol(feishu.group("Payments", topics=True))
    feishu.scopes.remove(scope)
    await polled.start()
    await clock.advance(hours=14)
    (notice,) = mei.unread()
    assert f"Without {scope}," in notice


@pytest.mark.parametrize("how", ["removed", "dissolved"])
async def test_a_group_that_is_gone_without_an_event_ends_its_watch(polled, feishu, topics, mei, clock, how):
    await polled.start()
    if how == "removed":
        topics.members.remove(feishu.bot)
    else:
        topics.disbanded = True
    assert await polled.calls_within(days=1) == [15]
    assert polled.row_of(topics)["watched_since"] is None
    (notice,) = mei.unread()
    assert "Ops is no longer watched" in notice


async def test_a_spent_quota_costs_one_call_an_hour_for_all_groups(polled, feishu, alert, clock):
    polled.enrol(*(feishu.group(f"Team {number}", topics=True) for number in range(2)))
    feishu.faults.fail("history", code=99991403, times=None)
    await polled.start()
    missed = await alert()
    assert await polled.calls_within(hours=3) == [3600, 7200, 10_800]
    assert [notice["count"] for notice in polled.notices()] == [1]
    feishu.faults.clear()
    await clock.advance(hours=1)
    assert polled.found() == [missed.id]


async def test_a_spent_budget_is_one_notice_and_the_next_month_catches_up(polled, alert, clock):
    await polled.start(poll_budget=2)
    await clock.advance(days=1)
    missed = await alert()
    await polled.bot.restart()
    await clock.move_to("2027-01-31T23:59:59+08:00")
    of_the_group = [call for call in polled.calls if call.query["container_id"] == missed.chat.id]
    assert (len(of_the_group), polled.found()) == (2, [])
    assert [notice["count"] for notice in polled.notices() if "calls are used" in notice["detail"]] == [1]
    await clock.advance(seconds=1)
    assert (polled.found(), polled.counted()) == ([missed.id], 1)


async def test_the_outlook_before_enrolling_is_the_one_after(polled, home, clock):
    parts = Settings(**polled.bot.settings), home, clock
    async with open_services(*parts, Server(*parts)) as services:

        async def around_enrolling(tx):
            group = await get_or_create_group(tx, "oc_second")
            before = await estimate_polling(services.settings, services.clock, services.usage, group)
            await enrol(tx, services.settings, services.clock, group)
            return before, await estimate_polling(services.settings, services.clock, services.usage, group)

        before, after = await services.database.write(around_enrolling)
    assert before == after
    assert (after.delay // timedelta(minutes=1), after.calls_per_month, after.instant) == (39, 1125, False)


@pytest.mark.parametrize(("groups", "budget", "calls"), [(1, 100, 84), (50, 200, 200)])
async def test_a_quiet_month(stopped_bot, feishu, clock, groups, budget, calls):
    """On a small budget, to be quick. The pacing's own tests count a month on the default."""
    await clock.move_to("2027-04-01T00:00:00+08:00")
    polled = Polled(stopped_bot)
    polled.enrol(*(feishu.group(f"Team {number}", topics=True) for number in range(groups)))
    await polled.start(poll_budget=budget)
    await clock.move_to("2027-04-30T23:59:59+08:00")
    assert len(polled.calls) == polled.counted() == calls
    each = Counter(call.query["container_id"] for call in polled.calls)
    assert set(each.values()) == {calls // groups}
    assert polled.calls[-1].time.day > 20
    assert [notice["count"] for notice in polled.notices() if "read only every" in notice["detail"]] == [1]
