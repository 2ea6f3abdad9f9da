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
    if is_blocked(settings, person):
        return False
    listed = settings.private_chats == "everyone" or open_id in settings.allow_users
    return listed or (
        person is not None and person.access == Access.ALLOWED and person.expert in settings.experts
    )


def expert_for(settings: Settings, *, is_owner: bool, person: Person | None) -> str:
    """A person's expert in private chat. A guest gets the one that the owner named for them, else `guests_expert`."""
    if is_owner:
        return settings.owners_expert
    named = person.expert if person and person.access == Access.ALLOWED else None
    return named if named in settings.experts else settings.guests_expert


def expert_for_comment(settings: Settings, author: str, *, owner: str | None) -> str | None:
    """The expert for a comment's author, or None if they may not start work. Access to chats does not count here."""
    if author == owner:
        return settings.owners_expert
    return settings.comment_authors_expert if author in settings.comment_authors else None
