"""The commands that enrol a group or open it to its members, and their cards."""

import pytest

from handlers.admin.features import MENU
from handlers.base.commands import parse_command
from sandbox import scopes
from tests.support.agent import texts


def is_watched(bot):
    return bool(bot.rows("SELECT 1 FROM chat_group WHERE watched_since IS NOT NULL"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("开启群值守", ("/watch", "on")),
        (" 关闭 群值守。", ("/watch", "off")),
        ("开启协作模式！", ("/collab", "on")),
        ("／ｃｏｌｌａｂ off", ("/collab", "off")),
        ("/AMUX", ("/menu", "")),
        ("怎么开启群值守", None),
        ("开启群值守 是什么意思", None),
    ],
)
def test_aliases(text, expected):
    found = parse_command(text, MENU.commands)
    assert (found and (found[0].name, found[1])) == expected


async def test_a_group_is_watched_from_its_confirmation_until_that_of_its_end(
    bot, agent, clock, menu, lin, topics
):
    card = await menu.send("开启群值守", topics)
    for words in ("Group: Ops", "Expert: watch", "runs on your machine", "calls a month", "include_bot:read"):
        assert words in card.text
    await lin.says("before", chat=topics)
    await clock.advance(seconds=1)
    await menu.press(card, "Start watching")
    assert (card.title, card.buttons) == ("Group watch is on", [])
    await lin.says("during", chat=topics)
    assert texts(await agent.watch()) == ["during"]
    assert "already watched" in (await menu.send("/watch ON", topics)).text

    await menu.press(await menu.send("关闭群值守", topics), "Stop watching")
    assert await bot.decision_on(await lin.says("after", chat=topics)) == ("ignored", "not_mentioned")
    assert "not watched" in (await menu.send("/watch off", topics)).text


async def test_only_the_owner_counts_even_where_members_may_start_work(bot, agent, menu, lin, topics):
    card = await menu.send("开启协作模式", topics)
    assert "Only the bot's owner" in (await menu.press(card, "Let them", by=lin)).toast
    assert "Only the bot's owner" in (await menu.send("开启群值守", topics, by=lin)).text
    await menu.press(card, "Let them")
    for command in ("开启群值守", "/watch", "关闭协作模式"):
        assert "Only the bot's owner" in (await menu.send(command, topics, by=lin)).text
    await menu.send("have a look", topics, by=lin)
    assert texts(await agent.watch()) == ["have a look"]

    assert "Collaboration is off" in (await menu.send("关闭协作模式", topics)).text
    asked = await lin.says("and this", chat=topics, mention_bot=True)
    assert await bot.decision_on(asked) == ("refused", "group_is_owner_only")


@pytest.mark.parametrize(
    ("granted", "withheld", "words"),
    [
        ([], [], "Grant the scope"),
        ([scopes.GROUP_MESSAGES_BY_ANYONE], [], "has the scope for other apps' messages"),
        ([scopes.GROUP_MESSAGES_BY_ANYONE], [scopes.APP_INFO], "instantly if the app has the scope"),
    ],
)
async def test_the_card_asks_only_for_a_scope_that_is_missing(
    bot, feishu, menu, topics, granted, withheld, words
):
    feishu.scopes.update(granted)
    feishu.scopes.difference_update(withheld)
    text = (await menu.send("/watch on", topics)).text
    assert words in text
    assert ("Grant the scope" in text) == (not granted)


async def test_closing_a_closed_group_claims_to_stop_nothing(bot, menu, topics):
    assert (await menu.send("/collab off", topics)).text == "Collaboration is off already."


async def test_help_and_misplaced_commands(bot, menu, topics):
    assert "开启群值守 / 关闭群值守" in (await menu.send("/help", topics)).text
    in_private = (await menu.send("/help")).text
    assert "/amux" in in_private
    assert "/watch" not in in_private
    assert "for a group" in (await menu.send("开启群值守")).text
    assert (await menu.send("/watch please", topics)).text == "Send /watch on or /watch off."
    assert bot.rows("SELECT * FROM mail") == []


