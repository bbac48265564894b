"""The right to send a request that `once` covers, from taking it to storing how it ended.

The lock is stored before the request is sent. So a repeat on any process gets the stored response
or a denial, even after a crash, and never reaches the upstream.
"""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from gateway.core.memory_budget import MemoryBudget
from gateway.core.units import format_size
from gateway.core.values import Denial, End, Reason, ResponseHead, ResponsePart
from gateway.grants.idempotency.stored_response import pack
from gateway.storage.database import Connection, Database
from gateway.storage.encryption import Encryptor
from gateway.storage.errors import StoreError
from gateway.storage.repositories import idempotency
from gateway.storage.space import Space

LEASE = 10.0

# With these an upstream says that it did not act, and that the same request may yet succeed.
_NOT_ACTED_ON = frozenset({401, 403, 407, 408, 421, 425, 429})


@dataclass(frozen=True, slots=True)
class LockContext:
    """What the locks of one process share."""

    database: Database
    encryptor: Encryptor
    clock: Callable[[], float]
    largest: int
    memory: MemoryBudget
    space: Space
    locks: dict[str, "IdempotencyLock"] = field(default_factory=dict)
    """By key, from before the row is taken until its ending is stored."""


class IdempotencyLock:
    def __init__(
        self, context: LockContext, key: str, tenant: str, request_id: str, seconds: float
    ) -> None:
        self.key = key
        self._tenant = tenant
        self._context = context
        self._owner = (key, request_id)
        self._seconds = seconds
        self._head: ResponseHead | None = None
        self._body = bytearray()
        self._end: End | None = None
        self._why: str | None = None
        self._sent: bool | None = None
        """None until it is closed."""
        self._writing: asyncio.Task[object] | None = None
        self._ending: asyncio.Task[None] | None = None
        context.locks[key] = self

    async def take(self, fingerprint: str) -> bool:
        """Whether no other request had it first. Raises Denial."""

        def work(db: Connection) -> bool:
            if idempotency.current(db, self.key, self._context.clock()) is not None:
                return False
            idempotency.claim(db, self._owner, fingerprint, self._lease())
            return True

        try:
            taken = await self._write(work)
        except BaseException:
            self.close(sent=False)
            raise
        if not taken:
            del self._context.locks[self.key]
        return taken

    async def sending(self) -> None:
        """Raises Denial if the request must not be sent after all."""
        if not await self._write(
            lambda db: idempotency.mark_sending(db, self._owner, self._lease())
        ):
            detail = "a repeat took this request's place while it waited; try again shortly"
            raise Denial(Reason.REPEAT_IN_PROGRESS, detail, retry_after=1)

    def keep(self, part: ResponsePart) -> None:
        if self._why is not None or self._sent is not None:
            return
        if isinstance(part, End):
            self._end = part
        elif isinstance(part, ResponseHead):
            if part.status == 101:
                self._drop("it became a WebSocket, which cannot be given again")
            elif not part.is_interim:
                self._head = part
        elif len(self._body) + len(part) > (largest := self._context.largest):
            self._drop(f"its response was larger than the {format_size(largest)} that are kept")
        elif self._context.memory.take(len(part)):
            self._body += part
        else:
            self._drop("the gateway had no memory left to keep its response")

    async def complete(self) -> None:
        """Store the response. If the database fails, that is tried again until it works."""
        self.close(sent=True)
        await self.settle()

    def close(self, sent: bool) -> None:
        if self._sent is None:
            self._sent = sent
            self._ending = asyncio.create_task(self._store_ending())

    async def settle(self) -> None:
        """If it is closed, wait for one attempt to store how it ended."""
        if self._ending is not None and self._context.locks.get(self.key) is self:
            if self._ending.done():
                self._ending = asyncio.create_task(self._store_ending())
            await asyncio.shield(self._ending)

    def renew(self, db: Connection) -> None:
        idempotency.renew(db, self._owner, self._lease())

    def _lease(self) -> tuple[float, float]:
        until = self._context.clock() + LEASE
        return until, until + self._seconds

    def _drop(self, why: str) -> None:
        self._why = why
        self._free()

    def _free(self) -> None:
        self._context.memory.left += len(self._body)
        self._body = bytearray()

    async def _write[T](self, work: Callable[[Connection], T]) -> T:
        """It goes on if its caller is cancelled, and the ending is stored only after it."""
        self._writing = writing = asyncio.create_task(self._locked(work))
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.shield(writing)
        except StoreError:
            raise unavailable() from None

    async def _locked[T](self, work: Callable[[Connection], T]) -> T:
        def locked(db: Connection) -> T:
            db.lock(f"repeat {self.key}")
            return work(db)

        return await self._context.database.transaction(locked)

    async def _store_ending(self) -> None:
        if self._writing is not None:
            await asyncio.wait([self._writing])
        with suppress(StoreError), ExitStack() as stack:
            try:
                if self._body:
                    stack.enter_context(self._context.space.holding(self._tenant, len(self._body)))
            except Denial:
                self._drop("the gateway's database had no room to keep its response")
            await self._locked(self._end_row)
            self._free()
            del self._context.locks[self.key]

    def _end_row(self, db: Connection) -> None:
        head, expires = self._head, self._context.clock() + self._seconds
        if not self._sent or (head is not None and head.status in _NOT_ACTED_ON):
            idempotency.release(db, self._owner)
        elif self._why is None and head is not None and self._end is not None:
            packed = pack(head, self._body, self._end)
            encrypted = self._context.encryptor.seal(packed, self.key.encode())
            idempotency.finish(db, self._owner, expires, encrypted)
        else:
            why = self._why or "no whole response came back"
            if head is not None:
                why += f" (the status was {head.status})"
            idempotency.finish(db, self._owner, expires, why)


def unavailable() -> Denial:
    detail = "the gateway cannot tell whether this request is a repeat; try again shortly"
    return Denial(Reason.STORE_UNAVAILABLE, detail)
