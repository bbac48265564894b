import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.http.paths import fully_decoded, has_dot_segment

DOTS = [".", "%2e", "%2E", "%252e", "%25%32%65", "%c0%ae", "%e0%80%ae", "%u002e", "%ef%bc%8e"]
SLASHES = ["/", "\\", "%2f", "%5C", "%252F", "%c0%af", "%c1%9c"]
SUFFIXES = ["", ";x", "%3bx", "%00", "%20", "%09", "%3f", "%23"]


@given(
    st.sampled_from(SLASHES),
    st.lists(st.sampled_from(DOTS), min_size=1, max_size=2),
    st.sampled_from(SUFFIXES),
    st.sampled_from(["", *(f"{slash}admin" for slash in SLASHES)]),
)
def test_dot_segment_is_found_however_it_is_encoded_or_suffixed(slash, dots, suffix, rest):
    assert has_dot_segment(f"/public{slash}{''.join(dots)}{suffix}{rest}")


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "//",
        "/.well-known/x",
        "/a..b",
        "/compare/a...b",
        "/...",
        "/a./b",
        "/%",
        "/%zz",
        "/\xff",
    ],
)
def test_other_dots_are_no_dot_segment(path):
    assert not has_dot_segment(path)


def test_endless_encoding_is_refused():
    with pytest.raises(ValueError, match="too many times"):
        fully_decoded("/%" + "25" * 50 + "2e")


@given(st.text("/%.25euUcC0aef\\\xc0\xff;", max_size=24))
def test_decoding_leaves_no_backslash_or_escape_of_a_dot(path):
    decoded = fully_decoded(path)
    assert "\\" not in decoded
    assert "%2e" not in decoded.lower()


def test_path_that_normalising_would_make_far_longer_is_refused():
    ligature = "\ufdfa".encode().decode("latin-1")
    assert not has_dot_segment("/" + ligature * 10)
    with pytest.raises(ValueError, match="stand for several"):
        has_dot_segment("/" + ligature * 1000)
