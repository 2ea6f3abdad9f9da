"""Reading JSON that others wrote: any field may be missing, null or of another type."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

JsonObject = dict[str, Any]

MAX_DEPTH = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TIMESTAMP = re.compile(r"([0-9]{1,16})(?:\.[0-9]*)?")


def load_json(raw: bytes | str) -> Any:
    """Parse JSON into values that are safe to store and to encode. Raises `ValueError`."""
    import pydantic_core  # Imported here, since the MCP proxy needs this module and none of pydantic.

    data = raw.encode(errors="surrogatepass") if isinstance(raw, str) else raw
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError:
        return _load_damaged(raw if isinstance(raw, str) else raw.decode(errors="replace"))
    return scrubbed(value) if b"\\u0000" in data else value


def _load_damaged(text: str) -> Any:
    # Text that was cut inside an emoji holds half a surrogate pair, which the quick parser refuses.
    try:
        return scrubbed(json.loads(text, strict=False, parse_constant=lambda _: None))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def scrubbed(value: Any, depth: int = 0) -> Any:
    """A copy without lone surrogates, which UTF-8 cannot encode, or NULs, which PostgreSQL cannot store."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if depth > MAX_DEPTH:
        raise ValueError("JSON is nested too deeply")
    if isinstance(value, dict):
        return {scrubbed(key): scrubbed(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, depth + 1) for item in value]
    return value


def object_in(raw: object) -> JsonObject | None:
    """`raw` as a JSON object, parsed first if it is text or bytes. None if it is not an object."""
    if isinstance(raw, str | bytes):
        try:
            raw = load_json(raw)
        except ValueError:
            return None
    return raw if isinstance(raw, dict) else None


def json_at(value: Any, *keys: str) -> Any:
    """The value at a path of keys in JSON of any shape, or None."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else ""


def as_int(value: object) -> int | None:
    try:
        return int(as_text(value))
    except ValueError:
        return None


def as_time(value: object) -> datetime | None:
    """Parses a timestamp. Feishu counts in seconds, milliseconds or microseconds; only the length tells which."""
    match = _TIMESTAMP.fullmatch(as_text(value))
    if not match or not (count := int(match[1])):
        return None
    digits = len(match[1])
    scale = 1_000_000 if digits <= 11 else 1_000 if digits <= 14 else 1
    return _EPOCH + timedelta(microseconds=count * scale)
