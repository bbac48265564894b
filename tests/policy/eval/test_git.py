import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy.eval.git import Git
from gateway.policy.eval.views import RequestViews
from tests.core.formats.kit import PUSH_TYPE, packets, push, sent, verdict
from tests.policy.kit import quick, request

FETCH_TYPE = "Content-Type: application/x-git-upload-pack-request"
LFS_TYPE = "Content-Type: application/vnd.git-lfs+json"
OID = "a" * 64
READER = Git(["acme/shop"], None, None)
AGENT = Git(["acme/shop"], ["refs/heads/agent/**", "refs/tags/v*"], None)
JANITOR = Git(["acme/shop.git"], ["refs/heads/agent/**"], True)


def pushing(*refs, path="/acme/shop.git/git-receive-pack"):
    return sent(path, push(*refs), PUSH_TYPE)


@pytest.mark.parametrize("repository", ["/acme/shop", "/acme/shop.git"])
@pytest.mark.parametrize(
    ("method", "ending", "body", "least"),
    [
        ("GET", "/info/refs?service=git-upload-pack", None, READER),
        ("GET", "/info/refs?service=git-receive-pack", None, AGENT),
        ("POST", "/info/lfs/objects/batch", {"operation": "download"}, READER),
        ("POST", "/info/lfs/objects/batch", {"operation": "upload"}, AGENT),
        ("POST", "/info/lfs/objects/batch", {"operation": "Upload"}, None),
        ("POST", "/info/lfs/objects/batch", {"operation": "download", "Operation": "upload"}, None),
        ("GET", f"/info/lfs/objects/{OID}", None, READER),
        ("GET", f"/gitlab-lfs/objects/{OID}", None, READER),
        ("PUT", f"/gitlab-lfs/objects/{OID}/12", None, AGENT),
        ("DELETE", f"/info/lfs/objects/{OID}", None, None),
        ("POST", "/info/lfs/verify", {}, AGENT),
        ("GET", "/info/lfs/locks?path=a", None, READER),
        ("GET", "/info/lfs/locks?_method=POST", None, None),
        ("POST", "/info/lfs/locks", {}, AGENT),
        ("POST", "/info/lfs/locks/verify", {}, AGENT),
        ("POST", "/info/lfs/locks/7/unlock", {"force": False}, AGENT),
        ("POST", "/info/lfs/locks/7/unlock", {"force": True}, JANITOR),
        ("GET", "/info/refs", None, None),
        ("GET", "/info/refs?service=git-upload-pack&service=git-receive-pack", None, None),
        ("GET", "/HEAD", None, None),
        ("GET", "/objects/info/packs", None, None),
        ("POST", "/git-upload-archive", {}, None),
        ("POST", "/git-upload-pack", {}, None),
    ],
)
def test_each_call_needs_its_own_right(repository, method, ending, body, least):
    views = sent(repository + ending, body, LFS_TYPE, method=method)
    rules = [READER, AGENT, JANITOR]
    allowing = [rule for rule in rules if verdict(rule, views)[0]]
    assert allowing == (rules[rules.index(least) :] if least else [])
    assert READER.matches_any(views)
    assert not AGENT.matches_any(views)


def test_fetch_is_judged_without_its_body():
    views = RequestViews(request("/acme/shop/git-upload-pack", "POST", [FETCH_TYPE]))
    assert verdict(READER, views) == (True, True)
    assert verdict(AGENT, views) == (True, False)
    assert AGENT.details(views) == {"git": "read"}


@pytest.mark.parametrize("path", ["/acme/shop", "/acme/shop/settings", "/acme/shop2.git/HEAD"])
def test_web_pages_and_neighbours_are_not_its_git_traffic(path):
    assert verdict(READER, sent(path)) == (False, False)


@pytest.mark.parametrize(
    ("pattern", "repository", "allowed"),
    [
        ("acme/*", "acme/shop.git", True),
        ("acme/*", "acme/team/shop.git", False),
        ("acme/*", "acme/team%2Fshop.git", False),
        ("acme/**", "acme/team/shop.git", True),
        ("acme/**", "acme/shop/-/raw/main", False),
        ("acme/**", "acme/shop.git/raw/main", False),
        ("acme/**", "acme/shop/settings;", False),
        ("acme/shop", "Acme/Shop", False),
        ("acme/shop", "acme/shop/raw/main", False),
        ("acme/shop", "other/acme/shop", False),
        ("a/My%20Project/_git/b", "a/My%20Project/_git/b", True),
    ],
)
def test_repositories_match_by_segment(pattern, repository, allowed):
    views = sent(f"/{repository}/info/refs?service=git-upload-pack")
    assert Git([pattern], None, None).matches_all(views) == allowed


