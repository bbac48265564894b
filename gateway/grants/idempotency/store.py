"""`once`: a repeat of a request gets the first one's response, and does not reach the upstream.

A lock is stored before the request is sent. So a repeat on any process gets the stored response or
a denial, even after a crash.
"""

import asyncio
import hashlib
import hmac
import json
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from weakref import WeakValueDictionary

from gateway.core.errors import Denial, Reason
from gateway.core.http import fields
from gateway.core.memory_budget import MemoryBudget
from gateway.core.units import format_size
from gateway.core.values import End, Grant, Limits, Request, ResponseHead, ResponsePart
from gateway.grants.idempotency.stored_response import (
    StoredResponse,
    accepted_codings,
    pack,
    unpack,
)
from gateway.storage.database import Connection, Database
from gateway.storage.encryption import DecryptionError, Encryptor
from gateway.storage.errors import StoreError
from gateway.storage.repositories import idempotency
from gateway.storage.repositories.idempotency import IdempotencyRow
from gateway.storage.space import Space

LEASE = 10.0

# With these an upstream says that it did not act, and that the same request may yet succeed.
_NOT_ACTED_ON = frozenset({401, 403, 407, 408, 421, 425, 429})

_POLL = 0.1
_RENEW_EVERY = LEASE / 5
_RENEWALS_TO_SWEEP = 30
_HASHED_IN_PLACE = 256 * 1024


class IdempotencyStore:
    def __init__(
        self,
        database: Database,
        encryptor: Encryptor,
        key: bytes,
        limits: Limits,
        clock: Callable[[], float] = time.time,
        *,
        timeout: float = 5.0,
        space: Space | None = None,
    ) -> None:
        """A repeat waits `timeout` seconds for the response to a request that is on its way."""
        self.database = database
        self.encryptor = encryptor
        self.clock = clock
        self.largest = limits.kept_response
        self.memory = MemoryBudget(limits.held_total)
        self.space = space or Space()
        self.locks: dict[str, IdempotencyLock] = {}
        """By key, from before the row is taken until its ending is stored."""
        self._key = key
        self._timeout = timeout
        # However many repeats come at once, they share one read and one copy of the response.
        self._reads: dict[str, asyncio.Task[IdempotencyRow | Denial | None]] = {}
        self._replays: WeakValueDictionary[object, StoredResponse] = WeakValueDictionary()

    async def claim(
        self,
        grant: Grant,
        policy_name: str,
        request: Request,
        body: bytes,
        seconds: float,
        request_id: str,
    ) -> "IdempotencyLock | StoredResponse":
        """The right to send it, or the first one's response. Raises Denial if there is neither."""
        key, fingerprint = await self._identify(grant, policy_name, request, body)
        deadline = time.monotonic() + self._timeout
        while True:
            row = await self._read(key)
            if row is None and key not in self.locks:
                lock = IdempotencyLock(self, key, grant.tenant, request_id, seconds)
                if await lock.take(fingerprint):
                    return lock
                continue
            if row is not None and (replay := self._answer(key, row, fingerprint, request)):
                return replay
            if time.monotonic() >= deadline:
                detail = "the same request is still on its way; try again for its response"
                details = {"first": row.request_id} if row else None
                raise Denial(Reason.REPEAT_IN_PROGRESS, detail, details=details, retry_after=1)
            await asyncio.sleep(_POLL)

    async def run(self) -> None:
        """Until cancelled, keep this process's locks alive and drop rows whose time is over."""
        renewals = 0
        while True:
            await asyncio.sleep(_RENEW_EVERY)
            await self.renew_locks()
            if renewals % _RENEWALS_TO_SWEEP == 0:
                await self.sweep()
            renewals += 1

    async def renew_locks(self) -> None:
        def renew(db: Connection) -> None:
            for lock in locks:
                lock.renew(db)

        if locks := sorted(self.locks.values(), key=lambda lock: lock.key):
            with suppress(StoreError):
                await self.database.transaction(renew)
            await self.close()

    async def sweep(self) -> None:
        def delete(db: Connection) -> int:
            return idempotency.delete_some_expired(db, now)

        now = self.clock()
        deadline = time.monotonic() + _RENEW_EVERY  # The next renewal must not be late.
        with suppress(StoreError):
            while await self.database.transaction(delete) and time.monotonic() < deadline:
                pass

    async def close(self) -> None:
        """Store the endings that are not stored yet."""
        await asyncio.gather(*(lock.settle() for lock in self.locks.values()))

    async def _identify(
        self, grant: Grant, policy_name: str, request: Request, body: bytes
    ) -> tuple[str, str]:
        """The row's key, and what tells two requests with one Idempotency-Key apart."""
        if len(body) > _HASHED_IN_PLACE:
            digest = await asyncio.to_thread(hashlib.sha256, body)
        else:
            digest = hashlib.sha256(body)
        scope = [grant.tenant, policy_name, sorted(grant.params.items())]
        url = [request.scheme, request.host, request.port, request.target]
        fingerprint = self._hash("request", scope, request.method, url, digest.hexdigest())
        names = [v.hex() for v in fields.values(request.headers, b"idempotency-key") if v]
        return self._hash("key", scope, names) if names else fingerprint, fingerprint

    def _hash(self, *values: object) -> str:
        return hmac.digest(self._key, json.dumps(["once", 1, *values]).encode(), "sha256").hex()

    async def _read(self, key: str) -> IdempotencyRow | None:
        async def read() -> IdempotencyRow | Denial | None:
            try:
                return await self.database.read(
                    lambda db: idempotency.current(db, key, self.clock())
                )
            except StoreError:
                return _unavailable()
            finally:
                del self._reads[key]

        if key not in self._reads:
            self._reads[key] = asyncio.create_task(read())
        if isinstance(row := await asyncio.shield(self._reads[key]), Denial):
            raise Denial(row.reason, row.detail)
        return row

    def _answer(
        self, key: str, row: IdempotencyRow, fingerprint: str, request: Request
    ) -> StoredResponse | None:
        """None while the first request is on its way."""
        if row.fingerprint != fingerprint:
            detail = "this Idempotency-Key was used with another method, URL or body; use a new one"
            raise Denial(Reason.IDEMPOTENCY_KEY_REUSED, detail, details={"first": row.request_id})
        if row.why is not None:
            raise _unknown(row, row.why)
        if row.sealed is None:
            if row.state == "sending" and row.alive_until <= self.clock():
                raise _unknown(row, "the gateway stopped before it had kept the response")
            return None
        accepted = accepted_codings(request)
        if replay := self._replays.get((key, row.request_id, accepted)):
            return replay
        try:
            packed = self.encryptor.decrypt(bytes(row.sealed), key.encode())
            replay = StoredResponse(unpack(packed, accepted, self.largest), row.request_id)
        except DecryptionError:
            raise _unknown(row, "its kept response cannot be decrypted") from None
        except ValueError as error:
            raise _unknown(row, str(error)) from None
        self._replays[key, row.request_id, accepted] = replay
        return replay


