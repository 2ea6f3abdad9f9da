"""A message as the browser gets it."""

import re

from sandbox import message_text
from sandbox.cards import forms
from sandbox.clock import milliseconds
from sandbox.page import richtext
from sandbox.page.cards import describe_card, preview_of
from sandbox.page.richtext import Node
from sandbox.page.scene import describe_member
from sandbox.state.members import EVERYONE
from sandbox.state.messages import Message
from sandbox.wire import Json

PREVIEW_LENGTH = 120
POST_STYLES = {"bold": "strong", "italic": "em", "underline": "u", "lineThrough": "s"}


def describe_message(message: Message, locale: str) -> Json:
    quoted = message.replied_to if message.thread_id is None or message.root_id is None else None
    described = {
        "id": message.id,
        "chat": message.chat.id,
        "sender": describe_member(message.sender),
        "at": int(milliseconds(message.created)),
        "thread": message.thread_id,
        "quoted": quoted and quoted.id,
        "edited": message.edits > 0,
        "reactions": list(message.reactions.values()),
    }
    if message.recalled:
        return described | {"type": "recalled"}
    content = _content(message, locale)
    preview = content.get("preview") or content.get("title") or richtext.flatten(content.get("nodes", ()))
    return described | content | {"preview": " ".join(str(preview).split())[:PREVIEW_LENGTH]}


def _content(message: Message, locale: str) -> Json:
    content = message.content
    if message.card is not None:
        card = describe_card(
            forms.with_people(message.card, message.directory, message.chat), locale, message.directory
        )
        return {
            "type": "card",
            "card": card,
            "version": len(message.versions) - 1,
            "preview": preview_of(card),
        }
    if message.msg_type == "text":
        return {"type": "text", "nodes": _text(str(content.get("text", "")), message)}
    if message.msg_type == "post":
        post = content.get(locale) or message_text.unwrap_post(content)
        rows = [
            {"kind": "p", "children": [node for part in row for node in _post_nodes(part, message)]}
            for row in message_text.paragraphs(post)
        ]
        return {"type": "post", "title": post.get("title"), "nodes": rows}
    if message.msg_type == "image":
        return {"type": "image", "key": content.get("image_key")}
    if message.upload:
        name, size = message.upload.name, len(message.upload.data)
        return {"type": "file", "key": content.get("file_key"), "preview": name, "name": name, "size": size}
    return {"type": "text", "nodes": [message.text]}


def _text(text: str, message: Message) -> list[Node]:
    """Tags that a person typed stay as typed: only the API turns them into markup."""
    nodes: list[Node] = []
    for at, piece in enumerate(re.split(r"(@_all\b|@_user_\d+)", text)):
        if at % 2 and (who := _keyed(piece, message)) != piece:
            nodes.append(richtext.someone("at", who, message.directory))
        elif message.sender.is_bot:
            nodes += richtext.parse(piece, richtext.TEXT, message.directory)
        else:
            nodes += richtext.with_links(piece)
    return nodes


def _keyed(reference: str, message: Message) -> str:
    keys = {f"@_user_{number}": member.open_id for number, member in enumerate(message.keyed, start=1)}
    return (keys | {"@_all": EVERYONE}).get(reference, reference)


def _post_nodes(part: Json, message: Message) -> list[Node]:
    text = str(part.get("text", ""))
    match part.get("tag"):
        case "text":
            return _styled(richtext.with_links(text), part)
        case "a":
            return _styled([{"kind": "link", "href": part.get("href"), "children": [text]}], part)
        case "md":
            return richtext.parse(text, richtext.MARKDOWN, message.directory)
        case "at":
            return [richtext.someone("at", _keyed(str(part.get("user_id")), message), message.directory)]
        case "img":
            return [{"kind": "image", "key": part.get("image_key")}]
        case "code_block":
            return [{"kind": "pre", "language": part.get("language"), "children": [text]}]
        case "emotion":
            return [{"kind": "emoji", "name": part.get("emoji_type")}]
        case "hr":
            return [{"kind": "hr"}]
        case other:
            return [f"[{other}]"]


def _styled(nodes: list[Node], part: Json) -> list[Node]:
    styles = part.get("style")
    for style, kind in POST_STYLES.items():
        if isinstance(styles, list) and style in styles:
            nodes = [{"kind": kind, "children": nodes}]
    return nodes
