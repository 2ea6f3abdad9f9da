"""Runs checks in the running server's environment, and says what this shell has that the server lacks."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress

from bot.doctor.check import Check, CheckContext, Finding, Subject
from bot.process.environment import server_environment
from bot.service.selection import NETWORK, agents_variables, named_keys, runtimes_in_use
from core.config.loader import VARIABLES, load_settings
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText, joined
from core.network import tls_context
from sessions.runtimes.acp.presets import preset_of

HELPERS = ("git", "node", "bwrap")
"""Programs that the server or its agents use where they are installed."""

ENVIRONMENT = Subject("server.environment", LocalizedText(en="The server's environment", zh="服务的运行环境"))
PATH = Subject("server.path", LocalizedText(en="The server's PATH", zh="服务的 PATH"))
KEYS = Subject("server.variables", LocalizedText(en="The server's variables", zh="服务的环境变量"))
PROXY = Subject("server.network", LocalizedText(en="The server's proxy", zh="服务的代理"))

_IN_USE = LocalizedText(
    en="The checks below use its PATH, keys and proxy.", zh="下面的检查使用服务的 PATH、密钥和代理。"
)
_UNREADABLE = LocalizedText(
    en="It cannot be read, so the checks below use this shell's. Run doctor as the server's user.",
    zh="无法读取，下面的检查只能使用当前 shell 的环境。请以运行服务的用户执行 doctor。",
)
_NOT_FOUND = LocalizedText(
    en="It cannot find what this shell does: {paths}.", zh="当前 shell 能找到、服务却找不到：{paths}。"
)
_DIFFERENT = LocalizedText(
    en="It lacks {names}, or has another value.", zh="服务没有 {names}，或者值不一样。"
)
_UNSET = LocalizedText(en="Neither it nor this shell has {names}.", zh="服务和当前 shell 都没有 {names}。")
_STORE_THEM = LocalizedText(
    en="Store each with `larkwatch secret set NAME`, which needs no restart.",
    zh="请逐个用 `larkwatch secret set NAME` 保存，无需重启。",
)
_CARRY_OVER = LocalizedText(
    en="To give it this shell's, run `larkwatch service install` here, or `larkwatch stop` and then `larkwatch serve`.",
    zh="要让服务使用当前 shell 的设置，请在这里运行 `larkwatch service install`，"
    "或先 `larkwatch stop` 再 `larkwatch serve`。",
)


def settings_for_doctor(home: Home) -> Settings:
    """This shell's settings. If those name no app or no secret, the running server's variables fill the gaps."""
    settings = load_settings(home)
    if (settings.app_id and settings.app_secret) or not (servers := server_environment(home)):
        return settings
    return load_settings(
        home, {name: servers[name] for name in VARIABLES if name in servers} | dict(os.environ)
    )


def as_the_server(check: Check) -> Check:
    """The check, run with the running server's variables in place of doctor's own."""

    async def run(exam: CheckContext) -> AsyncIterator[Finding]:
        with _in_place_of_ours(await asyncio.to_thread(server_environment, exam.home)):
            async for finding in check(exam):
                yield finding

    return run


@contextmanager
def _in_place_of_ours(environment: Mapping[str, str] | None) -> Iterator[None]:
    """Doctor runs one check at a time, and the libraries beneath them read only `os.environ`."""
    ours = dict(os.environ)
    if environment is None or environment == ours:
        yield
        return
    _become(environment)
    try:
        yield
    finally:
        _become(ours)


def _become(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    tls_context.cache_clear()


async def check_server_environment(exam: CheckContext) -> AsyncIterator[Finding]:
    if not exam.server:
        return
    if (servers := await asyncio.to_thread(server_environment, exam.home)) is None:
        yield ENVIRONMENT.unknown(_UNREADABLE)
        return
    yield ENVIRONMENT.ok(_IN_USE)
    needed = _programs_of(exam.settings)
    if lost := await asyncio.to_thread(_found_only_here, [*needed, *HELPERS], servers):
        conclude = PATH.failed if lost.keys() & set(needed) else PATH.warning
        yield conclude(_NOT_FOUND.format(paths=", ".join(lost.values())), _CARRY_OVER)
    keys: list[str] = []
    with suppress(Refusal):  # Whatever needs the store fails its own check.
        keys = await named_keys(exam.settings, exam.home)
    if finding := _keys_finding(keys, list(agents_variables(exam.settings, os.environ)), servers):
        yield finding
    if names := _differing(list(NETWORK), servers):
        yield PROXY.warning(_DIFFERENT.format(names=", ".join(names)), _CARRY_OVER)


def _keys_finding(keys: list[str], for_agents: list[str], servers: Mapping[str, str]) -> Finding | None:
    differing = _differing([*keys, *for_agents], servers)
    unset = [name for name in keys if name not in differing and not servers.get(name)]
    lines = [
        words.format(names=", ".join(names))
        for words, names in ((_DIFFERENT, differing), (_UNSET, unset))
        if names
    ]
    if not lines:
        return None
    # An agent may have a login, and so do without what this shell would pass on to it.
    conclude = KEYS.failed if set(differing) & set(keys) else KEYS.warning
    fixes = (
        [_STORE_THEM] if {*differing, *unset} <= set(keys) else [_CARRY_OVER] + [_STORE_THEM] * bool(unset)
    )
    return conclude(joined(lines, " "), joined(fixes, " "))


def _differing(names: list[str], servers: Mapping[str, str]) -> list[str]:
    return [
        name for name in dict.fromkeys(names) if os.environ.get(name) not in (None, "", servers.get(name))
    ]


def _programs_of(settings: Settings) -> list[str]:
    """The agents and MCP servers that are looked for on the server's PATH."""
    runtimes = [one for one in runtimes_in_use(settings) if one.kind == "acp" and "PATH" not in one.env]
    commands = [one.command or preset_of(one).command for one in runtimes]
    for expert in settings.experts.values():
        commands += [one.command for one in expert.mcp_servers.values() if "PATH" not in one.env]
    return [command[0] for command in commands if command]


def _found_only_here(programs: list[str], servers: Mapping[str, str]) -> dict[str, str]:
    lost = (name for name in programs if not shutil.which(name, path=servers.get("PATH", os.defpath)))
    return {name: path for name in lost if (path := shutil.which(name))}
