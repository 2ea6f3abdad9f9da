"""`/watch`, `/collab` and `/expert`, and the click that confirms their changes."""

import os
from collections.abc import Awaitable, Callable

from cards.admin.group_confirmation import ConfirmationResult, GroupChange, confirmation_card
from cards.admin.menu_kit import DecideGroupChange
from cards.kit.components import toast
from cards.kit.text import sentences
from core.config.groups import Execution
from core.config.settings import Settings
from core.language import LocalizedText, joined
from core.validation import nearest
from feishu.events import Click
from handlers.access.admin_rights import OWNERS_SESSION, is_open_to_admins, why_owners_expert
from handlers.access.group_changes import (
    enrol,
    get_or_create_group,
    recording,
    set_collaboration,
    set_expert,
    unenrol,
)
from handlers.access.group_settings import (
    find_group,
    own_settings,
    resolve_expert,
    resolve_group_expert,
    watch_settings,
)
from handlers.access.topics import may_control, responders_of
from handlers.admin.menu import confirmations
from handlers.admin.menu.confirmations import (
    CONFIRMATION_LIFETIME,
    NO_WORKER,
    Confirmation,
    GroupCheck,
    check_group,
    execution_for,
    terms_digest,
    why_cannot_watch,
)
from handlers.admin.menu.group_requests import settle_request
from handlers.admin.menu.views import why_cannot_share, worker_view
from handlers.agents.session_commands import is_at_top_level, restart_session
from handlers.base.audit import ChangedBy
from handlers.base.clicks import ALREADY_ANSWERED, OWNER_OR_ADMIN_ONLY, owners_own, unknown_card
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.directory import find_chat, private_chat_with, remember_group_chat
from handlers.base.feature import ClickResult, Effects
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.chat.conversations import hand_over_top_level
from storage.db.transaction import Transaction, bind
from storage.models import Editor, Event, Group, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

ON_OR_OFF = LocalizedText(en="on|off", zh="on|off")
USAGE = LocalizedText(en="Send {name} on or {name} off.", zh="请发送 {name} on 或 {name} off。")
IN_THE_GROUP = LocalizedText(
    en="That is for a group: mention me with it there. /menu lists your groups.",
    zh="这个命令要在群里 @我 发送。发送 /menu 可查看各个群。",
)
ALREADY_WATCHED = LocalizedText(
    en="This group is already watched. /menu has its settings.",
    zh="本群已经开启值守，发送 /menu 可查看设置。",
)
NOT_WATCHED = LocalizedText(en="This group is not watched.", zh="本群没有开启值守。")
ALREADY_OPEN = LocalizedText(en="Collaboration is already on.", zh="协作模式已经是开启状态。")
CLOSED = LocalizedText(
    en="Collaboration is off: members can no longer start work by mention, and what they had started is stopped.",
    zh="协作模式已关闭，成员不能再 @我 发起工作，已发起的工作随之停止。",
)
ALREADY_CLOSED = LocalizedText(en="Collaboration is off already.", zh="协作模式已经是关闭状态。")
RESPONDERS_GO_ON = LocalizedText(
    en="Responders keep their say in the topics that the watch takes up.",
    zh="响应人在值守接手的话题里不受影响。",
)
NOT_READY = LocalizedText(
    en="The expert {expert} cannot work for others yet. {obstacle} Then send the command again.",
    zh="专家 {expert} 暂时还不能为其他人工作。{obstacle}处理后请重新发送命令。",
)
TOLD_IN_PRIVATE = LocalizedText(en="I have told you in private what to change.", zh="解决办法已私聊发给你。")
TOASTS: dict[ConfirmationResult, LocalizedText] = {
    "done": LocalizedText(en="Done.", zh="已生效。"),
    "cancelled": LocalizedText(en="Cancelled.", zh="已取消。"),
    "stale": LocalizedText(
        en="This card is out of date: send the command again.", zh="这张卡片已失效，请重新发送命令。"
    ),
}
REASONS: dict[GroupChange, Reason] = {
    "watch_on": Reason.WATCH_ENROLLED,
    "watch_off": Reason.WATCH_REMOVED,
    "collab_on": Reason.COLLABORATION_OPENED,
    "expert": Reason.GROUP_EXPERT_CHANGED,
}

CommandHandler = Callable[[Services, CommandRequest], Awaitable[Effects]]


