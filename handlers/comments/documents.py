"""Stores the title and the link of each document in whose comments the bot was asked something."""

from pydantic import BaseModel

from core.address import Address
from core.config.settings import Settings
from feishu.comments import Document
from feishu.documents.links import link_to, parse_reference
from feishu.errors import FeishuError
from storage.db.transaction import Transaction
from storage.repositories import facts

KEY = "commented document "
BAD_PARAMETER = (99992402, 1069302)


class DocumentLink(BaseModel, frozen=True):
    title: str = ""
    url: str


def document_at(address: Address) -> Document:
    return Document(address.chat, address.file_type or "docx")


def is_refused_type(document: Document, error: FeishuError) -> bool:
    """Whether a comment API refused the type of document. Their docs omit some types whose comments send events."""
    return document.file_type in ("slides", "bitable") and error.code in BAD_PARAMETER


def default_url(settings: Settings, document: Document) -> str:
    return link_to(settings.open_url, document.token, document.file_type)


async def remember(tx: Transaction, document: Document, source: DocumentLink) -> None:
    await facts.set(tx, KEY + document.token, source)


async def document_link(settings: Settings, document: Document) -> DocumentLink:
    known = await facts.get(KEY + document.token, DocumentLink)
    return known or DocumentLink(url=default_url(settings, document))


async def token_in(link: str) -> str | None:
    """The token of the document that a link names. A wiki page's link has a different token from its events."""
    if not (found := parse_reference(link)):
        return None
    linked = await facts.with_prefix(KEY, DocumentLink, containing=f"/{found.token}")
    return next(iter(linked), found.token)
