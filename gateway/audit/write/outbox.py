"""Copies events from the outbox to the audit log, each exactly once.

An event has its `writer` and `seq` already, and the log takes no such pair twice. So any process
may copy any event, and one that is killed between the copy and the deletion does no harm.
"""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from gateway.audit.write.changes import Changes
from gateway.core.logs import event
from gateway.storage.database import Connection, Database
from gateway.storage.errors import StoreError
from gateway.storage.interface import Store
from gateway.storage.repositories import outbox

_BATCH = 200
_TIMEOUT = 2.0
# So that a burst of changes shares one copy.
_LINGER = 0.01
# Another process's events are left to it for this long.
_INTERVAL = 1.0


class OutboxRelay:
    def __init__(self, database: Database, changes: Changes, open_log: Callable[[], Store]) -> None:
        """`open_log` is called when there first is an event to copy."""
        self._database = database
        self._changes = changes
        self._open_log = open_log
        self._log: Store | None = None
        self._thread = ThreadPoolExecutor(1, "audit-relay")
        self._of_other_logs: list[str] = []
        self._failing = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Starts with what a killed process has left, and ends with this one's last events."""
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            try:
                await self.close()
            except StoreError as error:
                self._warn(error)

    async def close(self) -> None:
        """Raises StoreError if events stay in the outbox, for the next gateway to copy."""
        try:
            async with asyncio.timeout(2 * _TIMEOUT):
                if writer := self._changes.writer:
                    await self._changes.close()
                    await self.copy(writer)
                if self._log is not None:
                    await asyncio.wrap_future(self._thread.submit(self._log.close))
        except TimeoutError:
            raise StoreError("the audit log does not answer.") from None
        finally:
            self._thread.shutdown(wait=False)

    async def copy(self, writer: str | None, before: float = -1.0) -> None:
        """This writer's events, and all others that are older than `before`. Raises StoreError."""

        def read(db: Connection) -> list[outbox.OutboxRow]:
            return outbox.oldest(db, writer, before, self._of_other_logs, _BATCH)

        while rows := await self._database.read(read):
            copied = await asyncio.wrap_future(self._thread.submit(self._append, rows, writer))
            await self._database.transaction(partial(outbox.delete, last_seqs=copied))

    async def _run(self) -> None:
        committed, before = self._changes.committed, sys.float_info.max
        while True:
            committed.clear()
            try:
                await self.copy(self._changes.writer, before)
                self._failing = False
            except StoreError as error:
                self._warn(error)
            with suppress(TimeoutError):
                await asyncio.wait_for(committed.wait(), _INTERVAL)
            await asyncio.sleep(_LINGER)
            before = time.time() - _INTERVAL

    def _append(self, rows: Sequence[outbox.OutboxRow], own: str | None) -> dict[str, int]:
        """By writer, the last `seq` of these rows that the log now has."""
        if self._log is None:
            self._log = self._open_log()
        log = self._log
        held: dict[str, int] = {}
        new: dict[str, int] = {}
        for writer, seq, _, _ in rows:
            if writer in self._of_other_logs:
                continue
            if writer not in new and log.holds(writer, seq):
                held[writer] = seq
            elif writer in (own, *new, *held) or seq == 1 or log.holds(writer, seq - 1):
                new[writer] = seq
            else:  # Without the start of their chain, they would break this log.
                self._of_other_logs.append(writer)
                detail = "Start a gateway once with the audit database that it used before."
                event(logging.WARNING, "events_of_another_log", writer=writer, detail=detail)
        if held or not new:
            return held
        try:
            log.append([(row.body, row.hash) for row in rows if row.writer in new], _TIMEOUT)
        except StoreError:
            first = next(row for row in rows if row.writer in new)
            if not log.holds(first.writer, first.seq):
                raise
            return {first.writer: first.seq}  # Another process was quicker.
        return new

    def _warn(self, error: StoreError) -> None:
        if not self._failing:
            self._failing = True
            detail = "The changes are in force. A gateway copies their events once it can."
            event(logging.WARNING, "events_wait_in_outbox", cause=str(error), detail=detail)
