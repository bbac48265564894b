"""The databases that tests of stored state run on."""

import sqlite3
from contextlib import closing, contextmanager

from gateway.storage.database import SqliteDatabase
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.opening import open_reader, open_store
from gateway.storage.sqlite.reader import SqliteReader
from gateway.storage.sqlite.store import SqliteStore

KINDS = ("sqlite", "postgres")


class Sqlite:
    """The file of the state directory `state`, which gateways must be given to share it."""

    url = None
    args = ()

    def __init__(self, state):
        state.mkdir(0o700, exist_ok=True)
        self.state = state
        self.path = state / "gateway.db"

    def open(self, **options):
        return SqliteDatabase(self.path, **options)

    def store(self, **options):
        return SqliteStore(self.path, **options)

    def reader(self):
        return SqliteReader(self.path)

    def execute(self, sql):
        with closing(sqlite3.connect(self.path, 60, isolation_level=None)) as db:
            return db.execute(sql).fetchall()

    @contextmanager
    def locked(self):
        """Nothing can be written during the block."""
        with closing(sqlite3.connect(self.path, 60, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield


class Postgres:
    """A database of its own on `server`. psycopg loads late: most test processes do without."""

    def __init__(self, server, state, *, migrated=True):
        state.mkdir(0o700, exist_ok=True)
        self.state = state
        self.server = server
        self.name = server.create(migrated=migrated)
        self.url = server.url(self.name)
        self.args = ("--database", self.url)
        self.parsed = DatabaseUrl.parse(self.url)

    def open(self, **options):
        from gateway.storage.postgres.database import PostgresDatabase

        return PostgresDatabase(self.parsed, **options)

    def store(self, *, durable=True):
        return open_store(self.parsed, None)

    def reader(self):
        return open_reader(self.parsed, None)

    def connect(self):
        return self.server.connect(self.name)

    def execute(self, sql):
        with self.connect() as db:
            cursor = db.execute(sql)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def locked(self):
        with self.connect() as db, db.transaction():
            tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            db.execute(f"LOCK {', '.join(name for (name,) in tables)} IN EXCLUSIVE MODE")
            yield


@contextmanager
def fresh(request, kind, state, **options):
    """For a fixture: an empty database of this kind."""
    if kind == "sqlite":
        yield Sqlite(state)
        return
    database = Postgres(request.getfixturevalue("postgres_server"), state, **options)
    yield database
    database.server.drop(database.name)
