"""The steps for what followed an event in the chat: our messages, clicks on their cards, and its recall."""

from collections.abc import Iterator, Sequence

from core.clock import Clock
from core.language import LocalizedText, joined, quoted
from core.lenient_json import as_object
from feishu.error_codes import localize_error
from feishu.events import CARD_ACTION, MESSAGE_RECALLED, MESSAGE_RECEIVED
from handlers.admin.why.decision_steps import decision_in_words
from handlers.admin.why.reasons import DELIVERIES
from handlers.admin.why.states import OBSOLETE_DELIVERY_STATES
from handlers.admin.why.steps import Step, people_named
from handlers.admin.why.trail import Trail, is_from_a_tool
from handlers.base.directory import names_of
from handlers.base.identity import Identity
from handlers.comments.replies import ReplyProgress
from storage.db import sql
from storage.db.database import Database
from storage.models import CardKind, Delivery, DeliveryState, Event, Outcome, TurnState
from storage.models.inbox import IS_DECIDED
from storage.reasons import Reason
from storage.repositories.inbox import Inbox

MAX_DELIVERIES = 20

THE_ANSWER = LocalizedText(en="The answer", zh="回答")
THE_ENDING = LocalizedText(en="The card that says how the turn ended", zh="说明本轮如何结束的卡片")
THE_APOLOGY = LocalizedText(en="The notice that its text was withheld", zh="说明内容被拦截的卡片")
THE_LIVE_CARD = LocalizedText(en="The turn's card {name}", zh="这一轮的卡片 {name} ")
AN_UPDATE = LocalizedText(en="The update to our card", zh="卡片的更新")
THE_BUZZ = LocalizedText(en="The buzz to the responders", zh="给响应人的加急")
OURS = LocalizedText(en="Our {thing} {name}", zh="我们的{thing} {name} ")
THE_AGENTS = LocalizedText(en="The agent's {thing} {name}", zh="Agent 发出的{thing} {name} ")
A_PART = LocalizedText(en="{what} (part {number} of {count})", zh="{what}（第 {number} 段，共 {count} 段）")
MESSAGE, CARD = LocalizedText(en="message", zh="消息"), LocalizedText(en="card", zh="卡片")
FILE, IMAGE = LocalizedText(en="file", zh="文件"), LocalizedText(en="image", zh="图片")
PROGRESS_CARD = LocalizedText(en="progress card", zh="进度卡片")

MAY_BE_OUT = LocalizedText(
    en="{what} may have arrived, and will be tried again to be sure. {error}",
    zh="{what}可能已经送达，稍后会再试一次以确认。{error}",
)
WENT_TO = LocalizedText(en="It was for another conversation: {chat}.", zh="它发往另一个会话：{chat}。")
WENT_ELSEWHERE = LocalizedText(en="It was for another conversation.", zh="它发往另一个会话。")
NOT_IN_THE_COMMENT = LocalizedText(
    en="It was sent to the private chat, not the comment. {because}", zh="它发往私聊，而不是评论。{because}"
)
SENT_AGAIN = LocalizedText(en="The owner had it sent again.", zh="这是所有者要求重发的。")
MAYBE_TWICE = LocalizedText(
    en="The owner had it sent again, so it may have arrived twice.",
    zh="这是所有者要求重发的，可能出现了两条。",
)
DISMISSED = LocalizedText(
    en="The owner dismissed it, so it is not sent again.", zh="所有者已将它标为不再处理，不会重发。"
)
EARLIER = LocalizedText(
    en="Earlier messages of ours, not listed here: {count}.", zh="另有 {count} 条更早的消息没有列出。"
)


async def visible_deliveries(database: Database, trail: Trail, *, with_internals: bool) -> list[Delivery]:
    """Loads the full rows of the deliveries to show. Only the owner may see what an agent sent to other chats."""
    ids = [
        one.id
        for one in trail.deliveries
        if one.state not in OBSOLETE_DELIVERY_STATES
        and (with_internals or not (is_from_a_tool(one) and trail.is_elsewhere(one)))
    ]
    return await Delivery.filter(id__in=ids).using_db(database.read_connection).order_by("id")


