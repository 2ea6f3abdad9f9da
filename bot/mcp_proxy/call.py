"""One request of the client, with the idempotency key under which it is sent and repeated."""

import base64
import hashlib
import json
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from bot.protocol import CALL_HEADER, WAITED_HEADER, WATCH_TOOL, waits_for_feishu
from core.indirect_calls import direct_call_in
from core.lenient_json import json_at

Message = dict[str, Any]
RequestId = str | int

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
NAME_PARAM_BY_METHOD = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603


def error_message(request_id: RequestId | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


@dataclass
class ClientCall:
    id: RequestId
    method: str
    params: Any
    body: bytes
    key: str = field(default_factory=lambda: secrets.token_hex(16))
    began: float = field(default_factory=time.monotonic)
    _progress: float = -1.0

    @property
    def waited(self) -> float:
        return round(time.monotonic() - self.began, 3)

    @property
    def is_watch(self) -> bool:
        return self.method == "tools/call" and json_at(self.params, "name") == WATCH_TOOL

    @property
    def waits_for_feishu(self) -> bool:
        tool, arguments = direct_call_in(json_at(self.params, "name"), json_at(self.params, "arguments"))
        return self.method == "tools/call" and waits_for_feishu(tool, arguments)

    @property
    def is_open_ended(self) -> bool:
        """Whether it waits for something that may never happen."""
        return self.waits_for_feishu or self.method == "subscriptions/listen"

    @property
    def client_name(self) -> str | None:
        name = json_at(self.params, "clientInfo", "name") or json_at(self.params, "_meta", CLIENT_KEY, "name")
        return name if isinstance(name, str) else None

    @property
    def own_version(self) -> str | None:
        """From 2026-07-28 on there is no handshake, and each request names its protocol version."""
        version = json_at(self.params, "_meta", VERSION_KEY)
        return version if isinstance(version, str) and self.method != "initialize" else None

    def headers(self, agreed_version: str | None) -> dict[str, str]:
        """The HTTP headers for one attempt. MCP over HTTP repeats in headers what stdio has only in the body."""
        routing = {
            "MCP-Protocol-Version": self.own_version or agreed_version,
            "Mcp-Method": self.method,
            "Mcp-Name": json_at(self.params, NAME_PARAM_BY_METHOD[self.method])
            if self.method in NAME_PARAM_BY_METHOD
            else None,
        }
        return {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            CALL_HEADER: self.key,
            WAITED_HEADER: str(self.waited),
            **{name: _header_value(value) for name, value in routing.items() if isinstance(value, str)},
        }

    def progress(self, value: Any, text: str | None) -> Message | None:
        """A progress notification. None unless the client asked for them and the value has risen, as MCP requires."""
        token = json_at(self.params, "_meta", "progressToken")
        if token is None or not isinstance(value, int | float) or value <= self._progress:
            return None
        self._progress = value
        params = {"progressToken": token, "progress": value} | ({"message": text} if text else {})
        return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}

    def result(self, result: Message) -> Message:
        kind = {"resultType": "complete"} if self.own_version else {}
        return {"jsonrpc": "2.0", "id": self.id, "result": result | kind}

    def failure(self, sentence: str) -> Message:
        """The response for a failed call. For a tool it is an error result, as only that is sure to reach the model."""
        if self.method != "tools/call":
            return error_message(self.id, INTERNAL_ERROR, sentence)
        return self.result({"content": [{"type": "text", "text": sentence}], "isError": True})


def _header_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


KEY_TTL_SECONDS = 600.0
"""How long the key of a call with an unknown outcome is kept. After that, an identical call counts as a new one."""


class IdempotencyKeys:
    def __init__(self) -> None:
        self._keys: dict[bytes, tuple[str, float]] = {}

    def note(self, call: ClientCall, *, now: float) -> None:
        if call.method == "tools/call" and not call.is_watch:
            self._keys[_call_digest(call)] = call.key, now

    def key_for(self, call: ClientCall, *, now: float) -> str:
        self._keys = {same: kept for same, kept in self._keys.items() if now - kept[1] < KEY_TTL_SECONDS}
        return self._keys.pop(_call_digest(call), (call.key,))[0] if self._keys else call.key


def _call_digest(call: ClientCall) -> bytes:
    asked = [json_at(call.params, "name"), json_at(call.params, "arguments")]
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).digest()
