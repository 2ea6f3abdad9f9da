"""A guest's daily allowance: how much of it is used, and by how much it has been raised."""

from dataclasses import dataclass
from datetime import date, datetime

from pydantic import BaseModel

from cards.spending import AllowanceView
from core.errors import Refusal
from handlers.base.admins import is_owner_or_admin
from handlers.base.services import Services
from handlers.spending import ledger
from storage.db.transaction import Transaction
from storage.repositories import facts

RAISE_PREFIX = "allowance raise "


class Raise(BaseModel, frozen=True):
    """What was added to a person's allowance. It lasts for that day."""

    day: date
    turns: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Allowance:
    person: str
    turns: int
    tokens: int
    max_turns: int
    """0 for no limit, as with `max_tokens`."""
    max_tokens: int
    resets_at: datetime
    """In the configured zone."""

    @property
    def is_used_up(self) -> bool:
        return 0 < self.max_turns <= self.turns or 0 < self.max_tokens <= self.tokens

    @property
    def view(self) -> AllowanceView:
        return AllowanceView.model_validate(self, from_attributes=True)


class AllowanceUsedUp(Refusal):
    def __init__(self, allowance: Allowance) -> None:
        super().__init__(
            "The person whom you work for has used up today's allowance, so nothing was started. Tell them that it"
            f" resets at {allowance.resets_at.isoformat()}, and that the owner has been asked to raise it."
        )
        self.allowance = allowance


def _has_allowance(services: Services, person: str | None) -> bool:
    settings = services.settings
    is_limited = bool(settings.guest_daily_turns or settings.guest_daily_tokens)
    return is_limited and bool(person) and not is_owner_or_admin(services, person)


async def allowance_of(services: Services, person: str | None) -> Allowance | None:
    """The person's allowance today, or None if nothing limits them."""
    if not (person and _has_allowance(services, person)):
        return None
    settings = services.settings
    today = ledger.day_of(settings, services.clock.now())
    turns, tokens = await ledger.used_by(person, today)
    added = await facts.get(RAISE_PREFIX + person, Raise) if turns or tokens else None
    added = added if added and added.day == today else Raise(day=today)
    return Allowance(
        person,
        turns,
        tokens,
        max_turns=settings.guest_daily_turns and settings.guest_daily_turns + added.turns,
        max_tokens=settings.guest_daily_tokens and settings.guest_daily_tokens + added.tokens,
        resets_at=settings.local(ledger.end_of(settings, today)),
    )


async def used_up(services: Services, person: str | None) -> Allowance | None:
    """The person's allowance, if nothing is left of it."""
    allowance = await allowance_of(services, person)
    return allowance if allowance and allowance.is_used_up else None


async def add_one_more(tx: Transaction, services: Services, allowance: Allowance) -> None:
    """Adds a day's worth to today's allowance. It counts from what is used, since the last turn may have gone over."""
    added = Raise(
        day=ledger.day_of(services.settings, services.clock.now()),
        turns=allowance.max_turns and max(allowance.max_turns, allowance.turns),
        tokens=allowance.max_tokens and max(allowance.max_tokens, allowance.tokens),
    )
    await facts.set(tx, RAISE_PREFIX + allowance.person, added)
