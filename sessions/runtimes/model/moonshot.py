"""Rewrites a tool's schema for Moonshot, whose validator refuses the whole request for one schema that it dislikes.

Our own schemas pass as they are. Those of an expert's MCP servers may be any JSON Schema.
"""

import json
import re
from typing import Any

from pydantic_ai.models import Model

from core.operation import Schema

RESERVED_NAMES = frozenset({"$defs", "$ref", "anyOf", "required", "additionalProperties"})
_NOTES = ("description", "title", "$defs")


def is_moonshot(model: Model[Any]) -> bool:
    """Whether the model is Moonshot's. The name counts too, since gateways pass the schemas on."""
    return bool(re.search("kimi|moonshot", f"{model.system} {model.model_name}", re.IGNORECASE))


def moonshot_schema(given: object) -> Schema:
    """A schema that Moonshot takes, for the same arguments. It may allow more than the given one."""
    schema = dict(given) if isinstance(given, dict) else {}
    if "properties" in schema:
        schema.pop("anyOf", None)
    if isinstance(choices := schema.get("anyOf"), list):
        shared = {key: schema.pop(key) for key in list(schema) if key not in (*_NOTES, "anyOf")}
        schema["anyOf"] = [moonshot_schema(shared | one) for one in choices if isinstance(one, dict)]
    elif "$ref" in schema:
        schema = {key: value for key, value in schema.items() if key in (*_NOTES, "$ref")}
    for key in ("properties", "$defs"):
        if isinstance(inner := schema.get(key), dict):
            schema[key] = {name: moonshot_schema(one) for name, one in inner.items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict | list):
            schema[key] = moonshot_schema(schema[key])
    return _object_schema(schema) if schema.get("type") == "object" else schema


def _object_schema(schema: Schema) -> Schema:
    """Lists what is required, and moves each property with a reserved name into the description."""
    properties, required = schema.get("properties") or {}, schema.get("required")
    required = required if isinstance(required, list) else []
    for name in sorted(RESERVED_NAMES.intersection(properties)):
        described = json.dumps(properties.pop(name), ensure_ascii=False)
        note = f"It also {'needs' if name in required else 'takes'} the property `{name}`: {described}"
        schema |= {"description": f"{schema.get('description', '')} {note}".strip()}
        schema["additionalProperties"] = True
    return schema | {"properties": properties, "required": [name for name in required if name in properties]}
