"""The person who is asked to authorise the app, as a test plays them."""

from collections.abc import Iterable

from sandbox.errors import ClientRefusal
from sandbox.state.members import Member
from sandbox.state.tenant import Tenant
from sandbox.state.tokens import DeviceRequest, Grants


class Authorisation:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self.grants: Grants = tenant.grants

    @property
    def requests(self) -> list[DeviceRequest]:
        """Every device flow that the app began, oldest first."""
        return list(self.grants.requests.values())

    @property
    def pending(self) -> list[DeviceRequest]:
        now = self._tenant.clock.now()
        return [begun for begun in self.requests if begun.state == "pending" and now < begun.expires_at]

    def approve(
        self, url: str | None = None, *, by: Member | None = None, without: Iterable[str] = ()
    ) -> None:
        """Open the link (by default the newest that is pending) and agree, by default as the owner."""
        begun, user = self._open(url), by or self._owner()
        scopes = begun.scopes - set(without)
        if self._tenant.quirks.consent_accumulates:
            scopes |= self.grants.granted_by(user)
        begun.state, begun.consent = "approved", self.grants.consent(user, scopes)
        self._tenant.changed()

    def deny(self, url: str | None = None) -> None:
        self._open(url).state = "denied"
        self._tenant.changed()

    def slow_down(self, times: int = 1) -> None:
        self.grants.slow_downs += times

    def expire_codes(self) -> None:
        for begun in self.requests:
            begun.expires_at = self._tenant.clock.now()

    def expire_tokens(self) -> None:
        """Access tokens end before their time. Refresh tokens stay good."""
        for token in self.grants.access_tokens.values():
            token.expires_at = self._tenant.clock.now()

    def revoke(self, by: Member | None = None) -> None:
        """The person withdraws their consent, which ends every token of theirs."""
        user = by or self._owner()
        for consent in self.grants.consents:
            consent.revoked |= consent.user is user

    def token_for(self, user: Member, *scopes: str) -> str:
        """An access token without the flow, for calling the API directly."""
        return self.grants.issue_access(self.grants.consent(user, frozenset(scopes)))[0]

    def _open(self, url: str | None) -> DeviceRequest:
        for begun in reversed(self.pending):
            if url in (None, begun.url):
                return begun
        raise ClientRefusal(
            "no authorisation is pending" if url is None else "this link is used or has expired"
        )

    def _owner(self) -> Member:
        owner = self._tenant.directory.find(self._tenant.owner_id)
        if owner is None:
            raise ClientRefusal("the app's owner is not in the tenant")
        return owner
