"""The long connection's frames: one small proto2 message, which needs no protobuf library."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

log = logging.getLogger(__name__)

CONTROL, DATA = 0, 1
MAX_FIELDS = 256  # Headers included. A real frame has under 20.

# A tag is a field's number and its wire type.
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_SEQ_ID, _LOG_ID, _SERVICE, _METHOD = (number << 3 | _VARINT for number in (1, 2, 3, 4))
_HEADER, _PAYLOAD = (number << 3 | _BYTES for number in (5, 8))
_KEY, _VALUE = (number << 3 | _BYTES for number in (1, 2))


class MalformedFrame(ValueError):
    pass


@dataclass(slots=True)
class Frame:
    method: int
    headers: dict[str, str]
    payload: bytes = field(repr=False)
    rest: bytes = field(repr=False)
    """The raw bytes of every field but the payload. An answer repeats these fields, unknown ones included."""

    def answer(self, payload: bytes, *, milliseconds: int) -> bytes:
        return self.rest + _header("biz_rt", str(milliseconds)) + _delimited(_PAYLOAD, payload)


def encode(
    *,
    service: int,
    method: int,
    headers: Mapping[str, str],
    payload: bytes = b"",
    seq_id: int = 0,
    log_id: int = 0,
) -> bytes:
    # The four numbers are required fields, so they are written even when zero.
    numbers = ((_SEQ_ID, seq_id), (_LOG_ID, log_id), (_SERVICE, service), (_METHOD, method))
    parts = [bytes([tag]) + _varint(number) for tag, number in numbers]
    parts += [_header(key, value) for key, value in headers.items()]
    if payload:
        parts.append(_delimited(_PAYLOAD, payload))
    return b"".join(parts)


def ping(service: int) -> bytes:
    return encode(service=service, method=CONTROL, headers={"type": "ping"})


def decode(data: bytes) -> Frame:
    method, headers, payload, rest = None, {}, b"", []
    for tag, at, start, end in _fields(data):
        if tag == _PAYLOAD:
            payload = data[start:end]
            continue
        rest.append(data[at:end])
        if tag == _HEADER:
            key, value = _read_header(data[start:end])
            headers[key] = value
        elif tag == _METHOD:
            method = _read_varint(data, start)[0]
    if method is None:
        raise MalformedFrame("it has no method")
    return Frame(method, headers, payload, b"".join(rest))


def _read_header(data: bytes) -> tuple[str, str]:
    key = value = ""
    for tag, _, start, end in _fields(data):
        if tag == _KEY:
            key = data[start:end].decode(errors="replace")
        elif tag == _VALUE:
            value = data[start:end].decode(errors="replace")
    return key, value


def _fields(data: bytes) -> list[tuple[int, int, int, int]]:
    """Each field's tag, where it begins, and where its value starts and ends."""
    found: list[tuple[int, int, int, int]] = []
    at = 0
    while at < len(data):
        if len(found) == MAX_FIELDS:
            raise MalformedFrame(f"it has over {MAX_FIELDS} fields")
        tag, start, end = _field(data, at)
        found.append((tag, at, start, end))
        at = end
    return found


def _field(data: bytes, at: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, and where its value starts and ends."""
    tag, start = data[at], at + 1
    if tag > 0x7F:
        tag, start = _read_varint(data, at)
    wire_type = tag & 7
    if wire_type == _BYTES:
        length, start = _read_varint(data, start)
        end = start + length
    elif wire_type == _VARINT:
        end = _read_varint(data, start)[1]
    elif wire_type in (_FIXED32, _FIXED64):
        end = start + (4 if wire_type == _FIXED32 else 8)
    else:
        raise MalformedFrame(f"it has a field of wire type {wire_type}")
    if end > len(data):
        raise MalformedFrame("it ends inside a field")
    return tag, start, end


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise MalformedFrame("it has a number without an end")


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1  # a negative int32 is written as its 64-bit complement
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _delimited(tag: int, value: bytes) -> bytes:
    return b"%c%b%b" % (tag, _varint(len(value)), value)


def _header(key: str, value: str) -> bytes:
    return _delimited(_HEADER, _delimited(_KEY, key.encode()) + _delimited(_VALUE, value.encode()))


@dataclass(slots=True)
class _Unfinished:
    count: int
    touched_at: datetime
    parts: dict[int, bytes] = field(default_factory=dict)
    size: int = 0


class Reassembler:
    """Joins a payload that came in several frames. One that it drops is not acknowledged, so Feishu resends it."""

    MAX_PARTS = 1024
    MAX_UNFINISHED = 256
    MAX_BYTES = 32 << 20
    PATIENCE = timedelta(seconds=10)

    def __init__(self) -> None:
        self._unfinished: dict[str, _Unfinished] = {}  # the least recently updated comes first
        self.size = 0

    def add(self, frame: Frame, now: datetime) -> bytes | None:
        """The whole payload, if this frame completes one."""
        try:
            count = int(frame.headers.get("sum") or 1)
            if count <= 1:
                return frame.payload
            key, index = frame.headers["message_id"], int(frame.headers["seq"])
        except (KeyError, ValueError):
            raise MalformedFrame("it does not say which part of what it is") from None
        if not 0 <= index < count <= self.MAX_PARTS:
            raise MalformedFrame("its part number is out of range")
        self._drop_excess(now)
        whole = self._take(key)
        if whole is None or whole.count != count:
            whole = _Unfinished(count, now)
        whole.size += len(frame.payload) - len(whole.parts.get(index, b""))
        whole.parts[index], whole.touched_at = frame.payload, now
        if len(whole.parts) == count:
            return b"".join(whole.parts[part] for part in range(count))
        self._unfinished[key] = whole
        self.size += whole.size
        self._drop_excess(now)
        return None

    def _take(self, key: str) -> _Unfinished | None:
        if whole := self._unfinished.pop(key, None):
            self.size -= whole.size
        return whole

    def _drop_excess(self, now: datetime) -> None:
        while self._unfinished:
            key, oldest = next(iter(self._unfinished.items()))
            crowded = len(self._unfinished) > self.MAX_UNFINISHED or self.size > self.MAX_BYTES
            if not crowded and now - oldest.touched_at <= self.PATIENCE:
                return
            self._take(key)
            log.warning("Gave up on a split event with %d of its %d parts", len(oldest.parts), oldest.count)
