"""The sessions that are awake on this node, within the limit on agent processes.

A sleeping session holds no process, and wakes with its context. At the limit, senders take turns and idle
sessions sleep first.
"""

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from core.config.settings import Settings
from core.errors import Refusal
from core.experts import Isolation, Profile, Runtime
from core.home import Home
from core.secret_store import SecretStore, digest_of
from sessions.confinement.checks import refuse_if_swappable, with_settings
from sessions.confinement.chosen_folders import check_folder
from sessions.confinement.mounts import UnsafePath
from sessions.confinement.policy import Confinement
from sessions.hosted.awake import AwakeSession
from sessions.hosted.hub import HostedSessions
from sessions.hosted.live_turn import LiveTurn
from sessions.hosted.memory import memory_of, store_memory
from sessions.hosted.process_slots import ProcessSlots, is_private_chat
from sessions.hosted.turns import SLEEP
from sessions.hosted.workspaces import Folders
from sessions.mailbox.store import HOSTED_MAIL
from sessions.runtimes.contract import Agent, AgentFailure, Fault, LaunchSpec, OurTools
from sessions.runtimes.loader import load_runtime
from sessions.runtimes.processes import end_orphans
from storage.db import sql
from storage.db.database import Database
from storage.db.errors import StorageUnavailable
from storage.db.transaction import Transaction, bind
from storage.models import Session
from storage.repositories import session_rows

log = logging.getLogger(__name__)


AGENT_CLASSES = {"acp": "AcpAgent", "model": "ModelAgent"}


@dataclass(frozen=True)
class SessionProviders:
    """What the layers above give every session."""

    instructions: Callable[[Session], str]
    tools: Callable[[Session, str], OurTools]
    """Returns our tools, given the session and its token."""
    isolation: Callable[[Session], Awaitable[Isolation]]
    """Returns the session's isolation. It is called before each turn."""


