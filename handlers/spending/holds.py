"""Holds a guest's work once their allowance is used up, tells them and the owner, and lets it go on afterwards.

No mail of such a guest is left waiting: it is held when it is posted, or by the write that uses the allowance up.
"""

from datetime import datetime, timedelta

from pydantic import BaseModel

from cards.kit.components import toast
from cards.kit.text import sentences
from cards.spending import AllowanceCardView, RaiseAllowance, allowance_card, describe_used_up
from core.address import Address
from core.experts import WATCH
from core.language import LocalizedText
from feishu.events import Click
from handlers.base.admins import copy_for, copy_to_admins, redraw_copies
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import ALREADY_ANSWERED
from handlers.base.directory import names_of, private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.spending.accounts import account_of
from handlers.spending.allowance import Allowance, add_one_more, allowance_of, used_up
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER, FireItem, MailboxItem, MessageItem
from sessions.updates import AllowanceRenewed
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Event, Mail, MailState, Outcome
from storage.reasons import Reason
from storage.repositories import facts
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

# Signal topic: someone's work began to be held. Wakes `renew_each_day`.
HOLDS = "allowance holds"
HOLD_PREFIX = "allowance hold "
TELL_AGAIN_AFTER = timedelta(minutes=10)

MESSAGE_WAITS = LocalizedText(
    en="Your message is saved, and goes on by itself then, or as soon as the owner raises the allowance."
    " I have asked them. Recall the message if you no longer want it.",
    zh="你的消息已保存，届时会自动继续；我也已请所有者提高额度，同意后会立即继续。如果不再需要，请撤回消息。",
)
WORK_WAITS = LocalizedText(
    en="Your schedules and other automatic work wait until then, or until the owner raises the allowance."
    " I have asked them. Each schedule keeps one run waiting and skips the rest, and reminders come as plain text.",
    zh="在此之前，你的定时任务和其他自动任务会先等待；我已请所有者提高额度，同意后会立即继续。"
    "每个定时任务只保留一次运行，其余跳过；提醒会直接以文字发送。",
)
RAISED = LocalizedText(en="Raised for today.", zh="已提高今天的额度。")


class Hold(BaseModel, frozen=True):
    """Stored from the first thing that a used-up allowance stops, until there is room again."""

    card: str
    view: AllowanceCardView
    was_told_of_work: bool = False


async def ask_owner(tx: Transaction, services: Services, allowance: Allowance) -> Hold:
    """Sends the owner and the admins the card that raises the allowance, unless they have it already."""
    person = allowance.person
    if hold := await facts.get(HOLD_PREFIX + person, Hold):
        return hold
    name = (await names_of([person], tx=tx)).get(person)
    uid = new_delivery_id()
    hold = Hold(
        card=uid, view=AllowanceCardView(card=uid, person=person, name=name, allowance=allowance.view)
    )
    await facts.set(tx, HOLD_PREFIX + person, hold)
    if owner := services.identity.owner:
        card = allowance_card(hold.view)
        sent = await services.messenger.send_card(tx, await private_chat_with(owner), card, uid=uid)
        await copy_to_admins(tx, services, sent, card)
    tx.signal(HOLDS)
    return hold


async def tell_of_held_work(
    tx: Transaction, services: Services, allowance: Allowance, address: Address, event_id: int | None
) -> None:
    """Tells a guest that what runs by itself now waits. They are told once, however much of it comes."""
    hold = await ask_owner(tx, services, allowance)
    if not hold.was_told_of_work:
        await facts.set(
            tx, HOLD_PREFIX + allowance.person, hold.model_copy(update={"was_told_of_work": True})
        )
        await _tell(tx, services, allowance, address, WORK_WAITS, event_id)


async def hold_waiting_mail(tx: Transaction, services: Services, allowance: Allowance) -> None:
    """Holds all the person's mail that no agent has had yet."""
    waiting = await sql.models(
        Mail,
        "SELECT * FROM mail WHERE state = 'waiting' AND handovers = 0 AND (kind = 'callback' OR letter LIKE ?)"
        " ORDER BY id",
        f"%{allowance.person}%",
    )
    for mail in waiting:
        item = MAILBOX_ITEM_ADAPTER.validate_python(mail.letter)
        if (await account_of(item, mail.session_id, services.identity.owner)).person == allowance.person:
            await hold_mail(tx, services, allowance, mail, item)


