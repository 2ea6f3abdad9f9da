"""Setup from start to end. Questions and files are dealt with between the steps that need an event loop."""

import os
from dataclasses import asdict, replace

import typer
from pydantic import SecretStr

from bot.doctor.app import check_bot, check_credentials, check_scopes, needed_requirements
from bot.doctor.check import CheckContext, CheckStatus, Finding, open_check_context
from bot.doctor.settings import check_settings, check_time_zone
from bot.doctor.subscriptions import check_subscriptions
from bot.process.interrupts import run_until_interrupted
from bot.process.lock import read_state
from bot.setup.config_file import save, save_elsewhere, usable_config, with_values
from bot.setup.experts import choose_expert
from bot.setup.first_answer import start_and_await_answer
from bot.setup.registration import forget_scan, if_confirmed, register
from bot.setup.reloading import reload_running_server
from bot.setup.terminal import Terminal
from bot.setup.wizard import Flags, SetupPlan, brand_of, run_wizard, terminal_for
from core.clock import Clock
from core.config.file import ConfigFile
from core.config.loader import load_settings
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from feishu.errors import FeishuError
from handlers.admin.probe import greet

_NOTHING_WRITTEN = LocalizedText(en="{detail} {fix} Nothing was written.", zh="{detail}{fix}未写入任何配置。")
_CANCELLED = LocalizedText(
    en="\nCancelled. If you have confirmed the code, the next `larkwatch setup` picks that app up. {if_confirmed}",
    zh="\n已取消。如果你已经扫码确认，再次运行 `larkwatch setup` 会接着使用那个应用。{if_confirmed}",
)
_INTERRUPTED = LocalizedText(
    en="\nWhat was saved stays, and a server that was started runs on. `larkwatch setup` carries on.",
    zh="\n已保存的配置不受影响，已启动的服务会继续运行。运行 `larkwatch setup` 可以继续。",
)
_CARRY_ON = LocalizedText(
    en="{app_id} is connected. Carry on with it?", zh="已连接应用 {app_id}，继续使用它吗？"
)
_OFFER_SCAN = LocalizedText(
    en="\nSome features need scopes or events that the app lacks.\nAdd them now, by a link or a scan?",
    zh="\n应用还缺少部分功能所需的权限或事件。现在通过链接或扫码添加吗？",
)
_SKIPPED = LocalizedText(
    en="\nSkipped. `larkwatch setup --add-scopes` does it later.",
    zh="\n已跳过，之后可运行 `larkwatch setup --add-scopes`。",
)
_CONFIRMED = LocalizedText(
    en="Confirmed. An administrator may have to approve it.", zh="已确认。可能还需要管理员审批。"
)
_ANOTHER_APP = LocalizedText(
    en="The scan confirmed {other}, not {app_id}, so nothing was changed here. Grant the scopes at {page}.",
    zh="扫码确认的是 {other}，而不是 {app_id}，这里的配置没有改动。请到 {page} 开通权限。",
)
_ONLY_SCOPES = LocalizedText(
    en="--add-scopes is for the configured app, and goes only with --lang and --no-input.",
    zh="--add-scopes 作用于已配置的应用，只能与 --lang、--no-input 同时使用。",
)
_NO_APP = LocalizedText(
    en="No app is connected: run `larkwatch setup`.", zh="还没有连接应用，请运行 `larkwatch setup`。"
)
_NEEDS_TERMINAL = LocalizedText(
    en="This command asks questions, so it needs a terminal. In a script, write the expert into {path}.",
    zh="这个命令需要在终端里回答问题。在脚本里，请直接把专家写入 {path}。",
)
_SAVED = LocalizedText(en="Saved {app_id} in {path}.", zh="已将 {app_id} 保存到 {path}。")
_BACKED_UP = LocalizedText(en="The earlier file is kept as {path}.", zh="原文件已备份为 {path}。")
_RESCUED = LocalizedText(
    en="The app was created, but its settings could not be saved. They are in {path}: move them to {config}.",
    zh="应用已创建，但配置未能保存。凭证暂存在 {path}，请把它们移到 {config}。",
)
_LAST_RESORT = LocalizedText(
    en="The app was created, but no file can be written. Keep these lines, and put them in {config}:\n\n{text}",
    zh="应用已创建，但无法写入任何文件。请妥善保存以下内容，并写入 {config}：\n\n{text}",
)
_GREETED = LocalizedText(en="The bot has sent its owner a greeting.", zh="机器人已向所有者发送问候。")
_NO_OWNER = LocalizedText(
    en="Feishu does not say who owns the app. `larkwatch serve` prints a code: send it to the bot to become its owner.",
    zh="飞书没有告知应用的所有者。`larkwatch serve` 会显示一个验证码，私聊发给机器人即可成为所有者。",
)
_NOT_GREETED = LocalizedText(
    en="The settings are saved, but the greeting was not sent. {error} Then run `larkwatch doctor --live`.",
    zh="配置已保存，但问候没有发出：{error} 解决后请运行 `larkwatch doctor --live`。",
)
_NEXT = LocalizedText(
    en="\nNext:\n  1. {start}\n"
    "  2. Choose who answers: larkwatch expert add\n"
    "     Or attach an agent: larkwatch mcp --print-config claude  (or codex, opencode)\n"
    "  3. Test the whole path: larkwatch doctor --live",
    zh="\n接下来：\n  1. {start}\n"
    "  2. 选择由谁回答：larkwatch expert add\n"
    "     或接入 Agent：larkwatch mcp --print-config claude（或 codex、opencode）\n"
    "  3. 测试完整链路：larkwatch doctor --live",
)
_SERVE = LocalizedText(en="Start the bot: larkwatch serve", zh="启动机器人：larkwatch serve")
_IS_RUNNING = LocalizedText(
    en="See that the running server is well: larkwatch status", zh="查看运行中的服务：larkwatch status"
)
_RESTART = LocalizedText(
    en="Give the running server these settings: larkwatch restart",
    zh="让运行中的服务使用新配置：larkwatch restart",
)


