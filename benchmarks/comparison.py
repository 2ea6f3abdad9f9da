"""What keeps a comparison fair: the same people and text for every side, in interleaved rounds."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from sandbox import Feishu, Person

CHATS = 40
TEXT = "The nightly build failed again. 能帮忙看一下是哪个测试吗？"


def people_of(feishu: Feishu, chats: int = CHATS) -> list[Person]:
    return [feishu.person(f"Person {number}") for number in range(chats)]


T = TypeVar("T")

ROUNDS = 5
MAX_ROUNDS = 8
"""More could pass Feishu's limit of 1,000 calls a minute."""


async def in_turn(rounds: int, sides: Sequence[Callable[[], Awaitable[T]]]) -> list[list[T]]:
    """Each side's results. A different side goes first in each round."""
    results: list[list[T]] = [[] for _ in sides]
    for first in range(rounds):
        for step in range(len(sides)):
            side = (first + step) % len(sides)
            results[side].append(await sides[side]())
    return results
