"""What an agent may do without asking: which commands it may run, and which files it may read or edit."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from core.config.settings import Settings
from core.experts import WATCH, Policy, Profile
from sessions.hosted.shell import ShellCommand, commands_in
from sessions.runtimes.contract import PermissionRequest
from storage.models import Session

# Agents, git and editors keep all their other settings and hooks under names that begin with a dot.
# With a HEAD, git takes any folder for a repository, and obeys the `config` beside it.
RESERVED_NAMES = frozenset({"opencode.json", "opencode.jsonc", "bunfig.toml", "lefthook.yml", "head"})
# A worktree's, a parent repository's or the user's git config can put hooks in any folder.
GIT_HOOK = re.compile(
    r"(pre|post)-(commit|merge|merge-commit|checkout|rebase|rewrite|push|receive|update|applypatch|auto-gc|index-change)"
    r"|(prepare-)?commit-msg|applypatch-msg|reference-transaction|fsmonitor-watchman"
)
# The workspace itself may lie in such a folder. Some agents keep ordinary checkouts there too.
SETTINGS_FOLDER = re.compile(
    r"/\.(git|claude|codex|opencode|qwen|gemini|config)/(?!worktrees/)", re.IGNORECASE
)
MAY_BE_LINKS = (".*", ".*/*", ".git/hooks/*", "opencode.json*")
GIT_SETTING = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n]*[^"\s])', re.IGNORECASE | re.MULTILINE)


def is_editable(workspace: Path, path: Path) -> bool:
    """Whether a path within the workspace is an ordinary file, and no setting or hook. Reads the disk, so it blocks."""
    try:
        root, named = workspace.resolve(), workspace / path.expanduser()
        settings = [one.resolve() for one in _settings_elsewhere(root)]
        as_named = Path(os.path.normpath(named))
        if as_named.is_relative_to(workspace) and _is_reserved(as_named.relative_to(workspace)):
            return False
        return all(_is_ordinary(root, real, settings) for real in {named.resolve(), as_named.resolve()})
    except (OSError, RuntimeError, ValueError):
        return False


def _is_ordinary(root: Path, real: Path, settings: list[Path]) -> bool:
    relative = real.relative_to(root)
    # A folder may hold anything, and a hard link's other name may be anywhere.
    if _is_reserved(relative) or real.is_dir() or (real.exists() and real.stat().st_nlink > 1):
        return False
    if GIT_HOOK.fullmatch(real.name.casefold()) or SETTINGS_FOLDER.search(str(real)):
        return False
    in_a_repositorys_own_folder = any((root / folder / "HEAD").is_file() for folder in relative.parents)
    return not (in_a_repositorys_own_folder or any(map(real.is_relative_to, settings)))


def _is_reserved(relative: Path) -> bool:
    return relative.name.casefold() in RESERVED_NAMES or any(part.startswith(".") for part in relative.parts)


def _settings_elsewhere(root: Path) -> Iterator[Path]:
    """Where links and git's config put settings and hooks, under ordinary names."""
    yield from (found for pattern in MAY_BE_LINKS for found in root.glob(pattern) if found.is_symlink())
    if (config := root / ".git" / "config").is_file():
        for key, value in GIT_SETTING.findall(config.read_text(errors="replace")):
            yield (config.parent if key.lower() == "path" else root) / Path(value).expanduser()


Verdict = Literal["allow", "deny", "ask"]

POLICY_RANK: dict[str, int] = {"deny-all": 0, "default": 1, "ask": 1, "policy-allow": 2}
STRICTEST_FIRST: tuple[Policy, ...] = ("deny-all", "default", "ask", "policy-allow")
NO_RIGHTS = {"permissions": "deny-all", "allow": (), "approvers": "owner", "policy_was_granted": False}


@dataclass(frozen=True)
class ReadablePaths:
    """The folders in which a session may read without asking."""

    own: Sequence[Path]
    home: Path

    def contain(self, path: Path) -> bool:
        """Whether the path is in these folders. Our home folder stays excluded if one contains it. It blocks."""
        try:
            named = self.own[0] / path.expanduser()
            # Some programs take `..` away before they follow links, and others after.
            readings = {named.resolve(), Path(os.path.normpath(named)).resolve()}
        except (OSError, RuntimeError, ValueError):
            return False
        home = self.home.resolve()
        return all(
            any(
                real.is_relative_to(root) and (home in root.parents or not _touches(real, home))
                for root in map(Path.resolve, self.own)
            )
            for real in readings
        )

    def may_edit(self, path: Path) -> bool:
        """Whether the path is an editable file in the workspace, which is the first of `own`. It blocks."""
        return self.contain(path) and is_editable(self.own[0], path)

    def is_entered_by(self, command: ShellCommand) -> bool:
        """Whether the command only changes into the workspace, as agents often do before what they mean to run."""
        return command.words == ("cd", str(self.own[0]))


