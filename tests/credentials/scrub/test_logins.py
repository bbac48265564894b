"""A secret that is stored in base64 is known to its host decoded."""

from base64 import b64encode, urlsafe_b64encode

import pytest

from tests.credentials.kit import scrubbed

USER, PASSWORD = b"deploy@example.com", "s3cr:t>>>pässw?rd~~~".encode()
LOGIN = USER + b":" + PASSWORD


@pytest.mark.parametrize(
    "stored",
    [
        b64encode(LOGIN),
        b64encode(LOGIN + b"\n"),
        urlsafe_b64encode(LOGIN).rstrip(b"="),
        b"Basic " + b64encode(LOGIN),
    ],
)
def test_login_and_password_are_masked_but_not_the_user(stored):
    for echo in (stored, LOGIN, PASSWORD):
        assert scrubbed(echo, secret=stored) == b"*" * len(echo)
    assert scrubbed(USER, secret=stored) == USER


@pytest.mark.parametrize("rest", [b"", b":", b":X", b":x-oauth-basic"])
def test_key_in_the_users_place_is_masked(rest):
    key = b"key_0123456789abcdef"
    assert scrubbed(key, secret=b64encode(key + rest)) == b"*" * len(key)
