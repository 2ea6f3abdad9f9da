"""The status texts on a turn's card: its phase, its result, and warnings about the session."""

from dataclasses import dataclass
from typing import Literal

from cards.kit.components import Template
from core.language import LocalizedText

Phase = Literal["waiting", "starting", "working", "asking", "questioning", "stopping"]
TurnResult = Literal[
    "succeeded",
    "failed",
    "timed_out",
    "interrupted",
    "not_started",
    "cancelled",
    "recalled",
    "revoked",
    "refused",
]

PHASES: dict[Phase, LocalizedText] = {
    "waiting": LocalizedText(en="Waiting for a free place…", zh="排队中，有空位就开始……"),
    "starting": LocalizedText(en="Starting…", zh="正在启动……"),
    "working": LocalizedText(en="Working…", zh="正在处理……"),
    "asking": LocalizedText(en="Waiting for permission…", zh="等待授权……"),
    "questioning": LocalizedText(en="Waiting for an answer…", zh="等待回答……"),
    "stopping": LocalizedText(en="Stopping…", zh="正在停止……"),
}

NODE_OFFLINE = LocalizedText(
    en="This needs the machine {node}, which is offline. It is saved, and goes ahead when that is back.",
    zh="这需要在 {node} 上运行，但它目前离线。内容已保存，等它恢复后会自动开始。",
)

WARNINGS = {
    "context_lost": LocalizedText(
        en="The earlier conversation could not be restored, so the agent began afresh.",
        zh="之前的对话未能恢复，Agent 已从头开始。",
    ),
    "context_forked": LocalizedText(
        en="The conversation could not be reopened, perhaps because a terminal holds it, so this is a copy.",
        zh="原会话无法重新打开（可能正被终端占用），这里继续的是它的副本。",
    ),
    "context_compacted": LocalizedText(
        en="The earlier conversation was summarised to make room.", zh="对话较长，早先的内容已压缩为摘要。"
    ),
    "no_plan_mode": LocalizedText(
        en="This agent has no plan mode. Grants stay paused until you send /mode ask.",
        zh="这个 Agent 没有计划模式。发送 /mode ask 之前，已有的授权暂停生效。",
    ),
    "context_too_small": LocalizedText(
        en="The model seems to have read only part of the request. Its context window may be too small: "
        "run larkwatch doctor.",
        zh="模型似乎只读到了请求的一部分，可能是上下文窗口太小。请运行 larkwatch doctor 检查。",
    ),
    "setting_ignored": LocalizedText(en="A setting was not applied.", zh="有一项设置未生效。"),
    "question_not_shown": LocalizedText(
        en="A question of the agent's could not be shown, so it got no answer.",
        zh="Agent 的一个提问无法显示，因此未作回答。",
    ),
    "server_unavailable": LocalizedText(en="An MCP server is unavailable.", zh="有一个 MCP 服务不可用。"),
}


@dataclass(frozen=True)
class ResultDisplay:
    title: LocalizedText
    template: Template
    cause: LocalizedText | None = None


