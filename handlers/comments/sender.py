"""The outbox's sender for comment threads: words go to the thread if it takes them, and all else to private chat."""

import asyncio
import logging

from core.language import LocalizedText
from feishu.client import FeishuClient
from feishu.errors import ContentRefused, FeishuError, TargetGone
from handlers.base.sender import Parts, Sender, Sent, retry_delay
from handlers.base.services import Services
from handlers.comments.content import CommentReaction, CommentText, comment_text_of
from handlers.comments.documents import document_at, is_refused_type
from handlers.comments.private_fallback import say_privately, show_privately, update_privately
from handlers.comments.reactions import WORKING_EMOJI, clear_reactions
from handlers.comments.replies import ReplyAttempt, ReplyProgress, pieces_of
from handlers.delivery.failure_notices import notify_of_failure
from storage.models import Delivery

log = logging.getLogger(__name__)

RESOLVED = LocalizedText(
    en="The comment has been resolved, so I am answering here.", zh="那条评论已解决，所以在这里回复。"
)
REFUSED = LocalizedText(en="I could not post this there. {error}", zh="无法在评论里回复。{error}")
NO_REPLIES_THERE = LocalizedText(
    en="Feishu takes no reply from a bot in this kind of document, so I am answering here.",
    zh="飞书不支持机器人在这类文档里回复评论，所以在这里回复。",
)
MAYBE_THERE = LocalizedText(
    en="This may be there too, but I cannot check. {error}", zh="评论里可能也有这条回复，但无法确认。{error}"
)


async def send_to_comment(services: Services, delivery: Delivery) -> Sent:
    """Makes one attempt to send a delivery that is addressed to a comment thread. Raises `FeishuError`."""
    if delivery.content["kind"] == "reaction":
        mark, document = CommentReaction.model_validate(delivery.content), document_at(delivery.address)
        await services.feishu.drive.react(document, mark.reply_id, WORKING_EMOJI, remove=mark.remove)
        return Sent()
    if delivery.updates:
        return await update_privately(services, delivery)
    progress = ReplyProgress.of(delivery)
    if said := comment_text_of(delivery.content):
        sent = await _say(services, delivery, progress, said)
    else:
        sent = await show_privately(services, delivery, progress)
    await services.database.write_with_retry(
        lambda tx: clear_reactions(tx, services.outbox, delivery.address)
    )
    return sent


async def _say(services: Services, delivery: Delivery, progress: ReplyProgress, said: CommentText) -> Sent:
    if not progress.private_since:
        if not (obstacle := await _reply(services, delivery, progress, said)):
            return Sent(next(iter(progress.posted), None))
        progress.private_because = obstacle.in_language(services.settings.lang)
        if said.only_here:
            raise FeishuError("The comment is resolved." if obstacle is RESOLVED else obstacle.en)
    return await say_privately(services, delivery, progress, said)


async def _reply(
    services: Services, delivery: Delivery, progress: ReplyProgress, said: CommentText
) -> LocalizedText | None:
    """Posts the text in the thread. Returns None on success, or the reason why it can never be posted there."""
    try:
        is_whole, is_solved = await _state(services.feishu, delivery)
        is_out = await ReplyAttempt(services, delivery, progress).post(
            said, is_whole=is_whole, is_solved=is_solved
        )
    except FeishuError as error:
        if isinstance(error, ContentRefused) or retry_delay(error, attempts=delivery.attempts) is not None:
            raise
        if is_refused_type(document_at(delivery.address), error):
            return NO_REPLIES_THERE
        return (MAYBE_THERE if progress.in_doubt_since else REFUSED).format(error=error)
    return None if is_out else RESOLVED


async def _state(feishu: FeishuClient, delivery: Delivery) -> tuple[bool, bool]:
    """Whether the comment is on the whole document, and whether it is resolved.

    Both are False for a comment that we may not read, since it may still take a reply.
    """
    address = delivery.address
    try:
        comment = await feishu.drive.comment(document_at(address), address.topic or "")
    except FeishuError as error:
        if isinstance(error, TargetGone) or retry_delay(error, attempts=delivery.attempts) is not None:
            raise
        log.info("Replying to %s without having read it: %s", delivery.conversation, error)
        return False, False
    return comment.is_whole, comment.is_solved


async def _parts(delivery: Delivery) -> Parts | None:
    """Which pieces of the text have arrived. They are sent in order, and sending stops at the first failure."""
    if not (said := comment_text_of(delivery.content)):
        return None
    if (progress := ReplyProgress.of(delivery)).private_since:
        count, out, in_doubt = progress.private_parts, len(progress.private_sent), delivery.may_have_arrived
    else:
        count, out = len(await asyncio.to_thread(pieces_of, said)), len(progress.posted)
        in_doubt = progress.in_doubt_since is not None
    if count < 2:
        return None
    arrived, rest = list(range(1, out + 1)), list(range(out + 1, count + 1))
    if delivery.is_pending:
        return Parts(count=count, arrived=arrived, missing=[], uncertain=[], waiting=rest)
    return Parts(count=count, arrived=arrived, missing=rest[in_doubt:], uncertain=rest[:in_doubt], waiting=[])


COMMENT_SENDER = Sender(send_to_comment, safe_to_repeat_for=None, parts=_parts, on_failure=notify_of_failure)
