"""The one rule of authority: a turn or a batch has the rights of the least trusted words in it.

On the owner's words, an attached agent or one in the owner's private chat has the owner's rights. On anyone else's,
and in any other hosted session, it may read and post in that conversation, send files from its own workspace, and
set up work that has no more than that. Tools ask here before they go further, and before they have any effect.
"""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from core.address import Address
from core.caller import Caller, Client, ClientIdentity, Limits
from core.clock import Clock
from core.coercions import row_id
from core.config.settings import Settings, secret_value
from core.config.tool_groups import Module
from core.errors import Forbidden, Refusal
from core.home import Home, is_backup
from core.language import LocalizedText
from core.secret_store import digest_of
from handlers.base.services import Services
from sessions.hub import Sessions
from sessions.mailbox.leases import source_in
from storage.backends import locate
from storage.db import sql
from storage.models import Batch

RECONNECT_WINDOW = timedelta(minutes=30)
MAX_BATCHES_SEARCHED = 100


class NeedsOwnerRights(Forbidden):
    """The call needs the owner's rights. If the agent is the owner's own, `consent.py` asks the owner."""

    def __init__(
        self, why: str | LocalizedText, *, argument: str | None = None, module: Module | None = None
    ) -> None:
        super().__init__(why, argument=argument)
        self.module = module
        """Set when it needs the owner's Feishu authorisation."""


async def with_limits(clock: Clock, sessions: Sessions, caller: Caller) -> Caller:
    """The caller with the `source` and `limits` of its latest batch.

    An agent keeps those rights until it gets another batch, since that text is still in its context.
    """
    scope = caller.scope
    source = source_in(
        await (
            sessions.leases.limiting(scope.session_id)
            if scope
            else _latest_batch(clock, sessions, caller.client)
        )
    )
    limits: Limits | None
    if scope and (source or not scope.acts_for_owner):
        limits = Limits(scope.address, may_ask_owner=scope.acts_for_owner)
    else:
        limits = Limits(source.address, may_ask_owner=True) if source else None
    return replace(caller, source=source, limits=limits)


def may_post_in(caller: Caller, address: Address) -> bool:
    targets = caller.source.targets if caller.source else ()
    return may_read(caller, address) or any(target.contains_address(address) for target in targets)


def may_read(caller: Caller, address: Address) -> bool:
    return not caller.limits or caller.limits.address.contains_address(address)


def check_reach(caller: Caller, address: Address, *, argument: str, to_post: bool) -> None:
    if not (may_post_in(caller, address) if to_post else may_read(caller, address)):
        raise NeedsOwnerRights(
            f"`{argument}` is outside this conversation, and this work can reach only its own."
        )


def check_may_report(caller: Caller, run_id: str) -> None:
    """Lets a limited caller report only a run in its batch, since a report goes to the schedule's targets anywhere."""
    if caller.limits and not (caller.source and row_id(run_id) in caller.source.run_ids):
        raise NeedsOwnerRights("`run_id` names no run in the batch that you are working on.")


def check_may_act_as_owner(caller: Caller, module: Module | None = None) -> None:
    if caller.limits:
        raise NeedsOwnerRights(
            "This work cannot use the owner's Feishu authorisation: the owner can ask for this in their private"
            " chat with the bot.",
            module=module,
        )


def partial_list_note(caller: Caller) -> str | None:
    """A note that a list covers only this conversation, if the caller needs one.

    The owner may be asking their agent in its terminal, and must not think that the list is complete.
    """
    if caller.limits and caller.limits.may_ask_owner:
        return "You are working on words that are not the owner's, so these are only this conversation's."
    return None


def received_folder(home: Home, caller: Caller) -> Path:
    """Where attachments are saved. Each limited conversation has its own folder, since it may send any file there."""
    if caller.scope:
        return caller.scope.received
    if caller.limits:
        return home.downloads / f"conversation-{digest_of(caller.limits.address.conversation)[:16]}"
    return home.downloads


