"""Review mode: an agent's conclusion reaches its topic only once someone publishes it."""

from collections.abc import Collection

from cards.agents.turn import file_not_sent_card
from cards.group_watch import MAX_INLINE_CHARACTERS, DecideReview, ReviewView, review_card
from cards.kit.components import Card, toast
from cards.kit.markdown import escape
from core.address import Address
from core.caller import Caller
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.group_settings import find_group
from handlers.access.topics import alert_under_review, refuse_if_under_review, responders_of
from handlers.agents.answers.annotations import shown_answer
from handlers.agents.answers.updates import MENTIONED, send_markdown
from handlers.base.admins import active_admins
from handlers.base.clicks import unknown_card
from handlers.base.content import StoredFile
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.messenger import card_content
from handlers.base.notices import notify_owner
from handlers.base.sends import SendRequest, SendResult
from handlers.base.services import Services
from handlers.group_watch.alerts.queue import address_of
from handlers.group_watch.alerts.repeat_cards import show_count
from handlers.group_watch.responders import refusal_for
from sessions.hosted.live_turn import Summary
from sessions.updates import TurnEnded, Update
from storage.db.transaction import Transaction
from storage.models import Alert, Event, Outcome, Review, Turn, TurnState
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox

DRAFT = LocalizedText(en="Draft: {title}", zh="待审结论：{title}")
NO_CONCLUSION = LocalizedText(en="An alert under review got no conclusion", zh="有一条待审告警没有得出结论")
ALREADY_DECIDED = LocalizedText(en="That has already been decided.", zh="这条已经处理过了。")


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not (isinstance(update, TurnEnded) and update.turn.trigger == "review"):
        return
    if (turn := update.turn).state != TurnState.SUCCEEDED:
        return
    alert = await Alert.get(event_id=await services.hosting.turns.first_event_id(turn))
    if turn.answer.strip() or turn.summary.get("files"):
        markdown = turn.answer.strip() and shown_answer(turn)
        await submit(
            tx, services, alert, markdown, Summary.model_validate(turn.summary).mentions, turn_id=turn.id
        )
    else:
        await notify_owner(
            tx, services, f"review in {alert.chat_id}", NO_CONCLUSION, alert.title, story=alert.message_id
        )


async def take_conclusion(
    services: Services, caller: Caller, request: SendRequest, address: Address
) -> SendResult | None:
    """Text that an attached agent sends to a topic under review goes to the reviewers. All else is refused."""
    # A hosted agent's final answer is its conclusion, so taking this too would make two of them.
    if not (request.text and not caller.scope and (alert := await alert_under_review(address))):
        await refuse_if_under_review(caller, address)
        return None
    markdown = request.text if request.is_markdown else escape(request.text)

    async def store(tx: Transaction) -> str:
        await services.sessions.mailbox.settle_answered(tx, alert.message_id)
        return str((await submit(tx, services, alert, markdown, request.mentions)).id)

    await services.database.write_once(caller.key, store)
    return SendResult(
        message_id="", chat_id=alert.chat_id, sent=False, msg_type="interactive", in_review=True
    )


async def submit(
    tx: Transaction,
    services: Services,
    alert: Alert,
    markdown: str,
    mentions: Collection[str],
    *,
    turn_id: int | None = None,
) -> Review:
    # An agent that is handed an alert again may well conclude the same again.
    if same := await Review.filter(alert_id=alert.id, text=markdown).first():
        return same
    group = await find_group(alert.chat_id)
    review = await tx.create(
        Review,
        alert_id=alert.id,
        turn_id=turn_id,
        text=markdown,
        mentions=" ".join(mentions) or None,
        cards={},
        created_at=services.clock.now(),
    )
    card = await _card(alert, review)
    admins = await active_admins(services.settings, services.identity)
    reviewers = (services.identity.owner, *admins, *await responders_of(services.settings, group))
    for reviewer in filter(None, dict.fromkeys(reviewers)):
        address = await private_chat_with(reviewer)
        # A draft that is too long for the card is sent in full, so that reviewers can read it before publishing.
        if len(markdown) > MAX_INLINE_CHARACTERS:
            await send_markdown(
                tx,
                services.settings,
                services.outbox,
                address,
                markdown,
                heading=DRAFT.format(title=alert.title),
                event_id=alert.event_id,
            )
        await _send_files(tx, services.outbox, address, alert, review)
        review.cards[reviewer] = (
            await services.messenger.send_card(tx, address, card, event_id=alert.event_id)
        ).uid
    await tx.save(review, update_fields=["cards"])
    return review


async def on_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideReview
) -> ClickResult:
    if not (review := await Review.get_or_none(id=action.review)):
        return unknown_card()
    alert = await Alert.get(id=review.alert_id)
    if refusal := await refusal_for(services.settings, services.identity, alert.chat_id, click):
        return refusal
    own_card = review.cards.get(click.open_id)
    if review.verdict:
        decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
        return ClickResult(decision, toast("info", ALREADY_DECIDED), await _card(alert, review), own_card)
    review.verdict, review.decided_by = "published" if action.publish else "discarded", click.open_id
    await tx.save(review, update_fields=["verdict", "decided_by"])
    if action.publish:
        if review.text:
            await send_markdown(
                tx,
                services.settings,
                services.outbox,
                address_of(alert),
                review.text,
                heading=None,
                event_id=alert.event_id,
            )
        await _send_files(tx, services.outbox, address_of(alert), alert, review)
        if people := _mentioned(review):
            await services.messenger.send_text(
                tx, address_of(alert), MENTIONED, event_id=alert.event_id, mentions=people
            )
        if alert.count > 1 or alert.recovered_at:
            await show_count(tx, services, alert, alert.event_id, review=False)
    card = await _card(alert, review)
    for reviewer, uid in review.cards.items():
        if reviewer != click.open_id and (shown := await services.outbox.find(uid)):
            await services.messenger.update(tx, shown.address, uid, card.to_json())
    reason = Reason.REVIEW_PUBLISHED if action.publish else Reason.REVIEW_DISCARDED
    return ClickResult(Decision(Outcome.HANDLED, reason), card=card, card_id=own_card)


def _mentioned(review: Review) -> tuple[str, ...]:
    return tuple((review.mentions or "").split())


async def _files(review: Review) -> list[str]:
    turn = await Turn.get(id=review.turn_id) if review.turn_id else None
    return Summary.model_validate(turn.summary).files if turn else []


async def _send_files(
    tx: Transaction, outbox: Outbox, address: Address, alert: Alert, review: Review
) -> None:
    for path in await _files(review):
        file = StoredFile(path=path, apology=card_content(file_not_sent_card()))
        await outbox.add(tx, address, file.model_dump(), event_id=alert.event_id)


async def _card(alert: Alert, review: Review) -> Card:
    group = await find_group(alert.chat_id)
    view = {
        "id": review.id,
        "group": (group and group.name) or alert.chat_id,
        "alert": alert.title,
        "text": review.text,
        "files": len(await _files(review)),
        "mentions": _mentioned(review),
        "verdict": review.verdict,
        "decided_by": review.decided_by,
    }
    return review_card(ReviewView.model_validate(view))
