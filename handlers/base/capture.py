"""Sets apart the messages and clicks that are made for `doctor --full`, so that the test gets them and no agent does.

The test runs in doctor's process, and has no connection of its own. Any node may receive an event for it.
"""

from datetime import datetime, timedelta

from pydantic import BaseModel

from cards.admin.self_test import NOTED, SelfTestClick
from cards.kit.actions import parse_action
from cards.kit.components import click_answer, toast
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_text, object_in
from feishu.comments import COMMENT_ADDED, Notification
from feishu.events import CARD_ACTION, MESSAGE_RECEIVED, Acknowledge, Click, Envelope, MalformedEvent
from feishu.messages import Message
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Outcome
from storage.reasons import Reason
from storage.repositories import facts
from storage.repositories.inbox import Decision, Inbox, NewEvent

WINDOW = "self_test"
"""The key of the window's fact, and the topic that tells other nodes to load it."""
ARRIVALS = "self_test arrival "
"""The prefix of the arrivals' facts, and the topic that announces one."""
LEASE = timedelta(seconds=60)
"""How long a window outlasts doctor's latest call, which gives the chat back if doctor is killed."""
OWNERS_COMMENTS = "comments"
"""A place that stands for the owner's comments on any document."""
MAX_ARRIVALS = 200
HELD_BUTTON = "held"
HELD_CLICK_SECONDS = 2
"""Time for doctor to update the card during the click, within the three seconds that Feishu waits."""
HELD_POST_SECONDS = 4
"""Longer than Feishu waits for a webhook, so that it sends the event again."""

_ALREADY_RUNNING = LocalizedText(
    en="Another self-test is running. If it was killed, try again in a minute.",
    zh="已有另一个自检在进行。如果它是被强行终止的，请一分钟后重试。",
)


class Window(BaseModel, frozen=True):
    """Where and when the latest test listened. It is kept afterwards, since a message may reach us late."""

    run: str
    places: frozenset[str]
    """The ids of chats, the token of the test's own document, and perhaps `OWNERS_COMMENTS`."""
    since: datetime
    until: datetime
    """Both are on Feishu's clock, which dates messages."""
    skew: timedelta
    """Feishu's clock less ours."""
    has_ended: bool = False


class Arrival(BaseModel, frozen=True):
    """One push of an event, and how it came."""

    event_id: str
    type: str
    event: JsonObject
    create_time: str
    wire: JsonObject
    was_held: bool


