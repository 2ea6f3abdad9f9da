"""The buttons of `/menu` that list, add and remove a group's monitors."""

from typing import Any

from cards.admin.monitors import (
    NAME_FIELD,
    AddMonitor,
    MonitorView,
    RemoveMonitor,
    ShowMonitor,
    ShowMonitors,
    monitor_card,
    monitors_card,
    removal_card,
)
from cards.kit.components import Card, toast
from cards.kit.inputs import field_name
from cards.kit.lists import Paging
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import as_text
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.group_settings import find_group, watch_execution
from handlers.admin.menu.views import ROWS_PER_PAGE, name_of
from handlers.base.audit import ChangedBy
from handlers.base.clicks import NOT_YOURS, not_a_responder, owner_or_admin_only, owners_own, unknown_card
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickHandler, ClickResult
from handlers.base.services import Services
from handlers.group_watch.monitors import operations
from storage.db.transaction import Transaction
from storage.models import Event, Group, Monitor, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

SHOWN = Decision(Outcome.HANDLED, Reason.MENU_SHOWN)
ADDED = LocalizedText(en="Added, and the group is on watch.", zh="已添加，本群的值守已开启。")
REMOVED = LocalizedText(en="Removed.", zh="已移除。")


def in_private(handle: ClickHandler) -> ClickHandler:
    """Refuses even the owner's click elsewhere, where others would see the card that answers it."""

    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Any
    ) -> ClickResult:
        if (await private_chat_with(click.open_id)).chat != click.chat_id:
            return not_a_responder(NOT_YOURS)
        return await handle(tx, services, event, click, action)

    return owner_or_admin_only(on_click)


async def on_list(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowMonitors
) -> ClickResult:
    if not (group := await find_group(action.chat_id)):
        return unknown_card()
    return ClickResult(SHOWN, card=await _list(tx, services.settings, event, group, action.page))


async def on_show(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowMonitor
) -> ClickResult:
    if not (monitor := await Monitor.get_or_none(id=action.monitor, removed_at=None)):
        return unknown_card()
    if action.is_removing:
        return ClickResult(SHOWN, card=removal_card(_view(services.settings, monitor)))
    if refused := _refusal_to_post(services, click, await find_group(monitor.chat_id)):
        return refused
    return ClickResult(SHOWN, card=_details(services, monitor))


async def on_add(
    tx: Transaction, services: Services, event: Event, click: Click, action: AddMonitor
) -> ClickResult:
    if not (group := await find_group(action.chat_id)):
        return unknown_card()
    if refused := _refusal_to_post(services, click, group):
        return refused
    try:
        name = operations.checked_name(as_text(click.form_value.get(field_name(NAME_FIELD, action.form))))
        monitor = await operations.add_monitor(tx, services, group, name, ChangedBy.in_chat(click.open_id))
    except Refusal as refusal:
        cause = refusal.phrase.in_language(services.settings.lang)
        return ClickResult(
            Decision(Outcome.REFUSED, Reason.CANNOT_WATCH, cause), toast("error", refusal.phrase)
        )
    decision = Decision(Outcome.HANDLED, Reason.MONITOR_ADDED, monitor.name)
    return ClickResult(decision, toast("success", ADDED), _details(services, monitor))


async def on_remove(
    tx: Transaction, services: Services, event: Event, click: Click, action: RemoveMonitor
) -> ClickResult:
    monitor = await Monitor.get_or_none(id=action.monitor)
    if not (monitor and (group := await find_group(monitor.chat_id))):
        return unknown_card()
    await operations.remove_monitor(tx, services.clock, monitor, ChangedBy.in_chat(click.open_id))
    decision = Decision(Outcome.HANDLED, Reason.MONITOR_REMOVED, monitor.name)
    return ClickResult(decision, toast("success", REMOVED), await _list(tx, services.settings, event, group))


def _refusal_to_post(services: Services, click: Click, group: Group | None) -> ClickResult | None:
    """Whoever has a monitor's URL can put words before the watch's expert."""
    settings = services.settings
    words = why_owners_expert(settings, services.identity, click.open_id, watch_execution(settings, group))
    return owners_own(words) if words else None


async def _list(tx: Transaction, settings: Settings, event: Event, group: Group, page: int = 0) -> Card:
    monitors = await operations.live_monitors(group.id)
    paging = Paging.nearest(page, total=len(monitors), size=ROWS_PER_PAGE)
    views = [_view(settings, one) for one in monitors[paging.offset : paging.offset + paging.size]]
    watch = operations.describe_watch(tx, settings, group)
    return monitors_card(group.id, name_of(group), views, paging, watch=watch, form=event.id)


def _details(services: Services, monitor: Monitor) -> Card:
    url, _ = operations.urls_of(services, monitor)
    setup = {sender: step.markdown for sender, step in operations.setup_of(services, monitor).items()}
    return monitor_card(_view(services.settings, monitor), url, operations.url_note(url), setup)


def _view(settings: Settings, monitor: Monitor) -> MonitorView:
    return MonitorView(
        id=monitor.id,
        name=monitor.name,
        chat_id=monitor.chat_id,
        last_posted_at=settings.local(monitor.last_posted_at) if monitor.last_posted_at else None,
        last_refused_at=settings.local(monitor.last_refused_at) if monitor.last_refused_at else None,
        last_refusal=monitor.last_refusal,
    )
