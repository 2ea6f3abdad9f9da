"""The page of `/menu` that lists who is let in or kept out."""

from tortoise.expressions import Q

from cards.admin.menu import GuestGroupRow, PersonRow, people_card
from cards.kit.components import Card
from cards.kit.lists import Paging
from core.config.settings import Settings
from handlers.access.people import experts_of, is_blocked, is_listed
from handlers.admin.menu.views import ROWS_PER_PAGE
from handlers.base.identity import Identity
from storage.models import Access, GuestGroup, Person


async def people_page(settings: Settings, identity: Identity, page: int) -> Card:
    """A group's members have rows of their own once they have written."""
    known = await Person.filter(
        Q(access__in=(Access.ALLOWED, Access.LISTED, Access.DENIED, Access.REVOKED))
        | Q(open_id__in=settings.allow_users)
    )
    unknown = set(settings.allow_users) - {person.open_id for person in known}
    known += [Person(open_id=who, access=Access.NONE) for who in unknown]
    people = [_person_row(settings, person) for person in known if person.open_id != identity.owner]
    # The owner names and removes admins on their own page.
    people = [row for row in people if row.standing == "denied" or row.open_id not in settings.admins]
    people.sort(key=lambda row: (row.standing == "denied", row.name or row.open_id))
    groups = [
        GuestGroupRow(
            chat_id=group.id,
            name=group.name,
            experts=[name for name in group.experts if name in settings.experts],
            members=len(group.members) if group.listed_at else None,
            problem=group.problem,
        )
        for group in await GuestGroup.all().order_by("name", "id")
    ]
    rows: list[GuestGroupRow | PersonRow] = [*groups, *people]
    paging = Paging.nearest(page, total=len(rows), size=ROWS_PER_PAGE)
    everyone = settings.private_chats == "everyone"
    return people_card(rows[paging.offset :][: paging.size], paging, open_to_everyone=everyone)


def _person_row(settings: Settings, person: Person) -> PersonRow:
    row = PersonRow(
        open_id=person.open_id,
        name=person.name,
        standing="allowed",
        experts=list(experts_of(settings, person.open_id, person)),
    )
    if person.access == Access.ALLOWED:
        return row
    if is_blocked(settings, person):
        return row.model_copy(update={"standing": "denied"})
    return row.model_copy(update={"standing": "listed" if is_listed(settings, person.open_id) else "member"})
