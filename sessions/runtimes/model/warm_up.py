"""Warms up the model libraries, whose imports and setup on first use would stall the loop for half a second."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import anyio.lowlevel
import httpx2
from openai import AsyncOpenAI
from pydantic_ai.direct import model_request_stream

from sessions.runtimes.model.endpoint import client_for, model_at
from sessions.runtimes.model.history import History

_URL = "http://localhost/v1"
_DELTA = {"content": "Hello", "tool_calls": [{"index": 0, "id": "1", "function": {"name": "tool"}}]}
_CHUNK = {
    "choices": [{"index": 0, "delta": _DELTA, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
}


def warm_up() -> None:
    """Go through one exchange in memory, in a thread because the importing one may be running a loop."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _rehearse()).result()


async def _rehearse() -> None:
    await anyio.lowlevel.checkpoint()  # loads its asyncio backend
    await client_for(_URL).aclose()
    canned = httpx2.MockTransport(lambda _: httpx2.Response(200, text=f"data: {json.dumps(_CHUNK)}\n\n"))
    async with AsyncOpenAI(
        base_url=_URL, api_key="none", http_client=httpx2.AsyncClient(transport=canned)
    ) as client:
        history = History()
        history.begin_turn("Hello")
        async with model_request_stream(
            model_at(client, "model"), history.messages, instrument=False
        ) as stream:
            async for _ in stream:
                pass
        history.add_answer(stream.get())
        History.from_memory(history.to_memory())
        _ = client.responses
