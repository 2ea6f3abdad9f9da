"""Handles a comment's event: posts the request to the mailbox of its thread's session, or records why not."""

from dataclasses import dataclass, replace

from cards.kit.components import OPEN_ID
from core.address import Address
from core.experts import WATCH
from core.language import LocalizedText
from core.untrusted_text import escape, inline
from feishu.comments import Comment, Notification, Reply
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError, TargetGone
from handlers.access.checks import access_loss_of
from handlers.access.people import expert_for_comment
from handlers.access.topics import NOT_IN_CONTROL
from handlers.base.commands import parse_command
from handlers.base.deferral import Deferred, QueuePosition, WaitNotice, in_order
from handlers.base.directory import find_person, private_chat_with
from handlers.base.feature import Effects
from handlers.base.identity import Identity
from handlers.base.notices import notify_owner
from handlers.base.rate_limits import refusal_if_rate_limited
from handlers.base.router import DROPPED, withdraw_stopped
from handlers.base.services import Services
from handlers.chat.agent_input import with_reports
from handlers.chat.no_agent_notice import notify_if_no_agent
from handlers.chat.stale_requests import hold_if_late, hold_stale_inherited, refusal_if_late
from handlers.comments import documents
from handlers.comments.content import CommentText
from handlers.comments.context import context_of, with_images
from handlers.comments.reactions import add_working_reaction, clear_reactions
from handlers.comments.reader import document_of, our_mentions, read_document, read_request
from sessions.directory import SessionSpec, still_serves
from sessions.mailbox.items import MessageItem
from storage.db.transaction import Transaction, bind
from storage.models import Event, Outcome, Person, Session
from storage.reasons import Reason
from storage.repositories.inbox import Decision

IS_OFF = LocalizedText(
    en="You mentioned me in a comment, and I did nothing", zh="你在评论里 @了我，但我没有处理"
)
TURN_IT_ON = LocalizedText(
    en="Document comments are off. Turn them on in /menu, under Assistant settings, and mention me again.",
    zh="文档评论还没有开启。请在 /menu 的「助手设置」里开启，然后再 @我一次。",
)
NOT_FOR_YOU = LocalizedText(
    en="Sorry, in comments I work only for my owner and those they name.",
    zh="抱歉，在评论里我只为所有者和其指定的人服务。",
)
OTHER_EXPERT = LocalizedText(
    en="Sorry, this thread's expert is not open to you. Mention me in a new comment instead.",
    zh="抱歉，这条评论的专家没有对你开放。请在新的评论里 @我。",
)
NO_COMMENT = LocalizedText(
    en="I could not read your comment, so I have not started. {error}",
    zh="我读不到你的评论，所以没有开始处理。{error}",
)
NO_COMMENTS_THERE = LocalizedText(
    en="Feishu does not let me read comments in this kind of document, so I have not started. Ask me here instead.",
    zh="飞书不允许我读取这类文档的评论，所以没有开始处理。请直接在这里告诉我要做什么。",
)
NO_DOCUMENT = LocalizedText(
    en="I could not read this document, so I have not started. {error}",
    zh="我读不到这篇文档，所以没有开始处理。{error}",
)
NO_REQUEST = LocalizedText(
    en="I found no request in that, so I have not started. Mention me again, and say in words what you want.",
    zh="我没有看到具体的要求，所以没有开始处理。请再 @我一次，并用文字说明要做什么。",
)
WAITING_FOR_FEISHU = LocalizedText(
    en="I cannot get your comment or its document from Feishu yet, so I have not started. I will keep trying, and"
    " answer in the comment if it mentions me. {cause}\n{link}",
    zh="我暂时无法从飞书读到你的评论或它所在的文档，所以还没有开始处理。我会继续重试；"
    "如果评论 @了我，就在那里回复。{cause}\n{link}",
)
NOTHING_RUNS = LocalizedText(
    en="Nothing that I can stop is running here now.", zh="这里现在没有我能停止的任务。"
)


@dataclass
class _CommentRequest:
    """A comment that may be for us. Its address becomes more exact as more is read."""

    services: Services
    event: Event
    author: str
    address: Address

    def decided(self, decision: Decision) -> Decision:
        return replace(decision, sender_id=self.author, address=self.address)

    async def position(self) -> QueuePosition:
        """The event's queue position. Its wait notice is private, since an unreadable thread takes no reply either."""
        source = await documents.document_link(self.services.settings, documents.document_at(self.address))
        notice = WaitNotice(await private_chat_with(self.author), WAITING_FOR_FEISHU, source.url)
        return QueuePosition(f"comment {self.address.topic}", self.author, self.address, notice)

    def answer(self, words: LocalizedText, decision: Decision) -> Effects:
        async def effects(tx: Transaction) -> Decision:
            await self.services.messenger.send_text(tx, self.address, words, event_id=self.event.id)
            return self.decided(decision)

        return effects


