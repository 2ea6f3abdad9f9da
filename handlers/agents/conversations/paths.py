"""Finds the folder that someone typed, and the repositories near the folders that they use. It all blocks."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from handlers.base.commands import QUOTES

PUNCTUATION = str.maketrans({"。": ".", "、": "/", "〜": "~"})
"""What a Chinese keyboard gives for these keys, and NFKC leaves."""
USUAL_PARENTS = ("src", "code", "projects", "Projects", "work", "workspace", "dev", "repos", "git", "")
"""Where people keep their repositories, within their home folder."""
MAX_ENTRIES_READ = 2000


def readings_of(typed: str) -> list[str]:
    """What the text may stand for, the most literal first: a folder's name can hold any of what we tolerate."""
    bare = typed.strip(QUOTES).strip()
    plain = unicodedata.normalize("NFKC", bare)
    unescaped = re.sub(r"\\(.)", r"\1", re.sub(f"[{QUOTES}]", "", plain))
    readings = [typed, bare, plain, unescaped, unescaped.translate(PUNCTUATION)]
    if unended := re.fullmatch(r"(.*[^.。/])[.。]", unescaped):
        readings.append(unended[1])
    return [re.sub(r"^\$(HOME\b|\{HOME\})", "~", one) for one in dict.fromkeys(readings) if one]


def find_folder(typed: str, current: Path | None, known: Sequence[Path]) -> Path:
    """The real path of what was typed, or else its likeliest reading, which does not exist.

    A relative path is tried in the current folder, as the name of a `known` one, and in the user's home folder.
    """
    user, candidates = Path.home(), []
    for reading in readings_of(typed.replace("\0", "")) or ["."]:
        path = Path(os.path.expanduser(reading))  # noqa: PTH111 (an unknown `~user` must not raise)
        if current:
            candidates.append(current / path)
        candidates += [folder for folder in known if folder.name.casefold() == str(path).casefold()]
        candidates.append(user / path)
    found = next((path for path in candidates if os.access(path, os.F_OK)), None)
    plain = os.path.expanduser(unicodedata.normalize("NFKC", typed.replace("\0", "").strip(QUOTES)))  # noqa: PTH111
    return Path(os.path.realpath(found or (current or user) / plain))


def nearest_folder(missing: Path, known: Sequence[Path]) -> Path | None:
    """The folder beside it, or among the `known`, whose name is nearly the same."""
    by_name = {folder.name.casefold(): folder for folder in (*known, *_folders_in(missing.parent))}
    close = difflib.get_close_matches(missing.name.casefold()[:255], by_name, n=1, cutoff=0.75)
    return by_name[close[0]] if close else None


def repositories_near(folders: Sequence[Path]) -> list[Path]:
    """The git repositories beside or directly within these folders, the most recently used first.

    Where there are none, those in the usual places.
    """
    parents = [place for one in folders for place in (one.parent, one)]
    found = _repositories_in(parents) or _repositories_in([Path.home() / name for name in USUAL_PARENTS])
    return sorted((one for one in found if one not in folders), key=lambda one: (-found[one], one))


def _repositories_in(parents: Sequence[Path]) -> dict[Path, float]:
    found = {}
    for folder in (folder for parent in dict.fromkeys(parents) for folder in _folders_in(parent)):
        try:
            found[folder.resolve()] = (folder / ".git").stat().st_mtime
        except OSError:
            continue  # It is no repository, or not ours to look into.
    return found


def _folders_in(parent: Path) -> Iterator[Path]:
    try:
        with os.scandir(parent) as entries:
            for entry in islice(entries, MAX_ENTRIES_READ):
                if not entry.name.startswith(".") and entry.is_dir():
                    yield Path(entry.path)
    except OSError:
        return  # A folder that cannot be listed has nothing to offer.
