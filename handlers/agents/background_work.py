"""Tells a conversation that its agent's background work has been ended, so that nobody waits for a report."""

from core.language import LocalizedText
from handlers.base.services import Services
from sessions.updates import BackgroundWorkEnded, Update
from storage.db.transaction import Transaction

ENDED = LocalizedText(
    en="The agent was closed, which ended its work in the background, so no report will come. Write to go on.",
    zh="Agent 已关闭，它在后台运行的任务也随之结束，不会再有汇报。发消息即可继续。",
)


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if isinstance(update, BackgroundWorkEnded) and (address := update.turn.address):
        event_id = await services.hosting.turns.first_event_id(update.turn)
        await services.messenger.send_text(tx, address, ENDED, event_id=event_id)
