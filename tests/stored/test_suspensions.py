"""Format 6 did not store who suspended a grant, so its migration asks the audit log."""

import asyncio
import json
import shutil

import pytest

from gateway.storage.repositories import grants
from tests.databases import KINDS, fresh
from tests.stored.make import HERE


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("last_actor", "expected"),
    [("token:admin", "admin"), ("token:gone", "admin"), ("token:live", None), ("idle", None)],
)
def test_a_stored_suspension_is_an_admins_unless_the_log_says_otherwise(
    request, tmp_path, kind, last_actor, expected
):
    shutil.copytree(HERE / "format-6" / kind, tmp_path, dirs_exist_ok=True)
    with fresh(request, kind, tmp_path / "state", migrated=False) as stored:
        if stored.url:
            stored.execute((tmp_path / "dump.sql").read_text())
        [(id,)] = stored.execute("SELECT id FROM grants WHERE state = 'suspended'")
        event = {"event": "grant_suspended", "actor": last_actor, "grant": id}
        body = json.dumps(event, separators=(",", ":"))
        stored.execute(f"INSERT INTO events (body, hash) VALUES ('{body}', '')")
        stored.execute("UPDATE admin_tokens SET role = 'harness' WHERE name = 'live'")

        async def migrated():
            database = stored.open()
            try:
                return await database.read(lambda db: grants.by_id(db, id))
            finally:
                await database.close()

        assert asyncio.run(migrated()).suspended_by == expected
