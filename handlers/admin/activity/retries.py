"""The `retry` operation: sends a given-up delivery again, or handles an event that was set aside again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import model_validator

from core.caller import Caller
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText, joined
from core.operation import Result
from feishu.events import CARD_ACTION
from handlers.admin.activity.selection import Selection, find_selected, given_up_in_conversations
from handlers.base.notices import mark_notices_read
from handlers.base.sender import SAFE_TO_REPEAT_FOR, Sender, could_duplicate, part_status
from handlers.base.services import Services
from handlers.delivery.labels import as_late_part
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Delivery, DeliveryState, Event, Outcome
from storage.models.outbox import IS_GIVEN_UP
from storage.repositories.outbox import DELIVERY_PREFIX
from storage.retention_rules import PRUNED

NOT_SET_ASIDE = LocalizedText(
    en="That event is not set aside, so there is nothing to retry. To send its answer again, name the delivery.",
    zh="这个事件没有被搁置，无需重试。如果要重发它的回复，请指定那条消息的 dl_ 标识。",
)
IS_A_CLICK = LocalizedText(
    en="A click cannot be replayed: its person was told at once that it failed, and may no longer mean it."
    " Ask them to click again.",
    zh="点击不能重放：点击的人当时已被告知操作失败，现在未必还想这样做。请让对方再点一次。",
)
IS_PRUNED = LocalizedText(
    en="That event is so old that its content has been pruned.", zh="这个事件太久远，内容已被清理。"
)
NOT_GIVEN_UP = LocalizedText(
    en="Only a failed or uncertain message can be sent again, and that one {standing}.",
    zh="只有失败或不确定的消息可以重发，这一条{standing}。",
)
PART_STATE_TEXTS = {
    "arrived": LocalizedText(en="has been sent", zh="已经发出"),
    "waiting": LocalizedText(en="is still to go out", zh="正在等待发送"),
    "missing": LocalizedText(en="was no longer needed", zh="已不再需要发送"),
}
OUTDATED = LocalizedText(
    en="Its card has had a newer update since, which this one would undo.",
    zh="这张卡片之后又更新过，重发会把它改回旧内容。",
)
MAY_DOUBLE = LocalizedText(
    en="It may already have arrived, and nothing would now keep it from arriving twice. Read the chat first.",
    zh="它可能已经送达，现在重发可能出现两条。请先查看会话。",
)
NEEDS_CONSENT = LocalizedText(
    en="{risk} To send it all the same, allow that (`--may-double`).",
    zh="{risk}如果仍要重发，请明确允许重复（`--may-double`）。",
)
OR_SKIP = LocalizedText(
    en="{consent} To send only the parts that surely did not arrive, use `--skip-uncertain`.",
    zh="{consent}如果只发确定没有送达的部分，请用 `--skip-uncertain`。",
)
HANDLED_AGAIN = LocalizedText(en="The event is being handled again.", zh="正在重新处理这个事件。")
QUEUED_AGAIN = LocalizedText(en="The message is queued again.", zh="消息已重新排队发送。")
QUEUED_AT_A_RISK = LocalizedText(
    en="The message is queued again, and may arrive twice.", zh="消息已重新排队发送，可能出现两条。"
)
PARTS_QUEUED = LocalizedText(
    en="Of its {count} parts, {again} will be sent, in order.",
    zh="它共有 {count} 部分，将按顺序发送其中 {again} 个。",
)
SEVERAL_QUEUED = LocalizedText(
    en="{count} messages are queued again, in the order in which they were written.",
    zh="{count} 条消息已按原来的顺序重新排队发送。",
)
SOME_AT_A_RISK = LocalizedText(en="Some may arrive twice.", zh="其中有的可能出现两条。")
SEVERAL_HANDLED = LocalizedText(
    en="{count} events are being handled again.", zh="正在重新处理 {count} 个事件。"
)
LEFT_IN_DOUBT = LocalizedText(
    en="Left out, since they may have arrived: {count}.", zh="另有 {count} 条可能已经送达，没有重发。"
)
NOTHING_TO_SEND = LocalizedText(en="Nothing there can be sent again.", zh="这个会话里没有可以重发的消息。")
EARLIER_LEFT = LocalizedText(
    en="An earlier message of that conversation is still undelivered.", zh="这个会话里还有更早的消息未送达。"
)


class RetryArguments(Selection):
    may_double: bool = False
    """Send it even if it may have arrived before."""
    skip_uncertain: bool = False
    """Of a text in several parts, dismiss those that may have arrived, and send the rest."""

    @model_validator(mode="after")
    def _has_one_answer_to_doubt(self) -> "RetryArguments":
        if self.may_double and self.skip_uncertain:
            raise ValueError("Give `may_double` or `skip_uncertain`, not both")
        return self


class Retried(Result):
    id: str
    kind: Literal["event", "delivery"]
    may_double: bool
    note: str


@dataclass
class _RetryTally:
    texts: list[list[Delivery]] = field(default_factory=list)
    """For each retried message, the parts that were queued."""
    events: int = 0
    at_a_risk: bool = False
    in_doubt: set[str] = field(default_factory=set)
    """The ids of the messages that were not retried, because they could arrive twice."""
    overtakes: bool = False

    def add(self, other: "_RetryTally") -> None:
        self.texts += other.texts
        self.at_a_risk |= other.at_a_risk
        self.in_doubt |= other.in_doubt

    def in_words(self) -> LocalizedText:
        said = []
        if len(self.texts) == 1:
            said.append(QUEUED_AT_A_RISK if self.at_a_risk else QUEUED_AGAIN)
            if (first := self.texts[0][0]).part_of:
                said.append(PARTS_QUEUED.format(count=first.part_count, again=len(self.texts[0])))
        elif self.texts:
            said += [SEVERAL_QUEUED.format(count=len(self.texts)), *[SOME_AT_A_RISK] * self.at_a_risk]
        if self.events:
            said.append(SEVERAL_HANDLED.format(count=self.events) if self.events > 1 else HANDLED_AGAIN)
        said = said or [NOTHING_TO_SEND]
        if self.in_doubt:
            said.append(LEFT_IN_DOUBT.format(count=len(self.in_doubt)))
        return joined([*said, *[EARLIER_LEFT] * self.overtakes], " ")


async def retry(services: Services, caller: Caller, arguments: RetryArguments) -> Retried:
    """Send failed, uncertain or dismissed messages again, or handle events that were set aside again.

    Messages go out in the order in which they were written, and of a long text only the parts that have not arrived.
    """
    if arguments.whole_conversation:
        done = _RetryTally()
        async for ids in given_up_in_conversations(services.inbox, services.outbox, arguments):
            done.add(await services.database.write(bind(_retry_rows, services, arguments, ids)))
    else:
        done = await services.database.write(bind(_retry_named, services, arguments))
    name, note = arguments.names[0], done.in_words().in_language(arguments.lang or services.settings.lang)
    if arguments.whole_conversation and not done.texts:
        raise Refusal(done.in_words())
    is_delivery = name.startswith(DELIVERY_PREFIX)
    return Retried(id=name, kind="delivery" if is_delivery else "event", may_double=done.at_a_risk, note=note)


def retryable_parts(whole: Sequence[Delivery]) -> list[Delivery]:
    """Returns a message's given-up parts or, if no part is given up or pending, its dismissed parts."""
    if any(part.is_given_up or part.is_pending for part in whole):
        return [part for part in whole if part.is_given_up]
    return [part for part in whole if part.state == DeliveryState.DISMISSED]


