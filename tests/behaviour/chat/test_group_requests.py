"""A member of a group that is not open to members: what they are told, and how they get in."""

import pytest

ASK = "Ask the owner"


@pytest.fixture
def asks(menu, group):
    async def asks(person):
        card = await menu.send("have a look", group, by=person)
        await menu.press(card, ASK, by=person)
        return card

    return asks


@pytest.fixture
def sam(feishu):
    return feishu.person("Sam")


@pytest.fixture
def group(feishu, mei, lin, sam):
    return feishu.group("Team", members=[mei, lin, sam])


async def test_a_member_asks_and_the_owner_opens_the_group(bot, agent, menu, asks, mei, lin, sam, group):
    lins, sams = await asks(lin), await asks(sam)
    assert "private" not in str(lins.versions[0])
    await bot.restart()
    (request,) = mei.chat.from_bot
    assert (lins.title, sams.title) == ("Request sent", "Request sent")
    assert all(
        words in request.text for words in ("Lin", "Group: Team", "Any member", "runs on your machine")
    )

    assert (await menu.press(lins, "Open it", by=lin, seen=request.card)).toast_type == "error"
    await menu.press(request, "Open it")
    assert (request.title, request.buttons) == ("Opened to its members", [])
    assert {lins.title, sams.title} == {"The owner opened this group"}
    assert set(group.from_bot[-1].mentioned) == {lin.open_id, sam.open_id}
    await menu.send("have a look now", group, by=lin)
    accepted = bot.rows("SELECT sender_id FROM event WHERE outcome = 'accepted' ORDER BY id")
    assert [row["sender_id"] for row in accepted] == [lin.open_id, sam.open_id, lin.open_id]


async def test_a_refusal_keeps_the_group_closed_and_the_owner_undisturbed_for_a_day(
    bot, clock, menu, asks, mei, lin, sam, group
):
    card = await asks(lin)
    request = mei.last_card
    await menu.press(request, "Decline")
    await menu.press(request, "Open it", seen=request.versions[0])
    assert (card.title, (await asks(sam)).title) == ("Request declined", "Request declined")
    assert await bot.decision_on(await lin.says("so?", chat=group, mention_bot=True)) == (
        "refused",
        "group_is_owner_only",
    )
    assert mei.chat.from_bot == [request]
    await clock.advance(days=1)
    assert (await asks(lin)).title == "Request sent"
    assert len(mei.chat.from_bot) == 2


async def test_an_unanswered_request_is_put_again_a_day_later(bot, clock, menu, asks, mei, lin, sam):
    lins = await asks(lin)
    await clock.advance(days=1)
    await asks(sam)
    first, second = mei.chat.from_bot
    assert first.buttons == []
    await menu.press(second, "Open it")
    assert lins.title == "The owner opened this group"


async def test_the_command_answers_a_request_too(bot, menu, asks, mei, lin, group):
    card = await asks(lin)
    await menu.press(await menu.send("/collab on", group), "Let them")
    assert (card.title, mei.last_card.title) == ("The owner opened this group", "Opened to its members")


async def test_an_expert_that_changed_since_the_card_is_shown_again_first(hosted, menu, asks, mei, lin):
    await hosted.start()
    card = await asks(lin)
    await hosted.bot.stop()
    await hosted.start(assistant={"permissions": "policy-allow"})
    assert "has changed" in (await menu.press(mei.last_card, "Open it")).toast
    assert card.title == "Request sent"
    await menu.press(mei.last_card, "Open it")
    assert card.title == "The owner opened this group"


async def test_someone_who_was_denied_cannot_ask(bot, menu, mei, lin, sam, group):
    await menu.press(await menu.send("hello", by=sam), "Ask for access", by=sam)
    await menu.press(mei.last_card, "Deny")
    card = await menu.send("have a look", group, by=lin)
    assert (await menu.press(card, ASK, by=sam)).toast_type == "error"
    assert (card.buttons, len(mei.chat.from_bot)) == ([ASK], 1)


async def test_a_member_is_told_again_after_an_hour_and_in_each_group(bot, clock, menu, lin, group, topics):
    assert await menu.send("one", group, by=lin)
    await bot.restart()
    assert not await menu.send("two", group, by=lin)
    assert await menu.send("three", topics, by=lin)
    await clock.advance(hours=1)
    assert await menu.send("four", group, by=lin)


async def test_a_crowd_gets_ten_refusals_an_hour(bot, feishu, clock, menu, mei):
    crowd = [feishu.person(f"Member{number}") for number in range(12)]
    group = feishu.group("Everyone", members=[mei, *crowd])
    for person in crowd:
        await menu.send("hello", group, by=person)
    assert len(group.from_bot) == 10
    await clock.advance(hours=1)
    assert await menu.send("hello", group, by=crowd[-1])
