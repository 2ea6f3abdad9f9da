"""Validates a job's script, and the state and events that it returns."""

import ast
import json
import textwrap
import warnings
from typing import Annotated, Any

from pydantic import BaseModel, Field, JsonValue, StringConstraints, field_validator

from core.errors import Refusal

MAX_SCRIPT_CHARACTERS = 20_000
MAX_STATE_CHARACTERS = 64_000
MAX_PAYLOAD_CHARACTERS = 16_000
MAX_EVENTS = 10
SIGNATURE = "def run(event, state, emit)"


class ScriptEvent(BaseModel, frozen=True):
    name: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    payload: JsonValue

    @field_validator("payload")
    @classmethod
    def _is_small(cls, payload: JsonValue) -> JsonValue:
        _check_size(payload, MAX_PAYLOAD_CHARACTERS)
        return payload


class ScriptOutput(BaseModel, frozen=True):
    state: dict[str, JsonValue] = Field(default_factory=dict)
    events: list[ScriptEvent] = Field(default_factory=list, max_length=MAX_EVENTS)
    error: str | None = None

    @field_validator("state")
    @classmethod
    def _is_small(cls, state: dict[str, JsonValue]) -> dict[str, JsonValue]:
        _check_size(state, MAX_STATE_CHARACTERS)
        return state


def validate_script(given: str) -> str:
    """Returns the script as it will be shown and run, without running it. Raises `Refusal` if it could not work."""
    # Python ends a line at a lone \r too, so the card must.
    script = given.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").lstrip("\n")
    if script.startswith((" ", "\t")):
        script = textwrap.dedent(script)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script)
    except SyntaxError as error:
        where = f" on line {error.lineno}" if error.lineno else ""
        raise Refusal(f"`script` is not valid Python: {error.msg}{where}. Give the bare source.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Refusal(f"`script` cannot be read as Python ({type(error).__name__}): simplify it.") from None
    if not any(map(_is_entry, tree.body)):
        raise Refusal(f"`script` must define `{SIGNATURE}` at its top level.")
    return script


def _is_entry(node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or node.name != "run":
        return False
    return bool(node.args.vararg) or len(node.args.posonlyargs + node.args.args) >= 3


def _check_size(value: Any, most: int) -> None:
    if (size := len(json.dumps(value, ensure_ascii=False))) > most:
        raise ValueError(f"it takes {size:,} characters as JSON, and at most {most:,} fit")
