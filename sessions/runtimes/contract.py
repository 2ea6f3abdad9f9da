"""What the host gives a runtime, and what it gets back. A runtime touches neither Feishu nor the database."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Protocol

from core.clock import Clock
from core.experts import McpServer, Profile, Runtime
from core.secret_store import SecretStore
from sessions.confinement.policy import Confinement


@dataclass(frozen=True)
class OurTool:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False


@dataclass(frozen=True)
class OurTools:
    """larkwatch's tools, under one session's scoped identity: over MCP for a process, else directly."""

    url: str
    token: str = field(repr=False)
    listed: Sequence[OurTool]
    """Those that every request carries."""
    call: Callable[[str, Mapping[str, Any]], Awaitable[dict[str, Any]]]
    """Calls a tool by name. Raises `Refusal`, whose text is for the model."""
    unlisted: Sequence[str] = ()
    """The names of the others that it may call, directly or through `call_tool`."""


@dataclass(frozen=True)
class LaunchSpec:
    profile: Profile
    runtime: Runtime
    mcp_servers: Mapping[str, McpServer]
    instructions: str
    """larkwatch's instructions about where the agent works, followed by the expert's."""
    confinement: Confinement
    """For every process started for this session."""
    folder: Path
    """This session's own folder, for whatever the runtime must keep on disk. It exists, and outlasts sleep."""
    tools: OurTools
    memory: dict[str, Any]
    """What the runtime last passed to `remember`; empty for a new session."""
    remember: Callable[[dict[str, Any]], Awaitable[None]]
    """Stores, durably, the JSON from which the session can resume after sleep or a crash."""
    marker: str
    """Goes in the environment of every process started for this session, so that all can be found."""
    secrets: SecretStore
    clock: Clock
    on_background: Callable[[], None] = lambda: None
    """Called when the agent's `has_background_work` or `has_own_turn` may have changed, and when it dies."""

    @property
    def workspace(self) -> Path:
        return self.confinement.workspace


@dataclass(frozen=True)
class PromptFile:
    path: Path
    mime_type: str


@dataclass(frozen=True)
class AgentCommand:
    """One of an agent's own commands or skills."""

    name: str
    invocation: str
    """How a prompt that runs it begins, such as `/review` or `$deploy`."""
    description: str = ""
    open_to: Literal["starter", "owner", "nobody"] = "owner"
    """`starter`: also whoever started the conversation. `nobody`: it could get round the permission policy."""
    is_custom: bool = False
    """It is not built in, and its definition may carry permissions of its own."""


COMPACT = AgentCommand("compact", "/compact", open_to="starter")


@dataclass(frozen=True)
class Prompt:
    text: str
    """The prompt. It names each file's path too, for an agent that takes no attachments."""
    files: Sequence[PromptFile] = ()
    command: AgentCommand | None = None
    """The command that `text` runs. Nothing may then be put before it."""
    model: str | None = None
    effort: str | None = None
    """What was chosen for this conversation, in place of the profile's."""
    plans: bool = False
    """Whether the agent is to be in its plan mode."""
    may_be_silent: bool = False
    """Whether an empty answer is in order, so that reasoning must not stand in for one."""


@dataclass(frozen=True)
class AnswerText:
    """The next piece of the answer's text."""

    text: str


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class WithdrawnText:
    """The end of the answer so far, which has turned out to be reasoning."""

    text: str


@dataclass(frozen=True)
class ToolUse:
    """A tool call began or changed. Each carries the whole state of the call with that id."""

    id: str
    title: str
    status: Literal["running", "done", "failed"]


@dataclass(frozen=True)
class Usage:
    """The model and token counts of this turn so far. A field is None if it is not reported."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    def after(self, earlier: "Usage") -> "Usage":
        """This usage, with the tokens of an earlier prompt of the same turn added."""
        read = (self.input_tokens or 0) + (earlier.input_tokens or 0)
        written = (self.output_tokens or 0) + (earlier.output_tokens or 0)
        return Usage(self.model, read or None, written or None)


@dataclass(frozen=True)
class ContextFill:
    """How many tokens the context holds, and how many fit."""

    used: int
    size: int


@dataclass(frozen=True)
class RunningCost:
    """The running total of money that an agent reports."""

    series: str
    """Totals of one series continue each other: those of a conversation, or for some agents those of a process."""
    total: float
    currency: str
    at_start: float | None = None
    """The total when the agent was started, if that is known."""


@dataclass(frozen=True)
class Todo:
    text: str
    status: Literal["pending", "in_progress", "completed"]


@dataclass(frozen=True)
class TodoList:
    """The agent's whole to-do list, in place of the last one."""

    items: Sequence[Todo]


@dataclass(frozen=True)
class Choice:
    value: str
    label: str
    description: str = ""


@dataclass(frozen=True)
class Offers:
    """What an agent advertises, and the model, effort and mode that it uses now."""

    commands: tuple[AgentCommand, ...] = ()
    models: tuple[Choice, ...] = ()
    efforts: tuple[Choice, ...] = ()
    model: str | None = None
    effort: str | None = None
    can_plan: bool = False
    is_planning: bool = False


@dataclass(frozen=True)
class OutputFile:
    """A file that is part of the answer, such as an image. It lies in the session's folder."""

    path: Path


@dataclass(frozen=True)
class Remark:
    """Something that the person should know of the session itself, such as lost or compacted context."""

    kind: Literal[
        "context_lost",
        "context_forked",
        "context_compacted",
        "context_too_small",
        "setting_ignored",
        "server_unavailable",
        "question_not_shown",
        "no_plan_mode",
    ]
    detail: str = ""


