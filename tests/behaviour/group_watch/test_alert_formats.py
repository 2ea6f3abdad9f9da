"""One story of outages, told in each real sender's format. These are the figures in docs/group-watch.md."""

from dataclasses import replace
from itertools import count

import pytest

from tests.support.alert_formats import held_out, tuning
from tests.support.alert_formats.notification import Notification, text
from tests.support.idle import idle

UNANNOUNCED = "unannounced: after a recovery that was never posted"
REPEATS = {"repeat: at once", "repeat: among others", "repeat: of the other rule"}
WITHOUT_A_START = (
    "nightingale_text nightingale_card nightingale_in_english sentry_plugin sentry_relay sentry_text"
)
"""These do not say when the outage began, so its next firing has a repeat's very words."""
SENT_ONCE = "jenkins uptime_kuma"
"""These repeat nothing by default, so a second message is taken for news."""
MISSES = {name: {UNANNOUNCED} for name in WITHOUT_A_START.split()} | dict.fromkeys(
    ["grafana_through_prometheusalert", *SENT_ONCE.split()], REPEATS
)
"""By format, the steps that are not judged right."""


class Story:
    def __init__(self, on_call, form):
        self.on_call, self.form, self.clock = on_call, form, on_call.hosted.clock
        self.serials, self.steps = count(5501, 61), {}

    async def send(self, message):
        sent = await self.on_call.monitor.sends(*message, chat=self.on_call.group)
        await idle()
        (event,) = self.on_call.bot.rows("SELECT reason, detail FROM event WHERE key = ?", sent.id)
        return sent.id, event["reason"], event["detail"]

    async def fires(self, step, rule, host):
        """A new outage, which must be investigated."""
        await self.clock.advance(seconds=90)
        serial, now = next(self.serials), self.clock.now()
        told = Notification(rule, host, serial, serial, now, now)
        message_id, reason, _ = await self.send(self.form(told))
        self.steps[step] = reason == "queued"
        return told, {message_id}

    async def again(self, step, outage, *, ok=False):
        """A repeat or a recovery, which must lead to a message of the same outage."""
        await self.clock.advance(seconds=90)
        told, message_ids = outage
        if message := self.form(replace(told, serial=next(self.serials), now=self.clock.now(), ok=ok)):
            message_id, reason, detail = await self.send(message)
            assert reason == "queued" or detail in message_ids, f"{step} was merged with another outage"
            assert ok or not reason.startswith("alert_recover"), f"{step} was taken for a recovery"
            self.steps[step] = reason != "queued" and (
                not step.startswith("recovery") or reason == "alert_recovered"
            )
            message_ids.add(message_id)
        return message


@pytest.mark.parametrize("form", [*tuning.FORMATS, *held_out.FORMATS], ids=lambda form: form.__name__)
async def test_a_story_of_outages(on_call, form):
    await on_call.start(default="watch", dedup=True)
    story = Story(on_call, form)
    first = await story.fires("new: first", "DiskFull", "db-01")
    await story.again("repeat: at once", first)
    second = await story.fires("new: another host", "DiskFull", "db-02")
    third = await story.fires("new: another rule", "QueueStuck", "db-01")
    await story.again("repeat: among others", second)
    await story.again("repeat: of the other rule", third)
    if await story.again("recovery: first", first, ok=True):
        await story.again("copy of a recovery", first, ok=True)
        await story.fires("new: after its recovery", "DiskFull", "db-01")
        await story.again("recovery: another host", second, ok=True)

    await story.fires("new: third host", "DiskFull", "db-03")
    await story.send(text("db-03 va bien de nouveau"))
    await story.fires("new: after a recovery in unknown words", "DiskFull", "db-03")
    await on_call.bot.restart()
    await story.fires("new: after a gap", "DiskFull", "db-03")
    await story.fires(UNANNOUNCED, "DiskFull", "db-03")

    assert {step for step, is_right in story.steps.items() if not is_right} == MISSES.get(
        form.__name__, set()
    )
