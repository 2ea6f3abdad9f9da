"""Switches for the points on which Feishu's docs, its SDKs and field reports disagree or say nothing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Quirks:
    # The long connection.
    click_frame: Literal["event", "card"] = "event"
    split_frames: int | None = None  # Bytes in each part; a cut may fall inside a character.
    reverse_split_frames: bool = False
    ping_interval: int = 120
    pong_carries_config: bool = True
    replay_on_connect: bool = False  # Unacknowledged events follow a new connection at once, however old.

    # The webhook.
    resign_retries: bool = True
    signature_timestamp: Literal["seconds", "milliseconds", "text"] = "seconds"

    # Events.
    duplicate_events: bool = False  # Each is pushed once more after its acknowledgement.
    event_time_in_microseconds: bool = False
    first_topic_event_lacks_thread_id: bool = False
    topic_chat_type: Literal["group", "topic_group"] = "group"
    bot_sender_type: Literal["bot", "app"] = "bot"
    at_all_has_mention: bool = False  # An entry in `mentions`, with empty ids.
    user_dsl: bool = False  # A card's event also holds the card as it was sent.
    bare_forward_placeholder: bool = False  # A merged forward's content is not JSON.
    post_content_v2: bool = False
    post_locale_wrapper: bool = False
    webhook_bot_events: bool = False
    voice_has_transcript: bool = False  # A voice message's content has `speech_to_text`, which no doc lists.

    # Clicks.
    submit_drops_value: bool = False
    submit_needs_value: bool = True  # A submit button with no callback value fails with 200340.
    blank_fields: Literal["absent", "null", "empty"] = "absent"
    checker_as_string: bool = False
    initial_option_is: Literal["value", "text"] = "value"
    update_during_click: Literal["refused", "reverted"] = "refused"

    # Card validation and streaming.
    reject_unknown_properties: bool = True
    max_tables: int = 3  # The docs allow 5; failure has been measured at 4.
    late_stream_updates_vanish: bool = False  # They succeed and never show, instead of failing.
    new_card_lag: float = 0  # Seconds for which a new CardKit card cannot be sent: 230099 with 11310.
    repeated_card_id_fails: bool = False  # Even under the same `uuid`: 230099 with 200780.

    # A person's authorisation and their own data.
    device_poll_status: Literal[400, 200] = 400  # Of a poll that is answered with `error`.
    bad_user_token_status: Literal[401, 400] = 401
    consent_accumulates: bool = True  # A new token also holds the scopes that were granted before.
    event_search_expands: bool = False  # Search gives a recurring event's instances, not the series.
    all_day_end_is_written_inclusive: bool = False  # It is read as the day after either way.
    deleted_event_is_readable: bool = True  # As `cancelled`, instead of failing with 193003.

    # Comments on documents.
    mention_flag: Literal["event", "notice_meta", "absent", "never", "always"] = "event"  # `is_mentioned`.
    new_comment_lacks_reply_id: bool = False
    own_comments_notify: bool = False
    mention_shares_document: bool = False  # Mentioning the bot lets it read and comment.
    missing_comment_fails: bool = False  # A batch query gives 1069307 instead of leaving the comment out.
    list_hides_solved_comments: bool = False  # Unless `is_solved` is given.
    comment_element_limit: int = 1000  # The docs allow 10,000 characters; the official CLI, 1,000.
    comment_text_reads: Literal["as_sent", "plain", "escaped"] = "as_sent"
    written_reply_lag: float = 0  # Seconds before a comment or reply made through the API can be read back.
    slides_and_bitable_take_replies: bool = False  # The docs list neither, nor bitable for reading.

    # Making an app by a scan, and reading its configuration.
    cli_page_honours_addons: bool = True
    app_info_lists_pending_scopes: bool = True  # Those that await an administrator's approval.
    scope_list_names_kinds: bool = True  # `scope_type` is in the SDK, and not in the docs.
    app_info_has_callbacks: bool = True  # Nor is `callback_info`.

    # The REST API.
    rate_limits: bool = True
    rate_limit_status: Literal[429, 400] = 429
    scope_violation_key: Literal["subject", "scope"] = "subject"
    app_owner_field: Literal["owner", "creator_id"] = "owner"
    topic_mode_field: Literal["chat_mode", "group_message_type"] = "chat_mode"
    outsiders_see_chat: bool = False  # A few fields of a group that the bot is not in, instead of 232011.
    history_mixes_topic_replies: bool = False
    history_needs_bot_scope: bool = False  # Other apps' messages need im:message.group_msg.include_bot:read.
    empty_first_page: bool = False
    webhook_bot_has_id: bool = False
    forward_fails_with_user_card_content: bool = False
    forwarded_resources: bool = True  # A forwarded child's file can be fetched with the outer message's id.
    leak_filter: bool = False  # Refuses messages that hold a mobile number or an e-mail address.
