"""The Compose file as Compose renders it, and its gateway as a plain process. No engine is run."""

import json
import os
import subprocess
import sys
from pathlib import Path, PurePath

import pytest
from click.testing import CliRunner

from gateway.cli.commands.policy import policy
from gateway.credentials.placeholders import DEFAULT_VALUE
from gateway.server.environment.variables import client_environment
from tests.e2e.kit.namespace import Namespace
from tests.e2e.kit.serve import EXECUTABLE
from tests.e2e.kit.upstream import Upstream
from tests.e2e.kit.waiting import PATIENCE, eventually

DIRECTORY = Path(__file__).parents[2] / "integrations/docker"
SECRET = "sk-real-5be0c7a41d92f638"
INSIDE, OUTSIDE = "172.30.0.2", "172.31.0.2"
OWN = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}


def render(**environ):
    command = ["docker-compose", "--file", DIRECTORY / "compose.yaml", "config", "--format=json"]
    return subprocess.run(command, env=OWN | environ, capture_output=True, text=True)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    (key := tmp_path_factory.mktemp("keys") / "api-key").write_text(f"{SECRET}\n")
    done = render(API_KEY_FILE=str(key), HOME=str(key.parent))
    assert done.returncode == 0, done.stderr
    assert SECRET not in done.stdout
    return json.loads(done.stdout)


def test_without_a_secret_compose_says_what_to_set(tmp_path):
    done = render(HOME=str(tmp_path))
    assert done.returncode and "API_KEY_FILE" in done.stderr


def test_the_sandbox_has_one_closed_network_and_only_the_public_files(config):
    sandbox, inside = config["services"]["sandbox"], config["networks"]["inside"]
    assert list(sandbox["networks"]) == ["inside"]
    assert inside["internal"] and not inside["enable_ipv6"]
    assert inside["driver_opts"]["com.docker.network.bridge.gateway_mode_ipv4"] == "isolated"
    assert sandbox["dns"] == ["127.0.0.1"]
    assert [(each["source"], each["read_only"]) for each in sandbox["volumes"]] == [("trust", True)]
    assert "secrets" not in sandbox
    assert sandbox["depends_on"]["gateway"]["condition"] == "service_healthy"


def test_both_containers_are_hardened(config):
    for service in config["services"].values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
        assert "0" not in service["user"].split(":")
        assert not service.keys() & {"ports", "cap_add", "privileged", "network_mode", "pid"}


def test_the_sandbox_has_every_variable_that_the_gateway_hands_out(config):
    expected = client_environment(
        proxy_url="http://gateway-inside:3128",
        bundle=PurePath("/run/trust/bundle.pem"),
        java_store=PurePath("/run/trust/truststore.p12"),
        placeholders={"API_KEY": DEFAULT_VALUE},
        secret_variables=(),
        inherited={},
    )
    assert config["services"]["sandbox"]["environment"] == {"HOME": "/work", **expected.values}


def test_the_policy_passes_its_own_tests():
    done = CliRunner().invoke(policy, ["test", str(DIRECTORY / "policy.yaml")])
    assert done.exit_code == 0, done.output


def test_the_rendered_gateway_injects_denies_revokes_and_stays_inside(config, tmp_path, authority):
    gateway, sandbox = (config["services"][name] for name in ("gateway", "sandbox"))
    places = {each["target"]: tmp_path / Path(each["source"]).name for each in gateway["volumes"]}
    places |= {s["target"]: config["secrets"][s["source"]]["file"] for s in gateway["secrets"]}

    def moved(text):
        for target, place in places.items():
            text = text.replace(target, str(place))
        return text

    (tmp_path / "policy.yaml").write_text(moved((DIRECTORY / "policy.yaml").read_text()))
    tls = authority.server_context("api.example.com")
    with Namespace(tmp_path, [INSIDE, OUTSIDE]) as network, Upstream(tls, network=network) as api:
        network.dns.add(*gateway["networks"]["inside"]["aliases"], INSIDE)

        def run(*command, environ=None):
            options = {"capture_output": True, "text": True, "timeout": PATIENCE}
            return subprocess.run(
                [*network.wrapper, *command], env=OWN | (environ or {}), **options
            )

        def healthy():
            kind, program, *args = gateway["healthcheck"]["test"]
            assert (kind, program) == ("CMD", "python")
            return run(sys.executable, *args).returncode == 0

        def listens(*address):
            with network.socket() as sock:
                return sock.connect_ex(address) == 0

        assert not healthy()
        command = [*network.wrapper, EXECUTABLE, *map(moved, gateway["command"])]
        command += ["--upstream-ca", authority.certificate]
        command += ["--connect-to", f"api.example.com:443=127.0.0.1:{api.port}"]
        with subprocess.Popen(command, env=OWN) as process:
            try:
                eventually(lambda: process.poll() is not None or listens("127.0.0.1", 3190))
                eventually(healthy, "the health check")
                environ = {name: moved(value) for name, value in sandbox["environment"].items()}
                allowed = run("curl", "-sS", "https://api.example.com/user", environ=environ)
                denied = run("curl", "-sS", "https://other.example.com/", environ=environ)
                assert not listens(INSIDE, 3190) and not listens(OUTSIDE, 3128)

                def is_revoked():
                    done = run("curl", "-sS", "https://api.example.com/again", environ=environ)
                    return "no_matching_rule" in done.stdout

                # In place, since a mounted file does not follow a rename.
                (tmp_path / "policy.yaml").write_text("version: 1\nallow: []\n")
                eventually(is_revoked, "the host's removal")
                served = len(api.requests)
                assert is_revoked() and len(api.requests) == served
            finally:
                process.kill()
    request = api.requests[0]
    assert request.header("authorization") == f"Bearer {SECRET}"
    assert "Bearer" in allowed.stdout and SECRET not in allowed.stdout
    assert json.loads(denied.stdout)["reason"] == "no_matching_rule"
    shared = {path.name: path.read_bytes() for path in (tmp_path / "trust").iterdir()}
    assert shared.keys() == {"ca.pem", "bundle.pem", "truststore.p12"}
    assert not any(b"PRIVATE KEY" in content for content in shared.values())
