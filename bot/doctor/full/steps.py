"""The probes that need the owner to click or write, and what the events then show of the transport."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.doctor.full.context import SelfTest, click_in, message_in, probe
from bot.doctor.full.message_probes import history_since_start, picture_element
from bot.doctor.full.results import NotTested, Why, one_of
from cards.admin.self_test import text_card
from cards.kit.components import Component, Form, Json, Link, Note, Submit
from cards.kit.inputs import Caption, Checkbox, Input, Select
from cards.kit.markdown import escape
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text, json_at, object_in
from feishu.comments import COMMENT_ADDED, Notification
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError, MissingScope
from feishu.events import CARD_ACTION, MESSAGE_RECEIVED, Click
from feishu.links import topic_link
from feishu.messages import Message
from handlers.base.capture import HELD_BUTTON, HELD_CLICK_SECONDS, OWNERS_COMMENTS, Arrival

SETTLE_SECONDS = 3
"""Time for Feishu to finish with a click, or to push an event that is on its way."""
RESEND_SECONDS = 30
BOT_MESSAGES = "im:message.group_msg.include_bot:read"
BOT_EVENTS = (BOT_MESSAGES, "im:message.group_bot_msg:readonly")

_PRESS = LocalizedText(en="Press me", zh="点我")
_PRESS_TWICE = LocalizedText(
    en="Press “Press me”, wait until “Noted” shows, and press it once more.",
    zh="请点击「点我」，等出现「已记录」后再点一次。",
)
_SUBMIT_BOTH = LocalizedText(
    en="Change nothing in the form. Press “First”, which may show an error, and then “Second”.",
    zh="不要改动表单。先点「第一个」（可能会提示错误），再点「第二个」。",
)
_FIRST, _SECOND = LocalizedText(en="First", zh="第一个"), LocalizedText(en="Second", zh="第二个")
_LEAVE_BLANK = LocalizedText(en="Leave this blank", zh="请留空")
_LEAVE_TICKED = LocalizedText(en="Leave this ticked", zh="请保持勾选")
_SEND_POST = LocalizedText(
    en="Send me a picture and a few words, together in one message.",
    zh="请给我发一条同时包含图片和文字的消息。",
)
_SEND_VOICE = LocalizedText(
    en="Send me a voice message of a few words, from your phone.", zh="请用手机给我发一条简短的语音。"
)
_TO_FORWARD = LocalizedText(en="This is the card for the next step.", zh="这是下一步要用到的卡片。")
_FORWARD_BOTH = LocalizedText(
    en="Select the file and the card just above, and forward them to this chat, combined into one message.",
    zh="请多选上面的文件和卡片，「合并转发」到这个会话。",
)
_FORWARD_CARD = LocalizedText(
    en="Forward this card, by itself, to this chat.", zh="请把这张卡片单独转发到这个会话。"
)
_MENTION = LocalizedText(
    en="In the test group, write a new message, not a reply, that mentions me and @all.",
    zh="请在测试群里发一条新消息（不要用回复），同时 @我 和 @所有人。",
)
_CUSTOM_BOT = LocalizedText(
    en="If the test group has a custom webhook bot, have it post {code} and press “Done”.",
    zh="如果测试群里有自定义机器人（Webhook），请让它发送 {code}，然后点「完成」。",
)
_OTHER_APP = LocalizedText(
    en="If the test group has another app's bot, have it post {code} and press “Done”.",
    zh="如果测试群里有其他应用的机器人，请让它发送 {code}，然后点「完成」。",
)
_DONE = LocalizedText(en="Done", zh="完成")
_COMMENT = LocalizedText(
    en="Create a blank document, do not share it, and mention me in a new comment there. I will write nothing in it.",
    zh="请新建一篇空白文档，不要分享，在里面新建一条评论并 @我。我不会往文档里写任何内容。",
)
_LOOK = LocalizedText(
    en="Last, say what you see. Leave blank what you cannot tell.",
    zh="最后，请告诉我你看到了什么，不确定的可以留空。",
)
_SEND = LocalizedText(en="Send", zh="提交")
_YES_OR_NO = {"yes": LocalizedText(en="Yes", zh="是"), "no": LocalizedText(en="No", zh="否")}
_OPEN_TOPIC = LocalizedText(en="Open the topic", zh="打开话题")
_CHARACTERS = "<at id=all></at> **b** & [c](d)"
_QUESTIONS = {
    "entities_show_as_characters": LocalizedText(
        en="Do the two lines above have the same characters?", zh="上面两行的字符完全一样吗？"
    ),
    "picture_shows": LocalizedText(en="Is there a blue picture above?", zh="上面有一张蓝色的图片吗？"),
    "topic_link_opens": LocalizedText(
        en="Does “Open the topic” open the samples in the test group?",
        zh="点「打开话题」能打开测试群里的示例话题吗？",
    ),
    "slash_menu_shows": LocalizedText(
        en="If you type / in this chat, are my commands listed?", zh="在这个会话里输入 /，会列出我的命令吗？"
    ),
    "samples_look_right": LocalizedText(
        en="Do the sample cards further up look right?", zh="前面的示例卡片都显示正常吗？"
    ),
}


@dataclass(frozen=True)
class _Raw:
    """A component in a form that the kit avoids, because its effect is in question."""

    json: Json

    def to_json(self) -> Json:
        return self.json


@probe("clicks_arrive", "second_press_has_own_id", "update_during_click", calls=4, asks=True)
async def press_twice(test: SelfTest) -> None:
    step, clock = await test.ask("press", _PRESS_TWICE, buttons={HELD_BUTTON: _PRESS}), test.exam.clock
    first = await step.click(HELD_BUTTON)
    test.saw("clicks_arrive", True)
    in_time = clock.after(HELD_CLICK_SECONDS * 0.75)
    mark = f"✓ {test.run}"
    try:
        await test.tenant.update(step.message, replace(step.card, body=[*step.card.body, Note(mark)]))
    except FeishuError as error:
        was_overtaken = False
        if error.code == 230099:
            test.saw("update_during_click", "refused")
        else:
            test.results.note_untested(["update_during_click"], Why.CALL_FAILED, error.code)
    else:
        was_overtaken = clock.now() <= in_time
    second = await step.click(HELD_BUTTON)
    test.saw("second_press_has_own_id", second.event_id != first.event_id)
    if was_overtaken:
        await clock.sleep(SETTLE_SECONDS)
        shown = await test.feishu.get_message(step.message.message_id, card_content="user_card_content")
        is_kept = any(mark in json.dumps(object_in(one.content), ensure_ascii=False) for one in shown)
        test.saw("update_during_click", "kept" if is_kept else "reverted")


@probe(
    "component_names",
    "submit_needs_value",
    "submit_drops_value",
    "blank_fields",
    "checker_as_string",
    "initial_option_is",
    calls=2,
    asks=True,
)
async def form(test: SelfTest) -> None:
    without_value, with_value = test.action("form", "first"), test.action("form", "second")
    bare = Submit(_FIRST, without_value).to_json()
    del bare["behaviors"]
    # Each option's text is the other's value, so the one that is chosen tells what `initial_option` names.
    select = Select(name="select_1", options={"A": "B", "B": "A"}).to_json() | {"initial_option": "A"}
    fields: list[Component] = [
        Input(name="blank_1", label=_LEAVE_BLANK),
        Checkbox(name="ticked_1", label=_LEAVE_TICKED, checked=True),
        _Raw(select),
        _Raw(bare),
    ]
    step = await test.ask("form", _SUBMIT_BOTH, [Form(fields, _SECOND, with_value)])
    arrival = await step.click("second")
    click = Click.from_event(arrival.event)
    values = click.form_value
    test.saw("component_names", click.name == with_value.to_button_name() and "ticked_1" in values)
    test.saw("submit_needs_value", all(click_in(one) != without_value for one in test.listener.arrivals))
    test.saw("submit_drops_value", not click.value)
    if not values.get("blank_1"):
        blank = "absent" if "blank_1" not in values else "null" if values["blank_1"] is None else "empty"
        test.saw("blank_fields", blank)
    if "ticked_1" in values:
        test.saw("checker_as_string", isinstance(values["ticked_1"], str))
    test.saw("initial_option_is", {"A": "value", "B": "text"}.get(as_text(values.get("select_1")), "other"))


async def _can_fetch(test: SelfTest, message: Message, key: str, kind: str) -> bool:
    folder = await asyncio.to_thread(TemporaryDirectory)
    try:
        await test.feishu.download(message.message_id, key, kind, Path(folder.name) / "download")
    except FeishuError as error:
        if is_temporary(error) or isinstance(error, MissingScope) or error.code is None:
            raise
        return False
    finally:
        await asyncio.to_thread(folder.cleanup)
    return True


def _first_value(node: object, key: str) -> str:
    if isinstance(node, dict):
        return as_text(node.get(key)) or _first_value(list(node.values()), key)
    return next(filter(None, (_first_value(child, key) for child in as_list(node))), "")


@probe("messages_arrive", "picture_can_be_fetched", calls=3, asks=True)
async def post(test: SelfTest) -> None:
    _, message = await (await test.ask("post", _SEND_POST)).message_of_type("post")
    test.saw("messages_arrive", True)
    if key := _first_value(object_in(message.content), "image_key"):
        test.saw("picture_can_be_fetched", await _can_fetch(test, message, key, "image"))


@probe("voice_has_transcript", calls=2, asks=True)
async def voice(test: SelfTest) -> None:
    _, message = await (await test.ask("voice", _SEND_VOICE)).message_of_type("audio")
    test.saw("voice_has_transcript", bool((object_in(message.content) or {}).get("speech_to_text")))


@probe(
    "bare_forward_placeholder",
    "forward_fails_with_user_card_content",
    "forwarded_resources",
    calls=10,
    asks=True,
)
async def forward(test: SelfTest) -> None:
    key = await test.feishu.upload_file("larkwatch.txt", b"larkwatch\n")
    await test.tenant.send(test.chat, "file", {"file_key": key})
    await test.tenant.send_card(test.chat, text_card(_TO_FORWARD))
    _, message = await (await test.ask("forward", _FORWARD_BOTH)).message_of_type("merge_forward")
    test.saw("bare_forward_placeholder", object_in(message.content) is None)
    items = await test.feishu.get_message(message.message_id)
    try:
        await test.feishu.get_message(message.message_id, card_content="user_card_content", retry=False)
    except FeishuError as error:
        if error.code is None:
            raise
        test.saw("forward_fails_with_user_card_content", True)
    else:
        test.saw("forward_fails_with_user_card_content", False)
    if key := _first_value([object_in(item.content) for item in items], "file_key"):
        test.saw("forwarded_resources", await _can_fetch(test, message, key, "file"))


@probe("user_dsl", calls=2, asks=True)
async def forward_card(test: SelfTest) -> None:
    _, message = await (await test.ask("card", _FORWARD_CARD)).message_of_type("interactive")
    test.saw("user_dsl", "user_dsl" in (object_in(message.content) or {}))


@probe(
    "at_all_has_mention",
    "topic_chat_type",
    "first_topic_event_lacks_thread_id",
    calls=2,
    asks=True,
    needs_group=True,
)
async def mention(test: SelfTest) -> None:
    group = test.require_group()

    def is_in_group(arrival: Arrival) -> bool:
        message = message_in(arrival)
        return message is not None and (message.chat_id, message.sender_id) == (group.id, test.owner)

    arrival = await (await test.ask("mention", _MENTION)).next(is_in_group)
    message = Message.from_event(arrival.event)
    if "@_all" in message.content:
        test.saw("at_all_has_mention", any(one.key == "@_all" for one in message.mentions))
    if not group.has_topics:
        test.results.note_untested(["topic_chat_type", "first_topic_event_lacks_thread_id"], Why.NEEDS_TOPICS)
        return
    test.saw(
        "topic_chat_type", one_of(json_at(arrival.event, "message", "chat_type"), "group", "topic_group")
    )
    if message.root_id in (None, message.message_id):
        test.saw("first_topic_event_lacks_thread_id", message.thread_id is None)


async def _post_of_a_bot(
    test: SelfTest, step: str, request: LocalizedText
) -> tuple[Arrival | None, Message | None]:
    """Has another bot post in the group. Returns that message's event, and the message as history has it."""
    code = f"{test.run}-{step}"

    def is_the_post(message: Message | None) -> bool:
        return message is not None and code in message.content and message.sender_id != test.owner

    await (await test.ask(step, request.format(code=code), buttons={"done": _DONE})).click("done")
    arrival = await test.listener.wait_for(
        lambda: next((one for one in test.listener.arrivals if is_the_post(message_in(one))), None),
        SETTLE_SECONDS,
    )
    if arrival:
        test.saw("bot_sender_type", one_of(json_at(arrival.event, "sender", "sender_type"), "bot", "app"))
    messages, _ = await history_since_start(test, test.require_group().id, newest_first=True)
    return arrival, next(filter(is_the_post, messages), None)


