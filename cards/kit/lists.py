"""What cards that list things share: rows and pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, Component, Json
from core.language import LocalizedText

_PAGE = LocalizedText(en="page {number} of {pages}", zh="第 {number}/{pages} 页")
_PREVIOUS = LocalizedText(en="Previous", zh="上一页")
_NEXT = LocalizedText(en="Next", zh="下一页")


class Paging(BaseModel, frozen=True):
    total: int
    size: int
    page: int

    @classmethod
    def nearest(cls, page: int, *, total: int, size: int) -> "Paging":
        """The existing page nearest to `page`, which may have become empty since its button was drawn."""
        return cls(total=total, size=size, page=max(0, min(page, (total - 1) // size)))

    @property
    def offset(self) -> int:
        return self.page * self.size

    @property
    def pages(self) -> int:
        return -(-self.total // self.size)

    def position(self) -> list[LocalizedText]:
        return [_PAGE.format(number=self.page + 1, pages=self.pages)] if self.pages > 1 else []

    def buttons(self, turn_to: Callable[[int], Action]) -> list[Button]:
        neighbours = ((_PREVIOUS, self.page - 1), (_NEXT, self.page + 1))
        return [Button(label, turn_to(page)) for label, page in neighbours if 0 <= page < self.pages]


@dataclass(frozen=True)
class Row:
    """Lines set close together, with small buttons at their side."""

    lines: Sequence[Component | None]
    buttons: Sequence[Button] = ()

    def to_json(self) -> Json:
        lines = [line.to_json() for line in self.lines if line]
        columns = [_column(lines, "2px") | {"width": "weighted", "weight": 1}]
        if buttons := [button.to_json() | {"size": "small", "width": "fill"} for button in self.buttons]:
            columns.append(_column(buttons, "4px") | {"width": "76px"})
        return {"tag": "column_set", "horizontal_spacing": "medium", "columns": columns}


def _column(elements: list[Json], spacing: str) -> Json:
    return {"tag": "column", "vertical_align": "center", "vertical_spacing": spacing, "elements": elements}
