"""A stdio MCP server of the older kind, without the SDK so that it starts at once."""

import json
import os
import subprocess
import sys
from pathlib import Path

TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}} for name in ("env.get", "spawn", "refuse", "die", "cat")
]


def use(name, arguments):
    if name == "die":
        sys.exit(1)
    if name == "spawn":
        waits = [sys.executable, "-c", "import time; time.sleep(30)"]
        text = str(subprocess.Popen(waits, start_new_session=True, stdout=subprocess.DEVNULL).pid)
    elif name == "cat":
        try:
            text = Path(arguments["name"]).read_text()
        except OSError:
            text = "unreadable"
    else:
        text = os.environ.get(arguments.get("name", ""), "unset")
    return {"content": [{"type": "text", "text": text}], "isError": name == "refuse"}


def respond(method, params):
    if method == "initialize":
        server = {"name": "local", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
        }
    if method == "tools/list":
        return {
            "result": {"tools": TOOLS[2:]}
            if params.get("cursor")
            else {"tools": TOOLS[:2], "nextCursor": "2"}
        }
    if method == "tools/call":
        return {"result": use(params["name"], params.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "Unknown method"}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = respond(message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | reply), flush=True)
