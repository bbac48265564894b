"""`gateway serve --workers`: several processes that are one gateway."""

import os
import signal
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from gateway.storage.state import State
from tests.e2e.kit.grants import SharedGateway, login
from tests.e2e.kit.serve import EXECUTABLE
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import PATIENCE, eventually
from tests.e2e.kit.wire import Wire

ORIGIN = "http://api.example.com"
POLICIES = {
    name: f'version: 1\nallow: [{{hosts: ["{ORIGIN}"], {more}}}]\n'
    for name, more in [("open", ""), ("budget", "limits: {requests: 50}")]
}
TWO = ["--workers", "2"]


def workers(gateway):
    return [child.pid for child in psutil.Process(gateway.pid).children()]


def worker_of(gateway, wire):
    """The pid that has accepted this connection."""
    ends = wire.socket.getpeername(), wire.socket.getsockname()

    def holder():
        for pid in workers(gateway):
            if any((c.laddr, c.raddr) == ends for c in psutil.Process(pid).net_connections()):
                return pid
        return None

    return eventually(holder, "a worker to accept")


def dial(gateway, pid, *, admin=False):
    """A connection to one worker. The kernel picks, so this tries until it picks that one."""

    def attempt():
        with ExitStack() as spare:
            wires = [
                Wire.to(gateway.admin_address, "localhost") if admin else gateway.open(ORIGIN)
                for _ in range(4)
            ]
            found = next((wire for wire in wires if worker_of(gateway, wire) == pid), None)
            for wire in wires:
                if wire is not found:
                    spare.enter_context(wire)
            return found

    return eventually(attempt, f"a connection to {pid}")


def stream(client, upstream, headers=(), go_on=None):
    """A response that has begun, and its remaining pieces."""

    def handler(wire, request):
        wire.respond()
        wire.write(b"first\n")
        if go_on is None:
            wire.read_to_end()
        elif go_on.wait(4 * PATIENCE):
            wire.write(b"last\n")
            wire.end()

    exchange = client.begin("GET", upstream.script(handler), headers)
    answer = exchange.read_head()
    pieces = exchange.pieces(answer)
    assert next(pieces) == b"first\n"
    return answer, pieces


