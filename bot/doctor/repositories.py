"""Checks that an expert's sessions can each have a checkout of its repository."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from core.clock import Clock
from core.errors import Refusal
from core.experts import Isolation
from core.language import LocalizedText
from sessions.confinement.checks import with_settings
from sessions.confinement.policy import Confinement
from sessions.hosted.repositories import check_repository
from sessions.runtimes.contract import AgentFailure

_NO_CHECKOUT = LocalizedText(
    en="Its conversations cannot have a checkout.", zh="无法为它的会话创建工作副本。"
)


@dataclass(frozen=True)
class _Doctor:
    clock: Clock
    node: str = "doctor"


async def repository_failure(
    exam: CheckContext, subject: Subject, repository: str, isolation: Isolation
) -> Finding | None:
    """Has git read the repository, under the isolation that a checkout would be made with."""
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="larkwatch-doctor-")
    folder = Path(scratch.name)
    confinement = Confinement(isolation, exam.home.path, folder / "private", folder / "workspace")
    try:
        await asyncio.to_thread(confinement.workspace.mkdir)
        await check_repository(
            with_settings(confinement, exam.settings), _Doctor(exam.clock), exam.home.folder(repository)
        )
    except Refusal as refusal:
        return subject.failed(_NO_CHECKOUT, refusal.phrase)
    except AgentFailure as failure:
        return subject.failed(_NO_CHECKOUT, verbatim(failure))
    finally:
        await asyncio.to_thread(scratch.cleanup)
    return None
