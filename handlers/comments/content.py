"""The content that the outbox stores for a comment thread, and how a chat message is converted to it."""

import re
from typing import Any, Literal

from pydantic import BaseModel

from handlers.base.content import MessageContent

UNANNOUNCED = {"unannounced": True}
"""Added to a card's content, so that no reply in the thread points to the card in the private chat."""

_MENTION = re.compile(r'<at user_id="(ou_[\w-]+)"></at> ')


class CommentText(BaseModel, frozen=True):
    kind: Literal["comment"] = "comment"
    text: str
    is_markdown: bool = False
    mentions: tuple[str, ...] = ()
    only_here: bool = False
    """Whether the text makes sense only in the document, and so is never sent to the private chat instead."""
    apology: "CommentText | None" = None
    """Sent instead if the tenant's content policy refuses this."""


class CommentReaction(BaseModel, frozen=True):
    kind: Literal["reaction"] = "reaction"
    reply_id: str
    request: str
    """The key of the event that is being worked on."""
    remove: bool = False


def comment_text_of(content: dict[str, Any]) -> CommentText | None:
    """The content as a comment's text. None for what a comment cannot hold: a card, a file or a post with images."""
    if content["kind"] == "comment":
        return CommentText.model_validate(content)
    if content["kind"] != "message" or content.get("privately"):
        return None
    words = MessageContent.model_validate(content)
    if words.msg_type == "text":
        text = words.content["text"]
        return CommentText(text=_MENTION.sub("", text), mentions=tuple(_MENTION.findall(text)))
    if words.msg_type == "post":
        return _post(words.content, is_markdown=False)
    # Only a card that is nothing but Markdown comes with the same words as a post.
    return _post(words.plain, is_markdown=True) if words.plain else None


def _post(content: dict[str, Any], *, is_markdown: bool) -> CommentText | None:
    (post,) = content.values()
    nodes = [node for row in post["content"] for node in row]
    if any(node["tag"] in ("img", "media") for node in nodes):
        return None
    rows = ("".join(map(_node, row)) for row in post["content"])
    return CommentText(
        text="\n".join([post.get("title", ""), *rows]).strip("\n"),
        is_markdown=is_markdown or any(node["tag"] == "md" for node in nodes),
        mentions=tuple(node["user_id"] for node in nodes if node["tag"] == "at"),
    )


def _node(node: dict[str, Any]) -> str:
    match node["tag"]:
        case "a" if node["text"] != node["href"]:
            return f"{node['text']} ({node['href']})"
        case "emotion":
            return f"[{node['emoji_type']}]"
        case "hr":
            return "———"
    return str(node.get("text", ""))
