"""The authority of a stored grant: what this process last read of it, bound to its policy."""

import logging
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol

from gateway.core.logs import event
from gateway.core.values import Denial, Grant, Reason
from gateway.credentials.credentials import Credentials
from gateway.grants.policy_directory import PolicyDirectory, UnknownPolicy
from gateway.grants.principal import Principal
from gateway.grants.records import GrantRecord
from gateway.policy.eval.policy import Policy
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import parse

_STOPPED = {
    "suspended": (Reason.GRANT_SUSPENDED, "this sandbox's grant is suspended until it is resumed"),
    "revoked": (
        Reason.GRANT_REVOKED,
        "this sandbox's grant is revoked; trying again will not help",
    ),
    "expired": (Reason.GRANT_EXPIRED, "this sandbox's grant has expired; it needs a new one"),
}
NO_PROOF = "give the grant's token as the proxy password"
_NO_POLICY = "this sandbox's grant has no policy yet, so it allows nothing"
_LOST_POLICY = "this sandbox's policy cannot be used, so it allows nothing; see the gateway's log"


class Knowledge(Protocol):
    """How up to date this process is."""

    readable: bool

    def clock(self) -> float: ...

    def note_use(self, held: "CachedGrant") -> None: ...

    async def catch_up(self) -> None: ...

    async def refresh(self) -> None: ...


@cache
def no_policy() -> Policy:
    return replace(parse(b"version: 1\nallow: []\n", Path("none.yaml")), name="", digest="")


def unconfirmed() -> Denial:
    return Denial(Reason.STORE_UNAVAILABLE, "the gateway cannot read its grants; try again shortly")


def unauthenticated(detail: str) -> Denial:
    return Denial(Reason.UNAUTHENTICATED, detail)


class Stranger(Principal):
    """Stands for whoever has proved no grant, in the records of their requests."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(Grant("", ""), no_policy(), credentials)

    def check(self) -> None:
        raise unauthenticated(NO_PROOF)


class CachedGrant(Principal):
    def __init__(
        self,
        record: GrantRecord,
        token_hash: str,
        credentials: Credentials,
        policy_directory: PolicyDirectory,
        knowledge: Knowledge,
    ) -> None:
        super().__init__(Grant(record.id, ""), no_policy(), credentials)
        self.token_hash = token_hash
        self.asked = knowledge.clock()
        self.used = 0.0
        self.written = record.last_used or 0.0
        """The last use that the store is known to have."""
        self.dropped: tuple[Reason, str] | None = None
        """Set once no change will reach it any more."""
        self.doubt: tuple[Reason, str] | None = None
        """Set while this process cannot tell that a workload is still entitled to it."""
        self._policy_directory = policy_directory
        self._knowledge = knowledge
        self._edition: object = None
        self._catalogue_version = -1
        self._lack: str | None = _NO_POLICY
        self.record = record
        self.take(record)

    @property
    def requests(self) -> int:
        return self._requests

    @requests.setter
    def requests(self, count: int) -> None:
        self._requests = count
        if count:
            self._knowledge.note_use(self)

    def take(self, record: GrantRecord) -> None:
        """Binding waits for the next use, so that a change of many grants costs little at once."""
        old, self.record = self.record, record
        params = self.grant.params
        if (old.policy, old.params, old.tenant) != (record.policy, record.params, record.tenant):
            self._catalogue_version, self._edition, params = -1, None, record.params
        tenant, params = record.tenant or "", params or record.params
        self.grant = Grant(record.id, tenant, params, record.labels, record.traceparent)

    def bind(self) -> None:
        """Brings `policy` up to date."""
        record, policy_directory = self.record, self._policy_directory
        if self._catalogue_version == policy_directory.version or record.has_ended or self.dropped:
            return
        first, self._catalogue_version = self._catalogue_version < 0, policy_directory.version
        if record.policy is None or record.tenant is None:
            return
        edition = policy_directory.edition(record.policy)
        if edition == self._edition and not first:
            return
        self._edition, self._lack = edition, _LOST_POLICY
        try:
            self.use(policy_directory.bind(record.policy, record.params, record.tenant))
        except Exception as error:  # A bug in binding one grant must not stop the others.
            self.use(no_policy())
            expected = isinstance(error, UnknownPolicy | PolicyError)
            problem = str(error) if expected else f"the gateway failed: {type(error).__name__}"
            fields = {"grant": record.id, "policy": record.policy, "problem": problem}
            event(logging.WARNING, "grant_allows_nothing", **fields)
        else:
            self._lack = None
            self.grant = replace(self.grant, params=self.policy.params)

    def check(self) -> None:
        record = self.record
        if record.has_ended:
            raise Denial(*_STOPPED[record.state])
        if self.dropped:
            raise Denial(*self.dropped)
        if self.doubt:
            raise Denial(*self.doubt)
        if not self._knowledge.readable:
            raise unconfirmed()
        if self._knowledge.clock() >= record.expires:
            raise Denial(*_STOPPED["expired"])
        if record.state != "active":
            raise Denial(*_STOPPED[record.state])
        self.bind()
        # Said here and not left to the empty policy, which report mode would let everything past.
        if self._lack:
            raise Denial(Reason.NO_MATCHING_RULE, self._lack)

    async def confirm(self) -> None:
        await self._knowledge.catch_up()
        self.asked = self._knowledge.clock()
        try:
            self.check()
        except Denial:
            if self.record.has_ended or self.dropped or not self._knowledge.readable:
                raise
            # Another process may just have resumed it, extended it or given it a policy.
            await self._knowledge.refresh()
            self.check()
        self.used = self.asked
        self._knowledge.note_use(self)
