"""The checks on what the bot writes into a message."""

import re

from sandbox.api.routes import Request
from sandbox.cards.rules import MALFORMED, BadCard
from sandbox.cards.schema import LOCALES
from sandbox.cards.validation import MAX_BYTES, validate
from sandbox.errors import ApiError
from sandbox.state.chats import Chat
from sandbox.state.messages import CARD_LIFETIME, CardEntity
from sandbox.state.tenant import Tenant
from sandbox.wire import Json, dump, parse_object

MAX_TEXT_BYTES = 150 * 1024
KEY_OF_TYPE = {
    "text": "text",
    "image": "image_key",
    "share_chat": "chat_id",
    "share_user": "user_id",
} | dict.fromkeys(("file", "audio", "media", "sticker"), "file_key")
POST_NODES = {
    "text": ("text",),
    "md": ("text",),
    "code_block": ("text",),
    "a": ("text", "href"),
    "at": ("user_id",),
    "img": ("image_key",),
    "media": ("file_key",),
    "emotion": ("emoji_type",),
    "hr": (),
}
_PERSONAL_DATA = re.compile(r"(?<!\w)1[3-9]\d{9}(?!\w)|\w@[\w-]+\.[a-z]{2,}")


def bad_card(code: int, reason: str) -> ApiError:
    return ApiError(230099, f"the card was refused, ext=ErrCode: {code}; ErrMsg: {reason}; ")


def checked_content(request: Request, msg_type: str, chat: Chat) -> Json:
    tenant, content = request.tenant, parse_object(request.string("content"))
    if request.size > (MAX_BYTES if msg_type in ("post", "interactive") else MAX_TEXT_BYTES):
        raise ApiError(230025, f"the message is too long: {request.size} bytes")
    if content is None:
        if msg_type == "interactive":
            raise bad_card(MALFORMED, "the card is not a JSON object")
        raise ApiError(230001, "content is not a JSON object in a string")
    if msg_type == "interactive":
        _check_card(content, tenant, chat)
    elif msg_type == "post":
        _check_post(content, tenant)
    else:
        _check_simple(msg_type, content, tenant)
    _check_policy(content, tenant)
    return content


def entity_in(content: Json, tenant: Tenant) -> CardEntity | None:
    """The CardKit card that interactive content refers to, if it is a reference."""
    if content.get("type") != "card":
        return None
    data = content.get("data")
    entity = tenant.card_entities.get(str(data.get("card_id"))) if isinstance(data, dict) else None
    if entity is None or tenant.clock.now() - entity.created > CARD_LIFETIME:
        raise bad_card(11310, "cardid is invalid")
    if (tenant.clock.now() - entity.created).total_seconds() < tenant.quirks.new_card_lag:
        raise bad_card(11310, "cardid is invalid")
    if entity.message:
        raise bad_card(200780, "card binding biz count over limit")
    return entity


def _check_card(content: Json, tenant: Tenant, chat: Chat) -> None:
    entity = entity_in(content, tenant)
    try:
        validate(entity.card if entity else content, tenant, chat)
    except BadCard as bad:
        raise bad_card(bad.code, bad.reason) from bad


def _check_simple(msg_type: str, content: Json, tenant: Tenant) -> None:
    key = KEY_OF_TYPE.get(msg_type)
    if key is None:
        raise ApiError(230001, f"invalid msg_type {msg_type}")
    if not isinstance(content.get(key), str) or not content[key]:
        raise ApiError(230001, f"{msg_type} content needs {key}")
    _check_uploads(content, tenant)


def _check_uploads(fields: Json, tenant: Tenant) -> None:
    if "image_key" in fields and not tenant.holds("image", fields["image_key"]):
        raise ApiError(230001, "invalid image_key")
    if "file_key" in fields and not tenant.holds("file", fields["file_key"]):
        raise ApiError(230001, "invalid file_key")


def _check_post(content: Json, tenant: Tenant) -> None:
    if not content or not content.keys() <= set(LOCALES.split()):
        raise ApiError(230001, "a post needs a locale wrapper, such as en_us")
    for post in content.values():
        rows = post.get("content") if isinstance(post, dict) else None
        if not isinstance(rows, list) or not rows or not all(isinstance(row, list) for row in rows):
            raise ApiError(230001, "a post's content is a list of paragraphs, each a list of nodes")
        for row in rows:
            for node in row:
                _check_node(node, tenant, alone=len(row) == 1)


def _check_node(node: object, tenant: Tenant, *, alone: bool) -> None:
    if not isinstance(node, dict) or str(node.get("tag")) not in POST_NODES:
        raise ApiError(230001, f"invalid post node {node!r:.80}")
    for name in POST_NODES[node["tag"]]:
        if not isinstance(node.get(name), str):
            raise ApiError(230001, f"a {node['tag']} node needs {name}")
    if node["tag"] == "md" and not alone:
        raise ApiError(230001, "an md node needs a paragraph of its own")
    _check_uploads(node, tenant)


def _check_policy(content: Json, tenant: Tenant) -> None:
    if not tenant.banned_words and not tenant.quirks.leak_filter:
        return
    written = dump(content)
    if any(word in written for word in tenant.banned_words):
        raise ApiError(230022, "the message holds sensitive content")
    if tenant.quirks.leak_filter and _PERSONAL_DATA.search(written):
        raise ApiError(230028, "the message did not pass the data leak filter")
