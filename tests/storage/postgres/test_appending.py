"""`gateway audit setup`, and what its role can and cannot do."""

import asyncio
import os
from contextlib import closing

import psycopg
import pytest
from click.testing import CliRunner
from psycopg import errors

from gateway.audit.verify.summary import PRUNER
from gateway.cli.commands.audit import audit
from gateway.core.errors import Denial
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.appending import AppendingStore, set_up
from gateway.storage.postgres.migrations import MIGRATIONS, migrate
from gateway.storage.schema import NEWEST
from tests.audit.kit import decide, recording, verified
from tests.databases import fresh
from tests.storage.postgres.test_store import events

SETUP = "gateway audit setup"


def new_role(database, name, options=""):
    role = f"{name}_{database.name}"
    database.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p' {options}")
    url = f"postgresql://{role}:p@127.0.0.1:{database.server.port}/{database.name}"
    return role, DatabaseUrl.parse(url, "--audit-database")


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory):
    with fresh(request, "postgres", tmp_path_factory.mktemp("state"), migrated=False) as database:
        database.role, database.appending = new_role(database, "sidecar")
        migrate(database.parsed)
        database.execute(f"GRANT ALL ON events, grants TO {database.role}")
        for _ in range(2):
            set_up(database.parsed, database.role)
        yield database


@pytest.fixture
def log(shared):
    shared.execute("TRUNCATE events")
    return shared


def test_the_role_is_refused_everything_but_appending(log):
    with closing(AppendingStore(log.appending)) as store:
        store.append(events(1, 2), 1)
        assert (store.holds("w", 2), store.holds("w", 3)) == (True, False)
        sessions = f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{log.role}'"
        assert log.execute(sessions) == [(1,)]
    tables = [
        t for (t,) in log.execute("SELECT tablename FROM pg_tables WHERE schemaname='public'")
    ]
    assert {"events", "grants"} <= set(tables)
    forms = "SELECT 1 FROM {}", "DELETE FROM {}", "TRUNCATE {}", "INSERT INTO {} DEFAULT VALUES"
    forms += "BEGIN; LOCK {}", "DROP TABLE {}", "COPY {} TO STDOUT"
    attempts = [form.format(table) for table in tables for form in forms] + [
        "SELECT * FROM requests",
        "UPDATE events SET body = '{}'",
        "UPDATE grants SET state = 'active'",
        "INSERT INTO events (position, body, hash) OVERRIDING SYSTEM VALUE VALUES (9, '{}', '')",
        "SELECT setval('events_position_seq', 1)",
        "ALTER TABLE events DISABLE TRIGGER in_turn",
        "DROP FUNCTION gateway_audit.append_v1",
        "CREATE TABLE public.mine ()",
        "CREATE TABLE gateway_audit.mine ()",
        "SET ROLE gateway",
    ]
    with psycopg.connect(log.appending.text, autocommit=True) as db:
        for attempt in attempts:
            with pytest.raises(errors.InsufficientPrivilege):
                db.execute(attempt)
            db.execute("ROLLBACK")


def test_the_roles_own_table_does_not_stand_in_for_the_log(log):
    [(body, digest)] = events(1)
    with psycopg.connect(log.appending.text, autocommit=True) as db:
        db.execute("CREATE TEMP TABLE events (body TEXT, hash BYTEA, writer TEXT, seq BIGINT)")
        db.execute("SELECT gateway_audit.append_v1(%s::text[], %s::bytea[])", ([body], [digest]))
    assert log.execute("SELECT body FROM events") == [(body,)]


@pytest.mark.parametrize(
    "batch",
    [events(1, writer=PRUNER), events(1, 1), events(0), [("{}", b"")], events(*range(1, 1002))],
    ids=["a prune marker", "a seq twice", "seq 0", "no chain", "too many"],
)
def test_a_commit_that_no_gateway_makes_is_refused_whole(log, batch):
    with closing(AppendingStore(log.appending)) as store, pytest.raises(StoreError):
        store.append(events(1, writer="first") + batch, 1)
    assert log.execute("SELECT 1 FROM events") == []


