"""What the owner is told about polling: its delay, its cost and its problems."""

from dataclasses import dataclass
from datetime import timedelta

from cards.kit.text import describe_duration, sentences
from core.clock import Clock
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.errors import FeishuError, MissingScope
from handlers.access.group_settings import watch_settings
from handlers.base.notices import notify_owner
from handlers.base.quota import ApiUsage
from handlers.base.services import Services
from handlers.group_watch.polling.state import PollingSnapshot, current_monthly_polls, load_snapshot
from storage.db.transaction import Transaction
from storage.models import Group

INSTANT_SCOPE = "im:message.group_msg.include_bot:read"

_INSTANT = LocalizedText(en="New messages arrive instantly, as events.", zh="新消息通过事件实时送达。")
_SWEEP = LocalizedText(
    en="A safety check every {delay} costs about {calls:,} of the {budget:,} calls a month that all groups share"
    " ({used:,} used so far).",
    zh="另外每 {delay}兜底检查一次，每月约调用 {calls:,} 次（所有群共用 {budget:,} 次，本月已用 {used:,} 次）。",
)
_POLLED = LocalizedText(
    en="An alert that brings no event is found within about {delay} when the group is quiet, and sooner after"
    " activity. That costs about {calls:,} of the {budget:,} calls a month that all groups share"
    " ({used:,} used so far).",
    zh="没有事件推送的告警，群里安静时最迟约 {delay}发现，刚有消息时更快。"
    "每月约调用 {calls:,} 次（所有群共用 {budget:,} 次，本月已用 {used:,} 次）。",
)
_WEBHOOK_BOTS = LocalizedText(
    en="A custom (webhook) bot's alert may bring no event even with that scope, and then waits up to {delay}.",
    zh="即使有该权限，自定义机器人（Webhook）的告警也可能没有事件推送，最长要等 {delay}。",
)
_UNTIL_THE_SWEEP = LocalizedText(
    en="A custom (webhook) bot's alert may bring no event, and then waits up to {delay} for that check.",
    zh="自定义机器人（Webhook）的告警可能没有事件推送，要等兜底检查才能发现，最长 {delay}。",
)
_MONITOR_URL = LocalizedText(
    en="A monitor that posts to its own URL, from “larkwatch monitor add”, never waits.",
    zh="用「larkwatch monitor add」生成地址，让监控系统直接推送，就无需等待。",
)
_OFF = LocalizedText(
    en="Polling is off (poll_budget is 0), so a message that brings no event is never seen.",
    zh="轮询已关闭（poll_budget 为 0），没有事件推送的消息不会被发现。",
)
_SPENT = LocalizedText(
    en="This month's {budget:,} polling calls are spent, so a message that brings no event waits until next"
    " month, unless you raise poll_budget and monthly_budget.",
    zh="本月的 {budget:,} 次轮询额度已用完，没有事件推送的消息要到下个月才会被发现，"
    "除非调高 poll_budget 和 monthly_budget。",
)
# By whether the app has the scope. Only an event from an app proves that it works.
_ABOUT_THE_SCOPE = {
    False: LocalizedText(
        en=f"Grant the scope {INSTANT_SCOPE} to make other apps' alerts instant.",
        zh=f"开通 {INSTANT_SCOPE} 权限后，其他应用的告警可实时送达。",
    ),
    True: LocalizedText(
        en="The app has the scope for other apps' messages, so their alerts should come instantly, as events.",
        zh="应用已有接收其他应用消息的权限，它们的告警应当会通过事件实时送达。",
    ),
    None: LocalizedText(
        en=f"Other apps' alerts come instantly if the app has the scope {INSTANT_SCOPE}.",
        zh=f"如果应用有 {INSTANT_SCOPE} 权限，其他应用的告警会实时送达。",
    ),
}


@dataclass(frozen=True)
class PollingEstimate:
    delay: timedelta | None
    """The interval between reads while the group is quiet. None if there is no budget for any."""
    calls_per_month: int
    """The calls that this group uses in a month, if it stays quiet."""
    budget: int
    used: int
    instant: bool
    """Events bring all that its watch takes, and polling is only a safety sweep."""
    takes_apps: bool = True

    def words(self, *, has_instant_scope: bool | None = None) -> LocalizedText:
        if self.delay is None:
            polling = (_SPENT if self.budget else _OFF).format(budget=self.budget)
        else:
            polling = (_SWEEP if self.instant else _POLLED).format(
                delay=describe_duration(self.delay),
                calls=self.calls_per_month,
                budget=self.budget,
                used=self.used,
            )
        caveat = _UNTIL_THE_SWEEP if self.instant else _WEBHOOK_BOTS
        wait = caveat.format(delay=describe_duration(self.delay)) if self.delay else None
        for_apps = (wait, _MONITOR_URL) if self.takes_apps else ()
        if self.instant:
            return sentences(_INSTANT, polling, *for_apps)
        return sentences(polling, _ABOUT_THE_SCOPE[has_instant_scope], *for_apps)


