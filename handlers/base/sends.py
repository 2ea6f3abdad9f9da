"""What the tools that send return, and how a feature takes over a call of `feishu_im_send`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.address import Address
from core.caller import Caller
from core.operation import Result

if TYPE_CHECKING:
    from handlers.base.services import Services


class Posted(Result):
    message_id: str
    """While the message is queued, this is its delivery id."""
    chat_id: str
    sent: bool
    queued: bool | None = None
    """Feishu could not be reached. The message is stored and will be sent: do not send it again."""
    delivery_id: str | None = None
    """Works wherever a message id does."""


class SendResult(Posted):
    msg_type: str
    parts: int | None = None
    """How many messages a long text was split into."""
    pictures_not_shown: dict[str, str] | None = None
    """The pictures that were left out of the text, and why."""
    in_review: bool | None = None
    """The topic is in review mode: this goes out only if someone publishes it."""
    silent: bool | None = None
    """The run is complete, and nothing was to be sent."""
    failed_targets: dict[str, str] | None = None
    """The targets that a run's report missed, and why. The others have it, so do not send it again."""


@dataclass(frozen=True)
class SendRequest:
    text: str
    """Empty for a card, a post or a file."""
    is_markdown: bool
    run_id: str | None
    mentions: tuple[str, ...]


@dataclass(frozen=True)
class SendInterceptor:
    """Functions with which a feature handles a call of `feishu_im_send` itself.

    Each is called before anything is stored. It returns the call's result, raises `Refusal`, or passes with None.
    """

    before_addressing: "Callable[[Services, Caller, SendRequest], Awaitable[SendResult | None]] | None" = None
    """Called before the destination is resolved, so it can take a call that names none."""
    at_address: "Callable[[Services, Caller, SendRequest, Address], Awaitable[SendResult | None]] | None" = (
        None
    )