class AgentPool:
    def __init__(
        self,
        database: Database,
        settings: Callable[[], Settings],
        hosting: HostedSessions,
        outfit: SessionProviders,
    ) -> None:
        self._database = database
        self._clock = database.clock
        self._settings = settings
        self._passwords = hosting.secrets
        self._background = hosting.turns.background
        self._outfit = outfit
        self._awake: dict[int, AwakeSession] = {}
        self._closing: dict[int, asyncio.Task[None]] = {}
        self._places = ProcessSlots(
            lambda: settings().max_agents, make_room=self._make_room, is_stalled=self._is_stalled
        )

    async def end_orphans(self) -> None:
        """At start, end the processes left by this node's last run, and mark their sessions as asleep."""
        node = self._database.node
        # A node that took over from us has cleared the marks.
        if self._database.roster.is_shared or await Session.exists(awake_on=node):
            await end_orphans(f"{node}:")
            await self._database.write_with_retry(lambda tx: session_rows.mark_all_asleep(tx, node))

    async def warm_up(self) -> None:
        """Load the runtimes in use now, so that the first message does not wait for that."""
        settings = self._settings()
        kinds = {settings.runtimes[expert.runtime].kind for expert in settings.experts.values()}
        for kind in kinds & AGENT_CLASSES.keys():
            await load_runtime(kind)

    async def wake(self, session: Session, folders: Folders, live: LiveTurn, requester: str | None) -> Agent:
        """Return the session's agent, and start it if need be. Call `rest` or `sleep` afterwards, even on failure."""
        confinement = await self.confinement_of(session, folders)
        starts_with = await self._launch_settings(session, folders)
        awake = self._awake.get(session.id)
        profile = Profile.model_validate(session.profile)
        is_current = (
            awake
            and (awake.token_hash, awake.confinement) == (session.token_hash, confinement)
            # Replacing the agent would end its work in the background.
            and (awake.started_with == starts_with or awake.has_work or awake.has_own_turn)
        )
        if is_current and awake and awake.agent and awake.agent.is_alive:
            awake.sleep_after_seconds = profile.sleep_after_seconds
            awake.begin_prompted_turn(live)
            return awake.agent
        await self.sleep(session.id)
        runtime = self._runtime_of(session)
        # A task takes its profile from the session that submits it, but not always its workspace.
        was_chosen = session.conversation and profile.workspace_was_chosen and profile.folder
        if was_chosen or confinement.isolation == "restricted":
            try:
                await asyncio.to_thread(check_folder if was_chosen else refuse_if_swappable, confinement)
            except UnsafePath as refusal:
                raise AgentFailure(Fault.MISCONFIGURED, str(refusal)) from refusal
        token = secrets.token_hex(32)
        is_private = is_private_chat(session)
        awake = AwakeSession(
            digest_of(token),
            profile.sleep_after_seconds,
            confinement,
            starts_with,
            is_private,
            first_turn=live.turn.id,
            prompted_turn=live.turn.id,
            prompted_until=self._clock.now(),
            live=live,
        )
        self._awake[session.id] = awake
        if runtime.kind == "acp":
            await self._places.take(
                partial(live.enter, "waiting"),
                sender=requester or session.chat_id,
                private=is_private,
            )
            awake.has_place = True
        live.enter("starting")
        await self._database.write_with_retry(
            bind(self._mark_awake, session.id, awake, has_files=awake.has_place or bool(folders.repository))
        )
        agent_class = await _agent_class(runtime.kind)
        launch = await self._launch(session, runtime, folders, confinement, token)
        awake.agent = agent_class(replace(launch, on_background=partial(self._on_background, awake)))
        await awake.agent.start()
        return awake.agent

    def own_turns(self) -> dict[int, int]:
        """The sessions whose agent has begun a turn by itself, each with the first turn that may have led to it."""
        return {
            session_id: awake.work_since or awake.first_turn
            for session_id, awake in self._awake.items()
            if awake.has_own_turn
        }

    def agent_in_own_turn(self, session_id: int, live: LiveTurn) -> Agent:
        """As `wake`, for a turn that the agent began by itself."""
        if not ((awake := self._awake.get(session_id)) and awake.agent):
            raise AgentFailure(Fault.INTERNAL, "The agent was closed as it began its report.")
        awake.begin_own_turn(live)
        return awake.agent

    def rest(self, session_id: int) -> None:
        if awake := self._awake.get(session_id):
            awake.end_turn(self._clock.now())
            self._places.nudge()
            self._database.notifier.notify(SLEEP)

    def note_stalled(self) -> None:
        """Call it when a turn begins to wait for a person, which may free a place for a private chat."""
        self._places.nudge()

    async def sleep(self, session_id: int) -> None:
        """Close the session's agent, and wait until its processes are gone. Cancelling the wait does not stop that."""
        if awake := self._awake.pop(session_id, None):
            self._closing[session_id] = asyncio.create_task(self._close(session_id, awake))
        if closing := self._closing.get(session_id):
            await asyncio.shield(closing)

    async def close(self) -> None:
        await asyncio.gather(*(self.sleep(session_id) for session_id in {*self._awake, *self._closing}))

    async def put_idle_to_sleep(self) -> None:
        await self._database.run_worker(SLEEP, self._sleep_if_due)

    async def _sleep_if_due(self) -> datetime | None:
        await self._store_work()
        found = await sql.rows(
            "SELECT id FROM session WHERE awake_on = ? AND token_hash IS NULL", self._database.node
        )
        revoked = {row[0] for row in found}
        for session_id, awake in list(self._awake.items()):
            if self._awake.get(session_id) is not awake or not awake.idle_since:
                continue
            is_due = self._bedtime(awake, awake.idle_since) <= self._clock.now() and not awake.has_own_turn
            if is_due or session_id in revoked:
                await self.sleep(session_id)
        self._places.nudge()
        idle, now = self._idle(), self._clock.now()
        times = [self._bedtime(self._awake[session_id], since) for session_id, since in idle.items()]
        times += [at for session_id in idle if (at := self._awake[session_id].makes_way_at) > now]
        return min(times, default=None)

    def _bedtime(self, awake: AwakeSession, idle_since: datetime) -> datetime:
        return awake.bedtime(idle_since, self._settings().sleep_after_seconds)

    async def _store_work(self) -> None:
        """Store which sessions have work in the background, for other nodes and for the start after a crash."""
        for session_id, awake in list(self._awake.items()):
            since = awake.work_since if awake.has_work else None
            if since != awake.stored_work_since and self._awake.get(session_id) is awake:
                await self._database.write(bind(session_rows.set_background_since, session_id, since))
                awake.stored_work_since = since

    def _on_background(self, awake: AwakeSession) -> None:
        awake.note_work(self._clock.now())
        self._database.notifier.notify(SLEEP)
        if awake.has_own_turn:
            self._database.notifier.notify(HOSTED_MAIL)

    def _idle(self) -> dict[int, datetime]:
        return {
            session_id: awake.idle_since
            for session_id, awake in self._awake.items()
            if awake.idle_since and not awake.has_own_turn
        }

    def _is_stalled(self) -> bool:
        """Whether a place is held by an agent that waits for a person, or only for its background work."""
        return any(
            one.live.phase in ("asking", "questioning") if one.live else one.makes_way_at > self._clock.now()
            for one in self._awake.values()
            if one.has_place
        )

    async def _make_room(self, spares_private: bool) -> bool:
        idle = {
            session_id: since
            for session_id, since in self._idle().items()
            if (awake := self._awake[session_id]).has_place
            and not (spares_private and awake.is_private)
            and awake.makes_way_at <= self._clock.now()
        }
        if idle:
            await self.sleep(min(idle, key=lambda one: (self._awake[one].has_work, idle[one])))
        return bool(idle)

    async def _close(self, session_id: int, awake: AwakeSession) -> None:
        try:
            if awake.agent:
                await awake.agent.close()
            await self._database.write(bind(self._mark_asleep, session_id, awake))
        except StorageUnavailable as error:
            log.warning("Session %s is asleep, but stays marked as awake: %s", session_id, error)
        except Exception:
            log.exception("Session %s did not go to sleep cleanly", session_id)
        finally:
            del self._closing[session_id]
            if awake.has_place:
                self._places.give_back(private=awake.is_private)

    async def _mark_awake(
        self, tx: Transaction, session_id: int, awake: AwakeSession, *, has_files: bool
    ) -> None:
        """Store that it is awake. A checkout, or the context of an agent with a process, keeps it on this node."""
        await session_rows.mark_awake(
            tx, session_id, self._database.node, token_hash=awake.token_hash, has_files=has_files
        )

    async def _mark_asleep(self, tx: Transaction, session_id: int, awake: AwakeSession) -> None:
        if awake.has_work:  # Whoever revoked its token meant to end that work.
            await self._background.report_lost_work(
                tx, await Session.filter(id=session_id, token_hash__isnull=False)
            )
        await session_rows.mark_asleep(tx, session_id, self._database.node)

    async def _launch_settings(self, session: Session, folders: Folders) -> object:
        """What `_launch` takes from the settings and the stored keys, apart from the confinement."""
        settings, profile = self._settings(), Profile.model_validate(session.profile)
        expert, runtime = settings.experts.get(session.expert), settings.runtimes.get(session.runtime)
        # The built-in agent reads its key at each request, but a process keeps the variables that it began with.
        has_process = runtime and runtime.kind == "acp"
        keys = await asyncio.to_thread(_digest_of_keys, Home(folders.home)) if has_process else None
        return (
            (profile.model, profile.reasoning_effort, self._outfit.instructions(session)),
            (runtime, keys, expert and expert.mcp_servers, settings.workspace_tools),
        )

    def _runtime_of(self, session: Session) -> Runtime:
        runtime = self._settings().runtimes.get(session.runtime)
        if not runtime or runtime.kind not in AGENT_CLASSES:
            raise AgentFailure(
                Fault.MISCONFIGURED,
                f"The runtime {session.runtime} is no longer in the settings: put it back, or send /new.",
            )
        return runtime

    async def confinement_of(self, session: Session, folders: Folders) -> Confinement:
        return session_confinement(self._settings(), session, folders, await self._outfit.isolation(session))

    async def _launch(
        self, session: Session, runtime: Runtime, folders: Folders, confinement: Confinement, token: str
    ) -> LaunchSpec:
        expert = self._settings().experts.get(session.expert)
        memory = await self._database.with_retry(lambda: memory_of(session.id))
        return LaunchSpec(
            profile=Profile.model_validate(session.profile),
            runtime=runtime,
            mcp_servers=expert.mcp_servers if expert else {},
            instructions=self._outfit.instructions(session),
            confinement=confinement,
            folder=folders.own,
            tools=self._outfit.tools(session, token),
            memory=memory,
            remember=partial(self._remember, session.id),
            marker=f"{self._database.node}:{session.id}",
            secrets=SecretStore(Home(folders.home)),
            clock=self._clock,
        )

    async def _remember(self, session_id: int, memory: dict[str, Any]) -> None:
        data = json.dumps(self._passwords.hidden_in_memory(session_id, memory))
        await self._database.write_with_retry(bind(store_memory, session_id, data))


def session_confinement(
    settings: Settings, session: Session, folders: Folders, isolation: Isolation
) -> Confinement:
    """A session's confinement. We write in `received`, so a restricted agent must not be able to add links."""
    confinement = Confinement(
        isolation,
        folders.home,
        private=folders.own / "private",
        workspace=folders.workspace,
        workspace_is_writable=folders.workspace_is_ours,
        readable=(folders.received,),
        writable=() if isolation == "restricted" else (folders.received, *folders.shared),
    )
    expert = settings.experts.get(session.expert)
    return with_settings(confinement.with_paths_of(expert) if expert else confinement, settings)


def _digest_of_keys(home: Home) -> str | None:
    try:
        return digest_of(json.dumps(SecretStore(home).values(), sort_keys=True))
    except Refusal:
        return None  # An agent that starts is told why.


async def _agent_class(kind: str) -> Callable[[LaunchSpec], Agent]:
    agent_class: Callable[[LaunchSpec], Agent] = getattr(await load_runtime(kind), AGENT_CLASSES[kind])
    return agent_class