def run_setup(home: Home, flags: Flags) -> None:
    terminal = terminal_for(home, flags)
    if flags.add_scopes:
        if flags.changes_app:
            raise terminal.refusal(_ONLY_SCOPES)
        settings = _connected(home, terminal)
        _print(terminal, _add_scopes(home, settings, terminal, brand_of(settings, terminal)))
        return
    plan = None if _carries_on(home, flags, terminal) else _connect(home, flags, terminal)
    settings = plan.settings if plan else _connected(home, terminal)
    # A call that brings the app's secret in a variable is a script's, even on a terminal.
    asks = terminal.interactive and not (plan and not flags.scan and os.environ.get("LARK_APP_SECRET"))
    try:
        _review_app(home, settings, terminal, plan.brand if plan else None, asks=asks)
        failure = run_until_interrupted(_introduce(home, plan)) if plan else None
        if asks and not failure and (expert := choose_expert(home, terminal, may_keep=True)):
            start_and_await_answer(home, terminal, expert)
            return
    except (KeyboardInterrupt, typer.Abort):
        terminal.say(_INTERRUPTED)
        raise
    if not read_state(home).locked:
        start = _SERVE
    else:
        start = _IS_RUNNING if reload_running_server(home, terminal) else _RESTART
    terminal.say(_NEXT.format(start=start))
    if failure:
        raise terminal.refusal(_NOT_GREETED.format(error=failure))


def run_expert_add(home: Home, flags: Flags) -> None:
    terminal = terminal_for(home, flags)
    _connected(home, terminal)
    if not terminal.interactive:
        raise terminal.refusal(_NEEDS_TERMINAL.format(path=home.config))
    try:
        if expert := choose_expert(home, terminal, may_keep=False):
            start_and_await_answer(home, terminal, expert)
    except (KeyboardInterrupt, typer.Abort):
        terminal.say(_INTERRUPTED)
        raise


def _connected(home: Home, terminal: Terminal) -> Settings:
    settings = load_settings(home)
    if not (settings.app_id and settings.app_secret):
        raise terminal.refusal(_NO_APP)
    home.create()
    return settings


def _carries_on(home: Home, flags: Flags, terminal: Terminal) -> bool:
    saved = usable_config(home)[0].values
    if flags.changes_app or not (terminal.interactive and saved.get("app_id") and saved.get("app_secret")):
        return False
    return terminal.confirm(_CARRY_ON.format(app_id=load_settings(home).app_id), default=True)


def _connect(home: Home, flags: Flags, terminal: Terminal) -> SetupPlan:
    plan = run_wizard(home, flags, terminal)
    if "app_id" not in plan.values:
        return _create_app(home, plan)
    run_until_interrupted(_verify(home, plan))
    _save(home, plan)
    return plan


def _review_app(home: Home, settings: Settings, terminal: Terminal, brand: str | None, *, asks: bool) -> None:
    """Prints the problems that a few checks find, after offering to add what the app lacks."""
    problems, lacks = run_until_interrupted(_problems(home, settings))
    if lacks and asks and terminal.confirm(_OFFER_SCAN, default=True):
        try:
            problems = _add_scopes(home, settings, terminal, brand or brand_of(settings, terminal))
        except KeyboardInterrupt:
            terminal.say(_SKIPPED)
        except Refusal as refusal:
            terminal.say(refusal.phrase)
    _print(terminal, problems)


