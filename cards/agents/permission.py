"""The card for an agent's permission request. Whoever answers is shown the whole request, exactly."""

import unicodedata
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.delivery.messages import Part, markdown_parts, plain_post, text_parts
from cards.kit.actions import Action
from cards.kit.components import (
    OPEN_ID,
    Button,
    ButtonRow,
    Card,
    Component,
    Form,
    Json,
    Markdown,
    Mentions,
    Note,
    Panel,
    Person,
    Text,
)
from cards.kit.inputs import Input
from cards.kit.limits import text_size
from cards.kit.markdown import max_safe_size
from cards.kit.text import clip, day_and_time, excerpt, one_line, sentences
from core.language import Language, LocalizedText, joined

PermissionCardState = Literal["open", "allowed", "granted", "denied", "expired", "void"]

REQUEST_BYTES = 16_000
"""The largest request that is shown on the card itself. The rest of the card easily fits in the remaining space."""
TITLE_SHOWN = 200
FOLDED_TITLE_SHOWN = 40
REASON_SHOWN = 200
REASON_FIELD = "reason"
# Unicode categories: controls, invisible and bidirectional marks, surrogates, and line and paragraph separators.
_UNSEEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


class DecidePermission(Action, name="permission.answer"):
    approval: int
    allow: bool
    granting: bool = False


class CoverageView(BaseModel, frozen=True):
    kind: Literal["command", "exact", "edits"]
    subject: str = ""


class PermissionView(BaseModel, frozen=True):
    id: int
    expert: str
    kind: str = "other"
    title: str
    detail: str = ""
    offer: tuple[CoverageView, ...] = ()
    serves: str | None = None  # whose work a grant would be for, where several people can ask
    mentions: tuple[str, ...] = ()  # whoever may answer, in a group
    asked_by: str | None = None  # an open id, where the card is not in that person's conversation
    in_comment: bool = False
    requester_may_answer: bool = False
    responders_may_answer: bool = False
    can_retry: bool = False  # on a card in the same chat
    expires_at: datetime  # in the zone to display
    state: PermissionCardState = "open"
    decided_by: str | None = None  # an open id
    reason: str = ""