def _on_off_command(
    name: str, purpose: LocalizedText, *, on: CommandHandler, off: CommandHandler, aliases: dict[str, str]
) -> Command:
    """Builds an on/off command for groups. It matches for any sender, so it never reaches an agent as text."""

    async def run(services: Services, request: CommandRequest) -> Effects:
        if not request.context.is_owner_or_admin:
            return reply_with(
                services.messenger, request, OWNER_OR_ADMIN_ONLY, reason=Reason.OWNER_ONLY_COMMAND
            )
        if request.context.address.private:
            return reply_with(services.messenger, request, IN_THE_GROUP)
        if turn := {"on": on, "off": off}.get(request.argument.casefold()):
            return await turn(services, request)
        return reply_with(services.messenger, request, USAGE.format(name=name))

    return Command(name, purpose, run, ON_OR_OFF, for_strangers=True, aliases=aliases, is_listed=_is_listed)


def _is_listed(context: CommandContext) -> bool:
    return context.is_owner_or_admin and not context.address.private


async def _watch_on(services: Services, request: CommandRequest) -> Effects:
    chat_id = request.message.chat_id
    group = await find_group(chat_id)
    if group and group.watched_since and watch_settings(services.settings, group).enabled:
        return reply_with(services.messenger, request, ALREADY_WATCHED)
    found = await check_group(services.clock, services.feishu, chat_id)

    async def act(tx: Transaction) -> Decision:
        if found.topic_mode is not None:
            await remember_group_chat(tx, chat_id, name=found.name, topic_mode=found.topic_mode)
        if obstacle := why_cannot_watch(services.settings, await find_group(chat_id), found):
            return await reply_with(services.messenger, request, obstacle, reason=Reason.CANNOT_WATCH)(tx)
        return await ask_to_confirm(tx, services, request, "watch_on", found)

    return act


async def _watch_off(services: Services, request: CommandRequest) -> Effects:
    group = await find_group(request.message.chat_id)
    if group and group.watched_since:
        return bind(ask_to_confirm, services, request, "watch_off")

    async def act(tx: Transaction) -> Decision:
        await confirmations.withdraw(
            tx, services.outbox, services.messenger, request.message.chat_id, "watch_on"
        )
        return await reply_with(services.messenger, request, NOT_WATCHED)(tx)

    return act


async def _collab_on(services: Services, request: CommandRequest) -> Effects:
    group = await find_group(request.message.chat_id)
    if group and group.collaboration:
        return reply_with(services.messenger, request, ALREADY_OPEN)
    if not worker_view(services.settings, own_settings(group).defaults):
        return reply_with(services.messenger, request, NO_WORKER)
    return bind(ask_to_confirm, services, request, "collab_on")


async def _collab_off(services: Services, request: CommandRequest) -> Effects:
    async def act(tx: Transaction) -> Decision:
        await confirmations.withdraw(
            tx, services.outbox, services.messenger, request.message.chat_id, "collab_on"
        )
        group = await find_group(request.message.chat_id)
        closed = CLOSED if group and group.collaboration else ALREADY_CLOSED
        if group:
            by = ChangedBy.in_chat(request.context.sender)
            async with recording(tx, services.settings, services.clock, by, group):
                await set_collaboration(tx, services.settings, services.sessions, group, is_open=False)
        exception = RESPONDERS_GO_ON if await responders_of(services.settings, group) else None
        return await reply_with(services.messenger, request, sentences(closed, exception))(tx)

    return act


async def ask_to_confirm(
    tx: Transaction,
    services: Services,
    request: CommandRequest,
    change: GroupChange,
    found: GroupCheck | None = None,
    *,
    expert: str | None = None,
) -> Decision:
    chat_id, found = request.message.chat_id, found or GroupCheck()
    if words := _why_not_theirs(services, request.context.sender, await find_group(chat_id), change, expert):
        return await reply_with(services.messenger, request, words, reason=Reason.OWNERS_OWN)(tx)
    if obstacle := _obstacle_to(tx, services.settings, await find_group(chat_id), change, expert):
        execution = execution_for(services.settings, await find_group(chat_id), change, expert)
        return await _refuse(
            tx, services.messenger, request, resolve_expert(services.settings, execution).expert, obstacle
        )
    await confirmations.ask(
        tx, services, request, await get_or_create_group(tx, chat_id, found.name), change, found, expert
    )
    return Decision(Outcome.HANDLED, Reason.CONFIRMATION_ASKED)


