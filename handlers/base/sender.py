"""The interface of a sender for one kind of address: what it reports, and when a send may be retried."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import groupby

from core.errors import CallFailed
from core.language import LocalizedText, joined
from core.operation import Result
from feishu.error_codes import TOKEN_REJECTED
from feishu.errors import BadCredentials, QuotaSpent
from handlers.base.services import Services
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState

SAFE_TO_REPEAT_FOR = timedelta(minutes=55)
"""How long a send can be repeated without making a duplicate. Feishu remembers a `uuid` for an hour."""
MAX_CLOCK_SKEW = timedelta(minutes=1)
NEVER_CONFIRMED = (
    "Feishu never confirmed it and the chat's history does not tell, so sending it again now could double it."
)
MAX_RETRY_DELAY_SECONDS = 60
MAX_REJECTED_TOKEN_ATTEMPTS = 3


class TooLateToRepeat(CallFailed):
    """Sending again could make a duplicate, so the delivery ends as `uncertain`. The worker or a sender raises it."""

    def __init__(self, why: str = NEVER_CONFIRMED) -> None:
        super().__init__(why)


def retry_delay(error: CallFailed, *, attempts: int) -> timedelta | None:
    """How long until the next attempt, or None if there should be none."""
    if isinstance(error, QuotaSpent):
        return timedelta(minutes=30)
    if isinstance(error, BadCredentials):
        return timedelta(minutes=5)
    # A new token can be revoked in its turn, but one that is always rejected needs the owner.
    may_be_renewed = error.code in TOKEN_REJECTED and attempts < MAX_REJECTED_TOKEN_ATTEMPTS
    if not (error.retryable or may_be_renewed):
        return None
    backoff = min(2.0 ** min(attempts - 1, 10), MAX_RETRY_DELAY_SECONDS)
    return timedelta(seconds=max(error.retry_after or 0, backoff))


def could_duplicate(
    in_doubt_since: datetime | None, *, now: datetime, safe_for: timedelta | None = SAFE_TO_REPEAT_FOR
) -> bool:
    if in_doubt_since is None or safe_for is None:
        return False
    # A time in the future shows that the clock was set back, so the attempt's age is unknown.
    return not safe_for or not -MAX_CLOCK_SKEW <= now - in_doubt_since <= safe_for


@dataclass(frozen=True)
class Sent:
    message_id: str | None = None
    chat_id: str | None = None
    cooldown_seconds: float = 0
    """How long the service wants before the next message of this conversation."""


class NotFound(Enum):
    ABSENT = auto()
    """It did not arrive: every message of ours since its first attempt belongs to another delivery."""
    CANNOT_TELL = auto()


SUMMARY = LocalizedText(en="{count} parts. {standings}.", zh="共 {count} 部分。{standings}。")
PART_STATUSES = {
    "arrived": LocalizedText(en="Arrived: {numbers}", zh="已送达：{numbers}"),
    "missing": LocalizedText(en="Not delivered: {numbers}", zh="未送达：{numbers}"),
    "uncertain": LocalizedText(en="May have arrived: {numbers}", zh="可能已送达：{numbers}"),
    "waiting": LocalizedText(en="Still to go out: {numbers}", zh="待发送：{numbers}"),
}


class Parts(Result):
    """Each list holds parts' numbers, from 1."""

    count: int
    arrived: list[int]
    missing: list[int]
    uncertain: list[int]
    waiting: list[int]

    def in_words(self) -> LocalizedText:
        lists = {words: getattr(self, name) for name, words in PART_STATUSES.items()}
        said = [words.format(numbers=_ranges(numbers)) for words, numbers in lists.items() if numbers]
        standings = LocalizedText(en=joined(said, ". ").en, zh=joined(said, "；").zh)
        return SUMMARY.format(count=self.count, standings=standings)


async def parts_by_message(deliveries: Sequence[Delivery]) -> list[list[Delivery]]:
    """All stored parts of the texts that these deliveries belong to, as one list per text. It is a long read."""
    names = list({one.part_of for one in deliveries if one.part_of})
    found = (
        await sql.report(
            f"SELECT * FROM delivery WHERE part_of IN ({sql.slots(names)}) ORDER BY part_number", *names
        )
        if names
        else []
    )
    wholes = {one.part_of or one.uid: [] if one.part_of else [one] for one in deliveries}
    for part in sql.as_models(Delivery, found):
        wholes[part.part_of or part.uid].append(part)
    return [whole for whole in wholes.values() if whole]


async def summarize_parts(senders: Mapping[str, "Sender"], whole: Sequence[Delivery]) -> Parts | None:
    """Which parts of a text have arrived, or None if it has only one. A part that was pruned counts as arrived."""
    first, sender = whole[0], senders[whole[0].address.kind]
    if not first.part_of:
        return await sender.parts(first) if sender.parts else None
    numbers: dict[str, list[int]] = {name: [] for name in PART_STATUSES}
    stored = {part.part_number: part for part in whole}
    for number in range(1, first.part_count + 1):
        numbers[part_status(stored[number]) if number in stored else "arrived"].append(number)
    return Parts(count=first.part_count, **numbers)


def part_status(part: Delivery) -> str:
    """A key of `PART_STATUSES`. An answer's card that was superseded shows its text in a newer update."""
    if part.is_pending:
        return "waiting"
    if part.state in (DeliveryState.SENT, DeliveryState.SUPERSEDED):
        return "arrived"
    return "uncertain" if part.may_have_arrived else "missing"


def _ranges(numbers: Iterable[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)


FailureNotifier = Callable[[Transaction, Services, Delivery, DeliveryState, CallFailed], Awaitable[None]]
"""Tells the owner that a delivery has failed, is uncertain, or keeps failing."""


@dataclass(frozen=True)
class Sender:
    send: Callable[[Services, Delivery], Awaitable[Sent]]
    """Makes one attempt to send a delivery. Raises `CallFailed`."""
    safe_to_repeat_for: timedelta | None
    """How long an attempt that may have arrived can be repeated without a duplicate. Zero if the service has no
    idempotency key, and None if `send` reads back first."""
    uncertain_reason: str = "It was never confirmed, and sending it again could double it."
    """The error text of a delivery that ends `uncertain` because `safe_to_repeat_for` has passed."""
    read_back: Callable[[Services, Delivery], Awaitable[Sent | NotFound]] | None = None
    """Finds out whether a delivery arrived, once `safe_to_repeat_for` may have passed. Raises `CallFailed`."""
    parts: Callable[[Delivery], Awaitable[Parts | None]] | None = None
    """Reports which pieces have arrived, if `send` splits one delivery into several messages."""
    on_failure: FailureNotifier = field(kw_only=True)
    """Notifies the owner of a delivery that ends `failed` or `uncertain`."""
    notify_after_attempts: int | None = None
    """If set, `on_failure` is also called once, with `queued`, when this many attempts have failed and more follow."""
