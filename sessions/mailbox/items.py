"""What a mailbox holds: an accepted event, in the terms in which an agent will get it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, TypeAdapter

from core.address import Address
from core.caller import Source, SourceKind
from core.untrusted_text import escape

SenderRole = Literal["owner", "member", "app"]


class MessageItem(BaseModel, frozen=True):
    kind: Literal["message"] = "message"
    address: Address
    message_id: str
    sender_id: str
    role: SenderRole
    name: str | None = None
    thread_id: str | None = None
    text: str
    quoted: str | None = None
    quoted_id: str | None = None
    mentions: dict[str, str] = {}
    """The names, by open id, of those whom the sender mentioned, as Feishu reports them. Typed text adds nobody."""
    heard: str | None = None
    """The transcript of the sender's voice message."""
    written_at: datetime
    source: Literal["group_watch"] | None = None
    """Set for an alert: nobody asked the agent, which is to take a first look."""
    instructions: str | None = None
    review: bool = False
    command: str | None = None
    """The text, if it may be one of a hosted agent's own commands. It is then a turn by itself."""

    @property
    def handle(self) -> str:
        return self.message_id

    @property
    def origin(self) -> Source | None:
        """Whose words these are, or None for the owner's. A comment never is: others can edit its document."""
        if self.source:
            return Source(kind="alert", address=self.address)
        if self.address.traits.in_document:
            return Source(
                kind="comment", address=self.address, person=self.sender_id, asked_by=self.sender_id
            )
        if self.role != "owner":
            return Source(
                kind="message", address=self.address, person=self.sender_id, asked_by=self.sender_id
            )
        return None


class CallbackItem(BaseModel, frozen=True):
    """A click on a card, or the card's expiry. What was typed stays sealed in the event."""

    kind: Literal["callback"] = "callback"
    address: Address
    card_id: str
    message_id: str
    open_id: str
    action: str
    value: dict[str, Any]
    passwords: tuple[str, ...] = ()
    """The names of the answers that are passwords."""
    title: str | None = None
    at: datetime
    from_owner: bool = False
    """The card was sent with the owner's rights, and nobody else clicked it."""
    targets: tuple[Address, ...] = ()
    """The conversations where the owner asked, if an attached agent sent this card to someone for the owner."""
    asked_by: str | None = None
    """The `asked_by` in the source of the batch in which the card was sent, as with `made_by`."""
    made_by: str | None = None
    without_policy_allow: bool = False

    @property
    def handle(self) -> str:
        return self.card_id

    @property
    def origin(self) -> Source | None:
        if self.from_owner:
            return None
        return _source(
            "card", self, person=self.open_id or None, asked_by=self.asked_by, targets=self.targets
        )

    def role(self, owner: str | None) -> SenderRole | None:
        """The role of whoever clicked, or None if nobody did."""
        return None if not self.open_id else "owner" if self.open_id == owner else "member"


class FireItem(BaseModel, frozen=True):
    kind: Literal["fire"] = "fire"
    address: Address
    schedule_id: int
    label: str
    due_at: datetime
    created_for: str | None = None
    run_id: int | None = None
    """Set, like `prompt`, for all but a reminder: the run, whose report goes to the schedule's targets."""
    prompt: str | None = None
    changed_items: str | None = None
    """What made its gate fire, already labelled as material."""
    trigger: str = "scheduled"
    silent_ok: bool = False
    late: bool = False
    chain: int = 1
    posted: bool = False
    """No agent came for it in time, so we posted its label ourselves."""
    posted_before: int = 0
    """How many earlier fires it stands for, which we posted too."""
    from_owner: bool = False
    """Its schedule was made on the owner's words."""
    made_by: str | None = None
    """Who made its schedule, and so is charged for it."""
    without_policy_allow: bool = False

    @property
    def handle(self) -> str:
        return self.address.handle

    @property
    def origin(self) -> Source | None:
        return None if self.from_owner else _source("schedule", self, person=self.created_for)

    def for_agent(self) -> "FireItem":
        """The item with others' words escaped. Its label is stored as typed, since we may post it ourselves."""
        if self.from_owner:
            return self
        return self.model_copy(
            update={"label": escape(self.label), "prompt": self.prompt and escape(self.prompt)}
        )


class TaskItem(BaseModel, frozen=True):
    kind: Literal["task"] = "task"
    address: Address
    task_id: str
    prompt: str
    chain: int = 0
    from_owner: bool = False
    made_by: str | None = None
    """The person who is charged for it, and the schedule whose run submitted it."""
    schedule_id: int | None = None

    @property
    def handle(self) -> str:
        return self.task_id

    @property
    def origin(self) -> Source | None:
        return None if self.from_owner else Source(kind="task", address=self.address, made_by=self.made_by)


class EmittedEventItem(BaseModel, frozen=True):
    """What a job or a hook emitted. Its name and payload are material, whoever wrote them."""

    kind: Literal["event"] = "event"
    address: Address
    source: Literal["job", "hook"]
    source_id: str
    name: str
    event: str | None = None
    """The sender's name for what happened, as GitHub and GitLab give one."""
    prompt: str | None = None
    """What the hook's creator asks to be done with each call. It is already escaped, unless it is the owner's."""
    payload: JsonValue
    at: datetime
    created_for: str | None = None
    chain: int = 1
    made_by: str | None = None
    targets: tuple[Address, ...] = ()
    without_policy_allow: bool = True

    @property
    def handle(self) -> str:
        return self.address.handle

    @property
    def origin(self) -> Source:
        name = f"{self.source_id} ({self.name})" if self.source == "hook" else self.source_id
        return _source(self.source, self, person=self.made_by, name=name, targets=self.targets)


MailboxItem = MessageItem | CallbackItem | FireItem | TaskItem | EmittedEventItem
MAILBOX_ITEM_ADAPTER: TypeAdapter[MailboxItem] = TypeAdapter(
    Annotated[MailboxItem, Field(discriminator="kind")]
)


def source_of(items: Sequence[MailboxItem]) -> Source | None:
    """The source of a batch's items, or None if all are the owner's words. They share their rights: see `by_rights`."""
    if not (sources := [source for item in items if (source := item.origin)]):
        return None
    asked = [source for source in sources if source.asked_by] or sources
    careful = any(source.without_policy_allow for source in sources)
    return asked[-1].model_copy(update={"run_ids": runs_in(items), "without_policy_allow": careful})


def runs_in(items: Sequence[MailboxItem]) -> tuple[int, ...]:
    return tuple(item.run_id for item in items if isinstance(item, FireItem) and item.run_id)


def _source(kind: SourceKind, item: CallbackItem | FireItem | EmittedEventItem, **details: Any) -> Source:
    return Source(
        kind=kind,
        address=item.address,
        made_by=item.made_by,
        without_policy_allow=item.without_policy_allow,
        **details,
    )


@dataclass(frozen=True)
class LeasedItem:
    """A mailbox item as it is handed to an agent."""

    item: MailboxItem
    redelivered: bool = False
    answers: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why the answers are missing."""
