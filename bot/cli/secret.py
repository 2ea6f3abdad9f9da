"""`secret set`, `secret list` and `secret remove`. They work on the home folder, with or without a server."""

import re
import sys
from typing import Annotated

import typer

from bot.cli.output import AsJson, echo, localized, show
from core.charsets import text_of
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore

MAX_VALUE_BYTES = 16_384
NAME = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")
OUR_PREFIXES = ("LARK_", "LARKWATCH_")
QUOTES = ('""', "''", "“”", "‘’", "「」", "``")
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060"))
BRACKETED_PASTE = re.compile(r"\x1b\[20[01]~")

# No message repeats an argument, since it may be the key.
_BAD_NAME = LocalizedText(
    en="NAME is a variable's name in capitals, such as ANTHROPIC_API_KEY. The key itself is asked for next.",
    zh="NAME 是大写的变量名，例如 ANTHROPIC_API_KEY。密钥本身会在下一步询问。",
)
_OUR_NAME = LocalizedText(
    en="Names that begin with LARK_ or LARKWATCH_ are larkwatch's own settings: put those in config.toml.",
    zh="以 LARK_ 或 LARKWATCH_ 开头的是 larkwatch 自己的设置，请写在 config.toml 里。",
)
_IN_ARGUMENT = LocalizedText(
    en="Nothing was stored, since an argument stays in the shell's history: give only the name, and then paste"
    " the key or pipe it in.",
    zh="没有保存：命令参数会留在 shell 历史里。请只给出名称，然后粘贴密钥，或通过管道传入。",
)
_EMPTY = LocalizedText(
    en="Nothing was stored, since the key is empty: paste it at the prompt, or pipe it in.",
    zh="没有保存：密钥为空。请在提示处粘贴，或通过管道传入。",
)
_NOT_ONE_LINE = LocalizedText(
    en="Nothing was stored, since that is not one line of text: give only the key.",
    zh="没有保存：输入的不是单行文本。请只提供密钥本身。",
)
_TOO_LONG = LocalizedText(
    en="Nothing was stored, since that is over {size} bytes: give only the key.",
    zh="没有保存：输入超过 {size} 字节。请只提供密钥本身。",
)
_NOT_STORED = LocalizedText(
    en="No key is stored under that name: see `larkwatch secret list`.",
    zh="没有以这个名称保存的密钥，请查看 `larkwatch secret list`。",
)

commands = typer.Typer()
secret = typer.Typer(
    help="Keep keys in the home folder, in place of environment variables.", no_args_is_help=True
)
commands.add_typer(secret, name="secret")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The variable that it stands for.")]


# Extra arguments are refused by our own code, since the parser's error would print them, and one may be the key.
@secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(context: typer.Context, name: Name) -> None:
    """Store a key, from a hidden prompt or a pipe. It needs no restart, and outranks the variable."""
    if context.args or "=" in name:
        raise Refusal(_IN_ARGUMENT)
    if not NAME.fullmatch(name := name.strip().removeprefix("$")):
        raise Refusal(_BAD_NAME)
    if name.startswith(OUR_PREFIXES):
        raise Refusal(_OUR_NAME)
    if _store().set(name, cleaned_key(name, _read_value(name))):
        echo(localized(f"{name} is replaced. No restart is needed.", f"已替换 {name}，无需重启。"))
    else:
        echo(localized(f"{name} is stored. No restart is needed.", f"已保存 {name}，无需重启。"))


@secret.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the names of the stored keys. Nothing prints their values."""
    names = sorted(_store().values())
    if not (names or as_json):
        hint = localized(
            "No key is stored: add one with `larkwatch secret set NAME`.",
            "还没有保存密钥，可用 `larkwatch secret set NAME` 添加。",
        )
        typer.echo(hint, err=True)
    show({"names": names}, as_json, lambda _: names)


@secret.command("remove")
def remove_secret(name: Name) -> None:
    """Remove a stored key. The variable of that name, if it is set, serves again."""
    if not _store().remove(name):
        raise Refusal(_NOT_STORED)
    echo(localized(f"{name} is removed.", f"已删除 {name}。"))


def _store() -> SecretStore:
    return SecretStore(Home.from_environment())


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        question = localized(f"Paste {name} (it is not shown)", f"请粘贴 {name}（不会显示）")
        return str(typer.prompt(question, default="", show_default=False, hide_input=True))
    piped = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(piped) > MAX_VALUE_BYTES:
        raise Refusal(_TOO_LONG.format(size=MAX_VALUE_BYTES))
    if (text := text_of(piped)) is None:
        raise Refusal(_NOT_ONE_LINE)
    return text


def cleaned_key(name: str, pasted: str) -> str:
    """Strips what is copied along with a key: invisible characters, quotes and `export NAME=`, by a pattern."""
    value = BRACKETED_PASTE.sub("", pasted).translate(INVISIBLE).strip()
    value = re.sub(rf"^(export\s+)?{name}\s*=\s*", "", value)
    while len(value) > 1 and value[0] + value[-1] in QUOTES:
        value = value[1:-1].strip()
    if not value:
        raise Refusal(_EMPTY)
    if not value.isprintable():
        raise Refusal(_NOT_ONE_LINE)
    return value