@probe("webhook_bot_events", "webhook_bot_has_id", calls=5, asks=True, needs_group=True)
async def custom_bot(test: SelfTest) -> None:
    arrival, listed = await _post_of_a_bot(test, "hook", _CUSTOM_BOT)
    if listed:
        test.saw("webhook_bot_has_id", bool(listed.sender_id))
    if not arrival:
        test.require_scope(*BOT_EVENTS)
    if arrival or listed:
        test.saw("webhook_bot_events", arrival is not None)


@probe(
    "other_apps_are_in_history",
    "history_needs_bot_scope",
    "bot_sender_type",
    calls=5,
    asks=True,
    needs_group=True,
)
async def other_app(test: SelfTest) -> None:
    _, listed = await _post_of_a_bot(test, "app", _OTHER_APP)
    if not test.has_scope(BOT_MESSAGES):
        test.saw("history_needs_bot_scope", listed is None)
    if listed or test.has_scope(BOT_MESSAGES):
        test.saw("other_apps_are_in_history", listed is not None and listed.sender_id.startswith("cli_"))
    test.require_scope(*BOT_EVENTS)


@probe(
    "mention_flag",
    "new_comment_lacks_reply_id",
    "mention_shares_document",
    calls=3,
    asks=True,
    needs_scope=("docs:document.comment:read",),
)
async def comment(test: SelfTest) -> None:
    def is_the_owners(arrival: Arrival) -> bool:
        notice = Notification.from_event(arrival.event) if arrival.type == COMMENT_ADDED else None
        return notice is not None and notice.author == test.owner

    await test.listener.listen_in(OWNERS_COMMENTS)
    event = (await (await test.ask("comment", _COMMENT)).next(is_the_owners)).event
    test.saw("mention_flag", _mention_flag(event))
    if notice := Notification.from_event(event):
        test.saw("new_comment_lacks_reply_id", notice.reply_id is None)
        try:
            await test.feishu.drive.comment(notice.document, notice.comment_id)
        except FeishuError as error:
            if error.code != 1069303:
                raise
            test.saw("mention_shares_document", False)
        else:
            test.saw("mention_shares_document", True)


