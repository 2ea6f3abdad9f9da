"""`/cd`, and the buttons of its card."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from cards.agents.conversations import switched_card
from cards.agents.folders import ChangeFolder, FoldersView, FolderView, folders_card
from cards.kit.components import toast
from cards.kit.text import sentences
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WORKTREE, Profile, repository_in
from core.home import Home
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.isolation import isolation_for
from handlers.agents.conversations.paths import find_folder, nearest_folder, readings_of, repositories_near
from handlers.agents.conversations.places import (
    Place,
    is_owners_chat,
    place_of,
    short_workspace,
    workspace_of,
)
from handlers.agents.conversations.terminal_list import stored_list
from handlers.agents.session_commands import replace_session
from handlers.base.clicks import EXPIRED, unknown_card
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.services import Services
from handlers.chat.conversations import command_context_at
from sessions.confinement.chosen_folders import short_path
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

MAX_PATH_CHARACTERS = 1000
RECENT_SHOWN, REPOSITORIES_SHOWN = 5, 12

OWNERS_CHAT_ONLY = LocalizedText(
    en="Only the owner can change the folder, in their private chat with me.",
    zh="只有所有者可以切换文件夹，而且要在和我的私聊里。",
)
ATTACHED = LocalizedText(
    en="The agent here is attached from outside, and works where it was started: change that in its terminal.",
    zh="这里的 Agent 是从外部接入的，工作目录由它启动的位置决定，请在它的终端里切换。",
)
TOO_LONG = LocalizedText(
    en="A path is one line of at most {most} characters.", zh="路径只能有一行，最多 {most} 个字符。"
)
NO_PREVIOUS = LocalizedText(en="There is no earlier folder to go back to.", zh="没有可以返回的上一个文件夹。")
NEAREST = LocalizedText(en="The nearest is {path}.", zh="最接近的是 {path}。")
NEEDS_FULL_PATH = LocalizedText(
    en="This conversation runs on the machine {node}: give the folder's full path there, beginning with /.",
    zh="这段会话在 {node} 上运行，请给出文件夹在那台机器上以 / 开头的完整路径。",
)
ON_NODE = LocalizedText(en="That is on the machine {node}.", zh="它位于 {node} 上。")
READ_ONLY = LocalizedText(
    en="This expert is restricted: it can change only what its write_paths list.",
    zh="这位专家受限运行，只能修改它的 write_paths 里列出的路径。",
)


async def _cd(services: Services, request: CommandRequest) -> Effects:
    context, settings, home, messenger = request.context, services.settings, services.home, services.messenger
    if not is_owners_chat(context):
        return reply_with(messenger, request, OWNERS_CHAT_ONLY, reason=Reason.OWNERS_CHAT_ONLY)
    place = await place_of(settings, home, services.database, context)
    if settings.runtimes[place.runtime].kind == "watch":
        return reply_with(messenger, request, ATTACHED)
    recent = await _recent_folders(services, context, place)
    if not request.argument:
        card = folders_card(await asyncio.to_thread(_view, settings, home, place, recent))

        async def show(tx: Transaction) -> Decision:
            await messenger.send_card(tx, context.address, card, event_id=request.event.id)
            return Decision(Outcome.HANDLED, Reason.COMMAND)

        return show
    try:
        folder = await asyncio.to_thread(_workspace_named, settings, home, place, recent, request.argument)
    except Refusal as refusal:
        return reply_with(messenger, request, refusal.phrase, reason=Reason.FOLDER_REFUSED)

    async def act(tx: Transaction) -> Decision:
        now = await command_context_at(services, context.address, context.sender)
        said = await _change_to(tx, services, request.event, now, place, folder)
        return await reply_with(messenger, request, said)(tx)

    return act


async def on_change_folder(
    tx: Transaction, services: Services, event: Event, click: Click, action: ChangeFolder
) -> ClickResult:
    """The folder was checked for the card. A click cannot wait for the disk, so the agent's start checks it again."""
    address = await private_chat_with(click.open_id)
    if address.chat != click.chat_id:
        return unknown_card()
    context = await command_context_at(services, address, click.open_id)
    place = await place_of(services.settings, services.home, services.database, context)
    expert = services.settings.experts[place.expert]
    is_attached = services.settings.runtimes[place.runtime].kind == "watch"
    if is_attached or (action.node and expert.node not in (None, action.node)):
        decision = Decision(Outcome.REFUSED, Reason.FOLDER_REFUSED, address=address)
        return ClickResult(decision, toast("warning", ATTACHED if is_attached else EXPIRED))
    said = await _change_to(
        tx, services, event, context, place.model_copy(update={"node": action.node}), action.folder
    )
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.FOLDER_CHANGED, address=address), None, switched_card(said)
    )