def _print(terminal: Terminal, problems: list[Finding]) -> None:
    """Findings that share a fix get it once, after the last of them."""
    for index, finding in enumerate(problems):
        is_repeated = any(later.fix == finding.fix for later in problems[index + 1 :])
        typer.echo((replace(finding, fix=None) if is_repeated else finding).to_text(terminal.language))


async def _problems(home: Home, settings: Settings) -> tuple[list[Finding], bool]:
    """The findings that have a fix, and whether a scan could add something that has not been asked for yet."""
    async with open_check_context(settings, home, Clock()) as exam:
        checks = (
            check_settings,
            check_credentials,
            check_bot,
            check_scopes,
            check_subscriptions,
            check_time_zone,
        )
        problems = [finding for check in checks async for finding in check(exam) if finding.fix]
        known = (exam.granted_scopes or frozenset()) | exam.pending_scopes
        lacks_scopes = exam.feishu and any(one.missing_from(known) for one in await needed_requirements(exam))
    others = ("scopes.user", "subscriptions.events")
    return problems, bool(lacks_scopes) or any(finding.subject.key in others for finding in problems)


def _add_scopes(home: Home, settings: Settings, terminal: Terminal, brand: str) -> list[Finding]:
    """Has the app's owner confirm all that we ask for. Returns the problems that remain."""
    app_id, secret = settings.credentials()
    app = run_until_interrupted(register(settings, home, terminal, brand, app_id=app_id))
    if app.app_id != app_id:
        page = f"{settings.open_url}/app/{app_id}/auth"
        raise terminal.refusal(_ANOTHER_APP.format(other=app.app_id, app_id=app_id, page=page))
    if app.app_secret != secret:
        values = {"app_id": app_id, "app_secret": app.app_secret}
        _save(home, SetupPlan(terminal, values, may_overwrite=True))
        settings = settings.model_copy(update={"app_secret": SecretStr(app.app_secret)})
    terminal.say(_CONFIRMED)
    return run_until_interrupted(_problems(home, settings))[0]


async def _verify(home: Home, plan: SetupPlan) -> None:
    async with open_check_context(plan.settings, home, Clock()) as exam:
        async for finding in check_credentials(exam):
            if finding.verdict == CheckStatus.FAILED:
                raise plan.terminal.refusal(_NOTHING_WRITTEN.format(detail=finding.detail, fix=finding.fix))


def _create_app(home: Home, plan: SetupPlan) -> SetupPlan:
    """Creates the app by a QR code, and saves its credentials at once, since Feishu gives them only once."""
    settings, values = plan.settings, dict(plan.values)

    async def scan() -> None:
        # Stored in `values` and not returned, since Ctrl-C while the loop shuts down would discard a returned value.
        app = await register(settings, home, plan.terminal, plan.brand or "feishu")
        values.update({key: value for key, value in asdict(app).items() if value})

    try:
        run_until_interrupted(scan())
    except KeyboardInterrupt:
        if "app_id" not in values:
            plan.terminal.say(_CANCELLED.format(if_confirmed=if_confirmed(settings)))
            raise
    plan = replace(plan, values=values)
    try:
        _save(home, plan)
    except BaseException:
        _rescue(home, plan)
        raise
    forget_scan(home)
    return plan


def _save(home: Home, plan: SetupPlan) -> None:
    backup = save(home, plan.values, plan.terminal.language, overwrite=plan.may_overwrite)
    plan.terminal.say(_SAVED.format(app_id=plan.values["app_id"], path=home.config))
    if backup:
        plan.terminal.say(_BACKED_UP.format(path=backup))


def _rescue(home: Home, plan: SetupPlan) -> None:
    text = with_values(ConfigFile.parse(home.config, ""), plan.values).text
    if path := save_elsewhere(home, text):
        plan.terminal.say(_RESCUED.format(path=path, config=home.config))
    else:
        plan.terminal.say(_LAST_RESORT.format(text=text, config=home.config))


async def _introduce(home: Home, plan: SetupPlan) -> Exception | None:
    """Greets the owner. Returns the error if that failed."""
    async with open_check_context(plan.settings, home, Clock()) as exam:
        return await _greet(exam, plan)


async def _greet(exam: CheckContext, plan: SetupPlan) -> Exception | None:
    if exam.feishu is None:
        return exam.credentials_error
    owner = exam.settings.owner_open_id or (exam.app.owner_open_id if exam.app else None)
    if owner is None and exam.app_error and exam.app_error.retryable:
        return exam.app_error
    if owner:
        try:
            await greet(exam.feishu, owner, exam.clock)
        except FeishuError as error:
            return error
    plan.terminal.say(_GREETED if owner else _NO_OWNER)
    return None
