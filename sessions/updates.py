"""The updates that `Sessions.announce` passes to every `Feature.on_update`, within the write that caused them.

Each class names the modules that handle it, in their function `on_update` unless another is named.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from core.config.settings import Settings
from sessions.mailbox.items import MailboxItem
from storage.db.transaction import Transaction
from storage.models import Approval, Mail, Question, Session, Turn


@dataclass(frozen=True)
class MailPosted:
    # An event's mail began to wait, and no agent has had it. Handled in `handlers/spending/meter.py`.
    session: Session
    event_id: int
    item: MailboxItem


@dataclass(frozen=True)
class BatchHandedOver:
    # An attached agent was leased this mail. Handled in `handlers/spending/meter.py`.
    handed: Sequence[tuple[Mail, MailboxItem]]


@dataclass(frozen=True)
class AllowanceRenewed:
    """A person whose allowance was used up has room again.

    Handled in `handlers/spending/meter.py` and `handlers/automation/schedules/held_runs.py`.
    """

    person: str


@dataclass(frozen=True)
class BatchReturnedToMailbox:
    """A batch was released with unsettled mail, which will be handed over again.

    Handled in `handlers/im_tools/progress.py`.
    """

    batch_id: int


@dataclass(frozen=True)
class SettledWithoutReply:
    """Nothing will answer this mail: the agent has moved on from it, its sender skipped it, or access was revoked.

    Handled in `handlers/comments/answers.py`.
    """

    mails: Sequence[Mail]


@dataclass(frozen=True)
class SettledUnread:
    """A client was handed some mail twice, and never gave a sign of having read it.

    Handled in `handlers/agents/watch_tool.py`.
    """

    client_name: str


@dataclass(frozen=True)
class ClientLeft:
    # An attached client has gone, and its leases were released. Handled in `handlers/im_tools/progress.py`.
    client_id: str


@dataclass(frozen=True)
class ListenerLost:
    """A client no longer counts as attached, so mail may be waiting with nobody to collect it.

    Handled in `handlers/chat/no_agent_notice.py`.
    """


@dataclass(frozen=True)
class TurnQueued:
    # A turn was created. Handled in `handlers/agents/answers/updates.py` (also by `notify_if_node_offline`)
    # and `handlers/group_watch/alerts/failures.py`, and charged in `handlers/spending/meter.py`.
    turn: Turn
    session: Session


@dataclass(frozen=True)
class TurnStranded:
    """A turn that was queued earlier now waits for a node that is offline.

    Handled by `notify_if_node_offline` in `handlers/agents/answers/updates.py`.
    """

    turn: Turn
    session: Session


@dataclass(frozen=True)
class TurnEnded:
    """A turn ended in any way, a crash included. If it was stopped, its processes are gone by now.

    Handled under `handlers/`: `agents/answers/updates.py` shows the answer, and `comments/answers.py` posts it as a
    comment. Also in `automation/schedules/results.py`, `group_watch/alerts/review.py`,
    `group_watch/alerts/failures.py`, `im_tools/progress.py`, `spending/meter.py` and `base/metrics.py`.
    """

    turn: Turn
    session: Session
    prepared: Sequence[object] = ()
    """What listeners worked out before the write, so as not to hold it up. After a crash there is nothing."""


@dataclass(frozen=True)
class TurnSteered:
    # The agent of a running turn took these messages. Handled in `handlers/chat/follow_ups.py`.
    mails: Sequence[Mail]


@dataclass(frozen=True)
class BackgroundWorkEnded:
    # An agent was closed while work that `turn` had left was running. Handled in `handlers/agents/background_work.py`.
    turn: Turn


@dataclass(frozen=True)
class ApprovalOpened:
    # An agent asked a person for permission. Handled in `handlers/agents/answers/updates.py`.
    approval: Approval
    turn: Turn
    session: Session


@dataclass(frozen=True)
class ApprovalClosed:
    """A permission request closed without a click on its card: by a reply, by its expiry, or with its turn.

    Handled in `handlers/agents/answers/updates.py`.
    """

    approval: Approval
    turn: Turn
    session: Session


@dataclass(frozen=True)
class QuestionAsked:
    # A coding agent waits for a form. Handled in `handlers/agents/answers/questions.py`.
    question: Question
    turn: Turn


@dataclass(frozen=True)
class QuestionClosed:
    # It was answered, skipped or withdrawn, or has expired. Handled in `handlers/agents/answers/questions.py`.
    question: Question


@dataclass(frozen=True)
class AccessChanged:
    """Someone may have lost the right to work that is waiting or under way.

    Handled in `handlers/admin/revocation.py`.
    """

    settings: Settings
    """The settings as they will be once the write is committed."""


Update = (
    AccessChanged
    | MailPosted
    | BatchHandedOver
    | AllowanceRenewed
    | BatchReturnedToMailbox
    | SettledWithoutReply
    | SettledUnread
    | ClientLeft
    | ListenerLost
    | TurnQueued
    | TurnStranded
    | TurnEnded
    | TurnSteered
    | BackgroundWorkEnded
    | ApprovalOpened
    | ApprovalClosed
    | QuestionAsked
    | QuestionClosed
)
Listener = Callable[[Transaction, Update], Awaitable[None]]
