"""The one notice of a gap: how long it was, what was found, and what may be missing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cards.kit.text import day_and_time, describe_duration
from core.config.settings import Settings
from core.language import LocalizedText, joined
from core.run_status import Firing
from handlers.base.connectivity import OutageCause
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from handlers.group_watch.downtime.gaps import LONG_GAP, OVER_BUDGET, Gap, load_coverage, save_coverage
from handlers.group_watch.history import HISTORY
from storage.db.transaction import Transaction
from storage.models import Chat, Event, HistoryCursor, LateRequest, Person, Run

MIN_REPORTED_GAP = timedelta(minutes=2)
"""The shortest gap to report. The heartbeat is stored only once a minute, so a restart can look like a gap of
that length, even while other nodes are up.
"""
MAX_NAMED_CHATS = 5

TITLE = LocalizedText(en="I was away for {length}", zh="我离线了 {length}")
SCOPE_TITLE = LocalizedText(en="I cannot look for missed messages", zh="无法查找错过的消息")
WHEN = LocalizedText(en="From {began} to {ended}: {cause}.", zh="{began} 至 {ended}：{cause}。")
CAUSES: dict[OutageCause, LocalizedText] = {
    "stopped": LocalizedText(en="larkwatch was not running", zh="larkwatch 没有运行"),
    "asleep": LocalizedText(
        en="the machine was asleep, or its clock jumped", zh="电脑休眠了，或者时钟发生了跳变"
    ),
    "disconnected": LocalizedText(en="the connection to Feishu was down", zh="与飞书的连接中断了"),
    "storage": LocalizedText(en="the database could not be written", zh="数据库无法写入"),
}
FOUND = LocalizedText(
    en="Found in history: {count} missed message(s).", zh="在历史消息里找回了 {count} 条错过的消息。"
)
FOUND_NONE = LocalizedText(en="I found no missed message.", zh="没有发现错过的消息。")
ASKED = LocalizedText(
    en="{count} request(s) were too old to run unasked: their senders can choose Run or Skip.",
    zh="有 {count} 条请求已过去太久，没有直接运行，发送者可以选择运行或跳过。",
)
FIRES = LocalizedText(
    en="{count} scheduled run(s) were missed: see /schedules.",
    zh="错过了 {count} 次定时运行，详见 /schedules。",
)
NO_SCOPE = LocalizedText(
    en="Not read, for lack of the scope {scope}: {chats}. Grant it and publish a new version.",
    zh="缺少 {scope} 权限，没能读取：{chats}。请开通该权限并发布新版本。",
)
UNREAD = LocalizedText(en="Not read: {chats}. {problem}", zh="没能读取：{chats}。{problem}")
TRIED_AGAIN = LocalizedText(en="I will try again.", zh="稍后会再试。")
NOT_YET_READ = LocalizedText(
    en="Not read yet, to keep within the monthly budget: {chats}. I will read them as it allows.",
    zh="为了不超出每月调用预算，暂时没有读取：{chats}。预算允许时会补读。",
)
TOO_BUSY = LocalizedText(
    en="Too much was said to read it all in: {chats}.", zh="消息太多，只读取了一部分：{chats}。"
)
LEFT_OUT = LocalizedText(
    en="{count} less recent chat(s) and topic(s) were not read.",
    zh="另有 {count} 个较早的会话和话题没有读取。",
)
AND_MORE = LocalizedText(en="{count} more", zh="另外 {count} 个")
NOT_RECOVERABLE = LocalizedText(
    en="Clicks on cards in that time were lost, so click again. {others} arrive only if Feishu resends them.",
    zh="这段时间里的卡片点击已丢失，请重新点击。{others}只有飞书重发时才能收到。",
)
QUIET_CHATS = LocalizedText(
    en="Messages in new or long-quiet chats and topics", zh="新的或久未活跃的会话和话题里的消息，"
)
WITH_COMMENTS = LocalizedText(
    en="Document comments, and messages in new or long-quiet chats and topics,",
    zh="文档评论，以及新的或久未活跃的会话和话题里的消息，",
)


@dataclass(frozen=True)
class GapSummary:
    found: int
    asked: int
    fires: int
    unread: Sequence[HistoryCursor]

    @property
    def are_news(self) -> bool:
        failed = any(cursor.problem != OVER_BUDGET for cursor in self.unread)
        return bool(self.found or self.asked or self.fires or failed)


async def close_gap(tx: Transaction, services: Services, back_at: datetime | None) -> None:
    """Clears the stored gap, and tells the owner if it matters. It does nothing if another gap came after `back_at`."""
    coverage = await load_coverage(services.feishu)
    if not (coverage and coverage.gap and coverage.back_at == back_at):
        return
    gap, unread = coverage.gap, await HistoryCursor.filter(problem__isnull=False).order_by("id")
    scopes = {cursor.lacks_scope for cursor in unread if cursor.lacks_scope}
    findings = await _summarise(gap, unread) if gap.length >= MIN_REPORTED_GAP else None
    if findings and (gap.length >= LONG_GAP or findings.are_news):
        title = TITLE.format(length=describe_duration(gap.length))
        await _notify(tx, services, gap, title, await _notice_lines(services.settings, gap, findings))
    elif scopes - coverage.scopes_named:
        await _notify(tx, services, gap, SCOPE_TITLE, await _unread_in_words(unread))
    coverage.gap, coverage.scopes_named = None, scopes
    await save_coverage(tx, services.feishu, coverage)


async def _notify(
    tx: Transaction, services: Services, gap: Gap, title: LocalizedText, lines: Sequence[LocalizedText]
) -> None:
    await notify_owner(tx, services, f"gap until {gap.ended_at.isoformat()}", title, joined(lines))


async def _summarise(gap: Gap, unread: Sequence[HistoryCursor]) -> GapSummary:
    missed = Run.filter(status__in=(Firing.OFFLINE, Firing.MISSED))
    return GapSummary(
        found=await Event.filter(id__gt=gap.last_event_id, source=HISTORY).count(),
        asked=await LateRequest.filter(asked_at__gt=gap.began_at).count(),
        fires=await missed.filter(due_at__gte=gap.began_at, due_at__lte=gap.ended_at).count(),
        unread=unread,
    )


async def _notice_lines(settings: Settings, gap: Gap, findings: GapSummary) -> list[LocalizedText]:
    began, ended = (day_and_time(settings.local(at)) for at in (gap.began_at, gap.ended_at))
    others = WITH_COMMENTS if settings.document_comments else QUIET_CHATS
    return [
        WHEN.format(began=began, ended=ended, cause=CAUSES[gap.cause]),
        FOUND.format(count=findings.found) if findings.found else FOUND_NONE,
        *_counted((ASKED, findings.asked), (FIRES, findings.fires)),
        *await _unread_in_words(findings.unread),
        *([TOO_BUSY.format(chats=await _named(gap.too_busy))] if gap.too_busy else []),
        *_counted((LEFT_OUT, gap.left_out)),
        NOT_RECOVERABLE.format(others=others),
    ]


def _counted(*counts: tuple[LocalizedText, int]) -> Iterator[LocalizedText]:
    return (words.format(count=count) for words, count in counts if count)


async def _unread_in_words(unread: Sequence[HistoryCursor]) -> list[LocalizedText]:
    lines = []
    for scope in sorted({cursor.lacks_scope for cursor in unread if cursor.lacks_scope}):
        chats = {cursor.chat_id for cursor in unread if cursor.lacks_scope == scope}
        lines.append(NO_SCOPE.format(scope=scope, chats=await _named(chats)))
    if others := [cursor for cursor in unread if not cursor.lacks_scope and cursor.problem != OVER_BUDGET]:
        line = UNREAD.format(chats=await _named({one.chat_id for one in others}), problem=others[0].problem)
        lines.append(joined([line, TRIED_AGAIN], " ") if any(one.due_at for one in others) else line)
    if put_off := {cursor.chat_id for cursor in unread if cursor.problem == OVER_BUDGET}:
        lines.append(NOT_YET_READ.format(chats=await _named(put_off)))
    return lines


async def _named(chat_ids: Collection[str]) -> LocalizedText:
    names: list[LocalizedText | str] = []
    for chat_id in sorted(chat_ids)[:MAX_NAMED_CHATS]:
        chat = await Chat.get_or_none(id=chat_id)
        peer = await Person.get_or_none(open_id=chat.peer) if chat and chat.peer else None
        names.append((peer and peer.name) or (chat and chat.name) or chat_id)
    return joined([*names, *_counted((AND_MORE, len(chat_ids) - len(names)))], ", ")
