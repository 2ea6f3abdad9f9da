"""`/model`: the choice of model and reasoning effort for one conversation. The next turn applies it."""

from dataclasses import dataclass

from pydantic import BaseModel

from cards.admin.model_picker import (
    EFFORT_FIELD,
    EXPERTS_EFFORT,
    MODEL_FIELD,
    NO_CHOICE,
    ChooseModel,
    ModelPickerView,
    chosen_card,
    chosen_text,
    picker_card,
)
from cards.kit.components import toast
from cards.kit.text import sentences
from core.clock import Clock
from core.config.settings import Settings
from core.experts import Profile
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import OWNERS_SESSION, is_admin_of
from handlers.admin.menu.lookups import Lookup, known_models, request_lookup
from handlers.base.audit import ChangedBy, record_change
from handlers.base.clicks import OWNER_OR_ADMIN_ONLY, owners_own
from handlers.base.commands import QUOTES, Command, CommandRequest, reply_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.services import Services
from handlers.chat.conversations import session_for
from sessions.hosted.offers import known_offers
from sessions.runtimes.model_options import USUAL_EFFORTS
from storage.db.transaction import Transaction, bind
from storage.models import Event, Outcome, Session
from storage.reasons import Reason
from storage.repositories import facts, session_rows
from storage.repositories.inbox import Decision

WAITING_PREFIX = "model card: "
MAX_NAME_CHARACTERS = 200

UNCHECKED = LocalizedText(
    en="I do not have the agent's list of models yet, so that turn will say if it lacks this one.",
    zh="目前还没有 Agent 的模型列表，如果它不支持这个模型，下一轮会提示。",
)
APPLIED = LocalizedText(en="Applied.", zh="已应用。")
NOTHING_CHOSEN = LocalizedText(en="Choose a model first.", zh="请先选择模型。")
REPLACED = LocalizedText(
    en="That conversation has been replaced. Send /model again.", zh="那段会话已被取代，请重新发送 /model。"
)


class WaitingCard(BaseModel, frozen=True):
    """A card that waits for its runtime's models to be looked up."""

    session: int
    runtime: str


@dataclass(frozen=True)
class Catalogue:
    view: ModelPickerView
    is_known: bool
    """The agent or the endpoint has said what it has."""
    lookup: Lookup | None
    """How to ask, unless the agent tells us whenever it starts."""


async def _catalogue(settings: Settings, session: Session) -> Catalogue:
    profile, runtime = Profile.model_validate(session.profile), settings.runtimes.get(session.runtime)
    is_built_in = runtime is not None and runtime.kind == "model"
    model, effort = session.model or profile.model, session.effort or profile.reasoning_effort
    view = ModelPickerView(session=session.id, expert=session.expert, models={}, model=model, effort=effort)
    if not is_built_in and (offers := await known_offers(settings, session.expert, session.runtime, session)):
        offered = {
            "models": {choice.value: choice.label for choice in offers.models},
            "efforts": {choice.value: choice.label for choice in offers.efforts},
            "model": session.model or offers.model or model,
            "effort": session.effort or offers.effort or effort,
        }
        return Catalogue(view.model_copy(update=offered), is_known=True, lookup=None)
    lookup = Lookup(runtime=session.runtime, model=model or "")
    known = await known_models(lookup)
    # An endpoint may leave a model that works out of its list.
    names = [*known.names, *filter(None, (profile.model, session.model) if is_built_in else ())]
    efforts = USUAL_EFFORTS if is_built_in else known.efforts.get(lookup.model, ())
    listed = {
        "models": {name: name for name in names},
        "efforts": {name: name for name in efforts},
        "may_unset_effort": is_built_in,
        "problem": None if known.listed_at else known.problem,
    }
    return Catalogue(view.model_copy(update=listed), is_known=known.listed_at is not None, lookup=lookup)


def matching(typed: str, labels: dict[str, str]) -> list[str]:
    """The values that `typed` names: in full, or failing that after a provider's prefix, or failing that in part."""
    wanted = typed.casefold()
    names = {value: (value.casefold(), label.casefold()) for value, label in labels.items()}
    return (
        [value for value, both in names.items() if wanted == both[0]]
        or [
            value
            for value, both in names.items()
            if any(wanted in (one, one.rpartition("/")[2]) for one in both)
        ]
        or [value for value, both in names.items() if any(wanted in one for one in both)]
    )


def _split_effort(typed: str, view: ModelPickerView) -> tuple[str, str | None]:
    """The model's name and the effort that follows it, either of which may be missing."""
    name, _, last = typed.rpartition(" ")
    efforts = {value.casefold(): value for value in (*USUAL_EFFORTS, *view.efforts)}
    is_a_model = typed.casefold() in (one.casefold() for pair in view.models.items() for one in pair)
    if last.casefold() in efforts and not is_a_model:
        return name.strip(QUOTES), efforts[last.casefold()]
    return typed.strip(QUOTES), None


async def _model(services: Services, request: CommandRequest) -> Effects:
    if not request.context.is_owner_or_admin:
        return reply_with(services.messenger, request, OWNER_OR_ADMIN_ONLY, reason=Reason.OWNERS_COMMAND)
    if obstacle := request.context.obstacle:
        return reply_with(services.messenger, request, obstacle.words, reason=obstacle.reason)
    return bind(_choose_or_offer, services, request)


