"""Converts a rich-text (`post`) message, which is a title and rows of nodes, to text."""

from collections.abc import Collection

from core.lenient_json import JsonObject, as_list, as_object, as_text
from feishu.content.markup import ContentContext, link, markdown, quoted

_BLOCKS = ("code_block", "hr")
_PARTS = ("title", "content", "content_v2", "files")


def post_text(content: JsonObject, context: ContentContext) -> str:
    post = _unwrapped(content)
    body = _rows(post.get("content_v2"), context) or _rows(post.get("content"), context)
    # The files have been seen both beside a locale's key and under it.
    listed = post.get("files") or content.get("files") or []
    files = (context.file(as_object(entry)) for entry in as_list(listed) or filter(None, [listed]))
    # Beside the post are its other locales, which say the same.
    parts = {name: value for name, value in content.items() if not _is_post(as_object(value))} | post
    return "\n".join(filter(None, (as_text(post.get("title")), body, *files, *unknown_parts(parts, _PARTS))))


def unknown_parts(content: JsonObject, known: Collection[str] = ()) -> list[str]:
    """A marker for each list or object in a message's content that is not among the `known`."""
    return [
        f"[part {quoted(name)} of this message, not understood]"
        for name, value in content.items()
        if name not in known and value and isinstance(value, list | dict)
    ]


def _is_post(value: JsonObject) -> bool:
    return any(part in value for part in _PARTS)


def _unwrapped(content: JsonObject) -> JsonObject:
    """Finds the post itself, which may be nested under any locale key. The first one with content is used."""
    candidates = (content, *map(as_object, content.values()))
    with_words = (
        one for one in candidates if one.get("content") or one.get("content_v2") or one.get("title")
    )
    with_files = (one for one in candidates[1:] if one.get("files"))
    return next(with_words, None) or next(with_files, {})


def _rows(rows: object, context: ContentContext) -> str:
    lines = (_row(row if isinstance(row, list) else [row], context) for row in as_list(rows))
    return "\n".join(lines).strip("\n")


def _row(nodes: list[object], context: ContentContext) -> str:
    pieces: list[str] = []
    after_block = False
    for given in nodes:
        node = given if isinstance(given, dict) else {"text": given}
        if text := node_text(node, context):
            is_block = node.get("tag") in _BLOCKS
            pieces.append(f"\n{text}" if pieces and (is_block or after_block) else text)
            after_block = is_block
    return "".join(pieces)


def node_text(node: JsonObject, context: ContentContext) -> str:
    text = as_text(node.get("text"))
    match as_text(node.get("tag")):
        case "text":
            # Struck-out words mean the opposite of plain ones; the other styles change nothing.
            return f"~~{text}~~" if text and "lineThrough" in as_list(node.get("style")) else text
        case "md":
            return markdown(text, context, in_card=False)
        case "a":
            return link(text, as_text(node.get("href")))
        case "at":
            return context.mention(as_text(node.get("user_id")), as_text(node.get("user_name")))
        case "img":
            return context.attachment("image", node.get("image_key"))
        case "media":
            return context.attachment("video", node.get("file_key"), node.get("file_name"))
        case "file" | "folder" as tag:
            return context.file(node, is_folder=tag == "folder")
        case "emotion":
            return f":{as_text(node.get('emoji_type')) or 'emoji'}:"
        case "code_block":
            return fenced(text, as_text(node.get("language")))
        case "hr":
            return "---"
        case tag:
            if node.get("file_key"):
                return text + context.file(node)
            if node.get("image_key"):
                return text + context.attachment("image", node["image_key"])
            words = link(text, as_text(node.get("href") or node.get("url")))
            return words or (f"[{tag or 'unknown element'}]" if tag or any(node.values()) else "")


def fenced(code: str, language: str) -> str:
    fence = "~~~~" if "```" in code else "```"
    language = language.lower().replace("plain_text", "")
    return "\n".join((fence + language, code.rstrip("\n"), fence))
