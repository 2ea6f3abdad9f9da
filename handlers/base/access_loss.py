"""The ways in which a person can lose access, with the text that explains each."""

from dataclasses import dataclass

from cards.kit.components import toast
from core.language import LocalizedText
from handlers.base.feature import ClickResult
from storage.models import Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision


@dataclass(frozen=True)
class AccessLoss:
    reason: Reason
    """The reason that is stored with the event's decision."""
    toast: LocalizedText
    cause: LocalizedText
    """Why a schedule, a job or a hook does not run."""


_NO_ACCESS = LocalizedText(
    en="That is no longer possible: the owner has ended the access that it needs.",
    zh="所有者已收回相应的授权，无法再这样操作。",
)
_CREATOR_HAS_NONE = LocalizedText(
    en="its creator no longer has access to the bot", zh="它的创建者已无权使用机器人"
)
BLOCKED = AccessLoss(Reason.BLOCKED, _NO_ACCESS, _CREATOR_HAS_NONE)
ACCESS_ENDED = AccessLoss(Reason.ACCESS_ENDED, _NO_ACCESS, _CREATOR_HAS_NONE)
EXPERT_CHANGED = AccessLoss(
    Reason.EXPERT_CHANGED,
    LocalizedText(
        en="That expert is no longer open to whoever asked. Please ask again in a new message.",
        zh="那位专家已不再对提问者开放，请重新发消息提问。",
    ),
    LocalizedText(
        en="its creator may no longer reach the expert that made it", zh="它的创建者已不能使用当时的专家"
    ),
)
GROUP_CLOSED = AccessLoss(
    Reason.GROUP_CLOSED,
    LocalizedText(
        en="This group is no longer open to whoever asked for that.",
        zh="这个群已不再对这项工作的发起人开放。",
    ),
    LocalizedText(
        en="its group is no longer watched, or open to its creator",
        zh="它所在的群已不再值守，或不再对它的创建者开放",
    ),
)
OWNERS_OWN = AccessLoss(
    Reason.OWNERS_OWN,
    LocalizedText(
        en="That conversation is the owner's own, so admins cannot act in it.",
        zh="那是所有者自己的会话，管理员不能参与。",
    ),
    LocalizedText(en="its conversation has become the owner's own", zh="它所在的会话已成为所有者自己的会话"),
)
COMMENTS_CLOSED = AccessLoss(
    Reason.COMMENTS_CLOSED,
    LocalizedText(
        en="That comment's author may no longer start work with this expert.",
        zh="那条评论的作者已不能使用这位专家。",
    ),
    LocalizedText(
        en="its creator may no longer start work with that expert from a comment",
        zh="它的创建者已不能通过评论使用这位专家",
    ),
)


def refused_click(loss: AccessLoss) -> ClickResult:
    return ClickResult(Decision(Outcome.REFUSED, loss.reason), toast("error", loss.toast))
