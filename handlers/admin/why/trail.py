"""Reads the rows that events left behind, with a few queries for a whole page of them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tortoise import Model

from core.untrusted_text import unescape
from feishu.comments import COMMENT_ADDED
from feishu.content import text_of
from feishu.events import MESSAGE_RECEIVED, MalformedEvent
from feishu.messages import Message
from storage.db import sql
from storage.models import (
    Alert,
    Approval,
    Delivery,
    Event,
    JobRun,
    LiveCard,
    Mail,
    Question,
    Review,
    Run,
    Turn,
)
from storage.reasons import Settlement

Row = TypeVar("Row", bound=Model)

WITHOUT_CONTENT = "id, uid, event_id, state, address, updates, created_at, awaited_until, error"
MAX_VALUES_PER_QUERY = 5000


@dataclass(frozen=True)
class Trail:
    """An event with the rows that handling it produced. Every list is ordered by id."""

    event: Event
    mail: Mail | None
    """The event's mailbox item. A long message is split into several, and this is the last."""
    turns: list[Turn]
    approvals: list[Approval]
    questions: list[Question]
    deliveries: list[Delivery]
    """Only the columns in `WITHOUT_CONTENT` are loaded. An answer to several events is in the trail of each."""
    cards: dict[str, LiveCard]
    """The agent's cards among the deliveries, by delivery id."""
    alert: Alert | None
    reviews: list[Review]
    run: Run | None
    scripts: list[JobRun]

    def is_elsewhere(self, delivery: Delivery) -> bool:
        """Whether it went to another conversation than the event's."""
        here = self.event.address
        return here is not None and not here.contains_address(delivery.address)

    @property
    def replies(self) -> list[Delivery]:
        """What an agent sent to the event's conversation by calling a tool."""
        return [one for one in self.deliveries if is_from_a_tool(one) and not self.is_elsewhere(one)]


def is_from_a_tool(delivery: Delivery) -> bool:
    return delivery.awaited_until is not None and not delivery.updates


async def trail_of(event: Event) -> Trail:
    return (await trails_of([event]))[0]


async def trails_of(events: Sequence[Event]) -> list[Trail]:
    ids = [event.id for event in events]
    mails = {mail.event_id: mail for mail in await _rows(Mail, "event_id", ids)}
    batch_ids = {mail.batch_id for mail in mails.values() if mail.batch_id}
    turns = _by(await _rows(Turn, "batch_id", batch_ids), lambda turn: turn.batch_id)
    turn_ids = [turn.id for some in turns.values() for turn in some]
    approvals = _by(await _rows(Approval, "turn_id", turn_ids), lambda approval: approval.turn_id)
    questions = _by(await _rows(Question, "turn_id", turn_ids), lambda question: question.turn_id)
    alerts = {alert.event_id: alert for alert in await _rows(Alert, "event_id", ids)}
    reviews = _by(
        await _rows(Review, "alert_id", [one.id for one in alerts.values()]), lambda one: one.alert_id
    )
    runs = {run.event_id: run for run in await _rows(Run, "event_id", ids)}
    scripts = _by(await _rows(JobRun, "event_id", ids), lambda script: script.event_id)
    deliveries = await _deliveries(events, mails, hosted=turns.keys())
    from_tools = {one.uid for some in deliveries.values() for one in some if is_from_a_tool(one)}
    cards = {card.id: card for card in await _rows(LiveCard, "id", from_tools)}

    def trail(event: Event) -> Trail:
        mail, alert, sent = mails.get(event.id), alerts.get(event.id), deliveries[event.id]
        its_turns = turns.get(mail.batch_id, []) if mail else []
        return Trail(
            event=event,
            mail=mail,
            turns=its_turns,
            approvals=[approval for turn in its_turns for approval in approvals.get(turn.id, [])],
            questions=[question for turn in its_turns for question in questions.get(turn.id, [])],
            deliveries=sent,
            cards={one.uid: cards[one.uid] for one in sent if one.uid in cards},
            alert=alert,
            reviews=reviews.get(alert.id, []) if alert else [],
            run=runs.get(event.id),
            scripts=scripts.get(event.id, []),
        )

    return [trail(event) for event in events]


async def _deliveries(
    events: Sequence[Event], mails: dict[int, Mail], *, hosted: Collection[int]
) -> dict[int, list[Delivery]]:
    """Returns deliveries by event id. An answer names only one of the events that it answers, so all are searched."""
    batch_ids = {mail.batch_id for mail in mails.values() if mail.batch_id}
    in_batches = (
        "SELECT mail.id, batch_id, session_id, event_id, settled_by, sender_id FROM mail"
        f" CROSS JOIN event ON event.id = mail.event_id WHERE batch_id IN ({sql.slots(batch_ids)})"
    )
    batches = _by(await sql.report(in_batches, *batch_ids) if batch_ids else [], lambda row: row["batch_id"])
    sources: dict[int, tuple[set[int], set[int]]] = {}
    for event in events:
        whole, tools_only = sources[event.id] = {event.id}, set[int]()
        if not (mail := mails.get(event.id)):
            continue
        batch = batches.get(mail.batch_id, [])
        if mail.batch_id in hosted:
            whole.add(min(row["event_id"] for row in batch))
            tools_only.update(row["event_id"] for row in batch)
        elif mail.answered_with:
            tools_only.add(mail.answered_with)
        elif mail.kind == "message":  # A card settles nothing, so it leaves no `answered_with`.
            tools_only.update(row["event_id"] for row in batch if _continues(row, mail, event))
    wanted = {event_id for whole, tools_only in sources.values() for event_id in whole | tools_only}
    by_event = _by(await _rows(Delivery, "event_id", wanted, WITHOUT_CONTENT), lambda one: one.event_id)
    return {
        event_id: sorted(
            (
                delivery
                for source in whole | tools_only
                for delivery in by_event.get(source, [])
                if source in whole or is_from_a_tool(delivery)
            ),
            key=lambda delivery: delivery.id,
        )
        for event_id, (whole, tools_only) in sources.items()
    }


def _continues(other: Any, mail: Mail, event: Event) -> bool:
    is_theirs = (other["session_id"], other["sender_id"]) == (mail.session_id, event.sender_id)
    return bool(is_theirs and other["id"] > mail.id and other["settled_by"] != Settlement.REPLY)


async def _rows(model: type[Row], column: str, values: Collection[object], columns: str = "*") -> list[Row]:
    rows, wanted = [], list(values)
    for start in range(0, len(wanted), MAX_VALUES_PER_QUERY):
        some = wanted[start : start + MAX_VALUES_PER_QUERY]
        query = f"SELECT {columns} FROM {sql.table_of(model)} WHERE {column} IN ({sql.slots(some)})"
        rows += sql.as_models(model, await sql.report(f"{query} ORDER BY +id", *some))
    return rows


Item = TypeVar("Item")


def _by(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def message_in(event: Event) -> Message | None:
    """Returns the event's message, or None if it is no message, was pruned or is malformed."""
    try:
        return Message.from_stored(event.payload) if event.type == MESSAGE_RECEIVED else None
    except MalformedEvent:
        return None


def sender_of(event: Event) -> str | None:
    """Returns the sender's id. An undecided or set-aside event has none stored, so it is read from the payload."""
    return event.sender_id or ((message.sender_id or None) if (message := message_in(event)) else None)


def event_text(trail: Trail) -> str:
    if message := message_in(trail.event):
        return text_of(message)
    is_comment = trail.event.type == COMMENT_ADDED
    return unescape(trail.mail.letter.get("text", "")) if is_comment and trail.mail else ""
