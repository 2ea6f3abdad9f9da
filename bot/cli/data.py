"""`backup`, `restore`, `start-afresh`, `move-database` and `prune`: the commands for stored data."""

import re
import shlex
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, echo, localized, show, table
from bot.process.interrupts import run_until_interrupted
from core.clock import Clock
from core.errors import Refusal
from core.home import Home

commands = typer.Typer()


@commands.command()
def backup(
    folder: Annotated[
        Path | None,
        typer.Argument(help="The folder to make it in. By default, backups/ in the home folder."),
    ] = None,
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Leave out the database, as when its server backs it up.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy the database, its encryption key and the settings into a private folder. The server may be running."""
    from bot.recovery.backup import back_up
    from bot.recovery.loss import refuse_if_lost
    from core.config.loader import load_settings

    home = Home.from_environment()
    settings = load_settings(home)
    if not files_only:  # Otherwise nightly backups of an empty database would replace the good ones.
        run_until_interrupted(refuse_if_lost(settings, home))
    made = back_up(home, settings, folder, now=Clock().now(), files_only=files_only)
    said = localized(
        f"Backed up to {made}\n"
        f"It holds secrets{'' if files_only else ' and messages'}: keep it private, on another disk.",
        f"已备份到 {made}\n其中含有密钥{'' if files_only else '和消息'}：请妥善保管，并存到另一块磁盘上。",
    )
    show({"backup": str(made)}, as_json, lambda _: [said])


@commands.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `larkwatch backup` made.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set aside the database and the settings that are there.")
    ] = False,
) -> None:
    """Put a backup into the home folder. The server must be stopped."""
    from bot.recovery import restore as restoring
    from bot.recovery.backup import POSTGRES_DUMP, SQLITE_FILE

    restored = restoring.restore(Home.from_environment(), folder, now=Clock().now(), replace=replace)
    when = f"{restored.manifest.made_at.astimezone():%Y-%m-%d %H:%M %Z}"
    _tell_of(restored.set_aside)
    if restored.manifest.database == SQLITE_FILE:
        echo(localized(f"Restored the backup of {when}.", f"已恢复 {when} 的备份。"))
    else:
        echo(
            localized(
                f"Restored the files of {when}, and not the database.", f"已恢复 {when} 的文件，不含数据库。"
            )
        )
    if restored.manifest.database == POSTGRES_DUMP:
        echo(
            localized(
                "Stop every node, and load it into an empty one:", "请停止所有节点，再把它导入一个空数据库："
            )
        )
        echo(
            f"  pg_restore --no-owner --single-transaction --dbname=URL {shlex.quote(str(folder / POSTGRES_DUMP))}"
        )
    echo(
        localized(
            "Work that was waiting then, or that has come since, may be done again after `larkwatch serve`.",
            "运行 `larkwatch serve` 后，备份时还在等待的工作以及之后到达的工作可能会再执行一次。",
        )
    )


@commands.command("start-afresh")
def start_afresh() -> None:
    """Let the next start make an empty database, in place of one that is lost or damaged. Nothing is deleted."""
    from bot.recovery.restore import abandon_database
    from core.config.loader import load_settings

    home = Home.from_environment()
    _tell_of(run_until_interrupted(abandon_database(load_settings(home), home, now=Clock().now())))
    echo(
        localized(
            "`larkwatch serve` now begins without the earlier conversations, schedules, hooks and access."
            " Settings, keys and workspaces stay.",
            "现在运行 `larkwatch serve` 会重新开始，之前的会话、定时任务、Hook 和授权都不再保留。"
            "配置、密钥和工作目录仍在。",
        )
    )


def _tell_of(set_aside: list[Path]) -> None:
    for folder in set_aside:
        echo(localized(f"What was there is now in {folder}", f"原有的文件已移到 {folder}"))


@commands.command("move-database")
def move_database(
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="By default, the one in the home folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy the SQLite database into the empty PostgreSQL one that LARKWATCH_DATABASE_URL names."""
    from bot.recovery.restore import refuse_if_serving
    from core.config.loader import load_settings
    from core.config.settings import secret_value
    from storage.backends import locate
    from storage.move import move

    home = Home.from_environment()
    url = locate(secret_value(load_settings(home).database_url), home.database)
    if isinstance(url, Path):
        raise Refusal(
            "There is nowhere to move to: set LARKWATCH_DATABASE_URL to an empty PostgreSQL database, as in"
            " postgres://user:password@host/larkwatch."
        )
    path = (source or home.database).expanduser().absolute()
    home.create()
    counts = run_until_interrupted(
        move(path, url, scratch=home.path, check_unused=lambda: refuse_if_serving(home))
    )
    show({"from": str(path), "rows": counts}, as_json, _moved)


def _moved(record: Record) -> list[str]:
    total, path = sum(record["rows"].values()), record["from"]
    return [
        *table([(name, count) for name, count in sorted(record["rows"].items()) if count]),
        localized(
            f"Moved {total} rows, and each table's count agrees. {path} is as it was.\n"
            "Start the server with this LARKWATCH_DATABASE_URL, and with the same encryption key.",
            f"已迁移 {total} 行，各表行数一致。{path} 没有改动。\n"
            "请使用这个 LARKWATCH_DATABASE_URL 和同一个加密密钥启动服务。",
        ),
    ]


MAX_SECONDS = 6 * 3600
MAX_PATHS_SHOWN = 20
MAX_DAYS = 36_500
DAYS_IN = {"": 1, "d": 1, "day": 1, "天": 1, "w": 7, "week": 7, "周": 7, "y": 365, "year": 365, "年": 365}
KINDS = {
    "events": ("Messages and other events received", "收到的消息和其他事件"),
    "outgoing_messages": ("Messages sent, or given up on", "已发送或发送失败的消息"),
    "turns": ("Turns and their answers", "对话轮次及其回答"),
    "transcript_lines": ("Lines of transcripts", "会话记录（行）"),
    "tasks": ("Tasks", "任务"),
    "sessions": ("Ended sessions and their context", "已结束的会话及其上下文"),
    "schedule_runs": ("Runs of schedules", "定时任务的运行记录"),
    "job_runs": ("Runs of jobs, with their output", "脚本的运行记录及输出"),
    "ended_automations": ("Ended schedules, hooks and jobs", "已结束的定时任务、Hook 和脚本"),
    "cards": ("Closed cards", "已关闭的卡片"),
    "alerts": ("Alerts", "告警"),
    "notices": ("Notices", "通知"),
    "workspaces": ("Workspaces of ended sessions", "已结束会话的工作目录"),
    "session_folders": (
        "Folders of ended sessions, with files received",
        "已结束会话的文件夹（含收到的文件）",
    ),
    "downloads": ("Downloads", "下载的文件"),
    "unsent_files": ("Files that were never sent", "未能发出的文件"),
    "bookkeeping": ("Bookkeeping", "内部记录"),
}
SHRINKING = {
    "at_next_start": (
        "The database uses the freed space again. `larkwatch restart` gives it back to the disk.",
        "数据库会重复使用腾出的空间。运行 `larkwatch restart` 可把它还给磁盘，这次启动会慢一些。",
    ),
    "never": (
        "PostgreSQL uses the freed space again. To give it back to the disk, stop every node and run VACUUM FULL.",
        "PostgreSQL 会重复使用腾出的空间。如需还给磁盘，请停止所有节点后执行 VACUUM FULL。",
    ),
}


@commands.command()
def prune(
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="AGE", help="Such as 90d, 12w or 1y. By default retention_days, or else 30 days."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove it without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the old messages, transcripts, results and files that nothing uses, and ask before removing them."""
    days = None if older_than is None else _days(older_than)
    if as_json:
        show(_ask(older_than_days=days, remove=yes), as_json, lambda _: [])
        return
    listed = _ask(older_than_days=days)
    show(listed, as_json, _listing)
    if listed["kinds"] and (yes or _is_confirmed()):
        show(_ask(older_than_days=days, as_of=listed["as_of"], remove=True), as_json, _outcome)


def _ask(**arguments: object) -> Record:
    from bot.cli.api import call_operation

    return call_operation(Home.from_environment(), "prune", MAX_SECONDS, **arguments)


def _days(age: str) -> int:
    found = re.fullmatch(
        r"([0-9]{1,6}) *(.*?)(?:(?<=[a-z]{3})s)?", unicodedata.normalize("NFKC", age).strip().lower()
    )
    if found and 1 <= (days := int(found[1]) * DAYS_IN.get(found[2], 0)) <= MAX_DAYS:
        return days
    raise Refusal(
        localized(
            "--older-than takes an age from one day to 100 years, such as 90d, 12w or 1y.",
            "--older-than 需要 1 天到 100 年之间的时长，例如 90d、12w 或 1y。",
        )
    )


def _is_confirmed() -> bool:
    if not sys.stdin.isatty():
        echo(
            localized(
                "Nothing was removed: add --yes to remove these.", "没有删除任何内容：加上 --yes 才会删除。"
            )
        )
        return False
    if not (confirmed := typer.confirm(localized("Remove these for good?", "确定永久删除这些内容吗？"))):
        echo(localized("Nothing was removed.", "没有删除任何内容。"))
    return confirmed


def _listing(listed: Record) -> Iterator[str]:
    from core.disk_usage import format_size

    days, paths = listed["older_than_days"], listed["paths"]
    if not listed["kinds"]:
        yield localized(
            f"Nothing that is older than {days} day(s) can be removed.", f"没有可清理的超过 {days} 天的内容。"
        )
        return
    yield localized(
        f"Settled, unused and older than {days} day(s):", f"已处理完、不再使用且超过 {days} 天的内容："
    )
    rows = [
        (localized(*KINDS[one["kind"]]), f"{one['count']:,}", format_size(one["bytes"]))
        for one in listed["kinds"]
    ]
    yield from (
        f"  {line}"
        for line in table([*rows, (localized("In all", "合计"), "", format_size(listed["bytes"]))])
    )
    if paths:
        yield localized("Files and folders:", "文件和文件夹：")
        yield from (f"  {path}" for path in paths[:MAX_PATHS_SHOWN])
    if (more := len(paths) - MAX_PATHS_SHOWN) > 0:
        yield localized(f"  and {more:,} more, which --json lists", f"  另有 {more:,} 项，可用 --json 查看")


def _outcome(pruned: Record) -> Iterator[str]:
    from core.disk_usage import format_size

    count, size = sum(one["count"] for one in pruned["kinds"]), format_size(pruned["bytes"])
    yield localized(f"Removed {count:,} item(s), about {size}.", f"已删除 {count:,} 项，约 {size}。")
    if (shrinks := pruned.get("database_shrinks")) in SHRINKING:
        yield localized(*SHRINKING[shrinks])
