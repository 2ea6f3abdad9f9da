"""Parses the body of a call to a hook or a monitor into a payload, within limits.

The standard multipart parser has no limits: it recurses for each level, and takes quadratic time over a header's
parameters.
"""

import codecs
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import collapse_rfc2231_value
from typing import Any
from urllib.parse import parse_qsl, unquote_to_bytes

from pydantic import JsonValue

from core.charsets import ENCODING_NAMES, encoding_of
from core.errors import Refusal
from storage.fields import storable

MAX_PARTS = 1000
MAX_MULTIPART_DEPTH = 8
MAX_HEADER_BYTES = 2 * 2**10
MAX_HEADER_PARAMETERS = 32


@dataclass(frozen=True)
class FormPart:
    name: str
    data: bytes
    charset: str | None
    is_file: bool


def parse_multipart(body: bytes, content_type: str) -> list[FormPart]:
    """Splits a multipart body into its parts. Raises `Refusal`."""
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    try:
        message = BytesParser(_BoundedMessage, policy=_BoundedHeaders()).parsebytes(head + body)
        parts = [
            FormPart(_field_of(part), data, part.get_content_charset(), is_file=bool(part.get_filename()))
            for part in message.walk()
            if isinstance(data := part.get_payload(decode=True), bytes)
        ]
    except (
        MessageError,
        LookupError,
        ValueError,
        TypeError,
    ):  # A malformed parameter can cause any of these.
        raise Refusal(
            "A header of the multipart body cannot be read: write its parameters in UTF-8."
        ) from None
    if not message.is_multipart():
        raise Refusal("The multipart body does not match the boundary in its Content-Type.")
    return parts


def check_header(header: str) -> None:
    if len(header) > MAX_HEADER_BYTES or header.count(";") > MAX_HEADER_PARAMETERS:
        raise Refusal(
            f"A header is over {MAX_HEADER_BYTES // 2**10} KB or {MAX_HEADER_PARAMETERS} parameters: shorten it."
        )


def _field_of(part: Message) -> str:
    """A part's field name. Several files in one field may come as unnamed nested parts, which take its name."""
    ancestors = part.ancestors if isinstance(part, _BoundedMessage) else ()
    return next(filter(None, map(_name_of, (part, *reversed(ancestors)))), "")


def _name_of(part: Message) -> str:
    name = collapse_rfc2231_value(part.get_param("name", "", header="content-disposition"))
    return str(make_header(decode_header(name)))  # .NET encodes a name like an email's subject.


class _BoundedHeaders(Compat32):
    """A parser policy that limits the size of headers.

    The newer policies parse a header again at each access, slowly, and recurse into its comments.
    """

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        check_header("".join(sourcelines))
        return super().header_source_parse(sourcelines)

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value.encode(errors="surrogateescape").decode(errors="replace")


class _BoundedMessage(Message):
    """Limits the depth and number of parts in `attach`, which the parser calls before it reads each part."""

    ancestors: tuple["_BoundedMessage", ...] = ()
    descendants = 0

    def get_content_type(self) -> str:
        """Treats an uploaded email as plain text, since it would lose its headers if it were parsed."""
        declared = super().get_content_type()
        return "text/plain" if declared.startswith("message/") else declared

    def attach(self, payload: Any) -> None:
        payload.ancestors = (*self.ancestors, self)
        root = payload.ancestors[0]
        root.descendants += 1
        if len(payload.ancestors) > MAX_MULTIPART_DEPTH:
            raise Refusal(
                f"The multipart body is nested more than {MAX_MULTIPART_DEPTH} levels deep: flatten it."
            )
        if root.descendants > MAX_PARTS:
            raise Refusal(f"The multipart body has over {MAX_PARTS:,} parts: send JSON instead.")
        super().attach(payload)


MAX_JSON_DEPTH = 64
MAX_AGENT_CHARACTERS = 28_000
FORM = "application/x-www-form-urlencoded"
TOO_DEEP = f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep: flatten it."

_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
"""Python codecs that are refused as charsets. The first two take quadratic time."""
_FIELD = re.compile(r"[\w.\[\]%+*~-]++=")


