"""What Feishu's error codes mean, in English and Chinese, and which are worth another try."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from core.language import LocalizedText
from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text
from feishu.errors import (
    BadCard,
    BadCredentials,
    CardAlreadySent,
    CardNotReady,
    ContentRefused,
    FeishuError,
    MissingScope,
    QuotaSpent,
    ReplyRefused,
    TargetGone,
)

RATE_LIMITED = 99991400
NO_TOPIC_POSSIBLE = frozenset({230071, 230072})
BAD_CARD = 230099
STREAMING_OVER = frozenset({200850, 300309})
STALE_SEQUENCE = 300317
TOKEN_REJECTED = frozenset({99991661, 99991663, 99991665})
USER_TOKEN_REJECTED = frozenset({20005, 99991668, 99991677})
NOT_GRANTED_BY_USER = 99991679
SCOPE_MISSING = frozenset({99991672, NOT_GRANTED_BY_USER})
EVENT_GONE = frozenset({193001, 193003})
TOO_MANY_EVENTS = 193104
TODO_GONE = 1470404
DOCUMENT_GONE = frozenset({1770002, 1770003})
CHAT_OUT_OF_REACH = frozenset({232006, 232009, 232010, 232011, 232033})
"""No such chat, dissolved, another tenant's, without the bot, or external."""
MAX_RESET_SECONDS = 300

_SCOPE = re.compile(r"\b[a-z_]+(?::[a-z_]+(?:\.[a-z0-9_]+)*)+")


@dataclass(frozen=True)
class ErrorCodeInfo:
    cause: str
    fix: str = ""
    kind: type[FeishuError] = FeishuError
    retryable: bool = False
    maybe_applied: bool = False
    detailed: bool = False
    """Whether to add Feishu's own message to the error, because the code covers many cases."""


_CREDENTIALS = ErrorCodeInfo(
    "Feishu does not accept the app's id and secret",
    "check LARK_APP_ID and LARK_APP_SECRET, and that LARK_DOMAIN is the app's brand (feishu or lark)",
    BadCredentials,
)
_INTERNAL = ErrorCodeInfo("Feishu had an internal error", retryable=True, maybe_applied=True)
_BUSY = ErrorCodeInfo("Feishu is busy", retryable=True)
_TOKEN = ErrorCodeInfo("Feishu rejected the app's access token", "check that the app is still enabled")
_CARD_LOCKED = ErrorCodeInfo("The card is locked while a click on it is answered", retryable=True)
_BAD_CARD = ErrorCodeInfo("Feishu refused the card", kind=BadCard, detailed=True)
_CARD_NOT_READY = ErrorCodeInfo("Feishu does not know the card that it has just created", kind=CardNotReady)
_CARD_SENT = ErrorCodeInfo("The card has already been sent", kind=CardAlreadySent)
_UNKNOWN = ErrorCodeInfo("Feishu refused the request", detailed=True)

