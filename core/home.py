"""The home folder: where one bot keeps its settings, data and secrets. Light to import, for the MCP proxy."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from core.errors import Refusal

DEMO_PREFIX = "larkwatch-demo-"
BACKUP_MANIFEST = "backup.json"
BACKUP_DRAFT_PREFIX = ".backup-"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        named = os.environ.get("LARKWATCH_HOME", "").strip() or "~/.larkwatch"
        return cls(Path(named).expanduser().absolute())

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def database(self) -> Path:
        return self.path / "larkwatch.db"

    @property
    def downloads(self) -> Path:
        return self.path / "downloads"

    @property
    def workspaces(self) -> Path:
        """Holds the workspaces of hosted sessions whose expert names no folder."""
        return self.path / "workspaces"

    @property
    def sessions(self) -> Path:
        return self.path / "sessions"

    @property
    def spool(self) -> Path:
        """Copies of the files that wait in the outbox."""
        return self.path / "outbox"

    @property
    def jobs(self) -> Path:
        """Scratch folders of the scripts that are running."""
        return self.path / "jobs"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    def folder(self, named: str) -> Path:
        """Resolves a folder that the settings name. A relative path is relative to the home folder."""
        return self.path / Path(named).expanduser()

    def refuse_if_demo(self) -> None:
        """Refuses a demo's home folder. Call it when no server runs here: a client set up for a demo outlives it."""
        if self.path.name.startswith(DEMO_PREFIX):
            raise Refusal(
                f"The demo that used {self.path} has ended: use the command that a new `larkwatch demo` prints, "
                "or leave LARKWATCH_HOME out to reach your real bot."
            )

    def create(self) -> None:
        if not self.path.exists():
            self.refuse_if_demo()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
        except OSError as error:
            raise Refusal(
                f"Cannot use {self.path} as the home folder ({error.strerror}): set LARKWATCH_HOME to another."
            ) from error

    def operator_token(self) -> str:
        return self._generated("token")

    def agent_token(self) -> str:
        return self._generated("agent-token")

    def encryption_key(self) -> str:
        return self._generated("key")

    def node_id(self) -> str:
        """The id of this home folder's server in claims. It is random, since a host name changes as a laptop moves."""
        return self._generated("node-id", size=6)

    def _generated(self, name: str, size: int = 32) -> str:
        path = self.path / name
        if not path.exists():
            self.create()
            write_private(path, secrets.token_hex(size) + "\n", replace=False)
        try:
            if value := path.read_text(encoding="utf-8-sig").strip():
                return value
        except UnicodeDecodeError:
            raise Refusal(f"{path} is not UTF-8 text: save it as UTF-8.") from None
        raise Refusal(f"{path} is empty: restore it, or delete it to have a new one made.")


def entries_of(folder: Path) -> list[Path]:
    """The entries of a folder. Empty if the folder is missing, or is a symlink."""
    return list(folder.iterdir()) if folder.is_dir() and not folder.is_symlink() else []


def numbered_in(folder: Path) -> list[tuple[int, Path]]:
    """The entries that are named for a row's id."""
    return [(int(path.name), path) for path in entries_of(folder) if path.name.isdecimal()]


def is_backup(folder: Path) -> bool:
    """Whether a folder is a backup, even one that has been moved or is still being made."""
    has_manifest = (folder / BACKUP_MANIFEST).is_file() and (folder / "key").is_file()
    return has_manifest or folder.name.startswith(BACKUP_DRAFT_PREFIX)


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Write a file that only its user can read, whole or not at all. Without `replace`, the first writer wins."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    except FileExistsError:
        return
    finally:
        draft.unlink(missing_ok=True)
