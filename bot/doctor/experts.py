"""Checks of the experts that we run: a coding agent is started, and a model gets one small request."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from bot.doctor.check import CheckContext, CheckStatus, Finding, Subject, verbatim
from bot.doctor.database import remembered_exposures, remembered_overrides
from bot.doctor.models import check_model
from bot.doctor.repositories import repository_failure
from core.config.settings import Settings
from core.experts import Expert, Isolation, Runtime
from core.language import LocalizedText
from handlers.access.isolation import isolation_for
from handlers.admin.shared_experts import SharedExpert
from sessions.confinement.checks import readiness_of
from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.loader import load_runtime

HANDSHAKE_SECONDS = 60

_EXPERT = LocalizedText(en="Expert {name}", zh="专家 {name}")
_FOR_OTHERS = LocalizedText(en="Expert {name}, for {audience}", zh="专家 {name}（{audience}）")
_ATTACHED = LocalizedText(
    en="It is attached from outside, so its own shell and files are beyond larkwatch's confinement.",
    zh="它是外部接入的 Agent，larkwatch 无法隔离它自己的 shell 和文件。",
)
_HOST_ONE = LocalizedText(
    en="Give others a hosted expert, or run that agent where it has nothing to give away.",
    zh="请给他人改用托管的专家，或在没有敏感内容的环境里运行那个 Agent。",
)
_NOT_RESTRICTED = LocalizedText(
    en='It has isolation = "{isolation}", so they can use your files and logins through it.',
    zh='它设置了 isolation = "{isolation}"，这些人可以通过它使用你的文件和登录信息。',
)
_RESTRICT_IT = LocalizedText(
    en="Unless you trust them all with those, remove that setting.",
    zh="除非你信任他们所有人，否则请删除这项设置。",
)
_REFUSED = LocalizedText(en="Their work is refused.", zh="他们的请求会被拒绝。")
_NO_SERVERS = LocalizedText(
    en="It works without its stdio MCP servers.", zh="它可以工作，但无法使用 stdio MCP 服务。"
)
_NO_PROCESS = LocalizedText(
    en="It is the built-in agent, which has no shell.", zh="它是内置 Agent，没有 shell。"
)
_CONFINED = LocalizedText(en="It is restricted, under {mechanism}. {keys}", zh="受 {mechanism} 限制。{keys}")
_READS_KEYS = LocalizedText(en="They can read its key: {names}.", zh="他们可以读取它的密钥：{names}。")
_READS_NO_KEY = LocalizedText(en="They can read no key.", zh="他们读不到任何密钥。")
_NO_WORKSPACE = LocalizedText(en="Its workspace {path} is not a folder.", zh="工作目录 {path} 不是文件夹。")
_MAKE_WORKSPACE = LocalizedText(
    en="Create it, or change the expert's workspace.", zh="请创建它，或修改这个专家的 workspace。"
)
_STARTS = LocalizedText(
    en="It starts and opens a session. No prompt was sent.", zh="可以启动并建立会话。没有发送提示词。"
)
_ANSWERS = LocalizedText(en="It starts and answers a prompt.", zh="可以启动，也能回答提问。")
_IGNORES = LocalizedText(
    en="It starts, but ignores a setting: {detail}", zh="可以启动，但忽略了设置：{detail}"
)
_CORRECT_SETTING = LocalizedText(en="Correct that in {path}.", zh="请在 {path} 里更正。")
_TOO_SLOW = LocalizedText(en="No answer within {seconds} seconds.", zh="{seconds} 秒内没有响应。")
_RUN_BY_HAND = LocalizedText(
    en="Run its command in a terminal: it may be waiting for a login, or need a flag to speak ACP.",
    zh="请在终端里运行它的命令：它可能在等待登录，或需要参数才会使用 ACP。",
)
_CANNOT_WORK = LocalizedText(en="It cannot be used as it is.", zh="目前无法使用。")
_FAULTS = {
    Fault.PROGRAM_MISSING: LocalizedText(en="Its program was not found.", zh="没有找到它的程序。"),
    Fault.NOT_LOGGED_IN: LocalizedText(en="It has no working login or key.", zh="尚未登录，或密钥不可用。"),
    Fault.RATE_LIMITED: LocalizedText(en="It is over a limit.", zh="已超出限额。"),
    Fault.UNREACHABLE: LocalizedText(en="Its model cannot be reached.", zh="无法连接它的模型。"),
    Fault.CRASHED: LocalizedText(en="It exits when started.", zh="启动后就退出了。"),
}


async def check_hosted_experts(exam: CheckContext) -> AsyncIterator[Finding]:
    """Tries each hosted expert with the owner's isolation.

    A coding agent that is only for other people is left to `check_exposed_experts`, which tries it with their
    isolation, since it may have a key and no login.
    """
    settings = exam.settings.model_copy(update=(await remembered_overrides(exam)).values)
    for_others = {one.name for one in await remembered_exposures(exam)} - {settings.owners_expert}
    for name, expert in settings.experts.items():
        kind = settings.runtimes[expert.runtime].kind
        if kind == "model" or (kind == "acp" and name not in for_others):
            yield await check_expert(exam, settings, name)


async def check_expert(exam: CheckContext, settings: Settings, name: str) -> Finding:
    """Tries one hosted expert of `settings`, with the owner's isolation."""
    subject = Subject(f"experts.{name}", _EXPERT.format(name=name))
    isolation = isolation_for(settings, name, restricted=False)
    return await _check(replace(exam, settings=settings), subject, settings.experts[name], isolation)


