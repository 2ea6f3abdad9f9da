import pytest

from tests.support.agent import ToolError
from tests.support.model import answer, fail, hold
from tests.support.stories import ask_why, assert_in_order, story


async def latest_story(bot):
    return await story(bot, (await bot.call("why", limit=1))["stories"][0]["key"])


async def test_from_arrival_to_a_delivered_answer(bot, feishu, clock, mei):
    message = await mei.says("hello")
    await feishu.resend(message, new_event_id=True)
    assert_in_order(await story(bot, message), "Received", "1 more time", "queued", "no agent is attached")

    await clock.advance(seconds=1)
    agent = await bot.attach("my-agent")
    (group,) = (await agent.watch())["messages"]
    assert_in_order(await story(bot, message), "was delivered", "Handed to my-agent", "not answered yet")

    await agent.reply(group, "Hi.")
    reply = mei.chat.from_bot[-1]
    assert_in_order(
        await story(bot, message), "Handed", "Answered by the agent.", f"{reply.id} was delivered"
    )
    assert await story(bot, reply) == await story(bot, message)


async def test_taken_back_and_handed_over_again(bot, mei):
    first = await bot.attach("first", mode="legacy")
    message = await mei.says("hello")
    await first.watch(timeout=5)
    await first.disconnect()
    assert_in_order(await story(bot, message), "Handed to first", "Taken back, because the agent went away")

    second = await bot.attach("second")
    await second.watch(cursor=(await second.watch())["cursor"])
    assert_in_order(await story(bot, message), "2 times", "last to second", "without replying")


async def test_answered_as_one_of_a_group(bot, agent, mei):
    one, two = await mei.says("one"), await mei.says("two")
    assert "Waiting for the agent" in await story(bot, one)
    await agent.reply((await agent.watch(timeout=5))["messages"][0], "Both.")
    assert_in_order(await story(bot, one), f"together with the later message {two.id}", "was delivered")


async def test_ignored_refused_recalled_and_never_received(bot, mei, lin, group):
    assert "must be mentioned" in await story(bot, await mei.says("chatter", chat=group))
    assert "only for its owner" in await story(bot, await lin.says("hi", chat=group, mention_bot=True))
    assert "has not let its sender in" in await story(bot, await lin.says("hi"))
    await mei.recalls(regretted := await mei.says("oops"))
    assert "the message was recalled" in await story(bot, regretted)
    for name, known in (("om_unknown", "no record of that message"), ("x" * 1000, "No stored message")):
        with pytest.raises(ToolError, match=known):
            await story(bot, name)
    with pytest.raises(ToolError, match="no record of anything from that chat"):
        await bot.call("why", chat_id="oc_unknown")


async def test_an_answer_that_is_late_and_one_that_is_refused(bot, feishu, clock, agent, mei):
    message = await mei.says("hello")
    (group,) = (await agent.watch(timeout=5))["messages"]
    feishu.faults.fail("send", code=99991400, status=429, retry_after=60)
    feishu.faults.fail("send", code=230013)
    await agent.reply(group, "Hi.")
    assert "has not gone out yet" in await story(bot, message)
    await clock.advance(minutes=2)
    assert_in_order(await story(bot, message), "was not delivered", "230013")


async def test_a_message_that_answers_nothing(bot, agent, clock, mei):
    sent = await agent.send(receive_id=mei.open_id, text="News.")
    assert "was delivered" in await story(bot, sent["message_id"])
    assert "was delivered" in await ask_why(clock, mei, reply_to=mei.chat.from_bot[0])


async def test_clicks(bot, agent, mei, lin, group):
    question = await mei.says("release", chat=group, mention_bot=True)
    await agent.call("feishu_im_send_confirm", title="Go?", reply_to=question.id)
    await lin.clicks(group.last_card, "Confirm")
    assert "for someone else" in await latest_story(bot)
    await mei.clicks(group.last_card, "Confirm")
    await agent.watch(timeout=5)
    assert_in_order(await latest_story(bot), "queued", "Handed to claude-code")


