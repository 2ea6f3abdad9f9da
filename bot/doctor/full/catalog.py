"""The assumptions that the self-test tries, and the switches and assumptions that it cannot.

A switch has its name in `sandbox/quirks.py`. Those that are tried are named by their probes.
"""

from core.language import LocalizedText

ASSUMPTIONS = {
    "repeated_uuid": LocalizedText(
        en="A repeated uuid names the first message", zh="重复的 uuid 会返回第一条消息"
    ),
    "broken_mention_is_text": LocalizedText(
        en="A mention tag in someone's text notifies nobody", zh="文本里的 @ 标签不会通知任何人"
    ),
    "card_can_be_fetched": LocalizedText(en="A sent card can be read back", zh="发出的卡片可以读回"),
    "card_can_be_updated": LocalizedText(en="A sent card can be updated", zh="发出的卡片可以更新"),
    "streaming": LocalizedText(en="Text can be streamed into a card", zh="可以向卡片流式写入文字"),
    "picture_is_accepted": LocalizedText(
        en="A card's markdown takes an uploaded picture", zh="卡片的 Markdown 可以引用上传的图片"
    ),
    "buzz": LocalizedText(en="A message can be marked as urgent", zh="消息可以加急"),
    "reactions": LocalizedText(en="A message takes a reaction", zh="可以给消息添加表情回复"),
    "history_has_app_id": LocalizedText(
        en="In history, an app's message has its app id", zh="历史消息里，应用的消息带有 App ID"
    ),
    "slash_commands_can_be_listed": LocalizedText(
        en="The app's slash commands can be listed", zh="可以列出应用的斜杠命令"
    ),
    "device_flow_begins": LocalizedText(
        en="A person's authorisation can be requested", zh="可以发起用户授权"
    ),
    "bots_can_be_listed": LocalizedText(en="A group's bots can be listed", zh="可以列出群里的机器人"),
    "thread_in_ordinary_group": LocalizedText(
        en="A reply opens a thread in an ordinary group", zh="在普通群里可以用回复创建话题"
    ),
    "whole_comment_refuses_reply": LocalizedText(
        en="A whole-document comment refuses a reply with 1069302", zh="回复全文评论会得到错误码 1069302"
    ),
    "comment_needs_entities": LocalizedText(
        en="A comment's < and > must be sent as entities", zh="评论里的 < 和 > 必须转义"
    ),
    "comment_reads_back_soon": LocalizedText(
        en="A comment can be read back within ten seconds", zh="评论在十秒内可以读回"
    ),
    "clicks_arrive": LocalizedText(en="Clicks reach the server", zh="点击能到达服务"),
    "second_press_has_own_id": LocalizedText(
        en="A second press has its own event id", zh="再次点击会有新的事件 ID"
    ),
    "component_names": LocalizedText(
        en="A form's fields and buttons keep our names", zh="表单的字段和按钮保留我们起的名字"
    ),
    "messages_arrive": LocalizedText(en="Messages reach the server", zh="消息能到达服务"),
    "picture_can_be_fetched": LocalizedText(
        en="A picture in a message can be fetched", zh="可以下载消息里的图片"
    ),
    "other_apps_are_in_history": LocalizedText(
        en="History has another app's message, with its app id", zh="历史消息里有其他应用的消息及其 App ID"
    ),
    "entities_show_as_characters": LocalizedText(
        en="Entities in a card show as characters", zh="卡片里的转义字符能正常显示"
    ),
    "picture_shows": LocalizedText(en="A picture shows in a card", zh="卡片里能显示图片"),
    "topic_link_opens": LocalizedText(en="A link to a topic opens it", zh="话题链接能打开话题"),
    "slash_menu_shows": LocalizedText(en="Typing / lists the commands", zh="输入 / 会列出命令"),
    "samples_look_right": LocalizedText(en="The sample cards look right", zh="示例卡片显示正常"),
}

_NEW_APP = LocalizedText(en="It shows only while an app is being created.", zh="只有创建应用时才能看到。")

UNTESTABLE_ASSUMPTIONS = {
    "app_is_created_by_a_scan": _NEW_APP,
    "lark_setup_page": _NEW_APP,
}

UNTESTABLE_SWITCHES = {
    "replay_on_connect": LocalizedText(
        en="It would take dropping the server's connection while events are unacknowledged.",
        zh="需要在还有事件未确认时断开服务的连接。",
    ),
    "late_stream_updates_vanish": LocalizedText(
        en="Streaming times out after ten minutes, which is longer than the test.",
        zh="流式更新十分钟后才超时，比整个自检还长。",
    ),
    "rate_limit_status": LocalizedText(
        en="It would take exceeding a limit of the whole app, which would hold up real messages.",
        zh="需要触发整个应用的频率限制，会耽误真实的消息。",
    ),
    "outsiders_see_chat": LocalizedText(
        en="It would take reading a group that the bot was not added to.", zh="需要读取机器人不在其中的群。"
    ),
    "consent_accumulates": LocalizedText(
        en="It would take changing what the owner has authorised.", zh="需要改动所有者已有的授权。"
    ),
    "slides_and_bitable_take_replies": LocalizedText(
        en="It would take replying to a person's comment in a file that the test did not create.",
        zh="需要在不是自检创建的文件里回复别人的评论。",
    ),
    "cli_page_honours_addons": _NEW_APP,
}
