"""Lists that grow without end are paged by id, so that the last page is as quick as the first."""

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from pydantic import Field

from core.operation import Arguments

Row = TypeVar("Row")
RowId = Annotated[str, Field(pattern=r"^[0-9]{1,17}$")]
PAGE_SIZE = 50
ABOVE_EVERY_ID = 2**62


class Paged(Arguments):
    cursor: RowId | None = None
    """The `next_cursor` of the previous page."""

    @property
    def before(self) -> int:
        return int(self.cursor or ABOVE_EVERY_ID)


def page_of(
    found: Sequence[Row], cursor_of: Callable[[Row], object], size: int = PAGE_SIZE
) -> tuple[Sequence[Row], str | None]:
    """Takes up to `size + 1` rows, and returns the page and the next page's cursor, or None on the last page."""
    return found[:size], str(cursor_of(found[size - 1])) if len(found) > size else None
