"""Asks for the owner's authorisation and waits, when a tool lacks it or an agent asks ahead of time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.config.tool_groups import Module
from core.errors import Refusal
from core.operation import Arguments, Result
from handlers.access.authority import check_may_act_as_owner
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.base.user_scopes import join_modules, modules_in
from handlers.delivery.results import SEND_WAIT_SECONDS, wait_for_delivery
from handlers.workspace.oauth import grants
from handlers.workspace.oauth.device_flow import TOPIC
from storage.db.transaction import Transaction
from storage.models import Authorisation
from storage.models import AuthorisationState as State

MAX_WAIT_SECONDS = 1800

_ENDINGS = {
    State.DENIED: "The owner declined to authorise {modules}. Do not try again unless they ask you to.",
    State.EXPIRED: "The owner did not authorise {modules} before the link expired."
    " Once they are there, make the same call again: it sends a new card.",
    State.WRONG_PERSON: "Someone other than the owner approved, so that was discarded. Ask the owner to open"
    " the link signed in as themselves, and make the same call again: it sends a new card.",
    State.FAILED: "The owner could not be asked to authorise {modules}. {problem}",
}


def owner_of(identity: Identity) -> str:
    if not (owner := identity.owner):
        raise Refusal("The bot has no owner yet: send it the one-time code that `larkwatch status` shows.")
    return owner


async def unauthorised_modules(identity: Identity, modules: Sequence[Module]) -> list[Module]:
    return [module for module in modules if not await grants.grant_for(identity, module)]


async def authorise(services: Services, modules: Sequence[Module], *, until: datetime | None) -> None:
    """Returns once the owner has authorised all of `modules`, and raises `Refusal` otherwise."""
    owner, database = owner_of(services.identity), services.database
    if (
        request_id := await database.write(
            lambda tx: _join(tx, services.clock, services.identity, owner, modules)
        )
    ) is None:
        return
    limit = min(filter(None, (until, services.clock.after(MAX_WAIT_SECONDS))))

    async def once_settled(*, shown_is_enough: bool = False) -> Authorisation | None:
        request = await Authorisation.get(id=request_id)
        is_over = request.state != State.PENDING or not await unauthorised_modules(services.identity, modules)
        return request if is_over or (shown_is_enough and request.card) else None

    shown = await database.wait_for(TOPIC, lambda: once_settled(shown_is_enough=True), limit)
    if shown and shown.card and shown.state == State.PENDING:
        await wait_for_delivery(
            services.outbox, shown.card, until=min(limit, services.clock.after(SEND_WAIT_SECONDS))
        )
    await database.wait_for(TOPIC, once_settled, limit)
    request = await Authorisation.get(id=request_id)
    if request.state != State.APPROVED and (
        missing := await unauthorised_modules(services.identity, modules)
    ):
        raise _refusal(services.settings, request, ", ".join(missing))


async def _join(
    tx: Transaction, clock: Clock, identity: Identity, owner: str, modules: Sequence[Module]
) -> int | None:
    if not (missing := await unauthorised_modules(identity, modules)):
        return None
    now = clock.now()
    pending = await Authorisation.get_or_none(open_for=owner)
    if not pending:
        pending = await tx.create(
            Authorisation,
            person=owner,
            open_for=owner,
            state=State.PENDING,
            modules=join_modules(missing),
            due_at=now,
        )
    elif (wider := join_modules([*modules_in(pending.modules), *missing])) != pending.modules:
        row = Authorisation.filter(id=pending.id)
        await tx.update(row, modules=wider)
        # Whoever holds it sees the change when they store their step.
        await tx.update(row.filter(holder=None), due_at=now, epoch=pending.epoch + 1)
    tx.signal(TOPIC)
    return int(pending.id)


def _refusal(settings: Settings, request: Authorisation, modules: str) -> Refusal:
    if request.state != State.PENDING:
        return Refusal(_ENDINGS[State(request.state)].format(modules=modules, problem=request.problem))
    good = f", which is good until {settings.iso(request.expires_at)}" if request.expires_at else ""
    return Refusal(
        f"The owner has yet to authorise {modules}, and this call cannot wait longer. They have a card in their"
        f" private chat with the bot{good}. Make the same call again: it waits on that card and sends no other."
    )


class ModuleArguments(Arguments):
    module: Module | Literal["all"] = "all"


class AuthStatus(Result):
    authorized: bool
    """Whether every module that was asked about is."""
    modules: dict[str, Literal["authorized", "pending", "not_authorized"]]
    pending_until: str | None = None
    """The owner has a card whose link works until then."""
    problem: str | None = None
    """Why refreshing the tokens is failing."""


class Whoami(Result):
    open_id: str
    name: str | None
    """Null until the owner has authorised."""
    modules: list[str]
    """Those that are authorised."""


async def feishu_auth_init(services: Services, caller: Caller, arguments: ModuleArguments) -> AuthStatus:
    """Ask the owner, on a card, to authorise a module, and wait for their answer. Needed only to ask ahead of
    time: a tool that lacks authorisation asks by itself."""
    check_may_act_as_owner(caller)
    modules = _requested_modules(services.settings, arguments)
    for module in modules:
        await grants.token_for(services, module, until=caller.expires_at)  # Detects an expired grant.
    await authorise(services, modules, until=caller.expires_at)
    return await feishu_auth_status(services, caller, arguments)


async def feishu_auth_status(services: Services, caller: Caller, arguments: ModuleArguments) -> AuthStatus:
    """Which modules the owner has authorised. It sends no card."""
    check_may_act_as_owner(caller)
    held = {
        module: await grants.grant_for(services.identity, module)
        for module in _requested_modules(services.settings, arguments)
    }
    pending = await Authorisation.get_or_none(open_for=owner_of(services.identity))
    asked = modules_in(pending.modules) if pending else []
    return AuthStatus(
        authorized=all(held.values()),
        modules={
            module: "authorized" if grant else "pending" if module in asked else "not_authorized"
            for module, grant in held.items()
        },
        pending_until=services.settings.iso(pending.expires_at) if pending and pending.expires_at else None,
        problem=next((grant.problem for grant in held.values() if grant and grant.problem), None),
    )


async def feishu_auth_whoami(services: Services, caller: Caller, arguments: ModuleArguments) -> Whoami:
    """Whom the workspace tools act as: the bot's owner. It sends no card."""
    check_may_act_as_owner(caller)
    modules = _requested_modules(services.settings, arguments)
    missing = await unauthorised_modules(services.identity, modules)
    held = [module for module in modules if module not in missing]
    grant = await grants.grant_for(services.identity, held[0]) if held else None
    return Whoami(open_id=owner_of(services.identity), name=grant.name if grant else None, modules=list(held))


def _requested_modules(settings: Settings, arguments: ModuleArguments) -> list[Module]:
    switched_on = list(settings.workspace_tools)
    if arguments.module == "all":
        return switched_on
    if arguments.module not in switched_on:
        raise Refusal(f"The {arguments.module} tools are off: the owner can add them to `workspace_tools`.")
    return [arguments.module]
