"""Decides one turn's requests: by the policy, by the session's mode and grants, or by asking a person."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from core.experts import Policy, Profile
from sessions.hosted.approvals import Approvals
from sessions.hosted.background import BACKGROUND
from sessions.hosted.grants import OFFER, Coverage, grants_in, grants_needed, speaker_of
from sessions.hosted.modes import chose_to_plan
from sessions.hosted.passwords import SessionPasswords
from sessions.hosted.permissions import ReadablePaths, Verdict, decide_permission, stricter, unattended
from sessions.hosted.turns import FROM_PEOPLE
from sessions.mailbox.items import MessageItem
from sessions.mailbox.leases import source_in
from sessions.runtimes.contract import PermissionRequest
from storage.db.database import Database
from storage.fields import storable
from storage.models import Approval, ApprovalState, Batch, Session, Turn

DENIED_WITH_REASON = (
    "[Your request for permission was denied, and nothing of it was done. The message below gives the reason:"
    " follow it, and go on with the work.]"
)
DENIED_BEFORE = "[In that try a request for permission was denied, with the message below as the reason.]"


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict | Literal["granted"]
    speaker: str = ""
    offer: tuple[Coverage, ...] = ()
    """What "Allow for this conversation" would grant."""


@dataclass
class TurnPermissions:
    database: Database
    approvals: Approvals
    passwords: SessionPasswords
    turn: Turn
    session: Session
    profile: Profile
    grounds: ReadablePaths
    approvers: Callable[[Turn, Session], Awaitable[tuple[str, ...]]]
    reason: MessageItem | None = None
    """Why a request was denied, until the agent has been told. Meanwhile it may do nothing."""

    def __post_init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()

    async def rule_on(self, wish: PermissionRequest) -> Ruling:
        if self.reason:
            return Ruling("deny")
        read = self.database.with_retry
        source = source_in(await read(partial(Batch.get, id=self.turn.batch_id)))
        plans = wish.kind != "ours" and await read(partial(chose_to_plan, self.session.id))
        # The answer to a blocking form may have brought in someone else's words.
        policy = self._policy(must_ask=plans or bool(source and source.without_policy_allow))
        allow = () if plans and wish.kind == "edit" else self.profile.allow
        verdict = await asyncio.to_thread(decide_permission, wish, policy, allow, self.grounds)
        speaker = speaker_of(source)
        if verdict != "ask" or plans:
            return Ruling(verdict, speaker)
        needed = await asyncio.to_thread(grants_needed, wish, allow, self.grounds)
        if not needed or any(self._storable(one.subject) != one.subject for one in needed):
            return Ruling("ask", speaker)
        held = await read(partial(self._held, speaker))
        missing = tuple(one for one in needed if one not in held)
        return Ruling("ask" if missing else "granted", speaker, missing)

    async def ask(self, wish: PermissionRequest) -> bool:
        """Ask a person, one request at a time: so a typed answer has one meaning, and a grant spares the next."""
        async with self._one_at_a_time:
            ruling = await self.rule_on(wish)
            if ruling.verdict != "ask":
                return ruling.verdict != "deny"
            approval = await self.approvals.ask(
                self.turn,
                self.session,
                kind=wish.kind,
                title=self._storable(wish.title),
                detail=self._storable(wish.detail),
                speaker=ruling.speaker,
                offer=OFFER.dump_json(list(ruling.offer)).decode() if ruling.offer else None,
                requester_may_answer=self.profile.approvers == "requester",
            )
            if approval.reason:
                self.reason = MessageItem.model_validate_json(approval.reason)
            return approval.state == ApprovalState.ALLOWED

    async def earlier_reasons(self) -> list[MessageItem]:
        """The reasons given in earlier tries of this turn, which a crash may have kept from the agent.

        A retry has its requester's rights again, so it leaves out what other people said.
        """
        if not self.turn.retry_of:
            return []
        tries = [one.id for one in await Turn.filter(batch_id=self.turn.batch_id).only("id")]
        denials = await Approval.filter(turn_id__in=tries, reason__isnull=False).order_by("id")
        reasons = (MessageItem.model_validate_json(denial.reason or "") for denial in denials)
        return [one for one in reasons if one.role == "owner" or one.sender_id == self.turn.requester]

    def _policy(self, *, must_ask: bool) -> Policy:
        """The permission policy now. The turn's is an upper bound: it was set when queued, maybe before a restart."""
        policy = stricter(self.turn.policy, self.profile.permissions)
        policy = stricter(policy, "ask") if must_ask else policy
        may_ask = self.turn.policy == "ask" or self.turn.trigger in FROM_PEOPLE
        return policy if may_ask else unattended(policy)

    async def _held(self, speaker: str) -> set[Coverage]:
        """The speaker's grants. Each holds only while whoever made it could make it again."""
        grants = [grant for grant in await grants_in(self.session.id) if grant.speaker == speaker]
        if self.turn.trigger == BACKGROUND and not self.turn.requester:
            # Any of several people may have started the work, so none of their earlier grants covers it.
            grants = [grant for grant in grants if grant.created_at > self.turn.created_at]
        approvers = await self.approvers(self.turn, self.session) if grants else ()
        return {Coverage.of(grant) for grant in grants if grant.granted_by in approvers}

    def _storable(self, text: str) -> str:
        return storable(self.passwords.hidden(self.session.id, text))
