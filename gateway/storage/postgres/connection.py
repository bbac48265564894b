"""A pool of connections to PostgreSQL, and their failures in plain words."""

import hashlib
import logging
import os
import select
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from gateway.storage import deadline
from gateway.storage.database_url import FORM, DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres import tls

type Session = psycopg.Connection[Any]

# The URL may choose otherwise. A server that vanishes without a word is noticed within seconds.
_DEFAULTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "fallback_application_name": "sandbox-gateway",
}
_STATEMENT_TIME = 5.0
_FAILURE_POLL = 0.02
_ADVICE: tuple[tuple[type[Exception], str, str], ...] = (
    (errors.LockNotAvailable, "is locked by another process", "End that process's transaction."),
    (errors.QueryCanceled, "is too slow", "Check its load."),
    (errors.DiskFull, "cannot grow", "Free some space on its disk."),
    (errors.InsufficientPrivilege, "refuses this role", "Make the role the database's owner."),
    (errors.DuplicateTable, "holds another program's tables", "Give the gateway an empty one."),
    (errors.TransactionRollback, "gave up a transaction", "Try again."),
    (errors.OperationalError, "cannot be reached", "Check that it is running, and {flag}."),
)
_NOT_SET_UP = (errors.InsufficientPrivilege, errors.UndefinedFunction, errors.InvalidSchemaName)

# Callers get each failure as a StoreError. The pool's own lines would repeat it, unexplained.
logging.getLogger("psycopg.pool").setLevel(logging.CRITICAL)


class _Connector(psycopg.Connection[Any]):
    """Lets the pool connect through a function of ours."""

    @classmethod
    def connect(cls, conninfo: str = "", **kwargs: Any) -> Any:
        return kwargs["connect"]()


class _NumberLoader(Loader):
    """A sum of integers is `numeric`, which would come as a Decimal."""

    def load(self, data: Buffer) -> float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


class PostgresPool:
    """Up to `size` connections. It makes none before its first use.

    `timeout` is how many seconds a statement may wait for a lock. With None, statements take as
    long as they need. `prepare` runs on each new connection.
    """

    def __init__(
        self,
        url: DatabaseUrl,
        timeout: float | None,
        *,
        writes: bool,
        size: int = 1,
        prepare: Callable[[Session], object] = lambda session: None,
    ) -> None:
        self._url = url
        self._prepare = prepare
        self._last_failure: tuple[float, Exception] | None = None
        self._writes = writes
        self._settings = {
            "lock_timeout": 0 if timeout is None else max(1, round(timeout * 1000)),
            "statement_timeout": 0
            if timeout is None
            else round((timeout + _STATEMENT_TIME) * 1000),
            # A replica that freezes must not keep its locks.
            "idle_in_transaction_session_timeout": 10_000,
            "default_transaction_read_only": "off" if writes else "on",
            # After waiting for a lock, a writer has to see what its last holder committed.
            "default_transaction_isolation": "read committed" if writes else "repeatable read",
            "jit": "off",
        }
        self._pool: ConnectionPool[Session] = ConnectionPool(
            connection_class=_Connector,
            kwargs={"connect": self._connect_for_pool},
            min_size=1,
            max_size=size,
            open=False,
            reconnect_timeout=0,  # The next use tries again, with no backoff to wait out.
            num_workers=1,
        )
        # Also runs at exit, when the pool could no longer stop its threads by itself.
        self.close = weakref.finalize(self, self._pool.close, timeout=0)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """In autocommit mode. Whatever psycopg raises in the block becomes a StoreError."""
        try:
            session = self._checkout()
            try:
                if (left := deadline.milliseconds_left()) is not None:
                    # It stays set, so a pool that has had a limit must have one at every use.
                    session.execute(f"SET statement_timeout = {left}", prepare=False)
                yield session
            except errors.ReadOnlySqlTransaction:
                session.close()  # After a failover the name may lead to the new primary.
                raise
            finally:
                self._pool.putconn(session)
        except psycopg.Error as error:
            raise _explained(error, self._url) from None

    def _checkout(self) -> Session:
        """The pool connects in a thread of its own, and tells those who wait of no failure."""
        began = time.monotonic()
        self._pool.open()
        while True:
            try:
                session = self._pool.getconn(_FAILURE_POLL)
            except PoolTimeout:
                if (failure := self._last_failure) and failure[0] >= began:
                    raise failure[1] from None
                continue
            if not _has_ended(session):
                return session
            # Not the pool's `check`, which pauses for a second after a connection fails it.
            session.close()
            self._pool.putconn(session)

    def _connect_for_pool(self) -> Session:
        try:
            return self._connect()
        except Exception as error:
            self._last_failure = time.monotonic(), error
            raise

    def _connect(self) -> Session:
        try:
            given = conninfo_to_dict(self._url.text)
        except (psycopg.Error, ValueError):  # Its message may quote the password.
            raise StoreError(f"cannot use {self._url.flag}: {FORM}.") from None
        options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        if self._writes and "PGTARGETSESSIONATTRS" not in os.environ:
            options.setdefault("target_session_attrs", "read-write")
        if by_default := tls.verifies_by_default(given):
            options["sslmode"] = "verify-full"
        try:
            session = psycopg.connect(autocommit=True, **options)
        except psycopg.OperationalError as error:
            if by_default and ("SSL" in str(error) or "certificate" in str(error)):
                raise _explained(error, self._url, tls.ADVICE) from None
            raise
        session.adapters.register_loader("numeric", _NumberLoader)
        try:
            session.execute(
                "".join(f"SET {name} = '{value}'; " for name, value in self._settings.items())
                # A commit that the server then forgot would leave a gap in the chain.
                + "SELECT set_config('synchronous_commit', 'on', false) "
                "WHERE current_setting('synchronous_commit') = 'off'"
            )
            self._prepare(session)
        except BaseException:
            session.close()
            raise
        return session


def lock_key(name: str) -> int:
    """The number of the advisory lock with this name. Every release must give the same."""
    digest = hashlib.sha256(b"sandbox-gateway " + name.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 1


def _has_ended(session: Session) -> bool:
    """A server sends an idle connection only a notice of its end, so no round trip is needed."""
    if session.closed:
        return True
    poll = select.poll()
    poll.register(session.fileno(), select.POLLIN)
    return bool(poll.poll(0))


def _explained(error: psycopg.Error, url: DatabaseUrl, step: str = "") -> StoreError:
    what, advice = next(
        ((what, advice) for kind, what, advice in _ADVICE if isinstance(error, kind)),
        ("cannot be used", ""),
    )
    advice = (step or advice).format(flag=url.flag)
    if url.flag == "--audit-database" and isinstance(error, _NOT_SET_UP):
        advice = "Run `gateway audit setup --database OWNER_URL --append-role NAME`."
    # Only the first line: the others may quote a row.
    cause = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ")
    return StoreError(f"the database {url} {what} ({cause}). {advice}".rstrip())
