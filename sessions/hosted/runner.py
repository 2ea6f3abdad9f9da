"""Runs one turn to its end, whatever the agent does: answer, fail, fall silent, or be stopped."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

from core.config.settings import Settings
from core.home import Home
from sessions.hosted import workspaces
from sessions.hosted.agent_commands import CommandNotRun, command_prompt
from sessions.hosted.background import BACKGROUND
from sessions.hosted.checkout import Checkout
from sessions.hosted.diffs import Diff
from sessions.hosted.hub import HostedSessions
from sessions.hosted.live_turn import LiveTurn, Phase, ToolCall, ToolCalls
from sessions.hosted.modes import note_agents_mode, planned_by
from sessions.hosted.passwords import PasswordFilter
from sessions.hosted.permissions import current_profile
from sessions.hosted.pool import AgentPool
from sessions.hosted.snapshots import Snapshots
from sessions.hosted.steering import Steering
from sessions.hosted.transcript import Transcript
from sessions.hosted.turn_changes import TurnChanges, can_change_workspace, store_diff
from sessions.hosted.turn_permissions import DENIED_BEFORE, DENIED_WITH_REASON, TurnPermissions
from sessions.hosted.turns import FROM_PEOPLE, TurnOutcome, halt_topic
from sessions.hosted.workspaces import Folders
from sessions.mailbox.items import CallbackItem, LeasedItem, MessageItem
from sessions.runtimes.contract import (
    Agent,
    AgentFailure,
    Answers,
    AnswerText,
    Fault,
    Form,
    Offers,
    PermissionRequest,
    Progress,
    Prompt,
    StopReason,
    ToolUse,
    Usage,
)
from storage.cluster.spool import Spool
from storage.db import sql
from storage.db.database import Database
from storage.db.errors import LeaseLost, StorageUnavailable
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import Halt, Session, Task, Turn, TurnState

log = logging.getLogger(__name__)

AGENT_IDLE_TIMEOUT = timedelta(minutes=15)
TOOL_IDLE_TIMEOUT = timedelta(hours=2)
"""In place of `AGENT_IDLE_TIMEOUT` while a tool runs, since most agents say nothing until it returns."""
INTERRUPT_TIMEOUT = timedelta(seconds=5)
"""How long an interrupted agent has to stop, before its processes are killed."""
LONG_ANSWER_CHARACTERS = 4000


@dataclass(frozen=True)
class TurnServices:
    """What every turn on this node shares."""

    database: Database
    settings: Settings
    home: Home
    hosting: HostedSessions
    pool: AgentPool
    write_prompt: Callable[[Turn, Sequence[LeasedItem], Folders], Awaitable[Prompt]]
    viewers: Sequence[Callable[[LiveTurn], Coroutine[Any, Any, None]]]
    preparers: Sequence[Callable[[Turn, Session], object]]
    """Called before a long answer's turn ends. They run in a thread, and their results go with `TurnEnded`."""
    approvers: Callable[[Turn, Session], Awaitable[tuple[str, ...]]]
    """Returns who may answer a turn's requests for permission."""
    annotate: Callable[[LiveTurn, Session, bool], Awaitable[None]]
    """Adds what is shown with the answer to the summary. Its last argument is whether the turn succeeded."""


