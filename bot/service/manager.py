"""What systemd and launchd have in common: a file that defines a service, and a program that controls it."""

import subprocess
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.process.control import STOP_SECONDS
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from core.secret_store import digest_of

NAME = "larkwatch"
RESTART_SECONDS = 5
KILL_AFTER_SECONDS = int(STOP_SECONDS) + 10
COMMAND_SECONDS = KILL_AFTER_SECONDS + 30

_FAILED = LocalizedText(en="`{command}` failed: {cause}", zh="`{command}` 执行失败：{cause}")
_NOT_TEXT = LocalizedText(
    en="{name} has a line break, a control character or bytes that are not UTF-8, which a service's file cannot"
    " hold: correct it.",
    zh="{name} 含有换行、控制字符或不是 UTF-8 的字节，无法写入服务文件，请更正。",
)


class CommandFailed(Refusal):
    pass


@dataclass(frozen=True)
class ServiceState:
    words: str
    """The manager's own, such as `active (running)`. Empty if it gave none."""
    pid: int | None = None
    is_enabled: bool = False
    is_starting: bool = False
    """It has no process yet, and has not failed."""


class ServiceManager(ABC):
    """One home folder's service. Every method blocks, and may raise `Refusal`."""

    title: str

    def __init__(self, home: Home) -> None:
        self.home = home
        # The first home folder gets the plain name, and any other a name of its own.
        own = f"{NAME}-{digest_of(str(home.path))[:8]}"
        plain = self._path_of(NAME)
        is_taken = plain.exists() and not self._serves_our_home(plain.read_bytes())
        self.name = own if is_taken or self._path_of(own).exists() else NAME
        self.path = self._path_of(self.name)

    def definition(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        """The file's text. `command` is larkwatch, without a subcommand."""
        for name, value in (*environment.items(), *((repr(word), word) for word in command)):
            if any(unicodedata.category(character) in ("Cc", "Cs") for character in value):
                raise Refusal(_NOT_TEXT.format(name=name))
        return self._definition(command, dict(sorted(environment.items())))

    @abstractmethod
    def _path_of(self, name: str) -> Path: ...

    @abstractmethod
    def _serves_our_home(self, definition: bytes) -> bool: ...

    @abstractmethod
    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> str: ...

    @abstractmethod
    def check_available(self) -> None: ...

    @abstractmethod
    def enable(self) -> None:
        """Has it started at each login or boot, as its file now defines it."""

    @abstractmethod
    def disable(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Returns once it has ended. It need not be running."""

    @abstractmethod
    def state(self) -> ServiceState: ...

    @abstractmethod
    def logout_warning(self, *, try_to_prevent: bool) -> LocalizedText | None:
        """What to know if it ends when its user logs out."""

    def remove(self) -> None:
        self.path.unlink()


def run(*command: str) -> str:
    """Runs a manager's program, and returns what it printed. Raises `CommandFailed`."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=COMMAND_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandFailed(_FAILED.format(command=" ".join(command), cause=str(error))) from error
    if done.returncode:
        cause = " ".join((done.stderr or done.stdout).split())[-300:] or f"status {done.returncode}"
        raise CommandFailed(_FAILED.format(command=" ".join(command), cause=cause))
    return done.stdout
