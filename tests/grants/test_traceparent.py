import asyncio
import sqlite3
from contextlib import closing

import pytest

from gateway.core.http.traceparent import EXAMPLE
from gateway.grants.records import GrantError
from gateway.storage.postgres import migrations as postgres_migrations
from gateway.storage.repositories import grants
from gateway.storage.sqlite import migrations
from tests import databases
from tests.grants.world import in_a_world

OTHER = f"00-{'ab' * 16}-{'cd' * 8}-00"


@in_a_world
async def test_traceparent_is_stored_moved_and_removed_for_every_worker(world):
    grant, token = await world.a.create(traceparent=f" {EXAMPLE.upper()}\r\n")
    held = await world.b.identify(token)
    assert held.grant.traceparent == world.events[-1][2]["traceparent"] == EXAMPLE
    for given, kept in ((OTHER, OTHER), (None, OTHER), ("", None)):
        await world.a.grants.update(grant.id, actor="ann", traceparent=given, ttl=60)
        await world.b.registry.refresh()
        assert held.grant.traceparent == kept
    with pytest.raises(GrantError, match=r"no W3C traceparent.*such as"):
        await world.a.grants.update(grant.id, actor="ann", traceparent=EXAMPLE[3:35])

    first, _ = await world.a.create(idempotency_key="k", traceparent=EXAMPLE)
    again, _ = await world.a.create(idempotency_key="k", traceparent=OTHER)
    assert again.id == first.id
    assert (await world.b.grants.get(first.id)).traceparent == OTHER


@pytest.mark.parametrize("kind", databases.KINDS)
def test_grant_from_before_the_column_is_kept_and_has_none(kind, request, tmp_path):
    before = migrations.MIGRATIONS[:3]
    assert "traceparent" not in str(before) and "traceparent" in str(migrations.MIGRATIONS[3])
    with databases.fresh(request, kind, tmp_path / "state", migrated=False) as database:
        if kind == "sqlite":
            with closing(sqlite3.connect(database.path, isolation_level=None)) as db:
                migrations.migrate(db, database.path, before)
        else:
            postgres_migrations.migrate(database.parsed, before)
        database.execute(
            "INSERT INTO grants (id, tenant, params, labels, state, created, expires, idle_since, "
            "token_hash, made_with, version) "
            "VALUES ('old', 'acme', '{}', '{}', 'active', 1, 2, 1, 'h', 'm', 1)"
        )
        database.store().close()

        async def read():
            opened = database.open()
            try:
                return await opened.read(lambda db: grants.by_id(db, "old"))
            finally:
                await opened.close()

        grant = asyncio.run(read())
    assert (grant.tenant, grant.version, grant.traceparent) == ("acme", 1, None)
