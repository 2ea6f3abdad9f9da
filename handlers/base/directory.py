"""Looks up the stored chats, people and topics: their records, addresses and names."""

import json
from collections.abc import Iterable

from cards.kit.text import clip
from core.address import Address
from feishu.content import preview_text, text_of
from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Chat, Person

MAX_SUBJECT_CHARS = 80


async def names_of(ids: Iterable[str | None], *, tx: Transaction | None = None) -> dict[str, str]:
    """Names by chat id or open id. A private chat has its person's name. With `tx`, it sees that write's changes."""
    if not (wanted := list(set(filter(None, ids)))):
        return {}
    among = f"IN ({sql.slots(wanted)})"
    found = await (sql.rows if tx else sql.report)(
        "SELECT chat.id, COALESCE(person.name, chat.name), 0 FROM chat"
        f" LEFT JOIN person ON person.open_id = chat.peer WHERE chat.id {among}"
        f" UNION ALL SELECT open_id, name, 0 FROM person WHERE open_id {among}"
        # Last, since only a watched group's name is kept up to date.
        f" UNION ALL SELECT id, name, 1 FROM chat_group WHERE id {among} ORDER BY 3",
        *wanted * 3,
    )
    return {key: name for key, name, _ in found if name}


async def subjects_of(topics: Iterable[str | None]) -> dict[str, str]:
    """The subject of each topic, which is the start of its first message."""
    if not (wanted := list(set(filter(None, topics)))):
        return {}
    found = await sql.report(
        f"SELECT key, payload FROM event WHERE key IN ({sql.slots(wanted)}) AND +type = ?",
        *wanted,
        MESSAGE_RECEIVED,
    )
    return {
        key: clip(preview_text(text_of(Message.from_stored(json.loads(payload)))), MAX_SUBJECT_CHARS)
        for key, payload in found
    }


def address_of(message: Message, *, private: bool, topic_mode: bool | None) -> Address:
    """Where an answer to this message goes.

    A topic's first event can lack its thread id, so a group is taken to be in topic mode unless known otherwise.
    """
    in_topic = message.thread_id is not None or (not private and topic_mode is not False)
    return Address(
        chat=message.chat_id,
        private=private,
        topic=(message.root_id or message.message_id) if in_topic else None,
        reply_to=message.message_id,
    )


async def find_chat(chat_id: str) -> Chat | None:
    return await sql.first(Chat, "SELECT * FROM chat WHERE id = ?", chat_id)


async def remember_private_chat(tx: Transaction, chat_id: str, open_id: str) -> None:
    await tx.change("UPDATE chat SET peer = NULL WHERE peer = ? AND id != ?", open_id, chat_id)
    await tx.change(
        "INSERT INTO chat (id, peer) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET peer = excluded.peer",
        chat_id,
        open_id,
    )


async def remember_new_chat(tx: Transaction, chat: Chat) -> None:
    """Stores a chat, unless it is stored already."""
    await tx.change(
        "INSERT INTO chat (id, name, topic_mode) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        *(chat.id, chat.name, chat.topic_mode),
    )


async def remember_group_chat(tx: Transaction, chat_id: str, *, name: str | None, topic_mode: bool) -> None:
    await tx.update_or_create(Chat, {"name": name, "topic_mode": topic_mode}, id=chat_id)


async def set_topic_mode(tx: Transaction, chat_id: str, *, topic_mode: bool) -> None:
    """Changes a stored chat. It does nothing if the chat is not stored."""
    await tx.update(Chat.filter(id=chat_id), topic_mode=topic_mode)


async def private_chat_with(person: str) -> Address:
    chat = await sql.first(Chat, "SELECT * FROM chat WHERE peer = ?", person)
    return Address(chat=chat.id if chat else person, private=True)


async def with_known_chat(address: Address) -> Address:
    """Replaces an open id in `address.chat` with the id of that person's private chat, if we know it by now."""
    if not address.chat.startswith("ou_"):
        return address
    return address.model_copy(update={"chat": (await private_chat_with(address.chat)).chat})


async def find_person(open_id: str) -> Person | None:
    return await sql.first(Person, "SELECT * FROM person WHERE open_id = ?", open_id)
