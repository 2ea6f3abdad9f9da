"""The card of `/model`, on which the owner picks a conversation's model and reasoning effort."""

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, Card, Component, Form, Note, Text
from cards.kit.inputs import Caption, Select
from cards.kit.text import DisplayText, clip, excerpt, sentences
from core.language import LocalizedText, quoted

MODELS_SHOWN = 60
EFFORTS_SHOWN = 12
LABEL_CHARACTERS = 50
MODEL_FIELD, EFFORT_FIELD = "model", "effort"
EXPERTS_EFFORT = "-"
"""The option that takes back a chosen effort."""


class ChooseModel(Action, name="model.choose"):
    session: int
    unlisted: str | None = None
    """A model that the agent does not list, in place of the form's."""


class ModelPickerView(BaseModel, frozen=True):
    session: int
    expert: str
    models: dict[str, str]
    """Their labels, by value."""
    efforts: dict[str, str] = {}
    model: str | None = None
    effort: str | None = None
    may_unset_effort: bool = False
    typed: str = ""
    """What the owner typed, which names none of the models, or several."""
    is_ambiguous: bool = False
    is_listing: bool = False
    problem: str | None = None
    """Why the models could not be listed."""


_TITLE = LocalizedText(en="Model for this conversation", zh="这段会话使用的模型")
_MODEL = LocalizedText(en="Model", zh="模型")
_EFFORT = LocalizedText(en="Reasoning effort", zh="推理强度")
_DEFAULT = LocalizedText(en="The expert's default", zh="专家的默认设置")
_APPLY = LocalizedText(en="Apply", zh="应用")
_ANYWAY = LocalizedText(en="Use {name} anyway", zh="仍然使用 {name}")
_LISTING = LocalizedText(en="Asking the agent for its models…", zh="正在向 Agent 查询可用的模型……")
_NOT_LISTED = LocalizedText(en="{typed} is not among the agent's models.", zh="Agent 的模型里没有{typed}。")
_AMBIGUOUS = LocalizedText(en="Several models match {typed}.", zh="有多个模型与{typed}匹配。")
_NO_LIST = LocalizedText(
    en="The models could not be listed. You can still send /model with a name.",
    zh="未能获取模型列表，仍可以发送「/model 名称」来切换。",
)
_NO_EFFORTS = LocalizedText(
    en="The agent offers no effort for the current model.", zh="当前模型没有可选的推理强度。"
)
_MORE = LocalizedText(
    en="{count} more are not shown: send /model with a part of the name.",
    zh="还有 {count} 个未列出，可以发送「/model 名称的一部分」来查找。",
)
_KEPT = LocalizedText(
    en="It applies from the next turn, and the context is kept.", zh="从下一轮开始生效，上下文会保留。"
)
NO_CHOICE = LocalizedText(
    en="This agent offers no choice of model during a conversation. Set `model` in its expert's settings.",
    zh="这个 Agent 不支持在会话中切换模型，请在专家的配置里设置 `model`。",
)
_CHOSEN = LocalizedText(en="Model: {model}.", zh="模型：{model}。")
_CHOSEN_EFFORT = LocalizedText(en="Reasoning effort: {effort}.", zh="推理强度：{effort}。")


def picker_card(view: ModelPickerView) -> Card:
    body: list[Component | None] = []
    if view.typed:
        body.append(Text((_AMBIGUOUS if view.is_ambiguous else _NOT_LISTED).format(typed=quoted(view.typed))))
    if view.is_listing:
        body.append(Text(_LISTING, "grey"))
    elif view.problem:
        body += [Text(_NO_LIST), Note(excerpt(view.problem, 300))]
    elif not view.models:
        body.append(Text(NO_CHOICE))
    if view.models and not view.is_listing:
        body += [_form(view), Note(_KEPT)]
    if view.typed and not view.is_ambiguous and " " not in view.typed:
        anyway = ChooseModel(session=view.session, unlisted=view.typed)
        body.append(Button(_ANYWAY.format(name=clip(view.typed, LABEL_CHARACTERS)), anyway))
    return Card(title=_TITLE, subtitle=view.expert, body=body)


def chosen_text(model: str | None, effort: DisplayText | None) -> LocalizedText:
    return sentences(
        _CHOSEN.format(model=model) if model else None,
        _CHOSEN_EFFORT.format(effort=effort) if effort else None,
        _KEPT,
    )


def chosen_card(expert: str, model: str | None, effort: str | None) -> Card:
    return Card(title=_TITLE, subtitle=expert, template="green", body=[Text(chosen_text(model, effort))])


def _form(view: ModelPickerView) -> Form:
    models = _options(view.models, view.model, MODELS_SHOWN)
    efforts = _options(view.efforts, view.effort, EFFORTS_SHOWN)
    parts: list[Component | None] = [
        Caption(_MODEL),
        Select(name=MODEL_FIELD, options=models, default=view.model if view.model in models else None),
        Note(_MORE.format(count=len(view.models) - len(models))) if len(view.models) > len(models) else None,
    ]
    if efforts:
        unset: dict[str, DisplayText] = {EXPERTS_EFFORT: _DEFAULT} if view.may_unset_effort else {}
        effort = view.effort if view.effort in efforts else next(iter(unset), None)
        parts += [Caption(_EFFORT), Select(name=EFFORT_FIELD, options=unset | efforts, default=effort)]
    else:
        parts.append(Note(_NO_EFFORTS))
    return Form(parts, _APPLY, ChooseModel(session=view.session))


def _options(labels: dict[str, str], current: str | None, most: int) -> dict[str, DisplayText]:
    """The first `most`, with the current one among them."""
    shown = list(labels)[:most]
    if current in labels and current not in shown:
        shown = [current, *shown[:-1]]
    return {value: clip(labels[value], LABEL_CHARACTERS) for value in shown}
