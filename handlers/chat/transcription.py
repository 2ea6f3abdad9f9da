"""The client of an OpenAI-compatible transcription endpoint."""

import asyncio

import aiohttp
from yarl import URL

from core.clock import Clock
from core.config.transcription import Transcription
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import as_text, object_in
from core.network import http_session
from core.secret_store import SecretStore

TRANSCRIPTION_SECONDS = 25
MAX_ANSWER_BYTES = 2**20

NO_KEY = LocalizedText(
    en="{name} is not set: store the key with `larkwatch secret set {name}`.",
    zh="{name} 没有设置，请用 `larkwatch secret set {name}` 保存密钥。",
)
NO_ANSWER = LocalizedText(en="{host} did not answer ({cause}).", zh="{host} 没有响应（{cause}）。")
REFUSED = LocalizedText(
    en="{host} answered HTTP {status} and no text: check the key and [transcription] in config.toml.",
    zh="{host} 返回了 HTTP {status}，没有文字。请检查密钥和 config.toml 里的 [transcription]。",
)


async def transcribe(service: Transcription, secrets: SecretStore, clock: Clock, audio: bytes) -> str:
    """The words in an Ogg Opus recording, which is what Feishu makes. Raises `Refusal`, worded for the owner."""
    url, headers = URL(f"{service.base_url}/audio/transcriptions"), {}
    if name := service.api_key_env:
        if not (key := (await asyncio.to_thread(secrets.lookup, name) or "").strip()):
            raise Refusal(NO_KEY.format(name=name))
        headers["Authorization"] = f"Bearer {key}"
    form = aiohttp.FormData({"model": service.model})
    if service.language:
        form.add_field("language", service.language)
    # Services tell the format by the name, and not all know `.opus`.
    form.add_field("file", audio, filename="voice.ogg", content_type="audio/ogg")
    try:
        async with (
            clock.timeout(TRANSCRIPTION_SECONDS),
            http_session(url, timeout=aiohttp.ClientTimeout(), headers=headers) as session,
            session.post(url, data=form, allow_redirects=False) as response,
        ):
            body = b""
            while len(body) < MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                body += chunk
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Only the type, since the error's text may repeat the key.
        raise Refusal(NO_ANSWER.format(host=url.host, cause=type(error).__name__)) from None
    text = (object_in(body.decode(errors="replace")) or {}).get("text")
    if response.status != 200 or not isinstance(text, str):
        raise Refusal(REFUSED.format(host=url.host, status=response.status))
    return as_text(text).strip()
