"""Whether a message is for an agent. Each refusal has a reason, which is stored."""

from dataclasses import dataclass

from feishu.messages import Message
from storage.reasons import Reason


@dataclass(frozen=True)
class AdmissionFacts:
    """What is known of the bot and of a message's sender."""

    bot_open_id: str
    owner: str | None
    may_ask: bool
    """The sender has been let in here: to a private chat, by collaboration, or as a topic's responder."""
    is_blocked: bool = False
    needs_mention: Reason | None = Reason.NOT_MENTIONED
    """Why a group's message is not for the bot unless it mentions it. None for a follow-up in a topic."""


def admit(message: Message, standing: AdmissionFacts) -> Reason | None:
    private = message.chat_type == "p2p"
    if message.sender_id == standing.bot_open_id:
        return Reason.OWN_MESSAGE
    # Answering another bot could start a loop.
    if message.sender_type != "user" or not message.sender_id:
        return Reason.NOT_A_PERSON
    if message.deleted:
        return Reason.RECALLED
    if not private and not message.mentions_id(standing.bot_open_id):
        # It may have been meant for people, so it gets no refusal.
        return standing.needs_mention or (_refusal(message, standing) and Reason.STARTER_MAY_NOT_ASK)
    return _refusal(message, standing)


def _refusal(message: Message, standing: AdmissionFacts) -> Reason | None:
    if standing.owner is None:
        return Reason.NO_OWNER
    if message.sender_id == standing.owner:
        return None
    if standing.is_blocked:
        return Reason.BLOCKED
    if standing.may_ask:
        return None
    return Reason.STRANGER if message.chat_type == "p2p" else Reason.GROUP_IS_OWNER_ONLY
