"""Rewrites an agent's markdown outside its code: pictures, mentions, and what a card would show badly.

Nothing here makes markdown safe. `cards.kit.markdown` does that afterwards.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping

from cards.kit.blocks import LIST_MARKER, Block, blocks
from cards.kit.limits import text_size

ZERO_WIDTH_SPACE = "\u200b"
NO_PICTURE = "🖼"

_CODE = r"(?P<code>(?<![`\\])(?P<ticks>`++)[^\n]+?(?<!`)(?P=ticks)(?!`))"


def _outside_code(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{_CODE}|{pattern}", re.MULTILINE | re.VERBOSE)


def _substitute(markdown: str, pattern: re.Pattern[str], write: Callable[[re.Match[str]], str]) -> str:
    def unless_code(found: re.Match[str]) -> str:
        return found[0] if found["code"] else write(found)

    return "".join(
        pattern.sub(unless_code, block.source) if block.kind in ("prose", "table") else block.source
        for block in blocks(markdown)
    )


_ALT = r"(?<!\\)!\[(?P<alt>(?:[^\[\]\n]|\[[^\[\]\n]*+\])*+)\]"
# The last one of a streamed answer may lack its closing bracket.
_PICTURE = _outside_code(rf"{_ALT}\((?P<inside>(?:[^()\n]|\([^()\n]*+\))*+)(?:\)|\Z)")
_TITLE = re.compile(r"""\s(?:"[^"]*+"|'[^']*+')$""")
_REMOTE = re.compile("https?://", re.IGNORECASE)
_PATH = re.compile(r"(?<!\S)(?:~|\.{1,2}|\w++:)?/\S*/")
_REFERENCE = _outside_code(rf"{_ALT}(?:\[(?P<label>[^\[\]\n]*+)\]|(?!\())")
_DEFINITION = _outside_code(r"^[ ]{0,3}\[(?P<label>[^\[\]\n]++)\]:[ \t]*+\n?(?P<inside>[^\n]++)\n?")
_IMG_TAG = _outside_code(r"(?<!\\)<img\s(?P<attributes>[^<>]*+)>")
_ATTRIBUTE = re.compile(r"""(?<!\S)(src|alt)=(?:"([^"]*+)"|'([^']*+)'|(\S++))""")


def may_have_pictures(markdown: str) -> bool:
    """A quick check, which spares most texts the search."""
    return "![" in markdown or "<img" in markdown


def _local_target(picture: re.Match[str]) -> str | None:
    target = _TITLE.sub("", picture["inside"].strip()).strip().removeprefix("<").removesuffix(">")
    return None if _REMOTE.match(target) else target


def _substitute_pictures(markdown: str, write: Callable[[str, str], str]) -> str:
    """Rewrites each local picture from its description and target. With `![a][1]` goes the line `[1]: path`."""
    targets: dict[str, str | None] = {}
    used: set[str] = set()

    def label_of(found: re.Match[str]) -> str:
        return " ".join((found["label"] or found["alt"]).casefold().split())

    def inline(picture: re.Match[str]) -> str:
        target = _local_target(picture)
        return picture[0] if target is None else write(picture["alt"], target)

    def tag(picture: re.Match[str]) -> str:
        given = {name: "".join(value) for name, *value in _ATTRIBUTE.findall(picture["attributes"])}
        if not (target := given.get("src")) or _REMOTE.match(target):
            return picture[0]
        return write(" ".join(given.get("alt", "").split()), target)

    def note(definition: re.Match[str]) -> str:
        targets.setdefault(label_of(definition), _local_target(definition))
        return ""

    def by_reference(picture: re.Match[str]) -> str:
        if not (target := targets.get(label := label_of(picture))):
            return picture[0]
        used.add(label)
        return write(picture["alt"], target)

    if not may_have_pictures(markdown):
        return markdown
    markdown = _substitute(markdown, _PICTURE, inline)
    if "<img" in markdown:
        markdown = _substitute(markdown, _IMG_TAG, tag)
    if "]:" not in markdown:
        return markdown
    _substitute(markdown, _DEFINITION, note)
    markdown = _substitute(markdown, _REFERENCE, by_reference)
    return _substitute(markdown, _DEFINITION, lambda found: "" if label_of(found) in used else found[0])


def local_pictures(markdown: str) -> list[str]:
    """The targets of the pictures that are not on the web, each once."""
    targets: dict[str, None] = {}

    def note(alt: str, target: str) -> str:
        targets[target] = None
        return NO_PICTURE

    _substitute_pictures(markdown, note)
    return list(filter(None, targets))


def with_pictures(markdown: str, keys: Mapping[str, str] | None = None) -> str:
    """Gives each local picture the image key of its target. One that has none leaves its description, and no path."""

    def write(alt: str, target: str) -> str:
        alt = _PATH.sub("", alt)
        if key := (keys or {}).get(target):
            return "![{}]({})".format(re.sub(r"[`<\\|\[\]]", "", alt), key)
        return f"{NO_PICTURE} {alt}".rstrip()

    return _substitute_pictures(markdown, write)


_MENTION = _outside_code(
    r"""<at\s++(?:user_|open_)?id=["']?(?P<who>ou_[\w-]++)["']?\s*+/?>(?:[^<>\n]{0,80}+</at>)?"""
)


def with_names(markdown: str, names: Mapping[str, str]) -> tuple[str, list[str]]:
    """Turns the mention tags of the people in `names` into their names, and returns whose it found."""
    found: dict[str, None] = {}

    def write(tag: re.Match[str]) -> str:
        if (who := tag["who"]) not in names:
            return tag[0]
        found[who] = None
        # People choose their own names.
        name = re.sub(r"[\s\[\]<>`*_~|\\]+", " ", names[who]).strip()
        return f"@{name}" if name else ""

    return _substitute(markdown, _MENTION, write) if names and "<at" in markdown else markdown, list(found)


