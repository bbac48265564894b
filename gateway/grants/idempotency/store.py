"""`once`: a repeat of a request gets the first one's response, and does not reach the upstream."""

import asyncio
import hashlib
import hmac
import json
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from gateway.core.http import fields
from gateway.core.memory_budget import MemoryBudget
from gateway.core.values import Denial, Grant, Limits, Reason, Request
from gateway.grants.idempotency.locks import LEASE, IdempotencyLock, LockContext, unavailable
from gateway.grants.idempotency.stored_response import StoredResponse, accepted_codings, unpack
from gateway.storage.database import Connection, Database
from gateway.storage.encryption import DecryptionError, Encryptor
from gateway.storage.errors import StoreError
from gateway.storage.repositories.idempotency import IdempotencyRow, current, delete_some_expired
from gateway.storage.space import Space

__all__ = ["IdempotencyLock", "IdempotencyStore", "StoredResponse"]

_POLL = 0.1
_BEAT = LEASE / 5
_BEATS_TO_SWEEP = 30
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
        memory, space = MemoryBudget(limits.held_total), space or Space()
        self._context = LockContext(database, encryptor, clock, limits.kept_response, memory, space)
        self._database = database
        self._key = key
        self._clock = clock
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
    ) -> IdempotencyLock | StoredResponse:
        """The right to send it, or the first one's response. Raises Denial if there is neither."""
        key, fingerprint = await self._identify(grant, policy_name, request, body)
        deadline = time.monotonic() + self._timeout
        while True:
            row = await self._read(key)
            if row is None and key not in self._context.locks:
                lock = IdempotencyLock(self._context, key, grant.tenant, request_id, seconds)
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
        beats = 0
        while True:
            await asyncio.sleep(_BEAT)
            await self.beat()
            if beats % _BEATS_TO_SWEEP == 0:
                await self.sweep()
            beats += 1

    async def beat(self) -> None:
        def renew(db: Connection) -> None:
            for lock in locks:
                lock.renew(db)

        if locks := sorted(self._context.locks.values(), key=lambda lock: lock.key):
            with suppress(StoreError):
                await self._database.transaction(renew)
            await self.close()

    async def sweep(self) -> None:
        def delete(db: Connection) -> int:
            return delete_some_expired(db, now)

        now, deadline = self._clock(), time.monotonic() + _BEAT  # The next beat must not be late.
        with suppress(StoreError):
            while await self._database.transaction(delete) and time.monotonic() < deadline:
                pass

    async def close(self) -> None:
        """Store the endings that are not stored yet."""
        await asyncio.gather(*(lock.settle() for lock in self._context.locks.values()))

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
                return await self._database.read(lambda db: current(db, key, self._clock()))
            except StoreError:
                return unavailable()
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
            if row.state == "sending" and row.alive_until <= self._clock():
                raise _unknown(row, "the gateway stopped before it had kept the response")
            return None
        accepted = accepted_codings(request)
        if replay := self._replays.get((key, row.request_id, accepted)):
            return replay
        try:
            packed = self._context.encryptor.open(bytes(row.sealed), key.encode())
            replay = StoredResponse(unpack(packed, accepted, self._context.largest), row.request_id)
        except DecryptionError:
            raise _unknown(row, "its kept response cannot be decrypted") from None
        except ValueError as error:
            raise _unknown(row, str(error)) from None
        self._replays[key, row.request_id, accepted] = replay
        return replay


def _unknown(row: IdempotencyRow, why: str) -> Denial:
    detail = (
        f"the same request was sent before, but {why}. Look at the upstream to see what it did; "
        "to send it again, use a new Idempotency-Key"
    )
    return Denial(Reason.REPEAT_OUTCOME_UNKNOWN, detail, details={"first": row.request_id})
