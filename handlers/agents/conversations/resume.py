"""`/sessions` and `/resume`, and the buttons of their card."""

import json
import re
from collections.abc import Awaitable, Callable

from cards.agents.conversations import (
    CANNOT_FORK,
    MAX_TITLE_CHARACTERS,
    UNTITLED,
    ResumeConversation,
    ResumeFromTerminal,
    ShowConversations,
    switched_card,
)
from cards.kit.components import toast
from cards.kit.text import clip, sentences
from core.errors import Refusal
from core.language import LocalizedText, quoted
from feishu.events import Click
from handlers.agents.conversations import earlier, terminal_list
from handlers.agents.conversations.listing import draw_conversations, terminal_views
from handlers.agents.conversations.places import is_owners_chat, place_of
from handlers.agents.conversations.terminal_list import TerminalList
from handlers.agents.session_commands import after_leaving, is_at_top_level, stop_conversation
from handlers.base.clicks import NOT_YOURS, not_a_responder, unknown_card
from handlers.base.commands import Command, CommandContext, CommandRequest, reply_with
from handlers.base.feature import ClickResult, Effects
from handlers.base.services import Services
from handlers.chat.conversations import begin_session, command_context_at, resume_session
from sessions.confinement.chosen_folders import short_path
from sessions.hosted.memory import store_memory
from sessions.runtimes.terminal import TerminalConversation, memory_from_terminal
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories import session_rows
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

Switch = Callable[[Transaction, CommandContext], Awaitable[LocalizedText]]
"""Changes the conversation's session, and says what it did. Raises `Refusal` before it changes anything."""

SESSION_NUMBER = re.compile(r"#?\s*([0-9]{1,17})")
AGENTS_ID = re.compile(r"(?:^|\s)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|ses_\w{20,40})$", re.ASCII)
"""A conversation's id as the known agents spell it, alone or at the end of their own command."""

ATTACHED = LocalizedText(
    en="The agent here is attached from outside, and keeps its own conversations: change them in its terminal.",
    zh="这里的 Agent 是从外部接入的，会话由它自己管理，请在它的终端里切换。",
)
IN_A_TOPIC = LocalizedText(
    en="Each topic here is a conversation of its own: reply in one to go on with it, or send this there.",
    zh="本群每个话题都是一段独立的会话：在话题里回复即可继续，也可以在话题里发送这个命令。",
)
NO_SUCH = LocalizedText(
    en="No conversation here matches {words}. /sessions lists those that you can resume.",
    zh="这里没有与{words}相符的会话。发送 /sessions 可查看能恢复的会话。",
)
GONE = LocalizedText(
    en="That conversation can no longer be resumed here. /sessions has a fresh list.",
    zh="这段会话已不能在这里恢复。发送 /sessions 可查看最新的列表。",
)
ALREADY_THERE = LocalizedText(en="That is the current conversation.", zh="这就是当前的会话。")
RESUMED = LocalizedText(en="Resumed “{title}” with {expert}.", zh="已恢复与 {expert} 的会话「{title}」。")
IN_FOLDER = LocalizedText(en="It works in {folder}.", zh="工作目录是 {folder}。")
FROM_TERMINAL = LocalizedText(
    en="Your next message continues “{title}” from the terminal, in {folder}.",
    zh="下一条消息会接着终端里的「{title}」继续，工作目录是 {folder}。",
)
IN_A_COPY = LocalizedText(
    en="It goes on in a copy, so the terminal's stays as it is.",
    zh="这里继续的是一份副本，终端里的会话不受影响。",
)
UNLISTED = LocalizedText(
    en="The agent does not list that id, so I will look for it in this folder.",
    zh="Agent 的列表里没有这个 ID，届时会在当前文件夹里查找。",
)