async def estimate_polling(
    settings: Settings, clock: Clock, usage: ApiUsage, group: Group
) -> PollingEstimate:
    """Estimates a group's polling delay and cost from the database alone. An unwatched group counts as watched."""
    found = await load_snapshot(settings, clock, usage, including=group)
    allowance, instant = found.allowance, found.watched[0].instant
    delay = allowance.share(instant=instant).quiet if allowance.calls_left else None
    calls = round(allowance.month / delay) if delay else 0
    takes_apps = "app" in watch_settings(settings, group).sender_types
    return PollingEstimate(delay, calls, allowance.budget, allowance.used, instant, takes_apps)


HISTORY_SCOPE = "im:message.group_msg"
SLOW_POLL_INTERVAL = timedelta(hours=1)

_REMEDY = LocalizedText(
    en=f"Raise poll_budget and monthly_budget, or grant the scope {INSTANT_SCOPE} so that alerts arrive as events."
    f" {_MONITOR_URL.en}",
    zh=f"可以调高 poll_budget 和 monthly_budget，或开通 {INSTANT_SCOPE} 权限，让告警通过事件实时送达。"
    f"{_MONITOR_URL.zh}",
)


@dataclass(frozen=True)
class PollingNotice:
    pool: str
    title: LocalizedText
    detail: LocalizedText


async def send_notice(tx: Transaction, services: Services, complaint: PollingNotice) -> None:
    await notify_owner(tx, services, complaint.pool, complaint.title, complaint.detail)


async def send_monthly_notice(tx: Transaction, services: Services, complaint: PollingNotice) -> None:
    ledger = await current_monthly_polls(services.clock.now(), services.settings.zone)
    if complaint.pool not in ledger.told:
        ledger.told.add(complaint.pool)
        await ledger.save(tx)
        await send_notice(tx, services, complaint)


def budget_notice(found: PollingSnapshot) -> PollingNotice | None:
    """Returns the notice that the polling budget is spent or tight, unless the owner has had it this month."""
    allowance = found.allowance
    if not allowance.calls_left:
        complaint = _budget_spent(allowance.budget)
    elif allowance.polled_groups and (delay := allowance.share(instant=False).quiet) > SLOW_POLL_INTERVAL:
        complaint = _budget_tight(allowance.budget, delay)
    else:
        return None
    return None if complaint.pool in found.ledger.told else complaint


def _budget_spent(budget: int) -> PollingNotice:
    return PollingNotice(
        "polling budget spent",
        LocalizedText(en="This month's polling budget is spent", zh="本月的轮询额度已用完"),
        LocalizedText(
            en="All {budget:,} calls are used, so alerts that bring no event wait until next month. {remedy}",
            zh="{budget:,} 次调用已全部用完，没有事件推送的告警要到下个月才会被发现。{remedy}",
        ).format(budget=budget, remedy=_REMEDY),
    )


def _budget_tight(budget: int, delay: timedelta) -> PollingNotice:
    return PollingNotice(
        "polling budget tight",
        LocalizedText(en="Alerts may be found late", zh="告警可能无法及时发现"),
        LocalizedText(
            en="With {budget:,} polling calls a month, a quiet group is read only every {delay}. {remedy}",
            zh="每月只有 {budget:,} 次轮询额度，安静的群每 {delay}才检查一次。{remedy}",
        ).format(budget=budget, delay=describe_duration(delay), remedy=_REMEDY),
    )


def quota_spent(error: FeishuError) -> PollingNotice:
    return PollingNotice(
        "polling quota spent",
        LocalizedText(en="Feishu's monthly quota is spent", zh="飞书本月的 API 调用量已用完"),
        LocalizedText(
            en="Watched groups cannot be read, and one call an hour checks for a change. {error}",
            zh="暂时无法读取值守群的消息，每小时会重试一次。{error}",
        ).format(error=error),
    )


def scope_missing(error: FeishuError) -> PollingNotice:
    named = error.scopes if isinstance(error, MissingScope) else ()
    return PollingNotice(
        "polling scope missing",
        LocalizedText(en="Group watch lacks a scope", zh="群值守缺少权限"),
        LocalizedText(
            en="Without {scope}, alerts that bring no event are not found. {error}",
            zh="缺少 {scope} 权限，没有事件推送的告警无法被发现。{error}",
        ).format(scope=named[0] if named else HISTORY_SCOPE, error=error),
    )


def unreadable(group: Group, error: FeishuError) -> PollingNotice:
    return PollingNotice(
        f"polling fails in {group.id}",
        LocalizedText(en="A watched group cannot be read", zh="无法读取值守群的消息"),
        LocalizedText(
            en="Alerts in {group} that bring no event are not found until this is put right. {error}",
            zh="问题解决之前，「{group}」里没有事件推送的告警无法被发现。{error}",
        ).format(group=group.name or group.id, error=error),
    )


def watch_ended(group: Group, error: FeishuError) -> PollingNotice:
    return PollingNotice(
        f"watch ended in {group.id}",
        LocalizedText(en="A group's watch has ended", zh="群值守已结束"),
        LocalizedText(en="{group} is no longer watched. {error}", zh="已停止值守「{group}」。{error}").format(
            group=group.name or group.id, error=error
        ),
    )