async def _may_choose(services: Services, session: Session, open_id: str) -> bool:
    return open_id == services.identity.owner or await is_admin_of(
        services.settings, services.identity, session, open_id
    )


async def _set_model(
    tx: Transaction, clock: Clock, session: Session, model: str | None, effort: str | None, *, by: str
) -> None:
    await session_rows.choose_model(tx, session.id, model, effort)
    await record_change(
        tx,
        clock,
        ChangedBy.in_chat(by),
        "settings",
        "changed",
        session.address.chat,
        before={"model": session.model, "reasoning_effort": session.effort},
        after={"model": model, "reasoning_effort": effort},
    )


async def _choose_or_offer(tx: Transaction, services: Services, request: CommandRequest) -> Decision:
    session = await session_for(tx, services, request.context)
    if not await _may_choose(services, session, request.context.sender):
        return await reply_with(services.messenger, request, OWNERS_SESSION, reason=Reason.OWNERS_OWN)(tx)
    catalogue = await _catalogue(services.settings, session)
    view = catalogue.view
    if catalogue.lookup:
        await request_lookup(tx, catalogue.lookup)
    elif not view.models:
        return await reply_with(services.messenger, request, NO_CHOICE)(tx)
    name, effort = _split_effort(request.argument, view)
    found = matching(name, view.models) if name else []
    is_unchecked = bool(name) and not catalogue.is_known and name not in view.models
    if is_unchecked or len(found) == 1 or (effort and not name):
        model = name if is_unchecked else next(iter(found), None)
        await _set_model(
            tx,
            services.clock,
            session,
            model or session.model,
            effort or session.effort,
            by=request.context.sender,
        )
        said = chosen_text(model and view.models.get(model, model), effort)
        return await reply_with(
            services.messenger, request, sentences(said, UNCHECKED if is_unchecked else None)
        )(tx)
    narrowed = {value: view.models[value] for value in found} or view.models
    changes = {
        "typed": name,
        "is_ambiguous": bool(found),
        "models": narrowed,
        "is_listing": not catalogue.is_known,
    }
    card = picker_card(view.model_copy(update=changes | {"effort": effort or view.effort}))
    sent = await services.messenger.send_card(tx, request.context.address, card, event_id=request.event.id)
    if not catalogue.is_known:
        await facts.set(
            tx, WAITING_PREFIX + sent.uid, WaitingCard(session=session.id, runtime=session.runtime)
        )
    return Decision(Outcome.HANDLED, Reason.COMMAND)


async def redraw_waiting_pickers(tx: Transaction, services: Services, lookup: Lookup) -> None:
    for uid, waiting in (await facts.with_prefix(WAITING_PREFIX, WaitingCard)).items():
        if waiting.runtime != lookup.runtime:
            continue
        await facts.delete(tx, WAITING_PREFIX + uid)
        sent, session = (
            await services.outbox.find(uid),
            await services.sessions.directory.get(waiting.session),
        )
        if sent and session and (sent.message_id or sent.is_pending):
            card = picker_card((await _catalogue(services.settings, session)).view)
            await services.messenger.update(tx, sent.address, uid, card.to_json(), event_id=sent.event_id)


async def on_choose(
    tx: Transaction, services: Services, event: Event, click: Click, action: ChooseModel
) -> ClickResult:
    session = await services.sessions.directory.get(action.session)
    if not (session and session.conversation):
        return ClickResult(Decision(Outcome.IGNORED, Reason.CARD_EXPIRED), toast("warning", REPLACED))
    if not await _may_choose(services, session, click.open_id):
        return owners_own(OWNERS_SESSION)
    form = click.form_value or {}
    model, effort = (
        str(given)[:MAX_NAME_CHARACTERS] if given else None
        for given in (action.unlisted or form.get(MODEL_FIELD), form.get(EFFORT_FIELD))
    )
    if not (model or effort):
        refused = Decision(Outcome.REFUSED, Reason.BAD_ANSWER, NOTHING_CHOSEN.en)
        return ClickResult(refused, toast("error", NOTHING_CHOSEN))
    view = (await _catalogue(services.settings, session)).view
    # An effort that was merely left as shown is no choice, and the new model may not have it.
    if effort in (None, view.effort):
        effort = session.effort
    model, effort = model or session.model, None if effort == EXPERTS_EFFORT else effort
    await _set_model(tx, services.clock, session, model, effort, by=click.open_id)
    decision = Decision(Outcome.HANDLED, Reason.MODEL_CHOSEN, " ".join(filter(None, (model, effort))))
    card = chosen_card(
        session.expert, model and view.models.get(model, model), effort and view.efforts.get(effort, effort)
    )
    return ClickResult(decision, toast("success", APPLIED), card)


MODEL = Command(
    "/model",
    LocalizedText(en="choose this conversation's model and effort", zh="选择这段会话的模型和推理强度"),
    _model,
    argument=LocalizedText(en="name", zh="名称"),
    takes_words=True,
    applies=lambda services, context: context.is_hosted,
    is_listed=lambda context: context.is_owner_or_admin,
)
