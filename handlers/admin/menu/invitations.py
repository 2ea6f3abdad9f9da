"""The form that lets people and groups in, or names the authors whose comments start work."""

from collections.abc import Mapping, Sequence
from typing import Any

from cards.admin.invitation import (
    MAX_CANDIDATES,
    MAX_EXPERTS_SHOWN,
    TITLES,
    Invitation,
    InvitationView,
    OpenInvitation,
    RemoveGuestGroup,
    SaveInvitation,
    invitation_card,
    looking_card,
)
from cards.kit.components import Card, toast
from cards.kit.inputs import field_name
from core.config.groups import Execution
from core.config.overrides import Values
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText, joined
from core.lenient_json import as_list, as_text
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.people import experts_of, is_blocked, named_experts
from handlers.admin.menu.after_listing import ask_for_listing, list_and_draw
from handlers.admin.menu.people_page import people_page
from handlers.base.audit import ChangedBy, record_change
from handlers.base.directory import find_person
from handlers.base.feature import ClickResult, Effects
from handlers.base.listings import known_groups, known_members
from handlers.base.names import (
    Kind,
    NameRefusal,
    as_id,
    choose_by_name,
    known_names,
    people_to_pick,
    split_typed,
)
from handlers.base.overrides import save_overrides
from handlers.base.services import Services
from handlers.chat.access_requests import allow, offer_of
from handlers.chat.guest_groups import add_guest_group, remove_guest_group
from handlers.comments.switch import comments_card
from sessions.updates import AccessChanged
from storage.db.transaction import Transaction
from storage.models import Access, Event, GuestGroup, Outcome, Person
from storage.reasons import Reason
from storage.repositories.inbox import Decision

LISTING = "people.listing"
TERMS_LENGTH = 8

NOT_YET = LocalizedText(en="Nothing has changed yet.", zh="尚未生效。")
NOBODY = LocalizedText(en="Choose at least one person or group.", zh="请至少选择一个人或一个群。")
HOW_MANY_EXPERTS = LocalizedText(en="Choose 1 to {most} experts.", zh="请选择 1 到 {most} 位专家。")
NOT_READY = LocalizedText(
    en="The expert {expert} cannot work for others yet: see below.",
    zh="专家 {expert} 暂时还不能为其他人工作，原因见下方。",
)
READ_FIRST = LocalizedText(
    en="Read below what {expert} can access, and then submit again.",
    zh="请先查看下方专家 {expert} 能接触的内容，再重新提交。",
)
KEPT_OUT = LocalizedText(
    en="{name} is kept out: unblock them under People first.",
    zh="{name} 已被拒绝或撤销，请先在「授权名单」里解除。",
)
NO_GROUPS = LocalizedText(
    en="Feishu did not list my groups. {problem}", zh="未能从飞书获取我所在的群。{problem}"
)
NO_MEMBERS = LocalizedText(
    en="Feishu did not list the members of {group}. {problem}",
    zh="未能从飞书获取群 {group} 的成员。{problem}",
)
LET_IN = LocalizedText(
    en="Let in. People: {people}. Groups: {groups}.", zh="已开通：{people} 人，{groups} 个群。"
)
SAVED = LocalizedText(en="Saved.", zh="已保存。")
REMOVED = LocalizedText(en="Being in that group no longer lets anyone in.", zh="该群的成员身份不再带来授权。")


async def on_open(
    tx: Transaction, services: Services, event: Event, click: Click, action: OpenInvitation
) -> ClickResult:
    shown = Decision(Outcome.HANDLED, Reason.MENU_SHOWN)
    if action.subject:
        entered = await _as_it_stands(services, click.open_id, action)
        return ClickResult(shown, card=await _form(tx, services, click.open_id, event.id, entered))
    await ask_for_listing(tx, services, event, click, LISTING, purpose=action.purpose)
    return ClickResult(shown, card=looking_card(TITLES[action.purpose]))


async def on_listing(services: Services, event: Event) -> Effects:
    viewer, opened = event.payload["by"], OpenInvitation(purpose=event.payload["purpose"])

    async def draw(tx: Transaction) -> Card:
        entered = await _as_it_stands(services, viewer, opened)
        return await _form(tx, services, viewer, event.id, entered, await _problem_of_lists())

    return await list_and_draw(services, event, draw)


