"""The two languages that we speak."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Language = Literal["zh", "en"]


@dataclass(frozen=True)
class LocalizedText:
    """A text in both English and Chinese."""

    en: str
    zh: str

    def format(self, **values: object) -> "LocalizedText":
        """Fill `{slots}`; a value that is itself a `LocalizedText` is inserted in the matching language."""
        return LocalizedText(en=self._filled("en", values), zh=self._filled("zh", values))

    def in_language(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en

    def _filled(self, language: Language, values: dict[str, object]) -> str:
        return self.in_language(language).format_map(
            {k: v.in_language(language) if isinstance(v, LocalizedText) else v for k, v in values.items()}
        )


def quoted(typed: str, longest: int = 60) -> LocalizedText:
    """The start of what someone typed, with whatever is unprintable escaped."""
    start = typed[:longest]
    return LocalizedText(en=repr(start), zh=f"「{repr(' '.join(start.split()))[1:-1]}」")


def joined(phrases: Iterable[LocalizedText | str], separator: str = "\n") -> LocalizedText:
    parts = [LocalizedText(en=part, zh=part) if isinstance(part, str) else part for part in phrases]
    return LocalizedText(
        en=separator.join(part.en for part in parts), zh=separator.join(part.zh for part in parts)
    )
