"""The grants that this process serves, found by their proofs and kept in step with the store."""

import asyncio
import ipaddress
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from gateway.audit.write.changes import Changes
from gateway.core.logs import event
from gateway.core.values import Network, Reason
from gateway.credentials.credentials import Credentials
from gateway.grants import usage
from gateway.grants.cached_grant import (
    NO_PROOF,
    CachedGrant,
    Stranger,
    unauthenticated,
    unconfirmed,
)
from gateway.grants.index import GrantIndex
from gateway.grants.policy_directory import PolicyDirectory
from gateway.grants.principal import ClientCredentials, Principal
from gateway.grants.reading import ID, IDENTITY, TOKEN_HASH, Questions, Reading, look
from gateway.grants.records import WORKLOAD, canonical_identity, from_row, token_hash
from gateway.storage.database import Database
from gateway.storage.errors import StoreError

_INTERVAL = 0.2
_TRUSTED_FOR = 1.0
_PATIENCE = 10
"""Intervals for which a request waits for a look at the store."""
_TIDY_EVERY = 50
"""Intervals. It walks every grant."""
_KEEP_UNUSED = 900.0
_KEEP_ENDED = 10.0
_MOST_UNCLAIMED = 50_000
_UNKNOWN = "the token or certificate belongs to no grant that may be used from this address"
_REPLACED = Reason.GRANT_REVOKED, "this sandbox's token has been replaced; use the new one"
_FORGOTTEN = Reason.STORE_UNAVAILABLE, "the gateway has to find the grant again; connect again"

_log = logging.getLogger(__name__)


