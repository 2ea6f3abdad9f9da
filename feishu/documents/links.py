"""Parses a pasted link or token into a document's token, and builds a link from a token."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_TYPES = {
    "docx": "docx", "wiki": "wiki", "docs": "doc", "doc": "doc", "sheets": "sheet", "base": "bitable",
    "file": "file", "slides": "slides", "mindnotes": "mindnote", "folder": "folder",
}  # fmt: skip
_TOKEN = r"[A-Za-z0-9_-]{1,64}"
_IN_A_LINK = re.compile(rf"/({'|'.join(_TYPES)})/(?!(?:space|settings)/)({_TOKEN})(?![\w-])", re.ASCII)
_SITES = {"open.feishu.cn": "https://www.feishu.cn", "open.larksuite.com": "https://www.larksuite.com"}


@dataclass(frozen=True)
class Reference:
    token: str
    file_type: str | None = None
    """The document's type, known only from a link. A `wiki` page points to a document that has another token."""


def parse_reference(given: str) -> Reference | None:
    """Parses a token or a link. Only the token and the type are taken from a link: its host is never called."""
    if re.fullmatch(_TOKEN, bare := given.strip().strip("<>\"'`")):
        return Reference(bare)
    found = _IN_A_LINK.search(given)
    return Reference(found[2], _TYPES[found[1]]) if found else None


def link_to(open_url: str, token: str, file_type: str = "docx") -> str:
    """A document's URL. The API does not give the tenant's host, but Feishu's or Lark's main site redirects there."""
    folder = next((folder for folder, kind in _TYPES.items() if kind == file_type), file_type)
    return f"{_SITES.get(urlsplit(open_url).netloc, open_url)}/{folder}/{token}"
