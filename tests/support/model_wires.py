"""Anthropic's Messages and OpenAI's Responses, for the scripted model: `ScriptedModel(wires=WIRES)`.

Their requests are read as chat completions, so one script and one `Request` serve all three protocols.
`Request.body` stays as it was sent.
"""

import json
from functools import cached_property

from aiohttp import web

from tests.support.model import Reply, Request, Wire, openai_error, pieces

REMINDER = "<system-reminder>"
ANTHROPIC_ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _parts(content):
    """The text and the images of either protocol's content."""
    parts = []
    for block in _blocks(content):
        if "text" in block:
            parts.append({"type": "text", "text": block["text"]})
        elif block["type"] == "input_image":
            parts.append({"type": "image_url", "image_url": {"url": block["image_url"]}})
        elif block["type"] == "image":
            url = "data:{media_type};base64,{data}".format(**block["source"])
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class MessagesRequest(Request):
    @property
    def key(self):
        return {name.lower(): value for name, value in self.headers.items()}.get("x-api-key") or super().key

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools") or []]

    @cached_property
    def messages(self):
        """Claude Code's reminders count as instructions, or each would seem to begin a turn."""
        messages = [{"role": "system", "content": _parts(self.body.get("system"))}]
        for message in self.body["messages"]:
            blocks = _blocks(message["content"])
            if message["role"] == "assistant":
                uses = [block for block in blocks if block["type"] == "tool_use"]
                calls = [_tool_call(use["id"], use["name"], json.dumps(use["input"])) for use in uses]
                messages.append({"role": "assistant", "content": _parts(blocks), "tool_calls": calls})
                continue
            messages += [
                {
                    "role": "tool",
                    "tool_call_id": block["tool_use_id"],
                    "content": _parts(block.get("content")),
                }
                for block in blocks
                if block["type"] == "tool_result"
            ]
            reminders = [
                part for part in _parts(blocks) if part.get("text", "").lstrip().startswith(REMINDER)
            ]
            said = [part for part in _parts(blocks) if part not in reminders]
            for role, content in (("system", reminders), (message["role"], said)):
                if content:
                    messages.append({"role": role, "content": content})
        return messages


class ResponsesRequest(Request):
    @cached_property
    def offered(self):
        """Each tool and its namespace, by its full name."""
        lists = [self.body, *(item for item in self.body["input"] if item.get("type") == "additional_tools")]
        offered = {}
        for tool in (tool for holder in lists for tool in holder.get("tools") or []):
            if tool["type"] == "namespace":
                offered |= {f"{tool['name']}__{one['name']}": (one, tool["name"]) for one in tool["tools"]}
            else:
                offered[tool.get("name", tool["type"])] = (tool, None)
        return offered

    @property
    def tools(self):
        return list(self.offered)

    @cached_property
    def messages(self):
        messages = [{"role": "system", "content": self.body.get("instructions") or ""}]

        def reply():
            """One reply is several items."""
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": [], "tool_calls": []})
            return messages[-1]

        for item in self.body["input"]:
            match item.get("type", "message"):
                case "message" if item["role"] == "assistant":
                    reply()["content"] += _parts(item["content"])
                case "message":
                    messages.append({"role": item["role"], "content": _parts(item["content"])})
                case "function_call" | "custom_tool_call":
                    arguments = item.get("arguments", item.get("input"))
                    reply()["tool_calls"].append(_tool_call(item["call_id"], item["name"], arguments))
                case "function_call_output" | "custom_tool_call_output":
                    content = _parts(item["output"])
                    messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": content})
        return messages


class _Events(Reply):
    """One reply, sent as named events. It is a list of items, of which only the last may be open."""

    async def begin(self):
        self.items, self.open_key = [], None
        self.response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await self.response.prepare(self.http)

    async def send(self, kind, **fields):
        await self.response.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode())

    async def write(self, key, text):
        await super().write(key, text)
        if text and key != self.open_key:
            await self.close_text()
            self.open_key, self.written = key, ""
            await self.open_item(key == "content")
        for piece in pieces(text):
            self.written += piece
            await self.add(key == "content", piece)

    async def close_text(self):
        if self.open_key:
            await self.close_item(self.open_key == "content")
        self.open_key = None

    async def ask(self, tool_call):
        await super().ask(tool_call)
        await self.close_text()
        await self.call(tool_call["id"], **tool_call["function"])

    async def end(self, finish):
        await self.close_text()
        counts = self.usage()["usage"]
        await self.finish(finish, counts["prompt_tokens"], counts["completion_tokens"])
        await self.response.write_eof()
        return self.response


