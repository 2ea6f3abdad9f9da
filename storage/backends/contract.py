"""The interface that each database backend implements."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from tortoise.backends.base.client import TransactionalDBClient

from storage.db.errors import DamageState
from storage.db.notifier import Notifier
from storage.db.transaction import Transaction


class Query(Protocol):
    """Runs one statement in the dialect of `storage.db.sql`, and returns its rows."""

    async def __call__(self, query: str, /, *values: object) -> Sequence[Any]: ...


Shrinking = Literal["now", "at_next_start", "never"]
"""When the database returns the space of deleted rows to the disk. Until then it reuses that space."""


class Backend(Protocol):
    label: str
    """Names the database in messages, without a password."""
    is_shared: bool
    """Whether other nodes may use it at the same time."""
    now: str
    """SQL for the database's own time, in microseconds since 1970."""
    bytes_in: str
    """SQL for the size of the column `{}`."""
    damage: DamageState
    process: str
    """Tells this process's connections from those of the node's earlier and later starts."""
    epoch: int | None
    """The epoch of this node's lease, once it has one. Nothing commits under a lease that has been taken over."""

    @property
    def problem(self) -> str | None:
        """Why it cannot be reached, if that is known without a write."""

    def connections(self) -> dict[str, Any]:
        """Tortoise's settings for `default` and `reports`."""

    def running(self, notifier: Notifier) -> AbstractAsyncContextManager[None]:
        """Bring the tables up to date, and pass on other nodes' signals until the block ends."""

    async def inspect(self) -> set[str]:
        """The applied migrations' names. Like `fact`, this needs no start and changes nothing. Raises `Refusal`."""

    async def is_blank(self) -> bool:
        """Whether it is missing, or no server has ever used it. It needs no start either. Raises `Refusal`."""

    async def check(self, *, thoroughly: bool = False) -> None:
        """Check for damage, if possible. It needs no start. Raises `DatabaseDamaged`, or another `Refusal`."""

    async def skip_ids(self, tx: Transaction, last: int) -> None:
        """Make every table's next id greater than `last`."""

    async def fact(self, key: str) -> str | None: ...

    async def peek(self, query: str) -> list[tuple[Any, ...]]:
        """Like `fact`, it reads without opening or migrating the database. Raises `Refusal`."""

    def scratch_session(self) -> AbstractAsyncContextManager[tuple[Query, str]]:
        """A connection of its own for temporary tables and views, and the name of the schema that those hide."""

    async def size(self) -> int:
        """The database's size on disk, in bytes."""

    async def shrink(self) -> Shrinking: ...

    def transaction(self) -> AbstractAsyncContextManager[TransactionalDBClient]: ...

    async def acquire_write_lock(self, transaction: TransactionalDBClient) -> None:
        """Wait until no other node is writing, and keep them all waiting until this transaction ends."""

    async def commit(self, transaction: TransactionalDBClient, signals: Collection[str]) -> None: ...

    async def purge_old_pages(self) -> None:
        """Remove what was wiped from wherever the database would keep a copy, as far as it allows."""

    def exclusively(self, name: str) -> AbstractAsyncContextManager[bool]:
        """Wait until no other node is in a block of this name, and tell whether one was."""

    async def on_one_node(
        self, name: str, work: Callable[[], Awaitable[None]], unfit: asyncio.Event
    ) -> None: ...

    async def has_duplicate_node(self) -> bool:
        """Whether a live server has this node's id. Call it before joining. It ends a dead one's connections."""

    async def renew_lease(self, seconds: float) -> bool:
        """Renew the lease, and tell whether it had lapsed. Raises `LeaseLost` if it has been taken over."""

    async def lapsed_nodes(self, *, besides: str) -> list[str]:
        """The nodes whose claims may be taken over. Only within a write does the answer hold."""

    async def disconnect(self, process: str) -> None:
        """End the connections that another node's process still has open."""
