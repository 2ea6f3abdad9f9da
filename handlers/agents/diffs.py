"""`/diff`, and the button under an answer that changed files."""

import asyncio
import os
import unicodedata
from functools import partial
from pathlib import Path

from cards.agents.diff import (
    IN_ONE_TURN,
    IN_THE_LAST_TURN,
    NOT_COMMITTED,
    SINCE_REVISION,
    SINCE_THE_START,
    DiffView,
    ShowDiff,
    diff_card,
)
from cards.kit.components import toast
from cards.kit.text import DisplayText, clip
from core.address import Address
from core.errors import Refusal
from core.language import LocalizedText, joined
from feishu.events import Click
from handlers.access.isolation import isolation_of
from handlers.access.topics import may_control, not_in_control_text
from handlers.agents.answers.buttons import refusal_to_control
from handlers.base.clicks import unknown_card
from handlers.base.commands import QUOTES, Command, CommandRequest, reply_with
from handlers.base.content import TextFile
from handlers.base.feature import ClickResult, Effects
from handlers.base.services import Services
from sessions.hosted.diffs import Diff
from sessions.hosted.pool import session_confinement
from sessions.hosted.snapshots import Snapshots
from sessions.hosted.turn_changes import latest_diff, stored_diff
from sessions.hosted.workspaces import Folders
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision

PATCH_NAME = "changes.patch"
MAX_ARGUMENT_CHARACTERS = 1000

NOTHING_YET = LocalizedText(en="No file has changed in this conversation.", zh="本次会话还没有改动任何文件。")
NO_DIFFERENCE = LocalizedText(en="Nothing differs from {revision}.", zh="与 {revision} 相比没有改动。")
NOTHING_THERE = LocalizedText(
    en="“{name}” is no branch or commit here, and no file at that path has changed.",
    zh="这里没有名为「{name}」的分支或提交，这个路径下也没有文件改动。",
)
NO_EARLIER_STATE = LocalizedText(
    en="There is nothing to compare with: this folder has no commit, and no coding agent has worked in it "
    "in this conversation.",
    zh="没有可以比较的对象：这个文件夹里没有任何提交，本次会话中也没有编程 Agent 在这里工作过。",
)
OUTSIDE = LocalizedText(en="“{name}” is outside the workspace.", zh="「{name}」不在工作目录内。")
ELSEWHERE = LocalizedText(
    en="The workspace is on another machine than the one that took this command. "
    "An answer that changes files has a button that shows them.",
    zh="工作目录不在处理这条命令的机器上。改动了文件的回答会附带查看改动的按钮。",
)
OWNERS_FOLDER = LocalizedText(
    en="This folder is the owner's, so only the owner can see its changes.",
    zh="这是所有者的文件夹，只有所有者可以查看其中的改动。",
)


def _may_read(services: Services, session: Session, open_id: str) -> bool:
    """A named workspace also holds the owner's work, and the agent's policy may keep that from others."""
    return open_id == services.identity.owner or Folders.of(services.home, session).workspace_is_ours


async def _diff(services: Services, request: CommandRequest) -> Effects:
    context, reply = request.context, partial(reply_with, services.messenger, request)
    if not (session := context.session):
        return reply(NOTHING_YET)
    if not await may_control(services.settings, services.identity, session, context.sender):
        return reply(await not_in_control_text(services.settings, session), reason=Reason.NOT_IN_CONTROL)
    if not _may_read(services, session, context.sender):
        return reply(OWNERS_FOLDER, reason=Reason.OWNERS_FOLDER)
    try:
        diff, subtitle = await _changes(services, session, request.argument.strip(QUOTES))
    except Refusal as refusal:
        return reply(refusal.phrase)

    async def send(tx: Transaction) -> Decision:
        await _send(tx, services, context.address, diff, subtitle, request.event)
        return Decision(Outcome.HANDLED, Reason.COMMAND)

    return send


