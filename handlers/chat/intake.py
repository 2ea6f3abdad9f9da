"""Handles a received message: posts it to a session's mailbox, runs it as a command, or records why not.

Posting signals `MAIL`, which wakes an attached agent's watch in `sessions.attached.watch`, or `HOSTED_MAIL`, which
makes `sessions.hosted.host.Host` start a turn.
"""

from collections.abc import Sequence
from dataclasses import replace

from core.address import Address
from core.config.settings import Settings
from core.experts import WATCH
from core.language import LocalizedText
from feishu.content import lacks_words
from feishu.events import Recall
from feishu.messages import Message
from handlers.access.checks import access_loss_of
from handlers.access.people import is_blocked, may_chat
from handlers.access.topics import may_ask_in
from handlers.base.commands import (
    Command,
    CommandContext,
    CommandRequest,
    parse_command,
    reply_with,
    text_without_mention,
)
from handlers.base.deferral import QueuePosition, WaitNotice, defer_on_failure, in_order
from handlers.base.feature import Effects
from handlers.base.identity import Identity
from handlers.base.rate_limits import refusal_if_rate_limited
from handlers.base.router import DROPPED, withdraw_recalled, withdraw_stopped
from handlers.base.services import Services
from handlers.chat.access_requests import (
    claim_or_refuse,
    record_guest,
    refuse_blocked,
    refuse_in_group,
    refuse_stranger,
)
from handlers.chat.admission import AdmissionFacts, admit
from handlers.chat.agent_input import mentioned_people, quote_for_agent, text_for_agent, with_reports
from handlers.chat.conversations import command_context_of, session_for
from handlers.chat.follow_ups import note_follow_up
from handlers.chat.guest_groups import check_senders_groups
from handlers.chat.kept_messages import KEPT_REFUSALS, forget_message, keep_message
from handlers.chat.message_context import MessageContext
from handlers.chat.no_agent_notice import notify_if_no_agent
from handlers.chat.permission_replies import answer_open_request
from handlers.chat.question_replies import answer_open_question
from handlers.chat.stale_requests import hold_if_late, refusal_if_late
from handlers.chat.topic_follow_ups import needs_mention
from handlers.chat.voice import VoiceInput
from sessions.hosted.agent_commands import is_command, typed_command
from sessions.hosted.offers import stored_offers
from sessions.mailbox.items import MessageItem
from storage.db.transaction import Transaction, bind
from storage.models import UNDER_WAY, Event, Mail, Outcome, Turn
from storage.reasons import Reason
from storage.repositories import alert_rows
from storage.repositories.inbox import Decision

REFUSALS = {
    Reason.NO_OWNER: claim_or_refuse,
    Reason.BLOCKED: refuse_blocked,
    Reason.STRANGER: refuse_stranger,
    Reason.GROUP_IS_OWNER_ONLY: refuse_in_group,
}
WAITING_FOR_FEISHU = LocalizedText(
    en="I cannot get all of this message from Feishu yet, so I have not started. I will keep trying, and later"
    " messages here wait for it for up to five minutes. Recall it if you no longer want it. {cause}",
    zh="我暂时无法从飞书读到这条消息的全部内容，所以还没有开始处理。我会继续重试，这里之后的消息最多等它五分钟。"
    "如果不再需要，请撤回它。{cause}",
)
WAITING_FOR_MEMBERS = LocalizedText(
    en="Your access comes from a group, and Feishu has not told me who is in it, so I have not started. I will keep"
    " trying. Recall your message if you no longer want it. {cause}",
    zh="你的授权来自所在的群，但我暂时无法向飞书确认群成员，所以还没有开始处理。我会继续重试；如果不再需要，请撤回消息。{cause}",
)


