"""`python -m benchmarks [name ...] [--all] [--rounds N] [--json]`."""

import argparse
import asyncio
import signal
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence

from benchmarks import (
    confinement,
    console,
    echo,
    first_text,
    idle_schedules,
    intake,
    latency,
    many_due,
    many_sessions,
    memory,
    monitors,
    nodes,
    scale,
    startup,
    storm,
    workspace,
)
from benchmarks.comparison import MAX_ROUNDS, ROUNDS
from benchmarks.figures import Figure
from benchmarks.machine import examine_machine, others_load
from benchmarks.report import Report

COMPARISON: dict[str, Callable[[int], Awaitable[list[Figure]]]] = {
    "intake": intake.measure,
    "echo": echo.measure,
    "latency": latency.measure,
    "startup": startup.measure,
    "scale": scale.measure,
}
"""Each takes its number of rounds."""
OTHERS: dict[str, Callable[[], Awaitable[list[Figure]]]] = {
    "first-text": first_text.measure,
    "confinement": confinement.measure,
    "many-sessions": many_sessions.measure,
    "idle-schedules": idle_schedules.measure,
    "many-due": many_due.measure,
    "nodes": nodes.measure,
    "storm": storm.measure,
    "monitors": monitors.measure,
    "console": console.measure,
    "memory": memory.measure,
    "workspace": workspace.measure,
}
NAMES = [*COMPARISON, *OTHERS]
MAX_SECONDS = 300
"""For one benchmark. Only one that is stuck takes this long."""
MAX_SECONDS_BY_NAME = {"scale": 1200, "nodes": 1200, "memory": 1800}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure larkwatch.")
    parser.add_argument("names", nargs="*", metavar="name", help=f"only these: {', '.join(NAMES)}")
    parser.add_argument(
        "--all", action="store_true", help=f"not only the comparison ({', '.join(COMPARISON)})"
    )
    parser.add_argument(
        "--rounds",
        type=int,
        choices=range(1, MAX_ROUNDS + 1),
        default=ROUNDS,
        metavar="N",
        help=f"of the comparison: 1 to {MAX_ROUNDS}, by default {ROUNDS}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample, for Markdown")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"{unknown[0]} is not a benchmark: choose from {', '.join(NAMES)}")
    # Ended either way, it stops the servers that it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = run(arguments.names or (NAMES if arguments.all else list(COMPARISON)), arguments.rounds)
    print(report.to_json() if arguments.json else report.to_markdown())
    if report.failures:
        sys.exit(1)


def run(names: Sequence[str], rounds: int) -> Report:
    report = Report(examine_machine())
    for name in names:
        began = time.perf_counter()
        report.loads.append(others_load())
        try:
            seconds = MAX_SECONDS_BY_NAME.get(name, MAX_SECONDS)
            measuring = COMPARISON[name](rounds) if name in COMPARISON else OTHERS[name]()
            report.figures += asyncio.run(asyncio.wait_for(measuring, seconds))
        except Exception as error:
            traceback.print_exc()
            report.failures[name] = repr(error)
        outcome = report.failures.get(name, "done")
        print(f"{name}: {outcome} after {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return report


if __name__ == "__main__":
    main()
