from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.audit.query.times import parse

NOW = datetime(2026, 3, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now", "03-31T12:00"),
        ("2h", "03-31T10:00"),
        (" 2 Hours ago", "03-31T10:00"),
        ("1h30m", "03-31T10:30"),
        ("1.5d", "03-30T00:00"),
        ("Yesterday", "03-30T00:00"),
        ("today 9:15", "03-31T09:15"),
        ("2026-03-01", "03-01T00:00"),
        ("2026/3/1", "03-01T00:00"),
        ("March 1, 2026", "03-01T00:00"),
        ("2026-03-01 08:30", "03-01T08:30"),
        ("2026-03-01 08:30:00 UTC", "03-01T08:30"),
        ("2026-03-01t08:30:00.000000000z", "03-01T08:30"),
        ("2026-03-01 08:30:00 +0200", "03-01T06:30"),
        ("2026-03-01 08:30:00.25 +0000 UTC", "03-01T08:30:00.25"),
        ("2026-03-01 08:30:00 +0100 CET", "03-01T07:30"),
        ("1 Mar 2026 08:30:00 GMT", "03-01T08:30"),
        ("March 1, 2026, 8:30", "03-01T08:30"),
    ],
)
def test_time_as_people_type_it(text, expected):
    assert parse(text, NOW) == datetime.fromisoformat(f"2026-{expected}Z")


def test_day_as_an_end_is_included_whole():
    assert parse("yesterday", NOW, end=True) == datetime(2026, 3, 30, 23, 59, 59, 999999, UTC)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("01/02/2026", "YYYY-MM-DD"),
        ("3M", "minutes or months"),
        ("14:30", "names no day"),
        ("2", "no unit"),
        ("2026-02-30", "not a time that exists"),
        ("99999999999d", "not a time that exists"),
        ("2026-03-01 08:30 CST", "is not a time"),
        ("1 Mar 2026 8:30 pm", "is not a time"),
        ("", "is not a time"),
    ],
)
def test_ambiguous_or_impossible_time_is_refused_with_the_fix(text, fix):
    with pytest.raises(ValueError, match=fix):
        parse(text, NOW)


@settings(derandomize=True, deadline=None)
@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-840, 840))
def test_any_rfc_3339_time_is_read_exactly(moment, minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse(moment.isoformat(), NOW) == moment


@settings(derandomize=True, deadline=None)
@given(st.from_regex(r"(today|2026-01-02)?[0-9hdTZ:+. /-]{0,20}", fullmatch=True) | st.text())
def test_any_text_is_a_time_in_utc_or_a_value_error(text):
    with suppress(ValueError):
        assert parse(text, NOW).tzinfo is UTC