def _mention_flag(event: JsonObject) -> str | list[str]:
    if "is_mentioned" in as_object(event.get("notice_meta")):
        return "notice_meta"
    if "is_mentioned" not in event:
        return "absent"
    # Only a comment that notifies the bot without a mention could tell these two apart.
    return ["event", "always"] if event["is_mentioned"] in (True, "true") else "never"


@probe(*_QUESTIONS, calls=2, asks=True)
async def look(test: SelfTest) -> None:
    shown: list[Component] = [
        _Raw({"tag": "div", "text": {"tag": "plain_text", "content": _CHARACTERS}}),
        _Raw({"tag": "markdown", "content": escape(_CHARACTERS)}),
    ]
    asked = ["entities_show_as_characters"]
    if test.picture_key:
        shown.append(_Raw(picture_element(test.picture_key)))
        asked.append("picture_shows")
    if test.group and test.group.thread_id:
        shown.append(
            Link(_OPEN_TOPIC, topic_link(test.exam.settings.domain, test.group.id, test.group.thread_id))
        )
        asked.append("topic_link_opens")
    elif not test.group:
        test.results.note_untested(["topic_link_opens"], Why.NO_GROUP)
    asked += ["slash_menu_shows"] * test.has_slash_commands + ["samples_look_right"]
    fields = [
        part
        for number, name in enumerate(asked)
        for part in (Caption(_QUESTIONS[name]), Select(name=f"question_{number}", options=_YES_OR_NO))
    ]
    step = await test.ask("look", _LOOK, [*shown, Form(fields, _SEND, test.action("look", "send"))])
    values = Click.from_event((await step.click("send")).event).form_value
    for number, name in enumerate(asked):
        if (answer := as_text(values.get(f"question_{number}"))) in _YES_OR_NO:
            test.saw(name, answer == "yes")
    test.results.note_untested(asked, Why.SKIPPED)


