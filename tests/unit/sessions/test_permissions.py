"""What an agent may do unasked."""

from pathlib import Path

import pytest

from sessions.hosted.permissions import ReadablePaths, decide_permission
from sessions.hosted.runner import conclude
from sessions.runtimes.contract import PermissionRequest

ALLOW = ("git log *", "make test", "npm run * --silent", "git commit -m 'a b'", "github__get_*")


@pytest.fixture
def grounds(tmp_path):
    for name in ("shop", "shop-secrets", "home/sessions/1/received"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "shop/way-out").symlink_to(tmp_path / "shop-secrets")
    (tmp_path / "shop/way-in").symlink_to(tmp_path / "shop/src")
    return ReadablePaths((tmp_path / "shop", tmp_path / "home/sessions/1/received"), tmp_path / "home")


def command(line):
    return PermissionRequest("command", line, subject=line)


def read(*paths):
    return PermissionRequest("read", "Read", paths=[Path(path) for path in paths])


@pytest.mark.parametrize(
    "line",
    [
        "git log",
        'git log --format="%h %s" HEAD~3',
        "git log --grep='a; b | $(c)' -- 'src/*.py'",
        'git log --author="张三" --since=2.weeks main..HEAD^',
        "  git   log -1\n",
        "make test",
        "npm run lint --silent",
        'git commit -m "a b"',
        'git log --grep="a\nb"',
        "make test 2>&1 | git log -1 && npm run lint --silent >/dev/null",
    ],
)
def test_a_plain_command_that_is_listed_needs_no_permission(grounds, line):
    assert decide_permission(command(line), "ask", ALLOW, grounds) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *(f"git log {joint} touch x" for joint in (";", "&&", "||", "|", "&", "\n", "\r", "\u2028", "\\\n")),
        *(f"git log {inner}" for inner in ("$(touch x)", "`touch x`", "<(touch x)", "$HOME", "{a,b}", "!!")),
        *(f'git log "{inner}"' for inner in ("$(touch x)", "`touch x`", "${HOME}", 'a\\"; touch x; "')),
        *(f"git log {arrow} x" for arrow in (">", ">>", "2>", "<", "<<<")),
        "git log 'unclosed",
        'git log "unclosed',
        """git log "'"; touch x "'" """,
        "git log $'\\n' x",
        "git log # remark",
        "GIT_PAGER=x git log",
        "env GIT_PAGER=x git log",
        "'git log' -1",
        "git logs",
        "git -c core.pager=x log",
        "./git log",
        "make test install",
        "make test 2>&1 | tail",
        "cd /elsewhere && make test",
        "npm run lint",
        "",
    ],
)
def test_anything_more_is_asked(grounds, line):
    assert decide_permission(command(line), "ask", ALLOW, grounds) == "ask"


@pytest.mark.parametrize(
    ("wish", "verdicts"),
    [
        pytest.param(PermissionRequest("ours", "task_list"), "allow allow allow deny", id="our tool"),
        pytest.param(read("README.md"), "allow allow allow deny", id="read inside"),
        pytest.param(read("../elsewhere"), "ask deny allow deny", id="read outside"),
        pytest.param(command("make test"), "allow allow allow deny", id="listed command"),
        pytest.param(command("make install"), "ask deny allow deny", id="other command"),
        pytest.param(
            PermissionRequest("tool", "t", subject="github__get_pr"),
            "allow allow allow deny",
            id="listed tool",
        ),
        pytest.param(
            PermissionRequest("tool", "t", subject="github__merge"), "ask deny allow deny", id="other tool"
        ),
        pytest.param(
            PermissionRequest("other", "make test", subject="make test"),
            "ask deny allow deny",
            id="only a title",
        ),
    ],
)
def test_each_policy(grounds, wish, verdicts):
    policies = ("ask", "default", "policy-allow", "deny-all")
    assert [decide_permission(wish, policy, ALLOW, grounds) for policy in policies] == verdicts.split()


@pytest.mark.parametrize(
    ("paths", "verdict"),
    [
        (["."], "allow"),
        (["src/../new.txt", "way-in/a.py"], "allow"),
        (["../home/sessions/1/received/log.txt"], "allow"),
        ([], "ask"),
        (["a.py", "../b.py"], "ask"),
        (["../shop-secrets/key"], "ask"),
        (["way-out/key"], "ask"),
        (["way-out/../other"], "ask"),
        (["~/notes"], "ask"),
        (["../home/token"], "ask"),
        (["a\x00b"], "ask"),
    ],
)
def test_reads(grounds, paths, verdict):
    assert decide_permission(read(*paths), "ask", (), grounds) == verdict


@pytest.mark.parametrize(
    ("workspace", "path", "verdict"),
    [(".", "shop/a.py", "allow"), (".", "home/token", "ask"), (".", ".", "ask"), ("home", "token", "ask")],
)
def test_a_workspace_never_opens_our_home_folder(grounds, tmp_path, workspace, path, verdict):
    assert (
        decide_permission(read(path), "ask", (), ReadablePaths([tmp_path / workspace], grounds.home))
        == verdict
    )


@pytest.mark.parametrize(
    ("ending", "halted", "denied", "expected"),
    [
        ("finished", False, None, ("succeeded", None)),
        pytest.param("finished", True, None, ("succeeded", None), id="done before it was interrupted"),
        ("finished", False, "rm x", ("failed", "denied")),
        ("cancelled", False, "rm x", ("failed", "denied")),
        ("cancelled", True, "rm x", ("cancelled", None)),
        ("cancelled", False, None, ("failed", "agent_error")),
    ],
)
def test_how_a_turn_ends(ending, halted, denied, expected):
    outcome = conclude(ending, halted=halted, denied=denied)
    assert (outcome.state, outcome.fault) == expected
