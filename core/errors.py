"""The errors that people and agents get to read."""

from typing import Self

from core.language import LocalizedText


class Refusal(Exception):
    """A request that cannot be met, as a sentence with the cause and the fix.

    People are shown `phrase`, so one that they can meet takes a `LocalizedText`. Agents get `str()`: the English, after
    the name of the `argument` at fault, if there is one. A form marks that argument's field instead.
    """

    def __init__(self, why: str | LocalizedText, *, argument: str | None = None) -> None:
        self.phrase = LocalizedText(en=why, zh=why) if isinstance(why, str) else why
        self.argument = argument
        super().__init__(f"`{argument}` is not valid. {self.phrase.en}" if argument else self.phrase.en)

    def shown_as(self, phrase: LocalizedText, *, argument: str | None = None) -> Self:
        """Sets the text that people see, and its form field, for a refusal whose own text is written for agents."""
        self.phrase, self.argument = phrase, argument
        return self


class Forbidden(Refusal):
    """The caller may not ask for this."""


class CallFailed(Exception):
    """A call to another service did not go through. The text is one sentence, and holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        code: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        maybe_applied: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable
        self.retry_after = retry_after
        """Seconds that the service asked us to wait."""
        self.maybe_applied = maybe_applied
        """The service may have done what was asked, although we never heard so."""