async def test_a_fire_and_who_may_ask_about_it(stopped_bot, clock, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    agent = await bot.attach()
    await lin.says("remind me")
    await agent.watch(timeout=5)
    await agent.call("feishu_schedule_create", label="tea", cron="1 8 * * *")
    (fire,) = (await agent.watch(timeout=120))["fired_schedules"]
    await agent.reply(fire, "Tea.")
    assert_in_order(await latest_story(bot), "queued", "Handed to", "Answered", "was delivered")
    assert "Answered by the agent" in await ask_why(clock, lin, reply_to=lin.chat.from_bot[-1])
    (fired,) = bot.rows("SELECT key FROM event WHERE type = 'schedule.fired'")
    told = await ask_why(clock, lin, fired["key"])
    assert "What became of" not in told


async def test_hosted_turns(hosted, model, mei):
    bot = (await hosted.start()).bot
    model.will(held := hold(), answer("Both."), fail(401))
    first = await mei.says("first")
    await held.reached.wait()
    assert_in_order(await story(bot, first), "Handed to assistant", "working on it")
    second, third = await mei.says("second"), await mei.says("third")
    assert "Waiting for the agent" in await story(bot, second)

    held.release()
    await hosted.ended(await hosted.card_for(third))
    for message in (first, second, third):
        assert_in_order(await story(bot, message), "The agent finished", "The answer was delivered")
    failed = await story(bot, await hosted.ask(mei, "fourth"))
    assert_in_order(failed, "The turn failed", "API key", "how the turn ended was delivered")
    assert "The answer was delivered" not in failed


async def test_in_chat_it_is_about_ones_last_message_or_the_one_replied_to(bot, agent, clock, mei):
    assert "no earlier message of yours" in await ask_why(clock, mei)
    first, second = await mei.says("one"), await mei.says("two")
    for _ in range(2):
        assert f"What became of {second.id}:\n4 Jan 08:00:01 (UTC+8) Received" in await ask_why(clock, mei)
    assert first.id in await ask_why(clock, mei, reply_to=first)


async def test_in_a_topic_it_is_about_ones_last_message_there(bot, clock, mei, lin, topics):
    root = await lin.says("Is it down?", chat=topics)
    assert root.id in await ask_why(clock, mei, reply_to=root, mention_bot=True)
    unheard = await mei.says("look into it", reply_to=root)
    await mei.says("another topic", chat=topics)
    assert_in_order(
        await ask_why(clock, mei, reply_to=root, mention_bot=True), unheard.id, "must be mentioned"
    )


async def test_who_may_ask(bot, clock, mei, lin, group):
    hers, his = await mei.says("a", chat=group), await lin.says("b", chat=group)
    assert "Only the owner" in await ask_why(clock, lin, reply_to=hers, mention_bot=True)
    assert "must be mentioned" in await ask_why(clock, lin, reply_to=his, mention_bot=True)
    assert "must be mentioned" in await ask_why(clock, mei, reply_to=his, mention_bot=True)
    await lin.says("let me in")
    assert "has not let its sender in" in await ask_why(clock, lin)
    assert (await bot.request("POST", "/api/why", token=bot.home.agent_token(), json={})).status == 403


@pytest.mark.logs_errors
async def test_only_the_owner_sees_why_a_message_was_set_aside(stopped_bot, monkeypatch, clock, mei, lin):
    def broken(*_):
        raise RuntimeError("a private detail")

    await stopped_bot.start(allow_users=[lin.open_id])
    monkeypatch.setattr("handlers.chat.intake.text_for_agent", broken)
    await mei.says("hello")
    await lin.says("hello")
    assert "handling it failed: RuntimeError: a private detail" in await ask_why(clock, mei)
    assert "handling it failed: the owner can see the cause" in await ask_why(clock, lin)


async def test_in_chinese(stopped_bot, clock, mei):
    bot = await stopped_bot.start(lang="zh")
    message = await mei.says("你好")
    for told in (await story(bot, message), await ask_why(clock, mei)):
        assert_in_order(told, "已收到", "排队等待 Agent", "已送达", "没有 Agent 在线")
