"""The agent's side of a session: opens it, and stores what is needed to open it again."""

import logging
from typing import Any

from acp import RequestError, schema

from core.lenient_json import json_at
from core.secret_store import digest_of
from sessions.runtimes.acp.background import CLAUDE_SESSION_META
from sessions.runtimes.acp.failures import Failures
from sessions.runtimes.acp.options import Request
from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.acp.user_config import merged
from sessions.runtimes.contract import AgentFailure, Fault, LaunchSpec, Remark

logger = logging.getLogger(__name__)

FORK = "session/fork"
REPLACED = "[Your instructions have changed. These replace those that larkwatch gave you earlier.]"


class AgentSession:
    def __init__(self, launch: LaunchSpec, preset: Preset, failures: Failures, request: Request) -> None:
        self._launch, self._preset, self._failures, self._request = launch, preset, failures, request
        self._is_restricted = launch.confinement.isolation == "restricted"
        self._memory = launch.memory
        self.id = ""
        self.is_new = False
        self.is_instructed = False
        self.instructions = launch.instructions
        """What the next prompt begins with, unless it `is_instructed`."""
        self._digest = digest_of(launch.instructions)[:16]
        self.remarks: list[Remark] = []
        """What became of its context when it was opened."""

    async def open(self, abilities: schema.AgentCapabilities, servers: list[dict[str, Any]]) -> Any:
        """Resume the remembered session, else begin one. Replayed updates are ignored, as no turn is under way."""
        place: dict[str, Any] = {"cwd": str(self._launch.workspace), "mcpServers": servers}
        is_claude = json_at(abilities.field_meta, "claudeCode") is not None
        if meta := merged(dict(self._preset.session_meta), CLAUDE_SESSION_META if is_claude else {}):
            place["_meta"] = meta
        offered = abilities.session_capabilities or schema.SessionCapabilities()
        # Codex refuses to resume what a terminal holds, and a fork then keeps the context.
        ways = {"session/resume": offered.resume, "session/load": abilities.load_session, FORK: offered.fork}
        from_terminal = bool(self._memory.get("from_terminal"))
        if from_terminal and offered.fork:
            # Nothing tells whether the terminal still holds it, and two writers would lose each other's turns.
            ways = {FORK: offered.fork}
        remembered, was_instructed = self._memory.get("session_id"), bool(self._memory.get("instructed"))
        # A restricted agent has a HOME of its own, and nothing passes between that and the user's.
        if bool(self._memory.get("restricted")) != self._is_restricted:
            remembered = None
        failure = None
        for method in (method for method, is_offered in ways.items() if is_offered and remembered):
            try:
                opened = await self._request(method, place | {"sessionId": remembered})
            except RequestError as error:
                failure = self._failures.of_error(error)
                if failure.fault != Fault.AGENT_ERROR:
                    raise  # The context is still there once the login or the network is.
                logger.warning("%s failed for %s: %s", method, self._launch.marker, failure)
            else:
                self.id = str(remembered)
                self.is_instructed = was_instructed and not self._memory.get("compacted")
                if self._memory.get("instructions", self._digest) != self._digest:
                    self.is_instructed, self.instructions = (
                        False,
                        f"{REPLACED}\n\n{self._launch.instructions}",
                    )
                if method == FORK:
                    self.id = schema.ForkSessionResponse.model_validate(opened).session_id
                    self.remarks += [] if from_terminal else [Remark("context_forked")]
                return opened
        if from_terminal and failure:
            raise AgentFailure(
                Fault.AGENT_ERROR,
                f"The terminal's conversation could not be opened: retry, or send /sessions or /new. {failure}",
            )
        if was_instructed or from_terminal:
            self.remarks.append(Remark("context_lost"))
        opened = await self._request("session/new", place)
        self.id = schema.NewSessionResponse.model_validate(opened).session_id
        self.is_new = True
        return opened

    async def remember(self) -> None:
        """Store what is needed to resume. `instructed` also tells that the session has a context to lose."""
        is_same = self._memory.get("session_id") == self.id
        instructed = self.is_instructed or (is_same and bool(self._memory.get("instructed")))
        memory = {"session_id": self.id, "instructed": instructed}
        if instructed and not self.is_instructed:
            memory["compacted"] = True
        elif instructed:
            memory["instructions"] = self._digest
        if self._is_restricted:
            memory["restricted"] = True
        if memory != self._memory:
            await self._launch.remember(memory)
            self._memory = memory