async def delivery_steps(trail: Trail, deliveries: Sequence[Delivery], *, with_internals: bool) -> list[Step]:
    """Returns steps for the last `MAX_DELIVERIES` deliveries, since the answer or its failure is at the end."""
    names = await names_of(one.address.chat for one in deliveries)
    left_out, latest = deliveries[:-MAX_DELIVERIES], deliveries[-MAX_DELIVERIES:]
    steps = [Step(one.created_at, "delivery", EARLIER.format(count=len(left_out))) for one in left_out[-1:]]
    for delivery in latest:
        where = None
        if trail.is_elsewhere(delivery) and not delivery.updates:
            chat = names.get(delivery.address.chat, delivery.address.chat)
            where = WENT_TO.format(chat=chat) if with_internals else WENT_ELSEWHERE
        steps += _steps(delivery, _delivery_label(delivery, trail, deliveries), where)
    return steps


def standalone_delivery_steps(delivery: Delivery) -> list[Step]:
    """Returns the steps for a message of ours that answers no event."""
    return list(_steps(delivery, _generic_label(delivery), None))


def _steps(delivery: Delivery, what: LocalizedText, where: LocalizedText | None) -> Iterator[Step]:
    if delivery.part_count > 1:
        what = A_PART.format(what=what, number=delivery.part_number, count=delivery.part_count)
    progress = ReplyProgress.of(delivery)
    sentences = [
        _outcome(delivery).format(what=what, error=localize_error(delivery.error or "")),
        where,
        NOT_IN_THE_COMMENT.format(because=progress.private_because) if progress.private_since else None,
        (MAYBE_TWICE if delivery.may_be_doubled else SENT_AGAIN) if delivery.retried_at else None,
    ]
    stripped = (LocalizedText(en=one.en.strip(), zh=one.zh.strip()) for one in sentences if one)
    yield Step(delivery.finished_at, "delivery", joined(stripped, " "))
    if delivery.state == DeliveryState.DISMISSED:
        yield Step(delivery.dismissed_at, "dismissed", DISMISSED)


def _outcome(delivery: Delivery) -> LocalizedText:
    if delivery.state == DeliveryState.DISMISSED:
        return DELIVERIES[DeliveryState.UNCERTAIN if delivery.may_have_arrived else DeliveryState.FAILED]
    if delivery.state == DeliveryState.QUEUED and delivery.in_doubt_since:
        return MAY_BE_OUT
    return DELIVERIES[delivery.state]


def _delivery_label(delivery: Delivery, trail: Trail, all_of_them: Sequence[Delivery]) -> LocalizedText:
    kind, target = delivery.content.get("kind"), delivery.updates or delivery.uid
    turn = next((turn for turn in trail.turns if turn.card == target), None)
    if turn and kind == "streaming":
        return THE_LIVE_CARD.format(name=delivery.message_id or delivery.uid)
    # A turn that ends before its card has gone out puts its last frame in the card's place.
    if turn and (kind == "last_frame" or not delivery.updates):
        frames = (one for one in all_of_them if one.content.get("kind") == "last_frame")
        if any(one.updates == target and one.id < delivery.id for one in frames):
            return THE_APOLOGY
        return THE_ANSWER if turn.state == TurnState.SUCCEEDED else THE_ENDING
    if (card := trail.cards.get(delivery.uid)) and card.kind == CardKind.PROGRESS:
        return THE_AGENTS.format(thing=PROGRESS_CARD, name=delivery.message_id or delivery.uid)
    return _generic_label(delivery)


def _generic_label(delivery: Delivery) -> LocalizedText:
    if delivery.updates:
        return AN_UPDATE
    content = delivery.content
    if content.get("kind") == "buzz":
        return THE_BUZZ
    if content.get("kind") in ("attachment", "kept_file", "text_file"):
        thing = IMAGE if content.get("msg_type") == "image" else FILE
    else:
        # Markdown goes as a card too, but comes with the same words as a post.
        thing = CARD if content.get("msg_type") == "interactive" and not content.get("plain") else MESSAGE
    whose = THE_AGENTS if is_from_a_tool(delivery) and delivery.event_id else OURS
    return whose.format(thing=thing, name=delivery.message_id or delivery.uid)


MAX_CLICKS = 20
CLICKS_SHOWN_ELSEWHERE = (
    Reason.LATE_RUN,
    Reason.LATE_SKIPPED,
    Reason.REVIEW_PUBLISHED,
    Reason.REVIEW_DISCARDED,
)