def _listing(
    run: Callable[[Services, CommandRequest], Awaitable[Effects]],
) -> Callable[[Services, CommandRequest], Awaitable[Effects]]:
    """Makes a command's `run` that first checks that there can be conversations to list, and that the sender may."""

    async def checked(services: Services, request: CommandRequest) -> Effects:
        context, messenger = request.context, services.messenger
        if block := await earlier.why_not_switch(services.settings, services.identity, context):
            return reply_with(messenger, request, block.words, reason=block.reason)
        if not (context.is_hosted or await earlier.earlier_sessions(services.sessions.directory, context)):
            return reply_with(messenger, request, ATTACHED)
        if is_at_top_level(request) and not context.session:
            return reply_with(messenger, request, IN_A_TOPIC)
        return await run(services, request)

    return checked


async def _show(services: Services, request: CommandRequest) -> Effects:
    context = request.context
    on = ShowConversations(
        card=new_delivery_id(),
        address=context.address.of_conversation(),
        person=context.sender,
        search=request.argument,
    )

    async def act(tx: Transaction) -> Decision:
        card = await draw_conversations(tx, services, context, on, refresh=True)
        await services.messenger.send_card(tx, context.address, card, uid=on.card, event_id=request.event.id)
        return Decision(Outcome.HANDLED, Reason.COMMAND)

    return act


async def _resume(services: Services, request: CommandRequest) -> Effects:
    try:
        switch = await _find(services, request) if request.argument else None
    except Refusal as refusal:
        return reply_with(services.messenger, request, refusal.phrase, reason=Reason.CANNOT_RESUME)
    if not switch:
        return await _show(services, request)

    async def act(tx: Transaction) -> Decision:
        # Asking the agent takes time, in which a click may have changed the session.
        context = await command_context_at(services, request.context.address, request.context.sender)
        try:
            said, reason = await switch(tx, context), Reason.COMMAND
        except Refusal as refusal:
            said, reason = refusal.phrase, Reason.CANNOT_RESUME
        return await reply_with(services.messenger, request, said, reason=reason)(tx)

    return act


async def _find(services: Services, request: CommandRequest) -> Switch | None:
    """What the argument names, or None if it matches several. Raises `Refusal` if it matches nothing."""
    context, directory, words = request.context, services.sessions.directory, request.argument
    no_such = Refusal(NO_SUCH.format(words=quoted(words)))
    agents_id = found[1] if is_owners_chat(context) and (found := AGENTS_ID.search(words)) else None
    number = int(found[1]) if (found := SESSION_NUMBER.fullmatch(words)) else None
    if agents_id:
        number = (await terminal_list.our_conversations(services.settings)).get(agents_id)
    if number is not None:
        session = await directory.get(number)
        if not (session and (session == context.session or earlier.is_earlier(context, session))):
            raise no_such
        return _to_session(services, request.event, session.id)
    sessions = await earlier.earlier_sessions(directory, context)
    views = await earlier.views_of(services.settings, services.home, context, sessions)
    if ours := [one.id for one, view in zip(sessions, views, strict=True) if earlier.matches(view, words)]:
        return _to_session(services, request.event, ours[0]) if len(ours) == 1 else None
    place = await place_of(services.settings, services.home, services.database, context)
    if not (is_owners_chat(context) and terminal_list.is_served(services.settings, place)):
        raise no_such
    if not place.is_here(services.settings):
        return None  # That node fills the card in.
    listed = await terminal_list.ask_the_agent(services, place)
    theirs = [view.terminal_id for view in terminal_views(services.settings, listed, agents_id or words)]
    if len(theirs) > 1:
        return None
    if conversation := next((one for one in listed.conversations if one.id in theirs), None):
        return _to_terminal(services, request.event, listed, conversation)
    if agents_id and place.folder and not listed.problem:  # Codex does not list what `codex exec` began.
        return _to_terminal(
            services, request.event, listed, TerminalConversation(id=agents_id, folder=place.folder)
        )
    raise Refusal(sentences(no_such.phrase, listed.problem))


