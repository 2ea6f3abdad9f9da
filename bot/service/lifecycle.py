"""Installs, starts and removes a home folder's service. These run in a command of their own, so they may block."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from bot.process import control
from bot.process.environment import server_environment
from bot.process.interrupts import run_until_interrupted
from bot.process.lock import ServerRecord, read_state
from bot.service.launchd import Launchd
from bot.service.manager import ServiceManager
from bot.service.selection import bots_variables, named_keys, variables_for_service
from bot.service.systemd import Systemd
from bot.service.variables import ServiceVariables, file_in
from core.config.file import ConfigFile
from core.config.loader import VARIABLES, load_settings
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home, write_private
from core.language import LocalizedText

MANAGER: type[ServiceManager] = Launchd if sys.platform == "darwin" else Systemd
LOOK_EVERY_SECONDS = 0.2

_NO_APP = LocalizedText(
    en="No Feishu app is configured, so there is nothing to run: run `larkwatch setup` first.",
    zh="还没有配置飞书应用，请先运行 `larkwatch setup`。",
)
_CANNOT_WRITE = LocalizedText(
    en="Cannot use {path} ({cause}): check who owns it.", zh="无法使用 {path}（{cause}），请检查它的属主。"
)
_WROTE = LocalizedText(en="Wrote {path}.", zh="已写入 {path}。")
_KEPT_YOURS = LocalizedText(en="The file that was there is now {path}.", zh="原来的文件已另存为 {path}。")
_PRIVATE = LocalizedText(
    en="These may be secret, so they are only in {path}, which only you can read: {names}.",
    zh="以下变量可能含有密钥，只保存在仅你可读的 {path} 里：{names}。",
)
_LEFT_OUT = LocalizedText(
    en="These may be secret, so they are left out: {names}. Without --print, this command keeps them in {path},"
    " and the service needs that file.",
    zh="以下变量可能含有密钥，没有写入：{names}。不带 --print 运行时会把它们保存到 {path}，服务需要这个文件才能启动。",
)
_INHERITED = LocalizedText(
    en="This shell lacks these, so they are kept from the earlier server: {names}. To drop them, first run"
    " `larkwatch service uninstall` and `larkwatch stop`.",
    zh="当前 shell 没有以下变量，已沿用之前服务的值：{names}。"
    "如不需要，请先运行 `larkwatch service uninstall` 和 `larkwatch stop`。",
)
_OVERRIDING = LocalizedText(
    en="These outrank config.toml. To move one there, unset it and install again: {names}.",
    zh="以下变量优先于 config.toml。要改用配置文件，请写入后取消该变量并重新安装：{names}。",
)
_KEYS_MISSING = LocalizedText(
    en="⚠️ These keys are neither stored nor set. Store each with `larkwatch secret set NAME`: {names}.",
    zh="⚠️ 以下密钥既没有保存也没有设置，请逐个用 `larkwatch secret set NAME` 保存：{names}。",
)
_STOPPED = LocalizedText(
    en="Stopped the server that was running (pid {pid}).", zh="已停止原来运行的服务（pid {pid}）。"
)
_RUNNING = LocalizedText(
    en="The service {name} is running ({run}). `larkwatch doctor` checks it.",
    zh="服务 {name} 已在运行（{run}），可用 `larkwatch doctor` 检查。",
)
_NO_WORD = LocalizedText(
    en="{manager} does not say whether the service started: see `larkwatch service status`.",
    zh="{manager} 没有说明服务是否已启动，请查看 `larkwatch service status`。",
)
_DID_NOT_START = LocalizedText(
    en="The service is installed, but has not started: {manager} says {state}. {problem}",
    zh="服务已安装，但没有启动，{manager} 显示 {state}。{problem}",
)
_SEE_LOGS = LocalizedText(en="See `larkwatch logs`.", zh="请查看 `larkwatch logs`。")
_REMOVED = LocalizedText(
    en="The service is stopped, and {path} is removed. Your settings and data stay.",
    zh="服务已停止，已删除 {path}。配置和数据都还在。",
)
_FORGOTTEN = LocalizedText(
    en="Its copies of these are deleted too: {names}.", zh="它保存的以下变量也已删除：{names}。"
)
NOT_INSTALLED = LocalizedText(en="No service is installed for {home}.", zh="{home} 没有安装服务。")


@dataclass(frozen=True)
class ServicePlan:
    settings: Settings
    variables: ServiceVariables
    definition: str
    remarks: list[LocalizedText]


def manager_for(home: Home) -> ServiceManager:
    home.refuse_if_demo()
    try:
        return MANAGER(home)
    except OSError as error:
        raise _unusable(error) from error


def plan_service(manager: ServiceManager, *, only_printed: bool) -> ServicePlan:
    """What would be installed. It changes nothing."""
    home = manager.home
    earlier = _earlier_environment(home)
    settings = load_settings(home, earlier | dict(os.environ))
    keys = run_until_interrupted(named_keys(settings, home))
    # Installing from a new shell must not lose the service its database or its keys.
    inherited = {
        name: value
        for name, value in bots_variables(settings, keys, earlier).items()
        if name not in os.environ
    }
    variables = variables_for_service(settings, home, keys, inherited | dict(os.environ))
    command = control.larkwatch_command() + ["--variables", str(file_in(home))] * bool(variables.private)
    carried = variables.public | variables.private
    listed = (
        (_INHERITED, list(inherited)),
        (_LEFT_OUT if only_printed else _PRIVATE, list(variables.private)),
        (_OVERRIDING, [name for name in carried if name in VARIABLES]),
        (_KEYS_MISSING, [name for name in keys if name not in carried]),
    )
    remarks = [
        words.format(names=", ".join(sorted(names)), path=file_in(home)) for words, names in listed if names
    ]
    return ServicePlan(settings, variables, manager.definition(command, variables.public), remarks)


def install(manager: ServiceManager) -> Iterator[LocalizedText]:
    """Installs the service, or replaces it, and starts it in place of any server. Yields what it has done."""
    from core.clock import Clock
    from handlers.base.credentials import refuse_wrong_credentials

    # Whatever can be refused is refused while the old server still runs.
    plan = plan_service(manager, only_printed=False)
    if not plan.settings.has_credentials:
        raise Refusal(_NO_APP)
    manager.check_available()
    run_until_interrupted(refuse_wrong_credentials(plan.settings, Clock()))
    yield from _write(manager, plan)
    yield from plan.remarks
    manager.enable()
    running = read_state(manager.home).living
    manager.stop()
    run_until_interrupted(control.stop(manager.home))
    if running:
        yield _STOPPED.format(pid=running.pid)
    if warning := manager.logout_warning(try_to_prevent=True):
        yield warning
    yield start(manager)


def start(manager: ServiceManager) -> LocalizedText:
    """Starts the installed service, and returns once its server answers."""
    before, deadline = read_state(manager.home).last, time.monotonic() + control.START_SECONDS
    manager.start()
    while (state := manager.state()).words:
        server = read_state(manager.home)
        if server.living and server.url and server.living.pid == state.pid:
            return _RUNNING.format(name=manager.name, run=server.living)
        if not (state.pid or state.is_starting) or time.monotonic() > deadline:
            problem = _problem_in(server.last, before)
            raise Refusal(_DID_NOT_START.format(manager=manager.title, state=state.words, problem=problem))
        time.sleep(LOOK_EVERY_SECONDS)
    return _NO_WORD.format(manager=manager.title)


def uninstall(manager: ServiceManager) -> Iterator[LocalizedText]:
    if not manager.path.exists():
        yield NOT_INSTALLED.format(home=manager.home.path)
        return
    manager.check_available()
    private = _installed_variables(manager.home).private
    manager.stop()
    manager.disable()
    try:
        manager.remove()
        file_in(manager.home).unlink(missing_ok=True)
    except OSError as error:
        raise _unusable(error) from error
    yield _REMOVED.format(path=manager.path)
    if private:
        yield _FORGOTTEN.format(names=", ".join(sorted(private)))


def _write(manager: ServiceManager, plan: ServicePlan) -> Iterator[LocalizedText]:
    manager.home.create()
    try:
        if manager.path.exists() and not file_in(manager.home).exists():  # So it was written by hand.
            backup = manager.path.with_name(f"{manager.path.name}.bak")
            write_private(backup, manager.path.read_text(errors="replace"))
            yield _KEPT_YOURS.format(path=backup)
        manager.path.parent.mkdir(parents=True, exist_ok=True)
        plan.variables.save(manager.home)
        write_private(manager.path, plan.definition)
        manager.path.chmod(
            0o644
        )  # systemd warns of a unit that others cannot read, since it shows them anyway.
    except OSError as error:
        raise _unusable(error) from error
    yield _WROTE.format(path=manager.path)


def _earlier_environment(home: Home) -> dict[str, str]:
    """The running server's variables, else the service's, without the settings that config.toml now has."""
    installed = _installed_variables(home)
    earlier: Mapping[str, str] = server_environment(home) or installed.public | installed.private
    in_file = {key for key, value in ConfigFile.read(home.config).values.items() if value != ""}
    return {name: value for name, value in earlier.items() if VARIABLES.get(name) not in in_file}


def _installed_variables(home: Home) -> ServiceVariables:
    with suppress(Refusal):  # Installing again is the cure for a damaged file.
        return ServiceVariables.read(file_in(home))
    return ServiceVariables({}, {})


def _problem_in(last: ServerRecord | None, before: ServerRecord | None) -> LocalizedText | str:
    return last.problem if last and last != before and last.problem else _SEE_LOGS


def _unusable(error: OSError) -> Refusal:
    return Refusal(_CANNOT_WRITE.format(path=error.filename, cause=error.strerror))
