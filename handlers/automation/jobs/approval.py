"""Asks the owner, and for others' jobs the admins, to approve a script. No version runs unseen or unapproved."""

from typing import cast

from cards.automation.job import DecideJob, JobCardState, JobView, ScriptAccess, approval_cards
from cards.kit.components import toast
from core.errors import Refusal
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import admins_may_run
from handlers.access.creators import Creator
from handlers.automation.jobs.process import ScriptOutcome, confinement_of, runs_folder
from handlers.automation.jobs.results import end_queued_runs
from handlers.base.admins import copy_for, copy_to_admins, is_owner_or_admin, redraw_copies
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import WAITING_FOR_SOMEONE_ELSE, not_a_responder, unknown_card
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState, Event, Job, JobApproval, JobRunStatus, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.job_run_rows import JOB_RUNS

ANSWERED = {
    True: LocalizedText(en="Approved.", zh="已批准。"),
    False: LocalizedText(en="Rejected.", zh="已拒绝。"),
}
TOO_LATE = LocalizedText(en="This no longer needs an answer.", zh="这张卡片已无需处理。")
NOT_ALL_SHOWN = LocalizedText(
    en="Part of this script has not been shown, so it cannot be approved.",
    zh="脚本有一部分未能显示，因此不能批准。",
)
REJECTED = ScriptOutcome(
    JobRunStatus.FAILED, LocalizedText(en="The owner rejected the script.", zh="所有者拒绝了这个脚本。")
)


async def ask_owner(tx: Transaction, services: Services, job: Job) -> None:
    if not (owner := services.identity.owner):
        raise Refusal(
            "The bot does not know its owner yet, so nobody could approve it: see `larkwatch status`."
        )
    chat = await private_chat_with(owner)
    job.approval, job.decided_at = JobApproval.PENDING, None
    confinement = await confinement_of(services, job, runs_folder(services.home))
    reach = ScriptAccess(
        isolation=confinement.isolation,
        readable=tuple(map(str, confinement.readable)),
        writable=tuple(map(str, confinement.writable)),
    )
    cards = approval_cards(_view(services.identity, job, "pending").model_copy(update={"reach": reach}))
    parts = [await services.messenger.send_card(tx, chat, card) for card in cards]
    job.cards = {"parts": [part.uid for part in parts]}
    await tx.save(job, update_fields=["approval", "decided_at", "cards"])
    if await _is_for_admins(services, job):
        for part, card in zip(parts, cards, strict=True):
            await copy_to_admins(tx, services, part, card)


async def _is_for_admins(services: Services, job: Job) -> bool:
    return await admins_may_run(services.settings, services.identity, Creator.model_validate(job.creator))


async def withdraw_request(tx: Transaction, services: Services, job: Job, because: JobCardState) -> None:
    if job.approval == JobApproval.PENDING:
        (closed,) = approval_cards(_view(services.identity, job, because))
        await redraw_copies(tx, services, job.cards["parts"][-1], closed)


async def on_decide(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideJob
) -> ClickResult:
    if not (job := await Job.get_or_none(id=action.job_id)):
        return unknown_card()
    is_for_admin = is_owner_or_admin(services, click.open_id) and await _is_for_admins(services, job)
    if not (is_for_admin or click.open_id == services.identity.owner):
        return not_a_responder(WAITING_FOR_SOMEONE_ELSE)
    if job.cancelled_at or job.version != action.version:
        view = _view(services.identity, job, "cancelled" if job.cancelled_at else "replaced")
        (card,) = approval_cards(view.model_copy(update={"version": action.version}))
        return ClickResult(Decision(Outcome.IGNORED, Reason.JOB_CARD_OUTDATED), toast("info", TOO_LATE), card)
    *earlier, asking = [await copy_for(part, click.open_id) for part in job.cards["parts"]]
    if action.approve and await Delivery.filter(uid__in=earlier).exclude(state=DeliveryState.SENT).exists():
        return ClickResult(Decision(Outcome.REFUSED, Reason.REQUEST_NOT_SHOWN), toast("error", NOT_ALL_SHOWN))
    verdict = JobApproval.APPROVED if action.approve else JobApproval.REJECTED
    undecided = Job.filter(id=job.id, version=action.version, approval=JobApproval.PENDING)
    if not await tx.update(undecided, approval=verdict, decided_at=services.clock.now()):
        card = approval_cards(_view(services.identity, job, cast(JobCardState, str(job.approval))))[-1]
        return ClickResult(
            Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", TOO_LATE), card, asking
        )
    if not action.approve:
        await end_queued_runs(tx, services, job, REJECTED)
    tx.signal(JOB_RUNS)
    card = approval_cards(_view(services.identity, job, "approved" if action.approve else "rejected"))[-1]
    await redraw_copies(tx, services, job.cards["parts"][-1], card, without=asking)
    await record_change(
        tx,
        services.clock,
        ChangedBy.in_chat(click.open_id),
        "job",
        "allowed" if action.approve else "denied",
        f"#{job.id} {job.name}",
        after={"version": job.version},
    )
    return ClickResult(
        Decision(
            Outcome.HANDLED, Reason.JOB_APPROVED if action.approve else Reason.JOB_REJECTED, str(job.id)
        ),
        toast("success", ANSWERED[action.approve]),
        card,
        asking,
    )


def _view(identity: Identity, job: Job, state: JobCardState) -> JobView:
    return JobView(
        id=job.id,
        name=job.name,
        version=job.version,
        script=job.script,
        timeout_seconds=job.timeout_seconds,
        asked_by=None if job.created_for == identity.owner else job.created_for,
        state=state,
    )
