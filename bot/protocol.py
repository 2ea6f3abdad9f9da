"""What the server and its clients agree on: paths, headers and time limits. Light to import, for the proxy."""

from dataclasses import dataclass
from enum import StrEnum

WATCH_TOOL = "feishu_im_watch"

MCP_PATH = "/mcp"
API_PATH = "/api"
RELOAD = "reload"
"""The one operation that takes the home folder's `token` file even while the `token` setting replaces that."""
PRESENCE_PATH = "/mcp/presence"
"""An MCP proxy keeps a GET open here for as long as it runs. When the GET ends, the proxy's client has gone away."""

PROXY_HEADER = "Larkwatch-Shim"
"""The MCP proxy's id, the same for its whole life. A request that has one is served without an MCP session."""
CLIENT_HEADER = "Larkwatch-Client"
"""The name of the MCP client behind the MCP proxy, percent-encoded."""
WORKSPACE_HEADER = "Larkwatch-Workspace"
"""The folder from which an attached agent may send files to anyone, percent-encoded: where its proxy started."""
CURSOR_HEADER = "Larkwatch-Cursor"
"""The cursor of the last batch that the MCP proxy delivered to its client, if there is one."""
CALL_HEADER = "Idempotency-Key"
"""The call's idempotency key, which is the same for every attempt of one call."""
WAITED_HEADER = "Larkwatch-Waited"
"""How many seconds the client had been waiting for this call when this try began."""
LIMIT_HEADER = "Larkwatch-Time-Limit"
"""How many seconds the client waits for a call, when its configuration raised that."""
TOOLS_HEADER = "Larkwatch-Tools"
"""The `ToolSet` that is listed for an attached agent."""
IN_DOUBT_KEY = "larkwatch/inDoubt"
"""In a failed result's `_meta`: the database went away, perhaps just after it committed the call."""


class ToolSet(StrEnum):
    """Which tools are listed for an attached agent. It can call the others too."""

    ALL = "all"
    LOOP = "loop"

    def has(self, tool: str) -> bool:
        is_the_loops = tool.startswith(("feishu_im_", "feishu_schedule_")) and tool != "feishu_im_search"
        return self is ToolSet.ALL or is_the_loops


def waits_for_feishu(tool: object, arguments: object) -> bool:
    """Whether a tool call is a watch, or blocks on a card."""
    return tool == WATCH_TOOL or (isinstance(arguments, dict) and arguments.get("blocking") in (True, "true"))


@dataclass(frozen=True)
class ClientProfile:
    patience: float
    """Seconds that a call may take, with a margin under the client's own limit."""
    with_progress: float | None = None
    """Seconds that a call may take while we send progress notifications, if that is longer."""
    cancels_finished_calls: bool = False


DAY_SECONDS = 86400
DEFAULT_PROFILE = ClientProfile(50)
PROFILES = {
    "claude-code": ClientProfile(280, with_progress=DAY_SECONDS),
    "opencode": ClientProfile(50, with_progress=DAY_SECONDS, cancels_finished_calls=True),
    "codex": ClientProfile(280),
    "qwen": ClientProfile(280, with_progress=570),
    "gemini": ClientProfile(570),
}


def profile_of(client_name: str) -> ClientProfile:
    return next(
        (profile for prefix, profile in PROFILES.items() if client_name.lower().startswith(prefix)),
        DEFAULT_PROFILE,
    )


def call_time_limit(client_name: str, *, hears_progress: bool, configured_limit: float | None) -> float:
    if configured_limit:
        return configured_limit - min(configured_limit / 6, 20)
    profile = profile_of(client_name)
    return profile.with_progress if hears_progress and profile.with_progress else profile.patience
