"""Cards that an agent wrote itself: their clicks, and the tool that replaces one."""

from typing import Any

from pydantic import BaseModel

from cards.delivery.messages import custom_card
from cards.im_tools.custom import password_inputs
from cards.kit.components import Json, toast
from core.caller import Caller
from core.errors import Refusal
from core.language import LocalizedText
from core.operation import Arguments, Result, Structured
from feishu.events import Click
from handlers.access.destinations import resolve_destination
from handlers.access.topics import refuse_if_under_review
from handlers.base.clicks import unknown_card
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.delivery.results import NotDelivered, send_deadline, wait_for_delivery
from handlers.im_tools.live_cards import find_card, forward_to_agent, is_orphaned, refusal_of, register_card
from storage.db.transaction import Transaction
from storage.models import CardKind, Event, LiveCard
from storage.repositories.outbox import DELIVERY_PREFIX

RECEIVED = LocalizedText(en="Received.", zh="已收到。")


class CustomView(BaseModel, frozen=True):
    """What is stored of a custom card: only the names of its password inputs."""

    passwords: frozenset[str] = frozenset()

    @classmethod
    def of(cls, card: Json, replacing: LiveCard | None = None) -> "CustomView":
        """Collects the card's password inputs, and those of the card it replaces, which people may still fill in."""
        earlier = replacing.view.get("passwords", ()) if replacing else ()
        return cls(passwords=frozenset({*password_inputs(card), *earlier}))


async def on_custom_click(
    tx: Transaction, services: Services, event: Event, click: Click, _: None
) -> ClickResult:
    card = await find_card(click.message_id)
    if (
        not card
        or card.kind != CardKind.CUSTOM
        or await is_orphaned(tx, services.sessions, services.hosting, card)
    ):
        return unknown_card()
    if refusal := await refusal_of(services.settings, services.sessions, services.identity, card, click):
        return refusal
    action = str(click.value.get("action") or ("form_submit" if click.form_value else "click"))
    answers, hidden = _answers(click), CustomView.model_validate(card.view).passwords
    passwords = tuple(name for name in answers if name in hidden)
    decision = await forward_to_agent(
        tx, services, event, card, click, action, value=click.value, answers=answers, passwords=passwords
    )
    return ClickResult(decision, toast("success", RECEIVED))


def _answers(click: Click) -> dict[str, Any]:
    """The values that were entered, by name. A control outside a form reports its one value in a separate field."""
    if click.form_value or click.tag == "button":
        return click.form_value
    given = (click.input_value, click.option, list(click.options) or None, click.checked)
    return next(({click.name or click.tag: value} for value in given if value is not None), {})


class PatchArguments(Arguments):
    message_id: str
    """A card that this bot sent."""
    card: Structured[dict[str, Any]]
    """The whole new card JSON."""


class PatchResult(Result):
    updated: bool
    message_id: str
    queued: bool | None = None
    """Feishu could not be reached. The update is stored and will be sent."""


async def feishu_im_patch(services: Services, caller: Caller, arguments: PatchArguments) -> PatchResult:
    """Replace a card that was sent earlier. For a progress card, use feishu_im_patch_progress."""
    if not arguments.message_id.startswith(("om_", DELIVERY_PREFIX)):
        raise Refusal("`message_id` must be the id that sending the card returned, which starts with om_.")
    card = custom_card(arguments.card)
    destination = await resolve_destination(
        services, caller, arguments.message_id, argument="message_id", to_post=True
    )
    if destination.event_id:
        # Feishu would call this a missing permission, which no scope can grant.
        raise Refusal("`message_id` is someone else's message: give the id that sending the card returned.")
    sent = await services.outbox.find(arguments.message_id)
    address, target = (sent.address, sent.uid) if sent else (destination.address, arguments.message_id)
    if address.topic:
        await refuse_if_under_review(caller, address)
    until = send_deadline(services.clock, caller)

    replaced: list[LiveCard] = []

    async def store(tx: Transaction) -> str:
        live = await find_card(target)
        if not live and (caller.scope or caller.source):
            # Or it could rewrite the card that asks for its own permissions.
            raise Refusal("`message_id` must be a card that was sent with `card`, or a progress card.")
        view = CustomView.of(card, live)
        if not live:
            await register_card(
                tx,
                services.clock,
                services.database,
                services.sessions,
                caller,
                target,
                CardKind.CUSTOM,
                destination,
                view=view,
            )
        elif live.is_open and live.kind in (CardKind.CONFIRM, CardKind.FORM):
            raise Refusal("`message_id` is a question that is still open: wait for its answer or its expiry.")
        else:
            replaced.append(live)
            await tx.update(
                LiveCard.filter(id=live.id),
                kind=CardKind.CUSTOM,
                is_open=True,
                view=view.model_dump(mode="json"),
                expires_at=None,
                for_owner=live.for_owner and caller.source is None,
            )
        return (await services.messenger.update(tx, address, target, card, awaited_until=until)).uid

    try:
        update = await wait_for_delivery(
            services.outbox, await services.database.write_once(caller.key, store), until=until
        )
    except NotDelivered:
        # People still see the old card, so its buttons must go on working.
        if replaced:
            await services.database.write(lambda tx: tx.save(replaced[0]))
        raise
    return PatchResult(
        updated=not update.is_pending, message_id=arguments.message_id, queued=update.is_pending or None
    )
