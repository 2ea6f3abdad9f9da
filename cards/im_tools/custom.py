"""Validates card JSON (1.0 or 2.0) that an agent wrote, and makes it safe to send."""

from typing import Any

from cards.kit.actions import RESERVED_KEY, RESERVED_NAME_PREFIX
from cards.kit.components import Json
from cards.kit.limits import ensure_fits
from cards.kit.markdown import break_mentions, without_mentions
from core.errors import Refusal
from core.lenient_json import object_in

_MAX_DEPTH = 50  # of JSON; Feishu's five levels of containers need about half of it
_TEXT_KEYS = ("content", "i18n_content", "i18n")


def custom_card(card: Json) -> Json:
    """A copy that can be updated later, mentions nobody and cannot pass for one of our cards."""
    _check_shape(card)
    _refuse_our_actions(card, depth=0)
    return _for_all_readers(_defused(card, knows_code=card.get("schema") == "2.0"))


def relayed_card(card: Json) -> Json:
    """Like `custom_card`, but keeps its mentions, by which a monitor calls whoever is on duty."""
    _check_shape(card)
    _refuse_our_actions(card, depth=0)
    return _for_all_readers(card)


def _for_all_readers(card: Json) -> Json:
    shared = card | {"config": (card.get("config") or {}) | {"update_multi": True}}
    ensure_fits(shared)
    return shared


def password_inputs(node: object) -> set[str]:
    """The names of a card's password inputs, as they appear in an answer. An unnamed one uses its tag, "input"."""
    if isinstance(node, dict):
        if node.get("tag") == "input" and node.get("input_type") == "password":
            return {str(node.get("name") or "input")}
        node = list(node.values())
    return {name for child in node for name in password_inputs(child)} if isinstance(node, list) else set()


def _check_shape(card: Json) -> None:
    example = '{"schema": "2.0", "body": {"elements": [...]}}'
    content_keys = {"header", "body", "elements", "i18n_elements"}
    if not isinstance(card, dict) or "type" in card or not card.keys() & content_keys:
        raise Refusal(f"The card must be card JSON itself, like {example}, not a template or a wrapper.")
    if not isinstance(card.get("config") or {}, dict):
        raise Refusal("The card's config must be an object.")
    if card.get("schema") == "2.0" and "elements" in card:
        raise Refusal(f"A 2.0 card keeps its elements in its body, like {example}.")
    if card.get("schema") != "2.0" and "body" in card:
        raise Refusal(f'A card with a body must say "schema": "2.0", like {example}.')


def _refuse_our_actions(node: object, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise Refusal("The card is nested too deeply; Feishu allows five levels of containers.")
    if isinstance(node, dict):
        value, name = node.get("value"), node.get("name")
        if RESERVED_KEY in node or RESERVED_KEY in (object_in(value) or {}):
            raise Refusal(f"The key {RESERVED_KEY!r} is reserved for larkwatch's own buttons; use another.")
        if isinstance(name, str) and name.startswith(RESERVED_NAME_PREFIX):
            raise Refusal(f"Names that start with {RESERVED_NAME_PREFIX!r} are reserved; use another.")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _refuse_our_actions(child, depth + 1)


def _defused(node: Any, knows_code: bool) -> Any:
    if isinstance(node, list):
        return [_defused(child, knows_code) for child in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _defused(child, knows_code) for key, child in node.items()}
    if copy.get("tag") in ("markdown", "lark_md"):
        # Only 2.0 markdown is known to leave a tag in code alone.
        defuse = without_mentions if knows_code and copy["tag"] == "markdown" else break_mentions
        for key in _TEXT_KEYS:
            if isinstance(text := copy.get(key), str):
                copy[key] = defuse(text)
            elif isinstance(text, dict):
                copy[key] = {locale: defuse(str(words)) for locale, words in text.items()}
    return copy
