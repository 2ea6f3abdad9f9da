"""Counts for `/metrics`: plain integers, so that a bot that nobody scrapes never loads the Prometheus library."""

from bisect import bisect_left
from collections import Counter
from datetime import timedelta
from math import inf

from handlers.base.services import Services
from sessions.updates import TurnEnded, Update
from storage.db.transaction import Transaction

BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 3, 10, 30, 60, 300, 1800, inf)
"""The upper bounds of the histogram buckets, in seconds. Feishu waits 3 seconds for an acknowledgement."""
SUM = "microseconds"

Counts = Counter[tuple[str, str]]


def count(tx: Transaction, counts: Counter[tuple[str, str]], measure: str, label: str) -> None:
    """Adds one to a counter, if and when the write is committed."""
    tx.after_commit(lambda: counts.update([(measure, label)]))


def observe(counts: Counts, measure: str, span: timedelta) -> None:
    span = max(span, timedelta(0))  # Another node's clock may be ahead.
    counts[measure, str(BUCKETS[bisect_left(BUCKETS, span.total_seconds())])] += 1
    counts[measure, SUM] += span // timedelta.resolution


def observe_once_committed(
    tx: Transaction, counts: Counter[tuple[str, str]], measure: str, span: timedelta
) -> None:
    tx.after_commit(lambda: observe(counts, measure, span))


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if isinstance(update, TurnEnded):
        turn = update.turn
        count(tx, services.counts, "turns", turn.state)
        if turn.started_at and turn.finished_at:
            observe_once_committed(tx, services.counts, "turn", turn.finished_at - turn.started_at)
