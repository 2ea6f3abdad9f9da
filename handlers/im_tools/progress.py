"""Progress cards: their two tools, the Stop button, and what they show when their agent goes away."""

from typing import Literal

from pydantic import Field, model_validator

from cards.im_tools.progress import ProgressView, Steps, StopProgress, progress_card
from cards.kit.components import toast
from core.caller import Caller
from core.errors import Refusal
from core.language import LocalizedText
from core.operation import Arguments, Result, Structured
from feishu.events import Click
from handlers.access.authority import NeedsOwnerRights, may_post_in
from handlers.access.targets import TargetArguments
from handlers.base.clicks import unknown_card
from handlers.base.directory import with_known_chat
from handlers.base.feature import ClickResult
from handlers.base.messenger import Messenger
from handlers.base.sends import Posted
from handlers.base.services import Services
from handlers.delivery.results import posted_result
from handlers.im_tools.live_cards import (
    find_card,
    forward_to_agent,
    refusal_of,
    register_card,
    save_view,
    send_card,
)
from handlers.im_tools.questions import Title
from sessions.updates import BatchReturnedToMailbox, ClientLeft, TurnEnded, Update
from storage.db.transaction import Transaction, bind
from storage.models import CardKind, Event, Halt, LiveCard, Outcome, TurnState
from storage.reasons import Reason
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

ProgressReply = Literal["Updated.", "Task complete.", "User asked to stop — abort the task."]

STOPPING = LocalizedText(en="The agent is being told to stop.", zh="已通知 Agent 停止。")
ALREADY_OVER = LocalizedText(en="This task has already ended.", zh="这个任务已经结束了。")


class ProgressArguments(TargetArguments):
    title: Title
    steps: Steps
    current_step: int = Field(default=0, ge=0)
    """The step that is running, counted from 0."""

    @model_validator(mode="after")
    def _within_the_steps(self) -> "ProgressArguments":
        if self.current_step > len(self.steps):
            raise ValueError(f"`current_step` can be at most {len(self.steps)}, the number of steps")
        return self


class StepUpdate(Arguments):
    index: int = Field(ge=0)
    detail: str = ""


class PatchProgressArguments(Arguments):
    message_id: str
    current_step: int = Field(ge=0)
    """The step that is now running, counted from 0. The number of steps means that all are done."""
    step_updates: Structured[list[StepUpdate]] = Field(default_factory=list)
    error: str | None = None
    """Marks the current step as failed, with this text."""


class PatchProgressResult(Result):
    message_id: str
    result: ProgressReply


async def feishu_im_send_progress(services: Services, caller: Caller, arguments: ProgressArguments) -> Posted:
    """Show a task's steps on a card with a Stop button. Send it before the first step."""
    done = arguments.current_step == len(arguments.steps)
    view = ProgressView(
        id=new_delivery_id(),
        title=arguments.title,
        steps=arguments.steps,
        current_step=arguments.current_step,
        state="done" if done else "running",
    )
    destination = await arguments.destination(services, caller)
    record = bind(
        register_card,
        services.clock,
        services.database,
        services.sessions,
        caller,
        view.id,
        CardKind.PROGRESS,
        destination,
        view=view,
    )
    return posted_result(await send_card(services, caller, view.id, progress_card(view), destination, record))


async def feishu_im_patch_progress(
    services: Services, caller: Caller, arguments: PatchProgressArguments
) -> PatchProgressResult:
    """Move a progress card on after a step. If the result says that the user asked to stop, stop at once."""

    async def patch(tx: Transaction) -> ProgressReply:
        card = await find_card(arguments.message_id)
        unknown = "`message_id` is not a progress card: use the id that feishu_im_send_progress returned."
        if not card or card.kind != CardKind.PROGRESS:
            raise Refusal(unknown)
        if not may_post_in(caller, await with_known_chat(card.address)):
            raise NeedsOwnerRights(unknown)
        view = ProgressView.model_validate(card.view)
        if view.state == "stopped":
            return "User asked to stop — abort the task."
        moved = apply_progress(view, arguments)
        if moved != view:
            await _show(tx, services.messenger, card, moved)
        if card.client_id != caller.client.id:
            await tx.update(LiveCard.filter(id=card.id), client_id=caller.client.id, batch_id=None)
        return "Task complete." if moved.state == "done" else "Updated."

    return PatchProgressResult(message_id=arguments.message_id, result=await services.database.write(patch))


def apply_progress(view: ProgressView, patch: PatchProgressArguments) -> ProgressView:
    """The view with the patch applied. An interrupted or failed card runs again when its agent updates it."""
    steps = list(view.steps)
    if patch.current_step > len(steps):
        raise Refusal(f"`current_step` can be at most {len(steps)}, which means that all steps are done.")
    for update in patch.step_updates:
        if update.index >= len(steps):
            raise Refusal(
                f"`step_updates` names step {update.index}, but the steps run from 0 to {len(steps) - 1}."
            )
        steps[update.index] = steps[update.index].model_copy(update={"detail": update.detail or None})
    state = "failed" if patch.error else "done" if patch.current_step == len(steps) else "running"
    return view.model_copy(
        update={"steps": steps, "current_step": patch.current_step, "state": state, "error": patch.error}
    )


async def on_stop(
    tx: Transaction, services: Services, event: Event, click: Click, action: StopProgress
) -> ClickResult:
    card = await find_card(action.card)
    if not card or card.kind != CardKind.PROGRESS:
        return unknown_card()
    if refusal := await refusal_of(services.settings, services.sessions, services.identity, card, click):
        return refusal
    view = ProgressView.model_validate(card.view)
    if view.state not in ("running", "interrupted"):
        decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
        return ClickResult(decision, toast("info", ALREADY_OVER), progress_card(view), card.id)
    view = view.model_copy(update={"state": "stopped", "stopped_by": click.open_id})
    await save_view(tx, card, view, is_open=False)
    # A hosted agent would read the click only after its turn, so the turn is ended for it.
    if card.session_id and (turn := await services.hosting.turns.under_way_in(card.session_id)):
        await services.hosting.turns.halt(tx, turn, Halt.STOP, by=click.open_id)
        decision = Decision(Outcome.HANDLED, Reason.STOP)
    else:
        decision = await forward_to_agent(tx, services, event, card, click, "stop")
    return ClickResult(decision, toast("success", STOPPING), progress_card(view), card.id)


async def stop_progress(tx: Transaction, services: Services, card: LiveCard) -> None:
    """Marks a progress card as stopped. Its agent is told to stop when it next updates the card."""
    await _show(
        tx,
        services.messenger,
        card,
        ProgressView.model_validate(card.view).model_copy(update={"state": "stopped"}),
    )


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    running = LiveCard.filter(is_open=True, kind=CardKind.PROGRESS)
    match update:
        case ClientLeft(client_id):
            abandoned = await running.filter(client_id=client_id)
        case BatchReturnedToMailbox(batch_id):
            abandoned = await running.filter(batch_id=batch_id)
        case TurnEnded(turn) if turn.state != TurnState.SUCCEEDED:
            abandoned = await running.filter(session_id=turn.session_id)
        case _:
            return
    for card in abandoned:
        view = ProgressView.model_validate(card.view)
        if view.state == "running":
            await _show(tx, services.messenger, card, view.model_copy(update={"state": "interrupted"}))


async def _show(tx: Transaction, messenger: Messenger, card: LiveCard, view: ProgressView) -> None:
    await save_view(tx, card, view, is_open=view.state == "running")
    await messenger.update(tx, card.address, card.id, progress_card(view).to_json())
