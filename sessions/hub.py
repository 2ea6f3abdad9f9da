"""Holds the mailbox, directory, leases, presence and watch, and passes their updates to the listeners."""

from datetime import timedelta

from sessions.attached.presence import Presence
from sessions.attached.watch import Watch
from sessions.directory import SessionDirectory
from sessions.mailbox.leases import Leases
from sessions.mailbox.store import Mailbox
from sessions.updates import Listener, Update
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.vault import Vault


class Sessions:
    def __init__(self, database: Database, vault: Vault, *, quiet: timedelta) -> None:
        self._listeners: list[Listener] = []
        self.vault = vault
        self.mailbox = Mailbox(database, vault, self.announce)
        self.directory = SessionDirectory(database, self.mailbox)
        self.leases = Leases(database, self.mailbox, self.announce)
        self.presence = Presence(database, self.leases, self.announce)
        self.watch = Watch(database, self.leases, self.presence, quiet=quiet)

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def announce(self, tx: Transaction, update: Update) -> None:
        for listener in self._listeners:
            await listener(tx, update)
