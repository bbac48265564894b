"""The grants that this process serves, found by token or identity and kept in step with the store.

Each read takes the grants that have changed and those that are being looked up from one snapshot.
So no change can fall between finding a grant and following it.
"""

import asyncio
import ipaddress
import logging
import time
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from gateway.audit.write.changes import Changes
from gateway.core.errors import Reason
from gateway.core.periodic import every
from gateway.core.values import Network
from gateway.credentials.credentials import Credentials
from gateway.grants import lifetime
from gateway.grants.cached_grant import (
    NO_TOKEN,
    CachedGrant,
    Unauthenticated,
    unauthenticated,
    unconfirmed,
)
from gateway.grants.index import GrantIndex
from gateway.grants.policy_directory import PolicyDirectory
from gateway.grants.principal import ClientCredentials, Principal
from gateway.grants.records import canonical_identity, is_token, token_hash
from gateway.storage.database import Connection, Database
from gateway.storage.poller import Poller
from gateway.storage.repositories import grants
from gateway.storage.repositories.grants import WORKLOAD, GrantRow

_KEEP_UNUSED = 900.0
_KEEP_ENDED = 10.0
_MOST_UNCLAIMED = 50_000
_UNKNOWN = "the token or certificate belongs to no grant that may be used from this address"
_REPLACED = Reason.GRANT_REVOKED, "this sandbox's token has been replaced; use the new one"
_FORGOTTEN = Reason.STORE_UNAVAILABLE, "the gateway has to find the grant again; connect again"

_log = logging.getLogger(__name__)

type _Key = tuple[Literal["token_hash", "identity"], str]


class _Snapshot(NamedTuple):
    version: int
    changed: list[GrantRow]
    found: list[GrantRow]
    named: dict[str, GrantRow | None]


