"""The cards on which the owner approves a job's script. It is shown as plain text, so no markup can hide code."""

import unicodedata
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from cards.agents.permission import reveal_invisible
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Person, Template, Text
from cards.kit.limits import text_size
from cards.kit.text import one_line
from core.experts import Isolation
from core.language import LocalizedText, joined

JobCardState = Literal["pending", "approved", "rejected", "replaced", "cancelled"]

PAGE_BYTES = 20_000
ROW_CHARACTERS = 500
INDENTS = str.maketrans({" ": "·", "\t": "→"})
# Letters and symbols that are drawn as nothing, and the bracket that could forge one of our marks.
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0⟨"
_UNCLEAR = frozenset({"Zs", "Mn", "Me", "Co", "Cn"})


class DecideJob(Action, name="job.decide"):
    job_id: int
    version: int
    approve: bool


class ScriptAccess(BaseModel, frozen=True):
    """What a script can access."""

    isolation: Isolation = "off"
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()


class JobView(BaseModel, frozen=True):
    id: int
    name: str
    version: int
    script: str
    timeout_seconds: int
    asked_by: str | None = None  # an open id, unless that is the owner
    state: JobCardState = "pending"
    reach: ScriptAccess = ScriptAccess()


_LOOKS: dict[JobCardState, tuple[Template, LocalizedText]] = {
    "pending": (
        "orange",
        LocalizedText(en="Approve the script of job {id}?", zh="批准自动化任务 {id} 的脚本？"),
    ),
    "approved": ("green", LocalizedText(en="Job {id} approved", zh="自动化任务 {id} 已批准")),
    "rejected": ("grey", LocalizedText(en="Job {id} rejected", zh="自动化任务 {id} 已拒绝")),
    "replaced": ("grey", LocalizedText(en="Job {id} has a newer card", zh="自动化任务 {id} 已有更新的卡片")),
    "cancelled": ("grey", LocalizedText(en="Job {id} was cancelled", zh="自动化任务 {id} 已取消")),
}
_VERSION = LocalizedText(en="version {version}", zh="第 {version} 版")
_PART = LocalizedText(
    en="Script of job {id}, part {number} of {count}", zh="自动化任务 {id} 的脚本（{number}/{count}）"
)
_LAST_PART = LocalizedText(
    en="This is the last of {count} parts. The others are just above: read them all before you answer.",
    zh="脚本共 {count} 部分，这是最后一部分。其余见上方卡片，请看完再决定。",
)
_RUNS = LocalizedText(
    en="This Python script would run unattended on the bot's machine, for up to {seconds} s each time. {powers}",
    zh="这段 Python 脚本将在机器人所在的机器上自动运行，每次最长 {seconds} 秒。{powers}",
)
_POWERS: dict[Isolation, LocalizedText] = {
    "restricted": LocalizedText(
        en="It is confined: it can reach the network, read the system's programs and use a folder of its own,"
        " and none of your files unless they are named here.",
        zh="它会被隔离：可以访问网络、读取系统程序、使用自己的临时目录；除这里列出的路径外，接触不到你的文件。",
    ),
    "owner": LocalizedText(
        en="It can read, change and send whatever the bot's system user can. Only larkwatch's own files and"
        " process are hidden from it, and only where bubblewrap works.",
        zh="机器人的系统用户能读取、修改和发送的内容，它都可以。"
        "只有 larkwatch 自己的文件和进程对它隐藏，且需要 bubblewrap 可用。",
    ),
    "off": LocalizedText(
        en="It can read, change and send whatever the bot's system user can, larkwatch's own keys included.",
        zh="机器人的系统用户能读取、修改和发送的内容，它都可以，包括 larkwatch 自己的密钥。",
    ),
}
_READS = LocalizedText(en="It can read: {paths}", zh="可读取：{paths}")
_WRITES = LocalizedText(en="It can change: {paths}", zh="可修改：{paths}")
_LEGEND = LocalizedText(
    en="Indents are drawn as · (space) and → (tab), and invisible characters as ⟨U+…⟩."
    " Any change needs approval again.",
    zh="缩进显示为 ·（空格）和 →（制表符），不可见字符显示为 ⟨U+…⟩。任何修改都需要重新批准。",
)
_MADE_FOR = (LocalizedText(en="Made in a conversation with", zh="来自与"), LocalizedText(en="", zh="的会话"))
_APPROVE = LocalizedText(en="Approve", zh="批准")
_REJECT = LocalizedText(en="Reject", zh="拒绝")
_NOTHING_TO_DECIDE = LocalizedText(en="There is nothing to decide here.", zh="这张卡片无需再处理。")


