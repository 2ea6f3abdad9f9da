"""`call_tool`, through which a hosted agent calls a tool that is not in its list.

It has no code of its own. Whatever receives a call first turns it into the direct call that it stands for, so rights,
permissions and logs never see a difference.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from core.errors import Refusal
from core.lenient_json import object_in

CALL_TOOL = "call_tool"
CALL_TOOL_DESCRIPTION = "Call a larkwatch tool that is not in your list. Get its arguments from find_tools."
CALL_TOOL_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "tool": {"type": "string", "description": "Its name."},
        "arguments": {"type": "object", "additionalProperties": True, "required": []},
    },
    "required": ["tool"],
}
SERVER_PREFIX = re.compile(r"\b(?:mcp[_.]+)?larkwatch(?:_session)?[_.]+", re.ASCII)
"""What coding agents put before our tools' names, and so what their models take for part of a name."""


def direct_call(name: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """The tool and the arguments that a call stands for. Raises `Refusal` for a `call_tool` that says neither."""
    while name == CALL_TOOL:
        beside = dict(arguments)
        tool, inner = beside.pop("tool", None), beside.pop("arguments", None) or {}
        if not (isinstance(tool, str) and (name := plain_name(tool))):
            raise Refusal("`tool` is required: the name of a tool, as find_tools gives it.")
        if not isinstance(inner, dict) and (inner := object_in(inner)) is None:
            raise Refusal("`arguments` must be a JSON object of that tool's arguments.")
        arguments = beside | inner  # Some models put a tool's arguments beside its name.
    return name, arguments


def direct_call_in(name: object, arguments: object) -> tuple[object, object]:
    """As `direct_call`, for whoever only looks at a call: one that is malformed is left as it is."""
    if name == CALL_TOOL and isinstance(arguments, dict):
        with suppress(Refusal):
            return direct_call(CALL_TOOL, arguments)
    return name, arguments


def plain_name(typed: str) -> str:
    return SERVER_PREFIX.sub("", normalize("NFKC", typed).strip())
