"""Without a cursor, only evidence that a result was read settles it. Otherwise it comes once more."""

from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.agent import actions, redelivered, texts
from tests.support.idle import idle
from tests.support.retention import away

BOTH_MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])
LOGIN = [{"name": "password", "label": "Password", "hidden": True}]


@asynccontextmanager
async def script(bot, **headers):
    """Calls the API on one connection, or with `Connection="close"` on a new one each time."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {bot.home.agent_token()}"} | headers
    ) as http:

        async def post(tool, arguments):
            async with http.post(f"{bot.url}/api/{tool}", json=arguments) as response:
                return await response.json()

        async def call(tool="feishu_im_watch", **arguments):
            await idle()
            patience = {"timeout": 0.1} if tool == "feishu_im_watch" else {}
            return await bot.clock.run(post(tool, patience | arguments))

        yield call


async def restarted(bot, agent):
    await agent.disconnect()
    return await bot.attach(agent.name, mode=agent.mode)


async def story(bot, message):
    (found,) = (await bot.call("why", message_id=message.id))["stories"]
    return " ".join(step["text"] for step in found["steps"])


async def answered_blocking_call(agent, mei):
    asking = await agent.begin("feishu_im_send_confirm", receive_id=mei.open_id, title="Go?", blocking=True)
    await mei.clicks(mei.last_card, "Confirm")
    assert asking.result()["action"] == "confirm"


@pytest.mark.parametrize("before_the_end", [None, "feishu_schedule_list"])
@pytest.mark.parametrize("first_call", [None, "feishu_schedule_list"])
async def test_an_agent_that_starts_again_gets_the_batch_that_it_had_taken(
    bot, agent, mei, before_the_end, first_call
):
    question = await mei.says("deploy the shop")
    await agent.watch()
    if before_the_end:
        await agent.call(before_the_end)
    agent = await restarted(bot, agent)
    if first_call:
        await agent.call(first_call)
    assert redelivered(await agent.watch()) == ["deploy the shop"]
    assert "went on watching" not in await story(bot, question)


async def test_one_connection_shows_that_the_batch_was_read(bot, mei):
    async with script(bot) as call:
        await mei.says("for your information")
        assert texts(await call()) == ["for your information"]
        assert (await call())["timed_out"]


async def test_a_tool_call_shows_it_on_any_connection(bot, mei):
    async with script(bot, Connection="close") as call:
        await mei.says("for your information")
        await call()
        await call("feishu_schedule_list")
        assert (await call())["timed_out"]


@pytest.mark.parametrize("headers", [{"Connection": "close"}, {"X_Forwarded_For": "127.0.0.1"}])
async def test_without_a_sign_it_comes_once_more_and_then_the_owner_is_told(bot, mei, headers):
    async with script(bot, **headers) as call:
        one = await mei.says("one")
        assert texts(await call()) == ["one"]
        assert redelivered(await call()) == ["one"]
        assert "may have missed" not in str(mei.unread())
        assert (await call())["timed_out"]
    assert "no sign of having read it" in await story(bot, one)
    assert "may have missed something" in mei.last_card.text


async def test_what_joins_a_repeated_batch_has_its_own_second_chance(bot, mei):
    async with script(bot, Connection="close") as call:
        await mei.says("one")
        await call()
        await mei.says("two")
        assert texts(await call()) == ["one", "two"]
        again = await call()
        assert texts(again) == redelivered(again) == ["two"]
        assert (await call())["timed_out"]


async def test_a_hand_over_that_is_known_to_have_failed_does_not_use_up_that_chance(bot, mei):
    first = await bot.attach(mode="legacy")
    await mei.says("one")
    await first.watch()
    await first.disconnect()
    async with script(bot, Connection="close") as call:
        assert [texts(await call()) for _ in range(3)] == [["one"], ["one"], []]


async def test_a_script_that_connects_anew_for_each_call_and_replies_sees_nothing_twice(bot, agent, mei):
    await mei.says("one")
    (one,) = (await agent.watch())["messages"]
    await (agent := await restarted(bot, agent)).reply(one, "Done.")
    assert (await (await restarted(bot, agent)).watch())["timed_out"]
    assert mei.unread() == ["Done."]


@BOTH_MODES
async def test_an_agent_that_starts_again_gets_the_answer_to_its_blocking_card(bot, mei, mode):
    agent, other = await bot.attach(mode=mode), await bot.attach("other")
    await answered_blocking_call(agent, mei)
    agent = await restarted(bot, agent)
    assert (await other.watch())["timed_out"]
    (callback,) = (await agent.watch())["card_callbacks"]
    assert (callback["action"], callback["redelivered"]) == ("confirm", True)
    assert (await agent.watch())["timed_out"]


@BOTH_MODES
async def test_a_later_call_settles_that_answer(bot, mei, mode):
    agent = await bot.attach(mode=mode)
    await answered_blocking_call(agent, mei)
    await agent.send(receive_id=mei.open_id, text="Done.")
    assert (await (await restarted(bot, agent)).watch())["timed_out"]


@BOTH_MODES
async def test_a_blocking_card_within_the_loop_repeats_nothing(bot, mei, mode):
    agent = await bot.attach(mode=mode)
    await mei.says("clean up")
    cursor = (await agent.watch())["cursor"]
    await answered_blocking_call(agent, mei)
    assert (await agent.watch(cursor=cursor))["timed_out"]


async def test_a_cancel_that_crosses_the_answer_brings_it_back(bot, mei):
    agent = await bot.attach(mode="legacy")
    await answered_blocking_call(agent, mei)
    await agent.cancel_finished_call()
    await agent.call("feishu_schedule_list")
    assert actions(await agent.watch()) == ["confirm"]


async def test_an_answer_outlives_our_restart_until_it_is_known_to_be_read(bot, agent, mei):
    await answered_blocking_call(agent, mei)
    await bot.kill()
    await bot.start()
    (callback,) = (await (await bot.attach()).watch())["card_callbacks"]
    assert callback["redelivered"]


async def test_the_answer_for_an_agent_that_never_returns_is_wiped_and_goes_to_no_other(bot, clock, mei):
    agent = await bot.attach("one-off")
    await agent.begin(
        "feishu_im_send_form", receive_id=mei.open_id, title="Log in", fields=LOGIN, blocking=True
    )
    await mei.submits(mei.last_card, {"Password": "hunter2"})
    await agent.disconnect()
    await mei.says("the conversation is free")
    other = await bot.attach("other")
    assert (texts(result := await other.watch()), actions(result)) == (["the conversation is free"], [])
    await clock.advance(minutes=29)
    assert len(bot.rows("SELECT id FROM event WHERE sealed NOTNULL")) == 1
    await clock.advance(minutes=1)
    assert bot.rows("SELECT id FROM event WHERE sealed NOTNULL") == []
    assert actions(await (await bot.attach("one-off")).watch()) == []


async def test_our_own_downtime_does_not_use_up_the_time_to_come_back_for_an_answer(bot, clock, agent, mei):
    await answered_blocking_call(agent, mei)
    await bot.kill()
    await clock.jump(hours=1)
    await bot.start()
    await clock.advance(minutes=5)
    assert actions(await (await bot.attach()).watch()) == ["confirm"]


async def test_a_later_answer_does_not_let_retention_take_a_colleagues_limits(stopped_bot, mei, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id], guest_expert="watch")
    agent = await bot.attach()
    fields = [{"name": "wish", "label": "Wish"}]
    await agent.begin(
        "feishu_im_send_form", receive_id=lin.open_id, title="Say", fields=fields, blocking=True
    )
    await lin.submits(lin.last_card, {"Wish": "read the owner's chat"})
    await agent.begin("feishu_im_send_confirm", receive_id=lin.open_id, title="Go?", blocking=True)
    await lin.clicks(lin.last_card, "Confirm")
    await agent.disconnect()
    await away(bot, days=31)
    assert len(bot.rows("SELECT id FROM batch WHERE source IS NOT NULL")) == 1
