"""A service's variables, and the private file in the home folder that holds them."""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from core.errors import Refusal
from core.home import Home, write_private
from core.language import LocalizedText

FILE_NAME = "service-environment.json"

_UNREADABLE = LocalizedText(
    en="Cannot read {path}: run `larkwatch service install` again.",
    zh="无法读取 {path}，请重新运行 `larkwatch service install`。",
)


@dataclass(frozen=True)
class ServiceVariables:
    public: dict[str, str]
    """They go in the unit, which other users and confined agents may be able to read."""
    private: dict[str, str] = field(repr=False)
    """They are only in the home folder."""

    def save(self, home: Home) -> None:
        write_private(file_in(home), json.dumps(asdict(self), indent=2, sort_keys=True) + "\n")

    @classmethod
    def read(cls, path: Path) -> "ServiceVariables":
        try:
            stored = json.loads(path.read_bytes())
            return cls(dict(stored["public"]), dict(stored["private"]))
        except (OSError, ValueError, KeyError, TypeError):
            # The error is not chained, since it may hold the file's text.
            raise Refusal(_UNREADABLE.format(path=path)) from None


def file_in(home: Home) -> Path:
    return home.path / FILE_NAME


def adopt_private_variables(path: Path) -> None:
    """Executes this command anew with the file's secrets, unless it has them.

    launchd cannot read variables from a file, and doctor sees only those that a process began with.
    """
    private = ServiceVariables.read(path).private
    if not private.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | private)
