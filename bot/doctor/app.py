"""Checks of the app as Feishu sees it: credentials, bot and scopes."""

from collections.abc import AsyncIterator, Iterable

from bot.doctor.check import NEEDS_CREDENTIALS, CheckContext, Finding, Subject, verbatim
from bot.doctor.database import remembered_overrides
from core.language import LocalizedText
from feishu.errors import BadCredentials, FeishuError, MissingScope, Unreachable
from handlers.base.app_requirements import READ_OWN_APP, REQUIREMENTS, Requirement, scopes_to_ask_for
from handlers.base.user_scopes import user_scopes_to_ask_for

CREDENTIALS = Subject("credentials", LocalizedText(en="Credentials", zh="凭证"))
BOT = Subject("bot", LocalizedText(en="Bot", zh="机器人"))
SCOPES = Subject("scopes", LocalizedText(en="Scopes", zh="权限"))
USER_SCOPES = Subject(
    "scopes.user",
    LocalizedText(en="User scopes (workspace tools)", zh="用户身份权限（日程、任务、文档等工具）"),
)

_ACCEPTED = LocalizedText(en="{host} accepts {app_id}.", zh="{host} 已接受 {app_id}。")
_INCOMPLETE = LocalizedText(
    en="The app's id and secret are not both set.", zh="App ID 和 App Secret 没有配齐。"
)
_RUN_SETUP = LocalizedText(
    en="Run `larkwatch setup`, or set LARK_APP_ID and LARK_APP_SECRET.",
    zh="请运行 `larkwatch setup`，或设置 LARK_APP_ID 和 LARK_APP_SECRET。",
)
_REJECTED = LocalizedText(
    en="{host} does not accept this id and secret (code {code}).",
    zh="{host} 不接受这组 App ID 和 App Secret（错误码 {code}）。",
)
_COPY_AGAIN = LocalizedText(
    en="Copy both again from {page}. The domain must be lark for a Lark app, and feishu for a Feishu app.",
    zh="请到 {page} 重新复制。Lark 应用的 domain 应为 lark，飞书应用应为 feishu。",
)
_CHECK_NETWORK = LocalizedText(
    en="Make sure that this machine reaches {host}, through HTTPS_PROXY if it needs a proxy.",
    zh="请确认本机能访问 {host}；如需代理，请设置 HTTPS_PROXY。",
)
_SEE_CONSOLE = LocalizedText(
    en="Try again, and if it lasts, look at the app's state at {page}.",
    zh="请重试；如果仍然失败，请到 {page} 查看应用状态。",
)

_ENABLED = LocalizedText(en="“{name}” is enabled.", zh="「{name}」已启用。")
_DISABLED = LocalizedText(
    en="“{name}” is not enabled in your organisation.", zh="「{name}」在你的企业里未启用。"
)
_ENABLE = LocalizedText(
    en="Add the bot capability at {page}, publish a version, and have an administrator approve it.",
    zh="请到 {page} 添加机器人能力，发布版本，并请管理员审核通过。",
)

_SCOPES_FOR = LocalizedText(en="Scopes ({feature})", zh="权限（{feature}）")
_GRANTED = LocalizedText(en="Granted.", zh="已开通。")
_LACKS = LocalizedText(en="The app lacks {scopes}.", zh="应用缺少 {scopes}。")
_AWAITS = LocalizedText(
    en="The app lacks {scopes}. The request awaits an administrator's approval.",
    zh="应用缺少 {scopes}，申请正在等待管理员审批。",
)
BY_A_SCAN = LocalizedText(
    en="Or do it with a scan: `larkwatch setup --add-scopes`.",
    zh="也可以扫码添加：`larkwatch setup --add-scopes`。",
)
_GRANT = LocalizedText(
    en="Grant what is missing, then publish a version: {link}\n    {scan}",
    zh="请开通缺少的权限并发布版本：{link}\n    {scan}",
)
_MAY_NOT_READ = LocalizedText(
    en="Unknown: without {scope}, the app may not read its own scopes.",
    zh="无法确定：应用没有 {scope}，读不到自己的权限列表。",
)


