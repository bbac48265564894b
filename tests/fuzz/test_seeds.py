import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_parser_is_right_about_its_seeds_whole_and_cut_short(name):
    check = TARGETS[name]
    for seed in check.seeds:
        for data in (seed, seed[:-1], seed[: len(seed) // 2], b""):
            check(data)
