"""What any node may do to hosted sessions, through the database. `Host` is what runs them."""

from datetime import timedelta

from sessions.hosted.approvals import Approvals
from sessions.hosted.passwords import SessionPasswords
from sessions.hosted.questions import Questions
from sessions.hosted.steering import FollowUps
from sessions.hosted.tasks import Tasks
from sessions.hosted.turns import Turns
from sessions.hub import Sessions
from storage.db.database import Database


class HostedSessions:
    def __init__(self, database: Database, sessions: Sessions, *, quiet: timedelta) -> None:
        self.secrets = SessionPasswords()
        self.approvals = Approvals(database, sessions.leases, sessions.announce)
        self.questions = Questions(database, sessions.vault, sessions.announce)
        self.turns = Turns(database, sessions, self.approvals, self.questions, quiet=quiet)
        self.follow_ups = FollowUps(database, sessions, quiet=quiet)
        self.tasks = Tasks(database, sessions, self.turns)
        sessions.subscribe(self.turns.placement.on_update)
