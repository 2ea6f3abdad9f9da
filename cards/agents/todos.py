"""An agent's to-do list, as progress on its turn's card."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from cards.kit.components import Note, Panel
from cards.kit.text import excerpt
from core.language import LocalizedText

TODOS_SHOWN = 12
TODO_LENGTH = 80

TodoStatus = Literal["pending", "in_progress", "completed"]

_ICONS: dict[TodoStatus, str] = {"pending": "⬜", "in_progress": "▶️", "completed": "✅"}
_TITLE = LocalizedText(en="To do: {done} of {count} done", zh="待办：已完成 {done}/{count}")
_EARLIER = LocalizedText(en="… {count} earlier", zh="…… 此前还有 {count} 项")
_LATER = LocalizedText(en="… {count} more", zh="…… 之后还有 {count} 项")


class TodosView(BaseModel, frozen=True):
    shown: tuple[tuple[TodoStatus, str], ...]
    earlier: int
    done: int
    count: int
    expanded: bool

    @classmethod
    def of(cls, todos: Sequence[tuple[TodoStatus, str]], *, expanded: bool) -> "TodosView":
        """Of a long list, it shows the part around the first item that is not done."""
        is_done = [status == "completed" for status, _ in todos]
        current = is_done.index(False) if False in is_done else len(todos)
        first = max(0, min(current - 2, len(todos) - TODOS_SHOWN))
        shown = tuple(
            (status, excerpt(" ".join(text.split()), TODO_LENGTH))
            for status, text in todos[first : first + TODOS_SHOWN]
        )
        return cls(shown=shown, earlier=first, done=sum(is_done), count=len(todos), expanded=expanded)


def todos_panel(view: TodosView) -> Panel:
    later = view.count - view.earlier - len(view.shown)
    lines = [
        Note(_EARLIER.format(count=view.earlier)) if view.earlier else None,
        Note("\n".join(f"{_ICONS[status]} {text}" for status, text in view.shown)),
        Note(_LATER.format(count=later)) if later else None,
    ]
    return Panel(_TITLE.format(done=view.done, count=view.count), lines, expanded=view.expanded)
