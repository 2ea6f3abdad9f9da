"""How much of the disk a bot uses, and the words for it."""

from core.language import LocalizedText, joined
from core.operation import Result

UNITS = ("B", "KB", "MB", "GB", "TB")
PARTS = {
    "database": LocalizedText(en="database", zh="数据库"),
    "workspaces": LocalizedText(en="workspaces", zh="工作目录"),
    "sessions": LocalizedText(en="sessions", zh="会话文件"),
    "downloads": LocalizedText(en="downloads", zh="下载的文件"),
    "backups": LocalizedText(en="backups", zh="备份"),
    "other": LocalizedText(en="other", zh="其他"),
}
MEASURING = LocalizedText(en="still being measured", zh="正在统计")
EARLIER = LocalizedText(en="{space}, as of {minutes:,} min ago", zh="{space}，统计于 {minutes:,} 分钟前")
TOTAL = LocalizedText(en="{total} ({parts})", zh="{total}（{parts}）")


class Space(Result):
    """In bytes: the database, wherever it is, and this node's home folder."""

    total: int
    database: int
    workspaces: int
    sessions: int
    downloads: int
    backups: int
    other: int
    minutes_ago: int | None = None
    """Set if it was measured a while ago, as a large home folder is."""


def describe_disk_usage(space: Space | None) -> LocalizedText:
    if not space:
        return MEASURING
    sizes = dict(space)
    parts = [joined([name, format_size(sizes[part])], " ") for part, name in PARTS.items() if sizes[part]]
    listed = LocalizedText(en=joined(parts, ", ").en, zh=joined(parts, "，").zh)
    words = TOTAL.format(total=format_size(space.total), parts=listed)
    return EARLIER.format(space=words, minutes=space.minutes_ago) if space.minutes_ago else words


def format_size(size: float) -> str:
    for unit in UNITS:
        if size < 999.5 or unit == UNITS[-1]:
            break
        size /= 1024
    return f"{size:.1f} {unit}" if size < 9.95 and unit != UNITS[0] else f"{size:.0f} {unit}"
