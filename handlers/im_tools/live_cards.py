"""What all cards that agents send share: their record, who may click, and how a click reaches the agent."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints

from cards.kit.components import Card
from core.address import Address
from core.caller import Caller
from core.clock import Clock
from core.coercions import split_names
from core.config.settings import Settings
from core.experts import WATCH, Profile
from feishu.events import Click
from handlers.access.checks import access_loss_of, loss_of_clicker
from handlers.access.destinations import Destination
from handlers.access.isolation import is_restricted
from handlers.access.topics import is_responder_at
from handlers.base.access_loss import refused_click
from handlers.base.clicks import WAITING_FOR_SOMEONE_ELSE, not_a_responder
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.delivery.messages import without_needless_quote
from handlers.delivery.results import NotDelivered, send_deadline, wait_for_delivery
from sessions.directory import SessionSpec
from sessions.hosted.hub import HostedSessions
from sessions.hub import Sessions
from sessions.mailbox.items import CallbackItem
from sessions.mailbox.leases import source_in
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Batch, CardKind, Delivery, Event, LiveCard, Outcome, Session
from storage.reasons import Reason
from storage.repositories.inbox import Decision

# Signalled when a card with an expiry is stored. `expire_questions` in `handlers.im_tools.questions` listens.
CARDS = "cards"
THE_OWNER = "owner"
"""Stands for the owner among a card's responders, whoever that is when it is clicked."""
THE_RECIPIENT = "recipient"
"""Stands for the other party of a private chat, whom we may know only by e-mail address."""


People = Annotated[
    tuple[Annotated[str, StringConstraints(pattern=r"^ou_[\w-]+$")], ...], BeforeValidator(split_names)
]


# Signalled when a card's answer or expiry is posted. `BlockingCall.wait` in `handlers.im_tools.blocking_call` listens.
def answer_topic(card_id: str) -> str:
    return f"answer to {card_id}"


async def register_card(
    tx: Transaction,
    clock: Clock,
    database: Database,
    sessions: Sessions,
    caller: Caller,
    card_id: str,
    kind: CardKind,
    destination: Destination,
    *,
    view: BaseModel | None = None,
    responders: Sequence[str] = (),
    context: dict[str, Any] | None = None,
    expires_at: datetime | None = None,
    blocking: bool = False,
) -> None:
    answered = destination.people or ((THE_RECIPIENT,) if destination.address.private else ())
    working_on = await sessions.leases.held_by(caller.client.id)
    await tx.create(
        LiveCard,
        id=card_id,
        kind=kind,
        address=destination.address,
        view=view.model_dump(mode="json") if view else {},
        context=context or {},
        responders=list(responders) or [THE_OWNER, *answered],
        created_at=clock.now(),
        expires_at=expires_at,
        client_id=caller.client.id,
        session_id=caller.scope.session_id if caller.scope else None,
        batch_id=working_on[-1].id if working_on else None,
        for_owner=caller.source is None,
        blocked_on=database.node if blocking else None,
    )
    if expires_at:
        tx.signal(CARDS)


async def send_card(
    services: Services,
    caller: Caller,
    card_id: str,
    card: Card,
    destination: Destination,
    record: Callable[[Transaction], Awaitable[None]],
) -> Delivery:
    """Store the card and its `record` together, once, and wait a few seconds for it to go out."""
    until = send_deadline(services.clock, caller)

    async def store(tx: Transaction) -> str:
        address = await without_needless_quote(tx, destination.address)
        await services.messenger.send_card(
            tx, address, card, uid=card_id, event_id=destination.event_id, awaited_until=until
        )
        await record(tx)
        return card_id

    stored = await services.database.write_once(caller.key, store)
    try:
        return await wait_for_delivery(services.outbox, stored, until=until)
    except NotDelivered:
        await services.database.write(lambda tx: tx.update(LiveCard.filter(id=stored), is_open=False))
        raise


async def find_card(name: str) -> LiveCard | None:
    """Finds a card by its delivery id or its message id."""
    return await sql.first(
        LiveCard,
        "SELECT * FROM card WHERE id = ? OR id IN (SELECT uid FROM delivery WHERE message_id = ?)",
        name,
        name,
    )


async def save_view(tx: Transaction, card: LiveCard, view: BaseModel, *, is_open: bool) -> None:
    await tx.change(
        "UPDATE card SET view = ?, is_open = ? WHERE id = ?", view.model_dump_json(), is_open, card.id
    )


def may_answer(responders: Sequence[str], open_id: str, *, owner: str | None) -> bool:
    return (
        open_id in responders or THE_RECIPIENT in responders or (open_id == owner and THE_OWNER in responders)
    )


