"""What each quota has used, in the database. Changes that wait together share a transaction."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from gateway.core.errors import Denial, Reason
from gateway.core.values import Grant, Quota
from gateway.storage.database import Connection, Database
from gateway.storage.errors import StoreError
from gateway.storage.repositories.counters import Count, lock_and_get, put

type Measure = Literal["rate", "requests", "upload", "download"]

# Audit commits wait behind a transaction, so each is kept short.
_MOST_CHANGES = 1024
_MOST_COUNTERS = 64


@dataclass(frozen=True, slots=True)
class Counter:
    key: str
    grant: str | None
    """The grant that it ends with. None for a tenant's."""

    @classmethod
    def of(cls, grant: Grant, quota: Quota, measure: Measure) -> Self:
        own = grant.id if quota.per == "grant" else None
        return cls(json.dumps([quota.per, own or grant.tenant, quota.key, measure]), own)


@dataclass(frozen=True, slots=True)
class _Change:
    counters: Sequence[Counter]
    apply: Callable[[list[Count]], Any]
    result: asyncio.Future[Any]


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[_Change] = deque()
        self._writer: asyncio.Task[None] | None = None

    async def change[T](self, counters: Sequence[Counter], apply: Callable[[list[Count]], T]) -> T:
        """`apply` changes the counts in place, off the event loop. Raises Denial."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Change(counters, apply, result))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return await result

    async def _write(self) -> None:
        while self._waiting:
            if batch := self._next_batch():
                await self._commit(batch)

    def _next_batch(self) -> list[_Change]:
        batch: list[_Change] = []
        counters: set[Counter] = set()
        while self._waiting and len(batch) < _MOST_CHANGES and len(counters) < _MOST_COUNTERS:
            change = self._waiting.popleft()
            if not change.result.done():
                batch.append(change)
                counters.update(change.counters)
        return batch

    async def _commit(self, batch: list[_Change]) -> None:
        try:
            results = await self._database.transaction(lambda db: _apply(db, batch))
        except Exception as error:
            # Those behind it fail too, or each batch would wait out the database in its turn.
            failed, self._waiting = [*batch, *self._waiting], deque()
            for change in failed:
                if not change.result.done():
                    cause = _unavailable() if isinstance(error, StoreError) else error
                    change.result.set_exception(cause)
        else:
            for change, result in zip(batch, results, strict=True):
                if not change.result.done():
                    change.result.set_result(result)


def _apply(db: Connection, batch: list[_Change]) -> list[Any]:
    # Every process locks in the same order, so that none waits for one that waits for it.
    in_order = sorted({c for change in batch for c in change.counters}, key=lambda c: c.key)
    before = {counter: lock_and_get(db, counter.key) for counter in in_order}
    counts = {counter: replace(count) for counter, count in before.items()}
    results = [change.apply([counts[c] for c in change.counters]) for change in batch]
    for counter, count in counts.items():
        if count != before[counter]:
            put(db, counter.key, counter.grant, count)
    return results


def exhausted(quota: Quota, amount: str) -> Denial:
    detail = f"this {quota.per}'s budget of {amount} has no room for this; waiting will not help"
    return Denial(Reason.BUDGET_EXHAUSTED, detail, quota.rule)


def _unavailable() -> Denial:
    detail = "the gateway cannot count this request against its limits; try again shortly"
    return Denial(Reason.STORE_UNAVAILABLE, detail)
