"""What is known of a session's checkout. It is a file in the session's own folder, where its agent cannot write.

So it stays with the checkout, on that node's disk, even once the session has been pruned.
"""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from core.experts import WATCH, Isolation, Profile
from core.home import write_private
from core.secret_store import digest_of
from storage.models import Session, Task

RECORD_NAME = "checkout.json"
BRANCH_PREFIX = "larkwatch/"


def branch_of(session: Session, task: Task | None = None) -> str:
    """A conversation's has more than its session's id, which another bot on the same repository has too."""
    if task:
        return f"{BRANCH_PREFIX}{task.id}"
    suffix = digest_of(f"{session.chat_id} {int(session.created_at.timestamp())}")[:4]
    return f"{BRANCH_PREFIX}{session.id}-{suffix}"


def own_branch(session: Session) -> str | None:
    """The branch of a conversation that works in a checkout."""
    profile = Profile.model_validate(session.profile)
    return branch_of(session) if profile.repository and profile.runtime != WATCH else None


class CheckoutRecord(BaseModel, frozen=True):
    repository: Path
    branch: str
    is_clone: bool
    isolation: Isolation
    """What our git runs under there. Once `restricted` it stays so, since the agent may have chosen git's settings."""
    is_task: bool
    is_whole: bool = False
    """False while it is being made or removed. Its folder then holds nobody's work."""

    @classmethod
    def read(cls, own: Path) -> Self | None:
        """It blocks, as does `write`."""
        try:
            return cls.model_validate_json((own / RECORD_NAME).read_bytes())
        except FileNotFoundError:
            return None

    def write(self, own: Path) -> None:
        write_private(own / RECORD_NAME, self.model_dump_json())

    @property
    def shared(self) -> tuple[Path, ...]:
        """The repository, if a worktree must write to it. `owner` isolation would hide one in the home folder."""
        return () if self.is_clone else (self.repository,)
