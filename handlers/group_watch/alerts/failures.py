"""Reports an alert's failed investigation: the owner gets a notice, and the alert's digest shows the failure."""

from datetime import datetime, timedelta

from core.language import LocalizedText
from handlers.access.group_settings import find_group
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from handlers.group_watch.alerts.queue import mark_digest_stale
from sessions.hosted.background import BACKGROUND
from sessions.updates import TurnEnded, TurnQueued, Update
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Alert, Turn, TurnState
from storage.models.hosted import TURN_WENT_WRONG

FAILURE_WINDOW = timedelta(days=1)

FAILED = LocalizedText(en="An alert's investigation failed", zh="有告警排查失败")
DETAIL = LocalizedText(en="{group}: {title}\n{cause}\n{advice}", zh="{group}：{title}\n{cause}\n{advice}")
CAUSES: dict[str, LocalizedText] = {
    TurnState.FAILED: LocalizedText(en="The turn failed.", zh="这一轮失败了。"),
    TurnState.TIMED_OUT: LocalizedText(en="The turn timed out.", zh="这一轮超时了。"),
    TurnState.INTERRUPTED: LocalizedText(
        en="larkwatch stopped during the turn.", zh="larkwatch 在这一轮中途停止了。"
    ),
}
RETRY = LocalizedText(
    en="Retry is on the card in its topic. `larkwatch why --unanswered` shows the others.",
    zh="可在话题里的卡片上点「重试」。`larkwatch why --unanswered` 可查看其他告警。",
)
GO_ON = LocalizedText(en="Mention the bot in its topic to go on.", zh="在话题里 @机器人，可以让它继续。")
ASK_AGAIN = LocalizedText(
    en="It is under review, so its topic shows nothing. Mention the bot there to have it answered openly.",
    zh="它处于审核模式，话题里不会显示任何内容。在话题里 @机器人，可以让它公开回答。",
)


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    match update:
        case TurnEnded(turn) if turn.state != TurnState.SUCCEEDED:
            pass
        case TurnQueued(turn) if turn.retry_of:
            pass
        case _:
            return
    alerts = await sql.models(
        Alert,
        "SELECT alert.* FROM mail CROSS JOIN alert ON alert.event_id = mail.event_id"
        " WHERE mail.batch_id = ? AND +mail.state != 'withdrawn'",
        turn.batch_id,
    )
    for alert in alerts:
        await mark_digest_stale(tx, alert)
        if turn.state in CAUSES:
            await _tell_owner(tx, services, alert, turn)


async def _tell_owner(tx: Transaction, services: Services, alert: Alert, turn: Turn) -> None:
    """Notifies the owner. All groups share one notice pool, since one cause, such as a spent key, fails them all."""
    group = await find_group(alert.chat_id)
    detail = DETAIL.format(
        group=(group and group.name) or alert.chat_id,
        title=alert.title,
        cause=turn.error or CAUSES[turn.state],
        advice=ASK_AGAIN if not turn.address else GO_ON if turn.trigger == BACKGROUND else RETRY,
    )
    await notify_owner(tx, services, "failed investigations", FAILED, detail, story=alert.message_id)


async def recent_failures(now: datetime) -> dict[str, int]:
    """Counts, by group, the investigations that failed within `FAILURE_WINDOW` and have not been run again."""
    found = await sql.rows(
        "SELECT alert.chat_id, COUNT(DISTINCT alert.id) FROM"
        f" (SELECT id, batch_id FROM turn INDEXED BY turn_gone_wrong WHERE {TURN_WENT_WRONG} AND finished_at >= ?)"
        " AS failed CROSS JOIN mail ON mail.batch_id = failed.batch_id"
        " CROSS JOIN alert ON alert.event_id = mail.event_id WHERE +mail.state != 'withdrawn' AND NOT EXISTS"
        " (SELECT 1 FROM turn WHERE turn.batch_id = failed.batch_id AND +turn.id > failed.id) GROUP BY 1",
        now - FAILURE_WINDOW,
    )
    return {row[0]: row[1] for row in found}
