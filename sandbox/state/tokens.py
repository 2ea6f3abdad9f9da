"""Access tokens: the tenant's, and each person's with the device code and consent behind it."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sandbox.clock import Clock
from sandbox.state.members import Member

TENANT_TOKEN_LIFETIME = timedelta(hours=2)
RENEWAL_WINDOW = timedelta(minutes=30)


class Tokens:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._expiries: dict[str, datetime] = {}
        self._newest = ""

    def issue(self) -> tuple[str, int]:
        """A token and its seconds left. The previous one stays valid until its own expiry."""
        if self._left(self._newest) < RENEWAL_WINDOW:
            self._newest = f"t-{secrets.token_hex(20)}"
            self._expiries[self._newest] = self._clock.now() + TENANT_TOKEN_LIFETIME
        return self._newest, int(self._left(self._newest).total_seconds())

    def valid(self, token: str) -> bool:
        return self._left(token) > timedelta(0)

    def expire_all(self) -> None:
        self._expiries.clear()

    def _left(self, token: str) -> timedelta:
        expiry = self._expiries.get(token)
        return expiry - self._clock.now() if expiry else timedelta(0)


OFFLINE = "offline_access"
CONSENT_LIFETIME = timedelta(days=365)


@dataclass(eq=False)
class DeviceRequest:
    """One device code's life."""

    user_code: str
    url: str
    scopes: frozenset[str]
    expires_at: datetime
    interval: float
    state: Literal["pending", "approved", "denied", "collected"] = "pending"
    polled_at: datetime | None = None
    consent: "Consent | None" = None


@dataclass(eq=False)
class Consent:
    user: Member
    scopes: frozenset[str]
    lapses_at: datetime
    revoked: bool = False


@dataclass(eq=False)
class UserToken:
    """An access token or a refresh token."""

    consent: Consent
    expires_at: datetime
    used: bool = False


class Grants:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.requests: dict[str, DeviceRequest] = {}
        self.consents: list[Consent] = []
        self.access_tokens: dict[str, UserToken] = {}
        self.refresh_tokens: dict[str, UserToken] = {}
        self.enabled: set[str] | None = None
        """The user scopes that the app may ask for. None allows any."""
        self.interval: float = 5
        self.lifetime = 600
        self.access_lifetime = 7200
        self.refresh_lifetime = 7 * 24 * 3600
        self.slow_downs = 0
        """How many of the next polls are told to slow down, however patient they were."""

    def consent(self, user: Member, scopes: frozenset[str]) -> Consent:
        self.consents.append(Consent(user, scopes, self._clock.now() + CONSENT_LIFETIME))
        return self.consents[-1]

    def granted_by(self, user: Member) -> frozenset[str]:
        now = self._clock.now()
        standing = (c for c in self.consents if c.user is user and not c.revoked and now < c.lapses_at)
        return frozenset(scope for consent in standing for scope in consent.scopes)

    def issue_access(self, consent: Consent) -> tuple[str, int]:
        """A token and its seconds left."""
        # Real ones take 1 to 2 KB, which a short column would cut.
        token = f"u-{secrets.token_urlsafe(900)}"
        expires_at = self._clock.now() + timedelta(seconds=self.access_lifetime)
        self.access_tokens[token] = UserToken(consent, expires_at)
        return token, self.access_lifetime

    def issue_refresh(self, consent: Consent) -> tuple[str, int]:
        token, now = f"ur-{secrets.token_urlsafe(900)}", self._clock.now()
        expires_at = min(now + timedelta(seconds=self.refresh_lifetime), consent.lapses_at)
        self.refresh_tokens[token] = UserToken(consent, expires_at)
        return token, int((expires_at - now).total_seconds())
