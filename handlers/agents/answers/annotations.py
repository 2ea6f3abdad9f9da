"""What is shown with a hosted agent's answer: its pictures, the people it mentions, and the speech it answers."""

import asyncio
import logging

from cards.kit.prose import may_have_pictures, with_names, with_pictures
from core.caller import Caller, Role, hosted_client
from handlers.access.authority import with_limits
from handlers.agents.pictures import collect_pictures
from handlers.agents.session_scope import scope_of_session
from handlers.base.services import Services
from sessions.hosted.live_turn import LiveTurn, Summary
from storage.models import Mail, Session, Turn

log = logging.getLogger(__name__)

MAX_MESSAGES_SEARCHED = 20
MAX_MENTIONS = 20


async def annotate(services: Services, live: LiveTurn, session: Session, has_succeeded: bool) -> None:
    """Completes the summary of a turn that is about to end. It runs on the node that has the session's files."""
    turn, summary = live.turn, live.summary
    letters = [
        mail.letter for mail in await Mail.filter(batch_id=turn.batch_id, kind="message").order_by("id")
    ]
    summary.heard = " / ".join(filter(None, (letter.get("heard") for letter in letters)))
    if "<at" in live.text:
        names = await mentionable(session.id)
        _, people = await asyncio.to_thread(with_names, live.text, names)
        summary.mentions = {person: names[person] for person in people[:MAX_MENTIONS]}
    # A task's result goes to the agent that asked for it, and that decides what to show.
    if may_have_pictures(live.text) and has_succeeded and turn.trigger != "task":
        scope = await scope_of_session(services, session)
        caller = Caller(Role.SESSION, hosted_client(session.id, session.expert), scope=scope)
        caller = await with_limits(services.clock, services.sessions, caller)
        in_card = bool(turn.address and not turn.address.traits.diverts_cards)
        pictures = await collect_pictures(services, caller, live.text, in_card=in_card)
        summary.pictures, summary.lacks_pictures = pictures.keys, bool(pictures.refused)
        summary.files += pictures.files
        for target, why in pictures.refused.items():
            log.warning("Turn %s does not show the picture %.200r. %s", turn.id, target, why)


async def mentionable(session_id: int) -> dict[str, str]:
    """The names, by open id, of those whom people have lately mentioned in this session.

    An answer can mention nobody else, so no text that an agent repeats can notify a new person, or everyone.
    """
    mails = (
        await Mail.filter(session_id=session_id, kind="message").order_by("-id").limit(MAX_MESSAGES_SEARCHED)
    )
    return {who: name for mail in mails for who, name in mail.letter.get("mentions", {}).items()}


def shown_answer(turn: Turn) -> str:
    """The answer as people get it, with names for its mentions and image keys for its pictures' paths."""
    summary = Summary.model_validate(turn.summary)
    return with_pictures(with_names(turn.answer, summary.mentions)[0], summary.pictures)