async def on_save(
    tx: Transaction, services: Services, event: Event, click: Click, action: SaveInvitation
) -> ClickResult:
    entered, by = _entered(services.settings, click.form_value, action), ChangedBy.in_chat(click.open_id)
    try:
        people, groups = await _named_in(services, entered)
        if people or groups:
            _check_experts(tx, services, click.open_id, entered.experts, action.terms)
        elif entered.purpose == "chat":
            raise Refusal(NOBODY)
    except Refusal as refusal:
        card = await _form(tx, services, click.open_id, action.form, entered, refusal.phrase)
        return ClickResult(
            Decision(Outcome.REFUSED, Reason.BAD_ANSWER, refusal.phrase.en), toast("warning", NOT_YET), card
        )
    if entered.purpose == "comments":
        changes: Values = {"comment_authors": tuple(people)}
        if people:
            changes["comment_authors_expert"] = entered.experts[0]
        await save_overrides(tx, services, changes, by)
        card = comments_card(tx, services.settings.model_copy(update=changes))
        return ClickResult(Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED), toast("success", SAVED), card)
    for open_id, name in people.items():
        await allow(tx, services, open_id, name, entered.experts, by)
    for chat_id, name in groups.items():
        before = {"experts": old.experts} if (old := await GuestGroup.get_or_none(id=chat_id)) else None
        after = {"experts": entered.experts}
        await record_change(tx, services.clock, by, "access", "allowed", chat_id, before=before, after=after)
        await add_guest_group(tx, services, chat_id, name, entered.experts, await known_members(chat_id))
    await services.sessions.announce(tx, AccessChanged(services.settings))
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.ACCESS_ALLOWED),
        toast("success", LET_IN.format(people=len(people), groups=len(groups))),
        await people_page(services.settings, services.identity, 0),
    )


async def on_remove_group(
    tx: Transaction, services: Services, event: Event, click: Click, action: RemoveGuestGroup
) -> ClickResult:
    was_one = await remove_guest_group(tx, services, action.chat_id, ChangedBy.in_chat(click.open_id))
    card = await people_page(services.settings, services.identity, action.page)
    if not was_one:
        return ClickResult(Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), card=card)
    return ClickResult(Decision(Outcome.HANDLED, Reason.ACCESS_REVOKED), toast("success", REMOVED), card)


def _entered(settings: Settings, values: Mapping[str, Any], action: SaveInvitation) -> Invitation:
    def chosen(key: str) -> list[str]:
        value = values.get(field_name(key, action.form))
        return list(dict.fromkeys(filter(None, map(as_text, as_list(value) or [value]))))

    return Invitation(
        purpose=action.purpose,
        people=[who for who in chosen("people") if as_id(who, "person") == who],
        names=as_text(values.get(field_name("names", action.form))),
        groups=[chat_id for chat_id in chosen("groups") if as_id(chat_id, "group") == chat_id],
        experts=[name for name in chosen("experts") if name in settings.experts],
    )


async def _named_in(services: Services, entered: Invitation) -> tuple[dict[str, str], dict[str, str]]:
    """The names of the people and of the groups that were picked or typed, by id. Raises `Refusal`."""
    kind: Kind = "any" if entered.purpose == "chat" else "person"
    known, ids, problems = await known_names(kind), [*entered.people, *entered.groups], []
    for typed in split_typed(entered.names):
        try:
            ids.append(as_id(typed, kind) or choose_by_name(typed, kind, known))
        except NameRefusal as refusal:
            problems.append(refusal.phrase)
    names = {one.id: one.name for one in known}
    people = {
        who: names.get(who, "") for who in ids if who.startswith("ou_") and who != services.identity.owner
    }
    groups = {chat_id: names.get(chat_id, chat_id) for chat_id in ids if chat_id.startswith("oc_")}
    for person in await Person.filter(open_id__in=list(people)).order_by("open_id"):
        if is_blocked(services.settings, person):
            problems.append(KEPT_OUT.format(name=people[person.open_id] or person.open_id))
    for chat_id, name in groups.items():
        if problem := (await known_members(chat_id)).problem:
            problems.append(NO_MEMBERS.format(group=name, problem=problem))
    if problems:
        raise Refusal(joined(problems, " "))
    return people, groups


