"""A bot with hosted experts."""

import asyncio
import json

from core.secret_store import digest_of
from tests.support import acp_agent
from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.model import call

MOVED = "↓ Continued below"
REAL_SECONDS = 30
"""A child process works in real time, which `idle` cannot see. This only bounds a test that has failed."""


def answers(card, message):
    """In a private chat, a card does not quote the message just above it."""
    everything = message.chat.messages
    is_just_below = message.chat.private and everything.index(card) == everything.index(message) + 1
    return card.replied_to is message if card.replied_to else is_just_below


class Hosted:
    """Starts the bot with two experts: `assistant` on the scripted model, and `coder` on the ACP test agent."""

    def __init__(self, bot, model):
        self.bot, self.model, self.feishu, self.clock = bot, model, bot.feishu, bot.clock

    async def start(self, default="assistant", *, assistant=None, coder=None, flags=(), **settings):
        runtimes = {
            "scripted": {"kind": "model", "base_url": self.model.url},
            "tester": {"kind": "acp", "command": acp_agent.command(*flags)},
        }
        experts = {
            "assistant": {"runtime": "scripted", "model": "small"} | (assistant or {}),
            "coder": {"runtime": "tester"} | (coder or {}),
        }
        given = {"runtimes": runtimes, "experts": experts, "default_expert": default, "batch_ms": 0}
        await self.bot.start(**given | settings)
        return self

    async def until(self, predicate):
        async with asyncio.timeout(REAL_SECONDS):
            found = await self.feishu.until(predicate)
        await idle()
        return found

    async def begin(self, person, text, **where):
        """Say something, and return the card of the turn that it starts."""
        await self.clock.advance(seconds=1)  # A chat takes five messages a second.
        message = await person.says(text, **where)
        return await self.card_for(message)

    async def card_for(self, message):
        return await self.until(
            lambda: next((m for m in message.chat.from_bot if m.card and answers(m, message)), None)
        )

    async def ended(self, card):
        """The card that shows how the turn ended. After a request for permission, that is a new one."""
        await self.until(lambda: "Stop" not in card.buttons and not card.card["config"].get("streaming_mode"))
        if card.text != MOVED:
            return card
        (moved,) = self.bot.rows(
            "SELECT moved.message_id FROM delivery AS first JOIN delivery AS moved USING (event_id)"
            " JOIN turn ON turn.card = moved.uid WHERE first.message_id = ? AND moved.id > first.id"
            " AND first.updates IS NULL ORDER BY moved.id LIMIT 1",
            card.id,
        )
        return next(message for message in card.chat.from_bot if message.id == moved["message_id"])

    async def request_in(self, chat):
        """The open request for permission, once there is one."""
        return await self.until(
            lambda: next((m for m in chat.from_bot if m.card and "Deny" in m.buttons), None)
        )

    async def ask(self, person, text, **where):
        """Say something, and return the card of its turn once that has ended."""
        return await self.ended(await self.begin(person, text, **where))

    async def command(self, person, text, **where):
        """Type a command, and return the bot's reply."""
        await self.clock.advance(seconds=1)
        message = await person.says(text, **where)
        reply = await self.until(
            lambda: next((m for m in message.chat.from_bot if m.replied_to is message), None)
        )
        return reply.text

    async def caller(self, person, **where):
        """A function that has the model call a tool in this conversation, and returns or raises its result."""
        root = await person.says("hello", **where)
        if (first := await self.ended(await self.card_for(root))).thread_id:
            where["reply_to"] = first

        async def use(tool, /, **arguments):
            words = f"call number {len(self.model.requests)}."
            self.model.when(words, call(tool, **arguments))
            await self.ask(person, words, **where)
            (result,) = next(r.results for r in self.model.requests if words in r.prompt and r.results)
            if result.startswith("Error: "):
                raise ToolError(result)
            return json.loads(result)

        use.root = root
        return use

    async def as_latest_session(self):
        """An MCP client of the latest turn's session. Its token is never shown, so it is given one that we know."""
        token = f"known-{len(self.turns())}"
        self.bot.rows(
            "UPDATE session SET token_hash = ? WHERE id = (SELECT session_id FROM turn ORDER BY id DESC LIMIT 1)",
            digest_of(token),
        )
        return await self.bot.attach(headers={"Authorization": f"Bearer {token}"})

    async def eventually(self, condition):
        """For what a child process brings about without a sign in Feishu."""
        async with asyncio.timeout(REAL_SECONDS):
            while not (found := condition()):
                await idle()
        await idle()
        return found

    async def finished(self, task):
        """A task's record once it has ended."""
        query = (
            "SELECT 1 FROM turn JOIN task ON turn_id = turn.id WHERE task.id = ? AND finished_at IS NOT NULL"
        )
        await self.eventually(lambda: self.bot.rows(query, task["task_id"]))
        return await self.bot.call("task_get", task_id=task["task_id"])

    def turns(self):
        return [row["state"] for row in self.bot.rows("SELECT state FROM turn ORDER BY id")]

    async def states(self):
        return [session["state"] for session in (await self.bot.call("session_list"))["sessions"]]
