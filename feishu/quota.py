"""Feishu's monthly quota of calls: what counts towards it, and holding back once it is spent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from enum import StrEnum

from core.clock import Clock
from feishu.errors import FeishuError, QuotaSpent

TRY_AGAIN_AFTER = timedelta(minutes=5)


class CallKind(StrEnum):
    MESSAGES = "messages"
    STREAMING = "streaming"
    POLLING = "polling"
    CATCH_UP = "catch_up"
    READING = "reading"
    WORKSPACE = "workspace"
    FREE = "free"
    """Tokens, authorisation and the connection, which Feishu leaves out of the quota."""
    REFUSED = "refused"
    """Calls that Feishu refused because the quota is spent."""


_FREE = ("/open-apis/auth/", "/open-apis/authen/", "/oauth/", "/callback/")
_OF_CHATS = ("/open-apis/im/", "/open-apis/cardkit/", "/open-apis/bot/", "/open-apis/application/")
_purpose: ContextVar[CallKind | None] = ContextVar("purpose", default=None)


@contextmanager
def counted_as(kind: CallKind) -> Iterator[None]:
    """Counts the calls inside the `with` block as `kind`, for calls whose path does not show their purpose."""
    token = _purpose.set(kind)
    try:
        yield
    finally:
        _purpose.reset(token)


def kind_of(method: str, path: str) -> CallKind:
    if path.startswith(_FREE):
        return CallKind.FREE
    if purpose := _purpose.get():
        return purpose
    if not path.startswith(_OF_CHATS):
        return CallKind.WORKSPACE
    return CallKind.READING if method == "GET" else CallKind.MESSAGES


class QuotaMeter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._held_back: dict[str, tuple[datetime, QuotaSpent]] = {}
        # `bot/wiring.py` sets this to `ApiUsage.count` (`handlers/base/quota.py`).
        self.count: Callable[[CallKind], None] = lambda _: None

    def admit(self, api: str) -> None:
        """Raises `QuotaSpent` while this API is refused for quota, but lets one call try every `TRY_AGAIN_AFTER`."""
        if api in self._held_back:
            refused_at, error = self._held_back[api]
            now = self._clock.now()
            if timedelta() <= now - refused_at < TRY_AGAIN_AFTER:
                raise error.with_traceback(None)
            self._held_back[api] = now, error

    def answered(self, api: str, kind: CallKind, error: FeishuError | None = None) -> None:
        """Records a call's result. A failed call does not count towards the quota, as Feishu does not count it."""
        if isinstance(error, QuotaSpent):
            self._held_back[api] = self._clock.now(), error
            self.count(CallKind.REFUSED)
            return
        self._held_back.pop(api, None)
        if not error:
            self.count(kind)
