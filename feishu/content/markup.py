"""The inline parts of a message as plain Markdown: mentions, attachments, links and Feishu's own tags."""

import html
import json
import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from core.lenient_json import JsonObject, as_text
from feishu.messages import Mention

EVERYONE = "@_all"
MAX_CHARACTERS = 500_000
"""The limit on one message's length as text. The longest message that a person can type has 150,000 characters."""


@dataclass(frozen=True, slots=True)
class ContentContext:
    mentions: tuple[Mention, ...]
    resource_id: str
    """The message id under which attachments can be downloaded."""
    zone: tzinfo
    with_ids: bool = False
    """Whether a mentioned person's open id follows the name."""

    def attachment(self, kind: str, key: object, name: object = None) -> str:
        named = f" name={quoted(name)}" if as_text(name) else ""
        if not as_text(key):
            return f"[{kind}{named}]"
        label = "image_key" if kind == "image" else "file_key"
        return f"[{kind} {label}={as_text(key)}{named} message_id={self.resource_id}]"

    def file(self, entry: JsonObject, *, is_folder: bool = False) -> str:
        if is_folder or entry.get("is_folder") in (True, "true"):
            return f"[folder name={quoted(entry.get('file_name'))}, which a bot cannot download]"
        return self.attachment("file", entry.get("file_key"), entry.get("file_name"))

    def time(self, moment: datetime | None) -> str:
        return moment.astimezone(self.zone).isoformat(timespec="seconds") if moment else ""

    def mention(self, who: str, name: str = "") -> str:
        """The text for a mention tag or node. One in `mentions` becomes its key, which `with_names` replaces later."""
        if who in ("all", EVERYONE):
            return EVERYONE
        for mention in self.mentions:
            if who and who in (mention.key, mention.open_id) and mention.key:
                return mention.key if mention.name or not name else f"@{name}"
        return f"@{name or who.removeprefix('@') or 'someone'}"

    def with_names(self, text: str, *, without: str | None = None) -> str:
        """Replaces mention keys with names. One pass, longest first: names may look like keys, which share prefixes."""
        if not self.mentions and EVERYONE not in text:
            return text
        names = {m.key: f"@{m.name or m.open_id or 'someone'}" for m in self.mentions if m.key}
        for mention in self.mentions if self.with_ids else ():
            if mention.key and mention.name and mention.open_id not in ("", without) and not mention.is_bot:
                names[mention.key] += f" ({mention.open_id})"
        keys = [*map(re.escape, sorted(names, key=len, reverse=True)), EVERYONE + "(?![A-Za-z0-9_])"]
        names[EVERYONE] = "@all"
        pieces = re.split(f"({'|'.join(keys)})", text)  # words and keys in turn, with words at both ends
        if without:
            pieces = _trimmed(pieces, {m.key for m in self.mentions if m.open_id == without})
        return "".join(names[piece] if index % 2 else piece for index, piece in enumerate(pieces))


def _trimmed(pieces: list[str], keys: set[str]) -> list[str]:
    first, last = 0, len(pieces) - 1
    while first < last and not pieces[first].strip() and pieces[first + 1] in keys:
        first += 2
        pieces[first] = pieces[first].lstrip()
    while first < last and not pieces[last].strip() and pieces[last - 1] in keys:
        last -= 2
        pieces[last] = pieces[last].rstrip()
    return pieces[first : last + 1]


def quoted(value: object) -> str:
    return json.dumps(as_text(value), ensure_ascii=False)


_MARKUP = re.compile(
    r"""
      (?P<code>```.*?(?:```|\Z)|`[^`\n]+`)
    | <at\s+(?:user_id|open_id|ids?|email)=["']?(?P<who>[^\s"'<>]++)[^<>]*+>(?:(?P<name>[^<>]*+)</at>)?
    | <(?:a|link)\s[^<>]{0,200}?\b(?:href|url)=["']?(?P<url>[^\s"'<>]++)[^<>]*+>
      (?P<label>[^<>]*+)</(?:a|link)>
    | !\[(?P<alt>[^\[\]]*+)\]\((?P<image>img_[\w-]++)\)
    | (?P<newline><br\s*+/?>)
    | (?P<entity>&(?:\#[0-9]{1,7}|amp|lt|gt|quot|nbsp|sim);)
    | </?(?:font|text_tag|number_tag|raw)\b[^<>]*+>
    """,
    re.VERBOSE | re.DOTALL,
)


def link(label: str, url: str) -> str:
    return f"[{label}]({url})" if label and url and label != url else url or label


def card_image(alt: str) -> str:
    """The placeholder for an image in a card. It has no key, because Feishu does not let a bot download from a card."""
    return f"[image in a card: {alt}]" if alt else "[image in a card]"


def markdown(text: str, context: ContentContext, *, in_card: bool) -> str:
    def plain(match: re.Match[str]) -> str:
        if match["who"]:
            people = match["who"].split(",")
            name = match["name"] if len(people) == 1 else ""
            return " ".join(context.mention(who, name or "") for who in people)
        if match["url"]:
            return link(match["label"], match["url"])
        if match["image"]:
            return card_image(match["alt"]) if in_card else context.attachment("image", match["image"])
        if match["entity"]:
            return html.unescape(match["entity"])
        return "\n" if match["newline"] else match["code"] or ""

    return _MARKUP.sub(plain, text)
