"""The settings of runtimes, which do the thinking, and of experts, which are named ways to use one."""

import re
import shlex
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

WATCH = "watch"
"""The runtime, and the expert, of an agent that is attached from outside."""
PRESETS = ("claude", "codex", "opencode", "qwen", "gemini")

Policy = Literal["ask", "default", "policy-allow", "deny-all"]
"""`default` is the unattended form of `ask`: it denies what that would ask about."""
Isolation = Literal["restricted", "owner", "off"]
"""How the processes that we start for a session are confined."""
Activity = Literal["expanded", "collapsed", "hidden"]
Preset = Literal["claude", "codex", "opencode", "qwen", "gemini"]


def _split_command(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


Command = Annotated[tuple[str, ...], BeforeValidator(_split_command)]


WORKTREE = "worktree:"


def repository_in(workspace: str | None) -> str | None:
    """The repository that follows `worktree:`, which may be empty. None if the workspace is not of that form."""
    found = re.fullmatch(r"\s*worktree\s*[:：](.*)", workspace or "", re.IGNORECASE | re.DOTALL)
    return found[1].strip() if found else None


def _tidy_workspace(workspace: str) -> str:
    if (repository := repository_in(workspace)) == "":
        raise ValueError('a repository must follow worktree:, as in "worktree:~/src/shop"')
    return WORKTREE + repository if repository else workspace


class _Table(BaseModel, frozen=True, extra="forbid"):
    pass


class Runtime(_Table):
    kind: Literal["watch", "acp", "model"]

    preset: Preset | None = None
    """For `acp`: the known agent whose command and switches to start from."""
    command: Command = ()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    pass_env: tuple[str, ...] = ()
    """Further variables of ours that the agent may see, such as its API key."""
    resume_command: Command = ()
    """What continues one of the agent's conversations in a terminal, when the conversation's id is added."""

    base_url: str | None = None
    api_key_env: str | None = None
    context_tokens: int = Field(default=64_000, ge=2000)
    """The model's context window. History is compacted before it fills."""

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        if self.kind == "acp" and not (self.command or self.preset):
            raise ValueError('an acp runtime needs a command, such as command = ["my-agent", "--acp"]')
        if self.kind == "model" and not (self.base_url or "").startswith(("http://", "https://")):
            raise ValueError('a model runtime needs a base_url, such as "https://api.deepseek.com/v1"')
        return self


PREDEFINED: dict[str, dict[str, Any]] = {WATCH: {"kind": "watch"}} | {
    name: {"kind": "acp", "preset": name} for name in PRESETS
}


class McpServer(_Table):
    command: Command = ()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
        return self


class _WorkSettings(_Table):
    runtime: str
    instructions: str = ""
    model: str | None = None
    reasoning_effort: str | None = None
    workspace: Annotated[str, AfterValidator(_tidy_workspace)] | None = None
    """A folder, or `worktree:` and a repository. By default each session gets an empty one of its own."""
    node: str | None = Field(default=None, pattern=r"^[\w.-]{1,64}$")
    """The name of the one node that runs it, where several share a database."""
    permissions: Policy = "ask"
    allow: tuple[str, ...] = ()
    """Commands and tools that need no permission. `*` matches anything within one plain command."""
    approvers: Literal["owner", "requester"] = "owner"
    """With `requester`, whoever asked for the work may answer its permission cards too."""
    activity: Activity = "collapsed"
    sleep_after_seconds: int | None = Field(default=None, ge=60, le=604_800)
    """In place of the bot's."""

    @property
    def repository(self) -> str | None:
        """The git repository of which each session gets a checkout of its own."""
        return repository_in(self.workspace)

    @property
    def folder(self) -> str | None:
        """The named folder that its sessions work in. None if each has its own."""
        return None if self.repository else self.workspace

    @property
    def named_path(self) -> str | None:
        return self.repository or self.workspace


class Profile(_WorkSettings):
    """What a session keeps of the expert that it started with. It is stored, so it holds no secrets."""

    policy_was_granted: bool = False
    """The operator gave a task wider `permissions` than its expert's, so the expert's do not limit them."""
    workspace_is_temporary: bool = False
    """A task asked for a folder that goes at its end, with whatever is in it."""
    workspace_was_chosen: bool = False
    """The owner named the workspace in a chat, so it is checked whenever the agent starts, and outlasts `/new`."""


class Expert(_WorkSettings):
    description: str = ""
    isolation: Isolation | None = None
    """In place of the one that follows from whose conversation it is."""
    read_paths: tuple[str, ...] = ()
    write_paths: tuple[str, ...] = ()
    """What a restricted agent may use besides its workspace."""
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict)

    def profile(self) -> Profile:
        return Profile.model_validate(self.model_dump(include=set(_WorkSettings.model_fields)))


@dataclass(frozen=True)
class ResolvedExpert:
    """An expert, with a group's changes to it."""

    expert: str
    profile: Profile