def for_a_card(markdown: str) -> str:
    """Mends what a card shows badly: formulas, bare links, emphasis beside punctuation, and indented code."""
    if "$" in markdown or "\\" in markdown:
        markdown = _substitute(markdown, _FORMULA, _formula)
    if "_" in markdown and "://" in markdown:
        markdown = _substitute(markdown, _BARE_URL, _link)
    if "**" in markdown or "~~" in markdown:
        markdown = _substitute(markdown, _EMPHASIS, _emphasis)
    return "".join(_unindented(markdown)) if "```" in markdown or "~~~" in markdown else markdown


def max_growth(markdown: str) -> int:
    """An upper bound on the bytes that `for_a_card` adds, whichever way the text is cut."""
    links = sum(2 * text_size(url) + 4 * url.count("_") for url in _ANY_URL.findall(markdown) if "_" in url)
    return links + sum(size * markdown.count(mark) for mark, size in _GROWTH.items())


_GROWTH = {"**": 3, "~~": 3, "$": 4, "$$": 12, "\\[": 32, "\\(": 8}

_FORMULA = _outside_code(
    r"""^(?P<indent>[ ]*+)(?:\$\$(?P<dollars>[^$`]++)\$\$|\\\[(?P<brackets>(?:[^\\`]|\\[^\[\]])++)\\\])[ ]*+$
    | \$\$(?P<double>[^$`\n]++)\$\$
    | \\\((?P<round>(?:[^\\`\n]|\\[^()\n])++)\\\)
    | \\\[(?P<square>(?:[^\\`\n]|\\[^\[\]\n])++)\\\]
    | (?<![A-Za-z0-9\\$/=])\$(?P<single>[^\s$`][^$`\n]*+)(?<![\s\\])\$(?![A-Za-z0-9_{($])"""
)
_IS_MATHS = re.compile(r"\\[A-Za-z]|[\^_=]|^[A-Za-z]$")


def _formula(found: re.Match[str]) -> str:
    """LaTeX as code. A card cannot typeset it, and as markdown it would lose backslashes and asterisks."""
    source = found[found.lastgroup or 0].strip()
    is_block = found["indent"] is not None
    # Prices, a shell's variables and escaped brackets look like formulas too.
    if not (source and (found["dollars"] or _IS_MATHS.search(source) or (is_block and "\n" in found[0]))):
        return found[0]
    if is_block:
        return f"{found['indent'][:3]}```latex\n{source}\n```"
    return f"`{source}`"


_URL = r"https?://(?:[!#-&*-;=?-Z^_a-z~]|[^\W\x00-\x7f](?<=[/=_-].)|(?<=[^\W\x00-\x7f])\w|\([\w%-]*+\))++"
_ANY_URL = re.compile(_URL)
_BARE_URL = _outside_code(
    rf"""\[[^\[\]\n]*+\](?:\([^\s)]*+|:[ ]*+\S++) | <[^<>\s]++> | (?<![A-Za-z0-9/="'])(?P<url>{_URL})"""
)


def _link(found: re.Match[str]) -> str:
    """A bare URL with an underscore, where a client would end it, as an explicit link."""
    url = (found["url"] or "").rstrip(".,:;!?*~")
    if found.string[found.start() - 1 : found.start()] == "_":
        url = url.rstrip("_")
    if "_" not in url:
        return found[0]
    target = url.replace("(", "%28").replace(")", "%29")
    return f"[{url.replace('_', '&#95;')}]({target}){found[0][len(url) :]}"


_EMPHASIS = _outside_code(
    r"""(?<![*\\])(?P<stars>\*{2,3}+)(?P<bold>[^\s*][^*\n]*+)(?<!\s)(?P=stars)(?!\*)
    | (?<![~\\])~~(?P<struck>[^\s~][^~\n]*+)(?<!\s)~~(?!~)"""
)


def _emphasis(found: re.Match[str]) -> str:
    """CommonMark ignores a mark between punctuation and a letter, as in `**注意：**请`. So part them."""
    mark, inner = found["stars"] or "~~", found["bold"] or found["struck"]
    before, after = (
        found.string[found.start() - 1 : found.start()],
        found.string[found.end() : found.end() + 1],
    )
    if before.isalnum() and (before + inner + after).isascii():  # Such as 2**(n)**k.
        return found[0]
    opening = ZERO_WIDTH_SPACE * (before.isalnum() and _is_punctuation(inner[0]))
    closing = ZERO_WIDTH_SPACE * (after.isalnum() and _is_punctuation(inner[-1]))
    return mark + opening + inner + closing + mark


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


_FENCE_MARGIN = re.compile(rf"[ \t]*+(?:{LIST_MARKER})?(?=[`~])")


def _unindented(markdown: str) -> Iterator[str]:
    """Moves each fence to the first column. That ends its list, so what follows moves too, lest it become code."""
    shift: int | None = 0
    for block in blocks(markdown):
        if block.kind == "fence" and (found := _FENCE_MARGIN.match(block.head)) and found[0]:
            yield _unindented_fence(block, found[0])
            shift = None
            continue
        for line in re.findall(r".*\n|.+", block.source):
            if shift != 0 and line.strip():
                indent = len(line) - len(line.lstrip(" \t"))
                shift = indent if shift is None else min(shift, indent)
                line = line[shift:]
            yield line


def _unindented_fence(fence: Block, margin: str) -> str:
    item = margin.rstrip() + "\n" if margin.strip() else ""
    body = re.sub(rf"(?m)^[ \t]{{1,{len(margin)}}}", "", fence.body)
    return item + fence.head[len(margin) :] + body + fence.foot.lstrip(" \t")
