"""The scripted agent's script: the few words that it understands and its replies, in English and Chinese."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from sandbox.wire import Json

Language = Literal["zh", "en"]

DEFAULT_DELAY_SECONDS = 10
UNIT_SECONDS = {"s": 1, "秒": 1, "m": 60, "分": 60, "h": 3600, "小": 3600}
DELAY = re.compile(
    r"(?<![\d.])(\d{1,5}(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?\b|m(?:in(?:ute)?s?)?\b|h(?:ours?)?\b|秒|分|小时)"
)


class Intent(Enum):
    """The first that matches wins: "remind me to deploy" is a reminder."""

    REMINDER = r"\bremind|提醒"
    FORM = r"\bform\b|\bsign ?up\b|\baccount\b|表单|填|账号"
    CONFIRM = r"\b(confirm|delete|remove|clean)|确认|删|清理"
    PROGRESS = r"\b(progress|deploy|release|build)|进度|部署|发布"
    OTHER = r""


def intent_of(text: str) -> Intent:
    return next(intent for intent in Intent if re.search(intent.value, text, re.IGNORECASE))


def language_of(text: str, default: Language) -> Language:
    if re.search(r"[\u4e00-\u9fff]", text):
        return "zh"
    return "en" if re.search(r"[A-Za-z]", text) else default


def delay_of(text: str) -> int:
    """In seconds."""
    found = DELAY.search(text.lower())
    return max(1, round(float(found[1]) * UNIT_SECONDS[found[2][0]])) if found else DEFAULT_DELAY_SECONDS


@dataclass(frozen=True)
class Script:
    starters: tuple[str, ...]
    """A message for each thing that it can do."""
    introduction: str
    confirm: Json
    confirmed: str
    form: Json
    submitted: str
    declined: str
    progress: Json
    finished: str
    stopped: str
    reminder_set: str
    reminder_label: str
    reminder_due: str
    first_look: str
    on_comment: str
    on_run: str
    on_event: str
    failed: str


ENGLISH = Script(
    starters=("Delete the old logs", "Show me a form", "Deploy the shop", "Remind me in 10 seconds"),
    introduction="I am a scripted agent, not an AI, so I know only a few requests. Try one of these:",
    confirm={
        "title": "Delete 3 old log files?",
        "body": "app-01.log, app-02.log and app-03.log. They are make-believe, like all of my work.",
        "confirm_label": "Delete",
        "cancel_label": "Keep",
    },
    confirmed="Deleted, had they existed. A real agent would act only now that you have agreed.",
    form={
        "title": "New database account",
        "body": "Make something up: nothing is created.",
        "fields": [
            {"name": "user", "label": "User name", "required": True},
            {"name": "stage", "label": "Stage", "type": "select", "options": ["test", "live"]},
            {"name": "connections", "label": "Connections", "type": "number", "default": 5},
            {"name": "until", "label": "Valid until", "type": "date"},
            {"name": "read_only", "label": "Read only", "type": "checkbox"},
            {"name": "password", "label": "Password", "hidden": True},
        ],
    },
    submitted="Got the form for {user}. The password has {length} characters, and I will not repeat it.",
    declined="All right, I have left it.",
    progress={
        "title": "Deploying the shop",
        "steps": [{"label": label} for label in ("Fetch", "Build", "Test", "Upload", "Switch over")],
    },
    finished="The make-believe deployment is done. Next time, try Stop.",
    stopped="Stopped, with {done} of {total} steps done.",
    reminder_set="I will remind you in {seconds} seconds.",
    reminder_label="the reminder that you asked for",
    reminder_due="Time is up: this is {label}.",
    first_look="First look at “{title}”: my script says to blame the connection pool.\n\n"
    "A real agent would now read the logs and the latest deploy, and say here what it found.",
    on_comment="You wrote “{request}”. A real agent would answer from the passage, the text around it and this"
    " thread, all of which I was given. I only follow a script: mention me and ask for a form, to see where a"
    " card goes.",
    on_run="This schedule asked me to “{prompt}”. A real agent would do that now, and this would be its report."
    " I only follow a script.",
    on_event="The event “{name}” came in. A real agent would read it and act. I only follow a script.",
    failed="That did not work: {reason}",
)

CHINESE = Script(
    starters=("删除旧日志", "给我一个表单", "部署商城", "10 秒后提醒我"),
    introduction="我是按脚本行事的演示 Agent，不是 AI，只听得懂几种请求。可以试试：",
    confirm={
        "title": "删除 3 个旧日志文件？",
        "body": "app-01.log、app-02.log 和 app-03.log。它们都是虚构的，不会动任何真实文件。",
        "confirm_label": "删除",
        "cancel_label": "保留",
    },
    confirmed="已删除（当然是假装的）。真正的 Agent 也是等你同意之后才动手。",
    form={
        "title": "新建数据库账号",
        "body": "随便填就行，不会真的创建。",
        "fields": [
            {"name": "user", "label": "用户名", "required": True},
            {"name": "stage", "label": "环境", "type": "select", "options": ["测试", "生产"]},
            {"name": "connections", "label": "连接数", "type": "number", "default": 5},
            {"name": "until", "label": "有效期至", "type": "date"},
            {"name": "read_only", "label": "只读", "type": "checkbox"},
            {"name": "password", "label": "密码", "hidden": True},
        ],
    },
    submitted="收到 {user} 的表单。密码共 {length} 个字符，我就不复述了。",
    declined="好的，那就不动了。",
    progress={
        "title": "正在部署商城",
        "steps": [{"label": label} for label in ("拉取代码", "构建", "测试", "上传", "切换流量")],
    },
    finished="模拟部署完成。下次可以试试中途点“停止”。",
    stopped="已停止，{total} 步中完成了 {done} 步。",
    reminder_set="好的，{seconds} 秒后提醒你。",
    reminder_label="你设的提醒",
    reminder_due="时间到，这是{label}。",
    first_look="初步排查「{title}」：脚本说问题出在连接池。\n\n"
    "真正的 Agent 会查看日志和最近一次发布，再把结论发在这里。",
    on_comment="你说的是「{request}」。引用的段落、上下文和这条评论的讨论我都收到了，真正的 Agent 会据此作答。"
    "我只会照着脚本念：再 @ 我要一个表单，看看卡片会发到哪里。",
    on_run="这个定时任务要我「{prompt}」。真正的 Agent 会照做，再把结果发在这里。我只会照着脚本念。",
    on_event="收到事件「{name}」。真正的 Agent 会读完再处理，我只会照着脚本念。",
    failed="没有成功：{reason}",
)

SCRIPTS: dict[Language, Script] = {"en": ENGLISH, "zh": CHINESE}
