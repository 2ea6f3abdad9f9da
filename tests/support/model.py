"""A scripted OpenAI-compatible chat-completions server, as strict about the protocol as real ones are.

    async with ScriptedModel() as model:
        model.will(call("read_file", path="a.txt"), answer("It says hello."))
        model.when("deploy", think("Risky."), answer("Not on a Friday."))

Each step is one reply, except `think`, which opens the reply that follows it. A list of steps is one reply
too, such as text and two calls. A callable is given the `Request` and returns a step, a list or some text.

A request that offers no tools is a side request, for a title or a summary, and so is doctor's trial. It takes
nothing from `will` or `when`, only from `aside`. Whatever has no script is answered with `DEFAULT_ANSWER`.

It has vendors' habits too: DeepSeek's retired names, Moonshot's validator for a model named kimi, and with
`ollama=True` a `window` that drops the excess silently.
"""

import asyncio
import functools
import itertools
import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

DEFAULT_ANSWER = "OK."
CHUNK_CHARACTERS = 8
IMAGE_TOKENS = 800
SUCCESSORS = "deepseek-flash, deepseek-v4-pro"
RETIRED = ("deepseek-chat", "deepseek-reasoner")


@dataclass
class Answer:
    text: str
    finish: str = "stop"


@dataclass
class Chunks:
    """An answer that is cut exactly so."""

    texts: list


@dataclass
class Think:
    text: str


@dataclass
class Call:
    tool: str
    arguments: str


@dataclass
class Fail:
    status: int
    message: str
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Drop:
    text: str


@dataclass
class Hold:
    text: str
    then: str
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once `text` has been sent."""
    abandoned: asyncio.Event = field(default_factory=asyncio.Event)
    """Set if a client hung up while it was held."""
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self):
        self.released.set()


def answer(text, *, finish="stop"):
    return Answer(text, finish)


def think(text):
    return Think(text)


def call(tool, /, **arguments):
    """Agents put a server's name before its tools' names, so `tool` may be the end of an offered name."""
    return Call(tool, json.dumps(arguments, ensure_ascii=False))


def fail(status, message="The scripted model failed.", *, code=None, retry_after=None):
    return Fail(status, message, code, {} if retry_after is None else {"Retry-After": str(retry_after)})


def drop(text=""):
    """Send `text`, then lose the connection."""
    return Drop(text)


def hold(text="Working on it.", *, then=""):
    """Send `text`, keep the stream open until `release()`, and end with `then`."""
    return Hold(text, then)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p["text"] for p in content if "text" in p)


def count_tokens(text):
    wide = (len(text.encode()) - len(text)) // 2
    return wide + (len(text) - wide + 3) // 4


@dataclass
class Request:
    body: dict
    headers: dict
    tokens_read: int | None = None
    """Set if the request was truncated."""

    @property
    def messages(self):
        return self.body.get("messages") or []

    @property
    def key(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def prompt(self):
        """The last user message."""
        return next((text_of(m) for m in reversed(self.messages) if m["role"] == "user"), "")

    @property
    def text(self):
        """Every message, the instructions and tools' results included."""
        return "\n".join(text_of(message) for message in self.messages)

    @property
    def instructions(self):
        return "\n".join(text_of(m) for m in self.messages if m["role"] in ("system", "developer"))

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools") or []]

    @property
    def results(self):
        """What tools have returned since the last user message."""
        return [text_of(message) for message in self.since_prompt if message["role"] == "tool"]

    @property
    def since_prompt(self):
        return list(itertools.takewhile(lambda m: m["role"] != "user", reversed(self.messages)))[::-1]

    @property
    def images(self):
        parts = [p for m in self.messages if isinstance(m.get("content"), list) for p in m["content"]]
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]

    @property
    def tokens(self):
        rest = [self.body.get("tools"), [m["tool_calls"] for m in self.messages if m.get("tool_calls")]]
        words = self.text + json.dumps(rest, ensure_ascii=False)
        return count_tokens(words) + 4 * len(self.messages) + IMAGE_TOKENS * len(self.images)


@dataclass(frozen=True)
class Wire:
    """One vendor's protocol: how a request is read, and how a reply or an error is written."""

    request: type
    whole: type
    stream: type
    error: Callable


