"""Tries the confinement from within the server, for doctor: a unit's options bind the server and not a shell."""

import asyncio

from core.caller import Caller
from core.experts import Isolation
from core.operation import Arguments, Result
from handlers.base.services import Services
from sessions.confinement.mechanisms import Probe, probe


class ProbedIsolation(Arguments):
    isolation: Isolation


class Probes(Result):
    probes: list[Probe]


async def probe_confinement(services: Services, caller: Caller, arguments: ProbedIsolation) -> Probes:
    """Try each mechanism for this isolation, up to the first that works."""
    return Probes(probes=await asyncio.to_thread(probe, arguments.isolation))
