"""The tables that processes share, other than the audit log's."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from gateway.storage.errors import StoreError
from gateway.storage.sqlite.errors import explained
from gateway.storage.sqlite.file import SqliteFile, retry_on_busy

type Parameter = str | bytes | float | None


class SqlCursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, params: Sequence[Parameter] = ()) -> SqlCursor:
        """`sql` is what both SQLite and PostgreSQL take. Every `?` in it marks a parameter."""

    def lock(self, name: str) -> None:
        """Until this transaction ends, keep out every other that locks the same name."""

    def use_spare_space(self) -> None:
        """If the disk is full, let this transaction have the space that was set aside."""


class TransactionExecutor(Protocol):
    async def run[T](self, work: Callable[[Connection], T]) -> T: ...

    async def close(self) -> None: ...


class Database:
    """`work` runs off the event loop, once. It must be short: audit commits wait behind it.

    Both methods raise StoreError if the database fails. Work that has begun goes on to its end
    even if its caller is cancelled.
    """

    _writing: TransactionExecutor
    _reading: TransactionExecutor

    async def transaction[T](self, work: Callable[[Connection], T]) -> T:
        """All or nothing. What it commits survives a power loss."""
        return await self._writing.run(work)

    async def read[T](self, work: Callable[[Connection], T]) -> T:
        """Sees one moment, changes nothing, and waits for no transaction."""
        return await self._reading.run(work)

    async def close(self) -> None:
        await asyncio.gather(self._reading.close(), self._writing.close())


class SqliteDatabase(Database):
    def __init__(self, path: Path, *, timeout: float = 2.0) -> None:
        """Create or migrate the file. `timeout` is how many seconds to wait for a lock."""
        file = SqliteFile(path)
        file.give_up_spare()
        self._writing = _SqliteExecutor(file, timeout, writes=True)
        self._reading = _SqliteExecutor(file, timeout, writes=False)


class _SqliteExecutor:
    """One connection, and the one thread that uses it."""

    def __init__(self, file: SqliteFile, timeout: float, *, writes: bool) -> None:
        self._file = file
        self._timeout = timeout
        self._writes = writes
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._db = file.open(durable=True)
        self._db.execute(f"PRAGMA query_only = {not writes:d}")
        # Zeroing a deleted response, which is encrypted anyway, would copy all of it to the WAL.
        self._db.execute("PRAGMA secure_delete = FAST")
        if not writes:  # A read takes its lock at its first statement, and not at BEGIN.
            self._db.execute(f"PRAGMA busy_timeout = {timeout * 1000:.0f}")
        self._thread = ThreadPoolExecutor(1, "database")
        self._closed = False

    async def run[T](self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise StoreError(f"{self._file.path} is closed, since the gateway is stopping.")
        # Counted from now, so that those in a queue do not each wait their full time in turn.
        deadline = time.monotonic() + self._timeout
        return await asyncio.wrap_future(self._thread.submit(self._run, work, deadline))

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            closed = asyncio.wrap_future(self._thread.submit(self._db.close))
            self._thread.shutdown(wait=False)
            await asyncio.wait([closed], timeout=self._timeout)

    def _run[T](self, work: Callable[[Connection], T], deadline: float) -> T:
        self._file.check_still_there()
        if self._writes:
            self._file.make_room()
        try:
            retry_on_busy(lambda: self._db.execute(self._begin), deadline)
            with self._db, closing(_SqliteConnection(self._db, self._file)) as connection:
                return work(connection)
        except sqlite3.Error as error:
            raise explained(error, self._file.path) from error


class _SqliteConnection:
    def __init__(self, db: sqlite3.Connection, file: SqliteFile) -> None:
        self._db = db
        self._file = file
        self._cursors: list[sqlite3.Cursor] = []

    def execute(self, sql: str, params: Sequence[Parameter] = ()) -> SqlCursor:
        self._cursors.append(self._db.execute(sql, params))
        return self._cursors[-1]

    def lock(self, name: str) -> None:
        """A transaction already holds SQLite's only write lock."""

    def use_spare_space(self) -> None:
        self._file.give_up_spare()

    def close(self) -> None:
        # One that is left half read would keep later reads at this moment.
        for cursor in self._cursors:
            cursor.close()
