"""Ranks tools for a few words in English or Chinese, by what each is about and what it does."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from core.indirect_calls import plain_name


@dataclass(frozen=True)
class Subject:
    prefixes: tuple[str, ...]
    """How the names of its tools begin."""
    label: str
    words: str
    """What people call it."""


SUBJECTS = (
    Subject(("feishu_im_read",), "chat history", "history chat earlier message 历史 聊天 记录 消息"),
    Subject(
        ("feishu_im_fetch_resource",),
        "attachments",
        "attachment download image picture file 附件 下载 图片 文件",
    ),
    Subject(
        ("feishu_im_send_progress", "feishu_im_patch_progress"), "progress cards", "progress step 进度 步骤"
    ),
    Subject(("feishu_im_send_confirm",), "confirm cards", "confirm confirmation approval 确认 审批"),
    Subject(("feishu_im_send_form",), "forms", "form password input 表单 密码 填写"),
    Subject(("feishu_im_search",), "message search", "message chat 消息 聊天 记录"),
    Subject(("feishu_im_patch",), "changing a card", "card 卡片"),
    Subject(("feishu_im_send",), "sending", "message file picture image reply 消息 文件 图片 回复"),
    Subject(("feishu_schedule_",), "reminders", "reminder remind alarm 提醒 闹钟"),
    Subject(
        ("schedule_",),
        "scheduled work",
        "schedule recurring repeat periodic cron every daily weekly hourly workday"
        " 定时 定时任务 计划任务 定期 周期 每天 每日 每周 每月 每小时 每隔 工作日",
    ),
    Subject(
        ("checkback_",),
        "checkbacks",
        "checkback later back follow recheck 回查 复查 回访 稍后 跟进 回头 再看",
    ),
    Subject(("gate_",), "saved queries", "gate saved condition 运行条件 条件 保存的查询"),
    Subject(("hook_",), "webhooks", "hook webhook callback ci github gitlab 钩子 回调"),
    Subject(("automation_job_",), "scripts", "job script automation python poll 脚本 自动化 作业 轮询"),
    Subject(
        ("task_",),
        "background agent tasks",
        "task subtask background delegate agent expert 任务 子任务 后台 委派 专家",
    ),
    Subject(("incident_",), "incidents", "incident alert monitor outage 故障 告警 报警 监控 事故"),
    Subject(("feishu_doc_comment_",), "document comments", "comment 评论 批注"),
    Subject(("feishu_doc_",), "documents", "doc document docx wiki page block 文档 知识库 段落"),
    Subject(
        ("feishu_calendar_",),
        "calendar",
        "calendar event meeting agenda appointment 日历 日程 会议 开会 行程",
    ),
    Subject(("feishu_task_",), "to-dos", "todo task checklist due 待办 任务 飞书任务 清单 截止"),
    Subject(
        ("feishu_people_",), "people", "people person colleague contact user 同事 联系人 通讯录 用户 找人"
    ),
    Subject(
        ("feishu_auth_",), "authorisation", "auth authorise authorize authorisation authorization oauth 授权"
    ),
)
"""A tool belongs to the first that has its prefix."""

ACTIONS = {
    "create submit init send": "create add new make set start book send submit 创建 新建 添加 建 加 设置 安排 发 提交",
    "list": "list show all my what 列出 列表 查看 查询 哪些 所有 我的",
    "get fetch read status whoami": "get read show open detail status result 读 查看 获取 打开 详情 状态 结果",
    "search": "search find lookup 搜 找",
    "update patch": "update change edit modify move rename complete 改 更新 编辑 调整 完成",
    "delete cancel": "delete remove cancel stop 删 取消 移除 停止",
    "enabled": "pause resume enable disable 暂停 恢复 启用 停用 禁用",
    "trigger test": "trigger test run now 触发 立即 马上 运行 执行 测试",
    "append": "append add write insert 追加 添加 写 插入",
    "reply": "reply answer 回复",
    "resolve": "resolve reopen 解决",
    "stream": "stream log output 日志 输出",
}
"""What people say for the verbs in tools' names."""

SUBJECT_WEIGHT, ACTION_WEIGHT = 10, 4
FILLERS = frozenset(
    ("a", "an", "and", "for", "in", "is", "it", "of", "on", "or", "the", "to", "tool", "with")
)


def subject_of(name: str) -> Subject | None:
    return next((subject for subject in SUBJECTS if name.startswith(subject.prefixes)), None)


def subjects_of(names: Iterable[str]) -> str:
    present = set(map(subject_of, names))
    return ", ".join(subject.label for subject in SUBJECTS if subject in present)


def named_in(query: str, names: Collection[str]) -> list[str]:
    words = re.findall(r"\w+", _plain(query), re.ASCII)
    return [word for word in dict.fromkeys(words) if word in names]


def best_matches(query: str, descriptions: Mapping[str, str]) -> list[str]:
    """The names of the tools that have to do with `query`, the best first."""
    text = _plain(query)
    stems = _stems(text)

    def hits(words: str) -> int:
        """Chinese has no spaces, so its words count wherever they stand."""
        return len(_stems(words) & stems) + sum(not word.isascii() and word in text for word in words.split())

    def score(name: str) -> float:
        subject, parts = subject_of(name), set(name.split("_"))
        acts = any(hits(words) for verbs, words in ACTIONS.items() if parts & set(verbs.split()))
        shared = len(stems & _stems(descriptions[name]))
        about = hits(subject.words) if subject else 0
        # What a description shares with the query decides only between tools that are otherwise level.
        return (
            SUBJECT_WEIGHT * about + ACTION_WEIGHT * acts + len(stems & _stems(name)) + shared / (shared + 1)
        )

    scores = {name: score(name) for name in descriptions}
    best = max(scores.values(), default=0)
    # Once the subject is known, a tool that only has the same verb is no match.
    least = SUBJECT_WEIGHT if best >= SUBJECT_WEIGHT else 0
    matches = [name for name, points in scores.items() if points and points >= least]
    return sorted(matches, key=lambda name: -scores[name])


def _plain(query: str) -> str:
    return plain_name(query).casefold()


def _stems(text: str) -> set[str]:
    words = re.findall(r"[a-z0-9]+", re.sub(r"\bto-do", "todo", text.casefold()))
    return {re.sub(r"(?<=\w{3})(?:ing|ed|e)?s?$", "", word) for word in words if word not in FILLERS}
