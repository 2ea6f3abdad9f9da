"""kill -9, of the server and of the shim: nothing acknowledged is lost, and nothing is done twice."""

import asyncio
from collections import defaultdict

import pytest

from tests.support.process import eventually, texts_in


def by_chat(groups):
    texts = defaultdict(list)
    for group in groups:
        texts[group["chat_id"]] += group["texts"]
    return texts


@pytest.fixture
def people(larkwatch, feishu):
    larkwatch.environment["LARKWATCH_PRIVATE_CHATS"] = "everyone"
    return [feishu.person(f"P{number}") for number in range(40)]


async def write_200_and_answer_some(people, agent):
    """Returns what was written by chat, the groups of ten batches that were answered, and of one that was not."""

    async def write_five(person):
        return [await person.says(f"{person.name} #{number}") for number in range(5)]

    await agent.watch(timeout=0.001)
    written = await asyncio.gather(*map(write_five, people))
    assert sum(message.acknowledged for messages in written for message in messages) == 200
    groups = []
    for _ in range(10):
        groups += (await agent.watch())["messages"]
        await agent.call("feishu_im_send", reply_to=groups[-1]["reply_to"], text="Done.")
    unanswered = (await agent.watch())["messages"]
    texts = {messages[0].chat.id: [message.text for message in messages] for messages in written}
    return texts, groups, unanswered


async def all_200(agent, groups):
    while sum(len(group["texts"]) for group in groups) < 200:
        groups = groups + (await agent.watch())["messages"]
    assert (await agent.watch(timeout=0.001))["timed_out"]
    return by_chat(groups)


def count_replies(people):
    return sum(person.unread().count("Done.") for person in people)


@pytest.mark.parametrize("mode", ["legacy", pytest.param("auto", marks=pytest.mark.heavy)])
async def test_200_messages_reach_a_new_http_client(larkwatch, people, mode):
    larkwatch.environment["LARKWATCH_BATCH_MS"] = "200"
    if mode == "auto":
        larkwatch.use_webhook()
    await larkwatch.serve()
    async with larkwatch.agent("http", mode) as agent:
        written, answered, _ = await write_200_and_answer_some(people, agent)
        await larkwatch.crash()

    await larkwatch.serve()
    async with larkwatch.agent("http", mode) as agent:
        assert await all_200(agent, answered) == written
    assert count_replies(people) == 10


@pytest.mark.heavy
async def test_200_messages_reach_a_shim_that_lives_on(larkwatch, people):
    await larkwatch.serve(LARKWATCH_BATCH_MS="200")
    async with larkwatch.agent("stdio") as agent:
        written, answered, unanswered = await write_200_and_answer_some(people, agent)
        await larkwatch.crash()
        await larkwatch.serve()
        # Its cursor tells the new server that the last batch arrived.
        assert await all_200(agent, answered + unanswered) == written
    assert count_replies(people) == 10


@pytest.mark.heavy
async def test_shim_rides_out_crashes_mid_watch_and_mid_send(larkwatch, feishu, mei):
    async with larkwatch.agent("stdio") as agent:
        await larkwatch.reachable()
        await agent.watch(timeout=0.001)
        await mei.says("before")
        assert texts_in(await agent.watch()) == ["before"]

        watching = asyncio.create_task(agent.watch())
        await agent.call("feishu_schedule_list")
        await larkwatch.crash()
        await larkwatch.reachable()
        question = await mei.says("after")
        assert texts_in(await watching) == ["after"]

        # Feishu takes the reply, and the server dies without having heard so.
        feishu.faults.hang("send", after_applying=True)
        sending = asyncio.create_task(agent.call("feishu_im_send", reply_to=question.id, text="Once."))
        await eventually(lambda: mei.chat.from_bot)
        await larkwatch.crash()
        feishu.faults.clear()
        assert (await sending)["message_id"] == mei.chat.from_bot[0].id

        await agent.call("feishu_im_send", receive_id=mei.chat.id, text="Next.")
        assert mei.unread() == ["Once.", "Next."]
        assert (await agent.watch(timeout=0.001))["timed_out"]


@pytest.mark.heavy
async def test_batch_that_the_client_did_not_get_comes_again(larkwatch, mei):
    await larkwatch.serve()
    doomed, heir = await asyncio.gather(larkwatch.shim(), larkwatch.shim())
    await mei.says("are you there?")
    assert texts_in(await doomed.call("feishu_im_watch")) == ["are you there?"]

    doomed.process.kill()
    watch = heir.begin("feishu_im_watch")
    (group,) = (await heir.result_of(watch))["messages"]
    assert (group["texts"], group["redelivered"]) == (["are you there?"], True)

    heir.cancel(watch)
    assert texts_in(await heir.call("feishu_im_watch")) == ["are you there?"]
    assert (await heir.call("feishu_im_watch", timeout=0.001))["timed_out"]
