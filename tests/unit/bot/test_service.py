"""What `larkwatch service` writes. The real systemd-analyze reads the units, and no service is ever installed."""

import os
import plistlib
import shutil
import subprocess

import pytest

from bot.service import lifecycle
from bot.service.launchd import Launchd
from bot.service.systemd import Systemd
from core.errors import Refusal
from core.home import Home
from core.secret_store import SecretStore
from tests.support import service_manager

CONFIG = """
[experts.coder]
runtime = "claude"
[experts.chat]
runtime = "api"
model = "m"
[runtimes.api]
kind = "model"
base_url = "http://127.0.0.1:9/v1"
api_key_env = "MODEL_KEY"
"""


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """And a shell with nothing of the developer's, in which the managers' programs are stand-ins."""
    for name in os.environ.keys() - {"HOME", "LARKWATCH_HOME", "LARK_DOMAIN", "CI", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    service_manager.put_on_path(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    home = Home.from_environment()
    home.create()
    home.config.write_text(CONFIG)
    return home


def analyzed(unit, tmp_path):
    """systemd's own account of the unit. It reads no unit of this machine, and needs no running systemd."""
    if not (program := shutil.which("systemd-analyze", path=os.defpath)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("systemd-analyze is not installed")
    (folder := tmp_path / "units").mkdir()
    (folder / "larkwatch.service").write_text(unit)
    (folder / "basic.target").write_text("[Unit]\n")
    variables = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "SYSTEMD_UNIT_PATH": str(folder)}

    def verify(**more):
        command = [program, "--user", "--man=no", "verify", folder / "larkwatch.service"]
        return subprocess.run(command, env=variables | more, capture_output=True, text=True, check=False)

    # It only warns of a line that it ignores.
    checked = verify()
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if "larkwatch" in line]) == (
        0,
        [],
    )
    return [line.strip() for line in verify(SYSTEMD_LOG_LEVEL="debug").stdout.splitlines()]


@pytest.mark.parametrize("name", ["plain", "我的 机器人 100%h", '$HOME ${PATH} it\'s "so" <&> \\'])
def test_any_path_reaches_the_manager_as_it_is(name, tmp_path):
    (folder := tmp_path / name).mkdir()
    program, variables = folder / "larkwatch", {"PATH": f"{folder}:/bin"}
    program.touch(0o755)
    command = [str(program), "--variables", str(folder / "file")]

    (unit := tmp_path / "written.service").write_text(Systemd(Home(folder)).definition(command, variables))
    account = analyzed(unit.read_text(), tmp_path)
    assert {f"Environment: PATH={folder}:/bin", f"WorkingDirectory: {folder}"} <= set(account)
    assert service_manager.job_in(unit)[0][-4:] == [*command, "serve"]

    job = plistlib.loads(Launchd(Home(folder)).definition(command, variables).encode())
    assert (job["ProgramArguments"], job["EnvironmentVariables"]) == ([*command, "serve"], variables)


def test_a_line_break_cannot_add_a_line_to_the_unit(home):
    with pytest.raises(Refusal, match="NO_PROXY has a line break"):
        Systemd(home).definition(["/bin/true"], {"NO_PROXY": "a\nExecStartPre=/bin/false"})


@pytest.mark.parametrize("manager", [Systemd, Launchd])
def test_only_harmless_variables_are_in_the_definition(manager, home, monkeypatch):
    public = {
        "http_proxy": "http://127.0.0.1:7890",
        "NO_PROXY": "corp.test",
        "NODE_EXTRA_CA_CERTS": "/etc/corp.pem",
        "CLAUDE_CONFIG_DIR": "/work/claude",
        "LARK_APP_ID": "cli_a1",
    }
    private = {
        "HTTPS_PROXY": "me:dummy-1@127.0.0.1:7890",
        "LARK_APP_SECRET": "dummy-2",
        "LARKWATCH_STORAGE_KEY": "dummy-3-long-enough",
        "MODEL_KEY": "dummy-4",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Key: dummy-5",
    }
    unrelated = {"AWS_SECRET_ACCESS_KEY": "dummy-6", "OPENAI_API_KEY": "dummy-7", "SSH_AUTH_SOCK": "/tmp/a"}
    for name, value in (public | private | unrelated | {"PATH": "/opt/a::.:bin:/opt/b:/opt/a"}).items():
        monkeypatch.setenv(name, value)

    plan = lifecycle.plan_service(manager(home), only_printed=True)
    assert plan.variables.public.items() >= (public | {"PATH": "/opt/a:/opt/b"}).items()
    assert (plan.variables.private, unrelated.keys() & plan.variables.public) == (private, set())
    assert "dummy" not in plan.definition + str(plan.remarks)
    assert [path.name for path in home.path.iterdir()] == ["config.toml"]


def test_installing_from_a_new_shell_loses_nothing_that_is_still_needed(home, monkeypatch):
    with monkeypatch.context() as shell:
        for name in ("LARK_APP_SECRET", "LARKWATCH_STORAGE_KEY", "MODEL_KEY", "HTTPS_PROXY"):
            shell.setenv(name, "dummy-long-enough@127.0.0.1")
        lifecycle.plan_service(Systemd(home), only_printed=False).variables.save(home)
    home.config.write_text(f'app_secret = "moved"\n{CONFIG}')
    SecretStore(home).set("MODEL_KEY", "moved")
    assert list(lifecycle.plan_service(Systemd(home), only_printed=False).variables.private) == [
        "LARKWATCH_STORAGE_KEY"
    ]


@pytest.mark.parametrize("manager", [Systemd, Launchd])
def test_each_home_folder_has_a_service_of_its_own(manager, home):
    first, other = manager(home), Home(home.path.with_name("home 2"))
    first.path.parent.mkdir(parents=True)
    first.path.write_text(lifecycle.plan_service(first, only_printed=True).definition)
    assert (manager(home).name, manager(other).name.startswith("larkwatch-")) == ("larkwatch", True)


def test_where_systemd_is_out_of_reach_nothing_changes(home, monkeypatch, tmp_path):
    monkeypatch.setenv("LARK_APP_ID", "cli_a1")
    (tmp_path / "manager").mkdir()
    for program in ("systemctl", "loginctl"):
        (tmp_path / f"manager/no-{program}").touch()
    with pytest.raises(Refusal, match=r"not through su or sudo.*Failed to connect to bus"):
        list(lifecycle.install(Systemd(home)))
    assert not Systemd(home).path.exists()
    assert "sudo loginctl enable-linger" in Systemd(home).logout_warning(try_to_prevent=True).en
