"""Making, listing and cancelling hooks. A hook has the rights of whoever made it, and no more."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from tortoise.queryset import QuerySet

from core.caller import Caller
from core.coercions import row_id, split_names
from core.errors import Forbidden, Refusal
from core.operation import Arguments, Result
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights, partial_list_note
from handlers.access.creators import Creator, HookGrant
from handlers.access.destinations import resolve_destination
from handlers.access.targets import origin_of
from handlers.automation.job_binding import find_bindable_job
from handlers.automation.schedules.settings import Name
from handlers.base.secret_urls import new_secret, url_with_secret
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Hook
from storage.repositories import hook_rows

HOOKS_PATH = "/hooks"
MAX_HOOKS_PER_CONVERSATION = 50
MAX_TARGETS = 10
NOT_PUBLIC = "The URL is the server's own address. For callers elsewhere, the owner sets `public_url`."
KEY_LOST = "It still works, but its URL was encrypted with another key file and cannot be shown."


class HookArguments(Arguments):
    name: Name
    """What calls it and why, such as `CI failed on main`. You are told this with each call."""
    automation_job_id: str | None = None
    """A job that each call starts, in place of waking the conversation."""
    reply_to: str | None = None
    """The message that asked for it. By default, your current conversation."""
    chat_id: str | None = None
    permission_policy: Literal["default", "policy-allow"] = "default"
    """With `policy-allow`, its turns keep an expert's `policy-allow`. Only if the owner asks for that."""
    targets: Annotated[tuple[str, ...], BeforeValidator(split_names), Field(max_length=MAX_TARGETS)] = ()
    """Further chats (oc_…) or people (ou_…) that its turns may post to. Only those that the owner names."""


class HookRecord(Result):
    hook_id: str
    name: str
    url: str | None
    chat_id: str
    automation_job_id: str | None = None
    permission_policy: str | None = None
    targets: list[str] | None = None
    created_at: str
    calls: int
    last_called_at: str | None = None
    last_refused_at: str | None = None
    last_refusal: str | None = None
    note: str | None = None


class HookList(Result):
    hooks: list[HookRecord]
    note: str | None = None


class HookName(Arguments):
    hook_id: str


class HookCancelled(Result):
    cancelled: bool
    """False if it already was."""
    hook_id: str


async def hook_create(services: Services, caller: Caller, arguments: HookArguments) -> HookRecord:
    """Make a secret URL that CI or a monitor can POST to. Each call wakes this conversation with its body, or
    starts a job. Anyone who has the URL can call it, so give it only to whoever asked."""
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    if actor.creator.chain:
        raise Forbidden("A scheduled run or an event cannot create a hook: ask a person to.")
    origin = await origin_of(services, caller, reply_to=arguments.reply_to, chat_id=arguments.chat_id)
    creator = actor.creator.model_copy(update={"grant": await _grant(services, caller, arguments)})
    secret, made_in = new_secret(services.vault), actor.conversation or ""

    async def create(tx: Transaction) -> str:
        job = (
            await find_bindable_job(actor, arguments.automation_job_id)
            if arguments.automation_job_id
            else None
        )
        if not actor.creator.acts_for_owner and await _live(actor).count() >= MAX_HOOKS_PER_CONVERSATION:
            raise Refusal(
                f"This conversation has {MAX_HOOKS_PER_CONVERSATION} hooks already: cancel one first."
            )
        now, person = services.clock.now(), origin.person
        hook = Hook(
            name=arguments.name,
            digest=secret.digest,
            sealed=secret.sealed,
            job_id=job.id if job else None,
            creator=creator.model_dump(mode="json"),
            for_owner=creator.is_owner,
            origin=origin.address,
            made_in=made_in,
            created_for=person,
            created_at=now,
            rested_at=now,
        )
        await hook_rows.add(tx, hook)
        return str(hook.id)  # Not its record, which would leave the secret in a receipt.

    return _record(services, await Hook.get(id=int(await services.database.write_once(caller.key, create))))


async def hook_list(services: Services, caller: Caller, arguments: Arguments) -> HookList:
    """List the hooks that you can manage, with their URLs, how often they were called, and the last refused call."""
    hooks = await _live(await Actor.calling(services.sessions, services.identity, caller)).order_by("id")
    return HookList(hooks=[_record(services, hook) for hook in hooks], note=partial_list_note(caller))


async def hook_cancel(services: Services, caller: Caller, arguments: HookName) -> HookCancelled:
    """Cancel a hook, so that its URL stops working. To replace a URL that has leaked, cancel and create."""
    actor, number = (
        await Actor.calling(services.sessions, services.identity, caller),
        row_id(arguments.hook_id),
    )
    unknown = "`hook_id` names no hook that you can manage: hook_list shows those that there are."
    if not (hook := await Hook.get_or_none(id=number) if number else None):
        raise Refusal(unknown)
    if not actor.may_manage(hook):
        raise NeedsOwnerRights(unknown)

    async def cancel(tx: Transaction) -> str:
        return str(await hook_rows.cancel(tx, _live(actor).filter(id=number), services.clock.now()))

    changed = await services.database.write_once(caller.key, cancel)
    return HookCancelled(cancelled=changed != "0", hook_id=str(number))


async def _grant(services: Services, caller: Caller, arguments: HookArguments) -> HookGrant:
    policy_allow = arguments.permission_policy == "policy-allow"
    if (policy_allow or arguments.targets) and arguments.automation_job_id:
        raise Refusal("A hook that starts a job wakes no agent: leave out `permission_policy` and `targets`.")
    if policy_allow and caller.limits and caller.source:
        raise NeedsOwnerRights("Only the owner can give a hook a `permission_policy`: leave it out.")
    targets = []
    for name in arguments.targets:
        if not name.startswith(("oc_", "ou_")):
            raise Refusal(f"`targets` takes chats (oc_…) and people (ou_…), not {name[:60]!r}.")
        targets.append(
            (await resolve_destination(services, caller, name, argument="targets")).address.of_conversation()
        )
    return HookGrant(policy_allow=policy_allow, targets=tuple(dict.fromkeys(targets)))


def _live(actor: Actor) -> QuerySet[Hook]:
    return actor.managed(Hook.filter(cancelled_at=None))


def _record(services: Services, hook: Hook) -> HookRecord:
    public, grant = services.settings.public_url, Creator.model_validate(hook.creator).grant
    url = url_with_secret(services, HOOKS_PATH, hook.sealed)
    return HookRecord(
        hook_id=str(hook.id),
        name=hook.name,
        url=url,
        chat_id=hook.origin.chat,
        automation_job_id=str(hook.job_id) if hook.job_id else None,
        permission_policy="policy-allow" if grant.policy_allow else None,
        targets=[target.chat for target in grant.targets] or None,
        created_at=services.settings.iso(hook.created_at),
        calls=hook.calls,
        last_called_at=services.settings.iso(hook.last_called_at) if hook.last_called_at else None,
        last_refused_at=services.settings.iso(hook.last_refused_at) if hook.last_refused_at else None,
        last_refusal=hook.last_refusal,
        note=KEY_LOST if not url else None if public else NOT_PUBLIC,
    )
