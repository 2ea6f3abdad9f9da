"""Signing in to the console: a browser exchanges a one-time link for a pass, which then gives it access."""

import secrets
from datetime import timedelta

from core.caller import Caller
from core.clock import Clock
from core.errors import Forbidden
from core.language import LocalizedText
from core.operation import Arguments, Result
from core.secret_store import digest_of
from handlers.base.services import Services
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import ConsolePass, Notice

SIGN_IN_PATH = "/sign-in"
# Signalled on this node when a sign-in link is made. It wakes `_warm_up` in `bot/console/app.py`.
NEW_LINK = "console link"
LINK_LIFETIME = timedelta(minutes=10)
PASS_LIFETIME = timedelta(days=14)

LINK_EXPIRED = LocalizedText(
    en="This link has been used, or has expired: run `larkwatch console` for a new one.",
    zh="这个链接已经用过或已过期，请运行 `larkwatch console` 获取新链接。",
)


class SecretArguments(Arguments):
    secret: str


class SignInLink(Result):
    url: str
    public_url: str | None = None
    """The same link by way of the proxy."""
    expires_at: str


class IssuedPass(Result):
    secret: str


class SignInState(Result):
    signed_in: bool
    bot_name: str | None = None
    unread: int = 0


class SignedOut(Result):
    browsers: int


async def console_link(services: Services, caller: Caller, arguments: Arguments) -> SignInLink:
    """Make a link that signs one browser in to the console."""
    secret = await services.database.write(lambda tx: _issue(tx, services.clock, is_link=True))
    path = f"{SIGN_IN_PATH}#{secret}"  # Browsers do not send a fragment, so no proxy can log it.
    public = services.settings.public_url
    return SignInLink(
        url=services.server.url + path,
        public_url=public + path if public and public.count("/") == 2 else None,
        expires_at=services.settings.iso(services.clock.now() + LINK_LIFETIME),
    )


async def console_sign_in(services: Services, caller: Caller, arguments: SecretArguments) -> IssuedPass:
    """Spend a link's secret on a pass."""
    link = ConsolePass.filter(
        digest=digest_of(arguments.secret), is_link=True, expires_at__gt=services.clock.now()
    )

    async def trade(tx: Transaction) -> str | None:
        return await _issue(tx, services.clock, is_link=False) if await tx.delete(link) else None

    # Looked up first, so that a stranger's guesses never reach the writer.
    if await link.exists() and (secret := await services.database.write(trade)):
        return IssuedPass(secret=secret)
    raise Forbidden(LINK_EXPIRED)


async def console_visitor(services: Services, caller: Caller, arguments: SecretArguments) -> SignInState:
    """Tell whether a pass is good, and what every page shows."""
    connection = services.database.read_connection
    valid = ConsolePass.filter(
        digest=digest_of(arguments.secret), is_link=False, expires_at__gt=services.clock.now()
    )
    if not await valid.using_db(connection).exists():
        return SignInState(signed_in=False)
    unread = await Notice.filter(is_read=False).using_db(connection).count()
    return SignInState(signed_in=True, bot_name=services.identity.bot_name, unread=unread)


async def console_sign_out(services: Services, caller: Caller, arguments: SecretArguments) -> SignedOut:
    """End one pass."""
    ended = ConsolePass.filter(digest=digest_of(arguments.secret))
    return SignedOut(browsers=await services.database.write(lambda tx: tx.delete(ended)))


async def console_sign_out_all(services: Services, caller: Caller, arguments: Arguments) -> SignedOut:
    """End every pass, and every link that has not been used."""

    async def end(tx: Transaction) -> int:
        browsers = await ConsolePass.filter(is_link=False, expires_at__gt=services.clock.now()).count()
        await tx.delete(ConsolePass.all())
        return browsers

    return SignedOut(browsers=await services.database.write(end))


async def has_valid_pass(clock: Clock, database: Database) -> bool:
    valid = ConsolePass.filter(expires_at__gt=clock.now())
    return await valid.using_db(database.read_connection).exists()


async def _issue(tx: Transaction, clock: Clock, *, is_link: bool) -> str:
    now, secret = clock.now(), secrets.token_hex(24)
    await tx.delete(ConsolePass.filter(expires_at__lte=now))
    lasts = LINK_LIFETIME if is_link else PASS_LIFETIME
    await tx.create(ConsolePass, digest=digest_of(secret), is_link=is_link, expires_at=now + lasts)
    if is_link:
        tx.signal(NEW_LINK, here_only=True)
    return secret
