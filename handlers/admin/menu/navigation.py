"""`/menu` and its buttons, apart from its forms."""

from cards.admin.group_settings import group_settings_card, group_summary_card
from cards.admin.menu import guest_card, home_card
from cards.admin.menu_kit import Revoke, SetPause, ShowGroup, ShowSchedules, ShowSection, Unblock
from cards.automation.schedule_menu import MenuContext
from cards.kit.components import Card, toast
from core.config.groups import Execution
from core.errors import Forbidden
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.group_changes import get_or_create_group, set_paused
from handlers.access.group_settings import find_group
from handlers.access.people import experts_unless_blocked, is_blocked, may_chat
from handlers.admin.menu.bot_settings import bot_settings_form
from handlers.admin.menu.people_page import people_page
from handlers.admin.menu.views import group_view, groups_page, home_view, notices_page
from handlers.automation.schedule_menu.pages import Viewer, list_page
from handlers.base.admins import is_owner_or_admin
from handlers.base.audit import ChangedBy
from handlers.base.clicks import NOT_YOURS, OWNER_ONLY, not_a_responder, owners_own, unknown_card
from handlers.base.commands import Command, CommandRequest
from handlers.base.directory import find_chat, find_person, private_chat_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.chat.access_requests import claim_or_refuse, refuse_stranger, revoke, unblock
from handlers.chat.message_context import MessageContext
from storage.db.transaction import Transaction, bind
from storage.models import Access, Event, Group, Outcome, Person
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id


async def _menu(services: Services, request: CommandRequest) -> Effects:
    context, where = request.context, await MessageContext.of(request.message)
    if not services.identity.owner:
        return bind(claim_or_refuse, services, request.event, where)
    if not context.address.private:
        return bind(_in_a_group, services, request)
    if context.is_owner_or_admin:
        return bind(
            _reply,
            services.messenger,
            request,
            home_card(await home_view(services, services.settings, context.sender)),
        )
    if may_chat(services.settings, context.sender, where.person):
        return bind(_reply, services.messenger, request, guest_card(context.expert, context.guest_experts))
    return bind(refuse_stranger, services, request.event, where)


async def _in_a_group(tx: Transaction, services: Services, request: CommandRequest) -> Decision:
    context, chat_id = request.context, request.message.chat_id
    chat = await find_chat(chat_id)
    # A `Group` row's name follows renames, while a `Chat` row keeps the name that it first had.
    group = await find_group(chat_id) or Group(
        id=chat_id, name=(chat and chat.name) or "", settings={}, polling={}
    )
    if context.is_owner_or_admin:
        group = await get_or_create_group(tx, chat_id, group.name)
        settings = group_settings_card(await group_view(tx, services, group))
        await services.messenger.send_card(
            tx, await private_chat_with(context.sender), settings, event_id=request.event.id
        )
    view = await group_view(tx, services, group, in_public=True)
    return await _reply(
        tx,
        services.messenger,
        request,
        group_summary_card(view, owner_has_settings=context.is_owner_or_admin),
    )


async def _reply(tx: Transaction, messenger: Messenger, request: CommandRequest, card: Card) -> Decision:
    await messenger.send_card(tx, request.context.address, card, event_id=request.event.id)
    return Decision(Outcome.HANDLED, Reason.COMMAND)


MENU = Command(
    "/menu",
    LocalizedText(en="status and settings", zh="查看状态和设置"),
    _menu,
    for_strangers=True,
    aliases={"/amux": ""},
)

PAUSED = LocalizedText(en="Every watch is paused.", zh="已暂停所有群的值守。")
RESUMED = LocalizedText(en="The watches go on.", zh="值守已恢复。")
REVOKED = LocalizedText(en="Access revoked, and their work stopped.", zh="已撤销授权，对方的工作已停止。")
AN_ADMIN = LocalizedText(
    en="The owner and admins cannot be revoked. The owner removes an admin under Admins in /menu.",
    zh="不能撤销所有者或管理员。所有者可以在 /menu 的「管理员」里移除管理员。",
)
IS_BACK = LocalizedText(en="The settings or a group let them in again.", zh="对方已按设置或群授权恢复使用。")
MAY_ASK_AGAIN = LocalizedText(en="They may ask for access again.", zh="对方可以重新申请了。")


