"""When waiting mail makes a batch, how much of it, and which messages belong together."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER, LeasedItem, MessageItem
from storage.models import Mail

MAX_BATCH_EVENTS = 100
MAX_BATCH_CHARACTERS = 40_000
MAX_BATCH_WAIT = timedelta(seconds=5)
WAIT_FOR_WORDS = timedelta(seconds=5)
MAX_WAIT_FOR_WORDS = timedelta(seconds=20)


class WaitingMail(Protocol):
    @property
    def may_go_on(self) -> bool: ...
    @property
    def awaits_words(self) -> bool: ...
    @property
    def size(self) -> int: ...
    @property
    def queued_at(self) -> datetime: ...


def count_fitting(waiting: Sequence[WaitingMail]) -> int:
    """How many of the oldest fit in one batch. The first always does."""
    characters = 0
    for count, mail in enumerate(waiting):
        characters += mail.size
        if count == MAX_BATCH_EVENTS or (count and characters > MAX_BATCH_CHARACTERS):
            return count
    return len(waiting)


def ready_at(
    waiting: Sequence[WaitingMail], *, quiet: timedelta, now: datetime, longest: timedelta = MAX_BATCH_WAIT
) -> datetime:
    """When the mail is ready as a batch. Only people's messages wait for a pause, since more may follow."""
    if count_fitting(waiting) < len(waiting) or not all(mail.may_go_on for mail in waiting):
        return now
    if waiting[-1].queued_at > now:  # The clock was set back.
        return now
    return min(waiting[-1].queued_at + quiet, waiting[0].queued_at + longest)


def turn_ready_at(waiting: Sequence[WaitingMail], *, quiet: timedelta, now: datetime) -> datetime:
    """As `ready_at`, for a hosted turn. Pictures alone wait longer: a phone sends them before their words are typed."""
    if quiet and all(mail.awaits_words for mail in waiting):
        return ready_at(waiting, quiet=WAIT_FOR_WORDS, now=now, longest=MAX_WAIT_FOR_WORDS)
    return ready_at(waiting, quiet=quiet, now=now)


def by_rights(waiting: Sequence[Mail]) -> list[list[Mail]]:
    """Split waiting mail by rights into the batches that could be handed over now, the owner's first.

    A batch has the rights of its least trusted words. So the owner's are never mixed with anyone else's, and
    others' go one conversation and one person at a time. A conversation keeps its order: only what is first
    in it can go.
    """
    batches: dict[object, list[Mail]] = {None: []}
    first_in: dict[int, object] = {}
    ended: set[int] = set()
    for mail in waiting:
        rights = _rights_of(mail)
        if mail.session_id in ended or first_in.setdefault(mail.session_id, rights) != rights:
            ended.add(mail.session_id)
        else:
            batches.setdefault(rights, []).append(mail)
    return [batch for batch in batches.values() if batch]


def _rights_of(mail: Mail) -> object:
    """A key that is equal for mail that may share a batch, and None for the owner's."""
    source = MAILBOX_ITEM_ADAPTER.validate_python(mail.letter).origin
    return (mail.session_id, source.person, source.name, source.targets) if source else None


def grouped(handed: Sequence[LeasedItem]) -> list[list[int]]:
    """The positions of the messages, by consecutive sender within one chat and topic.

    A message that is handed over again never shares a group with a new one, so that `redelivered` stays true.
    """
    groups: list[list[int]] = []
    latest: dict[tuple[str, str | None], tuple[object, list[int]]] = {}
    for position, leased in enumerate(handed):
        if not isinstance(leased.item, MessageItem):
            continue
        place = (leased.item.address.chat, leased.item.address.topic)
        voice = (leased.item.sender_id, leased.redelivered, leased.item.source)
        if place not in latest or latest[place][0] != voice:
            groups.append([])
            latest[place] = (voice, groups[-1])
        latest[place][1].append(position)
    return groups
