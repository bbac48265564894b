"""A new database is what a migrated one is, and one from before the first release is refused."""

import re
import shutil
import subprocess

import pytest

from gateway.storage.errors import StoreError
from tests.databases import KINDS, fresh
from tests.stored.make import HERE


def definitions(database):
    if database.url:
        dump = [database.server._programs / "pg_dump", "--schema-only", database.url]
        return re.sub(r"(?m)^\\.*", "", subprocess.check_output(dump, text=True))
    found = database.execute("SELECT name, sql FROM sqlite_master")
    return {name: re.findall(r"\w+|\S", sql or "") for name, sql in found}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def released(request, tmp_path, kind):
    shutil.copytree(HERE / "format-6" / kind, tmp_path, dirs_exist_ok=True)
    with fresh(request, kind, tmp_path / "state", migrated=False) as database:
        if database.url:
            database.execute((tmp_path / "dump.sql").read_text())
        yield database


def test_a_new_database_equals_a_migrated_one(request, tmp_path, kind, released):
    with fresh(request, kind, tmp_path / "new", migrated=False) as new:
        for database in (new, released):
            database.store().close()
        assert "tenant_switches" in definitions(new)
        assert definitions(new) == definitions(released)


def test_a_format_before_the_first_release_is_refused_with_the_way_out(released):
    released.execute(
        "UPDATE gateway_format SET version = 5" if released.url else "PRAGMA user_version = 5"
    )
    before = definitions(released)
    for use in (released.store, released.open, released.reader().hosts):
        with pytest.raises(StoreError, match=r"has format 5.*Start release 0\.1\.0 on it once"):
            use()
    assert definitions(released) == before
