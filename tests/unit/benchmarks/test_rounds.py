"""What the comparison's fairness rests on. Nothing here is timed."""

import itertools
import sqlite3
from contextlib import closing

from benchmarks.comparison import in_turn
from benchmarks.installation import Installation
from sandbox import Feishu


async def test_a_different_side_goes_first_in_each_round():
    places = itertools.count()

    async def side():
        return next(places)

    assert await in_turn(3, [side] * 3) == [[0, 5, 7], [1, 3, 8], [2, 4, 6]]


def test_only_commits_that_write_count_towards_the_fsync_share(tmp_path):
    larkwatch = Installation(tmp_path, Feishu())
    larkwatch.home.create()
    with closing(sqlite3.connect(larkwatch.home.database)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
        before = larkwatch.commits()
        database.executescript(
            "BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); COMMIT;"
            "BEGIN IMMEDIATE; SELECT * FROM t; COMMIT;"
            "PRAGMA wal_checkpoint(TRUNCATE);"
            "INSERT INTO t VALUES (3);"
        )
        assert larkwatch.commits() - before == 2
