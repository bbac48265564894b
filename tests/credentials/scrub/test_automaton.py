import pytest

from gateway.credentials.scrub import automaton


@pytest.mark.parametrize(
    ("sizes", "kept"),
    [
        ([1, 1, 1, 1], [False, True, True, True]),
        ([1, 1, 1, 2], [False, False, True, True]),
        ([1, 5], [False, True]),
    ],
)
def test_only_so_many_recently_used_values_stay_compiled_and_the_others_still_match(
    monkeypatch, sizes, kept
):
    monkeypatch.setattr(automaton, "_COMPILED", automaton._Recent(3))
    groups = [tuple(b"secret-%d-%d" % (n, m) for m in range(size)) for n, size in enumerate(sizes)]
    automata = [automaton.Automaton(values) for values in groups]
    for (value, *_), each in [*zip(groups, automata, strict=True)] * 2:
        for _ in range(2):
            assert (0, len(value)) in list(each.matches(value, 0, len(value), False))
    assert [bool(each._compiled) for each in automata] == kept
