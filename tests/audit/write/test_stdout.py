"""The copy of the log on standard output, through real pipes."""

import asyncio
import fcntl
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.audit.write.stdout import LineWriter, PrintingStore
from gateway.core.errors import Denial
from gateway.storage.errors import StoreError
from gateway.storage.sqlite.store import SqliteStore
from tests.audit.kit import Impatient, child, decide, recording, rows, until, verified

LONG = "/" + "a" * 4_000  # With the rest of its event, more than the pipe holds.
WORKERS = """
import os, sys
from collections import deque
from gateway.audit.write.stdout import LineWriter

outlet = LineWriter(1)
for letter in b"abc":
    if os.fork() == 0:
        for _ in range(20):
            outlet.write(deque([bytes([letter]) * 100_000 + b"\\n"]))
        os._exit(0)
for _ in range(3):
    os.wait()
"""
KILLED = """
import os, sys
from collections import deque
from gateway.audit.write.stdout import LineWriter

outlet = LineWriter(1)
if (pid := os.fork()) == 0:
    outlet.write(deque([b"a" * 2_000_000 + b"\\n"]))
os.kill(pid, int(input()))
os.wait()
outlet.write(deque([b"whole\\n"]))
outlet.write(deque([b"next\\n"]))
"""


@pytest.fixture
def pipe():
    ends = os.pipe()
    fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, 4096)
    with open(ends[0], "rb") as reader, open(ends[1], "wb") as writer:  # noqa: PTH123
        yield reader, writer


@pytest.mark.parametrize("blocking", [True, False])
def test_while_nobody_reads_requests_are_refused_and_then_nothing_is_missing(
    tmp_path, pipe, blocking
):
    path, (reader, writer) = tmp_path / "gateway.db", pipe
    os.set_blocking(writer.fileno(), blocking)
    reading = threading.Event()

    async def run():
        store = Impatient(PrintingStore(SqliteStore(path), LineWriter(writer.fileno())))
        async with recording(store) as recorder:
            with store.hurried(), pytest.raises(Denial, match="could not be recorded"):
                await decide(recorder, path=LONG)
            assert not recorder.healthy
            recorder.change("grant_revoked", actor="operator")
            reading.set()
            await until(lambda: recorder.healthy)
            await decide(recorder, path="/after")

    with ThreadPoolExecutor(1) as pool:
        printed = pool.submit(lambda: reading.wait() and reader.read())
        try:
            asyncio.run(run())
        finally:
            reading.set()
            writer.close()
    assert list(map(json.loads, printed.result().splitlines())) == verified(path)
    assert len(verified(path, "grant_revoked")) == 1
    assert {(row["path"], row["decision"]) for row in rows(path) if row["path"]} == {
        (LONG, "deny"),
        ("/after", "allow"),
    }


def test_once_the_reader_has_gone_every_request_is_refused(tmp_path, pipe, caplog):
    async def run():
        store = PrintingStore(SqliteStore(tmp_path / "gateway.db"), LineWriter(pipe[1].fileno()))
        async with recording(store) as recorder:
            await decide(recorder)
            pipe[0].close()
            for _ in range(2):
                with pytest.raises(Denial):
                    await decide(recorder)

    asyncio.run(run())
    assert "Broken pipe" in caplog.records[0].fields["cause"]


@pytest.mark.parametrize("stored", [True, False])
def test_a_commit_in_doubt_is_printed_only_if_it_was_stored(tmp_path, stored):
    class Doubtful(SqliteStore):
        def append(self, events, timeout):
            if stored:
                super().append(events, timeout)
            raise StoreError("the answer was lost")

    body = '{"writer":"w","seq":1}'
    with (tmp_path / "out").open("wb") as out:
        store = PrintingStore(Doubtful(tmp_path / "gateway.db"), LineWriter(out.fileno()))
        with pytest.raises(StoreError):
            store.append([(body, b"")], 1)
        assert [store.holds("w", 1), store.holds("w", 1)] == [stored, stored]
        store.close()
    assert (tmp_path / "out").read_text() == f"{body}\n" * stored


def test_workers_do_not_mix_lines_that_are_longer_than_the_pipe():
    lines = child(WORKERS).communicate()[0].splitlines()
    assert sorted((set(line).pop(), len(set(line)), len(line)) for line in lines) == [
        (letter, 1, 100_000) for letter in "abc" for _ in range(20)
    ]


def test_a_worker_that_is_killed_within_a_line_spoils_no_other():
    with child(KILLED) as process:
        assert process.stdout.read(1) == "a"
        print(int(signal.SIGKILL), file=process.stdin, flush=True)
        assert process.stdout.read().splitlines()[1:] == ["whole", "next"]
