"""What the bot says in a group that has added it."""

from cards.kit.components import Card, Note, Text
from core.language import LocalizedText

_TITLE = LocalizedText(en="Hello, and thanks for adding me", zh="大家好，感谢邀请")
_HOW = LocalizedText(
    en="Mention me to put an AI agent to work, or mention me with /help to see the commands.",
    zh="@我 就可以让 AI Agent 干活；@我 并发送 /help 可以查看命令。",
)
_WHO = LocalizedText(
    en="Adding me gives nobody access. My owner decides who may use me here (/collab), and whether I watch for"
    " alerts (/watch).",
    zh="拉我进群不会给任何人开通权限。谁能在这里使用我（/collab）、是否值守告警（/watch），由我的所有者决定。",
)


def group_greeting_card() -> Card:
    return Card(title=_TITLE, body=[Text(_HOW), Note(_WHO)])