class ScriptedModel:
    def __init__(self, *, key=None, window=None, vision=True, wires=(), ollama=False):
        self.wires = {"/v1/chat/completions": Wire(Request, Reply, _Stream, openai_error)} | dict(wires)
        self.key, self.window, self.vision, self.ollama = key, window, vision, ollama
        self.models = ["small", "large"]
        """None for a vendor that lists none."""
        self.lists_loaded = True
        """False for an Ollama behind a gateway, which hides what its own API says."""
        self.copies = {}
        """The windows of the models that were made through Ollama's own API."""
        self.requests = []
        self.rejections = []
        """Why requests were turned down for breaking the protocol or a limit."""
        self._queue, self._asides, self._scripts = deque(), deque(), []
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        for path, wire in self.wires.items():
            app.router.add_post(path, functools.partial(self._complete, wire))
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_get("/api/ps", self._list_loaded)
        app.router.add_post("/api/create", self._create)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def will(self, *steps):
        """Reply so to the next requests that no `when` matches."""
        self._queue.extend(_replies(steps))

    def when(self, words, *steps):
        """Reply so in every turn whose prompt holds `words`. The newest match wins; a `fail` happens once."""
        self._scripts.insert(0, (words, _replies(steps)))

    def aside(self, *steps):
        """Reply so to the next side requests."""
        self._asides.extend(_replies(steps))

    async def _list_models(self, http):
        if self.key and http.headers.get("Authorization") != f"Bearer {self.key}":
            raise web.HTTPUnauthorized
        if self.models is None:
            raise web.HTTPNotFound
        return web.json_response({"object": "list", "data": [{"id": name} for name in self.models]})

    async def _list_loaded(self, http):
        if not self.ollama:
            raise web.HTTPNotFound
        names = {one.body["model"] for one in self.requests} if self.lists_loaded else ()
        return web.json_response(
            {
                "models": [
                    {"name": f"{name}:latest", "context_length": self._window_of(name)} for name in names
                ]
            }
        )

    async def _create(self, http):
        body = await http.json()
        if not self.ollama or body["from"] not in self.models:
            raise web.HTTPNotFound
        self.copies[body["model"]] = body["parameters"]["num_ctx"]
        return web.json_response({"status": "success"})

    def _window_of(self, name):
        return self.copies.get(name, self.window)

    async def _complete(self, wire, http):
        request = wire.request(await http.json(), dict(http.headers))
        self.requests.append(request)
        if rejection := self._objection(request):
            self.rejections.append(rejection.message)
            return wire.error(rejection)
        if self.ollama and request.tokens > (window := self._window_of(request.body["model"])):
            request.tokens_read = window // 2 + 2
        steps = _resolved(self._next_reply(request), request)
        if isinstance(steps[-1], Fail):
            return wire.error(steps[-1])
        reply = (wire.stream if request.body.get("stream") else wire.whole)(http, request, next(self._ids))
        return await reply.play(steps)

    def _next_reply(self, request):
        if not request.tools or "a test by larkwatch doctor" in request.prompt:
            return self._asides.popleft() if self._asides else DEFAULT_ANSWER
        for words, replies in self._scripts:
            if words in request.prompt:
                # The request itself says how far its turn has come, so sessions can share a script.
                place = sum(message["role"] == "assistant" for message in request.since_prompt)
                if place >= len(replies):
                    return DEFAULT_ANSWER
                return replies.pop(place) if isinstance(replies[place][-1], Fail) else replies[place]
        return self._queue.popleft() if self._queue else DEFAULT_ANSWER

    def _objection(self, request):
        if self.key and request.key != self.key:
            return Fail(401, f"Incorrect API key provided: {request.key}", "invalid_api_key")
        if not request.body.get("model") or not request.messages:
            return Fail(400, "A request needs a model and messages.")
        if problem := _disorder(request.messages) or _bad_tools(request.tools):
            return Fail(400, problem)
        if (name := request.body["model"]) in RETIRED:
            return Fail(
                400,
                f"The supported API model names are {SUCCESSORS}, but you passed {name}",
            )
        for tool in (request.body.get("tools") or []) if "kimi" in name else ():
            if problem := next(moonshot_objections(tool["function"]["parameters"]), None):
                return Fail(
                    400, f"tools.function.parameters is not a valid moonshot flavored json schema: {problem}"
                )
        if request.images and not self.vision:
            return Fail(400, "This model takes no image_url content.")
        if self.window and not self.ollama and request.tokens > self.window:
            problem = f"The maximum context length is {self.window} tokens, and {request.tokens} were sent."
            return Fail(400, problem, "context_length_exceeded")
        return None


def moonshot_objections(schema):
    """What the strict level of Moonshot's validator refuses, and the missing `required` that its API does."""
    if not isinstance(schema, dict):
        yield "a schema must be an object"
        return
    properties = schema.get("properties", {})
    if "type" in schema and ("anyOf" in schema or "$ref" in schema):
        yield "type should be defined in anyOf items instead of the parent schema"
    for name in {"$defs", "$ref", "anyOf", "required", "additionalProperties"} & set(properties):
        yield f"property name '{name}' is reserved for JSON Schema keywords"
    if schema.get("type") == "object" and not isinstance(schema.get("required"), list):
        yield "required must be an array"
    elif not set(schema.get("required", ())) <= set(properties):
        yield "a required property is not defined"
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for one in [*inner, schema["items"]] if "items" in schema else inner:
        yield from moonshot_objections(one)


