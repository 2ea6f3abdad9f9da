"""The one card of a hosted agent's turn: as it runs, and once it has ended."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from cards.agents.diff import TotalsView, changes_footer
from cards.agents.todos import TodosView, todos_panel
from cards.agents.turn_activity import StepsView, UsageView, steps_panel, usage_note
from cards.agents.turn_status import DONE, NODE_OFFLINE, PHASES, WARNINGS, Phase, TurnResult, result_display
from cards.delivery.messages import Part, markdown_parts, plain_post, preview, text_parts
from cards.kit.actions import Action
from cards.kit.components import (
    Button,
    Card,
    Component,
    Divider,
    Json,
    Markdown,
    Mentions,
    Note,
    Person,
    Text,
)
from cards.kit.limits import MAX_CARD_BYTES, wire_size
from cards.kit.prose import with_pictures
from cards.kit.splitter import split_markdown, split_text
from cards.kit.text import excerpt
from core.language import Language, LocalizedText

TEXT_ELEMENT = "answer"
LIVE_TEXT_BYTES = 20_000
"""The most text on a running turn's card. It is below the limit, so a growing steps panel seldom moves the cut."""
TAIL_WINDOW_CHARACTERS = 30_000
"""An update of a running turn's card reads only the end of a long answer: one to two times this many characters."""
FORMATTED_BYTES = 100_000
"""How much of an answer is sent as markdown. The rest is plain text: a fifth of the messages and far less work."""
SPARE_BYTES = 2500
"""Space reserved for what is added after the text is cut: the text's element and preview, a note, who retried."""
ERROR_LENGTH = 1000
HEARD_LENGTH = 500
WARNINGS_SHOWN = 4
WARNING_LENGTH = 150

TextLocation = Literal["here", "sent_plain", "withheld"]


class StopTurn(Action, name="turn.stop"):
    turn: int


class RetryTurn(Action, name="turn.retry"):
    turn: int
    text_is: TextLocation = "here"
    """Where the answer's text went, so that redrawing the card does not bring back text that Feishu refused."""
    further_parts: int = 0
    """How many messages continue the answer, so that redrawing the card need not split the whole answer again."""


class WarningView(BaseModel, frozen=True):
    kind: str
    detail: str = ""


class LiveTurnView(BaseModel, frozen=True):
    turn: int
    phase: Phase = "starting"
    waits_for: str | None = None
    """The offline node that the turn is waiting for."""
    is_background: bool = False
    """The agent began the turn by itself."""
    text: str = ""
    is_tail: bool = False
    todos: TodosView | None = None
    activity: StepsView | None = None
    remarks: tuple[WarningView, ...] = ()


class EndedTurnView(BaseModel, frozen=True):
    turn: int
    end: TurnResult
    text: str = ""
    text_is: TextLocation = "here"
    further_parts: int = 0
    is_background: bool = False
    left_work: bool = False
    cut_short: bool = False
    fault: str | None = None
    error: str | None = None
    stopped_by: str | None = None  # an open id
    retried_by: str | None = None  # an open id
    can_retry: bool = False
    mentions: tuple[str, ...] = ()
    heard: str = ""
    """The transcript of the voice messages that this answers."""
    pictures: tuple[str, ...] = ()
    lacks_pictures: bool = False
    todos: TodosView | None = None
    activity: StepsView | None = None
    remarks: tuple[WarningView, ...] = ()
    changes: TotalsView | None = None
    branch: str | None = None
    """That of the conversation's own checkout."""
    usage: UsageView = UsageView()


