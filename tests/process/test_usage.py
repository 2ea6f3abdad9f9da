"""What the command line says by itself, with no server to ask."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from core.errors import Refusal
from core.home import Home

pytestmark = pytest.mark.sqlite_only


def larkwatch(line):
    return CliRunner().invoke(app, shlex.split(line), prog_name="larkwatch", catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "cause", "command"),
    [
        ("--verbose", "No such option: --verbose", "larkwatch"),
        ("stauts", "(did you mean 'status'", "larkwatch"),
        ("why -n 0", "'-n': it should be greater", "larkwatch why"),
        ("mcp --print-config cursor", "'--print-config': 'cursor' is not one of", "larkwatch mcp"),
        ("schedule preview", "Missing argument 'SPEC'", "larkwatch schedule preview"),
        ("task submit fix the test", "put quotes around", "larkwatch task submit"),
    ],
)
def test_a_mistake_is_one_line(line, cause, command):
    result = larkwatch(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert result.stderr.endswith(f"see `{command} --help`.\n")


def test_a_group_without_a_command_shows_its_help():
    result = larkwatch("task")
    assert "submit" in result.stdout
    assert result.stderr == ""


def test_a_preview_as_json():
    result = larkwatch("schedule preview 'in 20m' --after '2027-01-15 09:00' --json")
    assert json.loads(result.stdout) == {"next_runs": ["2027-01-15T09:20:00+08:00"]}


def test_having_no_server_in_chinese(monkeypatch):
    monkeypatch.setenv("LARKWATCH_LANG", "zh")
    assert "没有正在运行的服务" in larkwatch("stop").stdout
    with pytest.raises(Refusal) as refused:
        larkwatch("status")
    assert "没有正在运行的服务" in refused.value.phrase.zh


def test_stop_needs_no_valid_settings():
    home = Home.from_environment()
    home.create()
    home.config.write_text("prot = 1")
    assert larkwatch("stop").exit_code == 0


def submit_and_wait(monkeypatch, upset):
    def ask(operation, **_):
        if operation != "task_submit":
            raise upset
        return {"task_id": "tk_1"}

    monkeypatch.setattr("bot.cli.task.ask", ask)
    return larkwatch("task submit work --wait --json")


def test_ctrl_c_while_waiting_says_that_the_task_goes_on(monkeypatch):
    result = submit_and_wait(monkeypatch, KeyboardInterrupt())
    assert (result.exit_code, result.stdout) == (130, "")
    assert "`larkwatch task cancel tk_1`" in result.stderr


def test_losing_the_server_while_waiting_names_the_task(monkeypatch):
    with pytest.raises(Refusal, match=r"^No server\. `larkwatch task show tk_1`"):
        submit_and_wait(monkeypatch, Refusal("No server."))


@pytest.mark.parametrize(("lang", "words"), [("en", "so this starts the demo"), ("zh", "现在启动演示")])
def test_the_bare_command_says_what_it_starts_in_the_language_that_follows(monkeypatch, lang, words):
    monkeypatch.setenv("LARKWATCH_LANG", lang)
    monkeypatch.setattr("bot.cli.server.demo", lambda: None)
    assert words in larkwatch("").stderr
