"""Button actions. One `Action` class both builds a button's value and parses its click.

A click continues in `handlers/base/receiver.py`, which calls the function that `Feature.clicks` lists for the class.
"""

import base64
import json
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

RESERVED_KEY = "_larkwatch"
RESERVED_NAME_PREFIX = "larkw_"

_ACTIONS: dict[str, type["Action"]] = {}


class Action(BaseModel):
    """What a button does when it is clicked. Subclass as `class Pause(Action, name="schedule.pause")`.

    A card stays clickable for 14 days, so a new field goes last and needs a default.
    """

    model_config = ConfigDict(frozen=True)

    action_name: ClassVar[str]

    def __init_subclass__(cls, *, name: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name in _ACTIONS:
            raise TypeError(f"The action name {name!r} is taken by {_ACTIONS[name].__qualname__}.")
        cls.action_name = name
        _ACTIONS[name] = cls

    def to_value(self) -> dict[str, Any]:
        return {RESERVED_KEY: {"name": self.action_name, "fields": self.model_dump(mode="json")}}

    def to_button_name(self) -> str:
        """Encodes the action as a short ASCII name, since a form's submit may arrive with its name and no value."""
        packed = json.dumps([self.action_name, *self.model_dump(mode="json").values()], separators=(",", ":"))
        return RESERVED_NAME_PREFIX + base64.urlsafe_b64encode(packed.encode()).decode().rstrip("=")


def parse_action(value: Mapping[str, Any] | None, button_name: str | None = None) -> Action | None:
    """The action behind a click, or None if the button is not one that we know."""
    try:
        if value and RESERVED_KEY in value:
            ours = value[RESERVED_KEY]
            return _ACTIONS[ours["name"]].model_validate(ours["fields"])
        if button_name and button_name.startswith(RESERVED_NAME_PREFIX):
            packed = base64.urlsafe_b64decode(button_name.removeprefix(RESERVED_NAME_PREFIX) + "==")
            name, *values = json.loads(packed)
            kind = _ACTIONS[name]
            return kind.model_validate(dict(zip(kind.model_fields, values, strict=False)))
    except (KeyError, TypeError, ValueError):
        return None
    return None
