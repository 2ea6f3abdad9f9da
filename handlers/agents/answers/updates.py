"""Puts a turn's updates in the outbox: its card, a wait for an offline node, and its final answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from cards.agents.turn import (
    EndedTurnView,
    LiveTurnView,
    ended_card,
    ended_post,
    file_not_sent_card,
    live_card,
    moved_card,
    part_withheld_card,
    with_start,
    without_text,
)
from cards.agents.turn_activity import duration
from cards.agents.turn_status import NODE_OFFLINE
from cards.delivery.messages import Part, SplitReport, report_parts
from core.address import Address
from core.config.settings import Settings
from core.language import Language, LocalizedText
from handlers.agents.answers.annotations import shown_answer
from handlers.agents.answers.permissions import asked_below_its_card, fold_request, show_request
from handlers.agents.answers.views import ended_view
from handlers.agents.silence import is_event_turn, is_silent_event_turn
from handlers.base.content import LastFrame, MessageContent, StoredFile, StreamingCard
from handlers.base.messenger import card_content, part_content
from handlers.base.services import Services
from handlers.delivery.card_updates import is_showing
from handlers.delivery.messages import without_needless_quote
from sessions.hosted.background import BACKGROUND
from sessions.hosted.hub import HostedSessions
from sessions.hosted.live_turn import Summary
from sessions.hosted.questions import has_asked
from sessions.hosted.steering import was_steered
from sessions.updates import ApprovalClosed, ApprovalOpened, TurnEnded, TurnQueued, TurnStranded, Update
from storage.db.transaction import Transaction
from storage.models import Delivery, Session, Turn, TurnState
from storage.repositories.outbox import Outbox

LONG_RUN = timedelta(minutes=1)
FINISHED = LocalizedText(
    en="Finished after {time}. The answer is above.", zh="已完成，用时 {time}，回答见上方卡片。"
)
MENTIONED = LocalizedText(en="The answer above mentions you.", zh="上面的回答提到了你。")
NOT_FINISHED = LocalizedText(
    en="The run ended unfinished after {time}. Its card says why.",
    zh="运行在 {time}后结束，未能完成，原因见上方卡片。",
)


@dataclass(frozen=True)
class AnswerLayout:
    """An answer as the text on its card, and the parts that follow."""

    start: str
    rest: list[Part]


def render_answer(settings: Settings, turn: Turn, session: Session) -> AnswerLayout | None:
    """Splits an answer into its card and further parts. It runs before the write, as it can take almost a second."""
    return _layout(turn, session) if turn.address else None


def _layout(turn: Turn, session: Session) -> AnswerLayout:
    view, rest = with_start(ended_view(turn, session), shown_answer(turn))
    return AnswerLayout(view.text, rest)


async def open_card(
    tx: Transaction, outbox: Outbox, hosting: HostedSessions, turn: Turn, address: Address
) -> None:
    view = LiveTurnView(
        turn=turn.id,
        phase="starting" if turn.holder else "waiting",
        waits_for=turn.waits_for,
        is_background=turn.trigger == BACKGROUND,
    )
    content = StreamingCard(card=live_card(view).to_json()).model_dump()
    event_id = await hosting.turns.first_event_id(turn)
    address = await without_needless_quote(tx, address)
    card = await outbox.add(tx, address, content, event_id=event_id)
    await hosting.turns.set_card(tx, turn, card.uid)


async def close_card(
    tx: Transaction,
    services: Services,
    turn: Turn,
    session: Session,
    address: Address,
    prepared: Sequence[object],
) -> None:
    event_id = await services.hosting.turns.first_event_id(turn)
    layout = next((one for one in prepared if isinstance(one, AnswerLayout)), None) or _layout(turn, session)
    view = ended_view(turn, session).model_copy(
        update={"text": layout.start, "further_parts": len(layout.rest)}
    )
    if view.end == "recalled":
        # Its topic may have gone with the question, and nobody is waiting: nothing new is posted.
        if turn.card and await _may_be_showing(services.outbox, turn.card):
            await services.messenger.update(
                tx, address, turn.card, ended_card(view).to_json(), event_id=event_id
            )
        return
    call = turn.card and turn.requester and completion_notice(turn, succeeded=view.end == "succeeded")
    moves = await _ends_on_a_new_card(services.outbox, turn, address)
    if moves and call and address.is_group:
        view = view.model_copy(update={"mentions": (turn.requester,)})
    frame = last_frame(view, services.settings.lang)
    if moves or not turn.card:
        first = (
            await services.outbox.add(tx, address, _as_message_content(frame).model_dump(), event_id=event_id)
        ).uid
    # Under heavy load a turn can end before its card is sent. Rewriting that card makes one call instead of three.
    elif address.private or not await services.outbox.rewrite(
        tx, turn.card, _as_message_content(frame).model_dump()
    ):
        first = (
            await services.outbox.add(tx, address, frame.model_dump(), updates=turn.card, event_id=event_id)
        ).uid
    else:
        first = turn.card
    if moves and turn.card:
        if await _may_be_showing(services.outbox, turn.card):
            await services.messenger.update(tx, address, turn.card, moved_card().to_json(), event_id=event_id)
        await services.hosting.turns.set_card(tx, turn, first)
    rest = await _send_parts(tx, services.outbox, address, layout.rest, after=1, event_id=event_id)
    await services.outbox.link_parts(tx, [first, *(part.uid for part in rest)])
    summary = Summary.model_validate(turn.summary)
    for path in summary.files:
        file = StoredFile(path=path, apology=card_content(file_not_sent_card()))
        await services.outbox.add(tx, address, file.model_dump(), event_id=event_id)
    # A mention that is edited into a card notifies nobody.
    if summary.mentions and address.is_group and view.end == "succeeded":
        await services.messenger.send_text(
            tx, address, MENTIONED, event_id=event_id, mentions=tuple(summary.mentions)
        )
    if call and turn.requester and not moves:
        await services.messenger.send_text(tx, address, call, event_id=event_id, mentions=(turn.requester,))


async def _ends_on_a_new_card(outbox: Outbox, turn: Turn, address: Address) -> bool:
    """Whether the turn's requests, questions or follow-ups would otherwise stand below its answer."""
    if turn.state == TurnState.CANCELLED:
        return False  # Whoever stops a turn waits for no answer.
    return (
        await asked_below_its_card(outbox, turn, address)
        or await has_asked(turn)
        or (turn.state == TurnState.SUCCEEDED and await was_steered(turn))
    )


