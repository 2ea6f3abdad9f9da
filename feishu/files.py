"""Builds the forms that upload files to Feishu, and saves downloads to disk."""

import asyncio
import secrets
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

import aiohttp

from core.lenient_json import scrubbed
from feishu.errors import FeishuError
from feishu.transport import Request, Transport

WRITE_BYTES = 1 << 20
MAX_DOWNLOAD_BYTES = 100 << 20  # Feishu's own limit

# Audio and video go as `stream` too: under their own types they could not be sent in a `file` message.
_FILE_TYPES = {
    ".pdf": "pdf",
    ".doc": "doc",
    ".docx": "doc",
    ".xls": "xls",
    ".xlsx": "xls",
    ".ppt": "ppt",
    ".pptx": "ppt",
}


@dataclass(frozen=True)
class Download:
    size: int
    content_type: str
    file_name: str | None
    """The sender's name for it, without any folders."""


def image_form(data: bytes) -> aiohttp.FormData:
    form = aiohttp.FormData({"image_type": "message"})
    form.add_field("image", data, filename="image", content_type="application/octet-stream")
    return form


def file_form(name: str, data: bytes) -> aiohttp.FormData:
    # Quoting would turn a Chinese name into percent signs for whoever receives the file.
    form = aiohttp.FormData(quote_fields=False)
    name = "".join(character if character.isprintable() or character > "\x9f" else "_" for character in name)
    name = scrubbed(name)
    form.add_field("file_type", _FILE_TYPES.get(PurePath(name).suffix.lower(), "stream"))
    form.add_field("file_name", name)
    form.add_field("file", data, filename=name, content_type="application/octet-stream")
    return form


async def save(transport: Transport, request: Request, token: str, destination: Path) -> Download:
    """Downloads a file atomically: `destination` appears whole or not at all."""
    async with transport.stream(request, token) as response:
        draft = _Draft(destination)
        try:
            size, pending = 0, bytearray()
            while chunk := await transport.next_chunk(response):
                size += len(chunk)
                if size > MAX_DOWNLOAD_BYTES:
                    raise FeishuError(
                        f"The file is over {MAX_DOWNLOAD_BYTES >> 20} MB: ask for a link instead."
                    )
                pending += chunk
                if len(pending) >= WRITE_BYTES:
                    await draft.append(pending)
                    pending = bytearray()
            await draft.append(pending)
            await asyncio.to_thread(draft.path.replace, destination)
        except BaseException:
            await asyncio.shield(draft.discard())
            raise
        return Download(size, response.content_type, _file_name(response))


class _Draft:
    """A temporary file beside the destination. It is written in a thread, so the event loop is not blocked."""

    def __init__(self, destination: Path) -> None:
        self.path = destination.with_name(f".{secrets.token_hex(8)}.part")
        self._writing: asyncio.Future[None] | None = None

    async def append(self, data: bytearray) -> None:
        self._writing = asyncio.get_running_loop().run_in_executor(None, self._append, data)
        await asyncio.shield(self._writing)

    async def discard(self) -> None:
        if self._writing:
            # A thread cannot be cancelled, and would create the file again after we removed it.
            await asyncio.wait([self._writing])
            await asyncio.to_thread(self.path.unlink, missing_ok=True)

    def _append(self, data: bytearray) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(data)


def _file_name(response: aiohttp.ClientResponse) -> str | None:
    disposition = response.content_disposition
    if not disposition or not (name := disposition.filename):
        return None
    if name.isascii() and "filename*" not in disposition.parameters:
        name = unquote(name)
    name = scrubbed(name).replace("\\", "/").rpartition("/")[2]
    return name if name.strip(".") else None
