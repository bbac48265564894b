"""The SQLite file's format, and how a file gets to the newest one."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from gateway.storage import requests_view
from gateway.storage.errors import StoreError

APPLICATION_ID = int.from_bytes(b"SbGw")

type Migration = Sequence[str]

# Entry n takes a file from format n to n + 1. A released entry never changes.
MIGRATIONS: Sequence[Migration] = (
    (
        # Every column that a query reads is derived from `body`, so the hash covers it.
        """CREATE TABLE events (
            position INTEGER PRIMARY KEY,
            body     TEXT NOT NULL,
            hash     BLOB NOT NULL,
            event    TEXT    AS (json_extract(body, '$.event')),
            writer   TEXT    AS (json_extract(body, '$.writer')),
            seq      INTEGER AS (json_extract(body, '$.seq')),
            time     TEXT    AS (json_extract(body, '$.time')),
            id       TEXT    AS (json_extract(body, '$.id')),
            tenant   TEXT    AS (json_extract(body, '$.tenant')),
            "grant"  TEXT    AS (json_extract(body, '$.grant')),
            host     TEXT    AS (json_extract(body, '$.host')),
            trace_id TEXT    AS (json_extract(body, '$.trace_id'))
        )""",
        "CREATE UNIQUE INDEX events_chain ON events (writer, seq)",
        "CREATE INDEX events_id ON events (id, event) WHERE id IS NOT NULL",
        "CREATE INDEX events_time ON events (time) WHERE event <> 'outcome'",
        "CREATE INDEX events_tenant ON events (tenant, time) WHERE tenant IS NOT NULL",
        'CREATE INDEX events_grant ON events ("grant", time) WHERE "grant" IS NOT NULL',
        "CREATE INDEX events_host ON events (host, time) WHERE host IS NOT NULL",
        "CREATE INDEX events_trace ON events (trace_id, time) WHERE trace_id IS NOT NULL",
    ),
    (
        # A row for each name that a policy has had. Both columns are NULL while it is enabled.
        """CREATE TABLE credential_switches (
            name        TEXT PRIMARY KEY,
            disabled_by TEXT,
            disabled_at REAL
        )""",
        """CREATE TABLE refresh_tokens (
            key        TEXT PRIMARY KEY,
            sealed     BLOB,
            holder     TEXT,
            held_until REAL,
            version    INTEGER
        )""",
    ),
    (
        # `idle_since` is the last use, or the change from which idleness is counted anew.
        """CREATE TABLE grants (
            id          TEXT PRIMARY KEY,
            tenant      TEXT,
            policy      TEXT,
            params      TEXT NOT NULL,
            labels      TEXT NOT NULL,
            state       TEXT NOT NULL,
            created     REAL NOT NULL,
            expires     REAL NOT NULL,
            ended       REAL,
            idle        REAL,
            idle_since  REAL NOT NULL,
            last_used   REAL,
            source      TEXT,
            identity    TEXT,
            token_hash  TEXT NOT NULL UNIQUE,
            idempotency TEXT UNIQUE,
            made_with   TEXT NOT NULL,
            version     INTEGER NOT NULL
        )""",
        "CREATE INDEX grants_version ON grants (version)",
        "CREATE INDEX grants_tenant ON grants (tenant, id)",
        "CREATE INDEX grants_identity ON grants (identity, version) WHERE identity IS NOT NULL",
        "CREATE INDEX grants_expires ON grants (expires) WHERE state IN ('active', 'suspended')",
        """CREATE INDEX grants_idle ON grants ((idle_since + idle))
            WHERE state = 'active' AND idle IS NOT NULL""",
        "CREATE INDEX grants_ended ON grants (ended) WHERE ended IS NOT NULL",
        """CREATE TABLE grant_labels (
            grant_id TEXT NOT NULL,
            name     TEXT NOT NULL,
            value    TEXT NOT NULL,
            PRIMARY KEY (grant_id, name)
        )""",
        "CREATE INDEX grant_labels_value ON grant_labels (name, value)",
        "CREATE TABLE grant_version (n INTEGER PRIMARY KEY)",
        "INSERT INTO grant_version (n) VALUES (0)",
        """CREATE TABLE counters (
            key      TEXT PRIMARY KEY,
            grant_id TEXT,
            used     INTEGER NOT NULL,
            level    REAL NOT NULL,
            lent     INTEGER NOT NULL,
            moment   REAL NOT NULL
        )""",
        """CREATE TABLE repeats (
            key         TEXT PRIMARY KEY,
            fingerprint TEXT NOT NULL,
            request_id  TEXT NOT NULL,
            state       TEXT NOT NULL,
            alive_until REAL NOT NULL,
            expires     REAL NOT NULL,
            why         TEXT,
            sealed      BLOB
        )""",
        "CREATE INDEX repeats_expires ON repeats (expires)",
        """CREATE TABLE admin_tokens (
            id         TEXT PRIMARY KEY,
            token_hash TEXT NOT NULL UNIQUE,
            name       TEXT NOT NULL,
            role       TEXT NOT NULL,
            tenant     TEXT,
            created    REAL NOT NULL,
            created_by TEXT NOT NULL,
            expires    REAL,
            revoked    REAL
        )""",
        # `expires` is when the present state stops counting. `summary` and `sealed` are JSON.
        """CREATE TABLE approvals (
            id          TEXT PRIMARY KEY,
            hash        TEXT NOT NULL,
            tenant      TEXT NOT NULL,
            grant_id    TEXT NOT NULL,
            state       TEXT NOT NULL,
            created     REAL NOT NULL,
            expires     REAL NOT NULL,
            answered    REAL,
            answered_by TEXT,
            comment     TEXT,
            summary     TEXT NOT NULL,
            sealed      BLOB NOT NULL
        )""",
        "CREATE INDEX approvals_hash ON approvals (hash)",
        "CREATE INDEX approvals_grant ON approvals (grant_id, state)",
        "CREATE INDEX approvals_tenant ON approvals (tenant, id)",
        "CREATE INDEX approvals_state ON approvals (state, expires)",
    ),
    ("ALTER TABLE grants ADD COLUMN traceparent TEXT",),
    (requests_view.sqlite(5),),
    (
        # Few events enter these, so they cost a commit next to nothing. Queries work without them.
        """CREATE INDEX events_amended ON events (id, event)
            WHERE event = 'outcome' AND body LIKE '%"reason":%'""",
        """CREATE INDEX events_other ON events (time)
            WHERE event NOT IN ('decision', 'outcome', 'denials_counted', 'checkpoint')""",
    ),
    (
        requests_view.DROP,
        requests_view.SQLITE,
        """CREATE INDEX IF NOT EXISTS events_counted ON events (time)
            WHERE event = 'denials_counted'""",
        # Events that committed with their change, and have yet to be copied to the audit log.
        """CREATE TABLE outbox (
            writer  TEXT NOT NULL,
            seq     INTEGER NOT NULL,
            created REAL NOT NULL,
            body    TEXT NOT NULL,
            hash    BLOB NOT NULL,
            PRIMARY KEY (writer, seq)
        )""",
        # As `credential_switches`, for one tenant. The row with an empty name freezes the tenant.
        """CREATE TABLE tenant_switches (
            tenant      TEXT NOT NULL,
            name        TEXT NOT NULL,
            disabled_by TEXT,
            disabled_at REAL,
            PRIMARY KEY (tenant, name)
        )""",
        # A stored switch stopped one name. Widening it to the secret would cut running grants off.
        "ALTER TABLE credential_switches ADD COLUMN name_only INTEGER NOT NULL DEFAULT 0",
        "UPDATE credential_switches SET name_only = 1 WHERE disabled_by IS NOT NULL",
        "ALTER TABLE grants ADD COLUMN suspended_by TEXT",
        # A stored suspension is an admin's, unless its event names idleness or a harness.
        """UPDATE grants SET suspended_by = 'admin' WHERE state = 'suspended' AND NOT EXISTS (
            SELECT 1 FROM events AS latest WHERE latest.position = (
                SELECT max(e.position) FROM events AS e
                WHERE e."grant" = grants.id AND e.event = 'grant_suspended'
            ) AND (latest.body LIKE '%"actor":"idle"%' OR (
                SELECT max(role) = 'harness' AND min(role) = 'harness' FROM admin_tokens
                WHERE latest.body LIKE '%"actor":"token:' || name || '"%'
            ))
        )""",
    ),
)


def format_of(db: sqlite3.Connection, path: Path, newest: int = len(MIGRATIONS)) -> int:
    """0 for an empty file. Raises StoreError for one that this release must not touch."""
    # One statement, so that another process's migration is seen whole or not at all.
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(
            f"{path} is another program's database. Move it away, or choose another --state."
        )
    if version > newest:
        raise StoreError(
            f"{path} has format {version}, and this release knows formats up to {newest}. "
            "Upgrade the gateway, or choose another --state."
        )
    return int(version)


def migrate(
    db: sqlite3.Connection, path: Path, migrations: Sequence[Migration] = MIGRATIONS
) -> None:
    """All the way or not at all. Any number of processes may call this at once."""
    newest = len(migrations)
    if format_of(db, path, newest) == newest:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Another process may have done the work while this one waited for the lock.
        for migration in migrations[format_of(db, path, newest) :]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {newest}")
