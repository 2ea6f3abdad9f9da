"""Where an admin's rights end: at the owner's private sessions, the owner's confinement profile and the owner's work.

An admin's words are never the owner's, so `handlers.access.authority` keeps them from the owner's authorisation.
"""

from core.address import Address
from core.config.groups import Execution
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.language import LocalizedText
from handlers.access.creators import Creator
from handlers.access.group_settings import resolve_expert
from handlers.base.directory import private_chat_with
from handlers.base.identity import Identity
from storage.models import Session

OWNERS_EXPERT = LocalizedText(
    en="The expert {expert} works with the owner's own files and logins, so only the owner can use it or open it to"
    " others. Choose another expert (/expert lists them), or ask the owner.",
    zh="专家 {expert} 能接触所有者自己的文件和登录信息，只有所有者可以使用它或把它开放给别人。"
    "请另选一位专家（发送 /expert 可查看），或联系所有者。",
)
OWNERS_SESSION = LocalizedText(
    en="This conversation runs with the owner's own files and logins, so admins cannot act in it."
    " Mention me in a new topic, or write to me in private.",
    zh="这段会话能接触所有者自己的文件和登录信息，管理员不能参与。请在新话题里 @我，或者私聊我。",
)


def is_open_to_admins(settings: Settings, expert: str) -> bool:
    """Whether an admin may use the expert, and let others use it.

    An attached agent cannot be confined, so it is open only while the owner gives one to guests, or has no other.
    """
    if not (found := settings.experts.get(expert)):
        return False
    if found.runtime == WATCH:
        is_given = settings.guest_expert or settings.allow_users or settings.private_chats == "everyone"
        guests_get = [settings.guests_expert] if is_given else settings.experts
        return all(settings.experts[name].runtime == WATCH for name in guests_get)
    return found.isolation in (None, "restricted")


def why_owners_expert(
    settings: Settings, identity: Identity, open_id: str, *executions: Execution
) -> LocalizedText | None:
    """Why this owner or admin may not choose one of these experts, for themselves or for others."""
    if open_id == identity.owner:
        return None
    for execution in executions:
        try:
            worker = resolve_expert(settings, execution)
        except Refusal:
            continue  # It cannot work at all, and whoever uses it says why.
        if not is_open_to_admins(settings, WATCH if worker.profile.runtime == WATCH else worker.expert):
            return OWNERS_EXPERT.format(expert=worker.expert)
    return None


async def admins_may_act_in(settings: Settings, identity: Identity, session: Session) -> bool:
    """Whether the session's processes are restricted, and it is none of the owner's private ones.

    Opening a group does not count until the next turn starts, since the one that runs keeps the owner's profile.
    """
    is_restricted = session.restricted or session.on_watch or session.starter != identity.owner
    return (
        is_restricted
        and not session.acts_for_owner
        and is_open_to_admins(settings, session.expert)
        and not await is_owners_private(identity, session.address)
    )


async def is_admin_of(settings: Settings, identity: Identity, session: Session, open_id: str) -> bool:
    return open_id in settings.admins and await admins_may_act_in(settings, identity, session)


async def admins_may_run(settings: Settings, identity: Identity, creator: Creator) -> bool:
    """Whether an admin may change, approve or start a schedule or a job that has these rights."""
    bounds = creator.bounds
    return (
        bounds is not None
        and not creator.is_owner
        and (bounds.restricted or (bounds.address.private and creator.person != identity.owner))
        and is_open_to_admins(settings, bounds.expert)
        and not await is_owners_private(identity, bounds.address)
    )


async def is_owners_private(identity: Identity, address: Address) -> bool:
    owner = identity.owner or ""
    return address.private and address.chat in (owner, (await private_chat_with(owner)).chat)
