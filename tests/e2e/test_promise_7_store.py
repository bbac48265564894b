"""One tenant cannot fill the database for the others, and a full one can still be operated."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.e2e.kit.grants import Holder, SharedGateway
from tests.e2e.kit.waiting import PATIENCE, eventually

HOST = "api.example.com"
ORIGIN = f"https://{HOST}"
MIB = 2**20
POLICY = """
version: 1
tenants: "*"
allow:
  - {hosts: [api.example.com], methods: [GET]}
  - {hosts: [api.example.com], methods: [POST], paths: ["/once/**"], once: 1h}
  - {hosts: [api.example.com], methods: [POST], paths: ["/ask/**"]}
require_approval:
  - {name: ask, hosts: [api.example.com], methods: [POST], paths: ["/ask/**"], wait: 1s}
"""
READER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("BEGIN")
print(db.execute("SELECT count(*) FROM events").fetchall(), flush=True)
sys.stdin.read()
"""


class OnSmallDisk(SharedGateway):
    """Its state is on a tmpfs, in a user and mount namespace that ends with the stack."""

    def __init__(self, stack, directory, size, **options):
        (disk := directory / "disk").mkdir()
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo && exec cat'
        keeper = stack.enter_context(
            subprocess.Popen(
                ["unshare", "-rm", "sh", "-c", script, disk],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert keeper.stdout.readline(), "no tmpfs could be mounted"
        self._enter = ["nsenter", f"--target={keeper.pid}", "--preserve-credentials", "-U", "-m"]
        super().__init__(directory, {"agent": POLICY}, wrapper=self._enter, **options)
        self._state_inside = self._command[self._command.index("--state") + 1] = disk / "state"
        self.disk = Path(f"/proc/{keeper.pid}/root{disk}")
        self.state = self.disk / "state"
        self.ca = self.state / "ca.pem"

    def add_args(self, *args):
        self._command += args

    @contextmanager
    def reading(self):
        """As an analyst's SQL client does when it is left in a transaction."""
        command = [*self._enter, sys.executable, "-c", READER, self._state_inside / "gateway.db"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            assert reader.stdout.readline()
            yield

    def cli(self, *args):
        command = [*self._enter, self.executable, *args, "--state", self._state_inside]
        done = subprocess.run(
            command, env=self.own_environ, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def options(authority, tls_upstream):
    return {"routes": {f"{HOST}:443": tls_upstream}, "upstream_ca": authority.certificate}


@pytest.fixture
def small(tmp_path, options):
    with ExitStack() as stack:
        yield lambda size: stack.enter_context(OnSmallDisk(stack, tmp_path, size, **options))


def fill(holder):
    """Allowed requests with paths of 32 kB, up to the first that is refused."""
    with holder.open(HOST) as wire:
        for _ in range(5000):
            if (answer := wire.request("GET", "/" + os.urandom(16_000).hex())).status != 200:
                return answer
    pytest.fail("the tenant was never refused")


def fill_all(gateway):
    for n in range(40):
        answer = gateway.api("POST", "/grants", {"policy": "agent", "tenant": f"filler-{n}"})
        if answer.status != 201:
            return answer
        fill(Holder(gateway, answer.json()))
    pytest.fail("the database never filled up")


def served(holder):
    return holder.get(f"{ORIGIN}/plain").status == 200


def test_only_the_tenant_that_fills_the_disk_is_refused(small):
    gateway = small("8m")
    noisy, quiet = (gateway.grant(policy="agent", tenant=name) for name in ("noisy", "quiet"))

    refusal = fill(noisy)
    assert (refusal.status, refusal.reason) == (503, "store_full")
    assert "this tenant has stored more" in refusal.json()["detail"]
    assert all(served(quiet) for _ in range(20))
    eventually(lambda: any(e.get("refused") for e in gateway.logs("store_nearly_full")), "its name")
    assert gateway.logs("store_nearly_full")[-1]["refused"] == "noisy"
    assert 0.7 < gateway.metric("gateway_store_used_ratio") < 1

    # Neither a new grant, a restart nor a flood of denials gets it any further.
    again = gateway.api("POST", "/grants", {"policy": "agent", "tenant": "noisy"})
    assert (again.status, again.json()["reason"]) == (503, "store_full")
    made = gateway.api("POST", "/tokens", {"name": "own", "role": "harness", "tenant": "noisy"})
    own = {"Authorization": f"Bearer {made.json()['token']}"}
    assert gateway.api("PATCH", f"/grants/{noisy.id}", {"ttl": "2h"}, own).status == 503
    gateway.stop()
    gateway.start()
    assert not served(noisy)
    for _ in range(20):
        assert noisy.request("DELETE", f"{ORIGIN}/denied").status == 403
    assert served(quiet)
    gateway.stop()
    rows = gateway.audit(tenant="noisy", reason="no_matching_rule")
    assert sum(row["details"]["count"] for row in rows) == 20
    assert gateway.audit(tenant="noisy", reason="store_full")


def test_revoke_restart_prune_and_retention_work_when_the_log_has_filled_its_disk(
    small, tls_upstream
):
    def endless(wire, request):
        wire.send(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
        wire.read_to_end()

    gateway = small("8m")
    streaming, quiet = (gateway.grant(policy="agent", tenant=name) for name in ("a", "b"))
    path = tls_upstream.script(endless)
    with streaming.open(HOST) as stream:
        stream.begin("GET", path)
        eventually(lambda: tls_upstream.seen(path), "the stream")
        assert fill_all(gateway).json()["reason"] == "store_full"
        assert fill(quiet).reason == "store_full"
        assert shutil.disk_usage(gateway.disk).free > MIB
        assert streaming.api("POST", "/revoke")["state"] == "revoked"
        with suppress(OSError):
            stream.read_to_end()
        assert gateway.row(path=path)["reason"] == "grant_revoked"

    assert gateway.stop() == 0
    gateway.start()
    assert "Removed" in gateway.cli("audit", "prune", "--before", "now")
    eventually(lambda: served(quiet), "room after the prune")

    assert fill(quiet).reason == "store_full"
    gateway.stop()
    gateway.add_args("--audit-retention", "1s")
    gateway.start()
    eventually(lambda: served(quiet), "room from retention")
    assert gateway.logs("audit_unavailable", "audit_not_pruned") == []
    gateway.stop()
    gateway.cli("audit", "verify")


def test_revoke_and_restart_work_when_another_program_has_filled_the_disk(small):
    gateway = small("8m")
    holder = gateway.grant(policy="agent", tenant="quiet")
    with pytest.raises(OSError, match="No space"):
        (gateway.disk / "other").write_bytes(bytes(8 * MIB))
    # It goes on writing, and must not get the space that is kept for the revocation.
    eventually(lambda: gateway.logs("store_full"), "the next measurement")
    with pytest.raises(OSError, match="No space"):
        (gateway.disk / "more").write_bytes(bytes(8 * MIB))

    assert holder.api("POST", "/revoke")["state"] == "revoked"
    gateway.stop(signal.SIGKILL)
    gateway.start()
    assert holder.api("GET")["state"] == "revoked"


def test_kept_responses_count_as_their_tenants(small, tls_upstream):
    gateway = small("16m")
    noisy, quiet = (gateway.grant(policy="agent", tenant=name) for name in ("noisy", "quiet"))
    tls_upstream.answer(b"x" * MIB, sized=True, path="/once/large")
    tls_upstream.answer(b"small", sized=True, path="/once/small")
    tls_upstream.answer(b"x" * 7 * MIB, sized=True, path="/once/too-large")

    assert len(noisy.request("POST", f"{ORIGIN}/once/too-large").body) == 7 * MIB
    repeat = noisy.request("POST", f"{ORIGIN}/once/too-large")
    assert repeat.reason == "repeat_outcome_unknown"
    assert "had no room" in repeat.json()["detail"]

    for n in range(24):
        noisy.request("POST", f"{ORIGIN}/once/large", body=b"%d" % n)
    assert shutil.disk_usage(gateway.disk).free > 2 * MIB
    assert [quiet.request("POST", f"{ORIGIN}/once/small").body for _ in "12"] == [b"small"] * 2
    assert len(tls_upstream.seen("/once/small")) == 1


def test_approvals_count_as_their_tenants(small):
    gateway = small("8m")
    noisy, quiet = (gateway.grant(policy="agent", tenant=name) for name in ("noisy", "quiet"))

    def ask(n):
        return noisy.request("POST", f"{ORIGIN}/ask/{n}", body=b"x" * 250_000).reason

    with ThreadPoolExecutor(30) as pool:
        assert set(pool.map(ask, range(30))) == {"approval_timeout", "store_full"}
    assert quiet.request("POST", f"{ORIGIN}/ask/small").reason == "approval_timeout"


def test_write_ahead_log_stays_bounded_under_large_kept_responses(tmp_path, options, tls_upstream):
    tls_upstream.answer(b"x" * 8_000_000, sized=True, path="/once/huge")
    with SharedGateway(tmp_path, {"agent": POLICY}, **options) as gateway:
        holder = gateway.grant(policy="agent", tenant="noisy")
        for n in range(14):
            assert holder.request("POST", f"{ORIGIN}/once/huge", body=b"%d" % n).status == 200
            assert (gateway.state / "gateway.db-wal").stat().st_size < 80 * MIB
    shutil.rmtree(gateway.state)


def test_reader_that_pins_the_write_ahead_log_cannot_use_up_the_reserve(small):
    gateway = small("8m")
    holder = gateway.grant(policy="agent", tenant="noisy")
    with gateway.reading():
        assert fill(holder).reason == "store_full"
        assert shutil.disk_usage(gateway.disk).free > 0
    eventually(lambda: served(holder), "room once the reader has left")


def test_long_path_is_cut_in_its_row_and_no_filter_misses_it(tmp_path, options, database):
    long = "/a/" + "x" * 20_000 + "/secret"
    padding = "&".join(f"key{n}=" for n in range(1000))
    with SharedGateway(tmp_path, {"agent": POLICY}, args=database.args, **options) as gateway:
        holder = gateway.grant(policy="agent", tenant="noisy")
        for target in (f"{long}?{padding}&token=1", "/a/short"):
            assert holder.get(ORIGIN + target).status == 200

        def found(where):
            query = ["audit", "query", "--format", "json", "--where", where, *database.args]
            return [json.loads(line) for line in gateway.cli(*query).splitlines()]

        [row] = found(f"path={long}")
        assert (row["path"], row["details"]["truncated"]) == (long[:4096], ["path", "query_keys"])
        for where in ("path=/a/*/secret", "path!=*t", "query_keys=token"):
            assert [each["id"] for each in found(where)] == [row["id"]], where
        assert len(found("path!=*x")) == 2
        assert found("path=/b/*") == found("path!=/a/*") == []
        assert "(cut) /a/x" in gateway.cli("audit", "query", *database.args)


def test_stated_size_bounds_the_database(tmp_path, options, database):
    args = ["--max-database-size", "8MiB", *database.args]
    with SharedGateway(tmp_path, {"agent": POLICY}, args=args, **options) as gateway:
        noisy, quiet = (gateway.grant(policy="agent", tenant=name) for name in ("noisy", "quiet"))
        assert fill(noisy).reason == "store_full"
        assert served(quiet)
        gateway.cli("audit", "prune", "--before", "now", *database.args)
        eventually(lambda: served(noisy), "room after the prune")
