"""Each kind of record, held against the published OCSF schema."""

import asyncio
import json
from functools import cache

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from gateway.audit.export import ocsf
from gateway.cli.commands.audit.export import export
from gateway.core.errors import Denial, Reason
from gateway.core.values import Decision, Grant, Outcome
from tests.audit.kit import DENY, decide, recording
from tests.databases import Sqlite

SCHEMA = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=ocsf.VERSION))


@cache
def validator(class_uid, profiles):
    name = SCHEMA.lookup_class_name_from_uid(class_uid)
    return Draft202012Validator(SCHEMA.get_class_schema(name, list(profiles)))


def problems(event):
    check = validator(event["class_uid"], tuple(event["metadata"].get("profiles", ())))
    return [error.message for error in check.iter_errors(event)]


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    log, names = Sqlite(tmp_path_factory.mktemp("ocsf") / "state"), {}

    async def run():
        async with recording(log, denials_per_second=2, clock=lambda: 1_700_000_000.123) as audit:

            async def add(name, outcome, *arguments, **request):
                id = await decide(audit, *arguments, **request)
                names[id] = name
                if outcome:
                    audit.outcome(id, outcome)

            done = Outcome(200, address="192.0.2.1", bytes_up=1, bytes_down=2, duration_ms=3.4)
            await add("get", done, grant=Grant("g1", "acme", labels={"run": "7"}), query="q=1")
            await add("patch", done, method="PATCH", host="2001:db8::1")
            await add("tunnel", done, method="CONNECT", scheme="tls", path="")
            await add("failed", Outcome(502, Denial(Reason.UPSTREAM_UNREACHABLE, "refused")))
            await add("reported", done, Decision(Reason.NO_MATCHING_RULE, enforced=False))
            await add("open", None)
            await add("denied", None, DENY, host="a_b.example.com", path="/\x1b\0")
            await add("malformed", None, DENY, method="", host="", port=0, path="")
            await add("counted", None, DENY)
            audit.change("grant_revoked", actor="user:ops", grant="g1", tenant="acme")

    asyncio.run(run())
    arguments = ["--format", "ocsf", "--events", "--state", log.state]
    found = map(json.loads, CliRunner().invoke(export, arguments).stdout.splitlines())
    return {names.get(e["metadata"]["uid"][:32], e["activity_name"]): e for e in found}


def test_every_kind_of_record_is_valid(events):
    assert {event["class_uid"] for event in events.values()} == {0, 4001, 4002}
    assert {name: found for name, event in events.items() if (found := problems(event))} == {}


def test_the_schema_does_refuse(events):
    assert problems({name: v for name, v in events["get"].items() if name != "http_response"})
    assert problems(events["get"] | {"invented": 1})


def test_each_says_what_happened(events):
    said = {
        name: (event["type_uid"], event["action"], event["disposition"], event["status"])
        for name, event in events.items()
        if event["class_uid"]
    }
    assert said == {
        "get": (400203, "Allowed", "Allowed", "Success"),
        "patch": (400299, "Allowed", "Allowed", "Success"),
        "tunnel": (400106, "Allowed", "Allowed", "Success"),
        "failed": (400203, "Allowed", "Allowed", "Failure"),
        "reported": (400203, "Allowed", "Detected", "Success"),
        "open": (400203, "Allowed", "Allowed", "Unknown"),
        "denied": (400203, "Denied", "Blocked", "Failure"),
        "malformed": (400299, "Denied", "Blocked", "Failure"),
        "Refuse": (400105, "Denied", "Blocked", "Failure"),
    }
    get = events["get"]
    assert get["time"] == 1_700_000_000_123
    assert get["src_endpoint"] == {"ip": "127.0.0.1", "port": 5000}
    assert get["dst_endpoint"] == {"hostname": "api.example.com", "ip": "192.0.2.1", "port": 443}
    assert (get["traffic"], get["unmapped"]["labels"]) == (
        {"bytes_out": 1, "bytes_in": 2},
        {"run": "7"},
    )
    assert events["Refuse"]["count"] == 1
    assert events["grant_revoked"]["unmapped"]["actor"] == "user:ops"
