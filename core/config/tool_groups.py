"""The groups of workspace tools, which settings can switch off, and which of them a session can use."""

from collections.abc import Collection
from enum import Enum, auto
from typing import Literal, get_args

from core.address import Address

Module = Literal["calendar", "task", "docs", "im", "people"]

ALL_MODULES: tuple[Module, ...] = get_args(Module)
AUTH = "feishu_auth_"
PREFIXES: dict[Module, str] = {
    "calendar": "feishu_calendar_",
    "task": "feishu_task_",
    "docs": "feishu_doc_",
    "im": "feishu_im_search",
    "people": "feishu_people_",
}
OWNER_DRIVE_TOOLS = ("feishu_doc_search", "feishu_doc_create")


class WorkspaceAccess(Enum):
    """How much of the workspace a caller can use."""

    OWNERS = auto()
    ONE_DOCUMENT = auto()
    NOTHING = auto()

    @classmethod
    def of_session(cls, address: Address, *, acts_for_owner: bool) -> "WorkspaceAccess":
        if address.traits.in_document:
            return cls.ONE_DOCUMENT
        return cls.OWNERS if acts_for_owner else cls.NOTHING

    def offers(self, operation: str) -> bool:
        """Whether a tool is listed for this caller. That only keeps the list short: each tool checks its caller."""
        if self is WorkspaceAccess.ONE_DOCUMENT:
            return is_switched_on(operation, ["docs"]) and not operation.startswith(
                (AUTH, *OWNER_DRIVE_TOOLS)
            )
        return self is WorkspaceAccess.OWNERS or is_switched_on(operation, ())


def is_switched_on(operation: str, groups: Collection[Module]) -> bool:
    if operation.startswith(AUTH):
        return bool(groups)
    return all(module in groups for module, prefix in PREFIXES.items() if operation.startswith(prefix))
