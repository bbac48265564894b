import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import Denial
from gateway.core.values import End
from tests.credentials import kit
from tests.credentials.kit import MASK, SECRET, body, feed, head, scrubber
from tests.e2e.kit.eventstream import CONTENT_TYPE, message

HEAD = head(content_type=CONTENT_TYPE)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    payloads=st.lists(st.lists(st.binary() | st.just(SECRET)).map(b"".join), max_size=4),
    cuts=st.lists(st.integers(0, 2000), max_size=20),
)
def test_each_message_is_passed_on_at_its_end_masked_and_valid(payloads, cuts):
    scrubbing, client = scrubber(), EventStreamBuffer()
    feed(scrubbing, HEAD)
    for payload in payloads:
        client.add_data(body(feed(scrubbing, *kit.split(message("chunk", payload), cuts))))
        assert [event.payload for event in client] == [payload.replace(SECRET, MASK)]
    assert feed(scrubbing, End()) == [End()]
    wire = b"".join(message("chunk", payload) for payload in payloads)
    masked = b"".join(message("chunk", payload.replace(SECRET, MASK)) for payload in payloads)
    assert body(feed(scrubber(), HEAD, *kit.split(wire, cuts), End())) == masked


@pytest.mark.parametrize(
    "wire",
    [
        SECRET,
        message("chunk", SECRET[:20])[:-4] + SECRET[20:],
        message("chunk", SECRET)[:-1],
        message("chunk", b"") + SECRET[:11],
    ],
)
def test_damaged_message_is_refused_and_releases_nothing(wire):
    scrubbing, out = scrubber(), []
    with pytest.raises(Denial, match="damaged"):
        for part in (HEAD, *kit.bytewise(wire), End()):
            out += feed(scrubbing, part)
    assert SECRET[:3] not in body(out)
