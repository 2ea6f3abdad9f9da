"""What a write is given, and every way to change the database."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, final

from tortoise import Model
from tortoise.queryset import QuerySet

from storage.db import sql
from storage.db.notifier import Notifier
from storage.db.sql import Row

P = ParamSpec("P")
T = TypeVar("T")


@final
class Transaction:
    """One write, while it runs. Only the writer makes one, so a function that takes it runs within a write.

    Whoever holds it may await only the database, and may assume that nobody else writes.
    """

    __slots__ = ("_notifier", "callbacks", "is_open", "signals", "wiped_a_secret")

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self.is_open = True
        self.callbacks: list[Callable[[], object]] = []
        self.signals: set[str] = set()
        self.wiped_a_secret = False

    async def change(self, query: str, *values: object) -> int:
        """Run an UPDATE, INSERT or DELETE, and tell how many rows it touched."""
        self._check_open()
        return (await sql.execute(query, *values))[0]

    async def insert(self, table: str, **columns: object) -> None:
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({sql.slots(columns)})"
        await self.change(query, *columns.values())

    async def rows(self, query: str, *values: object) -> Sequence[Any]:
        """Run a change that has a RETURNING clause."""
        self._check_open()
        return (await sql.execute(query, *values))[1]

    async def models(self, model: type[Row], query: str, *values: object) -> list[Row]:
        return sql.as_models(model, await self.rows(query, *values))

    async def first(self, model: type[Row], query: str, *values: object) -> Row | None:
        return next(iter(await self.models(model, query, *values)), None)

    async def create(self, model: type[Row], /, **fields: Any) -> Row:
        self._check_open()
        return await model.create(**fields)

    async def bulk_create(self, model: type[Row], rows: Iterable[Row]) -> None:
        self._check_open()
        await model.bulk_create(rows)

    async def update_or_create(
        self, model: type[Row], /, defaults: dict[str, Any], **key: Any
    ) -> tuple[Row, bool]:
        self._check_open()
        return await model.update_or_create(defaults, **key)

    async def save(
        self,
        row: Model,
        *,
        update_fields: Iterable[str] | None = None,
        force_create: bool = False,
        force_update: bool = False,
    ) -> None:
        self._check_open()
        await row.save(update_fields=update_fields, force_create=force_create, force_update=force_update)

    async def update(self, rows: QuerySet[Row], /, **fields: Any) -> int:
        """Update the query's rows, and tell how many it touched."""
        self._check_open()
        return await rows.update(**fields)

    async def delete(self, rows: QuerySet[Row] | Model) -> int:
        """Delete a query's rows, or a single row, and tell how many that was."""
        self._check_open()
        if isinstance(rows, Model):
            await rows.delete()
            return 1
        return await rows.delete()

    def signal(self, topic: str, *, here_only: bool = False) -> None:
        """Wake the listeners of `topic`, on every node, once this is committed."""
        self.after_commit(lambda: self._notifier.notify(topic))
        if not here_only:
            self.signals.add(topic)

    def signal_others(self, topic: str) -> None:
        """Like `signal`, but wakes only the other nodes. For what this node knows already."""
        self._check_open()
        self.signals.add(topic)

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call `callback` once this write is committed, and never if it is rolled back."""
        self._check_open()
        self.callbacks.append(callback)

    def purge_old_pages(self) -> None:
        """Have the write-ahead log purged after the commit. Call it after wiping a secret, which the log would keep."""
        self._check_open()
        self.wiped_a_secret = True

    def _check_open(self) -> None:
        """Raise if the write has ended. Types cannot stop a closure from keeping a `Transaction`."""
        if not self.is_open:
            raise RuntimeError("this write has ended")


def bind(
    function: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[Transaction], T]:
    """Like `partial`, but leaves the first parameter open, for the transaction."""
    return lambda tx: function(tx, *args, **kwargs)
