"""What holds for the read-only rules of every preset."""

import json
from pathlib import Path

import pytest
import yaml

from gateway.core.formats.body import Body
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.loader import load, load_template
from tests.policy.kit import request

PRESETS = sorted((Path(__file__).parents[2] / "policies/presets").iterdir())


@pytest.mark.parametrize("file", PRESETS, ids=lambda file: file.stem)
def test_no_get_that_a_preset_allows_may_have_a_body(file):
    document = yaml.safe_load(file.read_text())
    for rule in document.get("allow", ()):
        if rule.get("methods") in ("GET", ["GET"], ["GET", "HEAD"]) and not rule.get("websocket"):
            assert rule.get("has_body") is False, rule["name"]
    for test in document["tests"]:
        method, url = test["request"].split()
        if method in ("GET", "HEAD") and test["expect"] == "allow" and "headers" not in test:
            policy, sent = load_template(file).bind(test.get("params", {})), request(url, method)
            assert policy.decide(sent, Body(sent, b"")).allowed
            assert not policy.decide(sent, Body(sent, b"loot")).allowed, url


def s3_with_credential_for(hosts, directory):
    source = {"aws": {}}
    document = {
        "version": 1,
        "credentials": {"s3": {"hosts": hosts, "source": source, "inject": "aws_sigv4"}},
        "include": {"use": "preset:s3-read", "with": {"bucket": "reports", "credential": "s3"}},
    }
    (directory / "p.yaml").write_text(json.dumps(document))
    return load(directory / "p.yaml")


def test_s3_allows_only_those_of_its_names_that_the_credential_lists(tmp_path):
    names = ["reports.s3.us-east-1.amazonaws.com", "reports.s3.amazonaws.com"]
    for listed in names:
        policy = s3_with_credential_for(listed, tmp_path)
        sent = [request(f"https://{name}/a") for name in names]
        assert [each.host for each in sent if policy.decide(each, Body(each, b"")).allowed] == [
            listed
        ]


def test_s3_does_not_load_with_a_credential_for_none_of_its_names(tmp_path):
    with pytest.raises(PolicyError, match="not within the hosts"):
        s3_with_credential_for("payroll.s3.amazonaws.com", tmp_path)
