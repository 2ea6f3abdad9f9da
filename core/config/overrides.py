"""The settings that the owner changed in `/menu`, which override the configured ones."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ValidationError

from core.config.settings import Settings

OVERRIDES = "assistant settings"
"""The key under which they are stored."""
EDITABLE = ("default_expert", "group_conversation", "private_chats", "guest_expert")
COMMENT_AUTHORS = ("comment_authors", "comment_authors_expert")

Value = str | bool | tuple[str, ...] | None
Values = dict[str, Value]


class Override(BaseModel, frozen=True):
    value: Value
    over: Value
    """The configured value that it replaced. If the configuration changes that value, this override lapses."""


class Overrides(BaseModel, frozen=True):
    by_key: dict[str, Override] = {}

    @property
    def values(self) -> Values:
        return {key: override.value for key, override in self.by_key.items()}

    def with_changes(self, configured: Settings, changes: Values) -> Self:
        """A copy with `changes` applied. Changing a setting back to its configured value removes its override."""
        by_key = dict(self.by_key)
        for key, value in changes.items():
            over = by_key.pop(key).over if key in by_key else getattr(configured, key)
            if value != over:
                by_key[key] = Override(value=value, over=over)
        return type(self)(by_key=by_key)

    def still_valid(self, configured: Settings) -> Self:
        """The overrides that still apply. One that lets people in lapses with their expert."""
        kept = {
            key: override
            for key, override in self.by_key.items()
            if override.over == getattr(configured, key)
            and (not key.endswith("_expert") or override.value in (None, *configured.experts))
        }
        opening = ["private_chats"] if self.values.get("private_chats") == "everyone" else []
        if opening and "guest_expert" in self.by_key.keys() - kept.keys():
            kept.pop("private_chats", None)
        if "comment_authors_expert" in self.by_key.keys() - kept.keys() and self.values.get(
            "comment_authors"
        ):
            kept.pop("comment_authors", None)
        merged = {key: getattr(configured, key) for key in COMMENT_AUTHORS} | type(self)(by_key=kept).values
        if merged["comment_authors"] and not merged["comment_authors_expert"]:
            kept = {key: override for key, override in kept.items() if key not in COMMENT_AUTHORS}
        for key in (*opening, "guest_expert", "default_expert"):
            if not is_valid(configured, {name: one.value for name, one in kept.items()}):
                kept.pop(key, None)
        return type(self)(by_key=kept)


def is_valid(settings: Settings, changes: Mapping[str, Value]) -> bool:
    try:
        Settings.model_validate(dict(settings) | dict(changes))
    except ValidationError:
        return False
    return True
