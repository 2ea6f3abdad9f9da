"""How a commit wakes the next stage. A signal carries nothing: whoever wakes rereads the database."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

# Signalling this wakes the listeners of all topics.
EVERY_TOPIC = "*"


class Notifier:
    def __init__(self) -> None:
        self._listeners: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        """Yield an event that each signal of `topic` sets. Clear it, read, then wait: so no signal is missed."""
        woken = asyncio.Event()
        listeners = self._listeners.setdefault(topic, set())
        listeners.add(woken)
        try:
            yield woken
        finally:
            listeners.remove(woken)
            if not listeners:
                del self._listeners[topic]

    def notify(self, topic: str) -> None:
        for name in self._listeners if topic == EVERY_TOPIC else (topic,):
            for woken in self._listeners.get(name, ()):
                woken.set()
