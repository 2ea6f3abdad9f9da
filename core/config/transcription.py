"""The settings of the service that turns voice messages into text."""

import re

from pydantic import BaseModel, field_validator


class Transcription(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    """An endpoint that is compatible with OpenAI's `/audio/transcriptions`."""

    base_url: str
    model: str
    api_key_env: str | None = None
    language: str | None = None

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, value: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#@]+[^\s?#]*", value):
            raise ValueError("use the API's address, such as https://api.openai.com/v1")
        return value.rstrip("/").removesuffix("/audio/transcriptions")

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, value: str | None) -> str | None:
        if value and not re.fullmatch(r"(?!LARKWATCH_)[A-Z_][A-Z0-9_]*", value):
            raise ValueError(
                "give a name in capitals that does not begin with LARKWATCH_, and store the key itself with"
                " `larkwatch secret set NAME`"
            )
        return value
