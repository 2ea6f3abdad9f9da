"""A change that waits for the owner's confirmation, from its card to the callback that tells the agent."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import timedelta
from enum import Enum, auto
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from cards.kit.limits import CardTooLarge
from cards.workspace.change import ChangeLine, ChangeState, ChangeView, change_card, ensure_room
from core.address import Address
from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from core.operation import Result
from handlers.access.destinations import latest_items
from handlers.access.isolation import is_restricted
from handlers.access.targets import current_request_id
from handlers.base.directory import private_chat_with, with_known_chat
from handlers.base.identity import Identity
from handlers.base.router import record_decision
from handlers.base.services import Services
from handlers.delivery.results import NotDelivered, send_deadline, wait_for_delivery
from sessions.hub import Sessions
from sessions.mailbox.items import CallbackItem
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Proposal
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent
from storage.repositories.outbox import new_delivery_id

CHANGED = LocalizedText(
    en="It has changed since this card was shown, so it was left as it is. Ask again to see what it is now.",
    zh="发出这张卡片之后，内容已有变动，因此没有执行。请重新发起，以查看最新内容。",
)

_KINDS: dict[str, type["WorkspaceChange"]] = {}


class TargetState(Enum):
    AS_SHOWN = auto()
    CHANGED = auto()
    """The target is no longer what the card showed."""
    DONE = auto()
    """The target is already as it was to become."""


class WorkspaceChange(BaseModel):
    """Subclass as `class DeleteEvent(WorkspaceChange, name="feishu_calendar_delete")`, after its tool.

    Changes of one tool are told apart by what follows a dot. One may be stored across an upgrade, so a new field
    needs a default.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    change_name: ClassVar[str]
    repeatable: ClassVar[bool] = True
    """False if `standing` cannot detect that the change was made. Then an uncertain attempt is never repeated."""

    def __init_subclass__(cls, *, name: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name in _KINDS:
            raise TypeError(f"The change name {name!r} is taken by {_KINDS[name].__qualname__}.")
        cls.change_name = name
        _KINDS[name] = cls

    @abstractmethod
    async def standing(self, services: Services) -> TargetState:
        """Read the target again. It is asked before every attempt."""

    @abstractmethod
    async def apply(self, services: Services) -> dict[str, Any]:
        """Make the change, or raise a `Refusal`. What it returns joins the callback's value."""


def stored_change(name: str, fields: dict[str, Any]) -> WorkspaceChange:
    return _KINDS[name].model_validate(fields)


# Signalled when a proposal is stored or changes. It wakes `expire_proposals` and `apply_confirmed`, both in
# `handlers/workspace/confirmations.py`.
PROPOSALS = "proposals"
CHANGE_ENDED = "change.ended"

ACTIONS: dict[ChangeState, str] = {"cancelled": "cancel", "expired": "expired"}
NOTES: dict[ChangeState, str] = {
    "done": "The owner confirmed, and the change was made. Do not make it again.",
    "failed": "The owner confirmed, but the change failed.",
    "uncertain": "The owner confirmed, and the change may or may not have been made. Look before trying again.",
    "cancelled": "The owner declined. Nothing was changed.",
    "expired": "Nobody answered. Nothing was changed.",
}


async def set_stage(
    tx: Transaction,
    settings: Settings,
    clock: Clock,
    proposal: Proposal,
    stage: ChangeState,
    problem: LocalizedText | None = None,
) -> ChangeView:
    now = clock.now()
    shown = {"stage": stage, "problem": problem, "at": settings.local(now)}
    view = ChangeView.model_validate(proposal.view).model_copy(update=shown)
    proposal.stage, proposal.view, proposal.holder = stage, view.model_dump(mode="json"), None
    proposal.due_at = now if stage == "confirmed" else None
    await tx.save(proposal)
    tx.signal(PROPOSALS)
    return view


async def end_proposal(
    tx: Transaction,
    services: Services,
    proposal: Proposal,
    stage: ChangeState,
    *,
    problem: LocalizedText | None = None,
    result: dict[str, Any] | None = None,
) -> ChangeView:
    """Ends a proposal without a click: it updates the card, and stores an event that tells the agent the outcome."""
    view = await set_stage(tx, services.settings, services.clock, proposal, stage, problem)
    await services.messenger.update(tx, proposal.address, proposal.id, change_card(view).to_json())
    payload = {"card": proposal.id, "tool": proposal.tool, "outcome": stage}
    ending = NewEvent(f"change:{proposal.id}", CHANGE_ENDED, "timer", proposal.origin.chat, payload)
    if event := await services.inbox.add_inline(tx, ending):
        await record_decision(
            tx, services, event, await report_to_agent(tx, services, event, proposal, view, result)
        )
    return view


async def report_to_agent(
    tx: Transaction,
    services: Services,
    event: Event,
    proposal: Proposal,
    view: ChangeView,
    result: dict[str, Any] | None = None,
) -> Decision:
    sent = await services.outbox.find(proposal.id)
    message_id = (sent and sent.message_id) or proposal.id
    address = await with_known_chat(proposal.origin)
    if sent and sent.chat_id and address.traits.is_chat and address.chat in (sent.chat_id, sent.address.chat):
        address = address.model_copy(update={"chat": sent.chat_id, "reply_to": message_id})
    tool = proposal.tool.partition(".")[0]
    session = await services.sessions.directory.successor_of(tx, proposal.session_id, address)
    # That nobody answered is news only to the session that asked.
    is_stale = view.stage == "expired" and proposal.session_id not in (None, session.id)
    if is_stale or await services.hosting.turns.belongs_to_a_task(session):
        return Decision(
            Outcome.IGNORED, Reason.PROPOSER_GONE, detail=f"{tool}: {view.stage}", address=address
        )
    error = {"error": view.problem.en} if view.problem else {}
    item = CallbackItem(
        address=address,
        card_id=proposal.id,
        message_id=message_id,
        open_id=proposal.answered_by or "",
        action=ACTIONS.get(view.stage, "confirm"),
        value={"tool": tool, "outcome": view.stage, **(result or {}), **error, "note": NOTES[view.stage]},
        title=view.title.en,
        at=services.clock.now(),
        from_owner=proposal.for_owner,
        without_policy_allow=not await is_restricted(services.identity.owner, session),
    )
    await services.sessions.mailbox.post(tx, session, event, item)
    return Decision(Outcome.ACCEPTED, Reason.QUEUED, detail=f"{tool}: {view.stage}", address=address)


OPEN_SECONDS = 3600
PENDING_NOTE = (
    "Nothing has changed yet. The owner has a card, and the change is made if they confirm it. The outcome comes"
    " as a card callback, in a watch or as a later prompt: do not call this again, and do not say that it is done."
)
TOO_LARGE = "This change is too large to show whole on the card that confirms it: make it in smaller parts."


class PendingConfirmation(Result):
    status: Literal["pending_confirmation"]
    message_id: str
    """The card, which the callback will name."""
    expires_at: str
    note: str


async def propose(
    services: Services,
    caller: Caller,
    change: WorkspaceChange,
    *,
    title: LocalizedText,
    lines: Sequence[ChangeLine],
    link: str | None = None,
) -> PendingConfirmation:
    """Stores a change, and sends the owner a card to confirm it. `lines` must show all that will change."""
    expires_at = services.clock.after(OPEN_SECONDS)
    view = ChangeView(
        id=new_delivery_id(),
        title=title,
        lines=tuple(lines),
        link=link,
        at=services.settings.local(expires_at),
    )
    try:
        ensure_room(view)
    except CardTooLarge:
        raise Refusal(TOO_LARGE) from None
    address = await _confirmation_address(services.identity, caller)
    origin = await _origin(services.sessions, caller) or address
    until, event_id = (
        send_deadline(services.clock, caller),
        await current_request_id(services.sessions, caller, origin),
    )

    async def store(tx: Transaction) -> str:
        await services.messenger.send_card(
            tx, address, change_card(view), uid=view.id, event_id=event_id, awaited_until=until
        )
        await tx.create(
            Proposal,
            id=view.id,
            tool=change.change_name,
            change=change.model_dump(mode="json"),
            view=view.model_dump(mode="json"),
            address=address,
            origin=origin,
            session_id=caller.scope.session_id if caller.scope else None,
            for_owner=caller.source is None,
            created_at=services.clock.now(),
            stage="asking",
            due_at=expires_at,
        )
        tx.signal(PROPOSALS)
        return view.id

    # When a call is tried again, this is the card that its first try sent.
    stored = await services.database.write_once(caller.key, store)
    try:
        delivery = await wait_for_delivery(services.outbox, stored, until=until)
    except NotDelivered as problem:
        unasked = Proposal.filter(id=stored, stage="asking")
        await services.database.write(lambda tx: tx.update(unasked, stage="cancelled", due_at=None))
        raise Refusal(f"Nothing was changed, since the owner could not be asked. {problem}") from None
    created_at = (await Proposal.get(id=stored)).created_at
    return PendingConfirmation(
        status="pending_confirmation",
        message_id=delivery.message_id or delivery.uid,
        expires_at=services.settings.iso(created_at + timedelta(seconds=OPEN_SECONDS)),
        note=PENDING_NOTE,
    )


async def _confirmation_address(identity: Identity, caller: Caller) -> Address:
    """Returns where the card goes: never a group, since it shows the owner's data. A comment's goes to private chat."""
    if not (owner := identity.owner):
        raise Refusal("Only the owner can confirm this, and the bot has none yet: see `larkwatch status`.")
    scope = caller.scope
    if scope and scope.address.private and scope.acts_for_owner:
        return (
            scope.address.model_copy(update={"reply_to": None}) if not scope.address.topic else scope.address
        )
    if scope and scope.address.traits.diverts_cards:
        return scope.address.model_copy(update={"person": owner})
    return await private_chat_with(owner)


async def _origin(sessions: Sessions, caller: Caller) -> Address | None:
    """Returns the conversation that gets the callback, if it is known.

    For an attached agent that is the conversation of its last batch, since it may be watching only that one.
    """
    if caller.scope:
        return caller.scope.address
    items = await latest_items(sessions, caller)
    return items[-1].address if len({item.address.conversation for item in items}) == 1 else None