async def _change_to(
    tx: Transaction,
    services: Services,
    event: Event,
    context: CommandContext,
    place: Place,
    folder: str | None,
) -> LocalizedText:
    settings = services.settings
    profile = place.profile_in(settings, services.home, folder)
    chosen = place.expert != context.default.expert or bool(
        context.session and context.session.expert_was_chosen
    )
    is_restricted = isolation_for(settings, place.expert, restricted=False) == "restricted"
    return sentences(
        await replace_session(tx, services, event, context, place.expert, chosen=chosen, profile=profile),
        ON_NODE.format(node=place.node) if folder and services.database.roster.others else None,
        READ_ONLY if folder and profile.folder and is_restricted else None,
    )


async def _recent_folders(services: Services, context: CommandContext, place: Place) -> list[str]:
    """The other workspaces of this chat's sessions, the latest first, then terminals' and experts'."""
    earlier, listed = await services.sessions.directory.earlier_at(context.address), await stored_list()
    used = [Profile.model_validate(session.profile) for session in earlier]
    configured = [expert.profile() for expert in services.settings.experts.values()]

    def folders_of(profiles: Sequence[Profile]) -> list[str | None]:
        return [
            workspace_of(services.home, one)
            for one in profiles
            if not place.node or one.node in (None, place.node)
        ]

    in_terminal = (
        [one.folder for one in listed.conversations] if listed and listed.place.node == place.node else []
    )
    named = dict.fromkeys([*folders_of(used), *in_terminal, *folders_of(configured)])
    return [folder for folder in named if folder and folder != place.workspace]


def _view(settings: Settings, home: Home, place: Place, recent: Sequence[str]) -> FoldersView:
    """It blocks. Another node's disk is out of sight, so the card then has only the recent folders."""
    repositories: list[str] = []

    def usable(folders: Sequence[str]) -> list[str]:
        return [folder for folder in folders if not place.obstacle_in(settings, home, folder)]

    if place.is_here(settings):
        recent = usable(recent)[:RECENT_SHOWN]
        repositories = usable([*map(str, repositories_near(_with_current(place, recent)))])
    return FoldersView(
        expert=place.expert,
        node=place.node,
        current=place.workspace and short_workspace(place.workspace),
        recent=[FolderView(path=one, shown=short_workspace(one)) for one in recent[:RECENT_SHOWN]],
        repositories=[
            FolderView(path=one, shown=short_path(one)) for one in repositories[:REPOSITORIES_SHOWN]
        ],
        more_repositories=len(repositories[REPOSITORIES_SHOWN:]),
        offers_empty=bool(place.workspace) and not settings.experts[place.expert].workspace,
    )


def _workspace_named(settings: Settings, home: Home, place: Place, recent: Sequence[str], typed: str) -> str:
    """The folder or `worktree:` that was typed. Raises `Refusal` if the expert cannot work there. It blocks."""
    if len(typed) > MAX_PATH_CHARACTERS or "\n" in typed:
        raise Refusal(TOO_LONG.format(most=MAX_PATH_CHARACTERS))
    if "-" in readings_of(typed):
        if not recent:
            raise Refusal(NO_PREVIOUS)
        typed = recent[0]
    near, prefix = _with_current(place, recent), ""
    if (repository := repository_in(typed)) is not None:
        typed, prefix = repository or ".", WORKTREE
    if not place.is_here(settings):
        return prefix + str(_on_another_node(place, near, typed))
    known = [*near, *repositories_near(near)]
    folder = find_folder(typed, near[0] if place.workspace else None, known)
    expert = settings.experts[place.expert]
    own = expert.named_path and home.folder(expert.named_path)
    if own and bool(prefix) == bool(expert.repository) and folder == Path(os.path.realpath(own)):
        return prefix + str(own)
    if obstacle := place.obstacle_in(settings, home, prefix + str(folder)):
        nearest = None if os.access(folder, os.F_OK) else nearest_folder(folder, known)
        raise Refusal(sentences(obstacle, NEAREST.format(path=short_path(nearest)) if nearest else None))
    return prefix + str(folder)


def _on_another_node(place: Place, recent: Sequence[Path], typed: str) -> Path:
    """That node checks the folder when its agent starts."""
    readings = readings_of(typed)
    named = (folder for folder in recent if folder.name.casefold() in map(str.casefold, readings))
    full = (Path(os.path.normpath(one)) for one in readings if one.startswith("/") and "\0" not in one)
    if not (folder := next(named, None) or next(full, None)):
        raise Refusal(NEEDS_FULL_PATH.format(node=place.node))
    return folder


def _with_current(place: Place, recent: Sequence[str]) -> list[Path]:
    """The folders and repositories that these workspaces name."""
    return [Path(repository_in(one) or one) for one in (place.workspace, *recent) if one]


CD = Command(
    "/cd",
    LocalizedText(en="start a conversation in another folder", zh="在另一个文件夹里开始新会话"),
    _cd,
    argument=LocalizedText(en="path", zh="路径"),
    takes_path=True,
    is_listed=lambda context: context.is_hosted and is_owners_chat(context),
)
