"""Follows the running total that an agent reports, and where that stood when the agent started."""

import asyncio
import logging
from collections.abc import Mapping
from uuid import uuid4

from acp import schema

from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.contract import LaunchSpec, RunningCost

logger = logging.getLogger(__name__)

MAX_COST = 1e9
"""A total beyond this is nonsense, and its millionths might not fit a column."""


class CostMeter:
    def __init__(self, launch: LaunchSpec, preset: Preset) -> None:
        self._launch, self._preset = launch, preset
        self._at_start: float | None = None
        self._series: str | None = None

    def start_at(self, amount: float) -> None:
        self._at_start = amount

    async def find_saved(self, environment: Mapping[str, str], session_id: str) -> None:
        """Read where the total begins, for an agent that saves it with the conversation."""
        if not (saved_cost := self._preset.saved_cost):
            return
        self._series = uuid4().hex
        try:
            # A restricted agent's conversation has never been in a terminal.
            is_fresh = self._launch.confinement.isolation == "restricted" or self._at_start is not None
            self._at_start = 0.0 if is_fresh else await asyncio.to_thread(saved_cost, environment, session_id)
        except (OSError, ValueError) as error:
            logger.warning("The cost of %s's next turn will be unknown: %s", self._launch.marker, error)

    def reading(self, cost: schema.Cost, session_id: str) -> RunningCost | None:
        if not 0 <= cost.amount < MAX_COST:
            return None
        return RunningCost(self._series or session_id, cost.amount, cost.currency[:20], self._at_start)
