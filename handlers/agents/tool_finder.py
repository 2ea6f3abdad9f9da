"""`find_tools`, with which a hosted agent learns of the tools that its requests do not carry."""

import json
from typing import Any

from pydantic import Field

from core.caller import Caller
from core.operation import Arguments, Result
from handlers.agents.tool_offers import FIND_TOOLS, ToolOffer, described, switched_on
from handlers.agents.tool_search import best_matches, named_in
from handlers.base.services import Services

MAX_DESCRIBED = 3
MAX_DESCRIBED_CHARACTERS = 6000
MAX_OTHERS = 8
NO_MATCH = "No tool here matches. `others` has all that this conversation can use."
HOW_TO_CALL = "Call one with call_tool. For the arguments of one in `others`, find it by its name."


class FindArguments(Arguments):
    query: str = Field(default="", max_length=1000)
    """A few words in English or Chinese, or tools' names. Empty lists them all."""


class FoundTool(Result):
    name: str
    description: str
    arguments: dict[str, Any]


class FoundTools(Result):
    tools: list[FoundTool]
    others: dict[str, str]
    """The first sentence of each one's description, by its name."""
    note: str


async def find_tools(services: Services, caller: Caller, arguments: FindArguments) -> FoundTools:
    """Find more larkwatch tools, with their arguments. Look here before you say that you cannot do something."""
    scope, query = caller.scope, arguments.query.strip()
    offer = (
        ToolOffer.to_session(scope.address, scope.profile, acts_for_owner=scope.acts_for_owner)
        if scope
        else ToolOffer()
    )
    usable = {tool.name: tool for tool in offer.usable(switched_on(services)) if tool.name != FIND_TOOLS}
    descriptions = {name: tool.description for name, tool in usable.items()}
    named = named_in(query, [tool.name for tool in services.tools])
    # A tool that is named and may not be used here has no stand-in among those with similar names.
    matches = [name for name in named if name in usable] if named else best_matches(query, descriptions)
    found: list[FoundTool] = []
    characters = 0
    for name in matches if named else matches[:MAX_DESCRIBED]:
        tool = described(usable[name])
        characters += len(tool.description) + len(json.dumps(tool.schema, ensure_ascii=False))
        if found and characters > MAX_DESCRIBED_CHARACTERS:
            break
        found.append(FoundTool(name=name, description=tool.description, arguments=tool.schema))
    rest = matches[len(found) :]
    others = (rest if named else rest[:MAX_OTHERS]) if matches else list(usable)
    return FoundTools(
        tools=found,
        others={name: descriptions[name].partition(". ")[0].rstrip(".") for name in others},
        note=f"{NO_MATCH} {HOW_TO_CALL}" if query and not matches else HOW_TO_CALL,
    )
