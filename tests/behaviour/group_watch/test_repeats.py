"""Repeats, recoveries and digests."""

import json

import pytest

from handlers.access.group_changes import PAUSE
from tests.support.alert_formats.notification import card, div
from tests.support.idle import idle
from tests.support.model import fail

EVENTS_FROM_APPS = "im:message.group_msg.include_bot:read"


def disk(host="db-03", severity="warning", percent=91, minute=0, status="FIRING"):
    return (
        f"[{status}] DiskFull\nseverity: {severity}\nhost: {host}\n"
        f"value: {percent}%\ntime: 2027-01-04 08:{minute:02}:00"
    )


async def test_twenty_repeats_are_one_investigation_with_a_visible_count(on_call, model, clock):
    await on_call.start(dedup=True)
    alerts = [await on_call.alert(disk(percent=70 + number, minute=number)) for number in range(20)]
    await clock.advance(seconds=30)
    (count,) = [m for m in on_call.group.from_bot if "has come" in (m.title or "")]
    assert (count.title, count.thread_id) == ("This alert has come 20 times", alerts[0].thread_id)
    assert count.patches == 1
    assert len(model.requests) == 1
    (story,) = (await on_call.bot.call("why", message_id=alerts[-1].id))["stories"]
    assert story["steps"][1]["text"] == f"Counted as a repeat of {alerts[0].id}."


async def test_a_new_host_a_higher_severity_another_app_and_a_new_window_are_new_work(
    on_call, feishu, model, clock
):
    await on_call.start(dedup=True, dedup_window_seconds=600)
    await on_call.alert(disk())
    await on_call.alert(disk(severity="critical"))
    await on_call.alert(disk(), by=feishu.other_app("Backup"))
    await on_call.alert(disk(host="db-04"))
    assert len(model.requests) == 4
    await clock.advance(seconds=590)
    await on_call.alert(disk(host="db-04"))
    assert len(model.requests) == 4
    await clock.advance(seconds=10)
    await on_call.alert(disk(host="db-04"))
    assert len(model.requests) == 5


async def test_nothing_is_merged_by_default_or_for_people(on_call, model, lin):
    await on_call.start()
    for _ in range(2):
        await on_call.alert(disk())
    await on_call.bot.stop()
    await on_call.start(dedup=True)
    for _ in range(2):
        await on_call.alert(disk(), by=lin)
    assert len(model.requests) == 4


async def test_a_recovery_is_linked_to_its_alert_and_ends_it(on_call, model):
    await on_call.start(dedup=True)
    first = await on_call.alert(disk())
    recovery = await on_call.alert(disk(status="RESOLVED", percent=40, minute=5))
    assert on_call.in_topic(first)[-1].startswith("Recovered")
    assert "This ends the alert of 4 Jan 08:00" in on_call.in_topic(recovery)[0]
    await on_call.alert(disk(minute=9))
    await on_call.alert(disk(host="web-1", status="RESOLVED"))
    assert len(model.requests) == 3


async def test_alerts_found_over_an_hour_late_are_one_digest_to_pick_from(on_call, feishu, model, clock, mei):
    await on_call.start(dedup=True)
    await on_call.bot.stop()
    feishu.scopes.discard(EVENTS_FROM_APPS)
    alerts = [await on_call.alert(disk(host=f"db-{number}"), pause=0) for number in [*range(10), 9]]
    await clock.advance(minutes=61)
    await on_call.bot.start()
    await clock.advance(seconds=6)

    (digest,) = on_call.group.from_bot
    assert digest.title == "Alerts that were not looked into: 10"
    assert "2 times" in digest.text and model.requests == []
    assert (await on_call.bystander.clicks(digest, "Investigate 1")).toast_type == "error"
    await mei.clicks(digest, "Older")
    await clock.advance(seconds=1)
    seen = digest.card
    await mei.clicks(digest, "Investigate 10")
    await on_call.hosted.ended(await on_call.hosted.card_for(alerts[0]))
    await mei.clicks(digest, "Investigate 10", seen=seen)
    await clock.advance(seconds=1)
    assert len(model.requests) == 1 and "db-0" in model.requests[0].prompt
    assert "Investigate 10" not in digest.buttons


