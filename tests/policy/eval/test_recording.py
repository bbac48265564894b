import json
import random

import pytest

from gateway.core.errors import Denial, NeedsBody
from gateway.policy.eval.recording import SIZE, Recording
from tests.policy.asking import FORM, JSON, asked


def test_named_fields_are_recorded_and_absent_ones_left_out():
    fields = ["json.title", "json.tools.*.name", "json.a.b", "json.no", "query.q", "headers.x-a"]
    body = {"title": "Fix", "tools": [{"name": "ls"}], "a": {"b": {"c": 1.5}}, "other": 1}
    assert Recording(fields).of(asked("/?q=a+%C3%A9&r=1", ("X-A", "1"), body=body)) == {
        "recorded": {
            "json.title": "Fix",
            "json.tools.*.name": ["ls"],
            "json.a.b": {"c": 1.5},
            "query.q": "a é",
            "headers.x-a": "1",
        }
    }


def test_no_spelling_hides_a_value():
    form = asked("/", FORM, body=b"to=a&TO[]=b&x=1;to=%ff")
    assert Recording(["form.to"]).of(form) == {"recorded": {"form.to": ["a", "b", "\ufffd"]}}
    assert Recording(["json.to"]).of(asked(body={"To": "a"})) == {"recorded": {"json.to": "a"}}


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (b'"' + b"a" * 1024 + b'"', "a" * 1024),
        (b'"' + b"a" * 1025 + b'"', "a" * 1024 + "…"),
        (b"[" + b"1," * 19999 + b"1]", [1] * 100 + ["…"]),
        (b"1e400", "1e400"),
        (b"[12345678901234567890]", "[12345678901234567890]"),
        (b'"a\\u0000"', "a\ufffd"),
        (b"[" * 9 + b"]" * 9, "[" * 9 + "]" * 9),
    ],
    ids=range(7),
)
def test_recorded_value_is_small_and_fits_any_store(value, recorded):
    views = asked("/", JSON, body=b'{"a":' + value + b"}")
    assert Recording(["json.a"]).of(views) == {"recorded": {"json.a": recorded}}


def test_each_message_of_a_batch_is_recorded_and_the_fields_line_up():
    batch = [{"params": {"name": "a", "to": 1}}, {"method": "ping"}, {"params": {"name": "b"}}]
    fields = ["json.params.name", "json.params.to", "json.no", "json.*.method"]
    assert Recording(fields).of(asked(body=batch))["recorded"] == {
        "json.params.name": ["a", None, "b"],
        "json.params.to": [1, None, None],
        "json.*.method": ["ping"],
    }


@pytest.mark.parametrize("padding", ["x" * 1100, "é" * 99_999, [0] * 50_000], ids=range(3))
def test_padding_hides_neither_a_later_argument_nor_a_later_message(padding):
    batch = [{"args": {"pad": padding, "to": "a"}}, {"args": {"pad": 0, "to": "b"}}]
    recorded = Recording(["json.args"]).of(asked(body=batch))["recorded"]
    assert [args["to"] for args in recorded["json.args"]] == ["a", "b"]


def test_request_whose_keys_cannot_all_be_recorded_is_refused():
    with pytest.raises(Denial, match="too many keys") as denied:
        Recording(["json.a"]).of(asked(body={"a": {f"k{n}": 0 for n in range(5000)}}))
    assert denied.value.reason == "body_too_large"


def test_any_value_keeps_its_keys_within_the_size():
    chance = random.Random(1)

    def made(depth):
        if depth and chance.random() < 0.8:
            return {f"k{n}": made(depth - 1) for n in range(chance.randrange(6))}
        text = chance.choice('a"é😀') * chance.randrange(2000)
        return chance.choice([text, [1.5] * chance.randrange(2000), None, True])

    def keys(value):
        return {key: keys(member) for key, member in value.items()} if type(value) is dict else 0

    for _ in range(40):
        value = made(3)
        recorded = Recording(["json.a"]).of(asked(body={"a": value}))["recorded"]
        assert keys(recorded["json.a"]) == keys(value)
        assert len(json.dumps(recorded, separators=(",", ":"))) <= SIZE


def test_unreadable_body_is_noted_and_does_not_deny():
    assert Recording(["json.a"]).of(asked("/", JSON, body=b"{")) == {"unreadable": ["json.a"]}
    assert Recording(["json.a", "form.a"]).of(asked()) == {}


def test_body_is_asked_for_only_if_it_is_recorded():
    assert Recording(["query.a", "headers.a"]).of(asked(body=None)) == {}
    with pytest.raises(NeedsBody):
        Recording(["json.a"]).of(asked(body=None))


@pytest.mark.parametrize("name", ["Authorization", "cookie", "X_Api_Key", "proxy-authorization"])
def test_identity_header_is_an_error_at_load(name):
    with pytest.raises(ValueError, match="carries an identity"):
        Recording([f"headers.{name}"])
