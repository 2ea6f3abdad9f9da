"""What each session's runtime has stored in order to resume."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from storage.db import sql
from storage.db.transaction import Transaction


async def memory_of(session_id: int) -> dict[str, Any]:
    found = await sql.rows("SELECT data FROM memory WHERE session_id = ?", session_id)
    return json.loads(found[0][0]) if found else {}


async def store_memory(tx: Transaction, session_id: int, data: str) -> None:
    await tx.change(
        "INSERT INTO memory (session_id, data) VALUES (?, ?)"
        " ON CONFLICT (session_id) DO UPDATE SET data = excluded.data",
        *(session_id, data),
    )


async def sessions_by_agents_id(runtimes: Collection[str]) -> Mapping[str, int]:
    """The sessions of these coding agents, by the id that the agent knows each by.

    A terminal's conversation that has yet to be taken over is still the terminal's.
    """
    found = await sql.report(
        "SELECT session.id, memory.data FROM memory JOIN session ON session.id = memory.session_id"
        f" WHERE session.runtime IN ({sql.slots(list(runtimes))}) ORDER BY session.id",
        *runtimes,
    )
    memories = ((session_id, json.loads(data)) for session_id, data in found)
    return {
        memory["session_id"]: session_id
        for session_id, memory in memories
        if "session_id" in memory and not memory.get("from_terminal")
    }