class Registry:
    """`on_change` is told of an authority whose open streams have to be judged again."""

    def __init__(
        self,
        database: Database,
        policy_directory: PolicyDirectory,
        make_credentials: Callable[[], Credentials],
        on_change: Callable[[Principal], None],
        changes: Changes,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.readable = True
        self.on_ended: Callable[[str], None] = lambda grant: None
        """Told of each grant in use here that has ended, whichever process ended it."""
        self.stranger: Principal = Stranger(make_credentials())
        self._database = database
        self._policy_directory = policy_directory
        self._make_credentials = make_credentials
        self._on_change = on_change
        self._clock = clock
        self._held = GrantIndex()
        self._usage = usage.Usage(database, changes, self.refresh)
        self._waiting: deque[Questions] = deque()
        self._reader: asyncio.Task[None] | None = None
        self._version: int | None = None
        self._read_at = float("-inf")
        self._misses = 0
        self._cause: str | None = None

    def clock(self) -> float:
        return self._clock()

    def note_use(self, held: CachedGrant) -> None:
        self._usage.note(held)

    async def identify(self, proof: ClientCredentials) -> Principal:
        if proof.vercel_target is not None:
            raise unauthenticated("this gateway takes no tokens of Vercel: give it --vercel-issuer")
        names = [canonical_identity(name) for name in proof.names if name.isprintable()]
        names = [name for name in names if not name.startswith(WORKLOAD)]
        hashed = None if proof.token is None else token_hash(proof.token)
        if hashed is None and (proof.token is not None or not names):
            raise unauthenticated(NO_PROOF if proof.token is None else _UNKNOWN)
        await self.catch_up()
        known = self._held.knows(hashed, names, self._clock())
        if not known and not await self._ask(hashed, names):
            raise unconfirmed()
        held = self._held.whose(hashed, names, self._clock())
        if held is None or not _is_within(proof.address, held.record.source):
            raise unauthenticated(_UNKNOWN)
        held.asked = self._clock()
        held.bind()
        return held

    async def by_hash(self, hashed: str, address: str) -> CachedGrant | None:
        """The grant of a token's hash, which is itself no proof. Raises Denial."""
        await self.catch_up()
        if hashed not in self._held.by_hash and not await self._ask(hashed):
            raise unconfirmed()
        held = self._held.by_hash.get(hashed)
        if held is None or not _is_within(address, held.record.source):
            return None
        held.asked = self._clock()
        held.bind()
        return held

    async def named(self, identity: str, *, afresh: bool = False) -> CachedGrant | None:
        """The newest grant of an identity that the caller has verified. Raises Denial."""
        await self.catch_up()
        known = identity in self._held.by_name and not afresh
        if not known and not await self._ask(None, [identity]):
            raise unconfirmed()
        if held := self._held.by_name.get(identity):
            held.asked = self._clock()
            held.bind()
        return held

    def doubt(self, held: CachedGrant, reason: Reason, detail: str) -> None:
        """Stops its requests in this process, until `held.doubt` is cleared."""
        held.doubt = reason, detail
        self._tell(held)

    async def refresh(self) -> None:
        """Takes in every change that is stored by now. A failure shows in `readable`."""
        await self._ask()

    async def catch_up(self) -> None:
        """A process that was suspended or starved reads again first. Raises Denial."""
        is_stale = not 0 <= self._clock() - self._read_at < _TRUSTED_FOR
        if is_stale and self.readable and not await self._ask():
            raise unconfirmed()

    async def run(self) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follow_store())
                tasks.create_task(self._follow_catalogue())
                while True:
                    await asyncio.sleep(usage.INTERVAL)
                    try:
                        await self.write_and_sweep()
                    except Exception:  # A bug here must not stop revocations from being seen.
                        _log.exception("grants_not_swept")
        finally:
            if self._reader is not None:
                self._reader.cancel()

    def close(self) -> None:
        """Gives up every credential, once no stream is left."""
        for held in list(self._held.by_id.values()):
            self._drop(held, _FORGOTTEN)

    async def write_and_sweep(self) -> None:
        await self._usage.write_and_sweep(self._clock())

    def end_expired_streams(self) -> None:
        now = self._clock()
        for held in self._usage.busy():
            if now >= held.record.expires:
                self._tell(held)

    def tidy(self) -> None:
        """Forgets the grants that nobody uses."""
        now = self._clock()
        for held in list(self._held.by_id.values()):
            if held.requests or held.connections:
                held.asked = now
            elif now - held.asked > (_KEEP_ENDED if held.record.has_ended else _KEEP_UNUSED):
                self._drop(held, _FORGOTTEN)

    async def rebind(self) -> None:
        """After a reload, for those with open requests or minted secrets. Others bind when used."""
        minting = [held for held in self._held.by_id.values() if held.credentials.mints]
        for held in dict.fromkeys([*self._usage.busy(), *minting]):
            held.bind()
            self._tell(held)
            await asyncio.sleep(0)

    async def _follow_store(self) -> None:
        while True:
            for turn in range(_TIDY_EVERY):
                # Turns are counted, not seconds: a stall of this process is not the store's fault.
                self._misses += 1
                self._next_look()
                await asyncio.sleep(_INTERVAL)
                if self.readable and self._misses * _INTERVAL >= _TRUSTED_FOR:
                    self.readable = False
                    cause = self._cause or "the database does not answer."
                    event(logging.ERROR, "grants_unavailable", cause=cause)
                    for held in self._usage.busy():
                        self._tell(held)
                if turn % 3 == 0:
                    self.end_expired_streams()
            self.tidy()

    async def _follow_catalogue(self) -> None:
        seen = self._policy_directory.version
        while True:
            await asyncio.sleep(_INTERVAL / 2)
            if seen != self._policy_directory.version:
                seen = self._policy_directory.version
                await self.rebind()

    async def _ask(self, hashed: str | None = None, names: Iterable[str] = ()) -> bool:
        """Whether a look that began after this call has succeeded.

        One look runs at a time, and answers hundreds of proofs together with the poll. So wrong
        tokens cannot queue up in the database, or come between two polls.
        """
        if not self.readable and (hashed or names):
            return False
        questions = self._next_look()
        questions.hashes.update([hashed] if hashed else [])
        questions.names.update(names)
        for _ in range(_PATIENCE):
            try:
                async with asyncio.timeout(_INTERVAL):
                    await questions.answered.wait()
            except TimeoutError:
                continue
            break
        return not questions.failed

    def _next_look(self) -> Questions:
        if not self._waiting or self._waiting[-1].is_full:
            self._waiting.append(Questions())
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read())
        return self._waiting[-1]

    async def _read(self) -> None:
        while self._waiting:
            questions, began = self._waiting.popleft(), self._clock()
            try:
                work = partial(look, since=self._version, questions=questions)
                self._take(await self._database.read(work))
            except StoreError as error:
                self._cause = str(error)
            except Exception:  # Counts as a miss, so that a bug here denies.
                _log.exception("grants_not_read")
            else:
                if not self.readable:
                    event(logging.INFO, "grants_recovered")
                self.readable, questions.failed = True, False
                self._read_at, self._misses, self._cause = began, 0, None
            finally:
                questions.answered.set()

    def _take(self, reading: Reading) -> None:
        if self._version is not None and reading.version < self._version:
            self.close()  # The database has been put back to an earlier state.
            self._held.unclaimed.clear()
        for row in reading.changed:
            self._held.unclaimed.discard(row[IDENTITY])
            if held := self._held.by_id.get(row[ID]):
                self._follow(held, row)
            if (named := self._held.by_name.get(row[IDENTITY])) and named is not held:
                del self._held.by_name[row[IDENTITY]]
        for row in reading.found:
            self._hold(row)
        if len(self._held.unclaimed) > _MOST_UNCLAIMED:
            self._held.unclaimed.clear()
        for name, row in reading.named.items():
            if row is None:
                self._held.unclaimed.add(name)
            else:
                self._held.by_name[name] = self._hold(row)
        self._version = reading.version

    def _hold(self, row: Any) -> CachedGrant:
        if (held := self._held.by_id.get(row[ID])) is None:
            credentials = self._make_credentials()
            held = CachedGrant(
                from_row(row), row[TOKEN_HASH], credentials, self._policy_directory, self
            )
            self._held.add(held)
        return held

    def _follow(self, held: CachedGrant, row: Any) -> None:
        if row[TOKEN_HASH] != held.token_hash:
            self._drop(held, _REPLACED)  # So connections that the old token opened end too.
            return
        held.take(from_row(row))
        if held.requests:
            held.bind()
        self._tell(held)
        if held.record.has_ended:
            held.credentials.close()
            self.on_ended(held.record.id)

    def _drop(self, held: CachedGrant, why: tuple[Reason, str]) -> None:
        held.dropped = why
        self._held.remove(held)
        self._tell(held)
        if not held.record.has_ended:
            held.credentials.close()

    def _tell(self, held: CachedGrant) -> None:
        try:
            self._on_change(held)
        except Exception:  # The other grants must still hear of their changes.
            _log.exception("streams_not_judged_again")


def _is_within(address: str, source: Network | None) -> bool:
    if source is None:
        return True
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    return (ip.ipv4_mapped or ip if ip.version == 6 else ip) in source
