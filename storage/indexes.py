"""A partial index: it covers only some rows, so writing the other rows costs nothing extra."""

from collections.abc import Sequence
from typing import Any

from tortoise.indexes import Index


class IndexWhere(Index):
    """A partial index, used only by a query that repeats `where`. Tortoise's `PartialIndex` supports only equality."""

    def __init__(self, *, fields: Sequence[str], name: str, where: str) -> None:
        super().__init__(fields=list(fields), name=name)
        self.where = where
        self.extra = f" WHERE {where}"

    def deconstruct(self) -> tuple[str, list[Any], dict[str, Any]]:
        path, arguments, options = super().deconstruct()
        return path, arguments, options | {"where": self.where}
