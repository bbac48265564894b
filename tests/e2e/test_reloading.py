"""No control stays stale, and none is loaded in part."""

import http.client
import socket
import ssl
import subprocess
import time
from contextlib import suppress

import pytest

from gateway.server.listeners import server_tls
from gateway.storage.state import State
from tests.e2e.kit.pki import client_context
from tests.e2e.kit.sandbox import Project
from tests.e2e.kit.serve import EXECUTABLE, Gateway
from tests.e2e.kit.waiting import PATIENCE, eventually

URL = "https://api.example.com"
POLICY = """version: 1
credentials: {key: {hosts: [api.example.com], source: {file: secret}}}
allow: [{hosts: [api.example.com], credential: key}]
"""
DENY = "deny: [{hosts: [api.example.com], paths: [%s]}]\n"
STALL = 3


@pytest.fixture
def start(serve, tmp_path, tls_upstream):
    (tmp_path / "secret").write_text("sk-the-first-secret")
    (tmp_path / "rails.yaml").write_text("version: 1\n" + DENY % "/never")
    routes = {"api.example.com:443": tls_upstream}

    def start(policy=POLICY, *args):
        args = ["--guardrails", "rails.yaml", *args]
        return serve(policy, directory=tmp_path, routes=routes, args=args, executable=EXECUTABLE)

    return start


def status(gateway, path):
    return gateway.get(URL + path).status


def test_new_guardrails_apply_while_the_policy_has_a_typo_or_is_gone(start, tmp_path):
    gateway = start()
    gateway.rewrite_policy("alow: {")
    (tmp_path / "rails.yaml").write_text("version: 1\n" + DENY % "/a")
    eventually(lambda: status(gateway, "/a") == 403)
    gateway.reload_by(gateway.policy_file.unlink)
    (tmp_path / "rails.yaml").write_text("version: 1\n" + DENY % "/b")
    eventually(lambda: status(gateway, "/b") == 403)
    assert status(gateway, "/a") == 200
    assert gateway.metric("gateway_policy_in_sync") == 0


def test_a_policy_that_no_longer_fits_the_guardrails_allows_nothing_even_in_report_mode(
    start, tmp_path
):
    gateway = start(POLICY, "--mode", "report")
    (tmp_path / "rails.yaml").write_text("version: 1\nsources: []\n" + DENY % "/a")
    eventually(lambda: status(gateway, "/a") == 403)
    assert b"does not fit the guardrails" in gateway.get(URL + "/b").body
    assert gateway.metric("gateway_policy_in_sync") == 0
    gateway.rewrite_policy("version: 1\nallow: [{hosts: [api.example.com]}]\n")
    assert (status(gateway, "/a"), status(gateway, "/b")) == (403, 200)
    assert gateway.metric("gateway_policy_in_sync") == 1


def test_new_guardrails_apply_to_a_run_whose_policy_has_a_typo(authority, tls_upstream):
    ask = "curl -s -o /dev/null -w '%{http_code}' https://api.example.com/a"
    with Project() as project:
        project.policy(allow=[{"hosts": ["api.example.com"]}])
        project.route(authority, {"api.example.com:443": tls_upstream})
        rails = project.write("../rails.yaml", "version: 1\n" + DENY % "/never")
        project.environ["GATEWAY_GUARDRAILS"] = str(rails)
        shell = project.shell()
        assert shell.ask(ask) == "200"
        project.policy_file.write_text("alow: {")
        rails.write_text("version: 1\n" + DENY % "/a")
        eventually(lambda: shell.ask(ask) == "403")


def test_no_half_of_a_policy_include_guardrails_or_secret_is_used_while_its_writer_stalls(
    start, tmp_path, tls_upstream
):
    files = {
        "policy.yaml": (POLICY + "include: [./part.yaml]\n", DENY % "/policy"),
        "part.yaml": ("version: 1\nallow: [{hosts: [api.example.com]}]\n", DENY % "/include"),
        "rails.yaml": ("version: 1\nallow: [{hosts: [api.example.com]}]\n", DENY % "/rails"),
        "secret": ("sk-the-second", "-secret"),
    }
    for name in list(files)[:3]:
        (tmp_path / name).write_text("".join(files[name]))
    gateway = start(None)

    def sent():
        assert [status(gateway, path) for path in ("/policy", "/include", "/rails")] == [403] * 3
        assert status(gateway, "/") == 200
        return tls_upstream.requests[-1].header("authorization")

    writers = {(tmp_path / name).open("wb", buffering=0): parts for name, parts in files.items()}
    for writer, (half, _) in writers.items():
        writer.write(half.encode())
    end = time.monotonic() + STALL
    while time.monotonic() < end:
        assert sent() == "Bearer sk-the-first-secret"
        time.sleep(0.2)
    eventually(lambda: "open for writing" in str(gateway.logs("policy_rejected")))
    for writer, (_, rest) in writers.items():
        with writer:
            writer.write(rest.encode())
    eventually(lambda: gateway.metric("gateway_policy_in_sync") == 1)
    assert sent() == "Bearer sk-the-second-secret"


def test_a_start_waits_for_the_rest_of_a_policy(start, tmp_path):
    with (tmp_path / "policy.yaml").open("w") as file:
        print(POLICY, file=file, flush=True)
        rest = ["sh", "-c", f'sleep {STALL}; echo "$0"', DENY % "/a"]
        writer = subprocess.Popen(rest, stdout=file)
    with writer:
        assert status(start(None), "/a") == 403


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_certificate_is_checked_on_every_connection(authority, version):
    server = server_tls(*authority.issue("localhost"), authority.certificate)
    client = client_context(authority.certificate)
    client.maximum_version = version
    client.load_cert_chain(*authority.issue("sandbox", client=True))
    session = None
    for _ in range(2):
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        ours = client.wrap_bio(down, up, server_hostname="localhost", session=session)
        theirs = server.wrap_bio(up, down, server_side=True)
        for end in (ours, theirs) * 4:
            with suppress(ssl.SSLWantReadError):
                end.read()
        assert theirs.getpeercert() and not theirs.session_reused
        session = ours.session


@pytest.mark.parametrize("broken", [False, True], ids=["sound policies", "a broken policy"])
def test_with_workers_commands_work_as_soon_as_it_is_ready(tmp_path, broken):
    (policies := tmp_path / "policies").mkdir()
    (policies / "good.yaml").write_text("version: 1\nallow: [{hosts: [api.example.com]}]\n")
    if broken:
        (policies / "typo.yaml").write_text("version: 1\nalow: []\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    gateway = Gateway(tmp_path, None, executable=EXECUTABLE)
    command = [EXECUTABLE, "serve", "--policies", policies, "--workers", "2"]
    command += ["--state", gateway.state, "--listen", "127.0.0.1:0", "--admin-listen", address]

    def is_ready():
        assert process.poll() is None, gateway.log_file.read_text()
        connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()

    with (
        gateway.log_file.open("w") as log,
        subprocess.Popen(command, stderr=log, env=gateway.minimal_environ) as process,
    ):
        try:
            eventually(is_ready)
            assert State(gateway.state).running()  # Sooner than any command could look.
            gateway.cli("grant", "create", "--policy", "good", "--tenant", "default")
            if broken:
                assert "typo.yaml:2" in str(eventually(lambda: gateway.logs("policy_rejected")))
        finally:
            process.terminate()
