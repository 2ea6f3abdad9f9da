"""The cards of `doctor --full`: what it asks of the owner, and how any other card becomes a harmless sample."""

from collections.abc import Mapping, Sequence
from itertools import count

from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Json, Note, Text
from core.language import LocalizedText

SAMPLE = "sample"


class SelfTestClick(Action, name="self_test.click"):
    run: str
    step: str
    button: str


TITLE = LocalizedText(en="larkwatch self-test", zh="larkwatch 自检")
NOTED = LocalizedText(en="Noted.", zh="已记录。")
DOES_NOTHING = LocalizedText(
    en="This button is part of a self-test, and does nothing.", zh="这是自检用的按钮，点击不会有任何效果。"
)
_SAMPLE = LocalizedText(en="Sample ({kind}). Its buttons do nothing.", zh="示例（{kind}），按钮不会生效。")
_MARK = LocalizedText(en="[Sample] ", zh="【示例】")
_STEP = LocalizedText(en="Self-test: step {number} of {steps}", zh="自检：第 {number} 步，共 {steps} 步")
_SKIP = LocalizedText(en="Skip", zh="跳过")


def text_card(words: LocalizedText, *more: Component) -> Card:
    return Card(title=TITLE, template="grey", body=[Text(words), *more])


def step_card(
    run: str,
    step: str,
    position: tuple[int, int],
    request: LocalizedText,
    body: Sequence[Component],
    buttons: Mapping[str, LocalizedText],
) -> Card:
    row = [
        Button(label, SelfTestClick(run=run, step=step, button=name), "primary_filled")
        for name, label in buttons.items()
    ]
    skip = Button(_SKIP, SelfTestClick(run=run, step=step, button="skip"))
    title = _STEP.format(number=position[0], steps=position[1])
    return Card(title=title, template="orange", body=[Text(request), *body, ButtonRow([*row, skip])])


def as_sample(card: Json, kind: str) -> Json:
    """A copy that says it is a sample, in which no button or link button does what it did."""
    numbers = count()

    def disarmed(node: object) -> object:
        if isinstance(node, list):
            return [disarmed(child) for child in node]
        if not isinstance(node, dict):
            return node
        copy = {key: disarmed(child) for key, child in node.items()}
        if "behaviors" in node or node.get("tag") == "button":
            action = SelfTestClick(run="", step=SAMPLE, button=str(next(numbers)))
            copy["behaviors"] = [{"type": "callback", "value": action.to_value()}]
            if node.get("tag") == "button" and "name" in node:  # A submit's name holds its action too.
                copy["name"] = action.to_button_name()
        return copy

    elements = [*map(disarmed, card["body"]["elements"]), Note(_SAMPLE.format(kind=kind)).to_json()]
    sample = card | {"body": card["body"] | {"elements": elements}}
    # A notification shows only these, and "My database is damaged" must not be believed.
    for part, key in (("header", "title"), ("config", "summary")):
        if text := card.get(part, {}).get(key):
            sample[part] = card[part] | {key: _marked(text)}
    return sample


def _marked(text: Json) -> Json:
    marked = text | {"content": _MARK.en + text["content"]}
    if by_language := text.get("i18n_content"):
        marks = {"en_us": _MARK.en, "zh_cn": _MARK.zh}
        marked["i18n_content"] = {code: marks[code] + words for code, words in by_language.items()}
    return marked
