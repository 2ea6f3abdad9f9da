"""Returning is not delivering: what settles a batch, and what brings it back."""

import asyncio

import pytest

from tests.support.agent import redelivered, texts

BOTH_MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


def told_to_wait(person):
    return sum("No agent is attached" in text for text in person.unread())


async def test_a_reply_settles_the_group_that_it_answers_and_no_other(bot, mei, group):
    first = await bot.attach("first", mode="legacy")
    await mei.says("one")
    await mei.says("two")
    await mei.says("in the group", chat=group, mention_bot=True)
    private = next(found for found in (await first.watch())["messages"] if found["chat_id"] == mei.chat.id)
    await first.reply(private, "Done.")
    await first.disconnect()

    again = await (await bot.attach("second")).watch()
    assert texts(again) == redelivered(again) == ["in the group"]


async def test_a_card_does_not_settle_what_it_replies_to(bot, mei):
    first = await bot.attach("first", mode="legacy")
    question = await mei.says("clean up")
    await first.watch()
    await first.call("feishu_im_send_confirm", reply_to=question.id, title="Sure?")
    await first.send(reply_to=question.id, card={"elements": [{"tag": "markdown", "content": "Looking"}]})
    await first.disconnect()
    assert redelivered(await (await bot.attach("second")).watch()) == ["clean up"]


async def test_a_reply_does_not_settle_what_arrived_since(agent, mei):
    await mei.says("one")
    (one,) = (await agent.watch())["messages"]
    two = await mei.says("two")
    await agent.reply(one, "Done.")
    await agent.send(reply_to=two.id, text="An agent that read the history answers early.")
    result = await agent.watch()
    assert (texts(result), redelivered(result)) == (["two"], [])


@BOTH_MODES
async def test_the_next_watch_settles_the_rest(bot, mei, mode):
    agent = await bot.attach(mode=mode)
    await mei.says("for your information")
    await agent.watch()
    assert (await agent.watch())["timed_out"]
    await bot.restart()
    assert (await (await bot.attach("another")).watch())["timed_out"]


@BOTH_MODES
async def test_a_cursor_settles_its_batch_even_after_a_kill(bot, mei, mode):
    await mei.says("for your information")
    cursor = (await (await bot.attach(mode=mode)).watch())["cursor"]
    await bot.kill()
    await bot.start()
    assert (await (await bot.attach(mode=mode)).watch(cursor=cursor))["timed_out"]


async def test_an_older_cursor_says_that_the_last_batch_never_arrived(agent, mei):
    await mei.says("one")
    cursor = (await agent.watch())["cursor"]
    await mei.says("two")
    await agent.watch(cursor=cursor)
    assert redelivered(await agent.watch(cursor=cursor)) == ["two"]


async def test_the_cursor_of_an_empty_watch_protects_the_first_batch_too(agent, mei):
    cursor = (await agent.watch())["cursor"]
    await mei.says("one")
    await agent.watch(cursor=cursor)
    again = await agent.watch(cursor=cursor)
    assert redelivered(again) == ["one"]
    assert (await agent.watch(cursor=again["cursor"]))["timed_out"]


@BOTH_MODES
async def test_a_cancelled_watch_leaves_its_messages_for_the_next(bot, clock, mei, mode):
    agent = await bot.attach(mode=mode)
    watch = await agent.begin_watch()
    await mei.says("just in time")
    await agent.cancel(watch)
    await clock.advance(seconds=1)
    result = await agent.watch()
    assert (texts(result), redelivered(result)) == (["just in time"], [])


@BOTH_MODES
async def test_a_watch_cancelled_as_its_batch_is_leased_loses_nothing(stopped_bot, mei, mode):
    """Without a session, a cancel that crosses the result leaves no trace, and only the cursor tells."""
    bot = await stopped_bot.start(batch_ms=0)
    agent = await bot.attach(mode=mode)
    result = await agent.watch()
    for turns in range(20):
        cursor = result["cursor"] if mode == "auto" else None
        watch = await agent.begin_watch(cursor=cursor)
        await mei.says(str(turns), wait=False)
        await bot.next_row_in("batch")
        for _ in range(turns):
            await asyncio.sleep(0)
        await agent.cancel(watch)
        result = await agent.watch(cursor=cursor) if watch.cancelled() else watch.result()
        assert texts(result) == [str(turns)]


@pytest.mark.parametrize(("client", "comes_again"), [("claude-code", ["hello"]), ("opencode", [])])
async def test_a_cancel_that_crosses_the_result_brings_the_batch_back(bot, mei, client, comes_again):
    """OpenCode cancels every call that has finished, which says nothing."""
    agent = await bot.attach(client, mode="legacy")
    await mei.says("hello")
    await agent.watch()
    await agent.cancel_finished_call()
    assert redelivered(await agent.watch()) == comes_again