@pytest.mark.parametrize("committed", [False, True])
def test_a_commit_in_doubt_is_settled(log, committed):
    class Doubtful(AppendingStore):
        def append(self, events, timeout):
            lost = any('"id":"doubt","tenant"' in body for body, _ in events)
            if committed or not lost:
                super().append(events, timeout)
            if lost:
                # The server keeps the old session, as after a broken network.
                with self.pool.session() as session, open(os.devnull) as nothing:  # noqa: PTH123
                    stale.append((session.info.backend_pid, os.dup(session.fileno())))
                    os.dup2(nothing.fileno(), session.fileno())
                    session.close()
                raise StoreError("the answer was lost")

    async def run():
        async with recording(Doubtful(log.appending), timeout=60) as recorder:
            with pytest.raises(Denial):
                await decide(recorder, id="doubt")
            await decide(recorder, id="after")

    stale = []
    asyncio.run(run())
    assert len(verified(log, "decision")) == 1 + committed
    [(pid, descriptor)] = stale
    assert log.execute(f"SELECT 1 FROM pg_locks WHERE pid = {pid} AND locktype = 'advisory'") == []
    os.close(descriptor)


def test_a_role_that_sits_on_the_lock_stalls_others_until_its_session_is_ended(log):
    """The manual says so."""
    [(body, digest)] = events(1, writer="thief")
    thief = psycopg.connect(log.appending.text)
    with closing(thief), closing(AppendingStore(log.appending)) as store:
        thief.execute("SELECT gateway_audit.append_v1(%s::text[], %s::bytea[])", ([body], [digest]))
        with store.pool.session() as session:
            session.execute("SET lock_timeout = 1")
        with pytest.raises(StoreError, match="is locked"):
            store.append(events(1), 1)
        log.execute(f"SELECT pg_terminate_backend({thief.info.backend_pid}, 60000)")
        store.append(events(1), 1)
    assert log.execute("SELECT writer FROM events") == [("w",)]


def test_tables_of_another_release_are_appended_to(postgres):
    role, url = new_role(postgres, "sidecar")
    set_up(postgres.parsed, role)
    migrate(postgres.parsed, {**MIGRATIONS, NEWEST + 1: ["ALTER TABLE events ADD later TEXT"]})
    for seq, version in enumerate((NEWEST + 1, 1), 1):
        postgres.execute(f"UPDATE gateway_format SET version = {version}")
        with closing(AppendingStore(url)) as store:
            store.append(events(seq), 1)
    assert postgres.execute("SELECT count(*) FROM events") == [(2,)]
    for removal in ("FUNCTION gateway_audit.holds_v1", "SCHEMA gateway_audit CASCADE"):
        postgres.execute(f"DROP {removal}")
        with pytest.raises(StoreError, match=SETUP):
            AppendingStore(url)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("super", "SUPERUSER", "powers of"),
        ("creator", "CREATEROLE", "powers of"),
        ("reader", "NOINHERIT IN ROLE pg_read_all_data", "powers of pg_read_all_data"),
        ("member", "IN ROLE gateway", "powers of"),
    ],
)
def test_setup_refuses_a_role_that_could_do_more(log, name, options, cause):
    role, _ = new_role(log, name, options)
    with pytest.raises(StoreError, match=cause):
        set_up(log.parsed, role)


@pytest.mark.parametrize("right", ["SELECT (host) ON events", "CREATE ON SCHEMA public"])
def test_setup_refuses_while_everyone_has_more_and_then_lets_nobody_in(log, right):
    role, url = new_role(log, right[:6].lower())
    log.execute(f"GRANT {right} TO PUBLIC")
    try:
        with pytest.raises(StoreError, match="could do more than append"):
            set_up(log.parsed, role)
    finally:
        log.execute(f"REVOKE {right} FROM PUBLIC")
    with pytest.raises(StoreError, match=SETUP):
        AppendingStore(url)


def test_a_roles_name_stays_a_name(log):
    name = 'Side"car; %s {x} $body$'
    args = ["setup", "--database", log.url, "--append-role", name]
    missing = CliRunner().invoke(audit, args)
    assert (missing.exit_code, "has no role" in missing.stderr) == (1, True)
    log.execute('CREATE ROLE "Side""car; %s {x} $body$"')
    assert CliRunner().invoke(audit, args).exit_code == 0


def test_the_role_knows_a_pruned_event_as_stored(log):
    marker = '{"writer":"prune","seq":1,"heads":{"w":[2,"00",2,2,false]}}'
    log.execute(f"INSERT INTO events (body, hash) VALUES ('{marker}', '')")
    with closing(AppendingStore(log.appending)) as store:
        assert (store.holds("w", 2), store.holds("w", 3)) == (True, False)
