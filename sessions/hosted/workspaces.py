"""The folders of a hosted session."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.experts import Profile
from core.home import Home
from sessions.confinement.files import remove_folder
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
    """The repository that a task in a worktree writes its commits to."""
    workspace_is_temporary: bool = False

    @classmethod
    def of(cls, home: Home, session: Session) -> "Folders":
        profile = Profile.model_validate(session.profile)
        named = profile.workspace
        workspace = home.folder(named) if named else home.workspaces / str(session.id)
        own = home.sessions / str(session.id)
        return cls(
            workspace, own, home.path, not named, workspace_is_temporary=profile.workspace_is_temporary
        )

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
