"""Requests for permission: asked by a turn, answered by a click or a reply on any node."""

from datetime import timedelta

from sessions.hosted.grants import OFFER, add_grants
from sessions.mailbox.items import MessageItem
from sessions.mailbox.leases import Leases
from sessions.updates import ApprovalClosed, ApprovalOpened, Listener
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Approval, ApprovalState, Session, Turn
from storage.repositories import session_rows

APPROVAL_TIMEOUT = timedelta(minutes=30)


class Approvals:
    def __init__(self, database: Database, leases: Leases, listener: Listener) -> None:
        self._leases = leases
        self._database = database
        self._clock = database.clock
        self._listener = listener

    async def ask(self, turn: Turn, session: Session, **request: str | bool | None) -> Approval:
        """Open a request with these columns, and return it once it has closed. No answer in time is a denial."""

        async def open_request(tx: Transaction) -> Approval:
            approval = await tx.create(
                Approval,
                turn_id=turn.id,
                **request,
                state=ApprovalState.OPEN,
                created_at=self._clock.now(),
                expires_at=self._clock.now() + APPROVAL_TIMEOUT,
            )
            await self._listener(tx, ApprovalOpened(approval, await Turn.get(id=turn.id), session))
            return approval

        approval = await self._database.write_with_retry(open_request)
        closed = Approval.filter(id=approval.id).exclude(state=ApprovalState.OPEN)
        if not await self._database.wait_for(_topic(approval), closed.first, approval.expires_at):
            await self._database.write_with_retry(
                lambda tx: self.lapse(tx, turn, session, ApprovalState.EXPIRED, approval.id)
            )
        return await self._database.with_retry(lambda: Approval.get(id=approval.id))

    async def save_shown(self, tx: Transaction, approval: Approval) -> None:
        """Store its card, and whether its requester may answer there."""
        await tx.save(approval, update_fields=["card", "requester_may_answer"])

    async def allow(self, tx: Transaction, approval: Approval, *, by: str, granting: bool = False) -> bool:
        """Allow a request, and with `granting` also what it offers. False if it is no longer open."""
        offer = OFFER.validate_json(approval.offer) if granting and approval.offer else []
        if not await self._answer(tx, approval, ApprovalState.ALLOWED, by, granted=bool(offer)):
            return False
        session_id = (await Turn.get(id=approval.turn_id)).session_id
        await add_grants(tx, session_id, offer, speaker=approval.speaker or "", by=by, now=self._clock.now())
        if approval.kind == "plan":
            await session_rows.set_planned_by(tx, session_id, None)
        return True

    async def deny(self, tx: Transaction, approval: Approval, *, by: str, reason: MessageItem | None) -> bool:
        """Deny a request. The turn goes on with the reason, and so with no more rights than its author has."""
        stored = reason.model_dump_json() if reason else None
        if not await self._answer(tx, approval, ApprovalState.DENIED, by, reason=stored):
            return False
        if reason and reason.origin:
            await self._leases.limit(tx, (await Turn.get(id=approval.turn_id)).batch_id, reason.origin)
        return True

    async def _answer(
        self, tx: Transaction, approval: Approval, state: ApprovalState, by: str, **more: object
    ) -> bool:
        return approval.expires_at > self._clock.now() and await self._close(tx, approval, state, by, **more)

    async def lapse(
        self, tx: Transaction, turn: Turn, session: Session, state: ApprovalState, only: int | None = None
    ) -> None:
        """Close a turn's unanswered requests, or `only` the one with that id."""
        for approval in await Approval.filter(turn_id=turn.id, state=ApprovalState.OPEN):
            if only in (None, approval.id) and await self._close(tx, approval, state, None):
                await self._listener(tx, ApprovalClosed(approval, turn, session))

    async def _close(
        self, tx: Transaction, approval: Approval, state: ApprovalState, by: str | None, **more: object
    ) -> bool:
        changes = {"state": state, "decided_by": by, "closed_at": self._clock.now(), **more}
        if not await tx.update(Approval.filter(id=approval.id, state=ApprovalState.OPEN), **changes):
            return False
        approval.update_from_dict(changes)
        tx.signal(_topic(approval))
        return True


def _topic(approval: Approval) -> str:
    return f"approval {approval.id}"