async def test_a_pause_holds_alerts_and_its_end_brings_one_digest(on_call, model, clock):
    await on_call.start()
    pause = {"since": clock.now().isoformat()}
    on_call.bot.rows("INSERT INTO fact VALUES (?, ?)", PAUSE, json.dumps(pause))
    for number in range(3):
        await on_call.alert(f"db-{number} is down")
    await clock.advance(minutes=1)
    assert on_call.group.from_bot == []

    await on_call.bot.stop()
    on_call.bot.rows(
        "UPDATE fact SET value = ? WHERE key = ?",
        json.dumps(pause | {"until": clock.now().isoformat()}),
        PAUSE,
    )
    await on_call.bot.start()
    await clock.advance(seconds=6)
    assert [card.title for card in on_call.group.from_bot] == ["Alerts that were not looked into: 3"]
    await on_call.alert("db-9 is down")
    assert len(model.requests) == 1


async def digest_of(on_call, *texts, by=None):
    """The alerts of a pause, and the digest that follows it."""
    on_call.pause()
    alerts = [await on_call.alert(text, by=by) for text in texts]
    on_call.pause(over=True)
    await on_call.bot.restart()
    await on_call.hosted.clock.advance(seconds=6)
    return alerts, on_call.group.last_card


async def test_a_fresh_repeat_of_a_held_alert_is_looked_into(on_call, model):
    await on_call.start(dedup=True)
    (held, _), _ = await digest_of(on_call, disk(), disk(minute=1))
    assert "only if the owner or a responder picks it" in await on_call.why(held)
    for minute in (2, 3):
        await on_call.alert(disk(minute=minute))
    assert len(model.requests) == 1


async def test_a_repeat_of_an_alert_whose_investigation_failed_is_new_work(on_call, model):
    await on_call.start(dedup=True)
    model.will(fail(401))
    for minute in range(3):
        await on_call.alert(disk(minute=minute))
    assert on_call.hosted.turns() == ["failed", "succeeded"]


async def test_an_app_is_the_same_in_history_and_in_events(on_call, feishu, model, clock):
    await on_call.start(dedup=True)
    feishu.scopes.discard(EVENTS_FROM_APPS)
    await on_call.alert(disk())
    await clock.advance(seconds=20)
    feishu.scopes.add(EVENTS_FROM_APPS)
    later = [await on_call.alert(disk(minute=1)), await on_call.alert(disk(status="RESOLVED"))]
    reasons = [(await on_call.bot.decision_on(message))[1] for message in later]
    assert reasons == ["alert_repeats", "alert_recovered"]
    assert len(model.requests) == len(feishu.calls_to("get_message")) == 1


async def test_a_digest_follows_recalls_the_queue_and_the_end_of_the_watch(on_call, menu, clock, mei, lin):
    await on_call.start(default="watch", session_limit=1)
    questions, digest = await digest_of(on_call, "one?", "two?", "three?", "four?", by=lin)
    for label in ("Investigate 1", "Investigate 2"):
        await mei.clicks(digest, label)
        await clock.advance(seconds=1)
    await lin.recalls(questions[0])
    await clock.advance(seconds=6)
    assert "waiting for a place" in digest.text and "recalled" in digest.text
    assert (digest.title, digest.buttons) == ("Alerts that were not looked into: 1", ["Investigate 3"])

    await menu.press(await menu.send("/watch off", on_call.group), "Stop watching")
    await idle()
    await clock.advance(seconds=6)
    assert (digest.text.count("the watch has ended"), digest.buttons) == (2, [])


async def reason_for(on_call, message):
    return (await on_call.bot.decision_on(message))[1]


async def test_a_repeats_own_topic_leads_to_the_first(on_call):
    await on_call.start(dedup=True)
    first, repeat = await on_call.alert(disk()), await on_call.alert(disk(minute=1))
    (lead,) = [message for message in on_call.group.from_bot if message.root_id == repeat.id]
    assert "This repeats the alert of 4 Jan 08:00" in lead.text and lead.buttons == ["Open its topic"]
    assert f"open_thread_id={first.thread_id}" in str(lead.card)


async def test_in_review_mode_not_even_a_count_appears_before_approval(on_call, model, clock, mei):
    await on_call.start(dedup=True, review=True, session_limit=1)
    first = await on_call.alert(disk())
    for text in (disk(minute=1), disk(minute=2), disk(status="RESOLVED")):
        await on_call.alert(text)
    await clock.advance(seconds=31)
    assert on_call.group.from_bot == [] and len(model.requests) == 1
    await mei.clicks(mei.last_card, "Publish")
    await clock.advance(seconds=1)
    assert "It came 3 times" in on_call.in_topic(first)[-1]


