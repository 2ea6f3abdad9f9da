"""Asks for a model: its provider, its key, and its name from the provider's own list."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from bot.cli.secret import cleaned_key
from bot.process.interrupts import run_until_interrupted
from bot.setup.terminal import Terminal, plain
from core.config.settings import PASTED_AROUND
from core.errors import Refusal
from core.language import LocalizedText
from core.secret_store import SecretStore
from sessions.runtimes.contract import AgentFailure, Fault

MAX_LISTED = 15


@dataclass(frozen=True)
class Provider:
    name: str
    title: LocalizedText | str
    base_url: str
    needs_key: bool | None = True
    """None if we do not know."""

    @property
    def key_variable(self) -> str:
        """Not the vendor's usual name: a key under that one would also be given to coding agents."""
        return f"MODEL_{self.name.upper().replace('-', '_')}_API_KEY"


PROVIDERS = (
    Provider("deepseek", "DeepSeek", "https://api.deepseek.com"),
    Provider(
        "dashscope",
        LocalizedText(en="Alibaba Cloud Model Studio, China (Qwen)", zh="阿里云百炼（通义千问）"),
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
    ),
    Provider(
        "moonshot",
        LocalizedText(en="Moonshot, China (Kimi)", zh="月之暗面（Kimi）"),
        "https://api.moonshot.cn/v1",
    ),
    Provider(
        "zhipu",
        LocalizedText(en="Zhipu, China (GLM)", zh="智谱（GLM）"),
        "https://open.bigmodel.cn/api/paas/v4",
    ),
    Provider(
        "dashscope-intl",
        LocalizedText(
            en="Alibaba Cloud Model Studio, international (Qwen)", zh="阿里云百炼国际站（通义千问）"
        ),
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    ),
    Provider(
        "moonshot-intl",
        LocalizedText(en="Moonshot, international (Kimi)", zh="月之暗面国际站（Kimi）"),
        "https://api.moonshot.ai/v1",
    ),
    Provider(
        "zai",
        LocalizedText(en="Z.ai, international (GLM)", zh="智谱国际站 Z.ai（GLM）"),
        "https://api.z.ai/api/paas/v4",
    ),
    Provider("openai", "OpenAI", "https://api.openai.com/v1"),
    Provider("openrouter", "OpenRouter", "https://openrouter.ai/api/v1"),
    Provider(
        "ollama",
        LocalizedText(en="Ollama, on this machine", zh="本机的 Ollama"),
        "http://localhost:11434/v1",
        needs_key=False,
    ),
)

_WHICH_PROVIDER = LocalizedText(en="Which provider?", zh="使用哪家模型服务？")
_ANOTHER = LocalizedText(en="Another that is compatible with OpenAI's API", zh="其他兼容 OpenAI 接口的服务")
_BASE_URL = LocalizedText(en="Its base URL, which often ends in /v1", zh="接口地址（通常以 /v1 结尾）")
_BAD_URL = LocalizedText(
    en="Give an address such as https://llm.example.com/v1, without a key or password in it.",
    zh="请输入形如 https://llm.example.com/v1 的地址，其中不要包含密钥或密码。",
)
_KEY = LocalizedText(en="API key (not shown)", zh="API 密钥（输入时不显示）")
_KEY_OR_STORED = LocalizedText(
    en="API key (not shown; Enter keeps the stored one)", zh="API 密钥（输入时不显示；回车沿用已保存的）"
)
_KEY_OR_NONE = LocalizedText(
    en="API key (not shown; Enter if it needs none)", zh="API 密钥（输入时不显示；不需要则直接回车）"
)
_NOT_A_KEY = LocalizedText(
    en="That holds characters that no key has. Copy it again.",
    zh="其中含有密钥里不会出现的字符，请重新复制。",
)
_KEY_REFUSED = LocalizedText(en="{host} refused that key.", zh="{host} 不接受这个密钥。")
_UNREACHABLE = LocalizedText(
    en="{host} cannot be reached. Check the address, the network and any proxy.",
    zh="无法连接 {host}，请检查地址、网络和代理。",
)
_STORED = LocalizedText(en="The key is stored as {name}, in {path}.", zh="密钥已保存为 {name}，位于 {path}。")
_START_OLLAMA = LocalizedText(
    en="Ollama does not answer at {host}. Open its app, or run `ollama serve`.",
    zh="{host} 上的 Ollama 没有响应。请打开它的应用，或运行 `ollama serve`。",
)
_PULL_ONE = LocalizedText(
    en="Ollama has no model yet. Get one that calls tools, with `ollama pull NAME`.",
    zh="Ollama 里还没有模型。请用 `ollama pull 模型名` 下载一个支持工具调用的模型。",
)
_UNLISTED = LocalizedText(
    en="{host} lists no models. The model's name", zh="{host} 没有提供模型列表。请输入模型名称"
)
_WHICH_MODEL = LocalizedText(
    en="Which model? It must be able to call tools.", zh="使用哪个模型？它需要支持工具调用。"
)
_NARROW = LocalizedText(
    en="There are {count} models, such as {examples}. Type part of a name",
    zh="共有 {count} 个模型，例如 {examples}。请输入名称的一部分",
)
_NO_MATCH = LocalizedText(en="No model's name holds that.", zh="没有名称匹配的模型。")


