"""Lists the features, and assembles what they use."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from datetime import timedelta

from core.clock import Clock
from core.config.settings import Settings, secret_value
from core.config.tool_groups import ALL_MODULES, Module, is_switched_on
from core.home import Home
from core.operation import Operation
from feishu.client import FeishuClient
from handlers.access import features as access
from handlers.admin import features as admin
from handlers.agents import features as agents
from handlers.automation import features as automation
from handlers.base.capture import Capture
from handlers.base.connectivity import Connectivity
from handlers.base.disk_usage import DiskUsageMeter
from handlers.base.feature import Feature
from handlers.base.identity import Identity
from handlers.base.messenger import Messenger
from handlers.base.node_info import about_this_node
from handlers.base.quota import ApiUsage
from handlers.base.request_counter import RequestCounter
from handlers.base.services import ServerState, Services
from handlers.chat import features as chat
from handlers.comments import features as comments
from handlers.delivery import features as delivery
from handlers.group_watch import features as group_watch
from handlers.im_tools import features as im_tools
from handlers.spending import features as spending
from handlers.workspace import features as workspace
from scheduler.workdays import Workdays
from sessions.hosted.hub import HostedSessions
from sessions.hub import Sessions
from sessions.updates import Listener, Update
from storage.backends import locate
from storage.cluster.membership import Membership
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.db.transaction import Transaction, bind
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import Outbox
from storage.vault import Vault

# Their handlers, listeners and start-up steps run in this order.
FEATURES: list[Feature] = [
    admin.SELF_TEST,  # First, so that no other feature sees a message that was written for it.
    group_watch.ALERTS,  # Before chat, to which it passes the messages that are not for the watch.
    chat.MESSAGES,
    agents.WATCH_LOOP,
    im_tools.MESSAGES,
    im_tools.INTERACTIVE_CARDS,
    workspace.CONFIRMATIONS,
    workspace.DOCUMENTS,
    automation.SCHEDULES,
    automation.SCHEDULE_MENU,
    automation.HOOKS,
    automation.GATES,
    automation.EMITTED_EVENTS,
    automation.JOBS,
    admin.MENU,
    admin.INVITATIONS,
    admin.RELOAD,
    agents.HOSTED_SESSIONS,
    agents.CONVERSATIONS,
    agents.TASKS,
    agents.TOOL_FINDER,
    agents.ANSWERS,
    agents.QUESTIONS,
    access.CONSENT,
    workspace.OAUTH,
    workspace.PERSONAL_TOOLS,
    comments.COMMENTS,
    delivery.CHATS,
    delivery.CONNECTIONS,
    group_watch.INCIDENTS,
    group_watch.MONITORS,
    group_watch.POLLING,
    group_watch.DOWNTIME,
    chat.STALE_REQUESTS,
    chat.FOLLOW_UPS,
    chat.GUEST_GROUPS,
    chat.KEPT_MESSAGES,
    admin.REVOCATION,
    spending.SPENDING,  # After revocation, so that it releases nothing of someone who has lost access.
    automation.HELD_RUNS,
    admin.QUOTA,
    admin.CLOCK_ROLLBACK,
    admin.NODES,
    admin.STATUS,
    admin.WHY,
    admin.ACTIVITY,
    admin.DIAGNOSIS,
    admin.CONSOLE,
    admin.RETENTION,
]


def operations(groups: Collection[Module] = ALL_MODULES) -> dict[str, Operation[Services]]:
    """The features' operations, by name. `groups` are the groups of workspace tools that are switched on."""
    declared = (operation for feature in FEATURES for operation in feature.operations)
    return {operation.name: operation for operation in declared if is_switched_on(operation.name, groups)}


def tools(groups: Collection[Module] = ALL_MODULES) -> list[Operation[Services]]:
    return [operation for operation in operations(groups).values() if operation.is_tool]


@asynccontextmanager
async def open_services(
    settings: Settings, home: Home, clock: Clock, server: ServerState
) -> AsyncIterator[Services]:
    app_id, app_secret = settings.credentials()
    home.create()
    location = locate(secret_value(settings.database_url), home.database)
    vault = Vault(secret_value(settings.storage_key) or home.encryption_key())
    counts: Counter[tuple[str, str]] = Counter()
    feishu = FeishuClient(
        base_url=settings.open_url,
        accounts_url=settings.accounts_url,
        app_id=app_id,
        app_secret=app_secret,
        clock=clock,
        on_call=lambda api: counts.update([("feishu_calls", api)]),
    )
    async with Database.open(location, clock=clock, node=home.node_id()) as database, feishu:
        outbox, quiet = Outbox(database), timedelta(milliseconds=settings.batch_ms)
        sessions = Sessions(database, vault, quiet=quiet)
        inbox, usage = Inbox(database), ApiUsage(database, settings)
        feishu.transport.meter.count = usage.count
        services = Services(
            settings=settings,
            base_settings=settings,
            home=home,
            clock=clock,
            database=database,
            vault=vault,
            inbox=inbox,
            outbox=outbox,
            messenger=Messenger(outbox, settings.lang),
            sessions=sessions,
            hosting=HostedSessions(database, sessions, quiet=quiet),
            commands=[command for feature in FEATURES for command in feature.commands],
            tools=tools(),
            senders={kind: sender for feature in FEATURES for kind, sender in feature.senders.items()},
            send_interceptors=[feature.send_interceptor for feature in FEATURES if feature.send_interceptor],
            feishu=feishu,
            usage=usage,
            identity=Identity(database, feishu, settings),
            workdays=Workdays.from_settings(settings),
            started_at=clock.now(),
            server=server,
            counts=counts,
            request_counter=RequestCounter(),
            disk_usage=DiskUsageMeter(home, database),
            connectivity=Connectivity(clock),
            capture=Capture(database, inbox),
        )
        for feature in FEATURES:
            if feature.on_update:
                services.sessions.subscribe(_listener(services, feature.on_update))
        feishu.calls.share_limits(lambda: 1 + len(database.roster.others_online))
        about = await about_this_node(services, settings)
        try:
            await membership(services).check(settings.node_name, about)
            await services.identity.load()
            await services.capture.load()
            await usage.read()
            await database.write(bind(_recover, services))
            await membership(services).join(settings.node_name, about)
        except StorageUnavailable as error:
            raise StorageUnavailable(f"Cannot start on {database.backend.label}. {error}") from error
        yield services
        await membership(services).leave()


def membership(services: Services) -> Membership:
    return Membership(services.database, lambda tx, node: _release_claims(tx, services, node))


def _listener(
    services: Services, on_update: Callable[[Transaction, Services, Update], Awaitable[None]]
) -> Listener:
    return lambda tx, update: on_update(tx, services, update)


async def _recover(tx: Transaction, services: Services) -> None:
    for feature in FEATURES:
        if feature.recover:
            await feature.recover(tx, services)


async def _release_claims(tx: Transaction, services: Services, node: str) -> None:
    await services.outbox.recover(tx, node)
    for feature in FEATURES:
        if feature.release_claims:
            await feature.release_claims(tx, services, node)
    await services.sessions.presence.recover(tx, node)
    await services.hosting.turns.recover(tx, node)
