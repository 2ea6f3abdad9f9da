"""What changed between two states of a workspace, as read from git's output."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic import BaseModel

from storage.fields import storable

MAX_PATCH_BYTES = 2**20
MAX_FILES_KEPT = 1000

Change = Literal["added", "deleted", "modified", "renamed"]
CHANGES: dict[bytes, Change] = {b"A": "added", b"D": "deleted", b"R": "renamed"}


class FileDiff(BaseModel, frozen=True):
    path: str
    change: Change
    old_path: str | None = None
    added: int = 0
    removed: int = 0
    is_binary: bool = False
    patch: str = ""
    """Its part of the patch, with git's header. Empty past the limit on a patch's size."""


class DiffTotals(BaseModel, frozen=True):
    files: int = 0
    added: int = 0
    removed: int = 0


class Diff(BaseModel, frozen=True):
    totals: DiffTotals = DiffTotals()
    files: tuple[FileDiff, ...] = ()
    is_cut: bool = False
    """The patch stops at a limit. The totals still count everything."""
    began_late: bool = False
    """The agent used a tool before the earlier state had been read, so its first changes may be missing."""

    @property
    def patch(self) -> str:
        return "".join(file.patch for file in self.files)


def parse_diff(
    listing: bytes, patch: bytes, *, may_show: Callable[[bytes], bool], mask: Callable[[str], str]
) -> Diff:
    """Join the output of `--raw --numstat -z` with that of `--patch`, of which we have `MAX_PATCH_BYTES` at most."""

    def text(raw: bytes) -> str:
        return storable(mask(raw.decode(errors="replace")))

    is_cut = len(patch) >= MAX_PATCH_BYTES
    # Half a line could end in half a password. A line of a file's own never starts a section: it has a prefix.
    sections = iter(re.split(rb"(?m)^(?=diff --git )", patch[: patch.rfind(b"\n") + 1])[1:])
    files = []
    for status, paths, added, removed in _entries(listing):
        # git shows a file that became a link, or the reverse, as one deletion and one addition.
        own = next(sections, b"") + (next(sections, b"") if status == b"T" else b"")
        if all(map(may_show, paths)):
            is_binary = added == b"-"
            files.append(
                FileDiff(
                    path=text(paths[-1]),
                    change=CHANGES.get(status, "modified"),
                    old_path=text(paths[0]) if status == b"R" else None,
                    added=0 if is_binary else int(added),
                    removed=0 if is_binary else int(removed),
                    is_binary=is_binary,
                    patch=text(own),
                )
            )
    totals = DiffTotals(
        files=len(files), added=sum(one.added for one in files), removed=sum(one.removed for one in files)
    )
    return Diff(
        totals=totals, files=tuple(files[:MAX_FILES_KEPT]), is_cut=is_cut or len(files) > MAX_FILES_KEPT
    )


def _entries(listing: bytes) -> Iterator[tuple[bytes, list[bytes], bytes, bytes]]:
    """Each file's status, its one or two paths, and its two counts. git lists all the statuses first."""
    fields, statuses = iter(listing.split(b"\0")), []
    while (field := next(fields)).startswith(b":"):
        status = field.split()[-1][:1]
        statuses.append((status, [next(fields) for _ in range(2 if status == b"R" else 1)]))
    for status, paths in statuses:
        added, removed, _ = field.split(b"\t", 2)
        yield status, paths, added, removed
        for _ in range(3 if status == b"R" else 1):
            field = next(fields)