def _disorder(messages):
    unanswered = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return f"The result {message['tool_call_id']} answers no open tool call."
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        elif message["role"] == "assistant":
            if message.get("content") is None and not message.get("tool_calls"):
                return "An assistant message needs content or tool calls."
            unanswered = {one["id"] for one in message.get("tool_calls") or []}
    return f"These tool calls were not answered: {sorted(unanswered)}." if unanswered else None


def _bad_tools(names):
    for name in names:
        plain = name.isascii() and name.replace("_", "a").replace("-", "a").isalnum()
        if not plain or len(name) > 64 or names.count(name) > 1:
            return f"The tool name {name!r} is invalid or repeated."
    return None


def _replies(steps):
    replies, reply = [], []
    for step in steps:
        reply.append(step)
        if not isinstance(step, Think):
            replies.append(reply)
            reply = []
    return [*replies, reply] if reply else replies


def _resolved(step, request):
    if isinstance(step, str):
        return [Answer(step)]
    if isinstance(step, list | tuple):
        return [plain for inner in step for plain in _resolved(inner, request)]
    return _resolved(step(request), request) if callable(step) else [step]


def openai_error(failure):
    error = {"message": failure.message, "type": "invalid_request_error", "code": failure.code}
    return web.json_response({"error": error}, status=failure.status, headers=failure.headers)


def pieces(text, at_least=0):
    size = max(CHUNK_CHARACTERS, at_least)
    return [text[at : at + size] for at in range(0, len(text), size)]


class Reply:
    """One reply, sent as one JSON document."""

    def __init__(self, http, request, number):
        self.http, self.request = http, request
        self.head = {"id": f"chatcmpl-{number}", "created": 1_800_000_000, "model": request.body["model"]}
        self.number, self.message, self.calls = number, {"role": "assistant", "content": None}, []

    async def play(self, steps):
        await self.begin()
        finish = "stop"
        for step in steps:
            match step:
                case Think():
                    await self.write("reasoning_content", step.text)
                case Answer():
                    await self.write("content", step.text)
                    finish = step.finish
                case Chunks():
                    for text in step.texts:
                        await self.write("content", text)
                case Call():
                    await self.ask(self._tool_call(step))
                case Hold():
                    await self._hold(step)
                case Drop():
                    await self.write("content", step.text)
                    self.http.transport.close()
                    raise asyncio.CancelledError
                case _:
                    raise TypeError(f"{step!r} cannot be part of a reply")
        return await self.end("tool_calls" if self.calls and finish == "stop" else finish)

    async def begin(self):
        """Nothing is sent before the end."""

    async def write(self, key, text):
        self.message[key] = (self.message.get(key) or "") + text

    async def ask(self, tool_call):
        self.calls.append(tool_call)

    async def end(self, finish):
        message = self.message | ({"tool_calls": self.calls} if self.calls else {})
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return web.json_response(self.head | {"object": "chat.completion", "choices": choices} | self.usage())

    def usage(self):
        read = self.request.tokens_read or self.request.tokens
        written = count_tokens(text_of(self.message)) + 10 * len(self.calls)
        return {
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        }

    async def _hold(self, step):
        await self.write("content", step.text)
        step.reached.set()
        try:
            await step.released.wait()
        except asyncio.CancelledError:
            step.abandoned.set()
            raise
        await self.write("content", step.then)

    def _tool_call(self, step):
        fitting = [name for name in self.request.tools if name.endswith(step.tool)]
        # `schedule_create` is a tool of its own, and no short form of `feishu_schedule_create`.
        fitting = [name for name in fitting if not name.endswith(f"feishu_{step.tool}")]
        function = {"name": min(fitting, key=len, default=step.tool), "arguments": step.arguments}
        return {"id": f"call_{self.number}_{len(self.calls)}", "type": "function", "function": function}


class _Stream(Reply):
    """One reply, sent as server-sent events."""

    async def begin(self):
        self.response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await self.response.prepare(self.http)
        await self._delta({"role": "assistant", "content": ""})

    async def write(self, key, text):
        await super().write(key, text)
        for piece in pieces(text):
            await self._delta({key: piece})

    async def ask(self, tool_call):
        place, function = {"index": len(self.calls)}, tool_call["function"]
        await super().ask(tool_call)
        await self._delta({"tool_calls": [tool_call | place | {"function": function | {"arguments": ""}}]})
        for piece in pieces(function["arguments"], at_least=len(function["arguments"]) // 2):
            await self._delta({"tool_calls": [place | {"function": {"arguments": piece}}]})

    async def end(self, finish):
        await self._delta({}, finish)
        if (self.request.body.get("stream_options") or {}).get("include_usage"):
            await self._send({"choices": []} | self.usage())
        await self.response.write_eof(b"data: [DONE]\n\n")
        return self.response

    async def _delta(self, delta, finish=None):
        await self._send({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    async def _send(self, fields):
        chunk = self.head | {"object": "chat.completion.chunk"} | fields
        await self.response.write(f"data: {json.dumps(chunk)}\n\n".encode())