@dataclass(frozen=True)
class ChosenModel:
    provider: Provider
    has_key: bool
    name: str


def ask_for_model(terminal: Terminal, secrets: SecretStore) -> ChosenModel:
    """The key is stored as soon as the provider has answered to it."""
    while True:
        options = {one.name: one.title for one in PROVIDERS} | {"other": _ANOTHER}
        picked = terminal.pick(_WHICH_PROVIDER, options)
        provider = next((one for one in PROVIDERS if one.name == picked), None) or _ask_for_url(terminal)
        host = urlsplit(provider.base_url).netloc
        if not (found := _key_and_models(terminal, provider, host, secrets)):
            terminal.say((_START_OLLAMA if picked == "ollama" else _UNREACHABLE).format(host=host))
            continue
        provider, key, models = found
        if models or picked != "ollama":
            break
        terminal.say(_PULL_ONE)
    if key:
        secrets.set(provider.key_variable, key)
        terminal.say(_STORED.format(name=provider.key_variable, path=secrets.path))
    name = _pick_model(terminal, models) if models else terminal.ask_for_text(_UNLISTED.format(host=host))
    return ChosenModel(provider, bool(key), name)


def _ask_for_url(terminal: Terminal) -> Provider:
    while True:
        url = terminal.ask(_BASE_URL).strip(PASTED_AROUND).rstrip("/").removesuffix("/chat/completions")
        if "://" not in url and re.match(r"localhost|[\w-]+\.", url):
            url = ("http://" if re.match(r"(localhost|127\.[\d.]+)(:|/|$)", url) else "https://") + url
        if found := re.fullmatch(r"https?://([\w.:\[\]-]+)(/[^\s?#]*)?", url, re.ASCII | re.IGNORECASE):
            return Provider(re.sub(r"\W+", "-", found[1]).strip("-").lower(), "", url, needs_key=None)
        terminal.say(_BAD_URL)


def _key_and_models(
    terminal: Terminal, provider: Provider, host: str, secrets: SecretStore
) -> tuple[Provider, str | None, list[str]] | None:
    """Asks until the provider takes a key. None if it cannot be reached. An address may gain its `/v1`."""
    asks = provider.needs_key is not False
    guesses = [provider]
    if not (urlsplit(provider.base_url).path or provider in PROVIDERS):
        guesses.append(replace(provider, base_url=f"{provider.base_url}/v1"))
    while True:
        key = _ask_for_key(terminal, provider, secrets.values().get(provider.key_variable)) if asks else None
        for guess in guesses:
            try:
                return guess, key, _models_of(guess, key)
            except AgentFailure as failure:
                if failure.fault == Fault.UNREACHABLE:
                    return None
                if failure.fault == Fault.NOT_LOGGED_IN:
                    break
        else:
            return provider, key, []
        terminal.say(_KEY_REFUSED.format(host=host))
        asks = True


def _models_of(provider: Provider, key: str | None) -> list[str]:
    # These take seconds to import. Before the hidden prompt, a key that was pasted meanwhile would be shown.
    from sessions.runtimes.model.endpoint import EndpointCredentials
    from sessions.runtimes.model.probe import list_models

    access = EndpointCredentials(provider.base_url, provider.key_variable, key)
    return [name for name in run_until_interrupted(list_models(access)) if name.isprintable()]


def _ask_for_key(terminal: Terminal, provider: Provider, stored: str | None) -> str | None:
    question = _KEY_OR_STORED if stored else _KEY if provider.needs_key else _KEY_OR_NONE
    while True:
        typed = terminal.ask(question, hidden=True, default="")
        if not typed.strip() and (stored or not provider.needs_key):
            return stored
        try:
            if (key := cleaned_key(r"\w+_KEY", typed)).isascii():
                return key
            terminal.say(_NOT_A_KEY)
        except Refusal as refusal:
            terminal.say(refusal.phrase)


def _pick_model(terminal: Terminal, models: list[str]) -> str:
    shown = models
    while len(shown) > MAX_LISTED:
        part = plain(terminal.ask(_NARROW.format(count=len(shown), examples=", ".join(shown[:3]))))
        if exact := next((name for name in models if plain(name) == part), None):
            return exact
        if matching := [name for name in models if part in plain(name)]:
            shown = matching
        else:
            terminal.say(_NO_MATCH)
    return terminal.pick(_WHICH_MODEL, {name: name for name in shown})
