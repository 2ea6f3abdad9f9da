"""Shortens, compares and shows the fields of calendar events and to-dos."""

import hashlib
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cards.workspace.change import ChangeLine
from core.caller import Caller
from core.errors import Refusal
from core.language import LocalizedText
from handlers.workspace.client import WorkspaceCallFailed
from handlers.workspace.proposals import TargetState

EXCERPT_LENGTH = 300
NOTHING = LocalizedText(en="(none)", zh="（无）")

FieldTexts = dict[str, str]
"""An event or a to-do by field, in the words that a card shows. A field that is not set is empty."""


def idempotency_key(caller: Caller) -> str:
    """Returns a key that is the same for every try of one call, of a length that the calendar and task APIs accept."""
    return hashlib.sha256((caller.key or uuid.uuid4().hex).encode()).hexdigest()


@contextmanager
def warn_if_maybe_created(lister: str) -> Iterator[None]:
    try:
        yield
    except WorkspaceCallFailed as failure:
        if not failure.error.maybe_applied:
            raise
        raise Refusal(
            f"It may have been created: look with {lister} before trying again. {failure}"
        ) from None


def excerpt(text: str, length: int = EXCERPT_LENGTH) -> str | None:
    if len(text) <= length:
        return text or None
    return f"{text[:length]}… [{len(text) - length} more characters]"


def check_not_an_excerpt(description: str | None, current: str, *, getter: str) -> None:
    """Refuses a description that was copied from a list's shortened text, since saving it would lose the rest."""
    cut = re.compile(r"… \[\d+ more characters\]")
    if cut.search(description or "") and not cut.search(current):
        raise Refusal(
            f"It is cut short, as lists show it, and would replace the whole text: read that with {getter}.",
            argument="description",
        )


def contains_words(text: str, query: str) -> bool:
    folded = text.casefold()
    return all(word in folded for word in query.casefold().split())


def is_none_word(text: str) -> bool:
    """Whether the text asks to clear a field. That takes a word, since an empty argument counts as absent."""
    return text.strip().lower() in ("none", "无", "")


def differences(before: FieldTexts, wanted: FieldTexts) -> FieldTexts:
    if not wanted:
        raise Refusal("Give at least one field to change.")
    if not (changed := {name: text for name, text in wanted.items() if before[name] != text}):
        raise Refusal("It is already so: there is nothing to change.")
    return changed


def field_lines(
    labels: Mapping[str, LocalizedText], facts: FieldTexts, changed: FieldTexts, *, context: int
) -> list[ChangeLine]:
    """Returns a card's lines: each changed field in full, and the first `context` fields to identify the item."""
    return [
        ChangeLine(label=label, before=facts[name] or NOTHING, text=changed[name] or NOTHING)
        if name in changed
        else ChangeLine(label=label, text=excerpt(facts[name]) or NOTHING)
        for place, (name, label) in enumerate(labels.items())
        if name in changed or (place < context and facts[name])
    ]


def compare_fields(now: FieldTexts, shown: FieldTexts, changed: FieldTexts) -> TargetState:
    """Compares the current fields with the card's. Each may be old or new, since a change may have stopped halfway."""
    if all(now[name] == text for name, text in changed.items()):
        return TargetState.DONE
    is_as_shown = all(now[name] in (shown[name], text) for name, text in changed.items())
    return TargetState.AS_SHOWN if is_as_shown else TargetState.CHANGED
