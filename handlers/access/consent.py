"""Runs a tool with its caller's rights, and asks the owner with a card where it needs more."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from cards.access.consent import ConsentView, DecideConsent, consent_card, fits
from core.caller import Caller, Source
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Forbidden, Refusal
from core.operation import Operation, Result
from core.secret_store import digest_of
from feishu.events import Click
from handlers.access.authority import NeedsOwnerRights, real_path, with_limits
from handlers.access.checks import access_loss_of
from handlers.access.destinations import FEISHU_ID
from handlers.access.people import is_on_blocklist
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import unknown_card
from handlers.base.directory import names_of, private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.base.user_scopes import MODULES
from sessions.hub import Sessions
from storage.db.transaction import Transaction
from storage.models import Consent, ConsentState, Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

# Signalled when the owner answers. It wakes the tool call that waits in `_await_consent`.
TOPIC = "consent"
CONSENT_LIFETIME = timedelta(minutes=10)
"""How long a question stays open, and how long its answer holds."""
MAX_NOT_ALLOWED = 3
"""The most consent cards that one conversation may have open or denied at once, so nobody can flood the owner."""

NOT_THE_OWNERS = "You are working on words that are not the owner's"


async def call_with_rights(
    services: Services, operation: Operation[Services], caller: Caller, arguments: Mapping[str, Any]
) -> Result:
    caller = await with_limits(services.clock, services.sessions, caller)
    allowed = None
    # Checked again after the owner's answer, since access may have gone meanwhile, or a link been moved.
    while True:
        try:
            await _check_access(services.settings, services.sessions, services.identity, caller)
            return await operation.call(services, caller, arguments)
        except NeedsOwnerRights as beyond:
            if not (caller.source and caller.limits and caller.limits.may_ask_owner):
                raise
            view = await _request(services, caller, caller.source, operation.name, arguments, beyond)
            if _subject(view) == allowed:
                break
            await _await_consent(services, caller, caller.limits.address.conversation, view, str(beyond))
            allowed = _subject(view)
    return await operation.call(services, replace(caller, limits=None), arguments)


async def on_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideConsent
) -> ClickResult:
    """Handles the owner's click on a consent card. They can change their answer until it expires."""
    consent = await Consent.get_or_none(id=action.consent)
    if not (consent and consent.view):
        return unknown_card()
    state = ConsentState.GIVEN if action.allow else ConsentState.REFUSED
    decision = Decision(
        Outcome.IGNORED, Reason.CONSENT_LAPSED if consent.state != state else Reason.ALREADY_ANSWERED
    )
    if consent.until > services.clock.now() and consent.state != state:
        consent.state, consent.until = state, services.clock.now() + CONSENT_LIFETIME
        await tx.save(consent)
        tx.signal(TOPIC)
        asked = ConsentView.model_validate_json(consent.view)
        await record_change(
            tx,
            services.clock,
            ChangedBy.in_chat(click.open_id),
            "grant",
            "allowed" if action.allow else "denied",
            asked.agent,
            after={"covers": asked.module or asked.tool, "for": asked.person or asked.source},
        )
        decision = Decision(Outcome.HANDLED, Reason.CONSENT_GIVEN if action.allow else Reason.CONSENT_REFUSED)
    view = _current_view(
        services.settings, services.clock, consent, ConsentView.model_validate_json(consent.view)
    )
    return ClickResult(decision, card=consent_card(view), card_id=consent.card)


async def _check_access(settings: Settings, sessions: Sessions, identity: Identity, caller: Caller) -> None:
    """Refuses an attached agent's call if whoever asked has lost access. A hosted turn is stopped instead."""
    source = caller.source
    if caller.scope or not source:
        return
    # Whoever only answers a card, or is told of an event, needs no access.
    has_lost = bool(
        source.asked_by and await access_loss_of(settings, identity, source.asked_by, source.address, None)
    )
    if source.person and source.person != source.asked_by:
        has_lost |= await is_on_blocklist(settings, source.person)
    if has_lost:
        is_at_work = await sessions.leases.held_by(caller.client.id)
        raise (Forbidden if is_at_work else NeedsOwnerRights)(
            "Whoever asked for your latest batch has lost access: drop that work, and watch again."
        )


