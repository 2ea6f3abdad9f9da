"""Decodes bytes that declare no charset."""

ENCODINGS = ("utf_8", "utf_16", "gb18030")
"""In order of preference. Windows writes the last two, and UTF-16 counts only with its byte-order mark."""
ENCODING_NAMES = "UTF-8, GB 18030, or UTF-16 with its byte-order mark"


def encoding_of(data: bytes) -> str | None:
    """The first of `ENCODINGS` in which `data` is valid, or None."""
    from charset_normalizer import from_bytes  # Most commands read no text.

    # The library's scores suit prose: they refuse a log full of symbols, and take "25°C" in UTF-8 for Chinese.
    matches = from_bytes(
        data, cp_isolation=list(ENCODINGS), threshold=float("inf"), preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=None)


def text_of(data: bytes) -> str | None:
    """Decodes `data`, and drops its byte-order mark. None if it is valid in none of `ENCODINGS`."""
    encoding = encoding_of(data)
    return data.decode(encoding).removeprefix("\ufeff") if encoding else None
