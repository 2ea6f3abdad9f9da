"""The Feishu APIs that we call. Each method returns a model or raises `FeishuError`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from core.clock import Clock
from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text
from feishu import files
from feishu.calls import ApiCalls, TenantTokens
from feishu.cardkit import CardKit
from feishu.drive import Drive
from feishu.error_codes import NO_TOPIC_POSSIBLE
from feishu.errors import FeishuError
from feishu.events import MalformedEvent
from feishu.files import Download as Download
from feishu.messages import Message
from feishu.oauth import OAuth
from feishu.transport import Request, Transport

IM = "/open-apis/im/v1"
UPLOAD_SECONDS = 120.0
MAX_PAGE_SIZE = 50

CardContent = Literal["user_card_content", "raw_card_content"]


@dataclass(frozen=True)
class BotInfo:
    open_id: str
    name: str
    enabled: bool


@dataclass(frozen=True)
class AppInfo:
    owner_open_id: str | None
    scopes: frozenset[str]
    user_scopes: frozenset[str] | None = None
    """The scopes that a person can authorise. None if Feishu does not say which kind each scope is."""
    version_id: str | None = None
    """The published version."""
    callbacks: frozenset[str] | None = None
    callback_transport: str | None = None


@dataclass(frozen=True)
class ScopeGrants:
    """The app's own scopes, by whether the organisation has granted them."""

    granted: frozenset[str]
    pending: frozenset[str]


@dataclass(frozen=True)
class ChatInfo:
    name: str
    topic_mode: bool
    is_our_group: bool = True
    """Whether it is a group that the bot is in. To an outsider, Feishu does not give a chat's mode."""


@dataclass(frozen=True)
class Page:
    messages: list[Message]
    page_token: str | None
    """The token of the next page, or None on the last page. An earlier page can be empty."""


