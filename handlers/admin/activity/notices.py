"""The notification centre: every notice, and whether the owner has read it."""

import json
import re

from pydantic import Field

from core.caller import Caller
from core.errors import Refusal
from core.language import Language, LocalizedText
from core.operation import Arguments, Result
from handlers.base.directory import names_of
from handlers.base.notices import is_report, mark_all_notices_read, markdown_pools, set_notices_read
from handlers.base.paging import ABOVE_EVERY_ID, PAGE_SIZE, RowId, page_of
from handlers.base.services import Services
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import to_microseconds
from storage.models import Notice

MAX_NAMED_IDS = 200
NAMED_ID = re.compile(r"\bo[cu]_\w+", re.ASCII)
NO_NOTICE = LocalizedText(en="There is no notice {id}: reload the list.", zh="没有通知 {id}，请刷新列表。")


class NoticeFilter(Arguments):
    unread_only: bool = False
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,17}-[0-9]{1,17}$")
    """The `next_cursor` of the previous page."""
    lang: Language | None = None


class NoticeRecord(Result):
    notice_id: str
    title: str
    detail: str
    is_report: bool
    """`detail` is what a scheduled run reported."""
    is_markdown: bool
    pool: str
    """What it is about. Notices that share it are repeats of each other."""
    story: str | None
    """The delivery id or event key of its latest case, for `why`."""
    count: int
    first_at: str
    last_at: str
    is_read: bool


class UnreadCount(Result):
    unread: int


class NoticeList(UnreadCount):
    notices: list[NoticeRecord]
    names: dict[str, str]
    """Of the chats and people whose ids their details hold."""
    next_cursor: str | None
    as_of: str
    """For `notice_read_all`."""


class MarkArguments(Arguments):
    notice_id: RowId
    more_ids: list[RowId] = Field(default=[], max_length=PAGE_SIZE)
    is_read: bool = True


class ReadAllArguments(Arguments):
    as_of: RowId | None = None
    """From `notice_list`: what has come or been repeated since stays unread."""


async def notice_list(services: Services, caller: Caller, arguments: NoticeFilter) -> NoticeList:
    """List notices, the latest first."""
    language, now = arguments.lang or services.settings.lang, services.clock.now()
    before = map(int, arguments.cursor.split("-")) if arguments.cursor else (ABOVE_EVERY_ID, 0)
    found = await sql.report(
        f"SELECT * FROM notice WHERE {'is_read = FALSE AND' if arguments.unread_only else ''}"
        " (last_at, id) < (?, ?) ORDER BY last_at DESC, id DESC LIMIT ?",
        *(*before, PAGE_SIZE + 1),
    )
    page, next_cursor = page_of(found, lambda row: f"{row['last_at']}-{row['id']}")
    notices = sql.as_models(Notice, page)
    details = {one.id: json.loads(one.body)[language] if one.body else one.detail for one in notices}
    markdown = await markdown_pools(notice.pool for notice in notices)
    ours = " ".join(details[notice.id] for notice in notices if not is_report(notice.pool))
    return NoticeList(
        names=await names_of(NAMED_ID.findall(ours)[:MAX_NAMED_IDS]),
        notices=[
            NoticeRecord(
                notice_id=str(notice.id),
                title=notice.title[language],
                detail=details[notice.id],
                is_report=is_report(notice.pool),
                is_markdown=notice.pool in markdown,
                pool=notice.pool,
                story=notice.story,
                count=notice.count,
                first_at=services.settings.iso(notice.first_at),
                last_at=services.settings.iso(notice.last_at),
                is_read=notice.is_read,
            )
            for notice in notices
        ],
        next_cursor=next_cursor,
        unread=await _unread(),
        as_of=str(to_microseconds(now)),
    )


async def notice_count(services: Services, caller: Caller, arguments: Arguments) -> UnreadCount:
    """Count the notices that have not been read."""
    return UnreadCount(unread=await _unread())


async def notice_mark(services: Services, caller: Caller, arguments: MarkArguments) -> UnreadCount:
    """Mark a notice as read, or as unread."""

    async def mark(tx: Transaction) -> int:
        ids = [int(number) for number in (arguments.notice_id, *arguments.more_ids)]
        return await set_notices_read(tx, ids, is_read=arguments.is_read)

    if not await services.database.write(mark):
        raise Refusal(NO_NOTICE.format(id=arguments.notice_id))
    return UnreadCount(unread=await _unread())


async def notice_read_all(services: Services, caller: Caller, arguments: ReadAllArguments) -> UnreadCount:
    """Mark every notice as read."""
    until = int(arguments.as_of or ABOVE_EVERY_ID)
    await services.database.write(lambda tx: mark_all_notices_read(tx, until_microseconds=until))
    return UnreadCount(unread=await _unread())


async def _unread() -> int:
    ((count,),) = await sql.report("SELECT COUNT(*) FROM notice WHERE is_read = FALSE")
    return int(count)
