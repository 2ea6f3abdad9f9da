"""Orders a queue fairly among several senders."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def round_robin(
    items: Iterable[Item], whose: Callable[[Item], Hashable], *, served: Iterable[Item] = ()
) -> list[Item]:
    """Sorts items into rounds: each sender's first, then each sender's second. A round keeps the given order.

    The items in `served` count as rounds that their senders have already had.
    """
    had = Counter(map(whose, served))

    def round_of(item: Item) -> int:
        had[one := whose(item)] += 1
        return had[one]

    return sorted(items, key=round_of)
