"""Sending and replying."""

from datetime import timedelta

from sandbox import scopes, shapes
from sandbox.api.content import checked_content, entity_in
from sandbox.api.routes import Request, Routes
from sandbox.errors import ApiError, bad_field
from sandbox.state.chats import Chat
from sandbox.state.limits import SENDS_PER_CHAT
from sandbox.state.messages import Message
from sandbox.wire import Json, parse_object

UUID_WINDOW = timedelta(hours=1)
MAX_UUID_LENGTH = 50
TYPES_WITHOUT_REPLIES = ("system",)

routes = Routes("/open-apis/im/v1/")


@routes("send", "POST messages", scopes.SEND)
async def create(request: Request) -> Json:
    message = _already_sent(request) or _send(request, _receiving_chat(request))
    return shapes.item(message, request.tenant)


@routes("send", "POST messages/{message_id}/reply", scopes.SEND)
async def reply(request: Request) -> Json:
    message = _already_sent(request) or _reply(request)
    return shapes.item(message, request.tenant)


def _already_sent(request: Request) -> Message | None:
    tenant = request.tenant
    first = tenant.sent_by_uuid.get(request.uuid(MAX_UUID_LENGTH) or "")
    if first and first.entity and tenant.quirks.repeated_card_id_fails:
        entity_in(parse_object(request.string("content")) or {}, tenant)
    return first if first and tenant.clock.now() - first.created < UUID_WINDOW else None


def _receiving_chat(request: Request) -> Chat:
    tenant, receiver = request.tenant, request.string("receive_id")
    id_type = request.choice("receive_id_type", "chat_id", "open_id", "union_id", "user_id", "email")
    if id_type == "chat_id":
        if receiver not in tenant.chats:
            raise ApiError(230001, "invalid receive_id")
        request.require_membership(tenant.chats[receiver])
        return tenant.chats[receiver]
    member = tenant.directory.find(receiver)
    if member is None and id_type == "open_id" and receiver.startswith("ou_"):
        raise ApiError(99992361, "the open_id belongs to another app")
    if member is None or (member.ids(with_user_id=True) | {"email": member.email})[id_type] != receiver:
        raise ApiError(230001, "invalid receive_id")
    if member not in tenant.private_chats:
        raise ApiError(230013, "the receiver is outside the app's audience")
    return tenant.private_chats[member]


def _reply(request: Request) -> Message:
    target, in_thread = request.message(), request.body.get("reply_in_thread", False)
    if not isinstance(in_thread, bool):
        raise bad_field("reply_in_thread", "must be true or false")
    if target.recalled:
        raise ApiError(230011, "the message has been recalled")
    if target.hidden_from_bot:
        raise ApiError(230050, "the message is invisible to the operator")
    if target.self_destructs:
        raise ApiError(230111, "the message will self-destruct soon")
    if target.msg_type in TYPES_WITHOUT_REPLIES:
        raise ApiError(230054, "this type of message takes no reply")
    if in_thread and target.aggregated:
        raise ApiError(230072, "an aggregated message takes no reply in a topic")
    if in_thread and not target.chat.allows_threads:
        raise ApiError(230071, "this chat does not support replies in a topic")
    return _send(request, target.chat, target, in_thread)


def _send(request: Request, chat: Chat, reply_to: Message | None = None, in_thread: bool = False) -> Message:
    tenant, msg_type = request.tenant, request.string("msg_type")
    if chat.refuses_bot_with:
        raise ApiError(chat.refuses_bot_with, "the bot may not send to this chat")
    content = checked_content(request, msg_type, chat)
    if tenant.limits.wait(SENDS_PER_CHAT, chat.id):
        raise ApiError(230020, "too many messages to this chat")
    entity = entity_in(content, tenant) if msg_type == "interactive" else None
    message = tenant.post(
        chat, tenant.bot, msg_type, content, reply_to=reply_to, in_thread=in_thread, entity=entity
    )
    if uuid := request.uuid(MAX_UUID_LENGTH):
        tenant.sent_by_uuid[uuid] = message
    return message
