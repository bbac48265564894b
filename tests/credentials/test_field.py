"""`field` picks one string from a JSON secret, and a document without it is refused."""

import json

import pytest

from gateway.credentials.secret import SecretError, tidy

DOCUMENT = {
    "a": {"b": "the-first-secret", "number": 12345678, "json": '{"k": "the-inner-secret"}'},
    "hosts": {"registry.example.com": {"auth": " the-second-secret\n"}},
    "list": ["the-third-secret"],
    "broken": "the-secret-\ud800",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("a.b", b"the-first-secret"),
        ("hosts.registry.example.com.auth", b"the-second-secret"),
        ("list.0", b"the-third-secret"),
    ],
)
def test_field_picks_its_value_however_the_file_was_saved(encoding, field, value):
    saved = json.dumps(DOCUMENT, indent=2).replace("\n", "\r\n").encode(encoding)
    assert tidy(saved, field=field) == value


@pytest.mark.parametrize("field", ["a", "a.c", "a.b.c", "a.number", "a.json", "list.1", "broken"])
def test_a_field_that_is_no_plain_string_is_refused_without_quoting_any(field):
    with pytest.raises(SecretError, match="`field") as raised:
        tidy(json.dumps(DOCUMENT).encode(), field=field)
    assert "the-" not in str(raised.value)


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize("text", ['{"a": "b12345"}', '\n{\n "a": "cut short', '[{"a": "b12345"}]'])
def test_a_document_without_field_is_refused(text, lines):
    with pytest.raises(SecretError, match="with `field`"):
        tidy(text.encode(), lines=lines)


def test_a_password_may_start_with_a_brace():
    assert tidy(b"{SHA}abcdefgh") == b"{SHA}abcdefgh"


def test_field_on_a_plain_secret_is_refused():
    with pytest.raises(SecretError, match="not a JSON document") as raised:
        tidy(b"the-plain-secret", field="a")
    assert raised.value.__context__ is None