async def on_message(services: Services, event: Event) -> Decision | Effects:
    identity = services.identity
    message = Message.from_stored(event.payload).naming(services.feishu.app_id, identity.bot_open_id)
    await _check_guest_groups(services, event, message)
    where = await MessageContext.of(message)
    blocked = is_blocked(services.settings, where.person)
    is_addressed = where.private or message.mentions_id(identity.bot_open_id)
    unmentioned = None if is_addressed else await needs_mention(services, message)
    decline = admit(
        message,
        AdmissionFacts(
            identity.bot_open_id,
            identity.owner,
            await _may_ask(services.settings, where),
            blocked,
            unmentioned,
        ),
    )
    if decline and decline not in REFUSALS:
        return Decision(Outcome.IGNORED, decline, sender_id=message.sender_id)

    await where.look_up(services.clock, services.feishu)
    context = await command_context_of(services, where)
    if not (
        is_addressed or context.address.of_conversation().topic
    ):  # The group has become one conversation.
        return Decision(Outcome.IGNORED, Reason.NOT_MENTIONED, sender_id=message.sender_id)
    command = _command_in(services, message, context, is_admitted=decline is None)
    act: Effects
    voice = VoiceInput(services, message.sender_id)
    written_at = message.created_at or event.received_at
    if (command or not decline) and (
        too_many := refusal_if_rate_limited(services, event, message.sender_id, context.address, written_at)
    ):
        return too_many
    if command and (
        too_late := refusal_if_late(services.settings, services.clock, command[0].name, written_at)
    ):
        act = reply_with(
            services.messenger,
            CommandRequest(event, message, context, ""),
            too_late,
            reason=Reason.LATE_COMMAND,
        )
    elif command:
        act = await command[0].run(services, CommandRequest(event, message, context, command[1]))
    elif decline:
        act = bind(REFUSALS[decline], services, event, where)
    elif obstacle := context.obstacle:
        act = reply_with(
            services.messenger,
            CommandRequest(event, message, context, ""),
            obstacle.words,
            reason=obstacle.reason,
        )
    elif _says_stop(services.identity, services.commands, message) and await services.inbox.deferred_in(
        event.chat_id, context.address
    ):
        item = await _item(services, event, where, context, voice, quoted_id=None)
        act = bind(_pass_on_stop, services, event, context, item)
    else:
        async with in_order(services.clock, services.inbox, event, _position(where, context)):
            where.raise_if_worth_retrying(event)
            quoted_id = None if _knows_the_root(message, context) else message.parent_id
            item = await _item(services, event, where, context, voice, quoted_id=quoted_id)
        act = bind(_answer_or_accept, services, event, message, context, item)

    async def effects(tx: Transaction) -> Decision:
        await where.remember(tx)
        if where.private and not (decline or context.is_owner):
            await record_guest(tx, services, where)
        decision = await act(tx)
        if decision.outcome == Outcome.ACCEPTED:
            await voice.report(tx, services.messenger, context.address, event.id, has_card=context.is_hosted)
        if decision.reason in KEPT_REFUSALS and not _typed_command(identity, services.commands, message):
            await keep_message(tx, services.clock, event, message.sender_id, context.address)
        detail = command[0].name if command else decision.detail
        return replace(decision, detail=detail, sender_id=message.sender_id, address=context.address)

    return effects


async def on_recall(services: Services, event: Event) -> Effects:
    return bind(withdraw_message, services, Recall.from_event(event.payload).message_id)


async def withdraw_message(tx: Transaction, services: Services, message_id: str) -> Decision:
    event = await services.inbox.find(message_id)
    if event and await forget_message(tx, event) and event.outcome == Outcome.REFUSED:
        return Decision(Outcome.HANDLED, Reason.WITHDRAWN)
    if await services.sessions.mailbox.recall(tx, message_id) or await withdraw_recalled(
        tx, services, message_id
    ):
        return Decision(Outcome.HANDLED, Reason.WITHDRAWN)
    mail = await Mail.filter(handle=message_id, kind="message").first()
    turn = (
        await Turn.filter(batch_id=mail.batch_id).order_by("-id").first() if mail and mail.batch_id else None
    )
    if not (mail and turn):
        return Decision(Outcome.IGNORED, Reason.NOTHING_TO_WITHDRAW)
    await services.sessions.mailbox.recall_from_turn(tx, mail)
    if turn.state in UNDER_WAY:
        await services.hosting.turns.recall(tx, turn)
    return Decision(Outcome.HANDLED, Reason.WITHDRAWN)


async def _check_guest_groups(services: Services, event: Event, message: Message) -> None:
    sender, is_private = message.sender_id, message.chat_type == "p2p"
    if is_private and message.sender_type == "user" and sender != services.identity.owner:
        address = Address(chat=message.chat_id, private=True, reply_to=message.message_id)
        with defer_on_failure(
            QueuePosition(address.conversation, sender, address, WaitNotice(address, WAITING_FOR_MEMBERS))
        ):
            await check_senders_groups(services, event, sender)


async def _may_ask(settings: Settings, where: MessageContext) -> bool:
    sender = where.message.sender_id
    if where.private:
        return may_chat(settings, sender, where.person)
    return await may_ask_in(settings, where.group, where.address, sender)


def _typed_command(
    identity: Identity, commands: Sequence[Command], message: Message
) -> tuple[Command, str] | None:
    if message.msg_type not in ("text", "post"):
        return None
    return parse_command(text_without_mention(message, identity.bot_open_id), commands)


def _says_stop(identity: Identity, commands: Sequence[Command], message: Message) -> bool:
    found = _typed_command(identity, commands, message)
    return found is not None and found[0].name == "/stop"


