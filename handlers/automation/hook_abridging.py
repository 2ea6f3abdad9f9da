"""Shortens a large payload from GitHub or GitLab, and keeps its shape.

Their most useful fields, such as `head_commit`, `repository` and `sender`, may come last, so a cut would lose them.
"""

import json

from pydantic import JsonValue

STEPS = ((100, 10_000), (20, 4000), (5, 1000), (2, 200))
"""The most items in a list and characters in a text, for each try."""
WEB_LINKS = ("html_url", "web_url", "target_url", "details_url", "diff_url", "clone_url", "git_http_url")


def abridged(payload: JsonValue, room: int) -> JsonValue:
    """The payload if its JSON has at most `room` characters, and otherwise one that does, marked `truncated`."""
    if len(whole := _dumped(payload)) <= room:
        return payload
    if isinstance(payload, dict):
        for items, characters in STEPS:
            if len(_dumped(shorter := _shortened(payload | {"truncated": True}, items, characters))) <= room:
                return shorter
    return {"truncated": True, "characters": len(whole), "start": whole[: room // 3]}


def _shortened(value: JsonValue, items: int, characters: int) -> JsonValue:
    match value:
        case str() if len(value) > characters:
            return f"{value[:characters]}… [{len(value) - characters} more characters]"
        case list():
            rest = [f"[{len(value) - items} more items]"] if len(value) > items else []
            return [*(_shortened(item, items, characters) for item in value[:items]), *rest]
        case dict():
            kept = (name for name in value if name in WEB_LINKS or not name.endswith("_url"))
            return {name: _shortened(value[name], items, characters) for name in kept}
    return value


def _dumped(payload: JsonValue) -> str:
    return json.dumps(payload, ensure_ascii=False)
