"""The known agents: how each is started, and what makes it ask for permission and see our tools."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from core.experts import Runtime
from core.indirect_calls import CALL_TOOL
from core.language import LocalizedText
from sessions.confinement.mechanisms import best_mechanism
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp import claude, codex, command_rules, opencode
from sessions.runtimes.acp.user_config import GeneratedSettings

CLAUDE_CLOUD_VARIABLES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def restricted_claude_settings(environment: Mapping[str, str], model: str | None) -> GeneratedSettings:
    """Settings for a restricted Claude Code. On a cloud it needs no key: the runtime names that cloud's credentials."""
    return GeneratedSettings(keys=() if any(map(environment.get, CLAUDE_CLOUD_VARIABLES)) else None)


QWEN_DEFAULTS = Path(__file__).with_name("qwen_defaults.json")


def restricted_qwen_settings(environment: Mapping[str, str], model: str | None) -> GeneratedSettings:
    """Settings for a restricted Qwen Code.

    It would run each command in a terminal, and only bubblewrap can give it one that is not the user's.
    """
    if best_mechanism("restricted") == "bubblewrap":
        return GeneratedSettings()
    return GeneratedSettings({"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(QWEN_DEFAULTS)}, files=(QWEN_DEFAULTS,))


SERVER_NAME = "larkwatch"
KEYRING = "DBUS_SESSION_BUS_ADDRESS"

Environment = Mapping[str, str]


@dataclass(frozen=True)
class Preset:
    command: tuple[str, ...] = ()
    package: str | None = None
    resume_command: tuple[str, ...] = ()
    """What continues a conversation in a terminal, when its id is added."""
    login: str = "log in to it in a terminal, or name its key's variable in the runtime's pass_env"
    passed: tuple[str, ...] = ()
    """The environment variables that are passed on to it, for its login and settings."""
    env: Environment = field(default_factory=dict)
    configure: Callable[[Environment, Confinement], Environment] = lambda environment, confinement: {}
    """Variables that depend on the user's own configuration. It reads files, so it blocks."""
    denies: Callable[[Environment, Path, str, str, bool], bool] = lambda *_: False
    """Whether the user's own rules deny a server's tool in a workspace, perhaps while the agent plans.

    The agent cannot apply them to a tool that is behind `call_tool`.
    """
    keys: tuple[str, ...] = ()
    """A restricted agent needs one of these variables."""
    key_advice: LocalizedText | None = None
    """How to get a key, where there is more to say than to store the first of `keys`."""
    passed_when_restricted: tuple[str, ...] = ()
    """The variables that a restricted agent gets besides its key, in place of `passed`."""
    folder_variables: tuple[str, ...] = ()
    """Variables that lead to the user's own login and settings, so a restricted agent never has them."""
    generate_settings: Callable[[Environment, str | None], GeneratedSettings] = lambda environment, model: (
        GeneratedSettings()
    )
    """Builds a restricted agent's settings from the owner's environment and the model. It reads files, so it blocks."""
    has_own_sandbox: bool = False
    asking_mode: str | None = None
    mode_variable: str | None = None
    """The variable in which the runtime's `env` may name another mode."""
    model_flag: str | None = None
    session_meta: Mapping[str, Any] = field(default_factory=dict)
    server_name: str = SERVER_NAME
    tools_over_stdio: bool = False
    expands_server_variables: bool = False
    """It takes `${NAME}` for a value in an MCP server's settings."""
    names_tools_by_title: bool = False
    titles_are_commands: bool = False
    asks_before_describing: bool = False
    steered_by: Literal["prompt", "poll"] | None = None
    """How it takes a follow-up, if it advertises no way: as a second prompt, or by asking us after its tools."""
    saved_cost: Callable[[Environment, str], float] | None = None
    """For an agent whose running cost does not outlast its process: the total at which a conversation resumes."""
    commands: command_rules.CommandRules = field(default_factory=command_rules.CommandRules)


PLAIN = Preset()
PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        resume_command=("claude", "--resume"),
        package="@agentclientprotocol/claude-agent-acp@0.117.1",
        login="run `claude` and enter /login, or set ANTHROPIC_API_KEY",
        passed=("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN"),
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        key_advice=LocalizedText(
            en="run `claude setup-token` and store its token with `larkwatch secret set CLAUDE_CODE_OAUTH_TOKEN`, "
            "or store an API key with `larkwatch secret set ANTHROPIC_API_KEY`",
            zh="运行 `claude setup-token`，再用 `larkwatch secret set CLAUDE_CODE_OAUTH_TOKEN` 保存令牌；"
            "或用 `larkwatch secret set ANTHROPIC_API_KEY` 保存一个 API 密钥",
        ),
        passed_when_restricted=("ANTHROPIC_BASE_URL", "ANTHROPIC_*MODEL"),
        folder_variables=("CLAUDE_CONFIG_DIR",),
        generate_settings=restricted_claude_settings,
        # Our tools would hide behind a search, and a question to a person would time out after five minutes.
        env={
            "ENABLE_TOOL_SEARCH": "false",
            "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
            "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
        },
        # Its adapter puts those settings on Claude Code's command line.
        expands_server_variables=True,
        commands=command_rules.CLAUDE,
        saved_cost=claude.saved_cost,
        denies=claude.denies,
        # So that neither its bypass nor its classifier can answer in our place while it plans.
        session_meta={
            "claudeCode": {
                "options": {
                    "allowDangerouslySkipPermissions": False,
                    "settings": {
                        "useAutoModeDuringPlan": False,
                        # An `allow` for the whole server would hide from us which tool is behind it.
                        "permissions": {"ask": [f"mcp__{SERVER_NAME}__{CALL_TOOL}"]},
                    },
                }
            }
        },
        asking_mode="default",
    ),
    "codex": Preset(
        command=("codex-acp",),
        resume_command=("codex", "resume"),
        package="@agentclientprotocol/codex-acp@2.13.0",
        login="run `codex login`",
        passed=("OPENAI_*", "CODEX_API_KEY", "CODEX_HOME", "CODEX_CONFIG", "CODEX_PATH", KEYRING),
        env={"INITIAL_AGENT_MODE": "read-only"},
        configure=codex.overrides,
        keys=("OPENAI_API_KEY", "CODEX_API_KEY"),
        passed_when_restricted=("OPENAI_BASE_URL",),
        folder_variables=("CODEX_HOME",),
        generate_settings=codex.restricted_settings,
        has_own_sandbox=True,
        mode_variable="INITIAL_AGENT_MODE",
        # Otherwise its first turn begins without our tools.
        session_meta={"mcpStartupAwaitTimeoutMs": 30_000},
        # It drops a server whose name is in its own configuration, as `larkwatch` is once it has attached.
        server_name="larkwatch_session",
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        resume_command=("opencode", "-s"),
        package="opencode-ai@1.19.5",
        login="run `opencode auth login`, or name your provider's key variable in the runtime's pass_env",
        passed=("OPENCODE_*",),
        configure=opencode.asking_for_everything,
        denies=opencode.denies,
        passed_when_restricted=("OPENCODE_DISABLE_*", "OPENCODE_PURE", "OPENCODE_PERMISSION"),
        folder_variables=("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"),
        generate_settings=opencode.restricted_settings,
        asking_mode=opencode.AGENT,
        names_tools_by_title=True,
        asks_before_describing=True,
        steered_by="prompt",
        commands=command_rules.OPENCODE,
    ),
    "qwen": Preset(
        command=("qwen", "--acp", "--approval-mode", "default"),
        resume_command=("qwen", "--resume"),
        package="@qwen-code/qwen-code@0.24.4",
        login="run `qwen` and enter /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL",
        passed=("OPENAI_*", "DASHSCOPE_API_KEY", "QWEN_*"),
        keys=("OPENAI_API_KEY",),
        key_advice=LocalizedText(
            en="store an API key with `larkwatch secret set OPENAI_API_KEY`, "
            "and OPENAI_BASE_URL and OPENAI_MODEL likewise",
            zh="用 `larkwatch secret set OPENAI_API_KEY` 保存一个 API 密钥，"
            "并同样保存 OPENAI_BASE_URL 和 OPENAI_MODEL",
        ),
        passed_when_restricted=("OPENAI_BASE_URL", "OPENAI_MODEL"),
        folder_variables=("QWEN_HOME", "QWEN_RUNTIME_DIR"),
        generate_settings=restricted_qwen_settings,
        # Otherwise its first turn begins without our tools.
        env={"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"},
        asking_mode="default",
        # Its option takes only the models that its settings list.
        model_flag="-m",
        # Over HTTP, one cancelled call loses all of a server's tools.
        tools_over_stdio=True,
        commands=command_rules.QWEN,
        steered_by="poll",
    ),
    "gemini": Preset(
        command=("gemini", "--acp", "--approval-mode", "default"),
        package="@google/gemini-cli@0.72.0",
        login="run `gemini` and sign in, or set GEMINI_API_KEY",
        passed=("GEMINI_*", "GOOGLE_*", KEYRING),
        keys=("GEMINI_API_KEY",),
        passed_when_restricted=("GEMINI_MODEL", "GOOGLE_GEMINI_BASE_URL"),
        folder_variables=("GEMINI_CLI_HOME",),
        # In a folder that it does not trust, it silently has no MCP tools.
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        asking_mode="default",
        model_flag="-m",
        titles_are_commands=True,
    ),
}


def preset_of(runtime: Runtime) -> Preset:
    return PRESETS[runtime.preset] if runtime.preset else PLAIN
