"""Reads config.toml. It mends slips whose meaning is certain, and reports any other mistake with its line number.

No message quotes the file, because any line may hold a secret.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.charsets import text_of
from core.errors import Refusal

KeyPath = Sequence[str | int]

MAX_CONFIG_BYTES = 2**20

_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_FULL_WIDTH_MARK = re.compile(r"^(\s*)＃")
_FULL_WIDTH_EQUALS = re.compile(r"^(\s*[\w.-]+\s*)＝")
_CURLY_STRING = re.compile(r"""^(\s*[\w.-]+\s*=\s*)[“”‘’＂"]([^“”‘’＂"]*)[“”‘’＂"](?=\s*(?:#|$))""")
_CODE_FENCE = re.compile(r"^\s*```\w*\s*$")
_ASSIGNMENT = re.compile(r"\s*[\w.-]+\s*=\s*(.*)")
# In double quotes C:\temp\new is valid TOML, but means a tab and a line break.
_WINDOWS_PATH = re.compile(r'^\s*[\w.-]+\s*=\s*\[?\s*"(?:\w+:/+)?[A-Za-z]:\\[A-Za-z]')
_BACKSLASH = "a backslash in double quotes starts an escape: write the path with /, or in 'single quotes'"


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str
    """Valid TOML, line for line as in the file."""
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        """Reads and parses the file. A missing file counts as an empty one."""
        return cls.parse(path, _decoded(path))

    @classmethod
    def parse(cls, path: Path, text: str) -> "ConfigFile":
        lines = re.split(r"\r\n?|\n", text)
        while True:
            try:
                values = tomllib.loads("\n".join(lines))
                break
            except tomllib.TOMLDecodeError as error:
                # Only the line at fault is mended: elsewhere these characters may be someone's prose.
                index = _line_at_fault(lines, str(error))
                if (mended := _mended(lines[index])) == lines[index]:
                    raise Refusal(f"{path}, line {index + 1}: {_diagnosis(mended, str(error))}.") from None
                lines[index] = mended
            except (RecursionError, ValueError):
                raise Refusal(f"{path}: a value is nested too deeply, or a number is too long.") from None
        if any(map(_WINDOWS_PATH.match, lines)):
            for span, _ in _statements(lines):
                if _WINDOWS_PATH.match(lines[span.start]):
                    raise Refusal(f"{path}, line {span.start + 1}: {_BACKSLASH}.")
        return cls(path, "\n".join(lines), values)

    def place_of(self, key: KeyPath) -> str:
        """The file and the line of a key. For a key that is not there, the line of its table."""
        while key and not _holds(self.values, key):
            key = key[:-1]
        if not key:
            return str(self.path)
        span = next(span for span, so_far in _statements(self.text.split("\n")) if _holds(so_far, key))
        return f"{self.path}, line {span.start + 1}"


def _decoded(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        if (by_notepad := path.with_name(f"{path.name}.txt")).exists():
            raise Refusal(f"{by_notepad} is not read: rename it to {path.name}.") from None
        return ""
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise Refusal(f"{path} is over {MAX_CONFIG_BYTES // 2**20} MB: check that it is the right file.")
    if (text := text_of(data)) is not None and "\0" not in text:
        return text
    line = re.split("[\ufffd\0]", data.decode(errors="replace"))[0].count("\n") + 1
    raise Refusal(f"{path}, line {line}: this is not UTF-8 text: save the file as UTF-8.")


def _statements(lines: Sequence[str]) -> Iterator[tuple[range, dict[str, Any]]]:
    """Each statement's lines, with all that is defined up to there. tomllib keeps no positions."""
    start = 0
    for end in range(1, len(lines) + 1):
        try:
            so_far = tomllib.loads("\n".join(lines[:end]))
        except tomllib.TOMLDecodeError:
            continue
        yield range(start, end), so_far
        start = end


def _holds(values: Any, key: KeyPath) -> bool:
    for part in key:
        if part not in (range(len(values)) if isinstance(values, list) else _keys_of(values)):
            return False
        values = values[part]
    return True


def _keys_of(value: Any) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def _line_at_fault(lines: Sequence[str], error: str) -> int:
    named = re.search(r"\(at line (\d+),", error)
    if named and not error.startswith("Unclosed"):
        return int(named[1]) - 1
    # tomllib reports an unclosed quote or bracket far from where it opened, so take the line after the last valid one.
    return max((span.stop for span, _ in _statements(lines)), default=0)


def _mended(line: str) -> str:
    """Undoes what input methods, chat windows and word processors do to a line."""
    if (spaced := _ODD_SPACE.sub(" ", _INVISIBLE.sub("", line))) != line:
        return spaced
    line = _FULL_WIDTH_EQUALS.sub(r"\1=", _FULL_WIDTH_MARK.sub(r"\1#", _CODE_FENCE.sub("", line)))
    return _CURLY_STRING.sub(r'\1"\2"', line)


def _diagnosis(line: str, error: str) -> str:
    assignment = _ASSIGNMENT.match(line)
    if re.match("Cannot (overwrite|declare|mutate|redefine)|Duplicate", error):
        return "this is already set further up: keep one of the two"
    if re.match("Unescaped|Invalid hex|Escaped", error):
        return _BACKSLASH
    if re.search("[“”‘’，【】［］]", line.partition("#")[0]):
        return 'TOML needs plain punctuation: use straight quotes, commas and brackets, as in ["a", "b"]'
    if line.lstrip().startswith("["):
        return "write a table's name alone on its line, as in [table.name]"
    if not assignment:
        return 'write each setting as key = "value", and start a comment with #'
    if not assignment[1] or assignment[1].startswith("#"):
        return "the value is missing: give one, or delete the line"
    if not assignment[1].startswith(("'", '"', "[", "{")):
        return 'the value needs quotes around it, as in key = "value"'
    return "a quote, bracket or comma is missing or out of place"
