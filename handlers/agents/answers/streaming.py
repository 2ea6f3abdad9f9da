"""Streams a running turn to its card. Any frame may be lost, since the final card goes through the outbox."""

import asyncio
import logging
from datetime import datetime, timedelta

from cards.agents.turn import TEXT_ELEMENT, LiveTurnView, live_card, with_tail
from cards.kit.markdown import safe_markdown
from cards.kit.prose import with_names
from core.clock import Clock
from core.experts import Activity
from feishu.cardkit import MAX_STREAMING_TIME
from feishu.client import FeishuClient
from feishu.error_codes import STALE_SEQUENCE, STREAMING_OVER
from feishu.errors import BadCard, CallSkipped, ContentRefused, FeishuError
from feishu.quota import CallKind, counted_as
from handlers.agents.answers.annotations import mentionable
from handlers.agents.answers.views import activity_setting, live_view
from handlers.base.quota import ApiUsage
from handlers.base.services import Services
from handlers.delivery.card_updates import frame_sequence, is_showing
from handlers.delivery.messages import encode_content
from sessions.hosted.live_turn import LiveTurn
from storage.models import Delivery, Session

log = logging.getLogger(__name__)

MIN_FRAME_INTERVAL = timedelta(seconds=0.5)
MIN_FULL_CARD_INTERVAL = timedelta(seconds=1.5)
"""Without the typewriter each frame is the whole card, and quick ones would only flicker."""
MAX_FRAME_INTERVAL = timedelta(seconds=30)
PAUSES_PER_AGE = 20
"""The pause between frames is the run's age divided by this, since people mostly watch the start of a run.
At this rate, 25 minutes of constant output take about 130 frames."""


def pause_before_frame(
    *, age: timedelta, typed: bool, first_text: bool, new_phase: bool, failures: int
) -> timedelta:
    """How long to wait after the previous frame, for a run of this `age`."""
    shortest = MIN_FRAME_INTERVAL if typed else MIN_FULL_CARD_INTERVAL
    usual = max(shortest, age / PAUSES_PER_AGE)
    if failures:
        return min(usual * (1 << min(failures, 6)), MAX_FRAME_INTERVAL)
    if first_text:
        return timedelta()
    return shortest if new_phase else min(usual, MAX_FRAME_INTERVAL)


MAX_TYPEWRITER_AGE = MAX_STREAMING_TIME - timedelta(minutes=1)
"""The typewriter is not used on an older card: once streaming times out, typed text can vanish without an error."""


class FrameWriter:
    def __init__(
        self, clock: Clock, feishu: FeishuClient, card: Delivery, message_id: str, shown: LiveTurnView | None
    ) -> None:
        self._feishu, self._clock = feishu, clock
        self._card, self._message_id = card, message_id
        self._urgent = card.address.private
        self._sequence = 0
        self._streaming_ended = False
        self.shown = shown
        """What the card shows now, or None if that is unknown."""

    @property
    def types(self) -> bool:
        return bool(self._card.entity_id) and not self._streaming_ended and self._age < MAX_TYPEWRITER_AGE

    @property
    def _age(self) -> timedelta:
        return self._clock.now() - self._card.created_at

    async def draw(self, view: LiveTurnView) -> None:
        """Updates the card to show `view`. Raises `FeishuError`."""
        shown, self.shown = self.shown, None
        if not (entity_id := self._card.entity_id):
            await self._patch(view)
        elif not (
            self.types and shown and only_text_differs(shown, view) and await self._type(entity_id, view)
        ):
            card = live_card(view).to_json()
            await self._feishu.cardkit.replace(
                entity_id,
                card,
                sequence=self._next(),
                streaming=self.types,
                urgent=self._urgent,
                dispensable=True,
            )
        self.shown = view

    async def _type(self, entity_id: str, view: LiveTurnView) -> bool:
        try:
            text = safe_markdown(view.text)
            await self._feishu.cardkit.type_out(
                entity_id, TEXT_ELEMENT, text, sequence=self._next(), urgent=self._urgent
            )
        except FeishuError as error:
            if error.code not in STREAMING_OVER:
                raise
            self._streaming_ended = True
        return not self._streaming_ended

    async def _patch(self, view: LiveTurnView) -> None:
        """Replaces the card by patching its message, and waits for that even when cancelled.

        A patch has no sequence number, so it must arrive before the last frame is sent.
        """
        content = encode_content(live_card(view).to_json())
        patch = asyncio.create_task(
            self._feishu.patch_card(self._message_id, content, urgent=self._urgent, dispensable=True)
        )
        try:
            await asyncio.shield(patch)
        except asyncio.CancelledError:
            await asyncio.gather(patch, return_exceptions=True)
            raise

    def _next(self) -> int:
        self._sequence = frame_sequence(card_age=self._age, previous=self._sequence)
        return self._sequence


