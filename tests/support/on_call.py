"""A bot that is on watch in a group, with an app that posts alerts there."""

import json

from handlers.access.group_changes import PAUSE
from storage.fields import to_microseconds
from tests.support.idle import idle


class OnCall:
    def __init__(self, hosted, group, monitor, bystander):
        self.hosted, self.bot, self.group = hosted, hosted.bot, group
        self.monitor, self.bystander = monitor, bystander
        hosted.feishu.scopes.add("im:message.group_msg.include_bot:read")

    async def start(self, default="assistant", *, max_agents=4, **rules):
        self.enrol()
        await self.hosted.start(default, group_watch=rules, max_agents=max_agents)

    def enrol(self):
        """In the database: the cards that do that have tests of their own."""
        now = to_microseconds(self.hosted.clock.now())
        self.bot.rows(
            "INSERT INTO chat_group (id, name, settings, version, collaboration, polling, watched_since,"
            " read_until, last_activity_at, next_poll_at) VALUES (?, ?, '{}', 1, FALSE, '{}', ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            *(self.group.id, self.group.name, now, now, now, now),
        )

    def set_watch(self, **settings):
        self.bot.rows("UPDATE chat_group SET settings = ?", json.dumps({"watch": settings}))

    def pause(self, *, over=False):
        now = self.hosted.clock.now().isoformat()
        pause = {"since": now, "until": now if over else None}
        self.bot.rows(
            "INSERT INTO fact VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            PAUSE,
            json.dumps(pause),
        )

    async def why(self, message):
        (story,) = (await self.bot.call("why", message_id=message.id))["stories"]
        return "\n".join(step["text"] for step in story["steps"])

    async def alert(self, text, *, by=None, pause=1, **options):
        await self.hosted.clock.advance(seconds=pause)
        message = await (by or self.monitor).says(text, chat=self.group, **options)
        await idle()
        return message

    def in_topic(self, root):
        return [message.text for message in self.group.from_bot if message.root_id == root.id]
