"""`python -m tests.fuzz [--seconds N] [TARGET…]`: coverage-guided fuzzing, one target after another."""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = ("frames", "content", "cards", "markdown", "rules", "hooks", "monitors")
OURS = ["cards", "core", "feishu", "handlers.base.payloads", "handlers.group_watch.monitors", "scheduler"]
FOLDER = Path(".fuzz")
SECONDS_PER_INPUT = 5


def fuzz(name, seconds):
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=OURS, enable_loader_override=False):
        from tests.fuzz.targets import SEEDS, TARGETS

    corpus = FOLDER / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS.get(name, ())):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = {
        "max_total_time": seconds,
        "timeout": SECONDS_PER_INPUT,
        "max_len": 256,
        "artifact_prefix": f"{FOLDER}/{name}-",
        "print_final_stats": 1,
        "verbosity": 0,
    }
    atheris.Setup([name, str(corpus), *(f"-{key}={value}" for key, value in options.items())], TARGETS[name])
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(NAMES))
    given = parser.parse_args()
    if given.seconds < 1 or set(given.targets) - set(NAMES):
        parser.error(f"give at least one second, and targets among {', '.join(NAMES)}")
    if len(given.targets) == 1:
        print(f"Fuzzing {given.targets[0]} for {given.seconds} s", flush=True)
        fuzz(given.targets[0], given.seconds)
    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={given.seconds}"]
    failed = [name for name in given.targets or NAMES if subprocess.run([*command, name]).returncode]
    sys.exit(f"Failed: {', '.join(failed)}. The inputs are in {FOLDER}/." if failed else 0)


if __name__ == "__main__":
    main()
