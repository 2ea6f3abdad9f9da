"""The steps for an alert's current state, which the stored decision on its message does not show."""

from collections.abc import Sequence

from cards.incidents import STATUSES, status_of
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from feishu.error_codes import localize_error
from handlers.access.group_changes import current_pause
from handlers.access.group_settings import find_group, resolve_watch_expert, watch_settings
from handlers.admin.why.steps import Step, people_named
from handlers.admin.why.trail import Trail
from handlers.base.identity import Identity
from handlers.group_watch.monitors.report import MONITOR_REPORTED
from storage.db.database import Database
from storage.models import Alert, AlertState, Delivery, DeliveryState, Event, Incident, IncidentState, Review
from storage.reasons import Reason

WAITS = LocalizedText(
    en="Waiting for a free place, with {ahead} before it.", zh="正在排队等待空位，前面还有 {ahead} 条。"
)
PAUSED = LocalizedText(en="Waiting until the pause of every watch ends.", zh="正在等待值守的全局暂停结束。")
SWITCHED_OFF = LocalizedText(
    en="Waiting until this group's watch is switched on again.", zh="正在等待这个群的值守重新启用。"
)
CANNOT_START = LocalizedText(
    en="Waiting, because the watch cannot start. {cause}", zh="值守无法开始，正在等待。{cause}"
)
HELD = LocalizedText(
    en="It starts only if the owner or a responder picks it from the digest.",
    zh="所有者或响应人在告警汇总里选择排查后，才会开始处理。",
)
PICKED = LocalizedText(en="It was picked from the digest.", zh="已从告警汇总中选择排查。")
REPEATED = LocalizedText(en="It came again, which makes {count} times.", zh="告警再次出现，累计 {count} 次。")
RECOVERED = LocalizedText(en="Its sender reported that it had recovered.", zh="发送方报告已恢复。")
DROPPED = {
    "recall": LocalizedText(en="Never started, because it was recalled.", zh="消息被撤回，没有开始处理。"),
    "watch_ended": LocalizedText(
        en="Never started, because the watch ended.", zh="值守已结束，没有开始处理。"
    ),
    "blocked": LocalizedText(
        en="Never started, because the owner revoked or denied its author.",
        zh="发起人已被所有者撤销或拒绝授权，没有开始处理。",
    ),
}
REVIEWS = {
    None: LocalizedText(
        en="Its conclusion waits for the owner or a responder to publish it.",
        zh="结论正在等待所有者或响应人发布。",
    ),
    "published": LocalizedText(en="Its conclusion was published by {person}.", zh="结论已由 {person} 发布。"),
    "discarded": LocalizedText(en="Its conclusion was discarded by {person}.", zh="结论已被 {person} 丢弃。"),
}
NOTHING_TO_REVIEW = LocalizedText(
    en="It is in review mode, and there is no conclusion to review.", zh="处于审核模式，目前没有待审的结论。"
)
NOT_ON_WATCH = LocalizedText(
    en="No agent took a first look, because the group's watch was off.",
    zh="这个群当时没有开启值守，所以没有 Agent 排查。",
)
AWAITS_CARD = LocalizedText(en="The first look starts once its card has arrived.", zh="卡片送达后开始排查。")
ALREADY_OVER = LocalizedText(
    en="No agent took a first look, because it had stopped firing before its card arrived.",
    zh="卡片送达前告警已经停止，所以没有 Agent 排查。",
)
ESCALATED = LocalizedText(
    en="It was critical and nobody had acknowledged it, so the responders were called.",
    zh="故障级别为严重且无人认领，已呼叫响应人。",
)
NOT_BUZZED = LocalizedText(en="The responders were not buzzed. {error}", zh="未能加急提醒响应人。{error}")
INCIDENT_NOW = LocalizedText(en="Incident #{id} is now: {status}.", zh="故障 #{id} 当前状态：{status}。")


