"""A conversation's earlier sessions: what each is called, and who may resume which."""

import json
import unicodedata
from collections.abc import Sequence

from cards.agents.conversations import ConversationView
from core.config.settings import Settings
from core.experts import WATCH, Profile
from core.home import Home
from core.language import LocalizedText
from feishu.content.text import preview_text
from handlers.access.admin_rights import is_open_to_admins
from handlers.access.checks import access_loss_of
from handlers.access.topics import may_control, not_in_control_text
from handlers.agents.conversations.places import is_owners_chat, short_workspace, workspace_of
from handlers.base.commands import BlockReason, CommandContext
from handlers.base.identity import Identity
from sessions.directory import SessionDirectory
from storage.db import sql
from storage.models import Session
from storage.reasons import Reason

_EXPERT_GONE = LocalizedText(
    en="Its expert, {expert}, or that one's runtime is no longer in the settings.",
    zh="它的专家 {expert} 或所用的 Runtime 已不在设置里。",
)
_SETTINGS_CHANGED = LocalizedText(
    en="It began with an expert or a workspace that is no longer open to you.",
    zh="它使用的专家或工作目录已不再对你开放。",
)


async def why_not_switch(
    settings: Settings, identity: Identity, context: CommandContext
) -> BlockReason | None:
    """Why this person may not change which session the conversation has."""
    if context.is_owner:
        return None
    if context.obstacle:
        return context.obstacle
    if loss := await access_loss_of(settings, identity, context.sender, context.address, context.expert):
        return BlockReason(loss.reason, loss.toast)
    if context.session and not await may_control(settings, identity, context.session, context.sender):
        return BlockReason(Reason.NOT_IN_CONTROL, await not_in_control_text(settings, context.session))
    return None


def is_theirs(context: CommandContext, session: Session) -> bool:
    """Whether it is a hosted session of this conversation, and this person may know of it."""
    is_open_to_them = session.starter == context.sender or (context.is_admin and session.restricted)
    return (
        session.address.conversation == context.address.conversation
        and session.runtime != WATCH
        and (context.is_owner or (is_open_to_them and not session.acts_for_owner))
    )


def is_earlier(context: CommandContext, session: Session) -> bool:
    """A task's session has its conversation's address too, but nobody has spoken in it."""
    return session.conversation is None and session.has_had_a_message and is_theirs(context, session)


def obstacle_to(settings: Settings, context: CommandContext, session: Session) -> LocalizedText | None:
    """Why an earlier session cannot go on. Only the owner gets one that reaches more than a new one could."""
    if session.expert not in settings.experts or session.runtime not in settings.runtimes:
        return _EXPERT_GONE.format(expert=session.expert)
    old, expert, new = (
        Profile.model_validate(session.profile),
        context.default.expert,
        context.default.profile,
    )
    if session.expert in context.guest_experts:
        expert, new = session.expert, settings.experts[session.expert].profile()
    is_alike = (session.expert, old.runtime, old.workspace, old.node) == (
        expert,
        *(new.runtime, new.workspace, new.node),
    )
    is_for_admin = (
        context.is_admin and is_open_to_admins(settings, session.expert) and not old.workspace_was_chosen
    )
    return None if context.is_owner or is_alike or is_for_admin else _SETTINGS_CHANGED


async def earlier_sessions(directory: SessionDirectory, context: CommandContext) -> list[Session]:
    return [session for session in await directory.earlier_at(context.address) if is_theirs(context, session)]


async def views_of(
    settings: Settings, home: Home, context: CommandContext, sessions: Sequence[Session]
) -> list[ConversationView]:
    """Folders are named only in the owner's private chat."""
    titles = await _first_words([session.id for session in sessions])
    views = []
    for session in sessions:
        folder = is_owners_chat(context) and workspace_of(home, Profile.model_validate(session.profile))
        view = ConversationView(
            title=session.title or titles.get(session.id, ""),
            session=session.id,
            expert=session.expert,
            folder=short_workspace(folder) if folder else None,
            at=None if session.conversation else settings.local(session.replaced_at or session.created_at),
            obstacle=None if session.conversation else obstacle_to(settings, context, session),
        )
        views.append(view)
    return views


def matches(view: ConversationView, search: str) -> bool:
    """Whether each word is in its title, folder or expert, or the words are the start of its id."""
    words = _plain(search).split()
    text = _plain(" ".join(filter(None, (view.title, view.folder, view.expert))))
    is_its_id = len(search) >= 6 and _plain(view.terminal_id or "").startswith(_plain(search))
    return is_its_id or all(word in text for word in words)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


async def _first_words(session_ids: Sequence[int]) -> dict[int, str]:
    """How each session's first message begins. One that was recalled or pruned gives way to the next."""
    if not session_ids:
        return {}
    found = await sql.rows(
        "SELECT session_id, letter FROM mail WHERE id IN (SELECT MIN(id) FROM mail WHERE kind = 'message'"
        f" AND +state != 'withdrawn' AND session_id IN ({sql.slots(session_ids)}) GROUP BY session_id)",
        *session_ids,
    )
    return {session_id: preview_text(json.loads(letter)["text"]) for session_id, letter in found}
