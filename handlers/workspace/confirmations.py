"""Acts on the owner's answer to a proposal: applies the change, or ends it as cancelled or expired.

Every attempt reads the target first. So one that follows a kill or a lost answer finds the change made, or makes it,
or finds something else and leaves it alone. A change that cannot be recognised afterwards is not tried again.
"""

import logging
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from tortoise.queryset import QuerySet

from cards.kit.components import toast
from cards.workspace.change import ChangeState, ChangeView, DecideChangeRequest, change_card
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText, joined
from feishu.events import Click
from handlers.base.clicks import ALREADY_ANSWERED, EXPIRED, not_a_responder, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.im_tools.questions import MAX_EXPIRIES_PER_COMMIT
from handlers.workspace.client import WorkspaceCallFailed
from handlers.workspace.proposals import (
    CHANGED,
    PROPOSALS,
    TargetState,
    end_proposal,
    report_to_agent,
    set_stage,
    stored_change,
)
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.fields import EPOCH
from storage.models import Event, Outcome, Proposal
from storage.reasons import Reason
from storage.repositories.inbox import Decision

log = logging.getLogger(__name__)

OWNER_ONLY = LocalizedText(
    en="Only the bot's owner can answer this.", zh="只有机器人的所有者可以处理这张卡片。"
)
CONFIRMED = LocalizedText(en="Confirmed. The change is under way.", zh="已确认，正在执行。")
CANCELLED = LocalizedText(en="Cancelled.", zh="已取消。")


async def on_decide(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideChangeRequest
) -> ClickResult:
    if not (proposal := await Proposal.get_or_none(id=action.change)):
        return unknown_card()
    if click.open_id != services.identity.owner:
        return not_a_responder(OWNER_ONLY)
    if proposal.stage == "asking" and proposal.due_at and proposal.due_at <= services.clock.now():
        await end_proposal(tx, services, proposal, "expired")
    if proposal.stage != "asking":
        view = ChangeView.model_validate(proposal.view)
        if view.stage == "asking":  # It was withdrawn, since its card seemed not to have arrived.
            return unknown_card()
        reason, words = (
            (Reason.CARD_EXPIRED, EXPIRED)
            if view.stage == "expired"
            else (Reason.ALREADY_ANSWERED, ALREADY_ANSWERED)
        )
        return ClickResult(
            Decision(Outcome.IGNORED, reason), toast("info", words), change_card(view), view.id
        )

    proposal.answered_by = click.open_id
    if action.confirmed:
        view = await set_stage(tx, services.settings, services.clock, proposal, "confirmed")
        decision = Decision(Outcome.HANDLED, Reason.CHANGE_CONFIRMED, detail=proposal.tool)
    else:
        view = await set_stage(tx, services.settings, services.clock, proposal, "cancelled")
        decision = await report_to_agent(tx, services, event, proposal, view)
    thanks = toast("success", CONFIRMED if action.confirmed else CANCELLED)
    return ClickResult(decision, thanks, change_card(view), view.id)


async def expire_proposals(services: Services) -> None:
    await services.database.run_worker(PROPOSALS, partial(_expire_due, services))


async def _expire_due(services: Services) -> datetime | None:
    unanswered = Proposal.filter(due_at__gte=EPOCH, stage="asking").order_by("due_at")

    async def expire(tx: Transaction) -> None:
        for proposal in await unanswered.filter(due_at__lte=services.clock.now()).limit(
            MAX_EXPIRIES_PER_COMMIT
        ):
            await end_proposal(tx, services, proposal, "expired")

    while (first := await unanswered.first()) and first.due_at and first.due_at <= services.clock.now():
        await services.database.write(expire)
    return first.due_at if first else None


ATTEMPT_SECONDS = 240
CLAIM_SECONDS = 300
RETRY_SECONDS = (5, 20, 60, 180)
"""Seconds between attempts, while Feishu is busy or out of reach."""

IN_DOUBT = LocalizedText(
    en="An attempt was cut off, and may have taken effect. It was not repeated: please look.",
    zh="执行中途被打断，可能已经生效。没有重复执行，请自行查看。",
)
TOO_SLOW = LocalizedText(en="Feishu took too long.", zh="飞书响应超时。")
BROKEN = LocalizedText(en="larkwatch met an error: see its log.", zh="larkwatch 出错了，请查看日志。")


