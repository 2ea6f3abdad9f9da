"""lark-oapi's typed requests and responses, for one API at a time and on our own connection.

Importing any part of the SDK by name imports all of it, which takes seconds and over 150 MB. Its generated models
need little but each other, so they are loaded here as private modules, and `lark_oapi` itself is never imported.
"""

import asyncio
import builtins
import importlib.util
import json
import re
import threading
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from core.lenient_json import JsonObject
from feishu.client import path_segment
from feishu.errors import FeishuError
from feishu.transport import Request

Models = Any
"""One API's classes, such as `CreateTaskRequest`. The SDK ships no type information."""

_SDK = "lark_oapi"
# The models take only enums from the core package, whose `__init__` imports a cipher and two HTTP clients.
_STAND_INS = {f"{_SDK}.core": f"{_SDK}.core.enum"}

_modules: dict[str, ModuleType] = {}
_apis: dict[str, ModuleType] = {}
_loading = threading.Lock()


async def load(api: str) -> Models:
    """The models of an API such as `task.v2`."""
    return _apis.get(api) or await asyncio.to_thread(_load, api)


def _folder() -> Path:
    package = importlib.util.find_spec(_SDK)
    assert package and package.origin, "lark-oapi is a dependency"
    return Path(package.origin).parent


def request_of(typed: Any) -> Request:
    """Converts a request from one of the SDK's builders to our `Request`."""
    path = re.sub(r":(\w+)", lambda slot: path_segment(str(typed.paths[slot[1]])), typed.uri)
    query = {name: value.lower() if value in ("True", "False") else value for name, value in typed.queries}
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(typed).__name__.removesuffix("Request")).lower()
    body = None if typed.body is None else json.loads(json.dumps(typed.body, default=_set_fields))
    return Request(name, typed.http_method.name, path, query, body)


def data_of(typed: Any, answer: JsonObject) -> Any:
    """The `data` of the answer to a typed request, as the SDK's model of it."""
    models = _modules[type(typed).__module__.rpartition(".")[0]]
    response = getattr(models, type(typed).__name__.removesuffix("Request") + "Response")
    try:
        return getattr(response({"data": answer.get("data") or {}}), "data", None)
    except _module(f"{_SDK}.core.exception").UnmarshalException as error:
        raise FeishuError(
            f"Feishu's answer was not of the documented form ({error}).", maybe_applied=True
        ) from None


def _set_fields(model: object) -> JsonObject:
    return {name: value for name, value in vars(model).items() if value is not None}


def _load(api: str) -> ModuleType:
    with _loading:
        _apis[api] = _module(f"{_SDK}.api.{api}.model")
    return _apis[api]


def _module(name: str) -> ModuleType:
    """Runs one file of the SDK, without the packages above it."""
    name = _STAND_INS.get(name, name)
    if name not in _modules:
        path = _source_of(name)
        module = _modules[name] = ModuleType(name)
        module.__package__ = name if path.stem == "__init__" else name.rpartition(".")[0]
        vars(module)["__builtins__"] = _BUILTINS
        try:
            SourceFileLoader(name, str(path)).exec_module(module)
        except BaseException:
            del _modules[name]
            raise
    return _modules[name]


def _source_of(name: str) -> Path:
    path = _folder().joinpath(*name.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _import(
    name: str, scope: Any = None, local: Any = None, wanted: Sequence[str] = (), level: int = 0
) -> ModuleType:
    """The `__import__` of the privately loaded SDK modules. It loads their SDK imports privately too."""
    if level:
        return _module(importlib.util.resolve_name("." * level + name, scope["__package__"]))
    return _module(name) if name.startswith(f"{_SDK}.") else __import__(name, scope, local, wanted)


_BUILTINS = vars(builtins) | {"__import__": _import}
