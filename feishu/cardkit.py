"""CardKit: cards that exist apart from their message, and whose text can be typed out as it comes."""

import json
from datetime import timedelta
from urllib.parse import quote

from core.clock import Clock
from core.lenient_json import JsonObject, as_object, as_text
from feishu.calls import ApiCalls
from feishu.errors import FeishuError, MissingScope
from feishu.transport import Request

CARDS = "/open-apis/cardkit/v1/cards"
MAX_STREAMING_TIME = timedelta(minutes=10)
SCOPE_RECHECKED_AFTER = timedelta(hours=1)
# Feishu's default, 14 characters a second, falls far behind a model.
TYPEWRITER = {"print_frequency_ms": {"default": 30}, "print_step": {"default": 2}, "print_strategy": "fast"}

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class CardKit:
    """The CardKit API. No call is retried. Feishu applies a change only if its `sequence` is the card's highest yet."""

    def __init__(self, calls: ApiCalls, clock: Clock) -> None:
        self._calls, self._clock = calls, clock
        self._recheck_at = clock.now()
        self.was_refused = False
        """Whether Feishu has refused to create a card for a missing scope since this process started."""

    @property
    def may_be_available(self) -> bool:
        return not self.was_refused or self._clock.now() >= self._recheck_at

    async def create(self, card: JsonObject, *, urgent: bool = False) -> str:
        """Creates a streaming card and returns its id. Nobody sees it until `message_content(card_id)` is sent."""
        request = Request("card_create", "POST", CARDS, body=_packed(card, streaming=True))
        try:
            answer = await self._calls.write(request, urgent=urgent)
        except MissingScope:
            self.was_refused, self._recheck_at = True, self._clock.now() + SCOPE_RECHECKED_AFTER
            raise
        if card_id := as_text(as_object(answer.get("data")).get("card_id")):
            return card_id
        raise FeishuError("Feishu reported success but gave no card_id.")

    async def type_out(
        self, card_id: str, element_id: str, text: str, *, sequence: int, urgent: bool = False
    ) -> None:
        """Sets an element's whole text. What it adds to the previous text appears with a typewriter effect."""
        path = f"{_card_path(card_id)}/elements/{element_id}/content"
        request = Request("card_content", "PUT", path, body={"content": text, "sequence": sequence})
        await self._calls.write(request, target=f"card {card_id}", urgent=urgent)

    async def replace(
        self,
        card_id: str,
        card: JsonObject,
        *,
        sequence: int,
        streaming: bool = False,
        urgent: bool = False,
        dispensable: bool = False,
    ) -> None:
        body: JsonObject = {"card": _packed(card, streaming=streaming), "sequence": sequence}
        request = Request("card_replace", "PUT", _card_path(card_id), body=body)
        await self._calls.write(request, target=f"card {card_id}", urgent=urgent, dispensable=dispensable)


def message_content(card_id: str) -> JsonObject:
    return {"type": "card", "data": {"card_id": card_id}}


def _packed(card: JsonObject, *, streaming: bool) -> JsonObject:
    config = as_object(card.get("config")) | {"streaming_mode": streaming}
    if streaming:
        config["streaming_config"] = TYPEWRITER
    return {"type": "card_json", "data": _to_json(card | {"config": config})}


def _card_path(card_id: str) -> str:
    return f"{CARDS}/{quote(card_id, safe='')}"
