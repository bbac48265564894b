"""A gateway with two workers, on PostgreSQL and Vault, and its tenants' upstreams."""

import json
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil

from tests.e2e.kit.grants import Holder, SharedGateway
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.vault import Vault
from tests.e2e.kit.waiting import eventually
from tests.e2e.kit.wire import Wire
from tests.postgres_server import PASSWORD, PostgresServer
from tests.soak.evidence import Level
from tests.soak.upstreams import Origin

TENANTS = ("acme", "globex", "initech")
COLOURS = ("blue", "green")
SECRET_LENGTH = 42
_MOST_CONNECTIONS = 9
_POLICY = """\
version: 1
params:
  key: {default: main}
credentials:
  api:
    hosts: &own ["${tenant}.example.com", "${tenant}.h2.example.com"]
    source: {vault: {mount: secret, path: "soak/${tenant}/${key}", key: value}}
allow:
  - hosts: *own
    methods: [GET, POST]
    paths: ["/api/**", "/admin/**", "/COLOUR/**"]
    credential: api
    websocket: true
  - hosts: *own
    methods: [POST]
    paths: ["/metered/**"]
    credential: api
    limits: {requests: 100000000, per: tenant}
  - hosts: *own
    paths: ["/public/**"]
deny:
  - hosts: *own
    paths: ["/admin/**"]
"""


def policy(colour):
    """Of the paths under /blue and /green, it allows this colour's."""
    return _POLICY.replace("COLOUR", colour)


class Lab:
    def __init__(self, directory, seed):
        self._directory, self._seed = directory, seed
        self.origins = []
        self.secrets = {PASSWORD: None}
        self.colour, self.swaps = COLOURS[0], 0
        """The colour in force. `swaps` is odd while that is changing."""
        self._events, self._log_read = [], 0

    def __enter__(self):
        with ExitStack() as running:
            self._start(running)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def _start(self, running):
        authority = Authority(self._directory)
        self.vault = Vault(self._directory, authority)
        with ThreadPoolExecutor(1) as aside:
            vault = aside.submit(running.enter_context, self.vault)
            self.postgres = PostgresServer()  # Not aside: it ends with the thread that starts it.
            running.callback(self.postgres.remove)
            self.database = self.postgres.create(migrated=False)
            vault.result()
        routes = {}
        for tenant in TENANTS:
            self.new_secret(tenant)
            for domain, alpn in (("example.com", ()), ("h2.example.com", ("h2",))):
                host = f"{tenant}.{domain}"
                tls = authority.server_context(host, alpn=(*alpn, "http/1.1"))
                origin = running.enter_context(Origin(tenant, tls, f"{self._seed} {host}"))
                self.origins.append(routes.setdefault(f"{host}:443", origin))
        role, secret_id = self.vault.approle(self.vault.policy("secret/data/soak/*"))
        self._environ = {"GATEWAY_DATABASE": self.postgres.url(self.database)}
        args = [*self.vault.args, "--vault-role-id", role, "--workers", "2", "--idle-timeout", "2s"]
        self.gateway = SharedGateway(
            self._directory,
            {"soak": policy(self.colour)},
            routes=routes,
            upstream_ca=authority.certificate,
            args=args,
            environ=self._environ | {"VAULT_SECRET_ID": secret_id},
        )
        running.enter_context(self.gateway)
        self.secrets[secret_id] = None
        # One worker is never killed, or a leak would be forgotten with each death.
        self.spared = self.events("ready")[0]["workers"][0]
        self.holders = {tenant: self.grant(tenant) for tenant in TENANTS}

    def new_secret(self, tenant, key="main"):
        secret = secrets.token_hex(SECRET_LENGTH // 2)
        self.secrets[secret] = tenant
        self.vault.put(f"soak/{tenant}/{key}", value=secret)
        return secret

    def grant(self, tenant, **params):
        fields = {"policy": "soak", "tenant": tenant, "params": params, "ttl": "300d"}
        holder = Holder(self.gateway, self.post("/v1/grants", fields))
        self.secrets[holder.token] = None
        return holder

    def post(self, path, fields):
        """Always to the spared worker: the first call loads the API, which looks like a leak."""
        token = (self.gateway.state / "admin.token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with ExitStack() as call:
            (other := self.mortal()).suspend()
            try:
                eventually(lambda: other.status() == psutil.STATUS_STOPPED, "a worker to pause")
                wire = call.enter_context(Wire.to(self.gateway.admin_address, "localhost"))
                wire.request("GET", "/healthz")
            finally:
                other.resume()
            answer = wire.request("POST", path, headers, json.dumps(fields).encode())
        assert answer.status in (200, 201), answer
        return answer.json()

    def sql(self, statement):
        with self.postgres.connect(self.database) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def audit(self, *args):
        """The exit status and output of `gateway audit`, for which a long log takes long."""
        done = subprocess.run(
            [self.gateway.executable, "audit", *args, "--state", self.gateway.state],
            env=self.gateway.own_environ | self._environ,
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stderr if done.returncode else done.stdout

    def events(self, *names):
        """As `Gateway.logs`, but each line of a long log is parsed only once."""
        with self.gateway.log_file.open("rb") as log:
            log.seek(self._log_read)
            fresh, end, _ = log.read().rpartition(b"\n")
        self._log_read += len(fresh + end)
        for line in fresh.splitlines():
            try:
                self._events.append(json.loads(line))
            except ValueError:
                self._events.append({"event": "not_json", "line": line})
        return [entry for entry in self._events if not names or entry["event"] in names]

    def mortal(self):
        """The worker that may be killed, or None while it is being replaced."""
        last = self.events("ready", "worker_died", "worker_replaced")[-1]
        if last["event"] == "worker_died":
            return None
        with suppress(psutil.NoSuchProcess):
            worker = psutil.Process(last.get("pid") or last["workers"][1])
            if worker.ppid() == self.gateway.pid and worker.status() != psutil.STATUS_ZOMBIE:
                return worker
        return None

    def await_both_serving(self):
        """Each worker is a writer of its own in the audit log."""
        eventually(self.mortal, "two workers")
        with self.postgres.connect(self.database) as db:
            [mark] = db.execute("SELECT max(position) FROM events")
            query = "SELECT DISTINCT writer FROM events WHERE position > %s AND event = 'decision'"
            eventually(lambda: db.execute(query, mark).rowcount == 2, "both workers to serve")

    def await_both_warm(self):
        """A worker grows by 20 MiB in its first requests, and may by chance be given few."""
        query = """SELECT DISTINCT writer, tenant FROM events
            WHERE event = 'decision' AND body LIKE '%"credential":"api"%'"""
        eventually(lambda: len(self.sql(query)) == 2 * len(TENANTS), "each worker to serve all")

    def levels(self):
        """Without a process that is gone."""
        pids = {"supervisor": self.gateway.pid, "spared worker": self.spared}
        if mortal := self.mortal():
            pids["other worker"] = mortal.pid
        levels = {}
        for role, pid in pids.items():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                ports = [each.raddr.port for each in process.net_connections("tcp") if each.raddr]
                most = 0 if role == "supervisor" else _MOST_CONNECTIONS
                unopened = max(0, most - ports.count(self.postgres.port))
                levels[role] = Level(process.memory_info().rss, process.num_fds(), unopened)
        return levels
