"""When each table's rows expire. A table has a rule here, or a reason to have none.

A condition is SQL about one row. It may name the times of `Cutoffs`, and looks up other rows by an index
or in a table that stays small, since it runs again within the write.

By default only a rule's `bookkeeping` goes. What a person wrote, or an agent made or answered, goes only when
`retention_days` or `larkwatch prune` says so.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from storage.fields import to_microseconds
from storage.models import DeliveryState

BOOKKEEPING_KEPT = timedelta(days=30)
CARDS_KEPT = timedelta(days=15)
"""Feishu passes on a card's clicks for 14 days."""
KEYS_KEPT = timedelta(days=90)
"""Feishu resends for about seven hours, and catching up reads at most 60 days of history."""
AUDIT_KEPT = timedelta(days=365)
PRUNED = "pruned"
"""The type of an event of which only the key and the decision are left."""
GIVEN_UP = ", ".join(
    f"'{state}'" for state in DeliveryState if state not in ("queued", "sending", "sent", "superseded")
)
"""For SQL: the states of a delivery that never went out, and is no longer tried."""
_A_DAY = 86_400_000_000
_SHOWN_ON_A_CARD = 2000


@dataclass(frozen=True)
class Cutoffs:
    old: datetime
    unclickable: datetime
    """The cutoff for rows that a card's button may still need."""
    forgotten: datetime
    """The cutoff for rows that are needed to recognise a duplicate."""
    unaudited: datetime
    """The cutoff for the record of who changed what."""

    @classmethod
    def at(cls, now: datetime, kept: timedelta) -> "Cutoffs":
        return cls(now - kept, *(now - max(kept, least) for least in (CARDS_KEPT, KEYS_KEPT, AUDIT_KEPT)))

    def condition_of(self, rule: "RetentionRule") -> str:
        condition = " AND ".join(f"({one})" for one in rule.conditions)
        return condition.format_map({name: to_microseconds(moment) for name, moment in vars(self).items()})


@dataclass(frozen=True)
class RetentionRule:
    table: str
    conditions: tuple[str, ...]
    """A row has expired when all of them hold."""
    key: str = "id"
    with_it: tuple[tuple[str, str], ...] = ()
    """The rows that go in the same commit, each by its table and the column that holds this row's key."""
    emptied_to: Mapping[str, str] = field(default_factory=dict)
    """By column, its new value in SQL, for a row that stays without its content."""
    bookkeeping: tuple[str, ...] | None = None
    """What else must hold for a row to go by default. None if no row does."""
    rows_per_write: int = 50

    @property
    def name(self) -> str:
        """The name under which its rows are counted."""
        return f"{self.table}_content" if self.emptied_to else self.table


def _no(table: str, condition: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM {table} WHERE {condition})"


def _some(table: str, condition: str) -> str:
    return f"EXISTS (SELECT 1 FROM {table} WHERE {condition})"


def _nothing_to_send(event_id: str) -> str:
    return _no("delivery AS d", f"d.event_id = {event_id} AND +d.state IN ('queued', 'sending')")


def _json_names(column: str, field: str, row_id: str) -> str:
    text = f"replace(replace({column}, ' ', ''), '}}}}', ',')"
    return f"{text} LIKE '%\"{field}\":' || {row_id} || ',%'"


def _nothing_made_in(conversation: str) -> tuple[str, ...]:
    return tuple(_no(table, f"{table}.made_in = {conversation}") for table in ("schedule", "hook", "job"))


def _in_no_delivery(states: str) -> tuple[str, ...]:
    """Conditions that no delivery in these states needs the file part.

    A turn's file is named by its path, which is stored as JSON. So any later delivery of such a file keeps the part.
    """
    return (
        _no("delivery AS d", f"d.uid = file_part.name AND +d.state IN ({states})"),
        "file_part.name NOT LIKE '/%' OR "
        + _no(
            "delivery AS d",
            f"d.state IN ({states}) AND d.created_at >= file_part.created_at AND d.content LIKE '%kept_file%'",
        ),
    )


_NO_OLD_EVENT_WAITS = _no("event", "event.outcome = 'pending' AND event.received_at < {old}")
"""After a long downtime, a pending event may be a fire or a call that is about to look up what made it."""
_ALL = ("TRUE",)
_ALERTS_TOPIC = "alert.chat_id || '/' || alert.message_id"