class IdempotencyLock:
    def __init__(
        self, store: IdempotencyStore, key: str, tenant: str, request_id: str, seconds: float
    ) -> None:
        self.key = key
        self._tenant = tenant
        self._store = store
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
        store.locks[key] = self

    async def take(self, fingerprint: str) -> bool:
        """Whether no other request had it first. Raises Denial."""

        def work(db: Connection) -> bool:
            if idempotency.current(db, self.key, self._store.clock()) is not None:
                return False
            idempotency.claim(db, self._owner, fingerprint, self._lease())
            return True

        try:
            taken = await self._write(work)
        except BaseException:
            self.close(sent=False)
            raise
        if not taken:
            del self._store.locks[self.key]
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
        elif len(self._body) + len(part) > (largest := self._store.largest):
            self._drop(f"its response was larger than the {format_size(largest)} that are kept")
        elif self._store.memory.take(len(part)):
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
        if self._ending is not None and self._store.locks.get(self.key) is self:
            if self._ending.done():
                self._ending = asyncio.create_task(self._store_ending())
            await asyncio.shield(self._ending)

    def renew(self, db: Connection) -> None:
        idempotency.renew(db, self._owner, self._lease())

    def _lease(self) -> tuple[float, float]:
        until = self._store.clock() + LEASE
        return until, until + self._seconds

    def _drop(self, why: str) -> None:
        self._why = why
        self._free()

    def _free(self) -> None:
        self._store.memory.left += len(self._body)
        self._body = bytearray()

    async def _write[T](self, work: Callable[[Connection], T]) -> T:
        """It goes on if its caller is cancelled, and the ending is stored only after it."""
        self._writing = writing = asyncio.create_task(self._locked(work))
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.shield(writing)
        except StoreError:
            raise _unavailable() from None

    async def _locked[T](self, work: Callable[[Connection], T]) -> T:
        def locked(db: Connection) -> T:
            db.lock(f"repeat {self.key}")
            return work(db)

        return await self._store.database.transaction(locked)

    async def _store_ending(self) -> None:
        if self._writing is not None:
            await asyncio.wait([self._writing])
        with suppress(StoreError), ExitStack() as stack:
            try:
                if self._body:
                    stack.enter_context(self._store.space.holding(self._tenant, len(self._body)))
            except Denial:
                self._drop("the gateway's database had no room to keep its response")
            await self._locked(self._end_row)
            self._free()
            del self._store.locks[self.key]

    def _end_row(self, db: Connection) -> None:
        head, expires = self._head, self._store.clock() + self._seconds
        if not self._sent or (head is not None and head.status in _NOT_ACTED_ON):
            idempotency.release(db, self._owner)
        elif self._why is None and head is not None and self._end is not None:
            packed = pack(head, self._body, self._end)
            encrypted = self._store.encryptor.encrypt(packed, self.key.encode())
            idempotency.finish(db, self._owner, expires, encrypted)
        else:
            why = self._why or "no whole response came back"
            if head is not None:
                why += f" (the status was {head.status})"
            idempotency.finish(db, self._owner, expires, why)


def _unavailable() -> Denial:
    detail = "the gateway cannot tell whether this request is a repeat; try again shortly"
    return Denial(Reason.STORE_UNAVAILABLE, detail)


def _unknown(row: IdempotencyRow, why: str) -> Denial:
    detail = (
        f"the same request was sent before, but {why}. Look at the upstream to see what it did; "
        "to send it again, use a new Idempotency-Key"
    )
    return Denial(Reason.REPEAT_OUTCOME_UNKNOWN, detail, details={"first": row.request_id})