_STOP = LocalizedText(en="Stop", zh="停止")
_RETRY = LocalizedText(en="Retry", zh="重试")
_TAIL = LocalizedText(
    en="… The whole answer will be here at the end.", zh="…… 前文暂时省略，结束后显示全文。"
)
_MOVED = LocalizedText(en="↓ Continued below", zh="↓ 后续见下方")
_FROM_BACKGROUND = LocalizedText(en="🔔 Report on background work", zh="🔔 后台任务的汇报")
_LEFT_WORK = LocalizedText(
    en="Work was left running in the background. The agent reports here when it ends; /stop ends it sooner.",
    zh="还有任务在后台运行，结束后 Agent 会在这里汇报；发送 /stop 可提前结束。",
)
_HEARD = LocalizedText(en="🎙 Heard: “{words}”", zh="🎙 听到的是：“{words}”")
_LACKS_PICTURES = LocalizedText(en="🖼 marks a picture that could not be shown.", zh="🖼 处的图片无法显示。")
_REMARK = LocalizedText(en="⚠️ {remark} {detail}", zh="⚠️ {remark}{detail}")
_DETAIL = LocalizedText(en="({detail})", zh="（{detail}）")
_SUMMARY = LocalizedText(en="{title}. {cause}", zh="{title}。{cause}")
_CONTINUED = LocalizedText(
    en="Part 1 of {count}. The rest follows.", zh="第 1 部分，共 {count} 部分，其余见后续消息。"
)
_NOT_CONTINUED = LocalizedText(en="The rest is in the session's record.", zh="其余内容保存在会话记录中。")
CUT_SHORT = LocalizedText(
    en="⚠️ The answer reached a limit and may be incomplete. You can ask the agent to go on.",
    zh="⚠️ 回答达到了上限，可能不完整，可以让 Agent 继续。",
)
WITHHELD = LocalizedText(
    en="Your organisation's content policy refused this answer. It is kept in the session's record.",
    zh="这条回答被企业的内容安全策略拦截，原文保存在会话记录中。",
)
_ELSEWHERE: dict[TextLocation, LocalizedText] = {
    "sent_plain": LocalizedText(
        en="Feishu would not show this answer on a card, so it follows as plain text.",
        zh="飞书无法用卡片显示这条回答，已改用纯文本发送。",
    ),
    "withheld": WITHHELD,
}
_PART_WITHHELD = LocalizedText(
    en="Your organisation's content policy refused part {number} of {count}. It is kept in larkwatch's record.",
    zh="第 {number} 部分（共 {count} 部分）被企业的内容安全策略拦截，原文保存在 larkwatch 的记录中。",
)
_FILE_NOT_SENT = LocalizedText(
    en="A file that belongs to this answer could not be sent. The owner has been told why.",
    zh="这条回答附带的一个文件未能发送，原因已告知所有者。",
)


@dataclass(frozen=True)
class _StreamedText:
    text: str

    def to_json(self) -> Json:
        return Markdown(self.text).to_json() | {"element_id": TEXT_ELEMENT}


def live_card(view: LiveTurnView) -> Card:
    """The card of a running turn. Set the view's text with `with_tail` first, so that it fits."""
    standing = NODE_OFFLINE.format(node=view.waits_for) if view.waits_for else PHASES[view.phase]
    return Card(
        summary=standing,
        body=[
            Note(_FROM_BACKGROUND) if view.is_background else None,
            *_above_the_text(view),
            Note(_TAIL) if view.is_tail else None,
            _StreamedText(view.text) if view.text else None,
            Note(standing),
            None if view.phase == "stopping" else Button(_STOP, StopTurn(turn=view.turn)),
        ],
    )


def with_tail(view: LiveTurnView, text: str) -> LiveTurnView:
    """The view with the last part of `text` that fits. That part grows until it is full, so it can be typed out."""
    pieces = split_markdown(_recent(text), min(LIVE_TEXT_BYTES, _room_on(live_card(view))))
    return view.model_copy(update={"text": pieces[-1] if pieces else "", "is_tail": len(pieces) > 1})


def ended_card(view: EndedTurnView) -> Card:
    """The card of an ended turn. Set the view's text with `with_start` first, so that it fits."""
    text = _text_of(view)
    above = [Note(heard_line(view.heard)) if view.heard else None, *_above_the_text(view)]
    above = [Mentions(view.mentions) if view.mentions else None, *above]
    above = [Note(_FROM_BACKGROUND) if view.is_background else None, *above]
    changes = changes_footer(view.turn, view.changes, view.branch)
    if view.end == "succeeded":
        return Card(
            summary=preview(view.text) if view.text else _ELSEWHERE.get(view.text_is, DONE),
            body=[*above, *(text or [Text(DONE, "grey")]), *changes, usage_note(view.usage)],
        )
    verdict = result_display(view.end, view.fault)
    return Card(
        title=verdict.title,
        template=verdict.template,
        summary=_verdict_line(view),
        body=[
            *above,
            *text,
            *changes,
            Divider() if text or changes else None,
            Text(verdict.cause) if verdict.cause else None,
            Text(error, "red") if (error := excerpt(view.error or "", ERROR_LENGTH)) else None,
            _by(view.stopped_by, en="Stopped by", zh="停止"),
            _by(view.retried_by, en="Retried by", zh="重试"),
            Button(
                _RETRY,
                RetryTurn(turn=view.turn, text_is=view.text_is, further_parts=view.further_parts),
                "primary",
            )
            if view.can_retry
            else None,
            usage_note(view.usage),
        ],
    )


