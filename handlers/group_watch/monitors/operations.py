"""Adding, listing and removing monitors. Only the owner may, since a monitor puts its group on watch."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from cards.kit.text import sentences
from core.caller import Caller
from core.clock import Clock
from core.coercions import row_id
from core.config.settings import Settings
from core.errors import Refusal
from core.language import Language, LocalizedText, quoted
from core.operation import Arguments, Result
from feishu.errors import FeishuError
from handlers.access.group_changes import enrol, get_or_create_group, recording
from handlers.access.group_settings import find_group, resolve_watch_expert, watch_settings, with_overrides
from handlers.base.audit import ChangedBy, record_change
from handlers.base.directory import names_of, remember_group_chat
from handlers.base.names import folded, resolve_filter, resolve_name
from handlers.base.readiness import write_with_readiness
from handlers.base.secret_urls import new_secret, url_with_secret
from handlers.base.services import Services
from handlers.chat.expert_reach import reach_for_others
from handlers.group_watch.monitors.formats import custom_bot
from handlers.group_watch.monitors.instructions import Instruction, instructions_for
from storage.db.transaction import Transaction, bind
from storage.models import Group, Monitor

MONITORS_PATH = "/monitors"
MAX_NAME_CHARACTERS = 60
MAX_MONITORS_PER_GROUP = 20
CHECK_SECONDS = 10

BAD_NAME = LocalizedText(
    en="Give the monitor a name of 1 to {most} printable characters.",
    zh="请给监控起一个 1 到 {most} 个字符的名称。",
)
NAME_TAKEN = LocalizedText(
    en="A monitor named {name} already posts to another group: choose another name, or remove that one.",
    zh="名为 {name} 的监控已在向另一个群推送，请换一个名称，或先移除它。",
)
TOO_MANY = LocalizedText(
    en="This group has {most} monitors already: remove one first.",
    zh="本群已有 {most} 个监控，请先移除一个。",
)
CANNOT_SEE_CHAT = LocalizedText(
    en="Feishu did not describe that group: check its id, and that the bot is in it. {cause}",
    zh="无法从飞书获取这个群的信息，请检查群 ID，并确认机器人已在群里。{cause}",
)
NOT_A_MEMBER = LocalizedText(
    en="That is not a group that the bot is in: add the bot to the group first.",
    zh="这不是机器人所在的群，请先把机器人加入该群。",
)
NO_SUCH_MONITOR = LocalizedText(
    en="There is no monitor named {name}: `larkwatch monitor list` shows those that there are.",
    zh="没有名为{name}的监控，可用 `larkwatch monitor list` 查看。",
)
NO_SUCH_ID = LocalizedText(
    en="There is no such monitor: it may have been removed.", zh="没有这个监控，它可能已被移除。"
)
LOOPBACK = LocalizedText(
    en="This URL is loopback, so only a monitor on this machine can reach it. For others, put a proxy in front"
    " and set public_url: see docs/monitors.md.",
    zh="这是本机回环地址，只有同一台机器上的监控能访问。如需从别处推送，请配置反向代理并设置 public_url，"
    "详见 docs/monitors.md。",
)
KEY_LOST = LocalizedText(
    en="It still works, but its URL was encrypted with another key file and cannot be shown.",
    zh="它仍然有效，但它的 URL 是用另一个密钥文件加密的，无法显示。",
)
ON_WATCH = LocalizedText(en="The group is on watch.", zh="该群已开启值守。")
NOT_ON_WATCH = LocalizedText(
    en="The group's watch is off, so alerts get their cards and no expert looks into them.",
    zh="该群的值守已关闭，告警仍会发出卡片，但不会排查。",
)
LOOKS_FIRST = LocalizedText(
    en="The expert “{expert}” looks into the group's alerts. {reach}",
    zh="群里的告警由专家「{expert}」排查。{reach}",
)
NOBODY_LOOKS = LocalizedText(
    en="Alerts get their cards, but no expert can look into them yet. {obstacle}",
    zh="告警会照常发出卡片，但暂时没有专家可以排查。{obstacle}",
)


class NewMonitor(Arguments):
    name: str
    chat_id: str
    """The group's id, or its name if the bot has seen it."""


