"""One connection to PostgreSQL that comes back by itself, and its failures in plain words."""

import hashlib
import os
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from gateway.storage import deadline, postgres_tls
from gateway.storage.database_url import FORM, DatabaseUrl
from gateway.storage.errors import StoreError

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


class PostgresConnection:
    """For one thread at a time.

    `patience` is how many seconds a statement may wait for a lock. With None, statements take as
    long as they need. `prepare` runs on each new connection.
    """

    def __init__(
        self,
        url: DatabaseUrl,
        patience: float | None,
        *,
        writes: bool,
        prepare: Callable[[Session], object] = lambda session: None,
    ) -> None:
        self._url = url
        self._prepare = prepare
        self._session: Session | None = None
        self._writes = writes
        self._settings = {
            "lock_timeout": 0 if patience is None else max(1, round(patience * 1000)),
            "statement_timeout": 0
            if patience is None
            else round((patience + _STATEMENT_TIME) * 1000),
            # A replica that freezes must not keep its locks.
            "idle_in_transaction_session_timeout": 10_000,
            "default_transaction_read_only": "off" if writes else "on",
            # After waiting for a lock, a writer has to see what its last holder committed.
            "default_transaction_isolation": "read committed" if writes else "repeatable read",
            "jit": "off",
        }

    @contextmanager
    def session(self) -> Iterator[Session]:
        """In autocommit mode. Whatever psycopg raises in the block becomes a StoreError."""
        try:
            if self._session is None or _has_ended(self._session):
                self.close()
                self._session = self._connect()
            if (left := deadline.milliseconds_left()) is not None:
                # It stays set, so a link that has had a limit must have one at every use.
                self._session.execute(f"SET statement_timeout = {left}", prepare=False)
            yield self._session
        except psycopg.Error as error:
            if isinstance(error, errors.ReadOnlySqlTransaction):
                self.close()  # After a failover the name may lead to the new primary.
            raise _explained(error, self._url) from None

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None

    def _connect(self) -> Session:
        try:
            given = conninfo_to_dict(self._url.text)
        except (psycopg.Error, ValueError):  # Its message may quote the password.
            raise StoreError(f"cannot use {self._url.flag}: {FORM}.") from None
        options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        if self._writes and "PGTARGETSESSIONATTRS" not in os.environ:
            options.setdefault("target_session_attrs", "read-write")
        if by_default := postgres_tls.verifies_by_default(given):
            options["sslmode"] = "verify-full"
        try:
            session = psycopg.connect(autocommit=True, **options)
        except psycopg.OperationalError as error:
            if by_default and ("SSL" in str(error) or "certificate" in str(error)):
                raise _explained(error, self._url, postgres_tls.ADVICE) from None
            raise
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
    """A server sends an idle connection nothing but its farewell, so no round trip is needed."""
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
