"""Writes and tails the server's log: a line per fact, in a bounded file, without secrets or people's words."""

import json
import logging
import os
import queue
import re
import time
import traceback
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import Refusal
from core.home import Home

if TYPE_CHECKING:
    from core.config.settings import Settings

OUR_PACKAGES = ("bot", "cards", "core", "feishu", "handlers", "sandbox", "scheduler", "sessions", "storage")
MAX_BYTES = 5_000_000

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
QUOTED_INPUT = re.compile(r"input_value=.*(?=, input_type=)")
URL_SECRETS = re.compile(
    r"(?<=://)[^/\s@]+(?=@)|(?<=\?)[^\s'\"]*=[^\s'\"]*"
    r"|(?:(?<=/hooks/)|(?<=/monitors/)|(?<=/v2/hook/))[0-9a-f]{16,}"
)


def log_files(home: Home) -> tuple[Path, Path]:
    """The paths of the rotated log file and of the current one."""
    return home.path / "server.log.1", home.path / "server.log"


class LineFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self.secrets: list[str] = []

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.partition(".")[0] in OUR_PACKAGES
        time = datetime.fromtimestamp(record.created, UTC).astimezone()
        message = self._concealed(record.getMessage() if ours else _headline(record))
        error = record.exc_info[1] if record.exc_info else None
        trace = self._concealed(_trace(error, with_text=ours)) if error else None
        if self._as_json:
            fact = {
                "time": time.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return json.dumps(fact | ({"traceback": trace} if trace else {}), ensure_ascii=False)
        # A name chosen by someone else must not be able to forge a line, or to drive a terminal.
        message = CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], message)
        line = f"{time:%Y-%m-%d %H:%M:%S} {record.levelname:<7} {record.name}: {message}"
        return "\n    ".join([line, *(trace or "").splitlines()])

    def _concealed(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return URL_SECRETS.sub("***", QUOTED_INPUT.sub("input_value=***", text))


def _headline(record: logging.LogRecord) -> str:
    """A library's log message without its arguments or what follows a colon, which may quote a request or a query."""
    return re.sub(r"%[srd]", "…", re.split(r"[:\n{]", str(record.msg), maxsplit=1)[0]).strip()


def _trace(error: BaseException, *, with_text: bool) -> str:
    if with_text:
        return "".join(traceback.format_exception(error))
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


class Log:
    """Routes the process's logging until closed. A thread writes, so a slow terminal holds nothing up."""

    def __init__(self, home: Home, *, as_json: bool = False) -> None:
        _, current = log_files(home)
        self.on_stderr = False
        """Whether lines also go to stderr from now on."""
        self._file = RotatingFileHandler(
            current, maxBytes=MAX_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
        )
        terminal = logging.StreamHandler()
        terminal.addFilter(lambda record: getattr(record, "on_stderr", False))
        lines: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        self._formatter = LineFormatter(as_json=as_json)
        self._intake = QueueHandler(lines)
        self._intake.setFormatter(self._formatter)
        self._intake.addFilter(self._address)
        self._writer = QueueListener(lines, self._file, terminal)
        self._writer.start()
        logging.getLogger().addHandler(self._intake)
        logging.getLogger().setLevel(logging.WARNING)
        for package in OUR_PACKAGES:
            logging.getLogger(package).setLevel(logging.INFO)

    def conceal(self, settings: "Settings") -> None:
        """Masks the settings' secrets in the log. This is a last defence: no line should hold a secret anyway."""
        # Replacing a very short one would garble ordinary words, and so give it away.
        found = {value for value in _secrets_in(settings.model_dump()) if len(value) >= 8}
        # Those from before a reload stay masked, since work that is under way may still use them.
        self._formatter.secrets = sorted(found.union(self._formatter.secrets), key=len, reverse=True)

    def close(self) -> None:
        logging.getLogger().removeHandler(self._intake)
        self._writer.stop()
        self._file.close()

    def _address(self, record: logging.LogRecord) -> bool:
        record.on_stderr = self.on_stderr
        return True


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for inner in value.values():
            yield from _secrets_in(inner)
    elif hasattr(value, "get_secret_value"):
        yield value.get_secret_value()


POLL_SECONDS = 0.2


def tail(home: Home, count: int, *, follow: bool) -> Iterator[bytes]:
    older, current = log_files(home)
    try:
        file = current.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        raise Refusal(f"No server has run for {home.path} yet, so there is no log.") from None
    try:
        last = deque(older.read_bytes().splitlines(keepends=True) if older.exists() else [], maxlen=count)
        last.extend(file)
        yield b"".join(last)
        while follow:
            # Checked first, so that the read below gets the last lines of a file that has just been rotated.
            rotated = _is_replaced(current, file.fileno())
            if news := file.read():
                yield news
            if rotated:
                file.close()
                file = current.open("rb")
            else:
                time.sleep(POLL_SECONDS)
    finally:
        file.close()


def _is_replaced(path: Path, descriptor: int) -> bool:
    try:
        return not os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
