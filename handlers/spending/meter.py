"""Charges work to its account, within the write that hands it to an agent or ends it.

A turn counts when it is queued, so it counts whatever becomes of it, and two nodes cannot both take the last one.
"""

from collections import Counter
from copy import copy

from core.experts import WATCH
from handlers.base.commands import parse_command
from handlers.base.services import Services
from handlers.spending import holds, ledger
from handlers.spending.accounts import Account, account_of, account_of_batch
from handlers.spending.allowance import used_up
from sessions.hosted.background import BACKGROUND
from sessions.hosted.turns import FROM_PEOPLE
from sessions.mailbox.items import MailboxItem, MessageItem
from sessions.updates import (
    AccessChanged,
    AllowanceRenewed,
    BatchHandedOver,
    MailPosted,
    TurnEnded,
    TurnQueued,
    Update,
)
from storage.db.transaction import Transaction
from storage.models import Mail, MailState, Session, Turn, TurnState


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    match update:
        case MailPosted():
            await _check_mail(tx, services, update)
        case BatchHandedOver():
            await _charge_batch(tx, services, update)
        case TurnQueued(turn, session):
            await _charge_or_hold_turn(tx, services, turn, session)
        case TurnEnded(turn, session):
            await _charge_tokens(tx, services, turn, session)
        case AllowanceRenewed(person):
            await _release_tasks(tx, services, person)
        case AccessChanged(settings):
            changed = copy(services)
            changed.settings = settings
            await holds.release_where_possible(tx, changed)
            tx.signal(holds.HOLDS)  # The zone may have changed, and with it the end of the day.


async def account_of_turn(services: Services, turn: Turn) -> Account:
    items = await services.sessions.mailbox.items_of(turn.batch_id)
    return await account_of_batch(items, turn.session_id, services.identity.owner)


async def _check_mail(tx: Transaction, services: Services, posted: MailPosted) -> None:
    account = await account_of(posted.item, posted.session.id, services.identity.owner)
    allowance = await used_up(services, account.person)
    if allowance and not await _stops_attached_agent(services, posted.session, posted.item):
        for mail in await Mail.filter(event_id=posted.event_id, state=MailState.WAITING).order_by("id"):
            await holds.hold_mail(tx, services, allowance, mail, posted.item)


async def _stops_attached_agent(services: Services, session: Session, item: MailboxItem) -> bool:
    """Whether it is `/stop` for an attached agent that is at work. That agent gets it as a message."""
    if session.runtime != WATCH or not isinstance(item, MessageItem):
        return False
    typed = parse_command(item.text, services.commands)
    is_stop = typed is not None and typed[0].name == "/stop"
    return is_stop and await Mail.exists(session_id=session.id, state=MailState.LEASED)


async def _charge_batch(tx: Transaction, services: Services, batch: BatchHandedOver) -> None:
    """Counts the turns that a hosted agent would take: one for a conversation's messages, and one for anything else."""
    turns: dict[tuple[int, int | None, Account], Account] = {}
    for mail, item in batch.handed:
        if mail.handovers == 1:
            account = await account_of(item, mail.session_id, services.identity.owner)
            turns[mail.session_id, None if mail.kind in FROM_PEOPLE else mail.id, account] = account
    for account, count in Counter(turns.values()).items():
        await _charge_turns(tx, services, account, count)


async def _charge_or_hold_turn(tx: Transaction, services: Services, turn: Turn, session: Session) -> None:
    items = await services.sessions.mailbox.items_of(turn.batch_id)
    account = await account_of_batch(items, session.id, services.identity.owner)
    # A task has its turn from the start, so that is what waits. It holds up nothing else.
    is_apart = session.conversation is None and turn.state == TurnState.QUEUED
    if is_apart and (allowance := await used_up(services, account.person)):
        await services.hosting.turns.hold(tx, turn, account.person)
        event_id = await services.hosting.turns.first_event_id(turn)
        await holds.tell_of_held_work(tx, services, allowance, items[-1].address, event_id)
    else:
        await _charge_turns(tx, services, account, 1)


async def _release_tasks(tx: Transaction, services: Services, person: str) -> None:
    charged = []
    for turn in await Turn.filter(state=TurnState.QUEUED, held_for=person, halt=None).order_by("id"):
        if allowance := await used_up(services, person):
            await holds.ask_owner(tx, services, allowance)
            break
        await _charge_turns(tx, services, await account_of_turn(services, turn), 1)
        charged.append(turn)
    await services.hosting.turns.release(tx, charged)


async def _charge_turns(tx: Transaction, services: Services, account: Account, count: int) -> None:
    await ledger.charge(tx, ledger.day_of(services.settings, services.clock.now()), account, turns=count)
    if allowance := await used_up(services, account.person):
        await holds.hold_waiting_mail(tx, services, allowance)


async def _charge_tokens(tx: Transaction, services: Services, turn: Turn, session: Session) -> None:
    has_spent = turn.input_tokens or turn.output_tokens or turn.cost_micros is not None
    if not (has_spent or turn.trigger == BACKGROUND):
        return
    account = await account_of_turn(services, turn)
    if has_spent:
        await ledger.charge(
            tx,
            ledger.day_of(services.settings, services.clock.now()),
            account,
            input_tokens=turn.input_tokens or 0,
            output_tokens=turn.output_tokens or 0,
            cost_micros=turn.cost_micros or 0,
            currency=turn.currency or "" if turn.cost_micros is not None else "",
        )
    if allowance := await used_up(services, account.person):
        await holds.hold_waiting_mail(tx, services, allowance)
        if turn.trigger == BACKGROUND:
            # An agent that wakes itself cannot be held, so it is closed once it has reported.
            await services.hosting.turns.put_to_sleep(tx, session)
            await holds.tell_of_held_work(tx, services, allowance, turn.address or session.address, None)