class MonitorName(Arguments):
    name: str


class MonitorId(Arguments):
    monitor_id: str
    lang: Language | None = None


class MonitorFilter(Arguments):
    chat_id: str | None = None


class MonitorRecord(Result):
    monitor_id: str
    name: str
    chat_id: str
    chat_name: str | None = None
    url: str | None
    custom_bot_url: str | None
    """For a sender that speaks the protocol of Feishu's custom bots."""
    created_at: str
    last_posted_at: str | None = None
    """To within a minute."""
    last_refused_at: str | None = None
    last_refusal: str | None = None
    note: str | None = None


class MonitorDetails(MonitorRecord):
    watch: str
    """Who looks into the group's alerts, and what that expert can touch."""
    setup: dict[str, str]
    """By sender, the lines to paste into it."""


class MonitorList(Result):
    monitors: list[MonitorRecord]


class RemovedMonitor(Result):
    name: str
    chat_id: str


async def monitor_add(services: Services, caller: Caller, arguments: NewMonitor) -> MonitorDetails:
    """Make a secret URL to which a monitor posts its alerts for a group, and put that group on watch. With the
    name and the group of an existing monitor, it returns that one."""
    name, chat_id = checked_name(arguments.name), await resolve_name(services, arguments.chat_id, "group")
    try:
        async with services.clock.timeout(CHECK_SECONDS):
            chat = await services.feishu.get_chat(chat_id)
    except (FeishuError, TimeoutError) as error:
        raise Refusal(CANNOT_SEE_CHAT.format(cause=error)) from error
    if not chat.is_our_group:
        raise Refusal(NOT_A_MEMBER)

    async def add(tx: Transaction) -> MonitorDetails:
        await remember_group_chat(tx, chat_id, name=chat.name, topic_mode=chat.topic_mode)
        group = await get_or_create_group(tx, chat_id, chat.name)
        return await _details(
            tx,
            services,
            await add_monitor(tx, services, group, name, ChangedBy.of(caller)),
            services.settings.lang,
        )

    return await write_with_readiness(services, add)


async def monitor_show(services: Services, caller: Caller, arguments: MonitorId) -> MonitorDetails:
    """Show a monitor, with the lines to paste into each sender."""
    number = row_id(arguments.monitor_id)
    if not (number and (monitor := await Monitor.get_or_none(id=number, removed_at=None))):
        raise Refusal(NO_SUCH_ID)
    lang = arguments.lang or services.settings.lang
    return await write_with_readiness(services, bind(_details, services, monitor, lang))


async def monitor_list(services: Services, caller: Caller, arguments: MonitorFilter) -> MonitorList:
    """List the monitors, with their URLs, when each last posted, and its last refused post."""
    monitors = await live_monitors(await resolve_filter(services, arguments.chat_id))
    names = await names_of(monitor.chat_id for monitor in monitors)
    lang = services.settings.lang
    return MonitorList(monitors=[_record(services, one, names.get(one.chat_id), lang) for one in monitors])


async def monitor_remove(services: Services, caller: Caller, arguments: MonitorName) -> RemovedMonitor:
    """Remove a monitor, so that its URLs stop working. Its group stays on watch."""

    async def remove(tx: Transaction) -> RemovedMonitor:
        if not (monitor := await _named(arguments.name)):
            raise Refusal(NO_SUCH_MONITOR.format(name=quoted(arguments.name)))
        await remove_monitor(tx, services.clock, monitor, ChangedBy.of(caller))
        return RemovedMonitor(name=monitor.name, chat_id=monitor.chat_id)

    return await services.database.write(remove)


async def add_monitor(tx: Transaction, services: Services, group: Group, name: str, by: ChangedBy) -> Monitor:
    """Adds the monitor, unless the group has it already, and starts the group's watch. Raises `Refusal`."""
    monitor = await _named(name)
    if monitor and monitor.chat_id != group.id:
        raise Refusal(NAME_TAKEN.format(name=monitor.name))
    if not monitor and len(await live_monitors(group.id)) >= MAX_MONITORS_PER_GROUP:
        raise Refusal(TOO_MANY.format(most=MAX_MONITORS_PER_GROUP))
    async with recording(tx, services.settings, services.clock, by, group):
        await enrol(tx, services.settings, services.clock, group)
    if monitor:
        return monitor
    await record_change(tx, services.clock, by, "monitor", "created", name, after={"group": group.id})
    secret = new_secret(services.vault)
    return await tx.create(
        Monitor,
        name=name,
        chat_id=group.id,
        digest=secret.digest,
        sealed=secret.sealed,
        created_at=services.clock.now(),
    )