@probe("event_time_in_microseconds", "duplicate_events", calls=0)
async def events(test: SelfTest) -> None:
    if messages := [one for one in test.listener.arrivals if one.type == MESSAGE_RECEIVED]:
        test.saw("event_time_in_microseconds", len(messages[0].create_time) >= 16)
    held = {one.event_id for one in messages if one.was_held}
    pushes = Counter(
        message.message_id for one in messages if one.event_id not in held and (message := message_in(one))
    )
    if pushes:
        test.saw("duplicate_events", max(pushes.values()) > 1)


@probe("click_frame", "split_frames", "reverse_split_frames", "ping_interval", "pong_carries_config", calls=0)
async def long_connection(test: SelfTest) -> None:
    if test.transport != "websocket":
        raise NotTested(Why.OTHER_TRANSPORT)
    for arrival in test.listener.arrivals:
        wire = arrival.wire
        if arrival.type == CARD_ACTION:
            test.saw("click_frame", one_of(wire.get("type"), "event", "card"))
        if (seconds := as_int(wire.get("ping_interval"))) is not None:
            test.saw("ping_interval", seconds)
        if isinstance(configured := wire.get("pong_carries_config"), bool):
            test.saw("pong_carries_config", configured)
        test.results.seen.setdefault("split_frames", None)
        parts, last, last_size, size = (
            as_int(wire.get(key)) or 0 for key in ("sum", "seq", "last_size", "size")
        )
        if parts > 1:
            in_order = last == parts - 1
            test.saw("split_frames", (size - last_size) // (parts - 1) if in_order else last_size)
            test.saw("reverse_split_frames", not in_order)


@probe("signature_timestamp", "resign_retries", calls=0)
async def webhook(test: SelfTest) -> None:
    if test.transport != "webhook":
        raise NotTested(Why.OTHER_TRANSPORT)
    arrivals = test.listener.arrivals
    for stamp in filter(None, (as_text(one.wire.get("timestamp")) for one in arrivals)):
        unit = (
            "text" if not stamp.isdecimal() else {10: "seconds", 13: "milliseconds"}.get(len(stamp), "other")
        )
        test.saw("signature_timestamp", unit)
    if held := next((one for one in arrivals if one.was_held and one.type == MESSAGE_RECEIVED), None):
        again = await test.listener.wait_for(
            lambda: next(
                (one for one in arrivals if one.event_id == held.event_id and one is not held), None
            ),
            RESEND_SECONDS,
        )
        if again:
            test.saw("resign_retries", again.wire != held.wire)


PROBES = (
    press_twice,
    form,
    post,
    voice,
    forward,
    forward_card,
    mention,
    custom_bot,
    other_app,
    comment,
    look,
    events,
    long_connection,
    webhook,
)
