"""A chat's settings and members."""

from sandbox import scopes
from sandbox.api.routes import Request, Routes
from sandbox.errors import ApiError
from sandbox.state.chats import Chat
from sandbox.wire import Json

routes = Routes("/open-apis/im/v1/")


@routes("list_chats", "GET chats", scopes.CHAT)
async def list_chats(request: Request) -> Json:
    tenant = request.tenant
    groups = [chat for chat in tenant.chats.values() if tenant.bot in chat.members and not chat.private]
    order = request.choice("sort_type", "ByCreateTimeAsc", "ByActiveTimeDesc", default="ByCreateTimeAsc")
    if order == "ByActiveTimeDesc":
        position = {message_id: index for index, message_id in enumerate(tenant.messages)}
        groups.sort(key=lambda chat: -position[chat.messages[-1].id] if chat.messages else 1)
    found, paging = request.page(groups, range(len(groups)), 100)
    items = [
        {
            "chat_id": chat.id,
            "name": chat.name,
            "external": False,
            "tenant_key": tenant.key,
            "chat_status": "dissolved" if chat.disbanded else "normal",
        }
        for chat in found
    ]
    return paging | {"items": items}


@routes("get_chat", "GET chats/{chat_id}", scopes.CHAT)
async def get_chat(request: Request) -> Json:
    tenant = request.tenant
    chat = _chat(request, as_outsider=tenant.quirks.outsiders_see_chat)
    people = [member for member in chat.members if not member.is_bot]
    outline = {
        "name": chat.name,
        "user_count": str(len(people)),
        "bot_count": str(len(chat.members) - len(people)),
    }
    if tenant.bot not in chat.members:
        return outline
    if chat.private:
        return {"chat_mode": "p2p", "external": False, "tenant_key": tenant.key}
    if chat.topics and tenant.quirks.topic_mode_field == "chat_mode":
        mode = {"chat_mode": "topic"}
    else:
        mode = {"chat_mode": "group", "group_message_type": "thread" if chat.topics else "chat"}
    owner = {"owner_id": people[0].open_id, "owner_id_type": "open_id"} if people else {}
    return {**outline, **mode, **owner, "chat_type": "private", "external": False, "tenant_key": tenant.key}


@routes("members", "GET chats/{chat_id}/members", scopes.MEMBERS)
async def members(request: Request) -> Json:
    people = [member for member in _chat(request).members if not member.is_bot]
    found, paging = request.page(people, range(len(people)), 100)
    items = [
        {
            "member_id_type": "open_id",
            "member_id": person.open_id,
            "name": person.name,
            "tenant_key": request.tenant.key,
        }
        for person in found
    ]
    return paging | {"items": items, "member_total": len(people)}


@routes("bots", "GET chats/{chat_id}/members/bots", scopes.MEMBERS)
async def bots(request: Request) -> Json:
    found = (member for member in _chat(request).members if member.is_bot)
    return {"items": [{"bot_id": bot.open_id, "bot_name": bot.name} for bot in found]}


def _chat(request: Request, *, as_outsider: bool = False) -> Chat:
    chat = request.tenant.chats.get(request.path["chat_id"])
    if chat is None:
        raise ApiError(232006, "invalid chat_id")
    if chat.disbanded:
        raise ApiError(232009, "the chat has been dissolved")
    if request.tenant.bot not in chat.members and not as_outsider:
        raise ApiError(232011, "the bot is not in the chat")
    return chat