def approval_cards(view: JobView) -> list[Card]:
    """The whole script, on as many cards as it takes. The last one asks."""
    if view.state in ("replaced", "cancelled"):
        return [_card(view, [Note(_NOTHING_TO_DECIDE)])]
    *earlier, last = pages = list(_pages(view.script))
    count = len(pages)
    parts = [
        Card(
            title=_PART.format(id=view.id, number=number, count=count),
            subtitle=_subtitle(view),
            template="grey",
            body=[Text(page)],
        )
        for number, page in enumerate(earlier, start=1)
    ]
    approve, reject = (DecideJob(job_id=view.id, version=view.version, approve=one) for one in (True, False))
    buttons = ButtonRow([Button(_APPROVE, approve, "primary_filled"), Button(_REJECT, reject)])
    is_open = view.state == "pending"
    body: list[Component | None] = [
        Person(view.asked_by, before=_MADE_FOR[0], after=_MADE_FOR[1]) if view.asked_by else None,
        Text(_powers(view)) if is_open else None,
        Text(_LAST_PART.format(count=count), "red" if is_open else "grey") if earlier else None,
        Divider() if is_open else None,
        Text(last),
        Divider(),
        Note(_LEGEND),
        buttons if is_open else None,
    ]
    return [*parts, _card(view, body)]


def _card(view: JobView, body: list[Component | None]) -> Card:
    template, title = _LOOKS[view.state]
    return Card(title=title.format(id=view.id), subtitle=_subtitle(view), template=template, body=body)


def _powers(view: JobView) -> LocalizedText:
    reach = view.reach
    named = ((_READS, reach.readable), (_WRITES, reach.writable)) if reach.isolation == "restricted" else ()
    return joined(
        [
            _RUNS.format(seconds=view.timeout_seconds, powers=_POWERS[reach.isolation]),
            *(wording.format(paths=reveal_invisible(", ".join(paths))) for wording, paths in named if paths),
        ]
    )


def _subtitle(view: JobView) -> LocalizedText:
    return joined([one_line(reveal_invisible(view.name), 60), _VERSION.format(version=view.version)], " · ")


def _pages(script: str) -> Iterator[str]:
    page: list[str] = []
    size = 0
    for row in _rows(script):
        needed = text_size(f"{row}\n")
        if size + needed > PAGE_BYTES:
            yield "\n".join(page)
            page, size = [], 0
        page.append(row)
        size += needed
    yield "\n".join(page)


def _rows(script: str) -> Iterator[str]:
    """The script's lines for display, numbered and with visible indents.

    The numbers tell real lines from those that a narrow screen wraps. The dots survive a client that trims spaces.
    """
    lines = script.removesuffix("\n").split("\n")
    for number, line in enumerate(lines, start=1):
        code = line.lstrip(" \t")
        drawn = line[: len(line) - len(code)].translate(INDENTS) + code
        for start in range(0, len(drawn) or 1, ROW_CHARACTERS):
            margin = "↪" if start else f"{number:0{len(str(len(lines)))}}"
            yield f"{margin}│{_spelled_out(drawn[start : start + ROW_CHARACTERS])}"


def _spelled_out(text: str) -> str:
    unclear = (
        mark
        for mark in set(text) - {" "}
        # Right-to-left letters would reorder the code around them.
        if mark in _BLANKS
        or unicodedata.category(mark) in _UNCLEAR
        or unicodedata.bidirectional(mark) in ("R", "AL")
    )
    return reveal_invisible(text.translate({ord(mark): f"⟨U+{ord(mark):04X}⟩" for mark in unclear}))
