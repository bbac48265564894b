"""Reads of the audit log for the admin API, kept from holding up traffic or each other."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from gateway.server.admin.access import AdminPrincipal
from gateway.storage import deadline
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.encryption import Encryptor
from gateway.storage.opening import open_reader
from gateway.storage.sql_reader import AuditReader
from gateway.storage.state import State

if TYPE_CHECKING:
    from gateway.storage.feed import Feed

# Tenants together never have all the threads, so an investigator does not wait for them.
_THREADS = 4
_FOR_ALL_TENANTS = 2
_FOR_A_TENANT = 1
_FOR_AN_UNCONFINED_TOKEN = 2
# A tenant's next read waits this many times the processor time of its last, up to these seconds.
# Making rows in a loop would otherwise take half of the interpreter from everyone's traffic.
_REST_FACTOR = 9
_LONGEST_REST = 1.0


class Busy(Exception):
    """A read's turn did not come in time."""


class Sources(threading.local):
    """Each thread has its own, opened at their first use."""

    def __init__(self, url: DatabaseUrl | None, state: State) -> None:
        self._url = url
        self._state = state

    @cached_property
    def reader(self) -> AuditReader:
        return open_reader(self._url, self._state)

    @cached_property
    def feed(self) -> "Feed":
        from gateway.storage.feed import open_feed

        return open_feed(self._url, self._state)


class AuditLog:
    """It has no thread or connection until the first read."""

    def __init__(
        self, url: DatabaseUrl | None, state: State, encryptor: Encryptor, *, patience: float = 10.0
    ) -> None:
        self.encryptor = encryptor
        self.patience = patience
        """How many seconds a read may wait for its turn, and then how many it may take."""
        self._sources = Sources(url, state)
        self._threads = ThreadPoolExecutor(_THREADS, "audit-read")
        self._turns: WeakValueDictionary[tuple[str, ...], asyncio.Semaphore] = WeakValueDictionary()

    async def read[T](self, caller: AdminPrincipal, work: Callable[[Sources], T]) -> T:
        """Runs `work` in a thread. Raises Busy, deadline.TooSlow or another StoreError."""
        turns, spent = ExitStack(), 0.0

        def run() -> T:
            nonlocal spent
            start = time.thread_time()
            try:
                with deadline.within(self.patience):
                    return work(self._sources)
            finally:
                spent = time.thread_time() - start

        try:
            await self._take(caller, turns)
            return await asyncio.wrap_future(self._threads.submit(run))
        finally:
            rest = 0 if caller.tenant is None else min(spent * _REST_FACTOR, _LONGEST_REST)
            asyncio.get_running_loop().call_later(rest, turns.close)

    async def _take(self, caller: AdminPrincipal, turns: ExitStack) -> None:
        try:
            async with asyncio.timeout(self.patience):
                for name, size in (*_lines(caller), (("all",), _THREADS)):
                    line = self._turns.setdefault(name, asyncio.Semaphore(size))
                    await line.acquire()
                    turns.callback(line.release)
        except TimeoutError:
            raise Busy from None


def _lines(caller: AdminPrincipal) -> list[tuple[tuple[str, ...], int]]:
    if caller.tenant is None:
        return [(("token", caller.name), _FOR_AN_UNCONFINED_TOKEN)]
    return [(("tenant", caller.tenant), _FOR_A_TENANT), (("tenants",), _FOR_ALL_TENANTS)]