def payload_of(body: bytes, content_type: str, query: Iterable[tuple[str, str]] = ()) -> JsonValue:
    """Parses a body, judging also by its content, since `curl -d` labels everything as a form. Raises `Refusal`."""
    if not body.strip():
        return _storable(_fields(query) or None)
    kind, charset = _declared(content_type)
    if kind == "multipart/form-data":
        return _storable(
            _form((part.name, _text_of_part(part)) for part in parse_multipart(body, content_type))
        )
    text = _decoded(body, charset).strip()
    if kind.endswith(("/json", "+json")):
        try:
            return _storable(_json(text))
        except ValueError as error:
            raise Refusal(
                f"The body is not valid JSON ({error}): correct it, or send it as text/plain."
            ) from None
    if kind == FORM and all(_FIELD.match(field) for field in text.rstrip("&").split("&")):
        encoding = _encoding(unquote_to_bytes(storable(text)), charset)
        return _storable(_form(parse_qsl(text, keep_blank_values=True, encoding=encoding)))
    return _storable(_json_or_text(text))


def truncate_for_agent(payload: JsonValue) -> JsonValue:
    """The whole payload if it fits in `MAX_AGENT_CHARACTERS`, and otherwise its start, marked as truncated."""
    if len(_dumped(payload)) <= MAX_AGENT_CHARACTERS:
        return payload
    whole = payload if isinstance(payload, str) else _dumped(payload)
    start = whole[:MAX_AGENT_CHARACTERS]
    while len(_dumped(start)) > MAX_AGENT_CHARACTERS:
        start = start[: len(start) * 9 // 10]
    return {"truncated": True, "characters": len(whole), "start": start}


def _dumped(payload: JsonValue) -> str:
    return json.dumps(payload, ensure_ascii=False)


def _declared(content_type: str) -> tuple[str, str | None]:
    """The media type and the charset in a Content-Type header."""
    check_header(content_type)
    declared = Message()
    declared["Content-Type"] = content_type.encode(errors="replace").decode()
    try:
        return declared.get_content_type(), declared.get_content_charset()
    except (ValueError, TypeError):
        raise Refusal("Content-Type cannot be read: write it like text/plain; charset=utf-8.") from None


def _decoded(body: bytes, charset: str | None) -> str:
    return body.decode(_encoding(body, charset)).removeprefix("\ufeff")


def _encoding(body: bytes, charset: str | None) -> str:
    """The declared or detected encoding of the body. Raises `Refusal` unless the body is valid in it."""
    if not charset:
        if not (encoding := encoding_of(body)):
            raise Refusal(f"The body is not text in {ENCODING_NAMES}: declare its charset in Content-Type.")
        return encoding
    try:
        encoding = codecs.lookup(charset).name
        if encoding in _NOT_CHARSETS:
            raise LookupError(encoding)
        # On the web both labels stand for the larger set, and Windows sends GBK as gb2312.
        encoding = "gb18030" if encoding in ("gb2312", "gbk") else encoding
        body.decode(encoding)
    except UnicodeDecodeError as error:
        raise Refusal(
            f"The body is not valid {encoding} at byte {error.start}: correct it, or the charset that it declares."
        ) from None
    except (LookupError, ValueError):
        raise Refusal("The declared charset is unknown: send UTF-8, or name one such as gb18030.") from None
    return encoding


def _json(text: str) -> JsonValue:
    try:
        parsed: JsonValue = json.loads(
            text, strict=False
        )  # A shell pastes line ends into strings as they are.
    except RecursionError:
        raise Refusal(TOO_DEEP) from None
    return parsed


def _json_or_text(text: str) -> JsonValue:
    try:
        return _json(text) if text.startswith(("{", "[")) else text
    except ValueError:
        return text


def _form(pairs: Iterable[tuple[str, str]]) -> JsonValue:
    """GitHub and Travis put their JSON in a form's only field."""
    fields = _fields(pairs)
    inner = fields.get("payload") if len(fields) == 1 else None
    return _json_or_text(inner) if isinstance(inner, str) else fields


def _fields(pairs: Iterable[tuple[str, str]]) -> dict[str, JsonValue]:
    values: dict[str, list[JsonValue]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


def _text_of_part(part: FormPart) -> str:
    """A part's text. A binary file, such as a screenshot, becomes a placeholder, so that the call is not refused."""
    if part.is_file and not part.charset and not encoding_of(part.data):
        return f"[a file of {len(part.data)} bytes that is not text]"
    return _decoded(part.data, part.charset)


def _storable(value: JsonValue, depth: int = 0) -> JsonValue:
    """The value, cleaned of whatever strict JSON, UTF-8 or PostgreSQL cannot hold."""
    if depth > MAX_JSON_DEPTH:
        raise Refusal(TOO_DEEP)
    match value:
        case str():
            return storable(value)
        case float() if not math.isfinite(value):
            return str(value)
        case list():
            return [_storable(item, depth + 1) for item in value]
        case dict():
            return {str(_storable(name)): _storable(item, depth + 1) for name, item in value.items()}
    return value
