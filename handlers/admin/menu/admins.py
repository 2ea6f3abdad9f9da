"""The owner names and removes admins. What is saved here overrides the `admins` setting."""

from collections.abc import Sequence

from cards.admin.admins import ADMINS, PEOPLE_FIELD, AddAdmins, RemoveAdmin, ShowAdmins, admins_card
from cards.admin.invitation import looking_card
from cards.kit.components import OPEN_ID, Card, toast
from cards.kit.inputs import field_name
from core.experts import WATCH
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import is_open_to_admins
from handlers.admin.menu.after_listing import ask_for_listing, list_and_draw
from handlers.base.audit import ChangedBy
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.listings import all_known_members
from handlers.base.names import FRESH_FOR, known_names, people_to_pick
from handlers.base.overrides import save_overrides
from handlers.base.services import Services
from handlers.chat.access_requests import unblock
from storage.db.transaction import Transaction
from storage.models import Access, Event, Outcome, Person
from storage.reasons import Reason
from storage.repositories.inbox import Decision

MAX_ADMINS = 15
"""As many as one card can list. Each also gets a copy of every request."""
MAX_CANDIDATES = 200
LISTING = "admins.listing"

SAVED = Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED)
ADDED = LocalizedText(en="They are admins now, and have been told.", zh="已设为管理员，并已通知对方。")
REMOVED = LocalizedText(en="They are no longer an admin.", zh="对方已不再是管理员。")
CHOOSE = LocalizedText(en="Choose at least one person.", zh="请至少选择一个人。")
TOO_MANY = LocalizedText(
    en="Not saved: this page can name at most {most} admins.", zh="未保存：这里最多只能设置 {most} 位管理员。"
)
NOW_AN_ADMIN = LocalizedText(
    en="The owner has made you an admin of this bot. Requests that need approval will reach you here."
    " Send /menu to manage people, groups and schedules.",
    zh="所有者已把你设为这个机器人的管理员，需要审批的请求会发到这里。发送 /menu 可以管理成员、群和定时任务。",
)
NO_LONGER = LocalizedText(en="You are no longer an admin of this bot.", zh="你已不再是这个机器人的管理员。")


async def on_show(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowAdmins
) -> ClickResult:
    shown, now = Decision(Outcome.HANDLED, Reason.MENU_SHOWN), services.clock.now()
    if any(one.is_newer_than(FRESH_FOR, now) for one in (await all_known_members()).values()):
        return ClickResult(shown, card=await _page(services, event, services.settings.admins))
    await ask_for_listing(tx, services, event, click, LISTING)
    return ClickResult(shown, card=looking_card(ADMINS))


async def on_listing(services: Services, event: Event) -> Effects:
    return await list_and_draw(services, event, lambda tx: _page(services, event, services.settings.admins))


async def on_add(
    tx: Transaction, services: Services, event: Event, click: Click, action: AddAdmins
) -> ClickResult:
    picked, current = click.form_value.get(field_name(PEOPLE_FIELD, action.form)), services.settings.admins
    chosen = [who for who in picked if OPEN_ID.fullmatch(str(who))] if isinstance(picked, list) else []
    new = [who for who in dict.fromkeys(chosen) if who not in (*current, services.identity.owner)]
    if not chosen or len(current) + len(new) > MAX_ADMINS:
        problem = TOO_MANY.format(most=MAX_ADMINS) if chosen else CHOOSE
        return ClickResult(Decision(Outcome.REFUSED, Reason.BAD_ANSWER, problem.en), toast("error", problem))
    by = ChangedBy.in_chat(click.open_id)
    for person in await Person.filter(open_id__in=new, access=Access.REVOKED):
        await unblock(tx, services, person, by)
    await save_overrides(tx, services, {"admins": (*current, *new)}, by)
    for who in new:
        await services.messenger.send_text(tx, await private_chat_with(who), NOW_AN_ADMIN, event_id=event.id)
    return ClickResult(SAVED, toast("success", ADDED), await _page(services, event, [*current, *new]))


async def on_remove(
    tx: Transaction, services: Services, event: Event, click: Click, action: RemoveAdmin
) -> ClickResult:
    others = tuple(who for who in services.settings.admins if who != action.open_id)
    decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
    if others != services.settings.admins:
        address = await private_chat_with(action.open_id)
        await services.messenger.send_text(tx, address, NO_LONGER, event_id=event.id)
        await save_overrides(tx, services, {"admins": others}, ChangedBy.in_chat(click.open_id))
        decision = SAVED
    return ClickResult(decision, toast("success", REMOVED), await _page(services, event, others))


async def _page(services: Services, event: Event, admins: Sequence[str]) -> Card:
    names = {one.id: one.name for one in await known_names("person")}
    offered = await people_to_pick(without={*admins, services.identity.owner}, most=MAX_CANDIDATES)
    listed = {who: names.get(who) for who in admins[:MAX_ADMINS] if who != services.identity.owner}
    shares_attached = is_open_to_admins(services.settings, WATCH)
    return admins_card(listed, offered[:MAX_CANDIDATES], form=event.id, shares_attached=shares_attached)