async def on_show(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowSection
) -> ClickResult:
    if action.section == "notices" and click.open_id != services.identity.owner:
        return owners_own(OWNER_ONLY)  # They hold the reports of the owner's own work.
    card = await _section(services, event, action, click.open_id)
    return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=card)


async def _section(services: Services, event: Event, action: ShowSection, viewer: str) -> Card:
    match action.section:
        case "home":
            return await _home(services, viewer)
        case "assistant":
            return bot_settings_form(services.settings, event.id)
        case "people":
            return await people_page(services.settings, services.identity, action.page)
        case "watched" | "others":
            return await groups_page(services.settings, action.page, watched=action.section == "watched")
        case "notices":
            return await notices_page(services.settings, action.page)


async def _home(services: Services, viewer: str) -> Card:
    return home_card(await home_view(services, services.settings, viewer))


async def on_show_group(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowGroup
) -> ClickResult:
    if not (group := await find_group(action.chat_id)):
        return unknown_card()
    card = group_settings_card(await group_view(tx, services, group))
    return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=card)


async def on_show_schedules(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowSchedules
) -> ClickResult:
    """Sends the clicker their schedules on a new card, so that the menu stays. It works only in their private chat."""
    address, at = (
        await private_chat_with(click.open_id),
        MenuContext(card=new_delivery_id(), drawn_by=event.id),
    )
    refused = not_a_responder(NOT_YOURS)
    if address.chat != click.chat_id:
        return refused
    try:
        viewer = await Viewer.of(services, click.open_id, address, at)
    except Forbidden:
        return refused
    await services.messenger.send_card(tx, address, await list_page(viewer), uid=at.card, event_id=event.id)
    return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN))


async def on_set_pause(
    tx: Transaction, services: Services, event: Event, click: Click, action: SetPause
) -> ClickResult:
    await set_paused(tx, services.clock, ChangedBy.in_chat(click.open_id), paused=action.paused)
    decision = Decision(Outcome.HANDLED, Reason.WATCHES_PAUSED if action.paused else Reason.WATCHES_RESUMED)
    return ClickResult(
        decision, toast("success", PAUSED if action.paused else RESUMED), await _home(services, click.open_id)
    )


async def on_revoke(
    tx: Transaction, services: Services, event: Event, click: Click, action: Revoke
) -> ClickResult:
    if is_owner_or_admin(services, action.open_id):
        return owners_own(AN_ADMIN)
    # Someone in `allow_users` may never have written.
    person = await find_person(action.open_id) or Person(open_id=action.open_id, access=Access.NONE)
    if is_blocked(services.settings, person):
        return ClickResult(
            Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED),
            card=await people_page(services.settings, services.identity, action.page),
        )
    await revoke(tx, services, person, ChangedBy.in_chat(click.open_id))
    decision = Decision(Outcome.HANDLED, Reason.ACCESS_REVOKED)
    return ClickResult(
        decision,
        toast("success", REVOKED),
        await people_page(services.settings, services.identity, action.page),
    )


async def on_reconsider(
    tx: Transaction, services: Services, event: Event, click: Click, action: Unblock
) -> ClickResult:
    person = await find_person(action.open_id)
    if not (person and is_blocked(services.settings, person)):
        return ClickResult(
            Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED),
            card=await people_page(services.settings, services.identity, action.page),
        )
    if person.open_id in services.settings.admins and click.open_id != services.identity.owner:
        return owners_own(OWNER_ONLY)  # It would make them an admin again.
    regained = (
        Execution(expert=name) for name in experts_unless_blocked(services.settings, action.open_id, person)
    )
    if words := why_owners_expert(services.settings, services.identity, click.open_id, *regained):
        return owners_own(words)
    await unblock(tx, services, person, ChangedBy.in_chat(click.open_id))
    said = IS_BACK if person.access == Access.LISTED else MAY_ASK_AGAIN
    decision = Decision(Outcome.HANDLED, Reason.ACCESS_RECONSIDERED)
    return ClickResult(
        decision, toast("success", said), await people_page(services.settings, services.identity, action.page)
    )
