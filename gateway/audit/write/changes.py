"""Commits a change and its event in one transaction, through a transactional outbox.

The transaction chains the event, signs it, and inserts it in the table `outbox`. So a revocation
never waits for the audit log, which may be locked, or in another database. `outbox.py` then copies
the event to the log.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gateway.audit.write import encoding
from gateway.audit.write.chain import Chain
from gateway.core.ids import new_id
from gateway.storage.database import Connection, Database
from gateway.storage.repositories import outbox


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    actor: str
    grant: str | None = None
    tenant: str | None = None
    fields: Mapping[str, object] = field(default_factory=dict)


@dataclass(slots=True)
class _Head:
    chain: Chain
    created: float = 0.0
    committed: bool = False


class Changes:
    """One process's changes. They have a chain of their own, apart from that of its requests."""

    def __init__(self, database: Database, key: Callable[[], Ed25519PrivateKey]) -> None:
        """`key` is called at the first change, so that a command that only reads needs none."""
        self.committed = asyncio.Event()
        """Set by each commit that has events."""
        self._database = database
        self._key = cache(key)
        self._lock = f"outbox {new_id()}"
        self._head: _Head | None = None

    @property
    def writer(self) -> str | None:
        return self._head.chain.writer if self._head else None

    async def commit[T](self, work: Callable[[Connection, list[Event]], T]) -> T:
        """Runs `work` and stores the events that it lists, both or neither. Raises StoreError.

        It goes on to its end even if the caller is cancelled.
        """

        def both(db: Connection) -> tuple[T, _Head | None]:
            events: list[Event] = []
            result = work(db, events)
            return result, self._store(db, events) if events else None

        async def run() -> T:
            result, head = await self._database.transaction(both)
            if head is not None:
                head.committed = True
                self.committed.set()
            return result

        return await asyncio.shield(run())

    async def close(self) -> None:
        """End the chain with a final checkpoint. Raises StoreError."""
        if self._head is not None and self._head.committed:
            await self._database.transaction(lambda db: self._store(db, (), final=True))

    def _store(self, db: Connection, events: Sequence[Event], *, final: bool = False) -> _Head:
        db.lock(self._lock)
        db.use_spare_space()
        last = self._head
        # The last transaction has ended by now. Unless it is known to have committed, going on
        # from its head could leave a gap, and going on from the one before could fork the chain.
        if last is None or not _is_stored(db, last):
            last = _Head(Chain(new_id()))
        now = time.time()
        head = _Head(last.chain.copy(), max(now, last.created))
        chain = head.chain
        for each in events:
            about = {"tenant": each.tenant, "grant": each.grant, **each.fields}
            chained = chain.add(encoding.change(each.name, now, each.actor, about))
            outbox.add(db, chain.writer, chain.seq, head.created, chained)
        chained = chain.add_signed(encoding.event("checkpoint", now, {"final": final}), self._key())
        outbox.add(db, chain.writer, chain.seq, head.created, chained)
        self._head = None if final else head
        return head


def _is_stored(db: Connection, head: _Head) -> bool:
    chain = head.chain
    return head.committed or outbox.has(db, chain.writer, chain.seq, chain.hash)
