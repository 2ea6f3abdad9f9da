"""The `hook` commands."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, fields, language, local_time, localized, show
from bot.process.environment import server_environment
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore

_NOW_STORED = LocalizedText(
    en="The server lacked {name}, so this shell's value is now a stored key.",
    zh="服务没有 {name}，已把当前 shell 里的值保存为密钥。",
)
_NOT_THIS_SHELLS = LocalizedText(
    en="⚠️ The server's {name} is not this shell's, and is the one that counts: see `larkwatch secret set`.",
    zh="⚠️ 服务使用的 {name} 与当前 shell 里的不同，校验以服务的为准。可用 `larkwatch secret set` 修改。",
)

commands = typer.Typer()
hook = typer.Typer(help="Let GitHub, GitLab or CI wake an agent.", no_args_is_help=True)
commands.add_typer(hook, name="hook")


@hook.command("add")
def add_hook(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    chat: Annotated[
        str, typer.Option(metavar="ID", help="The group or person that it is for, by id or name.")
    ],
    secret_env: Annotated[
        str | None,
        typer.Option(metavar="VAR", help="The stored key or variable that calls must be signed with."),
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option(
            "--event", metavar="NAME", help="Act only on this, such as push. Repeat it for several."
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Run each call as a task of its own, with these instructions."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a secret URL for GitHub, GitLab or CI to call."""
    # An unset shell variable must not make a hook that checks nothing, or acts on everything.
    given = [("--chat", chat), ("--secret-env", secret_env), ("--prompt", prompt)]
    for option, value in (*given, *(("--event", event) for event in events or [])):
        if value is not None and not value.strip():
            raise typer.BadParameter("it is empty", param_hint=option)
    with _stored_if_only_here((secret_env or "").strip().strip("${}")):
        added = ask(
            "hook_create", name=name, chat_id=chat, secret_env=secret_env, events=events, prompt=prompt
        )
    show(added, as_json, _added)


@hook.command("list")
def list_hooks(as_json: AsJson = False) -> None:
    """List the hooks, with their URLs and when each was last called."""
    show(ask("hook_list"), as_json, _listed)


@hook.command("remove")
def remove_hook(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name or its id.")], as_json: AsJson = False
) -> None:
    """Remove a hook, so that its URL stops working."""
    wording = localized("Hook {hook_id} is removed.", "已移除 Hook {hook_id}。")
    show(ask("hook_cancel", hook_id=name), as_json, lambda removed: [wording.format(**removed)])


@contextmanager
def _stored_if_only_here(name: str) -> Iterator[None]:
    """Stores a variable that only this shell has, since the server does the checking. A refusal takes it back."""
    home, value = Home.from_environment(), os.environ.get(name, "").strip()
    if not value or name.startswith(("LARK_", "LARKWATCH_")) or (servers := server_environment(home)) is None:
        yield
        return
    store = SecretStore(home)
    if used := (servers | store.values()).get(name, "").strip():
        yield
        if used != value:
            typer.echo(_NOT_THIS_SHELLS.format(name=name).in_language(language()), err=True)
        return
    store.set(name, value)
    try:
        yield
    except Refusal:
        store.remove(name)
        raise
    typer.echo(_NOW_STORED.format(name=name).in_language(language()), err=True)


def _described(one: Record, *more: str) -> list[str]:
    shown = one | {"events": ", ".join(one.get("events", []))}
    return fields(shown, "hook_id", "name", "chat_id", "url", "secret_env", "events", "prompt", *more)


def _added(added: Record) -> Iterator[str]:
    yield from _described(added)
    yield ""
    yield localized(
        "Paste the URL under Settings → Webhooks in GitHub or GitLab.",
        "请把 URL 粘贴到 GitHub 或 GitLab 的 Settings → Webhooks。",
    )
    if name := added.get("secret_env"):
        yield localized(f"Give the value of {name} as its secret.", f"Secret 一栏请填写 {name} 的值。")
    else:
        yield localized(
            "Keep it secret: whoever has it can call the hook.", "请勿泄露：拿到它就能调用这个 Hook。"
        )
    if note := added.get("note"):
        yield f"⚠️ {note}"


def _listed(listed: Record) -> Iterator[str]:
    if not listed["hooks"]:
        yield localized(
            "There are no hooks: add one with `larkwatch hook add NAME --chat ID`.",
            "还没有 Hook，可用 `larkwatch hook add 名称 --chat 群ID` 添加。",
        )
    for number, one in enumerate(listed["hooks"]):
        times = {name: local_time(one.get(name)) for name in ("last_called_at", "last_refused_at")}
        yield from [""] * bool(number)
        yield from _described(one | times, "automation_job_id", "calls", *times, "last_refusal", "note")
