"""The switch for document comments in `/menu`.

A click cannot wait for Feishu, so turning it on stores a `TURNING_ON` event. The router passes that to
`on_turning_on`, which checks the app's scopes first.
"""

from typing import Any

from cards.access.expert_access import ExpertAccess
from cards.comments import CommentSwitchView, ShowComments, SwitchComments, switch_card
from cards.kit.components import Card
from core.address import Address
from core.config.groups import Execution
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.errors import FeishuError, MissingScope
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.base.app_requirements import DOCUMENT_COMMENTS, READ_OWN_APP
from handlers.base.audit import ChangedBy
from handlers.base.clicks import owners_own
from handlers.base.deferral import (
    QueuePosition,
    defer_on_failure,
    fetch_with_timeout,
    should_retry_optional_fetch,
)
from handlers.base.feature import ClickResult, Effects
from handlers.base.overrides import save_overrides
from handlers.base.services import Services
from handlers.chat.expert_reach import reach_for_others
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent

TURNING_ON = "comments.turning_on"
ASKING_SECONDS = 10

LACKS = LocalizedText(
    en="The app lacks {scopes}. Grant that, publish a version, and try again.",
    zh="应用缺少权限 {scopes}。请开通并发布新版本，然后再试。",
)
NO_ANSWER = LocalizedText(
    en="Feishu did not tell me the app's scopes. Please try again. {error}",
    zh="暂时无法向飞书确认应用的权限，请稍后再试。{error}",
)
NO_EXPERT_READY = LocalizedText(
    en="Comments stay off until an expert can work there.", zh="还没有专家能处理评论，因此没有开启。"
)
UNCHECKED = LocalizedText(
    en="Without {scope} I cannot check the app's scopes. Make sure that it has {scopes}.",
    zh="应用没有 {scope}，无法检查权限。请确认已开通 {scopes}。",
)


async def on_show(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowComments
) -> ClickResult:
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=comments_card(tx, services.settings)
    )


def comments_card(tx: Transaction, settings: Settings) -> Card:
    return _card(tx, settings, state="on" if settings.document_comments else "off")


async def on_switch(
    tx: Transaction, services: Services, event: Event, click: Click, action: SwitchComments
) -> ClickResult:
    if not action.on:
        await save_overrides(tx, services, {"document_comments": False}, ChangedBy.in_chat(click.open_id))
        return ClickResult(
            Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED), card=_card(tx, services.settings, state="off")
        )
    settings = services.settings
    theirs = [Execution(expert=settings.comment_authors_expert)] if settings.comment_authors else []
    if words := why_owners_expert(settings, services.identity, click.open_id, *theirs):
        return owners_own(words)
    check = NewEvent(
        f"comments:{event.id}",
        TURNING_ON,
        "menu",
        click.chat_id,
        {"card": click.message_id, "by": click.open_id},
    )
    await services.inbox.add(tx, [check])
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.CHECKING_SCOPES), card=_card(tx, services.settings, state="checking")
    )


async def on_turning_on(services: Services, event: Event) -> Effects:
    with defer_on_failure(QueuePosition(TURNING_ON)):
        checked = await _check(services, event)

    async def effects(tx: Transaction) -> Decision:
        is_of_use = any(not reach.obstacle for reach in _reaches(tx, services.settings))
        outcome: dict[str, Any] = checked if is_of_use else {"state": "off", "problem": NO_EXPERT_READY}
        turns_on = outcome["state"] == "on"
        await save_overrides(
            tx, services, {"document_comments": turns_on}, ChangedBy("chat", event.payload.get("by"))
        )
        sent = await services.outbox.find(event.payload["card"])
        address, target = (
            (sent.address, sent.uid) if sent else (Address(chat=event.chat_id), event.payload["card"])
        )
        await services.messenger.update(
            tx, address, target, _card(tx, services.settings, **outcome).to_json(), event_id=event.id
        )
        if turns_on:
            return Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED)
        return Decision(Outcome.REFUSED, Reason.COMMENTS_NOT_READY, outcome["problem"].en)

    return effects


async def _check(services: Services, event: Event) -> dict[str, Any]:
    """Checks the app's scopes with Feishu, and returns the fields that the card is to show."""
    try:
        granted = (
            await fetch_with_timeout(services.clock, ASKING_SECONDS, services.feishu.app_info())
        ).scopes
    except MissingScope:
        needed = ", ".join(DOCUMENT_COMMENTS.missing_from(()))
        return {"state": "on", "problem": UNCHECKED.format(scope=READ_OWN_APP.name, scopes=needed)}
    except FeishuError as error:
        if should_retry_optional_fetch(event, error):
            raise
        return {"state": "off", "problem": NO_ANSWER.format(error=error)}
    if not (missing := DOCUMENT_COMMENTS.missing_from(granted)):
        return {"state": "on"}
    url = f"{services.settings.open_url}/app/{services.settings.app_id}/auth?q={','.join(missing)}"
    return {"state": "off", "problem": LACKS.format(scopes=", ".join(missing)), "grant_url": url}


def _reaches(tx: Transaction, settings: Settings) -> list[ExpertAccess]:
    """What the owner's expert can access, and the other authors' if different. In a comment both are confined."""
    theirs = settings.comment_authors_expert if settings.comment_authors else None
    names = dict.fromkeys(filter(None, [settings.owners_expert, theirs]))
    return [reach_for_others(tx, settings, name, settings.experts[name]) for name in names]


def _card(tx: Transaction, settings: Settings, **shown: Any) -> Card:
    (reach, *others) = _reaches(tx, settings)
    return switch_card(
        CommentSwitchView(
            expert=settings.owners_expert,
            reach=reach,
            their_reach=next(iter(others), None),
            other_authors=len(settings.comment_authors),
            their_expert=settings.comment_authors_expert or "",
            **shown,
        )
    )