def _command_in(
    services: Services, message: Message, context: CommandContext, *, is_admitted: bool
) -> tuple[Command, str] | None:
    found = _typed_command(services.identity, services.commands, message)
    usable = found and (is_admitted or found[0].for_strangers) and found[0].applies(services, context)
    return found if usable else None


def _position(where: MessageContext, context: CommandContext) -> QueuePosition:
    # Until a group's mode is known, any of its messages may be of the same conversation.
    order_key = context.address.chat if where.chat_failure else context.address.conversation
    return QueuePosition(
        order_key, context.sender, context.address, WaitNotice(context.address, WAITING_FOR_FEISHU)
    )


async def _item(
    services: Services,
    event: Event,
    where: MessageContext,
    context: CommandContext,
    voice: VoiceInput,
    *,
    quoted_id: str | None,
) -> MessageItem:
    message = await voice.with_transcript(where.message)
    return MessageItem(
        address=context.address,
        message_id=message.message_id,
        sender_id=message.sender_id,
        role="owner" if context.is_owner else "member",
        name=where.name,
        thread_id=message.thread_id,
        text=await text_for_agent(services, event, message),
        quoted=await quote_for_agent(services, event, quoted_id, voice) if quoted_id else None,
        quoted_id=quoted_id,
        mentions=mentioned_people(services.identity, message),
        heard=voice.heard,
        written_at=message.created_at or event.received_at,
        command=await _agents_command(services, message, context),
    )


async def _agents_command(services: Services, message: Message, context: CommandContext) -> str | None:
    if not context.is_hosted or message.msg_type not in ("text", "post"):
        return None
    ours = {command.name for command in services.commands}
    typed = typed_command(text_without_mention(message, services.identity.bot_open_id), ours)
    # While a turn runs its agent's list is current, and `/tmp is full` can steer or answer it as any message does.
    session = context.session
    if typed and session and await services.hosting.turns.under_way_in(session.id):
        offers = await stored_offers(session.id)
        return None if offers and not is_command(typed, offers.commands) else typed
    return typed


def _knows_the_root(message: Message, context: CommandContext) -> bool:
    """Whether the message's parent is the topic's root, and the session has seen that already.

    In a topic every reply names the root as its parent, but the session needs it quoted only once.
    """
    session = context.session
    if not (session and session.has_had_a_message and session.expert == context.expert):
        return False
    return message.thread_id is not None and message.parent_id == session.address.topic


async def _pass_on_stop(
    tx: Transaction, services: Services, event: Event, context: CommandContext, item: MessageItem
) -> Decision:
    """Posts `/stop` to an attached agent. Messages that were put off are withdrawn, so none delays or follows it."""
    only_of = None if context.is_owner else context.sender
    if count := await withdraw_stopped(tx, services, event, context.address, only_of=only_of):
        await services.messenger.send_text(
            tx, context.address, DROPPED.format(count=count), event_id=event.id
        )
    return await _accept(tx, services, event, context, item)


async def _answer_or_accept(
    tx: Transaction,
    services: Services,
    event: Event,
    message: Message,
    context: CommandContext,
    item: MessageItem,
) -> Decision:
    # Only a hosted session has turns that can wait for an answer.
    hosted = context.session if context.session and context.session.runtime != WATCH else None
    answered = await answer_open_request(tx, services, event, message, item, hosted)
    answered = answered or await answer_open_question(tx, services, event, message, item, hosted)
    return answered or await _accept(tx, services, event, context, item)


async def _accept(
    tx: Transaction, services: Services, event: Event, context: CommandContext, item: MessageItem
) -> Decision:
    # Reading a quote or a forward takes time, in which access may have ended.
    if loss := await access_loss_of(
        services.settings, services.identity, context.sender, context.address, context.expert
    ):
        return Decision(Outcome.REFUSED, loss.reason)
    session = await session_for(tx, services, context)
    if session.on_watch:
        # Whoever asks in the topic expects the answer there.
        await alert_rows.end_review(tx, item.address.topic)
    await services.sessions.mailbox.post(
        tx,
        session,
        event,
        item if item.command else await with_reports(tx, services.settings, session, item),
        awaits_words=lacks_words(item.text),
    )
    if await hold_if_late(tx, services, session, event, item):
        return Decision(Outcome.ACCEPTED, Reason.LATE_REQUEST)
    if not context.is_hosted:
        await notify_if_no_agent(tx, services.messenger, services.sessions, session, item.address, event.id)
    elif await services.hosting.turns.under_way_in(session.id):
        await note_follow_up(tx, services, session, event, item)
    return Decision(Outcome.ACCEPTED, Reason.QUEUED)
