"""The editor of a group's settings. Each button submits the form, so that nothing typed is lost."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from cards.admin.group_draft import INSTRUCTION_KEYS, Draft, ExecutionDraft
from cards.admin.menu_kit import (
    CANCEL,
    CONVERSATION,
    CONVERSATIONS,
    EXPERT,
    REFRESH,
    SAVE,
    SENDERS,
    UNSET,
    Columns,
    EditorPage,
    EditorStep,
    WideButton,
    choice,
    short_name,
)
from cards.kit.components import Button, Card, Component, Form, Note, Panel, Submit, Text
from cards.kit.inputs import Caption, Checkbox, Input, MultiSelect, field_name
from cards.kit.text import DisplayText, clip, day_and_time, one_line
from core.language import LocalizedText, joined

TITLE = LocalizedText(en="Edit group settings", zh="编辑群设置")
TABS: dict[EditorPage, LocalizedText] = {
    "chat": LocalizedText(en="Chat", zh="对话"),
    "watch": LocalizedText(en="Watch", zh="值守"),
    "agent": LocalizedText(en="Agent", zh="执行"),
    "rules": LocalizedText(en="Rules", zh="规则"),
}
INTRODUCTIONS: dict[EditorPage, LocalizedText] = {
    "chat": LocalizedText(
        en="For work that starts with a mention. The watch inherits it.",
        zh="用于 @机器人 发起的对话，值守默认沿用这些设置。",
    ),
    "watch": LocalizedText(
        en="Which new topics are taken up, and what to do.", zh="处理哪些新话题，以及怎么处理。"
    ),
    "agent": LocalizedText(en="Who takes the first look at a new topic.", zh="由谁先行处理新话题。"),
    "rules": LocalizedText(
        en="Who may step in, and the watch's limits.", zh="谁可以介入，以及值守的各项限制。"
    ),
}
MEMBERS_REACH_IT = LocalizedText(
    en="Collaboration is on, so every member reaches the expert that you choose here.",
    zh="协作模式已开启，所有成员都可以使用这里选择的专家。",
)
NOT_ENROLLED = LocalizedText(
    en="This group is not watched yet: mention me there with /watch on.",
    zh="本群尚未开启值守：在群里 @我 并发送「开启群值守」。",
)
SAVES_ALL = LocalizedText(
    en="Save covers all four pages, for this group only.",
    zh="四页内容一并保存，只对本群生效。",
)
NOT_SAVED = LocalizedText(en="Not saved:", zh="未保存：")
ON_PAGE = LocalizedText(en="• {page} › {problem}", zh="• {page} › {problem}")

BOT_DEFAULT = LocalizedText(en="{value} (default)", zh="{value}（默认）")
EXPERT_DEFAULT = LocalizedText(en="Expert's own", zh="跟随专家")
RUNTIME = LocalizedText(en="Runtime", zh="Runtime")
MODEL = LocalizedText(en="Model", zh="模型")
EFFORT = LocalizedText(en="Reasoning effort", zh="推理强度")
ACTIVITY = LocalizedText(en="Activity display", zh="过程展示")
ACTIVITIES = {
    "expanded": LocalizedText(en="Expanded", zh="展开"),
    "collapsed": LocalizedText(en="Collapsed", zh="折叠"),
    "hidden": LocalizedText(en="Hidden", zh="隐藏"),
}
NOT_LISTED = LocalizedText(en="{name} (not listed)", zh="{name}（不在列表中）")
TYPE_A_NAME = LocalizedText(en="Type a name instead", zh="手动输入名称")
TYPED_MODEL = LocalizedText(en="Other model", zh="其他模型")
TYPED_EFFORT = LocalizedText(en="Other effort", zh="其他推理强度")
COMES_FIRST = LocalizedText(en="Replaces the choice above", zh="填写后优先于上面的选择")
LISTED = LocalizedText(en="Models of {runtime}, as of {time}.", zh="{runtime} 的模型列表，更新于 {time}。")
NEVER_LISTED = LocalizedText(
    en="Refresh lists the models of {runtime}.", zh="点「刷新」获取 {runtime} 的模型列表。"
)
SOME_MODELS = LocalizedText(
    en="{shown} of {total} are offered: type any other.",
    zh="共 {total} 个，只列出 {shown} 个，其余请手动输入。",
)
NO_MODELS = LocalizedText(en="The models could not be listed: {problem}", zh="无法获取模型列表：{problem}")
ATTACHED = LocalizedText(
    en="An attached agent chooses its own model. After choosing another expert or runtime, Refresh.",
    zh="外部接入的 Agent 自行决定模型。更换专家或 Runtime 后请点「刷新」。",
)

SOURCE = LocalizedText(en="Settings to use", zh="使用哪套设置")
SOURCES = {
    "inherited": LocalizedText(en="Inherited from Chat", zh="沿用「对话」页的设置"),
    "custom": LocalizedText(en="Custom, as below", zh="自定义（见下）"),
}
ENABLED = LocalizedText(en="Watch enabled", zh="启用值守")
SENDER_TYPES = LocalizedText(en="Take up new topics from", zh="处理谁发起的新话题")
INSTRUCTIONS = LocalizedText(en="Standing instructions", zh="值守说明")
INSTRUCTIONS_HINT = LocalizedText(
    en="Such as: check the latest deploy first", zh="例如：先看最近一次发布，再给出可能的原因"
)
MORE_ROOM = LocalizedText(en="More room (1000 characters a box)", zh="更多空间（每格最多 1000 字）")
CONTINUED = LocalizedText(en="Part {number}", zh="第 {number} 段")

RESPONDERS = LocalizedText(en="Responders", zh="响应人")
RESPONDERS_MAY = LocalizedText(
    en="They may follow up, stop, retry, approve and publish in its topics.",
    zh="他们可以在值守话题里追问、停止、重试、批准和发布。",
)
SEARCH = LocalizedText(
    en="Find a member ({shown} of {total} are offered)", zh="查找成员（共 {total} 人，已列出 {shown} 人）"
)
FIND = LocalizedText(en="Find", zh="查找")
NO_MEMBERS = LocalizedText(en="The members could not be listed: {problem}", zh="无法获取群成员：{problem}")
NO_CANDIDATES = LocalizedText(en="Refresh lists the group's members.", zh="点「刷新」获取群成员。")
REVIEW = LocalizedText(en="Review conclusions before they are posted", zh="结论先审核再发布")
DEDUP = LocalizedText(en="Merge an app's repeated alerts", zh="合并同一应用的重复告警")
NUMBER_LABELS = {
    "session_limit": LocalizedText(en="Active sessions", zh="活跃会话上限"),
    "sleep_after_seconds": LocalizedText(en="Sleep after (s)", zh="自动休眠（秒）"),
    "dedup_window_seconds": LocalizedText(en="Merge window (s)", zh="合并窗口（秒）"),
}

ASKING = LocalizedText(en="Asking {runtime} for its models…", zh="正在获取 {runtime} 的模型列表…")
LISTING_MEMBERS = LocalizedText(en="Listing the group's members…", zh="正在获取群成员…")
KEPT = LocalizedText(
    en="What you entered is kept. The form comes back with the answer.",
    zh="已填写的内容都会保留，查询结束后自动返回表单。",
)
DO_NOT_WAIT = LocalizedText(en="Do not wait", zh="不等了")
CHANGED_ELSEWHERE = LocalizedText(
    en="this was also changed elsewhere, after you opened the editor. Save again to replace that with yours.",
    zh="打开编辑页之后，这一项在别处也被修改了。再次保存会用你填写的值覆盖它。",
)

# Each option is one of the 200 elements that a card may have.
MAX_NAMES = 20
MAX_MODELS = 50
MAX_EFFORTS = 10
MAX_MEMBERS = 50


class EditorError(BaseModel, frozen=True):
    page: EditorPage
    words: LocalizedText


class ModelsView(BaseModel, frozen=True):
    runtime: str
    models: list[str] = []
    efforts: list[str] = []
    listed_at: datetime | None = None  # in the zone to display
    problem: str | None = None


class EditorView(BaseModel, frozen=True):
    id: int
    group: str
    is_enrolled: bool
    collaboration: bool = False
    page: EditorPage
    draft: Draft
    problems: list[EditorError] = []
    warned_at: int | None = None
    usual_conversation: str
    usual_expert: str
    experts: list[str]
    runtimes: list[str]
    models: ModelsView | None = None  # None for an attached agent
    members: dict[str, str] = {}  # names by open id
    members_problem: str | None = None

    def name(self, key: str) -> str:
        return field_name(key, self.id)

    def step(self, do: str) -> EditorStep:
        return EditorStep.model_validate(
            {"editor": self.id, "on": self.page, "do": do, "warned_at": self.warned_at}
        )


def editor_card(view: EditorView) -> Card:
    tabs = [
        WideButton(Submit(label, view.step(page), "primary" if page == view.page else "text"), small=True)
        for page, label in TABS.items()
    ]
    is_idle = view.page != "chat" and not view.is_enrolled
    body: list[Component | None] = [
        Columns([[tab] for tab in tabs]),
        _problems(view.problems) or Note(NOT_ENROLLED if is_idle else INTRODUCTIONS[view.page]),
        *{"chat": _chat, "watch": _watch, "agent": _agent, "rules": _rules}[view.page](view),
    ]
    refresh = [Submit(REFRESH, view.step("refresh"))] if view.page != "watch" else []
    beside = [*refresh, Submit(CANCEL, view.step("cancel"), "text")]
    form = Form(body, SAVE, view.step("save"), name=view.name("form"), beside=beside)
    return Card(title=TITLE, subtitle=view.group, body=[form, Note(SAVES_ALL)])


def loading_card(editor: int, group: str, page: EditorPage, runtime: str | None) -> Card:
    """Shown while models or members are fetched. It has no inputs, so the next update cannot erase any typing."""
    body: list[Component | None] = [
        Text(ASKING.format(runtime=short_name(runtime)) if runtime else LISTING_MEMBERS),
        Note(KEPT),
        Button(DO_NOT_WAIT, EditorStep(editor=editor, on=None, do=page)),
    ]
    return Card(title=TITLE, subtitle=group, body=body)


def _problems(problems: Sequence[EditorError]) -> Text | None:
    lines = [ON_PAGE.format(page=TABS[one.page], problem=one.words) for one in problems]
    return Text(joined([NOT_SAVED, *lines]), "red") if lines else None


def _chat(view: EditorView) -> list[Component | None]:
    modes = {UNSET: BOT_DEFAULT.format(value=CONVERSATIONS[view.usual_conversation]), **CONVERSATIONS}
    return [
        *choice(CONVERSATION, view.name("conversation"), modes, view.draft.conversation or UNSET),
        Text(MEMBERS_REACH_IT, "red") if view.collaboration else None,
        *_execution(view, view.draft.defaults),
    ]


def _agent(view: EditorView) -> list[Component | None]:
    source = "custom" if view.draft.custom else "inherited"
    return [
        *choice(SOURCE, view.name("custom"), SOURCES, source),
        *_execution(view, view.draft.execution),
    ]


def _execution(view: EditorView, draft: ExecutionDraft) -> list[Component | None]:
    def pick(
        caption: LocalizedText,
        key: str,
        options: dict[str, DisplayText],
        unset: LocalizedText = EXPERT_DEFAULT,
    ) -> list[Component]:
        name = view.name(f"{view.page}_{key}")
        return choice(caption, name, {UNSET: unset, **options}, getattr(draft, key) or UNSET)

    def typed(label: LocalizedText, key: str) -> Input:
        name = view.name(f"{view.page}_{key}")
        return Input(name=name, label=label, default=getattr(draft, key), placeholder=COMES_FIRST)

    listed = view.models or ModelsView(runtime="")
    usual_expert = BOT_DEFAULT.format(value=short_name(view.usual_expert))
    by_hand = [typed(TYPED_MODEL, "typed_model"), typed(TYPED_EFFORT, "typed_effort")]
    efforts = _listed(listed.efforts, MAX_EFFORTS, draft.reasoning_effort)
    return [
        Columns(
            [
                pick(EXPERT, "expert", _listed(view.experts, MAX_NAMES, draft.expert), usual_expert),
                pick(RUNTIME, "runtime", _listed(view.runtimes, MAX_NAMES, draft.runtime)),
            ]
        ),
        *pick(MODEL, "model", _listed(listed.models, MAX_MODELS, draft.model)),
        Columns(
            [
                pick(EFFORT, "reasoning_effort", efforts),
                pick(ACTIVITY, "activity", dict(ACTIVITIES)),
            ]
        ),
        _about_models(view.models),
        Panel(TYPE_A_NAME, by_hand, expanded=bool(draft.typed_model or draft.typed_effort or listed.problem)),
    ]


def _listed(names: Sequence[str], most: int, chosen: str) -> dict[str, DisplayText]:
    options = {name: short_name(name) for name in names[:most]}
    if chosen and names and chosen not in names:
        options[chosen] = NOT_LISTED.format(name=short_name(chosen))
    return options


def _about_models(listed: ModelsView | None) -> Component:
    if not listed:
        return Note(ATTACHED)
    if listed.problem:
        return Text(NO_MODELS.format(problem=clip(listed.problem, 300)), "red")
    if not listed.listed_at:
        return Note(NEVER_LISTED.format(runtime=short_name(listed.runtime)))
    notes = [LISTED.format(runtime=short_name(listed.runtime), time=day_and_time(listed.listed_at))]
    if len(listed.models) > MAX_MODELS:
        notes.append(SOME_MODELS.format(shown=MAX_MODELS, total=len(listed.models)))
    return Note(joined(notes, " "))


def _watch(view: EditorView) -> list[Component | None]:
    draft = view.draft
    first, *more = [
        Input(
            name=view.name(key),
            label=CONTINUED.format(number=number) if number > 1 else INSTRUCTIONS,
            placeholder=None if number > 1 else INSTRUCTIONS_HINT,
            kind="multiline_text",
            default=text,
        )
        for number, (key, text) in enumerate(zip(INSTRUCTION_KEYS, draft.instructions, strict=True), start=1)
    ]
    return [
        Checkbox(name=view.name("enabled"), label=ENABLED, checked=draft.enabled),
        Caption(SENDER_TYPES),
        MultiSelect(name=view.name("sender_types"), options=SENDERS, default=draft.sender_types),
        first,
        Panel(MORE_ROOM, more, expanded=any(draft.instructions[1:])),
    ]


def _rules(view: EditorView) -> list[Component | None]:
    draft = view.draft
    limit, sleep, window = [
        Input(name=view.name(key), label=label, default=getattr(draft, key))
        for key, label in NUMBER_LABELS.items()
    ]
    return [
        *_responders(view),
        Checkbox(name=view.name("review"), label=REVIEW, checked=draft.review),
        Columns([[limit], [sleep]]),
        Checkbox(name=view.name("dedup"), label=DEDUP, checked=draft.dedup),
        window,
    ]


def _responders(view: EditorView) -> list[Component | None]:
    """The controls for choosing responders. Feishu's own picker would list this private chat's members instead."""
    chosen, search = view.draft.responders, view.draft.search.strip().casefold()
    found = [who for who, name in view.members.items() if search in name.casefold() and who not in chosen]
    offered = [*chosen, *found[:MAX_MEMBERS]]
    names = [view.members.get(who) or who for who in offered]
    options = {
        who: one_line(name if names.count(name) == 1 else f"{name[:24]} · {who[-6:]}", 36)
        for who, name in zip(offered, names, strict=True)
    }
    parts: list[Component | None] = [
        Caption(RESPONDERS),
        MultiSelect(name=view.name("responders"), options=options, default=chosen) if options else None,
        Note(RESPONDERS_MAY if view.members or chosen else NO_CANDIDATES),
    ]
    if view.members_problem:
        parts.append(Text(NO_MEMBERS.format(problem=clip(view.members_problem, 300)), "red"))
    if search or len(found) > MAX_MEMBERS:
        label = SEARCH.format(shown=len(offered), total=len(view.members))
        parts += [
            Input(name=view.name("search"), label=label, default=view.draft.search),
            Submit(FIND, view.step("find")),
        ]
    return parts
