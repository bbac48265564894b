import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.http.paths import fully_decoded
from gateway.core.http.unicode import normalised


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\uff9e\u0316"])
@pytest.mark.parametrize("before", range(0, 70, 23))
def test_long_run_of_marks_is_refused_wherever_it_starts(marks, before):
    path = "/" + "a" * before + marks * 200
    with pytest.raises(ValueError, match="combining marks"):
        fully_decoded(path.encode().decode("latin-1"))


@given(st.lists(st.text(max_size=20), max_size=20).map("a".join))
def test_other_text_is_normalised_as_ever(text):
    assert normalised("NFKC", text) == unicodedata.normalize("NFKC", text)