class FeishuClient:
    """The REST client. Use it as an async context manager. Reads retry briefly; writes make one attempt."""

    def __init__(
        self,
        *,
        base_url: str,
        app_id: str,
        app_secret: str,
        clock: Clock,
        on_call: Callable[[str], None] | None = None,
        accounts_url: str | None = None,
    ) -> None:
        self.app_id = app_id
        self.transport = Transport(
            base_url=base_url, app_id=app_id, app_secret=app_secret, clock=clock, on_call=on_call
        )
        self._tokens = TenantTokens(self.transport, app_id=app_id, clock=clock)
        self.calls = ApiCalls(self.transport, self._tokens, clock)
        self.oauth = OAuth(self.transport, self.calls, accounts_url=accounts_url or base_url, app_id=app_id)
        self.drive = Drive(self.calls)
        self.cardkit = CardKit(self.calls, clock)

    async def __aenter__(self) -> Self:
        self.transport.open()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._tokens.close()
        await self.transport.close()

    async def check_credentials(self) -> None:
        """Raises `BadCredentials` unless we hold an access token or can get one."""
        await self._tokens.get()

    async def connection_endpoint(self) -> JsonObject:
        """Fetches the long connection's URL and client settings. The URL is a secret."""
        body = {"AppID": self.app_id, "AppSecret": self.transport.app_secret}
        request = Request("connection_endpoint", "POST", "/callback/ws/endpoint", body=body)
        return _data(await self.transport.fetch(request))

    async def bot_info(self) -> BotInfo:
        answer = await self.calls.read(Request("bot_info", "GET", "/open-apis/bot/v3/info"))
        bot = as_object(answer.get("bot"))
        return BotInfo(
            open_id=_required(bot, "open_id"),
            name=as_text(bot.get("app_name")),
            enabled=as_int(bot.get("activate_status")) == 2,
        )

    async def app_info(self) -> AppInfo:
        query = {"lang": "en_us", "user_id_type": "open_id"}
        request = Request("app_info", "GET", "/open-apis/application/v6/applications/me", query)
        app = as_object(_data(await self.calls.read(request)).get("app"))
        owner = as_object(app.get("owner"))
        member = owner.get("owner_id") if as_int(owner.get("type")) == 2 else None
        entries = [entry for entry in map(as_object, as_list(app.get("scopes"))) if entry.get("scope")]
        says_kinds = any(entry.get("token_types") for entry in entries)
        callback = as_object(app.get("callback_info"))
        return AppInfo(
            as_text(member or app.get("creator_id")) or None,
            _scopes_for("tenant", entries),
            _scopes_for("user", entries) if says_kinds else None,
            as_text(app.get("online_version_id")) or None,
            frozenset(map(as_text, as_list(callback.get("subscribed_callbacks")))) if callback else None,
            as_text(callback.get("callback_type")) or None,
        )

    async def scope_grants(self) -> ScopeGrants:
        """Needs no scope, and unlike `app_info` tells a granted scope from one that awaits approval."""
        answer = await self.calls.read(Request("scope_list", "GET", "/open-apis/application/v6/scopes"))
        entries = map(as_object, as_list(_data(answer).get("scopes")))
        own = [entry for entry in entries if entry.get("scope_type") != "user"]
        granted = frozenset(
            as_text(one.get("scope_name")) for one in own if as_int(one.get("grant_status")) == 1
        )
        return ScopeGrants(granted, frozenset(as_text(one.get("scope_name")) for one in own) - granted)

    async def subscribed_events(self, version_id: str) -> frozenset[str] | None:
        """The events of a version of the app. None if Feishu does not say."""
        app, version = path_segment(self.app_id), path_segment(version_id)
        path = f"/open-apis/application/v6/applications/{app}/app_versions/{version}"
        answer = await self.calls.read(Request("app_version", "GET", path, {"lang": "en_us"}))
        events = as_object(_data(answer).get("app_version")).get("event_infos")
        if events is None:
            return None
        return frozenset(as_text(as_object(one).get("event_type")) for one in as_list(events))

    async def send(
        self,
        receive_id: str,
        msg_type: str,
        content: str,
        *,
        uuid: str,
        pace_key: str | None = None,
        urgent: bool = False,
    ) -> Message:
        """Sends a message. Calls with one `pace_key` (by default the recipient) share a limit of five a second."""
        query = {"receive_id_type": _id_type(receive_id)}
        body = {"receive_id": receive_id, "msg_type": msg_type, "content": content, "uuid": uuid}
        request = Request("send", "POST", f"{IM}/messages", query, body)
        return _sent(await self.calls.write(request, target=pace_key or receive_id, urgent=urgent))

    async def reply(
        self,
        message_id: str,
        msg_type: str,
        content: str,
        *,
        uuid: str,
        in_thread: bool = False,
        pace_key: str | None = None,
        urgent: bool = False,
    ) -> Message:
        """Replies to a message. Pass the chat's id as `pace_key`, since Feishu counts replies per chat."""
        body: JsonObject = {"msg_type": msg_type, "content": content, "uuid": uuid}
        if in_thread:
            body["reply_in_thread"] = True
        request = Request("reply", "POST", f"{_message_path(message_id)}/reply", body=body)
        try:
            return _sent(await self.calls.write(request, target=pace_key or message_id, urgent=urgent))
        except FeishuError as error:
            if not in_thread or error.code not in NO_TOPIC_POSSIBLE:
                raise
        return await self.reply(message_id, msg_type, content, uuid=uuid, pace_key=pace_key, urgent=urgent)

    async def patch_card(
        self, message_id: str, content: str, *, urgent: bool = False, dispensable: bool = False
    ) -> None:
        request = Request("patch_card", "PATCH", _message_path(message_id), body={"content": content})
        await self.calls.write(request, target=f"card {message_id}", urgent=urgent, dispensable=dispensable)

    async def recall(self, message_id: str) -> None:
        await self.calls.write(Request("recall", "DELETE", _message_path(message_id)))

    async def buzz(self, message_id: str, open_ids: list[str]) -> None:
        """Marks a message of ours as urgent for up to 200 members of its chat."""
        path, query = f"{_message_path(message_id)}/urgent_app", {"user_id_type": "open_id"}
        await self.calls.write(Request("buzz", "PATCH", path, query, {"user_id_list": open_ids}))

    async def get_message(
        self, message_id: str, *, card_content: CardContent | None = None, retry: bool = True
    ) -> list[Message]:
        """Fetches a message. For a merged forward, the list also has every message inside it."""
        query = {"card_msg_content_type": card_content} if card_content else None
        request = Request("get_message", "GET", _message_path(message_id), query)
        return _messages(_data(await self.calls.read(request, retry=retry)))

    async def list_messages(
        self,
        container_id: str,
        *,
        container_type: str = "chat",
        page_size: int = 20,
        page_token: str | None = None,
        newest_first: bool = True,
        start: datetime | None = None,
        end: datetime | None = None,
        card_content: CardContent | None = None,
        retry: bool = True,
    ) -> Page:
        """Fetches one page of the history of a `chat` or a `thread`. `start` and `end` count in whole seconds."""
        query = {
            "container_id_type": container_type,
            "container_id": container_id,
            "sort_type": "ByCreateTimeDesc" if newest_first else "ByCreateTimeAsc",
            "page_size": str(min(max(page_size, 1), MAX_PAGE_SIZE)),
        }
        if page_token:
            query["page_token"] = page_token
        if card_content:
            query["card_msg_content_type"] = card_content
        bounds = {name: int(at.timestamp()) for name, at in (("start_time", start), ("end_time", end)) if at}
        if container_type == "chat":
            query |= {name: str(second) for name, second in bounds.items()}
        request = Request("list_messages", "GET", f"{IM}/messages", query)
        data = _data(await self.calls.read(request, retry=retry))
        messages = _messages(data)
        if container_type != "chat":  # Feishu cannot filter a topic's history by time
            messages = [message for message in messages if _within(message, **bounds)]
        return Page(messages, _next_page(data))

    async def download(self, message_id: str, key: str, kind: str, destination: Path) -> Download:
        """Save an attachment. Any `kind` but `image` is fetched as a file, as audio and video must be."""
        path = f"{_message_path(message_id)}/resources/{path_segment(key)}"
        request = Request("download", "GET", path, {"type": "image" if kind == "image" else "file"})
        save = partial(files.save, self.transport, destination=destination)
        return await self.calls.read_with(request, save)

    async def upload_image(self, data: bytes) -> str:
        form = partial(files.image_form, data)
        request = Request("upload_image", "POST", f"{IM}/images", form=form, seconds=UPLOAD_SECONDS)
        return _required(_data(await self.calls.write(request)), "image_key")

    async def upload_file(self, name: str, data: bytes) -> str:
        """Uploads a file, and returns the key to send in a `file` message."""
        form = partial(files.file_form, name, data)
        request = Request("upload_file", "POST", f"{IM}/files", form=form, seconds=UPLOAD_SECONDS)
        return _required(_data(await self.calls.write(request)), "file_key")

    async def get_chat(self, chat_id: str) -> ChatInfo:
        chat = _data(await self.calls.read(Request("get_chat", "GET", f"{IM}/chats/{path_segment(chat_id)}")))
        topic_mode = chat.get("chat_mode") == "topic" or chat.get("group_message_type") == "thread"
        return ChatInfo(as_text(chat.get("name")), topic_mode, chat.get("chat_mode") in ("group", "topic"))

    async def groups(self) -> dict[str, str]:
        """The names of the groups that the bot is in, by chat id, the most recently active first."""
        items = await self._all_items("list_chats", f"{IM}/chats", {"sort_type": "ByActiveTimeDesc"})
        live = (one for one in items if one.get("chat_status") not in ("dissolved", "dissolved_save"))
        return {chat_id: as_text(one.get("name")) for one in live if (chat_id := as_text(one.get("chat_id")))}

    async def chat_members(self, chat_id: str) -> dict[str, str]:
        """The names of a chat's members, by open id. Feishu leaves bots out."""
        path = f"{IM}/chats/{path_segment(chat_id)}/members"
        items = await self._all_items("chat_members", path, {"member_id_type": "open_id"})
        return {who: as_text(one.get("name")) for one in items if (who := as_text(one.get("member_id")))}

    async def _all_items(self, name: str, path: str, query: dict[str, str]) -> list[JsonObject]:
        query = query | {"page_size": "100"}
        items: list[JsonObject] = []
        while True:
            data = _data(await self.calls.read(Request(name, "GET", path, query)))
            items += map(as_object, as_list(data.get("items")))
            page_token = _next_page(data)
            if not page_token or page_token == query.get("page_token"):
                return items
            query = query | {"page_token": page_token}

    async def chat_bots(self, chat_id: str) -> dict[str, str]:
        """The names of a chat's bots, including ours, by open id."""
        request = Request("chat_bots", "GET", f"{IM}/chats/{path_segment(chat_id)}/members/bots")
        bots = map(as_object, as_list(_data(await self.calls.read(request)).get("items")))
        return {
            open_id: as_text(bot.get("bot_name")) for bot in bots if (open_id := as_text(bot.get("bot_id")))
        }

    async def add_reaction(self, message_id: str, emoji: str) -> str:
        """Returns the reaction's id."""
        body = {"reaction_type": {"emoji_type": emoji}}
        request = Request("add_reaction", "POST", f"{_message_path(message_id)}/reactions", body=body)
        return as_text(_data(await self.calls.write(request)).get("reaction_id"))

    async def remove_reaction(self, message_id: str, reaction_id: str) -> None:
        path = f"{_message_path(message_id)}/reactions/{path_segment(reaction_id)}"
        await self.calls.write(Request("remove_reaction", "DELETE", path))


