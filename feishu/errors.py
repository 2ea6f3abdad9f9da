"""The errors of calls to Feishu. Each message is one sentence with the cause and, where known, the fix."""

from core.errors import CallFailed


class FeishuError(CallFailed):
    def __init__(
        self,
        message: str,
        *,
        code: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        maybe_applied: bool = False,
        log_id: str | None = None,
    ) -> None:
        super().__init__(
            message, code=code, retryable=retryable, retry_after=retry_after, maybe_applied=maybe_applied
        )
        self.log_id = log_id
        """The request's log id (`x-tt-logid`), which Feishu's support asks for."""


class Unreachable(FeishuError):
    """No answer from Feishu came back."""

    def __init__(self, message: str, *, maybe_applied: bool = False) -> None:
        super().__init__(message, retryable=True, maybe_applied=maybe_applied)


class CallSkipped(FeishuError):
    """A dispensable call was not made, since others need what is left of the rate limit."""

    def __init__(self) -> None:
        super().__init__("The rate limit is needed for calls that matter more.", retryable=True)


class BadCredentials(FeishuError):
    """The app id or secret is wrong, or belongs to the other brand's host."""


class MissingScope(FeishuError):
    def __init__(
        self,
        message: str,
        *,
        scopes: tuple[str, ...] = (),
        code: int | None = None,
        log_id: str | None = None,
    ) -> None:
        super().__init__(message, code=code, log_id=log_id)
        self.scopes = scopes
        """The scopes that Feishu named. Granting any one of them is enough."""


class QuotaSpent(FeishuError):
    """The tenant has no API calls left this month."""


class BadCard(FeishuError):
    """Feishu will not show this card, though it may take the same words as text."""


class CardNotReady(BadCard):
    """Feishu does not know this CardKit card, which happens at times just after it was created."""


class CardAlreadySent(BadCard):
    """A message already shows this CardKit card. Feishu does not say which."""


class ContentRefused(FeishuError):
    """The tenant's content policy or leak filter bars these words, in whatever form."""


class ReplyRefused(FeishuError):
    """The message is there, but Feishu takes no reply to it."""


class TargetGone(FeishuError):
    """The message or topic was recalled, deleted or hidden from us."""
