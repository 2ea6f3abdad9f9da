"""Who the bot is, and who owns it."""

import asyncio
import logging
import secrets
import unicodedata
from collections.abc import Callable

from core.config.settings import Settings
from feishu.client import FeishuClient
from feishu.errors import BadCredentials, FeishuError
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.repositories import facts

log = logging.getLogger(__name__)

CODE_LETTERS = "ACDEFHJKMNPRTUVWXY3479"  # None can be mistaken for another.
MAX_RETRY_SECONDS = 60
# Signalled to the other nodes when a fact is stored. `Identity.follow` listens, and loads the facts again.
IDENTITY = "identity"


class Identity:
    """Knows the bot's open id and name, and its owner.

    The owner is the configured one, else the app's owner as Feishu reports it, else whoever sends the one-time code.
    """

    def __init__(self, database: Database, feishu: FeishuClient, settings: Settings) -> None:
        self._database = database
        self._feishu = feishu
        self._configured_owner = settings.owner_open_id
        self._facts: dict[str, str] = {}
        self.known = asyncio.Event()
        """Set once messages can be decided. Until then they wait in the inbox."""
        self.problem: str | None = None

    @property
    def code(self) -> str | None:
        """The one-time code, while there is no owner. It is stored, since any node may receive it."""
        return None if self.owner else self._facts.get("owner_code")

    @property
    def bot_open_id(self) -> str:
        return self._facts.get("bot_open_id", "")

    @property
    def bot_name(self) -> str | None:
        return self._facts.get("bot_name")

    @property
    def owner(self) -> str | None:
        return self._configured_owner or self._facts.get("app_owner") or self._facts.get("claimed_owner")

    async def load(self) -> None:
        """Loads the stored facts, so that the bot can work at once, even while Feishu cannot be reached."""
        self._facts = await facts.with_prefix(self._key(""), str)
        if self.bot_open_id and self.owner:
            self.known.set()

    async def follow(self) -> None:
        """Reloads the facts when another node changes them. It reads in a write, so old values never replace new."""
        if self._database.roster.is_shared:
            await self._database.run_worker(IDENTITY, lambda: self._database.write(lambda _: self.load()))

    async def learn(self, on_code: Callable[[str], None] | None) -> None:
        """Asks Feishu who the bot and its owner are, retrying until it answers. Raises `BadCredentials`."""
        pause = 1
        while not await self._ask():
            await self._database.clock.sleep(pause)
            pause = min(2 * pause, MAX_RETRY_SECONDS)
        if not self.owner:
            await self._database.write_with_retry(self._agree_on_code)
        if self.code:
            log.warning("The bot has no owner: send it the one-time code that `larkwatch status` shows")
            if on_code:
                on_code(self.code)
        self.known.set()

    def is_code(self, text: str) -> bool:
        typed = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text))).upper()
        return bool(self.code) and secrets.compare_digest(
            typed.encode(), str(self.code).replace("-", "").encode()
        )

    async def claim(self, tx: Transaction, open_id: str) -> bool:
        """Makes this person the owner, and deletes the one-time code. False if the code has just been used."""
        if not await facts.delete(tx, self._key("owner_code")):
            return False
        await self._store(tx, {"claimed_owner": open_id})
        return True

    async def _agree_on_code(self, tx: Transaction) -> None:
        await self.load()
        if not (self.owner or self.code):
            code = "-".join("".join(secrets.choice(CODE_LETTERS) for _ in range(4)) for _ in range(2))
            await self._store(tx, {"owner_code": code})

    async def _ask(self) -> bool:
        try:
            bot = await self._feishu.bot_info()
            learned = {"bot_open_id": bot.open_id, "bot_name": bot.name}
            if not self._configured_owner and (owner := await self._app_owner()):
                learned["app_owner"] = owner
        except BadCredentials:
            raise
        except FeishuError as error:
            if self.problem != str(error):
                log.warning("Cannot ask Feishu who the bot is: %s", error)
            self.problem = str(error)
            return False
        if changed := {name: value for name, value in learned.items() if self._facts.get(name) != value}:
            await self._database.write_with_retry(lambda tx: self._store(tx, changed))
        self.problem = None
        return True

    async def _app_owner(self) -> str | None:
        try:
            return (await self._feishu.app_info()).owner_open_id
        except FeishuError as error:
            if error.retryable or isinstance(error, BadCredentials):
                raise
            log.info("Feishu does not say who owns the app: %s", error)
            return None

    async def _store(self, tx: Transaction, learned: dict[str, str]) -> None:
        for name, value in learned.items():
            await facts.set(tx, self._key(name), value)
        tx.after_commit(lambda: self._facts.update(learned))
        tx.signal_others(IDENTITY)

    def _key(self, name: str) -> str:
        # Open ids differ from app to app.
        return f"{self._feishu.app_id}:{name}"
