"""A text that did not arrive is listed, retried and dismissed as one, and a send in doubt is looked for."""

import asyncio
import re
from contextlib import suppress
from importlib import import_module

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.process.lock import ServerLock
from bot.server import Server
from bot.wiring import open_services
from core.config.settings import Settings
from feishu.error_codes import RATE_LIMITED
from sessions.mailbox.store import Mailbox
from storage.models import Delivery
from tests.support.agent import ToolError
from tests.support.console import Console
from tests.support.idle import idle
from tests.support.model import answer, hold
from tests.support.schedules import runs, schedule

NOT_IN_THE_CHAT = 230002
ROWS = [f"row{number:03}" for number in range(700)]
LONG = "\n\n".join(f"{row} {'x' * 90}" for row in ROWS)
"""Three cards' worth."""
WITH_A_LEAK = LONG.replace("row350 ", "row350 bo@example.com ")


@pytest.fixture(autouse=True)
def unpaced(feishu):
    feishu.quirks.rate_limits = False


@pytest.fixture
def command(stopped_bot, home):
    async def command(*words, exit_code=0):
        lock = ServerLock(home, detached=False)
        lock.announce(stopped_bot.url)
        try:
            result = await asyncio.to_thread(CliRunner().invoke, app, words, env={"LARKWATCH_LANG": "en"})
        finally:
            lock.release()
        assert result.exit_code == exit_code, result.output
        await stopped_bot.clock.advance(seconds=5)
        return result.stdout

    return command


async def listed(bot, **filters):
    return (await bot.call("delivery_list", **filters))["deliveries"]


async def refused(bot, chat, *texts):
    for text in texts:
        bot.feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
        with pytest.raises(ToolError):
            await bot.call("feishu_im_send", receive_id=chat.id, text=text)


def rows_in(chat):
    return re.findall(r"row\d+", "".join(message.text for message in chat.from_bot))


async def fail_a_long_text(hosted, group, mei, origin):
    """To the group, which refuses all of it. Afterwards it takes messages again."""
    bot, faults = hosted.bot, hosted.feishu.faults
    if origin == "send":
        faults.fail("send", code=NOT_IN_THE_CHAT, times=3)
        with suppress(ToolError):
            await bot.call("feishu_im_send", receive_id=group.id, markdown=LONG)
    elif origin == "report":
        hosted.model.will(answer(LONG))
        await schedule(bot, "in 1m", deliver_to=[group.id])
        faults.fail("send", code=NOT_IN_THE_CHAT, times=None)
        await hosted.clock.advance(minutes=1)
    else:
        hosted.model.will(answer(LONG))
        faults.fail("send", code=NOT_IN_THE_CHAT, times=None)
        await mei.says("everything, please", chat=group, mention_bot=True)
    await hosted.clock.advance(seconds=30)
    faults.clear()
    return [one for one in await listed(bot) if one["chat_id"] == group.id]


@pytest.mark.parametrize("origin", ["send", "report", "turn"])
async def test_a_long_text_is_listed_and_retried_as_one(hosted, large_chunks, group, mei, command, origin):
    bot = (await hosted.start()).bot
    (text,) = await fail_a_long_text(hosted, group, mei, origin)
    assert (text["parts_in_words"], "row000" in text["text"]) == ("3 parts. Not delivered: 1–3.", True)
    assert (await command("status")).count("3 parts. Not delivered: 1–3.") == 1
    told = [one["count"] for one in (await bot.call("notice_list"))["notices"]]
    assert told == ([] if origin == "send" else [1])

    last = bot.rows("SELECT uid FROM delivery WHERE part_number = 3")[0]["uid"]
    assert "Of its 3 parts, 3 will be sent" in await command("retry", last)
    assert rows_in(group) == ROWS
    assert not any("earlier message" in message.text for message in group.from_bot)
    assert [one for one in await listed(bot) if one["chat_id"] == group.id] == []


@pytest.mark.parametrize("origin", ["send", "report", "turn"])
async def test_parts_stored_in_format_1_are_joined(hosted, large_chunks, group, mei, origin):
    bot = (await hosted.start()).bot
    await refused(bot, group, "before")
    await fail_a_long_text(hosted, group, mei, origin)
    await refused(bot, group, "after", "and after")
    query = "SELECT uid, part_of, part_number, part_count FROM delivery ORDER BY id"
    joined = bot.rows(query)

    async def as_at_the_upgrade(tx):
        await tx.update(Delivery.all(), part_of=None, part_number=1, part_count=1)
        await import_module("storage.migrations.0002_rights").join_parts(None, None)

    await bot.stop()
    parts = Settings(**bot.settings), bot.home, bot.clock
    async with open_services(*parts, Server(*parts)) as services:
        await services.database.write(as_at_the_upgrade)
    assert bot.rows(query) == joined and sum(row["part_count"] == 3 for row in joined) == 3


