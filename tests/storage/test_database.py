import asyncio

import pytest

from gateway.storage.database import SqliteDatabase
from gateway.storage.errors import StoreError

ADD = "INSERT INTO credential_switches (name) VALUES (?)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gateway.db"


@pytest.fixture
def opened(database):
    opened = database.open(timeout=0.1)
    yield opened
    asyncio.run(opened.close())


def names(database):
    query = "SELECT name FROM credential_switches ORDER BY name"
    return [name for (name,) in asyncio.run(database.read(lambda db: db.execute(query).fetchall()))]


def add(database, name):
    asyncio.run(database.transaction(lambda db: db.execute(ADD, (name,))))


def test_work_that_raises_leaves_nothing_behind(opened):
    def work(db):
        db.execute(ADD, ("a",))
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(opened.transaction(work))
    add(opened, "b")
    assert names(opened) == ["b"]


def test_a_read_cannot_write(opened):
    with pytest.raises(StoreError):
        asyncio.run(opened.read(lambda db: db.execute(ADD, ("a",))))


def test_a_half_read_cursor_does_not_hide_later_commits(opened):
    for name in "abc":
        add(opened, name)
    kept = asyncio.run(opened.read(lambda db: db.execute("SELECT * FROM credential_switches")))
    add(opened, "d")
    assert names(opened) == list("abcd")
    del kept


def test_another_writers_lock_stops_transactions_but_not_reads(opened, database):
    with database.locked():
        with pytest.raises(StoreError, match="locked by another process"):
            add(opened, "a")
        assert names(opened) == []
    add(opened, "a")


def test_transactions_that_lock_one_name_lose_no_update(database):
    def count(db):
        db.lock("counter")
        [n] = db.execute("SELECT count(*) FROM credential_switches").fetchone()
        db.execute(ADD, (str(n),))
        return n

    async def race():
        both = [database.open(timeout=60) for _ in range(2)]
        seen = await asyncio.gather(*(each.transaction(count) for each in both * 10))
        await asyncio.gather(*(each.close() for each in both))
        return seen

    assert sorted(asyncio.run(race())) == list(range(20))


def test_a_deleted_file_is_not_read_from_memory(path):
    opened = SqliteDatabase(path)
    path.unlink()
    with pytest.raises(StoreError, match="moved or deleted"):
        names(opened)
    asyncio.run(opened.close())


def test_a_closed_database_says_so(opened):
    asyncio.run(opened.close())
    with pytest.raises(StoreError, match="closed"):
        names(opened)


def test_values_come_back_as_they_went_in(opened):
    values = ("a\0b\uffff0\uffff'%s?\\é", b"\0\xff'", 2**62, None)
    insert = "INSERT INTO refresh_tokens (key, sealed, version, holder, held_until) VALUES "

    def work(db):
        db.execute(f"{insert}(?, ?, ?, ?, ?)", (*values, 1790000000.123456))
        found = "SELECT key, sealed, version, holder, held_until, '%' FROM refresh_tokens"
        row = db.execute(f"{found} WHERE key = ? AND ? IS NOT NULL", values[:1] * 2).fetchone()
        return row, db.execute("SELECT sum(version) FROM refresh_tokens").fetchone()[0]

    row, total = asyncio.run(opened.transaction(work))
    assert row == (*values, 1790000000.123456, "%")
    assert (total, type(total)) == (2**62, int)


def test_text_is_in_the_order_of_its_bytes(opened):
    for name in "aB_é":
        add(opened, name)
    assert names(opened) == list("B_aé")


def test_a_read_sees_one_moment(opened, database):
    def work(db):
        count = "SELECT count(*) FROM credential_switches"
        before = db.execute(count).fetchall()
        database.execute("INSERT INTO credential_switches (name) VALUES ('a')")
        return before, db.execute(count).fetchall()

    assert asyncio.run(opened.read(work)) == ([(0,)], [(0,)])


def test_reads_do_not_queue_behind_waiting_transactions(database):
    async def run():
        opened = database.open(timeout=60)
        with database.locked():
            adding = asyncio.gather(
                *(opened.transaction(lambda db, n=n: db.execute(ADD, (n,))) for n in "abcdefghij")
            )
            await asyncio.sleep(0)
            await opened.read(lambda db: db.execute("SELECT 1 FROM credential_switches"))
            assert not adding.done()
        await adding
        await opened.close()

    asyncio.run(run())
