"""The shared tables in PostgreSQL, behaving as they do in SQLite."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from psycopg import ClientCursor

from gateway.storage.database import Connection, Database, Parameter, SqlCursor
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.connection import PostgresPool, Session, lock_key
from gateway.storage.postgres.migrations import migrate

_WRITERS = 4
_READERS = 3
# Beyond the wait for a lock: for the queue, a connection, and a server that says nothing.
_GRACE = 8.0
# PostgreSQL's text cannot hold a NUL, so it is stored as a noncharacter and a digit.
_ESCAPE = "\uffff"


class PostgresDatabase(Database):
    def __init__(self, url: DatabaseUrl, *, timeout: float = 2.0) -> None:
        """Create or migrate the tables. `timeout` is how many seconds to wait for a lock."""
        migrate(url)
        self._writing = _Executor(url, _WRITERS, timeout, writes=True)
        self._reading = _Executor(url, _READERS, timeout, writes=False)


class _Executor:
    """As many threads as the pool has connections."""

    def __init__(self, url: DatabaseUrl, size: int, timeout: float, *, writes: bool) -> None:
        self._url = url
        self._timeout = timeout
        self._pool = PostgresPool(url, timeout, writes=writes, size=size)
        self._threads = ThreadPoolExecutor(size, "database")
        self._pending: set[asyncio.Future[Any]] = set()
        self._closed = False

    async def run[T](self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise StoreError(f"the database {self._url} is closed, since the gateway is stopping.")
        result = asyncio.wrap_future(self._threads.submit(self._run, work))
        self._pending.add(result)
        try:
            await asyncio.wait([result], timeout=self._timeout + _GRACE)
            if result.done():
                return result.result()
            raise StoreError(f"the database {self._url} does not answer. Check its load.")
        finally:
            self._pending.discard(result)
            result.cancel()

    async def close(self) -> None:
        self._closed = True
        if self._pending:
            await asyncio.wait(self._pending, timeout=self._timeout)
        self._threads.shutdown(wait=False)
        self._pool.close()

    def _run[T](self, work: Callable[[Connection], T]) -> T:
        with self._pool.session() as session, session.transaction():
            return work(_PostgresConnection(session))


class _PostgresConnection:
    def __init__(self, session: Session) -> None:
        self._session = session

    def execute(self, sql: str, params: Sequence[Parameter] = ()) -> SqlCursor:
        # psycopg quotes the values, since the server cannot tell the type in `? IS NULL`.
        cursor = ClientCursor(self._session, row_factory=lambda _: _row)
        marked = sql.replace("%", "%%").replace("?", "%s")
        return cursor.execute(marked, [_stored(value) for value in params])

    def lock(self, name: str) -> None:
        self.execute("SELECT pg_advisory_xact_lock(?)", (lock_key(name),))

    def use_spare_space(self) -> None:
        """The disk is the server's."""


def _row(row: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(_loaded, row))


def _stored(value: Parameter) -> Parameter:
    if isinstance(value, str):
        return value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")
    return int(value) if isinstance(value, bool) else value


def _loaded(value: object) -> object:
    if isinstance(value, str):
        return value.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)
    return value
