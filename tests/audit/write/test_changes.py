"""A change and its event, through the outbox and into the log."""

import asyncio
import json
from functools import partial

import pytest

from gateway.audit.write.changes import Changes, Event
from gateway.audit.write.outbox import OutboxRelay
from gateway.storage.errors import StoreError
from tests.audit.kit import KEY, verified
from tests.databases import Sqlite

ALL = 1e18


class Process:
    """`fault` is raised once: "before" or "after" a transaction's commit."""

    def __init__(self, database, log=None):
        self.database, self.fault = database.open(timeout=60), None
        self.read = self.database.read
        self.changes = Changes(self, lambda: KEY)
        self.relay = OutboxRelay(self, self.changes, (log or database).store)

    async def transaction(self, work):
        fault, self.fault = self.fault, None

        def failing(db):
            result = work(db)
            if fault == "before":
                raise StoreError("rolled back")
            return result

        result = await self.database.transaction(failing)
        if fault == "after":
            raise StoreError("the answer was lost")
        return result

    async def change(self, name):
        def work(db, events):
            db.execute("INSERT INTO credential_switches (name) VALUES (?)", (name,))
            events.append(Event("credential_disabled", "ann", fields={"credential": name}))

        await self.changes.commit(work)


@pytest.fixture
def start(database):
    """Gives `run`, and makes a Process."""
    started = []
    with asyncio.Runner() as runner:

        def start(log=None):
            started.append(Process(database, log))
            return started[-1]

        start.run = runner.run
        yield start
        for process in started:
            runner.run(process.relay.close())
            runner.run(process.database.close())


def recorded(log):
    return [event["credential"] for event in verified(log, "credential_disabled")]


def changed(database):
    return sorted(name for (name,) in database.execute("SELECT name FROM credential_switches"))


@pytest.mark.parametrize(("fault", "left"), [("before", ["a", "c"]), ("after", ["a", "b", "c"])])
@pytest.mark.parametrize("copied_meanwhile", [False, True])
def test_a_failed_commit_leaves_both_or_neither(database, start, fault, left, copied_meanwhile):
    process = start()
    start.run(process.change("a"))
    process.fault = fault
    with pytest.raises(StoreError):
        start.run(process.change("b"))
    if copied_meanwhile:
        start.run(process.relay.copy(None, ALL))
    start.run(process.change("c"))
    start.run(process.relay.copy(None, ALL))
    assert recorded(database) == changed(database) == left


def test_concurrent_changes_and_copiers_record_each_event_once(database, start):
    processes = [start(), start(), start()]

    async def copy_while(changing, process):
        while not changing.done():
            await process.relay.copy(None, ALL)
        await process.relay.copy(None, ALL)

    async def everything():
        changing = asyncio.gather(*(processes[n % 2].change(f"c{n}") for n in range(40)))
        await asyncio.gather(changing, *map(partial(copy_while, changing), processes))

    start.run(everything())
    assert sorted(recorded(database)) == changed(database)
    assert len(changed(database)) == 40
    assert len({event["writer"] for event in verified(database)}) == 2
    assert database.execute("SELECT * FROM outbox") == []


def test_an_event_that_was_copied_but_not_deleted_is_not_copied_again(database, start):
    killed = start()
    start.run(killed.change("a"))
    killed.fault = "before"
    with pytest.raises(StoreError):
        start.run(killed.relay.copy(None, ALL))
    start.run(killed.change("b"))
    start.run(start().relay.copy(None, ALL))
    assert recorded(database) == ["a", "b"]


def test_the_rest_of_a_chain_waits_for_the_log_that_has_its_start(database, start, tmp_path):
    first, other = start(), Sqlite(tmp_path / "other")
    start.run(first.change("a"))
    start.run(first.relay.copy(None, ALL))
    start.run(first.change("b"))
    second = start(other)
    start.run(second.change("c"))
    start.run(second.relay.copy(None, ALL))
    start.run(start().relay.copy(None, ALL))
    assert (recorded(database), recorded(other)) == (["a", "b"], ["c"])


def test_a_process_that_stops_ends_its_chain(database, start):
    process = Process(database)
    start.run(process.change("a"))
    start.run(process.relay.close())
    start.run(process.database.close())
    [(last,)] = database.execute("SELECT body FROM events ORDER BY position DESC LIMIT 1")
    assert (recorded(database), json.loads(last)["final"]) == (["a"], True)
