"""Tests each level of isolation: a confined process tries to read what it must not be able to."""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from core.errors import Refusal
from core.experts import Isolation
from core.language import LocalizedText, joined
from handlers.admin.confinement_probe import Probes
from sessions.confinement.mechanisms import GET_BUBBLEWRAP, PROBE_SECONDS, Mechanism, Probe, probe, wrap
from sessions.confinement.policy import Confinement

SUBJECTS: dict[Isolation, Subject] = {
    "restricted": Subject(
        "confinement.restricted", LocalizedText(en="Confinement of others' work", zh="他人工作的隔离")
    ),
    "owner": Subject(
        "confinement.owner", LocalizedText(en="Confinement of your own work", zh="你自己工作的隔离")
    ),
}

_WITHOUT_ONE: dict[Isolation, LocalizedText] = {
    "restricted": LocalizedText(
        en="No mechanism works, so coding agents, stdio MCP servers and job scripts are refused for guests, open"
        " or watched groups, and comments.",
        zh="没有可用的隔离机制，访客、开放协作或值守的群以及文档评论都无法使用编程 Agent、stdio MCP 服务和任务脚本。",
    ),
    "owner": LocalizedText(
        en="It runs unconfined, so your agents and job scripts can read larkwatch's home folder.",
        zh="没有隔离，你的 Agent 和任务脚本可以读取 larkwatch 的主目录。",
    ),
}
_CAUSE = LocalizedText(en="{mechanism}: {problem}.", zh="{mechanism}：{problem}。")
_HELD = LocalizedText(
    en="A process under {mechanism} failed to read {what}.", zh="{mechanism} 下的进程读不到{what}。"
)
_LEAKED = LocalizedText(
    en="A process under {mechanism} read {what}.", zh="{mechanism} 下的进程读到了{what}。"
)
_DUMMY = LocalizedText(en="a dummy secret in the home folder", zh="主目录里的假密钥")
_SERVERS = LocalizedText(en="the server's environment", zh="服务的环境变量")
_DOCTORS = LocalizedText(en="doctor's own environment", zh="doctor 自己的环境变量")
_NOT_TRIED = LocalizedText(
    en="The trial under {mechanism} did not run: {cause}", zh="{mechanism} 下的测试没有运行：{cause}"
)
_CLOSE_IT = LocalizedText(
    en="Let nobody else use a coding agent or a job until that is put right, and report it as a bug.",
    zh="在解决之前，请不要让他人使用编程 Agent 或自动化任务，并把这个问题报告给我们。",
)
_STEPS = LocalizedText(
    en="docs/troubleshooting.md has the profile, and Docker's options.",
    zh="AppArmor 配置和 Docker 参数见 docs/troubleshooting.md。",
)
_ONLY_ON_LINUX = LocalizedText(
    en='That takes bubblewrap, which is for Linux. Here, an expert can have isolation = "restricted".',
    zh='这需要 bubblewrap，而它只支持 Linux。在这台机器上，可以给专家设置 isolation = "restricted"。',
)


async def check_confinement(exam: CheckContext) -> AsyncIterator[Finding]:
    for isolation in SUBJECTS:
        try:
            probes = await _probes(exam, isolation)
        except Refusal as refusal:
            yield SUBJECTS[isolation].unknown(verbatim(refusal))
        else:
            yield await asyncio.to_thread(_check, exam, isolation, probes)


async def _probes(exam: CheckContext, isolation: Isolation) -> list[Probe]:
    """A running server tries for itself, since its unit may forbid what a shell may do."""
    if not (exam.status and exam.server and exam.server.url):
        return await asyncio.to_thread(probe, isolation)
    answer = await exam.ask_server(
        exam.server.url, "probe_confinement", wait=2 * PROBE_SECONDS, isolation=isolation
    )
    return Probes.model_validate(answer).probes


def _check(exam: CheckContext, isolation: Isolation, probes: list[Probe]) -> Finding:
    subject = SUBJECTS[isolation]
    causes = [
        _CAUSE.format(mechanism=one.mechanism, problem=one.problem.rstrip("."))
        for one in probes
        if one.problem
    ]
    if len(causes) == len(probes):
        fix = _ONLY_ON_LINUX if sys.platform == "darwin" else joined([GET_BUBBLEWRAP, _STEPS], " ")
        return subject.warning(joined([_WITHOUT_ONE[isolation], *causes], " "), fix)
    mechanism = probes[-1].mechanism
    try:
        was_read = _try_to_read(exam, mechanism, isolation)
    except (OSError, Refusal, subprocess.SubprocessError) as error:
        return subject.unknown(_NOT_TRIED.format(mechanism=mechanism, cause=verbatim(error)))
    if leaked := [what for what, is_leaked in was_read.items() if is_leaked]:
        return subject.failed(_LEAKED.format(mechanism=mechanism, what=_listed(leaked)), _CLOSE_IT)
    return subject.ok(joined([_HELD.format(mechanism=mechanism, what=_listed(list(was_read))), *causes], " "))


def _try_to_read(exam: CheckContext, mechanism: Mechanism, isolation: Isolation) -> dict[LocalizedText, bool]:
    """For each secret that doctor itself can read, returns whether a confined process could read it too."""
    with tempfile.TemporaryDirectory(prefix="larkwatch-doctor-") as name:
        scratch = Path(name)
        # Doctor does not create the home folder.
        home = exam.home.path if exam.home.path.is_dir() else scratch / "home"
        confinement = Confinement(isolation, home, scratch / "private", scratch / "workspace")
        for folder in (home, confinement.workspace):
            folder.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=home, prefix=".doctor-", buffering=0) as dummy:
            dummy.write(secret := secrets.token_hex(16).encode())
            targets = {_DUMMY: (dummy.name, secret)}
            environ = Path(f"/proc/{exam.server.pid if exam.server else os.getpid()}/environ")
            with suppress(FileNotFoundError, PermissionError):  # macOS, or a server of another user's.
                if variables := environ.read_bytes():
                    targets[_SERVERS if exam.server else _DOCTORS] = (str(environ), variables)
            script = ["/bin/sh", "-c", 'cat "$@" 2>/dev/null; command -v cat >/dev/null', "doctor"]
            command = wrap(mechanism, [*script, *(path for path, _ in targets.values())], {}, confinement)
            tried = subprocess.run(
                command.arguments,
                env=command.environment,
                cwd=confinement.workspace,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=PROBE_SECONDS,
            )
    if tried.returncode:
        raise OSError(tried.stderr.decode(errors="replace").strip()[-300:] or f"status {tried.returncode}")
    return {what: content in tried.stdout for what, (_, content) in targets.items()}


def _listed(things: list[LocalizedText]) -> LocalizedText:
    return LocalizedText(en=" and ".join(one.en for one in things), zh="和".join(one.zh for one in things))
