"""The scopes that the sandbox enforces."""

SEND = "im:message:send_as_bot"
READ = "im:message:readonly"
RESOURCES = "im:resource"
REACTIONS = "im:message.reactions:write_only"
BUZZ = "im:message.urgent"
OLD_BUZZ = "im:message.urgent:app_send"
CARDKIT = "cardkit:card:write"
APP_INFO = "application:application:self_manage"
APP_VERSIONS = "application:application.app_version:readonly"
SLASH_COMMANDS_READ = "application:app_slash_command:read"
SLASH_COMMANDS_WRITE = "application:app_slash_command:write"
CHAT = "im:chat:read"
MEMBERS = "im:chat.members:read"
BOT_MEMBERSHIP = "im:chat.members:bot_access"
USER_IDS = "contact:user.employee_id:readonly"

PRIVATE_MESSAGES = "im:message.p2p_msg:readonly"
MENTIONS_BY_PEOPLE = "im:message.group_at_msg:readonly"
MENTIONS_BY_ANYONE = "im:message.group_at_msg.include_bot:readonly"
GROUP_MESSAGES_BY_PEOPLE = "im:message.group_msg"
GROUP_MESSAGES_BY_ANYONE = "im:message.group_msg.include_bot:read"
GROUP_MESSAGES_BY_BOTS = "im:message.group_bot_msg:readonly"

COMMENTS_READ = "docs:document.comment:read"
COMMENTS_CREATE = "docs:document.comment:create"
COMMENTS_WRITE = "docs:document.comment:write_only"
DOCUMENTS_READ = "docx:document:readonly"
WIKI_NODES = "wiki:node:read"
DRIVE_METADATA = "drive:drive.metadata:readonly"

COMMENTS = frozenset({COMMENTS_READ, COMMENTS_CREATE, DOCUMENTS_READ, WIKI_NODES, DRIVE_METADATA})
EDITING = frozenset({COMMENTS_WRITE, "docx:document", "docx:document.block:convert"})
DEFAULT = frozenset(
    {SEND, READ, RESOURCES, REACTIONS, BUZZ, CARDKIT, APP_INFO, CHAT, MEMBERS, BOT_MEMBERSHIP}
    | {PRIVATE_MESSAGES, MENTIONS_BY_PEOPLE, GROUP_MESSAGES_BY_PEOPLE}
)
SLASH_COMMANDS = frozenset({SLASH_COMMANDS_READ, SLASH_COMMANDS_WRITE})
BASE_TEMPLATE = frozenset(
    {SEND, READ, RESOURCES, REACTIONS, CARDKIT, APP_INFO, CHAT, BOT_MEMBERSHIP, PRIVATE_MESSAGES}
    | {MENTIONS_BY_PEOPLE, MENTIONS_BY_ANYONE, "im:chat:create", "docx:document:write_only"}
    | COMMENTS
    | SLASH_COMMANDS
)
"""Part of what an app that is made by a scan is reported to get unasked."""


def delivering(*, private: bool, from_bot: bool, mentions_us: bool) -> set[str]:
    """The scopes of which any one makes such a message yield an event."""
    if private:
        return {PRIVATE_MESSAGES}
    scopes = {GROUP_MESSAGES_BY_ANYONE, GROUP_MESSAGES_BY_BOTS if from_bot else GROUP_MESSAGES_BY_PEOPLE}
    if mentions_us:
        scopes |= {MENTIONS_BY_ANYONE} if from_bot else {MENTIONS_BY_ANYONE, MENTIONS_BY_PEOPLE}
    return scopes
