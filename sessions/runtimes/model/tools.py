"""The tools on offer to the model, its file reader among them, and how a call is permitted, run and answered."""

import asyncio
import json
import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from pydantic_ai.messages import BinaryContent, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.tools import ToolDefinition

from core.charsets import ENCODING_NAMES, text_of
from core.errors import Refusal
from core.indirect_calls import direct_call
from core.validation import nearest
from sessions.confinement.files import list_folder, open_file, real_path_within
from sessions.confinement.policy import Confinement
from sessions.runtimes.contract import OurTools, PermissionRequest, ToolUse, TurnHost
from sessions.runtimes.model.history import BYTES_PER_TOKEN, tokens_in
from sessions.runtimes.model.moonshot import is_moonshot, moonshot_schema

logger = logging.getLogger(__name__)

MAX_TOOL_NAME_CHARACTERS = 64


@dataclass(frozen=True)
class Call:
    id: str
    arguments: dict[str, Any]
    host: TurnHost
    tokens: int
    """The most tokens that its result may have. A longer result is clipped."""

    async def require(self, wish: PermissionRequest) -> None:
        if not await self.host.permit(replace(wish, call_id=self.id)):
            raise Refusal("Permission was denied. Do not try another way: say what you could not do.")

    @property
    def shown(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False, indent=2)


@dataclass(frozen=True)
class Output:
    text: str
    images: Sequence[BinaryContent] = ()


@dataclass(frozen=True)
class Tool:
    title: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Call], Awaitable[Output]]
    """Runs the tool, and asks permission itself. Raises `Refusal`, whose text is for the model."""
    is_listed: bool = True
    """Whether requests carry it. If not, it can still be called."""


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._by_name: dict[str, Tool] = {}
        for tool in tools:
            self._by_name[self._free_name(tool.title)] = tool
        listed = {name: one for name, one in self._by_name.items() if one.is_listed}
        self._definitions = [
            ToolDefinition(
                name=name, description=one.description, parameters_json_schema=one.schema, strict=False
            )
            for name, one in listed.items()
        ]
        described = [[name, one.description, one.schema] for name, one in listed.items()]
        self.tokens = tokens_in(json.dumps(described, ensure_ascii=False)) + 25 * len(described)

    def definitions_for(self, model: Model[Any]) -> list[ToolDefinition]:
        return self._for_moonshot if is_moonshot(model) else self._definitions

    @cached_property
    def _for_moonshot(self) -> list[ToolDefinition]:
        return [
            replace(one, parameters_json_schema=moonshot_schema(one.parameters_json_schema))
            for one in self._definitions
        ]

    async def answer(self, asked: ToolCallPart, host: TurnHost, tokens: int) -> Output:
        use_id = uuid4().hex  # some vendors number each reply's calls afresh
        title, succeeded = self._title_of(asked.tool_name), False
        try:
            try:
                name, arguments = direct_call(asked.tool_name, _arguments_of(asked))
                title = self._title_of(name)
            finally:
                host.report(ToolUse(use_id, title, "running"))
            if not (tool := self._by_name.get(name)):
                raise Refusal(
                    f"There is no tool called {title}. The nearest is {nearest(title, self._by_name)}."
                )
            output = await tool.run(Call(use_id, dict(arguments), host, tokens))
            succeeded = True
        except Refusal as refusal:
            output = Output(f"Error: {refusal}")
        except Exception:
            logger.exception("The tool %s failed", title)
            output = Output("Error: the tool failed unexpectedly, and may have done part of its work.")
        host.report(ToolUse(use_id, title, "done" if succeeded else "failed"))
        return output

    def _title_of(self, name: str) -> str:
        return tool.title if (tool := self._by_name.get(name)) else name[:MAX_TOOL_NAME_CHARACTERS]

    def _free_name(self, title: str) -> str:
        name = plain = re.sub(r"[^A-Za-z0-9_-]", "_", title)[:MAX_TOOL_NAME_CHARACTERS]
        number = 1
        while name in self._by_name:
            number += 1
            name = f"{plain[: MAX_TOOL_NAME_CHARACTERS - 5]}_{number}"
        return name