async def remove_monitor(tx: Transaction, clock: Clock, monitor: Monitor, by: ChangedBy) -> None:
    if await tx.update(Monitor.filter(id=monitor.id, removed_at=None), removed_at=clock.now()):
        await record_change(
            tx, clock, by, "monitor", "removed", monitor.name, before={"group": monitor.chat_id}
        )


async def live_monitors(chat_id: str | None = None) -> list[Monitor]:
    monitors = Monitor.filter(removed_at=None).order_by("id")
    return await (monitors.filter(chat_id=chat_id) if chat_id else monitors)


def checked_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise Refusal(BAD_NAME.format(most=MAX_NAME_CHARACTERS))
    return name


def describe_watch(tx: Transaction, settings: Settings, group: Group | None) -> LocalizedText:
    """Says who looks into a group's alerts, or why nobody can. Call it within `write_with_readiness`."""
    try:
        worker = resolve_watch_expert(settings, group)
    except Refusal as refusal:
        return NOBODY_LOOKS.format(obstacle=refusal.phrase)
    reach = reach_for_others(tx, settings, worker.expert, with_overrides(settings, worker))
    if reach.obstacle:
        return NOBODY_LOOKS.format(obstacle=reach.obstacle)
    return LOOKS_FIRST.format(expert=worker.expert, reach=reach)


def url_note(url: str | None) -> LocalizedText | None:
    """What stands in the way of using this URL."""
    if not url:
        return KEY_LOST
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return LOOPBACK if host == "localhost" else None
    return LOOPBACK if address.is_loopback or address.is_unspecified else None


def urls_of(services: Services, monitor: Monitor) -> tuple[str | None, str | None]:
    """Its own URL, and that for the protocol of custom bots."""
    own = url_with_secret(services, MONITORS_PATH, monitor.sealed)
    return own, url_with_secret(services, custom_bot.PATH, monitor.sealed)


def setup_of(services: Services, monitor: Monitor) -> dict[str, Instruction]:
    url, custom_bot_url = urls_of(services, monitor)
    return instructions_for(url, custom_bot_url) if url and custom_bot_url else {}


async def _details(tx: Transaction, services: Services, monitor: Monitor, lang: Language) -> MonitorDetails:
    group = await find_group(monitor.chat_id)
    is_on = group and group.watched_since and watch_settings(services.settings, group).enabled
    watch = sentences(ON_WATCH, describe_watch(tx, services.settings, group)) if is_on else NOT_ON_WATCH
    return MonitorDetails(
        **dict(_record(services, monitor, group.name if group else None, lang)),
        watch=watch.in_language(lang),
        setup={sender: step.text.in_language(lang) for sender, step in setup_of(services, monitor).items()},
    )


def _record(services: Services, monitor: Monitor, chat_name: str | None, lang: Language) -> MonitorRecord:
    settings, (url, custom_bot_url) = services.settings, urls_of(services, monitor)
    note = url_note(url)
    return MonitorRecord(
        monitor_id=str(monitor.id),
        name=monitor.name,
        chat_id=monitor.chat_id,
        chat_name=chat_name or None,
        url=url,
        custom_bot_url=custom_bot_url,
        created_at=settings.iso(monitor.created_at),
        last_posted_at=settings.iso(monitor.last_posted_at) if monitor.last_posted_at else None,
        last_refused_at=settings.iso(monitor.last_refused_at) if monitor.last_refused_at else None,
        last_refusal=monitor.last_refusal,
        note=note.in_language(lang) if note else None,
    )


async def _named(name: str) -> Monitor | None:
    return next((one for one in await live_monitors() if folded(one.name) == folded(name)), None)
