"""Who is blocked, who may start work, and which expert they reach."""

from core.config.settings import Settings
from storage.models import Access, Person


async def is_on_blocklist(settings: Settings, open_id: str) -> bool:
    return is_blocked(settings, await Person.get_or_none(open_id=open_id))


def is_blocked(settings: Settings, person: Person | None) -> bool:
    """Whether the person's access was revoked or denied.

    An entry in `allow_users` or `admins` overrides a denial. It must be newer, since nobody listed there asks.
    """
    if person is None:
        return False
    is_denied = person.access == Access.DENIED and person.open_id not in (
        *settings.allow_users,
        *settings.admins,
    )
    return is_denied or person.access == Access.REVOKED


def is_admin(settings: Settings, open_id: str, person: Person | None) -> bool:
    return open_id in settings.admins and not is_blocked(settings, person)


def may_chat(settings: Settings, open_id: str, person: Person | None) -> bool:
    return is_admin(settings, open_id, person) or is_guest(settings, open_id, person)


def is_guest(settings: Settings, open_id: str, person: Person | None) -> bool:
    """Whether they were let in to a private chat, whether or not they are an admin too."""
    return bool(experts_of(settings, open_id, person))


def is_listed(settings: Settings, open_id: str) -> bool:
    return settings.private_chats == "everyone" or open_id in settings.allow_users


def named_experts(settings: Settings, person: Person | None) -> tuple[str, ...]:
    """The experts that the person was given in their own name, of those that the settings still have."""
    if not (person and person.expert and person.access in (Access.ALLOWED, Access.LISTED, Access.ENDED)):
        return ()
    return tuple(name for name in (person.expert, *person.other_experts) if name in settings.experts)


def experts_of(settings: Settings, open_id: str, person: Person | None) -> tuple[str, ...]:
    """The experts that a guest may use in private, with the one for a new conversation first."""
    return () if is_blocked(settings, person) else experts_unless_blocked(settings, open_id, person)


def experts_unless_blocked(settings: Settings, open_id: str, person: Person | None) -> tuple[str, ...]:
    """Those named for them take the place of `guests_expert`. Their groups' experts come on top."""
    own = named_experts(settings, person) or (
        (settings.guests_expert,) if is_listed(settings, open_id) else ()
    )
    of_groups = (name for name in (person.group_experts if person else ()) if name in settings.experts)
    return tuple(dict.fromkeys((*own, *of_groups)))


def expert_for(settings: Settings, *, is_owner: bool, person: Person | None) -> str:
    """The expert for a person's new conversation in private."""
    if is_owner:
        return settings.owners_expert
    return next(iter(experts_of(settings, person.open_id, person) if person else ()), settings.guests_expert)


def expert_for_comment(settings: Settings, author: str, *, owner: str | None) -> str | None:
    """The expert for a comment's author, or None if they may not start work. Access to chats does not count here."""
    if author == owner:
        return settings.owners_expert
    return settings.comment_authors_expert if author in settings.comment_authors else None
