"""The protocol of Feishu's custom bots: a chat message, and answers with Feishu's codes.

`timestamp` and `sign` are ignored. The URL is the credential, and that signature does not cover the message.
"""

from contextlib import suppress
from datetime import UTC

from pydantic import JsonValue

from cards.delivery.messages import text_parts
from cards.im_tools.custom import relayed_card
from cards.kit.limits import MAX_CARD_BYTES, MAX_TEXT_BYTES, wire_size
from core.coercions import to_text
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_object, as_text, json_at, object_in
from feishu.content.markup import ContentContext
from feishu.content.text import body_text
from handlers.group_watch.monitors.formats import fields
from handlers.group_watch.monitors.report import ChatMessage, Entry, Source

PATH = "/open-apis/bot/v2/hook"
SUCCESS: JsonValue = {"code": 0, "msg": "success", "data": {}, "StatusCode": 0, "StatusMessage": "success"}
BAD_REQUEST, BAD_TOKEN, THROTTLED = 9499, 19001, 11232
CODES = {404: BAD_TOKEN, 410: BAD_TOKEN, 429: THROTTLED, 503: THROTTLED}
"""By HTTP status. Throttling is the protocol's only way to say "send it again"."""

BAD_TYPE = LocalizedText(
    en="`msg_type` must be text, post, image, share_chat or interactive.",
    zh="`msg_type` 必须是 text、post、image、share_chat 或 interactive。",
)
MISSING = LocalizedText(en="`{field}` is missing or empty.", zh="`{field}` 缺失或为空。")
TOO_LONG = LocalizedText(
    en="The message does not fit in one of Feishu's: shorten it.", zh="消息超过了飞书单条消息的长度，请缩短。"
)


def error_body(status: int, reason: str) -> JsonValue:
    code = CODES.get(status, BAD_REQUEST)
    return {"code": code, "msg": reason, "data": {}, "StatusCode": code, "StatusMessage": reason}


def recognises(body: JsonObject) -> bool:
    return "msg_type" in body


def read(payload: JsonValue, source: Source) -> list[Entry]:
    body = fields.json_object(payload)
    content = object_in(body.get("content")) or {}
    match fields.word(body.get("msg_type")):
        case "text":
            text = _required(content, "text")
            if wire_size(text) > MAX_TEXT_BYTES:
                raise Refusal(TOO_LONG)
            return [_message("text", {"text": text}, source)]
        case "post":
            return [_post(object_in(content.get("post")) or content, source)]
        case "image":
            return [_message("image", {"image_key": _required(content, "image_key")[:200]}, source)]
        case "share_chat":
            shared = _message("share_chat", {"chat_id": _required(content, "share_chat_id")[:200]}, source)
            # As for a custom bot. Otherwise the URL would hand out invitations to the bot's other groups.
            is_own = shared.content["chat_id"] == source.chat_id
            return [shared if is_own else as_plain_text(shared.text, source)]
        case "interactive":
            return [_card(object_in(body.get("card")) or content, source)]
    raise Refusal(BAD_TYPE)


def as_plain_text(text: str, source: Source) -> ChatMessage:
    """A message that shows the text exactly, with no markup and no mention."""
    part, *rest = text_parts(text[: MAX_TEXT_BYTES + 1])
    if rest or len(text) > MAX_TEXT_BYTES:
        raise Refusal(TOO_LONG)
    return ChatMessage(**dict(source), msg_type=part.msg_type, content=part.content, text=text)


def _required(content: JsonObject, field: str) -> str:
    if not (value := as_text(content.get(field))).strip():
        raise Refusal(MISSING.format(field=f"content.{field}"))
    return value


def _words(msg_type: str, content: JsonObject) -> str:
    context = ContentContext((), "", UTC)
    text = context.with_names(body_text(msg_type, to_text(content), context))
    return text.removeprefix("[card]\n").replace(" message_id=]", "]")


def _message(msg_type: str, content: JsonObject, source: Source) -> ChatMessage:
    return ChatMessage(**dict(source), msg_type=msg_type, content=content, text=_words(msg_type, content))


def _post(by_locale: JsonObject, source: Source) -> ChatMessage:
    message = _message("post", by_locale, source)
    if not message.text.strip():
        raise Refusal(MISSING.format(field="content.post"))
    return message if wire_size(by_locale) <= MAX_CARD_BYTES else as_plain_text(message.text, source)


def _card(card: JsonObject, source: Source) -> ChatMessage:
    """The card itself if we can safely send it as ours, and otherwise its words."""
    if not card:
        raise Refusal(MISSING.format(field="card"))
    if card.get("type") == "template":  # Its buttons cannot be seen, so they could pass for ours.
        variables = as_object(json_at(card, "data", "template_variable"))
        lines = [f"{name}: {to_text(value)}" for name, value in variables.items()]
        return as_plain_text("\n".join(lines) or to_text(card), source)
    with suppress(Refusal):
        return _message("interactive", relayed_card(card), source)
    words = _words("interactive", card)
    return as_plain_text(to_text(card) if words == "[card]" or not words.strip() else words, source)
