"""The entry points of the card: the `/schedules` command and clicks. Each first checks the person's rights."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from cards.automation.schedule_menu import MenuContext, ScheduleContext
from cards.kit.components import Card, toast
from core.errors import Forbidden
from core.language import LocalizedText
from feishu.events import Click
from handlers.automation.schedule_menu.pages import Viewer, list_page
from handlers.automation.schedules.manager import GONE
from handlers.base.clicks import unknown_card
from handlers.base.commands import Command, CommandRequest, reply_with
from handlers.base.feature import ClickHandler, ClickResult, Effects
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Schedule
from storage.reasons import Reason
from storage.repositories import receipts
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

Asked = TypeVar("Asked", bound=MenuContext)

NOT_ALLOWED = LocalizedText(en="You cannot manage schedules here.", zh="你不能在这里管理定时任务。")


class ScheduleGone(Exception):
    """The schedule was deleted, or is not one that this card may show."""


@dataclass(frozen=True)
class MenuClick:
    viewer: Viewer
    click: Click

    async def schedule(self, action: ScheduleContext) -> Schedule:
        if schedule := await self.viewer.schedules().get_or_none(id=action.schedule_id):
            return schedule
        raise ScheduleGone

    async def effect_of(self, action: MenuContext) -> str | None:
        """The id that `remember` stored, if this same button was pressed before."""
        return await receipts.get(_key(action))

    async def remember(self, tx: Transaction, action: MenuContext, effect: int) -> None:
        await receipts.add(tx, _key(action), str(effect), self.viewer.services.clock.now())


def on_menu(handle: Callable[[Transaction, MenuClick, Asked], Awaitable[ClickResult]]) -> ClickHandler:
    """Wraps a button's handler with a check of the clicker's current rights in the card's conversation."""

    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Asked
    ) -> ClickResult:
        sent = await services.outbox.find(action.card)
        if not sent or sent.message_id not in (None, click.message_id):
            return unknown_card()  # A forwarded copy has other readers.
        at = action.then(MenuContext, drawn_by=event.id)
        try:
            viewer = await Viewer.of(services, click.open_id, sent.address, at)
        except Forbidden:
            refused = Decision(Outcome.REFUSED, Reason.NOT_A_MANAGER, address=sent.address)
            return ClickResult(refused, toast("error", NOT_ALLOWED))
        try:
            result = await handle(tx, MenuClick(viewer, click), action)
        except Forbidden as refusal:
            refused = Decision(Outcome.REFUSED, Reason.NOT_A_MANAGER, str(refusal))
            result = ClickResult(refused, toast("error", refusal.phrase))
        except ScheduleGone:
            ignored = Decision(Outcome.IGNORED, Reason.SCHEDULE_GONE)
            result = ClickResult(ignored, toast("warning", GONE), await list_page(viewer))
        return replace(result, decision=replace(result.decision, address=sent.address), card_id=sent.uid)

    return on_click


def page_result(card: Card) -> ClickResult:
    return ClickResult(Decision(Outcome.HANDLED, Reason.SCHEDULES_SHOWN), card=card)


def success_result(reason: Reason, schedule: Schedule, word: LocalizedText, card: Card) -> ClickResult:
    return ClickResult(Decision(Outcome.HANDLED, reason, str(schedule.id)), toast("success", word), card)


def repeat_result(word: LocalizedText, card: Card) -> ClickResult:
    return ClickResult(Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", word), card)


def _key(action: MenuContext) -> str:
    """The receipt's key for a drawn page. One is enough: no page has two buttons that must act only once."""
    return f"schedules card {action.drawn_by}"


async def _schedules(services: Services, request: CommandRequest) -> Effects:
    address, at = request.context.address, MenuContext(card=new_delivery_id(), drawn_by=request.event.id)
    if address.opens_topic:
        # That topic would be for a session. What is scheduled from a group's main chat belongs there.
        address = address.model_copy(update={"topic": None, "opens_topic": False})
    try:
        viewer = await Viewer.of(services, request.context.sender, address, at)
    except Forbidden:
        return reply_with(services.messenger, request, NOT_ALLOWED, reason=Reason.NOT_A_MANAGER)
    card = await list_page(viewer)

    async def show(tx: Transaction) -> Decision:
        await services.messenger.send_card(tx, address, card, uid=at.card, event_id=request.event.id)
        return Decision(Outcome.HANDLED, Reason.COMMAND)

    return show


SCHEDULES = Command(
    "/schedules",
    LocalizedText(en="see, create and change schedules", zh="查看、新建和修改定时任务"),
    _schedules,
)
