"""Shows a link as a QR code: in the terminal if it fits there, else as a picture."""

import os
import shutil
import sys
from functools import cache
from itertools import zip_longest
from pathlib import Path

import segno
import typer

_HALF_BLOCKS = {(0, 0): " ", (1, 0): "▀", (0, 1): "▄", (1, 1): "█"}
BORDER = 2
LINES_BELOW = 3
"""Two for what setup says under the code, and one for the cursor."""


def qr_lines(url: str) -> list[str]:
    """Draws a QR code as lines of text. Each line holds two rows of the code, so that its cells look square."""
    rows = [list(row) for row in segno.make_qr(url, error="L").matrix_iter(border=BORDER)]
    pairs = zip_longest(rows[::2], rows[1::2], fillvalue=[0] * len(rows))
    return ["".join(_HALF_BLOCKS[cell] for cell in zip(upper, lower, strict=True)) for upper, lower in pairs]


@cache
def window_for(url: str) -> tuple[int, int]:
    """The columns and rows that its code needs."""
    lines = qr_lines(url)
    return len(lines[0]), len(lines) + LINES_BELOW


def fits(url: str) -> bool:
    (columns, rows), window = window_for(url), shutil.get_terminal_size()
    return not sys.stdout.isatty() or (columns <= window.columns and rows <= window.lines)


def draw(url: str) -> None:
    for line in qr_lines(url):
        # Cameras expect dark on light, whatever the terminal's theme.
        typer.secho(line, fg="black", bg="bright_white")


def save_picture(url: str, path: Path) -> None:
    segno.make_qr(url, error="L").save(str(path), scale=7)


def has_desktop() -> bool:
    """Whether a picture that we open appears in front of the person who is typing."""
    is_local_mac = sys.platform == "darwin" and not os.environ.get("SSH_CONNECTION")
    return is_local_mac or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
