"""The parts of the owner's Feishu that are authorised one by one, and the user scopes of each."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from core.config.tool_groups import Module
from core.language import LocalizedText
from feishu.oauth import STAY_SIGNED_IN


@dataclass(frozen=True)
class ModuleScopes:
    title: LocalizedText
    scopes: tuple[str, ...]


MODULES: dict[Module, ModuleScopes] = {
    "calendar": ModuleScopes(
        LocalizedText(en="Read and change your calendar", zh="查看和修改你的日程"),
        (
            "calendar:calendar:read",
            "calendar:calendar.event:read",
            "calendar:calendar.event:create",
            "calendar:calendar.event:update",
            "calendar:calendar.event:delete",
        ),
    ),
    "task": ModuleScopes(
        LocalizedText(en="Read and change your to-dos", zh="查看和修改你的任务"),
        ("task:task:read", "task:task:write"),
    ),
    "docs": ModuleScopes(
        LocalizedText(en="Search, read and change your documents", zh="搜索、查看和修改你的云文档"),
        (
            "search:docs:read",
            "wiki:node:read",
            "docx:document:readonly",
            "docx:document:create",
            "docx:document:write_only",
            "docx:document",
            "docx:document.block:convert",
            "space:document:delete",
            "docs:document.comment:read",
            "docs:document.comment:create",
            "docs:document.comment:write_only",
        ),
    ),
    "im": ModuleScopes(
        LocalizedText(en="Search and read your messages", zh="搜索和查看你的消息"),
        (
            "search:message",
            "im:message:readonly",
            "im:message.p2p_msg:get_as_user",
            "im:message.group_msg:get_as_user",
        ),
    ),
    "people": ModuleScopes(LocalizedText(en="Look up colleagues", zh="搜索同事"), ("contact:user:search",)),
}


def modules_in(stored: str) -> list[Module]:
    return [module for module in MODULES if module in stored.split()]


def join_modules(modules: Collection[str]) -> str:
    return " ".join(module for module in MODULES if module in modules)


def scopes_of(modules: Iterable[Module]) -> list[str]:
    return list(dict.fromkeys(scope for module in modules for scope in MODULES[module].scopes))


def user_scopes_to_ask_for(modules: Collection[Module]) -> list[str]:
    """The user scopes that the app must have before the owner can authorise these modules."""
    return [*scopes_of(modules), STAY_SIGNED_IN] if modules else []


def covered_by(scopes: Collection[str]) -> list[Module]:
    return [module for module, reach in MODULES.items() if all(scope in scopes for scope in reach.scopes)]


def titles_of(modules: Iterable[Module]) -> list[LocalizedText]:
    return [MODULES[module].title for module in modules]
