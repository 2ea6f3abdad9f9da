"""The tool that sends text, a card, a post or a file."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import WithJsonSchema, field_validator, model_validator

from cards.delivery.messages import custom_card, markdown_parts, post_parts, text_parts
from cards.kit.prose import may_have_pictures, with_pictures
from core.caller import Caller
from core.operation import Structured
from handlers.access.authority import sendable_file
from handlers.access.targets import TargetArguments
from handlers.agents.pictures import Pictures, collect_pictures
from handlers.base.content import Attachment, MessageContent, StoredFile
from handlers.base.messenger import part_content
from handlers.base.sends import SendRequest, SendResult
from handlers.base.services import Services
from handlers.delivery.attachments import spool
from handlers.delivery.results import posted_result, send_deadline, wait_for_parts
from handlers.im_tools.custom_cards import CustomView
from handlers.im_tools.live_cards import People, register_card
from storage.cluster.spool import Spool
from storage.db.transaction import Transaction
from storage.models import CardKind
from storage.repositories.outbox import new_delivery_id

BODIES = ("text", "markdown", "card", "post_rows", "file_path")
THREAD_THRESHOLD_CHARS = 4000


# Some model providers refuse an array whose items have no type.
Row = Annotated[
    Any, WithJsonSchema({"type": "array", "items": {"type": "object", "additionalProperties": True}})
]


class SendArguments(TargetArguments):
    text: str | None = None
    """Plain text, shown as it is."""
    markdown: str | None = None
    """Formatted text: headings, lists, code, links, tables, and local pictures as `![alt](path)`."""
    card: Structured[dict[str, Any]] | None = None
    """Your own card JSON. A click comes back in `card_callbacks`, with the `action` in its button's value."""
    post_rows: Structured[list[Row]] | None = None
    """A rich-text post: rows of nodes such as {"tag": "text", "text": "…"}."""
    post_title: str | None = None
    file_path: str | None = None
    """The absolute path of an image or a file, up to 30 MB."""
    file_name: str | None = None
    caption: str | None = None
    """Plain text that follows the file."""
    mentions: People = ()
    """Open ids of people to notify. Nothing else makes a mention."""

    run_id: str | None = None
    """Completes a scheduled run with this `text` or `markdown` as its report, which goes to the schedule's targets."""

    @field_validator("card", "post_rows", mode="after")
    @classmethod
    def _empty_is_absent(cls, value: Any) -> Any:
        return value or None

    @model_validator(mode="after")
    def _has_one_body(self) -> "SendArguments":
        given = [f"`{name}`" for name in BODIES if getattr(self, name) is not None]
        if len(given) != 1:
            choices = ", ".join(f"`{name}`" for name in BODIES)
            hint = ". Words for a file go in `caption`" if self.file_path else ""
            raise ValueError(
                f"Give exactly one of {choices}; this call has {' and '.join(given) or 'none'}{hint}"
            )
        if self.caption and not self.file_path:
            raise ValueError("`caption` goes with `file_path`")
        if self.mentions and (self.card or (self.file_path and not (self.caption or "").strip())):
            raise ValueError(
                "`mentions` goes with `text`, `markdown` or `post_rows`, or with a file's `caption`"
            )
        if self.run_id and not (self.text or self.markdown):
            raise ValueError("`run_id` goes with `text` or `markdown`: send anything else first, without it")
        if self.run_id and self.mentions:
            raise ValueError("`mentions` cannot go with `run_id`: send those in a message of their own")
        return self


