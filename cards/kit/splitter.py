"""Cuts long text into pieces that fit, at the most natural boundary."""

from bisect import bisect_right
from collections.abc import Callable, Iterator

from cards.kit.blocks import Block, blocks
from cards.kit.limits import text_size
from cards.kit.markdown import max_safe_size

Size = Callable[[str], int]
"""A function that measures a text, in the unit of `room`. By default that is its bytes in a request to Feishu."""

_BOUNDARIES = ("\n\n", "\n", "。", ". ", "；", "，", " ")


def split_text(text: str, room: int, *, size: Size = text_size) -> list[str]:
    """Splits text into pieces whose size is at most `room`. Joined, they give `text` back."""
    return list(_cut(text, room, room, size))


def split_markdown(markdown: str, room: int, *, size: Size = max_safe_size) -> list[str]:
    """Splits markdown into pieces that each render alone, and whose size is at most `room` once made safe.

    A block stays whole if it can. One that is cut has its fence or its table header reopened.
    """
    pieces: list[list[str]] = [[]]
    left = room
    for block in blocks(markdown):
        for number, chunk in enumerate(_chunks(block, left, room, size)):
            taken = size(chunk)
            if number or taken > left:
                pieces.append([])
                left = room
            pieces[-1].append(chunk)
            left -= taken
    return [text for piece in pieces if (text := "".join(piece).lstrip("\n").rstrip())]


def _chunks(block: Block, left: int, room: int, size: Size) -> Iterator[str]:
    if size(block.source) <= room:
        yield block.source
        return
    if left < room // 2:
        left = room
    frame = size(f"{block.head}\n{block.closer}")
    if frame > room // 4 or not block.body:  # too wide to repeat
        yield from _cut(block.source, left, room, size)
        return
    for chunk in _cut(block.body, left - frame, room - frame, size):
        yield block.head + chunk.removesuffix("\n") + "\n" + block.closer


def _cut(text: str, first_room: int, room: int, size: Size) -> Iterator[str]:
    at, allowed = 0, first_room
    while at < len(text):
        window = text[at : at + allowed]  # a character takes a byte at least
        length = _fitting_length(window, allowed, size)
        if at + length < len(text):
            length = _last_boundary(window[:length])
        yield window[:length]
        at, allowed = at + length, room


def _fitting_length(text: str, room: int, size: Size) -> int:
    if size(text) <= room:
        return len(text)
    return max(1, bisect_right(range(1, len(text)), room, key=lambda length: size(text[:length])))


def _last_boundary(text: str) -> int:
    for boundary in _BOUNDARIES:
        # Only in the later part, or one early boundary would make a message of a few words.
        if (at := text.rfind(boundary, len(text) // 3)) >= 0:
            return at + len(boundary)
    return len(text)
