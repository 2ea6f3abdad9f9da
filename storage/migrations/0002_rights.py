import json
import re
from typing import Any

from tortoise import fields, migrations
from tortoise.indexes import Index
from tortoise.migrations import operations as ops

from storage.db import sql
from storage.fields import IdentifierField, InstantField, JsonField, NamesField
from storage.indexes import IndexWhere

MADE_BY_SOMEONE = ("schedule", "job", "hook")
SECOND = 1_000_000
FULL_PART = 10_000
"""A text was split only when it had filled a message, and so took at least this many bytes."""


async def bound_creators(apps: Any, editor: Any) -> None:
    """In format 1, what an attached agent made for a guest or a member had the owner's rights."""
    known = await sql.rows(
        "SELECT value FROM fact WHERE key LIKE '%:app_owner' OR key LIKE '%:claimed_owner'"
        " UNION SELECT starter FROM session WHERE acts_for_owner"
    )
    owners = {row[0] for row in known}
    for table in MADE_BY_SOMEONE:
        for row in await sql.rows(f"SELECT id, creator, origin, created_for FROM {table}"):
            number, creator, origin, person = row[0], json.loads(row[1]), json.loads(row[2]), row[3]
            is_for_a_guest = bool(creator.pop("guest", None))
            is_for_another = creator["role"] == "agent" and person and person not in owners
            if is_for_another and (expert := await _expert_reached(origin, is_for_a_guest)):
                place = {key: value for key, value in origin.items() if key != "reply_to"}
                creator["person"] = person if person.startswith("ou_") else None
                creator["bounds"] = {
                    "expert": expert,
                    "profile": {"runtime": "watch"},
                    "address": place,
                    "acts_for_owner": False,
                    "restricted": True,
                }
            # Without a session, it was made on a card, by that person.
            if creator.get("person") in owners - {None} and not creator.get("session_id"):
                creator["on_owners_words"] = True
            for_owner = creator.get("on_owners_words") or (creator.get("bounds") or {}).get(
                "acts_for_owner", True
            )
            await sql.execute(
                f"UPDATE {table} SET creator = ?, for_owner = ? WHERE id = ?",
                *(json.dumps(creator), for_owner, number),
            )
    await _mark_owners_letters(owners)


async def _mark_owners_letters(owners: set[str]) -> None:
    """Those that have yet to be settled."""
    schedules = {row[0] for row in await sql.rows("SELECT id FROM schedule WHERE for_owner")}
    unsettled = await sql.rows(
        "SELECT mail.id, letter, acts_for_owner FROM mail JOIN session ON session.id = session_id"
        " WHERE state IN ('waiting', 'reserved', 'leased') AND kind IN ('fire', 'task', 'callback')"
    )
    for row in unsettled:
        letter = json.loads(row[1])
        if letter["kind"] == "fire":
            from_owner = letter["schedule_id"] in schedules
        else:
            from_owner = letter["open_id"] in owners if letter.get("open_id") else bool(row[2])
        await sql.execute(
            "UPDATE mail SET letter = ? WHERE id = ?", json.dumps(letter | {"from_owner": from_owner}), row[0]
        )


async def _expert_reached(origin: dict[str, Any], is_for_a_guest: bool) -> str | None:
    """The attached expert that others could ask there, if any."""
    chat = origin["chat"]
    is_open = "SELECT 1 FROM chat_group WHERE id = ? AND (collaboration OR watched_since IS NOT NULL)"
    if not (is_for_a_guest or origin.get("kind") == "comment" or await sql.rows(is_open, chat)):
        return None
    found = await sql.rows(
        "SELECT expert FROM session WHERE chat_id = ? AND runtime = 'watch' AND has_had_a_message"
        " ORDER BY id DESC LIMIT 1",
        chat,
    )
    return str(found[0][0]) if found else None


async def merge_notices(apps: Any, editor: Any) -> None:
    """In format 1, telling someone besides the owner made a second notice of the same thing."""
    for row in await sql.rows("SELECT id, pool, last_at, delivery FROM notice WHERE pool LIKE ?", "% for %"):
        pool, _, person = row[1].rpartition(" for ")
        owners = await sql.rows(
            "SELECT id, copies FROM notice WHERE pool = ? AND first_at <= ? ORDER BY id DESC LIMIT 1",
            pool,
            row[2],
        )
        if owners:
            copies = json.loads(owners[0][1] or "{}") | ({person: row[3]} if row[3] else {})
            await sql.execute("UPDATE notice SET copies = ? WHERE id = ?", json.dumps(copies), owners[0][0])
            await sql.execute("DELETE FROM notice WHERE id = ?", row[0])