async def test_the_card_in_the_group_shows_no_local_path(hosted, menu, mei, topics, tmp_path):
    await hosted.start(assistant={"workspace": str(tmp_path), "allow": [f"ls {tmp_path}"]})
    for command in ("/watch on", "/collab on", "/menu"):
        assert "assistant (scripted · small)" in (await menu.send(command, topics)).text
    assert not any(str(tmp_path) in str(message.card) for message in topics.from_bot)
    assert str(tmp_path) in mei.last_card.text


async def test_feishu_is_asked_afresh_about_topic_mode(bot, feishu, menu, group):
    assert "new message from an app" in (await menu.send("/watch on", group)).text
    group.topics = True  # With no event.
    assert "new topic from a person or an app" in (await menu.send("/watch on", group)).text


async def test_a_continuous_group_is_refused_with_a_fix_that_works(stopped_bot, menu, topics):
    bot = await stopped_bot.start(group_conversation="continuous")
    assert "“One for each topic” in Chat settings" in (await menu.send("/watch on", topics)).text
    await menu.press(await menu.edit(topics, "Chat settings"), "Save", {"Conversation": "One for each topic"})
    await menu.enrol(topics)
    assert is_watched(bot)


@pytest.mark.parametrize("scope", [scopes.GROUP_MESSAGES_BY_PEOPLE, scopes.CHAT])
async def test_a_missing_scope_is_named_and_unknown_scopes_are_no_obstacle(bot, feishu, menu, topics, scope):
    feishu.scopes -= {scope}
    assert f"lacks {scope}" in (await menu.send("/watch on", topics)).text
    feishu.scopes = scopes.DEFAULT - {scopes.APP_INFO}
    await menu.enrol(topics)
    assert is_watched(bot)


async def test_feishu_not_answering_is_not_taken_for_an_answer(bot, feishu, clock, menu, topics):
    await menu.send("/menu", topics)
    feishu.faults.hang("get_chat")
    await menu.send("/watch on", topics)
    await clock.advance(seconds=5)
    assert "Please try again" in topics.from_bot[-1].text


async def test_an_old_view_of_an_answered_card_changes_nothing(bot, menu, topics):
    card = await menu.send("/watch on", topics)
    seen = card.card
    await menu.press(card, "Start watching")
    await menu.press(await menu.send("/watch off", topics), "Stop watching")
    assert "already answered" in (await menu.press(card, "Start watching", seen=seen)).toast
    cancelled = await menu.send("/watch on", topics)
    seen = cancelled.card
    await menu.press(cancelled, "Cancel")
    await menu.press(cancelled, "Start watching", seen=seen)
    assert (cancelled.title, is_watched(bot)) == ("Cancelled", False)


@pytest.mark.parametrize("what", ["an hour", "a later command", "another expert", "no topics"])
async def test_a_card_that_no_longer_holds_changes_nothing(hosted, feishu, clock, menu, topics, what):
    await hosted.start()
    card = await menu.send("/watch on", topics)
    seen = card.card
    if what == "an hour":
        await clock.advance(hours=1)
    elif what == "a later command":
        await menu.send("/watch off", topics)
        assert card.buttons == []
    elif what == "another expert":
        await menu.press(await menu.open("Assistant settings"), "Save", {"Default expert": "coder"})
    else:
        await feishu.switch_mode(topics, topics=False)
        await clock.advance(seconds=1)
    assert "out of date" in (await menu.press(card, "Start watching", seen=seen)).toast
    assert not is_watched(hosted.bot)


async def test_two_open_cards_do_not_outdate_each_other(bot, menu, topics):
    watch, collab = await menu.send("/watch on", topics), await menu.send("/collab on", topics)
    await bot.restart()
    await menu.press(collab, "Let them")
    await menu.press(watch, "Start watching")
    assert (watch.title, collab.title) == ("Group watch is on", "Collaboration is on")
