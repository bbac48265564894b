"""Keeps a process's copy of some tables fresh, so that a request costs no round trip.

The tables are read five times a second, and a copy is trusted for one second. After a second of
failed reads `readable` turns false, and its users deny. A process that was suspended or starved
reads again in `catch_up` before it allows anything. So a change holds everywhere within a second.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.core.logs import event
from gateway.storage.errors import StoreError

_INTERVAL = 0.2
_TRUSTED_FOR = 1.0
_MOST_KEYS = 500

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Batch[K]:
    keys: set[K] = field(default_factory=set)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    succeeded: bool = False

    async def wait_one_interval(self) -> bool:
        """Intervals are counted, not seconds: a stall of this process is not the store's fault."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.done.wait(), _INTERVAL)
        return self.done.is_set()


class Poller[K]:
    """`update` brings the copy up to date, and looks up the keys that it is given.

    `name` starts the names of its log events, such as `grants_unavailable` and `store_recovered`.
    """

    def __init__(
        self,
        name: str,
        update: Callable[[Collection[K]], Awaitable[None]],
        clock: Callable[[], float],
        timeout: float,
    ) -> None:
        self.readable = True
        self.on_change: Callable[[], None] = lambda: None
        self.clock = clock
        self._name = name
        self._update = update
        self._intervals = round(timeout / _INTERVAL)
        self._waiting: deque[_Batch[K]] = deque()
        self._reader: asyncio.Task[None] | None = None
        self._in_order = asyncio.Lock()
        self._read_at = float("-inf")
        self._misses = 0
        self._cause: str | None = None

    async def run(self, on_change: Callable[[], None]) -> None:
        """Until cancelled. `on_change` is called whenever `readable` changes."""
        self.on_change = on_change
        try:
            while True:
                self._misses += 1
                self._next_batch()
                await asyncio.sleep(_INTERVAL)
                if self.readable and self._misses * _INTERVAL >= _TRUSTED_FOR:
                    self.readable = False
                    cause = self._cause or "the database does not answer. Check its disk or server."
                    event(logging.ERROR, f"{self._name}_unavailable", cause=cause)
                    on_change()
        finally:
            if self._reader is not None:
                self._reader.cancel()

    async def read(self, keys: Collection[K] = ()) -> None:
        """With no timeout. Raises StoreError."""
        async with self._in_order:
            began = self.clock()
            await self._update(keys)
        self._read_at, self._misses, self._cause = began, 0, None
        if not self.readable:
            self.readable = True
            event(logging.INFO, f"{self._name}_recovered")
            self.on_change()

    async def refresh(self, keys: Collection[K] = ()) -> bool:
        """Whether a read that began after this call has succeeded in time.

        One read runs at a time, and looks up hundreds of keys together with the poll. So wrong
        tokens cannot queue up in the database, or come between two polls.
        """
        if keys and not self.readable:
            return False
        batch = self._next_batch()
        batch.keys.update(keys)
        for _ in range(self._intervals):
            if await batch.wait_one_interval():
                break
        return batch.succeeded

    async def catch_up(self) -> bool:
        """False if the copy passes for `readable`, but is too old and cannot be renewed in time."""
        asked = self.clock()
        if not self.readable or 0 <= asked - self._read_at < _TRUSTED_FOR:
            return True
        for _ in range(self._intervals):
            await self._next_batch().wait_one_interval()
            if asked - _TRUSTED_FOR < self._read_at <= self.clock():
                return True
        return False

    def _next_batch(self) -> _Batch[K]:
        if not self._waiting or len(self._waiting[-1].keys) >= _MOST_KEYS:
            self._waiting.append(_Batch())
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read_batches())
        return self._waiting[-1]

    async def _read_batches(self) -> None:
        while self._waiting:
            batch = self._waiting.popleft()
            try:
                await self.read(batch.keys)
                batch.succeeded = True
            except StoreError as error:
                self._cause = str(error)
            except Exception:  # Counts as a miss, so that a bug here denies.
                _log.exception(f"{self._name}_not_read")
            finally:
                batch.done.set()
