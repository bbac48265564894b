from hypothesis import given
from hypothesis import strategies as st

from tests.policy.kit import policy_of, quick, request

PATHS = st.lists(st.text("aAbB", min_size=1, max_size=2), min_size=1, max_size=2).map("/".join)


@quick
@given(PATHS, PATHS, st.booleans())
def test_paths_and_repositories_match_in_any_case_only_if_asked(written, sent, ignore_case):
    rule = {"hosts": "a.test", "ignore_case": ignore_case}
    expected = written.lower() == sent.lower() if ignore_case else written == sent
    by_path = policy_of(allow=rule | {"paths": f"/{written}"})
    assert by_path.decide(request(f"/{sent}")).allowed == expected
    by_git = policy_of(allow=rule | {"git": {"repos": written}})
    assert by_git.decide(request(f"/{sent}/info/refs?service=git-upload-pack")).allowed == expected


def test_only_ascii_letters_are_folded():
    policy = policy_of(allow={"hosts": "a.test", "paths": "/%C3k", "ignore_case": True})
    assert policy.decide(request("/%c3%4B")).allowed
    assert not policy.decide(request("/%E3k")).allowed
    assert not policy.decide(request("/%C3%E2%84%AA")).allowed