def only_text_differs(shown: LiveTurnView, view: LiveTurnView) -> bool:
    return bool(shown.text and view.text) and shown.model_copy(update={"text": view.text}) == view


CARD_LIFETIME = timedelta(days=14)
THREAD_THRESHOLD_CHARS = 8000


async def stream_turn(services: Services, live: LiveTurn) -> None:
    turn = live.turn
    if not turn.card:
        return
    setting = activity_setting(await Session.get(id=turn.session_id))
    card = await services.outbox.result_of(turn.card, until=turn.created_at + CARD_LIFETIME)
    if is_showing(card):
        # A turn that was still waiting when we stopped may have had frames before.
        shown = LiveTurnView(turn=turn.id) if card.created_at > services.started_at else None
        canvas = FrameWriter(services.clock, services.feishu, card, card.message_id or "", shown)
        with counted_as(CallKind.STREAMING):
            await _TurnStreamer(services.clock, services.usage, live, setting, canvas).follow()


class _TurnStreamer:
    def __init__(
        self, clock: Clock, usage: ApiUsage, live: LiveTurn, setting: Activity, canvas: FrameWriter
    ) -> None:
        self._clock, self._usage = clock, usage
        self._live, self._setting, self._canvas = live, setting, canvas
        self._drawn_at = self._clock.now()
        self._failures = 0
        self._text_has_shown = False
        self._barred = False
        """The content policy refused a frame. Later frames show only the phase, so that they cannot bypass it."""
        self._refused: LiveTurnView | None = None

    async def follow(self) -> None:
        changed = self._live.changed
        while slowdown := self._usage.month().streaming_slowdown:
            while (due := self._due(slowdown)) > self._clock.now():
                changed.clear()
                await self._clock.wait(changed, until=due)
            changed.clear()
            try:
                await self._draw(await self._frame())
            except FeishuError as error:
                level = logging.DEBUG if isinstance(error, CallSkipped) else logging.WARNING
                log.log(level, "A frame of turn %s was dropped: %s", self._live.turn.id, error)
                if not is_recoverable(error):
                    return
            else:
                await changed.wait()

    def _due(self, slowdown: float) -> datetime:
        turn, shown = self._live.turn, self._canvas.shown
        return self._drawn_at + slowdown * pause_before_frame(
            age=self._drawn_at - (turn.started_at or turn.created_at),
            typed=self._canvas.types,
            first_text=not (self._text_has_shown or self._barred or not self._live.text.strip()),
            new_phase=not shown or shown.phase != self._live.phase,
            failures=self._failures,
        )

    async def _frame(self) -> LiveTurnView:
        live = self._live
        if self._barred:
            return LiveTurnView(turn=live.turn.id, phase=live.phase)
        view = live_view(live, self._setting)
        text = live.text
        names = await mentionable(live.turn.session_id) if "<at" in text else {}

        def with_text() -> LiveTurnView:
            return with_tail(view, with_names(text, names)[0])

        return await asyncio.to_thread(with_text) if len(text) > THREAD_THRESHOLD_CHARS else with_text()

    async def _draw(self, view: LiveTurnView) -> None:
        if view in (self._canvas.shown, self._refused):
            return
        try:
            await self._canvas.draw(view)
        except FeishuError as error:
            self._failures += 1
            self._barred |= isinstance(error, ContentRefused)
            self._refused = view if isinstance(error, BadCard | ContentRefused) else None
            raise
        finally:
            self._drawn_at = self._clock.now()
        self._failures = 0
        self._text_has_shown |= bool(view.text)


def is_recoverable(error: FeishuError) -> bool:
    """Whether a later frame can succeed where this one failed."""
    return error.retryable or isinstance(error, BadCard | ContentRefused) or error.code == STALE_SEQUENCE