async def feishu_im_send(services: Services, caller: Caller, arguments: SendArguments) -> SendResult:
    """Send or reply with text, markdown, a card, a post or a file. Long text is split, never cut.

    A reply also confirms the messages that it answers, so that they are not handed over again.
    """
    words = arguments.markdown or arguments.text or ""
    if has_pictures := bool(arguments.markdown and may_have_pictures(words)):
        words = await asyncio.to_thread(with_pictures, words)
    request = SendRequest(words, bool(arguments.markdown), arguments.run_id, arguments.mentions)
    for interceptor in services.send_interceptors:
        if (take := interceptor.before_addressing) and (result := await take(services, caller, request)):
            return result
    destination = await arguments.named_destination(services, caller)
    for interceptor in services.send_interceptors:
        if (take_at := interceptor.at_address) and (
            result := await take_at(services, caller, request, destination.address)
        ):
            return result
    first = new_delivery_id()
    pictures, traits = Pictures(), destination.address.traits
    if has_pictures and not traits.is_external:
        pictures = await collect_pictures(
            services, caller, arguments.markdown or "", in_card=not traits.diverts_cards
        )
    head, *rest = await _contents(services, caller, arguments, first, pictures.keys)
    contents = [head, *rest, *(StoredFile(path=path) for path in pictures.files)]
    for path in pictures.files:
        await Spool(services.database).share(path, Path(path))
    uids = [first, *(new_delivery_id() for _ in contents[1:])]
    until = send_deadline(services.clock, caller)

    async def store(tx: Transaction) -> str:
        event_id = destination.event_id
        if not (arguments.card or caller.scope) and (arguments.reply_to or destination.address.reply_to):
            event_id = await services.sessions.mailbox.settle_answered(tx, arguments.target) or event_id
        for uid, content in zip(uids, contents, strict=True):
            await services.outbox.add(
                tx,
                destination.address,
                content.model_dump(),
                uid=uid,
                event_id=event_id,
                awaited_until=until,
            )
        await services.outbox.link_parts(tx, uids)
        if arguments.card:
            await register_card(
                tx,
                services.clock,
                services.database,
                services.sessions,
                caller,
                first,
                CardKind.CUSTOM,
                destination,
                view=CustomView.of(arguments.card),
            )
        return " ".join(uids)

    stored = (await services.database.write_once(caller.key, store)).split()
    if arguments.file_path and stored != uids:
        await asyncio.to_thread((services.home.spool / first).unlink, missing_ok=True)
        await Spool(services.database).forget(first)
    deliveries = await wait_for_parts(services.outbox, stored, until)
    return SendResult(
        **dict(posted_result(deliveries[0], complete=not deliveries[-1].is_pending)),
        msg_type=head.msg_type,
        pictures_not_shown=pictures.refused or None,
        parts=len(deliveries) if len(deliveries) > 1 else None,
    )


async def _contents(
    services: Services, caller: Caller, arguments: SendArguments, uid: str, pictures: Mapping[str, str]
) -> Sequence[MessageContent | Attachment]:
    if arguments.file_path:
        caption = (arguments.caption or "").strip()
        parts = await asyncio.to_thread(text_parts, caption, arguments.mentions) if caption else []
        path = await asyncio.to_thread(sendable_file, services, caller, arguments.file_path)
        attachment = await asyncio.to_thread(spool, services.home, uid, path, arguments.file_name)
        if await Spool(services.database).share(uid, copy := services.home.spool / uid):
            await asyncio.to_thread(copy.unlink)
        return [attachment, *map(part_content, parts)]
    if arguments.post_rows or len(arguments.markdown or arguments.text or "") > THREAD_THRESHOLD_CHARS:
        return await asyncio.to_thread(_message_contents, arguments, pictures)
    return _message_contents(arguments, pictures)


def _message_contents(arguments: SendArguments, pictures: Mapping[str, str]) -> list[MessageContent]:
    if arguments.card:
        return [MessageContent(msg_type="interactive", content=custom_card(arguments.card))]
    if arguments.post_rows:
        parts = post_parts(arguments.post_rows, arguments.post_title, arguments.mentions)
    elif arguments.markdown:
        parts = markdown_parts(
            with_pictures(arguments.markdown, pictures), arguments.mentions, list(pictures.values())
        )
    else:
        parts = text_parts(arguments.text or "", arguments.mentions)
    return [part_content(part) for part in parts]
