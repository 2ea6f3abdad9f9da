"""The pieces that the patterns share. Each repetition is bounded or possessive, so that time stays linear."""

import re

START = r"(?<![\w./@#-])"
"""Matches where a value may begin: not within a name such as db-03, a path or an address."""
END = r"(?![\w/@]|[-.:]\w)"
FIELD = r"(?:^|(?<=[,;|(\[{] )|(?<=[,;|(\[{]))"
"""Where a label may begin."""
SEP = r"""(?:["'\]]? ?[:=] ?\n?["']?|\] ?|\n| \| )"""
"""Matches the separator between a label and its value, which a card often puts on the next line."""
NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,20}+)(?:\.\d{1,20}+)?+(?:e[-+]?\d{1,3})?+"
URL = r"https?://[^\s<>\"'()\[\]一-鿿。]++"


def pattern(source: str) -> re.Pattern[str]:
    """Compiles a pattern in which Chinese characters are not word characters, since Chinese has no spaces."""
    return re.compile(source, re.ASCII | re.IGNORECASE | re.MULTILINE)
