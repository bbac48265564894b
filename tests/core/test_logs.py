import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.core.logs import Formatter, LogWriter


def record(**fields):
    return logging.makeLogRecord(
        {"name": "gateway.x", "levelname": "INFO", "msg": "happened", "fields": fields}
    )


def test_a_json_line_has_time_level_and_event_whatever_the_fields():
    entry = record(event="forged", count=2)
    entry.created = 1.5
    assert json.loads(Formatter("json").format(entry)) == {
        "time": "1970-01-01T00:00:01.500Z",
        "level": "info",
        "event": "happened",
        "count": 2,
    }


@given(st.text())
@example("a\nb\r\x1b[2J\x7f\x9b\u202e\u2028\udc80")
def test_no_value_can_start_a_line_or_drive_a_terminal(text):
    assert Formatter("text").format(record(path=text, nested=[text])).isprintable()
    line = Formatter("json").format(record(path=text))
    assert line.isprintable()
    assert json.loads(line)["path"] == text


def test_a_value_in_text_cannot_pass_for_another_field():
    line = Formatter("text").format(record(host="a.example", path="/ rule=x", rule=None))
    assert line.endswith(' happened host=a.example path="/ rule=x"')


LEAKS = """
import asyncio, gc, logging, os, threading, warnings
import hpack
from gateway.core import logs, process

secret = os.environ["SECRET"]

def fail(*_):
    try:
        raise KeyError(secret)
    except KeyError as error:
        raise ValueError(secret) from error

class Doomed:
    __del__ = fail

async def main():
    async def task():
        fail()
    asyncio.get_running_loop().call_soon(fail, secret)
    asyncio.ensure_future(task())
    await asyncio.sleep(0.01)
    gc.collect()

with logs.to_stderr("debug", os.environ["FORM"]):
    try:
        fail()
    except ValueError as error:
        fields = {"error": error, "raw": secret.encode()}
        logging.getLogger("gateway.x").exception("failed", extra={"fields": fields})
    hpack.Encoder().encode([("authorization", secret)])
    logging.getLogger("library").error(f"saw {secret}")
    warnings.warn(secret)
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()
    Doomed()
    process.run(main)
"""


@pytest.mark.parametrize("form", ["json", "text"])
def test_no_exception_or_library_gets_its_message_into_the_log(form):
    environ = os.environ | {"SECRET": "hunter2-hunter2", "FORM": form}
    done = subprocess.run(
        [sys.executable, "-c", LEAKS], env=environ, capture_output=True, text=True, check=True
    )
    assert "hunter2" not in done.stderr
    assert "hpack" not in done.stderr
    assert done.stderr.count("library_message") == 2
    assert done.stderr.count("uncaught_exception") == 4
    assert done.stderr.count("KeyError") == 5
    assert "<string>:12 fail" in done.stderr


@pytest.mark.parametrize("blocking", [True, False])
def test_lines_that_nobody_reads_are_dropped_and_counted(blocking):
    source, sink = os.pipe()
    os.set_blocking(sink, blocking)
    writer = LogWriter(sink, buffer_size=256 * 1024)
    writer.setFormatter(Formatter("json"))
    for _ in range(2000):
        writer.handle(record(filler="x" * 1000))
    assert writer.dropped > 1000

    with os.fdopen(source, "rb") as pipe, ThreadPoolExecutor(1) as reader:
        read = reader.submit(pipe.readlines)
        writer.finish(timeout=60)
        os.close(sink)
        *kept, last = map(json.loads, read.result())
    assert (last["event"], last["count"]) == ("log_lines_dropped", writer.dropped)
    assert len(kept) + writer.dropped == 2000
