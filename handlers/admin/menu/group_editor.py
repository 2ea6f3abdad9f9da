"""The steps of editing a group's settings."""

from collections.abc import Sequence
from datetime import timedelta

from pydantic import BaseModel

from cards.admin.group_draft import Draft
from cards.admin.group_editor import EditorError, EditorView, ModelsView, editor_card, loading_card
from cards.admin.group_settings import group_settings_card
from cards.admin.menu_kit import EditorPage, EditorStep, OpenGroupEditor
from cards.kit.components import Card, toast
from core.clock import Clock
from core.config.groups import Execution, GroupSettings
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.access.group_changes import get_or_create_group, recording, save_settings
from handlers.access.group_settings import (
    find_group,
    own_settings,
    resolve_group_expert,
    watch_execution,
    watch_settings,
)
from handlers.admin.menu.bot_settings import NOT_SAVED, SAVED
from handlers.admin.menu.lookups import Lookup, known_models, models_lookup, request_lookup
from handlers.admin.menu.validation import draft_of, edit_conflicts, settings_from
from handlers.admin.menu.views import (
    group_view,
    name_of,
    names_in,
    why_cannot_share,
    worker_view,
)
from handlers.base.audit import ChangedBy
from handlers.base.clicks import unknown_card
from handlers.base.directory import private_chat_with
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.listings import known_members
from handlers.base.services import Services
from handlers.chat.conversations import hand_over_top_level
from sessions.runtimes.model_options import USUAL_EFFORTS
from storage.db.transaction import Transaction
from storage.models import Editor, Event, Group, Outcome
from storage.reasons import Reason
from storage.repositories import editors
from storage.repositories.inbox import Decision

CARD_LIFETIME = timedelta(days=14)
MEMBERS_KEPT_FOR = timedelta(hours=1)
"""How long a group's member list is cached, since listing members uses the monthly quota of API calls."""
CLOSED = LocalizedText(en="This editor was already closed.", zh="这个编辑页已经关闭了。")


class EditorState(BaseModel, frozen=True):
    """What an `Editor` row holds."""

    draft: Draft
    opened: Draft | None = None
    """The draft as it was when the editor was opened."""
    warned_at: int | None = None
    page: EditorPage
    message_id: str
    awaits: str | None = None
    """The key of the lookup that its card is waiting for."""


async def on_open(
    tx: Transaction, services: Services, event: Event, click: Click, action: OpenGroupEditor
) -> ClickResult:
    if not (group := await find_group(action.chat_id)):
        return unknown_card()
    now = services.clock.now()
    await editors.delete_older_than(tx, now - CARD_LIFETIME)
    draft = draft_of(services.settings, group)
    editing = EditorState(draft=draft, opened=draft, page=action.page, message_id=click.message_id)
    typed = editing.model_dump(mode="json")
    row = await editors.add(tx, group.id, group.version, typed, now)
    await _prefetch_lookups(tx, services.settings, services.clock, group, editing.draft)
    card = await _form(services.settings, services.identity, row, group, editing)
    return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=card)


async def on_step(
    tx: Transaction, services: Services, event: Event, click: Click, action: EditorStep
) -> ClickResult:
    row = await Editor.get_or_none(id=action.editor)
    if not row or not (group := await find_group(row.subject)):
        return unknown_card()
    if not row.is_open:
        decision = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED)
        return ClickResult(decision, toast("info", CLOSED), await _overview(tx, services, group))
    editing = EditorState.model_validate(row.typed)
    draft = editing.draft.with_page(action.on, row.id, click.form_value) if action.on else editing.draft
    editing = editing.model_copy(
        update={
            "draft": draft,
            "page": action.on or editing.page,
            "message_id": click.message_id,
            "awaits": None,
        }
    )

    if action.do == "cancel":
        await _close(tx, row)
        return ClickResult(
            Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=await _overview(tx, services, group)
        )
    if action.do == "save":
        return await _save(tx, services, row, group, editing, action.warned_at, by=click.open_id)
    if action.do == "refresh" and (lookup := _lookup_on(services.settings, group, editing)):
        await request_lookup(tx, lookup)
        await _store(tx, row, editing.model_copy(update={"awaits": lookup.key}))
        card = loading_card(row.id, name_of(group), editing.page, lookup.runtime)
        return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=card)
    if action.do not in ("refresh", "find"):
        editing = editing.model_copy(update={"page": action.do})
    await _store(tx, row, editing)
    card = await _form(services.settings, services.identity, row, group, editing)
    return ClickResult(Decision(Outcome.HANDLED, Reason.MENU_SHOWN), card=card)