class Capture:
    def __init__(self, database: Database, inbox: Inbox) -> None:
        self._database, self._inbox = database, inbox
        self._window: Window | None = None

    async def load(self) -> None:
        self._window = await facts.get(WINDOW, Window)

    async def follow(self) -> None:
        """Reloads the window when another node changes it. It reads in a write, so an old one never replaces a new."""
        if self._database.roster.is_shared:
            await self._database.run_worker(WINDOW, lambda: self._database.write(lambda _: self.load()))

    async def keep_open(self, tx: Transaction, run: str, places: frozenset[str], since: datetime) -> None:
        """Opens the run's window, or extends it. `since` is the time that Feishu gave the test's first card."""
        now, window = self._database.clock.now(), await facts.get(WINDOW, Window)
        if window is None or window.run != run:
            if window and self._is_open(window):
                raise Refusal(_ALREADY_RUNNING)
            await _forget_arrivals(tx)
            window = Window(run=run, places=places, since=since, until=since, skew=since - now)
        if not window.has_ended:
            extended = {"places": window.places | places, "until": now + window.skew + LEASE}
            await self._store(tx, window.model_copy(update=extended))

    async def close(self, tx: Transaction, run: str) -> None:
        if (window := await facts.get(WINDOW, Window)) and window.run == run:
            until = min(window.until, self._database.clock.now() + window.skew)
            await self._store(tx, window.model_copy(update={"until": until, "has_ended": True}))
            await _forget_arrivals(tx)

    def has_run_in(self, chat_id: str) -> bool:
        return self._window is not None and chat_id in self._window.places

    def holds(self, message: Message, owner: str | None) -> bool:
        """Whether a message was written for the test: by the owner, or with the test's code. A command never is."""
        if not (window := self._window) or message.chat_id not in window.places:
            return False
        written_at = message.created_at or self._database.clock.now() + window.skew
        if not window.since <= written_at < window.until:
            return False
        if message.sender_id != owner:
            return window.run in message.content
        words = as_text((object_in(message.content) or {}).get("text"))
        for mention in message.mentions:
            words = words.replace(mention.key, "")
        return not words.lstrip().startswith(("/", "／"))

    def wants(self, envelope: Envelope, owner: str | None) -> bool:
        if not (window := self._window) or not self._is_open(window):
            return False
        try:
            if envelope.event_type == MESSAGE_RECEIVED:
                return self.holds(Message.from_event(envelope.event), owner)
            if envelope.event_type == CARD_ACTION:
                click = Click.from_event(envelope.event)
                action = parse_action(click.value, click.name)
                return (
                    click.open_id == owner and isinstance(action, SelfTestClick) and action.run == window.run
                )
        except MalformedEvent:
            return False  # The usual path sets it aside.
        if envelope.event_type != COMMENT_ADDED or not (notice := Notification.from_event(envelope.event)):
            return False
        return notice.document.token in window.places or (
            OWNERS_COMMENTS in window.places and notice.author == owner
        )

    async def take(self, envelope: Envelope, new: NewEvent, acknowledge: Acknowledge) -> None:
        """Stores an event as decided, passes it to the test, and acknowledges it."""

        async def store(tx: Transaction) -> float:
            if event := await self._inbox.add_inline(tx, new):
                await self._inbox.decide(tx, event, Decision(Outcome.HANDLED, Reason.SELF_TEST))
            seconds = _seconds_to_hold(envelope) if event else 0
            arrival = Arrival(
                event_id=envelope.event_id,
                type=envelope.event_type,
                event=envelope.event,
                create_time=envelope.create_time,
                wire=envelope.wire(),
                was_held=seconds > 0,
            )
            if (number := len(await facts.with_prefix(ARRIVALS, str))) < MAX_ARRIVALS:
                await facts.set(tx, f"{ARRIVALS}{number:03}", arrival)
                tx.signal(ARRIVALS)
            return seconds

        if seconds := await self._database.write(store, urgent=True):
            await self._database.clock.sleep(seconds)
        await acknowledge(click_answer(toast("success", NOTED)) if envelope.is_callback else None)

    def _is_open(self, window: Window) -> bool:
        return not window.has_ended and self._database.clock.now() + window.skew < window.until

    async def _store(self, tx: Transaction, window: Window) -> None:
        await facts.set(tx, WINDOW, window)
        tx.after_commit(lambda: setattr(self, "_window", window))
        tx.signal_others(WINDOW)


async def stored_arrivals() -> list[Arrival]:
    stored = await facts.with_prefix(ARRIVALS, Arrival)
    return [stored[number] for number in sorted(stored)]


async def _forget_arrivals(tx: Transaction) -> None:
    for number in await facts.with_prefix(ARRIVALS, str):
        await facts.delete(tx, ARRIVALS + number)


def _seconds_to_hold(envelope: Envelope) -> float:
    """Two questions can be answered only by a slow acknowledgement."""
    if envelope.event_type == CARD_ACTION:
        click = Click.from_event(envelope.event)
        action = parse_action(click.value, click.name)
        return HELD_CLICK_SECONDS if isinstance(action, SelfTestClick) and action.button == HELD_BUTTON else 0
    is_signed_message = envelope.event_type == MESSAGE_RECEIVED and envelope.wire().get("timestamp")
    return (
        HELD_POST_SECONDS
        if is_signed_message and Message.from_event(envelope.event).msg_type == "post"
        else 0
    )
