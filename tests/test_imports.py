"""Any module can be the first one imported.

A cycle that passes through a package's `__init__` fails only from some of its members, so the order in
bot/wiring.py can hide it. Importing each module in a fresh process would take minutes: this follows the import
statements as Python would.
"""

import ast
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ["bot", "cards", "core", "feishu", "handlers", "sandbox", "scheduler", "sessions", "storage"]


def sources() -> dict[str, str]:
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
    }


def imports_in(source: str, modules: dict[str, str]) -> Iterator[tuple[str, bool]]:
    """Each module that is imported at the top level, and whether a name defined in it is wanted at once."""
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            yield from ((alias.name, False) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                inner = f"{statement.module}.{alias.name}"
                yield (inner, False) if inner in modules else (statement.module, True)


def cycles(modules: dict[str, str]) -> dict[str, str]:
    """For each module that cannot come first, the chain of imports that fails."""
    graph = {name: list(dict.fromkeys(imports_in(source, modules))) for name, source in modules.items()}

    def load(name, begun, chain):
        if name in begun or name not in graph:
            return
        load(name.rpartition(".")[0], begun, chain)
        if name in begun:
            return
        begun.add(name)
        chain = (*chain, name)
        for target, wants_a_name in graph[name]:
            if wants_a_name and target in chain:
                raise ImportError(" > ".join((*chain, target)))
            load(target, begun, chain)

    failed = {}
    for name in graph:
        try:
            load(name, set(), ())
        except ImportError as error:
            failed[name] = str(error)
    return failed


def test_every_module_can_be_imported_first():
    assert cycles(sources()) == {}


def test_a_cycle_through_a_package_is_found_only_where_it_fails():
    modules = {
        "chat": "from chat.intake import accept",
        "chat.intake": "from alerts.words import title",
        "alerts": "from chat.intake import accept",
        "alerts.words": "",
    }
    assert cycles(modules).keys() == {"chat", "chat.intake"}


def test_a_coding_agents_presets_can_be_imported_while_its_runtime_loads():
    """Neither the package nor the members that other threads import may need the one that is loading."""
    script = "import sys, sessions.runtimes.acp.logins, sessions.runtimes.acp.program; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "sessions.runtimes.acp.presets" in loaded
    assert not {"acp", "sessions.runtimes.acp.agent"} & set(loaded)
