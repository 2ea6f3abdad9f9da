"""`schedule`: time rules, and the schedules that use them."""

from typing import Annotated

import typer

from bot.cli import schedule_edit, schedule_manage
from bot.cli.output import AsJson, show
from core.home import Home

schedule = typer.Typer(help="Preview time rules and manage schedules.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(schedule, name="schedule")
schedule.add_typer(schedule_edit.commands)
schedule.add_typer(schedule_manage.commands)


@schedule.command()
def preview(
    spec: Annotated[
        list[str],
        typer.Argument(metavar="SPEC", help="Such as 'workday 09:00', 'every 30m' or '0 9 * * 1-5'."),
    ],
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as Asia/Shanghai. By default, the server's.")
    ] = None,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Count from then, not from now.")] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="How many runs.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Print a rule's next runs, one ISO time a line. It needs no server."""
    from core.clock import Clock
    from core.config.loader import load_settings
    from core.zones import parse_zone
    from scheduler.rules import caveat, first_run, next_runs, parse_rule
    from scheduler.times import parse_time
    from scheduler.workdays import Workdays

    settings = load_settings(Home.from_environment())
    zone = parse_zone(timezone) if timezone else settings.zone
    start = parse_time(after, zone, date_is_enough=True) if after else Clock().now()
    rule = parse_rule(" ".join(spec), zone, now=start, calendar=Workdays.from_settings(settings))
    first = first_run(rule, start)
    runs = [run.astimezone(zone).isoformat() for run in (first, *next_runs(rule, first, count - 1))]
    show({"next_runs": runs}, as_json, lambda _: runs)
    if warning := caveat(rule, start):
        typer.echo(warning.in_language(settings.lang), err=True)
