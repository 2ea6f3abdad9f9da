"""Checks of the running bot: its server, its connection, its owner and its experts."""

import asyncio
from collections.abc import AsyncIterator

from bot.doctor.check import NEEDS_CREDENTIALS, CheckContext, Finding, Subject, verbatim
from bot.doctor.database import remembered_overrides, remembered_owner
from bot.process.lock import read_state
from core import experts
from core.language import LocalizedText
from feishu.errors import FeishuError, MissingScope
from feishu.long_connection import open_socket

SERVER = Subject("server", LocalizedText(en="Server", zh="服务"))
CONNECTION = Subject("connection", LocalizedText(en="Connection", zh="连接"))
OWNER = Subject("owner", LocalizedText(en="Owner", zh="所有者"))
WATCH = Subject("experts.watch", LocalizedText(en="Expert watch", zh="专家 watch"))

_RUNNING = LocalizedText(en="Running ({run}).", zh="运行中（{run}）。")
_NOT_RUNNING = LocalizedText(en="Not running, so nobody gets an answer.", zh="未运行，消息不会得到回复。")
_START = LocalizedText(
    en="Run `larkwatch serve`. An agent that attaches through `larkwatch mcp` starts it too.",
    zh="请运行 `larkwatch serve`。通过 `larkwatch mcp` 接入的 Agent 也会自动启动它。",
)
_STARTING = LocalizedText(en="Still starting.", zh="仍在启动。")
_OTHER_SETTINGS = LocalizedText(
    en="It runs {app_id} over {transport}, which is not what the settings say now.",
    zh="它正通过 {transport} 运行 {app_id}，与当前配置不符。",
)
_RESTART = LocalizedText(
    en="See `larkwatch logs`, then run `larkwatch restart`.",
    zh="请查看 `larkwatch logs`，然后运行 `larkwatch restart`。",
)

_CONNECTED = LocalizedText(en="The server's long connection is up.", zh="服务的长连接已建立。")
_CAN_CONNECT = LocalizedText(en="Feishu accepts a long connection from here.", zh="本机可以建立长连接。")
_LEFT_TO_SERVER = LocalizedText(
    en="Not checked: a second connection would take events from the server.",
    zh="未检查：再建立一条连接会分走服务的事件。",
)
_ALLOW_WEBSOCKETS = LocalizedText(
    en="The app must be self-built and enabled, and any firewall or proxy must let WebSockets through.",
    zh="应用必须是已启用的企业自建应用，防火墙和代理也需要放行 WebSocket。",
)
_UNGUARDED = LocalizedText(
    en="The webhook has no key, so the server refuses to start.", zh="Webhook 没有配置密钥，服务会拒绝启动。"
)
_SET_KEY = LocalizedText(
    en="Set LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN to the value at {page}.",
    zh="请把 LARK_ENCRYPT_KEY 或 LARK_VERIFICATION_TOKEN 设为 {page} 上的值。",
)
_WEBHOOK = LocalizedText(
    en="Whether Feishu reaches the webhook cannot be seen from here.", zh="本机无法判断飞书能否访问 Webhook。"
)
_TRY_LIVE = LocalizedText(
    en="`larkwatch doctor --live` tests it.", zh="可以用 `larkwatch doctor --live` 测试。"
)

_NO_OWNER = LocalizedText(
    en="The bot has no owner, so it serves nobody.", zh="机器人还没有所有者，不会为任何人服务。"
)
_SEND_CODE = LocalizedText(
    en="Send it this code in a private chat: {code}", zh="请在私聊里把验证码发给它：{code}"
)
_NAME_OWNER = LocalizedText(
    en="Run `larkwatch serve` and send the bot the code that it prints, or set LARK_OWNER_OPEN_ID.",
    zh="请运行 `larkwatch serve`，把它显示的验证码私聊发给机器人；或设置 LARK_OWNER_OPEN_ID。",
)
_NOT_THE_APPS = LocalizedText(
    en="{owner}, although the app belongs to {other}. Open ids differ from app to app.",
    zh="{owner}，但应用属于 {other}。注意同一个人在不同应用里的 open_id 不同。",
)

