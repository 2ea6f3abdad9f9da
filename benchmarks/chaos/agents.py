"""Two agents that answer `ask-7` with `done-7`, so that a message shows which requests it answers."""

import asyncio
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tests.support.model import Hold, Request, ScriptedModel, hold
from tests.support.process import Agent

ASKED = re.compile(r"ask-(\d+)")
ANSWERED = re.compile(r"done-(\d+)")
MAX_THOUGHT_SECONDS = 0.6
MAX_CALL_SECONDS = 300
MAX_TRIES = 300
"""Not a time: on a slow machine, a few kills in a row leave no server for minutes."""


def ask(number: int) -> str:
    return f"ask-{number}"


def done(numbers: Iterable[int | str]) -> str:
    return " ".join(f"done-{number}" for number in numbers)


def teach(model: ScriptedModel, chance: random.Random) -> None:
    """It pauses in the middle of each answer, so that kills find turns running."""

    def reply(request: Request) -> Hold:
        model.requests.clear()
        step = hold("Let me see. ", then=done(ASKED.findall(request.prompt)))
        asyncio.get_running_loop().call_later(chance.uniform(0, MAX_THOUGHT_SECONDS), step.release)
        return step

    model.when("ask-", reply)


class Attached:
    """The watch loop, through any number of shims.

    It trusts larkwatch: it answers whatever it is handed, unless that is marked `redelivered` and it has. So a
    silent repeat shows as a doubled answer.
    """

    def __init__(self, shims: list[Agent], senders: list[Agent]) -> None:
        self.shims = shims
        self.senders = senders
        """For cards and schedules in any chat. They never watch, since a guest's batch would keep them to one."""
        self.redelivered = self.refused_calls = 0
        self._answered: dict[int, asyncio.Event] = {}
        """Each is set once larkwatch has taken the answer."""

    async def watch(self, shim: Agent) -> None:
        while True:
            batch = await self.call(shim, "feishu_im_watch", timeout=30)
            by_chat = defaultdict(list)
            for item in batch["messages"] + batch.get("card_callbacks", []):
                by_chat[item["chat_id"]].append(item)
            await asyncio.gather(*(self._answer(shim, items) for items in by_chat.values()))

    async def call(self, shim: Agent, tool: str, **arguments: object) -> dict[str, Any]:
        """A call that larkwatch refuses, as it does while its database is away, is made again."""
        for _ in range(MAX_TRIES):
            if not (result := await shim.client.call_tool(tool, arguments, MAX_CALL_SECONDS)).is_error:
                return result.structured_content
            self.refused_calls += 1
            print(f"{tool} was refused: {result.content[0].text}", file=sys.stderr)
            await asyncio.sleep(1)
        raise RuntimeError(f"{tool} was refused {MAX_TRIES} times in a row")

    async def _answer(self, shim: Agent, items: list[dict[str, Any]]) -> None:
        for item in items:
            is_message = "texts" in item
            asked = " ".join(item["texts"]) if is_message else item["value"]["request"]
            numbers = [int(number) for number in ASKED.findall(asked)]
            if item.get("redelivered"):
                self.redelivered += len(numbers)
                # Its answer may be waiting in the shim of a node that is down, and later ones must not pass it.
                for number in self._answered.keys() & numbers:
                    await self._answered[number].wait()
                numbers = [number for number in numbers if number not in self._answered]
            if numbers:
                self._answered |= dict.fromkeys(numbers, taken := asyncio.Event())
                reply_to = item["reply_to" if is_message else "message_id"]
                await self.call(shim, "feishu_im_send", reply_to=reply_to, text=done(numbers))
                taken.set()
