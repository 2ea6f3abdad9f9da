"""Reads what the menu's cards show. It awaits only the database, so it may run within a click's write."""

from contextlib import suppress

from cards.access.expert_access import ExpertAccess
from cards.admin.group_settings import GroupView, WatchState
from cards.admin.menu import GroupRow, HomeView, groups_card, notices_card
from cards.admin.menu_kit import ExpertView
from cards.base import NoticeView
from cards.kit.components import Card
from cards.kit.lists import Paging
from core.config.groups import Execution, GroupSettings
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Expert
from core.language import LocalizedText
from handlers.access.group_changes import current_pause
from handlers.access.group_settings import (
    conversation_mode,
    own_settings,
    resolve_expert,
    watch_execution,
    watch_settings,
    with_overrides,
)
from handlers.admin.status import current_status
from handlers.base.listings import known_members
from handlers.base.quota_report import describe_quota
from handlers.base.services import Services
from handlers.chat.expert_reach import reach_for_others, reach_of
from handlers.group_watch.alerts.failures import recent_failures
from handlers.group_watch.monitors.operations import live_monitors
from handlers.group_watch.polling.reports import estimate_polling
from storage.db.transaction import Transaction
from storage.models import Alert, AlertState, Group, Notice, Person

ROWS_PER_PAGE = 6


def worker_view(settings: Settings, execution: Execution) -> ExpertView | None:
    """Describes the expert, without its `reach`. None if its expert or runtime is no longer in the settings."""
    with suppress(Refusal):
        worker = resolve_expert(settings, execution)
        profile = worker.profile
        runtime = profile.runtime if profile.runtime != worker.expert else None
        details = list(filter(None, [runtime, profile.model, profile.reasoning_effort]))
        return ExpertView(expert=worker.expert, details=details)
    return None


def expert_of(settings: Settings, execution: Execution) -> Expert:
    """Returns the expert's settings with the group's overrides applied. Raises `Refusal`."""
    return with_overrides(settings, resolve_expert(settings, execution))


def shared_worker_view(
    tx: Transaction, settings: Settings, execution: Execution, *, in_public: bool = False
) -> ExpertView | None:
    """Describes the expert, with what it can access when others use it. Call it within `write_with_readiness`."""
    if not (view := worker_view(settings, execution)):
        return None
    reach = reach_for_others(tx, settings, view.expert, expert_of(settings, execution), in_public=in_public)
    return view.model_copy(update={"reach": reach})


def why_cannot_share(tx: Transaction, settings: Settings, execution: Execution) -> LocalizedText | None:
    view = shared_worker_view(tx, settings, execution)
    return view.reach.obstacle if view and view.reach else None


def watch_state(settings: Settings, group: Group, *, is_paused: bool) -> WatchState:
    if not group.watched_since:
        return "off"
    if not watch_settings(settings, group).enabled:
        return "disabled"
    return "paused" if is_paused else "on"


def name_of(group: Group) -> str:
    return group.name or group.id


async def group_view(
    tx: Transaction, services: Services, group: Group, *, in_public: bool = False
) -> GroupView:
    settings = services.settings
    watch = watch_settings(settings, group)
    state = watch_state(settings, group, is_paused=(await current_pause()).is_on)
    names = await names_in(group.id, watch.responders) if watch.responders else {}

    def view_of(tx: Transaction, execution: Execution) -> ExpertView | None:
        """Describes an expert. What it can access is left out of the summary that members see."""
        if in_public or not (view := worker_view(settings, execution)):
            return worker_view(settings, execution)
        if group.collaboration or group.watched_since:
            return shared_worker_view(tx, services.settings, execution)
        expert = expert_of(settings, execution)
        return view.model_copy(
            update={"reach": ExpertAccess.of(reach_of(expert, settings.runtimes[expert.runtime]))}
        )

    return GroupView(
        chat_id=group.id,
        name=name_of(group),
        conversation=conversation_mode(settings, group),
        collaboration=group.collaboration,
        ordinary=view_of(tx, own_settings(group).defaults),
        state=state,
        watch=watch,
        watcher=view_of(tx, watch_execution(settings, group)),
        responders=[names.get(who) or who for who in watch.responders],
        outlook=(await estimate_polling(services.settings, services.clock, services.usage, group)).words()
        if state in ("on", "paused")
        else None,
        monitors=[monitor.name for monitor in await live_monitors(group.id)],
        queued=await Alert.filter(state=AlertState.QUEUED, chat_id=group.id).count(),
        failed=(await recent_failures(services.clock.now())).get(group.id, 0),
    )


async def names_in(chat_id: str, also: tuple[str, ...]) -> dict[str, str]:
    """Returns names by open id: the group's members as last listed, and those in `also` who have written to the bot."""
    others = {person.open_id: person.name for person in await Person.filter(open_id__in=also) if person.name}
    return others | (await known_members(chat_id)).names


async def home_view(services: Services, settings: Settings, viewer: str) -> HomeView:
    """Reads the menu's home page. `settings` may be newer than `services.settings`, which change after the commit."""
    status, pause = await current_status(services), await current_pause()
    attached = [agent.name for agent in status.agents if agent.state != "silent"]
    expects_one = settings.experts[settings.owners_expert].runtime == WATCH
    return HomeView(
        bot_name=status.bot_name or "",
        problem=status.problem,
        started_at=services.settings.local(services.started_at),
        expert=settings.owners_expert,
        attached=attached if attached or expects_one else None,
        waiting=status.backlog.waiting,
        set_aside=status.backlog.set_aside,
        undelivered=status.undelivered.failed + status.undelivered.uncertain,
        watched=await Group.filter(watched_since__isnull=False).count(),
        paused_since=services.settings.local(pause.since) if pause.since and pause.is_on else None,
        schedules=status.schedules,
        quota=describe_quota(status.quota),
        notices=await Notice.all().count(),
        is_for_owner=viewer == services.identity.owner,
    )


async def groups_page(settings: Settings, page: int, *, watched: bool) -> Card:
    is_paused = (await current_pause()).is_on
    groups = [
        group
        for group in await Group.filter(watched_since__isnull=not watched).order_by("name", "id")
        if watched or group.collaboration or own_settings(group) != GroupSettings()
    ]
    paging = Paging.nearest(page, total=len(groups), size=ROWS_PER_PAGE)
    rows = [
        GroupRow(
            chat_id=group.id,
            name=name_of(group),
            state=watch_state(settings, group, is_paused=is_paused),
            expert=(watch_execution(settings, group) if watched else own_settings(group).defaults).expert
            or settings.owners_expert,
            collaboration=group.collaboration,
        )
        for group in groups[paging.offset :][: paging.size]
    ]
    return groups_card(rows, paging, watched=watched)


async def notices_page(settings: Settings, page: int) -> Card:
    paging = Paging.nearest(page, total=await Notice.all().count(), size=ROWS_PER_PAGE)
    found = await Notice.all().order_by("-last_at", "-id").offset(paging.offset).limit(paging.size)
    notices = [
        NoticeView(
            title=LocalizedText(**one.title),
            detail=one.detail,
            count=one.count,
            last_at=settings.local(one.last_at),
        )
        for one in found
    ]
    return notices_card(notices, paging)
