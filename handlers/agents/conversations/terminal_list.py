"""The owner's conversations in a terminal. Only the agent can list them, which takes seconds, so the list is stored."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from cards.agents.conversations import ShowConversations
from core.config.settings import Settings
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore
from handlers.access.isolation import isolation_for
from handlers.agents.conversations.places import Place
from handlers.base.services import Services
from sessions.hosted.memory import sessions_by_agents_id
from sessions.runtimes.contract import AgentFailure
from sessions.runtimes.terminal import TerminalConversation, terminal_history_of
from storage.db.transaction import Transaction
from storage.repositories import facts

# The fact's key, and the signal that a card waits for it. That wakes `list_for_waiting_cards` in `listing.py`.
TERMINAL_LIST = "terminal conversations"
TIMEOUT_SECONDS = 45
"""Less than an event's handler has, since `/resume` may wait for the list."""
MAX_WAITING_CARDS = 5

_CANNOT_LIST = LocalizedText(
    en="This agent does not list its conversations.", zh="这个 Agent 不提供会话列表。"
)
_RESTRICTED = LocalizedText(
    en="This expert is restricted, so it cannot see the conversations in your terminal.",
    zh="这位专家受限运行，看不到你在终端里的会话。",
)
_FAILED = LocalizedText(en="They could not be listed. {cause}", zh="未能列出。{cause}")
_TOO_SLOW = LocalizedText(
    en="The agent gave no list in {seconds} seconds. Send /sessions to try again.",
    zh="Agent 在 {seconds} 秒内没有返回列表，可发送 /sessions 重试。",
)


class TerminalList(BaseModel, frozen=True):
    place: Place
    conversations: list[TerminalConversation] = []
    obstacles: dict[str, LocalizedText] = {}
    """By folder, why no conversation can go on there."""
    can_fork: bool = False
    lists_all_folders: bool = False
    problem: LocalizedText | None = None
    waiting: list[ShowConversations] = []
    """The cards that wait for a fresh list."""

    def without(self, card: str) -> list[ShowConversations]:
        return [one for one in self.waiting if one.card != card]


async def stored_list() -> TerminalList | None:
    return await facts.get(TERMINAL_LIST, TerminalList)


async def store_list(tx: Transaction, listed: TerminalList) -> None:
    await facts.set(tx, TERMINAL_LIST, listed)


async def request_list(tx: Transaction, place: Place, card: ShowConversations) -> None:
    """Has the card redrawn with a fresh list. The request is stored, so a restart does not leave the card waiting."""
    stored = await stored_list()
    waiting = [*(stored.without(card.card) if stored else ()), card][-MAX_WAITING_CARDS:]
    kept = stored if stored and stored.place == place else TerminalList(place=place)
    await store_list(tx, kept.model_copy(update={"waiting": waiting}))
    tx.signal(TERMINAL_LIST)


async def stop_waiting(tx: Transaction, card: str) -> None:
    """Keeps the list from being drawn over a card that has been used."""
    if (stored := await stored_list()) and stored.waiting:
        await store_list(tx, stored.model_copy(update={"waiting": stored.without(card)}))


async def our_conversations(settings: Settings) -> Mapping[str, int]:
    """larkwatch's sessions by their agents' ids. Several runtimes may be one agent, with one history."""
    return await sessions_by_agents_id([name for name, one in settings.runtimes.items() if one.kind == "acp"])


def is_served(settings: Settings, place: Place) -> bool:
    """Whether the place's expert is still in the settings, as the same coding agent."""
    expert = settings.experts.get(place.expert)
    return bool(expert and expert.runtime == place.runtime and settings.runtimes[place.runtime].kind == "acp")


async def ask_the_agent(services: Services, place: Place) -> TerminalList:
    """Lists the conversations that this node's agent has. A failure becomes the list's `problem`."""
    settings = services.settings
    if not is_served(settings, place):
        return TerminalList(place=place, problem=_CANNOT_LIST)
    if (isolation := isolation_for(settings, place.expert, restricted=False)) == "restricted":
        return TerminalList(place=place, problem=_RESTRICTED)
    ours = await our_conversations(settings)
    has_folder = await asyncio.to_thread(os.path.isdir, place.folder or "")
    try:
        async with services.clock.timeout(TIMEOUT_SECONDS):
            history = await terminal_history_of(
                settings.experts[place.expert].profile(),
                settings.runtimes[place.runtime],
                SecretStore(services.home),
                services.clock,
                isolation=isolation,
                folder=Path(place.folder) if place.folder and has_folder else None,
                ours=ours,
            )
    except AgentFailure as failure:
        return TerminalList(place=place, problem=_FAILED.format(cause=str(failure)))
    except TimeoutError:
        return TerminalList(place=place, problem=_TOO_SLOW.format(seconds=TIMEOUT_SECONDS))
    if not history.can_list:
        return TerminalList(place=place, problem=_CANNOT_LIST)
    folders = {one.folder for one in history.conversations}
    checked = await asyncio.to_thread(_check_folders, settings, services.home, place, folders)
    return TerminalList(
        place=place,
        conversations=[one for one in history.conversations if one.folder in checked],
        obstacles={folder: obstacle for folder, obstacle in checked.items() if obstacle},
        can_fork=history.can_fork,
        lists_all_folders=history.lists_all_folders,
    )


def _check_folders(
    settings: Settings, home: Home, place: Place, folders: set[str]
) -> dict[str, LocalizedText | None]:
    """Each folder's obstacle, if any. Left out are those that are gone, and those that larkwatch made."""
    return {
        folder: place.obstacle_in(settings, home, Path(folder))
        for folder in folders
        if folder.startswith("/")
        and os.path.isdir(folder)  # noqa: PTH112 (never raises)
        and not Path(folder).resolve().is_relative_to(home.workspaces.resolve())
    }
