"""Whether a message in a group starts the watch's work. Each refusal has a reason, which is stored."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from feishu.messages import Message
from storage.reasons import Reason

CONTENT_TYPES = frozenset({"text", "post", "interactive", "image", "file", "media", "audio", "merge_forward"})


@dataclass(frozen=True)
class WatchFilter:
    """What is known of the group and the bot."""

    since: datetime | None
    enabled: bool
    sender_types: Collection[str]
    our_ids: Collection[str]
    """The bot's open id and app id: events use the first, and history uses the second."""
    other_bots: Collection[str] = ()
    """The ids of the group's other bots, needed because history does not say which mentions are of bots."""


def ineligibility(message: Message, watch: WatchFilter, *, text: str, is_command: bool) -> Reason | None:
    # A webhook bot may come with no sender at all, and it is an app like any other.
    kind = "user" if message.sender_type == "user" else "app"
    others = [mention for mention in message.mentions if mention.open_id not in watch.our_ids]
    if watch.since is None:
        return Reason.NOT_MENTIONED
    if message.sender_id in watch.our_ids:
        return Reason.OWN_MESSAGE
    # Chat routing ignores mentions by apps, so an app's alert that mentions us is handled once, by the watch.
    if kind == "user" and len(others) < len(message.mentions):
        return Reason.MENTIONS_THE_BOT
    if message.root_id:
        return Reason.NOT_A_NEW_TOPIC
    if not watch.enabled:
        return Reason.WATCH_DISABLED
    if message.created_at and message.created_at < watch.since.replace(microsecond=0):
        return Reason.BEFORE_ENROLMENT
    if message.deleted:
        return Reason.RECALLED
    # A card's words may be unknown until it is fetched.
    if message.msg_type not in CONTENT_TYPES or not (text.strip() or message.msg_type == "interactive"):
        return Reason.NO_CONTENT
    if kind not in watch.sender_types:
        return Reason.SENDER_TYPE
    if is_command:
        return Reason.MANAGEMENT_COMMAND
    if kind == "app" and any(mention.is_bot or mention.open_id in watch.other_bots for mention in others):
        return Reason.MENTIONS_OTHER_BOT
    return None
