"""`service install`, `service status` and `service uninstall`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, echo, fields, language, localized, show
from bot.process.lock import read_state
from core.home import Home

commands = typer.Typer()
service = typer.Typer(help="Keep the server running, under systemd or launchd.", no_args_is_help=True)
commands.add_typer(service, name="service")


@service.command("install")
def install_service(
    only_printed: Annotated[
        bool, typer.Option("--print", help="Print the unit or the plist, and change nothing.")
    ] = False,
) -> None:
    """Install and start the service, with this shell's PATH and proxy. Run it again when they change."""
    from bot.service import lifecycle

    manager = lifecycle.manager_for(Home.from_environment())
    if not only_printed:
        for step in lifecycle.install(manager):
            echo(step.in_language(language()))
        return
    plan = lifecycle.plan_service(manager, only_printed=True)
    typer.echo(plan.definition, nl=False)
    for remark in plan.remarks:
        typer.echo(remark.in_language(language()), err=True)


@service.command("status")
def service_status(as_json: AsJson = False) -> None:
    """Say whether the service is installed and running. It exits with 1 unless its server answers."""
    from bot.service import lifecycle

    home = Home.from_environment()
    manager, server = lifecycle.manager_for(home), read_state(home)
    record: Record = {"installed": manager.path.exists(), "running": False, "manager": manager.title}
    notes = []
    if record["installed"]:
        state = manager.state()
        record |= {
            "file": str(manager.path),
            "state": state.words,
            "enabled": state.is_enabled,
            "pid": state.pid,
        }
        if server.living and server.living.pid == state.pid:
            record |= {"running": bool(server.url), "url": server.url}
        elif not server.living:
            notes += [server.last.problem] if server.last and server.last.problem else []
            notes.append(localized("`larkwatch restart` starts it.", "可用 `larkwatch restart` 启动。"))
        if warning := manager.logout_warning(try_to_prevent=False):
            notes.append(warning.in_language(language()))
    else:
        notes.append(lifecycle.NOT_INSTALLED.format(home=home.path).in_language(language()))
    if server.living and server.living.pid != record.get("pid"):
        en = f"A server runs outside the service ({server.living}): `larkwatch service install` takes over from it."
        zh = f"有一个不受服务管理的进程在运行（{server.living}），可用 `larkwatch service install` 接管。"
        notes.append(localized(en, zh))
    show(record | {"notes": notes}, as_json, _status)
    if not record["running"]:
        raise typer.Exit(1)


@service.command("uninstall")
def uninstall_service() -> None:
    """Stop the service and remove it. Settings and data stay."""
    from bot.service import lifecycle

    for step in lifecycle.uninstall(lifecycle.manager_for(Home.from_environment())):
        echo(step.in_language(language()))


def _status(record: Record) -> Iterator[str]:
    if record["installed"]:
        enabled = localized("yes", "是") if record["enabled"] else localized("no", "否")
        yield from fields(record | {"enabled": enabled}, "manager", "file", "state", "enabled", "pid", "url")
    yield from record["notes"]
