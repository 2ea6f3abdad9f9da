"""Runs one turn to its end, whatever the agent does: answer, fail, fall silent, or be stopped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from sessions.hosted.agent_commands import CommandNotRun
from sessions.hosted.background import BACKGROUND
from sessions.hosted.diffs import Diff
from sessions.hosted.live_turn import LiveTurn
from sessions.hosted.turn_changes import store_diff
from sessions.hosted.turn_listener import TurnListener
from sessions.hosted.turn_prompter import TurnPrompter
from sessions.hosted.turn_services import TurnServices
from sessions.hosted.turn_workspace import TurnWorkspace
from sessions.hosted.turns import TurnOutcome, halt_topic
from sessions.mailbox.items import CallbackItem
from sessions.runtimes.contract import (
    Agent,
    AgentFailure,
    Fault,
    StopReason,
)
from storage.cluster.spool import Spool
from storage.db import sql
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


class _ExpertChanged(Exception):
    """A reload changed the turn's expert before the turn began, as while it waited for a place."""


class TurnRunner:
    def __init__(self, stage: TurnServices, turn: Turn, session: Session, task: Task | None) -> None:
        self._stage = stage
        self._clock = stage.database.clock
        self._secrets = stage.hosting.secrets
        self._turn, self._session, self._task = turn, session, task
        self._live = LiveTurn(turn)
        self._workspace = TurnWorkspace(stage, turn, session, task)
        self._listener = TurnListener(stage, self._live, session, self._workspace)
        self._prompter = TurnPrompter(stage, self._live, session, self._workspace, self._listener)
        self._diff: Diff | None = None
        self._expert = stage.settings().experts.get(session.expert)

    async def run(self) -> None:
        viewers = self._stage.viewers if self._turn.address else ()
        helpers = [asyncio.create_task(view(self._live)) for view in viewers]
        helpers.append(asyncio.create_task(self._listener.transcript.keep_storing()))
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
        except _ExpertChanged:
            # It is still queued, so the host runs it afresh.
            await _stop_all(helpers)
            self._stage.pool.rest(self._session.id)
            return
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
            if diff := await self._workspace.changes_found(self._hidden):
                self._diff, self._live.summary.changes = diff, diff.totals
            await self._annotate(outcome)
            if self._task:
                await self._stage.pool.sleep(self._session.id)
                await self._workspace.tidy()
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

    async def _work(self) -> StopReason:
        stage = self._stage
        if self._turn.trigger == BACKGROUND:
            agent = stage.pool.agent_in_own_turn(self._session.id, self._live)
            await self._workspace.watch()
            self._begin(agent)
            return await self._prompter.follow_own_turn(agent)
        if self._session.expert not in stage.settings().experts:
            raise AgentFailure(
                Fault.MISCONFIGURED,
                f"The expert {self._session.expert} is no longer in the settings: put it back, or send /new.",
            )
        handed = await stage.database.with_retry(lambda: stage.hosting.turns.items_of(self._turn))
        for leased in handed:
            if isinstance(leased.item, CallbackItem):
                self._secrets.keep(self._session.id, map(leased.answers.get, leased.item.passwords))
        folders = await self._workspace.prepare()
        agent = await stage.pool.wake(self._session, folders, self._live, self._turn.requester)
        if stage.settings().experts.get(self._session.expert) != self._expert:
            raise _ExpertChanged
        await self._workspace.watch()
        prompt = await self._prompter.first_prompt(handed, agent)
        if not await stage.database.write_with_retry(lambda tx: stage.hosting.turns.start(tx, self._turn)):
            return "cancelled"
        self._begin(agent)
        return await self._prompter.run(agent, prompt)

    def _begin(self, agent: Agent) -> None:
        self._listener.agent, self._listener.last_sign = agent, self._clock.now()
        self._stage.database.notifier.notify(halt_topic(self._turn.id))  # Its deadlines run from now.
        self._live.enter("working")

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
                if halt == Halt.INTERRUPT and self._listener.agent and not obey_by:
                    obey_by = self._clock.now() + INTERRUPT_TIMEOUT
                    self._live.enter("stopping")
                    await self._listener.agent.interrupt()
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
        if self._listener.last_sign:
            since = self._clock.now() if self._listener.open_questions else self._listener.last_sign
            patience, cause = (
                (TOOL_IDLE_TIMEOUT, "A tool ran for 2 hours with no sign from the agent.")
                if self._listener.calls.is_any_running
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
            self._live.summary.left_work = bool(
                self._listener.agent and self._listener.agent.has_background_work
            )
        if ending == "finished":
            self._listener.show_rest()
        self._live.summary.cut_short |= ending == "cut_short"
        return conclude(ending, halted=halt is not None, denied=self._listener.denied)

    async def _abandon(self, work: asyncio.Task[StopReason]) -> None:
        self._live.enter("stopping")
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        await self._workspace.stop_watching()
        await self._stage.pool.sleep(self._session.id)

    def _filled_in(self, outcome: TurnOutcome) -> TurnOutcome:
        self._listener.close_calls()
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
        store_log = self._listener.transcript.storing()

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
