"""The bot's database as a test sees it from outside, whichever kind it is."""

import re
import shutil
import sqlite3
from contextlib import closing, contextmanager

import psycopg
from psycopg.rows import dict_row
from tortoise import Model

from storage import models
from storage.db.sql import in_postgres_dialect, key_of, table_of

NUMBERED_TABLES = {
    table_of(model)
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, Model) and key_of(model) == "id"
}


class SqliteStore:
    url = None

    def __init__(self, path):
        self.location = path

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.location)) as database, database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(query, values)]

    @contextmanager
    def put_back_afterwards(self):
        path = self.location
        copy = path.parent.parent / "at-the-kill.db"
        with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(copy)) as frozen:
            live.backup(frozen)
        yield
        for file in path.parent.glob(f"{path.name}*"):
            file.unlink()
        shutil.move(copy, path)

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.location, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


class PostgresStore:
    def __init__(self, url):
        self.url = self.location = url
        self._connection = psycopg.connect(
            url,
            autocommit=True,
            row_factory=dict_row,
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,
        )

    def rows(self, query, *values):
        cursor = self._connection.execute(in_postgres_dialect(self._in_order(query)), values)
        return cursor.fetchall() if cursor.description else []

    def _in_order(self, query):
        """Order a plain SELECT by id, as SQLite does. PostgreSQL moves a row whenever it is updated."""
        plain = re.fullmatch(r"SELECT [^()]*? FROM (\w+)( WHERE .*)?", query)
        if not plain or re.search("DISTINCT|GROUP BY|ORDER BY|LIMIT|UNION|FOR UPDATE", query):
            return query
        return f"{query} ORDER BY {plain[1]}.id" if plain[1] in NUMBERED_TABLES else query

    def close(self):
        self._connection.close()

    def empty(self):
        """Far quicker than a new database, or than TRUNCATE."""
        self._for_each_table("DELETE FROM {table}")
        self.rows("SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'")

    @contextmanager
    def put_back_afterwards(self):
        self._for_each_table("CREATE TEMPORARY TABLE kept_{name} AS TABLE {table}")
        yield
        self._for_each_table(
            "DELETE FROM {table}; INSERT INTO {table} TABLE kept_{name}; DROP TABLE kept_{name}"
        )

    @contextmanager
    def locked(self):
        """A lock would only delay the bot, so its commits fail as they would on a full disk."""
        self._connection.execute(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN RAISE 'the database is locked' USING ERRCODE = 'lock_not_available'; END $$"
        )
        self._for_each_table(
            "CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION refuse()"
        )
        try:
            yield
        finally:
            self._connection.execute("DROP FUNCTION refuse CASCADE")

    def _for_each_table(self, statement):
        tables = self.rows(
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename != 'tortoise_migrations'"
        )
        each = [statement.format(name=row["tablename"], table=f'"{row["tablename"]}"') for row in tables]
        without_foreign_keys = "SET LOCAL session_replication_role = replica"
        begin = ["BEGIN ISOLATION LEVEL REPEATABLE READ", without_foreign_keys]
        self._connection.execute("; ".join([*begin, *each, "COMMIT"]))