ERROR_CODES = {
    **dict.fromkeys((10003, 10014, 10015), _CREDENTIALS),
    **dict.fromkeys(TOKEN_REJECTED, _TOKEN),
    **dict.fromkeys((1500, 2200, 300120), _INTERNAL),
    **dict.fromkeys((BAD_CARD, 11310, 200220, 200860, 300301, 300303, 300305), _BAD_CARD),
    **dict.fromkeys(STREAMING_OVER, ErrorCodeInfo("The card has stopped streaming")),
    **dict.fromkeys((200740, 200750), ErrorCodeInfo("The card no longer exists", kind=TargetGone)),
    **dict.fromkeys(
        USER_TOKEN_REJECTED,
        ErrorCodeInfo(
            "Feishu rejected the owner's authorisation", "check that the app is still available to them"
        ),
    ),
    **dict.fromkeys((190003, 1470500), _INTERNAL),
    **dict.fromkeys((190004, 190005, 190010, 1470422), _BUSY),
    **dict.fromkeys(
        (193000, *EVENT_GONE),
        ErrorCodeInfo("The calendar has no such event", "take `event_id` from feishu_calendar_list"),
    ),
    193002: ErrorCodeInfo("The owner may not change that event", "only its organiser can"),
    TOO_MANY_EVENTS: ErrorCodeInfo("That period has over 1,000 events", "ask for a shorter one"),
    1470403: ErrorCodeInfo("The owner has no permission for that to-do"),
    TODO_GONE: ErrorCodeInfo("There is no such to-do", "take `task_guid` from feishu_task_list"),
    200810: _CARD_LOCKED,
    STALE_SEQUENCE: ErrorCodeInfo("The card already has a newer update"),
    **dict.fromkeys((1, 1000040343), _BUSY),
    1000040351: ErrorCodeInfo(
        "The app belongs to the other brand's host",
        "set LARK_DOMAIN to lark for a Lark app, or to feishu for a Feishu app",
        BadCredentials,
    ),
    RATE_LIMITED: ErrorCodeInfo("The app is calling Feishu too fast", retryable=True),
    99991403: ErrorCodeInfo(
        "The tenant's monthly quota of API calls is spent",
        "wait for next month, or ask an administrator to upgrade the plan",
        QuotaSpent,
    ),
    99991401: ErrorCodeInfo(
        "This machine's IP address is not allowed", "add it in the app's security settings"
    ),
    99992402: ErrorCodeInfo("Feishu refused a field of the request", detailed=True),
    99992361: ErrorCodeInfo("That open id belongs to another app", "use the id that this app sees"),
    230001: ErrorCodeInfo("Feishu refused a parameter", detailed=True),
    230002: ErrorCodeInfo("The bot is not in that chat", "add it to the group"),
    230006: ErrorCodeInfo(
        "The app has no bot", "enable the bot in the developer console and publish a version"
    ),
    230009: ErrorCodeInfo("The message is too old to recall"),
    230011: ErrorCodeInfo("The message was recalled", kind=TargetGone),
    230013: ErrorCodeInfo(
        "That person is outside the app's audience", "widen its availability and publish it"
    ),
    230018: ErrorCodeInfo(
        "The group's settings bar the bot from posting", "ask the group's owner to allow it"
    ),
    230019: ErrorCodeInfo("The topic no longer exists", kind=TargetGone),
    230020: ErrorCodeInfo("That chat or message is getting too many requests", retryable=True),
    230022: ErrorCodeInfo("The tenant's content policy refused the message", kind=ContentRefused),
    230025: ErrorCodeInfo(
        "The message is too long", "keep text under 150 KB, and a post or card under 30 KB"
    ),
    230027: ErrorCodeInfo("The app lacks a permission", "grant it in the developer console", detailed=True),
    230028: ErrorCodeInfo(
        "The tenant's leak filter, which a phone number or e-mail can trip, refused the message",
        kind=ContentRefused,
    ),
    230031: ErrorCodeInfo("The card is over 14 days old and cannot be updated", "send a new one"),
    230035: ErrorCodeInfo("The bot may not send messages to that chat", "check whether it is muted there"),
    230049: ErrorCodeInfo("The message is still being sent", retryable=True, maybe_applied=True),
    230050: ErrorCodeInfo("The message is not visible to the bot", kind=TargetGone),
    230053: ErrorCodeInfo("That person has stopped the bot's messages"),
    230054: ErrorCodeInfo("That type of message does not allow this", kind=ReplyRefused),
    230071: ErrorCodeInfo("That chat does not allow topics"),
    230072: ErrorCodeInfo("An aggregated message cannot have a topic"),
    230073: ErrorCodeInfo("The topic is not visible to the bot"),
    230075: ErrorCodeInfo("A bot cannot post in an encrypted chat", kind=ReplyRefused),
    230110: ErrorCodeInfo("The message was deleted", kind=TargetGone),
    230111: ErrorCodeInfo("A message that will self-destruct takes no reply", kind=ReplyRefused),
    231001: ErrorCodeInfo("Feishu has no such emoji", "use a name such as OnIt or DONE"),
    231003: ErrorCodeInfo("The message to react to is gone"),
    231015: ErrorCodeInfo("The same reaction is still being handled", retryable=True),
    231203: ErrorCodeInfo("The chat's settings forbid reading its history"),
    232009: ErrorCodeInfo("The group was dissolved"),
    232011: ErrorCodeInfo("The bot is not in that chat", "add it to the group"),
    232033: ErrorCodeInfo("The app may not manage groups with members of other organisations"),
    234003: ErrorCodeInfo("That file is not in that message", "use the key and message id of one attachment"),
    234006: ErrorCodeInfo("The upload is too big", "keep an image under 10 MB and a file under 30 MB"),
    234010: ErrorCodeInfo("The upload is empty"),
    234037: ErrorCodeInfo("The file is over the 100 MB that a bot may download"),
    234038: ErrorCodeInfo("The chat's restricted mode forbids downloads"),
    234043: ErrorCodeInfo("Feishu does not let bots download from cards or merged forwards"),
    131005: ErrorCodeInfo("That wiki page does not exist", kind=TargetGone),
    131006: ErrorCodeInfo("No access to that wiki page", "share it with the app, or with whoever is asking"),
    1061004: ErrorCodeInfo("No right to do that to the file", "ask its owner"),
    1061007: ErrorCodeInfo("The file was deleted", kind=TargetGone),
    1061045: _BUSY,
    1064230: _BUSY,
    1069301: _INTERNAL,
    1069302: ErrorCodeInfo("Feishu refused the comment", detailed=True),
    1069303: ErrorCodeInfo(
        "No access to that document's comments", "add the app to the document, with the right to comment"
    ),
    1069304: ErrorCodeInfo("The document was deleted", kind=TargetGone),
    1069305: ErrorCodeInfo("The document does not exist", kind=TargetGone),
    1069306: ErrorCodeInfo("The tenant's content policy refused the comment", kind=ContentRefused),
    1069307: ErrorCodeInfo("The document or the comment does not exist", kind=TargetGone),
    1069308: ErrorCodeInfo("The document has as many comments as it can hold"),
    1069399: _INTERNAL,
    1770002: ErrorCodeInfo("The document does not exist", kind=TargetGone),
    1770003: ErrorCodeInfo("The document was deleted", kind=TargetGone),
    1770004: ErrorCodeInfo("The document has as many blocks as it can hold", "go on in a new one"),
    1770005: ErrorCodeInfo("The content is nested more deeply than a document allows", "flatten its lists"),
    1770010: ErrorCodeInfo("A table has more columns than a document allows", "split it"),
    1770011: ErrorCodeInfo("A table has more cells than a document allows", "split it"),
    1770030: ErrorCodeInfo("That kind of block cannot go in that place", "add it after a top-level block"),
    1770034: ErrorCodeInfo("The content has too many table cells for one call", "write it in parts"),
    1770035: ErrorCodeInfo(
        "The content has too many images, files or mentions for one call", "write it in parts"
    ),
    1770032: ErrorCodeInfo("No access to that document", "share it with the app, or with whoever is asking"),
    1770039: ErrorCodeInfo("That folder does not exist", "check `folder_token`"),
    1770040: ErrorCodeInfo("No right to add to that folder", "ask its owner, or leave `folder_token` out"),
    1771001: _INTERNAL,
}


