"""Chooses between the state directory's SQLite file and PostgreSQL, which loads only if used."""

import hmac
from pathlib import Path

from gateway.storage.chains import Chains, SqliteChains
from gateway.storage.database import Connection, Database, SqliteDatabase
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.gauges import PostgresGauge, SqliteGauge
from gateway.storage.interface import Store
from gateway.storage.pruning import Pruner, SqlitePruner
from gateway.storage.space import Gauge
from gateway.storage.sql_reader import AuditReader
from gateway.storage.sqlite.reader import SqliteReader
from gateway.storage.sqlite.store import SqliteStore
from gateway.storage.state import State

# Names the database, without its login, while the last gateway to start here used PostgreSQL.
_NOTE = "database"
# Likewise, if only its audit log went there.
_AUDIT_NOTE = "audit-database"


def open_stores(
    url: DatabaseUrl | None, state: State, *, durable: bool, audit_url: DatabaseUrl | None = None
) -> tuple[Store, Database]:
    """For a gateway that starts. Raises StoreError or StateError."""
    if audit_url is not None:
        store = open_store(url, state, audit_url)
        (state.path / _NOTE).unlink(missing_ok=True)
        state.publish(state.path / _AUDIT_NOTE, f"{audit_url}\n".encode())
        return store, SqliteDatabase(state.database)
    (state.path / _AUDIT_NOTE).unlink(missing_ok=True)
    if url is None:
        (state.path / _NOTE).unlink(missing_ok=True)
        database = SqliteDatabase(state.database)  # First: on a full disk it frees the spare file.
        return SqliteStore(state.database, durable=durable), database
    stores = open_store(url, state), open_database(url, state)
    state.publish(state.path / _NOTE, f"{url}\n".encode())
    return stores


def open_store(
    url: DatabaseUrl | None, state: State, audit_url: DatabaseUrl | None = None
) -> Store:
    """For copies from the outbox. In SQLite, the deletion that follows a copy makes it durable."""
    if audit_url is not None:
        from gateway.storage.postgres.appending import AppendingStore

        return AppendingStore(audit_url)
    if url is None:
        _check_unshared(state)
        return SqliteStore(state.database)
    from gateway.storage.postgres.store import PostgresStore

    return PostgresStore(url)


def open_database(url: DatabaseUrl | None, state: State) -> Database:
    if url is None:
        _check_unshared(state)
        return SqliteDatabase(state.database)
    from gateway.storage.postgres.database import PostgresDatabase

    return PostgresDatabase(url)


def open_reader(url: DatabaseUrl | None, state: State) -> AuditReader:
    if url is None:
        _check_unshared(state)
        # An empty answer from the local file would look as if the sandbox had done nothing.
        if shown := _noted(state, _AUDIT_NOTE):
            raise StoreError(
                f"the gateway on {state.path} only appends its audit log to {shown}. Read it "
                "there, with --database and a role that may."
            )
        return SqliteReader(state.database)
    from gateway.storage.postgres.reader import PostgresReader

    return PostgresReader(url)


def open_chains(url: DatabaseUrl | None, state: State) -> Chains:
    reader = open_reader(url, state)
    if url is None:
        return SqliteChains(reader)
    from gateway.storage.postgres.chains import PostgresChains

    return PostgresChains(reader)


def open_pruner(url: DatabaseUrl | None, state: State) -> Pruner:
    """For a log that has been read already, and so is known to exist."""
    if url is None:
        return SqlitePruner(state.database)
    from gateway.storage.postgres.store import PostgresPruner

    return PostgresPruner(url)


def open_gauge(url: DatabaseUrl | None, path: Path, most: int | None) -> Gauge | None:
    """PostgreSQL does not show its disk, so there only the operator's `most` bounds the size."""
    if url is None:
        return SqliteGauge(path, most)
    from gateway.storage.postgres.reader import PostgresReader

    return None if most is None else PostgresGauge(PostgresReader(url, 2.0), most)


async def refuse_other_keys(url: DatabaseUrl | None, state: State, database: Database) -> None:
    """Raises StoreError unless these are the keys that the database was first used with."""
    if url is None:
        return
    keys = {
        "sealing.key": state.sealing_key(),
        "fingerprint.key": state.fingerprint_key(),
        "audit.key": state.signing_key().private_bytes_raw(),
    }
    ours = {
        name: hmac.digest(key, b"sandbox-gateway key check", "sha256") for name, key in keys.items()
    }

    def check(db: Connection) -> None:
        for row in ours.items():
            db.execute("INSERT INTO key_checks VALUES (?, ?) ON CONFLICT DO NOTHING", row)
        first = dict(db.execute("SELECT name, digest FROM key_checks").fetchall())
        # Raised in the transaction, so that a refused replica leaves no key of its own behind.
        if others := [str(state.file_of(name)) for name in ours if first[name] != ours[name]]:
            raise StoreError(
                f"{url} is in use with other keys than {', '.join(others)}. Give every replica "
                "the same files: copy them from the first, or mount them with --keys. If you "
                "replaced a key on purpose, stop all replicas and run DELETE FROM key_checks."
            )

    await database.transaction(check)


def only_appends(state: State) -> bool:
    """Whether the last gateway to start here had `--audit-database`."""
    return _noted(state, _AUDIT_NOTE) is not None


def _check_unshared(state: State) -> None:
    """A switch in a file that no gateway reads would stop nothing, and look as if it had."""
    if (shown := _noted(state, _NOTE)) is not None:
        raise StoreError(
            f"the gateway on {state.path} last used the database {shown}. Give its URL with "
            "--database or GATEWAY_DATABASE."
        )


def _noted(state: State, note: str) -> str | None:
    try:
        return (state.path / note).read_text(errors="replace").strip()
    except OSError:
        return None
