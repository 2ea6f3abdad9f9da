"""Reads what people can see in the sandbox. Only the decisions come from larkwatch's database."""

import json
from collections.abc import Collection, Iterator

from benchmarks.chaos.agents import ANSWERED
from benchmarks.chaos.checker import Answer, Evidence, Request
from benchmarks.chaos.company import Company
from benchmarks.chaos.environment import ChaosEnvironment
from sandbox import Chat, Message, Person
from sandbox.cards.view import callback_value, enabled_buttons, english
from sandbox.state.comments import Comment

RETRY, STOP = "Retry", "Stop"
FAILED_IN_A_COMMENT = "⚠️"


def failures(company: Company) -> list[tuple[Person, Message]]:
    """The cards that offer a retry, each with someone who may press it."""
    places = [(person, person.chat) for person in (company.owner, *company.with_built_in)]
    places += [(company.owner, group) for group in company.groups]
    return [(person, card) for person, chat in places for card in chat.from_bot if RETRY in card.buttons]


def finished_texts(company: Company) -> Iterator[tuple[str, str, str]]:
    """The conversation, id and text of all that reads as an answer. A failure may hold part of one, and is none."""
    for person in company.with_attached:
        yield from ((person.chat.id, one.id, one.text) for one in person.chat.from_bot if not one.card)
    for chat in _hosted_chats(company):
        for message in chat.from_bot:
            if not _is_unfinished(message) and not _has_failed(message):
                yield _conversation_of(message), message.id, message.text
    for document in company.documents:
        for comment in document.comments:
            replies = (reply for reply in comment.from_bot if FAILED_IN_A_COMMENT not in reply.text)
            yield from ((comment.id, reply.id, reply.text) for reply in replies)


async def gather(stage: ChaosEnvironment, before_retries: Collection[str]) -> Evidence:
    feishu, company, crowd = stage.feishu, stage.company, stage.crowd
    requests = [Request(number, person.chat.id, 0) for number, person in crowd.promised.items()]
    acknowledged = [*crowd.clicks, *(f"schedule {id_}" for id_ in crowd.schedules)]
    for number, said in crowd.said.items():
        heard = feishu.delivery_of(said).acknowledged_at
        requests.append(
            Request(number, _conversation_of(said), said.created.timestamp(), heard and heard.timestamp())
        )
        acknowledged += [said.id] if heard else []
    decided = await stage.cluster.rows("SELECT key, payload FROM event WHERE outcome != 'pending'")
    return Evidence(
        acknowledged=acknowledged,
        decisions=[_event_of(key, json.loads(payload)) for key, payload in decided],
        requests=requests,
        answers=[
            Answer(conversation, tuple(map(int, ANSWERED.findall(text))), id_ not in before_retries)
            for conversation, id_, text in finished_texts(company)
        ],
        other_messages=list(_cards_and_failures(company)),
        unfinished=[
            f"{card.id} in {chat.id}"
            for chat in _hosted_chats(company)
            for card in chat.from_bot
            if _is_unfinished(card)
        ],
    )


def _cards_and_failures(company: Company) -> Iterator[str]:
    """Questions and announcements carry their number, and a failure's button names its turn."""
    for person in company.with_attached:
        yield from (f"the card {one.text[:300]!r} {one.title}" for one in person.chat.from_bot if one.card)
    for chat in (company.owner.chat, *_hosted_chats(company)):
        for message in chat.from_bot:
            if button := next(filter(None, map(_retry_button, message.versions)), None):
                yield f"the failure {callback_value(button)}"


def _retry_button(card: dict) -> dict | None:
    return next((one for one, _ in enabled_buttons(card) if english(one.get("text")) == RETRY), None)


def _has_failed(message: Message) -> bool:
    return any(map(_retry_button, message.versions))


def _is_unfinished(message: Message) -> bool:
    return STOP in message.buttons


def _hosted_chats(company: Company) -> list[Chat]:
    return [*(person.chat for person in company.with_built_in), *company.groups]


def _conversation_of(said: Message | Comment) -> str:
    if isinstance(said, Comment):
        return said.id
    return said.chat.id if said.chat.private else said.root_id or said.id


def _event_of(key: str, payload: dict) -> str:
    """By what it holds rather than by its key, so that one event under two keys counts twice."""
    if "schedule_id" in payload:
        return f"schedule {payload['schedule_id']}"
    return payload.get("comment_id") or payload.get("message", payload).get("message_id") or key
