"""Posts a text in a document's comments, piece by piece. Feishu has no idempotency key here, so we read back."""

import asyncio
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from pydantic import BaseModel

from cards.kit.plain_text import plain_text
from cards.kit.splitter import split_text
from feishu.comments import Reply, handle
from feishu.errors import FeishuError
from handlers.base.services import Services
from handlers.comments.content import CommentText
from handlers.comments.documents import document_at
from storage.db.database import Database
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import Outbox

MAX_PIECE_BYTES = 9000
"""The size of one piece. Feishu allows 10,000 characters, but we count bytes, since we cannot tell how it counts."""
VISIBLE_WITHIN = timedelta(seconds=10)
"""How long to wait before reading back, since a new reply may not be readable at once."""
MAX_CLOCK_SKEW = timedelta(minutes=10)
MAX_DELIVERIES_SEARCHED = 200


class ReplyProgress(BaseModel):
    """How much of a reply has been sent. It is kept in the delivery's content, so that any node can continue."""

    posted: list[str] = []
    """The handle of each piece that has been posted."""
    in_doubt_since: datetime | None = None
    """When the next piece was sent, if we do not know whether it was posted."""
    private_since: datetime | None = None
    """When we first tried the private chat."""
    private_because: str = ""
    private_parts: int = 0
    """How many messages the text takes in the private chat."""
    private_sent: list[str | None] = []
    """The message id of each private message that has been sent."""

    @classmethod
    def of(cls, delivery: Delivery) -> "ReplyProgress":
        return cls.model_validate(delivery.content.get("progress", {}))

    async def save(self, database: Database, outbox: Outbox, delivery: Delivery) -> None:
        delivery.content = delivery.content | {"progress": self.model_dump(mode="json")}
        if not await database.write_with_retry(lambda tx: outbox.save_content(tx, delivery)):
            raise FeishuError("Another attempt has taken this delivery over.", retryable=True)


@lru_cache(maxsize=50)
def pieces_of(said: CommentText) -> list[str]:
    text = plain_text(said.text) if said.is_markdown else said.text
    # While it is cut, each character that will be escaped takes the room of its entity.
    padded = text.replace("\0", "").translate({ord(character): f"{character}\0" for character in "&<>"})
    cut = (piece.replace("\0", "").strip("\n") for piece in split_text(padded, MAX_PIECE_BYTES))
    pieces = [piece for piece in cut if piece.strip()]
    if len(pieces) == 1:
        return pieces
    return [f"({number}/{len(pieces)}) {piece}" for number, piece in enumerate(pieces, start=1)]


def find_piece(piece: str, ours: Mapping[str, Reply], *, since: datetime, known: Iterable[str]) -> str | None:
    """The handle of our new reply with this piece's text. It skips `known`: earlier replies may have the same text."""
    taken, words = set(known), "".join(piece.split())
    for name, reply in ours.items():
        is_new = name not in taken and (reply.created_at or since) >= since - MAX_CLOCK_SKEW
        if is_new and "".join(reply.text(without=reply.people).split()) == words:
            return name
    return None


class ReplyAttempt:
    """One attempt to post a delivery's text in a comment thread."""

    def __init__(self, services: Services, delivery: Delivery, progress: ReplyProgress) -> None:
        self._services, self._delivery, self._progress = services, delivery, progress
        self._drive = services.feishu.drive
        self._document, self._comment_id = document_at(delivery.address), delivery.address.topic or ""

    async def post(self, said: CommentText, *, is_whole: bool, is_solved: bool) -> bool:
        """Posts the remaining pieces, unless the comment is resolved and so unseen. Returns whether all are posted."""
        pieces, progress = await asyncio.to_thread(pieces_of, said), self._progress
        if progress.in_doubt_since:
            await self._read_back(pieces[len(progress.posted)], progress.in_doubt_since, is_whole=is_whole)
        # A new comment stands apart from the question, so it mentions the asker.
        asker = [self._delivery.address.person] if is_whole and self._delivery.address.person else []
        for piece in [] if is_solved else pieces[len(progress.posted) :]:
            mentions = [] if progress.posted else list(dict.fromkeys([*asker, *said.mentions]))
            await self._post(piece, mentions, is_whole=is_whole)
        return len(progress.posted) == len(pieces)

    async def _post(self, piece: str, mentions: list[str], *, is_whole: bool) -> None:
        await self._record(in_doubt_since=self._services.clock.now())
        try:
            if is_whole:
                name = handle(await self._drive.add_comment(self._document, piece, mentions))
            else:
                reply_id = await self._drive.reply(self._document, self._comment_id, piece, mentions)
                name = handle(self._comment_id, reply_id)
        except FeishuError as error:
            await self._record(in_doubt_since=self._services.clock.now() if error.maybe_applied else None)
            raise
        await self._record(posted=name)

    async def _read_back(self, piece: str, since: datetime, *, is_whole: bool) -> None:
        clock = self._services.clock
        if (wait := min(since + VISIBLE_WITHIN - clock.now(), VISIBLE_WITHIN)) > timedelta():
            await clock.sleep(wait.total_seconds())
        if is_whole:
            comments = await self._drive.whole_comments(self._document)
            replies = {handle(one.id): one.replies[0] for one in comments if one.replies}
        else:
            thread = await self._drive.thread(self._document, self._comment_id)
            replies = {handle(thread.id, one.id): one for one in thread.replies}
        us = (self._services.identity.bot_open_id, self._services.feishu.app_id, "")
        ours = {name: reply for name, reply in replies.items() if reply.author in us}
        known = [*self._progress.posted, *await self._posted_before(ours)]
        await self._record(posted=find_piece(piece, ours, since=since, known=known))

    async def _posted_before(self, names: Iterable[str]) -> list[str]:
        """The handles that were posted by this thread's deliveries, or as new comments by another thread's."""
        here = Delivery.filter(state=DeliveryState.SENT, conversation=self._delivery.conversation)
        earlier = await here.order_by("-id").limit(MAX_DELIVERIES_SEARCHED)
        earlier += await Delivery.filter(message_id__in=list(names)[-MAX_DELIVERIES_SEARCHED:])
        return [name for delivery in earlier for name in ReplyProgress.of(delivery).posted]

    async def _record(self, *, posted: str | None = None, in_doubt_since: datetime | None = None) -> None:
        self._progress.posted += [posted] if posted else []
        self._progress.in_doubt_since = in_doubt_since
        await self._progress.save(self._services.database, self._services.outbox, self._delivery)