_ATTACHED = LocalizedText(en="Attached: {names}.", zh="已接入：{names}。")
_NONE_ATTACHED = LocalizedText(
    en="No agent is attached, so messages wait.", zh="没有 Agent 接入，消息会排队等待。"
)
_GONE_SILENT = LocalizedText(
    en="{names} stopped watching, so messages wait.", zh="{names} 已停止监听，消息会排队等待。"
)
_ATTACH = LocalizedText(
    en="Run `larkwatch mcp --print-config claude` (or codex, opencode), and start the agent as it says.",
    zh="请运行 `larkwatch mcp --print-config claude`（或 codex、opencode），并按提示启动 Agent。",
)
_NOT_NEEDED = LocalizedText(
    en="No agent needs to attach, since {expert} answers by default.",
    zh="默认由 {expert} 应答，不需要接入 Agent。",
)
_NO_ANSWER = LocalizedText(en="Only the server knows, and it does not answer.", zh="服务没有响应，无法确定。")


async def check_server(exam: CheckContext) -> AsyncIterator[Finding]:
    status, settings = exam.status, exam.settings
    if exam.server is None:
        yield SERVER.warning(_NOT_RUNNING, _START)
    elif exam.server_error:
        yield SERVER.failed(verbatim(exam.server_error), _RESTART)
    elif status is None:
        yield SERVER.unknown(_STARTING)
    elif settings.app_id and (status.app_id, status.transport) != (settings.app_id, settings.transport):
        yield SERVER.failed(
            _OTHER_SETTINGS.format(app_id=status.app_id, transport=status.transport), _RESTART
        )
    elif status.connected and status.problem and not status.damage:  # `check_database` reports damage.
        yield SERVER.failed(verbatim(status.problem), _RESTART)
    else:
        yield SERVER.ok(_RUNNING.format(run=exam.server))


async def check_connection(exam: CheckContext) -> AsyncIterator[Finding]:
    status, settings = exam.status, exam.settings
    if (status or settings).transport == "webhook":
        if status or settings.encrypt_key or settings.verification_token:
            yield CONNECTION.unknown(_WEBHOOK, _TRY_LIVE)
        else:
            yield CONNECTION.failed(_UNGUARDED, _SET_KEY.format(page=exam.console_page("event")))
    elif status is None:
        yield await _try_connecting(exam)
    elif status.connected:
        yield CONNECTION.ok(_CONNECTED)
    else:
        yield CONNECTION.failed(verbatim(status.problem), _ALLOW_WEBSOCKETS)


async def _try_connecting(exam: CheckContext) -> Finding:
    # The lock is read again: a server may have started while Feishu was being asked.
    if (await asyncio.to_thread(read_state, exam.home)).locked:
        return CONNECTION.unknown(_LEFT_TO_SERVER)
    if exam.feishu is None:
        return CONNECTION.unknown(NEEDS_CREDENTIALS)
    try:
        link = await open_socket(exam.feishu, exam.clock)
    except FeishuError as error:
        return CONNECTION.failed(verbatim(error), _ALLOW_WEBSOCKETS)
    # Nothing is acknowledged on it, so Feishu resends whatever it pushed in this moment.
    await link.close()
    return CONNECTION.ok(_CAN_CONNECT)


async def check_owner(exam: CheckContext) -> AsyncIterator[Finding]:
    of_the_app = exam.app.owner_open_id if exam.app else None
    if exam.status:
        owner = exam.status.owner
    else:
        owner = exam.settings.owner_open_id or of_the_app or await remembered_owner(exam)
    if owner and of_the_app and owner != of_the_app:
        yield OWNER.unknown(_NOT_THE_APPS.format(owner=owner, other=of_the_app), _TRY_LIVE)
    elif owner:
        yield OWNER.ok(verbatim(owner))
    elif exam.status and exam.status.owner_code:
        yield OWNER.failed(_NO_OWNER, _SEND_CODE.format(code=exam.status.owner_code))
    elif exam.app or isinstance(exam.app_error, MissingScope):
        yield OWNER.failed(_NO_OWNER, _NAME_OWNER)
    else:
        yield OWNER.unknown(verbatim(exam.app_error) if exam.app_error else NEEDS_CREDENTIALS)


async def check_watch_expert(exam: CheckContext) -> AsyncIterator[Finding]:
    agents = exam.status.agents if exam.status else []
    settings = exam.settings.model_copy(update=(await remembered_overrides(exam)).values)
    if listening := [agent.name for agent in agents if agent.state != "silent"]:
        yield WATCH.ok(_ATTACHED.format(names=", ".join(listening)))
    elif agents:
        yield WATCH.warning(_GONE_SILENT.format(names=", ".join(agent.name for agent in agents)), _ATTACH)
    elif settings.experts[settings.owners_expert].runtime != experts.WATCH:
        yield WATCH.ok(_NOT_NEEDED.format(expert=settings.owners_expert))
    elif exam.server and not exam.status:
        yield WATCH.unknown(_NO_ANSWER)
    else:
        yield WATCH.warning(_NONE_ATTACHED, _ATTACH)
