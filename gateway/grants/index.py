"""The grants in this process's memory, and which of them a client's credentials name. No I/O."""

from collections.abc import Iterable, Sequence

from gateway.grants.cached_grant import CachedGrant, unauthenticated


class GrantIndex:
    def __init__(self) -> None:
        self.by_id: dict[str, CachedGrant] = {}
        self.by_hash: dict[str, CachedGrant] = {}
        self.by_name: dict[str, CachedGrant] = {}
        self.unclaimed: set[str] = set()
        """Names that are known to be no grant's identity."""

    def add(self, cached: CachedGrant) -> None:
        self.by_id[cached.record.id] = self.by_hash[cached.token_hash] = cached

    def remove(self, cached: CachedGrant) -> None:
        del self.by_id[cached.record.id], self.by_hash[cached.token_hash]
        if (name := cached.record.identity) and self.by_name.get(name) is cached:
            del self.by_name[name]

    def knows(self, hashed: str | None, names: Sequence[str], now: float) -> bool:
        """Whether `whose` can answer without reading the store."""
        if not all(name in self.by_name or name in self.unclaimed for name in names):
            return False
        if hashed is not None:
            return hashed in self.by_hash
        return bool(self._live(names, now))  # Or else another process may just have made its grant.

    def whose(self, hashed: str | None, names: Sequence[str], now: float) -> CachedGrant | None:
        """Raises Denial for credentials of more than one grant."""
        live = self._live(names, now)
        if hashed is None:
            if len(live) > 1:
                raise unauthenticated("the client certificate names more than one grant")
            ended = (self.by_name[name] for name in names if name in self.by_name)
            return live.pop() if live else next(ended, None)
        cached = self.by_hash.get(hashed)
        if cached and names and (live - {cached} or cached.record.identity not in (None, *names)):
            raise unauthenticated("the token and the client certificate are of different grants")
        return cached

    def _live(self, names: Iterable[str], now: float) -> set[CachedGrant]:
        named = (self.by_name[name] for name in names if name in self.by_name)
        return {cached for cached in named if not cached.record.at(now).has_ended}