def why_cannot_retry(event: Event) -> LocalizedText | None:
    """Returns why the event cannot be retried, or None. A retry is safe, since a failed handler changed nothing."""
    if event.outcome not in (Outcome.FAILED, Outcome.DISMISSED):
        return NOT_SET_ASIDE
    return {CARD_ACTION: IS_A_CLICK, PRUNED: IS_PRUNED}.get(event.type)


def may_duplicate(clock: Clock, senders: Mapping[str, Sender], delivery: Delivery) -> bool:
    """Whether sending it again now could show it twice."""
    if delivery.content["kind"] == "update":
        return False
    if delivery.may_be_doubled:
        return True  # An earlier retry accepted the risk, and the first attempt may still have arrived.
    if not delivery.may_have_arrived:
        return False
    # A sender that reads back is uncertain only of what it sent to a chat in its place.
    safe_for = senders[delivery.address.kind].safe_to_repeat_for
    return could_duplicate(
        delivery.in_doubt_since,
        now=clock.now(),
        safe_for=SAFE_TO_REPEAT_FOR if safe_for is None else safe_for,
    )


async def outdated_among(deliveries: Sequence[Delivery]) -> set[int]:
    """Returns the ids of the card updates that a newer update to the same card has made outdated."""
    ids = [delivery.id for delivery in deliveries if delivery.updates]
    found = await sql.rows(
        f"SELECT id FROM delivery WHERE id IN ({sql.slots(ids)}) AND EXISTS (SELECT 1 FROM delivery AS later"
        " WHERE later.updates = delivery.updates AND later.id > delivery.id AND +later.state != 'dropped')",
        *ids,
    )
    return {outdated for (outdated,) in found}


