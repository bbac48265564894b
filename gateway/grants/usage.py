"""Which grants this process is using, and what the store has been told of that."""

import logging
from collections.abc import Awaitable, Callable

from gateway.audit.write.changes import Changes
from gateway.core.logs import event
from gateway.grants import lifetime
from gateway.grants.cached_grant import CachedGrant
from gateway.storage.database import Database
from gateway.storage.errors import StoreError

INTERVAL = 0.5
"""Between two calls of `write_and_sweep`."""
_WRITE_USE_EVERY = 60.0


class Usage:
    """Its work grows with the grants in use, and not with all that are held."""

    def __init__(
        self, database: Database, changes: Changes, refresh: Callable[[], Awaitable[None]]
    ) -> None:
        self._database = database
        self._changes = changes
        self._refresh = refresh
        self._active: set[CachedGrant] = (
            set()
        )  # With open requests, or a use that is not stored yet.
        self._good_rounds = 0

    def note(self, held: CachedGrant) -> None:
        self._active.add(held)

    def busy(self) -> list[CachedGrant]:
        return [held for held in self._active if held.requests and not held.dropped]

    async def write_and_sweep(self, now: float) -> None:
        """Stores which grants were used, then what time has done to the others."""
        uses = self._due(now)
        try:
            await lifetime.note_use(self._database, {h.record.id: at for h, at in uses.items()})
            for held, at in uses.items():
                held.written = at
            # After an outage the other workers first need a turn to write what they have seen.
            idle_too = self._good_rounds * INTERVAL >= lifetime.GRACE
            for _ in range(10):
                if not await lifetime.sweep(self._database, self._changes, now, idle_too=idle_too):
                    break
                await self._refresh()
        except StoreError as error:
            if self._good_rounds:
                event(logging.WARNING, "grants_not_swept", cause=str(error))
            self._good_rounds = 0
        else:
            self._good_rounds += 1

    def _due(self, now: float) -> dict[CachedGrant, float]:
        self._active = {
            held
            for held in self._active
            if not held.dropped and (held.requests or held.used > held.written)
        }
        uses = {}
        for held in self._active:
            if held.requests and held.record.state == "active":
                held.used = now
            if held.used > held.written:
                idle = held.record.idle
                if now - held.written >= min(_WRITE_USE_EVERY, idle / 4 if idle else now):
                    uses[held] = held.used
        return uses