@pytest.mark.parametrize(
    "between",
    [
        "another severity",
        "a group that holds it",
        "a green card in the same words",
        "another icon",
        "a picture",
        "the app's reply",
        "a person's word",
        "a webhook bot's word",
        "the watch off",
        "a pause",
        "a message that was set aside",
    ],
)
async def test_what_may_have_been_a_recovery_ends_the_merging(on_call, feishu, menu, clock, lin, between):
    await on_call.start(default="watch", dedup=True)
    group, monitor = on_call.group, on_call.monitor

    async def fire(colour="red", icon="🔴"):
        await clock.advance(seconds=20)
        return await monitor.sends(
            *card(f"{icon} DiskFull", colour, div("severity: warning", "host: db-03")), chat=group
        )

    first = await fire()
    assert await reason_for(on_call, await fire()) == "alert_repeats"
    match between:
        case "another severity":
            await on_call.alert(disk(severity="critical"))
        case "a group that holds it":
            await on_call.alert("[FIRING:2] DiskFull\nhost: db-03\nhost: db-04")
        case "a green card in the same words":
            await fire(colour="green")
        case "another icon":
            await fire(icon="🔵")
        case "a picture":
            await monitor.sends_image(b"\x89PNG", chat=group)
        case "the app's reply":
            await monitor.says("👍", reply_to=first)
        case "a person's word":
            await on_call.alert("cleaned up db-03", by=lin)
        case "a webhook bot's word":
            feishu.quirks.webhook_bot_events = True
            await on_call.alert("db-03 vuelve a funcionar", by=feishu.other_app("Hook", webhook=True))
        case "the watch off":
            await menu.press(await menu.send("/watch off", group), "Stop watching")
            await menu.enrol(group)
        case "a pause":
            on_call.pause(over=True)
        case "a message that was set aside":
            other = await on_call.alert(disk(host="db-04"))
            on_call.bot.rows("UPDATE event SET outcome = 'failed' WHERE key = ?", other.id)
    assert await reason_for(on_call, await fire()) == "queued"
    assert await reason_for(on_call, await fire()) == "alert_repeats"


async def test_talk_of_other_things_does_not_end_the_merging(on_call, lin):
    await on_call.start(default="watch", dedup=True)
    await on_call.alert(disk())
    for words in ("lunch at noon?", "I am restarting web-7"):
        await on_call.alert(words, by=lin)
    assert await reason_for(on_call, await on_call.alert(disk(minute=1))) == "alert_repeats"


async def test_an_outage_that_overtook_the_last_recovery_is_looked_into_after_all(
    on_call, feishu, model, clock
):
    await on_call.start(dedup=True)
    await on_call.alert(disk())
    feishu.faults.delay_event(5)
    await on_call.alert(disk(status="RESOLVED"), wait=False)
    again = await on_call.alert(disk(minute=3))
    assert len(model.requests) == 1
    await clock.advance(seconds=5)
    await on_call.hosted.ended(await on_call.hosted.card_for(again))
    assert len(model.requests) == 2


async def test_an_alert_that_is_found_after_its_recovery_takes_no_repeats(on_call, feishu, clock):
    await on_call.start(default="watch", dedup=True)
    feishu.faults.delay_event(5)
    await on_call.alert(disk(), wait=False)
    await on_call.alert(disk(status="RESOLVED"))
    await clock.advance(seconds=5)
    assert await reason_for(on_call, await on_call.alert(disk(minute=3))) == "queued"


async def test_a_second_copy_of_a_recovery_is_not_investigated_and_ends_no_later_outage(on_call, model):
    await on_call.start(dedup=True)
    began = "\nstarted: 2027-01-04 07:5{}:00"
    first = await on_call.alert(disk() + began.format(1))
    await on_call.alert(recovery := disk(status="RESOLVED") + began.format(1))
    await on_call.alert(disk() + began.format(9))
    assert f"Another copy of the recovery of {first.id}." in await on_call.why(await on_call.alert(recovery))
    for _ in range(2):
        await on_call.alert(disk(host="web-1", status="RESOLVED"))
    assert len(model.requests) == 3


async def test_in_review_mode_a_digest_shows_a_count_only_after_approval(on_call, clock, mei):
    await on_call.start(dedup=True, review=True)
    _, digest = await digest_of(on_call, disk(), disk(minute=1), disk(status="RESOLVED"))
    await mei.clicks(digest, "Investigate 1")
    await clock.advance(seconds=6)
    assert "2 times" not in digest.text and "recovered" not in digest.text.lower()
    await mei.clicks(mei.last_card, "Publish")
    await clock.advance(seconds=6)
    assert "2 times" in digest.text and "recovered" in digest.text.lower()
