"""Promise 5 when the store is locked, full, stuck or shared, and when the process is killed."""

import asyncio
import json
import threading
from contextlib import ExitStack

import pytest

from gateway.core.errors import Denial, Reason
from gateway.core.values import Outcome
from gateway.storage.errors import StoreError
from gateway.storage.sqlite.store import SqliteStore
from tests.audit.kit import Impatient, child, decide, locked, recording, rows, until, verified

PRELUDE = """
import asyncio, json, resource, sys
from pathlib import Path
from gateway.core.errors import Denial
from gateway.core.values import Outcome
from tests.audit.kit import decide, recording, until
path = Path(sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gateway.db"


async def refused(recorder, id):
    with pytest.raises(Denial) as caught:
        await decide(recorder, id=id)
    assert caught.value.reason is Reason.AUDIT_UNAVAILABLE
    assert not recorder.healthy


def allowed(database):
    return {row["id"] for row in rows(database) if row["decision"] == "allow"}


def test_locked_store_denies_and_then_recovers_with_no_traffic(database, caplog):
    async def run():
        async with recording(store := Impatient(database.store())) as recorder:
            await decide(recorder, id="before")
            with database.locked(), store.hurried():
                recorder.outcome("before", Outcome(200))
                recorder.change("policy_loaded", actor="operator")
                await asyncio.gather(*[refused(recorder, f"during{n}") for n in range(100)])
            await until(lambda: recorder.healthy)
            await decide(recorder, id="after")

    asyncio.run(run())
    assert allowed(database) == {"before", "after"}
    assert rows(database)[-1]["status"] == 200
    assert len(verified(database, "policy_loaded")) == 1
    [counted] = verified(database, "denials_counted")
    assert (counted["reason"], counted["details"]["count"]) == ("audit_unavailable", 100)
    assert [r.msg for r in caplog.records if r.levelname == "ERROR"] == ["audit_unavailable"]


def test_caller_stops_waiting_for_a_locked_postgresql_and_the_late_row_is_a_denial(postgres):
    async def run():
        async with recording(postgres, timeout=1) as recorder:
            await until(lambda: recorder.healthy and verified(postgres, "checkpoint"))
            with postgres.locked():
                await refused(recorder, "late")
            await until(lambda: verified(postgres, "outcome"))

    asyncio.run(run())
    assert [event["id"] for event in verified(postgres, "decision")] == ["late"]
    assert not allowed(postgres)


def test_loop_runs_on_while_a_decision_waits_for_a_lock(database):
    async def run():
        async with recording(database, timeout=60) as recorder:
            with database.locked():
                waiting = asyncio.create_task(decide(recorder))
                assert not (await asyncio.wait([waiting], timeout=0.1))[0]
            return await waiting

    assert {asyncio.run(run())} == allowed(database)


def test_start_and_close_survive_a_locked_store(path, caplog):
    async def run():
        store = SqliteStore(path)
        with locked(path):
            async with recording(store, timeout=0.2) as recorder:
                await refused(recorder, "during")

    asyncio.run(run())
    assert verified(path) == []
    assert "audit_closed_unsigned" in caplog.messages


def test_queue_overflow_is_recorded_as_a_count(database):
    async def run():
        store = Impatient(database.store())
        async with recording(store, queue_size=20_000) as recorder:
            with database.locked(), store.hurried():
                for n in range(1000):
                    recorder.outcome(str(n), Outcome(200))
                await refused(recorder, "during")
            await until(lambda: recorder.healthy)

    asyncio.run(run())
    kept = sum(event["id"] != "during" for event in verified(database, "outcome"))
    assert 100 < kept < 200
    assert [event["count"] for event in verified(database, "events_lost")] == [1000 - kept]


@pytest.mark.parametrize("committed", [False, True])
def test_commit_in_doubt_leaves_no_gap_fork_or_allowed_row(path, committed):
    class Doubtful(SqliteStore):
        def append_now(self, events):
            if "doubt" not in events[-1][0]:
                return super().append_now(events)
            if committed:
                self.append(events, 60)
            raise StoreError("the answer was lost")

    async def run():
        async with recording(Doubtful(path)) as recorder:
            recorder.change("policy_loaded", actor="operator")
            await refused(recorder, "doubt")
            await decide(recorder, id="after")

    asyncio.run(run())
    assert allowed(path) == {"after"}
    assert len(verified(path, "decision")) == 1 + committed
    assert len(verified(path, "policy_loaded")) == 1


def test_commit_that_ends_after_its_caller_was_denied_is_shown_as_denied(path):
    release = threading.Event()

    class Stuck(SqliteStore):
        def append_now(self, events):
            return not any('"late"' in body for body, _ in events) and super().append_now(events)

        def append(self, events, timeout):
            if any('"late"' in body for body, _ in events):
                release.wait(60)
            super().append(events, 60)

    async def run():
        async with recording(Stuck(path), timeout=1) as recorder:
            await refused(recorder, "late")
            await refused(recorder, "behind")
            release.set()
            await until(lambda: verified(path, "outcome"))

    asyncio.run(run())
    assert [event["id"] for event in verified(path, "decision")] == ["late"]
    assert {(row["decision"], row["reason"]) for row in rows(path)} == {
        ("deny", "audit_unavailable")
    }


def test_full_disk_denies_and_then_recovers(path):
    script = """
async def run():
    async with recording(path) as recorder:
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, hard))
        ids, reasons = [], []
        for _ in range(100):
            try:
                ids.append(await decide(recorder))
                recorder.outcome(ids[-1], Outcome(200))
            except Denial as denial:
                reasons.append(denial.reason)
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        await until(lambda: recorder.healthy)
        ids.append(await decide(recorder))
        recorder.outcome(ids[-1], Outcome(200))
    print(json.dumps([ids, reasons]))
asyncio.run(run())
"""
    ids, reasons = json.loads(child(PRELUDE + script, path).communicate()[0])
    assert set(reasons) == {"audit_unavailable"}
    assert allowed(path) == set(ids) == {event["id"] for event in verified(path, "outcome")}


def test_kill_9_loses_no_decision_that_returned(path):
    script = """
async def load(recorder):
    while True:
        print(await decide(recorder), flush=True)
async def run():
    async with recording(path) as recorder:
        await asyncio.gather(*[load(recorder) for _ in range(16)])
asyncio.run(run())
"""
    with child(PRELUDE + script, path) as process:
        ids = [process.stdout.readline() for _ in range(2000)]
        process.kill()
        ids += process.stdout.readlines()
    assert {id.strip() for id in ids if len(id) > 32} <= allowed(path)
    assert len(verified(path, "decision")) >= 2000


def test_processes_that_start_at_once_share_one_new_file(path):
    script = """
print(flush=True)
input()
async def run():
    async with recording(path, timeout=60) as recorder:
        for _ in range(300):
            recorder.outcome(await decide(recorder), Outcome(200))
asyncio.run(run())
"""
    with ExitStack() as stack:
        processes = [stack.enter_context(child(PRELUDE + script, path)) for _ in range(4)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            print(file=process.stdin, flush=True)
        assert [process.wait() for process in processes] == [0] * 4
    assert [row["status"] for row in rows(path)] == [200] * 1200
    assert len({event["writer"] for event in verified(path) if event.get("final")}) == 4
