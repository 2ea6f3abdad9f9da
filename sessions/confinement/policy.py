"""What one confined process may use."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from core.experts import Expert, Isolation
from core.home import Home


@dataclass(frozen=True)
class Confinement:
    """The isolation and the allowed paths of one process. All are absolute. Those that do not exist are ignored."""

    isolation: Isolation
    home: Path
    """larkwatch's home folder. It is hidden, apart from the paths below that lie inside it."""
    private: Path
    """A folder for this session or job alone, made if need be. Only its HOME and temp are shown to it."""
    workspace: Path
    """The working directory."""
    workspace_is_writable: bool = True
    """Applies only under `restricted`. The owner's workspace is always writable."""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    programs: tuple[tuple[str, ...], ...] = ()
    """Further commands that it will start. Their programs are readable, like its own."""
    import_roots: tuple[Path, ...] = ()
    """Folders that Python must list in order to find the readable packages in them."""
    has_own_sandbox: bool = False
    """It confines its commands itself, as Codex does, which works only inside bubblewrap."""
    database: Path | None = None
    """The SQLite file, which is hidden like the home folder wherever it lies."""
    open_to_others: tuple[Path, ...] = ()
    """Where the restricted agents of any expert may write."""

    def with_paths_of(self, expert: Expert) -> Self:
        folder = Home(self.home).folder
        return replace(
            self,
            readable=(*self.readable, *map(folder, expert.read_paths)),
            writable=(*self.writable, *map(folder, expert.write_paths)),
        )

    @property
    def private_home(self) -> Path:
        return self.private / "home"

    @property
    def private_temp(self) -> Path:
        return self.private / "tmp"
