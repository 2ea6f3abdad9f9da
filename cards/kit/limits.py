"""Feishu's size limits for one message, and how we measure against them."""

import json
from collections.abc import Mapping
from typing import Any

from core.errors import Refusal

# Feishu takes 30 KB for a card or post and 150 KB for text. The margin is for the rest of the
# request, and for markup, which can count for more than its length.
MAX_CARD_BYTES = 28_000
MAX_TEXT_BYTES = 140_000
MAX_ELEMENTS = 200
MAX_TABLES = 3

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class CardTooLarge(Refusal):
    """Feishu would refuse this card for its size."""


def wire_size(content: object) -> int:
    """The bytes that `content` takes in a request, where it is JSON inside a JSON string."""
    return len(_encode(_encode(content)).encode(errors="replace"))


def text_size(text: str) -> int:
    """The bytes that `text` adds to the content that holds it."""
    return wire_size(text) - len(r'"\"\""')


def count_elements(node: object) -> int:
    """Counts elements as Feishu does: everything that has a tag, text objects included."""
    if isinstance(node, dict):
        return ("tag" in node) + sum(map(count_elements, node.values()))
    return sum(map(count_elements, node)) if isinstance(node, list) else 0


def ensure_fits(card_json: Mapping[str, Any]) -> None:
    if (size := wire_size(card_json)) > MAX_CARD_BYTES:
        raise CardTooLarge(
            f"The card takes {size:,} bytes and at most {MAX_CARD_BYTES:,} fit; "
            "shorten it, or send the details first as a message or a file."
        )
    if (elements := count_elements(card_json)) > MAX_ELEMENTS:
        raise CardTooLarge(
            f"The card has {elements} elements, counting every label and option, and at most "
            f"{MAX_ELEMENTS} fit; use fewer, or spread them over several cards."
        )