@dataclass(frozen=True)
class AttemptResult:
    stage: ChangeState
    problem: LocalizedText | None = None
    result: dict[str, Any] = field(default_factory=dict)
    may_pass: bool = False
    """The failure may be temporary, so another attempt may succeed."""


async def apply_confirmed(services: Services) -> None:
    await services.database.run_worker(PROPOSALS, partial(_apply_due, services))


async def release_claims(tx: Transaction, services: Services, node: str) -> None:
    if await tx.update(
        Proposal.filter(due_at__gte=EPOCH, holder=node), holder=None, due_at=services.clock.now()
    ):
        tx.signal(PROPOSALS)


async def _apply_due(services: Services) -> datetime | None:
    confirmed = Proposal.filter(due_at__gte=EPOCH, stage="confirmed").order_by("due_at")
    while (proposal := await confirmed.first()) and proposal.due_at:
        if proposal.due_at > services.clock.now():
            return proposal.due_at
        if await services.database.write(bind(_claim, services.clock, services.database, proposal)):
            proposal.attempts += 1
            ending = await _attempt(services, proposal)
            await services.database.write_with_retry(bind(_store_attempt, services, proposal, ending))
    return None


def _as_claimed(proposal: Proposal) -> QuerySet[Proposal]:
    return Proposal.filter(id=proposal.id, stage="confirmed", attempts=proposal.attempts)


async def _claim(tx: Transaction, clock: Clock, database: Database, proposal: Proposal) -> int:
    return await tx.update(
        _as_claimed(proposal),
        holder=database.node,
        attempts=proposal.attempts + 1,
        due_at=clock.after(CLAIM_SECONDS),
    )


async def _attempt(services: Services, proposal: Proposal) -> AttemptResult:
    """Tries the change once. It sets `proposal.in_doubt` if this attempt or an earlier one may have been applied."""
    doubted_before = proposal.in_doubt
    try:
        change = stored_change(proposal.tool, proposal.change)
        if doubted_before and not change.repeatable:
            return AttemptResult("failed")
        async with services.clock.timeout(ATTEMPT_SECONDS):
            standing = await change.standing(services)
            if standing is not TargetState.AS_SHOWN:
                return (
                    AttemptResult("done")
                    if standing is TargetState.DONE
                    else AttemptResult("failed", CHANGED)
                )
            if not await services.database.write_with_retry(
                lambda tx: tx.update(_as_claimed(proposal), in_doubt=True)
            ):
                return AttemptResult(
                    "failed"
                )  # Another node has taken over, and nothing of this will be stored.
            proposal.in_doubt = True
            return AttemptResult("done", result=await change.apply(services))
    except WorkspaceCallFailed as failure:
        error = failure.error
        proposal.in_doubt = doubted_before or (proposal.in_doubt and error.maybe_applied)
        return AttemptResult("failed", failure.phrase, may_pass=error.retryable or error.maybe_applied)
    except Refusal as refusal:
        proposal.in_doubt = doubted_before
        return AttemptResult("failed", refusal.phrase)
    except TimeoutError:
        return AttemptResult("failed", TOO_SLOW, may_pass=True)
    except Exception:
        log.exception("The confirmed change %s (%s) failed", proposal.id, proposal.tool)
        return AttemptResult("failed", BROKEN)


async def _store_attempt(
    tx: Transaction, services: Services, proposal: Proposal, ending: AttemptResult
) -> None:
    if ending.may_pass and proposal.attempts <= len(RETRY_SECONDS):
        due_at = services.clock.after(RETRY_SECONDS[proposal.attempts - 1])
        await tx.update(_as_claimed(proposal), holder=None, due_at=due_at, in_doubt=proposal.in_doubt)
    elif await tx.update(_as_claimed(proposal), holder=None):
        if ending.stage == "failed" and proposal.in_doubt:
            # What has changed since the card may be our own doing.
            cause = [ending.problem] if ending.problem and ending.problem != CHANGED else []
            ending = AttemptResult("uncertain", joined([IN_DOUBT, *cause]))
        await end_proposal(tx, services, proposal, ending.stage, problem=ending.problem, result=ending.result)
