"""Asking why by a message's words, its sender and its date."""

import pytest

from tests.support.agent import ToolError
from tests.support.console import Console
from tests.support.idle import idle
from tests.support.stories import ask_why, assert_in_order


async def found(bot, **search):
    await idle()
    try:
        return [story["key"] for story in (await bot.call("why", limit=100, **search))["stories"]]
    except ToolError as error:
        assert "No stored message" in str(error) and "never reached" not in str(error)
        return []


@pytest.fixture
async def bot(stopped_bot, lin):
    return await stopped_bot.start(allow_users=[lin.open_id])


async def test_what_was_typed_stays_text(bot, clock, mei):
    texts = [
        "Why is the Build red?",
        "订单服务为什么挂了？",
        "100% done",
        "a_b 'quoted' \"twice\"",
        r"C:\temp\new",
        "Élan 🙂",
        "'); DROP TABLE event; --",
        "first line\nsecond line",
    ]
    ids = []
    for text in texts:
        await clock.advance(seconds=1)
        ids.append((await mei.says(text)).id)
    for text, message_id in zip(texts, ids, strict=True):
        assert await found(bot, message_id=text) == await found(bot, words=text) == [message_id], text
    for words, numbers in {
        "RED build": [0],
        "服务 挂了?": [1],
        "订挂": [],
        "%": [2],
        "_": [3],
        "\\": [4],
        "élan": [5],
        "🙂": [5],
        "line": [7],
        "message_id": [],  # Every payload holds that.
        "b%d": [],
        "\x00": [],
    }.items():
        assert await found(bot, words=words) == [ids[number] for number in numbers], words


async def test_by_sender_and_by_the_date_in_the_bots_zone(bot, clock, mei, lin):
    await clock.jump(hours=15, minutes=59)
    monday = await mei.says("deploy it")
    await clock.advance(minutes=2)
    hers, his = await mei.says("deploy it again"), await lin.says("deploy mine")
    assert await found(bot, words="deploy") == [monday.id, hers.id, his.id]
    assert await found(bot, sender="LIN") == await found(bot, sender=lin.open_id) == [his.id]
    for day in ("2027-01-04", "1-4", "yesterday", "昨天", "1月4日"):
        assert await found(bot, words="deploy", date=day) == [monday.id], day
    assert await found(bot, sender=mei.name, date="today") == [hers.id]
    assert await found(bot, date="2026-01-04") == []
    for day in ("soon", "2027-02-30", "0001-01-01"):
        with pytest.raises(ToolError, match="is not a date"):
            await bot.call("why", date=day)
    with pytest.raises(ToolError, match="knows nobody by the name 'Zed'"):
        await bot.call("why", sender="Zed")
    newest = await bot.call("why", words="deploy", limit=1)
    assert (newest["stories"][0]["text"], newest["has_more"]) == ("deploy mine", True)


async def test_a_search_that_stops_early_says_so_and_can_go_on(bot, clock, mei, monkeypatch):
    for name, value in (("EVENTS_PER_QUERY", 2), ("MAX_EVENTS_SCANNED", 4), ("CANDIDATES_PER_QUERY", 2)):
        monkeypatch.setattr(f"handlers.admin.why.search.{name}", value)
    wanted = []
    for text in ["needle"] * 3 + ["hay"] * 5:
        await clock.advance(seconds=1)
        wanted += [(await mei.says(text)).id] * (text == "needle")
    with pytest.raises(ToolError, match="Older ones were not searched"):
        await bot.call("why", words="needle")
    page = await bot.call("event_list", words="needle")
    assert (page["events"], page["searched_since"]) == ([], "2027-01-04T08:00:05+08:00")
    page = await bot.call("event_list", words="needle", cursor=page["next_cursor"])
    assert ([event["key"] for event in page["events"]], page["next_cursor"]) == (wanted[::-1], None)


async def test_in_a_chat_each_searches_only_what_they_may_see(bot, clock, mei, lin, group):
    private, his = await mei.says("salary review"), await lin.says("salary question")
    public = await mei.says("salary day is Friday", chat=group)
    await mei.recalls(await mei.says("salary of Sam: 100", chat=group))
    in_group = {"chat": group, "mention_bot": True}

    told = await ask_why(clock, mei, "salary")
    assert_in_order(told, "Several messages match", "(recalled)", public.id, his.id, private.id)
    assert f"What became of {his.id}" in await ask_why(clock, mei, "salary from:lin date:today")
    assert f"What became of {private.id}" in await ask_why(clock, mei, "review SALARY")
    assert f"What became of {his.id}" in await ask_why(clock, mei, his.id)
    assert "is not a date" in await ask_why(clock, mei, "日期：明天")

    assert await found(bot, words="salary review") == [private.id]
    told = await ask_why(clock, mei, "salary", **in_group)
    assert public.id in told and not [one for one in ("Sam", private.id, his.id) if one in told]
    assert "no record of that in this chat" in await ask_why(clock, mei, private.id, **in_group)

    told = await ask_why(clock, lin, "salary")
    assert f"What became of {his.id}" in told and private.id not in told
    assert "Only your own messages" in await ask_why(clock, lin, "salary", **in_group)
    assert "no record of that in this chat" in await ask_why(clock, lin, private.id)
    for words in (public.id, "salary from:Mei"):
        assert "Only the owner can ask" in await ask_why(clock, lin, words, **in_group)


async def test_a_listed_message_cannot_mention_anyone(bot, clock, mei, group):
    for _ in range(2):
        await mei.says('<at user_id="all"></at> **deploy**', chat=group)
    assert "**deploy**" in await ask_why(clock, mei, "deploy", chat=group, mention_bot=True)
    assert not group.from_bot[-1].mentioned


async def test_ask_why_in_the_console(bot, mei, lin):
    one, _ = await mei.says("磁盘满了 <b>db-1</b>"), await lin.says("磁盘 is fine")
    async with Console(bot) as console:
        await console.sign_in()
        shown = await console.get("/activity/story", key="磁盘满了")
        assert shown.path.endswith(one.id) and "08:00:00 UTC+8" in shown.text
        shown = await console.get("/activity/story", key="磁盘")
        assert "<b>db-1</b>" in shown.text and "is fine" in shown.text and 'value="磁盘"' in shown.html
        assert (
            "db-1" not in (await console.get("/activity", words="磁盘", sender="Lin", date="2027-01-04")).text
        )
        assert "No stored message" in (await console.get("/activity/story", key="内存")).text
        shown = await console.get("/activity", words="磁盘", sender="Zed", lang="zh")
        assert "机器人不认识名为「Zed」的人" in shown.text and 'value="磁盘"' in shown.html
