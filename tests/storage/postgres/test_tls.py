"""`hostaddr` takes every connection to the test's own server, whatever the host is called."""

import os
from contextlib import closing

import pytest
from psycopg.conninfo import conninfo_to_dict

from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.connection import PostgresPool
from gateway.storage.postgres.tls import verifies_by_default
from tests.e2e.kit.pki import Authority
from tests.postgres_server import PostgresServer


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    services = "[far]\nhost=db.test\n[set]\nhost=db.test\nsslmode=require\n[near]\nport=1\n"
    (tmp_path / ".pg_service.conf").write_text(services)


@pytest.mark.parametrize(
    ("rest", "environ", "verifies"),
    [
        ("db.test/d", {}, True),
        ("localhost,db.test/d", {}, True),
        ("localhost/d?hostaddr=192.0.2.7", {}, True),
        ("/d", {"PGHOST": "db.test"}, True),
        ("/d?service=far", {}, True),
        ("/d?service=unknown", {}, True),
        ("/d?service=near", {}, False),
        ("/d", {"PGSERVICE": "set"}, False),
        ("db.test/d", {"PGSSLMODE": "prefer"}, False),
        ("db.test/d?sslmode=disable", {}, False),
        ("localhost,127.0.0.1,[::1]/d", {}, False),
        ("/d?host=/run/postgresql", {}, False),
        ("/d", {}, False),
    ],
)
def test_only_a_remote_host_with_no_sslmode_gets_the_default(monkeypatch, rest, environ, verifies):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    assert verifies_by_default(conninfo_to_dict(f"postgresql://{rest}")) == verifies


def test_a_remote_server_must_prove_its_name(tmp_path):
    def encrypted(host, more=""):
        url = server.url("postgres").replace("127.0.0.1", host) + f"?hostaddr=127.0.0.1{more}"
        with (
            closing(PostgresPool(DatabaseUrl.parse(url), 5, writes=False)) as pool,
            pool.session() as db,
        ):
            return db.pgconn.ssl_in_use

    def refused(*args):
        with pytest.raises(StoreError, match=r"sslrootcert=FILE.*--database.*sslmode=prefer"):
            encrypted(*args)

    ours, other, server = Authority(tmp_path), Authority(tmp_path), PostgresServer()
    try:
        refused("db.test")
        assert not encrypted("db.test", "&sslmode=prefer")
        server.serve_tls(*ours.issue("db.test"))
        assert encrypted("db.test", f"&sslrootcert={ours.certificate}")
        refused("db.test")
        refused("db.test", f"&sslrootcert={other.certificate}")
        refused("another.test", f"&sslrootcert={ours.certificate}")
    finally:
        server.remove()
