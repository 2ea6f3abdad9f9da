"""How commands print records: as JSON for programs, or as plain lines with control characters replaced."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Annotated, Any

import typer

from core.errors import Refusal
from core.home import Home
from core.language import Language, LocalizedText

Record = dict[str, Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

# What an agent or a person wrote could hold escape sequences that a terminal would obey.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def ask(operation: str, **arguments: object) -> Record:
    from bot.cli.api import call_operation

    return call_operation(Home.from_environment(), operation, **arguments)


def show(record: Record, as_json: bool, lines: Callable[[Record], Iterable[str]]) -> None:
    if as_json:
        typer.echo(json.dumps(record, ensure_ascii=False, indent=2))
    else:
        for line in lines(record):
            echo(line)


def echo(text: str, *, newline: bool = True) -> None:
    typer.echo(CONTROL_CHARACTERS.sub("\ufffd", text), nl=newline)


def localized(en: str, zh: str) -> str:
    return LocalizedText(en=en, zh=zh).in_language(language())


def language() -> Language:
    return _language(Home.from_environment())


@cache
def _language(home: Home) -> Language:
    from core.config.loader import default_language, load_settings

    try:
        return load_settings(home).lang
    except Refusal:
        # Broken settings must not fail a command that needs none, such as `stop`.
        chosen = os.environ.get("LARKWATCH_LANG")
        return default_language({"LANG": chosen} if chosen else os.environ)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    from rich.cells import cell_len

    cells = [["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def fields(record: Record, *names: str) -> list[str]:
    return table([(name, record[name]) for name in names if record.get(name) not in (None, "", [])])


def local_time(iso: str | None) -> str:
    return iso[:19].replace("T", " ") if iso else ""
