"""The monthly budget of calls to Feishu."""

from datetime import UTC, datetime, timedelta

import pytest

from handlers.base.quota import MonthlyBudget
from tests.behaviour.agents.test_answers_streaming import frames, piecemeal

APRIL = datetime(2027, 4, 1, tzinfo=UTC)


def month(day, *, since=0, budget=10_000, **calls):
    def at(days):
        return APRIL + timedelta(days=days)

    return MonthlyBudget(budget, 3000, calls, APRIL, at(since), at(day), at(30))


@pytest.mark.parametrize(
    ("state", "slowdown", "polling"),
    [
        pytest.param(month(0), 1, 3000, id="a new month"),
        pytest.param(month(15, streaming=2500), 1, 2500, id="in step with the month"),
        pytest.param(month(15, streaming=4000), 2.5, 1000, id="ahead of it"),
        pytest.param(month(29, streaming=4500), 2.5, 500, id="nearly used, however late"),
        pytest.param(month(15, streaming=5000), None, 0, id="half the budget"),
        pytest.param(month(15, streaming=2000, polling=1500), None, 3000, id="the rest is kept for polling"),
        pytest.param(month(15, messages=8990, polling=10), None, 10, id="the last tenth is for answers"),
        pytest.param(month(15, budget=1000), 1, 300, id="a small budget"),
        pytest.param(month(15, budget=0, streaming=10**6), 1, 3000, id="no quota"),
    ],
)
def test_what_is_left_for_streaming_and_polling(state, slowdown, polling):
    assert (state.streaming_slowdown, state.polling_budget) == (pytest.approx(slowdown), polling)


@pytest.mark.parametrize(
    ("state", "may"),
    [
        pytest.param(month(0, catch_up=499), True, id="an advance on the first day"),
        pytest.param(month(0, catch_up=500), False, id="the advance is used"),
        pytest.param(month(1, catch_up=549), True, id="a day earns fifty"),
        pytest.param(month(29.99, catch_up=2000), False, id="a fifth of the budget"),
        pytest.param(month(15, messages=9000), False, id="the last tenth is for answers"),
        pytest.param(month(0, budget=0, catch_up=10**6), True, id="no quota"),
    ],
)
def test_what_is_left_for_catching_up(state, may):
    assert state.may_catch_up is may


@pytest.mark.parametrize(
    ("state", "forecast"),
    [
        pytest.param(month(10, messages=1000, free=500), 3000, id="a third of the month"),
        pytest.param(month(20, since=18, messages=200), 1200, id="installed two days ago"),
        pytest.param(month(20, since=19.99, messages=50), 550, id="a busy first quarter of an hour"),
    ],
)
def test_the_forecast(state, forecast):
    assert state.forecast == forecast


async def test_calls_are_counted_by_kind_across_a_restart_and_shown(hosted, feishu, clock, model, menu, mei):
    bot = (await hosted.start()).bot
    go_on = piecemeal(model, "One", " two")
    card = await hosted.begin(mei, "count")
    await clock.advance(seconds=1)
    await go_on()
    streamed = frames(feishu)
    await go_on()
    await hosted.ended(card)
    await bot.restart()

    quota = (await bot.call("status"))["quota"]
    counted = [call for call in feishu.calls if call.route not in ("token", "ws_endpoint")]
    assert (quota["used"], quota["budget"]) == (len(counted), 10_000)
    assert quota["by_kind"]["streaming"] == streamed > 0
    assert f"Feishu calls this month: {quota['used']} of 10,000" in (await menu.send("/menu")).text

    await bot.stop()
    await clock.move_to("2027-02-01T00:00:00+08:00")
    await bot.start()
    assert "streaming" not in (await bot.call("status"))["quota"]["by_kind"]


async def test_on_a_spent_budget_answers_come_whole_and_the_owner_hears_once(
    hosted, feishu, clock, model, mei
):
    bot = (await hosted.start(monthly_budget=2)).bot
    for _ in range(2):
        go_on = piecemeal(model, "One", " two")
        card = await hosted.begin(mei, "count")
        await go_on()
        await clock.advance(seconds=20)
        assert "One" not in card.text
        await go_on()
        assert "One two" in (await hosted.ended(card)).text
    assert bot.rows("SELECT count FROM notice") == [{"count": 1}]
    assert (await bot.call("status"))["quota"]["streaming"] == "off"


async def test_a_spent_quota_costs_one_call_for_all_chats_and_status_says_why(bot, feishu, clock):
    people = [feishu.person(f"Person {number}") for number in range(10)]
    feishu.faults.fail("send", code=99991403, times=None)
    for person in people:
        await bot.call("feishu_im_send", receive_id=person.open_id, text="kept")
    await clock.advance(hours=2)
    assert len(feishu.calls_to("send")) == 5
    status = await bot.call("status")
    assert "monthly quota" in status["problem"]
    assert (status["undelivered"]["queued"], await bot.is_healthy()) == (10, True)

    feishu.faults.clear()
    await clock.advance(hours=1)
    assert [person.unread() for person in people] == [["kept"]] * 10
    assert (await bot.call("status"))["ok"]


async def test_an_idle_bot_makes_no_call_but_for_its_token_and_connection(agent, feishu, clock, mei):
    await mei.says("hello")
    (group,) = (await agent.watch())["messages"]
    await agent.call("feishu_im_send", reply_to=group["reply_to"], text="hi")
    await clock.advance(minutes=1)
    before = len(feishu.calls)
    await clock.advance(hours=5)
    assert {call.route for call in feishu.calls[before:]} <= {"token", "ws_endpoint"}
