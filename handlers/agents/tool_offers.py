"""Which tools a hosted session is offered: a small core in every request, and the rest on demand.

An offer depends only on what holds for a session's whole life and on the settings, never on a turn or on what was
found. So each request begins as the last one did, and a provider's cache of it holds.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from core.address import Address
from core.caller import Role
from core.config.tool_groups import WorkspaceAccess, is_switched_on
from core.experts import Profile
from core.indirect_calls import CALL_TOOL, CALL_TOOL_DESCRIPTION, CALL_TOOL_SCHEMA
from core.operation import Operation, input_schema
from handlers.agents.tool_search import subjects_of
from handlers.base.services import Services
from sessions.runtimes.contract import OurTool

FIND_TOOLS = "find_tools"
CORE = ("feishu_im_send", "feishu_im_send_confirm", "feishu_im_send_form", "feishu_schedule_create")
CORE_IN_A_DOCUMENT = (
    *("feishu_im_send", "feishu_schedule_create"),
    *("feishu_doc_fetch", "feishu_doc_append", "feishu_doc_patch"),
)
NEED_A_CHAT = ("feishu_im_read", "feishu_im_fetch_resource", "incident_list")


@dataclass(frozen=True)
class ToolOffer:
    workspace: WorkspaceAccess = WorkspaceAccess.OWNERS
    denies_all: bool = False
    """Its policy denies every call, so no tool is listed."""

    @classmethod
    def to_session(cls, address: Address, profile: Profile, *, acts_for_owner: bool) -> "ToolOffer":
        workspace = WorkspaceAccess.of_session(address, acts_for_owner=acts_for_owner)
        return cls(workspace, denies_all=profile.permissions == "deny-all")

    def usable(self, tools: Iterable[Operation[Services]]) -> list[Operation[Services]]:
        """The tools that the session's rights allow. That only keeps it from trying: each tool checks its caller."""
        return [
            tool
            for tool in tools
            if Role.SESSION in tool.roles
            and self.workspace.offers(tool.name)
            and not (self._is_in_a_document and tool.name in NEED_A_CHAT)
        ]

    def listed(self, tools: Iterable[Operation[Services]]) -> list[OurTool]:
        """The tools that every request carries."""
        if self.denies_all:
            return []
        usable = {tool.name: tool for tool in self.usable(tools)}
        names = CORE_IN_A_DOCUMENT if self._is_in_a_document else CORE
        finder = described(usable.pop(FIND_TOOLS))
        core = [described(usable.pop(name)) for name in names if name in usable]
        return [
            *core,
            replace(finder, description=f"{finder.description} They cover: {subjects_of(usable)}."),
            OurTool(CALL_TOOL, CALL_TOOL_DESCRIPTION, CALL_TOOL_SCHEMA),
        ]

    @property
    def _is_in_a_document(self) -> bool:
        return self.workspace is WorkspaceAccess.ONE_DOCUMENT


def switched_on(services: Services) -> list[Operation[Services]]:
    return [tool for tool in services.tools if is_switched_on(tool.name, services.settings.workspace_tools)]


def described(tool: Operation[Services]) -> OurTool:
    return OurTool(tool.name, tool.description, input_schema(tool.arguments), tool.read_only)
