import asyncio

from gateway.credentials.kill_switch import KillSwitch
from gateway.server.admin.credential_admin import CredentialAdmin
from gateway.storage.database import SqliteDatabase
from tests.audit.changes import Noted


def test_credential_of_a_loaded_policy_is_unused_before_any_grant_has_it(tmp_path):
    async def healths():
        database = SqliteDatabase(tmp_path / "gateway.db")
        try:
            switches = KillSwitch(database)
            await switches.note(["earlier", "loaded", "off"])
            board = CredentialAdmin(switches, Noted(database), loaded=lambda: ["loaded", "off"])
            await board.disable("off", "token:admin")
            return {row.name: row.health for row in await board.statuses()}
        finally:
            await database.close()

    assert asyncio.run(healths()) == {"earlier": "unknown", "loaded": "unused", "off": "disabled"}