def is_temporary(error: FeishuError) -> bool:
    """Whether the same call may work later, because the failure was not caused by the request's content."""
    return error.retryable or error.code in TOKEN_REJECTED or isinstance(error, BadCredentials | QuotaSpent)


@dataclass(frozen=True)
class ErrorResponse:
    """Feishu's answer to a call that it did not carry out."""

    status: int
    body: JsonObject
    log_id: str | None = None
    reset: str | None = None
    """The `x-ogw-ratelimit-reset` header."""

    def as_error(self, *, grant_page: str) -> FeishuError:
        code = as_int(self.body.get("code")) or None
        said = " ".join(as_text(self.body.get("msg")).split())
        if code in SCOPE_MISSING:
            return self._missing_scope(code, said, grant_page)
        if code is None and self.status == 429:
            code = RATE_LIMITED
        meaning = self._meaning(code, said)
        source = f"code {code}" if code else f"HTTP {self.status}"
        detail = f": {said[:300].rstrip('.')}" if said and meaning.detailed else ""
        fix = f"; {meaning.fix}" if meaning.fix else ""
        return meaning.kind(
            f"{meaning.cause} ({source}{detail}){fix}.",
            code=code,
            retryable=meaning.retryable,
            retry_after=self._seconds_to_reset() if code == RATE_LIMITED else None,
            maybe_applied=meaning.maybe_applied,
            log_id=self.log_id,
        )

    def _meaning(self, code: int | None, said: str) -> ErrorCodeInfo:
        if code in (BAD_CARD, 11310) and "card action is lock" in said:
            return _CARD_LOCKED
        if code in (BAD_CARD, 11310) and re.search(r"card_?id is invalid", said, re.IGNORECASE):
            return _CARD_NOT_READY
        if code == 200780 or (code == BAD_CARD and re.search(r"\b200780\b", said)):
            return _CARD_SENT
        return ERROR_CODES.get(code or 0, _INTERNAL if self.status >= 500 else _UNKNOWN)

    def _seconds_to_reset(self) -> float:
        return float(min(max(as_int(self.reset) or 1, 1), MAX_RESET_SECONDS))

    def _missing_scope(self, code: int | None, said: str, grant_page: str) -> MissingScope:
        violations = map(as_object, as_list(as_object(self.body.get("error")).get("permission_violations")))
        named = [as_text(entry.get("subject") or entry.get("scope")) for entry in violations]
        scopes = tuple(dict.fromkeys(filter(None, named) if any(named) else _SCOPE.findall(said)))
        if len(scopes) > 1:
            lacks = f"one of the scopes {', '.join(scopes)}"
        else:
            lacks = f"the scope {scopes[0]}" if scopes else "a scope that Feishu did not name"
        link = f"{grant_page}?q={quote(','.join(scopes), safe=':,')}" if scopes else grant_page
        return MissingScope(
            f"The app needs {lacks}; grant it at {link} and publish a new version.",
            scopes=scopes,
            code=code,
            log_id=self.log_id,
        )


