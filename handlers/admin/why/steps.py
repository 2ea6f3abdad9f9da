"""`Step`, which is one line of an event's story, and the names that steps use for people."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from cards.kit.text import DisplayText
from core.language import LocalizedText
from handlers.base.directory import names_of
from handlers.base.identity import Identity

StepKind = Literal[
    "received",
    "duplicate",
    "retried",
    "deferred",
    "decided",
    "dismissed",
    "waiting",
    "handed_over",
    "permission",
    "turn",
    "settled",
    "delivery",
    "click",
    "recalled",
    "alert",
    "run",
    "script",
    "pruned",
]


@dataclass(frozen=True)
class Step:
    at: datetime | None
    """None for a step that describes the current state."""
    kind: StepKind
    text: LocalizedText


def sort_steps(steps: Iterable[Step]) -> list[Step]:
    """Sorts steps by time, with those for the current state last. Steps with the same time keep their order."""
    return sorted(steps, key=lambda step: (step.at is None, step.at.timestamp() if step.at else 0))


THE_OWNER = LocalizedText(en="the owner", zh="所有者")


async def people_named(identity: Identity, open_ids: Iterable[str | None]) -> dict[str, DisplayText]:
    """Maps each open id to the person's name if it is known, else to "the owner" for the owner, else to that id."""
    wanted = set(filter(None, open_ids))
    names = await names_of(wanted)
    return {one: names.get(one) or (THE_OWNER if one == identity.owner else one) for one in wanted}
