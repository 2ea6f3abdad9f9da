"""Checks that a change to a group can be made, and stores it until the owner confirms."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from pydantic import BaseModel

from cards.admin.group_confirmation import (
    ConfirmationResult,
    ConfirmationView,
    GroupChange,
    confirmation_card,
)
from core.clock import Clock
from core.config.groups import Execution
from core.config.settings import Settings
from core.language import LocalizedText
from core.secret_store import digest_of
from feishu.client import FeishuClient
from feishu.errors import FeishuError, MissingScope
from handlers.access.group_changes import current_pause, set_mode
from handlers.access.group_settings import (
    conversation_mode,
    is_ordinary,
    own_settings,
    watch_execution,
    watch_settings,
    with_expert,
)
from handlers.admin.menu.views import expert_of, name_of, shared_worker_view, worker_view
from handlers.base.app_requirements import REQUIREMENTS
from handlers.base.commands import CommandRequest
from handlers.base.messenger import Messenger
from handlers.base.quota import ApiUsage
from handlers.base.services import Services
from handlers.chat.expert_reach import reach_digest
from handlers.group_watch.polling.reports import estimate_polling
from storage.db.transaction import Transaction
from storage.models import Editor, Group
from storage.repositories import editors
from storage.repositories.outbox import Outbox, new_delivery_id

log = logging.getLogger(__name__)

CHECK_TIMEOUT_SECONDS = 5
WATCH_REQUIREMENTS = ("groups", "group_reading")

MISSING_SCOPES = LocalizedText(
    en="I cannot watch this group: the app lacks {scopes}. Add that at {url}, publish a version, and try again.",
    zh="无法开启群值守：应用缺少权限 {scopes}。请到 {url} 开通并发布新版本，然后再试。",
)
NO_ANSWER = LocalizedText(
    en="Feishu did not tell me whether this is a topic group. Please try again. {problem}",
    zh="暂时无法向飞书确认本群是否为话题群，请稍后再试。{problem}",
)
CONTINUOUS = LocalizedText(
    en="This group is set to one continuous conversation, so I cannot watch it. Mention me with /menu,"
    " choose “One for each topic” in Chat settings, and try again.",
    zh="本群目前是「全群连续对话」，无法开启值守。"
    "请 @我 发送 /menu，在「对话设置」里改为「每个话题独立对话」，然后再试。",
)
NO_WORKER = LocalizedText(
    en="This group's expert or runtime is no longer in the settings. Mention me with /menu, and choose another.",
    zh="本群使用的专家或 Runtime 已不在配置中。请 @我 发送 /menu 重新选择。",
)


@dataclass(frozen=True)
class GroupCheck:
    """What Feishu says of the group and the app."""

    name: str = ""
    topic_mode: bool | None = None
    missing_scopes: tuple[str, ...] = ()
    """The scopes that are known to be missing. There may be more, since an app may not be allowed to list its own."""
    problem: str = ""
    has_instant_scope: bool | None = None
    """Whether other apps' messages can come as events. None if that is not known."""


def why_cannot_watch(settings: Settings, group: Group | None, found: GroupCheck) -> LocalizedText | None:
    if found.missing_scopes:
        url = f"{settings.open_url}/app/{settings.app_id}/auth"
        return MISSING_SCOPES.format(scopes=", ".join(found.missing_scopes), url=url)
    if found.topic_mode is None:
        return NO_ANSWER.format(problem=found.problem)
    if conversation_mode(settings, group) == "continuous":
        return CONTINUOUS
    return None if worker_view(settings, watch_execution(settings, group)) else NO_WORKER


async def check_group(clock: Clock, feishu: FeishuClient, chat_id: str) -> GroupCheck:
    """Asks Feishu about the group and the app's scopes. It uses no cache, since the owner may just have fixed them."""
    found, granted = await asyncio.gather(
        _ask_about_chat(clock, feishu, chat_id), _granted_scopes(clock, feishu)
    )
    if not granted:
        return found
    return replace(
        found,
        missing_scopes=_missing(granted, WATCH_REQUIREMENTS) or found.missing_scopes,
        has_instant_scope=not _missing(granted, ("instant_alerts",)),
    )


async def _ask_about_chat(clock: Clock, feishu: FeishuClient, chat_id: str) -> GroupCheck:
    try:
        async with clock.timeout(CHECK_TIMEOUT_SECONDS):
            chat = await feishu.get_chat(chat_id)
    except MissingScope as error:
        return GroupCheck(missing_scopes=error.scopes[:1], problem=str(error))
    except (FeishuError, TimeoutError) as error:
        return GroupCheck(problem=str(error))
    return GroupCheck(chat.name, chat.topic_mode)