async def hold_mail(
    tx: Transaction, services: Services, allowance: Allowance, mail: Mail, item: MailboxItem
) -> None:
    if isinstance(item, FireItem) and not item.run_id:
        return  # A reminder must come on time. Those that fire from now on are posted without an agent.
    is_message = isinstance(item, MessageItem)
    was_just_told = is_message and await Mail.exists(
        session_id=mail.session_id,
        state=MailState.HELD,
        kind="message",
        held_for=allowance.person,
        held_at__gt=services.clock.now() - TELL_AGAIN_AFTER,
    )
    await services.sessions.mailbox.hold_for_allowance(tx, mail, allowance.person)
    if not is_message:
        await tell_of_held_work(tx, services, allowance, item.address, mail.event_id)
    elif not was_just_told:
        await ask_owner(tx, services, allowance)
        await _tell(tx, services, allowance, item.address, MESSAGE_WAITS, mail.event_id)


async def _tell(
    tx: Transaction,
    services: Services,
    allowance: Allowance,
    address: Address,
    consequence: LocalizedText,
    event_id: int | None,
) -> None:
    await services.messenger.send_text(
        tx,
        address,
        sentences(describe_used_up(allowance.view), consequence),
        event_id=event_id,
        mentions=(allowance.person,) if address.is_group else (),
    )


async def renew_each_day(services: Services) -> None:
    async def step() -> datetime | None:
        if not await facts.with_prefix(HOLD_PREFIX, Hold):
            return None
        return await services.database.write(bind(release_where_possible, services))

    await services.database.run_worker(HOLDS, step)


async def release_where_possible(tx: Transaction, services: Services) -> datetime | None:
    """Lets the work of everyone who has room again go on. Returns when the others' allowances reset."""
    resets_at = None
    for person, hold in (await facts.with_prefix(HOLD_PREFIX, Hold)).items():
        if allowance := await used_up(services, person):
            resets_at = allowance.resets_at
            continue
        card = allowance_card(hold.view.model_copy(update={"is_renewed": True}))
        await redraw_copies(tx, services, hold.card, card)
        await _release(tx, services, person)
    return resets_at


async def _release(tx: Transaction, services: Services, person: str) -> None:
    await facts.delete(tx, HOLD_PREFIX + person)
    asked_in = await sql.rows(
        "SELECT session_id FROM mail JOIN session ON session.id = session_id WHERE mail.state = 'held'"
        " AND held_for = ? AND mail.kind = 'message' AND runtime != ? GROUP BY session_id ORDER BY MIN(mail.id)",
        *(person, WATCH),
    )
    await services.sessions.mailbox.release_for_allowance(tx, person)
    # These are charged first, or a busy hook's tasks would take all the room, day after day.
    for (session_id,) in asked_in:
        await services.hosting.turns.queue(tx, session_id)
    await services.sessions.announce(tx, AllowanceRenewed(person))


async def on_raise(
    tx: Transaction, services: Services, event: Event, click: Click, action: RaiseAllowance
) -> ClickResult:
    hold = await facts.get(HOLD_PREFIX + action.person, Hold)
    before = await used_up(services, action.person)
    if not (hold and hold.card == action.card and before):
        return ClickResult(
            Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", ALREADY_ANSWERED)
        )
    await add_one_more(tx, services, before)
    after = await allowance_of(services, action.person)
    assert after is not None, "a raise leaves the limits in place"
    await record_change(
        tx,
        services.clock,
        ChangedBy.in_chat(click.open_id),
        "allowance",
        "changed",
        action.person,
        before={"turns": before.max_turns, "tokens": before.max_tokens},
        after={"turns": after.max_turns, "tokens": after.max_tokens},
    )
    card = allowance_card(hold.view.model_copy(update={"allowance": after.view, "raised_by": click.open_id}))
    card_id = await copy_for(hold.card, click.open_id)
    await redraw_copies(tx, services, hold.card, card, without=card_id)
    await _release(tx, services, action.person)
    decision = Decision(Outcome.HANDLED, Reason.ALLOWANCE_RAISED)
    return ClickResult(decision, toast("success", RAISED), card, card_id)
