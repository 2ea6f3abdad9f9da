"""Takes a pending authorisation through Feishu's device flow, one claimed step at a time, and keeps its card."""

import logging
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from cards.workspace.oauth import AuthorisationView, authorisation_card
from core.clock import Clock
from core.config.settings import Settings
from core.config.tool_groups import Module
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from feishu.oauth import OAuthError, User, UserTokens
from handlers.base.directory import private_chat_with
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.base.user_scopes import modules_in, scopes_of, titles_of, user_scopes_to_ask_for
from handlers.workspace.oauth import grants
from handlers.workspace.oauth.claims import still_claimed
from storage.db.transaction import Transaction
from storage.models import Authorisation
from storage.models import AuthorisationState as State
from storage.vault import Vault, WrongKey

log = logging.getLogger(__name__)

# Signalled when an authorisation changes. It wakes `claims.process_due_rows`, which runs `advance`, and any call
# that waits in `tools.authorise`.
TOPIC = "authorisations"
SLOWER_BY_SECONDS = 5


class DeviceLink(BaseModel):
    """One device code. A card whose modules grew has several, since the owner may have opened an earlier one."""

    code: str = Field(repr=False)
    url: str = Field(repr=False)
    user_code: str = Field(repr=False)
    modules: list[Module]
    interval: int
    poll_at: datetime
    expires_at: datetime
    tokens: UserTokens | None = None
    """Tokens that were collected, kept until Feishu says which user they belong to."""


@dataclass
class FlowStep:
    """The result of one step of the device flow."""

    links: list[DeviceLink]
    state: State = State.PENDING
    problem: str | None = None
    is_new_link: bool = False
    approved: tuple[User, list[Module], UserTokens] | None = None


async def advance(services: Services, pending: Authorisation) -> None:
    """Runs and stores one step of the device flow: it gets a new link, or polls one. The caller holds the claim."""
    step = FlowStep(_links_of(services.vault, pending))
    modules = modules_in(pending.modules)
    if pending.person != services.identity.owner:
        step.state = State.EXPIRED
    elif not step.links or step.links[-1].modules != modules:
        await _begin(services, step, modules)
    else:
        await _poll(
            services.clock,
            services.feishu,
            step,
            min(step.links, key=lambda link: link.poll_at),
            pending.person,
        )
    await services.database.write_with_retry(lambda tx: _store(tx, services, pending, step))


async def _begin(services: Services, step: FlowStep, modules: list[Module]) -> None:
    try:
        code = await services.feishu.oauth.begin(scopes_of(modules))
    except FeishuError as error:
        step.state, step.problem = State.FAILED, str(error)
        if isinstance(error, OAuthError) and not error.retryable:
            page = f"{services.settings.open_url}/app/{services.feishu.app_id}/auth"
            scopes = ", ".join(user_scopes_to_ask_for(modules))
            step.problem += f" Grant the app the user scopes {scopes} at {page}, and publish a new version."
        return
    link = DeviceLink(
        code=code.code,
        url=code.url,
        user_code=code.user_code,
        modules=modules,
        interval=code.interval,
        poll_at=services.clock.after(code.interval),
        expires_at=services.clock.after(code.seconds),
    )
    step.links.append(link)
    step.is_new_link = True


async def _poll(clock: Clock, feishu: FeishuClient, step: FlowStep, link: DeviceLink, owner: str) -> None:
    if link.poll_at > clock.now():
        return
    try:
        link.tokens = link.tokens or await feishu.oauth.collect(link.code)
        user = await feishu.oauth.user(link.tokens.access)
    except FeishuError as error:
        state = _state_after(error, is_late=clock.now() >= link.expires_at)
        if state == State.PENDING:
            if isinstance(error, OAuthError) and error.error == "slow_down":
                link.interval += SLOWER_BY_SECONDS
            link.poll_at = clock.after(link.interval)
            return
        problem = str(error) if state == State.FAILED else None
    else:
        state, problem = State.APPROVED if user.open_id == owner else State.WRONG_PERSON, None
        step.approved = (user, link.modules, link.tokens) if state == State.APPROVED else None
    if link is step.links[-1] or state in (State.DENIED, State.WRONG_PERSON):
        step.state, step.problem = state, problem
    else:
        step.links.remove(link)


def _state_after(error: FeishuError, *, is_late: bool) -> State:
    name = error.error if isinstance(error, OAuthError) else ""
    if name == "access_denied":
        return State.DENIED
    if name in ("expired_token", "invalid_grant"):
        return State.EXPIRED
    if name in ("authorization_pending", "slow_down") or error.retryable:
        return State.EXPIRED if is_late else State.PENDING
    return State.FAILED


async def _store(tx: Transaction, services: Services, claimed: Authorisation, step: FlowStep) -> None:
    if step.approved:
        await grants.store_grant(tx, services.clock, services.vault, *step.approved)
    if not (pending := await still_claimed(claimed).first()):
        return
    has_grown = pending.modules != claimed.modules
    pending.holder, pending.problem = None, step.problem
    pending.state = State.PENDING if has_grown and step.state == State.APPROVED else step.state
    if pending.state == State.PENDING:
        links = step.links if step.state == State.PENDING else []
        pending.links = services.vault.seal({"links": [link.model_dump(mode="json") for link in links]})
        pending.expires_at = step.links[-1].expires_at
        pending.due_at = services.clock.now() if has_grown else min(link.poll_at for link in links)
    else:
        pending.links = pending.due_at = pending.open_for = None
    if pending.state != State.PENDING or (step.is_new_link and not has_grown):
        await _show(
            tx, services.settings, services.messenger, pending, step.links[-1] if step.links else None
        )
    await tx.save(pending)
    tx.signal(TOPIC)


async def _show(
    tx: Transaction, settings: Settings, messenger: Messenger, pending: Authorisation, link: DeviceLink | None
) -> None:
    view = AuthorisationView(
        state=pending.state,
        reach=titles_of(modules_in(pending.modules)),
        url=link.url if link else "",
        user_code=link.user_code if link else "",
        expires_at=settings.local(link.expires_at) if link else None,
        problem=pending.problem,
    )
    address, card = await private_chat_with(pending.person), authorisation_card(view)
    if pending.card:
        await messenger.update(tx, address, pending.card, card.to_json())
    elif pending.state == State.PENDING:
        pending.card = (await messenger.send_card(tx, address, card)).uid


def _links_of(vault: Vault, pending: Authorisation) -> list[DeviceLink]:
    try:
        sealed = vault.open(pending.links)["links"] if pending.links else []
    except WrongKey:
        log.warning("A pending authorisation was encrypted with another key file, so it gets a new link")
        return []
    return [DeviceLink.model_validate(link) for link in sealed]
