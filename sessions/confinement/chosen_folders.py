"""Whether a folder that the owner names in a chat can be an agent's workspace. It all blocks."""

import os
import stat
import unicodedata
from pathlib import Path

from core.config.settings import Settings
from core.experts import Expert, Isolation
from core.home import Home, is_backup
from core.language import LocalizedText
from sessions.confinement.checks import refuse_if_swappable, with_settings
from sessions.confinement.mounts import UnsafePath, own_files_outside_home
from sessions.confinement.policy import Confinement

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/private/etc")
KEY_FOLDERS = (".ssh", ".gnupg", ".aws", ".kube")

MISSING = LocalizedText(en="There is no folder {path}.", zh="文件夹 {path} 不存在。")
_A_FILE = LocalizedText(en="{path} is a file, not a folder.", zh="{path} 是文件，不是文件夹。")
_CLOSED = LocalizedText(
    en="The user who runs larkwatch may not open {path}.", zh="运行 larkwatch 的用户无权打开 {path}。"
)
_UNPRINTABLE = LocalizedText(
    en="That folder's name has characters that cannot be shown: rename it.",
    zh="这个文件夹的名称里有无法显示的字符，请先改名。",
)
_OURS = LocalizedText(
    en="{path} is among larkwatch's own files, which hold the bot's secrets and other people's conversations.",
    zh="{path} 属于 larkwatch 自己的文件，里面有机器人的密钥和其他人的会话。",
)
_HOLDS_OURS = LocalizedText(
    en="{path} holds {ours}, where larkwatch keeps its secrets: name a narrower folder.",
    zh="{path} 包含 larkwatch 存放密钥的 {ours}，请换一个范围更小的文件夹。",
)
_HOLDS_KEYS = LocalizedText(
    en="{path} holds your keys and logins, which the agent could read there unasked: name a project's folder.",
    zh="{path} 里有你的密钥和登录信息，Agent 在那里不经批准就能读取，请换成项目的文件夹。",
)
_OF_THE_SYSTEM = LocalizedText(
    en="{path} belongs to the system: name a project's folder.", zh="{path} 是系统目录，请换成项目的文件夹。"
)
_SHARED = LocalizedText(
    en="Every user of this machine can put files in {path}, and an agent obeys the settings that it finds:"
    " name a folder of your own.",
    zh="这台机器上的任何用户都能往 {path} 里放文件，而 Agent 会执行其中的配置，请换成你自己的文件夹。",
)
_OPEN_TO_OTHERS = LocalizedText(
    en="Restricted agents may write in {folder}, which is in an expert's write_paths. What they left there"
    " would run with your rights.",
    zh="{folder} 在某位专家的 write_paths 里，受限的 Agent 可以写入，它们留下的内容会以你的权限运行。",
)


def check_folder_for(
    settings: Settings, home: Home, expert: Expert, isolation: Isolation, folder: Path
) -> None:
    """Like `check_folder`, for a session that has not begun."""
    confinement = Confinement(isolation, home.path, home.sessions / "0", folder, workspace_is_writable=False)
    check_folder(with_settings(confinement.with_paths_of(expert), settings))


def check_folder(confinement: Confinement) -> None:
    """Raises `UnsafePath`, with the cause, unless the confinement's workspace can be used."""
    named, path = confinement.workspace, short_path(confinement.workspace)
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in str(named)):
        raise UnsafePath(_UNPRINTABLE)
    try:
        real, mode = Path(os.path.realpath(named)), named.stat().st_mode
    except PermissionError:
        raise UnsafePath(_CLOSED.format(path=path)) from None
    except OSError:
        raise UnsafePath(MISSING.format(path=path)) from None
    if not stat.S_ISDIR(mode):
        raise UnsafePath(_A_FILE.format(path=path))
    if not os.access(real, os.R_OK | os.X_OK):
        raise UnsafePath(_CLOSED.format(path=path))
    if cause := _what_it_exposes(real, confinement) or _who_can_plant(real, mode, confinement):
        raise UnsafePath(cause)
    refuse_if_swappable(confinement)


def _what_it_exposes(real: Path, confinement: Confinement) -> LocalizedText | None:
    path, user = short_path(real), Path.home().resolve()
    if any(map(is_backup, (real, *real.parents))):
        return _OURS.format(path=path)
    for ours in (confinement.home.resolve(), *own_files_outside_home(confinement)):
        if _is_within(real, ours):
            return _OURS.format(path=path)
        if _is_within(ours, real):
            return _HOLDS_OURS.format(path=path, ours=short_path(ours))
    if _is_within(user, real) or any(_is_within(real, user / name) for name in KEY_FOLDERS):
        return _HOLDS_KEYS.format(path=path)
    return _OF_THE_SYSTEM.format(path=path) if any(map(real.is_relative_to, SYSTEM_FOLDERS)) else None


def _who_can_plant(real: Path, mode: int, confinement: Confinement) -> LocalizedText | None:
    # Not every folder that all may write: under WSL, that is each folder of a Windows drive.
    if mode & stat.S_ISVTX and mode & stat.S_IWOTH:
        return _SHARED.format(path=short_path(real))
    open_to_others = () if confinement.isolation == "restricted" else confinement.open_to_others
    folder = next((folder for folder in open_to_others if _is_within(real, folder)), None)
    return _OPEN_TO_OTHERS.format(folder=short_path(folder)) if folder else None


def _is_within(real: Path, folder: Path) -> bool:
    """It goes by the files and not by their names, whose letter case some file systems ignore."""
    return os.access(folder, os.F_OK) and any(
        one.samefile(folder) for one in (real, *real.parents) if os.access(one, os.F_OK)
    )


def short_path(path: Path | str) -> str:
    """A path as people write it, with `~` for the user's home folder. It reads no file."""
    path, user = Path(path), Path.home()
    return str("~" / path.relative_to(user) if path.is_relative_to(user) and user.name else path)
