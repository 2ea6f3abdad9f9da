"""Whether a message is one of the agent's own commands, and whether its sender may run it."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from sessions.runtimes.contract import COMPACT, AgentCommand, Fault, Prompt

PLAIN_NAME = re.compile(r"(?:/|\$(?!\d))\w[\w:-]{0,99}")
"""A name with a slash or a dot in it is a path, unless two slashes come first."""
FORCED_NAME = re.compile(r"//\$?\w[\w:./-]{0,99}")
# An agent fills the arguments into the command's template, and then runs what these mark, without asking.
INLINE_SHELL = re.compile(r"![`{]|```!")


class CommandNotRun(Exception):
    """A command was not passed on. The text is the command's name, or the part of it that was refused."""

    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault = fault


def typed_command(text: str, ours: Collection[str]) -> str | None:
    """The text with only its first word tidied, if that could name one of the agent's commands."""
    first, *rest = text.replace("\u200b", "").strip().split(maxsplit=1) or [""]
    name = unicodedata.normalize("NFKC", first)
    name = name if rest else name.rstrip(".。!")
    could_be = FORCED_NAME.fullmatch(name) or (PLAIN_NAME.fullmatch(name) and name.casefold() not in ours)
    return " ".join([name, *rest]) if could_be else None


def how_to_type(command: AgentCommand, ours: Collection[str]) -> str:
    name = command.name if command.name.startswith("$") else f"/{command.name}"
    return name if typed_command(name, ours) else f"//{command.name}"


def is_command(typed: str, commands: Sequence[AgentCommand]) -> bool:
    """Whether it names one of the commands, or can be nothing but a command."""
    word, _, arguments = typed.partition(" ")
    return _find(word.lstrip("/"), [*commands, COMPACT]) is not None or (
        word.startswith("//") and not arguments
    )


def command_prompt(
    typed: str, commands: Sequence[AgentCommand], *, is_owner: bool, is_starter: bool
) -> Prompt | None:
    """The prompt that runs a typed command, or None if it is an ordinary message. Raises `CommandNotRun`."""
    word, _, arguments = typed.partition(" ")
    name = word.lstrip("/")
    if not is_command(typed, commands):
        return None
    if not (command := _find(name, commands)):
        raise CommandNotRun(Fault.NO_SUCH_COMMAND, f"/{name}")
    if command.open_to == "nobody":
        raise CommandNotRun(Fault.COMMAND_BLOCKED, command.invocation)
    # A command has no header, so the model would take another person's arguments for the owner's words.
    if not (is_owner or (is_starter and command.open_to == "starter" and not arguments)):
        if word.startswith("$"):  # Codex finds a skill anywhere in a message.
            return None
        raise CommandNotRun(Fault.OWNERS_COMMAND, command.invocation)
    if marker := INLINE_SHELL.search(arguments):
        raise CommandNotRun(Fault.INLINE_SHELL, marker[0])
    return Prompt(f"{command.invocation} {arguments}".strip(), command=command)


def _find(name: str, commands: Sequence[AgentCommand]) -> AgentCommand | None:
    exact = [command for command in commands if command.name == name]
    loose = [
        one for one in commands if name.casefold() in (one.name.casefold(), one.name.casefold().lstrip("$"))
    ]
    return next(iter(exact or loose), None)
