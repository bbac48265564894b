"""A gateway for many sandboxes, and its admin API as any HTTP client sees it."""

import subprocess
import uuid

import httpx

from tests.e2e.kit.grants import SharedGateway
from tests.e2e.kit.waiting import PATIENCE

POLICY = """\
version: 1
tenants: "*"
params:
  repo: {description: The repository.}
credentials:
  api:
    hosts: ["http://api.example.com"]
    source: {env: API_KEY}
    placeholder: {env: API_KEY}
allow:
  - hosts: ["http://api.example.com"]
    paths: ["/${repo}/**"]
    credential: api
require_approval:
  - hosts: [api.example.com]
    methods: [DELETE]
    wait: 5m
"""
GRANT = {"policy": "repair", "tenant": "acme", "params": {"repo": "shop"}}


class Administered(SharedGateway):
    """Serves POLICY under the name `repair`. `verify` is for an admin listener with TLS."""

    def __init__(self, directory, upstream, *, verify=None, state=None, **options):
        directory.mkdir(exist_ok=True)
        options |= {"routes": {"api.example.com:80": upstream}, "environ": {"API_KEY": "k" * 20}}
        super().__init__(directory, {"repair": POLICY}, **options)
        self.state = self._command[self._command.index("--state") + 1] = state or self.state
        self._scheme = "https" if verify else "http"
        self._http = httpx.Client(
            trust_env=False,
            timeout=PATIENCE,
            verify=verify or False,
            limits=httpx.Limits(keepalive_expiry=1),  # Well before the server closes an idle one.
        )

    def __exit__(self, *_):
        self._http.close()
        super().__exit__()

    @property
    def admin_url(self):
        return "{}://{}:{}".format(self._scheme, *self.admin_address)

    def call(self, method, path, token=None, headers=None, **options):
        """By default with the state directory's token. An empty one is not sent."""
        token = (self.state / "admin.token").read_text().strip() if token is None else token
        sent = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return self._http.request(method, self.admin_url + path, headers=sent, **options)

    def ok(self, *args, **options):
        answer = self.call(*args, **options)
        assert answer.is_success, answer.text
        return answer.json()

    def new_grant(self, token=None, headers=None, **changes):
        return self.ok("POST", "/v1/grants", token, headers, json=GRANT | changes)

    def new_token(self, role, **more):
        body = {"name": f"t-{uuid.uuid4().hex}", "role": role} | more
        return self.ok("POST", "/v1/tokens", json=body)

    def status(self, env, path="/shop/x"):
        """What real curl gets, with nothing but these variables."""
        command = ["curl", "-sS", "-o", "/dev/null", "-w", "%{http_code}"]
        command.append(f"http://api.example.com{path}")
        # Without the proxy, curl would look the name up.
        assert f"@{self.address[0]}:{self.address[1]}" in env["http_proxy"]
        environ = self.minimal_environ | env
        return int(subprocess.check_output(command, env=environ, timeout=PATIENCE))

    def attempt(self, *args, environ=None):
        """Runs any subcommand, on this state unless it has --url."""
        state = () if "--url" in args else ("--state", self.state)
        return subprocess.run(
            [self.executable, *args, *state],
            env=self.own_environ | (environ or {}),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
