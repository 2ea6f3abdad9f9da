"""Tries an expert before it is saved, and mends what needs no editor."""

from dataclasses import dataclass, replace

import typer

from bot.doctor.check import CheckContext, CheckStatus, Finding
from bot.doctor.experts import check_expert
from bot.doctor.models import OllamaWindowTooSmall, WrongContextTokens
from bot.process.interrupts import run_until_interrupted
from bot.setup.terminal import Terminal
from core.clock import Clock
from core.config.settings import Settings
from core.experts import Expert, Runtime
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore
from sessions.runtimes.contract import AgentFailure

OLLAMA_WINDOW = 64_000

_TRYING = LocalizedText(en="Trying {name} with one small request…", zh="正在用一个简短的请求试用 {name}…")
_WINDOW_SET = LocalizedText(
    en="Its context window is {window:,} tokens, so context_tokens is set to that.",
    zh="它的上下文窗口是 {window:,} 个 token，已按此设置 context_tokens。",
)
_WHAT_NOW = LocalizedText(en="What now?", zh="接下来怎么做？")
_COPY = LocalizedText(
    en="Have Ollama make a copy with {window:,} tokens, which takes more memory",
    zh="让 Ollama 创建一个窗口为 {window:,} 的副本（会占用更多内存）",
)
_NOT_COPIED = LocalizedText(en="Ollama made no copy. {error}", zh="Ollama 没能创建副本。{error}")
_WAYS_ON = {
    "again": LocalizedText(
        en="Try again, once you have put that right in another terminal", zh="在另一个终端里解决后重试"
    ),
    "another": LocalizedText(en="Choose again who should answer", zh="重新选择由谁回答"),
    "anyway": LocalizedText(en="Use it anyway", zh="仍然使用它"),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    expert: Expert
    runtime: Runtime


def try_out(home: Home, terminal: Terminal, settings: Settings, candidate: Candidate) -> Candidate | None:
    """Returns it as it should be saved, perhaps with another window or model. None if the person gives it up."""
    is_copy = False
    while candidate.runtime.kind != "watch":
        terminal.say(_TRYING.format(name=candidate.expert.model or candidate.name))
        finding = _check(home, settings, candidate)
        if isinstance(finding, WrongContextTokens):
            terminal.say(_WINDOW_SET.format(window=finding.window))
            return replace(
                candidate, runtime=candidate.runtime.model_copy(update={"context_tokens": finding.window})
            )
        typer.echo(finding.to_text(terminal.language))
        if finding.verdict == CheckStatus.OK:
            break
        # A copy that is still too small has all that its model was trained for.
        may_copy = isinstance(finding, OllamaWindowTooSmall) and not is_copy
        copy = {"copy": _COPY.format(window=OLLAMA_WINDOW)} if may_copy else {}
        match terminal.pick(_WHAT_NOW, copy | _WAYS_ON):
            case "another":
                return None
            case "anyway":
                break
            case "copy":
                try:
                    candidate, is_copy = run_until_interrupted(_with_larger_window(home, candidate)), True
                except AgentFailure as failure:
                    terminal.say(_NOT_COPIED.format(error=failure))
    return candidate


def _check(home: Home, settings: Settings, candidate: Candidate) -> Finding:
    update = {
        "runtimes": {**settings.runtimes, candidate.expert.runtime: candidate.runtime},
        "experts": {**settings.experts, candidate.name: candidate.expert},
    }
    settings = settings.model_copy(update=update)
    exam = CheckContext(settings, home, Clock(), prompts_agents=True)
    return run_until_interrupted(check_expert(exam, settings, candidate.name))


async def _with_larger_window(home: Home, candidate: Candidate) -> Candidate:
    # Their libraries are slow to import.
    from sessions.runtimes.model.endpoint import EndpointCredentials
    from sessions.runtimes.model.probe import copy_in_ollama

    access = await EndpointCredentials.to(candidate.runtime, SecretStore(home))
    copy = await copy_in_ollama(access, candidate.expert.model or "", OLLAMA_WINDOW)
    return replace(candidate, expert=candidate.expert.model_copy(update={"model": copy}))