async def test_a_part_from_the_middle_comes_alone_and_says_where_it_belongs(bot, feishu, clock, group):
    feishu.quirks.leak_filter = True
    with pytest.raises(ToolError, match="Part 2 of 3"):
        await bot.call("feishu_im_send", receive_id=group.id, markdown=WITH_A_LEAK)
    await clock.advance(minutes=70)
    (text,) = await listed(bot)
    assert text["parts_in_words"] == "3 parts. Arrived: 1, 3. Not delivered: 2."
    await bot.call("retry", id=text["delivery_id"])
    await clock.advance(seconds=5)
    feishu.quirks.leak_filter = False
    await bot.call("retry", id=text["delivery_id"])
    await clock.advance(seconds=5)
    assert sorted(rows_in(group)) == ROWS
    assert group.from_bot[2].text.count("(Part 2 of 3 of an earlier message)") == 1


@pytest.mark.parametrize("how", ["from the top", "named backwards", "the conversation", "the console"])
async def test_several_messages_of_a_conversation_keep_their_order(bot, clock, group, topics, command, how):
    await refused(bot, group, "one", "two")
    await refused(bot, topics, "elsewhere")
    await refused(bot, group, "three")
    ids = [one["delivery_id"] for one in await listed(bot) if one["chat_id"] == group.id]
    if how == "from the top":
        for name in ids:
            await command("retry", name)
    elif how == "named backwards":
        await command("retry", *reversed(ids))
    elif how == "the conversation":
        assert "3 messages" in await command("retry", ids[1], "--conversation")
    else:
        async with Console(bot) as console:
            await console.sign_in()
            assert (await console.get("/activity/undelivered")).text.count("Send all again") == 1
            await console.post("/activity/retry", id=ids[0], whole_conversation="true")
        await clock.advance(seconds=5)
    assert (group.unread(), topics.unread()) == (["one", "two", "three"], [])


async def test_a_retry_says_when_it_overtakes_and_a_bad_id_changes_nothing(bot, group):
    await refused(bot, group, "one", "two")
    one, two = [one["delivery_id"] for one in await listed(bot)]
    for operation in ("retry", "dismiss"):
        with pytest.raises(ToolError, match="no delivery or event 'dl_typo'"):
            await bot.call(operation, id=one, more_ids=["dl_typo"])
    assert "earlier message" in (await bot.call("retry", id=two))["note"]
    await idle()
    for operation in ("retry", "dismiss"):
        with pytest.raises(ToolError, match=f"{two}: .* Nothing was changed"):
            await bot.call(operation, id=one, more_ids=[two])
    assert [(one["text"], one["state"]) for one in await listed(bot)] == [("one", "failed")]


async def test_a_dismissed_answer_asks_for_nothing_and_keeps_its_words(
    hosted, large_chunks, group, mei, command
):
    bot = (await hosted.start()).bot
    (text,) = await fail_a_long_text(hosted, group, mei, "turn")
    (its_notice,) = [one for one in await listed(bot) if one != text]
    assert await bot.call("notice_count") == {"unread": 1}
    for _ in range(2):
        assert "Dismissed: 2" in await command("dismiss", text["delivery_id"], its_notice["delivery_id"])
    counts = (await bot.call("status"))["undelivered"]
    assert (counts["failed"], counts["latest"], await listed(bot)) == (0, [], [])
    assert (await bot.call("notice_count"), rows_in(group)) == ({"unread": 0}, [])

    (kept,) = (await bot.call("event_show", key=text["delivery_id"]))["undelivered"]
    assert (kept["state"], kept["parts_in_words"]) == ("dismissed", "3 parts. Not delivered: 1–3.")
    assert re.findall(r"row\d+", kept["undelivered_text"]) == ROWS
    assert len(await listed(bot, dismissed=True)) == 2
    await command("retry", text["delivery_id"])
    assert rows_in(group) == ROWS


async def test_a_dismissed_report_is_not_called_sent(bot, feishu, clock, group):
    made = await schedule(bot, "in 1m", "Stand-up", schedule_type="message", deliver_to=[group.id])
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    await clock.advance(minutes=2)
    await bot.call("dismiss", id=(await listed(bot))[0]["delivery_id"])
    assert [one["state"] for one in (await runs(bot, made))[0]["delivery"]] == ["failed"]


async def test_a_dismissed_message_keeps_its_doubt(bot, feishu, clock, group):
    feishu.faults.disconnect("send", after_applying=True)
    await refused(bot, group, "once")
    (message,) = await listed(bot)
    await bot.call("dismiss", id=message["delivery_id"], whole_conversation=True)
    await clock.advance(minutes=70)
    with pytest.raises(ToolError, match="may already have arrived"):
        await bot.call("retry", id=message["delivery_id"])


