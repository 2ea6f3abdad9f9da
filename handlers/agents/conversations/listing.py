"""Draws the card of `/sessions`, and draws it again once the agent has listed its terminal's conversations."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from cards.agents.conversations import (
    PAGE_SIZE,
    ConversationPage,
    ConversationsView,
    ConversationView,
    ShowConversations,
    conversations_card,
)
from cards.kit.components import Card
from cards.kit.lists import Paging
from core.config.settings import Settings
from core.language import LocalizedText
from handlers.agents.conversations.earlier import earlier_sessions, is_theirs, matches, views_of
from handlers.agents.conversations.places import is_owners_chat, place_of
from handlers.agents.conversations.terminal_list import (
    TERMINAL_LIST,
    TerminalList,
    ask_the_agent,
    is_served,
    request_list,
    store_list,
    stored_list,
)
from handlers.base.commands import CommandContext
from handlers.base.services import Services
from handlers.chat.conversations import command_context_at
from sessions.confinement.chosen_folders import short_path
from storage.db.transaction import Transaction, bind
from storage.models import Node

T = TypeVar("T")

LOOKING = LocalizedText(en="Asking the agent…", zh="正在向 Agent 查询……")
ON_AN_OFFLINE_NODE = LocalizedText(
    en="They are on the machine {node}, which is offline.", zh="它们在 {node} 上，但这台机器目前离线。"
)


async def draw_conversations(
    tx: Transaction,
    services: Services,
    context: CommandContext,
    on: ShowConversations,
    *,
    refresh: bool = False,
) -> Card:
    """The card as it now stands. It asks for the terminal's list on `refresh`, or if the stored one does not fit."""
    settings, session = services.settings, context.session
    is_shown = session and is_theirs(context, session) and (session.has_had_a_message or session.title)
    current = await views_of(settings, services.home, context, [session] if session and is_shown else [])
    listed = await _terminal_list(tx, services, context, on, refresh=refresh)
    terminal: ConversationPage | LocalizedText | None
    if isinstance(listed, TerminalList):
        paging, rows = _page(terminal_views(settings, listed, on.search), on.terminal_page)
        terminal = listed.problem or ConversationPage(paging=paging, rows=rows)
    else:
        terminal = listed
    view = ConversationsView(
        on=on,
        now=settings.local(services.clock.now()),
        current=current[0] if current else None,
        earlier=await _earlier_page(services, context, on),
        terminal=terminal,
        can_fork=isinstance(listed, TerminalList) and listed.can_fork,
        lists_all_folders=isinstance(listed, TerminalList) and listed.lists_all_folders,
        kept_days=settings.retention_days,
    )
    return conversations_card(view)


def terminal_views(settings: Settings, listed: TerminalList, search: str) -> list[ConversationView]:
    views = (
        ConversationView(
            title=one.title,
            terminal_id=one.id,
            folder=short_path(one.folder),
            at=one.updated_at and settings.local(one.updated_at),
            obstacle=listed.obstacles.get(one.folder),
        )
        for one in listed.conversations
    )
    return [view for view in views if matches(view, search)]


async def _earlier_page(
    services: Services, context: CommandContext, on: ShowConversations
) -> ConversationPage:
    sessions = await earlier_sessions(services.sessions.directory, context)
    describe = partial(views_of, services.settings, services.home, context)
    if on.search:
        paging, rows = _page([view for view in await describe(sessions) if matches(view, on.search)], on.page)
        return ConversationPage(paging=paging, rows=rows)
    paging, shown = _page(sessions, on.page)
    return ConversationPage(paging=paging, rows=await describe(shown))


def _page(items: Sequence[T], page: int) -> tuple[Paging, Sequence[T]]:
    paging = Paging.nearest(page, total=len(items), size=PAGE_SIZE)
    return paging, items[paging.offset : paging.offset + PAGE_SIZE]


async def _terminal_list(
    tx: Transaction, services: Services, context: CommandContext, on: ShowConversations, *, refresh: bool
) -> TerminalList | LocalizedText | None:
    if not is_owners_chat(context):
        return None
    place = await place_of(services.settings, services.home, services.database, context)
    if not is_served(services.settings, place):
        return None
    if not (place.is_here(services.settings) or await Node.exists(name=place.node, online=True)):
        return ON_AN_OFFLINE_NODE.format(node=place.node)
    stored = await stored_list()
    if stored and stored.place == place and not refresh and stored.without(on.card) == stored.waiting:
        return stored
    await request_list(tx, place, on)
    return LOOKING


async def list_for_waiting_cards(services: Services) -> None:
    """Runs on every node, since each has a terminal history of its own."""

    async def step() -> None:
        wanted = await stored_list()
        if wanted and wanted.waiting and wanted.place.is_here(services.settings):
            await services.database.write(
                bind(_redraw, services, await ask_the_agent(services, wanted.place))
            )

    await services.database.run_worker(TERMINAL_LIST, step)


async def _redraw(tx: Transaction, services: Services, listed: TerminalList) -> None:
    wanted = await stored_list()
    if not wanted or wanted.place != listed.place:
        return  # A later request has taken over the cards, and has signalled.
    await store_list(tx, listed)
    for on in wanted.waiting:
        context = await command_context_at(services, on.address, on.person)
        card = await draw_conversations(tx, services, context, on)
        await services.messenger.update(tx, on.address, on.card, card.to_json())
