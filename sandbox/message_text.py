"""What a reader sees of a message that is not a card."""

import re
from collections.abc import Sequence

from sandbox.markup import NameOf, Reading, read_text
from sandbox.state.members import EVERYONE, Member
from sandbox.wire import Json, objects_in

_KEY = re.compile(r"@_(?:all\b|user_(\d+))")


def read(msg_type: str, content: Json, keyed: Sequence[Member], name_of: NameOf, *, typed: bool) -> Reading:
    """Text that a person `typed` shows tags literally; only the API turns them into markup."""
    if msg_type == "text":
        return _read_keyed(str(content.get("text", "")), keyed, name_of, typed)
    if msg_type == "post":
        post = unwrap_post(content)
        lines = [Reading(str(post["title"]))] if post.get("title") else []
        for nodes in paragraphs(post):
            lines.append(Reading.join((_read_node(node, keyed, name_of) for node in nodes), ""))
        lines += [Reading(f"[file {file.get('file_name')}]") for file in objects_in(post.get("files"))]
        return Reading.join(lines, "\n")
    name = content.get("file_name")
    return Reading(f"[{msg_type} {name}]" if name else f"[{msg_type}]")


def unwrap_post(content: Json) -> Json:
    """The English version of a post with a locale wrapper, else its first."""
    if "content" in content:
        return content
    versions = [content.get("en_us"), *content.values()]
    return next((version for version in versions if isinstance(version, dict)), {})


def paragraphs(post: Json) -> list[list[Json]]:
    rows = post.get("content")
    if not isinstance(rows, list):
        return []
    return [[node for node in row if isinstance(node, dict)] for row in rows if isinstance(row, list)]


def _read_keyed(text: str, keyed: Sequence[Member], name_of: NameOf, typed: bool) -> Reading:
    reading = Reading(text) if typed else read_text(text, name_of)

    def name(key: re.Match[str]) -> str:
        who = _resolve(key[0], keyed)
        if who == key[0]:
            return who
        reading.mentions.append(who)
        return f"@{name_of(who)}"

    reading.text = _KEY.sub(name, reading.text)
    return reading


def _resolve(reference: str, keyed: Sequence[Member]) -> str:
    key = _KEY.fullmatch(reference)
    if key is None:
        return reference
    if key[1] is None:
        return EVERYONE
    return keyed[int(key[1]) - 1].open_id if 1 <= int(key[1]) <= len(keyed) else reference


def _read_node(node: Json, keyed: Sequence[Member], name_of: NameOf) -> Reading:
    text = str(node.get("text", ""))
    match node.get("tag"):
        case "text" | "code_block":
            return Reading(text)
        case "md":
            return read_text(text, name_of)
        case "a":
            return Reading(text, links=[str(node.get("href"))])
        case "at":
            who = _resolve(str(node.get("user_id")), keyed)
            return Reading(f"@{name_of(who)}", mentions=[who])
        case "img":
            return Reading("[image]", images=[str(node.get("image_key"))])
        case other:
            return Reading(f"[{other}]")