def our_tools(tools: OurTools) -> list[Tool]:
    async def run(name: str, call: Call) -> Output:
        await call.require(PermissionRequest("ours", name, detail=call.shown, subject=name))
        result = await tools.call(name, call.arguments)
        return Output(json.dumps(result, ensure_ascii=False, separators=(",", ":")))

    return [
        *(Tool(one.name, one.description, one.schema, partial(run, one.name)) for one in tools.listed),
        *(Tool(name, "", {}, partial(run, name), is_listed=False) for name in tools.unlisted),
    ]


def _arguments_of(asked: ToolCallPart) -> dict[str, Any]:
    try:
        return asked.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError):
        # Some vendors refuse a history that holds malformed arguments.
        asked.args = {}
        raise Refusal("The arguments were not a valid JSON object. Call the tool again.") from None


MAX_IMAGE_BYTES = 10 * 2**20
MAX_TEXT_BYTES = 32 * 2**20
MAX_PAGE_BYTES = 48_000
PAGE_NOTE_BYTES = 100
IMAGE_SIGNATURES = {b"\x89PNG\r\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}

READ_FILE_DESCRIPTION = (
    "Read a text file, look at an image or list a folder, in the workspace or among the attachments."
)
READ_FILE_SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "Absolute, or relative to the workspace."},
        "offset": {"type": "integer", "description": "Where to go on, as the previous part said."},
    },
    "required": ["path"],
}


def load_image(path: Path) -> BinaryContent | None:
    """Load an image, or None if models cannot take it. Its bytes give its type, since labels are often wrong."""
    with path.open("rb") as file:
        return _image_in(file)


def _image_in(file: BinaryIO) -> BinaryContent | None:
    head = file.read(12)
    kind = next((kind for mark, kind in IMAGE_SIGNATURES.items() if head.startswith(mark)), None)
    if head.startswith(b"RIFF") and head.endswith(b"WEBP"):
        kind = "webp"
    if kind is None or os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
        return None
    return BinaryContent(head + file.read(MAX_IMAGE_BYTES), media_type=f"image/{kind}")


def read_file_tool(confinement: Confinement, received: Path) -> Tool:
    async def run(call: Call) -> Output:
        given, offset = call.arguments.get("path"), str(call.arguments.get("offset") or 0)
        if not isinstance(given, str) or not offset.isdecimal():
            raise Refusal("Give `path` as text, and `offset`, if any, as a whole number.")
        size = max(min(call.tokens * BYTES_PER_TOKEN, MAX_PAGE_BYTES) - PAGE_NOTE_BYTES, PAGE_NOTE_BYTES)
        try:
            path = await asyncio.to_thread(_confined, given, confinement, received)
            await call.require(PermissionRequest("read", f"Read {path.name}", str(path), "read_file", [path]))
            return await asyncio.to_thread(_read, path, int(offset), size)
        except (OSError, ValueError, RuntimeError) as error:
            raise Refusal(f"{given} cannot be read: {getattr(error, 'strerror', None) or error}.") from error

    return Tool("read_file", READ_FILE_DESCRIPTION, READ_FILE_SCHEMA, run)


def _confined(given: str, confinement: Confinement, received: Path) -> Path:
    workspace = confinement.workspace
    if not (real := real_path_within(workspace / given, (workspace, received), confinement)):
        raise Refusal("Only the workspace and this conversation's attachments can be read.")
    return real


def _read(path: Path, offset: int, size: int) -> Output:
    if path.is_dir():
        return Output("\n".join(list_folder(path)) or "The folder is empty.")
    if not path.is_file():
        raise Refusal(f"There is no file at {path}.")
    with open_file(path) as file:
        if image := _image_in(file):
            return Output(f"{path.name} is an image.", [image])
        text = _text_in(file, path.name)
    page = text[offset : offset + size].encode()[:size].decode(errors="ignore")
    if (end := offset + len(page)) >= len(text):
        return Output(page or "There is no text here.")
    return Output(f"{page}\n[Go on with offset={end}, of {len(text)} characters.]")


def _text_in(file: BinaryIO, name: str) -> str:
    if file.seek(0, os.SEEK_END) > MAX_TEXT_BYTES:
        raise Refusal(f"{name} is over {MAX_TEXT_BYTES // 2**20} MB: ask for the part that matters.")
    file.seek(0)
    text = text_of(file.read(MAX_TEXT_BYTES))
    if text is None or "\0" in text[:4096] or text.startswith("%PDF"):
        raise Refusal(f"{name} is neither plain text ({ENCODING_NAMES}) nor an image of at most 10 MB.")
    return text