async def redraw_waiting_forms(tx: Transaction, services: Services, lookup: Lookup) -> None:
    """Redraws the editors that wait for this lookup. Others are left alone, since someone may be typing in them."""
    for row in await Editor.filter(is_open=True, subject__startswith="oc_"):
        editing = EditorState.model_validate(row.typed)
        if editing.awaits != lookup.key:
            continue
        await _store(tx, row, editing.model_copy(update={"awaits": None}))
        card = await _form(
            services.settings, services.identity, row, await get_or_create_group(tx, row.subject), editing
        )
        if sent := await services.outbox.find(editing.message_id):
            await services.messenger.update(tx, sent.address, sent.uid, card.to_json())
        elif owner := services.identity.owner:
            await services.messenger.update(
                tx, await private_chat_with(owner), editing.message_id, card.to_json()
            )


async def _save(
    tx: Transaction,
    services: Services,
    row: Editor,
    group: Group,
    editing: EditorState,
    warned_at: int | None,
    *,
    by: str,
) -> ClickResult:
    """Validates and saves the draft. Only edited fields are saved, so a `/watch on` sent meanwhile is not undone."""

    async def refused(
        tx: Transaction, reason: Reason, problems: list[EditorError], warned_at: int | None
    ) -> ClickResult:
        turned = editing.model_copy(update={"page": problems[0].page, "warned_at": warned_at})
        await _store(tx, row, turned)
        decision = Decision(Outcome.REFUSED, reason, " ".join(problem.words.en for problem in problems))
        return ClickResult(
            decision,
            toast("error", NOT_SAVED),
            await _form(services.settings, services.identity, row, group, turned, problems),
        )

    current = draft_of(services.settings, group)
    opened = editing.opened or current
    may_clash = warned_at != group.version and bool(editing.opened or row.version != group.version)
    if may_clash and (found := edit_conflicts(editing.draft, editing.opened, current)):
        return await refused(tx, Reason.STALE_EDITOR, found, group.version)
    outcome = settings_from(
        current.model_copy(update=editing.draft.edits_since(opened)), services.settings, group
    )
    if isinstance(outcome, GroupSettings):
        if words := _why_not_theirs(services.settings, services.identity, by, group, outcome):
            return await refused(
                tx, Reason.OWNERS_OWN, [EditorError(page=editing.page, words=words)], warned_at
            )
        outcome = _experts_not_ready(tx, services.settings, group, outcome) or outcome
    if isinstance(outcome, list):
        return await refused(tx, Reason.BAD_ANSWER, outcome, warned_at)
    before = worker_view(services.settings, own_settings(group).defaults)
    async with recording(tx, services.settings, services.clock, ChangedBy.in_chat(by), group):
        await save_settings(tx, services.settings, services.clock, services.sessions, group, outcome)
    worker = resolve_group_expert(services.settings, group)
    if not before or before.expert != worker.expert:
        await hand_over_top_level(tx, services, group.id, worker, by=by)
    await _close(tx, row)
    decision = Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED)
    return ClickResult(decision, toast("success", SAVED), await _overview(tx, services, group))


def _why_not_theirs(
    settings: Settings, identity: Identity, by: str, group: Group, saved: GroupSettings
) -> LocalizedText | None:
    """Why an admin may not save. Instructions and responders reach the watch's expert, also in its earlier topics."""
    changed = Group(id=group.id, settings=saved.model_dump(mode="json"))
    earlier = [watch_execution(settings, group)] if group.watched_since else []
    return why_owners_expert(
        settings, identity, by, saved.defaults, watch_execution(settings, changed), *earlier
    )


