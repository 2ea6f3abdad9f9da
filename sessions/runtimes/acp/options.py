"""A session's model, reasoning effort and mode. Agents name these options differently, so go by category."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from acp import RequestError, schema

from sessions.runtimes.contract import AgentFailure, Choice, Fault, Remark

Request = Callable[[str, dict[str, Any]], Awaitable[Any]]

LABELS = {"model": "model", "thought_level": "reasoning effort"}
CHOICES_SHOWN = 12
PLAN = "plan"
COLLABORATION = "collaboration_mode"
"""The category under which Codex keeps its plan mode, apart from what it asks about."""
USUAL_MODES = ("default", "ask", "build")


class Options:
    def __init__(self, request: Request, session_id: str, opened: schema.LoadSessionResponse) -> None:
        self._request, self._session_id = request, session_id
        self._options: Sequence[object] = opened.config_options or ()
        self.mode = opened.modes.current_mode_id if opened.modes else None
        self._listed_modes = [mode.id for mode in opened.modes.available_modes] if opened.modes else []
        self.take(self._options)

    @property
    def modes(self) -> list[str]:
        return [choice.value for choice in self.offered("mode")] or self._listed_modes

    @property
    def can_plan(self) -> bool:
        return PLAN in (*self.modes, *(choice.value for choice in self.offered(COLLABORATION)))

    @property
    def is_planning(self) -> bool:
        return PLAN in (self.mode, self.current(COLLABORATION))

    @property
    def model(self) -> str | None:
        if not (option := self._find("model")):
            return None
        names = {choice.value: choice.name for choice in _choices(option)}
        return names.get(option.current_value, option.current_value)

    def offered(self, category: str) -> tuple[Choice, ...]:
        option = self._find(category)
        return tuple(Choice(choice.value, choice.name) for choice in _choices(option)) if option else ()

    def current(self, category: str) -> str | None:
        option = self._find(category)
        return option.current_value if option else None

    def take(self, options: Sequence[object]) -> None:
        self._options = options
        if option := self._find("mode"):
            self.mode = option.current_value

    async def prefer(self, category: str, wanted: str) -> Remark | None:
        """Set an option by its value or its name, or say why that cannot be done."""
        setting = f"{LABELS[category]} {wanted}"
        if not (option := self._find(category)):
            return Remark("setting_ignored", f"{setting}: this agent offers no such setting")
        choices = _choices(option)
        by_name = {choice.name.casefold(): choice.value for choice in choices}
        is_value = any(choice.value == wanted for choice in choices)
        # An agent may take more than it lists, such as a model's full id.
        value = wanted if is_value else by_name.get(wanted.casefold(), wanted)
        if value == option.current_value or await self._set(option, value):
            return None
        offered = [choice.value for choice in choices[:CHOICES_SHOWN]] + ["…"] * (
            len(choices) > CHOICES_SHOWN
        )
        return Remark("setting_ignored", f"{setting}: this agent offers {', '.join(offered)}")

    async def require_planning(self, wanted: bool, asking_mode: str | None) -> None:
        """Put the agent in its plan mode, if it has one, or else in the mode in which it asks."""
        if (option := self._find(COLLABORATION)) and wanted != (option.current_value == PLAN):
            value = PLAN if wanted else USUAL_MODES[0]
            if not await self._set(option, value):
                raise _not_in_mode(value)
        if wanted and PLAN in self.modes:
            await self.require_mode(PLAN)
        elif asking_mode or self.mode == PLAN:
            usual = next((mode for mode in USUAL_MODES if mode in self.modes), USUAL_MODES[0])
            await self.require_mode(asking_mode or usual)

    async def require_mode(self, mode: str) -> None:
        if self.mode == mode:
            return
        if option := self._find("mode"):
            await self._set(option, mode)
        elif self.mode is not None and await self._try("session/set_mode", modeId=mode) is not None:
            self.mode = mode
        if self.mode != mode:
            raise _not_in_mode(mode)

    async def _set(self, option: schema.SessionConfigOptionSelect, value: str) -> bool:
        answer = await self._try("session/set_config_option", configId=option.id, value=value)
        if answer is None:
            return False
        self.take(schema.SetSessionConfigOptionResponse.model_validate(answer).config_options)
        now = self._find(option.category or "")
        # It may answer with its own spelling of the value.
        return now is not None and now.current_value != option.current_value

    async def _try(self, method: str, **params: str) -> Any:
        """Send a request for this session. Returns None if it is refused, which the caller reports."""
        try:
            return await self._request(method, {"sessionId": self._session_id, **params}) or {}
        except RequestError:
            return None

    def _find(self, category: str) -> schema.SessionConfigOptionSelect | None:
        selects = (one for one in self._options if isinstance(one, schema.SessionConfigOptionSelect))
        return next((option for option in selects if option.category == category), None)


def _not_in_mode(mode: str) -> AgentFailure:
    return AgentFailure(
        Fault.MISCONFIGURED,
        f"The agent could not be put in its mode `{mode}`, so it might act without asking, and it was "
        "not run. Install the version named in docs/agents.md.",
    )


def _choices(option: schema.SessionConfigOptionSelect) -> list[schema.SessionConfigSelectOption]:
    return [
        choice
        for entry in option.options
        for choice in (entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry])
    ]
