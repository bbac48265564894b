import random

from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.core.http.traceparent import EXAMPLE, of_request, parse


def test_it_reads_what_opentelemetry_reads():
    chance, propagator, valid = random.Random(7), TraceContextTextMapPropagator(), 0
    zeros = [f"00-{'0' * 32}{EXAMPLE[35:]}", f"{EXAMPLE[:36]}{'0' * 16}-01"]
    starts = [EXAMPLE, f"ff{EXAMPLE[2:]}", f"01{EXAMPLE[2:]}-more", f"{EXAMPLE}-more", *zeros]
    for _ in range(2000):
        text = chance.choice(starts)
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(["", *"00ffA-g"]) + text[at + chance.randrange(2) :]
        theirs = get_current_span(propagator.extract({"traceparent": text})).get_span_context()
        ours = of_request(((b"TraceParent", text.encode()),))
        assert bool(ours) == theirs.is_valid, text
        if ours:
            valid += 1
            assert int(ours.trace_id, 16) == theirs.trace_id
            assert int(ours.span_id, 16) == theirs.span_id
            assert parse(str(ours)) == ours
    assert valid > 50


def test_repeated_header_counts_as_none():
    assert of_request(((b"traceparent", EXAMPLE.encode()),) * 2) is None
