"""The probes of messages, cards, chats and the app, which need nobody's help."""

import asyncio
import json
import secrets
import struct
import zlib

from bot.doctor.full.context import SelfTest, probe
from bot.doctor.full.results import NotTested, Why
from cards.admin.self_test import TITLE, text_card
from cards.agents.turn import TEXT_ELEMENT
from cards.delivery.messages import plain_post, text_parts
from cards.kit.components import Json, Markdown
from core.language import LocalizedText
from core.lenient_json import as_int, as_list, as_object, as_text, object_in
from feishu.cardkit import message_content
from feishu.client import IM, path_segment
from feishu.content import text_of
from feishu.error_codes import RATE_LIMITED
from feishu.errors import BadCard, ContentRefused, FeishuError
from feishu.messages import Message
from feishu.slash_commands import SlashCommands
from feishu.transport import Request

NO_ACTION = LocalizedText(
    en="Part of the self-test. There is nothing to do.", zh="这是自检的一部分，无需操作。"
)
MAX_HISTORY_PAGES = 3
MAX_TABLES_TRIED = 6
BURST = 8
"""Updates of one card at once, of which Feishu documents that it takes five."""
TOO_FAST = (230020, RATE_LIMITED)
CARD_REFUSED = 230099
NEW_CARD_PAUSES = (0, 0.5, 0.5, 1, 2, 4)


def card_of(*elements: Json) -> Json:
    card = text_card(NO_ACTION).to_json()
    card["body"]["elements"] += elements
    return card


def picture_element(key: str) -> Json:
    return {"tag": "markdown", "content": f"![larkwatch]({key})"}