def unattended(policy: Policy) -> Policy:
    return "default" if policy == "ask" else policy


def widens(wanted: str, held: str) -> bool:
    return POLICY_RANK[wanted] > POLICY_RANK[held]


def stricter(one: str, other: str) -> Policy:
    return next(policy for policy in STRICTEST_FIRST if policy in (one, other))


def no_wider_than(limit: Profile, profile: Profile) -> Profile:
    """`profile`, with only the rights that `limit` has too."""
    permissions = stricter(profile.permissions, limit.permissions)
    allow = tuple(pattern for pattern in profile.allow if pattern in limit.allow)
    return profile.model_copy(
        update={
            "permissions": permissions,
            # A profile that allowed everything needed no list, so it takes the limit's.
            "allow": limit.allow if profile.permissions == "policy-allow" != permissions else allow,
            "approvers": profile.approvers if limit.approvers == "requester" else "owner",
            "policy_was_granted": profile.policy_was_granted and permissions == profile.permissions,
        }
    )


def current_profile(settings: Settings, session: Session) -> Profile:
    """The session's first profile, minus the rights that its expert has lost since. It never gains a right."""
    stored = Profile.model_validate(session.profile)
    if stored.runtime == WATCH:
        return stored
    if not (expert := settings.experts.get(session.expert)):
        return stored.model_copy(update=NO_RIGHTS)
    limit = expert.profile()
    if stored.policy_was_granted:
        limit = limit.model_copy(update={"permissions": stored.permissions})
    return no_wider_than(limit, stored)


def decide_permission(
    wish: PermissionRequest, policy: str, allow: Sequence[str], grounds: ReadablePaths
) -> Verdict:
    if policy == "deny-all" or wish.is_forbidden:
        return "deny"
    if policy == "policy-allow":
        return "allow"
    if _needs_no_permission(wish, allow, grounds):
        return "allow"
    return "ask" if policy == "ask" else "deny"


def _needs_no_permission(wish: PermissionRequest, allow: Sequence[str], grounds: ReadablePaths) -> bool:
    """Whether the request is allowed without asking. No entry of `allow` takes a file tool beyond the workspace."""
    if wish.kind == "read":
        return bool(wish.paths) and all(map(grounds.contain, wish.paths))
    if wish.kind == "command":
        commands = commands_in(wish.subject or "")
        return commands is not None and not unlisted_commands(commands, allow, grounds)
    is_listed = bool(wish.subject) and any(_matches(wish.subject or "", pattern) for pattern in allow)
    if wish.kind == "edit":
        return is_listed and bool(wish.paths) and all(map(grounds.may_edit, wish.paths))
    return wish.kind == "ours" or (wish.kind == "tool" and is_listed)


def unlisted_commands(
    commands: Sequence[ShellCommand], allow: Sequence[str], grounds: ReadablePaths
) -> list[ShellCommand]:
    return [
        command
        for command in commands
        if not grounds.is_entered_by(command)
        and not any(_matches(" ".join(command.words), pattern) for pattern in allow)
    ]


def _matches(subject: str, pattern: str) -> bool:
    """Whether an `allow` pattern matches. `git log *` also matches `git log` itself, and never `git logs`."""
    words = pattern.split()
    if "'" in pattern or '"' in pattern:
        quoted = commands_in(pattern) or []
        words = list(quoted[0].words) if len(quoted) == 1 else words
    pattern = " ".join(words)
    if subject == pattern.removesuffix(" *"):
        return True
    first, *rest = pattern.split("*")
    if not rest or not subject.startswith(first):
        return False
    remaining = subject[len(first) :]
    for piece in rest[:-1]:
        _, found, remaining = remaining.partition(piece) if piece else ("", "*", remaining)
        if not found:
            return False
    return remaining.endswith(rest[-1])


def _touches(path: Path, home: Path) -> bool:
    """Whether the path is within the home folder or above it. Searching a folder above it would read it too."""
    return path.is_relative_to(home) or home.is_relative_to(path)
