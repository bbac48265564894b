import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli.main import main

POLICY = """\
version: 1
credentials:
  key: {hosts: a.test, source: {file: /no/such/secret}}
allow:
  - {name: read, hosts: a.test, methods: GET, headers: {x-team: red}, credential: key}
  - {name: raw, hosts: ["tls://a.test:443", "tls://b.test:443"]}
  - {name: late, hosts: "tls://b.test:443"}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.yaml").write_text(POLICY)
    Path("bad.yaml").write_text('version: 1\nalow: []\n"\\e[2J": 1\n')


def run(*arguments):
    return CliRunner().invoke(main, ["policy", *arguments], catch_exceptions=False)


def test_check_passes_a_policy_with_a_warning():
    result = run("check", "good.yaml")
    assert result.exit_code == 0
    assert "good.yaml:7:5: warning: late never applies, because raw" in result.stdout


def test_check_goes_on_after_a_bad_file_and_exits_1():
    result = run("check", "bad.yaml", "good.yaml")
    assert result.exit_code == 1
    assert "bad.yaml:2:1: unknown key 'alow': did you mean 'allow'?" in result.stdout
    assert r"bad.yaml:3:1: unknown key '\x1b[2J'" in result.stdout
    assert "good.yaml: ok" in result.stdout


@pytest.mark.parametrize("name", ["nope.yaml", "."])
def test_check_goes_on_after_a_file_that_cannot_be_read(name):
    result = run("check", name, "good.yaml")
    assert result.exit_code == 1
    assert f"{name}:1:1: cannot read the file" in result.stdout
    assert "good.yaml: ok" in result.stdout


@pytest.mark.parametrize(
    ("call", "status", "expected"),
    [
        ("GET https://A.test./ --header X-Team:red", 0, {"rule": "read", "credential": "key"}),
        ("GET https://a.test/", 1, {"reason": "no_matching_rule", "nearest_rule": "read"}),
        ("GET https://a.test/a/%2e%2e/b", 1, {"reason": "malformed_request"}),
        ("GET https://a.test/ --header Host:b.test", 1, {"reason": "authority_mismatch"}),
        ("PUT https://b.test/x", 0, {"rule": "raw"}),
        ("CONNECT tls://b.test:443", 0, {"rule": "raw"}),
        ("CONNECT tls://a.test:443", 1, {"reason": "no_matching_rule"}),
    ],
)
def test_explain_gives_the_decision(call, status, expected):
    result = run("explain", "good.yaml", *call.split(), "--format", "json")
    assert result.exit_code == status
    expected = {"decision": "deny" if status else "allow", **expected}
    assert json.loads(result.stdout).items() >= expected.items()


def test_explain_writes_csv():
    result = run("explain", "good.yaml", "GET", "https://a.test/", "--format", "csv")
    [row] = csv.DictReader(result.stdout.splitlines())
    assert row["missed"].startswith("the header x-team")


def test_explain_reports_a_bad_policy():
    result = run("explain", "bad.yaml", "GET", "https://a.test/")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "bad.yaml:2:1" in result.stderr


@pytest.mark.parametrize(
    "call",
    [
        "check",
        "explain missing.yaml GET https://a.test/",
        "explain good.yaml GET a.test",
        "explain good.yaml CONNECT tcp://a.test",
        "explain good.yaml GET https://a.test/ --header no-colon",
    ],
)
def test_a_wrong_call_exits_2(call):
    assert run(*call.split()).exit_code == 2


def test_the_command_does_not_import_mitmproxy():
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "policy", "check", "good.yaml"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "gateway.policy.load.loader" in imports
    assert "mitmproxy" not in imports