def with_start(view: EndedTurnView, text: str) -> tuple[EndedTurnView, list[Part]]:
    """The view with the first part of `text`, and the parts that must follow it."""
    formatted = "".join(split_text(text[: FORMATTED_BYTES + 1], FORMATTED_BYTES)[:1])
    first, *pieces = split_markdown(formatted, _room_on(ended_card(view))) or [""]
    rest = [part for piece in pieces for part in markdown_parts(piece, pictures=view.pictures)]
    if (unformatted := text[len(formatted) :]).strip():
        rest += text_parts(unformatted)
    return view.model_copy(update={"text": first, "further_parts": len(rest)}), rest


def with_start_only(view: EndedTurnView, text: str, further_parts: int) -> EndedTurnView:
    """Like `with_start`, for redrawing a card: it reads only as much of `text` as a card can hold."""
    view, _ = with_start(view, text[:MAX_CARD_BYTES].encode()[:MAX_CARD_BYTES].decode(errors="ignore"))
    return view.model_copy(update={"further_parts": further_parts})


def without_text(view: EndedTurnView, text_is: TextLocation) -> EndedTurnView:
    """Unless `text_is` is "here", removes all that the agent wrote, since Feishu may have refused any part of it."""
    if text_is == "here":
        return view
    gone = {
        "text": "",
        "heard": "",
        "lacks_pictures": False,
        "error": None,
        "todos": None,
        "activity": None,
        "remarks": (),
    }
    return view.model_copy(update=gone | {"text_is": text_is})


def ended_post(view: EndedTurnView, language: Language) -> Json:
    """The main content of `ended_card`, as a rich-text (`post`) message."""
    lines = [with_pictures(view.text) or _ELSEWHERE.get(view.text_is), CUT_SHORT if view.cut_short else None]
    if view.end != "succeeded":
        lines += [_verdict_line(view), excerpt(view.error or "", ERROR_LENGTH)]
    said = [line if isinstance(line, str) else line.in_language(language) for line in lines if line]
    return plain_post("\n\n".join(said) or DONE.in_language(language), [])


def heard_line(words: str) -> LocalizedText:
    return _HEARD.format(words=excerpt(" ".join(words.split()), HEARD_LENGTH))


def moved_card() -> Card:
    """What is left of a turn's card when its ending follows as a new message."""
    return Card(summary=_MOVED, body=[Note(_MOVED)])


def part_withheld_card(number: int, count: int) -> Card:
    return _apology(_PART_WITHHELD.format(number=number, count=count))


def file_not_sent_card() -> Card:
    return _apology(_FILE_NOT_SENT)


def _apology(phrase: LocalizedText) -> Card:
    return Card(summary=phrase, body=[Text(phrase)])


def _recent(text: str) -> str:
    """The end of a long text, with its code fence reopened if the cut falls inside a code block.

    Counting fences can be wrong, but that affects only the look: the result is made safe as a whole.
    """
    start = max(0, len(text) // TAIL_WINDOW_CHARACTERS - 1) * TAIL_WINDOW_CHARACTERS
    in_code = ("\n" + text[:start]).count("\n```") % 2
    return "```\n" * in_code + text[start:]


def _room_on(card: Card) -> int:
    return MAX_CARD_BYTES - SPARE_BYTES - wire_size(card.to_json())


def _above_the_text(view: LiveTurnView | EndedTurnView) -> list[Component | None]:
    return [
        *map(_remark, view.remarks[:WARNINGS_SHOWN]),
        todos_panel(view.todos) if view.todos else None,
        steps_panel(view.activity) if view.activity else None,
    ]


def _remark(remark: WarningView) -> Note:
    detail = excerpt(remark.detail, WARNING_LENGTH)
    return Note(
        _REMARK.format(remark=WARNINGS.get(remark.kind, ""), detail=detail and _DETAIL.format(detail=detail))
    )


def _text_of(view: EndedTurnView) -> list[Component]:
    text: list[Component] = [Markdown(view.text, pictures=view.pictures)] if view.text else []
    if view.lacks_pictures:
        text.append(Note(_LACKS_PICTURES))
    if view.text_is != "here":
        text.append(Text(_ELSEWHERE[view.text_is]))
    if view.further_parts:
        recalled = view.end == "recalled"
        text.append(Note(_NOT_CONTINUED if recalled else _CONTINUED.format(count=view.further_parts + 1)))
    if view.cut_short:
        text.append(Note(CUT_SHORT))
    if view.left_work:
        text.append(Note(_LEFT_WORK))
    return text


def _verdict_line(view: EndedTurnView) -> LocalizedText:
    verdict = result_display(view.end, view.fault)
    return _SUMMARY.format(title=verdict.title, cause=verdict.cause) if verdict.cause else verdict.title


def _by(open_id: str | None, *, en: str, zh: str) -> Person | None:
    return (
        Person(open_id, before=LocalizedText(en=en, zh="已由"), after=LocalizedText(en="", zh=zh))
        if open_id
        else None
    )
