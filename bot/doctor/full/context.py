"""What a probe is, and what it is given: the tenant, the events that arrive, and a way to ask the owner."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from bot.doctor.check import CheckContext
from bot.doctor.full.results import NotTested, Results, Value, Why
from bot.doctor.full.tenant import Tenant
from cards.admin.self_test import SelfTestClick, step_card
from cards.kit.actions import parse_action
from cards.kit.components import Card, Component
from core.errors import Refusal
from core.language import LocalizedText
from feishu.client import FeishuClient
from feishu.events import CARD_ACTION, MESSAGE_RECEIVED, Click
from feishu.messages import Message
from handlers.base.capture import Arrival

T = TypeVar("T")

LISTEN_SECONDS = 20
_IN_FEISHU = LocalizedText(
    en="Step {number} of {steps}, in Feishu: {request}",
    zh="第 {number}/{steps} 步，请在飞书里操作：{request}",
)


class Listener:
    """Gets the test's events from the server, which has the only connection."""

    def __init__(self, exam: CheckContext, url: str, run: str, since: datetime) -> None:
        self._exam, self._url, self._run, self._since = exam, url, run, since
        self.arrivals: list[Arrival] = []
        self._changed = asyncio.Event()
        self._failure: Refusal | None = None

    async def listen_in(self, *places: str) -> None:
        await self._ask(places, 0)

    async def follow(self) -> None:
        try:
            while True:
                self.arrivals += await self._ask((), LISTEN_SECONDS)
                self._changed.set()
        except Refusal as refusal:
            self._failure = refusal
            self._changed.set()

    async def end(self) -> None:
        await self._exam.ask_server(self._url, "self_test_end", run=self._run, calls=self._exam.calls)

    def check(self) -> None:
        """Raises `Refusal` if the server has stopped answering, after which it might give a message to an agent."""
        if self._failure:
            raise self._failure

    async def wait_for(self, find: Callable[[], T | None], seconds: float) -> T | None:
        clock = self._exam.clock
        until = clock.after(seconds)
        while (found := find()) is None and clock.now() < until:
            self.check()
            self._changed.clear()
            await clock.wait(self._changed, until=until)
        return found

    async def _ask(self, places: Sequence[str], seconds: int) -> list[Arrival]:
        answer = await self._exam.ask_server(
            self._url,
            "self_test_listen",
            wait=seconds,
            run=self._run,
            places=list(places),
            since=self._since.isoformat(),
            after=len(self.arrivals),
            seconds=seconds,
        )
        return [Arrival.model_validate(one) for one in answer["arrivals"]]


def message_in(arrival: Arrival) -> Message | None:
    return Message.from_event(arrival.event) if arrival.type == MESSAGE_RECEIVED else None


def click_in(arrival: Arrival) -> SelfTestClick | None:
    click = Click.from_event(arrival.event) if arrival.type == CARD_ACTION else None
    action = click and parse_action(click.value, click.name)
    return action if isinstance(action, SelfTestClick) else None


@dataclass
class Group:
    id: str
    has_topics: bool
    replies: set[str] = field(default_factory=set)
    """The ids of the samples, which go into one thread."""
    thread_id: str | None = None


@dataclass
class SelfTest:
    exam: CheckContext
    tenant: Tenant
    listener: Listener
    results: Results
    tell: Callable[[LocalizedText], None]
    run: str
    owner: str
    transport: str
    intro: Message
    """The first card in the private chat."""
    since: datetime
    group: Group | None
    wait_seconds: int
    steps: int
    step_number: int = 0
    nobody_answers: bool = False
    picture_key: str | None = None
    has_slash_commands: bool = False

    @property
    def feishu(self) -> FeishuClient:
        return self.tenant.feishu

    @property
    def chat(self) -> str:
        return self.intro.chat_id

    def saw(self, name: str, value: Value) -> None:
        self.results.seen[name] = value

    def has_scope(self, *any_of: str) -> bool:
        return not (self.exam.granted_scopes or frozenset()).isdisjoint(any_of)

    def require_scope(self, *any_of: str) -> None:
        if not self.has_scope(*any_of):
            raise NotTested(Why.SCOPE)

    def require_group(self) -> Group:
        if self.group is None:
            raise NotTested(Why.NO_GROUP)
        return self.group

    async def ask(
        self,
        step: str,
        request: LocalizedText,
        body: Sequence[Component] = (),
        buttons: Mapping[str, LocalizedText] | None = None,
    ) -> "Step":
        self.listener.check()
        self.step_number += 1
        card = step_card(self.run, step, (self.step_number, self.steps), request, body, buttons or {})
        self.tell(_IN_FEISHU.format(number=self.step_number, steps=self.steps, request=request))
        position = len(self.listener.arrivals)
        return Step(self, step, card, await self.tenant.send_card(self.chat, card), position)

    def action(self, step: str, button: str) -> SelfTestClick:
        return SelfTestClick(run=self.run, step=step, button=button)


@dataclass
class Step:
    """A request to the owner. Its waits raise `NotTested` if the owner skips it, or does not answer."""

    test: SelfTest
    name: str
    card: Card
    message: Message
    position: int
    """The first arrival that has not been looked at."""

    async def click(self, button: str) -> Arrival:
        return await self.next(lambda arrival: click_in(arrival) == self.test.action(self.name, button))

    async def message_of_type(self, msg_type: str, chat: str | None = None) -> tuple[Arrival, Message]:
        def matches(arrival: Arrival) -> bool:
            message = message_in(arrival)
            wanted = (msg_type, chat or self.test.chat, self.test.owner)
            return message is not None and (message.msg_type, message.chat_id, message.sender_id) == wanted

        arrival = await self.next(matches)
        return arrival, Message.from_event(arrival.event)

    async def next(self, matches: Callable[[Arrival], bool]) -> Arrival:
        test = self.test

        def find() -> Arrival | None:
            for arrival in test.listener.arrivals[self.position :]:
                self.position += 1
                if click_in(arrival) == test.action(self.name, "skip"):
                    raise NotTested(Why.SKIPPED)
                if matches(arrival):
                    return arrival
            return None

        if found := await test.listener.wait_for(find, test.wait_seconds):
            return found
        test.nobody_answers = True
        raise NotTested(Why.NO_ANSWER)


@dataclass(frozen=True)
class Probe:
    run: Callable[[SelfTest], Awaitable[None]]
    answers: tuple[str, ...]
    """The switches and assumptions that it tries."""
    calls: int
    """The most that it spends when no call has to be repeated, recalls included."""
    needs_group: bool
    asks: bool
    """Whether it is a step for the owner."""
    needs_scope: tuple[str, ...]
    """It runs only if the app has one of these."""


def probe(
    *answers: str,
    calls: int,
    needs_group: bool = False,
    asks: bool = False,
    needs_scope: tuple[str, ...] = (),
) -> Callable[[Callable[[SelfTest], Awaitable[None]]], Probe]:
    return lambda run: Probe(run, answers, calls, needs_group, asks, needs_scope)
