"""Who may answer an agent's request for permission."""

from dataclasses import dataclass

from core.config.settings import Settings
from handlers.access.admin_rights import admins_may_act_in
from handlers.access.checks import access_loss_of
from handlers.access.group_settings import find_group
from handlers.access.topics import alert_at, responders_of
from handlers.base.admins import active_admins
from handlers.base.identity import Identity
from sessions.hosted.permissions import current_profile
from storage.models import Approval, Session, Turn


@dataclass(frozen=True)
class Approvers:
    owner: str | None
    requester: str | None
    """Whoever asked for the work, if they may answer and are not the owner."""
    responders: tuple[str, ...]
    admins: tuple[str, ...]

    @property
    def everyone(self) -> tuple[str, ...]:
        return tuple(
            filter(None, dict.fromkeys((self.owner, self.requester, *self.responders, *self.admins)))
        )


async def approvers_of(
    settings: Settings, identity: Identity, turn: Turn, session: Session, approval: Approval | None = None
) -> Approvers:
    """Who may answer now. A requester who could not when `approval` was shown does not gain that right.

    Someone who only answered a card, or posted an alert, may have no right to ask for the work.
    """
    requester = turn.requester if turn.requester != identity.owner else None
    is_for_admins = settings.admins and await admins_may_act_in(settings, identity, session)
    admins = await active_admins(settings, identity) if is_for_admins else []
    if (
        requester
        and requester not in admins
        and not (
            (approval is None or approval.requester_may_answer)
            and current_profile(settings, session).approvers == "requester"
            and not await access_loss_of(settings, identity, requester, session.address, session.expert)
        )
    ):
        requester = None
    responders = []
    if turn.address and await alert_at(turn.address):
        responders = await responders_of(settings, await find_group(turn.address.chat))
    return Approvers(identity.owner, requester, tuple(responders), tuple(admins))
