"""The self-test's calls to Feishu: it counts them, and remembers how to remove whatever they create."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from cards.kit.components import Card, Json
from core.clock import Clock
from core.lenient_json import JsonObject, as_object
from feishu.client import FeishuClient
from feishu.errors import FeishuError, TargetGone, Unreachable
from feishu.messages import Message
from feishu.transport import Request

T = TypeVar("T")

RETRY_SECONDS = (1, 3)
CLEAN_UP_RESERVE = 10
"""Calls that are kept for repeating a recall."""


class BudgetSpent(FeishuError):
    def __init__(self) -> None:
        super().__init__("The self-test has spent the calls that it announced.")


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit, self.spent = limit, 0
        self.reserved: Callable[[], int] = lambda: 0
        """How many calls must be left for cleaning up."""

    def spend(self, api: str) -> None:
        """Counts a call that is about to be made, or prevents it by raising `BudgetSpent`."""
        if self.spent + self.reserved() >= self.limit:
            raise BudgetSpent
        self.spent += 1


class Tenant:
    def __init__(self, feishu: FeishuClient, clock: Clock, budget: Budget) -> None:
        self.feishu, self._clock, self._budget = feishu, clock, budget
        self._removals: dict[str, Callable[[], Awaitable[object]]] = {}
        self._creating: set[asyncio.Task[Any]] = set()
        self._untraceable = 0
        budget.reserved = lambda: len(self._removals) + CLEAN_UP_RESERVE

    async def call(
        self, method: str, path: str, query: dict[str, str] | None = None, body: JsonObject | None = None
    ) -> JsonObject:
        """The `data` of an answer as Feishu wrote it, for the details that the client's own methods smooth over."""
        request = Request(f"self_test {method}", method, path, query, body)
        calls = self.feishu.calls
        return as_object((await (calls.read if method == "GET" else calls.write)(request)).get("data"))

    async def send_card(self, to: str | Message, card: Card | Json) -> Message:
        return await self.send(to, "interactive", card.to_json() if isinstance(card, Card) else card)

    async def send(
        self, to: str | Message, msg_type: str, content: Json, *, uuid: str | None = None, retry: bool = True
    ) -> Message:
        """Sends to a chat or a person, or into a message's thread."""
        text, uuid = json.dumps(content, ensure_ascii=False), uuid or secrets.token_hex(16)
        if isinstance(to, str):
            send = partial(self.feishu.send, to, msg_type, text, uuid=uuid)
        else:
            send = partial(
                self.feishu.reply,
                to.message_id,
                msg_type,
                text,
                uuid=uuid,
                in_thread=True,
                pace_key=to.chat_id,
            )

        async def find_and_recall() -> None:
            await self.feishu.recall((await send()).message_id)

        async def attempt() -> Message:
            try:
                message = await send()
            except FeishuError as error:
                if error.maybe_applied:  # Only sending again under the same uuid can tell its id.
                    self._removals[uuid] = find_and_recall
                raise
            self._removals.pop(uuid, None)
            self._removals[message.message_id] = partial(self.feishu.recall, message.message_id)
            return message

        return await self._to_the_end(self._with_retries(attempt) if retry else attempt())

    async def update(self, message: Message, card: Card | Json) -> None:
        content = card.to_json() if isinstance(card, Card) else card
        await self.feishu.patch_card(message.message_id, json.dumps(content, ensure_ascii=False))

    async def create(
        self, make: Callable[[], Awaitable[str]], remove: Callable[[str], Awaitable[object]]
    ) -> str:
        """Creates something other than a message, in one attempt, and returns its id."""

        async def attempt() -> str:
            try:
                made = await make()
            except FeishuError as error:
                self._untraceable += error.maybe_applied
                raise
            self._removals[made] = partial(remove, made)
            return made

        return await self._to_the_end(attempt())

    async def remove_now(self, made: str) -> None:
        await self._removals[made]()
        del self._removals[made]

    async def clean_up(self) -> tuple[int, int]:
        """Removes all that was created, the newest first. Returns how many things are gone, and how many may remain."""
        await asyncio.gather(*self._creating, return_exceptions=True)  # Each has recorded its own result.
        removed, left, unreachable = 0, self._untraceable, 0
        self._budget.reserved = lambda: len(self._removals)  # A repeat never takes another's only attempt.
        while self._removals and unreachable < len(RETRY_SECONDS):
            try:
                await self._with_retries(self._removals.popitem()[1])
            except TargetGone:
                removed += 1
            except FeishuError as error:
                left += 1
                unreachable = unreachable + 1 if isinstance(error, Unreachable) else 0
            else:
                removed, unreachable = removed + 1, 0
        return removed, left + len(self._removals)

    async def _to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Lets a call that creates something outlive Ctrl-C, or we would not learn what to remove."""
        task = asyncio.create_task(work)
        self._creating.add(task)
        return await asyncio.shield(task)

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for pause in RETRY_SECONDS:
            try:
                return await attempt()
            except FeishuError as error:
                if not error.retryable:
                    raise
            await self._clock.sleep(pause)
        return await attempt()
