"""The `console` command: prints a sign-in link for the web console, or signs every browser out."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.cli.output import AsJson, Record, ask, local_time, localized, show

commands = typer.Typer()


@commands.command()
def console(
    sign_out: Annotated[bool, typer.Option("--sign-out", help="Sign every browser out instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a link that signs one browser in to the web console."""
    if sign_out:
        show(ask("console_sign_out_all"), as_json, _signed_out_lines)
    else:
        show(ask("console_link"), as_json, _link_lines)


def _link_lines(link: Record) -> Iterator[str]:
    until = local_time(link["expires_at"])
    yield localized(
        f"Open this link. It works once, until {until}:", f"请打开链接。只能用一次，{until} 前有效："
    )
    yield f"  {link['url']}"
    if "public_url" in link:
        yield localized("Or, through your proxy:", "或通过代理访问：")
        yield f"  {link['public_url']}"


def _signed_out_lines(result: Record) -> Iterator[str]:
    yield localized("Browsers signed out: {browsers}.", "已退出 {browsers} 个浏览器。").format(**result)
