"""The check of the transcription endpoint: it gets a second of silence, in the format of a voice message."""

import struct
from collections.abc import AsyncIterator, Sequence

from yarl import URL

from bot.doctor.check import CheckContext, Finding, Subject
from core.errors import Refusal
from core.language import LocalizedText
from handlers.chat.transcription import transcribe

TRANSCRIPTION = Subject("transcription", LocalizedText(en="Transcription", zh="语音转文字"))

_ACCEPTS = LocalizedText(
    en="{model} at {host} takes a second of silence as a voice message.",
    zh="{host} 上的 {model} 能处理语音（发送了一秒静音）。",
)
_FAILS = LocalizedText(en="Voice messages cannot be transcribed.", zh="语音消息无法转成文字。")

SAMPLES_A_SECOND, FRAMES_A_SECOND = 48_000, 50
SILENT_FRAME = b"\xf8\xff\xfe"
FIRST_PAGE, LAST_PAGE = 2, 4


async def check_transcription(exam: CheckContext) -> AsyncIterator[Finding]:
    if not (service := exam.settings.transcription):
        return
    try:
        await transcribe(service, exam.secrets, exam.clock, a_second_of_silence())
    except Refusal as refusal:
        yield TRANSCRIPTION.failed(_FAILS, refusal.phrase)
    else:
        yield TRANSCRIPTION.ok(_ACCEPTS.format(model=service.model, host=URL(service.base_url).host))


def a_second_of_silence() -> bytes:
    """One channel of Opus in Ogg (RFC 7845)."""
    head = b"OpusHead" + struct.pack("<BBHIhB", 1, 1, 0, SAMPLES_A_SECOND, 0, 0)
    return (
        _page(0, FIRST_PAGE, 0, [head])
        + _page(1, 0, 0, [b"OpusTags" + bytes(8)])
        + _page(2, LAST_PAGE, SAMPLES_A_SECOND, [SILENT_FRAME] * FRAMES_A_SECOND)
    )


def _page(number: int, flags: int, samples: int, packets: Sequence[bytes]) -> bytes:
    before = b"OggS" + struct.pack("<BBqII", 0, flags, samples, 1, number)
    after = bytes([len(packets), *map(len, packets)]) + b"".join(packets)
    return before + struct.pack("<I", _checksum(before + bytes(4) + after)) + after


def _checksum(data: bytes) -> int:
    """Ogg's CRC, which takes the bits in the other order than zlib's."""
    value = 0
    for byte in data:
        value ^= byte << 24
        for _ in range(8):
            value = value << 1 ^ (0x104C11DB7 if value >> 31 else 0)
    return value
