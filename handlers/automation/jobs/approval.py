"""Asks the owner to approve a job's script. No version runs before they have been shown all of it and approved."""

from typing import cast

from cards.automation.job import DecideJob, JobCardState, JobView, ScriptAccess, approval_cards
from cards.kit.components import toast
from core.errors import Refusal
from core.language import LocalizedText
from feishu.events import Click
from handlers.automation.jobs.process import ScriptOutcome, confinement_of, runs_folder
from handlers.automation.jobs.results import end_queued_runs
from handlers.base.clicks import WAITING_FOR_SOMEONE_ELSE, not_a_responder, unknown_card
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState, Event, Job, JobApproval, JobRunStatus, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.job_run_rows import JOB_RUNS
from storage.repositories.outbox import Outbox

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
    job.cards = {"parts": [(await services.messenger.send_card(tx, chat, card)).uid for card in cards]}
    await tx.save(job, update_fields=["approval", "decided_at", "cards"])


async def withdraw_request(
    tx: Transaction, outbox: Outbox, messenger: Messenger, identity: Identity, job: Job, because: JobCardState
) -> None:
    card = await outbox.find(job.cards["parts"][-1])
    if job.approval == JobApproval.PENDING and card and (card.message_id or card.is_pending):
        (closed,) = approval_cards(_view(identity, job, because))
        await messenger.update(tx, card.address, card.uid, closed.to_json())


async def on_decide(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideJob
) -> ClickResult:
    if not (job := await Job.get_or_none(id=action.job_id)):
        return unknown_card()
    if click.open_id != services.identity.owner:
        return not_a_responder(WAITING_FOR_SOMEONE_ELSE)
    if job.cancelled_at or job.version != action.version:
        view = _view(services.identity, job, "cancelled" if job.cancelled_at else "replaced")
        (card,) = approval_cards(view.model_copy(update={"version": action.version}))
        return ClickResult(Decision(Outcome.IGNORED, Reason.JOB_CARD_OUTDATED), toast("info", TOO_LATE), card)
    *earlier, asking = job.cards["parts"]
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
    return ClickResult(
        Decision(
            Outcome.HANDLED, Reason.JOB_APPROVED if action.approve else Reason.JOB_REJECTED, str(job.id)
        ),
        toast("success", ANSWERED[action.approve]),
        approval_cards(_view(services.identity, job, "approved" if action.approve else "rejected"))[-1],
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
