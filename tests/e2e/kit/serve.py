"""A real `gateway serve`, known only by its command line and its listeners."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from gateway.audit.write import details
from tests.e2e.kit.pki import client_context
from tests.e2e.kit.waiting import PATIENCE, eventually
from tests.e2e.kit.wire import Wire, head

EXECUTABLE = Path(sys.executable).with_name("gateway")


class Gateway:
    """Runs in `directory`, which holds its policy, state, log and home.

    `policy` is YAML text. `routes` maps HOST:PORT to a local server or its port. `environ` is
    what the gateway gets beyond PATH and HOME. `namespace` is a Namespace to run it in.
    """

    def __init__(
        self,
        directory,
        policy,
        *,
        routes=None,
        upstream_ca=None,
        args=(),
        environ=None,
        executable=EXECUTABLE,
        wrapper=(),
        namespace=None,
    ):
        self.directory = directory
        self.executable = executable
        self.state = directory / "state"
        self.ca = self.state / "ca.pem"
        self.log_file = directory / "gateway.log"
        self.policy_file = directory / "policy.yaml"
        if policy is not None:
            self.policy_file.write_text(policy)
        self.minimal_environ = {"PATH": os.environ["PATH"], "HOME": str(directory / "home")}
        (directory / "home").mkdir(exist_ok=True)
        # So that the suite can be run against a changed copy of the package.
        self.own_environ = self.minimal_environ | {
            name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ
        }
        self._environ = self.own_environ | (environ or {})
        self._network = namespace or socket
        wrapper = [*(namespace.wrapper if namespace else ()), *wrapper]
        self._command = [*wrapper, executable, "serve", "--policy", self.policy_file]
        self._command += ["--state", self.state, "--listen", "127.0.0.1:0", *args]
        if upstream_ca:
            self._command += ["--upstream-ca", upstream_ca]
        for name, server in (routes or {}).items():
            self._command += ["--connect-to", f"{name}=127.0.0.1:{getattr(server, 'port', server)}"]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        """Start, or start again on the same state, and wait until it serves."""
        self.log_file.touch()
        before = len(self.logs("ready"))
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                env=self._environ,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self.process.pid
        try:
            ready = self._await_log(before, "ready")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        self.address = _address(ready["listen"])
        self.admin_address = _address(ready["admin_listen"])
        self.url = f"http://{ready['listen']}"
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def cli(self, *args, environ=None):
        """Run another subcommand on this state, and return what it printed."""
        done = subprocess.run(
            [self.executable, *args, "--state", self.state],
            env=self.own_environ | (environ or {}),
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def env(self):
        """A sandbox's whole environment: PATH, HOME and what `gateway env` gives."""
        return self.minimal_environ | json.loads(self.cli("env", "--format", "json"))

    def audit(self, **where):
        """The audit rows that are stored now and have these values."""
        printed = self.cli("audit", "query", "--format", "json", "--limit", "0")
        rows = list(map(json.loads, printed.splitlines()))
        unlisted = {key for row in rows for key in row["details"]} - set(details.KEYS)
        assert not unlisted, f"no filter can find {unlisted}: add to gateway/audit/write/details.py"
        return [row for row in rows if all(row[key] == value for key, value in where.items())]

    def row(self, **where):
        """The one row with these values, once its outcome is stored too."""

        def finished():
            rows = self.audit(**where)
            done = all(r["decision"] == "deny" or r["duration_ms"] is not None for r in rows)
            return done and rows

        [row] = eventually(finished, f"an audit row with {where}")
        return row

    def logs(self, *events):
        """The log's JSON lines: all, or those of these events."""
        entries = []
        for line in self.log_file.read_bytes().splitlines():
            with contextlib.suppress(ValueError):
                entries.append(dict(json.loads(line)))
        return [entry for entry in entries if not events or entry.get("event") in events]

    def admin(self, path):
        host = "{}:{}".format(*self.admin_address)
        with Wire.to(self.admin_address, host, network=self._network) as wire:
            return wire.request("GET", path)

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        families = text_string_to_metric_families(self.admin("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def rewrite_policy(self, policy):
        """Returns the log's policy_loaded or policy_rejected line, once there is one."""
        fresh = self.policy_file.with_suffix(".new")
        fresh.write_text(policy)
        return self.reload_by(lambda: fresh.replace(self.policy_file))

    def reload_by(self, change):
        events = ("policy_loaded", "policy_rejected")
        before = len(self.logs(*events))
        change()
        return self._await_log(before, *events)

    def dial(self, authority="", prefix=""):
        """A connection to the proxy listener on which nothing has been said."""
        return Wire.to(self.address, authority, prefix, self._network)

    def connect(self, authority):
        """A connection on which CONNECT HOST:PORT was answered with 200."""
        wire = self.dial(authority)
        wire.send(head(f"CONNECT {authority} HTTP/1.1", {"Host": authority}))
        answer = wire.read_response("CONNECT")
        assert answer.status == 200, answer
        return wire

    def open(self, origin, alpn=("http/1.1",)):
        """A connection for requests to `https://host` or `http://host`, as a client makes it."""
        url = urlsplit(origin)
        if url.scheme == "http":
            return self.dial(url.netloc, prefix=f"http://{url.netloc}")
        wire = self.connect(url.netloc if url.port else f"{url.netloc}:443")
        wire.authority = url.netloc
        return wire.start_tls(self.trust(alpn), url.hostname.removesuffix("."))

    def trust(self, alpn=("http/1.1",)):
        return _trust(self.ca, alpn)

    def request(self, method, url, headers=(), body=None):
        """One HTTP/1.1 request on a connection of its own. The URL is sent as it is written."""
        scheme, _, rest = url.partition("://")
        authority, _, target = rest.partition("/")
        with self.open(f"{scheme}://{authority}") as wire:
            return wire.request(method, f"/{target}", headers, body)

    def get(self, url, headers=()):
        return self.request("GET", url, headers)

    def _await_log(self, before, *events):
        def logged():
            assert self.process.poll() is None, f"the gateway ended:\n{self.log_file.read_text()}"
            return self.logs(*events)[before:]

        return eventually(logged, f"{' or '.join(events)} in {self.log_file}")[0]


_trust = cache(client_context)


def _address(text):
    host, _, port = text.rpartition(":")
    return host, int(port)