async def join_parts(apps: Any, editor: Any) -> None:
    """Format 1 did not record which messages were parts of one text. It matters for those that are not out."""
    unsent = "SELECT * FROM delivery WHERE state IN ('queued', 'sending', 'failed', 'uncertain') ORDER BY id"
    joined: set[int] = set()
    for row in await sql.rows(unsent):
        if row["id"] in joined:
            continue
        parts = [row]
        while (earlier := await _neighbour(parts[0], "<", "DESC")) and _continues(parts[0], earlier):
            parts.insert(0, earlier)
        while (later := await _neighbour(parts[-1], ">", "ASC")) and _continues(later, parts[-1]):
            parts.append(later)
        for number, part in enumerate(parts if parts[1:] else [], start=1):
            joined.add(part["id"])
            await sql.execute(
                "UPDATE delivery SET part_of = ?, part_number = ?, part_count = ? WHERE id = ?",
                *(parts[0]["uid"], number, len(parts), part["id"]),
            )


async def _neighbour(row: Any, side: str, order: str) -> Any:
    """The nearest on that side that answers the same event. An answer's card can be long before its rest."""
    same, values = (
        ("event_id = ?", [row["event_id"]])
        if row["event_id"]
        else ("id BETWEEN ? AND ?", [row["id"] - 1, row["id"] + 1])
    )
    if json.loads(row["content"]).get("apology"):  # Of all that a turn says, only its answer has one.
        same, values = f"{same} AND content LIKE ?", [*values, '%"apology":{%']
    found = await sql.rows(
        f"SELECT * FROM delivery WHERE {same} AND +conversation = ? AND id {side} ? ORDER BY id {order} LIMIT 1",
        *(*values, row["conversation"], row["id"]),
    )
    return found[0] if found else None


def _continues(row: Any, earlier: Any) -> bool:
    content, before = json.loads(row["content"]), json.loads(earlier["content"])
    if content["kind"] not in ("message", "post") or before["kind"] not in (content["kind"], "last_frame"):
        return False
    if row["awaited_until"] or earlier["awaited_until"]:  # One call has one deadline.
        return bool(row["awaited_until"] == earlier["awaited_until"]) and _is_full(earlier)
    numbered = json.dumps(content.get("apology") or content.get("about"))
    if number := re.search(r'refused part (\d+) of \d+|\((\d+)/\d+\)"$', numbered):
        return int(number[1] or number[2]) > 1
    is_same_write = abs(row["created_at"] - earlier["created_at"]) < SECOND
    return is_same_write and not (before.get("apology") or content.get("apology")) and _is_full(earlier)


def _is_full(row: Any) -> bool:
    """Or it was cut for its tables, of which a card takes three."""
    return len(row["content"].encode()) > FULL_PART or row["content"].count("|") > 18


def _flag(model: str, name: str, default: bool) -> ops.AddField:
    return ops.AddField(model, name, fields.BooleanField(default=default, db_default=default))


