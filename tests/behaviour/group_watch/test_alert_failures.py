"""An investigation that goes wrong reads as failed everywhere, and its owner hears of it once."""

from tests.support.console import Console
from tests.support.model import answer, fail, hold
from tests.support.stories import check

FAILED = "An alert's investigation failed"


def notices(person):
    return [message for message in person.chat.from_bot if message.title == FAILED]


async def test_a_storm_of_failures_is_one_notice_and_the_pages_show_each(on_call, model, clock, mei):
    await on_call.start(dedup=True)
    model.will(*[fail(401)] * 5, answer("Found it."))
    alerts = [await on_call.alert(f"[FIRING] Disk is full on db-{number}") for number in range(5)]
    await on_call.hosted.eventually(lambda: on_call.hosted.turns() == ["failed"] * 5)
    await on_call.alert("[RESOLVED] Disk is full on db-4")
    await clock.advance(seconds=5)
    (notice,) = notices(mei)
    assert "5 times" in notice.text and "On call: " in notice.text and "API key" in notice.text
    await check(on_call.bot, alerts[4], "failed", "The turn failed", "had recovered")
    await on_call.alert("/menu", by=mei, mention_bot=True)
    assert "failed in the last 24 hours: 5" in on_call.group.last_card.text

    async with Console(on_call.bot) as console:
        await console.sign_in()
        assert "5 failed in 24 h" in (await console.get("/groups")).text
        assert (await console.get("/sessions")).text.count("Last turn failed") == 5
        shown = await console.get(f"/groups/{on_call.group.id}")
        assert shown.html.count('"badge bad">Failed<') == 5 and "Failed Recovered" in shown.text

        await mei.clicks(next(one for one in on_call.group.from_bot if "Retry" in one.buttons), "Retry")
        await on_call.hosted.eventually(lambda: on_call.hosted.turns()[5:] == ["succeeded"])
        await clock.advance(seconds=5)
        shown = await console.get(f"/groups/{on_call.group.id}")
        assert "4 failed in 24 h" in shown.text and "Answered" in shown.text


async def test_a_digest_follows_a_failure_and_its_retry(on_call, model, clock, mei):
    await on_call.start()
    model.will(fail(401), answer("Found it."))
    on_call.pause()
    alert = await on_call.alert("db-1 is down")
    await check(on_call.bot, alert, "held", "picks it from the digest")
    await on_call.bot.stop()
    on_call.bot.rows("DELETE FROM fact WHERE value LIKE '%since%until%'")
    await on_call.hosted.start()
    await clock.advance(seconds=10)
    (digest,) = on_call.group.from_bot
    await mei.clicks(digest, "Investigate 1")
    await clock.advance(seconds=10)
    assert "its investigation failed" in digest.text
    await check(on_call.bot, alert, "failed", "picked from the digest", "Handed", "The turn failed")

    await mei.clicks(on_call.group.last_card, "Retry")
    await clock.advance(seconds=10)
    assert "failed" not in digest.text


async def test_a_restart_is_a_failure_and_a_stop_is_not(on_call, model, clock, mei):
    await on_call.start()
    model.will(hold(), hold())
    stopped = await on_call.alert("db-1 is down")
    await mei.clicks(on_call.group.last_card, "Stop")
    await on_call.hosted.eventually(lambda: on_call.hosted.turns() == ["cancelled"])
    await check(on_call.bot, stopped, "stopped")
    assert notices(mei) == []

    cut_off = await on_call.alert("db-2 is down")
    await on_call.bot.stop()
    await on_call.hosted.start()
    await clock.advance(seconds=5)
    await check(on_call.bot, cut_off, "interrupted")
    assert "larkwatch stopped" in notices(mei)[0].text


async def test_under_review(on_call, model, clock, mei):
    await on_call.start(review=True)
    model.will(fail(401), answer("Restart it."), answer("Ignore it."))
    await check(on_call.bot, await on_call.alert("db-1 is down"), "failed")
    (notice,) = mei.chat.from_bot
    assert notice.title == FAILED and "Retry" not in notice.text
    for button, state, words in (
        ("Publish", "answered", "published by"),
        ("Discard", "discarded", "discarded by"),
    ):
        alert = await on_call.alert(f"{button} is down")
        await check(on_call.bot, alert, "held", "waits for the owner")
        await clock.advance(seconds=1)
        await mei.clicks(mei.chat.last_card, button)
        await check(on_call.bot, alert, state, words, *["Our message"] * (button == "Publish"))


async def test_an_attached_agent_that_is_away_or_says_nothing_has_not_answered(on_call, clock):
    await on_call.start(default="watch")
    alert = await on_call.alert("db-1 is down")

    async def result():
        return (await on_call.bot.call("group_show", chat_id=on_call.group.id))["incidents"][0]["result"]

    assert await result() == "waiting"
    agent = await on_call.bot.attach()
    await agent.watch(cursor=(await agent.watch())["cursor"])
    assert await result() == "no_reply"
    await check(on_call.bot, alert, "no_reply", "without replying")