async def test_the_updates_of_a_dismissed_card_go_with_it(bot, feishu, clock, group, mei):
    feishu.faults.fail("send", code=RATE_LIMITED, status=429, retry_after=30)
    card = await bot.call("feishu_im_send_progress", title="Work", steps=["a", "b"], receive_id=group.id)
    await bot.call("feishu_im_patch_progress", message_id=card["message_id"], current_step=1)
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    await clock.advance(seconds=40)
    assert [notice.title for notice in mei.chat.from_bot] == ["A message was not delivered"]
    await bot.call("dismiss", id=card["message_id"])
    assert await listed(bot) == []


@pytest.mark.logs_errors
async def test_an_event_that_was_set_aside_can_be_dismissed(bot, mei, monkeypatch):
    async def broken(*_, **__):
        raise RuntimeError("the handler broke")

    monkeypatch.setattr(Mailbox, "post", broken)
    await mei.says("hello")
    (event,) = (await bot.call("event_list", outcome="failed"))["events"]
    async with Console(bot) as console:
        await console.sign_in()
        assert "/activity/dismiss" in (await console.get("/activity/story", key=event["key"])).html
        await console.post("/activity/dismiss", id=event["key"])
    assert (await bot.call("status"))["backlog"]["set_aside"] == 0
    (stored,) = bot.rows("SELECT outcome, payload FROM event WHERE key = ?", event["key"])
    assert stored["outcome"] == "dismissed" and mei.chat.id in stored["payload"]
    await bot.call("retry", id=event["key"])
    await idle()
    assert (await bot.call("status"))["backlog"]["set_aside"] == 1


@pytest.mark.parametrize("applied", [True, False], ids=["arrived", "lost"])
@pytest.mark.parametrize("place", ["chat", "reply", "topic"])
@pytest.mark.parametrize("body", ["text", "markdown"])
async def test_a_send_in_doubt_for_hours_is_looked_for_and_arrives_once(
    bot, feishu, clock, mei, topics, applied, place, body
):
    chat = topics if place == "topic" else mei.chat
    asked = await mei.says("hello", **({"chat": topics, "mention_bot": True} if place == "topic" else {}))
    where = {"receive_id": chat.id} if place == "chat" else {"reply_to": asked.id}
    await bot.call("feishu_im_send", **where, **{body: "the same words"})
    feishu.faults.hang("send", after_applying=applied)
    queued = await bot.call("feishu_im_send", **where, **{body: "the same words"})
    await bot.kill()
    await clock.jump(hours=2)
    await bot.start()
    await clock.advance(seconds=5)
    _, second = [message for message in chat.from_bot if message.text == "the same words"]
    found = bot.rows("SELECT state, message_id FROM delivery WHERE uid = ?", queued["delivery_id"])
    assert found == [{"state": "sent", "message_id": second.id}]


@pytest.mark.parametrize(("can_read", "state"), [(True, "sent"), (False, "uncertain")])
async def test_a_clock_set_back_while_we_were_down_doubles_nothing(
    bot, feishu, clock, group, can_read, state
):
    group.bot_may_read_history = can_read
    feishu.faults.hang("send", after_applying=True)
    queued = await bot.call("feishu_im_send", receive_id=group.id, text="once")
    await bot.kill()
    await clock.jump(hours=2)
    await clock.step_back(minutes=110 if can_read else 180)
    await bot.start()
    await clock.advance(seconds=5)
    assert group.unread() == ["once"]
    assert bot.rows("SELECT state FROM delivery WHERE uid = ?", queued["delivery_id"]) == [{"state": state}]


async def test_history_that_fails_for_now_decides_nothing(bot, feishu, clock, group):
    feishu.faults.hang("send")
    await bot.call("feishu_im_send", receive_id=group.id, text="once")
    await bot.kill()
    await clock.jump(hours=2)
    feishu.faults.fail("history", status=502, times=None)
    await bot.start()
    await clock.advance(minutes=5)
    assert ([one["state"] for one in await listed(bot)], group.unread()) == (["queued"], [])
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert group.unread() == ["once"]


async def test_an_answer_says_why_it_comes_beside_its_card(hosted, feishu, model, clock, mei):
    await hosted.start()
    model.will(slow := hold("Half", then=" and whole."))
    card = await hosted.begin(mei, "go")
    feishu.faults.fail("card_replace", code=230031, times=None)
    slow.release()
    await clock.advance(seconds=10)
    ending = mei.chat.from_bot[-1]
    assert ending is not card and "change the card above" in ending.text and "Half and whole." in ending.text


async def test_the_same_words_from_a_message_that_was_pruned_prove_nothing(bot, feishu, clock, group):
    await bot.call("feishu_im_send", receive_id=group.id, text="Pay the rent")
    await bot.stop()
    await clock.jump(days=31)
    await bot.start()
    await bot.call("prune", remove=True)
    feishu.faults.hang("send")
    queued = await bot.call("feishu_im_send", receive_id=group.id, text="Pay the rent")
    await bot.kill()
    await bot.start()
    await clock.advance(seconds=5)
    _, second = group.from_bot
    found = bot.rows("SELECT state, message_id FROM delivery WHERE uid = ?", queued["delivery_id"])
    assert found == [{"state": "sent", "message_id": second.id}]
