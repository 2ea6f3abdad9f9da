"""An operation is one thing that can be asked of the bot. MCP, the API and the command line share it."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic_core import ErrorDetails

from core.caller import Caller, Role
from core.errors import Forbidden, Refusal
from core.validation import cause_of, nearest, path_of

Context = TypeVar("Context")
Value = TypeVar("Value")

OWNER_ONLY = frozenset({Role.OPERATOR})
OWNER_AND_ATTACHED_AGENTS = frozenset({Role.OPERATOR, Role.AGENT})
ALL_ROLES = frozenset(Role)


def _decoded(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is text, but not valid JSON ({error})") from None


Structured = Annotated[Value, BeforeValidator(_decoded)]
"""An object or a list, which models often send as a JSON string."""


class Arguments(BaseModel):
    """Accepts what models really send: null for an absent argument, "5" for 5, and a number for an id."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,  # Building every model at import would add a tenth of a second to each start.
    )

    @model_validator(mode="before")
    @classmethod
    def _without_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # Some models fill every optional argument, with "" where they have nothing to say.
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {k: v for k, v in given.items() if v is not None and not (v == "" and k in optional)}


class Result(BaseModel):
    """A field that defaults to None is left out while it is None. One without a default is always there."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)

    @model_serializer(mode="wrap")
    def _without_what_does_not_apply(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        return {
            name: value
            for name, value in serialize(self).items()
            if value is not None or fields[name].is_required()
        }

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


@dataclass(frozen=True)
class Operation(Generic[Context]):
    name: str
    description: str
    arguments: type[Arguments]
    result: type[Result]
    function: Callable[[Context, Caller, Any], Awaitable[Result]]
    roles: frozenset[Role] = OWNER_ONLY
    is_tool: bool = False
    read_only: bool = False

    @classmethod
    def of(
        cls,
        function: Callable[[Context, Caller, Any], Awaitable[Result]],
        *,
        roles: frozenset[Role] = OWNER_ONLY,
        is_tool: bool = False,
        read_only: bool = False,
    ) -> "Operation[Context]":
        """Declare an operation by its function's name, docstring and annotations."""
        *_, arguments, result = get_type_hints(function).values()
        description = " ".join((inspect.getdoc(function) or "").split())
        return cls(function.__name__, description, arguments, result, function, roles, is_tool, read_only)

    @classmethod
    def tool(
        cls, function: Callable[[Context, Caller, Any], Awaitable[Result]], *, read_only: bool = False
    ) -> "Operation[Context]":
        return cls.of(function, roles=ALL_ROLES, is_tool=True, read_only=read_only)

    async def call(self, context: Context, caller: Caller, given: Mapping[str, Any]) -> Result:
        if caller.role not in self.roles:
            fix = "a hosted session cannot use it" if caller.scope else "call it with the operator's token"
            raise Forbidden(f"{self.name} is not open to this caller: {fix}.")
        try:
            arguments = self.arguments.model_validate(dict(given))
        except ValidationError as error:
            raise Refusal(" ".join(self._explain(problem) for problem in error.errors()[:5])) from None
        return await self.function(context, caller, arguments)

    def _explain(self, problem: ErrorDetails) -> str:
        path = path_of(problem)
        if not path:
            return f"{cause_of(problem)}."
        if problem["type"] == "missing":
            return f"`{path}` is required."
        if problem["type"] != "extra_forbidden":
            return f"`{path}` is not valid: {cause_of(problem)}."
        known = self.arguments.model_fields
        hint = f": the nearest is `{nearest(path, known)}`" if known and len(problem["loc"]) == 1 else ""
        return f"`{path}` is not an argument of {self.name}{hint}."


Schema = dict[str, Any]
ANY_ITEM: Schema = {"anyOf": [{"type": kind} for kind in ("object", "string", "number", "boolean")]}
"""The schema for a list's items of any type, since some model providers refuse a list whose items have no type."""


def input_schema(arguments: type[BaseModel]) -> Schema:
    schema = arguments.model_json_schema()
    plain = _plain(schema, schema.pop("$defs", {}))
    plain.pop("description", None)
    return plain


def _plain(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rsplit("/", 1)[1]] | schema
    if choices := schema.pop("anyOf", None):
        kept = [_plain(choice, definitions) for choice in choices if choice != {"type": "null"}]
        schema = (kept[0] if len(kept) == 1 else {"anyOf": kept}) | schema
    schema.pop("title", None)
    if schema.get("default") in (None, []):
        schema.pop("default", None)
    if "items" in schema:
        schema["items"] = _plain(schema["items"] or ANY_ITEM, definitions)
    if "properties" in schema:
        schema["properties"] = {name: _plain(one, definitions) for name, one in schema["properties"].items()}
    if schema.get("type") == "object":
        schema.setdefault("required", [])  # Moonshot is reported to refuse an object without it.
    return schema