@pytest.mark.parametrize(
    ("refs", "expected"),
    [
        (["refs/heads/agent/x", "refs/heads/agent/a/b%2e;é", "refs/tags/v1"], (True, True)),
        (["refs/heads/main"], (False, False)),
        (["refs/heads/agent"], (False, True)),
        (["refs/heads/agent%2Fx"], (False, False)),
        (["refs/heads/%61gent/x"], (False, False)),
        (["refs/heads/Agent/x"], (False, True)),
        (["refs/tags/v1/x"], (False, False)),
        (["refs/heads/agent/x", "refs/heads/main"], (False, True)),
        ([":refs/heads/agent/x"], (False, True)),
    ],
)
def test_every_ref_must_be_allowed_and_one_is_enough_to_restrict(refs, expected):
    assert verdict(AGENT, pushing(*refs)) == expected


def test_delete_covers_only_the_refs_in_push_and_alone_restricts_deletions():
    assert JANITOR.matches_all(pushing(":refs/heads/agent/x"))
    assert not JANITOR.matches_all(pushing(":refs/heads/main"))
    assert verdict(Git(None, None, True), pushing(":refs/heads/main")) == (False, True)
    assert verdict(Git(None, None, True), pushing("refs/heads/main")) == (False, False)


def test_probe_needs_push_and_matches_no_restriction_on_refs():
    probe = sent("/acme/shop/git-receive-pack", b"0000", PUSH_TYPE)
    assert verdict(AGENT, probe) == (True, False)
    assert not READER.matches_all(probe)


@pytest.mark.parametrize(
    ("option", "allowed"),
    [
        (b"ci.skip", True),
        (b"topic=repo-cleanup", True),
        (b"merge_request.auto_merge", False),
        (b".mr .mwps", False),
        (b"ci.variable=A=1", False),
        (b"secret_push_protection.skip_all", False),
        (b"repo.private=false", False),
        (b"submit", False),
    ],
)
def test_push_options_pass_unless_they_reach_beyond_the_refs(option, allowed):
    body = push("refs/heads/agent/x", capabilities=b"push-options") + packets(b"a", option)
    assert verdict(AGENT, sent("/acme/shop/git-receive-pack", body, PUSH_TYPE))[0] == allowed


@quick
@given(
    st.sampled_from(["/acme/shop", "/ACME/Shop", "//acme//shop", "/acme%2Fshop", "/%61cme;x/shop"]),
    st.sampled_from(["", ".git", ".GIT", "%2egit", "/.git", ".git/", ".git.git"]),
    st.sampled_from(["git-receive-pack", "GIT-Receive-Pack", "git%2Dreceive-pack"]),
    st.sampled_from(["", "/", ";x", ".json", "?a=b"]),
    st.sampled_from([[], [PUSH_TYPE], [FETCH_TYPE]]),
)
def test_no_respelling_gets_a_push_past_a_restriction(repository, suffix, service, tail, headers):
    views = sent(f"{repository}{suffix}/{service}{tail}", push("refs/heads/main"), *headers)
    assert Git(["acme/shop"], ["refs/heads/main"], None).matches_any(views)
    assert not verdict(AGENT, views)[0]


def test_details_name_the_refs_and_those_at_fault_within_bounds():
    views = pushing("refs/heads/agent/x", ":refs/heads/main")
    assert not JANITOR.matches_all(views)
    assert JANITOR.details(views) == {
        "git": "push",
        "refs": ["refs/heads/agent/x", "refs/heads/main"],
        "deleted_refs": ["refs/heads/main"],
        "refused_refs": ["refs/heads/main"],
    }
    views = pushing(*[f"refs/heads/agent/{number}" for number in range(130)])
    assert AGENT.matches_all(views)
    details = AGENT.details(views)
    assert (len(details["refs"]), details["refs_omitted"]) == (100, 30)


@pytest.mark.parametrize(
    ("repos", "refs", "advice"),
    [
        (["https://a.test/acme/shop"], None, "path alone"),
        ([], None, "is empty"),
        (["/"], None, "such as acme/shop"),
        (["acme/shop"], ["main"], "refs/heads/main"),
        (["acme/shop"], ["refs/heads/a b"], "no valid ref"),
        (["acme/shop"], ["refs/heads/agent**"], "whole segment"),
    ],
)
def test_mistakes_are_explained_at_load(repos, refs, advice):
    with pytest.raises(ValueError, match=advice):
        Git(repos, refs, None)


def test_only_a_star_is_special_in_a_ref():
    rule = Git(None, ["refs/heads/é%41;#{a},/*"], None)
    assert verdict(rule, pushing("refs/heads/é%41;#{a},/x")) == (True, True)
    assert verdict(rule, pushing("refs/heads/éA;#{a},/x")) == (False, False)