async def on_comment(services: Services, event: Event) -> Decision | Effects:
    identity = services.identity
    if not (notification := Notification.from_event(event.payload)):
        return Decision(Outcome.IGNORED, Reason.COMMENT_UNNAMED)
    author = notification.author
    if author == identity.bot_open_id:
        return Decision(Outcome.IGNORED, Reason.OWN_COMMENT, sender_id=author)
    if notification.recipient != identity.bot_open_id:
        return Decision(Outcome.IGNORED, Reason.COMMENT_FOR_ANOTHER, sender_id=author)
    if not services.settings.document_comments:
        return bind(_is_off, services, notification)
    if not identity.owner:
        return Decision(Outcome.REFUSED, Reason.NO_OWNER, sender_id=author)

    asking = _CommentRequest(services, event, author, _address(notification))
    expert = expert_for_comment(services.settings, author, owner=identity.owner)
    try:
        notification = replace(
            notification, document=await document_of(services.clock, services.feishu, notification)
        )
        asking.address = _address(notification).model_copy(update={"reply_to": event.key})
        comment, reply = await read_request(services.clock, services.feishu, notification)
    except FeishuError as error:
        if is_temporary(error):
            # Whoever may not ask is not told, and keeps nobody else waiting.
            position = await asking.position() if expert else QueuePosition(event.key, author)
            raise Deferred(position, error) from error
        unreadable = Decision(Outcome.REFUSED, Reason.COMMENT_UNREADABLE, str(error))
        # A reply that was deleted at once, and seems not to have been for us, needs no apology.
        if not expert or (isinstance(error, TargetGone) and not notification.says_mentioned):
            return asking.decided(unreadable)
        if documents.is_refused_type(notification.document, error):
            return asking.answer(NO_COMMENTS_THERE, unreadable)
        return asking.answer(NO_COMMENT.format(error=error), unreadable)
    if not (mentions := our_mentions(notification, reply)):
        return asking.decided(Decision(Outcome.IGNORED, Reason.COMMENT_WITHOUT_MENTION))
    if not expert:
        return bind(_refuse, asking)
    if loss := await access_loss_of(services.settings, services.identity, author, asking.address, expert):
        return asking.decided(Decision(Outcome.REFUSED, loss.reason))
    written_at = reply.created_at or event.received_at
    if too_many := refusal_if_rate_limited(services, event, author, asking.address, written_at):
        return too_many
    return await _on_request(asking, expert, comment, reply, reply.text(without=mentions))


def _address(notification: Notification) -> Address:
    return Address(
        kind="comment",
        chat=notification.document.token,
        file_type=notification.document.file_type,
        topic=notification.comment_id,
        person=notification.author or None,
    )


async def _is_off(tx: Transaction, services: Services, notification: Notification) -> Decision:
    if notification.says_mentioned and notification.author == services.identity.owner:
        await notify_owner(tx, services, "comments off", IS_OFF, TURN_IT_ON)
    return Decision(Outcome.IGNORED, Reason.COMMENTS_OFF, sender_id=notification.author)


async def _refuse(tx: Transaction, asking: _CommentRequest) -> Decision:
    """Refuses an author without access. Each is told once per document, so nobody can fill one with our refusals."""
    services, event = asking.services, asking.event
    if not await Event.exists(chat_id=event.chat_id, sender_id=asking.author, reason=Reason.COMMENT_AUTHOR):
        refusal = CommentText(text=NOT_FOR_YOU.in_language(services.settings.lang), only_here=True)
        await services.outbox.add(tx, asking.address, refusal.model_dump(), event_id=event.id)
    return asking.decided(Decision(Outcome.REFUSED, Reason.COMMENT_AUTHOR))


