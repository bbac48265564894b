import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gateway.storage.state import Running, State
from tests.e2e.kit.pki import Authority

RUNNING = Running(
    proxy_url="http://127.0.0.1:3128",
    admin_url="http://127.0.0.1:3129",
    placeholders={"MODEL_KEY": "it's a $(placeholder)", "HTTPS_PROXY": "not the proxy"},
    secret_variables=("MODEL_KEY", "GIT_SECRET"),
    pid=1,
)
GATEWAY = [sys.executable, "-m", "gateway"]


@pytest.fixture
def state(tmp_path):
    state = State(tmp_path / "the user's stäte")
    state.create()
    state.publish(state.ca_certificate, Authority(tmp_path).certificate.read_bytes())
    return state


def run(state, command, **inherited):
    environ = {"PATH": os.defpath, "GATEWAY_STATE": str(state.path)} | inherited
    return subprocess.run(command, env=environ, capture_output=True, text=True)


def evaluated(state, times=1, **inherited):
    """The environment of a shell after it has evaluated `gateway env`."""
    dump = '"$1" -c "import json, os; print(json.dumps(dict(os.environ)))"'
    script = 'eval "$("$@" env)"; ' * times + dump
    with state.announce(RUNNING):
        done = run(state, ["sh", "-c", script, "sh", *GATEWAY], **inherited)
    assert done.stderr == ""
    return json.loads(done.stdout)


def test_shell_loses_its_secrets_and_gets_placeholders(state):
    shell = evaluated(state, MODEL_KEY="real-model-key", GIT_SECRET="real-git-secret")
    assert shell["MODEL_KEY"] == RUNNING.placeholders["MODEL_KEY"]
    assert "GIT_SECRET" not in shell
    assert shell["HTTPS_PROXY"] == shell["http_proxy"] == RUNNING.proxy_url
    assert state.ca_certificate.read_text() in Path(shell["SSL_CERT_FILE"]).read_text()


def test_no_inherited_setting_leads_around_the_gateway(state):
    bypasses = ["NO_PROXY", "no_proxy", "No_Proxy", "no_grpc_proxy", "NPM_CONFIG_NOPROXY"]
    proxies = ["ALL_PROXY", "Https_Proxy", "grpc_proxy", "PIP_PROXY", "NPM_CONFIG_HTTPS_PROXY"]
    shell = evaluated(state, **dict.fromkeys(bypasses + proxies, "old.example.com"))
    assert {shell[name] for name in bypasses} == {""}
    assert {shell[name] for name in proxies} == {RUNNING.proxy_url}


def test_evaluating_it_again_changes_nothing(state, tmp_path):
    own = {"SSL_CERT_FILE": str(Authority(tmp_path).certificate), "JAVA_TOOL_OPTIONS": "-Xmx1g"}
    once = evaluated(state, **own)
    files = {path: path.read_bytes() for path in state.path.glob("trust-*")}
    assert evaluated(state, times=2, **own) == once
    assert {path: path.read_bytes() for path in state.path.glob("trust-*")} == files
    assert once["JAVA_TOOL_OPTIONS"].startswith("-Xmx1g ")


def test_dotenv_and_json_hold_the_same_values(tmp_path):
    state = State(tmp_path / "a b")
    state.create()
    state.publish(state.ca_certificate, Authority(tmp_path).certificate.read_bytes())
    with state.announce(replace(RUNNING, placeholders={"PIN": "007"})):
        dotenv = run(state, [*GATEWAY, "env", "--format", "dotenv"]).stdout
        [line] = run(state, [*GATEWAY, "env", "--format", "json"]).stdout.splitlines()
    pairs = (entry.split("=", 1) for entry in dotenv.splitlines())
    assert {name: value.strip("'") for name, value in pairs} == json.loads(line)
    assert json.loads(line)["PIN"] == "007"


def test_without_a_running_gateway_it_prints_only_what_to_do(state):
    with state.announce(RUNNING):
        pass
    done = run(state, [*GATEWAY, "env"])
    assert (done.returncode, done.stdout) == (1, "")
    assert str(state.path) in done.stderr and "gateway serve" in done.stderr


def test_damaged_ca_is_named(state):
    state.ca_certificate.write_text("not a certificate")
    with state.announce(RUNNING):
        done = run(state, [*GATEWAY, "env"])
    assert (done.returncode, done.stdout) == (1, "")
    assert str(state.ca_certificate) in done.stderr


def test_of_two_gateways_it_takes_the_newer_and_says_so(state):
    newer = replace(RUNNING, proxy_url="http://[::1]:4000")
    with state.announce(RUNNING), state.announce(newer):
        done = run(state, [*GATEWAY, "env", "--format", "json"])
    assert json.loads(done.stdout)["https_proxy"] == newer.proxy_url
    assert newer.proxy_url in done.stderr
