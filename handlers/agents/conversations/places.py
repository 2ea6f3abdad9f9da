"""Where the owner's agent works: which expert, on which node, and in which folder."""

from pathlib import Path

from pydantic import BaseModel

from core.config.settings import Settings
from core.experts import WORKTREE, Profile, repository_in
from core.home import Home
from core.language import LocalizedText
from handlers.access.isolation import isolation_for
from handlers.base.commands import CommandContext
from sessions.confinement.chosen_folders import check_folder_for, short_path
from sessions.confinement.mounts import UnsafePath
from sessions.hosted.placement import NodeRequirements, choose, loads
from sessions.hosted.repositories import repository_obstacle
from storage.db.database import Database


class Place(BaseModel, frozen=True):
    expert: str
    runtime: str
    node: str | None
    """None if the database is not shared."""
    folder: str | None
    """None for a session's own folder."""
    repository: str | None = None
    """The repository of which that is a checkout."""

    @property
    def workspace(self) -> str | None:
        return WORKTREE + self.repository if self.repository else self.folder

    def is_here(self, settings: Settings) -> bool:
        return self.node in (None, settings.node_name)

    def profile_in(self, settings: Settings, home: Home, folder: str | None) -> Profile:
        """The expert's profile for a new session in a folder or `worktree:`. Its own does not count as chosen."""
        profile = settings.experts[self.expert].profile()
        if not folder or folder == workspace_of(home, profile):
            return profile.model_copy(update={"node": self.node}) if folder and self.node else profile
        chosen = {"workspace": folder, "workspace_was_chosen": True, "node": self.node or profile.node}
        return profile.model_copy(update=chosen)

    def obstacle_in(self, settings: Settings, home: Home, workspace: Path | str) -> LocalizedText | None:
        """Why the expert cannot have a workspace on this node. The settings answer for its own. It blocks."""
        expert, repository = settings.experts[self.expert], repository_in(str(workspace))
        if str(workspace) == workspace_of(home, expert.profile()):
            return None
        folder = Path(repository or workspace)
        try:
            check_folder_for(
                settings, home, expert, isolation_for(settings, self.expert, restricted=False), folder
            )
        except UnsafePath as refusal:
            return refusal.phrase
        return repository_obstacle(folder) if repository else None


def is_owners_chat(context: CommandContext) -> bool:
    return context.is_owner and context.address.private


def workspace_of(home: Home, profile: Profile) -> str | None:
    """The profile's workspace, with a full path."""
    path = profile.named_path and str(home.folder(profile.named_path))
    return WORKTREE + path if path and profile.repository else path or None


def short_workspace(workspace: str) -> str:
    repository = repository_in(workspace)
    return WORKTREE + short_path(repository) if repository else short_path(workspace)


async def place_of(settings: Settings, home: Home, database: Database, context: CommandContext) -> Place:
    """The place of the conversation's session, or of the one that its next message would begin."""
    name = context.expert if context.expert in settings.experts else context.default.expert
    expert = settings.experts[name]
    session = context.session if context.session and context.session.expert == name else None
    profile = Profile.model_validate(session.profile) if session else expert.profile()
    needs = NodeRequirements.of(session) if session else NodeRequirements(expert.runtime, expert.node)
    node = await _node_for(database, needs) if database.roster.is_shared else None
    folder, repository = (
        str(home.folder(one)) if one else None for one in (profile.folder, profile.repository)
    )
    return Place(expert=name, runtime=expert.runtime, node=node, folder=folder, repository=repository)


async def _node_for(database: Database, needs: NodeRequirements) -> str | None:
    """The node that a session is bound to. If it is free, the first that can run it, so that the answer is stable."""
    nodes = await loads()
    if needs.stays_on or needs.pinned_to:
        assigned = choose(needs, nodes, here=database.node)
        return assigned.waits_for or next((node.name for node in nodes if node.id == assigned.holder), None)
    return next((node.name for node in nodes if node.online and needs.runtime in node.about.runtimes), None)