async def switch_expert(tx: Transaction, services: Services, group: Group, expert: str, *, by: str) -> None:
    async with recording(tx, services.settings, services.clock, ChangedBy.in_chat(by), group):
        await set_expert(tx, services.settings, services.sessions, group, expert)
    await hand_over_top_level(tx, services, group.id, resolve_group_expert(services.settings, group), by=by)


def _why_not_theirs(
    services: Services, open_id: str, group: Group | None, change: GroupChange, expert: str | None
) -> LocalizedText | None:
    shared = [] if change == "watch_off" else [execution_for(services.settings, group, change, expert)]
    return why_owners_expert(services.settings, services.identity, open_id, *shared)


def _obstacle_to(
    tx: Transaction, settings: Settings, group: Group | None, change: GroupChange, expert: str | None
) -> LocalizedText | None:
    if change == "watch_off":
        return None
    return why_cannot_share(tx, settings, execution_for(settings, group, change, expert))


async def _refuse(
    tx: Transaction, messenger: Messenger, request: CommandRequest, expert: str, obstacle: LocalizedText
) -> Decision:
    """Replies that the expert is not ready. A reason that holds a local path is sent in private, not to the group."""
    words = NOT_READY.format(expert=expert, obstacle=obstacle)
    if os.sep in obstacle.en:
        await messenger.send_text(
            tx, await private_chat_with(request.context.sender), words, event_id=request.event.id
        )
        words = NOT_READY.format(expert=expert, obstacle=TOLD_IN_PRIVATE)
    return await reply_with(messenger, request, words, reason=Reason.EXPERT_NOT_READY)(tx)


async def on_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideGroupChange
) -> ClickResult:
    if not (row := await Editor.get_or_none(id=action.confirmation)):
        return unknown_card()
    asked = Confirmation.model_validate(row.typed)
    if not row.is_open:
        said = TOASTS["stale"] if asked.view.ending == "stale" else ALREADY_ANSWERED
        decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
        return ClickResult(decision, toast("info", said), confirmation_card(asked.view), asked.card)
    ending: ConfirmationResult
    group = await get_or_create_group(tx, asked.chat_id)
    if action.agreed and (
        words := _why_not_theirs(services, click.open_id, group, asked.view.change, asked.expert)
    ):
        return owners_own(words)
    if not action.agreed:
        ending, decision = "cancelled", Decision(Outcome.HANDLED, Reason.CONFIRMATION_CANCELLED)
    elif services.clock.now() - row.created_at > CONFIRMATION_LIFETIME or not await _still_holds(
        tx, services.settings, group, asked
    ):
        ending, decision = "stale", Decision(Outcome.IGNORED, Reason.CARD_EXPIRED)
    else:
        await _apply_change(tx, services, group, asked, by=click.open_id)
        ending, decision = "done", Decision(Outcome.HANDLED, REASONS[asked.view.change])
    card = confirmation_card((await confirmations.end(tx, row, ending)).view)
    return ClickResult(
        decision, toast("success" if ending == "done" else "info", TOASTS[ending]), card, asked.card
    )


async def _still_holds(tx: Transaction, settings: Settings, group: Group, asked: Confirmation) -> bool:
    if terms_digest(settings, group, asked.view.change, asked.expert) != asked.terms:
        return False
    if _obstacle_to(tx, settings, group, asked.view.change, asked.expert):
        return False
    chat = await find_chat(group.id)
    found = GroupCheck(topic_mode=chat.topic_mode if chat else None)
    return asked.view.change != "watch_on" or not why_cannot_watch(settings, group, found)


async def _apply_change(
    tx: Transaction, services: Services, group: Group, asked: Confirmation, *, by: str
) -> None:
    if asked.expert:
        await switch_expert(tx, services, group, asked.expert, by=by)
        return
    async with recording(tx, services.settings, services.clock, ChangedBy.in_chat(by), group):
        if asked.view.change == "watch_on":
            await enrol(tx, services.settings, services.clock, group)
        elif asked.view.change == "watch_off":
            await unenrol(tx, services.settings, services.sessions, group)
        else:
            await set_collaboration(tx, services.settings, services.sessions, group, is_open=True)
            await settle_request(tx, services, group)