RULES = (  # What refers to a row comes before that row, so that one pass clears both.
    RetentionRule(
        "job_run",
        (
            "job_run.finished_at < {old}",
            _some(
                "job_run AS later",
                "later.job_id = job_run.job_id AND later.id > job_run.id AND later.finished_at IS NOT NULL",
            ),
        ),
        # It printed nothing and emitted nothing, and its job has a later state.
        bookkeeping=(
            "+job_run.status = 'succeeded' AND NOT job_run.is_test AND job_run.log = ''",
            "job_run.result LIKE '%\"events\":[]}}'",
        ),
    ),
    RetentionRule(
        "run",
        (
            "NOT run.is_open",
            "COALESCE(run.finished_at, run.fired_at) < {old}",
            _nothing_to_send("run.event_id"),
            # A schedule keeps its last run, its last outcome and its last report.
            _some(
                "run AS later",
                "later.schedule_id = run.schedule_id AND later.id > run.id"
                " AND (run.outcome IS NULL OR later.outcome IS NOT NULL)"
                " AND (run.report IS NULL OR later.report IS NOT NULL)",
            ),
        ),
        # A due time that was skipped or missed, or that left no result.
        bookkeeping=(
            "run.report IS NULL AND run.task_id IS NULL AND run.changed_items IS NULL",
            "run.outcome IS NULL OR run.outcome IN ('success', 'silent_success')",
            *(_no(table, f"{table}.event_id = run.event_id") for table in ("mail", "job_run", "delivery")),
        ),
    ),
    RetentionRule(
        "schedule",
        (
            "schedule.deleted_at < {old} OR (schedule.type IN ('reminder', 'checkback') AND schedule.enabled"
            f" AND schedule.next_run_at IS NULL AND {_some('run', 'run.schedule_id = schedule.id')})",
            _no(
                "run",
                "run.schedule_id = schedule.id AND (run.is_open"
                " OR COALESCE(run.finished_at, run.fired_at) >= {old}"
                f" OR NOT {_nothing_to_send('run.event_id')})",
            ),
            _NO_OLD_EVENT_WAITS,
        ),
        with_it=(("run", "schedule_id"), ("gate_state", "schedule_id")),
    ),
    RetentionRule("monitor", ("monitor.removed_at < {old}", _NO_OLD_EVENT_WAITS)),
    RetentionRule("hook", ("hook.cancelled_at < {old}", _NO_OLD_EVENT_WAITS)),
    RetentionRule(
        "job",
        (
            "job.cancelled_at < {old}",
            _no("job_run", "job_run.job_id = job.id AND COALESCE(job_run.finished_at, {old}) >= {old}"),
            _no("hook", "hook.job_id = job.id"),
            _no("schedule", _json_names("schedule.plan", "job_id", "job.id")),
        ),
        with_it=(("job_run", "job_id"),),
    ),
    RetentionRule("proposal", ("proposal.due_at IS NULL", "proposal.created_at < {unclickable}")),
    RetentionRule(
        "card",
        (
            "card.created_at < {unclickable}",
            "COALESCE(card.expires_at, 0) < {old}",
            # One that never expires stays open here, though Feishu has closed it.
            "NOT card.is_open OR card.expires_at IS NULL",
            "card.blocked_on IS NULL",
            _no("mail", "mail.handle = card.id AND mail.settled_at IS NULL"),
            _no(
                "delivery",
                "delivery.uid = card.id AND COALESCE(delivery.finished_at, {old}) >= {unclickable}",
            ),
        ),
    ),
    RetentionRule("editor", ("editor.created_at < {unclickable}",), bookkeeping=_ALL),
    RetentionRule(
        "turn",
        (
            "turn.finished_at < {old}",
            "turn.state = 'succeeded' OR turn.finished_at < {unclickable}",  # Its card offers a retry.
            _no(
                "mail",
                f"mail.batch_id = turn.batch_id AND ({_some('run', 'run.event_id = mail.event_id')}"
                f" OR NOT {_nothing_to_send('mail.event_id')}"
                " OR EXISTS (SELECT 1 FROM alert JOIN review ON review.alert_id = alert.id"
                " WHERE alert.event_id = mail.event_id AND review.verdict IS NULL"
                " AND review.created_at >= {unclickable}))",
            ),
        ),
        with_it=(
            ("task", "turn_id"),
            ("approval", "turn_id"),
            ("turn_diff", "turn_id"),
            ("question", "turn_id"),
        ),
    ),
    RetentionRule("log_entry", ("log_entry.at < {old}", _no("turn", "turn.id = log_entry.turn_id"))),
    RetentionRule(
        "mail",
        (
            "+mail.state IN ('settled', 'withdrawn')",
            "COALESCE(mail.settled_at, mail.queued_at) < {old}",
            _no("turn", "turn.batch_id = mail.batch_id"),
            _no("batch", "batch.id = mail.batch_id AND +batch.state NOT IN ('settled', 'released')"),
            _no("run", "run.event_id = mail.event_id"),
            _nothing_to_send("mail.event_id"),
        ),
        with_it=(("late_request", "mail_id"),),
    ),
    RetentionRule(
        "batch",
        (
            "+batch.state IN ('settled', 'released')",
            "COALESCE(batch.closed_at, batch.returned_at) < {old}",
            _no("mail", "mail.batch_id = batch.id"),
            _no("turn", "turn.batch_id = batch.id"),
            # A client that has heard nothing since still passes its last batch's cursor, and has its rights.
            _some(
                "batch AS later",
                "later.client_id = batch.client_id AND later.id > batch.id AND (batch.blocking OR NOT later.blocking)",
            )
            + " OR (batch.returned_at < {forgotten} AND "
            + _no("watcher", "watcher.id = batch.client_id")
            + ")",
        ),
        bookkeeping=_ALL,
    ),
    RetentionRule(
        "alert",
        (
            "+alert.state != 'queued'",
            "NOT alert.digest_is_behind",
            "alert.last_at < {unclickable}",
            _no("event", "event.id = alert.event_id AND event.received_at >= {unclickable}"),
            _no("digest", "digest.id = alert.digest_id AND digest.grown_at >= {unclickable}"),
            _no("review", "review.alert_id = alert.id AND review.created_at >= {unclickable}"),
            # It says who may work in its topic, for as long as anything goes on there.
            _no(
                "session",
                f"session.conversation = {_ALERTS_TOPIC} AND {_some('mail', 'mail.session_id = session.id')}",
            ),
            _no("mail", "mail.event_id = alert.event_id"),
            *_nothing_made_in(_ALERTS_TOPIC),
        ),
        with_it=(("review", "alert_id"),),
    ),
    RetentionRule(
        "incident",
        (
            "incident.ended_at < {old}",
            "incident.reported_at < {old}",
            "incident.posted_at < {unclickable}",  # Its card takes notes.
            "incident.due_at IS NULL",
        ),
    ),
    RetentionRule(
        "digest",
        ("digest.grown_at < {unclickable}", _no("alert", "alert.digest_id = digest.id")),
        bookkeeping=_ALL,
    ),
    RetentionRule(
        "session",
        (
            "COALESCE(session.replaced_at, session.created_at) < {old}",
            "session.token_hash IS NULL",
            # Nobody's messages reach it, or it was for an alert that has expired.
            "session.conversation IS NULL OR (session.on_watch AND session.conversation != session.chat_id AND "
            + _no("alert", "alert.message_id = substr(session.conversation, length(session.chat_id) + 2)")
            + ")",
            _no("mail", "mail.session_id = session.id"),
            _no("turn", "turn.session_id = session.id"),
            "session.id NOT IN (SELECT session_id FROM schedule WHERE session_id IS NOT NULL)",
            "session.id NOT IN (SELECT session_id FROM card WHERE is_open = TRUE AND session_id IS NOT NULL)",
            "session.id NOT IN (SELECT session_id FROM proposal WHERE due_at >= 0 AND session_id IS NOT NULL)",
            _no("schedule", _json_names("schedule.plan", "session_id", "session.id")),
            *(
                _no(table, _json_names(f"{table}.creator", "session_id", "session.id"))
                for table in ("schedule", "hook", "job")
            ),
        ),
        with_it=(("memory", "session_id"), ("permission_grant", "session_id")),
        rows_per_write=3,  # Each is looked for in every schedule.
    ),
    RetentionRule(
        "event",
        (
            f"event.type != '{PRUNED}'",
            "event.decided_at < {old}",
            "+event.outcome != 'failed' OR event.decided_at < {forgotten}",  # It waits for someone to look.
            *(_no(table, f"{table}.event_id = event.id") for table in ("mail", "run", "job_run", "alert")),
            _no("incident", "incident.event_id = event.id AND incident.ended_at IS NULL"),
            _no(
                "delivery", "delivery.event_id = event.id AND COALESCE(delivery.finished_at, {old}) >= {old}"
            ),
        ),
        emptied_to={
            "type": f"'{PRUNED}'",
            "payload": "'{}'",
            "sealed": "NULL",
            "detail": "NULL",
            "address": "NULL",
        },
        bookkeeping=(
            "(+event.type = 'schedule.fired' AND +event.outcome != 'failed') OR +event.reason = 'incident_repeated'",
            _no("delivery", "delivery.event_id = event.id"),
        ),
    ),
    RetentionRule(
        "event",
        (
            f"event.type = '{PRUNED}'",
            "event.received_at < {forgotten}",
            _no("mail", "mail.event_id = event.id"),
            # Reading history starts a little before where it last ended, however long ago that was.
            _no(
                "chat_group",
                "chat_group.id = event.chat_id AND chat_group.watched_since IS NOT NULL"
                f" AND chat_group.read_until < event.received_at + {_A_DAY}",
            ),
        ),
        bookkeeping=_ALL,
    ),
    RetentionRule(
        "notice",
        ("notice.last_at < {old}",),
        bookkeeping=(
            # Someone has seen it, or its words are in the message that carried it.
            "notice.is_read OR notice.delivery IS NOT NULL",
            # It is no run's report, and its card did not point to the console for the rest.
            f"notice.pool NOT LIKE 'run %' AND length(notice.detail) <= {_SHOWN_ON_A_CARD}",
        ),
    ),
    RetentionRule(
        "delivery",
        (
            "delivery.finished_at < {old}",
            "+delivery.state NOT IN ('queued', 'sending')",
            # A card's clicks and updates find it by this row.
            "delivery.finished_at < {unclickable} OR delivery.content NOT LIKE '%callback%'",
            _no("event", f"event.id = delivery.event_id AND event.type != '{PRUNED}'"),
            _no("card", "card.id = delivery.uid"),
            _no("proposal", "proposal.id = delivery.uid"),
            _no("turn", "turn.card = delivery.uid"),
            _no(
                "delivery AS later",
                "later.updates IN (delivery.uid, delivery.message_id) AND COALESCE(later.finished_at, {old}) >= {old}",
            ),
            "delivery.uid NOT IN (SELECT card FROM digest)",
            "delivery.uid NOT IN (SELECT count_card FROM alert WHERE count_card IS NOT NULL)",
            "delivery.uid NOT IN (SELECT waiting_card FROM alert WHERE state = 'queued' AND waiting_card > '')",
            _no("job", "job.approval = 'pending' AND job.cards LIKE '%' || delivery.uid || '%'"),
        ),
        bookkeeping=("+delivery.state = 'superseded' AND delivery.updates IS NOT NULL",),
    ),
    RetentionRule("receipt", ("receipt.created_at < {unclickable}",), key="key", bookkeeping=_ALL),
    RetentionRule(
        "authorisation",
        (
            "authorisation.open_for IS NULL",
            "COALESCE(authorisation.expires_at, 0) < {old}",
            _some("authorisation AS later", "later.id > authorisation.id"),
        ),
        bookkeeping=_ALL,
    ),
    RetentionRule(
        "file_part",
        ("file_part.created_at < {unclickable}", *_in_no_delivery("'queued', 'sending'")),
        bookkeeping=_in_no_delivery(GIVEN_UP),
        rows_per_write=1,
    ),
    RetentionRule("kept_message", ("kept_message.expires_at < {old}",), bookkeeping=_ALL),
    RetentionRule("card_copy", ("card_copy.created_at < {unclickable}",), bookkeeping=_ALL),
    RetentionRule("audit_entry", ("audit_entry.at < {unaudited}",)),
    RetentionRule("agent_leave", ("agent_leave.until < {old}",), bookkeeping=_ALL),
)
BOOKKEEPING_RULES = tuple(
    replace(rule, conditions=(*rule.bookkeeping, *rule.conditions)) for rule in RULES if rule.bookkeeping
)

EXEMPT = {
    "person": "One row for each person, which holds the owner's say on their access.",
    "chat": "One row for each chat.",
    "guest_group": "One row for each group whose members are let in. It is deleted when they no longer are.",
    "chat_group": "One row for each group, which holds its settings.",
    "fact": "One row for each setting, alerting app, greeted group and commented document, two for each node,"
    " two for each guest who has used up an allowance,"
    " one for the latest list of terminal conversations, and at most 201 for the latest self-test.",
    "node": "One row for each machine. Its epoch must never start again.",
    "user_grant": "An authorisation that is in force. It is deleted when it ends.",
    "console_pass": "Each new link or sign-in deletes those that have expired.",
    "spending": "A row a day for each person, group and schedule. Totals must outlast the turns.",
    "call_count": "A few rows a month.",
    "history_cursor": "One row for each recently active chat and topic. The next gap deletes the others.",
    "watcher": "It is deleted when its client leaves.",
}
