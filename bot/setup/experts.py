"""Asks who should answer, tries it, and writes that expert into config.toml."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from bot.cli.mcp import ClientKind, print_client_config
from bot.setup import coding_agents
from bot.setup.config_file import add_tables, change_key
from bot.setup.providers import ask_for_model
from bot.setup.terminal import Terminal
from bot.setup.trial import Candidate, try_out
from bot.setup.workspace import ask_for_workspace
from core.config.loader import load_settings
from core.config.settings import Settings
from core.experts import WATCH, Expert, Runtime
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore

MODEL, ANOTHER, LATER = "model", "another", "later"

_WHO = LocalizedText(en="\nWho should answer?", zh="\n由谁来回答？")
_FOUND = LocalizedText(en="{title}, found on this machine", zh="{title}（本机已安装）")
_EXISTING = LocalizedText(en="Your expert {name}, as it is set up", zh="已配置好的专家 {name}")
_OTHERS = {
    MODEL: LocalizedText(en="A model, with its API key", zh="一个大模型（需要 API 密钥）"),
    WATCH: LocalizedText(
        en="An attached agent, which you run in your own terminal",
        zh="外部接入的 Agent（在你自己的终端里运行）",
    ),
    ANOTHER: LocalizedText(en="A coding agent that is not installed yet", zh="尚未安装的编程 Agent"),
    LATER: LocalizedText(en="Decide later", zh="以后再说"),
}
_WHICH_AGENT = LocalizedText(en="Which agent?", zh="使用哪个 Agent？")
_AS_DEFAULT = LocalizedText(
    en="Should {name} answer by default, in place of {old}?", zh="要用 {name} 代替 {old} 作为默认专家吗？"
)
_ADDED = LocalizedText(en="Added the expert {name} to {path}.", zh="已将专家 {name} 写入 {path}。")


def choose_expert(home: Home, terminal: Terminal, *, may_keep: bool) -> str | None:
    """Returns the expert's name, once it is saved, or None for later. `may_keep` offers the default expert too."""
    settings = load_settings(home)
    presets = coding_agents.offered(settings)
    found = [name for name in presets if coding_agents.is_installed(settings, name)]
    absent = {name: coding_agents.TITLES[name] for name in presets if name not in found}
    options: dict[str, LocalizedText] = {}
    if may_keep and settings.owners_expert != WATCH:
        options["keep"] = _EXISTING.format(name=settings.owners_expert)
    options |= {name: _FOUND.format(title=coding_agents.TITLES[name]) for name in found}
    options |= {key: title for key, title in _OTHERS.items() if absent or key != ANOTHER}
    while True:
        choice = terminal.pick(_WHO, options)
        if choice == LATER:
            return None
        if choice == WATCH:
            print_client_config(home, ClientKind(terminal.pick(_WHICH_AGENT, _clients())))
            return WATCH
        name = None
        if choice == "keep":
            name = _keep(home, terminal, settings)
        elif choice == MODEL:
            name = _add_model(home, terminal, settings)
        else:
            preset = terminal.pick(_WHICH_AGENT, absent) if choice == ANOTHER else choice
            if coding_agents.ensure_runnable(terminal, settings, preset):
                wanted = Candidate(preset, Expert(runtime=preset), settings.runtimes[preset])
                name = _add(home, terminal, settings, wanted)
        if name:
            return name


def _keep(home: Home, terminal: Terminal, settings: Settings) -> str | None:
    name = settings.owners_expert
    expert = settings.experts[name]
    runtime = settings.runtimes[expert.runtime]
    if not (tried := try_out(home, terminal, settings, Candidate(name, expert, runtime))):
        return None
    if tried.expert != expert:
        change_key(home, ("experts", name, "model"), tried.expert.model)
    if tried.runtime != runtime:
        change_key(home, ("runtimes", expert.runtime, "context_tokens"), tried.runtime.context_tokens)
    return name


def _clients() -> dict[str, str]:
    return {kind.value: coding_agents.TITLES[kind.value] for kind in ClientKind}


def _add_model(home: Home, terminal: Terminal, settings: Settings) -> str | None:
    model = ask_for_model(terminal, SecretStore(home))
    table = {"kind": "model", "base_url": model.provider.base_url}
    if model.has_key:
        table["api_key_env"] = model.provider.key_variable
    expert = Expert(runtime=model.provider.name, model=model.name)
    same = (one for one in settings.runtimes.values() if one.model_dump(include=set(table)) == table)
    runtime = next(same, None) or Runtime.model_validate(table)
    return _add(home, terminal, settings, Candidate("assistant", expert, runtime))


def _add(home: Home, terminal: Terminal, settings: Settings, wanted: Candidate) -> str | None:
    """Returns the expert's name. None if it failed its trial, and was not saved."""
    if workspace := ask_for_workspace(home, terminal, settings, wanted.expert):
        wanted = replace(wanted, expert=wanted.expert.model_copy(update={"workspace": workspace}))
    if not (tried := try_out(home, terminal, settings, wanted)):
        return None
    runtime = _name_for(tried.runtime, tried.expert.runtime, settings.runtimes)
    expert = tried.expert.model_copy(update={"runtime": runtime})
    name, old = _name_for(expert, tried.name, settings.experts), settings.owners_expert
    is_first = all(one.runtime == WATCH for one in settings.experts.values())
    is_default = is_first or name == old or terminal.confirm(_AS_DEFAULT.format(name=name, old=old))
    values: dict[str, object] = {"default_expert": name} if is_default else {}
    if is_default and (settings.allow_users or settings.private_chats == "everyone"):
        values["guest_expert"] = settings.guests_expert  # Guests keep the expert that they were given.
    runtimes = {} if runtime in settings.runtimes else {runtime: _table(tried.runtime)}
    experts = {} if name in settings.experts else {name: _table(expert)}
    add_tables(home, {"runtimes": runtimes, "experts": experts}, values)
    terminal.say(_ADDED.format(name=name, path=home.config))
    return name


def _table(one: Expert | Runtime) -> dict[str, object]:
    return one.model_dump(mode="json", exclude_unset=True)


def _name_for(one: Expert | Runtime, stem: str, taken: Mapping[str, Expert | Runtime]) -> str:
    """The name under which the same is set up already, else a free one."""
    same = [name for name, other in taken.items() if other == one]
    if same:
        return stem if stem in same else same[0]
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