CHOSE = LocalizedText(
    en="On the card {card}, {person} chose {action}. Ask why about {key} to follow that.",
    zh="{person} 在卡片 {card} 上选择了{action}，后续可查询 {key}。",
)
CLICKED = LocalizedText(
    en="The card {card} was clicked by {person}. {decision}", zh="{person} 点击了卡片 {card}。{decision}"
)
SOMEONE = LocalizedText(en="someone", zh="有人")
EXPIRED = LocalizedText(
    en="The card {card} was closed without an answer.", zh="卡片 {card} 没有得到回答，已关闭。"
)
STILL_OPEN = LocalizedText(en="The card {card} waits for an answer.", zh="卡片 {card} 正在等待回答。")
PROGRESS = {
    "running": LocalizedText(
        en="The progress card {card} is not complete.", zh="进度卡片 {card} 还没有完成。"
    ),
    "failed": LocalizedText(
        en="The progress card {card} ended in a failure: {error}", zh="进度卡片 {card} 以失败结束：{error}"
    ),
    "stopped": LocalizedText(en="The progress card {card} was stopped.", zh="进度卡片 {card} 已被停止。"),
    "interrupted": LocalizedText(
        en="The progress card {card} was interrupted.", zh="进度卡片 {card} 被中断了。"
    ),
}


async def recall_of(event: Event) -> Event | None:
    if event.type != MESSAGE_RECEIVED:
        return None
    recalls = await _events_mentioning(MESSAGE_RECALLED, event.chat_id, event.key, after=0)
    return next((one for one in recalls if one.payload.get("message_id") == event.key), None)


async def clicks_on(event: Event, deliveries: Sequence[Delivery]) -> list[Event]:
    cards = {
        one.message_id: one.chat_id or one.address.chat
        for one in deliveries
        if one.message_id and (one.content.get("msg_type") == "interactive" or "card" in one.content)
    }
    clicks = [
        click
        for card, chat_id in cards.items()
        for click in await _events_mentioning(CARD_ACTION, chat_id, card, after=event.id)
        if _card_of(click) == card
    ]
    return sorted(clicks, key=lambda click: click.id)[-MAX_CLICKS:]


async def click_steps(
    clock: Clock, database: Database, identity: Identity, clicks: Sequence[Event], *, with_internals: bool
) -> list[Step]:
    names, steps = await people_named(identity, (click.sender_id for click in clicks)), []
    for click in clicks:
        if click.reason in CLICKS_SHOWN_ELSEWHERE:
            continue
        text = (CHOSE if click.outcome == Outcome.ACCEPTED else CLICKED).format(
            person=names.get(click.sender_id or "", SOMEONE),
            card=_card_of(click),
            action=quoted(click.detail or ""),
            key=click.key,
            decision=decision_in_words(clock, database, identity, click, with_internals=with_internals),
        )
        steps.append(Step(click.received_at, "click", text))
    return steps


async def card_steps(inbox: Inbox, trail: Trail, deliveries: Sequence[Delivery]) -> list[Step]:
    """Returns steps for an agent's questions that nobody has answered, and its progress cards that are not complete."""
    steps = []
    for delivery in deliveries:
        card = trail.cards.get(delivery.uid)
        if not (card and delivery.message_id) or card.kind == CardKind.CUSTOM:
            continue
        if card.kind == CardKind.PROGRESS:
            if wording := PROGRESS.get(card.view.get("state", "")):
                text = wording.format(card=delivery.message_id, error=card.view.get("error") or "")
                steps.append(Step(None, "delivery", text))
        elif card.is_open:
            steps.append(Step(None, "waiting", STILL_OPEN.format(card=delivery.message_id)))
        elif expiry := await inbox.find(f"expiry:{card.id}"):
            steps.append(Step(expiry.received_at, "click", EXPIRED.format(card=delivery.message_id)))
    return steps


async def _events_mentioning(type: str, chat_id: str, message_id: str, *, after: int) -> list[Event]:
    """The latest events of a type in a chat whose payloads may hold this id."""
    outcomes = [outcome for outcome in Outcome if outcome != Outcome.PENDING]
    found = await sql.report(
        f"SELECT * FROM event INDEXED BY event_by_chat_and_type WHERE {IS_DECIDED} AND chat_id = ? AND type = ?"
        f" AND outcome IN ({sql.slots(outcomes)}) AND id > ? AND payload LIKE ? ORDER BY +id DESC LIMIT ?",
        *(chat_id, type, *outcomes, after, f'%"{message_id}"%', MAX_CLICKS),
    )
    return sql.as_models(Event, found)[::-1]


def _card_of(click: Event) -> object:
    return as_object(click.payload.get("context")).get("open_message_id")