async def _changes(services: Services, session: Session, argument: str) -> tuple[Diff, DisplayText]:
    """What the command shows, and what that is compared with. Raises `Refusal` if there is nothing to show."""
    if session.files_on not in (None, services.database.node):
        if argument or not (latest := await latest_diff(session.id)):
            raise Refusal(ELSEWHERE)
        return latest, IN_THE_LAST_TURN
    folders, name = await Folders.of(services.home, session).with_shared(), clip(argument, 100)
    if len(argument) > MAX_ARGUMENT_CHARACTERS or "\0" in argument:
        raise Refusal(NOTHING_THERE.format(name=name))
    if not await asyncio.to_thread(folders.workspace.is_dir):
        raise Refusal(NOTHING_YET)
    isolation = await isolation_of(services.settings, services.identity.owner, session)
    confinement = session_confinement(services.settings, session, folders, isolation)
    snapshots, within = Snapshots(services.database, confinement, folders), "."
    subtitle: DisplayText
    if argument and (old := await snapshots.tree_of(revision := _as_revision(argument))):
        subtitle = NOT_COMMITTED if revision == "HEAD" else SINCE_REVISION.format(revision=revision)
        nothing = NO_DIFFERENCE.format(revision=revision)
    else:
        old = await snapshots.first_tree()
        subtitle, nothing = SINCE_THE_START if old else NOT_COMMITTED, NOTHING_YET
        old = old or await snapshots.tree_of("HEAD")
        if argument:
            within = _path_in(folders.workspace, argument)
            subtitle, nothing = joined([subtitle, name], " · "), NOTHING_THERE.format(name=name)
    new, mask = await snapshots.take(), partial(services.hosting.secrets.hidden, session.id)
    if not old:
        raise Refusal(NO_EARLIER_STATE if session.has_had_a_message else NOTHING_YET)
    if not (diff := await snapshots.compare(old, new, mask, within=within)).totals.files:
        raise Refusal(nothing)
    return diff, subtitle


def _as_revision(argument: str) -> str:
    typed = unicodedata.normalize("NFKC", argument).rstrip("。")
    return typed.upper() if typed.casefold().rstrip("~^0123456789") == "head" else typed


def _path_in(workspace: Path, argument: str) -> str:
    path = os.path.relpath(workspace / os.path.expanduser(argument), workspace)  # noqa: PTH111 (Path raises)
    if Path(path).parts[:1] == ("..",):
        raise Refusal(OUTSIDE.format(name=clip(argument, 100)))
    return path


async def on_show(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowDiff
) -> ClickResult:
    turn = await Turn.get_or_none(id=action.turn)
    if not (turn and turn.address and (diff := await stored_diff(turn.id))):
        return unknown_card()
    session = await Session.get(id=turn.session_id)
    if refused := await refusal_to_control(services.settings, services.identity, turn, session, click):
        return refused
    if not _may_read(services, session, click.open_id):
        decision = Decision(Outcome.REFUSED, Reason.OWNERS_FOLDER, address=turn.address)
        return ClickResult(decision, toast("error", OWNERS_FOLDER))
    await _send(tx, services, turn.address, diff, IN_ONE_TURN, event)
    return ClickResult(Decision(Outcome.HANDLED, Reason.DIFF_SHOWN, address=turn.address))


async def _send(
    tx: Transaction, services: Services, address: Address, diff: Diff, subtitle: DisplayText, event: Event
) -> None:
    card, is_partial = diff_card(DiffView.model_validate(diff, from_attributes=True), subtitle)
    await services.messenger.send_card(tx, address, card, event_id=event.id)
    if is_partial:
        patch = TextFile(name=PATCH_NAME, data=diff.patch)
        await services.outbox.add(tx, address, patch.model_dump(), event_id=event.id)


DIFF = Command(
    "/diff",
    LocalizedText(
        en="show what has changed in this conversation, or since a commit such as HEAD",
        zh="查看本次会话的文件改动，或与某个提交（如 HEAD）的差异",
    ),
    _diff,
    argument=LocalizedText(en="path or commit", zh="路径或提交"),
    takes_path=True,
    applies=lambda services, context: context.is_hosted and not context.address.traits.diverts_cards,
)
