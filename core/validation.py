"""Turns pydantic's validation errors into sentences."""

import difflib
from collections.abc import Iterable
from unicodedata import normalize

from pydantic_core import ErrorDetails


def cause_of(problem: ErrorDetails) -> str:
    """What is wrong with a value, without the value itself, which may be a secret."""
    cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return cause.replace("Input should", "it should").replace("String should", "it should")


def path_of(problem: ErrorDetails) -> str:
    """The path of the invalid value, as in `fields[0].label`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(
        "."
    )


def nearest(word: str, known: Iterable[str]) -> str:
    """The name in `known` that is most like `word`. Letter case and full-width letters make no difference."""
    by_plain = {_plain(name): name for name in known}
    return by_plain[difflib.get_close_matches(_plain(word), by_plain, n=1, cutoff=0)[0]]


def _plain(word: str) -> str:
    return normalize("NFKC", word).casefold()
