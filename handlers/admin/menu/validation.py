"""Validates an editor's draft, and turns it into a group's settings or into errors, each with its page."""

from pydantic import ValidationError

from cards.admin import group_editor as words
from cards.admin.group_draft import Draft, join_inputs, split_into_inputs
from cards.admin.group_editor import EditorError
from cards.admin.menu_kit import CONVERSATION, EXPERT, EditorPage, labelled, short_name
from core.config.groups import Execution, GroupSettings, WatchSettings
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from handlers.access.group_settings import own_settings, resolve_expert, watch_settings
from storage.models import Group

_BETWEEN = LocalizedText(
    en="give a whole number from {low} to {high}.", zh="请填写 {low} 到 {high} 之间的整数。"
)
_CHOOSE_ONE = LocalizedText(en="choose at least one.", zh="请至少选择一项。")
_TOO_LONG = LocalizedText(en="at most 4000 characters fit.", zh="最多 4000 字。")
_CHOOSE_AGAIN = LocalizedText(en="choose again.", zh="请重新选择。")
_GONE = LocalizedText(en="{name} is no longer in the settings.", zh="{name} 已不在配置中。")
_NEEDS_A_MODEL = LocalizedText(en="this runtime needs one.", zh="这个 Runtime 必须指定模型。")
_IS_WATCHED = LocalizedText(
    en="a watched group needs one for each topic. First send /watch off there.",
    zh="值守中的群必须每个话题独立对话，请先在群里发送「关闭群值守」。",
)
_WOULD_NOT_APPLY = LocalizedText(
    en="your changes below apply only with Custom. Choose that, or undo them.",
    zh="下面的修改只在「自定义」时生效，请选择「自定义」或撤销修改。",
)


def _between(key: str, low: int, high: int) -> EditorError:
    return EditorError(
        page="rules", words=labelled(words.NUMBER_LABELS[key], _BETWEEN.format(low=low, high=high))
    )


WATCH_PROBLEMS = {
    "sender_types": EditorError(page="watch", words=labelled(words.SENDER_TYPES, _CHOOSE_ONE)),
    "instructions": EditorError(page="watch", words=labelled(words.INSTRUCTIONS, _TOO_LONG)),
    "responders": EditorError(page="rules", words=labelled(words.RESPONDERS, _CHOOSE_AGAIN)),
    "session_limit": _between("session_limit", 1, 500),
    "sleep_after_seconds": _between("sleep_after_seconds", 60, 604_800),
    "dedup_window_seconds": _between("dedup_window_seconds", 60, 604_800),
}
_FIELD_PAGES: dict[str, tuple[EditorPage, LocalizedText]] = {
    "conversation": ("chat", CONVERSATION),
    "defaults": ("chat", EXPERT),
    "enabled": ("watch", words.ENABLED),
    "sender_types": ("watch", words.SENDER_TYPES),
    "instructions": ("watch", words.INSTRUCTIONS),
    "custom": ("agent", words.SOURCE),
    "execution": ("agent", EXPERT),
    "responders": ("rules", words.RESPONDERS),
    "review": ("rules", words.REVIEW),
    "dedup": ("rules", words.DEDUP),
    **{key: ("rules", label) for key, label in words.NUMBER_LABELS.items()},
}


def edit_conflicts(draft: Draft, opened: Draft | None, current: Draft) -> list[EditorError]:
    """The edits that would replace a change which was made after the editor was opened.

    If `opened` is not known, every difference from `current` counts as a conflict."""
    clashing = set(draft.edits_since(current))
    if opened:
        clashing &= draft.edits_since(opened).keys() & current.edits_since(opened)
    return [
        EditorError(page=page, words=labelled(label, words.CHANGED_ELSEWHERE))
        for key, (page, label) in _FIELD_PAGES.items()
        if key in clashing
    ]


def draft_of(settings: Settings, group: Group) -> Draft:
    own = own_settings(group)
    return Draft.of(own.conversation, own.defaults, watch_settings(settings, group))


def settings_from(draft: Draft, settings: Settings, group: Group) -> GroupSettings | list[EditorError]:
    saved, problems = watch_settings(settings, group), []
    if group.watched_since and (draft.conversation or settings.group_conversation) == "continuous":
        problems.append(EditorError(page="chat", words=labelled(CONVERSATION, _IS_WATCHED)))
    defaults, execution = draft.defaults.execution(), draft.execution.execution()
    problems += _with_execution(settings, defaults, "chat")
    if draft.custom:
        problems += _with_execution(settings, execution, "agent")
    elif not saved.custom and execution not in (saved.execution, Execution()):
        problems.append(EditorError(page="agent", words=labelled(words.SOURCE, _WOULD_NOT_APPLY)))
    plain = draft.model_dump(include={"enabled", "custom", "sender_types", "responders", "review", "dedup"})
    try:
        watch = WatchSettings.model_validate(
            plain
            | draft.numbers()
            | {"execution": execution, "instructions": _instructions_in(draft, saved.instructions)}
        )
    except ValidationError as error:
        wrong = {problem["loc"][0] for problem in error.errors()}
        return problems + [problem for key, problem in WATCH_PROBLEMS.items() if key in wrong]
    own = own_settings(group)
    if own.ordinary:
        own = own.model_copy(update={"ordinary_senders": watch.sender_types})
        watch = watch.model_copy(update={"sender_types": saved.sender_types})
    # A watch that nobody has changed goes on following the bot's defaults.
    follows_the_bot = own.watch is None and watch == saved
    return problems or GroupSettings.model_validate(
        dict(own)
        | {
            "conversation": draft.conversation or None,
            "defaults": defaults,
            "watch": None if follows_the_bot else watch,
        }
    )


def _instructions_in(draft: Draft, saved: str) -> str:
    """Returns the draft's instructions, or `saved` if nobody edited them, since a client may trim each input box."""
    is_untouched = [box.strip() for box in draft.instructions] == [
        box.strip() for box in split_into_inputs(saved)
    ]
    return saved if is_untouched else join_inputs(draft.instructions)


def _with_execution(settings: Settings, execution: Execution, page: EditorPage) -> list[EditorError]:
    for label, name, known in (
        (EXPERT, execution.expert, settings.experts),
        (words.RUNTIME, execution.runtime, settings.runtimes),
    ):
        if name and name not in known:
            return [EditorError(page=page, words=labelled(label, _GONE.format(name=short_name(name))))]
    try:
        resolve_expert(settings, execution)
    except Refusal:
        return [EditorError(page=page, words=labelled(words.MODEL, _NEEDS_A_MODEL))]
    return []
