"""The heap is a real one, in a process of its own so that no other test's memory is in it."""

import json
import platform
import subprocess
import sys

from gateway.server import heap

# Every other block stays in use, so that glibc cannot return the freed ones by itself.
SCRIPT = """
import json, psutil
from gateway.server.heap import IDLE_CHECKS, Heap

def litter(mib):
    blocks = [b"x" * 65536 for _ in range(32 * mib)]
    kept.extend(blocks[1::2])

def returned(*looks):
    before = process.memory_info().rss
    for look in looks:
        heap.check(*look)
    return (before - process.memory_info().rss) >> 20

process, heap, kept = psutil.Process(), Heap(), []
litter(32)
print(json.dumps({
    "open": returned(*[(1, 0)] * 20),
    "ending": returned(*[(0, ended) for ended in range(1, 21)]),
    "a pause": returned(*[(0, 20)] * (IDLE_CHECKS - 1)),
    "idle": returned((0, 20)),
}))
"""


def test_freed_memory_goes_back_once_idle_and_not_while_requests_flow():
    done = subprocess.run([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, check=True)
    mib = json.loads(done.stdout)
    assert max(mib["open"], mib["ending"], mib["a pause"]) < 8
    assert (mib["idle"] > 16) == (platform.libc_ver()[0] == "glibc")


def fall_idle(memory, ended):
    for _ in range(3 * heap.IDLE_CHECKS):
        memory.check(0, ended)


def test_only_growth_since_the_last_time_is_worth_giving_back():
    size, trims = 50 << 20, []
    memory = heap.Heap(lambda: size, lambda: trims.append(None))
    for ended, (growth, times) in enumerate([(heap.MIN_GROWTH, 0), (1, 1), (1, 1)], 1):
        size += growth
        fall_idle(memory, ended)
        assert len(trims) == times


def test_nothing_is_done_where_there_is_no_proc(tmp_path):
    trims = []
    fall_idle(heap.Heap(lambda: heap.resident_bytes(tmp_path / "none"), lambda: trims.append(1)), 1)
    assert not trims


def test_a_c_library_without_malloc_trim_is_no_error(monkeypatch):
    opened, sizes = [], iter([0, 1 << 30, 1 << 30])
    monkeypatch.setattr("ctypes.CDLL", opened.append)  # What it returns has no functions.
    fall_idle(heap.Heap(lambda: next(sizes)), 1)
    assert opened == [None]
