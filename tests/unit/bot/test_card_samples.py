"""`doctor --full` sends every kind of card."""

import ast
import sys
from datetime import UTC, datetime
from pathlib import Path

from bot.doctor.full.samples import sample_cards

ROOT = Path(__file__).parents[3]
NOT_KINDS = ("cards/kit/", "cards/admin/self_test.py", "bot/doctor/full/")


def builders(source, *, is_in_cards):
    """The functions that construct a `Card` and, in `cards/`, the public ones that return or are named for one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            calls = (ast.unparse(one.func) for one in ast.walk(node) if isinstance(one, ast.Call))
            returns_one = (
                node.returns and "Card" in ast.unparse(node.returns).replace("[", " ").strip("]").split()
            )
            is_offered = not node.name.startswith("_") and (returns_one or node.name.endswith("_card"))
            if "Card" in calls or (is_in_cards and is_offered):
                yield node.name


def test_every_function_that_builds_a_card_has_a_sample():
    called = set()
    sys.setprofile(lambda frame, *_: called.add((frame.f_code.co_filename, frame.f_code.co_name)))
    try:
        sample_cards("ou_owner", datetime(2027, 1, 4, tzinfo=UTC), "en")
    finally:
        sys.setprofile(None)
    found = [
        (str(path), name)
        for package in ("cards", "handlers", "bot")
        for path in (ROOT / package).rglob("*.py")
        if not path.relative_to(ROOT).as_posix().startswith(NOT_KINDS)
        and "card" in (source := path.read_text(encoding="utf-8")).lower()
        for name in builders(source, is_in_cards=package == "cards")
    ]
    assert len(found) > 60
    assert [one for one in found if one not in called] == [], "add a sample to bot/doctor/full/samples.py"


def test_a_new_kind_is_noticed():
    source = "def a(): return Card(body=[])\ndef b() -> list[Card]: ...\ndef c_card(): ...\ndef d() -> CardState: ..."
    assert list(builders(source, is_in_cards=True)) == ["a", "b", "c_card"]
    assert list(builders(source, is_in_cards=False)) == ["a"]