def _experts_not_ready(
    tx: Transaction, settings: Settings, group: Group, saved: GroupSettings
) -> list[EditorError]:
    """Returns an error for each expert that this save would newly share with others, and that cannot work.

    Unchanged experts are not checked, so that a missing key never prevents removing a responder.
    """
    changed = Group(id=group.id, settings=saved.model_dump(mode="json"))
    shared: list[tuple[EditorPage, Execution, Execution]] = []
    if group.collaboration:
        shared.append(("chat", own_settings(group).defaults, saved.defaults))
    if group.watched_since:
        page: EditorPage = "agent" if watch_settings(settings, changed).custom else "chat"
        shared.append((page, watch_execution(settings, group), watch_execution(settings, changed)))
    obstacles = {
        page: why_cannot_share(tx, settings, after)
        for page, before, after in shared
        if worker_view(settings, before) != worker_view(settings, after)
    }
    return [EditorError(page=page, words=obstacle) for page, obstacle in obstacles.items() if obstacle]


async def _store(tx: Transaction, row: Editor, editing: EditorState) -> None:
    await editors.store(tx, row, editing.model_dump(mode="json"))


async def _close(tx: Transaction, row: Editor) -> None:
    await editors.store(tx, row, {}, is_open=False)


async def _overview(tx: Transaction, services: Services, group: Group) -> Card:
    return group_settings_card(await group_view(tx, services, group))


def _lookup_on(settings: Settings, group: Group, editing: EditorState) -> Lookup | None:
    if editing.page == "rules":
        return Lookup(chat_id=group.id)
    executions = {"chat": editing.draft.defaults, "agent": editing.draft.execution}
    return models_lookup(settings, executions[editing.page]) if editing.page in executions else None


async def _prefetch_lookups(
    tx: Transaction, settings: Settings, clock: Clock, group: Group, draft: Draft
) -> None:
    """Requests the member and model lists early, so that they are usually ready when their page is opened."""
    listed_at = (await known_members(group.id)).listed_at
    if not listed_at or clock.now() - listed_at > MEMBERS_KEPT_FOR:
        await request_lookup(tx, Lookup(chat_id=group.id))
    for execution in (draft.defaults, draft.execution):
        lookup = models_lookup(settings, execution)
        if lookup and not (await known_models(lookup)).listed_at:
            await request_lookup(tx, lookup)


async def _form(
    settings: Settings,
    identity: Identity,
    row: Editor,
    group: Group,
    editing: EditorState,
    problems: Sequence[EditorError] = (),
) -> Card:
    on_rules = editing.page == "rules"
    lookup = _lookup_on(settings, group, editing)
    members = await names_in(group.id, tuple(editing.draft.responders)) if on_rules else {}
    view = EditorView(
        id=row.id,
        group=name_of(group),
        is_enrolled=group.watched_since is not None,
        collaboration=group.collaboration,
        page=editing.page,
        draft=editing.draft,
        problems=list(problems),
        warned_at=editing.warned_at,
        usual_conversation=settings.group_conversation,
        usual_expert=settings.owners_expert,
        experts=list(settings.experts),
        runtimes=list(settings.runtimes),
        models=await _models(settings, lookup) if lookup and lookup.runtime else None,
        members={who: name for who, name in members.items() if who != identity.owner},
        members_problem=(await known_members(group.id)).problem if on_rules else None,
    )
    return editor_card(view)


async def _models(settings: Settings, lookup: Lookup) -> ModelsView:
    known, runtime = await known_models(lookup), lookup.runtime or ""
    usual = USUAL_EFFORTS if settings.runtimes[runtime].kind == "model" else ()
    return ModelsView(
        runtime=runtime,
        models=known.names,
        efforts=known.efforts.get(lookup.model, list(next(iter(known.efforts.values()), usual))),
        listed_at=known.listed_at and settings.local(known.listed_at),
        problem=known.problem,
    )
