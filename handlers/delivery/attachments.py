"""Takes a copy of a file that is to be sent, so that it can go out later whatever happens to the original."""

import os
import shutil
from pathlib import Path

from core.errors import Refusal
from core.home import Home
from handlers.base.content import Attachment
from sessions.confinement.files import open_file

MAX_IMAGE_BYTES = 10 * 2**20
MAX_FILE_BYTES = 30 * 2**20
IMAGE_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


def spool(home: Home, uid: str, path: Path, file_name: str | None) -> Attachment:
    """Copies a file to the spool folder. `path` is the real path that was checked. It blocks: run it in a thread."""
    try:
        home.spool.mkdir(exist_ok=True)
        if path.is_dir():
            raise Refusal("`file_path` is not a file: to send a folder, pack it into an archive.")
        with open_file(path) as source:
            _check_size(os.fstat(source.fileno()))
            start = source.read(12)
            source.seek(0)
            with (home.spool / uid).open("wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy.fileno())
                size = copy.tell()
    except (OSError, ValueError, RuntimeError) as error:
        (home.spool / uid).unlink(missing_ok=True)
        raise Refusal(
            f"`file_path` cannot be read: {getattr(error, 'strerror', None) or str(error).rstrip('.')}."
        ) from error
    return attachment_of(file_name or path.name, start, size)


def attachment_of(name: str, start: bytes, size: int) -> Attachment:
    is_image = start.startswith(IMAGE_SIGNATURES) or (start[:4], start[8:12]) == (b"RIFF", b"WEBP")
    return Attachment(msg_type="image" if is_image and size <= MAX_IMAGE_BYTES else "file", name=name)


def _check_size(facts: os.stat_result) -> None:
    if facts.st_size == 0:
        raise Refusal("`file_path` is empty, and Feishu takes no empty file.")
    if facts.st_size > MAX_FILE_BYTES:
        raise Refusal(
            f"`file_path` has {facts.st_size / 2**20:.1f} MB, and Feishu takes 30 MB: compress it or send a link."
        )