WATCH = _on_off_command(
    "/watch",
    LocalizedText(en="give each new topic an agent's first look", zh="让 Agent 自动处理本群的新话题"),
    on=_watch_on,
    off=_watch_off,
    aliases={"开启群值守": "on", "关闭群值守": "off"},
)
COLLAB = _on_off_command(
    "/collab",
    LocalizedText(en="let members start work by mention", zh="允许成员 @我 发起工作"),
    on=_collab_on,
    off=_collab_off,
    aliases={"开启协作模式": "on", "关闭协作模式": "off"},
)

EXPERTS = LocalizedText(en="Experts (switch with /expert NAME):", zh="可用的专家（用 /expert 名称 切换）：")
NO_SUCH_EXPERT = LocalizedText(
    en="There is no expert named {name}: the nearest is {nearest}.",
    zh="没有名为 {name} 的专家，最接近的是 {nearest}。",
)
ANSWERS_THE_GROUP = LocalizedText(
    en="New conversations in this group go to {expert}. Existing topics keep their experts.",
    zh="本群的新会话由 {expert} 处理，已有话题的专家不变。",
)
IS_SHARED = LocalizedText(
    en="Others reach this group's expert too, so it stays as it is until you confirm the change.",
    zh="本群的专家也为其他人工作，所以在你确认之前不会更换。",
)


def _choices(services: Services, context: CommandContext) -> tuple[str, ...]:
    return tuple(services.settings.experts) if context.is_owner_or_admin else context.guest_experts


async def _expert(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    experts = {name: services.settings.experts[name] for name in _choices(services, context)}
    if not request.argument:
        lines = [
            f"{'●' if name == context.expert else '○'} {name}: {expert.description or expert.model or expert.runtime}"
            for name, expert in experts.items()
            if not context.is_admin or name == context.expert or is_open_to_admins(services.settings, name)
        ]
        return reply_with(services.messenger, request, joined([EXPERTS, *lines]))
    name = next((name for name in experts if name.casefold() == request.argument.casefold()), None)
    if not name:
        unknown = NO_SUCH_EXPERT.format(name=request.argument, nearest=nearest(request.argument, experts))
        return reply_with(services.messenger, request, unknown)
    if context.is_owner_or_admin and (words := await _why_not_switch(services, request, name)):
        return reply_with(services.messenger, request, words, reason=Reason.OWNERS_OWN)

    async def act(tx: Transaction) -> Decision:
        if is_at_top_level(request):
            return await _switch_group(tx, services, request, name)
        return await reply_with(
            services.messenger, request, await restart_session(tx, services, request, name, chosen=True)
        )(tx)

    return act


async def _why_not_switch(services: Services, request: CommandRequest, name: str) -> LocalizedText | None:
    settings, identity, context = services.settings, services.identity, request.context
    replaced = context.session if context.is_hosted and not is_at_top_level(request) else None
    if replaced and not await may_control(settings, identity, replaced, context.sender):
        return OWNERS_SESSION
    return why_owners_expert(settings, identity, context.sender, Execution(expert=name))


async def _switch_group(tx: Transaction, services: Services, request: CommandRequest, name: str) -> Decision:
    context = request.context
    begun = await restart_session(tx, services, request, name, chosen=True) if context.address.topic else None
    group = await find_group(context.address.chat)
    current = worker_view(services.settings, own_settings(group).defaults)
    if not (current and current.expert == name) and _is_shared(services.settings, group):
        await reply_with(services.messenger, request, sentences(begun, IS_SHARED))(tx)
        return await ask_to_confirm(tx, services, request, "expert", expert=name)
    await confirmations.withdraw(tx, services.outbox, services.messenger, context.address.chat, "expert")
    await switch_expert(
        tx, services, await get_or_create_group(tx, context.address.chat), name, by=context.sender
    )
    return await reply_with(
        services.messenger, request, sentences(begun, ANSWERS_THE_GROUP.format(expert=name))
    )(tx)


def _is_shared(settings: Settings, group: Group | None) -> bool:
    """Whether members or alerts reach the group's expert."""
    if not group:
        return False
    return group.collaboration or bool(group.watched_since and not watch_settings(settings, group).custom)


EXPERT = Command(
    "/expert",
    LocalizedText(
        en="list the experts, or start a conversation with one", zh="列出专家，或换一位专家开始新会话"
    ),
    _expert,
    argument=LocalizedText(en="name", zh="名称"),
    applies=lambda services, context: len(_choices(services, context)) > 1,
)
