"""This node's lease on its claims, and taking over the claims of nodes whose lease has lapsed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from core.errors import Refusal
from storage.cluster.roster import NODES, NodeInfo
from storage.db import sql
from storage.db.database import Database
from storage.db.errors import LeaseLost, StorageUnavailable
from storage.db.notifier import EVERY_TOPIC
from storage.db.transaction import Transaction
from storage.models import Node
from storage.repositories import session_rows

log = logging.getLogger(__name__)

LEASE_SECONDS = 8.0
RENEWALS_PER_LEASE = 8
START_GRACE_SECONDS = 2.5
"""How long a new node waits before any takeover. It may be the first to reach a database that has just come back."""

DUPLICATE_NODE_ID = (
    "Another running server has this node's id, so its home folder is a copy or is shared:"
    " give this one a home folder of its own, or delete the file node-id in the copy."
)
OTHER_KEY = (
    "This node's storage key is not that of the node {name}: set LARKWATCH_STORAGE_KEY to that node's,"
    " which is the file `key` in its home folder unless it has the setting."
)

Recover = Callable[[Transaction, str], Awaitable[None]]
"""Releases the claims of the node with the given id."""


class Membership:
    def __init__(self, database: Database, recover: Recover) -> None:
        self._database = database
        self._backend = database.backend
        self._recover = recover

    async def check(self, name: str, about: NodeInfo) -> None:
        """Raise `Refusal` if this node conflicts with the others. Call it before anything is written."""
        if await self._backend.has_duplicate_node():
            raise Refusal(DUPLICATE_NODE_ID)
        await self._check_against_others(name, about)
        if stale := [node for node in await Node.all() if NodeInfo.of(node).key not in ("", about.key)]:
            log.warning(
                "The storage key is not the one that node %s last had: what that encrypted cannot be read",
                stale[0].name,
            )

    async def _check_against_others(self, name: str, about: NodeInfo) -> None:
        if not self._backend.is_shared:
            return
        me = self._database.node
        lapsed, is_new = await self._backend.lapsed_nodes(besides=me), not await Node.exists(id=me)
        for node in await Node.exclude(id=me):
            theirs, is_live = NodeInfo.of(node), node.online and node.id not in lapsed
            if is_live and node.name == name:
                raise Refusal(
                    f"Another node is already called {name}: set LARKWATCH_NODE_NAME to a name of its own."
                )
            if is_live and theirs.app_id != about.app_id:
                raise Refusal(
                    f"The node {node.name} serves the app {theirs.app_id} from this database:"
                    " set LARK_APP_ID to that, or use another database."
                )
            # A node that has been here before may bring a new key, once the others have stopped.
            if (is_live or is_new) and theirs.key not in ("", about.key):
                raise Refusal(OTHER_KEY.format(name=node.name))

    async def join(self, name: str, about: NodeInfo) -> None:
        """Start a lease, and release the claims that this node held when it last stopped."""
        database, about = self._database, about.model_copy(update={"process": self._backend.process})

        async def enter(tx: Transaction) -> int:
            await self._check_against_others(name, about)
            ((epoch,),) = await tx.rows(
                "INSERT INTO node (id, name, about, started_at, online, epoch, expires_at)"
                f" VALUES (?, ?, ?, ?, TRUE, 1, {self._backend.now} + ?) ON CONFLICT (id) DO UPDATE SET"
                " name = excluded.name, about = excluded.about, started_at = excluded.started_at, online = TRUE,"
                " epoch = node.epoch + 1, expires_at = excluded.expires_at RETURNING epoch",
                *(
                    database.node,
                    name,
                    about.model_dump_json(),
                    database.clock.now(),
                    int(LEASE_SECONDS * 1e6),
                ),
            )
            await self._succeed(tx, name)
            await self._recover(tx, database.node)
            tx.signal(EVERY_TOPIC)  # What was released may be for another node's workers.
            return int(epoch)

        self._backend.epoch = await database.write(enter)
        await database.roster.read()

    async def _succeed(self, tx: Transaction, name: str) -> None:
        """Replace the earlier node that had this node's name or, on SQLite, this database file."""
        others = Node.exclude(id=self._database.node)
        for node in await (others.filter(name=name) if self._backend.is_shared else others):
            await forget(tx, node, heir=self._database.node)
            if node.online:
                await self._release_claims(tx, node)

    async def leave(self) -> None:
        """End the lease now, so that the other nodes take over the remaining work at once."""
        if not self._backend.is_shared:
            return
        try:
            await self._backend.renew_lease(0)
        except StorageUnavailable as error:
            log.info("The lease is left to lapse: %s", error)

    async def attend(self) -> None:
        """Keep renewing the lease, and take over lapsed ones. Raises `LeaseLost`. Like the lease, it uses real time."""
        if not self._backend.is_shared:
            return
        following = asyncio.create_task(self._database.run_worker(NODES, self._database.roster.read))
        # After an outage every lease may have lapsed, so each node gets a lease's time to renew its own.
        judges_from = monotonic() + START_GRACE_SECONDS
        takeover: asyncio.Task[None] | None = None
        try:
            while True:
                try:
                    if await self._backend.renew_lease(LEASE_SECONDS):
                        judges_from = monotonic() + LEASE_SECONDS
                    elif monotonic() >= judges_from and not (takeover and not takeover.done()):
                        # Beside the renewals, since a write may have to wait for a frozen node.
                        takeover = asyncio.create_task(self._look_for_the_lapsed())
                except LeaseLost:
                    raise
                except StorageUnavailable as error:
                    log.debug("The lease cannot be renewed: %s", error)
                    judges_from = monotonic() + LEASE_SECONDS
                await asyncio.sleep(LEASE_SECONDS / RENEWALS_PER_LEASE)
        finally:
            following.cancel()
            if takeover:
                takeover.cancel()

    async def _look_for_the_lapsed(self) -> None:
        try:
            if await self._backend.lapsed_nodes(besides=self._database.node):
                await self._database.write(self._take_over_the_lapsed, urgent=True)
        except StorageUnavailable as error:
            log.debug("The other nodes cannot be checked: %s", error)
        except Exception:
            log.exception("Taking over from another node failed, and will be tried again")

    async def _take_over_the_lapsed(self, tx: Transaction) -> None:
        lapsed = await self._backend.lapsed_nodes(besides=self._database.node)
        for node in await tx.models(
            Node,
            f"UPDATE node SET online = FALSE, epoch = epoch + 1 WHERE id IN ({sql.slots(lapsed)}) RETURNING *",
            *lapsed,
        ):
            await self._release_claims(tx, node)

    async def _release_claims(self, tx: Transaction, node: Node) -> None:
        # One that came from SQLite has no name, which would match other programs' connections.
        if process := NodeInfo.of(node).process:
            await self._backend.disconnect(process)
        await self._recover(tx, node.id)
        tx.signal(EVERY_TOPIC)
        tx.after_commit(partial(log.info, "Took over the work of node %s", node.name))


async def announce(tx: Transaction, node_id: str, about: NodeInfo) -> None:
    """Replace what a running node says of its settings."""
    node = await Node.get(id=node_id)
    await tx.update(
        Node.filter(id=node_id), about=node.about | about.model_dump(exclude={"process", "is_stopping"})
    )
    tx.signal(NODES)


async def mark_stopping(tx: Transaction, node_id: str) -> None:
    """Mark a node as stopping, so that it is given no more turns."""
    node = await Node.get(id=node_id)
    await tx.update(Node.filter(id=node_id), about=node.about | {"is_stopping": True})


async def forget(tx: Transaction, node: Node, *, heir: str | None = None) -> int:
    """Delete a node, and pass its sessions to `heir`. Returns how many sessions had their files there."""
    sessions = await session_rows.reassign_files(tx, node.id, heir)
    await tx.delete(node)
    tx.signal(NODES)
    return sessions