class _Message(Reply):
    async def end(self, finish):
        content = [{"type": "text", "text": text} for text in [self.message["content"]] if text]
        for one in self.calls:
            name, arguments = one["function"]["name"], json.loads(one["function"]["arguments"])
            content.append({"type": "tool_use", "id": one["id"], "name": name, "input": arguments})
        written = self.usage()["usage"]["completion_tokens"]
        return web.json_response(_message(self, content, STOP_REASONS[finish], written))


def _message(reply, content, stop_reason, written):
    return {
        "id": f"msg_{reply.number}",
        "type": "message",
        "role": "assistant",
        "model": reply.head["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": reply.request.tokens, "output_tokens": written},
    }


class _MessageEvents(_Events):
    async def begin(self):
        await super().begin()
        await self.send("message_start", message=_message(self, [], None, 0))

    async def open_item(self, is_answer):
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        await self._start({"type": "text", "text": ""} if is_answer else thinking)

    async def add(self, is_answer, piece):
        kind = "text" if is_answer else "thinking"
        await self._delta({"type": f"{kind}_delta", kind: piece})

    async def close_item(self, is_answer):
        if not is_answer:
            await self._delta({"type": "signature_delta", "signature": "scripted"})
        await self._stop()

    async def call(self, call_id, name, arguments):
        await self._start({"type": "tool_use", "id": call_id, "name": name, "input": {}})
        await self._delta({"type": "input_json_delta", "partial_json": arguments})
        await self._stop()

    async def finish(self, finish, read, written):
        delta = {"stop_reason": STOP_REASONS[finish], "stop_sequence": None}
        await self.send("message_delta", delta=delta, usage={"input_tokens": read, "output_tokens": written})
        await self.send("message_stop")

    async def _start(self, block):
        self.items.append(block)
        await self.send("content_block_start", index=len(self.items) - 1, content_block=block)

    async def _delta(self, delta):
        await self.send("content_block_delta", index=len(self.items) - 1, delta=delta)

    async def _stop(self):
        await self.send("content_block_stop", index=len(self.items) - 1)


class _ResponseEvents(_Events):
    async def begin(self):
        await super().begin()
        await self.send("response.created", response={"id": f"resp_{self.number}"})

    async def open_item(self, is_answer):
        message = {"type": "message", "role": "assistant", "content": []}
        await self._start(message if is_answer else {"type": "reasoning", "summary": []})

    async def add(self, is_answer, piece):
        place = {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}
        if is_answer:
            await self.send("response.output_text.delta", **place, content_index=0, delta=piece)
        else:
            await self.send("response.reasoning_summary_text.delta", **place, summary_index=0, delta=piece)

    async def close_item(self, is_answer):
        field, kind = ("content", "output_text") if is_answer else ("summary", "summary_text")
        await self._done({field: [{"type": kind, "text": self.written}]})

    async def call(self, call_id, name, arguments):
        """A custom tool takes free text, which a script gives as `input`."""
        tool, namespace = self.request.offered.get(name, ({"type": "function", "name": name}, None))
        item = {"call_id": call_id, "name": tool["name"]} | ({"namespace": namespace} if namespace else {})
        if tool["type"] == "custom":
            await self._start(item | {"type": "custom_tool_call", "input": ""})
            await self._done({"input": json.loads(arguments)["input"]})
        else:
            await self._start(item | {"type": "function_call", "arguments": ""})
            await self._done({"arguments": arguments})

    async def finish(self, finish, read, written):
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        response = {"id": f"resp_{self.number}", "status": "completed", "output": self.items, "usage": usage}
        await self.send("response.completed", response=response)

    async def _start(self, item):
        self.items.append({"id": f"item_{self.number}_{len(self.items)}"} | item)
        await self.send("response.output_item.added", output_index=len(self.items) - 1, item=self.items[-1])

    async def _done(self, fields):
        self.items[-1] |= fields
        await self.send("response.output_item.done", output_index=len(self.items) - 1, item=self.items[-1])


def _anthropic_error(failure):
    error = {
        "type": ANTHROPIC_ERRORS.get(failure.status, "invalid_request_error"),
        "message": failure.message,
    }
    return web.json_response(
        {"type": "error", "error": error}, status=failure.status, headers=failure.headers
    )


WIRES = {
    "/v1/messages": Wire(MessagesRequest, _Message, _MessageEvents, _anthropic_error),
    # Codex always streams.
    "/v1/responses": Wire(ResponsesRequest, _ResponseEvents, _ResponseEvents, openai_error),
}