@dataclass(frozen=True)
class KeepAlive:
    """The agent did something that is not worth showing."""


Progress = (
    AnswerText
    | Thought
    | WithdrawnText
    | ToolUse
    | TodoList
    | Usage
    | ContextFill
    | RunningCost
    | Offers
    | OutputFile
    | Remark
    | KeepAlive
)


@dataclass(frozen=True)
class PermissionRequest:
    """Something for which an agent asks permission."""

    kind: Literal["ours", "read", "edit", "command", "tool", "plan", "other"]
    """`ours` only where it is certain that the tool is one of larkwatch's, by more than a free-text title."""
    title: str
    detail: str = ""
    """Exactly what would happen: the whole command, the diff, the arguments, or a plan in Markdown."""
    subject: str | None = None
    """What `allow` patterns are matched against: the command line, or a tool's name."""
    paths: Sequence[Path] = ()
    """For a read or an edit, everything that it would touch. Empty if that cannot be determined."""
    call_id: str = field(default="", compare=False)
    """The id under which the call is reported as a `ToolUse`."""
    is_forbidden: bool = False
    """The user's rules for the agent deny it, and the agent cannot tell. No policy allows it."""


FieldKind = Literal["text", "number", "checkbox", "select", "multi_select"]


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: FieldKind
    description: str = ""
    choices: tuple[Choice, ...] = ()
    is_required: bool = False
    is_secret: bool = False
    adds_to: str | None = None
    """The field with choices that this one answers in other words."""


@dataclass(frozen=True)
class Form:
    """What an agent asks a person in the middle of a turn."""

    message: str
    fields: tuple[Field, ...]

    @property
    def field_for_words(self) -> Field | None:
        """The field that a typed message can fill, if that answers the whole form."""
        last = self.fields[-1]
        is_whole = all(one is last or one.name == last.adds_to for one in self.fields)
        return last if is_whole and last.kind == "text" and not last.is_secret else None


Answers = dict[str, Any]
"""By the name of their field. A field that was left blank has none."""


class TurnHost(Protocol):
    def report(self, progress: Progress) -> None: ...

    async def permit(self, wish: PermissionRequest) -> bool:
        """Whether the request is allowed. It may wait for a person, and may be cancelled."""
        ...

    async def ask(self, form: Form) -> Answers | None:
        """A person's answers, or None if nobody gave any. It may be cancelled."""
        ...

    async def take_follow_up(self) -> Prompt | None:
        """What the requester has added since, for an agent that is steered by `pull`. It must then act on that."""
        ...


class Fault(StrEnum):
    PROGRAM_MISSING = "program_missing"
    NOT_LOGGED_IN = "not_logged_in"
    """No login or key, or one that is refused."""
    NO_KEY = "no_key"
    """A restricted agent, which cannot share the owner's login, has no key of its own."""
    NOT_CONFINED = "not_confined"
    RATE_LIMITED = "rate_limited"
    UNREACHABLE = "unreachable"
    CRASHED = "crashed"
    AGENT_ERROR = "agent_error"
    MISCONFIGURED = "misconfigured"
    SILENT = "silent"
    DENIED = "denied"
    ATTACHMENT_UNAVAILABLE = "attachment_unavailable"
    INTERNAL = "internal"
    """larkwatch or its database failed, and not the agent."""
    # Why one of the agent's commands was not passed on.
    NO_SUCH_COMMAND = "no_such_command"
    COMMAND_BLOCKED = "command_blocked"
    OWNERS_COMMAND = "owners_command"
    INLINE_SHELL = "inline_shell"


class AgentFailure(Exception):
    """An agent failed. The text says why and what to do. People in the chat see it, so it holds no secret."""

    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault = fault


StopReason = Literal["finished", "cancelled", "cut_short"]
"""`cut_short`: the agent reached a limit of its own, on tokens or on steps."""


class Agent(Protocol):
    """One awake session. Constructing one does nothing. Only `interrupt` and `steer` overlap another call."""

    async def start(self) -> None:
        """Begin or resume. Raises `AgentFailure`. Whatever happens, `close` follows in the end."""
        ...

    async def offers(self) -> Offers:
        """What it offers. It may wait a few seconds, since an agent lists its commands just after its start."""
        ...

    async def prompt(self, prompt: Prompt, host: TurnHost) -> StopReason:
        """Run one turn. Raises `AgentFailure`. After that or a cancellation, the host closes the agent."""
        ...

    @property
    def steering(self) -> Literal["push", "pull"] | None:
        """How it takes a follow-up during `prompt`: through `steer`, by asking its host between steps, or never."""
        return None

    async def steer(self, prompt: Prompt) -> bool:
        """Add to the running `prompt`. False if the agent certainly did not take it. Raises `AgentFailure`."""
        return False

    @property
    def has_background_work(self) -> bool:
        """Whether it has left something running, which may make it begin a turn by itself."""
        return False

    @property
    def has_own_turn(self) -> bool:
        """Whether it has begun a turn by itself. The next `follow_own_turn` or `prompt` gets that turn's output."""
        return False

    async def follow_own_turn(self, host: TurnHost) -> StopReason:
        """As `prompt`, for the turn that it began by itself."""
        return "finished"

    async def interrupt(self) -> None:
        """Ask the running `prompt` to return `cancelled` soon, keeping the context."""
        ...

    async def close(self) -> None:
        """End the agent, and wait until all its processes are gone. Safe to call in any state, and twice."""
        ...

    @property
    def is_alive(self) -> bool:
        """False once it has died between turns, so that the host starts it afresh."""
        ...