async def check_credentials(exam: CheckContext) -> AsyncIterator[Finding]:
    host, page = exam.settings.open_url, exam.console_page("baseinfo")
    match exam.credentials_error:
        case None:
            yield CREDENTIALS.ok(_ACCEPTED.format(host=host, app_id=exam.settings.app_id))
        case BadCredentials(code=code):
            yield CREDENTIALS.failed(_REJECTED.format(host=host, code=code), _COPY_AGAIN.format(page=page))
        case Unreachable() as error:
            yield CREDENTIALS.failed(verbatim(error), _CHECK_NETWORK.format(host=host))
        case FeishuError() as error:
            yield CREDENTIALS.failed(verbatim(error), _SEE_CONSOLE.format(page=page))
        case _:
            yield CREDENTIALS.failed(_INCOMPLETE, _RUN_SETUP)


async def check_bot(exam: CheckContext) -> AsyncIterator[Finding]:
    if exam.feishu is None:
        yield BOT.unknown(NEEDS_CREDENTIALS)
        return
    enable = _ENABLE.format(page=exam.console_page("bot"))
    try:
        bot = await exam.feishu.bot_info()
    except FeishuError as error:
        yield BOT.unknown(verbatim(error)) if error.retryable else BOT.failed(verbatim(error), enable)
    else:
        if bot.enabled:
            yield BOT.ok(_ENABLED.format(name=bot.name))
        else:
            yield BOT.failed(_DISABLED.format(name=bot.name), enable)


async def needed_requirements(exam: CheckContext) -> list[Requirement]:
    settings = exam.settings.model_copy(update=(await remembered_overrides(exam)).values)
    return [one for one in REQUIREMENTS if not one.switch or getattr(settings, one.switch)]


async def check_scopes(exam: CheckContext) -> AsyncIterator[Finding]:
    granted = exam.granted_scopes
    if granted is None and isinstance(exam.app_error, MissingScope):
        yield SCOPES.unknown(_MAY_NOT_READ.format(scope=READ_OWN_APP.name), _grant(exam, scopes_to_ask_for()))
    elif granted is None:
        yield SCOPES.unknown(verbatim(exam.app_error) if exam.app_error else NEEDS_CREDENTIALS)
    else:
        needed = await needed_requirements(exam)
        # One link for all, since each change needs a published version.
        grant = _grant(exam, [name for one in needed for name in one.missing_from(granted)])
        for requirement in needed:
            subject = Subject(f"scopes.{requirement.key}", _SCOPES_FOR.format(feature=requirement.feature))
            if missing := requirement.missing_from(granted):
                conclude = subject.failed if requirement.essential else subject.warning
                wording = _AWAITS if exam.pending_scopes.issuperset(missing) else _LACKS
                yield conclude(wording.format(scopes=", ".join(missing)), grant)
            else:
                yield subject.ok(_GRANTED)
        if exam.settings.workspace_tools and exam.app and exam.app.user_scopes is not None:
            yield _check_user_scopes(exam, exam.app.user_scopes)


def _check_user_scopes(exam: CheckContext, granted: frozenset[str]) -> Finding:
    wanted = user_scopes_to_ask_for(exam.settings.workspace_tools)
    if not (missing := [scope for scope in wanted if scope not in granted]):
        return USER_SCOPES.ok(_GRANTED)
    link = exam.console_page(f"auth?q={','.join(missing)}&token_type=user")
    return USER_SCOPES.warning(
        _LACKS.format(scopes=", ".join(missing)), _GRANT.format(link=link, scan=BY_A_SCAN)
    )


def _grant(exam: CheckContext, scopes: Iterable[str]) -> LocalizedText:
    return _GRANT.format(scan=BY_A_SCAN, link=exam.console_page(f"auth?q={','.join(dict.fromkeys(scopes))}"))