async def _retry_named(tx: Transaction, services: Services, arguments: RetryArguments) -> _RetryTally:
    done = _RetryTally()
    for name, found in (await find_selected(services.inbox, services.outbox, arguments)).items():
        if isinstance(found, Event):
            obstacle = why_cannot_retry(found)
            if not obstacle:
                await services.inbox.retry(tx, found)
                await mark_notices_read(tx, [found.key])
                done.events += 1
        else:
            obstacle = await _send_again(tx, services, arguments, found, done)
        if obstacle:
            raise arguments.refusal(name, obstacle)
    for first, *_ in done.texts:
        done.overtakes |= bool(
            await sql.rows(
                f"SELECT 1 FROM delivery WHERE {IS_GIVEN_UP} AND conversation = ? AND id < ?"
                " AND +updates IS NULL LIMIT 1",
                *(first.conversation, first.id),
            )
        )
    return done


async def _retry_rows(
    tx: Transaction, services: Services, arguments: RetryArguments, ids: list[int]
) -> _RetryTally:
    """Retries the given-up deliveries among `ids`, and skips any that cannot be sent again."""
    done = _RetryTally()
    for number in ids:
        delivery = await Delivery.get_or_none(id=number)  # It may have been retried with an earlier part.
        if delivery and delivery.is_given_up:
            obstacle = await _send_again(
                tx, services, arguments, await services.outbox.parts_of(delivery), done
            )
            if obstacle and obstacle is not OUTDATED:
                done.in_doubt.add(delivery.part_of or delivery.uid)
    return done


async def _send_again(
    tx: Transaction, services: Services, arguments: RetryArguments, whole: list[Delivery], done: _RetryTally
) -> LocalizedText | None:
    """Queues a message's retryable parts again. If it cannot, it changes nothing and returns the reason."""
    if not (parts := retryable_parts(whole)):
        went_along = any(whole[0].updates == first.uid for first, *_ in done.texts)
        return (
            None
            if went_along
            else NOT_GIVEN_UP.format(
                standing=PART_STATE_TEXTS.get(part_status(whole[-1]), PART_STATE_TEXTS["waiting"])
            )
        )
    outdated = await outdated_among(parts)
    if not (parts := [part for part in parts if part.id not in outdated]):
        return OUTDATED
    risky = [part for part in parts if may_duplicate(services.clock, services.senders, part)]
    safe = [part for part in parts if part not in risky]
    if arguments.skip_uncertain and safe:
        for part in risky:
            if part.is_given_up:
                await services.outbox.dismiss(tx, part)
        parts, risky = safe, []
    if risky and not arguments.may_double:
        consent = NEEDS_CONSENT.format(risk=MAY_DOUBLE)
        return OR_SKIP.format(consent=consent) if safe else consent
    # If other parts are not sent with it, a resent part must say where in the message it belongs.
    is_late = (
        any(part not in parts and not part.is_pending for part in whole) or len(whole) < whole[0].part_count
    )
    for part in parts:
        content = as_late_part(part, services.settings.lang) if is_late else None
        await services.outbox.retry(tx, part, may_double=part in risky, content=content)
    # A card's updates failed with it. Retry the last one too, or the card would show outdated content.
    last = await Delivery.filter(updates=whole[0].uid).order_by("-id").first()
    if last and last.content["kind"] == "update" and retryable_parts([last]):
        await services.outbox.retry(tx, last, may_double=False)
    await mark_notices_read(tx, (part.uid for part in whole))
    done.texts.append(parts)
    done.at_a_risk |= bool(risky)
    return None
