"""Reads the comment that an event names, its mentions of the bot, and its document."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import urljoin

from core.clock import Clock
from core.lenient_json import JsonObject
from feishu.client import FeishuClient
from feishu.comments import Comment, Document, Notification, Reply
from feishu.documents import Section, Tree
from feishu.errors import FeishuError, TargetGone
from handlers.base.deferral import fetch_with_timeout, should_retry_optional_fetch
from handlers.base.services import Services
from handlers.comments.documents import DocumentLink, default_url
from storage.models import Event

log = logging.getLogger(__name__)


def reply_named(notification: Notification, comment: Comment) -> Reply | None:
    return next((reply for reply in comment.replies if notification.reply_id in (None, reply.id)), None)


def our_mentions(notification: Notification, reply: Reply) -> list[str]:
    """The reply's mentions of the bot. The event's flag is trusted only for a mention with no open id to compare."""
    return [
        person
        for person in reply.people
        if person == notification.recipient or (notification.says_mentioned and not person.startswith("ou_"))
    ]


T = TypeVar("T")
RETRY_DELAYS_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0)
"""The pauses between attempts to read a reply, since its event can come before it is readable."""
# Their sum must stay under the router's `HANDLER_SECONDS`.
WIKI_SECONDS, COMMENT_SECONDS, BODY_SECONDS, LABEL_SECONDS = 5, 25, 20, 5
MAX_BLOCKS = 10_000


async def document_of(clock: Clock, feishu: FeishuClient, notification: Notification) -> Document:
    """The document that the comment belongs to. For a wiki page, that is the document behind the page."""
    if notification.document.file_type != "wiki":
        return notification.document
    return (
        await fetch_with_timeout(clock, WIKI_SECONDS, feishu.drive.wiki_page(notification.document))
    ).document


async def read_request(
    clock: Clock, feishu: FeishuClient, notification: Notification
) -> tuple[Comment, Reply]:
    return await fetch_with_timeout(clock, COMMENT_SECONDS, _read_when_shown(clock, feishu, notification))


async def read_document(
    services: Services, event: Event, document: Document
) -> tuple[DocumentLink, list[Section] | None]:
    """Fetches a document's title, link and sections. The sections are None unless it is a docx."""
    title, sections = "", None
    if document.file_type == "docx":
        blocks = await fetch_with_timeout(services.clock, BODY_SECONDS, _blocks(services.feishu, document))
        title, sections = await asyncio.to_thread(_as_markdown, blocks)
    drive = services.feishu.drive
    (label, label_error), (page, page_error) = await asyncio.gather(
        _optional(services.clock, drive.label(document)), _optional(services.clock, drive.wiki_page(document))
    )
    for error in (label_error, page_error):
        if error and should_retry_optional_fetch(event, error):
            raise error
    url = (label and label.url) or default_url(services.settings, document)
    if page and page.token:
        url = urljoin(url, f"/wiki/{page.token}")
    return DocumentLink(
        title=title or (page and page.title) or (label and label.title) or "", url=url
    ), sections


async def _read_when_shown(
    clock: Clock, feishu: FeishuClient, notification: Notification
) -> tuple[Comment, Reply]:
    for pause in RETRY_DELAYS_SECONDS:
        try:
            return await _read_once(feishu, notification)
        except TargetGone:
            await clock.sleep(pause)
    return await _read_once(feishu, notification)


async def _read_once(feishu: FeishuClient, notification: Notification) -> tuple[Comment, Reply]:
    comment = await feishu.drive.thread(notification.document, notification.comment_id)
    if not (reply := reply_named(notification, comment)):
        raise TargetGone("Feishu does not show that reply; it may have been deleted.")
    return comment, reply


async def _blocks(feishu: FeishuClient, document: Document) -> list[JsonObject]:
    blocks: list[JsonObject] = []
    async for page in feishu.drive.blocks(document):
        blocks += page
        if len(blocks) >= MAX_BLOCKS:
            break
    return blocks


def _as_markdown(blocks: list[JsonObject]) -> tuple[str, list[Section]]:
    tree = Tree(blocks)
    return tree.title, list(tree.sections())


async def _optional(clock: Clock, call: Awaitable[T]) -> tuple[T | None, FeishuError | None]:
    """Returns a call's error instead of raising it. Most documents are in no wiki, and the default link also works."""
    try:
        return await fetch_with_timeout(clock, LABEL_SECONDS, call), None
    except FeishuError as error:
        log.debug("Could not learn all about a document: %s", error)
        return None, error
