"""What an agent offers: its commands, models, efforts and plan mode."""

import asyncio

from acp import schema

from core.clock import Clock
from sessions.runtimes.acp.commands import commands_of
from sessions.runtimes.acp.options import Options
from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.acp.turn import Turn
from sessions.runtimes.contract import Offers

COMMAND_LIST_SECONDS = 5.0


class OfferTracker:
    def __init__(self, preset: Preset, clock: Clock) -> None:
        self._preset, self._clock = preset, clock
        self._commands = commands_of((), preset.commands)
        self._commands_listed = asyncio.Event()
        self._reported: Offers | None = None

    def take(self, update: schema.AvailableCommandsUpdate) -> None:
        self._commands = commands_of(update.available_commands, self._preset.commands)
        self._commands_listed.set()

    async def wait_for_commands(self) -> None:
        """An agent lists them some time after its session opens, or never. So this waits only once."""
        if not self._commands_listed.is_set():
            await self._clock.wait(self._commands_listed, until=self._clock.after(COMMAND_LIST_SECONDS))
            self._commands_listed.set()

    def current(self, options: Options | None) -> Offers:
        assert options, "start() comes first"
        return Offers(
            self._commands,
            models=options.offered("model"),
            efforts=options.offered("thought_level"),
            model=options.current("model"),
            effort=options.current("thought_level"),
            can_plan=options.can_plan,
            is_planning=options.is_planning,
        )

    def report(self, options: Options | None, turn: Turn) -> None:
        """Tell the turn, if they have changed since one was last told."""
        if (offers := self.current(options)) != self._reported:
            self._reported = offers
            turn.take(offers)
