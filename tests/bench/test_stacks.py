import asyncio
import json
import ssl

import h11
import pytest

from bench import stacks
from bench.rig import BenchError
from gateway.proxy import pipeline, transport
from gateway.storage.sqlite import store


def frame(module, function="f"):
    return f"{function} ({module.__file__}:1)"


@pytest.mark.parametrize(
    ("frames", "part"),
    [
        ([frame(asyncio), frame(transport), frame(h11)], stacks.HTTP),
        ([frame(asyncio), frame(transport), frame(ssl)], stacks.TLS),
        ([frame(asyncio), frame(transport, "_Tls.decrypt")], stacks.TLS),
        ([frame(transport), frame(pipeline), frame(json)], stacks.PIPELINE),
        ([frame(pipeline), frame(store), frame(json)], stacks.AUDIT),
        ([frame(h11), frame(transport)], stacks.ENGINE),
        ([frame(asyncio)], stacks.LOOP),
        ([frame(json)], None),
    ],
)
def test_a_stack_belongs_to_its_innermost_known_frame(frames, part):
    assert stacks.owner(frames) == part


def test_other_threads_count_for_their_cpu_time_however_often_they_are_seen():
    folded = (
        f"thread (7): MainThread;{frame(h11)} 3\n"
        f"thread (7): MainThread;{frame(json)} 1\n"
        f"thread (70): audit-wal;{frame(store)} 500\n"
        f"thread (71): idle;{frame(json)} 500\n"
    )
    shares, samples = stacks.divide(folded, 7, aside=0.2)
    expected = {stacks.HTTP: 0.6, stacks.LOOP: 0.2, stacks.AUDIT: 0.2}
    assert shares == pytest.approx(dict.fromkeys(stacks.PARTS, 0) | expected)
    assert samples == 4
    with pytest.raises(BenchError, match="main thread"):
        stacks.divide(folded, 8, aside=0.2)
