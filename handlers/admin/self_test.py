"""The server's side of `doctor --full`, which gets the events that are made for it from here."""

from pydantic import AwareDatetime, Field, NonNegativeInt

from cards.admin.self_test import DOES_NOTHING, SelfTestClick
from cards.kit.components import toast
from core.caller import Caller
from core.operation import Arguments, Result
from feishu.events import Click, MalformedEvent
from feishu.messages import Message
from feishu.quota import CallKind
from handlers.base.capture import ARRIVALS, Arrival, stored_arrivals
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision


class SelfTestRun(Arguments):
    run: str = Field(min_length=8, max_length=40)
    """The test's code."""


class Listen(SelfTestRun):
    places: list[str] = Field(max_length=3)
    """The chats and the document in which the test runs."""
    since: AwareDatetime
    """When Feishu says that the test's first card was sent."""
    after: int = Field(default=0, ge=0)
    """How many arrivals the caller already has."""
    seconds: float = Field(default=0, ge=0, le=30)
    """How long to wait for another."""


class End(SelfTestRun):
    calls: dict[CallKind, NonNegativeInt] = Field(default_factory=dict)
    """The test's calls to Feishu by kind, which count towards the month's budget."""


class Arrivals(Result):
    arrivals: list[Arrival]


async def self_test_listen(services: Services, caller: Caller, arguments: Listen) -> Arrivals:
    """For a minute, keep what the owner writes in these chats from every agent, and return it instead."""
    run, places = arguments.run, frozenset(arguments.places)
    await services.database.write(lambda tx: services.capture.keep_open(tx, run, places, arguments.since))

    async def further() -> list[Arrival] | None:
        return (await stored_arrivals())[arguments.after :] or None

    found = await services.database.wait_for(ARRIVALS, further, services.clock.after(arguments.seconds))
    return Arrivals(arrivals=found or [])


async def self_test_end(services: Services, caller: Caller, arguments: End) -> Result:
    """End what self_test_listen began."""

    async def end(tx: Transaction) -> None:
        await services.capture.close(tx, arguments.run)
        await services.usage.add(tx, arguments.calls)

    await services.database.write(end)
    return Result()


async def on_message(services: Services, event: Event) -> Decision | None:
    """Stops a message for the test that the receiver did not take: one read from history, or pushed late."""
    if not services.capture.has_run_in(event.chat_id):
        return None
    try:
        message = Message.from_stored(event.payload)
    except MalformedEvent:
        return None
    if services.capture.holds(message, services.identity.owner):
        return Decision(Outcome.HANDLED, Reason.SELF_TEST, sender_id=message.sender_id)
    return None


async def on_click(
    tx: Transaction, services: Services, event: Event, click: Click, action: SelfTestClick
) -> ClickResult:
    """Answers a click on a sample, anyone's but the owner's, and one that comes after the test."""
    return ClickResult(Decision(Outcome.IGNORED, Reason.SELF_TEST), toast("info", DOES_NOTHING))
