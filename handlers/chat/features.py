"""What this package adds to the bot. `bot.wiring` lists these features."""

from functools import partial

from cards.chat.access_requests import CheckAccess, DecideAccess, RequestAccess
from cards.chat.stale_requests import DecideStaleRequest
from feishu.events import BOT_ADDED, MEMBER_CHANGES, MESSAGE_RECALLED, MESSAGE_RECEIVED
from handlers.base.clicks import owner_or_admin_only
from handlers.base.feature import Feature
from handlers.base.reloads import at_start_and_reloads
from handlers.chat import (
    access_requests,
    follow_ups,
    group_greeting,
    guest_groups,
    help,
    intake,
    kept_messages,
    no_agent_notice,
    slash_commands,
    stale_requests,
)

MESSAGES = Feature(
    events={
        MESSAGE_RECEIVED: intake.on_message,
        MESSAGE_RECALLED: intake.on_recall,
        BOT_ADDED: group_greeting.on_bot_added,
    },
    clicks={
        RequestAccess: access_requests.on_access_asked,
        DecideAccess: access_requests.on_access_decided,
        CheckAccess: owner_or_admin_only(access_requests.on_access_checked),
    },
    commands=[help.HELP],
    workers=[partial(at_start_and_reloads, slash_commands.register_slash_commands)],
    on_update=no_agent_notice.on_update,
)

FOLLOW_UPS = Feature(on_update=follow_ups.on_update)

STALE_REQUESTS = Feature(clicks={DecideStaleRequest: stale_requests.on_answer})

KEPT_MESSAGES = Feature(on_update=kept_messages.on_update)

GUEST_GROUPS = Feature(
    events=dict.fromkeys(MEMBER_CHANGES, guest_groups.on_members_changed),
    workers=[guest_groups.list_regularly],
)
