"""Counts each person's requests per minute. A node counts in memory, so the check costs no query."""

from datetime import datetime

MAX_BUCKETS = 10_000
"""The most counts that are kept, for all senders together."""

MinuteBucket = tuple[str, str, int]


def minute_bucket(chat: str, sender: str, written_at: datetime) -> MinuteBucket:
    """The key to count a request under. It uses the time of writing, so a backlog after downtime is not a flood."""
    return chat, sender, int(written_at.timestamp() // 60)


class RequestCounter:
    def __init__(self) -> None:
        self._counts: dict[MinuteBucket, int] = {}

    def used(self, minute: MinuteBucket) -> int:
        return self._counts.get(minute, 0)

    def count(self, minute: MinuteBucket) -> None:
        self._counts[minute] = self._counts.pop(minute, 0) + 1
        if len(self._counts) > MAX_BUCKETS:
            del self._counts[next(iter(self._counts))]
