"""The conversations that an agent keeps, among them those begun in a terminal, as `session/list` gives them."""

import logging
from collections.abc import AsyncIterator, Collection
from datetime import UTC, datetime
from pathlib import Path

from acp import RequestError, schema

from sessions.runtimes.acp.options import Request
from sessions.runtimes.terminal import TerminalConversation, TerminalHistory
from storage.fields import storable

logger = logging.getLogger(__name__)

MAX_PAGES = 40
MAX_PER_LIST = 100
MAX_TITLE_CHARACTERS = 120


async def list_conversations(
    request: Request, abilities: schema.AgentCapabilities, folder: Path | None, ours: Collection[str]
) -> TerminalHistory:
    """The latest conversations in `folder` and anywhere, the newest first. Those with an id in `ours` are left out."""
    offered = abilities.session_capabilities or schema.SessionCapabilities()
    if not (offered.list and (offered.fork or offered.resume or abilities.load_session)):
        return TerminalHistory(can_list=False)
    found = [one async for one in _listed(request, {"cwd": str(folder)}, ours)] if folder else []
    anywhere = []
    try:
        anywhere = [one async for one in _listed(request, {}, ours)]
    except RequestError as error:
        if not folder:
            raise
        logger.info("An agent lists its conversations only by folder (error %s)", error.code)
    distinct = {one.id: one for one in (*found, *anywhere)}.values()
    newest_first = sorted(distinct, key=lambda one: -one.updated_at.timestamp() if one.updated_at else 0)
    return TerminalHistory(
        conversations=newest_first, can_fork=bool(offered.fork), lists_all_folders=bool(anywhere)
    )


async def _listed(
    request: Request, params: dict[str, str], ours: Collection[str]
) -> AsyncIterator[TerminalConversation]:
    """Follows the cursor past an empty page too, since Codex filters by folder after it has cut the page."""
    count = 0
    for _ in range(MAX_PAGES):
        page = schema.ListSessionsResponse.model_validate(await request("session/list", params))
        for info in page.sessions:
            if count < MAX_PER_LIST and info.session_id not in ours and not info.archived:
                count += 1
                yield TerminalConversation(
                    id=storable(info.session_id),
                    folder=storable(info.cwd),
                    title=" ".join(storable(info.title or "").split())[:MAX_TITLE_CHARACTERS],
                    updated_at=_instant(info.updated_at),
                )
        if count == MAX_PER_LIST or not page.next_cursor or page.next_cursor == params.get("cursor"):
            return
        params = params | {"cursor": page.next_cursor}


def _instant(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text or "").astimezone(UTC)
    except (ValueError, OverflowError):
        return None
