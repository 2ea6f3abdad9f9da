"""Runs a script once in a confined child process, within its limits, and leaves no process behind."""

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from core.validation import cause_of, path_of
from handlers.access.creators import Creator
from handlers.access.isolation import isolation_of_creator
from handlers.automation.jobs.script import ScriptOutput
from handlers.base.services import Services
from sessions.confinement.checks import refuse_if_swappable, with_settings
from sessions.confinement.files import remove_folder
from sessions.confinement.mechanisms import ConfinedCommand, confine
from sessions.confinement.policy import Confinement
from sessions.runtimes.environment import agent_environment
from sessions.runtimes.processes import STDOUT, ChildProcess
from storage.fields import storable
from storage.models import Job, JobRunStatus


def runs_folder(home: Home) -> Path:
    return home.path / "jobs"


async def confinement_of(services: Services, job: Job, folder: Path) -> Confinement:
    """The confinement for a run whose own folder is `folder`. It awaits only the database, so a write may call it."""
    creator, settings = Creator.model_validate(job.creator), services.settings
    isolation = await isolation_of_creator(settings, services.identity.owner, creator)
    bounds = creator.bounds
    sessions_workspace = (bounds.workspace,) if bounds and bounds.workspace else ()
    confinement = Confinement(
        isolation,
        services.home.path,
        private=folder / "private",
        workspace=folder / "work",
        readable=sessions_workspace,
        writable=() if isolation == "restricted" else sessions_workspace,
    )
    expert = settings.experts.get(bounds.expert) if bounds else None
    return with_settings(confinement.with_paths_of(expert) if expert else confinement, settings)


HARNESS = Path(__file__).with_name("harness.py")
MEMORY_BYTES = 512 * 2**20
FILE_BYTES = 100 * 2**20
OUTPUT_BYTES = 2**20
LOG_END_BYTES = 8000

NOT_STARTED = LocalizedText(en="The script could not be started: {cause}.", zh="脚本无法启动：{cause}。")
REFUSED = LocalizedText(en="The script was not run. {why}", zh="脚本没有运行。{why}")
TOO_MUCH_OUTPUT = LocalizedText(
    en="The script wrote over 1 MiB of output, and was stopped.", zh="脚本输出超过 1 MiB，已被终止。"
)
RAISED = LocalizedText(en="The script failed: {error}.", zh="脚本出错：{error}。")
DIED = LocalizedText(
    en="The script's process ended with status {status} before `run` returned.",
    zh="`run` 还没有返回，脚本进程就退出了（状态 {status}）。",
)
UNUSABLE = LocalizedText(
    en="The script's `{what}` cannot be kept: {cause}.", zh="脚本的 `{what}` 无法保存：{cause}。"
)


@dataclass(frozen=True)
class ScriptOutcome:
    status: JobRunStatus
    error: LocalizedText | None = None
    result: ScriptOutput | None = None
    """Set only if the run succeeded."""


class ScriptProcess(ChildProcess):
    """The child process of one run.

    The harness writes its result to stdout, and whatever the script prints to stderr.
    """

    def __init__(self) -> None:
        super().__init__()
        self._printed, self._result = bytearray(), bytearray()
        self.has_printed = asyncio.Event()

    @property
    def log(self) -> str:
        printed, left_out = self._printed, len(self._printed) - 2 * LOG_END_BYTES
        if left_out > 0:
            gap = f"\n[{left_out:,} bytes left out]\n".encode()
            printed = printed[:LOG_END_BYTES] + gap + printed[-LOG_END_BYTES:]
        return storable(printed.decode(errors="replace"))

    async def run(
        self,
        request: dict[str, Any],
        *,
        folder: Path,
        confinement: Confinement,
        marker: str,
        halt: Callable[[], Coroutine[Any, Any, ScriptOutcome]],
    ) -> ScriptOutcome:
        """Runs the script, then removes `folder`. `halt` returns, with the reason, when the script must stop."""
        try:
            command = await asyncio.to_thread(_command, confinement, marker)
            await self.spawn(
                command.arguments, command.environment, folder=confinement.workspace, marker=marker
            )
        except (OSError, Refusal) as error:
            await asyncio.to_thread(remove_folder, folder)
            if isinstance(error, Refusal):
                return ScriptOutcome(JobRunStatus.FAILED, REFUSED.format(why=error.phrase))
            return ScriptOutcome(JobRunStatus.FAILED, NOT_STARTED.format(cause=error.strerror or error))
        halted = asyncio.create_task(halt())
        try:
            limits = {"memory_bytes": MEMORY_BYTES, "file_bytes": FILE_BYTES}
            self.write_line(json.dumps(request | limits))
            either: list[asyncio.Future[Any]] = [self._over, halted]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            stopped = halted.result() if self.is_alive else None
        finally:
            halted.cancel()
            await self.close()
            await asyncio.to_thread(remove_folder, folder)
        return stopped or self._outcome()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self._has_flooded:
            self._end_soon()
        elif fd == STDOUT:
            self._result.extend(data)
        else:
            self._printed.extend(data)
            self.has_printed.set()

    @property
    def _has_flooded(self) -> bool:
        return len(self._printed) > OUTPUT_BYTES or len(self._result) > OUTPUT_BYTES

    def _outcome(self) -> ScriptOutcome:
        if self._has_flooded:
            return ScriptOutcome(JobRunStatus.FAILED, TOO_MUCH_OUTPUT)
        if self.status or not self._result:
            return ScriptOutcome(JobRunStatus.FAILED, DIED.format(status=self.status))
        try:
            result = ScriptOutput.model_validate_json(self._result)
        except ValidationError as error:
            problem = error.errors()[0]
            unusable = UNUSABLE.format(what=path_of(problem) or "result", cause=cause_of(problem))
            return ScriptOutcome(JobRunStatus.FAILED, unusable)
        if result.error:
            return ScriptOutcome(JobRunStatus.FAILED, RAISED.format(error=result.error.rstrip(".")))
        return ScriptOutcome(JobRunStatus.SUCCEEDED, result=result)


def _command(confinement: Confinement, marker: str) -> ConfinedCommand:
    refuse_if_swappable(confinement)
    confinement.workspace.mkdir(parents=True, exist_ok=True)
    harness = (sys.executable, "-I", "-u", "-Xutf8", str(HARNESS))
    return confine(harness, agent_environment(marker=marker), confinement)
