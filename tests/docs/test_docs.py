"""The docs say what the code does."""

import re
import tomllib
from pathlib import Path

import pytest

from bot.doctor.full.catalog import UNTESTABLE_SWITCHES
from core.config.connections import Connection
from core.config.groups import WatchRules
from core.config.loader import load_settings
from core.config.queries import Query
from core.config.settings import Settings, variable_of
from core.config.transcription import Transcription
from core.experts import Expert, Runtime
from core.home import Home
from tests.docs import commands, reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TABLES = {
    "runtimes": Runtime,
    "experts": Expert,
    "group_watch": WatchRules,
    "queries": Query,
    "connections": Connection,
    "transcription": Transcription,
}


@pytest.mark.parametrize("path", reference.PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text(encoding="utf-8") == reference.PAGES[path](), "run: python -m tests.docs.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_that_a_page_names_exists(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    lines = re.findall(r"`larkwatch ([^`]*)`", text) + re.findall(r"(?m)(?:^| )larkwatch ([^#|>\n]*)", blocks)
    assert [problem for line in lines if (problem := commands.problem_with(line))] == []


def test_the_checker_of_commands_can_fail():
    assert commands.problem_with("schedule preview 'daily --x' --count 3") is None
    assert commands.problem_with("schedule prevue") == "schedule prevue: no command prevue"
    assert commands.problem_with("status --jsno") == "status --jsno: no flag --jsno"


def test_every_page_is_listed_in_both_readmes():
    for readme in ROOT.glob("README*.md"):
        text = readme.read_text(encoding="utf-8")
        assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text] == []


def test_the_first_run_lists_every_switch_that_the_self_test_cannot_test():
    table = (ROOT / "docs/first-run.md").read_text(encoding="utf-8").partition("## Switches that it")[2]
    assert set(re.findall(r"`(\w+)`", table)) == set(UNTESTABLE_SWITCHES)


def test_the_settings_page_lists_every_setting_and_no_other():
    general, *tables = re.split(
        r"(?m)^## `\[(\w+).*$", (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    )
    listed = dict(re.findall(r"(?m)^\| `(\w+)` \| `(\w+)` \|", general))
    assert listed == {key: variable_of(key) for key in Settings.model_fields if key not in TABLES}
    sections = dict(zip(tables[::2], tables[1::2], strict=True))
    for key, model in TABLES.items():
        assert set(re.findall(r"(?m)^\| `(\w+)` \|", sections[key])) == set(model.model_fields)


def test_every_example_of_settings_loads(tmp_path):
    home = Home(tmp_path)
    pages = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    examples = re.findall(r"(?s)```toml\n(.*?)```", pages)
    assert len(examples) >= 10
    for example in examples:
        home.config.write_text(example, encoding="utf-8")
        assert load_settings(home, {}).model_fields_set >= set(tomllib.loads(example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
