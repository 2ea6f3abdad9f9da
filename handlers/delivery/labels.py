"""Adds a line above a stored message, to tell its readers why it arrives now."""

from typing import Any

from cards.kit.components import Json, Note
from cards.kit.limits import CardTooLarge, ensure_fits
from core.language import Language, LocalizedText
from handlers.delivery.connection_sender import ADAPTERS
from storage.models import Delivery

LATE_PART = LocalizedText(
    en="(Part {number} of {count} of an earlier message)",
    zh="（此前一条消息的第 {number} 部分，共 {count} 部分）",
)


def as_late_part(part: Delivery, language: Language) -> dict[str, Any]:
    """A part's content with its number added, for sending it after the others. An answer's own card has one already."""
    content, label = part.content, LATE_PART.format(number=part.part_number, count=part.part_count)
    if content.get("labelled") or content.get("progress", {}).get("posted"):
        return content
    line, changed = label.in_language(language), {}
    match content:
        case {"msg_type": "text", "content": {"text": text}}:
            changed = {"content": {"text": f"{line}\n{text}"}}
        case {"msg_type": "post", "content": post}:
            changed = {"content": post_with_label(line, post)}
        case {"msg_type": "interactive", "content": card, "plain": dict(plain)}:
            changed = {"content": card_with_label(label, card), "plain": post_with_label(line, plain)}
        case {"service": service, "body": body} if service:
            changed = {"body": ADAPTERS[service].with_label(body, line)}
    return content | changed | {"labelled": True}


def card_with_label(label: LocalizedText, card: Json) -> Json:
    """The card with the label at its top, or unchanged if that would make it too large."""
    labelled = card | {
        "body": card["body"] | {"elements": [Note(label).to_json(), *card["body"]["elements"]]}
    }
    try:
        ensure_fits(labelled)
    except CardTooLarge:
        return card
    return labelled


def post_with_label(line: str, post: Json) -> Json:
    row = [{"tag": "text", "text": line}]
    return {locale: body | {"content": [row, *body["content"]]} for locale, body in post.items()}
