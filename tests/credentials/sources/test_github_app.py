import json
import time
from asyncio import run
from dataclasses import replace
from email.utils import formatdate

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.policy.eval.credential import EnvSource, GitHubAppSource
from tests.credentials.sources.minting import failure, minter_for
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.wire import response
from tests.e2e.sources.github import APP_ID, GitHub, key, pem

SOURCE = GitHubAppSource(APP_ID, EnvSource("KEY"), "acme", None, ("shop",), (("contents", "read"),))
PKCS8 = serialization.PrivateFormat.PKCS8


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture
def github(authority):
    with GitHub(authority.server_context("api.github.com")) as server:
        yield server


@pytest.fixture
def app(authority, github):
    def make(private_key=None, **changes):
        secrets = {"KEY": private_key or pem()}
        return minter_for(replace(SOURCE, **changes), authority, "api.github.com", github, secrets)

    return make


def test_token_has_only_what_the_policy_names_and_is_revoked(app, github):
    minter = app()
    issued = run(minter.fetch(None))
    token = github.tokens[issued.value.decode()]
    assert token.repositories == ["shop"]
    assert token.permissions == {"contents": "read", "metadata": "read"}
    assert issued.used == (github.jwts[-1].encode(),)
    run(minter.revoke(issued))
    assert token.revoked
    run(minter.revoke(issued))


@pytest.mark.parametrize(
    ("changes", "paths"),
    [
        ({}, ["/orgs/acme/installation", "/app/installations/71/access_tokens"]),
        ({"owner": None, "installation_id": "71"}, ["/app/installations/71/access_tokens"]),
        (
            {"owner": "Mona", "repositories": ("NOTES",)},
            [
                "/orgs/Mona/installation",
                "/users/Mona/installation",
                "/app/installations/72/access_tokens",
            ],
        ),
        (
            {"api_url": "https://api.github.com/api/v3"},
            ["/api/v3/orgs/acme/installation", "/api/v3/app/installations/71/access_tokens"],
        ),
    ],
)
def test_installation_is_given_or_looked_up_once(app, github, changes, paths):
    minter = app(**changes)
    run(minter.fetch(run(minter.fetch(None))))
    assert [request.path for request in github.requests] == [*paths, paths[-1]]


def test_app_that_was_installed_again_is_looked_up_again(app, github):
    minter = app()
    run(minter.fetch(None))
    github.next_answers.append(response(status=404))
    assert run(minter.fetch(None)).value.decode() in github.live()
    assert github.requests[-2].path == "/orgs/acme/installation"


@pytest.mark.parametrize("form", [serialization.PrivateFormat.TraditionalOpenSSL, PKCS8])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", "\\r\\n", " ", ""])
def test_key_works_as_users_save_it(app, github, form, line_break):
    saved = '"' + pem(form=form).replace("\n", line_break) + '"'
    assert run(app(saved).fetch(None)).value.decode() in github.live()


def test_unusable_key_is_named_without_being_quoted(app, github):
    locked = serialization.BestAvailableEncryption(b"passphrase")
    for text, cause in [
        (key().private_bytes(serialization.Encoding.PEM, PKCS8, locked).decode(), "passphrase"),
        (pem(ec.generate_private_key(ec.SECP256R1()), PKCS8), "not an RSA private key"),
        (pem()[:200] + pem()[400:], "not an RSA private key"),
        (pem()[:200], "not an RSA private key"),
    ]:
        assert text[50:70] not in str(run(failure(app(text), cause)))
    assert not github.requests


@pytest.mark.parametrize("skew", [-3000, -45, 0, 500, 3000])
def test_skewed_clock_changes_neither_the_outcome_nor_the_lifetime(app, github, skew):
    github.skew, github.lifetime = skew, 1000
    assert 990 < run(app().fetch(None)).lifetime < 1000
    assert len(set(github.jwts)) == (2 if abs(skew) == 3000 else 1)


def test_no_jwt_is_signed_for_a_far_day(app, github):
    github.skew = 86400
    run(failure(app(), "clock"))
    assert len(github.jwts) == 1


def test_unreadable_expiry_gives_a_short_life(app, github):
    github.amend = {"expires_at": "soon"}
    assert run(app().fetch(None)).lifetime == 300


def test_long_token_is_whole(app, github):
    github.token_length = 4000
    assert [run(app().fetch(None)).value.decode()] == github.live()


@pytest.mark.parametrize(
    "amend",
    [
        {"repository_selection": "all"},
        {"repositories": None},
        {"repositories": [{"name": "shop"}, {"name": "private"}]},
        {"permissions": None},
        {"permissions": {"contents": "write"}},
        {"permissions": {"contents": "read", "issues": "read"}},
        {"permissions": {"metadata": "write"}},
        {"permissions": {"contents": ["read"]}},
    ],
)
def test_wider_token_is_refused_and_revoked(app, github, amend):
    github.amend = amend
    run(failure(app(), "not limited to the policy's .* revoked unused"))
    assert [token.revoked for token in github.tokens.values()] == [True]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"app_id": "99"}, "check that app_id"),
        ({"owner": "nobody"}, "install the App"),
        ({"repositories": ("acme/shop",)}, "without their owner"),
        ({"permissions": (("issues", "write"),)}, "installation's settings"),
        ({"repositories": ()}, "for all"),
        ({"permissions": ()}, "for all"),
    ],
)
def test_mistake_says_what_to_fix(app, github, changes, cause):
    assert "eyJ" not in str(run(failure(app(**changes), cause)))
    assert not github.tokens


THEN = int(time.time()) - 5000
SPENT = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": THEN + 700, "Date": formatdate(THEN)}


@pytest.mark.parametrize(
    ("status", "headers", "message", "pause"),
    [
        (403, {"Retry-After": 17}, "", 17),
        (403, SPENT, "", 700),
        (429, {}, "", 60),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (503, {"Retry-After": formatdate(THEN + 9), "Date": formatdate(THEN)}, "", 9),
        (403, {}, "This installation has been suspended", None),
    ],
)
def test_rate_limit_says_how_long_to_wait(app, github, status, headers, message, pause):
    github.next_answers.append(response(json.dumps({"message": message}).encode(), headers, status))
    assert run(failure(app(), None)).retry_after == pause


def test_redirect_is_not_followed(app, github):
    github.next_answers.append(response(b"", {"Location": "/orgs/acme/installation"}, 307))
    run(failure(app(), "final address in api_url"))
    assert len(github.requests) == 1