def refuses(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def shared(tmp_path_factory, plain_upstream):
    routes = {"api.example.com:80": plain_upstream}
    directory = tmp_path_factory.mktemp("workers")
    with SharedGateway(directory, POLICIES, routes=routes, args=TWO) as gateway:
        yield gateway


@pytest.fixture
def single(serve, plain_upstream):
    """Two workers for one sandbox, in a process group of their own as at a terminal."""
    routes = {"api.example.com:80": plain_upstream}
    args = [*TWO, "--drain-timeout", "1h"]
    return serve(POLICIES["open"], routes=routes, args=args, wrapper=["setsid"])


def test_commands_see_one_gateway(shared):
    [ready] = shared.logs("ready")
    assert len(ready["workers"]) == 2
    assert [running.pid for running in State(shared.state).running()] == [shared.pid]
    holder = shared.grant(policy="open", tenant="acme")
    assert holder.id in shared.cli("grant", "list")


def test_a_revocation_through_one_worker_resets_a_stream_on_another(shared, plain_upstream):
    holder, (first, second) = shared.grant(policy="open", tenant="acme"), workers(shared)
    token = (shared.state / "admin.token").read_text().strip()
    with dial(shared, first) as client:
        answer, pieces = stream(client, plain_upstream, login(holder.token))
        with dial(shared, second, admin=True) as admin:
            headers = {"Authorization": f"Bearer {token}"}
            revoked = admin.request("POST", f"/v1/grants/{holder.id}/revoke", headers, b"")
        assert revoked.status == 200
        assert (list(pieces), answer.complete) == ([], False)


def test_a_budget_is_exact_across_workers(shared, plain_upstream):
    proof, path = login(shared.grant(policy="budget", tenant="acme").token), new_path()

    def ask(client):
        with client:
            return [client.request("GET", path, proof) for _ in range(15)]

    clients = [dial(shared, pid) for pid in workers(shared) * 4]
    with ThreadPoolExecutor(len(clients)) as threads:
        answers = [answer for some in threads.map(ask, clients) for answer in some]
    assert Counter(a.reason or a.status for a in answers) == {200: 50, "budget_exhausted": 70}
    assert len(plain_upstream.seen(path)) == 50


def test_every_worker_reports_the_sum_even_after_one_is_replaced(shared):
    def scraped():
        series = 'gateway_requests_total{decision="deny",reason="no_matching_rule"} '
        counts = []
        for pid in workers(shared):
            with dial(shared, pid, admin=True) as admin:
                text = admin.request("GET", "/metrics").body.decode()
            counts.append(float(text.partition(series)[2].split()[0]))
        return counts

    def deny_one_on_each():
        for pid in workers(shared):
            with dial(shared, pid) as client:
                client.authority, client.prefix = "other.example.com", "http://other.example.com"
                assert client.request("GET", "/", proof).reason == "no_matching_rule"

    proof = login(shared.grant(policy="open", tenant="acme").token)
    deny_one_on_each()
    eventually(lambda: scraped() == [2, 2], "the sum")
    before = len(shared.logs("worker_replaced"))
    os.kill(workers(shared)[0], signal.SIGKILL)
    eventually(lambda: shared.logs("worker_replaced")[before:], "a replacement")
    assert scraped() == [2, 2]
    deny_one_on_each()
    eventually(lambda: scraped() == [4, 4], "the sum")


def test_a_worker_killed_under_load_is_replaced_and_all_that_left_is_on_record(
    shared, plain_upstream
):
    holder, enough = shared.grant(policy="open", tenant="acme"), threading.Event()
    prefix, victim = new_path(), workers(shared)[0]

    def forwarded():
        return {r.path for r in plain_upstream.requests if r.path.startswith(prefix)}

    def load(client):
        # The victim's connections break, in whatever way.
        with client, suppress(OSError, AttributeError, AssertionError):
            while not enough.is_set():
                client.request("GET", new_path(prefix), login(holder.token))

    clients = [dial(shared, pid) for pid in workers(shared) * 2]
    before = len(shared.logs("worker_replaced"))
    shared.write_policy("broken", "version: [")  # It would stop a start, but not a replacement.
    with ThreadPoolExecutor(len(clients)) as threads:
        try:
            threads.map(load, clients)
            eventually(lambda: len(forwarded()) > 100, "load")
            os.kill(victim, signal.SIGKILL)
            [new] = eventually(lambda: shared.logs("worker_replaced")[before:], "a replacement")
        finally:
            enough.set()
    died = shared.logs("worker_died")[-1]
    assert (died["pid"], died["status"]) == (victim, "signal 9")
    with dial(shared, new["pid"]) as client:
        assert client.request("GET", new_path(prefix), login(holder.token)).status == 200
    assert forwarded() <= {row["path"] for row in shared.audit(grant=holder.id)}
    assert len(shared.logs("ready")) == 1


def test_ctrl_c_drains_every_worker_and_counts_once(single, plain_upstream):
    assert single.env()["HTTPS_PROXY"] == single.url
    go_on, pids = threading.Event(), workers(single)
    with dial(single, pids[0]) as one, dial(single, pids[1]) as other:
        streams = [stream(client, plain_upstream, go_on=go_on) for client in (one, other)]
        os.killpg(single.pid, signal.SIGINT)
        eventually(lambda: len(single.logs("draining")) == 2, "both to drain")
        eventually(lambda: refuses(single.address), "the listener to close")
        assert single.admin("/readyz").status == 503
        go_on.set()
        for answer, pieces in streams:
            assert (list(pieces), answer.complete) == ([b"last\n"], True)
    assert single.process.wait(PATIENCE) == 0
    assert all(map(has_ended, pids))
    assert [line["event"] for line in single.logs("stopped", "worker_died")] == ["stopped"]


def test_a_second_signal_ends_the_wait(single, plain_upstream):
    with single.open(ORIGIN) as client:
        answer, pieces = stream(client, plain_upstream)
        single.process.terminate()
        eventually(lambda: len(single.logs("draining")) == 2, "both to drain")
        assert single.stop() == 0
        assert (list(pieces), answer.complete) == ([], False)
    [row] = single.audit()
    assert row["duration_ms"] is not None


def test_a_replacement_that_cannot_start_backs_off_and_workers_end_with_the_supervisor(
    single, plain_upstream
):
    single.rewrite_policy("version: [")
    victim, survivor = workers(single)
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: len(single.logs("worker_died")) >= 3, "two failed replacements")
    died = single.logs("worker_died")[:3]
    assert [line["retry_in"] for line in died] == [0.1, 0.2, 0.4]
    assert "policy.yaml" in died[1]["detail"]
    assert single.get(ORIGIN + "/").status == 200
    single.rewrite_policy(POLICIES["open"])
    [new] = eventually(lambda: single.logs("worker_replaced"), "a replacement")

    with single.open(ORIGIN) as client:
        answer, pieces = stream(client, plain_upstream)
        single.stop(signal.SIGKILL)
        assert (list(pieces), answer.complete) == ([], False)
    eventually(lambda: has_ended(survivor) and has_ended(new["pid"]), "the workers to end")
    # A process shows as ended a moment before its last thread lets go of its files.
    eventually(lambda: State(single.state).running() == [], "the note to lapse")


def test_a_failure_at_the_start_is_one_message(tmp_path):
    command = [EXECUTABLE, "serve", *TWO, "--policy", tmp_path / "missing.yaml"]
    command += ["--state", tmp_path / "state", "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: the policy cannot be used.")
    assert done.stderr.count("missing.yaml") == 1
    assert not (tmp_path / "state").exists()


def test_each_worker_has_its_own_connections_to_postgresql(tmp_path, postgres, plain_upstream):
    options = {"routes": {"api.example.com:80": plain_upstream}, "args": [*TWO, *postgres.args]}
    with SharedGateway(tmp_path, POLICIES, **options) as gateway:
        proof = login(gateway.grant(policy="open", tenant="acme").token)
        for pid in workers(gateway):
            with dial(gateway, pid) as client:
                assert client.request("GET", "/", proof).status == 200
        assert gateway.stop() == 0
