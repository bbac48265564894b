"""Times events from a feed to curl, through a subject that must scrub if it is the gateway."""

import os
import select
import subprocess
import time

from bench.feed import PATH, Feed, Stream, event
from bench.rig import BenchError
from bench.subjects import Subject

_PAUSE = 0.002


def time_events(subject: Subject, protocol: str, feed: Feed, count: int) -> list[float]:
    command = subject.curl(protocol, PATH, "--no-buffer", "--max-time", 300)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as curl:
        assert curl.stdout is not None
        pipe = curl.stdout.fileno()
        try:
            stream = feed.accept()
            secret = subject.rig.secret
            leaked = secret.encode() in _pass(subject, stream, pipe, event(secret))
            if leaked and subject.name == "gateway":
                raise BenchError("gateway: the secret came back in an event, so scrubbing is off")
            millis = []
            for number in range(count):
                time.sleep(_PAUSE)
                sent = event(f"token {number}")
                begun = time.perf_counter()
                received = _pass(subject, stream, pipe, sent)
                millis.append((time.perf_counter() - begun) * 1000)
                if received != sent:
                    raise BenchError(f"{subject.name}: an event came as {received!r}")
            stream.end()
            if curl.wait():
                raise BenchError(f"{subject.name}: the stream of events did not end cleanly")
        finally:
            curl.kill()
    return millis


def _pass(subject: Subject, stream: Stream, pipe: int, sent: bytes) -> bytes:
    """Nothing more is sent until this has come whole, so a proxy that holds its end back fails."""
    stream.send(sent)
    received = b""
    while not received.endswith(b"\n\n"):
        if not select.select([pipe], [], [], 10)[0] or not (piece := os.read(pipe, 4096)):
            raise BenchError(f"{subject.name}: an event was held back after {received!r}")
        received += piece
    return received
