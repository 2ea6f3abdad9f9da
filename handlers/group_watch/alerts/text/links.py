"""Removes from links what changes with each notification. The rest of a link may be all that names the subject."""

import re

from handlers.group_watch.alerts.text.patterns import URL, pattern

_LINK = pattern(URL)
_VOLATILE_PARAMETER = pattern(
    r"(?<=[?&])(?:(?:from|to|start|end|time|ts|timestamp|(?:start|end)_?(?:time|at|ts))=1\d{9}(?:\d{3})?"
    r"|(?:g0\.(?:end|moment)_input|_{0,2}(?:event|trace|request|notification)_?(?:uu)?id|sign|signature|nonce|expires)"
    r"=[^&#]*+)(?:&|(?=#)|$)"
)
_VOLATILE_SEGMENT = pattern(
    r"(?:(?<=[/-]events/)|(?<=/traces/)|(?<=/trace/))(?=[a-f-]{0,64}\d)[\da-f-]{1,64}+(?=[/?#]|$)"
)
_BUILD_NUMBER = pattern(
    r"(?P<before>/(?:builds|pipelines|runs|job/[^/\s]{1,200}+)/|(?:\b(?:build|job number)|任务编号|构建):? ?\[?#)"
    r"(?P<number>\d{1,20}+)\b"
)


def extract_builds(text: str) -> tuple[str, list[str]]:
    """Returns the text without its build numbers, and those. A later build can end a failure, but not repeat it."""
    return _BUILD_NUMBER.sub(r"\g<before>", text), [found["number"] for found in _BUILD_NUMBER.finditer(text)]


def without_volatile_links(text: str) -> str:
    def lasting(link: re.Match[str]) -> str:
        return _VOLATILE_SEGMENT.sub("", _VOLATILE_PARAMETER.sub("", link[0]))

    return _LINK.sub(lasting, text)
