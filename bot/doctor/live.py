"""`--live`: sends the owner a card and waits for a click, since no API says whether callbacks are configured."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from bot.process.lock import ServerLock, mark_stopped, read_state
from bot.process.logs import Log
from bot.process.serve import serving
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject

LIVE = Subject("live", LocalizedText(en="Live test", zh="实测"))
READY_SECONDS = 20
READY_POLL_SECONDS = 0.1

_CLICK_NOW = LocalizedText(
    en="A card is in the owner's private chat with the bot. Click its button within {seconds} seconds.",
    zh="已向所有者的私聊发送一张卡片，请在 {seconds} 秒内点击上面的按钮。",
)
_CLICKED = LocalizedText(en="The card went out, and its click came back.", zh="卡片已送达，点击也已收到。")
_QUEUED = LocalizedText(en="Feishu did not take the card in time.", zh="飞书没有及时接收卡片。")
_THEN_AGAIN = LocalizedText(
    en="Put that right (`larkwatch logs` may say more), then test again.",
    zh="请解决后重试（`larkwatch logs` 里可能有更多信息）。",
)
_NO_CLICK = LocalizedText(
    en="The card went out, but no click came within {seconds} seconds.",
    zh="卡片已送达，但 {seconds} 秒内没有收到点击。",
)
_LIKELY_CAUSE = {
    "websocket": LocalizedText(
        en="If you did click, the callback is probably not set up. At {page}, under callbacks, choose the long "
        "connection while the server runs, add card.action.trigger, and publish a version. If that is done, "
        "another program that is connected as this app is taking the clicks.",
        zh="如果你点过按钮，多半是回调没有配置。请在服务运行时打开 {page}，在「回调配置」里选择长连接，"
        "添加 card.action.trigger 并发布版本。如果已经配置，则是另一个使用同一应用的程序收走了点击。",
    ),
    "webhook": LocalizedText(
        en="If you did click, Feishu probably cannot reach the webhook. At {page}, under callbacks, enter your "
        "public URL ending in /feishu/events, add card.action.trigger, and publish a version. "
        "`larkwatch logs` shows requests that were refused for a wrong key.",
        zh="如果你点过按钮，多半是飞书访问不到 Webhook。请打开 {page}，在「回调配置」里填写以 /feishu/events "
        "结尾的公网地址，添加 card.action.trigger 并发布版本。因密钥不符被拒绝的请求见 `larkwatch logs`。",
    ),
}


async def live_test(exam: CheckContext, seconds: int, tell: Callable[[LocalizedText], None]) -> Finding:
    try:
        async with a_server(exam) as url:
            await until_ready(exam, url)
            probe = await exam.ask_server(url, "send_probe")
            if not probe["sent"]:
                return LIVE.failed(verbatim(probe["error"]) if "error" in probe else _QUEUED, _THEN_AGAIN)
            tell(_CLICK_NOW.format(seconds=seconds))
            outcome = await exam.ask_server(
                url, "await_probe", wait=seconds, card_id=probe["card_id"], seconds=seconds
            )
    except Refusal as refusal:
        return LIVE.failed(verbatim(refusal), _THEN_AGAIN)
    if outcome["clicked"]:
        return LIVE.ok(_CLICKED)
    return LIVE.failed(_NO_CLICK.format(seconds=seconds), likely_cause(exam))


def likely_cause(exam: CheckContext) -> LocalizedText:
    """Why a click that was made may not have arrived."""
    return _LIKELY_CAUSE[exam.settings.transport].format(page=exam.console_page("event"))


@asynccontextmanager
async def a_server(exam: CheckContext, *, only_receives: bool = False) -> AsyncIterator[str]:
    """Yields the running server's URL. If none runs, starts a real one for the block, which stores what arrives."""
    home = exam.home
    before = await asyncio.to_thread(read_state, home)
    if before.url:
        yield before.url
        return

    from bot.server import Server

    async with AsyncExitStack() as stack:
        lock = await asyncio.to_thread(ServerLock, home, detached=False)
        stack.push_async_callback(asyncio.to_thread, lock.release)
        if before.stopped:  # A test must not undo `larkwatch stop`.
            stack.push_async_callback(asyncio.to_thread, mark_stopped, home)
        log = Log(home)
        log.conceal(exam.settings)
        stack.push_async_callback(asyncio.to_thread, log.close)
        server = Server(exam.settings, home, exam.clock, only_receives=only_receives)
        await stack.enter_async_context(serving(server))
        await asyncio.to_thread(lock.announce, server.url)
        yield server.url


async def until_ready(exam: CheckContext, url: str) -> JsonObject:
    """Waits until the server could receive a click, since Feishu never resends one. Returns its status."""
    give_up_at = exam.clock.after(READY_SECONDS)
    while True:
        status: JsonObject = await exam.ask_server(url, "status")
        if status["ok"] and ("owner" in status or "owner_code" in status):
            return status
        if exam.clock.now() >= give_up_at:
            raise Refusal(status.get("problem", "The server has not learned who its owner is."))
        await exam.clock.sleep(READY_POLL_SECONDS)
