"""What `retry` and `dismiss` are asked to act on."""

from collections.abc import AsyncIterator
from typing import Annotated

from pydantic import Field

from core.errors import Refusal
from core.language import Language, LocalizedText, quoted
from core.operation import Arguments
from storage.db import sql
from storage.models import Delivery, Event
from storage.models.outbox import IS_GIVEN_UP
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import DELIVERY_PREFIX, Outbox

ROWS_PER_WRITE = 20

NOTHING_SO_NAMED = LocalizedText(
    en="There is no delivery or event {name}: `larkwatch status` and `larkwatch why` show their ids.",
    zh="没有名为{name}的消息或事件，可用 `larkwatch status` 和 `larkwatch why` 查看标识。",
)
NEEDS_A_MESSAGE = LocalizedText(
    en="To take a whole conversation, name one of its undelivered messages (dl_…).",
    zh="要处理整个会话，请指定其中一条未送达消息的 dl_ 标识。",
)
ABOUT = LocalizedText(en="{name}: {why} Nothing was changed.", zh="{name}：{why}没有做任何改动。")

Name = Annotated[str, Field(max_length=2000)]


class Selection(Arguments):
    id: Name
    """A delivery's id, which stands for every part of its text, or an event's key (for a message, its message id)."""
    more_ids: list[Name] = Field(default=[], max_length=100)
    """Others, in any order."""
    whole_conversation: bool = False
    """Take every failed or uncertain message in the conversations of those deliveries."""
    lang: Language | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name.strip() for name in (self.id, *self.more_ids)))

    def refusal(self, name: str, why: LocalizedText) -> Refusal:
        """Builds the refusal for one item. If several were selected, it names that item."""
        return Refusal(ABOUT.format(name=name, why=why) if self.names[1:] else why)


async def find_selected(
    inbox: Inbox, outbox: Outbox, selection: Selection
) -> dict[str, list[Delivery] | Event]:
    """Maps each name to its event, or to all parts of its message. A message that is named twice appears once."""
    found: dict[str, list[Delivery] | Event] = {}
    texts: set[str] = set()
    for name in selection.names:
        if name.startswith(DELIVERY_PREFIX) and (delivery := await outbox.find(name)):
            if (text := delivery.part_of or delivery.uid) not in texts:
                texts.add(text)
                found[name] = await outbox.parts_of(delivery)
        elif event := await inbox.find(name):
            found[name] = event
        else:
            raise Refusal(NOTHING_SO_NAMED.format(name=quoted(name)))
    return found


async def given_up_in_conversations(
    inbox: Inbox, outbox: Outbox, selection: Selection
) -> AsyncIterator[list[int]]:
    """Yields the row ids of the selected conversations' given-up deliveries, oldest first, in batches for one write."""
    conversations = []
    for found in (await find_selected(inbox, outbox, selection)).values():
        if isinstance(found, Event):
            raise Refusal(NEEDS_A_MESSAGE)
        conversations.append(found[0].conversation)
    rows = await sql.report(
        f"SELECT id FROM delivery INDEXED BY delivery_by_state WHERE {IS_GIVEN_UP}"
        f" AND conversation IN ({sql.slots(conversations)}) ORDER BY id",
        *conversations,
    )
    for start in range(0, len(rows), ROWS_PER_WRITE):
        yield [row[0] for row in rows[start : start + ROWS_PER_WRITE]]