class TurnRunner:
    """Runs one turn. It is also the `TurnHost` that the agent reports to."""

    def __init__(self, stage: TurnServices, turn: Turn, session: Session, task: Task | None) -> None:
        self._stage = stage
        self._clock = stage.database.clock
        self._secrets = stage.hosting.secrets
        self._turn, self._session, self._task = turn, session, task
        self._profile = current_profile(stage.settings, session)
        self._folders = Folders.of(stage.home, session)
        self._live = LiveTurn(turn)
        self._screen = PasswordFilter(self._secrets, session.id)
        self._transcript = Transcript(stage.database, self._live, self._secrets)
        self._calls = ToolCalls()
        self._changes: TurnChanges | None = None
        self._diff: Diff | None = None
        self._permissions = TurnPermissions(
            stage.database,
            stage.hosting.approvals,
            self._secrets,
            turn,
            session,
            self._profile,
            self._folders.grounds,
            stage.approvers,
        )
        self._is_planning = False
        self._earlier_usage = Usage()
        """That of the turn's earlier prompts, each of which a denial's reason ended."""
        self._steering = Steering(
            stage.database,
            stage.hosting.follow_ups,
            self._live,
            write_prompt=self._write_follow_up,
            on_taken=lambda prompt: self._transcript.note("prompt", prompt.text),
        )
        self._agent: Agent | None = None
        self._last_sign: datetime | None = None
        self._open_questions = 0
        self._denied: str | None = None
        """What was last denied, until the agent says something more."""

    async def run(self) -> None:
        viewers = self._stage.viewers if self._turn.address else ()
        helpers = [asyncio.create_task(view(self._live)) for view in viewers]
        helpers.append(asyncio.create_task(self._transcript.keep_storing()))
        work = asyncio.create_task(self._work(), name=f"turn {self._turn.id}")
        try:
            outcome = await self._supervise(work)
        except asyncio.CancelledError:
            await self._abandon(work)
            await _stop_all(helpers)
            # One that has not begun stays queued, and goes ahead after the restart.
            if self._turn.started_at:
                await self._stage.database.write(self._recording(TurnOutcome(TurnState.INTERRUPTED)))
            raise
        except StorageUnavailable as error:
            await self._abandon(work)
            # Another node has reported it by now, or it has not begun and will be tried again.
            if isinstance(error, LeaseLost) or not self._turn.started_at:
                await _stop_all(helpers)
                raise
            outcome = TurnOutcome(TurnState.FAILED, Fault.INTERNAL, str(error))
        except Exception as error:
            log.exception("Turn %s failed inside larkwatch", self._turn.id)
            await self._abandon(work)
            cause = f"larkwatch itself failed ({type(error).__name__}): see its log."
            outcome = TurnOutcome(TurnState.FAILED, Fault.INTERNAL, cause)
        try:
            await _stop_all(helpers)
            if self._changes and (diff := await self._changes.found(self._hidden)):
                self._diff, self._live.summary.changes = diff, diff.totals
            await self._annotate(outcome)
            if self._task:
                await self._stage.pool.sleep(self._session.id)
                checkout = await self._checkout()
                await (checkout.tidy() if checkout else workspaces.tidy(self._folders))
            for path in self._live.summary.files:
                await Spool(self._stage.database).share(path, Path(path))
            outcome = await self._prepared(outcome)
        except asyncio.CancelledError:
            # The work is done, so a shutdown must not make it pass for interrupted.
            await self._stage.database.write(self._recording(outcome))
            raise
        await self._stage.database.write_with_retry(self._recording(outcome))
        self._stage.pool.rest(self._session.id)
        log.info("Turn %s of session %s: %s", self._turn.id, self._session.id, outcome.fault or outcome.state)

    def report(self, progress: Progress) -> None:
        self._last_sign = self._clock.now()
        if isinstance(progress, AnswerText) and progress.text.strip():
            self._denied = None
        if isinstance(progress, Offers):
            self._is_planning = progress.is_planning
        elif isinstance(progress, Usage):
            progress = progress.after(self._earlier_usage)
        self._show(self._screen.passed(progress))

    def _show(self, screened: Iterable[Progress | ToolCall]) -> None:
        for progress in screened:
            if isinstance(progress, ToolUse):
                if self._changes:
                    self._changes.note(progress)
                progress = self._calls.reported(progress, is_stopping=self._live.phase == "stopping")
            self._transcript.take(progress)
            self._live.take(progress)
            self._steering.saw(progress)

    async def take_follow_up(self) -> Prompt | None:
        return await self._steering.take()

    async def _write_follow_up(self, items: Sequence[LeasedItem]) -> Prompt:
        turn = copy(self._turn)
        turn.retry_of = None  # A follow-up is new, even in a turn that is a retry.
        return await self._stage.write_prompt(turn, items, self._folders)

    async def permit(self, wish: PermissionRequest) -> bool:
        verdict = (await self._permissions.rule_on(wish)).verdict
        allowed = await self._ask(wish) if verdict == "ask" else verdict != "deny"
        if allowed and self._changes and wish.kind not in ("read", "ours"):
            await self._changes.ready()
        what = self._hidden(wish.subject or wish.title)
        if wish.kind != "ours" or not allowed:
            how = " (for this conversation)" if verdict == "granted" else ""
            self._transcript.note("permission", f"{'allowed' if allowed else 'denied'}: {what}{how}")
        self._show_verdict(wish, "running" if allowed else "denied")
        if not allowed:
            self._denied = what
        self._last_sign = self._clock.now()
        if self._permissions.reason and self._agent:
            # A denial carries no reason, so the agent must not go on before a new prompt has brought that.
            await self._agent.interrupt()
        return allowed

    async def ask(self, form: Form) -> Answers | None:
        turn = self._turn
        # Unattended work has nobody to ask.
        if not (turn.address and turn.requester) or (
            turn.policy != "ask" and turn.trigger not in FROM_PEOPLE
        ):
            return None
        self._transcript.note(
            "question", " ".join(filter(None, [form.message, *(one.label for one in form.fields)]))
        )
        with self._waiting_for_a_person("questioning"):
            answers = await self._stage.hosting.questions.ask(
                turn, self._secrets.hidden_in_form(self._session.id, form)
            )
        self._secrets.keep(
            self._session.id, ((answers or {}).get(one.name) for one in form.fields if one.is_secret)
        )
        self._transcript.note(
            "question", json.dumps(answers, ensure_ascii=False) if answers else "not answered"
        )
        return answers

    def _show_verdict(self, wish: PermissionRequest, state: Literal["awaiting", "running", "denied"]) -> None:
        if call := self._calls.judged(wish, self._hidden(wish.title), state):
            self._show([call])

    async def _ask(self, wish: PermissionRequest) -> bool:
        self._show_verdict(wish, "awaiting")
        with self._waiting_for_a_person("asking"):
            return await self._permissions.ask(wish)

    @contextmanager
    def _waiting_for_a_person(self, phase: Phase) -> Iterator[None]:
        """The agent's silence does not count meanwhile."""
        self._open_questions += 1
        self._live.enter(phase)
        self._stage.pool.note_stalled()
        try:
            yield
        finally:
            self._last_sign = self._clock.now()
            self._open_questions -= 1
            if not self._open_questions:
                self._live.enter("working")

    async def _work(self) -> StopReason:
        stage = self._stage
        if self._turn.trigger == BACKGROUND:
            agent = stage.pool.agent_in_own_turn(self._session.id, self._live)
            await self._watch_workspace()
            self._begin(agent)
            return await self._with_reasons(agent, Prompt(""), await agent.follow_own_turn(self))
        if self._session.expert not in stage.settings.experts:
            raise AgentFailure(
                Fault.MISCONFIGURED,
                f"The expert {self._session.expert} is no longer in the settings: put it back, or send /new.",
            )
        handed = await stage.database.with_retry(lambda: stage.hosting.turns.items_of(self._turn))
        for leased in handed:
            if isinstance(leased.item, CallbackItem):
                self._secrets.keep(self._session.id, map(leased.answers.get, leased.item.passwords))
        await workspaces.prepare(self._folders)
        if checkout := await self._checkout():
            self._folders = replace(self._folders, shared=await checkout.make())
        agent = await stage.pool.wake(self._session, self._folders, self._live, self._turn.requester)
        await self._watch_workspace()
        prompt = await self._command_in(handed, agent) or await stage.write_prompt(
            self._turn, handed, self._folders
        )
        # Whatever follows a command would be taken for its arguments.
        if not prompt.command and (
            reasons := await stage.database.with_retry(self._permissions.earlier_reasons)
        ):
            earlier = await self._prompt_of_reasons(DENIED_BEFORE, reasons)
            prompt = replace(
                prompt, text=f"{prompt.text}\n\n{earlier.text}", files=[*prompt.files, *earlier.files]
            )
        if not await stage.database.write_with_retry(lambda tx: stage.hosting.turns.start(tx, self._turn)):
            return "cancelled"
        self._begin(agent)
        return await self._with_reasons(agent, prompt, await self._prompt(agent, prompt))

    async def _with_reasons(self, agent: Agent, prompt: Prompt, ending: StopReason) -> StopReason:
        """Prompt the agent again for as long as a denial's reason has ended its prompt."""
        while (reason := self._permissions.reason) and self._live.phase != "stopping":
            told = await self._prompt_of_reasons(DENIED_WITH_REASON, [reason])
            self._permissions.reason = self._denied = None
            self._earlier_usage = Usage(
                None, self._live.summary.input_tokens, self._live.summary.output_tokens
            )
            ending = await self._prompt(
                agent, replace(prompt, text=told.text, files=told.files, command=None)
            )
        return ending

    def _begin(self, agent: Agent) -> None:
        self._agent, self._last_sign = agent, self._clock.now()
        self._stage.database.notifier.notify(halt_topic(self._turn.id))  # Its deadlines run from now.
        self._live.enter("working")

    async def _prompt(self, agent: Agent, prompt: Prompt) -> StopReason:
        """Prompt the agent in the session's mode, and store it if the agent enters or leaves planning by itself."""
        database, session_id = self._stage.database, self._session.id
        plans = bool(await database.with_retry(partial(planned_by, session_id)))
        if self._live.phase == "stopping":
            return "cancelled"
        self._transcript.note("prompt", prompt.text)
        self._is_planning = plans
        # A report on background work has no Retry, so a follow-up that joined it could be lost.
        takes_follow_ups = not prompt.command and self._turn.trigger != BACKGROUND
        async with self._steering.during_prompt(agent) if takes_follow_ups else nullcontext():
            ending = await agent.prompt(
                replace(prompt, plans=plans, model=self._session.model, effort=self._session.effort), self
            )
        if self._is_planning != plans:
            await database.write_with_retry(lambda tx: note_agents_mode(tx, session_id, plans=not plans))
        return ending

    async def _prompt_of_reasons(self, header: str, reasons: Sequence[MessageItem]) -> Prompt:
        prompt = await self._write_follow_up([*map(LeasedItem, reasons)])
        return replace(prompt, text=f"{header}\n{prompt.text}")

    async def _command_in(self, handed: Sequence[LeasedItem], agent: Agent) -> Prompt | None:
        """The prompt, if the turn is one of the agent's own commands. Raises `CommandNotRun`."""
        item = handed[0].item if len(handed) == 1 else None
        if not (isinstance(item, MessageItem) and item.command):
            return None
        self._show([offers := await agent.offers()])
        is_starter = item.sender_id == self._session.starter
        return command_prompt(
            item.command, offers.commands, is_owner=item.origin is None, is_starter=is_starter
        )

    async def _watch_workspace(self) -> None:
        """Note how the workspace is now, if a coding agent can change it and the answer has a card."""
        stage, address = self._stage, self._turn.address
        if (
            not address
            or address.traits.diverts_cards
            or stage.settings.runtimes[self._session.runtime].kind != "acp"
        ):
            return
        confinement = await stage.pool.confinement_of(self._session, self._folders)
        if can_change_workspace(confinement):
            self._changes = TurnChanges(Snapshots(stage.database, confinement, self._folders), self._clock)
            await self._changes.give_head_start()

    async def _checkout(self) -> Checkout | None:
        if not (self._task and self._task.repository):
            return None
        confinement = await self._stage.pool.confinement_of(self._session, self._folders)
        return Checkout(self._stage.database, self._task, confinement)

    async def _supervise(self, work: asyncio.Task[StopReason]) -> TurnOutcome:
        obey_by: datetime | None = None
        read_halt = partial(sql.rows, "SELECT halt FROM turn WHERE id = ?", self._turn.id)
        with self._stage.database.notifier.listen(halt_topic(self._turn.id)) as woken:
            work.add_done_callback(lambda _: woken.set())
            while True:
                woken.clear()
                ((halt,),) = await self._stage.database.with_retry(read_halt)
                if work.done():
                    return await self._outcome_of(work, halt)
                if halt == Halt.INTERRUPT and self._agent and not obey_by:
                    obey_by = self._clock.now() + INTERRUPT_TIMEOUT
                    self._live.enter("stopping")
                    await self._agent.interrupt()
                has_grace = halt == Halt.INTERRUPT and obey_by
                limits = self._limits(obey_by if has_grace else self._clock.now() if halt else None)
                due = min(limits, key=lambda limit: limit[0], default=None)
                if due and due[0] <= self._clock.now():
                    await self._abandon(work)
                    return due[1]
                # Nothing wakes us when a tool returns, and the shorter limit holds again from then.
                until = min(due[0], self._clock.now() + AGENT_IDLE_TIMEOUT) if due else None
                await self._clock.wait(woken, until=until)

    def _limits(self, halt_at: datetime | None) -> list[tuple[datetime, TurnOutcome]]:
        """The turn's deadlines, each with the outcome that the turn gets if it passes."""
        limits = [(halt_at, TurnOutcome(TurnState.CANCELLED))] if halt_at else []
        if self._task and self._turn.started_at:
            seconds = self._task.timeout_seconds
            timed_out = TurnOutcome(
                TurnState.TIMED_OUT, error=f"It did not finish within its {seconds} seconds."
            )
            limits.append((self._turn.started_at + timedelta(seconds=seconds), timed_out))
        if self._last_sign:
            since = self._clock.now() if self._open_questions else self._last_sign
            patience, cause = (
                (TOOL_IDLE_TIMEOUT, "A tool ran for 2 hours with no sign from the agent.")
                if self._calls.is_any_running
                else (AGENT_IDLE_TIMEOUT, "The agent gave no sign for 15 minutes.")
            )
            limits.append((since + patience, TurnOutcome(TurnState.FAILED, Fault.SILENT, cause)))
        return limits

    async def _outcome_of(self, work: asyncio.Task[StopReason], halt: str | None) -> TurnOutcome:
        try:
            ending = work.result()
        except CommandNotRun as refusal:
            return TurnOutcome(TurnState.CANCELLED, refusal.fault, str(refusal))
        except AgentFailure as failure:
            await self._stage.pool.sleep(self._session.id)
            return (
                TurnOutcome(TurnState.CANCELLED)
                if halt
                else TurnOutcome(TurnState.FAILED, failure.fault, str(failure))
            )
        if halt and halt != Halt.INTERRUPT:
            await self._stage.pool.sleep(self._session.id)
        else:
            self._live.summary.left_work = bool(self._agent and self._agent.has_background_work)
        if ending == "finished":
            self._show(self._screen.rest())
        self._live.summary.cut_short |= ending == "cut_short"
        return conclude(ending, halted=halt is not None, denied=self._denied)

    async def _abandon(self, work: asyncio.Task[StopReason]) -> None:
        self._live.enter("stopping")
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        if self._changes:
            await self._changes.close()
        await self._stage.pool.sleep(self._session.id)

    def _filled_in(self, outcome: TurnOutcome) -> TurnOutcome:
        self._show(self._calls.close(was_stopped=self._live.phase == "stopping"))
        error = outcome.error and storable(self._hidden(outcome.error))
        return replace(outcome, error=error, answer=storable(self._live.text), summary=self._live.summary)

    async def _annotate(self, outcome: TurnOutcome) -> None:
        try:
            await self._stage.annotate(self._live, self._session, outcome.state == TurnState.SUCCEEDED)
        except Exception:
            log.exception("The answer of turn %s goes without its pictures and mentions", self._turn.id)

    async def _prepared(self, outcome: TurnOutcome) -> TurnOutcome:
        if len(self._live.text) <= LONG_ANSWER_CHARACTERS:
            return outcome
        ended, turn = self._filled_in(outcome), copy(self._turn)
        turn.state, turn.fault, turn.error, turn.answer = ended.state, ended.fault, ended.error, ended.answer
        turn.summary, turn.finished_at = ended.summary.model_dump(), self._clock.now()
        try:
            prepared = [await asyncio.to_thread(one, turn, self._session) for one in self._stage.preparers]
        except Exception:
            log.exception("The end of turn %s could not be prepared", turn.id)
            return outcome
        return replace(outcome, prepared=prepared)

    def _recording(self, outcome: TurnOutcome) -> Callable[[Transaction], Awaitable[None]]:
        ended = self._filled_in(outcome)
        store_log = self._transcript.storing()

        async def record(tx: Transaction) -> None:
            await store_log(tx)
            if self._diff:
                await store_diff(tx, self._turn.id, self._diff)
            await self._stage.hosting.turns.end(tx, self._turn.id, ended)

        return record

    def _hidden(self, text: str) -> str:
        return self._secrets.hidden(self._session.id, text)


def conclude(ending: StopReason, *, halted: bool, denied: str | None) -> TurnOutcome:
    """The outcome of a turn that returned. Some agents stop silently when denied, which counts as a failure."""
    if halted and ending == "cancelled":
        return TurnOutcome(TurnState.CANCELLED)
    if denied:
        return TurnOutcome(TurnState.FAILED, Fault.DENIED, f"Permission was denied for: {denied[:1000]}")
    if ending == "cancelled":
        return TurnOutcome(TurnState.FAILED, Fault.AGENT_ERROR, "The agent cancelled its own turn.")
    return TurnOutcome(TurnState.SUCCEEDED)


async def _stop_all(tasks: Sequence[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception) and not isinstance(result, StorageUnavailable):
            log.error("Showing or logging a turn failed", exc_info=result)
