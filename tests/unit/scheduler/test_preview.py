import shlex
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from bot.cli import main
from bot.cli.app import app
from core.errors import Refusal


def preview(arguments):
    return CliRunner().invoke(app, ["schedule", "preview", *shlex.split(arguments)], catch_exceptions=False)


def test_runs_are_printed_in_the_zone_one_a_line():
    result = preview("'daily 2:30' --timezone America/New_York --after 2027-03-13 --count 2")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == "2027-03-13T02:30:00-05:00\n2027-03-14T03:00:00-04:00\n"


def test_by_default_five_runs_from_now_in_the_servers_zone(monkeypatch):
    monkeypatch.setenv("LARK_TIMEZONE", "Asia/Tokyo")
    lines = preview("every 30m").stdout.splitlines()
    assert [line[-6:] for line in lines] == ["+09:00"] * 5
    assert datetime.fromisoformat(lines[0]) > datetime.now(UTC)


def test_a_one_shot_prints_once():
    assert preview("'in 20m' --after '2027-01-15 09:00'").stdout == "2027-01-15T09:20:00+08:00\n"


def test_the_calendar_comes_from_the_settings_and_its_caveat_goes_to_stderr(monkeypatch):
    monkeypatch.setenv("LARKWATCH_HOLIDAYS", "2040-01-02 to 03")
    result = preview("'工作日 9:00' --after 2040-01-02T10:00 --count 1")
    assert result.stdout == "2040-01-04T09:00:00+08:00\n"
    assert "no holiday calendar for 2040" in result.stderr
    monkeypatch.setenv("LARKWATCH_MAKEUP_WORKDAYS", "2040-01-07")
    assert "no holiday calendar for 2041" in preview("'工作日 9:00' --after 2040-06-01").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'daily 9:00' --timezone UTC+8", "did you mean Asia/Shanghai"),
        ("'daily 9:00' --timezone CST", "Asia/Shanghai or America/Chicago"),
        ("'daily 9:00' --after soon", "not a date and time"),
        ("'at 2020-01-01 9:00'", "in the past"),
    ],
)
def test_a_refusal_has_the_cause(arguments, cause):
    with pytest.raises(Refusal, match=cause):
        preview(arguments)


@pytest.mark.parametrize(("language", "words"), [("en", "'30' has no unit"), ("zh", "「30」缺少时间单位")])
def test_a_refusal_is_in_the_terminals_language(monkeypatch, language, words):
    monkeypatch.setenv("LARKWATCH_LANG", language)
    monkeypatch.setattr("sys.argv", ["larkwatch", "schedule", "preview", "every 30"])
    with pytest.raises(SystemExit, match=words):
        main()
