"""One message in the two shapes in which an app meets it: an event, and an item of the REST API."""

import re

from sandbox import message_text
from sandbox.cards import received
from sandbox.clock import milliseconds
from sandbox.markup import AT_TAG, text_mention
from sandbox.state.members import EVERYONE, Member
from sandbox.state.messages import Message
from sandbox.state.tenant import Tenant
from sandbox.wire import Json, dump, without_none

FORWARD_PLACEHOLDER = "Merged and Forwarded Message"


def event(message: Message, tenant: Tenant) -> Json:
    quirks, chat, sender = tenant.quirks, message.chat, message.sender
    content = _Content(message, tenant)
    body = content.for_event()
    mentions = [
        {
            "key": key,
            "id": tenant.ids_of(member),
            "mentioned_type": "bot" if member.is_bot else "user",
            "name": member.name,
            "tenant_key": tenant.key,
        }
        for member, key in content.keys.items()
    ]
    if quirks.at_all_has_mention and EVERYONE in message.notified:
        nobody = {"open_id": "", "union_id": "", "user_id": ""}
        mentions.insert(0, {"key": "@_all", "id": nobody, "name": "所有人", "tenant_key": ""})
    fields = _common(message) | {
        "chat_type": "p2p" if chat.private else quirks.topic_chat_type if chat.topics else "group",
        "message_type": message.msg_type,
        "content": body,
        "mentions": mentions or None,
    }
    if quirks.first_topic_event_lacks_thread_id and message.root_id is None:
        fields["thread_id"] = None
    return {
        "sender": {
            "sender_id": tenant.ids_of(sender),
            "sender_type": quirks.bot_sender_type if sender.is_bot else "user",
            "tenant_key": tenant.key,
        },
        "message": without_none(fields),
    }


def item(
    message: Message,
    tenant: Tenant,
    *,
    card_format: str | None = None,
    bots_by_app_id: bool = False,
    with_sender_name: bool = False,
) -> Json:
    content = _Content(message, tenant)
    fields = _common(message) | {
        "msg_type": message.msg_type,
        "deleted": message.recalled,
        "updated": bool(message.edits) or len(message.versions) > 1,
        "sender": _sender(message.sender, tenant, with_sender_name),
    }
    if not message.recalled:
        fields["body"] = {"content": dump(content.for_item(card_format))}
        fields["mentions"] = [
            {"key": key, **_id(member, bots_by_app_id), "name": member.name, "tenant_key": tenant.key}
            for member, key in content.keys.items()
        ] or None
    return without_none(fields)


def _common(message: Message) -> Json:
    return {
        "message_id": message.id,
        "root_id": message.root_id,
        "parent_id": message.parent_id,
        "thread_id": message.thread_id,
        "create_time": milliseconds(message.created),
        "update_time": milliseconds(message.updated),
        "chat_id": message.chat.id,
    }


def _id(member: Member, bots_by_app_id: bool) -> Json:
    if member.is_bot and bots_by_app_id:
        return {"id": member.app_id, "id_type": "app_id"}
    return {"id": member.open_id, "id_type": "open_id"}


def _sender(member: Member, tenant: Tenant, with_name: bool) -> Json:
    sender = {"sender_type": "app" if member.is_bot else "user", "tenant_key": tenant.key}
    if not member.webhook or tenant.quirks.webhook_bot_has_id:
        sender |= _id(member, bots_by_app_id=True)
    return sender | {"sender_name": member.name} if with_name else sender


class _Content:
    """Rewrites content as an app receives it, giving each mentioned member a key on the way."""

    def __init__(self, message: Message, tenant: Tenant) -> None:
        self._message, self._tenant = message, tenant
        self.keys = {member: f"@_user_{n}" for n, member in enumerate(message.keyed, start=1)}

    def for_event(self) -> str:
        message, quirks = self._message, self._tenant.quirks
        if message.msg_type == "merge_forward" and quirks.bare_forward_placeholder:
            return FORWARD_PLACEHOLDER
        content = self.for_item(None)
        if message.card is not None and quirks.user_dsl:
            content |= {"user_dsl": dump(message.card)}
        return dump(content)

    def for_item(self, card_format: str | None) -> Json:
        message = self._message
        if message.card is not None:
            for who in message.mentioned:
                self._key_for(who)
            if card_format == "user_card_content":
                return message.card
            if card_format == "raw_card_content":
                return received.raw(message.card)
            return received.flattened(message.card, self._key_for)
        if message.msg_type == "text" and isinstance(message.content.get("text"), str):
            return message.content | {"text": self._keyed(message.content["text"])}
        if message.msg_type == "post":
            return self._post()
        if message.msg_type == "file" and message.upload:
            return {"file_name": message.upload.name} | message.content
        return message.content

    def _post(self) -> Json:
        post = message_text.unwrap_post(self._message.content)
        rows = [[self._node(node) for node in nodes] for nodes in message_text.paragraphs(post)]
        plain = [
            [node | {"tag": "text"} if node.get("tag") == "md" else node for node in row] for row in rows
        ]
        quirks = self._tenant.quirks
        second_version = {"content_v2": rows} if quirks.post_content_v2 else {}
        shown = {"title": ""} | second_version | post | {"content": plain}
        return {"zh_cn": shown} if quirks.post_locale_wrapper else shown

    def _node(self, node: Json) -> Json:
        if node.get("tag") == "at":
            return {"user_name": ""} | node | {"user_id": self._key_for(str(node.get("user_id")))}
        if node.get("tag") == "md":
            return node | {"text": self._keyed(str(node.get("text", "")))}
        return node

    def _keyed(self, text: str) -> str:
        def key(tag: re.Match[str]) -> str:
            who = text_mention(tag)
            return tag[0] if who is None else self._key_for(who)

        return AT_TAG.sub(key, text) if self._message.sender.is_bot else text

    def _key_for(self, reference: str) -> str:
        if reference == EVERYONE:
            return "@_all"
        member = self._tenant.directory.find(reference)
        return self.keys.setdefault(member, f"@_user_{len(self.keys) + 1}") if member else reference