_LOOKS: dict[PermissionCardState, tuple[str, LocalizedText]] = {
    "open": ("", LocalizedText(en="Permission needed", zh="需要授权")),
    "allowed": ("✅", LocalizedText(en="Allowed", zh="已允许")),
    "granted": ("✅", LocalizedText(en="Granted", zh="本会话内允许")),
    "denied": ("🚫", LocalizedText(en="Denied", zh="已拒绝")),
    "expired": ("⌛", LocalizedText(en="Expired", zh="已过期")),
    "void": ("⏹️", LocalizedText(en="Not answered", zh="未处理")),
}
_FOLDED = LocalizedText(en="{mark} {state}: {title}", zh="{mark} {state}：{title}")
_PLAN = LocalizedText(en="the plan", zh="执行计划")
_PLAN_READY = LocalizedText(en="Plan to approve", zh="计划待批准")
_ASKED_BY_EXPERT = LocalizedText(en="Asked by the expert “{expert}”", zh="来自专家「{expert}」的请求")
_SUMMARY = LocalizedText(en="{state}: {title}", zh="{state}：{title}")
_WORKING_FOR = LocalizedText(en="It is working for", zh="它正在处理")
_IN_PRIVATE = LocalizedText(en="in a private chat.", zh="在私聊中交办的事。")
_IN_COMMENT = LocalizedText(en="in a document's comment.", zh="在文档评论中交办的事。")
_SENT_BEFORE = LocalizedText(
    en="This request is too long for a card. All of it is just above: read it before you answer.",
    zh="请求太长，卡片放不下。完整内容见上方消息，请看完再决定。",
)
_ALLOW = LocalizedText(en="Allow once", zh="允许一次")
_DENY = LocalizedText(en="Deny", zh="拒绝")
# By whether the requester may answer, and whether responders may.
_WHO = {
    (False, False): LocalizedText(en="Only the owner can answer.", zh="仅所有者可以处理。"),
    (True, False): LocalizedText(en="The owner or whoever asked can answer.", zh="所有者或提问人可以处理。"),
    (False, True): LocalizedText(
        en="The owner or one of this group's responders can answer.", zh="所有者或本群的响应人可以处理。"
    ),
    (True, True): LocalizedText(
        en="The owner, whoever asked, or one of this group's responders can answer.",
        zh="所有者、提问人或本群的响应人可以处理。",
    ),
}
_TERMS = LocalizedText(
    en="{who} With no answer by {time}, it is denied.",
    zh="{who}{time}前未处理即视为拒绝。",
)
_EXPIRED = LocalizedText(en="Nobody answered in time, so it was denied.", zh="超时无人处理，已视为拒绝。")
_VOID = LocalizedText(
    en="The run ended before anyone answered, so this was not allowed.",
    zh="还没有人处理，运行就结束了，这项操作未获授权。",
)
USE_RETRY = LocalizedText(
    en="To run it again, use Retry on its card.", zh="如需重新运行，请在回答卡片上点「重试」。"
)
_WITHHELD = LocalizedText(
    en="Your organisation's content policy does not let this request be shown, so it cannot be allowed."
    " It is denied at {time}, unless the run is stopped first.",
    zh="这项请求被企业的内容安全策略拦截，无法显示，因此不能授权。"
    "它将在 {time}被自动拒绝，也可以现在就停止运行。",
)
_ALLOW_PLAN = LocalizedText(en="Approve the plan", zh="批准计划")
_GRANT = LocalizedText(en="Allow for this conversation", zh="本会话内都允许")
_REASON = LocalizedText(en="Or deny it", zh="或者拒绝")
_REASON_HINT = LocalizedText(en="Tell the agent why (optional)", zh="告诉 Agent 理由（可不填）")
_GAVE_REASON = LocalizedText(en="Reason: {reason}", zh="理由：{reason}")
_COVERS: dict[str, LocalizedText] = {
    "command": LocalizedText(
        en="“Allow for this conversation” covers exactly this, alone or in a chain:",
        zh="「本会话内都允许」只包括以下命令（可串联）：",
    ),
    "exact": LocalizedText(
        en="“Allow for this conversation” covers only this very request, unchanged.",
        zh="「本会话内都允许」只包括与此完全相同的请求。",
    ),
    "edits": LocalizedText(
        en="“Allow for this conversation” covers creating, changing and deleting files inside the workspace."
        " Dotfiles, git hooks and agents' settings still ask.",
        zh="「本会话内都允许」包括新建、修改和删除工作区内的文件。点号开头的文件、Git 钩子和 Agent 配置仍会询问。",
    ),
}
_ONLY_FOR = LocalizedText(en="Only for work asked for by", zh="仅用于")
_THEIR_WORK = LocalizedText(en="", zh="交办的工作")
_ONLY_FOR_ALERTS = LocalizedText(en="Only for work on alerts.", zh="仅用于处理告警。")
_ONLY_FOR_EVENTS = LocalizedText(en="Only for work that no person asked for.", zh="仅用于自动发起的工作。")
_PLAN_TERMS = LocalizedText(
    en="Approving ends plan mode. Whatever has not been allowed still asks.",
    zh="批准后退出计划模式，未获授权的操作仍会询问。",
)
_REPLY = LocalizedText(
    en="{how} “allow” to allow it once. Any other text denies it, and reaches the agent as the reason.",
    zh="{how}「允许」即允许一次；回复其他文字即拒绝，并作为理由转告 Agent。",
)
_HERE = LocalizedText(en="Or reply", zh="也可以回复")
_WITH_MENTION = LocalizedText(en="Or mention me here with", zh="也可以在这里 @我 回复")
_WITH_QUOTE = LocalizedText(en="Or quote this card with", zh="也可以引用这张卡片回复")


def permission_card(view: PermissionView) -> Card:
    """An open request, or a closed one folded into one line."""
    mark, state = _LOOKS[view.state]
    title = _PLAN if view.kind == "plan" else reveal_invisible(view.title).replace("<", "＜")
    summary = _SUMMARY.format(state=state, title=one_line(title, TITLE_SHOWN))
    request = [_on_behalf(view), *_request(view)]
    if view.state != "open":
        line = _FOLDED.format(mark=mark, state=state, title=one_line(title, FOLDED_TITLE_SHOWN))
        return Card(summary=summary, body=[Panel(line, [*request, *_ending(view)])])
    return Card(
        title=_PLAN_READY if view.kind == "plan" else state,
        subtitle=_ASKED_BY_EXPERT.format(expert=view.expert),
        summary=summary,
        template="orange",
        body=[Mentions(view.mentions) if view.mentions else None, *request, *_choices(view)],
    )


def permission_post(view: PermissionView, language: Language) -> Json:
    """An open request as rich text, which a reply can still answer."""
    request = [_SENT_BEFORE] if _is_too_long(view) else _texts(view)
    return plain_post(joined([_LOOKS["open"][1], *request, _terms(view)], "\n\n").in_language(language), [])


def overflow(view: PermissionView) -> list[Part]:
    """The messages that show the whole request, if it does not fit on its card and must be sent before it."""
    if not _is_too_long(view):
        return []
    return (markdown_parts if view.kind == "plan" else text_parts)("\n\n".join(_texts(view)))