def _to_session(services: Services, event: Event, session_id: int) -> Switch:
    async def switch(tx: Transaction, context: CommandContext) -> LocalizedText:
        session = await services.sessions.directory.get(session_id)
        if context.session and context.session.id == session_id:
            raise Refusal(ALREADY_THERE)
        if not (session and earlier.is_earlier(context, session)):
            raise Refusal(GONE)
        (view,) = await earlier.views_of(services.settings, services.home, context, [session])
        if view.obstacle:
            raise Refusal(view.obstacle)
        dropped = await stop_conversation(tx, services, event, context)
        await resume_session(tx, services, context, session)
        return sentences(
            RESUMED.format(title=clip(view.title, MAX_TITLE_CHARACTERS) or UNTITLED, expert=session.expert),
            IN_FOLDER.format(folder=view.folder) if view.folder else None,
            after_leaving(services.settings, context.session, dropped),
        )

    return switch


def _to_terminal(
    services: Services, event: Event, listed: TerminalList, conversation: TerminalConversation
) -> Switch:
    async def switch(tx: Transaction, context: CommandContext) -> LocalizedText:
        settings, place = services.settings, listed.place
        if not (is_owners_chat(context) and terminal_list.is_served(settings, place)):
            raise Refusal(GONE)
        if obstacle := listed.obstacles.get(conversation.folder):
            raise Refusal(obstacle)
        dropped = await stop_conversation(tx, services, event, context)
        profile = place.profile_in(settings, services.home, conversation.folder)
        session = await begin_session(tx, services, context, place.expert, chosen=True, profile=profile)
        await store_memory(tx, session.id, json.dumps(memory_from_terminal(conversation.id)))
        await session_rows.set_title(tx, session.id, title := conversation.title or conversation.id)
        return sentences(
            None if conversation in listed.conversations else UNLISTED,
            FROM_TERMINAL.format(
                title=clip(title, MAX_TITLE_CHARACTERS), folder=short_path(conversation.folder)
            ),
            IN_A_COPY if listed.can_fork else CANNOT_FORK,
            after_leaving(settings, context.session, dropped),
        )

    return switch


async def on_click(
    tx: Transaction,
    services: Services,
    event: Event,
    click: Click,
    action: ShowConversations | ResumeConversation | ResumeFromTerminal,
) -> ClickResult:
    on = action if isinstance(action, ShowConversations) else action.on
    if click.chat_id != on.address.chat:
        return unknown_card()
    if click.open_id != on.person:
        return not_a_responder(NOT_YOURS)
    context = await command_context_at(services, on.address, click.open_id)
    if block := await earlier.why_not_switch(services.settings, services.identity, context):
        return ClickResult(
            Decision(Outcome.REFUSED, block.reason, address=on.address), toast("error", block.words)
        )
    if isinstance(action, ShowConversations):
        card = await draw_conversations(tx, services, context, on)
        return ClickResult(
            Decision(Outcome.HANDLED, Reason.PAGE_TURNED, address=on.address), None, card, on.card
        )
    try:
        said = await (await _switch_for(services, event, action))(tx, context)
    except Refusal as refusal:
        decision = Decision(Outcome.REFUSED, Reason.CANNOT_RESUME, address=on.address)
        return ClickResult(decision, toast("warning", refusal.phrase))
    await terminal_list.stop_waiting(tx, on.card)
    decision = Decision(Outcome.HANDLED, Reason.CONVERSATION_RESUMED, address=on.address)
    return ClickResult(decision, None, switched_card(said), on.card)


async def _switch_for(
    services: Services, event: Event, action: ResumeConversation | ResumeFromTerminal
) -> Switch:
    if isinstance(action, ResumeConversation):
        return _to_session(services, event, action.session)
    listed = await terminal_list.stored_list()
    conversation = listed and next((one for one in listed.conversations if one.id == action.id), None)
    if not (listed and conversation):
        raise Refusal(GONE)
    return _to_terminal(services, event, listed, conversation)


SESSIONS = Command(
    "/sessions",
    LocalizedText(en="list earlier conversations", zh="列出之前的会话"),
    _listing(_show),
    argument=LocalizedText(en="words", zh="关键词"),
    takes_words=True,
    is_listed=lambda context: context.is_hosted,
)
RESUME = Command(
    "/resume",
    LocalizedText(en="go back to an earlier conversation", zh="恢复之前的会话"),
    _listing(_resume),
    argument=LocalizedText(en="number or words", zh="编号或关键词"),
    takes_words=True,
    is_listed=lambda context: context.is_hosted,
)
