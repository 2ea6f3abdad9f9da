"""Finds the coding agents on this machine, and installs one that larkwatch cannot start yet."""

import shutil
import subprocess

from bot.setup.terminal import Terminal
from core.config.settings import Settings
from core.language import LocalizedText
from sessions.runtimes.acp.presets import PRESETS

TITLES = {
    "claude": "Claude Code",
    "codex": "Codex",
    "opencode": "OpenCode",
    "qwen": "Qwen Code",
    "gemini": "Gemini CLI",
}
"""By preset, whose name is also the product's own command."""

_INSTALL = LocalizedText(
    en="larkwatch runs {title} through {program}, which is missing.\nRun `{command}`?",
    zh="larkwatch 通过 {program} 运行 {title}，但还没有安装。\n现在运行 `{command}` 吗？",
)
_NO_NPM = LocalizedText(
    en="{program} is missing, and so is npm. Install Node.js 22 or later, then run `{command}`.",
    zh="没有找到 {program}，也没有找到 npm。请安装 Node.js 22 或更高版本，再运行 `{command}`。",
)
_FAILED = LocalizedText(
    en="npm failed (status {status}). If it may not write its global folder, see `npm config set prefix`.",
    zh="npm 安装失败（退出码 {status}）。如果是没有全局目录的写入权限，可用 `npm config set prefix` 更换目录。",
)
_NOT_ON_PATH = LocalizedText(
    en="npm has finished, but {program} is not on PATH. Add the folder bin under `npm prefix -g` to it.",
    zh="npm 已完成安装，但 PATH 里找不到 {program}。请把 `npm prefix -g` 下的 bin 目录加入 PATH。",
)


def offered(settings: Settings) -> list[str]:
    """The presets whose runtime the settings have not given to something else."""
    return [name for name in TITLES if settings.runtimes[name].preset == name]


def is_installed(settings: Settings, preset: str) -> bool:
    return bool(shutil.which(preset) or shutil.which(_program(settings, preset)))


def ensure_runnable(terminal: Terminal, settings: Settings, preset: str) -> bool:
    """Offers to install the program that we start. Returns whether it is there."""
    program, command = _program(settings, preset), ["npm", "install", "-g", str(PRESETS[preset].package)]
    if shutil.which(program):
        return True
    words = {"title": TITLES[preset], "program": program, "command": " ".join(command)}
    if not shutil.which("npm"):
        terminal.say(_NO_NPM.format(**words))
    elif terminal.confirm(_INSTALL.format(**words), default=True):
        if status := subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
            terminal.say(_FAILED.format(status=status))
        elif not shutil.which(program):
            terminal.say(_NOT_ON_PATH.format(program=program))
    return bool(shutil.which(program))


def _program(settings: Settings, preset: str) -> str:
    return (settings.runtimes[preset].command or PRESETS[preset].command)[0]