class GrantRegistry:
    """`on_change` is told of a principal whose open streams have to be judged again."""

    def __init__(
        self,
        database: Database,
        policy_directory: PolicyDirectory,
        make_credentials: Callable[[], Credentials],
        on_change: Callable[[Principal], None],
        changes: Changes,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.clock = clock
        self.on_ended: Callable[[str], None] = lambda grant: None
        """Told of each grant in use here that has ended, whichever process ended it."""
        self.unauthenticated: Principal = Unauthenticated(make_credentials())
        self._database = database
        self._policy_directory = policy_directory
        self._make_credentials = make_credentials
        self._on_change = on_change
        self._index = GrantIndex()
        self._usage = lifetime.Usage(database, changes, self.refresh)
        self._poller = Poller[_Key]("grants", self._update, clock, timeout=2.0)
        self._version: int | None = None
        self._directory_version = policy_directory.version

    @property
    def readable(self) -> bool:
        return self._poller.readable

    async def identify(self, client: ClientCredentials) -> Principal:
        if client.vercel_target is not None:
            raise unauthenticated("this gateway takes no tokens of Vercel: give it --vercel-issuer")
        names = [canonical_identity(name) for name in client.names if name.isprintable()]
        names = [name for name in names if not name.startswith(WORKLOAD)]
        hashed = token_hash(client.token) if client.token and is_token(client.token) else None
        if hashed is None and (client.token is not None or not names):
            raise unauthenticated(NO_TOKEN if client.token is None else _UNKNOWN)
        await self._look_up(hashed, names, lambda: self._index.knows(hashed, names, self.clock()))
        cached = self._index.whose(hashed, names, self.clock())
        if cached is None or not _is_within(client.address, cached.record.source):
            raise unauthenticated(_UNKNOWN)
        cached.touch()
        return cached

    async def by_hash(self, hashed: str, address: str) -> CachedGrant | None:
        """The grant of a token's hash, which itself proves nothing. Raises Denial."""
        await self._look_up(hashed, [], lambda: hashed in self._index.by_hash)
        cached = self._index.by_hash.get(hashed)
        if cached is None or not _is_within(address, cached.record.source):
            return None
        cached.touch()
        return cached

    async def named(self, identity: str, *, afresh: bool = False) -> CachedGrant | None:
        """The newest grant of an identity that the caller has verified. Raises Denial."""
        await self._look_up(
            None, [identity], lambda: identity in self._index.by_name and not afresh
        )
        if cached := self._index.by_name.get(identity):
            cached.touch()
        return cached

    def block(self, cached: CachedGrant, reason: Reason, detail: str) -> None:
        """Stops its requests in this process, until `cached.blocked` is cleared."""
        cached.blocked = reason, detail
        self._notify(cached)

    async def refresh(self) -> None:
        """Takes in every change that is stored by now. A failure shows in `readable`."""
        await self._poller.refresh()

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._poller.run(self._on_readable_changed))
            tasks.create_task(every(0.1, self._follow_policies))
            tasks.create_task(every(lifetime.INTERVAL, self.write_and_sweep))
            tasks.create_task(every(0.6, self.end_expired_streams))
            tasks.create_task(every(10.0, self.tidy))  # Seldom, since it walks every grant.

    def close(self) -> None:
        """Gives up every credential, once no stream is left."""
        for cached in list(self._index.by_id.values()):
            self._drop(cached, _FORGOTTEN)

    async def write_and_sweep(self) -> None:
        try:
            await self._usage.write_and_sweep(self.clock())
        except Exception:  # A bug here must not stop revocations from being seen.
            _log.exception("grants_not_swept")

    def end_expired_streams(self) -> None:
        now = self.clock()
        for cached in self._usage.busy():
            if now >= cached.record.expires:
                self._notify(cached)

    def tidy(self) -> None:
        """Forgets the grants that nobody uses."""
        now = self.clock()
        for cached in list(self._index.by_id.values()):
            if cached.requests or cached.connections:
                cached.last_access = now
            elif now - cached.last_access > (
                _KEEP_ENDED if cached.record.has_ended else _KEEP_UNUSED
            ):
                self._drop(cached, _FORGOTTEN)

    async def rebind(self) -> None:
        """After a reload, for those with open requests or minted secrets. Others bind when used."""
        minting = [cached for cached in self._index.by_id.values() if cached.credentials.mints]
        for cached in dict.fromkeys([*self._usage.busy(), *minting]):
            cached.bind()
            self._notify(cached)
            await asyncio.sleep(0)

    async def _follow_policies(self) -> None:
        if self._directory_version != self._policy_directory.version:
            self._directory_version = self._policy_directory.version
            await self.rebind()

    def _on_readable_changed(self) -> None:
        if not self.readable:
            for cached in self._usage.busy():
                self._notify(cached)

    async def _look_up(
        self, hashed: str | None, names: list[str], is_cached: Callable[[], bool]
    ) -> None:
        """Raises Denial unless the index then has what the store has for them."""
        keys: list[_Key] = [("identity", name) for name in names]
        if hashed is not None:
            keys.append(("token_hash", hashed))
        if not (
            await self._poller.catch_up() and (is_cached() or await self._poller.refresh(keys))
        ):
            raise unconfirmed()

    async def _update(self, keys: Collection[_Key]) -> None:
        def read(db: Connection) -> _Snapshot:
            version, since = grants.version(db), self._version
            return _Snapshot(
                version,
                grants.changed_since(db, since) if since is not None and version > since else [],
                grants.by_token_hashes(db, [key for kind, key in keys if kind == "token_hash"]),
                {key: grants.newest(db, key) for kind, key in keys if kind == "identity"},
            )

        self._apply(await self._database.read(read))

    def _apply(self, snapshot: _Snapshot) -> None:
        if self._version is not None and snapshot.version < self._version:
            self.close()  # The database has been put back to an earlier state.
            self._index.unclaimed.clear()
        for row in snapshot.changed:
            self._index.unclaimed.discard(row.identity)
            if cached := self._index.by_id.get(row.id):
                self._follow(cached, row)
            if (named := self._index.by_name.get(row.identity)) and named is not cached:
                del self._index.by_name[row.identity]
        for row in snapshot.found:
            self._cache(row)
        if len(self._index.unclaimed) > _MOST_UNCLAIMED:
            self._index.unclaimed.clear()
        for name, newest in snapshot.named.items():
            if newest is None:
                self._index.unclaimed.add(name)
            else:
                self._index.by_name[name] = self._cache(newest)
        self._version = snapshot.version

    def _cache(self, row: GrantRow) -> CachedGrant:
        if (cached := self._index.by_id.get(row.id)) is None:
            cached = CachedGrant(
                row.record(),
                row.token_hash,
                self._make_credentials(),
                self._policy_directory,
                self._poller,
                self._usage.note,
            )
            self._index.add(cached)
        return cached

    def _follow(self, cached: CachedGrant, row: GrantRow) -> None:
        if row.token_hash != cached.token_hash:
            self._drop(cached, _REPLACED)  # So connections that the old token opened end too.
            return
        cached.update(row.record())
        if cached.requests:
            cached.bind()
        self._notify(cached)
        if cached.record.has_ended:
            cached.credentials.close()
            self.on_ended(cached.record.id)

    def _drop(self, cached: CachedGrant, why: tuple[Reason, str]) -> None:
        cached.dropped = why
        self._index.remove(cached)
        self._notify(cached)
        if not cached.record.has_ended:
            cached.credentials.close()

    def _notify(self, cached: CachedGrant) -> None:
        try:
            self._on_change(cached)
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