async def check_exposed_experts(exam: CheckContext) -> AsyncIterator[Finding]:
    for exposure in await remembered_exposures(exam):
        title = _FOR_OTHERS.format(name=exposure.name, audience=exposure.audience)
        yield await _check_exposed(exam, Subject(f"experts.{exposure.name}.for_others", title), exposure)


async def _check_exposed(exam: CheckContext, subject: Subject, exposure: SharedExpert) -> Finding:
    expert, isolation = exposure.expert, exposure.isolation
    kind = exam.settings.runtimes[expert.runtime].kind
    if kind == "watch":
        return subject.warning(_ATTACHED, _HOST_ONE)
    readiness = await asyncio.to_thread(readiness_of, exam.settings, exam.home, expert, isolation)
    if readiness.obstacle:
        return subject.failed(_REFUSED, readiness.obstacle)
    tried = await _check(exam, subject, expert, isolation) if kind == "acp" else None
    if tried and tried.verdict == CheckStatus.FAILED:
        return tried
    if isolation != "restricted":
        return subject.warning(_NOT_RESTRICTED.format(isolation=isolation), _RESTRICT_IT)
    if readiness.limitation:
        return subject.warning(_NO_SERVERS, readiness.limitation)
    if tried and tried.verdict != CheckStatus.OK:
        return tried
    if not readiness.mechanism:
        return subject.ok(_NO_PROCESS)
    keys = _READS_KEYS.format(names=", ".join(readiness.keys)) if readiness.keys else _READS_NO_KEY
    return subject.ok(_CONFINED.format(mechanism=readiness.mechanism, keys=keys))


async def _check(exam: CheckContext, subject: Subject, expert: Expert, isolation: Isolation) -> Finding:
    runtime = exam.settings.runtimes[expert.runtime]
    workspace = exam.home.folder(expert.folder) if expert.folder else None
    if workspace and not await asyncio.to_thread(workspace.is_dir):
        return subject.failed(_NO_WORKSPACE.format(path=workspace), _MAKE_WORKSPACE)
    if expert.repository and (unfit := await repository_failure(exam, subject, expert.repository, isolation)):
        return unfit
    await load_runtime(runtime.kind)
    try:
        if runtime.kind == "acp":
            return await _try_agent(exam, subject, expert, runtime, isolation)
        return await check_model(exam, subject, expert, runtime)
    except AgentFailure as failure:
        conclude = subject.warning if failure.fault == Fault.RATE_LIMITED else subject.failed
        return conclude(_FAULTS.get(failure.fault, _CANNOT_WORK), verbatim(failure))


async def _try_agent(
    exam: CheckContext, subject: Subject, expert: Expert, runtime: Runtime, isolation: Isolation
) -> Finding:
    from sessions.runtimes.acp.handshake import check_handshake

    # A scratch folder: in its workspace, a session would run the project's hooks and stay in the agent's history.
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="larkwatch-doctor-")
    try:
        async with exam.clock.timeout(HANDSHAKE_SECONDS):
            remarks = await check_handshake(
                expert,
                runtime,
                Path(scratch.name),
                exam.secrets,
                exam.clock,
                isolation,
                prompts=exam.prompts_agents,
            )
    except TimeoutError:
        return subject.failed(_TOO_SLOW.format(seconds=HANDSHAKE_SECONDS), _RUN_BY_HAND)
    finally:
        await asyncio.to_thread(scratch.cleanup)
    if remarks:
        detail = "; ".join(remark.detail for remark in remarks)
        return subject.warning(_IGNORES.format(detail=detail), _CORRECT_SETTING.format(path=exam.home.config))
    return subject.ok(_ANSWERS if exam.prompts_agents else _STARTS)