async def _request(
    services: Services,
    caller: Caller,
    source: Source,
    tool: str,
    arguments: Mapping[str, Any],
    beyond: NeedsOwnerRights,
) -> ConsentView:
    shown = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in arguments.items()
        if value not in (None, "")
    }
    if given := shown.get("file_path"):
        path = str(await asyncio.to_thread(real_path, caller, given))
        shown["file_path"] = given if path == given else f"{given} → {path}"
    ids = [found[0] for value in shown.values() for found in FEISHU_ID.finditer(value)][:20]
    names = await names_of([source.address.chat, *ids])
    return ConsentView(
        agent=caller.scope.expert if caller.scope else caller.client.name,
        source=source.kind,
        name=source.name,
        person=None if source.person == services.identity.owner else source.person,
        group=None if source.address.private else names.get(source.address.chat),
        tool=tool,
        arguments=shown,
        names={one: names[one] for one in ids if one in names},
        module=beyond.module,
        reach=MODULES[beyond.module].title if beyond.module else None,
        minutes=CONSENT_LIFETIME // timedelta(minutes=1),
        until=services.settings.local(services.clock.now() + CONSENT_LIFETIME),
    )


async def _await_consent(
    services: Services, caller: Caller, conversation: str, view: ConsentView, cause: str
) -> None:
    """Returns once the owner has allowed it, and raises `Refusal` otherwise."""
    if not fits(view):
        raise Forbidden(f"{cause} {NOT_THE_OWNERS}, and this call is too long to show to them on a card.")
    database = services.database
    asked = await database.write(lambda tx: _open(tx, services, conversation, view, cause))
    answered = Consent.filter(id=asked.id).exclude(state=ConsentState.ASKED)
    answer = await database.wait_for(TOPIC, answered.first, caller.deadline(asked.until))
    if not answer:
        raise Refusal(
            f"{cause} {NOT_THE_OWNERS}, so the owner must allow this, and has yet to. They have a card in their"
            " private chat with the bot: make the same call again once they answer."
        )
    if answer.state == ConsentState.REFUSED:
        raise Forbidden(f"{cause} The owner did not allow this. Do not try again unasked.")


async def _open(
    tx: Transaction, services: Services, conversation: str, view: ConsentView, cause: str
) -> Consent:
    """Returns the unexpired consent for the same request, or else creates one and sends the owner its card."""
    now = services.clock.now()
    subject = _subject(view)
    current = await Consent.filter(conversation=conversation, until__gt=now)
    if same := next((consent for consent in current if consent.subject == subject), None):
        return same
    owner = services.identity.owner
    if not owner or sum(consent.state != ConsentState.GIVEN for consent in current) >= MAX_NOT_ALLOWED:
        raise Forbidden(f"{cause} {NOT_THE_OWNERS}, and the owner cannot be asked for more now.")
    consent = await tx.create(
        Consent,
        agent=view.agent,
        modules=view.module or "",
        conversation=conversation,
        subject=subject,
        view=view.model_dump_json(),
        state=ConsentState.ASKED,
        until=now + CONSENT_LIFETIME,
    )
    card = consent_card(_current_view(services.settings, services.clock, consent, view))
    consent.card = (await services.messenger.send_card(tx, await private_chat_with(owner), card)).uid
    await tx.save(consent, update_fields=["card"])
    return consent


def _subject(view: ConsentView) -> str:
    wanted = view.module or [view.tool, view.arguments]
    return digest_of(json.dumps([view.source, view.name, view.person, wanted], sort_keys=True))


def _current_view(settings: Settings, clock: Clock, consent: Consent, view: ConsentView) -> ConsentView:
    state = consent.state if consent.until > clock.now() else "lapsed"
    return view.model_copy(update={"id": consent.id, "state": state, "until": settings.local(consent.until)})
