import random
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import Denial
from gateway.core.http.codings import CODINGS, decode, zstd
from gateway.core.memory_budget import MemoryBudget
from gateway.core.values import End
from gateway.credentials.scrub.stored import FURTHEST_RANGE, CompressedRange
from tests.credentials import kit
from tests.credentials.kit import SECRET, body, head
from tests.credentials.scrub.test_compressed import every_kind, gzip_named

NOISE = random.Random(0).randbytes(300_000)
CUTS = st.lists(st.integers(0, 10**6), max_size=20)
quick = settings(derandomize=True, deadline=None, max_examples=10, database=None)


def whole(name, size, **more):
    return head(**{"content_encoding": name, "content_length": size, "etag": '"e"'} | more)


def part(name, size, start, stop):
    content_range = f"bytes {start}-{stop - 1}/{size}"
    return whole(name, stop - start, status=206, content_range=content_range)


def read(first, *parts, ranged=None, secret=SECRET):
    """What is passed on, up to the End or the Denial, with no room to hold a body."""
    scrubbing, out = kit.scrubber(kit.credentials(budget=MemoryBudget(0), secret=secret)), []
    if ranged:
        with pytest.raises(CompressedRange):
            kit.feed(scrubbing, ranged)
    try:
        for each in (first, *parts, End()):
            for piece in scrubbing.feed(each):
                out.append(piece)
                if isinstance(piece, End):
                    return out
    except Denial as denial:
        return [*out, denial]


@every_kind
@quick
@given(cuts=CUTS, ends=st.sets(st.integers(0, len(NOISE)), min_size=2, max_size=2))
def test_clean_object_passes_unchanged_whole_or_in_a_range(name, compress, expand, cuts, ends):
    wire = compress(NOISE)
    first, pieces = whole(name, len(wire)), kit.split(wire, cuts)
    out = read(first, *pieces)
    assert (out[0], body(out), out[-1]) == (first, wire, End())
    for start, stop in (sorted(ends), (min(ends), len(wire))):
        ranged = part(name, len(wire), start, stop)
        out = read(first, *pieces, ranged=ranged)
        assert (out[0], body(out), out[-1]) == (ranged, wire[start:stop], End())


@every_kind
@quick
@given(cuts=CUTS, at=st.integers(0, len(NOISE)), into=st.integers(1, len(SECRET)))
def test_object_is_broken_off_before_any_of_a_secret(name, compress, expand, cuts, at, into):
    wire = compress(NOISE[:at] + SECRET + NOISE[at:])
    # Noise is stored as it is, so most often the secret can be cut in two on the wire.
    found = wire.find(SECRET)
    pieces = kit.split(wire, [*cuts, found + into])
    first = whole(name, len(wire))
    stop = found + into if found >= 0 else len(wire)
    for ranged in (None, part(name, len(wire), 0, stop)):
        out = read(first, *pieces, ranged=ranged)
        assert "holds a secret" in out[-1].detail
        coding = CODINGS[name.split()[-1].lower().encode()]()
        assert sum(map(len, decode(coding, body(out)))) <= at
        assert found < 0 or len(body(out)) <= found


def test_unfinished_block_is_held_though_it_has_decoded_to_nothing_yet():
    text = bytes(random.Random(0).choices(b"abcdefgh \n", k=100_000))
    stream = zstd.ZstdCompressor()
    clean = stream.compress(text, stream.FLUSH_BLOCK)
    wire = clean + stream.compress(SECRET + text[::-1], stream.FLUSH_FRAME)
    assert SECRET not in wire
    out = read(whole("zstd", len(wire)), *kit.split(wire, range(0, len(wire), 1000)))
    assert isinstance(out[-1], Denial)
    assert len(body(out)) <= len(clean)


def test_start_of_a_secret_is_held_however_many_bytes_encode_it():
    stream = zlib.compressobj()
    pieces = [stream.compress(b) + stream.flush(zlib.Z_SYNC_FLUSH) for b in kit.bytewise(SECRET)]
    pieces.append(stream.flush())
    out = read(whole("deflate", sum(map(len, pieces))), *pieces)
    assert "holds a secret" in out[-1].detail
    assert body(out) == b""


def test_start_of_a_secret_is_held_though_it_decodes_to_other_text():
    stream = zlib.compressobj(wbits=-15)
    start = stream.compress(b"\n" * 40_000) + stream.flush(zlib.Z_SYNC_FLUSH) + b"\xa2"
    secret = b"t" * 30  # As deflate, these bytes copy line breaks from before them.
    out = read(whole("deflate", 999), start, *kit.bytewise(secret), b"\n", secret=secret)
    assert "holds a secret" in out[-1].detail
    assert start.startswith(body(out))


def test_secret_in_a_part_that_is_never_decoded_stops_the_object():
    secret = b"file-name-secret"
    wire = gzip_named(secret.decode())
    out = read(whole("gzip", len(wire)), *kit.bytewise(wire), secret=secret)
    assert isinstance(out[-1], Denial)
    assert secret[:2] not in body(out)


def test_object_streams_before_its_end_has_come():
    wire = zlib.compress(NOISE)
    out = read(whole("deflate", len(wire)), wire[:-1])
    assert len(body(out)) > len(wire) - 50_000
    assert "cut short" in out[-1].detail


def test_padding_is_not_held_without_bound():
    wire = zlib.compress(b"x", wbits=31) + bytes(2**21)
    assert "almost nothing" in read(whole("gzip", len(wire)), wire)[-1].detail


@pytest.mark.parametrize(
    "change", [{"etag": '"f"'}, {"content_length": 99}, {"content_encoding": "br"}, {"status": 206}]
)
def test_range_is_not_cut_from_another_body(change):
    [denial] = read(whole("gzip", 100, **change), ranged=part("gzip", 100, 10, 20))
    assert "the same body" in denial.detail


@pytest.mark.parametrize(
    ("ranged", "cause"),
    [
        (part("gzip", 2**40, FURTHEST_RANGE, FURTHEST_RANGE + 1), "beyond the first 128 MiB"),
        (part("gzip", 10, 5, 11), "does not fit"),
        (whole("gzip", 9, status=206, content_range="bytes 0-4/10"), "does not fit"),
        (whole("gzip", 5, status=206, content_range="bytes 0-4/*"), "not one range"),
    ],
)
def test_range_that_cannot_be_checked_is_refused_at_once(ranged, cause):
    [denial] = read(ranged)
    assert cause in denial.detail
