"""The messages that have not arrived, and whether each can safely be sent again."""

from collections.abc import Collection, Mapping, Sequence

from cards.kit.text import clip
from core.caller import Caller
from core.clock import Clock
from core.language import Language, LocalizedText, joined
from core.operation import Result
from handlers.admin.activity.retries import (
    MAY_DOUBLE,
    OUTDATED,
    may_duplicate,
    outdated_among,
    retryable_parts,
)
from handlers.admin.status import in_sending_order, newest_undelivered
from handlers.base.content import delivery_text
from handlers.base.directory import names_of, subjects_of
from handlers.base.paging import PAGE_SIZE, Paged, page_of
from handlers.base.sender import Parts, Sender, part_status, parts_by_message, summarize_parts
from handlers.base.services import Services
from storage.models import Delivery, DeliveryState

EXCERPT_CHARACTERS = 200

AGENT_MAY_KNOW = LocalizedText(
    en="The agent that sent it may have heard that it failed, and said it another way.",
    zh="发送它的 Agent 可能已得知失败，并换了一种方式说过。",
)


class DeliveryFilter(Paged):
    dismissed: bool = False
    """List those that were dismissed instead."""
    lang: Language | None = None


class DeliveryRecord(Result):
    delivery_id: str
    """Of a text in several parts: the first that has not arrived. Any part's id stands for them all."""
    state: str
    chat_id: str
    chat_name: str | None
    kind: str
    """`chat`, `comment` or `connection`."""
    conversation: str
    topic: str | None
    """How the first message of its topic begins."""
    text: str
    """How it begins."""
    undelivered_text: str | None
    """All that has not arrived. Only `event_show` gives it."""
    parts: Parts | None
    parts_in_words: str | None
    created_at: str
    dismissed_at: str | None
    attempts: int
    error: str | None
    can_retry: bool
    may_double: bool
    """Then `retry` takes it only with `may_double`, or with `skip_uncertain`."""
    can_skip_uncertain: bool
    """Some of its parts could double, and others cannot."""
    can_dismiss: bool
    caution: str | None
    """What to know before a retry, or why there can be none."""


class DeliveryList(Result):
    deliveries: list[DeliveryRecord]
    next_cursor: str | None


async def delivery_list(services: Services, caller: Caller, arguments: DeliveryFilter) -> DeliveryList:
    """List the newest messages that are queued, failed or uncertain, each conversation's in sending order."""
    newest = await newest_undelivered(PAGE_SIZE + 1, arguments.before, dismissed=arguments.dismissed)
    page, next_cursor = page_of(newest, lambda one: one.id)
    language = arguments.lang or services.settings.lang
    records = await delivery_records(services, in_sending_order(page), language, in_full=False)
    return DeliveryList(deliveries=records, next_cursor=next_cursor)


async def delivery_records(
    services: Services, deliveries: Sequence[Delivery], language: Language, *, in_full: bool = True
) -> list[DeliveryRecord]:
    """Builds one record for each message, however many of its parts are among `deliveries`."""
    wholes = await parts_by_message(deliveries)
    names = await names_of(one.address.chat for one in deliveries)
    topics = await subjects_of(one.address.topic for one in deliveries)
    outdated = await outdated_among([part for whole in wholes for part in whole])

    async def record(whole: list[Delivery]) -> DeliveryRecord:
        shown, parts, again = (
            _part_to_show(whole),
            await summarize_parts(services.senders, whole),
            retryable_parts(whole),
        )
        cautions, again = (
            _cautions(services.clock, services.senders, again, outdated),
            [one for one in again if one.id not in outdated],
        )
        risky = [part for part in again if may_duplicate(services.clock, services.senders, part)]
        missing = (delivery_text(part) for part in whole if part_status(part) != "arrived")
        return DeliveryRecord(
            delivery_id=shown.uid,
            state=shown.state,
            chat_id=shown.address.chat,
            chat_name=names.get(shown.address.chat),
            kind=shown.address.kind,
            conversation=shown.conversation,
            topic=topics.get(shown.address.of_conversation().topic or ""),
            text=clip(delivery_text(whole[0]), EXCERPT_CHARACTERS),
            undelivered_text="\n\n".join(missing) if in_full else None,
            parts=parts,
            parts_in_words=parts.in_words().in_language(language) if parts else None,
            created_at=services.settings.iso(shown.created_at),
            dismissed_at=shown.dismissed_at and services.settings.iso(shown.dismissed_at),
            attempts=shown.attempts,
            error=shown.error,
            can_retry=bool(again),
            may_double=bool(risky),
            can_skip_uncertain=0 < len(risky) < len(again),
            can_dismiss=shown.is_given_up or (shown.state == DeliveryState.QUEUED and shown.attempts > 0),
            caution=joined(cautions, " ").in_language(language) or None,
        )

    return [await record(whole) for whole in wholes]


def _part_to_show(whole: list[Delivery]) -> Delivery:
    """Returns the first part that is given up or pending, or else the first that was dismissed."""
    return min(whole, key=lambda one: (not (one.is_given_up or one.is_pending), not one.dismissed_at))


def _cautions(
    clock: Clock, senders: Mapping[str, Sender], parts: list[Delivery], outdated: Collection[int]
) -> list[LocalizedText]:
    current = [part for part in parts if part.id not in outdated]
    cautions = {
        OUTDATED: parts and not current,
        MAY_DOUBLE: any(may_duplicate(clock, senders, part) for part in current),
        AGENT_MAY_KNOW: any(part.awaited_until for part in current),
    }
    return [caution for caution, holds in cautions.items() if holds]