async def test_a_shim_holds_its_batch_for_as_long_as_it_lives(bot, clock, mei):
    headers = {"Larkwatch-Shim": "one"}
    shim, other = await bot.attach(headers=headers), await bot.attach("other")
    async with bot.present(headers):
        await mei.says("a long job")
        await shim.watch()
        await clock.advance(minutes=45)
        assert (await other.watch())["timed_out"]
    assert redelivered(await other.watch()) == ["a long job"]


async def test_thirty_silent_minutes_end_a_lease_and_any_call_renews_it(bot, agent, clock, mei):
    other = await bot.attach("other")
    await mei.says("a long job")
    await agent.watch()
    await clock.advance(minutes=29)
    await agent.call("feishu_schedule_list")
    await clock.advance(minutes=29)
    assert (await other.watch())["timed_out"]

    await clock.advance(minutes=1)
    (again,) = (await other.watch())["messages"]
    assert (again["texts"], again["redelivered"], again["late"]) == (["a long job"], True, True)


@BOTH_MODES
@pytest.mark.parametrize("end", ["stop", "kill"])
async def test_after_a_restart_only_what_was_not_answered_comes_again(bot, mei, group, mode, end):
    agent = await bot.attach(mode=mode)
    answered = await mei.says("answered")
    await mei.says("unanswered", chat=group, mention_bot=True)
    await agent.watch()
    await agent.send(reply_to=answered.id, text="Done.")
    await mei.says("never collected")
    await getattr(bot, end)()
    await bot.start()

    result = await (await bot.attach(mode=mode)).watch()
    assert (texts(result), redelivered(result)) == (["unanswered", "never collected"], ["unanswered"])
    assert mei.unread().count("Done.") == 1


async def test_a_conversation_is_with_one_client_at_a_time(bot, agent, clock, mei, group):
    await mei.says("one")
    (one,) = (await agent.watch())["messages"]
    other = await bot.attach("other")
    await mei.says("two")
    await mei.says("elsewhere", chat=group, mention_bot=True)
    assert texts(await other.watch()) == ["elsewhere"]

    watch = await other.begin_watch()
    await clock.advance(seconds=10)
    assert not watch.done()
    await agent.reply(one, "Done.")
    assert texts(await clock.run(watch, within=1)) == ["two"]


async def test_two_waiting_clients_never_share_a_message(bot, clock, mei):
    watches = [await (await bot.attach(name)).begin_watch(timeout=0.1) for name in ("first", "second")]
    await mei.says("hello")
    await clock.advance(seconds=6)
    assert sorted(texts(watch.result()) for watch in watches) == [[], ["hello"]]


async def test_a_person_is_told_once_for_each_time_that_no_agent_is_attached(bot, mei):
    await mei.says("one")
    await mei.says("two")
    await bot.restart()
    await mei.says("three")
    assert told_to_wait(mei) == 1

    agent = await bot.attach(mode="legacy")
    await agent.reply((await agent.watch())["messages"][0], "Done.")
    await agent.disconnect()
    await mei.says("four")
    assert told_to_wait(mei) == 1


async def test_a_person_is_told_when_the_agent_that_seemed_attached_never_comes_back(agent, clock, mei):
    await mei.says("hello")
    await clock.advance(seconds=119)
    assert told_to_wait(mei) == 0
    await clock.advance(seconds=1)
    assert told_to_wait(mei) == 1


async def test_an_agent_that_is_visibly_at_work_counts_as_attached(agent, clock, mei):
    await mei.says("a long job")
    await agent.watch()
    for _ in range(2):
        await clock.advance(minutes=20)
        await agent.send(receive_id=mei.chat.id, text="Still at it.")
    await mei.says("one more thing")
    assert told_to_wait(mei) == 0


@pytest.mark.parametrize("comes_back", [True, False])
async def test_after_a_kill_a_client_has_time_to_come_back_before_anyone_is_told(bot, clock, mei, comes_back):
    agent = await bot.attach(mode="legacy")
    await agent.watch()
    await mei.says("hello")
    assert texts(await agent.watch(timeout=5)) == ["hello"]
    await bot.kill()
    await bot.start()
    await clock.advance(seconds=20)
    assert mei.unread() == []

    if comes_back:
        assert redelivered(await (await bot.attach(mode="legacy")).watch()) == ["hello"]
    await clock.advance(seconds=20)
    assert ["No agent is attached" in text for text in mei.unread()] == ([] if comes_back else [True])
