"""Collects and checks setup's input from flags, the environment and questions, before any app is created."""

import os
import sys
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr, ValidationError

from bot.setup.config_file import ensure_writable, usable_config
from bot.setup.terminal import Terminal
from core.config.loader import first_setting_error, settings_from
from core.config.settings import PASTED_AROUND, Settings, variable_of
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText

APP_SPECIFIC_KEYS = ("app_id", "app_secret", "owner_open_id", "encrypt_key", "verification_token")
"""The settings that belong to one app, and cannot be used with another."""

_EXISTS = LocalizedText(
    en="{path} exists: add --overwrite to change it, and a backup will be kept.",
    zh="{path} 已存在：如需修改请加上 --overwrite，原文件会保留一份备份。",
)
_OVERWRITE = LocalizedText(
    en="{path} exists. Change it, keeping a backup?", zh="{path} 已存在。要修改它吗（会保留备份）？"
)
_AFRESH = LocalizedText(
    en="{mistake} Because of that, setup cannot carry over the file's other settings.",
    zh="{mistake} 因此，这个文件里的其他配置无法沿用。",
)
_LEFT_ALONE = LocalizedText(en="Nothing was changed.", zh="未做任何修改。")
_WHICH_WAY = LocalizedText(en="Which app?", zh="使用哪个应用？")
_WAYS = {
    "new": LocalizedText(en="Create a new one by scanning a QR code", zh="扫码创建新应用"),
    "existing": LocalizedText(en="Use one that you already have", zh="使用已有的应用"),
}
_WHICH_BRAND = LocalizedText(en="Do you use Feishu or Lark?", zh="你使用飞书还是 Lark？")
_BRANDS = {
    "feishu": LocalizedText(en="Feishu (feishu.cn)", zh="飞书"),
    "lark": LocalizedText(en="Lark (larksuite.com)", zh="Lark（国际版）"),
}
_APP_ID = LocalizedText(en="App ID (cli_…)", zh="App ID（cli_…）")
_APP_SECRET = LocalizedText(en="App Secret (not shown)", zh="App Secret（输入时不显示）")
_ENCRYPT_KEY = LocalizedText(
    en="The webhook's Encrypt Key (not shown)", zh="Webhook 的 Encrypt Key（输入时不显示）"
)
_BUDGET = LocalizedText(
    en="The free plan limits the API calls of all of a company's apps: it has been\n10,000 a month, and at times"
    " more. The admin console shows yours.\nHow many may larkwatch make a month? On a paid plan, 0 for no limit",
    zh="基础免费版的所有自建应用共用每月的 API 调用额度，通常为 10,000 次，有时更多，\n以管理后台为准。"
    "larkwatch 每月可以调用多少次？付费版请填 0，表示不限",
)
_A_NUMBER = LocalizedText(
    en="Please answer with a whole number, such as 10000.", zh="请输入整数，例如 10000。"
)
_NO_APP_ID = LocalizedText(en="The app's id is missing: give --app-id.", zh="缺少 App ID：请加上 --app-id。")
_NO_SECRET = LocalizedText(
    en="The app's secret is missing: set LARK_APP_SECRET, or pipe it in with --secret-stdin.",
    zh="缺少 App Secret：请设置 LARK_APP_SECRET，或用 --secret-stdin 从标准输入传入。",
)
_NO_WEBHOOK_KEY = LocalizedText(
    en="The webhook needs a key: set LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN.",
    zh="Webhook 需要密钥：请设置 LARK_ENCRYPT_KEY 或 LARK_VERIFICATION_TOKEN。",
)
_NOT_WITH_A_SCAN = LocalizedText(
    en="A scan makes a new app, owned by whoever scans and on the long connection: "
    "--app-id, --secret-stdin, --owner and --transport webhook are for an existing one.",
    zh="扫码会创建新应用，扫码人即所有者，并使用长连接："
    "--app-id、--secret-stdin、--owner 和 --transport webhook 只适用于已有应用。",
)


@dataclass(frozen=True)
class Flags:
    settings: dict[str, str]
    scan: bool = False
    secret_stdin: bool = False
    overwrite: bool = False
    no_input: bool = False
    add_scopes: bool = False

    @property
    def changes_app(self) -> bool:
        """Whether they ask for more than carrying on with the configured app."""
        return bool(self.settings.keys() - {"lang"} or self.scan or self.secret_stdin or self.overwrite)


@dataclass(frozen=True)
class SetupPlan:
    terminal: Terminal
    values: dict[str, Any]
    """The settings to write. If they have no app id, the app is created by a QR code."""
    may_overwrite: bool
    brand: str | None = None
    """Whose page a QR code leads to, if that has been settled."""

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.values)


def terminal_for(home: Home, flags: Flags) -> Terminal:
    given = {variable_of(key): value for key, value in _validated(flags.settings).items() if key == "lang"}
    language = settings_from(Settings, usable_config(home)[0], dict(os.environ) | given).lang
    return Terminal(language, interactive=sys.stdin.isatty() and not flags.no_input)


def brand_of(settings: Settings, terminal: Terminal) -> str:
    """The configured brand. It is asked for if none is set, or the domain is a base URL, which names none."""
    if settings.domain in _BRANDS and "domain" in settings.model_fields_set:
        return settings.domain
    return terminal.pick(_WHICH_BRAND, _BRANDS) if terminal.interactive else "feishu"