async def _granted_scopes(clock: Clock, feishu: FeishuClient) -> Collection[str]:
    """Returns the app's scopes, or none if they cannot be read."""
    try:
        async with clock.timeout(CHECK_TIMEOUT_SECONDS):
            return (await feishu.app_info()).scopes
    except (FeishuError, TimeoutError) as error:
        log.info("Enrolling without knowing the app's scopes: %s", str(error) or "Feishu was too slow.")
        return ()


def _missing(granted: Collection[str], needs: Collection[str]) -> tuple[str, ...]:
    missing = (scope for one in REQUIREMENTS if one.key in needs for scope in one.missing_from(granted))
    return tuple(dict.fromkeys(missing))


CONFIRMATION_LIFETIME = timedelta(hours=1)
"""How long a confirmation card is valid. After that, what Feishu said of the group and the scopes may be outdated."""


class Confirmation(BaseModel, frozen=True):
    chat_id: str
    card: str
    terms: str
    expert: str | None = None
    """The new expert, if the change is a change of expert."""
    view: ConfirmationView


def terms_digest(settings: Settings, group: Group, change: GroupChange, expert: str | None = None) -> str:
    """A digest of what the owner agrees to. If it differs at the click, the card is out of date."""
    if change == "watch_off":
        return digest_of(repr(group.watched_since and group.watched_since.timestamp()))
    execution = execution_for(settings, group, change, expert)
    view = worker_view(settings, execution)
    reach = view and reach_digest(settings, view.expert, expert_of(settings, execution))
    senders = watch_settings(settings, group).sender_types if change == "watch_on" else None
    return digest_of(repr((view, reach, senders)))


def execution_for(
    settings: Settings, group: Group | None, change: GroupChange, expert: str | None = None
) -> Execution:
    if expert:
        return with_expert(settings, group, expert)
    return watch_execution(settings, group) if change == "watch_on" else own_settings(group).defaults


async def ask(
    tx: Transaction,
    services: Services,
    request: CommandRequest,
    group: Group,
    change: GroupChange,
    found: GroupCheck,
    expert: str | None,
) -> None:
    await withdraw(tx, services.outbox, services.messenger, group.id, change)
    if found.topic_mode is not None:
        await set_mode(tx, group, topic_mode=found.topic_mode)
    now = services.clock.now()
    row = await editors.add(tx, _subject(group.id, change), group.version, {}, now)
    view = await _view(
        tx, services.settings, services.clock, services.usage, group, change, row.id, found, expert
    )
    terms = terms_digest(services.settings, group, change, expert)
    confirmation = Confirmation(
        chat_id=group.id, card=new_delivery_id(), terms=terms, expert=expert, view=view
    )
    await editors.store(tx, row, confirmation.model_dump(mode="json"))
    card = confirmation_card(view)
    await services.messenger.send_card(
        tx, request.context.address, card, uid=confirmation.card, event_id=request.event.id
    )


async def withdraw(
    tx: Transaction, outbox: Outbox, messenger: Messenger, chat_id: str, change: GroupChange
) -> None:
    """Marks the open confirmation cards for this setting as stale, because a later command replaces them."""
    for row in await Editor.filter(subject=_subject(chat_id, change), is_open=True):
        ended = await end(tx, row, "stale")
        if sent := await outbox.find(ended.card):
            await messenger.update(tx, sent.address, sent.uid, confirmation_card(ended.view).to_json())


async def end(tx: Transaction, row: Editor, ending: ConfirmationResult) -> Confirmation:
    confirmation = Confirmation.model_validate(row.typed)
    ended = confirmation.model_copy(update={"view": confirmation.view.model_copy(update={"ending": ending})})
    await editors.store(tx, row, ended.model_dump(mode="json"), is_open=False)
    return ended


def _subject(chat_id: str, change: GroupChange) -> str:
    return f"{change.partition('_')[0]} of {chat_id}"


async def _view(
    tx: Transaction,
    settings: Settings,
    clock: Clock,
    usage: ApiUsage,
    group: Group,
    change: GroupChange,
    row_id: int,
    found: GroupCheck,
    expert: str | None,
) -> ConfirmationView:
    view = ConfirmationView(id=row_id, change=change, group=name_of(group))
    if change == "watch_off":
        return view
    worker = shared_worker_view(tx, settings, execution_for(settings, group, change, expert), in_public=True)
    if change != "watch_on":
        return view.model_copy(update={"worker": worker})
    details = {
        "worker": worker,
        "is_ordinary": is_ordinary(group),
        "senders": watch_settings(settings, group).sender_types,
        "outlook": (await estimate_polling(settings, clock, usage, group)).words(
            has_instant_scope=found.has_instant_scope
        ),
        "is_paused": (await current_pause()).is_on,
    }
    return view.model_copy(update=details)
