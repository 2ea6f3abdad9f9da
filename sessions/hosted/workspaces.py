"""The folders of a hosted session."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.experts import Profile
from core.home import Home
from sessions.confinement.files import remove_folder
from sessions.hosted.checkout_record import CheckoutRecord
from sessions.hosted.permissions import ReadablePaths
from sessions.runtimes.contract import AgentFailure, Fault
from storage.models import Session


@dataclass(frozen=True)
class Folders:
    workspace: Path
    own: Path
    """The session's own folder, for the files that its runtime keeps."""
    home: Path
    workspace_is_ours: bool
    """Whether larkwatch made the workspace for this session. A configured one may be another session's too."""
    shared: tuple[Path, ...] = ()
    """The repository that a worktree writes its commits to."""
    workspace_is_temporary: bool = False
    repository: Path | None = None
    """The repository of which the workspace is a checkout."""

    @classmethod
    def numbered(cls, home: Home, session_id: int) -> "Folders":
        """Those of a session that names no workspace."""
        return cls(home.workspaces / str(session_id), home.sessions / str(session_id), home.path, True)

    @classmethod
    def of(cls, home: Home, session: Session) -> "Folders":
        profile = Profile.model_validate(session.profile)
        folders = cls.numbered(home, session.id)
        return replace(
            folders,
            workspace=home.folder(profile.folder) if profile.folder else folders.workspace,
            workspace_is_ours=not profile.folder,
            workspace_is_temporary=profile.workspace_is_temporary,
            repository=home.folder(profile.repository) if profile.repository else None,
        )

    async def with_shared(self) -> "Folders":
        """With `shared`, for a checkout that an earlier turn has made."""
        record = await asyncio.to_thread(CheckoutRecord.read, self.own) if self.repository else None
        return replace(self, shared=record.shared) if record else self

    @property
    def snapshots(self) -> Path:
        return self.own / "snapshots"

    @property
    def received(self) -> Path:
        """Where people's attachments are saved, so that they do not litter a repository."""
        return self.own / "received"

    @property
    def grounds(self) -> ReadablePaths:
        return ReadablePaths((self.workspace, self.received), self.home)


async def prepare(folders: Folders) -> None:
    def create() -> bool:
        folders.received.mkdir(parents=True, exist_ok=True)
        if folders.workspace_is_ours:
            folders.workspace.mkdir(parents=True, exist_ok=True)
        return folders.workspace.is_dir()

    if not await asyncio.to_thread(create):
        raise AgentFailure(
            Fault.MISCONFIGURED, f"The workspace {folders.workspace} is not a folder: create it."
        )


async def tidy(folders: Folders) -> None:
    """After a task, remove the workspace that we made for it if it is empty, or was asked to be temporary."""
    if not folders.workspace_is_ours:
        return
    if folders.workspace_is_temporary:
        await asyncio.to_thread(remove_folder, folders.workspace)
    else:
        with suppress(OSError):  # It holds the agent's work.
            await asyncio.to_thread(folders.workspace.rmdir)
