"""Commands typed in a chat. Anything that is not one, or does not apply where it is typed, goes to the agent."""

import re
import unicodedata
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from core.address import Address
from core.experts import ResolvedExpert
from core.language import LocalizedText
from feishu.content import text_of
from feishu.messages import Message
from handlers.base.feature import Effects
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Session
from storage.reasons import Reason
from storage.repositories.inbox import Decision

QUOTES = "\"'`“”‘’「」『』＂＇"
"""What people put around a command's argument."""


@dataclass(frozen=True)
class BlockReason:
    """Why no work can start in a conversation, although the sender has access."""

    reason: Reason
    words: LocalizedText


@dataclass(frozen=True)
class CommandContext:
    """Who is typing, and where."""

    address: Address
    sender: str
    is_owner: bool
    session: Session | None
    expert: str
    """The session's expert, or the one that a new session would get."""
    is_hosted: bool
    """Whether `expert` is a hosted agent rather than an attached one."""
    default: ResolvedExpert
    """The expert that would serve a new conversation here."""
    obstacle: BlockReason | None = None
    is_admin: bool = False
    """Never true of the owner, nor of an admin who is blocked."""
    guest_experts: tuple[str, ...] = ()
    """In a guest's private chat, the experts that they may choose from."""

    @property
    def is_owner_or_admin(self) -> bool:
        return self.is_owner or self.is_admin


@dataclass(frozen=True)
class CommandRequest:
    event: Event
    message: Message
    context: CommandContext
    argument: str


@dataclass(frozen=True)
class Command:
    name: str
    """The name as it is typed, in lower case, such as `/help`."""
    help: LocalizedText
    run: Callable[[Services, CommandRequest], Awaitable[Effects]]
    """Reads what it needs and returns the command's `Effects`. It changes nothing itself."""
    argument: LocalizedText | None = None
    """What `/help` calls the optional one-word argument. None if the command takes no argument."""
    takes_words: bool = False
    """Whether the argument may be any number of words."""
    takes_path: bool = False
    """Whether the argument is passed as typed, since its dots, spaces and full-width letters may all matter."""
    applies: Callable[[Services, CommandContext], bool] = lambda services, context: True
    for_strangers: bool = False
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other ways to type it, each with the argument that it stands for."""
    is_listed: Callable[[CommandContext], bool] = lambda context: True
    """Whether `/help` lists it. A command that would only refuse is not listed, but still does not go to the agent."""


def text_without_mention(message: Message, bot_open_id: str) -> str:
    """The text without the bot's mention. It is removed at any position, since a full stop may follow a final one."""
    text = text_of(message, without_mention=bot_open_id)
    for mention in message.mentions:
        if mention.open_id == bot_open_id and mention.name:
            text = text.replace(f"@{mention.name}", " ")
    return text


def parse_command(text: str, commands: Sequence[Command]) -> tuple[Command, str] | None:
    """The command in `text` and its argument, or None.

    It tolerates full-width characters, any letter case, extra spaces and a final full stop.
    """
    if with_path := _command_with_path(text, commands):
        return with_path
    if len(text) > 200:
        return None
    typed = re.sub(r"^/\s+", "/", unicodedata.normalize("NFKC", text).replace("\u200b", "").strip())
    name, *rest = typed.rstrip(".。! ").split() or [""]
    for command in commands:
        fits = command.takes_words or len(rest) <= (1 if command.argument else 0)
        if command.name == name.casefold() and fits:
            return command, " ".join(rest)
        if (implied := command.aliases.get("".join([name, *rest]).casefold())) is not None:
            return command, implied
    return None


def _command_with_path(text: str, commands: Sequence[Command]) -> tuple[Command, str] | None:
    """A command that takes a path, with the rest of the text. `/cd..` and `/cd~/src` need no space."""
    if not (found := re.match(r"[/／]\s*(\w+)", typed := text.replace("\u200b", "").strip())):
        return None
    name, rest = "/" + unicodedata.normalize("NFKC", found[1]).casefold(), typed[found.end() :]
    is_apart = rest[:1].isspace() or rest.startswith(("..", "~", "～"))
    return next(
        ((one, rest.strip()) for one in commands if one.takes_path and one.name == name and is_apart), None
    )


def reply_with(
    messenger: Messenger, request: CommandRequest, phrase: LocalizedText, *, reason: Reason = Reason.COMMAND
) -> Effects:
    """The effects of a command that only replies with `phrase`."""

    async def act(tx: Transaction) -> Decision:
        await messenger.send_text(tx, request.context.address, phrase, event_id=request.event.id)
        return Decision(Outcome.HANDLED if reason == Reason.COMMAND else Outcome.REFUSED, reason)

    return act