async def alert_steps(
    settings: Settings, database: Database, identity: Identity, trail: Trail, clicks: Sequence[Event]
) -> tuple[list[Step], list[Step]]:
    """Returns the steps before an alert's investigation, and those after it. `clicks` are the clicks on its cards."""
    before, after = list[Step](), await _incident_steps(database, trail)
    if not (alert := trail.alert):
        return before, after
    if pick := await _pick_of(database, alert):
        before.append(Step(pick.received_at, "alert", PICKED))
    if alert.count > 1:
        after.append(Step(alert.last_at, "alert", REPEATED.format(count=alert.count)))
    if alert.recovered_at:
        after.append(Step(alert.recovered_at, "alert", RECOVERED))
    if alert.state == AlertState.HELD:
        after.append(Step(None, "alert", HELD))
    elif alert.state == AlertState.DROPPED:
        after.append(Step(None, "alert", DROPPED[alert.dropped_by or "watch_ended"]))
    elif alert.state == AlertState.QUEUED:
        after.append(Step(None, "alert", await _cause_of_wait(settings, alert)))
    elif alert.under_review and not trail.reviews:
        after.append(Step(None, "alert", NOTHING_TO_REVIEW))
    return before, after + await _verdicts(identity, trail.reviews, clicks)


async def _incident_steps(database: Database, trail: Trail) -> list[Step]:
    """Returns what an incident adds to the story of the report that opened it."""
    if trail.event.type != MONITOR_REPORTED:
        return []
    reader = database.read_connection
    if not (incident := await Incident.filter(event_id=trail.event.id).using_db(reader).first()):
        return []
    steps = []
    if not (trail.alert or incident.needs_first_look):
        steps.append(Step(None, "alert", NOT_ON_WATCH))
    elif not trail.alert:
        steps.append(
            Step(None, "alert", AWAITS_CARD if incident.state == IncidentState.FIRING else ALREADY_OVER)
        )
    if incident.escalated_at:
        steps.append(Step(incident.escalated_at, "alert", ESCALATED))
    for dropped in await Delivery.filter(event_id=trail.event.id, state=DeliveryState.DROPPED).using_db(
        reader
    ):
        if dropped.content["kind"] == "buzz":
            steps.append(
                Step(
                    dropped.finished_at, "alert", NOT_BUZZED.format(error=localize_error(dropped.error or ""))
                )
            )
    status = status_of(
        incident.state,
        is_acknowledged=bool(incident.acknowledged_by),
        is_silenced=bool(incident.silenced_until),
    )
    return [*steps, Step(None, "alert", INCIDENT_NOW.format(id=incident.id, status=STATUSES[status][1]))]


async def _pick_of(database: Database, alert: Alert) -> Event | None:
    if not alert.digest_id:
        return None
    return (
        await Event.filter(
            chat_id=alert.chat_id, id__gt=alert.event_id, reason=Reason.ALERT_PICKED, detail=alert.message_id
        )
        .using_db(database.read_connection)
        .first()
    )


async def _verdicts(identity: Identity, reviews: Sequence[Review], clicks: Sequence[Event]) -> list[Step]:
    """Returns a step for each review. A review stores no time for its verdict, so that comes from the click."""
    names = await people_named(identity, (review.decided_by for review in reviews))
    steps, unused = [], list(clicks)
    for review in reviews:
        click = next((one for one in unused if one.reason == f"review_{review.verdict}"), None)
        unused = [one for one in unused if one is not click]
        text = REVIEWS[review.verdict].format(person=names.get(review.decided_by or ""))
        steps.append(Step(click.received_at if click else None, "alert", text))
    return steps


async def _cause_of_wait(settings: Settings, alert: Alert) -> LocalizedText:
    group = await find_group(alert.chat_id)
    if (await current_pause()).is_on:
        return PAUSED
    if not watch_settings(settings, group).enabled:
        return SWITCHED_OFF
    try:
        resolve_watch_expert(settings, group)
    except Refusal as refusal:
        return CANNOT_START.format(cause=refusal.phrase)
    ahead = Alert.filter(state=AlertState.QUEUED, chat_id=alert.chat_id, id__lt=alert.id)
    return WAITS.format(ahead=await ahead.count())