async def refusal_of(
    settings: Settings, sessions: Sessions, identity: Identity, card: LiveCard, click: Click
) -> ClickResult | None:
    if may_answer(card.responders, click.open_id, owner=identity.owner):
        loss = await loss_of_clicker(settings, sessions, identity, card, click.open_id)
        return refused_click(loss) if loss else None
    if THE_OWNER in card.responders and await is_responder_at(settings, card.address, click.open_id):
        return None
    return not_a_responder(WAITING_FOR_SOMEONE_ELSE)


async def is_orphaned(tx: Transaction, sessions: Sessions, hosting: HostedSessions, card: LiveCard) -> bool:
    """Whether nobody can take the card's answer: a task sent it and is not waiting, and no conversation took over."""
    if not card.session_id or card.blocked_on:
        return False
    heir = await sessions.directory.successor_of(tx, card.session_id, card.address)
    return await hosting.turns.belongs_to_a_task(heir)


async def forward_to_agent(
    tx: Transaction,
    services: Services,
    event: Event,
    card: LiveCard,
    click: Click | None,
    action: str,
    *,
    value: dict[str, Any] | None = None,
    answers: dict[str, Any] | None = None,
    passwords: tuple[str, ...] = (),
) -> Decision:
    """Posts a click to the mailbox of the card's session. If `click` is None, it posts the card's expiry."""
    if click:
        message_id, chat_id = click.message_id, click.chat_id
    else:
        sent = await services.outbox.find(card.id)
        message_id, chat_id = (sent and sent.message_id) or card.id, (sent and sent.chat_id) or ""
    address = card.address
    if not address.traits.diverts_cards:
        address = address.model_copy(update={"chat": chat_id or address.chat, "reply_to": message_id})
    owner = services.identity.owner
    is_by_another = click is not None and click.open_id != owner
    session = await services.sessions.directory.successor_of(tx, card.session_id, address)
    # An expiry matters only to the session that sent the card.
    is_gone = card.session_id and (
        session.id != card.session_id or await is_orphaned(tx, services.sessions, services.hosting, card)
    )
    if is_gone and not (click or card.blocked_on):
        return Decision(Outcome.IGNORED, Reason.ASKER_GONE, address=address)
    asked = source_in(await Batch.get_or_none(id=card.batch_id)) if card.batch_id else None
    keeps_policy = True
    if session.runtime != WATCH:
        is_shared = await is_restricted(owner, session)
        # An expert that the owner gave to someone has one policy for whatever they ask.
        keeps_policy = is_shared and not (
            click
            and await access_loss_of(
                services.settings, services.identity, click.open_id, address, session.expert
            )
        )
        if is_by_another and not (is_shared or card.blocked_on):
            session = await _session_for_others(tx, services.sessions, services.identity, session)
    passes_on = card.for_owner and is_by_another and session.runtime == WATCH
    item = CallbackItem(
        address=address,
        card_id=card.id,
        message_id=message_id,
        open_id=click.open_id if click else "",
        action=action,
        value=card.context if value is None else value,
        passwords=passwords,
        title=card.view.get("title"),
        at=services.clock.now(),
        from_owner=card.for_owner and not is_by_another,
        targets=await _where_the_owner_asked(services.sessions, services.identity, card) if passes_on else (),
        asked_by=asked.asked_by if asked else None,
        made_by=asked.made_by if asked else None,
        without_policy_allow=not keeps_policy,
    )
    await services.sessions.mailbox.post(
        tx, session, event, item, answers=answers, reserved=card.blocked_on is not None
    )
    tx.signal(answer_topic(card.id))
    return Decision(Outcome.ACCEPTED, Reason.QUEUED, detail=action[:100], address=address)


async def _session_for_others(
    tx: Transaction, sessions: Sessions, identity: Identity, session: Session
) -> Session:
    """The session that gets another person's answer to a card from one of the owner's own sessions.

    Outside the owner's private chat they would see what it says, so they get one that knows only the card.
    """
    owner = identity.owner or ""
    if session.chat_id in (owner, (await private_chat_with(owner)).chat):
        return session
    opening = SessionSpec(session.expert, Profile.model_validate(session.profile), owner, restricted=True)
    return await sessions.directory.create(tx, session.address, opening)


async def _where_the_owner_asked(
    sessions: Sessions, identity: Identity, card: LiveCard
) -> tuple[Address, ...]:
    """The owner's private chat, and the conversation of the card's batch if it had only one."""
    items = await sessions.mailbox.items_of(card.batch_id) if card.batch_id else []
    places = {item.address.conversation: item.address.of_conversation() for item in items}
    private = await private_chat_with(identity.owner or "")
    return tuple(dict.fromkeys([private, *(places.values() if len(places) == 1 else ())]))
