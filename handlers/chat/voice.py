"""Finds the words of a voice message, and tells its sender what was heard, or why nothing was."""

import asyncio
import json
import logging

from cards.agents.turn import heard_line
from core.address import Address
from core.errors import Refusal
from core.language import LocalizedText, joined
from core.lenient_json import JsonObject, as_int, as_text, object_in
from core.secret_store import SecretStore
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError
from feishu.messages import Message
from handlers.base.deferral import fetch_with_timeout
from handlers.base.messenger import Messenger
from handlers.base.services import Services
from handlers.chat.transcription import transcribe
from storage.db.transaction import Transaction
from storage.repositories.outbox import new_delivery_id

log = logging.getLogger(__name__)

MAX_MINUTES = 5
MAX_BYTES = 10 * 2**20
DOWNLOAD_SECONDS = 15

NO_WORDS = LocalizedText(
    en="I have no transcript of this voice message, so the agent gets only the recording. To give it the words,"
    " have Feishu convert your speech to text before you send it, or type them.",
    zh="这条语音没有转成文字，Agent 只能拿到录音。要让它知道你说了什么，请先用飞书的语音转文字再发送，或者直接打字。",
)
NOT_SET_UP = LocalizedText(
    en="To have voice messages transcribed, add [transcription] to config.toml: see docs/settings.md.",
    zh="想自动转写语音，请在 config.toml 里添加 [transcription]，详见 docs/settings.md。",
)
TOO_LONG = LocalizedText(
    en="I transcribe up to {minutes} minutes and {size} MB.",
    zh="最多只能转写 {minutes} 分钟、{size} MB 的语音。",
).format(minutes=MAX_MINUTES, size=MAX_BYTES >> 20)
NOTHING_HEARD = LocalizedText(en="No speech was recognised in it.", zh="没有识别出任何内容。")
FAILED = LocalizedText(en="Transcribing it failed.", zh="转写失败了。")


class VoiceInput:
    """The one voice message that a request may have: the request itself, or one of the asker's own that it quotes."""

    def __init__(self, services: Services, asker: str) -> None:
        self._services, self._asker = services, asker
        self.heard: str | None = None
        self._problem: list[LocalizedText] | None = None

    async def with_transcript(self, message: Message) -> Message:
        """The message with its `speech_to_text`, if it can have one. Raises `FeishuError` for a temporary failure."""
        is_first = self.heard is None and self._problem is None
        if (
            not (message.msg_type == "audio" and message.sender_id == self._asker and is_first)
            or message.deleted
        ):
            return message
        content = object_in(message.content) or {}
        self.heard = as_text(content.get("speech_to_text")).strip() or await self._transcribe(
            message, content
        )
        if not self.heard:
            return message
        return message.model_copy(update={"content": json.dumps(content | {"speech_to_text": self.heard})})

    async def report(
        self, tx: Transaction, messenger: Messenger, address: Address, event_id: int, *, has_card: bool
    ) -> None:
        """Tells the asker why there are no words, or what was heard unless the answer's card will."""
        if self._problem is not None:
            await messenger.send_text(tx, address, joined([NO_WORDS, *self._problem]), event_id=event_id)
        elif self.heard and not has_card:
            await messenger.send_text(tx, address, joined([heard_line(self.heard)]), event_id=event_id)

    async def _transcribe(self, message: Message, content: JsonObject) -> str | None:
        services = self._services
        is_owner = self._asker == services.identity.owner
        if not (service := services.settings.transcription):
            self._problem = [NOT_SET_UP] * is_owner
            return None
        try:
            if not (audio := await self._download(message, content)):
                self._problem = [TOO_LONG]
            elif words := await transcribe(service, SecretStore(services.home), services.clock, audio):
                return words
            else:
                self._problem = [NOTHING_HEARD]
        except Refusal as refusal:
            log.warning("Voice message %s was not transcribed: %s", message.message_id, refusal)
            # The cause names the owner's service and settings, which a group should not see.
            is_alone = is_owner and message.chat_type == "p2p"
            self._problem = [FAILED, *[refusal.phrase] * is_alone]
        return None

    async def _download(self, message: Message, content: JsonObject) -> bytes | None:
        """The recording, or None if it is over a limit."""
        if (as_int(content.get("duration")) or 0) > MAX_MINUTES * 60_000:
            return None
        services, key = self._services, as_text(content.get("file_key"))
        copy = services.home.spool / new_delivery_id()
        try:
            download = services.feishu.download(message.message_id, key, "audio", copy)
            saved = await fetch_with_timeout(services.clock, DOWNLOAD_SECONDS, download)
            return await asyncio.to_thread(copy.read_bytes) if saved.size <= MAX_BYTES else None
        except FeishuError as error:
            if is_temporary(error):
                raise
            raise Refusal(str(error)) from error
        finally:
            await asyncio.to_thread(copy.unlink, missing_ok=True)
