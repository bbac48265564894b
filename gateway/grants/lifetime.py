"""Stores which grants were used, and what time does to the others: expiry, idling and deletion.

Every worker does this. The one whose statement changes a row records the event.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import batched

from gateway.audit.write.changes import Changes, Event
from gateway.core.logs import event
from gateway.grants.cached_grant import CachedGrant
from gateway.storage.database import Connection, Database
from gateway.storage.errors import StoreError
from gateway.storage.repositories import grants

INTERVAL = 0.5
"""Between two calls of `write_and_sweep`."""
KEPT_FOR = 7 * 86400

_GRACE = 1.0
"""How long another worker may take to write that a grant was used."""
_WRITE_USE_EVERY = 60.0
_BATCH = 200


class Usage:
    """Its work grows with the grants in use, and not with all that are cached."""

    def __init__(
        self, database: Database, changes: Changes, refresh: Callable[[], Awaitable[object]]
    ) -> None:
        self._database = database
        self._changes = changes
        self._refresh = refresh
        # With open requests, or a use that is not stored yet.
        self._active: set[CachedGrant] = set()
        self._good_rounds = 0

    def note(self, cached: CachedGrant) -> None:
        self._active.add(cached)

    def busy(self) -> list[CachedGrant]:
        return [cached for cached in self._active if cached.requests and not cached.dropped]

    async def write_and_sweep(self, now: float) -> None:
        """Stores which grants were used, then what time has done to the others."""
        uses = self._due(now)
        try:
            for batch in batched(((cached.record.id, at) for cached, at in uses.items()), _BATCH):
                await self._database.transaction(partial(grants.note_use, uses=batch))
            for cached, at in uses.items():
                cached.written = at
            # After an outage the other workers first need a turn to write what they have seen.
            idle_by = now - _GRACE if self._good_rounds * INTERVAL >= _GRACE else 0.0
            for _ in range(10):
                if not await self._sweep(now, idle_by):
                    break
                await self._refresh()
        except StoreError as error:
            if self._good_rounds:
                event(logging.WARNING, "grants_not_swept", cause=str(error))
            self._good_rounds = 0
        else:
            self._good_rounds += 1

    async def _sweep(self, now: float, idle_by: float) -> bool:
        """Does one batch of what is due, and tells whether there was any."""
        times = now, idle_by, now - KEPT_FOR

        def work(db: Connection, events: list[Event]) -> None:
            for state, id, tenant in grants.sweep(db, *times):
                actor = "clock" if state == "expired" else "idle"
                events.append(Event(f"grant_{state}", actor, id, tenant))

        if due := await self._database.read(lambda db: grants.needs_sweep(db, *times)):
            await self._changes.commit(work)
        return due

    def _due(self, now: float) -> dict[CachedGrant, float]:
        self._active = {
            cached
            for cached in self._active
            if not cached.dropped and (cached.requests or cached.used > cached.written)
        }
        uses = {}
        for cached in self._active:
            if cached.requests and cached.record.state == "active":
                cached.used = now
            if cached.used > cached.written:
                idle = cached.record.idle
                if now - cached.written >= min(_WRITE_USE_EVERY, idle / 4 if idle else now):
                    uses[cached] = cached.used
        return uses
