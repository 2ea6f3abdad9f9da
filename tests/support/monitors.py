"""A monitor that posts to the bot, and the bodies that it posts."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.idle import idle

FIXTURES = Path(__file__).parents[1] / "fixtures" / "monitors"


def bodies(sender):
    """The sender's fixtures, by name."""
    return json.loads((FIXTURES / f"{sender}.json").read_text(encoding="utf-8"))


def alert(host="web-1", *, firing=True, since="2027-01-04T00:00:00Z", name="HighErrorRate", **labels):
    """One alert of an Alertmanager post."""
    return {
        "status": "firing" if firing else "resolved",
        "labels": {"alertname": name, "instance": host, "severity": "critical"} | labels,
        "annotations": {"summary": f"Requests fail on {host}", "runbook_url": "https://wiki.example.com/5xx"},
        "startsAt": since,
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.example.com/graph",
        "fingerprint": f"{name}/{host}",
    }


def group_of(*alerts, **fields):
    """An Alertmanager post, grouped by the first alert's name."""
    return {
        "version": "4",
        "status": "firing" if any(one["status"] == "firing" for one in alerts) else "resolved",
        "groupKey": f'{{}}:{{alertname="{alerts[0]["labels"]["alertname"]}"}}',
        "truncatedAlerts": 0,
        "alerts": list(alerts),
    } | fields


class Sender:
    """`sender = await Sender.add(bot, group)`, and then `await sender.post(group_of(alert()))`."""

    def __init__(self, bot, record):
        self.bot, self.record = bot, record

    @classmethod
    async def add(cls, bot, group, name="prometheus"):
        return cls(bot, await bot.call("monitor_add", name=name, chat_id=group.id))

    async def request(self, to="url", **options):
        """Returns the status and the answer, once the bot is idle."""
        response = await self.bot.request("POST", urlsplit(self.record[to]).path, **options)
        await idle()
        return response.status, await response.json()

    async def post(self, body):
        """Returns the keys of the post's events."""
        status, answer = await self.request(json=body)
        assert status == 200, answer
        return answer["events"]

    async def as_custom_bot(self, body):
        return await self.request("custom_bot_url", json=body)