class Migration(migrations.Migration):
    dependencies = [("models", "0001_initial")]

    operations = [
        _flag("Session", "restricted", False),
        *(_flag(model, "for_owner", True) for model in ("LiveCard", "Proposal", "Schedule", "Job", "Hook")),
        _flag("Task", "is_clone", False),
        ops.AddField("Batch", "source", fields.TextField(null=True)),
        _flag("Batch", "blocking", False),
        ops.AddField("Batch", "connection", IdentifierField(255, null=True)),
        _flag("Mail", "repeated_unread", False),
        ops.RenameModel("Leave", "Consent"),
        ops.AddField("Consent", "conversation", IdentifierField(255, null=True)),
        ops.AddField("Consent", "subject", IdentifierField(255, null=True)),
        ops.AddField("Consent", "view", fields.TextField(null=True)),
        ops.AddField("Event", "due_at", InstantField(null=True)),
        ops.AddField("Event", "order_key", IdentifierField(255, null=True)),
        ops.AddField("Event", "deferred_at", InstantField(null=True)),
        ops.AddField("Event", "attempts", fields.IntField(default=0, db_default=0)),
        ops.AddField("Event", "wait_notice", IdentifierField(255, null=True)),
        ops.AddIndex(
            "Event", IndexWhere(fields=["chat_id", "id"], name="event_deferred", where="due_at IS NOT NULL")
        ),
        ops.AddIndex(
            "Event", IndexWhere(fields=["due_at"], name="event_by_due_time", where="due_at IS NOT NULL")
        ),
        ops.AddField("Event", "dismissed_at", InstantField(null=True)),
        ops.AddField("Delivery", "dismissed_at", InstantField(null=True)),
        ops.AddField("Delivery", "part_of", IdentifierField(255, null=True)),
        ops.AddField("Delivery", "part_number", fields.IntField(default=1, db_default=1)),
        ops.AddField("Delivery", "part_count", fields.IntField(default=1, db_default=1)),
        ops.AddIndex(
            "Delivery",
            IndexWhere(
                fields=["part_of", "state", "id"], name="delivery_by_whole", where="part_of IS NOT NULL"
            ),
        ),
        ops.AddField("Notice", "body", fields.TextField(null=True)),
        ops.AddField("Notice", "story", IdentifierField(255, null=True)),
        ops.AddField("Notice", "copies", fields.TextField(null=True)),
        ops.RunPython(bound_creators),
        ops.RunPython(merge_notices),
        ops.RunPython(join_parts),
        ops.AddField("Session", "replaced_at", InstantField(null=True)),
        ops.AddField("Session", "title", fields.TextField(null=True)),
        ops.AddIndex(
            "Session",
            IndexWhere(
                fields=["chat_id", "id"],
                name="session_earlier",
                where="conversation IS NULL AND has_had_a_message",
            ),
        ),
        ops.AddField("Mail", "awaits_words", fields.BooleanField(default=False, db_default=False)),
        ops.AddField("Mail", "steered_into", fields.BigIntField(null=True)),
        ops.AddField("Mail", "steered_at", InstantField(null=True)),
        ops.AddField("Session", "background_since", fields.BigIntField(null=True)),
        ops.AddField("Session", "planned_by", IdentifierField(255, null=True)),
        *(ops.AddField("Approval", name, IdentifierField(255, null=True)) for name in ("kind", "speaker")),
        *(ops.AddField("Approval", name, fields.TextField(null=True)) for name in ("offer", "reason")),
        _flag("Approval", "granted", False),
        ops.CreateModel(
            name="PermissionGrant",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("session_id", fields.BigIntField()),
                ("kind", IdentifierField(255)),
                ("subject", fields.TextField()),
                ("speaker", IdentifierField(255)),
                ("granted_by", IdentifierField(255)),
                ("created_at", InstantField()),
            ],
            options={
                "table": "permission_grant",
                "app": "models",
                "indexes": [Index(fields=["session_id"], name="grant_by_session")],
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Incident",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("chat_id", IdentifierField(255)),
                ("identity", IdentifierField(255)),
                ("monitor", fields.TextField()),
                ("title", fields.TextField()),
                ("severity", IdentifierField(255, null=True)),
                ("state", IdentifierField(255)),
                ("members", JsonField()),
                ("omitted", fields.IntField(default=0)),
                ("links", JsonField()),
                ("repeats", fields.IntField(default=0)),
                ("reopenings", fields.IntField(default=0)),
                ("started_at", InstantField()),
                ("opened_at", InstantField()),
                ("reported_at", InstantField()),
                ("ended_at", InstantField(null=True)),
                ("acknowledged_by", IdentifierField(255, null=True)),
                ("first_acknowledged_at", InstantField(null=True)),
                ("silenced_by", IdentifierField(255, null=True)),
                ("silenced_until", InstantField(null=True)),
                ("resolved_by", IdentifierField(255, null=True)),
                ("escalate_at", InstantField(null=True)),
                ("escalated_at", InstantField(null=True)),
                ("notes", JsonField()),
                ("event_id", fields.BigIntField()),
                ("needs_first_look", fields.BooleanField(default=True)),
                ("conclusion", fields.TextField(null=True)),
                ("card", IdentifierField(255, null=True)),
                ("message_id", IdentifierField(255, null=True)),
                ("is_bare", fields.BooleanField(default=False)),
                ("posted_at", InstantField()),
                ("drawn_at", InstantField()),
                ("redraw_at", InstantField(null=True)),
                ("announced_at", InstantField(null=True)),
                ("awaited", IdentifierField(255, null=True)),
                ("due_at", InstantField(null=True)),
            ],
            options={
                "table": "incident",
                "app": "models",
                "indexes": [
                    Index(fields=["identity", "id"], name="incident_by_identity"),
                    Index(fields=["chat_id", "posted_at"], name="incident_by_chat"),
                    Index(fields=["state", "chat_id"], name="incident_by_state"),
                    Index(fields=["opened_at"], name="incident_by_time"),
                    Index(fields=["event_id"], name="incident_by_event"),
                    IndexWhere(fields=["due_at"], name="incident_by_due_time", where="due_at IS NOT NULL"),
                    IndexWhere(fields=["awaited"], name="incident_awaiting", where="awaited IS NOT NULL"),
                ],
                "pk_attr": "id",
                "table_description": "One outage that a monitor reported, with its repeats and flaps, and the card that shows it.",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Monitor",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("name", fields.TextField()),
                ("chat_id", IdentifierField(255)),
                ("digest", IdentifierField(255, unique=True)),
                ("sealed", fields.TextField()),
                ("created_at", InstantField()),
                ("removed_at", InstantField(null=True)),
                ("last_posted_at", InstantField(null=True)),
                ("last_refused_at", InstantField(null=True)),
                ("last_refusal", fields.TextField(null=True)),
            ],
            options={"table": "monitor", "app": "models", "pk_attr": "id"},
            bases=["Model"],
        ),
        ops.AddField("Alert", "reading", fields.TextField(null=True)),
        ops.AddField("Alert", "is_merging", fields.BooleanField(default=False, db_default=False)),
        ops.AddIndex("Alert", IndexWhere(fields=["chat_id", "id"], name="alert_merging", where="is_merging")),
        *(ops.AddField("Session", name, IdentifierField(255, null=True)) for name in ("model", "effort")),
        ops.AddField("Memory", "offers", fields.TextField(null=True)),
        *(
            ops.AddField("Turn", name, fields.BigIntField(null=True))
            for name in ("input_tokens", "output_tokens", "cost_micros")
        ),
        ops.AddField("Turn", "currency", IdentifierField(255, null=True)),
        ops.CreateModel(
            name="Question",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("turn_id", fields.BigIntField()),
                ("form", JsonField()),
                ("state", IdentifierField(255)),
                ("answered_by", IdentifierField(255, null=True)),
                ("shown", JsonField()),
                ("sealed", fields.TextField(null=True)),
                ("created_at", InstantField()),
                ("expires_at", InstantField()),
                ("closed_at", InstantField(null=True)),
                ("card", IdentifierField(255, null=True)),
            ],
            options={
                "table": "question",
                "app": "models",
                "indexes": [Index(fields=["turn_id"], name="question_by_turn")],
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="TurnDiff",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("turn_id", fields.BigIntField(unique=True)),
                ("data", fields.TextField()),
            ],
            options={"table": "turn_diff", "app": "models", "pk_attr": "id"},
            bases=["Model"],
        ),
        *(
            ops.AddField("Hook", name, fields.TextField(null=True))
            for name in ("secret_env", "events", "prompt")
        ),
        ops.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("at", InstantField()),
                ("via", IdentifierField(255)),
                ("person", IdentifierField(255, null=True)),
                ("agent", fields.TextField(null=True)),
                ("kind", IdentifierField(255)),
                ("action", IdentifierField(255)),
                ("subject", fields.TextField()),
                ("before", JsonField()),
                ("after", JsonField()),
            ],
            options={
                "table": "audit_entry",
                "app": "models",
                "indexes": [Index(fields=["kind", "id"], name="audit_entry_by_kind")],
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="CardCopy",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("original", IdentifierField(255)),
                ("copy", IdentifierField(255, unique=True)),
                ("person", IdentifierField(255)),
                ("created_at", InstantField()),
            ],
            options={
                "table": "card_copy",
                "app": "models",
                "indexes": [Index(fields=["original"], name="card_copy_by_original")],
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        *(
            ops.AddField("Person", name, NamesField(null=True, default=()))
            for name in ("other_experts", "group_experts")
        ),
        ops.CreateModel(
            name="GuestGroup",
            fields=[
                ("id", IdentifierField(255, primary_key=True, unique=True, db_index=True)),
                ("name", fields.TextField()),
                ("experts", NamesField(null=True, default=())),
                ("members", NamesField(null=True, default=())),
                ("listed_at", InstantField(null=True)),
                ("problem", fields.TextField(null=True)),
            ],
            options={"table": "guest_group", "app": "models", "pk_attr": "id"},
            bases=["Model"],
        ),
        ops.CreateModel(
            name="KeptMessage",
            fields=[
                ("id", fields.BigIntField(generated=False, primary_key=True, unique=True, db_index=True)),
                ("chat_id", IdentifierField(255)),
                ("sender_id", IdentifierField(255)),
                ("expires_at", InstantField()),
            ],
            options={
                "table": "kept_message",
                "app": "models",
                "indexes": [Index(fields=["chat_id", "sender_id"], name="kept_message_by_sender")],
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        ops.CreateModel(
            name="Spending",
            fields=[
                ("id", fields.BigIntField(generated=True, primary_key=True, unique=True, db_index=True)),
                ("day", IdentifierField(255)),
                ("person", IdentifierField(255)),
                ("group_id", IdentifierField(255)),
                ("schedule_id", fields.BigIntField()),
                ("currency", IdentifierField(255)),
                ("turns", fields.BigIntField()),
                ("input_tokens", fields.BigIntField()),
                ("output_tokens", fields.BigIntField()),
                ("cost_micros", fields.BigIntField()),
            ],
            options={
                "table": "spending",
                "app": "models",
                "unique_together": (("day", "person", "group_id", "schedule_id", "currency"),),
                "pk_attr": "id",
            },
            bases=["Model"],
        ),
        *(ops.AddField(model, "held_for", IdentifierField(255, null=True)) for model in ("Mail", "Turn")),
        ops.AddField("Mail", "held_at", InstantField(null=True)),
        ops.AddField("Review", "mentions", fields.TextField(null=True)),
    ]
