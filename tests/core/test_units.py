from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4096", 4096),
        ("128KiB", 131072),
        (" 128 kib\r\n", 131072),
        ("2GB", 2e9),
        ("1.5MiB", 1572864),
    ],
)
def test_sizes_are_read_in_binary_and_decimal_units(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "KiB", "-1", "1K", "1e3", "1.5", "1,000", "٣", "9" * 5000])
def test_a_doubtful_size_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        parse_size(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("500ms", 0.5), ("15m", 900), ("15 MIN", 900), ("1h30m", 5400), ("1.5d", 129600)],
)
def test_durations_are_read_with_their_units(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "s", "-1s", "1h30", "infs", "1mo", "1s" * 5000])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        parse_duration(text)


@given(st.integers(0, 10**6), st.sampled_from([1, 1000, 1024, 60_000, 2**30]))
def test_what_is_formatted_reads_back_the_same(count, step):
    assert parse_size(format_size(count * step)) == count * step
    assert parse_duration(format_duration(count * step / 1000)) == count * step / 1000


@given(st.text("0123456789. -+eKiBmsh"), st.sampled_from([parse_size, parse_duration]))
def test_any_text_gives_an_amount_or_a_value_error(text, parse):
    with suppress(ValueError):
        assert 0 <= parse(text) < float("inf")
