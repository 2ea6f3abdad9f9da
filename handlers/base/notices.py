"""Sends notices to the owner. A repeat raises the count on the existing card instead of flooding the chat."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import timedelta

from cards.base import NoticeView, notice_card
from cards.kit.components import Card
from core.language import LocalizedText, joined
from feishu.error_codes import localize_error
from feishu.events import CARD_ACTION, MESSAGE_RECALLED, MESSAGE_RECEIVED
from handlers.base.directory import names_of, private_chat_with
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Access, Delivery, DeliveryState, Event, Notice, Person
from storage.repositories.outbox import Outbox

POOL_WINDOW = timedelta(hours=12)
REPORT_POOL = "run "
"""The prefix of the `pool` of a notice that is a run's report. The run's id follows it."""

EVENT_KINDS = {
    MESSAGE_RECEIVED: LocalizedText(en="A message", zh="一条消息"),
    MESSAGE_RECALLED: LocalizedText(en="A recall", zh="一次撤回"),
    CARD_ACTION: LocalizedText(en="A click", zh="一次卡片点击"),
    "drive.notice.comment_add_v1": LocalizedText(en="A comment", zh="一条文档评论"),
    "schedule.fired": LocalizedText(en="A scheduled run", zh="一次定时运行"),
    "task.submitted": LocalizedText(en="A task", zh="一个任务"),
    "larkwatch.monitor_message": LocalizedText(en="A monitor's message", zh="一条监控消息"),
    "larkwatch.hook": LocalizedText(en="A call of a hook", zh="一次 Webhook 调用"),
}
OTHER_EVENT = LocalizedText(en="An event of the type {type}", zh="一个 {type} 类型的事件")
IN_CHAT = LocalizedText(en="{event} in the chat “{chat}”", zh="会话「{chat}」里的{event}")
BECAUSE = LocalizedText(en="{what}: {cause}", zh="{what}：{cause}")
SEE_WHY = LocalizedText(en="Its story: `larkwatch why {key}`", zh="查看经过：`larkwatch why {key}`")
RETRY_OR_DISMISS = LocalizedText(
    en="Retry or dismiss it in the console, under Activity, or run `larkwatch retry {key}`.",
    zh="可在控制台的「动态」里重试或标为不再处理，也可运行 `larkwatch retry {key}`。",
)


async def notify_owner(
    tx: Transaction,
    services: Services,
    pool: str,
    title: LocalizedText,
    detail: LocalizedText | str,
    *,
    story: str | None = None,
    can_retry: bool = False,
    others: Iterable[str] = (),
) -> Delivery | None:
    """Stores a notice and sends its card. Notices with the same `pool` are repeats, and share one card.

    `story` is the delivery id or event key that it is about. Each of `others` gets a copy of the card.
    Returns the delivery of the owner's card, or None if the bot has no owner.
    """
    now, body = services.clock.now(), joined([detail])
    body = LocalizedText(*(text.encode(errors="replace").decode() for text in (body.en, body.zh)))
    if not is_report(pool):
        body = LocalizedText(en=body.en, zh=localize_error(body.zh).zh)
    commands = [(RETRY_OR_DISMISS if can_retry else SEE_WHY).format(key=story)] if story else []
    in_chat = joined([body, *commands])
    notice = await Notice.filter(pool=pool, first_at__gt=now - POOL_WINDOW).order_by("-id").first()
    notice = notice or Notice(pool=pool, first_at=now, count=0)
    notice.count, notice.last_at, notice.is_read = notice.count + 1, now, False
    notice.title, notice.body, notice.story = asdict(title), json.dumps(asdict(body)), story
    notice.detail = in_chat.in_language(services.settings.lang)
    card = notice_card(
        NoticeView(
            title=title,
            detail=notice.detail,
            translated=in_chat,
            is_report=is_report(pool),
            is_markdown=pool in await markdown_pools([pool]),
            count=notice.count,
            last_at=services.settings.local(now),
        )
    )
    shown = None
    if owner := services.identity.owner:
        shown = await _show(tx, services.outbox, services.messenger, owner, card, notice.delivery)
        notice.delivery = shown.uid
    copies = json.loads(notice.copies or "{}")
    for person in others:
        copies[person] = (
            await _show(tx, services.outbox, services.messenger, person, card, copies.get(person))
        ).uid
    notice.copies = json.dumps(copies) if copies else None
    await tx.save(notice)
    return shown


async def notify_owner_and_others(
    tx: Transaction,
    services: Services,
    people: Iterable[str | None],
    pool: str,
    title: LocalizedText,
    detail: LocalizedText | str,
) -> None:
    """Notifies the owner and `people`, each once. People whose access has ended were told so, and are left out."""
    others = [person for person in dict.fromkeys(people) if person and person != services.identity.owner]
    ended = await Person.filter(open_id__in=others, access__in=(Access.REVOKED, Access.ENDED))
    gone = {person.open_id for person in ended}
    await notify_owner(tx, services, pool, title, detail, others=[one for one in others if one not in gone])


async def notify_of_event(
    tx: Transaction,
    services: Services,
    pool: str,
    title: LocalizedText,
    event: Event,
    cause: str,
    *,
    can_retry: bool = False,
) -> None:
    """Sends the owner a notice about an event, with its kind, its chat and the cause."""
    what = EVENT_KINDS.get(event.type) or OTHER_EVENT.format(type=event.type)
    if chat := (await names_of([event.chat_id], tx=tx)).get(event.chat_id):
        what = IN_CHAT.format(event=what, chat=chat)
    detail = BECAUSE.format(what=what, cause=cause)
    await notify_owner(tx, services, pool, title, detail, story=event.key, can_retry=can_retry)


async def mark_notices_read(tx: Transaction, stories: Iterable[str]) -> None:
    """Marks the notices about these stories as read. One with repeats stays unread: those may still need the owner."""
    await tx.update(Notice.filter(is_read=False, count=1, story__in=list(stories)), is_read=True)


async def set_notices_read(tx: Transaction, ids: Iterable[int], *, is_read: bool) -> int:
    """Marks notices as read or unread, and returns how many of them exist."""
    return await tx.update(Notice.filter(id__in=list(ids)), is_read=is_read)


async def mark_all_notices_read(tx: Transaction, *, until_microseconds: int) -> None:
    await tx.change(
        "UPDATE notice SET is_read = TRUE WHERE is_read = FALSE AND last_at <= ?", until_microseconds
    )


async def carries_notice(delivery: Delivery) -> bool:
    card = delivery.updates or delivery.uid
    return await Notice.exists(delivery=card) or await Notice.exists(copies__contains=f'"{card}"')


def is_report(pool: str) -> bool:
    return pool.startswith(REPORT_POOL)


async def markdown_pools(pools: Iterable[str]) -> set[str]:
    """The pools whose notices are Markdown, which are agents' reports. A schedule's fixed message is plain text."""
    if not (runs := {int(pool.removeprefix(REPORT_POOL)) for pool in pools if is_report(pool)}):
        return set()
    fixed = await sql.rows(
        "SELECT run.id FROM run JOIN schedule ON schedule.id = schedule_id"
        f" WHERE run.id IN ({sql.slots(list(runs))}) AND +schedule.type = 'message'",
        *runs,
    )
    return {f"{REPORT_POOL}{run}" for run in runs - {run for (run,) in fixed}}


async def _show(
    tx: Transaction, outbox: Outbox, messenger: Messenger, person: str, card: Card, earlier: str | None
) -> Delivery:
    shown = await outbox.find(earlier) if earlier else None
    if shown and (shown.is_pending or shown.state == DeliveryState.SENT):
        await messenger.update(tx, shown.address, shown.uid, card.to_json())
        return shown
    return await messenger.send_card(tx, await private_chat_with(person), card)
