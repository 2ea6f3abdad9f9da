"""Describes what an expert can access, for the cards on which the owner lets other people use it."""

from dataclasses import dataclass
from typing import Self

from cards.kit.components import Note, Text
from cards.kit.text import one_line
from core.language import LocalizedText

MAX_ACCESS_CHARACTERS = 1300
MAX_OBSTACLE_CHARACTERS = 600
_NOT_READY = LocalizedText(en="Not ready. {obstacle}", zh="尚未就绪。{obstacle}")


@dataclass(frozen=True)
class ExpertAccess(LocalizedText):
    obstacle: LocalizedText | None = None
    """Why the expert cannot work now, and how to fix that."""

    @classmethod
    def of(cls, words: LocalizedText, obstacle: LocalizedText | None = None) -> Self:
        return cls(words.en, words.zh, obstacle)


def expert_access_note(reach: ExpertAccess) -> Note | Text:
    if reach.obstacle:
        return Text(one_line(_NOT_READY.format(obstacle=reach.obstacle), MAX_OBSTACLE_CHARACTERS), "red")
    return Note(one_line(reach, MAX_ACCESS_CHARACTERS))
