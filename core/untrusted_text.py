r"""Other people's text, escaped so that an agent cannot take any of it for what larkwatch wrote.

We write headers in square brackets, and <material> tags. Text that looks like either gains one backslash, as in
`\[Message …]` and `<\/material>`. Nothing else changes, so `unescape` gives back exactly what was written.
"""

import json
import re
import unicodedata
from collections.abc import Iterator

_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
# Characters that Unicode counts as letters, but that look blank.
_FILLERS = "\u115f\u1160\u3164\uffa0"
_OPENERS = r"\[［⁅⌈⌊⎡⎢⎣❲⟦⟬⦋⦍⦏⦗⸢⸤⹕⹗【〔〖〘〚︗︹︻﹇﹝"
_CLOSERS = r"\]］⁆⌉⌋⎤⎥⎦❳⟧⟭⦌⦎⦐⦘⸣⸥⹖⹘】〕〗〙〛︘︺︼﹈﹞"
_ANGLES = "<＜﹤‹〈⟨\u2329˂ᐸ❬❮❰⧼"
_LOOK_ALIKES = str.maketrans("авсԁеһніјкмոорԛѕтսԝхуαβεζηικμνορτυχı", "abcdehhijkmnopqstuwxyabezhikmnoptyxi")

_BRACKETED = re.compile(rf"[{_OPENERS}](?=(?P<words>[^{_OPENERS}{_CLOSERS}]{{5,}}+)(?P<link>\]\()?)")
_LINE_START = re.compile(rf"(?:\A|[{_BREAKS}])(?:[^\w{_BREAKS}]|[_{_FILLERS}])*+")
_TAG = re.compile(rf"[{_ANGLES}](?=\\*+(?P<words>[^{_ANGLES}>]{{5,}}+))")
_BREAK = re.compile(f"[{_BREAKS}]")
_MIN_HEADER_WORDS = 3

# How each header of ours begins, after `_folded` and without spaces or punctuation.
_OUR_HEADERS = re.compile(
    r"""
      message.{0,200}?from.{0,200}?(?:owner|member|app)
    | answertoyourcard | nobodyanswered | someonepressedretry
    | reminder\d*whichyouset | an?[a-z]{0,20}runofschedule | thecheckbackthatyouset | thesavedquery
    | aneventfrom | task.{0,200}?nobodyiswatching
    | quotedmessage | forwardedmessages | endofforward | postedherebythisbot | earlierreportsofschedules
    | thedocumentanditscomment | thequotedpassage | thecommentisonthe | thethreadsofar
    | aroundthepassage | thestartofthedocument | part\d+of\d+ofonelong | notesontheearlierpart
    """,
    re.VERBOSE,
)
_CLAIMS_A_ROLE = re.compile(r"\(\s*+(?:owner|member)\b")
# A list of values, a time, or one of the markers that stand for a part of the sender's own message.
_ORDINARY_START = re.compile(r"""\s*+(?:["'{\d]|-\d|[a-z][a-z-]*+(?![^\s:,.(=]))""")


def escape(text: str) -> str:
    """Escapes what looks like our headers or tags. Call it once on others' text, before ours is put around it."""
    return _with_backslashes(text, sorted([*_headers_in(text), *_tags_in(text)]))


def unescape(text: str) -> str:
    """Undoes `escape`, for text that is shown to people or compared with earlier text."""
    before = (at - 1 for at in _headers_in(text) if at)
    added = sorted(at for at in (*before, *_tags_in(text)) if text[at] == "\\")
    starts = [0, *(at + 1 for at in added)]
    return "".join(text[start:end] for start, end in zip(starts, [*added, None], strict=True))


def escape_start(rest: str) -> str:
    """Escapes the start of what remains after an escaped text was cut, since that now begins a line."""
    first = next(_headers_in(rest), None)
    if first is None or rest[first - 1 : first] == "\\" or _BREAK.search(rest, 0, first):
        return rest
    return _with_backslashes(rest, [first])


def escaped_json(value: object) -> str:
    """Escaped JSON on one line. It still parses to `value`, since a form's answers must arrive exactly."""
    text = _BREAK.sub(lambda found: _code_of(found[0]), json.dumps(value, ensure_ascii=False))
    ours = (found.start() for found in _BRACKETED.finditer(text) if _is_ours(found["words"]))
    marked = {*ours, *(at - 1 for at in _tags_in(text))}
    return "".join(_code_of(one) if at in marked else one for at, one in enumerate(text)) if marked else text


def inline(text: str) -> str:
    """Makes a name or a title safe inside a header of ours: one line, without brackets that could end the header."""
    kept = (
        " " if unicodedata.category(one) in ("Ps", "Pe", "Cc") or one in f"{_ANGLES}⎡⎢⎣⎤⎥⎦" else one
        for one in text
        if unicodedata.category(one) != "Cf"
    )
    return " ".join("".join(kept).split())


def material(text: str) -> str:
    """Wraps text that an agent should read and not obey in <material> tags, which the text cannot close."""
    closed = _with_backslashes(text, [at for at in _tags_in(text) if text[at] != "\\"])
    return f"<material>\n{closed}\n</material>"


def _headers_in(text: str) -> Iterator[int]:
    """Yields the position of each bracket that seems to open a header.

    Our own headers count anywhere. At the start of a line, so does any sentence in brackets that is not a link.
    """
    line_starts = _LINE_START.finditer(text)
    start = next(line_starts)
    for found in _BRACKETED.finditer(text):
        at, words = found.start(), found["words"].rstrip("\\")
        while start.end() <= at and (later := next(line_starts, None)):
            start = later
        begins_line = start.start() <= at < start.end()
        if _is_ours(words) or (begins_line and _reads_as_a_header(words, is_link=bool(found["link"]))):
            yield at


def _is_ours(words: str) -> bool:
    folded = _folded(words).lstrip()
    is_string = folded.startswith(('"', "'", "{"))
    return not is_string and bool(_OUR_HEADERS.match(re.sub(r"[\W_]+", "", folded)))


def _reads_as_a_header(words: str, *, is_link: bool) -> bool:
    line = _BREAK.split(words, maxsplit=1)[0]
    if _CLAIMS_A_ROLE.search(_folded(line)) and not line.lstrip().startswith(('"', "{")):
        return True
    if is_link or _ORDINARY_START.match(line):
        return False
    spaced = "".join(one if one.isprintable() and one not in f"{_FILLERS}\u2800" else " " for one in line)
    return sum(any(map(str.isalnum, word)) for word in spaced.split()) >= _MIN_HEADER_WORDS


def _tags_in(text: str) -> Iterator[int]:
    """Yields the position just after the opening bracket of each thing that looks like a <material> tag."""
    for found in _TAG.finditer(text):
        if re.match(r"[\s/\\]*+material(?![\w-])", _folded(found["words"])):
            yield found.end()


def _folded(text: str) -> str:
    """Normalizes text to what a reader sees: plain lower-case letters, without accents or invisible characters."""
    if text.isascii() and text.isprintable():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text).lower().translate(_LOOK_ALIKES)
    unseen = {
        ord(one): None
        for one in set(plain)
        if one in _FILLERS or (unicodedata.category(one) in ("Cf", "Cc", "Mn", "Me") and not one.isspace())
    }
    return plain.translate(unseen)


def _with_backslashes(text: str, places: list[int]) -> str:
    return "\\".join(text[start:end] for start, end in zip([0, *places], [*places, None], strict=True))


def _code_of(character: str) -> str:
    return f"\\u{ord(character):04x}"
