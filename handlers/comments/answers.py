"""Posts a turn's answer or failure in its comment thread, where no card can show it, and clears the reactions."""

from cards.agents.turn import CUT_SHORT, WITHHELD, ended_card, file_not_sent_card
from cards.agents.turn_status import DONE, WARNINGS, result_display
from core.address import Address
from core.config.settings import Settings
from core.language import LocalizedText, joined
from handlers.agents.answers.annotations import shown_answer
from handlers.agents.answers.views import ended_view
from handlers.agents.silence import is_silent_event_turn
from handlers.base.content import StoredFile
from handlers.base.messenger import card_content
from handlers.base.services import Services
from handlers.comments.content import UNANNOUNCED, CommentText
from handlers.comments.reactions import clear_reactions, clear_reactions_for
from sessions.hosted.hub import HostedSessions
from sessions.hosted.live_turn import Summary
from sessions.updates import SettledWithoutReply, TurnEnded, Update
from storage.db.transaction import Transaction
from storage.repositories.outbox import Outbox

UNFINISHED = LocalizedText(
    en="⚠️ {title}. {cause} The details, and Retry, are in our private chat.",
    zh="⚠️ {title}。{cause}详情和「重试」在私聊里。",
)
STOPPED = LocalizedText(en="Stopped.", zh="已停止。")


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if isinstance(update, SettledWithoutReply):
        await clear_reactions_for(tx, services.outbox, update.mails)
    elif isinstance(update, TurnEnded) and (address := update.turn.address) and address.traits.in_document:
        await _answer(tx, services.settings, services.outbox, services.hosting, update, address)


async def _answer(
    tx: Transaction,
    settings: Settings,
    outbox: Outbox,
    hosting: HostedSessions,
    update: TurnEnded,
    address: Address,
) -> None:
    if is_silent_event_turn(update.turn):
        return
    turn, language = update.turn, settings.lang
    view, contents = ended_view(turn, update.session), []
    notes = [WARNINGS["context_lost"] for remark in view.remarks if remark.kind == "context_lost"]
    notes += [CUT_SHORT] if view.cut_short else []
    if view.end in ("cancelled", "recalled", "revoked"):
        notes.append(STOPPED)
    elif view.end != "succeeded":
        # An error's own text can name paths and hosts, and a document can have readers outside the company.
        verdict = result_display(view.end, view.fault)
        notes.append(UNFINISHED.format(title=verdict.title, cause=verdict.cause or ""))
        contents.append(card_content(ended_card(view)).model_dump() | UNANNOUNCED)
    text = joined([shown_answer(turn), *notes], "\n\n").in_language(language).strip() or DONE.in_language(
        language
    )
    summary = Summary.model_validate(turn.summary)
    answer = CommentText(
        text=text,
        is_markdown=True,
        mentions=tuple(summary.mentions),
        apology=CommentText(text=WITHHELD.in_language(language)),
    )
    contents.append(answer.model_dump())
    for path in summary.files:
        contents.append(StoredFile(path=path, apology=card_content(file_not_sent_card())).model_dump())
    event_id = await hosting.turns.first_event_id(turn)
    for content in contents:
        await outbox.add(tx, address, content, event_id=event_id)
    await clear_reactions(tx, outbox, address)