def _check_experts(
    tx: Transaction, services: Services, open_id: str, experts: Sequence[str], shown_terms: str
) -> None:
    """Raises `Refusal` unless each expert is ready, and the card said what it can access now."""
    settings = services.settings
    if not 1 <= len(experts) <= MAX_EXPERTS_SHOWN:
        raise Refusal(HOW_MANY_EXPERTS.format(most=MAX_EXPERTS_SHOWN))
    for name in experts:
        if words := why_owners_expert(settings, services.identity, open_id, Execution(expert=name)):
            raise Refusal(words)
        offer = offer_of(tx, settings, name)
        if offer.reach.obstacle:
            raise Refusal(NOT_READY.format(expert=name))
        if offer.terms[:TERMS_LENGTH] not in shown_terms.split():
            raise Refusal(READ_FIRST.format(expert=name))


async def _as_it_stands(services: Services, viewer: str, action: OpenInvitation) -> Invitation:
    """What the form holds when it is opened."""
    settings, subject = services.settings, action.subject
    people, groups, experts = list[str](), list[str](), list[str]()
    if action.purpose == "comments":
        people, experts = (
            list(settings.comment_authors),
            list(filter(None, [settings.comment_authors_expert])),
        )
    elif group := await GuestGroup.get_or_none(id=subject):
        groups, experts = [subject], [name for name in group.experts if name in settings.experts]
    elif as_id(subject, "person"):
        person = await find_person(subject)
        people, experts = (
            [subject],
            list(named_experts(settings, person) or experts_of(settings, subject, person)),
        )
    offered = _offered_experts(services, viewer)
    usual = [settings.guests_expert] if settings.guests_expert in offered else offered[:1]
    return Invitation(purpose=action.purpose, people=people, groups=groups, experts=experts or usual)


def _offered_experts(services: Services, viewer: str) -> list[str]:
    return [
        name
        for name in services.settings.experts
        if not why_owners_expert(services.settings, services.identity, viewer, Execution(expert=name))
    ]


async def _problem_of_lists() -> LocalizedText | None:
    groups = await known_groups()
    if groups.problem:
        return NO_GROUPS.format(problem=groups.problem)
    for chat_id, name in groups.names.items():
        if problem := (await known_members(chat_id)).problem:
            return NO_MEMBERS.format(group=name, problem=problem)
    return None


async def _form(
    tx: Transaction,
    services: Services,
    viewer: str,
    form: int,
    entered: Invitation,
    problem: LocalizedText | None = None,
) -> Card:
    settings, experts = services.settings, _offered_experts(services, viewer)
    blocked = await Person.filter(access__in=(Access.DENIED, Access.REVOKED))
    left_out = {services.identity.owner, *(one.open_id for one in blocked if is_blocked(settings, one))}
    known = await people_to_pick(
        without={*left_out, *entered.people}, most=MAX_CANDIDATES - len(entered.people)
    )
    groups = {one.id: one.name for one in await GuestGroup.filter(id__in=entered.groups)}
    if entered.purpose == "chat":
        listed = (await known_groups()).names
        groups |= {chat_id: listed.get(chat_id) or groups.get(chat_id, chat_id) for chat_id in entered.groups}
        groups |= {chat_id: name or chat_id for chat_id, name in listed.items()}
    shown = list(dict.fromkeys([*entered.experts, *experts]))[:MAX_EXPERTS_SHOWN]
    offers = [offer_of(tx, settings, name) for name in shown]
    return invitation_card(
        InvitationView(
            form=form,
            entered=entered,
            candidates=[*entered.people, *known],
            groups=groups,
            experts=experts,
            reaches={offer.expert: offer.reach for offer in offers},
            terms=" ".join(offer.terms[:TERMS_LENGTH] for offer in offers),
            problem=problem,
        )
    )
