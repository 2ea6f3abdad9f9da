"""Keeps the buttons of digests, reviews and incidents to the owner, admins and the group's responders."""

from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.group_settings import find_group
from handlers.access.topics import is_responder
from handlers.base.clicks import not_a_responder
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity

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
