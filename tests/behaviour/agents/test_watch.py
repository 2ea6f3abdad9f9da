"""What a watch returns, and when."""

import pytest

from tests.support.agent import ToolError, texts
from tests.support.idle import idle


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_message_is_handed_over_and_answered(bot, mei, mode):
    agent = await bot.attach(mode=mode)
    watch = await agent.begin_watch()
    await mei.says("first")
    second = await mei.says("second")
    result = await bot.clock.run(watch)

    assert result["messages"] == [
        {
            "from": mei.open_id,
            "reply_to": second.id,
            "time": "08:00",
            "texts": ["first", "second"],
            "chat_id": mei.chat.id,
            "at": "2027-01-04T08:00:00+08:00",
            "role": "owner",
            "name": "Mei",
        }
    ]
    assert result.keys() == {"messages", "timed_out", "cursor", "reminder"}
    assert result["timed_out"] is False

    sent = await agent.reply(result["messages"][0], "Got both.")
    answer = mei.chat.from_bot[-1]
    assert sent == {"message_id": answer.id, "chat_id": mei.chat.id, "sent": True, "msg_type": "text"}
    assert (mei.unread(), answer.parent_id) == (["Got both."], second.id)


async def test_an_empty_watch_times_out_on_time(agent, clock):
    began = clock.now()
    result = await agent.watch(timeout=0.5)
    assert (result["timed_out"], result["messages"]) == (True, [])
    assert "card_callbacks" not in result
    assert (clock.now() - began).total_seconds() == 30


async def test_messages_wait_for_a_pause(agent, clock, mei):
    watch = await agent.begin_watch()
    await mei.says("one")
    await clock.advance(milliseconds=399)
    await mei.says("two")
    await clock.advance(milliseconds=399)
    assert not watch.done()
    await clock.advance(milliseconds=1)
    assert texts(watch.result()) == ["one", "two"]


async def test_someone_who_never_pauses_is_heard_after_five_seconds(agent, clock, mei):
    watch = await agent.begin_watch()
    for number in range(20):
        assert not watch.done()
        await mei.says(str(number))
        await clock.advance(milliseconds=250)
    assert len(texts(watch.result())) == 20


async def test_groups_follow_the_sender_within_a_chat_and_topic(stopped_bot, mei, lin, topics):
    agent = await (await stopped_bot.start(allow_users=[lin.open_id])).attach()
    await mei.says("a")
    await lin.says("b")
    await mei.says("c")
    disk = await mei.says("disk?", chat=topics, mention_bot=True)
    await mei.says("cpu?", chat=topics, mention_bot=True)
    await mei.says("on db-3", chat=topics, mention_bot=True, reply_to=disk)

    groups = [group for batch in await agent.batches() for group in batch["messages"]]
    assert sorted((group["role"], group["texts"]) for group in groups) == [
        ("member", ["b"]),
        ("owner", ["a", "c"]),
        ("owner", ["cpu?"]),
        ("owner", ["disk?", "on db-3"]),
    ]
    assert next(group for group in groups if "disk?" in group["texts"])["thread_id"] == disk.thread_id


async def test_an_ordinary_group_is_one_conversation(agent, mei, group):
    await mei.says("one", chat=group, mention_bot=True)
    await mei.says("two", chat=group, mention_bot=True)
    assert [found["texts"] for found in (await agent.watch())["messages"]] == [["one", "two"]]


async def test_a_topic_whose_first_event_lacks_its_thread_id_is_still_one_topic(agent, feishu, mei, topics):
    feishu.quirks.first_topic_event_lacks_thread_id = True
    root = await mei.says("one", chat=topics, mention_bot=True)
    await mei.says("another topic", chat=topics, mention_bot=True)
    await mei.says("two", chat=topics, mention_bot=True, reply_to=root)
    groups = (await agent.watch())["messages"]
    assert [group["texts"] for group in groups] == [["one", "two"], ["another topic"]]


async def test_a_watch_that_names_a_chat_gets_only_that_chat_and_gets_it_first(bot, mei, group):
    general, special = await bot.attach("general"), await bot.attach("special")
    everything = await general.begin_watch()
    await special.watch(chat_id=group.id)
    await mei.says("for the group", chat=group, mention_bot=True)
    await mei.says("in private")

    assert texts(await bot.clock.run(everything)) == ["in private"]
    assert texts(await special.watch(chat_id=group.id)) == ["for the group"]


