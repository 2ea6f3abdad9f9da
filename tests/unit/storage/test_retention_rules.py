"""No table grows unnoticed, and no rule reads a large table to judge one row."""

import re
from datetime import timedelta

import pytest

from handlers.group_watch.downtime.gaps import MAX_LOOKBACK
from storage.retention_rules import BOOKKEEPING_RULES, EXEMPT, KEYS_KEPT, RULES, Cutoffs
from tests.support.formats import counts_in
from tests.support.stores import SqliteStore

pytestmark = pytest.mark.sqlite_only

STAY_SMALL = {"schedule", "hook", "job", "digest", "alert"}


def test_every_table_has_a_rule_or_a_reason_to_have_none(current, path):
    pruned = {rule.table for rule in RULES} | {table for rule in RULES for table, _ in rule.with_it}
    assert set(counts_in(path)) == pruned | set(EXEMPT), "see storage/retention_rules.py"
    assert not pruned & set(EXEMPT)


def test_keys_outlast_what_catching_up_can_read():
    assert MAX_LOOKBACK + timedelta(days=1) < KEYS_KEPT


def test_the_rules_run_on_indexes(current, path, clock):
    horizons = Cutoffs.at(clock.now(), timedelta(days=30))
    scans = set()
    for rule in (*RULES, *BOOKKEEPING_RULES):
        queries = [
            f"SELECT 1 FROM {rule.table} WHERE {rule.key} IN (1, 2) AND {horizons.condition_of(rule)}",
            f"DELETE FROM {rule.table} WHERE {rule.key} IN (1, 2)",
            *(f"DELETE FROM {table} WHERE {column} IN (1, 2)" for table, column in rule.with_it),
        ]
        for query in queries:
            for step in SqliteStore(path).rows(f"EXPLAIN QUERY PLAN {query}"):
                if table := re.match(r"SCAN ([a-z]\w*)|SEARCH (\w+) USING AUTOMATIC", step["detail"]):
                    scans.add((rule.table, table[1] or table[2]))
    assert {scan for scan in scans if scan[1] not in STAY_SMALL} == set()
