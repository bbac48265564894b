"""From a platform's token to a grant, and the watch over it for as long as it is connected."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.audit.write.changes import Changes
from gateway.core.values import Denial, Reason
from gateway.credentials.kill_switch import frozen
from gateway.grants.cached_grant import CachedGrant, unconfirmed
from gateway.grants.principal import ClientCredentials, Principal
from gateway.grants.records import TOKEN_PREFIX, GrantError, TenantFrozen
from gateway.grants.registry import Registry
from gateway.grants.workloads.bindings import GrantSpec, WorkloadBindings
from gateway.grants.workloads.enrolment import LIFETIME, enrol, identity_of, is_settled
from gateway.grants.workloads.subjects import Subject, Vouching
from gateway.grants.workloads.token_cache import TRUSTED_FOR, UNVERIFIABLE
from gateway.grants.workloads.watching import BindingsFile
from gateway.storage.errors import StoreError

_INTERVAL = 0.5
_OUTAGE_GRACE = 120.0
"""For how long after its last good verdict a subject's open connections outlast an outage."""

_log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Attendee:
    subject: Subject
    token: bytes = field(repr=False)
    """The one that lasts longest, to ask about again. Empty once it has expired."""
    address: str
    verified: float
    held: CachedGrant | None = None
    bindings: WorkloadBindings | None = None
    settled: float = 0.0
    """When its grant was last compared with `roster`."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    check: asyncio.Task[None] | None = None


class WorkloadSessions:
    """Identifies workloads, and leaves every other proof to the registry."""

    def __init__(
        self,
        file: BindingsFile,
        verdicts: Vouching,
        registry: Registry,
        changes: Changes,
    ) -> None:
        self._file = file
        self._verdicts = verdicts
        self._registry = registry
        self._changes = changes
        self._clock = registry.clock
        self._present: dict[str, _Attendee] = {}

    async def identify(self, proof: ClientCredentials) -> Principal:
        token = proof.token
        if not token or token.startswith(TOKEN_PREFIX.encode()) or proof.vercel_target is not None:
            return await self._registry.identify(proof)
        subject, verified = await self._verdicts.subject(token, proof.address)
        return await self.attend(subject, token, proof.address, verified)

    async def attend(
        self, subject: Subject, token: bytes, address: str, verified: float
    ) -> CachedGrant:
        """The grant of a subject whose token has been verified. Raises Denial."""
        identity = identity_of(subject)
        if (one := self._present.get(identity)) is None:
            one = self._present[identity] = _Attendee(subject, token, address, verified)
        elif subject.expires >= one.subject.expires or (one.held and one.held.doubt):
            one.subject, one.token = subject, token
        one.verified = max(one.verified, verified)
        held = await self._grant_of(one)
        held.doubt = None
        return held

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_INTERVAL)
                for one in self._due():
                    one.check = tasks.create_task(self._check(one))

    def _due(self) -> list[_Attendee]:
        now, due = self._clock(), []
        for identity, one in list(self._present.items()):
            held, is_stale = one.held, not 0 <= now - one.verified < TRUSTED_FOR
            if one.turn.locked() or (one.check and not one.check.done()):
                continue
            if held is None or not (held.connections or held.requests):
                if is_stale:
                    del self._present[identity]
            elif (is_stale and one.token) or one.bindings is not self._file.bindings:
                due.append(one)
            if held is not None and now >= one.subject.expires:
                # Nothing can vouch for these connections now. New ones bring the next token.
                one.token = b""
                held.wind_down()
        return due

    async def _check(self, one: _Attendee) -> None:
        """A tunnel shows its token only once, so its subject is looked at again from here."""
        try:
            with suppress(Denial):  # First, since it needs no answer from the platform.
                await self._grant_of(one)
            if one.token:
                one.verified = (await self._verdicts.subject(one.token, one.address))[1]
        except Denial as denial:
            if denial.reason is not Reason.UNAUTHENTICATED:
                if self._clock() - one.verified >= _OUTAGE_GRACE:
                    self._stop(one, Reason.IDENTITY_UNAVAILABLE, UNVERIFIABLE)
            elif self._clock() < one.subject.expires:
                self._stop(one, Reason.GRANT_REVOKED, denial.detail)
                one.token = b""
        except Exception:
            _log.exception("workload_not_checked")
            self._stop(one, Reason.INTERNAL_ERROR, "the gateway failed to check this sandbox")

    async def _grant_of(self, one: _Attendee) -> CachedGrant:
        """Raises Denial, which then holds for the subject's open connections too."""
        async with one.turn:
            bindings, now, held = self._file.bindings, self._clock(), one.held
            # Not at every request, or two replicas with different files would take turns at once.
            is_recent = one.bindings is bindings and 0 <= now - one.settled < TRUSTED_FOR
            if held and is_recent and not (held.dropped or held.record.state == "expired"):
                held.asked = now
                held.bind()
                return held
            one.settled = 0.0
            try:
                terms = bindings.terms_for(one.subject)
                if terms is None:
                    one.bindings = bindings
                    raise Denial(Reason.NO_MATCHING_RULE, _unlisted(one.subject))
                held = await self._enrolled(one, terms)
            except Denial as denial:
                self._stop(one, denial.reason, denial.detail)
                raise
            if one.held is not None and one.held is not held:
                one.held.wind_down()  # So that clients come back, and get the new grant.
            if held.closers is None:
                held.closers = set()
            one.held, one.bindings, one.settled = held, bindings, now
            return held

    async def _enrolled(self, one: _Attendee, terms: GrantSpec) -> CachedGrant:
        identity, expires = identity_of(one.subject), one.verified + LIFETIME
        held = await self._registry.named(identity)
        if held is None or not is_settled(held.record.at(self._clock()), terms, expires):
            try:
                await enrol(self._changes, identity, terms, expires, self._clock())
            except StoreError:
                raise unconfirmed() from None
            except TenantFrozen:
                raise frozen() from None
            except GrantError as error:
                detail = f"this sandbox's entry in the workloads file is at fault: {error.message}"
                raise Denial(Reason.NO_MATCHING_RULE, detail) from None
            held = await self._registry.named(identity, afresh=True)
        if held is None:
            raise unconfirmed()
        return held

    def _stop(self, one: _Attendee, reason: Reason, detail: str) -> None:
        if one.held is not None:
            self._registry.doubt(one.held, reason, detail)
            one.held.wind_down()


def _unlisted(subject: Subject) -> str:
    who = ", ".join(f"{name} {value}" for name, value in subject.attributes.items())
    return f"no entry of the gateway's workloads file matches {who}"
