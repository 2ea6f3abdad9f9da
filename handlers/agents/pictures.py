"""Uploads the local pictures in an agent's markdown, under the limits of a sent file. No URL is ever fetched."""

import asyncio
import logging
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from cards.kit.prose import local_pictures, may_have_pictures
from core.caller import Caller
from core.errors import Refusal
from feishu.errors import FeishuError
from handlers.access.authority import sendable_file
from handlers.base.deferral import fetch_with_timeout
from handlers.base.services import Services
from handlers.delivery.attachments import spool
from storage.repositories.outbox import new_delivery_id

log = logging.getLogger(__name__)

MAX_PICTURES = 10
UPLOAD_SECONDS = 15
"""How long a text waits for all its pictures."""


@dataclass
class Pictures:
    keys: dict[str, str] = field(default_factory=dict)
    """The image key of each uploaded picture, by its target in the markdown."""
    files: list[str] = field(default_factory=list)
    """Our copies of the pictures that must follow the text as messages of their own."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why each of the others is not shown."""


async def collect_pictures(services: Services, caller: Caller, markdown: str, *, in_card: bool) -> Pictures:
    """Copies the pictures that the caller may send, and uploads them if they can be shown `in_card`."""
    pictures, until = Pictures(), services.clock.after(UPLOAD_SECONDS)
    targets = await asyncio.to_thread(local_pictures, markdown) if may_have_pictures(markdown) else []
    for target in targets[:MAX_PICTURES]:
        try:
            copy = await asyncio.to_thread(_copy, services, caller, target)
        except Refusal as refusal:
            pictures.refused[target] = str(refusal).replace("`file_path`", "It")
            continue
        seconds = (until - services.clock.now()).total_seconds()
        if in_card and seconds > 0 and (key := await _upload(services, copy, seconds)):
            pictures.keys[target] = key
        else:
            pictures.files.append(str(copy))
    pictures.refused |= dict.fromkeys(
        targets[MAX_PICTURES:], f"A text shows {MAX_PICTURES} pictures at most."
    )
    return pictures


def _copy(services: Services, caller: Caller, target: str) -> Path:
    given = unquote(target.removeprefix("file://").removeprefix("sandbox:"))
    if caller.workspace and not (caller.scope or given.startswith("~")):
        given = str(caller.workspace / given)
    path = sendable_file(services, caller, given)
    name = f"{new_delivery_id()}-{path.name[-50:]}"
    copy = services.home.spool / name
    if spool(services.home, name, path, None).msg_type != "image":
        copy.unlink()
        raise Refusal("It is not a PNG, JPEG, GIF or WebP picture of up to 10 MB.")
    return copy


async def _upload(services: Services, copy: Path, seconds: float) -> str | None:
    data = await asyncio.to_thread(copy.read_bytes)
    try:
        key = await fetch_with_timeout(services.clock, seconds, services.feishu.upload_image(data))
    except FeishuError as error:
        log.warning("A picture goes as a message of its own: %s", error)
        return None
    await asyncio.to_thread(copy.unlink)
    return key