def _scopes_for(kind: str, entries: list[JsonObject]) -> frozenset[str]:
    return frozenset(
        as_text(one["scope"]) for one in entries if kind in (as_list(one.get("token_types")) or [kind])
    )


def _id_type(receive_id: str) -> str:
    if "@" in receive_id:
        return "email"
    if id_type := {"oc_": "chat_id", "ou_": "open_id"}.get(receive_id[:3]):
        return id_type
    raise FeishuError(
        f"Cannot send to {receive_id[:80]!r}; give a chat (oc_…), a person (ou_…) or an e-mail."
    )


def path_segment(identifier: str) -> str:
    """Escapes an id for a URL path. Ids come from agents too, and must not redirect a call to another API."""
    if not identifier.strip("."):
        raise FeishuError(f"{identifier[:80]!r} is not a Feishu id.")
    return quote(identifier, safe="", errors="replace")


def _message_path(message_id: str) -> str:
    return f"{IM}/messages/{path_segment(message_id)}"


def _data(answer: JsonObject) -> JsonObject:
    return as_object(answer.get("data"))


def _required(fields: JsonObject, name: str) -> str:
    if value := as_text(fields.get(name)):
        return value
    raise FeishuError(f"Feishu reported success but gave no {name}.", retryable=True, maybe_applied=True)


def _sent(answer: JsonObject) -> Message:
    item = _data(answer)
    _required(item, "message_id")
    return Message.from_item(item)


def _messages(data: JsonObject) -> list[Message]:
    try:
        return [Message.from_item(as_object(item)) for item in as_list(data.get("items"))]
    except MalformedEvent:
        raise FeishuError("Feishu listed a message without an id.") from None


def _next_page(data: JsonObject) -> str | None:
    return as_text(data.get("page_token")) or None if data.get("has_more") else None


def _within(message: Message, start_time: int = 0, end_time: float = float("inf")) -> bool:
    return message.created_at is None or start_time <= int(message.created_at.timestamp()) <= end_time
