"""Only a table's owner writes it. Anyone may read it."""

import ast

import pytest

from tests.support.writes import TABLES, UNKNOWN, tables_returned, writes_in
from tests.test_imports import sources

OWNERS = {
    "storage.repositories.inbox": "event",
    "storage.repositories.outbox": "delivery",
    "storage.repositories.facts": "fact",
    "storage.repositories.receipts": "receipt",
    "storage.repositories.editors": "editor",
    "storage.repositories.session_rows": "session",
    "storage.repositories.schedule_rows": "schedule",
    "storage.repositories.run_rows": "run",
    "storage.repositories.job_run_rows": "job_run",
    "storage.repositories.hook_rows": "hook",
    "storage.repositories.alert_rows": "alert",
    "storage.cluster.membership": "node",
    "storage.cluster.spool": "file_part",
    "sessions.mailbox": "mail batch",
    "sessions.attached.presence": "watcher",
    "sessions.hosted": "turn turn_diff log_entry memory approval permission_grant question task",
    "handlers.base.admins": "card_copy",
    "handlers.base.audit": "audit_entry",
    "handlers.base.directory": "chat",
    "handlers.base.notices": "notice",
    "handlers.base.quota": "call_count",
    "handlers.access.consent": "agent_leave",
    "handlers.access.group_changes": "chat_group",
    "handlers.spending.ledger": "spending",
    "handlers.chat": "person late_request guest_group kept_message",
    "handlers.automation.jobs": "job",
    "handlers.automation.gates": "gate_state",
    "handlers.group_watch.alerts": "digest review",
    "handlers.group_watch.incidents": "incident",
    "handlers.group_watch.monitors": "monitor",
    "handlers.group_watch.downtime": "history_cursor",
    "handlers.im_tools": "card",
    "handlers.workspace": "proposal",
    "handlers.workspace.oauth": "user_grant authorisation",
    "handlers.admin.console_access": "console_pass",
}
"""A module or a package, and its tables."""
OWNER_OF = {table: owner for owner, tables in OWNERS.items() for table in tables.split()}

WRITE_ANY_TABLE = (
    "storage.migrations",
    "storage.backends",
    "storage.db.transaction",
    "storage.pruner",
    "storage.restore",
)
WITHOUT_TABLES = ("cards", "core", "feishu", "sandbox")
"""import-linter keeps these from importing `storage`."""


def is_within(module: str, *packages: str) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def writes_of(modules: dict[str, str]) -> dict[tuple[str, str], int]:
    """A line for each module and table."""
    trees = {name: ast.parse(source) for name, source in modules.items()}
    returns = tables_returned(list(trees.values()))
    return {(name, table): line for name, tree in trees.items() for line, table in writes_in(tree, returns)}


@pytest.fixture(scope="module")
def writes():
    skipped = (*WRITE_ANY_TABLE, *WITHOUT_TABLES)
    return writes_of({name: source for name, source in sources().items() if not is_within(name, *skipped)})


def test_every_table_has_one_owner():
    assert sorted(" ".join(OWNERS.values()).split()) == sorted(set().union(*TABLES.values()))


def test_only_its_owner_writes_a_table(writes):
    """A table of "?" could not be told from the source: annotate the variable."""
    foreign = {
        (module, table): line
        for (module, table), line in writes.items()
        if table not in OWNER_OF or not is_within(module, OWNER_OF[table])
    }
    assert foreign == {}


def test_every_owner_is_seen_to_write(writes):
    seen = {table for module, table in writes if table in OWNER_OF and is_within(module, OWNER_OF[table])}
    assert seen == OWNER_OF.keys()


@pytest.mark.parametrize(
    ("body", "tables"),
    [
        ("await tx.update(Mail.filter(id=1), state='held')", {"mail"}),
        ("await tx.bulk_create(Mail, [])", {"mail"}),
        ("await write(bind(Transaction.create, Mail, id=1))", {"mail"}),
        ("now, held = 1, Mail.filter(id=1); await write(lambda tx: tx.delete(held))", {"mail"}),
        ("await tx.save(turn)", {"turn"}),
        ("found = await find(); await tx.save(found, update_fields=['name'])", {"chat"}),
        ("await tx.change('UPDATE mail SET state = ?')", {"mail"}),
        ("await tx.rows('DELETE FROM mail RETURNING id')", {"mail"}),
        ("await tx.change('INSERT INTO fact VALUES (?) ON CONFLICT DO UPDATE SET value = 1')", {"fact"}),
        ("await tx.insert('mail', id=1)", {"mail"}),
        ("await tx.insert(name, id=1)", {UNKNOWN}),
        ("await tx.change(f'UPDATE {name} SET id = 1')", {UNKNOWN}),
        ("await tx.save(turn.session)", {UNKNOWN}),
        ("counts.update({'a': 1}); await Mail.filter(id=1).first()", set()),
    ],
)
def test_each_way_to_write_is_found(body, tables):
    source = f"async def find() -> Chat | None: ...\nasync def work(turn: Turn): {body}"
    assert {table for _, table in writes_of({"module": source})} == tables
