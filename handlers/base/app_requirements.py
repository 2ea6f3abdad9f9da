"""The scopes, events and callbacks that each feature needs, for setup, doctor and the docs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from core.language import LocalizedText
from feishu.comments import COMMENT_ADDED
from feishu.events import (
    BOT_ADDED,
    BOT_REMOVED,
    CARD_ACTION,
    CHAT_DISBANDED,
    CHAT_UPDATED,
    MEMBER_CHANGES,
    MESSAGE_RECALLED,
    MESSAGE_RECEIVED,
)


@dataclass(frozen=True)
class AppScope:
    name: str
    """The narrowest scope that is enough, and so the one to ask for."""
    alternatives: tuple[str, ...] = ()
    """Wider or older scopes that Feishu accepts in its place."""

    def is_among(self, granted: Collection[str]) -> bool:
        return any(name in granted for name in (self.name, *self.alternatives))


@dataclass(frozen=True)
class Requirement:
    key: str
    feature: LocalizedText
    scopes: tuple[AppScope, ...]
    events: tuple[str, ...] = ()
    callbacks: tuple[str, ...] = ()
    essential: bool = False
    """True if the bot cannot work at all without it. Otherwise only one feature is lost."""
    switch: str | None = None
    """The name of the setting that turns the feature on. While that is off, the requirement does not apply."""

    def missing_from(self, granted: Collection[str]) -> list[str]:
        return [scope.name for scope in self.scopes if not scope.is_among(granted)]


_ALL_GROUP_MESSAGES = "im:message.group_msg"
_EVENTS_OF_ALL_GROUP_MESSAGES = ("im:message.group_msg:readonly", "im:message.group_msg.include_bot:read")
_READ = AppScope("im:message:readonly", ("im:message",))
_CHAT = AppScope("im:chat:read", ("im:chat", "im:chat:readonly"))
_MEMBERS = AppScope("im:chat.members:read", ("im:chat", "im:chat:readonly", "im:chat.group_info:readonly"))
_MEMBERSHIP = AppScope("im:chat.members:bot_access", ("im:chat", "im:chat:readonly"))
_MENTIONS = AppScope(
    "im:message.group_at_msg:readonly",
    (
        "im:message.group_at_msg",
        "im:message.group_at_msg.include_bot:readonly",
        _ALL_GROUP_MESSAGES,
        *_EVENTS_OF_ALL_GROUP_MESSAGES,
    ),
)
READ_OWN_APP = AppScope("application:application:self_manage", ("admin:app.info:readonly",))
_DRIVE = ("drive:drive", "drive:drive:readonly")
DOCUMENT_COMMENTS = Requirement(
    "comments",
    LocalizedText(en="Document comments", zh="文档评论"),
    (
        AppScope("docs:document.comment:read"),
        AppScope("docs:document.comment:create", _DRIVE),
        AppScope("docx:document:readonly", ("docx:document",)),
        AppScope("wiki:node:read", ("wiki:wiki", "wiki:wiki:readonly")),
    ),
    events=(COMMENT_ADDED,),
    switch="document_comments",
)

REQUIREMENTS = (
    Requirement(
        "chat",
        LocalizedText(en="Private chats and cards", zh="私聊与卡片"),
        (
            AppScope("im:message:send_as_bot", ("im:message",)),
            AppScope("im:message.p2p_msg:readonly", ("im:message.p2p_msg",)),
        ),
        events=(MESSAGE_RECEIVED,),
        callbacks=(CARD_ACTION,),
        essential=True,
    ),
    Requirement(
        "groups",
        LocalizedText(en="Mentions in groups", zh="群里 @ 机器人"),
        (_MENTIONS, _CHAT),
        events=(MESSAGE_RECEIVED,),
    ),
    Requirement(
        "follow_ups",
        LocalizedText(en="Follow-ups in a topic without a mention", zh="在话题里追问不用 @机器人"),
        (AppScope(_ALL_GROUP_MESSAGES, _EVENTS_OF_ALL_GROUP_MESSAGES),),
        events=(MESSAGE_RECEIVED,),
    ),
    Requirement(
        "reading",
        LocalizedText(en="Quotes, history, downloads and recalls", zh="引用、历史消息、下载与撤回"),
        (_READ,),
        events=(MESSAGE_RECALLED,),
    ),
    Requirement(
        "group_reading",
        LocalizedText(en="Quotes and history in groups", zh="群里的引用与历史消息"),
        (_READ, AppScope(_ALL_GROUP_MESSAGES)),
    ),
    Requirement(
        "group_watch",
        LocalizedText(en="Group watch", zh="群值守"),
        (
            _READ,
            AppScope(_ALL_GROUP_MESSAGES),
            _CHAT,
            _MEMBERS,
            _MEMBERSHIP,
        ),
        events=(MESSAGE_RECEIVED, BOT_REMOVED, CHAT_DISBANDED, CHAT_UPDATED),
    ),
    Requirement(
        "instant_alerts",
        LocalizedText(en="Other apps' alerts, without waiting for a poll", zh="实时接收其他应用的告警"),
        (AppScope("im:message.group_msg.include_bot:read", ("im:message.group_bot_msg:readonly",)),),
        events=(MESSAGE_RECEIVED,),
    ),
    Requirement(
        "buzz",
        LocalizedText(en="Buzzing the responders to a critical incident", zh="严重故障加急提醒响应人"),
        (AppScope("im:message.urgent", ("im:message.urgent:app_send",)),),
    ),
    Requirement(
        "files",
        LocalizedText(en="Sending images and files", zh="发送图片和文件"),
        (AppScope("im:resource", ("im:resource:upload",)),),
    ),
    Requirement(
        "streaming",
        LocalizedText(en="Streamed answers", zh="流式回答"),
        (AppScope("cardkit:card:write"),),
    ),
    Requirement(
        "reactions",
        LocalizedText(
            en="Marking a message as queued or steering", zh="给排队中或已并入当前运行的消息加表情"
        ),
        (AppScope("im:message.reactions:write_only", ("im:message",)),),
    ),
    Requirement(
        "names",
        LocalizedText(en="Senders' names", zh="发送者姓名"),
        (_MEMBERS,),
    ),
    Requirement(
        "guest_groups",
        LocalizedText(en="Letting in a group's members", zh="为群成员开通私聊"),
        (_CHAT, _MEMBERS),
        events=MEMBER_CHANGES,
    ),
    Requirement(
        "greeting",
        LocalizedText(en="Greeting a group that adds the bot", zh="进群问候"),
        (_MEMBERSHIP,),
        events=(BOT_ADDED,),
    ),
    Requirement(
        "slash_commands",
        LocalizedText(en="Commands in Feishu's own list", zh="输入框里的斜杠指令"),
        (AppScope("application:app_slash_command:read"), AppScope("application:app_slash_command:write")),
        switch="slash_commands",
    ),
    DOCUMENT_COMMENTS,
    Requirement(
        "comment_links",
        LocalizedText(en="A commented file's own title and link", zh="被评论文件的标题与链接"),
        (AppScope("drive:drive.metadata:readonly", ("drive:drive",)),),
        switch="document_comments",
    ),
    Requirement(
        "own_app",
        LocalizedText(en="Finding the owner, checking scopes", zh="识别所有者、检查权限"),
        (READ_OWN_APP,),
    ),
)


def scopes_to_ask_for() -> list[str]:
    return _unique(scope.name for one in REQUIREMENTS for scope in one.scopes)


def events_to_ask_for() -> list[str]:
    return _unique(event for one in REQUIREMENTS for event in one.events)


def callbacks_to_ask_for() -> list[str]:
    return _unique(callback for one in REQUIREMENTS for callback in one.callbacks)


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
