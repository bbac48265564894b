import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.formats import json_body
from gateway.core.formats.json_body import DEEPEST, MOST_VALUES, read, write

quick = settings(derandomize=True, max_examples=100, deadline=None)
texts = st.text(st.sampled_from('ab"\\[]{},: \n\x00é😀u'), max_size=6)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def depth(value):
    members = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, members), default=0) if isinstance(value, dict | list) else 0


@quick
@given(documents, st.booleans(), st.sampled_from([None, 1]))
def test_reads_and_writes_what_the_standard_library_does(value, ascii_only, indent):
    found = read(json.dumps(value, ensure_ascii=ascii_only, indent=indent).encode())
    assert found == value
    assert write(found) == json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


@quick
@given(documents)
def test_nesting_is_counted_exactly_whatever_the_strings_hold(value):
    def nested(levels):
        return b"[" * levels + json.dumps(value).encode() + b"]" * levels

    room = DEEPEST - depth(value)
    assert depth(read(nested(room))) == DEEPEST
    with pytest.raises(ValueError, match="nested more than 128"):
        read(nested(room + 1))


@quick
@given(documents, st.integers(0, 40), st.binary(min_size=1, max_size=2))
def test_damaged_json_is_refused_or_read_as_the_standard_library_reads_it(value, at, damage):
    data = json.dumps(value).encode()
    data = data[:at] + damage + data[at + 1 :]
    try:
        found = read(data)
    except ValueError as error:
        assert str(error).startswith("the body")
    else:
        assert found == json.loads(data)


def test_numbers_keep_their_spelling():
    data = b"[1.10,1e400,-0,-0.0,1E+2,123456789012345678901234567890,1e-400]"
    assert write(read(data)) == data


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a":1,"a":1}', "repeats a key"),
        (b'{"a":1,"\\u0061":2}', "repeats a key"),
        (b'[{"draft":true,"DRAFT":false}]', "repeats a key"),
        ('{"tokens":1,"to\u212aen\u017f":2}'.encode(), "repeats a key"),
        (json.dumps({"\u0301\u0316" * 513: 1}).encode(), "outside ASCII"),
        (json.dumps([{"é" * 1000: 1}] * 501).encode(), "outside ASCII"),
        (b"[NaN]", "NaN"),
        (b"-Infinity", "NaN"),
        (b"9" * 501, "more than 500 characters"),
        (b"0." + b"9" * 501, "more than 500 characters"),
        (b'"\\ud800"', "surrogate"),
        (b'{"\\uDC00":1}', "surrogate"),
        (b'"\xed\xa0\x80"', "UTF-8"),
        (b"\xef\xbb\xbf{}", "byte order mark"),
        ("{}".encode("utf-16"), "byte order mark"),
        ("{}".encode("utf-16-be"), "byte order mark"),
        (b"{}{}", "line 1, column 3"),
        (b'{"a":1,}', "line 1"),
        (b'"a\nb"', "line 1"),
        (b"", "line 1"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_json_that_readers_disagree_on_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("unit", "cause"),
    [(b"[],", "values"), (b'"",', "values"), (b"0,", "values"), (b'{"a":', "nested")],
)
def test_oversized_structure_is_refused_before_anything_is_built(unit, cause, monkeypatch):
    monkeypatch.delattr(json_body.json, "loads")
    with pytest.raises(ValueError, match=cause):
        read(b"[" + unit * (MOST_VALUES + 1))