async def _on_request(
    asking: _CommentRequest, expert: str, comment: Comment, reply: Reply, text: str
) -> Effects:
    services, address = asking.services, asking.address
    is_owner = asking.author == services.identity.owner
    if not text:
        return asking.answer(NO_REQUEST, Decision(Outcome.REFUSED, Reason.COMMENT_WITHOUT_REQUEST))
    session = await services.sessions.directory.at(address)
    if session and not is_owner and session.expert != expert:
        return asking.answer(OTHER_EXPERT, Decision(Outcome.REFUSED, Reason.OTHER_EXPERT))
    if (command := parse_command(text, services.commands)) and command[0].name in ("/stop", "/interrupt"):
        name = command[0].name
        if too_late := refusal_if_late(
            services.settings, services.clock, name, reply.created_at or asking.event.received_at
        ):
            return asking.answer(too_late, Decision(Outcome.REFUSED, Reason.LATE_COMMAND, name))
        return bind(_stop, asking, session)

    document = documents.document_at(address)
    try:
        async with in_order(services.clock, services.inbox, asking.event, await asking.position()):
            source, sections = await read_document(services, asking.event, document)
    except FeishuError as error:
        unreadable = Decision(Outcome.REFUSED, Reason.DOCUMENT_UNREADABLE, str(error))
        return asking.answer(NO_DOCUMENT.format(error=error), unreadable)
    earlier = comment.replies[: comment.replies.index(reply)]
    person = await find_person(asking.author)
    item = MessageItem(
        address=address,
        message_id=asking.event.key,
        sender_id=asking.author,
        role="owner" if is_owner else "member",
        name=person.name if person else None,
        text=with_images(text if is_owner else escape(text), reply),
        quoted=context_of(
            document, source, comment, earlier, sections, await _names(services.identity, comment)
        ),
        mentions={
            who: "" for who in reply.people if who != services.identity.bot_open_id and OPEN_ID.fullmatch(who)
        },
        written_at=reply.created_at or asking.event.received_at,
    )

    async def accept(tx: Transaction) -> Decision:
        if loss := await access_loss_of(
            services.settings, services.identity, asking.author, address, expert
        ):  # It may have gone meanwhile.
            return asking.decided(Decision(Outcome.REFUSED, loss.reason))
        await documents.remember(tx, document, source)
        session = await _session_for(tx, asking, expert)
        await services.sessions.mailbox.post(
            tx, session, asking.event, await with_reports(tx, services.settings, session, item)
        )
        if await hold_if_late(tx, services, session, asking.event, item):
            return asking.decided(Decision(Outcome.ACCEPTED, Reason.LATE_REQUEST))
        await add_working_reaction(tx, services.outbox, address, reply.id, item.handle)
        await notify_if_no_agent(tx, services.messenger, services.sessions, session, address, asking.event.id)
        return asking.decided(Decision(Outcome.ACCEPTED, Reason.QUEUED))

    return accept


async def _names(identity: Identity, comment: Comment) -> dict[str, str]:
    known = await Person.filter(open_id__in={reply.author for reply in comment.replies})
    names = {person.open_id: f"{inline(person.name)} ({person.open_id})" for person in known if person.name}
    return names | {identity.bot_open_id: "this bot"}


async def _session_for(tx: Transaction, asking: _CommentRequest, name: str) -> Session:
    """Finds or starts the thread's session. It never acts for the owner: the document's editors affect its prompt."""
    directory, expert = asking.services.sessions.directory, asking.services.settings.experts[name]
    old = await directory.at(asking.address)
    if old and still_serves(old, name, is_hosted=expert.runtime != WATCH, may_choose=True):
        return old
    opening = SessionSpec.of(name, expert, starter=asking.author, acts_for_owner=False)
    session = await directory.begin(tx, asking.address, opening, replacing=old)
    if old and old.runtime == WATCH:
        await hold_stale_inherited(tx, asking.services, session)
    return session


async def _stop(tx: Transaction, asking: _CommentRequest, session: Session | None) -> Decision:
    services = asking.services
    if session and asking.author not in (services.identity.owner, session.starter):
        return await asking.answer(NOT_IN_CONTROL, Decision(Outcome.REFUSED, Reason.NOT_IN_CONTROL))(tx)
    is_running = session and await services.hosting.turns.under_way_in(session.id)
    if session and session.runtime == WATCH:
        await services.sessions.mailbox.withdraw_waiting(tx, session)
    elif session:
        await services.hosting.turns.stop_session(tx, session, by=asking.author)
    only_of = None if session or asking.author == services.identity.owner else asking.author
    if count := await withdraw_stopped(tx, services, asking.event, asking.address, only_of=only_of):
        await services.messenger.send_text(
            tx, asking.address, DROPPED.format(count=count), event_id=asking.event.id
        )
    elif not is_running:  # A turn says for itself that it was stopped.
        await services.messenger.send_text(tx, asking.address, NOTHING_RUNS, event_id=asking.event.id)
    await clear_reactions(tx, services.outbox, asking.address)
    return asking.decided(Decision(Outcome.HANDLED, Reason.COMMAND, "/stop"))
