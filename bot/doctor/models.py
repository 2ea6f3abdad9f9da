"""The check of an expert's model: one small request with our tools, and what it shows of the context window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.doctor.check import CheckContext, CheckStatus, Finding, Subject
from core.experts import Expert, Runtime
from core.imports import import_off_loop
from core.language import LocalizedText

if TYPE_CHECKING:
    from sessions.runtimes.model.probe import ModelTrial

MODEL_SECONDS = 120
"""Long enough for a local server to load the model."""

_ANSWERS = LocalizedText(
    en="{model} at {host} answers a request with our tools, and asks for no key.",
    zh="{host} 上的 {model} 能回答带工具的请求，且不需要密钥。",
)
_ACCEPTS = LocalizedText(
    en="{model} at {host} answers a request with our tools, and accepts the key in {variable}.",
    zh="{host} 上的 {model} 能回答带工具的请求，并接受 {variable} 里的密钥。",
)
_TOO_SLOW = LocalizedText(
    en="{host} gave no answer within {seconds} seconds.", zh="{host} 在 {seconds} 秒内没有回答。"
)
_CHECK_URL = LocalizedText(
    en="Check the network and the runtime's base_url. A local model may be too slow for this machine.",
    zh="请检查网络和这个 runtime 的 base_url。如果是本地模型，可能是这台机器运行它太慢。",
)
_NO_ROOM = LocalizedText(
    en="The context window is too small: the tools and instructions alone take about {fixed:,} tokens.",
    zh="上下文窗口太小：仅工具和指令就要占用约 {fixed:,} 个 token。",
)
_WINDOW_IS = LocalizedText(
    en="{problem} The model has {window:,}.", zh="{problem}模型的窗口只有 {window:,}。"
)
_SETTING_IS = LocalizedText(
    en="{problem} context_tokens is {window:,}.", zh="{problem}而 context_tokens 只有 {window:,}。"
)
_TRUNCATED = LocalizedText(
    en="It read only {counted:,} of about {sent:,} tokens, so its context window seems too small.",
    zh="请求约有 {sent:,} 个 token，它只读了 {counted:,} 个，上下文窗口可能太小。",
)
_ENLARGE = LocalizedText(
    en="Use a model with a window of 64,000 tokens. For Ollama, set the context length in its app, or start it with "
    "OLLAMA_CONTEXT_LENGTH=64000. Fewer workspace_tools also need less room.",
    zh="请使用窗口有 64000 个 token 的模型。Ollama 可在应用的设置里调整上下文长度，"
    "或用 OLLAMA_CONTEXT_LENGTH=64000 启动。减少 workspace_tools 也能节省空间。",
)
_NO_CREDIT = LocalizedText(en="The account at {host} has no credit left.", zh="{host} 的账户余额不足。")
_TOP_UP = LocalizedText(en="Top it up, or choose another provider.", zh="请充值，或换一家模型服务。")
_SMALLER_THAN_SET = LocalizedText(
    en="Its context window is {window:,} tokens, but context_tokens is {setting:,}, "
    "so a long conversation will not fit.",
    zh="它的上下文窗口是 {window:,} 个 token，而 context_tokens 是 {setting:,}，较长的对话会放不下。",
)
_SET_WINDOW = LocalizedText(
    en="Set context_tokens = {window} under [runtimes.{runtime}] in {path}.",
    zh="请在 {path} 的 [runtimes.{runtime}] 下设置 context_tokens = {window}。",
)
_IGNORES_EFFORT = LocalizedText(
    en='{model} answers, but does not take reasoning_effort = "{effort}", so that is left out.',
    zh='{model} 可以回答，但不支持 reasoning_effort = "{effort}"，这项设置不会生效。',
)
_REMOVE_EFFORT = LocalizedText(
    en="Remove it from {path}, or choose another model.", zh="请从 {path} 里删除它，或换一个模型。"
)


@dataclass(frozen=True, kw_only=True)
class WrongContextTokens(Finding):
    """The model works, once `context_tokens` is the window that its endpoint states."""

    window: int


class OllamaWindowTooSmall(Finding):
    """Ollama has loaded the model with too small a window."""


async def check_model(exam: CheckContext, subject: Subject, expert: Expert, runtime: Runtime) -> Finding:
    """Raises `AgentFailure` if the model gives no answer."""
    # The tools bring in the whole server, which is slow to import.
    await import_off_loop("bot.wiring")
    from bot.wiring import tools
    from handlers.agents.tool_offers import ToolOffer
    from sessions.runtimes.model.endpoint import EndpointCredentials
    from sessions.runtimes.model.failures import NoCredit
    from sessions.runtimes.model.probe import try_model

    access = await EndpointCredentials.to(runtime, exam.secrets)
    listed = ToolOffer().listed(tools(exam.settings.workspace_tools))
    try:
        async with exam.clock.timeout(MODEL_SECONDS):
            trial = await try_model(access, expert, listed)
    except TimeoutError:
        return subject.failed(_TOO_SLOW.format(host=access.host, seconds=MODEL_SECONDS), _CHECK_URL)
    except NoCredit:
        return subject.failed(_NO_CREDIT.format(host=access.host), _TOP_UP)
    if finding := _window_finding(exam, subject, expert, trial):
        return finding
    if trial.ignores_effort:
        ignored = _IGNORES_EFFORT.format(model=expert.model, effort=expert.reasoning_effort)
        return subject.warning(ignored, _REMOVE_EFFORT.format(path=exam.home.config))
    wording = _ACCEPTS if access.key else _ANSWERS
    return subject.ok(wording.format(model=expert.model, host=access.host, variable=access.key_variable))


def _window_finding(
    exam: CheckContext, subject: Subject, expert: Expert, trial: "ModelTrial"
) -> Finding | None:
    from sessions.runtimes.model.history import TokenBudget

    fixed, window = trial.fixed_tokens, trial.window
    setting = exam.settings.runtimes[expert.runtime].context_tokens
    no_room = _NO_ROOM.format(fixed=fixed)
    if window and TokenBudget.within(window, fixed=fixed).is_exhausted:
        kind = OllamaWindowTooSmall if trial.is_ollama else Finding
        return kind(subject, CheckStatus.FAILED, _WINDOW_IS.format(problem=no_room, window=window), _ENLARGE)
    if trial.overflowed:
        return subject.failed(no_room, _ENLARGE)
    fix = _SET_WINDOW.format(window=window or 64_000, runtime=expert.runtime, path=exam.home.config)
    if TokenBudget.within(setting, fixed=fixed).is_exhausted:
        problem = _SETTING_IS.format(problem=no_room, window=setting)
        if window:
            return WrongContextTokens(subject, CheckStatus.FAILED, problem, fix, window=window)
        return subject.failed(problem, fix)
    if trial.seems_truncated:  # Only a warning, since a gateway may count wrongly.
        return subject.warning(
            _TRUNCATED.format(counted=trial.counted_tokens, sent=trial.sent_tokens), _ENLARGE
        )
    if window and window < setting:
        problem = _SMALLER_THAN_SET.format(window=window, setting=setting)
        return WrongContextTokens(subject, CheckStatus.WARNING, problem, fix, window=window)
    return None
