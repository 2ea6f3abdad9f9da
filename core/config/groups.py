"""A group's own settings. Whatever it leaves unset follows the bot's."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from core.experts import Activity

ConversationMode = Literal["topic", "continuous"]
SenderKind = Literal["user", "app"]


class Execution(BaseModel, frozen=True, extra="forbid"):
    """Who does the work. All but the expert override that expert's own."""

    expert: str | None = None
    runtime: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    activity: Activity | None = None


class WatchRules(BaseModel, frozen=True, extra="forbid"):
    """What the settings may give as the default for every watched group."""

    session_limit: int = Field(default=50, ge=1, le=500)
    sleep_after_seconds: int = Field(default=900, ge=60, le=604_800)
    sender_types: tuple[SenderKind, ...] = Field(default=("user", "app"), min_length=1)
    responders: tuple[Annotated[str, StringConstraints(pattern=r"^ou_[\w-]+$")], ...] = ()
    """Who may follow up, stop, retry, approve and publish in its topics, besides the owner."""
    instructions: str = Field(default="", max_length=4000)
    dedup: bool = False
    dedup_window_seconds: int = Field(default=3600, ge=60, le=604_800)
    review: bool = False
    """The agent's conclusion goes to the owner and the responders first."""


class WatchSettings(WatchRules):
    enabled: bool = True
    custom: bool = False
    """Whether `execution` applies. Otherwise the watch inherits the group's ordinary defaults."""
    execution: Execution = Execution()


class GroupSettings(BaseModel, frozen=True, extra="forbid"):
    conversation: ConversationMode | None = None
    defaults: Execution = Execution()
    """For work that starts with a mention."""
    watch: WatchSettings | None = None
    ordinary: bool = False
    """It is not a group of topics, as Feishu last said."""
    ordinary_senders: tuple[SenderKind, ...] = Field(default=("app",), min_length=1)
    """Replaces `sender_types` while it is ordinary, since people chat there without asking anything of the bot."""
