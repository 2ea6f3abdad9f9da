"""In a topic that the bot works in, its starter needs no mention."""

import pytest


@pytest.mark.parametrize("kind", ["topics", "group"])
async def test_only_the_starters_own_words_need_no_mention(hosted, model, clock, mei, lin, request, kind):
    chat, bot = request.getfixturevalue(kind), (await hosted.start()).bot
    here = {"chat": chat, "reply_to": await hosted.ask(mei, "hello", chat=chat, mention_bot=True)}
    elsewhere = await mei.says("lunch?", chat=chat)
    for person, where, reason in [
        (mei, here | {"mentions": [lin]}, "for_someone_else"),
        (mei, here | {"mention_all": True}, "for_someone_else"),
        (lin, here, "not_the_starter"),
        (mei, {"chat": chat, "reply_to": elsewhere}, "not_mentioned"),
        (mei, {"chat": chat}, "not_mentioned"),
    ]:
        await clock.advance(seconds=1)
        assert await bot.decision_on(await person.says("have a look", **where)) == ("ignored", reason)
    assert "whoever started" in await hosted.command(lin, "/why", mention_bot=True, **here)

    await hosted.ask(mei, "and now this", **here)
    assert "and now this" in model.requests[-1].prompt and "have a look" not in str(model.requests[-1].body)
    assert "Expert: assistant" in await hosted.command(mei, "/status", **here)
    assert len(await hosted.states()) == 1


async def test_it_holds_in_a_watched_group_but_not_under_an_alert(hosted, on_call, model, mei):
    await on_call.start(sender_types=["app", "user"])
    group, alert = on_call.group, await on_call.alert("Disk full", by=mei)
    await hosted.until(lambda: on_call.in_topic(alert))
    aside = await on_call.alert("I am on it", by=mei, reply_to=alert)
    assert await hosted.bot.decision_on(aside) == ("ignored", "not_a_new_topic")
    card = await hosted.ask(mei, "hello", chat=group, mention_bot=True)
    await hosted.ask(mei, "and now this", chat=group, reply_to=card)
    assert "and now this" in model.requests[-1].prompt


async def test_a_starter_who_may_no_longer_ask_is_not_refused_at_each_message(
    hosted, clock, mei, lin, topics
):
    bot = (await hosted.start()).bot
    await mei.says("/collab on", chat=topics, mention_bot=True)
    await mei.clicks(card := topics.from_bot[-1], card.buttons[0])
    here = {"chat": topics, "reply_to": await hosted.ask(lin, "hello", chat=topics, mention_bot=True)}
    await hosted.ask(lin, "more", **here)
    await hosted.command(mei, "/collab off", chat=topics, mention_bot=True)
    await clock.advance(seconds=1)
    assert await bot.decision_on(await lin.says("more", **here)) == ("ignored", "starter_may_not_ask")


async def test_one_waits_behind_a_request_that_was_put_off(hosted, feishu, model, clock, mei, topics):
    await hosted.start()
    quoted = await mei.says("the plan", chat=topics)
    feishu.faults.fail("get_message", status=502, times=None)
    request = await mei.says("review this", chat=topics, mention_bot=True, reply_to=quoted)
    await clock.advance(seconds=2)
    await mei.says("and be brief", chat=topics, reply_to=request)
    feishu.faults.clear()
    await clock.advance(minutes=2)
    await hosted.eventually(lambda: any("and be brief" in one.prompt for one in model.requests))
    assert len(await hosted.states()) == 1


async def test_those_that_were_missed_are_read_back(hosted, clock, mei, lin, topics):
    bot = (await hosted.start()).bot
    card = await hosted.ask(mei, "hello", chat=topics, mention_bot=True)
    await clock.advance(minutes=30)
    await bot.stop()
    await clock.advance(minutes=5)
    root = await mei.says("another", chat=topics, mention_bot=True, wait=False)
    missed = [await mei.says("more", chat=topics, reply_to=one, wait=False) for one in (card, root)]
    aside = await lin.says("nice", chat=topics, reply_to=card, wait=False)
    await clock.advance(hours=8)
    await bot.start()
    await clock.advance(minutes=1)
    assert [await bot.decision_on(one) for one in missed] == [("accepted", "late_request")] * 2
    assert not bot.rows("SELECT 1 FROM event WHERE key = ?", aside.id)
