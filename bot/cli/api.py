"""Asks the running server for an operation, as the operator."""

from typing import Any

import aiohttp

from bot.process.interrupts import run_until_interrupted
from bot.process.lock import read_state
from bot.protocol import API_PATH, RELOAD
from core.clock import Clock
from core.config.loader import load_settings
from core.config.reload_report import ReloadReport
from core.config.settings import secret_value
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText

TIMEOUT_SECONDS = 30.0

NO_SERVER = LocalizedText(
    en="No server is running for {home}: start it with `larkwatch serve`.",
    zh="{home} 没有正在运行的服务：请用 `larkwatch serve` 启动。",
)
NO_ANSWER = LocalizedText(
    en="The server at {url} gave no answer to {name}: see `larkwatch logs`.",
    zh="{url} 上的服务没有响应 {name}：请查看 `larkwatch logs`。",
)


def call_operation(
    home: Home, name: str, seconds: float = TIMEOUT_SECONDS, /, **arguments: object
) -> dict[str, Any]:
    """Calls an operation on the server and returns its result. Any failure is a `Refusal`, ready to print."""
    url = _url_of(home)
    token = secret_value(load_settings(home).token) or home.operator_token()
    return run_until_interrupted(post_operation(url, token, name, arguments, clock=Clock(), seconds=seconds))


def reload_server(home: Home, *, this_node: bool = False) -> list[ReloadReport]:
    """Reads no settings here: it is for the server to judge the file, with its own environment."""
    url, token = _url_of(home), home.operator_token()
    asking = post_operation(
        url, token, RELOAD, {"this_node": this_node}, clock=Clock(), seconds=TIMEOUT_SECONDS
    )
    return [ReloadReport.model_validate(node) for node in run_until_interrupted(asking)["nodes"]]


def _url_of(home: Home) -> str:
    if (url := read_state(home).url) is None:
        raise Refusal(NO_SERVER.format(home=home.path))
    return url


async def post_operation(
    url: str, token: str, name: str, arguments: dict[str, object], *, clock: Clock, seconds: float
) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {token}"}
    try:
        async with (
            clock.timeout(seconds),
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), headers=headers) as http,
            http.post(f"{url}{API_PATH}/{name}", json=arguments) as response,
        ):
            answer: dict[str, Any] = await response.json()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Refusal(NO_ANSWER.format(url=url, name=name)) from error
    if response.status != 200:
        raise Refusal(answer["error"])
    return answer
