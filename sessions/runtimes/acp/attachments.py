"""Files on their way to an agent and back. Everything here touches the disk, so it blocks."""

import base64
import logging
import mimetypes
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from sessions.confinement.files import open_file, real_path_within
from sessions.confinement.policy import Confinement
from sessions.runtimes.contract import AnswerText, OutputFile, PromptFile

logger = logging.getLogger(__name__)

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Providers refuse 5 MB of base64, and the image would stay in the context and fail every later turn.
MAX_IMAGE_BYTES = 3_700_000

Attachment = (
    schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def file_block(file: PromptFile, *, takes_images: bool) -> dict[str, Any]:
    path = file.path.absolute()
    if (
        takes_images
        and file.mime_type in IMAGE_TYPES
        and path.is_file()
        and path.stat().st_size <= MAX_IMAGE_BYTES
    ):
        try:
            data = base64.b64encode(path.read_bytes()).decode()
        except (
            OSError
        ) as error:  # A follow-up's words must still go, and a working agent may have changed the file.
            logger.warning("An image goes as a link, since it cannot be read: %s", error)
        else:
            return {"type": "image", "mimeType": file.mime_type, "data": data}
    return {"type": "resource_link", "uri": path.as_uri(), "name": path.name, "mimeType": file.mime_type}


def save_output(block: Attachment, *, confinement: Confinement, folder: Path) -> OutputFile | AnswerText:
    """Save part of an answer in the session's folder. A link to anything but a file of its own stays a link."""
    if isinstance(block, schema.ResourceContentBlock):
        if source := _file_within(confinement, block.uri):
            with open_file(source) as original, (path := _new_path(folder, source.name)).open("wb") as copy:
                shutil.copyfileobj(original, copy)
            return OutputFile(path)
        return AnswerText(f"[{block.name}]({block.uri})")
    if isinstance(block, schema.EmbeddedResourceContentBlock):
        resource = block.resource
        is_text = isinstance(resource, schema.TextResourceContents)
        data = resource.text.encode(errors="replace") if is_text else base64.b64decode(resource.blob)
        name = _name_in(resource.uri) or _name_for("file", resource.mime_type)
    else:
        data, name = base64.b64decode(block.data), _name_for(block.type, block.mime_type)
    path = _new_path(folder, name)
    path.write_bytes(data)
    return OutputFile(path)


def _file_within(confinement: Confinement, uri: str) -> Path | None:
    """The workspace file that a `file:` URI names, or None. Hidden files are left out, since they hold keys."""
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return None
    root = confinement.workspace.resolve()
    path = real_path_within(Path(unquote(parts.path)), [confinement.workspace], confinement)
    if not (path and path.is_relative_to(root) and path.is_file()):
        return None
    return None if any(part.startswith(".") for part in path.relative_to(root).parts) else path


def _name_in(uri: str) -> str:
    return Path(unquote(urlsplit(uri).path)).name.lstrip(".")[-80:]


def _name_for(stem: str, mime_type: str | None) -> str:
    return stem + (mimetypes.guess_extension(mime_type or "") or ".bin")


def _new_path(folder: Path, name: str) -> Path:
    return Path(tempfile.mkdtemp(prefix="produced-", dir=folder)) / name
