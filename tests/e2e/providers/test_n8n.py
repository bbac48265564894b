"""The n8n workflow against a real gateway. n8n is too large to install here: see n8n_walk.mjs."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.e2e.kit.grants import SharedGateway
from tests.e2e.kit.waiting import PATIENCE
from tests.e2e.providers.kit import Recorder

WORKFLOW = Path(__file__).parents[3] / "integrations/n8n/workflow.json"
SECRET = "the-real-key-0123456789"
SHOP = "https://api.example.com/shop"
POLICY = """\
version: 1
tenants: [acme]
params:
  repo: {description: The repository.}
credentials:
  api: {hosts: [api.example.com], source: {env: API_KEY}}
allow:
  - {hosts: [api.example.com], paths: ["/${repo}/**"], credential: api}
require_approval:
  - {hosts: [api.example.com], methods: [DELETE], wait: 5m}
"""


class Runner(Recorder):
    """The user's sandbox runner. A job is a shell script, with the variables that it was handed."""

    def __init__(self, environ):
        super().__init__()
        self.environ = environ
        self.process = None
        self.on("/jobs", self._start, status=202)

    def _start(self, request):
        self.job = job = request.json()
        Path(job["trust_dir"], "bundle.pem").write_text(job["bundle"])
        self.process = self.launch(job["job"])
        self.on(f"/jobs/{job['id']}", self._report)
        return {}

    def _report(self, _):
        return {"state": {None: "running", 0: "succeeded"}.get(self.process.poll(), "failed")}

    def launch(self, script):
        # Without the proxy, curl would look the name up.
        assert "@127.0.0.1:" in self.job["env"]["https_proxy"]
        return subprocess.Popen(
            ["sh", "-c", script],
            env=self.environ | self.job["env"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def printed(self):
        return self.process.communicate(timeout=PATIENCE)[0]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, tls_upstream):
    with SharedGateway(
        tmp_path_factory.mktemp("gateway"),
        {"repair": POLICY},
        routes={"api.example.com:443": tls_upstream},
        upstream_ca=authority.certificate,
        environ={"API_KEY": SECRET},
    ) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def tokens(gateway):
    def token(role):
        body = {"name": f"n8n-{role}", "role": role, "tenant": "acme"}
        return gateway.api("POST", "/tokens", body).json()["token"]

    gateways = {f"Gateway {role}": token(role) for role in ("harness", "approver")}
    return gateways | {"Sandbox runner": "the-runner-token"}


@pytest.fixture
def runner(gateway, tls_upstream):
    tls_upstream.requests.clear()
    with Runner(gateway.minimal_environ) as runner:
        yield runner
    if runner.process:
        with runner.process:
            runner.process.kill()


def execute(workflow, credentials):
    printed = subprocess.check_output(
        ["node-with-env-proxy", Path(__file__).with_name("n8n_walk.mjs")],
        input=json.dumps({"workflow": workflow, "credentials": credentials}).encode(),
        timeout=PATIENCE,
    )
    return json.loads(printed)


@pytest.fixture
def run(gateway, tokens, runner, tmp_path):
    """Fills in the node Settings, as a user does, and runs the workflow."""

    def run(job, other_tokens=None, **settings):
        settings |= {
            "admin_url": "http://{}:{}".format(*gateway.admin_address),
            "runner_url": f"{runner.url}/jobs",
            "trust_dir": str(tmp_path),
            "job": job,
        }
        workflow = json.loads(WORKFLOW.read_text())
        [node] = [node for node in workflow["nodes"] if node["name"] == "Settings"]
        for field in node["parameters"]["assignments"]["assignments"]:
            field["value"] = settings.get(field["name"], field["value"])
        credentials = {
            name: {"name": "Authorization", "value": f"Bearer {token}"}
            for name, token in (tokens | (other_tokens or {})).items()
        }
        return execute(workflow, credentials)

    return run


def newest_grant(gateway):
    return gateway.api("GET", "/grants").json()["items"][-1]


def test_a_job_gets_the_credential_and_its_listed_approval_and_then_loses_its_grant(
    run, runner, gateway, tls_upstream
):
    result = run(f"curl -sSf {SHOP}/items && curl -sSf -X DELETE {SHOP}/cache")

    assert result == {"output": {"grant": runner.job["id"], "state": "revoked"}}
    assert [(r.method, r.header("authorization")) for r in tls_upstream.requests] == [
        ("GET", f"Bearer {SECRET}"),
        ("DELETE", f"Bearer {SECRET}"),
    ]
    [approval] = gateway.api("GET", f"/approvals?grant={runner.job['id']}").json()["items"]
    assert approval["answered_by"] == "token:n8n-approver"
    assert SECRET not in runner.printed() + json.dumps(runner.job)
    assert {r.header("authorization") for r in runner.requests} == {"Bearer the-runner-token"}
    late = runner.launch(f"curl -sS {SHOP}/items")
    assert "grant_revoked" in late.communicate(timeout=PATIENCE)[0]


def test_another_path_a_query_or_a_body_is_denied_and_the_failed_job_loses_its_grant(
    run, runner, gateway, tls_upstream
):
    asks = [f"{SHOP}/cache/all", f"'{SHOP}/cache?all=1'", f"-d all {SHOP}/cache"]
    result = run("".join(f"curl -sS -X DELETE {ask} & " for ask in asks) + "wait; exit 1")

    assert "the state of the job is failed" in result["error"]
    approvals = gateway.api("GET", f"/approvals?grant={runner.job['id']}").json()["items"]
    assert [each["answered_by"] for each in approvals] == ["token:n8n-approver"] * 3
    assert "approval_denied" in runner.printed()
    assert tls_upstream.requests == []
    assert newest_grant(gateway)["state"] == "revoked"


def test_the_grant_is_revoked_when_the_runner_refuses_the_job(run, runner, gateway):
    runner.on("/jobs", {"detail": "full"}, status=503)

    assert "Start job failed" in run("true")["error"]
    assert newest_grant(gateway)["state"] == "revoked"


def test_the_grant_is_revoked_when_the_token_may_not_answer(run, tokens, gateway, tls_upstream):
    wrong = {"Gateway approver": tokens["Gateway harness"]}

    assert "Answered? failed" in run(f"exec curl -sS -X DELETE {SHOP}/cache", wrong)["error"]
    assert newest_grant(gateway)["state"] == "revoked"
    assert tls_upstream.requests == []


def test_a_job_that_never_ends_is_given_up_when_its_grant_expires(run):
    assert "the job outlasted ttl" in run("exec sleep 60", ttl="1s")["error"]


def test_every_call_between_create_and_revoke_leads_to_revoke_if_it_fails():
    workflow = json.loads(WORKFLOW.read_text())
    outside = {"Get certificates", "Create grant", "Revoke grant"}
    calls = [n for n in workflow["nodes"] if "url" in n["parameters"] and n["name"] not in outside]

    assert {node["onError"] for node in calls} == {"continueErrorOutput"}
    assert {workflow["connections"][n["name"]]["main"][1][0]["node"] for n in calls} == {"Outcome"}


def test_the_workflow_has_built_in_nodes_and_asks_n8n_to_keep_no_execution():
    workflow = json.loads(WORKFLOW.read_text())

    assert {node["type"].split(".")[0] for node in workflow["nodes"]} == {"n8n-nodes-base"}
    assert {key: value for key, value in workflow["settings"].items() if "save" in key} == {
        "saveDataSuccessExecution": "none",
        "saveDataErrorExecution": "none",
        "saveManualExecutions": False,
        "saveExecutionProgress": False,
    }
