"""The rights that are stored with a schedule, a job or a hook: those of whoever made it."""

from pathlib import Path

from pydantic import BaseModel

from core.address import Address
from core.caller import Role
from core.experts import WATCH, Profile
from sessions.directory import SessionSpec
from storage.models import Schedule


class CreatorLimits(BaseModel, frozen=True):
    """The limits that the creator had at the time: a session, a guest, or an attached agent working for others."""

    expert: str
    profile: Profile
    workspace: Path | None = None
    address: Address
    acts_for_owner: bool
    restricted: bool = False
    without_policy_allow: bool = False
    depth: int = 0


class HookGrant(BaseModel, frozen=True):
    """What the owner allowed a hook's turns when it was made."""

    policy_allow: bool = False
    targets: tuple[Address, ...] = ()


class Creator(BaseModel, frozen=True):
    role: Role
    person: str | None = None
    """The person whose access it depends on. None for the operator, and for an attached agent that no person asked."""
    on_owners_words: bool = False
    """The owner asked for it, although in a conversation that does not have the owner's rights."""
    grant: HookGrant = HookGrant()
    session_id: int | None = None
    bounds: CreatorLimits | None = None
    chain: int = 0
    """How many schedules stand between it and a person."""

    @classmethod
    def of(cls, schedule: Schedule) -> "Creator":
        return cls.model_validate(schedule.creator)

    @property
    def acts_for_owner(self) -> bool:
        return self.bounds is None or self.bounds.acts_for_owner

    @property
    def is_owner(self) -> bool:
        return self.acts_for_owner or self.on_owners_words

    @property
    def without_policy_allow(self) -> bool:
        return self.bounds is not None and self.bounds.without_policy_allow

    @property
    def rank(self) -> int:
        if self.bounds:
            return int(self.bounds.acts_for_owner)
        return 3 if self.role == Role.OPERATOR else 2

    def reaches(self, address: Address) -> bool:
        return not self.bounds or self.bounds.acts_for_owner or self.bounds.address.contains_address(address)

    def may_prompt(self, opening: SessionSpec, address: Address) -> bool:
        """Whether a session with these settings, at that address, can do no more than the creator could."""
        if not self.bounds or self.bounds.acts_for_owner:
            return True
        own, other = self.bounds.profile, opening.profile
        if WATCH in (own.runtime, other.runtime):
            return own.runtime == other.runtime and self.reaches(address)
        is_same = (opening.expert, other.workspace) == (self.bounds.expert, own.workspace)
        # A turn in the owner's own chat has only the rights of whatever set it off.
        lends_nothing = not opening.acts_for_owner or (address.private and opening.starter == self.person)
        return is_same and self.reaches(address) and lends_nothing


def with_lesser_rights(one: Creator, other: Creator) -> Creator:
    """The creator with the lesser rights. An edited schedule runs with those, since both decided what it does.

    Its chain is that of `other`, the editor, so a person's edit starts the count again.
    """
    kept = other if other.rank <= one.rank else one
    return kept.model_copy(update={"chain": other.chain, "on_owners_words": one.is_owner and other.is_owner})
