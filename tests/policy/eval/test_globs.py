import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.eval.globs import Glob, LoosePath, PathPattern, path_views
from tests.policy.kit import quick

WORD = st.text("ab", min_size=1, max_size=3)
PART = st.one_of(
    st.just("**"), st.text("ab*", min_size=1, max_size=4).filter(lambda s: "**" not in s)
)
PATTERNS = st.lists(PART, min_size=1, max_size=5)


def reference(pattern, segments):
    """The definition, tried in every way."""
    if not pattern:
        return not segments
    if pattern[0] == "**":
        return any(reference(pattern[1:], segments[n:]) for n in range(len(segments) + 1))
    if not segments or not re.fullmatch(pattern[0].replace("*", ".*"), segments[0]):
        return False
    return reference(pattern[1:], segments[1:])


def instance(draw, pattern):
    segments = []
    for part in pattern:
        if part == "**":
            segments += draw(st.lists(WORD, max_size=2))
        else:
            segments.append(re.sub(r"\*", lambda _: draw(WORD), part))
    return segments


@quick
@given(st.text("ab*", max_size=7), st.text("ab", max_size=7))
def test_a_glob_agrees_with_a_regular_expression(pattern, text):
    expected = re.fullmatch(pattern.replace("*", ".*"), text) is not None
    assert Glob(pattern.split("*")).matches(text) == expected


@quick
@given(PATTERNS, st.data())
def test_both_matchers_follow_the_definition_on_a_plain_path(pattern, data):
    segments = instance(data.draw, pattern) or ["a"]
    at = data.draw(st.integers(0, len(segments) - 1))
    segments[at : at + data.draw(st.integers(0, 1))] = data.draw(st.lists(WORD, max_size=1))
    segments = segments or ["b"]
    compiled, path = PathPattern("/" + "/".join(pattern)), "/" + "/".join(segments)
    assert compiled.matches_all(path_views(path)) == reference(pattern, segments)
    assert compiled.matches_any(LoosePath(path)) == reference(pattern, segments)


@quick
@given(PATTERNS, st.data())
def test_no_respelling_of_a_path_gets_around_a_deny_pattern(pattern, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    path = "/"
    for segment in instance(data.draw, pattern):
        for c in segment:
            path += pick(c, c.upper(), f"%{ord(c):x}", f"%25{ord(c.upper()):X}", f"%u{ord(c):04x}")
        path += pick("", ";", ";a=b", "%3Bb") + pick("/", "//", "\\", "%2f", "%255C", "/;x/")
    path = pick(path, path.rstrip("/") or "/", "/" + path)
    assert PathPattern("/" + "/".join(pattern)).matches_any(LoosePath(path))


@pytest.mark.parametrize("unit", ["a", "a/", "/", ";", ";/", "a%2f", "a\\", "%61/", "a;a/"])
@pytest.mark.parametrize("pattern", ["/" + "*a" * 12 + "*b*a", "/**/a" * 12 + "/**/b/**"])
def test_a_hostile_path_does_not_make_a_pattern_backtrack(pattern, unit):
    # A matcher that backtracked would never end here.
    path = "/b/" + unit * (32_000 // len(unit))
    assert not PathPattern(pattern).matches_all(path_views(path))
    assert not PathPattern(pattern).matches_any(LoosePath(path))
