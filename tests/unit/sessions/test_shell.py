"""What `commands_in` reads in a line is what a real shell runs."""

import random
import shutil
import subprocess

import pytest

from sessions.hosted.shell import MAX_COMMANDS, MAX_LINE_CHARACTERS, commands_in


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        ("make test 2>&1 | tail -20", ["make test", "tail -20"]),
        ("git add -A&&git commit -m 'a; b' ;", ["git add -A", "git commit -m 'a; b'"]),
        ('git commit -m "修复\n\nWhy: a | b"', ['git commit -m "修复\n\nWhy: a | b"']),
        ("make  lint >/dev/null 2>&1 ||\n  make fix\nls *.py", ["make lint", "make fix", "ls *.py"]),
        ("pytest -k 'a and b' --tb=short tests/a.py::b", ["pytest -k 'a and b' --tb=short tests/a.py::b"]),
    ],
)
def test_ordinary_lines_are_split(line, texts):
    assert [command.text for command in commands_in(line)] == texts


@pytest.mark.parametrize(
    "line",
    [
        "a &>/dev/null b",
        "a >&file",
        "a >/dev/null/../../x",
        "a 2>&1 > out",
        "a <<END\nb\nEND",
        "(a)",
        "{ a; }",
        "! a",
        "time a",
        "a[ ; b ]=1",
        "export A=1; a",
        "a & b",
        "a \u3000; b",
        "a &&",
        "a \ud800",
        pytest.param("a;" * (MAX_COMMANDS + 1), id="too many commands"),
        pytest.param("a " * MAX_LINE_CHARACTERS, id="too long"),
    ],
)
def test_anything_more_is_not_understood(line):
    assert commands_in(line) is None


WORDS = [
    "one",
    "two",
    "-x",
    "3",
    "--k=v",
    "'a b'",
    '"c;d"',
    "'$(two)'",
    "''",
    "x'|'y",
    '"it\'s"',
    "中文",
    "'a\nb'",
]
REDIRECTIONS = ["2>&1", ">/dev/null", "2> /dev/null", ">&2", "</dev/null"]
OPERATORS = [" && ", "&&", " || ", " | ", "|", "; ", ";", "\n", " &&\n", "\n\n"]
TRAPS = [
    *"\n\t\r \\'\"`$#&|;<>(){}[]!=%-12\xa0\u3000",
    *(
        "\\\n",
        "$(two)",
        "`two`",
        "<(two)",
        ">out",
        "&>",
        "|&",
        "<<",
        "A=1 ",
        " if ",
        " == ",
        " =~ ",
        "[[",
        "2>&1",
    ),
]
# Each call goes to descriptor 9 without a line break, so in one write. Two statuses take both sides of && and ||.
SCRIPT = r"""
log() { printf -v words '%s\x1f' "$@"; printf '%s\0' "${words//$'\n'/$'\x1e'}" >&9; return $STATUS; }
one() { log one "$@"; }
two() { log two "$@"; }
command_not_found_handle() { log "$@"; }
exec 9>&1 >/dev/null
for line in "$@"; do
  for STATUS in 0 1; do (eval "$line"; wait); done
  printf '%s\0' next >&9
done
"""


def line_from(chance):
    line = ""
    for number in range(chance.randint(1, 3)):
        words = [chance.choice(["one", "two"]), *chance.choices(WORDS, k=chance.randint(0, 3))]
        words += chance.choices(REDIRECTIONS, k=chance.choice([0, 0, 1, 2]))
        line += chance.choice(OPERATORS) * bool(number) + " ".join(words)
    for _ in range(chance.choice([0, 1, 1, 2, 3])):
        at = chance.randint(0, len(line))
        line = line[:at] + chance.choice(TRAPS) + line[at:]
    return line


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_bash_runs_exactly_the_commands_that_were_read(tmp_path, count):
    (folder := tmp_path / "empty").mkdir()
    chance = random.Random(count)
    read = {line: commands for _ in range(count) if (commands := commands_in(line := line_from(chance)))}
    assert count / 5 < len(read) < count * 4 / 5
    output = (
        subprocess.run(
            [shutil.which("bash"), "-c", SCRIPT, "bash", *read],
            env={"PATH": str(folder), "LANG": "C.UTF-8"},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
        )
        .stdout.decode()
        .replace("\x1e", "\n")
    )
    misread = []
    for (line, commands), records in zip(read.items(), output.split("next\0")[:-1], strict=True):
        ran = {tuple(record.split("\x1f")[:-1]) for record in records.split("\0")[:-1]}
        # After `a && b || c && d` and the like, one status for all may leave a command out.
        has_both = "&&" in line and "||" in line
        expected = {command.words for command in commands}
        if not (ran <= expected if has_both else ran == expected):
            misread.append((line, ran))
    assert misread == []
    assert not list(folder.iterdir())