async def test_a_claim_on_a_chat_lapses_when_its_client_stops_watching(bot, mei):
    general, special = await bot.attach("claude-code"), await bot.attach("special")
    await special.watch(chat_id=mei.chat.id)
    await mei.says("anyone?")
    assert texts(await general.watch(timeout=4)) == ["anyone?"]


async def test_a_new_watch_supersedes_the_old_one(agent, clock, mei):
    old = await agent.begin_watch()
    new = await agent.begin_watch()
    assert old.result()["timed_out"] is True
    await mei.says("hello")
    assert texts(await clock.run(new)) == ["hello"]


@pytest.mark.parametrize(
    ("client", "headers", "seconds"),
    [
        ("some-client", {}, 50),
        ("opencode", {}, 50),
        ("codex-mcp-client", {}, 280),
        ("gemini-cli-mcp-client", {}, 570),
        ("some-client", {"Larkwatch-Time-Limit": "900"}, 880),
    ],
)
async def test_six_hours_end_before_the_client_would_give_up(bot, clock, mei, client, headers, seconds):
    agent, began = await bot.attach(client, headers=headers), clock.now()
    assert (await agent.watch(timeout=360))["timed_out"] is True
    assert (clock.now() - began).total_seconds() == seconds
    await mei.says("still there?")
    assert texts(await agent.watch()) == ["still there?"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_progress_keeps_a_client_waiting_that_gives_up_after_a_silent_minute(bot, clock, mei, mode):
    heard = [clock.now()]

    async def on_progress(*_):
        heard.append(clock.now())

    agent = await bot.attach("opencode", mode=mode)
    watch = await agent.begin_watch(timeout=360, on_progress=on_progress)
    await clock.advance(minutes=5)
    assert not watch.done()
    assert len(heard) == 31
    await mei.says("at last")
    assert texts(await clock.run(watch)) == ["at last"]


async def test_nothing_is_leased_to_a_watch_that_slept_past_its_clients_limit(bot, clock, mei):
    agent = await bot.attach("codex-mcp-client")
    watch = await agent.begin_watch()
    await mei.says("before the lid closed")
    await clock.jump(minutes=20)
    assert watch.result()["timed_out"] is True
    (group,) = (await agent.watch())["messages"]
    assert (group["late"], group.get("redelivered")) == (True, None)


@pytest.mark.parametrize("count", [250, pytest.param(3000, marks=pytest.mark.slow)])
async def test_a_backlog_waits_for_an_agent_and_arrives_in_order(bot, mei, count):
    for number in range(count):
        await mei.says(str(number), wait=False)
    await idle()

    agent, received = await bot.attach(), []
    while batch := texts(await agent.watch()):
        assert len(batch) <= 100
        received += batch
    assert received == [str(number) for number in range(count)]
    assert len(mei.unread()) == 1


async def test_a_huge_message_arrives_whole_over_bounded_batches(agent, mei):
    await mei.says("x" * 100_000)
    pages = []
    while batch := texts(await agent.watch()):
        assert sum(map(len, batch)) <= 40_000
        pages += batch
    assert "".join(page.split("\n", 1)[1] for page in pages) == "x" * 100_000


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"timeout": 0}, "`timeout`"),
        ({"timeout": 361}, "`timeout`"),
        ({"timeout": "soon"}, "`timeout`"),
        ({"chat_id": "general"}, "`chat_id`"),
        ({"cursor": "made-up"}, "`cursor`"),
        ({"chatid": "oc_1"}, "`chatid` is not an argument of feishu_im_watch: the nearest is `chat_id`"),
    ],
)
async def test_a_bad_argument_is_named(agent, arguments, named):
    with pytest.raises(ToolError, match=named):
        await agent.call("feishu_im_watch", **arguments)


async def test_arguments_are_taken_as_models_send_them(agent):
    result = await agent.call("feishu_im_watch", timeout="0.05", chat_id=None, cursor="")
    assert result["timed_out"] is True
