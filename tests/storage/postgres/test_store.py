import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.core.errors import Denial
from gateway.core.values import Outcome
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.migrations import MIGRATIONS, migrate
from gateway.storage.postgres.store import PostgresStore
from gateway.storage.schema import NEWEST
from tests.audit.kit import decide, recording, rows, until, verified

WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted"


def events(*seqs, writer="w"):
    event = {"event": "decision", "writer": writer, "time": "2026"}
    return [(json.dumps({**event, "seq": seq}), bytes(32)) for seq in seqs]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_many_may_migrate_an_empty_database_at_once(postgres):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(migrate, [postgres.parsed] * 8))
    assert postgres.execute("SELECT version FROM gateway_format") == [(NEWEST,)]


def test_migration_is_all_or_nothing_and_keeps_the_events(postgres):
    with closing(postgres.store()) as store:
        store.append(events(1), 60)
    more = ["CREATE TABLE more (a BYTEA)"]
    with pytest.raises(StoreError):
        migrate(postgres.parsed, {**MIGRATIONS, NEWEST + 1: more, NEWEST + 2: ["nonsense"]})
    migrate(postgres.parsed, {**MIGRATIONS, NEWEST + 1: more})
    assert postgres.execute("SELECT seq FROM events") == [(1,)]
    for use in (postgres.store, postgres.open, postgres.reader().hosts):
        with pytest.raises(StoreError, match=f"format {NEWEST + 1}.*Upgrade"):
            use()


def test_another_programs_tables_are_left_alone(postgres):
    postgres.execute("CREATE TABLE events (name TEXT)")
    with pytest.raises(StoreError, match="another program's"):
        postgres.store()
    with pytest.raises(StoreError, match="no gateway has recorded"):
        postgres.reader().hosts()
    assert postgres.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(1,)]


def test_chain_cannot_fork_and_a_failed_append_stores_nothing(postgres):
    with closing(postgres.store()) as store:
        store.append(events(1), 60)
        with pytest.raises(StoreError):
            store.append(events(2, 1), 60)
        assert (store.holds("w", 1), store.holds("w", 2)) == (True, False)


def test_no_position_shows_before_a_lower_one(postgres):
    with closing(postgres.store()) as store, postgres.connect() as slow, ThreadPoolExecutor() as ex:
        with slow.transaction():
            slow.execute("INSERT INTO events (body, hash) VALUES (%s, %s)", *events(1, writer="s"))
            later = ex.submit(store.append, events(1, 2), 60)
            wait_for(lambda: later.done() or postgres.execute(WAITING))
            assert postgres.execute("SELECT position FROM events") == []
        later.result()
    order = postgres.execute("SELECT writer, seq FROM events ORDER BY position")
    assert order == [("s", 1), ("w", 1), ("w", 2)]


def test_commit_that_outlives_its_connection_cannot_land_after_it_was_looked_for(postgres):
    store = postgres.store()
    with store.pool.session() as session:
        wire = socket.fromfd(session.fileno(), socket.AF_INET, socket.SOCK_STREAM)

    def cut():
        wait_for(lambda: postgres.execute(WAITING))
        wire.shutdown(socket.SHUT_RDWR)

    with closing(store), wire, postgres.connect() as other:
        with other.transaction():
            other.execute("INSERT INTO events (body, hash) VALUES (%s, %s)", *events(1, writer="o"))
            threading.Thread(target=cut).start()
            with pytest.raises(StoreError):
                store.append(events(1), 60)
            assert not store.holds("w", 1)
        store.append(events(1, 2), 60)


@pytest.mark.parametrize("committed", [False, True])
def test_commit_in_doubt_is_settled_on_a_new_connection(postgres, committed):
    class Doubtful(PostgresStore):
        def append(self, events, timeout):
            lost = any('"id":"doubt","tenant"' in body for body, _ in events)
            if committed or not lost:
                super().append(events, timeout)
            if lost:
                with self.pool.session() as session:
                    session.close()
                raise StoreError("the answer was lost")

    async def run():
        async with recording(Doubtful(postgres.parsed), timeout=60) as recorder:
            with pytest.raises(Denial):
                await decide(recorder, id="doubt")
            await decide(recorder, id="after")

    asyncio.run(run())
    assert {row["id"] for row in rows(postgres) if row["decision"] == "allow"} == {"after"}
    assert len(verified(postgres, "decision")) == 1 + committed


def test_a_crash_of_the_server_denies_and_then_recovers_with_nothing_lost(postgres):
    postgres.execute(f"ALTER DATABASE {postgres.name} SET synchronous_commit = off")

    async def run():
        shared = postgres.open()
        await shared.read(lambda db: db.execute("SELECT 1"))
        await shared.transaction(lambda db: db.lock("a"))
        async with recording(postgres) as recorder:
            await decide(recorder, id="before")
            postgres.server.stop(crash=True)
            recorder.outcome("before", Outcome(200))
            with pytest.raises(Denial):
                await decide(recorder, id="during")
            with pytest.raises(StoreError, match="cannot be reached"):
                await shared.transaction(lambda db: db.lock("a"))
            postgres.server.start()
            # The first use works, though its connection ended while it was idle.
            await shared.read(lambda db: db.execute("SELECT 1"))
            await until(lambda: recorder.healthy)
            await decide(recorder, id="after")
        await shared.close()

    asyncio.run(run())
    allowed = {row["id"]: row["status"] for row in rows(postgres) if row["decision"] == "allow"}
    assert allowed == {"before": 200, "after": None}
    assert verified(postgres)[-1]["final"]


def test_appending_takes_no_right_to_change_or_read_events(postgres):
    migrate(postgres.parsed)
    role = f"append_{postgres.name}"
    postgres.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT SELECT ON gateway_format TO {role}; "
        f"GRANT INSERT, SELECT (writer, seq) ON events TO {role}"
    )
    url = DatabaseUrl.parse(f"postgresql://{role}:p@{postgres.url.partition('@')[2]}")
    with closing(PostgresStore(url)) as store:
        store.append(events(1), 60)
        assert store.holds("w", 1)


def test_a_server_that_says_nothing_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/d?connect_timeout=2"
        with pytest.raises(StoreError, match="cannot be reached"):
            PostgresStore(DatabaseUrl.parse(url))


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://u:s3cret@{}/d",
        "POSTGRES://u:s3cret@{}/absent\r\n",
        "postgresql://{}/d?user=u&password=s3cret",
        "postgresql://{}/d?user=u&password=a&s3cret",
        "postgresql://{}/d?user=u&password=a&s3cret=b",
        "postgresql://u:s3cret%zz@{}/d",
        "postgresql://u:s3cret%ff@{}/d",
        "postgresql://u:s3cret/a@{}/d",
        "postgresql://u:1/s3cret@{}/d",
        "postgresql://u:a@s3cret@{}/d",
        "postgresql://u:a?s3cret@{}/d",
        "postgresql://u:s3cret",
        "mysql://u:s3cret@{}/d",
        "host={} password=s3cret",
    ],
)
def test_no_message_shows_the_password(postgres_server, form):
    url = None
    with pytest.raises((ValueError, StoreError)) as caught:
        url = DatabaseUrl.parse(form.format(f"127.0.0.1:{postgres_server.port}"))
        PostgresStore(url)
    assert "s3cret" not in f"{caught.value} {caught.value.__cause__} {url} {url!r}"
    assert "--database" in str(caught.value) or "expected postgresql://" in str(caught.value)
