"""What a stranger wrote is answered once they are let in."""

import pytest

from tests.support.agent import texts
from tests.support.people import let_in


async def asks(person, *words):
    said = [await person.says(text) for text in words]
    await person.clicks(person.last_card, "Ask for access")
    return said


def waiting(bot):
    return [row["handle"] for row in bot.rows("SELECT handle FROM mail WHERE state = 'waiting' ORDER BY id")]


@pytest.mark.parametrize(
    "way", ["request", "picker", "group", "joining", "allow_users", "everyone", "reload", "admin"]
)
async def test_every_way_in_answers_it_once_and_in_order(bot, feishu, clock, menu, mei, lin, way):
    team = feishu.group("Team", members=[mei] if way == "joining" else [mei, lin])
    if way == "joining":
        await let_in(menu, groups=[team])
    first, recalled, _, second = await asks(lin, "first", "oops", "/new", "second")
    await lin.recalls(recalled)
    await clock.advance(hours=3)
    assert waiting(bot) == []
    match way:
        case "request":
            await mei.clicks(mei.last_card, "Allow")
        case "picker":
            await let_in(menu, people=[lin])
        case "group":
            await let_in(menu, groups=[team])
        case "joining":
            await feishu.add_member(team, lin)
        case "allow_users":
            await bot.restart(allow_users=[lin.open_id])
        case "everyone":
            await bot.restart(private_chats="everyone")
        case "reload":
            await bot.reload(allow_users=[lin.open_id])
        case "admin":
            await menu.press(await menu.open("Admins"), "Make them admins", {"New admins": ["Lin"]})
    await bot.restart()
    assert waiting(bot) == [first.id, second.id]
    assert sum("no need to send it again" in said for said in lin.unread()) == (way != "admin")
    assert not bot.rows("SELECT 1 FROM kept_message")


async def test_it_comes_before_the_message_that_showed_them_to_be_a_member(bot, feishu, clock, menu, lin):
    team = feishu.group("Team")
    await let_in(menu, groups=[team])
    first = await lin.says("first")
    team.members.append(lin)
    await clock.advance(minutes=1)
    second = await lin.says("second")
    await clock.advance(seconds=1)
    assert waiting(bot) == [first.id, second.id]


async def test_a_hosted_expert_answers_it(hosted, mei, lin):
    await hosted.start()
    (message,) = await asks(lin, "What is the time?")
    await hosted.clock.advance(hours=23)
    await mei.clicks(mei.last_card, "Allow assistant")
    await hosted.ended(await hosted.card_for(message))
    assert hosted.turns() == ["succeeded"] and "What is the time?" in hosted.model.requests[0].prompt


async def test_after_a_day_its_sender_chooses(bot, agent, clock, mei, lin):
    await asks(lin, "Restart the server")
    await clock.advance(hours=25)
    await mei.clicks(mei.last_card, "Allow")
    await clock.advance(seconds=1)
    assert (lin.last_card.title, waiting(bot)) == ("Should this still run?", [])
    await lin.clicks(lin.last_card, "Run")
    assert texts(await agent.watch()) == ["Restart the server"]


async def test_what_was_denied_never_runs(bot, menu, mei, lin):
    await asks(lin, "Restart the server")
    await mei.clicks(mei.last_card, "Deny")
    await lin.says("Please")
    await menu.press(await menu.open("People"), "Unblock")
    await let_in(menu, people=[lin])
    assert not bot.rows("SELECT 1 FROM mail")
    assert not any("I kept" in message.text for message in lin.chat.from_bot)


@pytest.mark.parametrize(("answer", "count"), [("Open it", 1), ("Decline", 0)])
async def test_opening_a_group_answers_those_who_were_refused_there(
    bot, menu, mei, lin, group, answer, count
):
    message = await lin.says("Help me", chat=group, mention_bot=True)
    await lin.clicks(group.last_card, "Ask the owner")
    await menu.press(mei.last_card, answer)
    if answer == "Decline":
        await menu.press(await menu.send("/collab on", group), "Let them")
    assert waiting(bot) == [message.id] * count


async def test_why_tells_that_it_was_kept(bot, clock, mei, lin):
    (message,) = await asks(lin, "Restart the server")
    await clock.advance(hours=25)
    await mei.clicks(mei.last_card, "Allow")
    await clock.advance(seconds=1)
    (story,) = (await bot.call("why", message_id=message.id))["stories"]
    told = "\n".join(step["text"] for step in story["steps"])
    assert "kept until its sender was let in" in told
    assert not any(wrong in told for wrong in ("set aside", "Put off", "we were away"))
