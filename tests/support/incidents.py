"""An Alertmanager that reports to a group, and the cards that it causes there."""

from tests.support.monitors import Sender, alert, group_of

RUNBOOK = "https://wiki.example.com/runbooks/errors"


def firing(host, since, *, summary="7% fail", ended_at=None, **labels):
    one = alert(host, since=since and since.isoformat(), **{"severity": "warning"} | labels)
    notes = {"summary": summary, "runbook_url": RUNBOOK}
    return one | {"annotations": notes, "generatorURL": "", "endsAt": ended_at and ended_at.isoformat()}


def recovered(host, since, **fields):
    return firing(host, since, **fields) | {"status": "resolved"}


class Monitor:
    def __init__(self, sender, group):
        self.sender, self.bot, self.group = sender, sender.bot, group

    @classmethod
    async def add(cls, bot, group, name="prod"):
        return cls(await Sender.add(bot, group, name), group)

    async def reports(self, *alerts, title="Errors", omitted=0, then_seconds=6):
        """Returns the event's key, once a pooled edit has had its time."""
        named = [one | {"labels": one["labels"] | {"alertname": title}} for one in alerts]
        (key,) = await self.sender.post(group_of(*named, truncatedAlerts=omitted))
        await self.bot.clock.advance(seconds=then_seconds)
        return key

    async def reason_for(self, *alerts, **fields):
        return (await self.bot.decision_on(await self.reports(*alerts, **fields)))[1]

    @property
    def cards(self):
        return [message for message in self.group.from_bot if not message.root_id]

    def thread(self, card):
        return [message for message in self.group.from_bot if message.root_id == card.id]