def withheld_card(view: PermissionView) -> Card:
    why = _WITHHELD.format(time=day_and_time(view.expires_at))
    return Card(title=_LOOKS["open"][1], template="orange", body=[_on_behalf(view), Text(why)])


def reveal_invisible(text: str) -> str:
    """Replaces characters that are invisible, or that change how the rest is displayed, with `⟨U+XXXX⟩`."""
    unseen = (mark for mark in set(text) - {"\n", "\t"} if unicodedata.category(mark) in _UNSEEN)
    return text.translate({ord(mark): f"⟨U+{ord(mark):04X}⟩" for mark in unseen})


def whom_it_serves(speaker: str) -> Component:
    """Whose work a grant is for: an open id, or a kind of source."""
    if OPEN_ID.fullmatch(speaker):
        return Person(speaker, before=_ONLY_FOR, after=_THEIR_WORK)
    return Note(_ONLY_FOR_ALERTS if speaker == "alert" else _ONLY_FOR_EVENTS)


def _texts(view: PermissionView) -> list[str]:
    # A command's title is only the first line of its detail.
    says_all = view.kind == "plan" or (view.kind == "command" and view.detail.strip().startswith(view.title))
    texts = (view.detail,) if says_all else dict.fromkeys((view.title, view.detail))
    return [reveal_invisible(text) for text in texts if text.strip()]


def _is_too_long(view: PermissionView) -> bool:
    request = "\n\n".join(_texts(view))
    room = REQUEST_BYTES - sum(text_size(reveal_invisible(one.subject)) for one in _listed(view))
    return len(request) > room or (max_safe_size if view.kind == "plan" else text_size)(request) > room


def _request(view: PermissionView) -> list[Component]:
    if _is_too_long(view):
        return [Text(clip(reveal_invisible(view.title), TITLE_SHOWN)), Text(_SENT_BEFORE, "red")]
    if view.kind == "plan":
        return [*map(Markdown, _texts(view))]
    # A fence within the diff would end ours, and the rest would be taken for markup.
    is_diff = view.kind == "edit" and "\n+++ " in view.detail and "```" not in view.detail
    *heading, body = _texts(view) or [view.title]
    return [*map(Text, heading), Markdown(f"```diff\n{body}\n```") if is_diff else Text(body)]


def _on_behalf(view: PermissionView) -> Person | None:
    where = _IN_COMMENT if view.in_comment else _IN_PRIVATE
    return Person(view.asked_by, before=_WORKING_FOR, after=where) if view.asked_by else None


def _choices(view: PermissionView) -> list[Component | None]:
    allow = DecidePermission(approval=view.id, allow=True)
    buttons = [Button(_ALLOW_PLAN if view.kind == "plan" else _ALLOW, allow, "primary_filled")]
    if view.offer:
        buttons.append(Button(_GRANT, allow.model_copy(update={"granting": True})))
    reason = Input(name=REASON_FIELD, label=_REASON, placeholder=_REASON_HINT)
    return [
        ButtonRow(buttons),
        Note(_PLAN_TERMS) if view.kind == "plan" else None,
        *_coverage(view),
        Form([reason], _DENY, DecidePermission(approval=view.id, allow=False), style="default"),
        Note(_terms(view)),
    ]


def _listed(view: PermissionView) -> list[CoverageView]:
    return [one for one in view.offer if one.kind == "command"]


def _coverage(view: PermissionView) -> list[Component | None]:
    if not view.offer:
        return []
    commands = (Note(f"• {reveal_invisible(one.subject)}") for one in _listed(view))
    return [
        Note(_COVERS[view.offer[0].kind]),
        *commands,
        whom_it_serves(view.serves) if view.serves else None,
    ]


def _terms(view: PermissionView) -> LocalizedText:
    how = _WITH_QUOTE if view.asked_by or view.in_comment else _WITH_MENTION if view.mentions else _HERE
    who = _WHO[view.requester_may_answer, view.responders_may_answer]
    return sentences(_REPLY.format(how=how), _TERMS.format(who=who, time=day_and_time(view.expires_at)))


def _ending(view: PermissionView) -> list[Component | None]:
    if view.state == "expired":
        return [Note(_EXPIRED)]
    if view.state == "void":
        return [Note(sentences(_VOID, USE_RETRY if view.can_retry else None))]
    en, zh = ("Denied by", "拒绝") if view.state == "denied" else ("Allowed by", "允许")
    return [
        *(_coverage(view) if view.state == "granted" else ()),
        Note(_GAVE_REASON.format(reason=excerpt(view.reason, REASON_SHOWN))) if view.reason else None,
        Person(
            view.decided_by or "", before=LocalizedText(en=en, zh="已由"), after=LocalizedText(en="", zh=zh)
        ),
    ]
