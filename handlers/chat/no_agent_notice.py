"""Tells someone who writes that no agent is attached. It is not repeated until an agent has taken their messages."""

from core.address import Address
from core.experts import WATCH
from core.language import LocalizedText
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from sessions.hub import Sessions
from sessions.mailbox.items import MessageItem
from sessions.updates import ListenerLost, Update
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Mail, Session
from storage.repositories import session_rows

WAITING = LocalizedText(
    en="No agent is attached right now. Your message is saved and waiting: it will be handed over when one is.",
    zh="当前没有 Agent 在线。你的消息已保存，正在等待，Agent 上线后会转交给它。",
)


async def notify_if_no_agent(
    tx: Transaction,
    messenger: Messenger,
    sessions: Sessions,
    session: Session,
    address: Address,
    event_id: int,
) -> None:
    if session.runtime != WATCH or session.told_to_wait:
        return
    if await sessions.presence.is_attended(session.chat_id):
        return
    await session_rows.mark_told_to_wait(tx, session.id)
    await messenger.send_text(tx, address, WAITING, event_id=event_id)


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not isinstance(update, ListenerLost):
        return
    latest = await sql.models(
        Mail,
        "SELECT * FROM mail WHERE id IN"
        " (SELECT MAX(id) FROM mail WHERE state = 'waiting' AND kind = 'message' GROUP BY session_id)",
    )
    for mail in latest:
        address = MessageItem.model_validate(mail.letter).address
        await notify_if_no_agent(
            tx,
            services.messenger,
            services.sessions,
            await Session.get(id=mail.session_id),
            address,
            mail.event_id,
        )
