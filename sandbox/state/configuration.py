"""What the app's published version subscribes to, and the scopes that it has yet to be granted."""

from dataclasses import dataclass, field

MESSAGES = "im.message.receive_v1"
CLICKS = "card.action.trigger"
EVENTS = (
    MESSAGES,
    "im.message.recalled_v1",
    "im.chat.member.bot.added_v1",
    "im.chat.member.bot.deleted_v1",
    "im.chat.member.user.added_v1",
    "im.chat.member.user.deleted_v1",
    "im.chat.member.user.withdrawn_v1",
    "im.chat.disbanded_v1",
    "im.chat.updated_v1",
    "drive.notice.comment_add_v1",
)


@dataclass
class AppConfiguration:
    events: set[str] = field(default_factory=lambda: set(EVENTS))
    callbacks: set[str] = field(default_factory=lambda: {CLICKS})
    callback_type: str | None = None
    """`websocket` or `webhook`, once one has been chosen."""
    pending_scopes: set[str] = field(default_factory=set)
    version_id: str = "oav_sandbox"
