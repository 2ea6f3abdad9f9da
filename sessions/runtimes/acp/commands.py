"""The commands that an agent advertises, who may run each from a chat, and what it takes to run one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from acp import schema

from sessions.confinement.policy import Confinement
from sessions.runtimes.acp.command_rules import CommandRules, settings_in, unasked_parts
from sessions.runtimes.contract import COMPACT, AgentCommand, AgentFailure, Fault, PermissionRequest, Prompt

MAX_COMMANDS = 500
MAX_DESCRIPTION_CHARACTERS = 200
COMPACTING = (COMPACT.name, "compress")
BLOCKED = frozenset(
    # They change what the agent asks about, or what it loads and runs.
    {
        "config",
        "settings",
        "permissions",
        "allowed-tools",
        "approvals",
        "approval-mode",
        "mode",
        "plan",
        "auto",
    }
    | {"yolo", "auto-run", "run-everything", "allow-all", "sandbox", "trust", "add-dir", "directory", "hooks"}
    | {"mcp", "plugin", "plugins", "extensions", "agents", "import-config", "update-config", "shell"}
    # They change its login, or open another way in.
    | {"login", "logout", "auth", "remote-control", "rc", "teleport", "share", "delegate"}
    # They leave the conversation that we resume.
    | {"clear", "reset", "new", "resume", "fork", "branch", "cd", "quit", "exit"}
)


def commands_of(
    advertised: Sequence[schema.AvailableCommand], rules: CommandRules
) -> tuple[AgentCommand, ...]:
    listed = (_command(one, rules) for one in advertised[:MAX_COMMANDS] if one.name.isprintable())
    commands = {command.name: command for command in listed}
    if "review" not in commands and "code-review" in commands:
        commands["review"] = replace(commands.pop("code-review"), name="review")
    # Every agent's way to compact is `/compact` here. A custom command of that name is not.
    own = next((commands[name] for name in COMPACTING if name in commands), None)
    if (own and own.is_custom) or not (own or rules.compacts_unlisted):
        return tuple(commands.values())
    others = (command for command in commands.values() if command is not own)
    return (replace(COMPACT, invocation=(own or COMPACT).invocation), *others)


def _command(advertised: schema.AvailableCommand, rules: CommandRules) -> AgentCommand:
    name = advertised.name.removeprefix("/")
    is_custom = rules.is_custom(name, advertised.description)
    is_safe = is_custom or rules.built_in is None or name in rules.built_in
    return AgentCommand(
        name=name,
        invocation=name if name.startswith("$") else f"/{name}",
        description=advertised.description[:MAX_DESCRIPTION_CHARACTERS],
        open_to="owner" if is_safe and name.casefold() not in BLOCKED else "nobody",
        is_custom=is_custom,
    )


def prepare(
    prompt: Prompt, rules: CommandRules, environment: Mapping[str, str], confinement: Confinement
) -> tuple[str, PermissionRequest | None]:
    """The text that runs a command, and the permission that it needs first. Raises `AgentFailure`, and blocks.

    A custom command can allow tools for itself and run shell commands, and its agent asks about neither.
    """
    assert prompt.command
    invocation, name = prompt.command.invocation, prompt.command.invocation.removeprefix("/")
    # We do not read what a restricted agent could have written, so its custom commands count as unknown.
    may_read = confinement.isolation != "restricted"
    definitions = list(rules.definitions(environment, confinement.workspace, name)) if may_read else []
    if not definitions and name in rules.stand_ins:
        return rules.stand_ins[name].format(arguments=prompt.text.removeprefix(invocation).strip()), None
    for definition in definitions:
        if rules.refused_setting and (setting := rules.refused_setting.search(settings_in(definition))):
            raise AgentFailure(
                Fault.COMMAND_BLOCKED, f"{invocation} has `{setting[0]}`, with which it could not ask."
            )
    unasked = [part for definition in definitions for part in unasked_parts(definition)]
    if not unasked and (definitions or not prompt.command.is_custom):
        return prompt.text, None
    detail = "\n".join([prompt.text, "", *unasked]).strip()
    return prompt.text, PermissionRequest("tool", invocation, detail, invocation)
