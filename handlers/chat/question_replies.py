"""A message that is sent while an agent's question is open: it is the answer, or else it skips the question."""

from core.config.settings import Settings
from core.untrusted_text import escape
from feishu.messages import Message
from handlers.access.admin_rights import is_admin_of
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.chat.permission_replies import spoken_words, was_seen
from sessions.hosted.questions import form_of
from sessions.mailbox.items import MessageItem
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision


async def may_answer(
    settings: Settings, identity: Identity, turn: Turn, session: Session, open_id: str
) -> bool:
    """An answer gets the turn's rights. So the owner may, whoever the turn works for, and for a member an admin."""
    if open_id in (identity.owner, turn.requester):
        return True
    return turn.requester not in (None, identity.owner) and await is_admin_of(
        settings, identity, session, open_id
    )


async def answer_open_question(
    tx: Transaction,
    services: Services,
    event: Event,
    message: Message,
    item: MessageItem,
    here: Session | None,
) -> Decision | None:
    """None if the message is no answer. It then goes on as usual, and has skipped what it would wait behind."""
    questions = services.hosting.questions
    if item.command or not (here and (waiting := await questions.open_in(here.id))):
        return None
    turn = await Turn.get(id=waiting[0].turn_id)
    if not await may_answer(services.settings, services.identity, turn, here, item.sender_id):
        return None
    words = item.text if message.msg_type == "text" else escape(spoken_words(message, item) or "")
    for question in waiting:
        card = await services.outbox.find(question.card or "")
        if not (card and was_seen(card, event, item)):
            continue
        field = form_of(question).field_for_words if len(waiting) == 1 and words else None
        answers = {field.name: words} if field else None
        if await questions.answer(tx, question, answers, by=item.sender_id) and answers:
            return Decision(Outcome.HANDLED, Reason.QUESTION_ANSWERED)
    return None
