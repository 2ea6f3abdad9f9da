"""Asks where a new expert should work."""

from pathlib import Path

from bot.setup.terminal import Terminal
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WORKTREE, Expert, repository_in
from core.home import Home
from core.language import LocalizedText
from handlers.agents.conversations.paths import find_folder
from sessions.confinement.chosen_folders import check_folder_for
from sessions.hosted.repositories import repository_obstacle

_FOLDER = LocalizedText(
    en="The folder to work in (Enter for an empty one in each conversation)",
    zh="工作目录（直接回车则每个对话使用一个空目录）",
)
_CREATE = LocalizedText(en="{path} does not exist. Create it?", zh="{path} 不存在，要创建吗？")
_NOT_CREATED = LocalizedText(en="Cannot create {path} ({cause}).", zh="无法创建 {path}（{cause}）。")
_WHERE = LocalizedText(
    en="That is a git repository. Where should it work?", zh="这是一个 git 仓库。要在哪里工作？"
)
_PLACES = {
    "folder": LocalizedText(
        en="In the folder itself, which you and all conversations share",
        zh="直接在这个文件夹里，你和所有会话共用",
    ),
    "checkout": LocalizedText(
        en="In a checkout and a branch for each conversation, as a team needs",
        zh="每段会话各用一份工作副本和一个分支，适合团队",
    ),
}


def ask_for_workspace(home: Home, terminal: Terminal, settings: Settings, expert: Expert) -> str | None:
    """A folder or a `worktree:`. None for an empty folder in each conversation."""
    while typed := terminal.ask(_FOLDER, default="").strip():
        repository = repository_in(typed)
        folder = find_folder(typed if repository is None else repository or ".", Path.cwd(), ())
        obstacle = repository_obstacle(folder)
        if repository is not None and obstacle:
            terminal.say(obstacle)
            continue
        try:
            if not folder.exists():
                if not terminal.confirm(_CREATE.format(path=folder)):
                    continue
                folder.mkdir(parents=True)
            check_folder_for(settings, home, expert, "owner", folder)
        except OSError as error:
            terminal.say(_NOT_CREATED.format(path=folder, cause=error.strerror))
        except Refusal as refusal:
            terminal.say(refusal.phrase)
        else:
            is_checkout = repository is not None or (
                not obstacle and terminal.pick(_WHERE, _PLACES) == "checkout"
            )
            return f"{WORKTREE}{folder}" if is_checkout else str(folder)
    return None
