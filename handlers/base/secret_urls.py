"""What hooks and monitors share: a secret in a URL, an allowance of calls, and a record of those refused."""

import math
import secrets
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from core.clock import Clock
from core.errors import Refusal
from core.secret_store import digest_of
from handlers.base.services import Services
from storage.fields import EPOCH
from storage.models import Event
from storage.repositories.inbox import Inbox, NewEvent
from storage.vault import Vault, WrongKey

MINUTE = timedelta(minutes=1)
RECORDED_EVERY = timedelta(minutes=10)


@dataclass(frozen=True)
class StoredSecret:
    digest: str
    """Its hash, by which it is looked up."""
    sealed: str


def new_secret(vault: Vault) -> StoredSecret:
    secret = secrets.token_hex(24)
    return StoredSecret(digest_of(secret), vault.seal({"secret": secret}))


def url_with_secret(services: Services, path: str, sealed: str) -> str | None:
    """The URL by which others call us, or None if its secret was encrypted with another key."""
    try:
        secret = services.vault.open(sealed)["secret"]
    except WrongKey:
        return None
    return f"{services.settings.public_url or services.server.url}{path}/{secret}"


class RateLimited(Refusal):
    def __init__(self, limit: str, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"{limit}, and this one was not stored: send it again in {self.seconds} s.")


def spend_calls(rested_at: datetime, *, now: datetime, per_minute: int, of: str, count: int = 1) -> datetime:
    """Counts calls against the rate limit `of` a hook or a monitor, and returns the new `rested_at`.

    A whole minute's calls may come at once. The allowance then refills at an even rate. Raises `RateLimited`.
    """
    if rested_at - now > 2 * MINUTE:  # It is never over one minute ahead, unless the clock has been set back.
        rested_at = now
    later = max(rested_at, now) + MINUTE // per_minute * count
    if later - now > MINUTE:
        raise RateLimited(f"This {of} takes {per_minute} calls a minute", later - now - MINUTE)
    return later


async def store_refusal(clock: Clock, inbox: Inbox, refusal: NewEvent) -> None:
    """Stores a refused call's event once per key and period, so that retries and floods add no writes."""
    key = f"{refusal.key}:{(clock.now() - EPOCH) // RECORDED_EVERY}"
    if not await Event.exists(key=key):
        await inbox.store(replace(refusal, key=key))