CHINESE_CAUSES = {
    2200: "飞书内部错误",
    10003: "飞书不接受应用的 ID 和密钥，请检查 LARK_APP_ID、LARK_APP_SECRET 和 LARK_DOMAIN",
    99991661: "飞书拒绝了应用的访问令牌，请确认应用仍处于启用状态",
    RATE_LIMITED: "应用调用飞书过于频繁",
    99991401: "本机的 IP 地址不在白名单里，请在应用的安全设置里添加",
    99991403: "企业本月的 API 调用量已用完，请等到下个月，或请管理员升级版本",
    99992361: "这个 open id 属于另一个应用，请使用本应用看到的 id",
    200740: "卡片已不存在",
    230001: "飞书不接受某个参数",
    230002: "机器人不在该会话里，请把它加入群",
    230006: "应用没有机器人，请在开发者后台启用并发布版本",
    230011: "消息已被撤回",
    230013: "对方不在应用的可用范围内，请扩大可用范围并发布",
    230018: "群设置禁止机器人发言，请联系群主",
    230019: "话题已不存在",
    230020: "该会话或消息收到的请求过多",
    230022: "消息被企业的内容安全策略拦截",
    230025: "消息太长：文本不能超过 150 KB，富文本和卡片不能超过 30 KB",
    230027: "应用缺少权限，请在开发者后台开通",
    230028: "消息被企业的防泄漏规则拦截，手机号或邮箱都可能触发",
    230031: "卡片已超过 14 天，无法更新",
    230035: "机器人不能向该会话发消息，请确认它是否被禁言",
    230050: "机器人看不到这条消息",
    230053: "对方已停止接收机器人的消息",
    230054: "该类型的消息不支持此操作",
    230071: "该会话不支持话题",
    230072: "已聚合的消息不支持话题回复",
    230073: "机器人看不到这个话题",
    230075: "机器人不能在密聊里发消息",
    230099: "飞书不接受这张卡片",
    230110: "消息已被删除",
    230111: "定时删除的消息不能回复",
    231203: "会话设置禁止读取历史消息",
    232009: "群已解散",
    232033: "应用没有操作外部群的权限",
    234006: "上传的内容太大：图片不能超过 10 MB，文件不能超过 30 MB",
    1069303: "无权访问该文档的评论，请把应用加入文档并允许评论",
    1069306: "评论被企业的内容安全策略拦截",
}
"""Chinese error texts. Where several codes have the same cause, only one of them is listed."""

_BY_CAUSE = {ERROR_CODES[code].cause: chinese for code, chinese in CHINESE_CAUSES.items()}
_FIXES = "|".join(re.escape(f"; {ERROR_CODES[code].fix}") for code in CHINESE_CAUSES if ERROR_CODES[code].fix)
_SENTENCE = re.compile(
    rf"({'|'.join(map(re.escape, _BY_CAUSE))}) \(((?:code|HTTP) \d+(?:: [^\n]{{0,300}}?)?)\)(?:{_FIXES})?\."
)


def localize_error(text: str) -> LocalizedText:
    """`text` in both languages. Known Feishu error sentences are translated, and the rest is left unchanged."""
    chinese = _SENTENCE.sub(
        lambda found: f"{_BY_CAUSE[found[1]]}（{re.sub('^code', '错误码', found[2])}）。", text
    )
    return LocalizedText(en=text, zh=chinese)