def real_path(caller: Caller, file_path: str) -> Path:
    """Resolves `file_path`, following links, so it blocks. A hosted session's relative path starts in its workspace."""
    scope = caller.scope
    try:
        given = Path(file_path).expanduser()
        path = (scope.workspace / given if scope else given).resolve()
    except (OSError, ValueError, RuntimeError) as error:
        raise Refusal(f"`file_path` cannot be read: {str(error).rstrip('.')}.") from error
    if not (scope or given.is_absolute()):
        raise Refusal("`file_path` must be absolute: the server does not share your working folder.")
    return path


def sendable_file(services: Services, caller: Caller, file_path: str) -> Path:
    """The file's real path, if the caller may send it. Raises a `Refusal` otherwise. It blocks."""
    home, scope, path = services.home, caller.scope, real_path(caller, file_path)
    workspace = scope.workspace if scope else _attached_workspace(caller)
    own = [folder.resolve() for folder in (workspace, received_folder(home, caller)) if folder]
    holding = [folder for folder in own if path.is_relative_to(folder)]
    outside = "`file_path` is outside your workspace, and this work can send only files from there."
    if caller.limits and not holding and not caller.limits.may_ask_owner:
        raise Forbidden(outside)  # First, so that a guest learns nothing of what lies elsewhere.
    # An attached agent names its own workspace, so only a folder from us or the settings may be inside the home folder.
    opened = holding if scope else [folder for folder in holding if folder == own[-1]]
    try:
        is_ours = _is_ours(services.settings, services.home, path, opened)
    except OSError as error:
        raise Refusal(f"`file_path` cannot be read: {error.strerror}.") from error
    if is_ours:
        raise Forbidden(
            "`file_path` is among larkwatch's own files or in a backup, which hold its secrets: it is never sent."
        )
    if caller.limits and not holding:
        raise NeedsOwnerRights(outside)
    return path


def _attached_workspace(caller: Caller) -> Path | None:
    """An attached agent's working folder. None if that is the user's home directory or a folder above it."""
    workspace = caller.workspace
    return workspace if workspace and not Path.home().resolve().is_relative_to(workspace.resolve()) else None


def _is_ours(settings: Settings, home: Home, path: Path, opened: list[Path]) -> bool:
    database = locate(secret_value(settings.database_url), home.database)
    if isinstance(database, Path) and str(path).startswith(str(database.resolve())):
        return True  # With its log and its copies, which are named after it.
    if any(is_backup(folder) for folder in path.parents):
        return True
    # A part of the home folder may be a link, as to a repository of dotfiles.
    parts = [home.path, *(entry for entry in home.path.iterdir() if entry.is_symlink())]
    return any(
        _lies_in(path, part) and not any(_lies_in(folder.parent, part) for folder in opened) for part in parts
    )


def _lies_in(path: Path, folder: Path) -> bool:
    """Whether `path` is in `folder`. It compares files, not names, since some file systems ignore letter case."""
    return folder.exists() and any(one.exists() and one.samefile(folder) for one in (path, *path.parents))


async def _latest_batch(clock: Clock, sessions: Sessions, client: Client) -> Batch | None:
    """An attached agent's latest batch, or else a recent one of a client with the same name.

    An agent whose MCP session has ended comes back under a new id, perhaps in the middle of its work.
    """
    batch = await sessions.leases.latest_of(client.id)
    if batch or client.identity != ClientIdentity.SESSION:
        return batch
    return await sql.first(
        Batch,
        "SELECT * FROM (SELECT * FROM batch ORDER BY id DESC LIMIT ?) AS recent WHERE client_name = ?"
        " AND NOT blocking AND client_id LIKE 'session:%' AND returned_at > ? ORDER BY id DESC LIMIT 1",
        *(MAX_BATCHES_SEARCHED, client.name, clock.now() - RECONNECT_WINDOW),
    )
