"""Setup's last step: starts the server, and waits until the expert has answered the owner in Feishu."""

from datetime import datetime

from bot.cli.api import TIMEOUT_SECONDS, post_operation
from bot.doctor.check import verbatim
from bot.process import control
from bot.process.interrupts import run_until_interrupted
from bot.process.lock import read_state
from bot.service.starting import start_server
from bot.setup.reloading import reload_running_server
from bot.setup.terminal import Terminal
from core.clock import Clock
from core.config.loader import load_settings
from core.config.settings import secret_value
from core.experts import WATCH
from core.home import Home
from core.language import LocalizedText
from handlers.admin.first_answer import AnswerProgress

WAIT_MINUTES = 10
POLL_SECONDS = 0.5

_RESTART = LocalizedText(
    en="The running server must restart for this, which interrupts work in progress. Restart it?",
    zh="需要重启正在运行的服务，这会中断进行中的任务。现在重启吗？",
)
_LATER = LocalizedText(en="It applies after `larkwatch restart`.", zh="运行 `larkwatch restart` 后生效。")
_STARTING = LocalizedText(en="Starting the server…", zh="正在启动服务…")
_SEND_CODE = LocalizedText(
    en="The bot has no owner yet. First send it this code in a private chat: {code}",
    zh="机器人还没有所有者。请先私聊发给它这个验证码：{code}",
)
_SWITCH = LocalizedText(
    en="If another expert serves your chat, first send: /expert {name}",
    zh="如果你的私聊正由其他专家服务，请先发送：/expert {name}",
)
_WRITE = LocalizedText(
    en="\nNow send the bot a private message, such as “Hello”. Waiting for its answer…",
    zh="\n现在请私聊机器人，比如发一句「你好」。正在等待它的回答…",
)
_RECEIVED = LocalizedText(en="Your message has arrived.", zh="已收到你的消息。")
_FAILED = LocalizedText(
    en="{name} could not answer: {error}\nPut that right in another terminal, and write again.",
    zh="{name} 没能回答：{error}\n请在另一个终端里解决后，再发一条消息。",
)
_ANSWERED = LocalizedText(
    en="{name} has answered. Setup is complete.\nThe server runs in the background: see `larkwatch status` and"
    " `larkwatch stop`.",
    zh="{name} 已经回答，配置完成。\n服务在后台运行，可用 `larkwatch status` 查看、`larkwatch stop` 停止。",
)
_NO_ANSWER = LocalizedText(
    en="No answer within {minutes} minutes. Everything is saved and the server runs: `larkwatch doctor --live`"
    " looks for the cause, and `larkwatch setup` carries on.",
    zh="{minutes} 分钟内没有等到回答。配置都已保存，服务仍在运行：可用 `larkwatch doctor --live` 排查，"
    "或运行 `larkwatch setup` 继续。",
)


def start_and_await_answer(home: Home, terminal: Terminal, expert: str) -> None:
    state, clock = read_state(home), Clock()
    running, since = state.living, clock.now()
    is_stale = running is not None and not reload_running_server(home, terminal)
    if is_stale and not terminal.confirm(_RESTART, default=True):
        terminal.say(_LATER)
        return
    if is_stale or not running:
        terminal.say(_STARTING)
    starting = control.restart_in_place(home, running) if running and is_stale else start_server(home)
    url = str(run_until_interrupted(starting).url)
    token = secret_value(load_settings(home).token) or home.operator_token()
    terminal.say(_WRITE)
    if state.last or expert != load_settings(home).owners_expert:
        terminal.say(_SWITCH.format(name=expert))
    run_until_interrupted(_await_answer(terminal, clock, url, token, expert, since))


async def _await_answer(
    terminal: Terminal, clock: Clock, url: str, token: str, expert: str, since: datetime
) -> None:
    name = LocalizedText(en="The attached agent", zh="接入的 Agent") if expert == WATCH else verbatim(expert)
    query: dict[str, object] = {"expert": expert, "since": since.isoformat()}
    give_up_at = clock.after(WAIT_MINUTES * 60)
    told: set[tuple[LocalizedText, int]] = set()

    def tell_once(phrase: LocalizedText, attempt: int = 0) -> None:
        if (phrase, attempt) not in told:
            told.add((phrase, attempt))
            terminal.say(phrase)

    while clock.now() < give_up_at:
        answer = await post_operation(
            url, token, "answer_progress", query, clock=clock, seconds=TIMEOUT_SECONDS
        )
        progress = AnswerProgress.model_validate(answer)
        if progress.stage == "answered":
            terminal.say(_ANSWERED.format(name=name))
            return
        if progress.owner_code:
            tell_once(_SEND_CODE.format(code=progress.owner_code))
        elif progress.stage == "failed":
            tell_once(_FAILED.format(name=name, error=progress.error), progress.attempt)
        elif progress.stage == "received":
            tell_once(_RECEIVED)
        await clock.sleep(POLL_SECONDS)
    raise terminal.refusal(_NO_ANSWER.format(minutes=WAIT_MINUTES))
