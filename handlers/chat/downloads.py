"""Saves a message's image or file under a name that is safe to use."""

import asyncio
import mimetypes
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from core.errors import Refusal
from core.untrusted_text import escape, inline
from feishu.client import FeishuClient
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError


@dataclass(frozen=True)
class SavedFile:
    path: Path
    size: int
    content_type: str


async def save_attachment(
    feishu: FeishuClient, message_id: str, key: str, kind: str, folder: Path
) -> SavedFile:
    """Downloads an attachment into `folder`. Raises `FeishuError` for a temporary failure, `Refusal` for any other."""
    draft = folder / f".{secrets.token_hex(8)}"
    try:
        await asyncio.to_thread(folder.mkdir, parents=True, exist_ok=True)
        download = await feishu.download(message_id, key, kind, draft)
        name = download.file_name or kind + (mimetypes.guess_extension(download.content_type) or "")
        path = await asyncio.to_thread(_move, draft, folder / _file_name(key) / _file_name(name))
    except FeishuError as error:
        if is_temporary(error):
            raise
        raise Refusal(str(error)) from error
    except OSError as error:
        raise Refusal(f"It cannot be saved in {folder}: {error.strerror}.") from error
    return SavedFile(path, download.size, download.content_type)


def _move(draft: Path, path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    return draft.replace(path)


def _file_name(name: str) -> str:
    """Makes a name that a sender chose safe: it cannot leave its folder or exceed the file system's length limit."""
    if escape(name) != name:  # An agent is told the path.
        name = inline(name)
    safe = re.sub(r'[\x00-\x1f\x85\u2028\u2029/\\:*?"<>|]', "_", name).strip(". ") or "file"
    return safe.encode()[-200:].decode(errors="ignore")
