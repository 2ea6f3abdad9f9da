"""What we offer over MCP: the tools, and the rules of the watch loop as instructions and as a prompt."""

from functools import cache, partial
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.shared.exceptions import MCPError

from bot.protocol import TOOLS_HEADER, ToolSet
from bot.web.auth import SCOPE
from bot.web.calls import OperationRunner
from bot.web.mcp.tool_calls import STILL_WAITING, McpRequest, ToolCall, call_tool, client_of
from core.caller import ClientIdentity
from core.operation import Operation
from handlers.agents.tool_offers import FIND_TOOLS, ToolOffer, described, switched_on
from handlers.agents.watch_instructions import PROMPT_NAME, WATCH_INSTRUCTIONS
from handlers.base.services import Services
from sessions.runtimes.contract import OurTool

REQUEST_KEY = "larkwatch.visit"
PROMPT = types.Prompt(name=PROMPT_NAME, description="Serve people in Feishu until told to stop.")

Context = ServerRequestContext[Any, Any]


class ToolServer:
    def __init__(self, calls: OperationRunner) -> None:
        self._calls = calls
        serving_tools = partial(
            Server[Any],
            "larkwatch",
            version=version("larkwatch"),
            # No argument is mirrored in a header, so the library need not list the tools to check each call.
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        self.for_attached = serving_tools(
            instructions=WATCH_INSTRUCTIONS,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )
        self.for_attached.middleware.append(self._note_start)
        self.for_hosted = serving_tools()
        """The server for hosted agents. It omits the watch loop's rules, which say to watch and answer by a tool."""

    async def _note_start(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        if ctx.method == "server/discover":
            visit = _request_of(ctx)
            client = client_of(visit.request, visit.role, _client_name(ctx))
            if client.identity == ClientIdentity.NAME:
                await self._calls.services.sessions.watch.note_start(client)
        return await call_next(ctx)

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        visit = _request_of(context)
        tools = switched_on(self._calls.services)
        if scope := visit.request.get(SCOPE):
            offer = ToolOffer.to_session(scope.address, scope.profile, acts_for_owner=scope.acts_for_owner)
            return types.ListToolsResult(tools=[_tool(one) for one in offer.listed(tools)])
        wanted = _tool_set(visit)
        offered = (one for one in tools if visit.role in one.roles and one.name != FIND_TOOLS)
        return types.ListToolsResult(tools=[_whole_tool(one) for one in offered if wanted.has(one.name)])

    async def _list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[PROMPT])

    async def _get_prompt(
        self, context: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        if params.name != PROMPT_NAME:
            raise MCPError(types.INVALID_PARAMS, f"There is one prompt, and its name is {PROMPT_NAME}.")
        text = types.TextContent(text=f"{WATCH_INSTRUCTIONS}\nStart the loop now.")
        return types.GetPromptResult(
            description=PROMPT.description, messages=[types.PromptMessage(role="user", content=text)]
        )

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        asked = ToolCall(
            context.request_id,
            params.name,
            params.arguments or {},
            (context.meta or {}).get("progress_token"),
            _client_name(context),
        )
        report = partial(context.session.report_progress, message=STILL_WAITING)
        return types.CallToolResult.model_validate(
            await call_tool(self._calls, _request_of(context), asked, report)
        )


def _client_name(context: Context) -> str | None:
    handshake = context.session.client_params
    return handshake.client_info.name if handshake else None


def _request_of(context: Context) -> McpRequest:
    assert context.request is not None, "we serve MCP over HTTP only"
    visit: McpRequest = context.request.scope[REQUEST_KEY]
    return visit


def _tool_set(visit: McpRequest) -> ToolSet:
    try:
        return ToolSet(visit.request.headers.get(TOOLS_HEADER, "").strip().lower() or ToolSet.ALL)
    except ValueError:
        problem = f"The header {TOOLS_HEADER} must be {' or '.join(ToolSet)}."
        raise MCPError(types.INVALID_PARAMS, problem) from None


@cache
def _whole_tool(operation: Operation[Services]) -> types.Tool:
    return _tool(described(operation))


def _tool(tool: OurTool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
    )
