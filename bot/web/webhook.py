"""Feishu's webhook. A request is verified before anything of it is stored."""

import logging
from collections.abc import Callable

from aiohttp import web

from bot.web.auth import refuse
from bot.web.bodies import BadBody, read_body
from core.clock import Clock
from core.config.settings import Settings, secret_value
from core.lenient_json import JsonObject
from feishu.events import EVENT_TOO_LARGE, MAX_EVENT_BYTES, MalformedEvent
from feishu.webhook import Challenge, ForgedEvent, WebhookVerifier
from handlers.base.receiver import Receiver
from storage.db.errors import StorageUnavailable

log = logging.getLogger(__name__)


class Webhook:
    def __init__(self, settings: Callable[[], Settings], receiver: Receiver, clock: Clock) -> None:
        self._settings, self._receiver, self._clock = settings, receiver, clock

    @property
    def _verifier(self) -> WebhookVerifier:
        settings = self._settings()
        return WebhookVerifier(
            app_id=settings.credentials()[0],
            encrypt_key=secret_value(settings.encrypt_key),
            verification_token=secret_value(settings.verification_token),
        )

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            body = await read_body(request, self._clock, largest=MAX_EVENT_BYTES, too_large=EVENT_TOO_LARGE)
        except BadBody as bad:
            log.warning("Refused a webhook request: %s", bad)
            return bad.response()
        try:
            opened = self._verifier.open(body, request.headers)
        except ForgedEvent as error:
            return _refused(401, str(error))
        except MalformedEvent as error:
            return _refused(400, str(error))
        if isinstance(opened, Challenge):
            return web.json_response({"challenge": opened.challenge})

        responses: list[web.Response] = []

        async def acknowledge(answer: JsonObject | None) -> None:
            responses.append(web.json_response(answer or {}))
            # Written here, since work that must follow the answer comes before we return.
            await responses[0].prepare(request)
            await responses[0].write_eof()

        try:
            await self._receiver.receive(opened, acknowledge, source="webhook")
        except StorageUnavailable:
            if not responses:
                return refuse(503, "The event could not be stored.")
        except ConnectionError:
            log.info("Event %s lost its connection before it was acknowledged", opened.event_id)
        return responses[0]


def _refused(status: int, reason: str) -> web.Response:
    log.warning("Refused a webhook request: %s", reason)
    return refuse(status, reason)
