"""The owner's first message from a new bot, and the card that proves that clicks arrive."""

from cards.kit.actions import Action
from cards.kit.components import Button, Card, Markdown, Note, Text
from core.language import LocalizedText


class AnswerProbe(Action, name="probe.answer"):
    card_id: str


_GREETING = LocalizedText(en="larkwatch is set up", zh="larkwatch 已配置完成")
_NEXT_STEPS = LocalizedText(
    en="Hello! You are my owner. Go back to your terminal to choose who answers. If setup has ended there, run"
    " `larkwatch expert add`.\n\nThen write to me here.",
    zh="你好！你是我的所有者。请回到终端，选择由谁来回答；如果配置程序已经结束，请运行 `larkwatch expert add`。"
    "\n\n然后就可以在这里给我发消息了。",
)
_IF_SILENT = LocalizedText(
    en="If I stay silent, run: larkwatch doctor --live", zh="如果我没有回应，请运行：larkwatch doctor --live"
)

_PROBE = LocalizedText(en="Connection test", zh="连接测试")
_PLEASE_CLICK = LocalizedText(
    en="larkwatch doctor is waiting for your click, to see whether it reaches the bot.",
    zh="larkwatch doctor 正在等你点击下面的按钮，以确认卡片回调能到达机器人。",
)
_CLICK = LocalizedText(en="Click to test", zh="点击测试")
_IF_AN_ERROR = LocalizedText(
    en="Error 200340 means that the app lacks the callback card.action.trigger, or that it is not published yet.",
    zh="如果提示错误 200340，说明应用没有添加 card.action.trigger 回调，或添加后还没有发布版本。",
)
_PASSED = LocalizedText(en="Connection test passed", zh="连接测试通过")
_ARRIVED = LocalizedText(en="Your click reached the bot.", zh="机器人已收到你的点击。")


def greeting_card() -> Card:
    return Card(title=_GREETING, template="green", body=[Markdown(_NEXT_STEPS), Note(_IF_SILENT)])


def probe_card(card_id: str) -> Card:
    button = Button(_CLICK, AnswerProbe(card_id=card_id), "primary_filled")
    return Card(title=_PROBE, body=[Text(_PLEASE_CLICK), button, Note(_IF_AN_ERROR)])


def answered_probe_card() -> Card:
    return Card(title=_PASSED, template="green", body=[Text(_ARRIVED)])
