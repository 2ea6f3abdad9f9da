"""The card of `/sessions` and `/resume`, and the one that says which conversation has taken over."""

from collections.abc import Callable, Sequence
from datetime import datetime

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text
from cards.kit.lists import Paging, Row
from cards.kit.text import clip, wall_time
from core.address import Address
from core.language import LocalizedText, joined, quoted

PAGE_SIZE = 4
MAX_TITLE_CHARACTERS, MAX_PATH_CHARACTERS = 60, 120

UNTITLED = LocalizedText(en="Untitled", zh="无标题")
_TITLE = LocalizedText(en="Conversations", zh="会话")
_MATCHING = LocalizedText(en="Matching {words}", zh="包含{words}")
_CURRENT = LocalizedText(en="Now", zh="当前")
_EARLIER = LocalizedText(en="Earlier in this chat", zh="这里之前的会话")
_IN_TERMINAL = LocalizedText(en="Begun in a terminal", zh="在终端里开始的会话")
_NONE = LocalizedText(en="None.", zh="没有。")
_RESUME = LocalizedText(en="Resume", zh="恢复")
_FORKS = LocalizedText(
    en="You continue in a copy, so the terminal can stay open.", zh="恢复的是一份副本，终端可以继续开着。"
)
CANNOT_FORK = LocalizedText(
    en="This agent cannot copy a conversation. Quit it in the terminal first, or one side's turns will be lost.",
    zh="这个 Agent 不能复制会话。请先在终端里退出，否则其中一边的对话会丢失。",
)
_BY_FOLDER = LocalizedText(
    en="This agent may list only the current folder's. For another's, /cd there first.",
    zh="这个 Agent 可能只列出当前文件夹的会话。要找其他文件夹的，请先 /cd 过去。",
)
_KEPT = LocalizedText(
    en="A conversation of this chat is kept for {days} day(s) after you leave it.",
    zh="这里的会话在离开后保留 {days} 天。",
)
_SWITCHED = LocalizedText(en="Conversation changed", zh="已切换会话")


class ShowConversations(Action, name="conversations.show"):
    """Draws the card. It holds all that the card shows, apart from the conversations."""

    card: str
    address: Address
    person: str
    """Whose list it is."""
    search: str = ""
    page: int = 0
    terminal_page: int = 0


class ResumeConversation(Action, name="conversations.resume"):
    on: ShowConversations
    session: int


class ResumeFromTerminal(Action, name="conversations.resume_terminal"):
    on: ShowConversations
    id: str


class ConversationView(BaseModel, frozen=True):
    title: str
    session: int | None = None
    terminal_id: str | None = None
    expert: str | None = None
    folder: str | None = None
    at: datetime | None = None  # in the zone to display
    obstacle: LocalizedText | None = None
    """Why it cannot be resumed."""


class ConversationPage(BaseModel, frozen=True):
    paging: Paging
    rows: Sequence[ConversationView]


class ConversationsView(BaseModel, frozen=True):
    on: ShowConversations
    now: datetime
    current: ConversationView | None
    earlier: ConversationPage
    terminal: ConversationPage | LocalizedText | None
    """A text says why there is no list. None where terminals are not on offer."""
    can_fork: bool = False
    lists_all_folders: bool = False
    kept_days: int | None = None


def conversations_card(view: ConversationsView) -> Card:
    on = view.on
    body: list[Component | None] = []
    if view.current:
        body += [Note(_CURRENT), Row(_lines(view.current, view.now)), Divider()]
    body += _section(view, _EARLIER, view.earlier, lambda page: on.model_copy(update={"page": page}))
    if view.kept_days:
        body.append(Note(_KEPT.format(days=view.kept_days)))
    if isinstance(view.terminal, LocalizedText):
        body += [Divider(), Note(_IN_TERMINAL), Text(view.terminal, "grey")]
    elif view.terminal:
        body.append(Divider())
        body += _section(
            view, _IN_TERMINAL, view.terminal, lambda page: on.model_copy(update={"terminal_page": page})
        )
        if view.terminal.rows:
            body.append(Note(_FORKS) if view.can_fork else Text(CANNOT_FORK, "red"))
        body.append(None if view.lists_all_folders else Note(_BY_FOLDER))
    return Card(title=_TITLE, subtitle=on.search and _MATCHING.format(words=quoted(on.search)), body=body)


def switched_card(what: LocalizedText) -> Card:
    return Card(title=_SWITCHED, template="green", summary=what, body=[Text(what)])


def _section(
    view: ConversationsView, heading: LocalizedText, page: ConversationPage, turn_to: Callable[[int], Action]
) -> list[Component | None]:
    rows = [Row(_lines(row, view.now), _buttons(row, view.on)) for row in page.rows]
    pager = page.paging.buttons(turn_to)
    return [
        Note(joined([heading, *page.paging.position()], " · ")),
        *rows,
        None if rows else Text(_NONE, "grey"),
        ButtonRow(pager) if pager else None,
    ]


def _lines(row: ConversationView, now: datetime) -> list[Component | None]:
    number = f"#{row.session}" if row.session else None
    facts = [fact for fact in (number, row.expert, row.at and wall_time(row.at, now=now)) if fact]
    return [
        Text(clip(row.title, MAX_TITLE_CHARACTERS) or UNTITLED),
        Note(joined(facts, " · ")) if facts else None,
        Note(clip(row.folder, MAX_PATH_CHARACTERS)) if row.folder and not row.obstacle else None,
        Note(row.obstacle) if row.obstacle else None,
    ]


def _buttons(row: ConversationView, on: ShowConversations) -> list[Button]:
    if row.obstacle:
        return []
    if row.session:
        return [Button(_RESUME, ResumeConversation(on=on, session=row.session))]
    return [Button(_RESUME, ResumeFromTerminal(on=on, id=row.terminal_id or ""))]