DONE = LocalizedText(en="Done", zh="已完成")
_FAILED = LocalizedText(en="Failed", zh="运行失败")
_STOPPED = LocalizedText(en="Stopped", zh="已停止")
_ENDS: dict[TurnResult, ResultDisplay] = {
    "succeeded": ResultDisplay(DONE, "default"),
    "failed": ResultDisplay(
        _FAILED, "red", LocalizedText(en="The agent reported an error.", zh="Agent 报告了错误。")
    ),
    "timed_out": ResultDisplay(
        LocalizedText(en="Timed out", zh="运行超时"),
        "red",
        LocalizedText(
            en="The run reached its time limit and was stopped.", zh="运行时间达到上限，已被停止。"
        ),
    ),
    "interrupted": ResultDisplay(
        LocalizedText(en="Interrupted", zh="运行中断"),
        "orange",
        LocalizedText(
            en="larkwatch went down during this run. Some of the work may be done, so it was not run again.",
            zh="larkwatch 在运行期间退出了。部分操作可能已经执行，因此没有自动重试。",
        ),
    ),
    "not_started": ResultDisplay(
        LocalizedText(en="Not started", zh="没有开始"),
        "orange",
        LocalizedText(
            en="larkwatch was away for so long that it has not run this unasked. Nothing was done.",
            zh="larkwatch 离线太久，因此没有自动运行，也没有执行任何操作。",
        ),
    ),
    "cancelled": ResultDisplay(_STOPPED, "grey"),
    "refused": ResultDisplay(LocalizedText(en="Not run", zh="未执行"), "grey"),
    "recalled": ResultDisplay(
        _STOPPED, "grey", LocalizedText(en="The question was recalled.", zh="提问已被撤回。")
    ),
    "revoked": ResultDisplay(
        _STOPPED,
        "grey",
        LocalizedText(
            en="Whoever asked for this no longer has access to it.", zh="发起这项工作的授权已被收回。"
        ),
    ),
}
_FAULTS = {
    "no_such_command": LocalizedText(
        en="This agent has no such command. /help lists those that it has.",
        zh="这个 Agent 没有这条命令，发送 /help 可以查看它支持的命令。",
    ),
    "command_blocked": LocalizedText(
        en="This command could change the agent's permissions, settings or login, so it runs only in a terminal."
        " /mode sets the mode. To send the words as a message, put something before them.",
        zh="这条命令可能改动 Agent 的权限、设置或登录状态，只能在终端里运行。"
        "切换模式请用 /mode。如果只是普通消息，请在前面加几个字再发。",
    ),
    "owners_command": LocalizedText(
        en="Only the owner can run the agent's commands. Whoever started the conversation can send /compact alone.",
        zh="只有所有者可以运行 Agent 的命令；会话的发起人可以使用不带参数的 /compact。",
    ),
    "inline_shell": LocalizedText(
        en="The agent would run what follows this mark without asking. Leave the mark out, or ask in a message.",
        zh="Agent 会不经询问就执行这个标记后面的内容。请去掉它，或改用普通消息提出。",
    ),
    "program_missing": LocalizedText(
        en="The agent's program is not installed.", zh="没有找到 Agent 程序，请先安装。"
    ),
    "not_logged_in": LocalizedText(
        en="The agent is not logged in, or its key was refused.", zh="Agent 尚未登录，或密钥无效。"
    ),
    "no_key": LocalizedText(
        en="The agent needs a key of its own here. The owner can store one with `larkwatch secret set`.",
        zh="Agent 在这里需要单独的密钥，所有者可以用 `larkwatch secret set` 保存。",
    ),
    "not_confined": LocalizedText(
        en="The agent cannot be confined on this machine, so it was not started. `larkwatch doctor` has the fix.",
        zh="这台机器无法隔离运行 Agent，因此没有启动。所有者可以安装 bubblewrap，详见 `larkwatch doctor`。",
    ),
    "rate_limited": LocalizedText(
        en="The model is rate-limited or out of quota. Try again later.",
        zh="模型被限流或额度已用完，请稍后重试。",
    ),
    "unreachable": LocalizedText(en="The model could not be reached.", zh="无法连接模型服务。"),
    "crashed": LocalizedText(en="The agent exited unexpectedly.", zh="Agent 意外退出。"),
    "attachment_unavailable": LocalizedText(
        en="Feishu did not hand over an attachment, so the agent has not begun.",
        zh="未能从飞书取到附件，Agent 还没有开始处理。",
    ),
    "internal": LocalizedText(
        en="larkwatch could not carry the run through.", zh="larkwatch 自身出错，未能完成这次运行。"
    ),
    "misconfigured": LocalizedText(
        en="This expert's settings need correcting.", zh="这位专家的配置有误，需要修改。"
    ),
    "silent": LocalizedText(
        en="The agent stopped responding, so it was ended.", zh="Agent 长时间没有响应，已被终止。"
    ),
    "denied": LocalizedText(
        en="The agent could not go on without a permission that it was denied.",
        zh="Agent 没有获得所需的授权，无法继续。",
    ),
}


def result_display(end: TurnResult, fault: str | None) -> ResultDisplay:
    verdict = _ENDS[end]
    return ResultDisplay(verdict.title, verdict.template, _FAULTS.get(fault or "", verdict.cause))