async def send_markdown(
    tx: Transaction,
    settings: Settings,
    outbox: Outbox,
    address: Address,
    markdown: str,
    *,
    heading: LocalizedText | str | None,
    event_id: int | None = None,
    split: SplitReport | None = None,
) -> list[Delivery]:
    """Queues Markdown of any length, as one or more messages in order. Raises `Refusal` if it is empty."""
    parts = report_parts(markdown, heading, settings.lang, split)
    deliveries = await _send_parts(tx, outbox, address, parts, after=0, event_id=event_id)
    await outbox.link_parts(tx, [part.uid for part in deliveries])
    return deliveries


def last_frame(view: EndedTurnView, language: Language) -> LastFrame:
    withheld = without_text(view, "withheld")
    return LastFrame(
        card=ended_card(view).to_json(),
        plain=ended_post(view, language),
        emptied=ended_card(without_text(view, "sent_plain")).to_json(),
        apology=LastFrame(card=ended_card(withheld).to_json(), plain=ended_post(withheld, language)),
    )


def completion_notice(turn: Turn, *, succeeded: bool) -> LocalizedText | None:
    """The message that tells the requester that a long run has ended, since editing a card notifies nobody."""
    waited = (turn.finished_at or turn.created_at) - turn.created_at
    if waited <= LONG_RUN or turn.halted_by == turn.requester:
        return None
    return (FINISHED if succeeded else NOT_FINISHED).format(time=duration(waited))


def _as_message_content(frame: LastFrame) -> MessageContent:
    apology = frame.apology and _as_message_content(frame.apology)
    return MessageContent(msg_type="interactive", content=frame.card, plain=frame.plain, apology=apology)


async def _may_be_showing(outbox: Outbox, card: str) -> bool:
    delivery = await outbox.find(card)
    return bool(delivery and (is_showing(delivery) or delivery.is_pending))


async def _send_parts(
    tx: Transaction,
    outbox: Outbox,
    address: Address,
    parts: Sequence[Part],
    *,
    after: int,
    event_id: int | None,
) -> list[Delivery]:
    deliveries = []
    for number, part in enumerate(parts, start=after + 1):
        words = part_content(part, fallback_card=part_withheld_card(number, after + len(parts)))
        deliveries.append(await outbox.add(tx, address, words.model_dump(), event_id=event_id))
    return deliveries


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    """Opens and closes the cards of a turn and of its permission requests.

    A comment thread cannot show a turn's card, so `handlers.comments.answers` answers there.
    """
    match update:
        case TurnQueued(turn) if is_event_turn(turn):
            pass
        case TurnEnded(turn) if is_silent_event_turn(turn):
            pass
        case TurnQueued(turn) if turn.address and not turn.address.traits.diverts_cards:
            await open_card(tx, services.outbox, services.hosting, turn, turn.address)
        case TurnEnded(turn, session, prepared) if turn.address and not turn.address.traits.diverts_cards:
            await close_card(tx, services, turn, session, turn.address, prepared)
        case ApprovalOpened(approval, turn, session) if turn.address:
            await show_request(tx, services, approval, turn, session, turn.address)
        case ApprovalClosed(approval, turn, session):
            await fold_request(tx, services, approval, turn, session)


async def notify_if_node_offline(tx: Transaction, services: Services, update: Update) -> None:
    """Tells the conversation that its turn waits for an offline node, unless a new turn's card already says so."""
    if not isinstance(update, TurnQueued | TurnStranded):
        return
    turn = update.turn
    if (
        turn.waits_for
        and turn.address
        and (isinstance(update, TurnStranded) or turn.address.traits.diverts_cards)
    ):
        event_id = await services.hosting.turns.first_event_id(turn)
        await services.messenger.send_text(
            tx, turn.address, NODE_OFFLINE.format(node=turn.waits_for), event_id=event_id
        )
