"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.group_watch import DecideReview, Investigate, ShowDigestPage
from cards.incidents import Acknowledge, AskForNote, EndSilence, Resolve, SaveNote, Silence
from core.operation import Operation
from feishu.events import BOT_REMOVED, CHAT_DISBANDED, CHAT_UPDATED, MESSAGE_RECALLED, MESSAGE_RECEIVED
from handlers.base.feature import Feature
from handlers.base.sends import SendInterceptor
from handlers.base.services import Services
from handlers.group_watch.alerts import digests, failures, group_events, intake, queue, review
from handlers.group_watch.downtime import catch_up, heartbeat
from handlers.group_watch.incidents import buttons, conclusions, listing, reports, timers
from handlers.group_watch.monitors import operations, posts, relay
from handlers.group_watch.monitors.report import MONITOR_MESSAGE, MONITOR_REPORTED, MONITOR_TESTED
from handlers.group_watch.polling import poller, triggers
from sessions.updates import Update
from storage.db.transaction import Transaction


async def _on_update(tx: Transaction, services: Services, update: Update) -> None:
    await failures.on_update(tx, services, update)
    await review.on_update(tx, services, update)


ALERTS = Feature(
    events={
        MESSAGE_RECEIVED: intake.on_message,
        MESSAGE_RECALLED: intake.on_recall,
        BOT_REMOVED: group_events.on_group_gone,
        CHAT_DISBANDED: group_events.on_group_gone,
        CHAT_UPDATED: group_events.on_group_updated,
    },
    clicks={
        Investigate: digests.on_investigate,
        ShowDigestPage: digests.on_turn_page,
        DecideReview: conclusions.on_review_decided,
    },
    workers=[queue.start_queued_alerts, digests.update_digests],
    on_update=_on_update,
    send_interceptor=SendInterceptor(at_address=review.take_conclusion),
)

MONITORS = Feature(
    events={
        MONITOR_MESSAGE: relay.on_message,
        MONITOR_TESTED: relay.on_tested,
        posts.MONITOR_REFUSED: posts.on_refused_post,
    },
    operations=[
        Operation.of(operations.monitor_add),
        Operation.of(operations.monitor_list, read_only=True),
        Operation.of(operations.monitor_show, read_only=True),
        Operation.of(operations.monitor_remove),
    ],
)

INCIDENTS = Feature(
    events={MONITOR_REPORTED: reports.on_report},
    clicks={
        Acknowledge: buttons.on_response,
        Silence: buttons.on_response,
        EndSilence: buttons.on_response,
        Resolve: buttons.on_response,
        AskForNote: buttons.on_ask_for_note,
        SaveNote: buttons.on_save_note,
    },
    commands=[listing.INCIDENTS_COMMAND],
    operations=[
        Operation.tool(listing.incident_list, read_only=True),
        Operation.of(listing.incident_overview, read_only=True),
    ],
    workers=[timers.run_timers],
    on_update=conclusions.on_update,
    send_interceptor=SendInterceptor(at_address=conclusions.on_send),
)

POLLING = Feature(
    workers=[triggers.poll_after_reconnects, poller.poll_groups], recover=triggers.schedule_catch_up_polls
)

DOWNTIME = Feature(
    workers=[heartbeat.run_heartbeat, catch_up.catch_up_chats], recover=heartbeat.confirm_stale_requests
)
