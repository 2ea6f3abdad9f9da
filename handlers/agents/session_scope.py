"""What a hosted session's token may reach, and which calls only its own node accepts."""

from collections.abc import Mapping
from typing import Any

from core.caller import Scope
from core.errors import Refusal
from core.secret_store import digest_of
from handlers.access.isolation import is_restricted
from handlers.base.services import Services
from sessions.hosted.permissions import current_profile
from sessions.hosted.workspaces import Folders
from storage.db import sql
from storage.db.database import Database
from storage.models import Mail, Session, Task


async def scope_of(services: Services, token: str) -> Scope | None:
    """The scope of the awake session that has this token, or None. It is read again for every call."""
    session = await sql.first(Session, "SELECT * FROM session WHERE token_hash = ?", digest_of(token))
    return await scope_of_session(services, session) if session else None


async def scope_of_session(services: Services, session: Session) -> Scope:
    turn = await services.hosting.turns.under_way_in(session.id)
    task = await Task.get_or_none(session_id=session.id) if session.conversation is None else None
    folders = Folders.of(services.home, session)
    return Scope(
        session_id=session.id,
        expert=session.expert,
        profile=current_profile(services.settings, session),
        address=turn.address
        if turn and turn.address and turn.address.chat == session.chat_id
        else session.address,
        acts_for_owner=session.acts_for_owner and session.starter == services.identity.owner,
        restricted=await is_restricted(services.identity.owner, session),
        starter=session.starter,
        requester=turn.requester if turn else None,
        workspace=folders.workspace,
        received=folders.received,
        chain=turn.chain if turn else 0,
        depth=task.depth + 1 if task else 0,
    )


NODE_LOCAL_OPERATIONS = ("feishu_im_fetch_resource",)
NODE_LOCAL_ARGUMENTS = ("file_path", "workspace", "blocking")
"""A call with one of these must be made on the session's own node, which has its files.
The answer to a blocking card may be a password, which that node must learn in order to mask it."""


async def refuse_if_wrong_node(
    database: Database, scope: Scope, operation: str, arguments: Mapping[str, Any]
) -> None:
    if not (others := database.roster.others):
        return
    session = await Session.get(id=scope.session_id)
    if not (its_node := next((node for node in others if node.id == session.awake_on), None)):
        return
    needs_it = operation in NODE_LOCAL_OPERATIONS or any(map(arguments.get, NODE_LOCAL_ARGUMENTS))
    if needs_it or await _was_given_a_password(session):
        raise Refusal(
            f"This session runs on the node {its_node.name}, which has its files and its passwords:"
            " make this call at the address that the session was given."
        )


async def _was_given_a_password(session: Session) -> bool:
    return any(mail.letter["passwords"] for mail in await Mail.filter(session_id=session.id, kind="callback"))
