"""Writes the reference pages from the code itself."""

import json
from pathlib import Path

from bot.wiring import operations
from core.operation import input_schema
from tests.docs import commands

DOCS = Path(__file__).parents[2] / "docs"
OPENING = """\
# Tools

This page is generated from the code. Agents call the tools over MCP, and any operation can be called as
`POST /api/<name>` with a [bearer token](guarantees.md#who-may-call-what) and its arguments as JSON.
A hosted session lists a few of the tools, and [finds the rest](hosted-agents.md#tools) with `find_tools`.

A result is one JSON object, in which a field that does not apply is null or left out. A failure is one sentence with
the cause and the fix. Times are ISO 8601 with an offset. Arguments are taken as models send them: null or `""` for an
absent one, `"5"` for 5, a number for an id, and a JSON string for an object or a list. **Bold** ones are required.
"""


def tools_page():
    tools = [operation for operation in operations().values() if operation.is_tool]
    others = [operation for operation in operations().values() if not operation.is_tool]
    sections = ["## For agents", *map(_section, tools), "## For the operator", *map(_section, others)]
    return "\n".join([OPENING, "\n\n".join(sections), ""])


def _section(operation):
    rows = list(_rows(input_schema(operation.arguments)))
    table = ["| Argument | Type | Meaning |", "|---|---|---|", *rows, ""] if rows else []
    names = (field.serialization_alias or name for name, field in operation.result.model_fields.items())
    returns = f"Returns {', '.join(f'`{name}`' for name in names)}."
    return "\n".join([f"### `{operation.name}`", "", operation.description, "", *table, returns])


def _rows(schema, prefix=""):
    for name, field in schema.get("properties", {}).items():
        label = f"`{prefix}{name}`"
        meaning = " ".join(field.get("description", "").split())
        if "default" in field:
            meaning = f"{meaning} Default: `{json.dumps(field['default'])}`.".strip()
        label = f"**{label}**" if name in schema.get("required", ()) else label
        yield f"| {label} | {_type(field)} | {meaning} |"
        yield from _rows(field, f"{prefix}{name}.")
        for item in field.get("items", {}).get("anyOf", [field.get("items", {})]):
            yield from _rows(item, f"{prefix}{name}[].")


def _type(field):
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "anyOf" in field:
        return " or ".join(dict.fromkeys(map(_type, field["anyOf"])))
    return "list" if field.get("type") == "array" else field.get("type", "any")


PAGES = {DOCS / "tools.md": tools_page, DOCS / "commands.md": commands.page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
