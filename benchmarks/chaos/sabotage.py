"""Breaks a guarantee on purpose, to show that its check can fail. larkwatch itself has no switch for that:
a `sitecustomize` module in the scratch folder patches the server as it starts."""

import itertools
import os
import secrets
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.chaos.checker import Check


def _acknowledge_without_storing() -> None:
    """Every other comment is acknowledged and forgotten. A message would be found again in its chat's history."""
    from storage.repositories.inbox import Inbox, NewEvent

    store, count = Inbox.store, itertools.count()

    async def sometimes_store(inbox: Inbox, event: NewEvent) -> None:
        if "comment_id" not in event.payload or next(count) % 2:
            await store(inbox, event)

    Inbox.store = sometimes_store


def _drop_failed_sends() -> None:
    """Only those whose connection dropped, which leaves other retries for `new-uuid` to spoil."""
    from handlers.delivery.worker import OutboxWorker
    from storage.models import DeliveryState

    failed = OutboxWorker._failed

    async def drop(courier: OutboxWorker, claimed: object, error: Exception, **named: object) -> None:
        if "connection dropped" in str(error):
            await courier._give_up(claimed, DeliveryState.DROPPED, error)
        else:
            await failed(courier, claimed, error, **named)

    OutboxWorker._failed = drop


def _send_with_a_new_uuid() -> None:
    from feishu.client import FeishuClient

    def forgetful(send: Callable) -> Callable:
        return lambda *given, **named: send(*given, **named | {"uuid": secrets.token_hex(8)})

    FeishuClient.send, FeishuClient.reply = forgetful(FeishuClient.send), forgetful(FeishuClient.reply)


def _hand_over_newest_first() -> None:
    from sessions.mailbox.leases import Leases

    available = Leases.available

    async def reversed_mail(*given: object) -> list:
        return (await available(*given))[::-1]

    Leases.available = reversed_mail


SABOTAGE: dict[str, tuple[Callable[[], None], Check]] = {
    "no-store": (_acknowledge_without_storing, Check.DECIDED),
    "no-retry": (_drop_failed_sends, Check.ANSWERED),
    "new-uuid": (_send_with_a_new_uuid, Check.SINGLE),
    "newest-first": (_hand_over_newest_first, Check.ORDERED),
}
"""Each with the check that should catch it."""


def plant(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """The environment in which a server is sabotaged."""
    (folder / "sitecustomize.py").write_text(f"from {__name__} import apply\napply({list(names)!r})\n")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2])])}


def apply(names: Sequence[str]) -> None:
    for name in names if "serve" in sys.orig_argv else ():
        SABOTAGE[name][0]()
