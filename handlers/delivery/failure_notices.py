"""The owner's notice of a message that did not reach its chat or its comment thread."""

from cards.kit.text import excerpt
from core.errors import CallFailed
from core.language import LocalizedText, joined
from feishu.errors import ContentRefused
from handlers.base.content import delivery_text
from handlers.base.directory import names_of
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState

QUOTED_CHARACTERS = 60

NOT_DELIVERED = LocalizedText(en="A message was not delivered", zh="有一条消息未能送达")
MAYBE_DELIVERED = LocalizedText(en="A message may not have been delivered", zh="有一条消息可能未送达")
NOT_UPDATED = LocalizedText(en="A card could not be updated", zh="有一张卡片未能更新")
TO = LocalizedText(en="To: {name}", zh="发往：{name}")
A_COMMENT = LocalizedText(en="a comment on a document", zh="一条文档评论")
WORDS = LocalizedText(en="It says: “{words}”", zh="内容：「{words}」")
FROM_PART = LocalizedText(
    en="It has {count} parts, and the trouble began at part {number}.",
    zh="它共有 {count} 部分，从第 {number} 部分开始出现问题。",
)


async def notify_of_failure(
    tx: Transaction, services: Services, delivery: Delivery, state: DeliveryState, error: CallFailed
) -> None:
    pool, title = f"{state}:{error.code}", NOT_DELIVERED if state == DeliveryState.FAILED else MAYBE_DELIVERED
    if delivery.content["kind"] == "update":
        pool, title = f"{pool} update", NOT_UPDATED
    chat = delivery.address.chat
    name = (await names_of([chat], tx=tx)).get(chat, chat)
    # The policy that refused those words would refuse the notice too.
    words = "" if isinstance(error, ContentRefused) else excerpt(delivery_text(delivery), QUOTED_CHARACTERS)
    lines: list[LocalizedText | str] = [
        TO.format(name=A_COMMENT if delivery.address.traits.in_document else name),
        *([WORDS.format(words=words)] if words else []),
        *describe_parts(delivery),
        str(error),
    ]
    await notify_owner(tx, services, pool, title, joined(lines), story=delivery.uid, can_retry=True)


def describe_parts(delivery: Delivery) -> list[LocalizedText]:
    return (
        [FROM_PART.format(count=delivery.part_count, number=delivery.part_number)] if delivery.part_of else []
    )