def _blue_picture(width: int = 240, height: int = 60) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress((b"\0" + b"\x33\x70\xff" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


async def history_since_start(test: SelfTest, chat: str, *, newest_first: bool) -> tuple[list[Message], bool]:
    """The first messages that history gives of the test's own time, and whether an empty page came before them."""
    token = None
    for number in range(MAX_HISTORY_PAGES):
        page = await test.feishu.list_messages(
            chat, page_token=token, newest_first=newest_first, start=test.since
        )
        if page.messages or not (token := page.page_token):
            return page.messages, number > 0
    return [], True


@probe("repeated_uuid", "broken_mention_is_text", calls=5)
async def text(test: SelfTest) -> None:
    (part,) = text_parts(f'larkwatch <at user_id="{test.owner}"></at>')
    uuid = secrets.token_hex(16)
    first = await test.tenant.send(test.chat, part.msg_type, part.content, uuid=uuid)
    again = await test.tenant.send(test.chat, part.msg_type, part.content, uuid=uuid)
    test.saw("repeated_uuid", again.message_id == first.message_id)
    test.saw(
        "broken_mention_is_text",
        not any(one.mentions for one in await test.feishu.get_message(first.message_id)),
    )


@probe("post_locale_wrapper", "post_content_v2", calls=3)
async def post(test: SelfTest) -> None:
    sent = await test.tenant.send(
        test.chat, "post", plain_post(NO_ACTION.in_language(test.exam.settings.lang), [])
    )
    for message in await test.feishu.get_message(sent.message_id):
        content = object_in(message.content) or {}
        is_wrapped = "content" not in content
        test.saw("post_locale_wrapper", is_wrapped)
        inner = as_object(next(iter(content.values()), None)) if is_wrapped else content
        test.saw("post_content_v2", "content_v2" in inner)


@probe("leak_filter", calls=2)
async def leak_filter(test: SelfTest) -> None:
    try:
        await test.tenant.send(test.chat, "text", {"text": "larkwatch: 13800138000 nobody@example.com"})
    except ContentRefused:
        test.saw("leak_filter", True)
    else:
        test.saw("leak_filter", False)


@probe("card_can_be_fetched", calls=1)
async def fetch_card(test: SelfTest) -> None:
    fetched = await test.feishu.get_message(test.intro.message_id, card_content="user_card_content")
    test.saw(
        "card_can_be_fetched", any(title in text_of(one) for one in fetched for title in (TITLE.en, TITLE.zh))
    )


@probe(
    "card_can_be_updated",
    "reject_unknown_properties",
    "max_tables",
    "rate_limits",
    calls=4 + MAX_TABLES_TRIED + BURST,
)
async def card_updates(test: SelfTest) -> None:
    message = await test.tenant.send_card(test.chat, card_of())

    async def takes(*elements: Json) -> bool:
        try:
            await test.tenant.update(message, card_of(*elements))
        except BadCard:
            return False
        return True

    await test.tenant.update(message, card_of({"tag": "hr"}))
    test.saw("card_can_be_updated", True)
    test.saw("reject_unknown_properties", not await takes({"tag": "hr", "larkwatch_unknown": True}))
    table, tables = Markdown("| A |\n|---|\n| 1 |").to_json(), 0
    while tables < MAX_TABLES_TRIED and await takes(*[table] * (tables + 1)):
        tables += 1
    test.saw("max_tables", tables)

    async def is_limited() -> bool:
        path, body = f"{IM}/messages/{path_segment(message.message_id)}", {"content": json.dumps(card_of())}
        try:
            await test.tenant.call("PATCH", path, body=body)  # The client's own method would pace them.
        except FeishuError as error:
            if error.code not in TOO_FAST:
                raise
            return True
        return False

    outcomes = await asyncio.gather(*(is_limited() for _ in range(BURST)), return_exceptions=True)
    if failure := next((one for one in outcomes if isinstance(one, BaseException)), None):
        raise failure
    test.saw("rate_limits", any(outcomes))


@probe("streaming", "new_card_lag", "repeated_card_id_fails", calls=6 + len(NEW_CARD_PAUSES))
async def streaming(test: SelfTest) -> None:
    cardkit, uuid = test.feishu.cardkit, secrets.token_hex(16)
    card_id = await cardkit.create(card_of({"tag": "markdown", "content": "…", "element_id": TEXT_ELEMENT}))

    async def refusal() -> FeishuError | None:
        try:
            await test.tenant.send(test.chat, "interactive", message_content(card_id), uuid=uuid, retry=False)
        except FeishuError as error:
            if error.code != CARD_REFUSED:
                raise
            return error
        return None

    lag, refused = 0.0, None
    for pause in NEW_CARD_PAUSES:
        await test.exam.clock.sleep(pause)
        lag += pause
        if not (refused := await refusal()):
            break
    if refused:
        raise refused
    test.saw("new_card_lag", lag)
    test.saw("repeated_card_id_fails", await refusal() is not None)
    await cardkit.type_out(card_id, TEXT_ELEMENT, "… larkwatch", sequence=1)
    await cardkit.replace(card_id, card_of(), sequence=2)
    test.saw("streaming", True)


@probe("picture_is_accepted", calls=3)
async def picture(test: SelfTest) -> None:
    key = await test.feishu.upload_image(_blue_picture())
    await test.tenant.send_card(test.chat, card_of(picture_element(key)))
    test.picture_key = key
    test.saw("picture_is_accepted", True)


@probe("buzz", calls=1)
async def buzz(test: SelfTest) -> None:
    await test.feishu.buzz(test.intro.message_id, [test.owner])
    test.saw("buzz", True)


@probe("reactions", calls=1)
async def reaction(test: SelfTest) -> None:
    await test.feishu.add_reaction(test.intro.message_id, "OK")
    test.saw("reactions", True)


@probe("history_has_app_id", "empty_first_page", calls=MAX_HISTORY_PAGES)
async def history(test: SelfTest) -> None:
    messages, began_empty = await history_since_start(test, test.chat, newest_first=False)
    test.saw("empty_first_page", began_empty)
    test.saw("history_has_app_id", any(one.sender_id == test.feishu.app_id for one in messages))


@probe(
    "app_owner_field",
    "app_info_has_callbacks",
    "scope_list_names_kinds",
    "app_info_lists_pending_scopes",
    calls=2,
)
async def app(test: SelfTest) -> None:
    listed = await test.tenant.call("GET", "/open-apis/application/v6/scopes")
    if entries := list(map(as_object, as_list(listed.get("scopes")))):
        test.saw("scope_list_names_kinds", any("scope_type" in entry for entry in entries))
    query = {"lang": "en_us", "user_id_type": "open_id"}
    about = as_object(
        (await test.tenant.call("GET", "/open-apis/application/v6/applications/me", query)).get("app")
    )
    is_owned = as_int(as_object(about.get("owner")).get("type")) == 2
    test.saw("app_owner_field", "owner" if is_owned else "creator_id" if about.get("creator_id") else "other")
    test.saw("app_info_has_callbacks", "callback_info" in about)
    if pending := test.exam.pending_scopes:
        named = {as_text(as_object(one).get("scope")) for one in as_list(about.get("scopes"))}
        test.saw("app_info_lists_pending_scopes", bool(pending & named))


@probe("slash_commands_can_be_listed", calls=1)
async def slash_commands(test: SelfTest) -> None:
    test.has_slash_commands = bool(await SlashCommands(test.feishu.calls, test.exam.settings.lang).by_name())
    test.saw("slash_commands_can_be_listed", True)


_NOT_THERE = (
    "/open-apis/task/v2/tasks/larkwatch",
    "/open-apis/calendar/v4/calendars/larkwatch/events/larkwatch",
    "/open-apis/docx/v1/documents/larkwatch",
)
"""Things that do not exist, each of which takes a different scope to read."""


@probe("scope_violation_key", calls=len(_NOT_THERE))
async def missing_scope(test: SelfTest) -> None:
    for path in _NOT_THERE:
        _, body = await test.feishu.calls.read_with(
            Request("self_test GET", "GET", path), test.feishu.transport.exchange, retry=False
        )
        for entry in map(as_object, as_list(as_object(body.get("error")).get("permission_violations"))):
            test.saw(
                "scope_violation_key", next((key for key in ("subject", "scope") if key in entry), "other")
            )
            return


@probe("bots_can_be_listed", calls=1, needs_group=True)
async def bots(test: SelfTest) -> None:
    test.saw("bots_can_be_listed", bool(await test.feishu.chat_bots(test.require_group().id)))


@probe("thread_in_ordinary_group", calls=0, needs_group=True)
async def thread(test: SelfTest) -> None:
    group = test.require_group()
    if group.has_topics:
        raise NotTested(Why.NEEDS_ORDINARY_GROUP)
    if group.replies:
        test.saw("thread_in_ordinary_group", group.thread_id is not None)


@probe("topic_mode_field", "history_mixes_topic_replies", calls=1 + MAX_HISTORY_PAGES, needs_group=True)
async def topics(test: SelfTest) -> None:
    group = test.require_group()
    if not group.has_topics:
        raise NotTested(Why.NEEDS_TOPICS)
    chat = await test.tenant.call("GET", f"{IM}/chats/{path_segment(group.id)}")
    test.saw("topic_mode_field", "chat_mode" if chat.get("chat_mode") == "topic" else "group_message_type")
    messages, _ = await history_since_start(test, group.id, newest_first=False)
    if messages and group.replies:
        test.saw("history_mixes_topic_replies", any(one.message_id in group.replies for one in messages))


PROBES = (
    text,
    post,
    leak_filter,
    fetch_card,
    card_updates,
    streaming,
    picture,
    buzz,
    reaction,
    history,
    app,
    slash_commands,
    missing_scope,
    bots,
    thread,
    topics,
)