def run_wizard(home: Home, flags: Flags, terminal: Terminal) -> SetupPlan:
    given = _validated(flags.settings)
    file, mistake = usable_config(home)
    current = settings_from(Settings, file, dict(os.environ) | {variable_of(k): v for k, v in given.items()})
    if mistake:
        terminal.say(_AFRESH.format(mistake=mistake))
    may_overwrite = _may_overwrite(home, flags, terminal)
    ensure_writable(home)

    values = {"domain": current.domain} | given
    if "timezone" in current.model_fields_set:
        values["timezone"] = current.timezone
    if given.get("app_id") == "":
        raise terminal.refusal(_NO_APP_ID)
    # For a new app, the brand in the file is only that of the old one.
    is_given = given.get("domain") or _variable("domain")
    chosen = current if is_given else Settings()
    is_asked = not _names_an_app(flags) or flags.scan
    brand = brand_of(chosen if terminal.interactive else current, terminal) if is_asked else None
    if brand and current.domain in _BRANDS:
        values["domain"] = brand
    if _wants_a_scan(flags, terminal):
        if given.keys() & APP_SPECIFIC_KEYS or flags.secret_stdin or given.get("transport") == "webhook":
            raise terminal.refusal(_NOT_WITH_A_SCAN)
        return SetupPlan(
            terminal, values | {"transport": "websocket"} | _budget(current, terminal), may_overwrite, brand
        )

    if not brand and "domain" not in current.model_fields_set and "app_id" not in given:
        values["domain"] = brand_of(current, terminal)
    values = _existing_app(given, flags, terminal, file.values) | values | {"transport": current.transport}
    if current.transport == "webhook" and not values.keys() & {"encrypt_key", "verification_token"}:
        values["encrypt_key"] = _asked(terminal, _ENCRYPT_KEY, _NO_WEBHOOK_KEY, hidden=True)
    return SetupPlan(terminal, _validated(values) | _budget(current, terminal), may_overwrite, brand)


def _budget(current: Settings, terminal: Terminal) -> dict[str, Any]:
    while terminal.interactive and "monthly_budget" not in current.model_fields_set:
        try:
            return _validated({"monthly_budget": terminal.ask(_BUDGET, default=str(current.monthly_budget))})
        except Refusal:
            terminal.say(_A_NUMBER)
    return {}


def _may_overwrite(home: Home, flags: Flags, terminal: Terminal) -> bool:
    if flags.overwrite or not os.path.lexists(home.config):
        return flags.overwrite
    if not terminal.interactive:
        raise terminal.refusal(_EXISTS.format(path=home.config))
    if not terminal.confirm(_OVERWRITE.format(path=home.config)):
        raise terminal.refusal(_LEFT_ALONE)
    return True


def _names_an_app(flags: Flags) -> bool:
    return bool(flags.secret_stdin or "app_id" in flags.settings or _variable("app_id"))


def _wants_a_scan(flags: Flags, terminal: Terminal) -> bool:
    if flags.scan or _names_an_app(flags):
        return flags.scan
    return not terminal.interactive or terminal.pick(_WHICH_WAY, _WAYS) == "new"


def _existing_app(
    given: dict[str, str], flags: Flags, terminal: Terminal, in_file: dict[str, Any]
) -> dict[str, str]:
    app_id = given.get("app_id") or _variable("app_id") or _asked(terminal, _APP_ID, _NO_APP_ID)
    values = {"app_id": app_id}
    if _is_same(in_file.get("app_id", ""), app_id):
        # The secret is asked for again: a new one is the usual reason to be here.
        values |= {key: in_file[key] for key in APP_SPECIFIC_KEYS if in_file.get(key) and key != "app_secret"}
    if _is_same(_variable("app_id") or app_id, app_id):
        values |= {key: _variable(key) for key in APP_SPECIFIC_KEYS if _variable(key)}
    elif not terminal.interactive:
        values["app_secret"] = _variable("app_secret")  # Feishu will refuse it if it is another app's.
    if flags.secret_stdin and not terminal.interactive:
        values["app_secret"] = sys.stdin.readline().strip()
    elif flags.secret_stdin:
        values["app_secret"] = ""  # Typed on a terminal, it would be shown.
    if not values.get("app_secret"):
        values["app_secret"] = _asked(terminal, _APP_SECRET, _NO_SECRET, hidden=True)
    return values


def _asked(
    terminal: Terminal, question: LocalizedText, otherwise: LocalizedText, *, hidden: bool = False
) -> str:
    if terminal.interactive and (answer := terminal.ask(question, hidden=hidden).strip()):
        return answer
    raise terminal.refusal(otherwise)


def _is_same(one: str, other: str) -> bool:
    return one.strip(PASTED_AROUND) == other.strip(PASTED_AROUND)


def _variable(key: str) -> str:
    return os.environ.get(variable_of(key), "").strip()


def _validated(values: dict[str, Any]) -> dict[str, Any]:
    """The values as the settings read them: without pasted quotes, and each in its usual spelling."""
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        mistake = first_setting_error(Settings, error)
        flag = mistake.name.removesuffix("_open_id").replace("_", "-")
        raise Refusal(f"--{flag} {mistake.complaint}.") from None
    read = {key: getattr(settings, key) for key in values}
    return {
        key: value.get_secret_value() if isinstance(value, SecretStr) else value
        for key, value in read.items()
    }
