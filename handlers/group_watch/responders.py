"""Keeps the buttons of digests, reviews and incidents to the owner, admins and the group's responders."""

from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.group_settings import find_group, watch_execution
from handlers.access.topics import is_responder
from handlers.base.clicks import not_a_responder
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from storage.models import Group

NOT_YOURS = LocalizedText(
    en="Only the owner, admins and this group's responders can do that.",
    zh="只有所有者、管理员和这个群的响应人可以操作。",
)


async def refusal_for(
    settings: Settings, identity: Identity, chat_id: str, click: Click
) -> ClickResult | None:
    if click.open_id in (identity.owner, *settings.admins) or await is_responder(
        settings, await find_group(chat_id), click.open_id
    ):
        return None
    return not_a_responder(NOT_YOURS)


async def why_not_start(
    settings: Settings, identity: Identity, group: Group, open_id: str
) -> LocalizedText | None:
    """Why someone whom `refusal_for` lets through may not set the watch's expert to work."""
    if await is_responder(settings, group, open_id):
        return None
    return why_owners_expert(settings, identity, open_id, watch_execution(settings, group))
