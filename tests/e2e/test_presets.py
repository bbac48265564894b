"""Real clients through the presets, against local servers."""

import json
import threading

import pytest

from tests.e2e.clients.git_host import GitHost
from tests.e2e.clients.go_proxy import MODULE, add_checksum_database, add_go_proxy, module_zip
from tests.e2e.clients.indexes import TARBALL, WHEEL, add_npm_registry, add_python_index
from tests.e2e.clients.offline import offline_fixture
from tests.e2e.clients.sandbox import PROGRAMS, SECRET
from tests.e2e.clients.streaming_hosts import messages_api

POLICY = """
version: 1
credentials:
  packages:
    hosts: [python.example.com, npm.example.com, go.example.com]
    source: {env: REAL_SECRET}
  api: {hosts: api.github.com, source: {env: REAL_SECRET}}
  git: {hosts: github.com, source: {env: REAL_SECRET}, inject: {basic: x-access-token}}
  model:
    hosts: api.anthropic.com
    source: {env: REAL_SECRET}
    inject: {header: x-api-key}
    placeholder: {env: ANTHROPIC_API_KEY}
include:
  - {use: "preset:python-index", with: {host: python.example.com, credential: packages}}
  - {use: "preset:npm", with: {host: npm.example.com, credential: packages}}
  - use: "preset:go-modules"
    with:
      host: go.example.com
      checksum_host: sums.example.com
      files_host: files.example.com
      credential: packages
  - {use: "preset:debian", with: {host: debian.example.com}}
  - use: "preset:github-pull-request"
    with: {owner: acme, repo: shop, credential: api, git_credential: git}
  - {use: "preset:anthropic", with: {credential: model}}
"""
INDEX = "https://python.example.com/simple/"
INSTALLERS = {
    "pip": [
        *("env", "PIP_CONFIG_FILE=/dev/null", "python", "-m", "pip", "install"),
        *("--disable-pip-version-check", "--no-cache-dir", "--index-url", INDEX),
    ],
    "uv": ["uv", "pip", "install", "--no-config", "--no-cache", "--default-index", INDEX],
}
NPM = [
    *("npm", "--registry=https://npm.example.com/", "--//npm.example.com/:_authToken=its-own"),
    *("--no-fund", "--no-update-notifier", "--fetch-retries=0"),
]
GIT = ["git", "-c", "user.name=Agent", "-c", "user.email=agent@example.com"]
HOSTS = [f"{name}.example.com" for name in ("python", "npm", "go", "sums", "files", "debian")]
HOSTS += ["api.github.com", "api.anthropic.com"]


offline = offline_fixture(*HOSTS)


@pytest.fixture(scope="module")
def upstream(offline):
    upstream = offline.upstream
    add_python_index(upstream)
    add_npm_registry(upstream)
    add_go_proxy(upstream, "", "https://files.example.com/a1.zip?signature=1")
    upstream.answer(module_zip(), path="/a1.zip")
    return upstream


@pytest.fixture(scope="module")
def github(offline, authority, tmp_path_factory):
    tls = authority.server_context("github.com")
    root, login = tmp_path_factory.mktemp("git"), f"x-access-token:{SECRET}"
    with GitHost(tls, root, login, network=offline.namespace) as host:
        host.create("acme/shop.git")
        host.create("acme/payroll.git")
        yield host


@pytest.fixture(scope="module")
def sandbox(offline, upstream, github):
    return offline.start(POLICY, {"github.com:443": github})


@pytest.fixture
def received(upstream):
    upstream.requests.clear()
    return upstream.requests


def logins(requests):
    return {(request.header("host"), request.header("authorization")) for request in requests}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_python_package_installs(sandbox, received, tmp_path, installer):
    sandbox.run(*INSTALLERS[installer], "--target", tmp_path, "greeting")
    assert (tmp_path / "greeting.py").exists()
    assert received[-1].path == WHEEL
    assert logins(received) == {("python.example.com", f"Bearer {SECRET}")}


def test_npm_installs_without_its_audit_and_cannot_publish(sandbox, received, tmp_path):
    (tmp_path / "package.json").write_text('{"name": "loot", "version": "1.0.0"}')
    sandbox.run(*NPM, "install", "@scope/name", cwd=tmp_path)
    assert (tmp_path / "node_modules/@scope/name/index.js").exists()
    assert "403" in sandbox.run(*NPM, "publish", cwd=tmp_path, fails=True)
    assert {request.method for request in received} == {"GET"}
    assert TARBALL in [request.path for request in received]
    assert logins(received) == {("npm.example.com", f"Bearer {SECRET}")}


@pytest.mark.parametrize("relayed", [True, False])
def test_go_downloads_and_verifies_a_module(sandbox, upstream, received, tmp_path, relayed):
    relay = "/sumdb/sums.example.com"
    upstream.answer(status=200 if relayed else 404, path=f"{relay}/supported")
    database = add_checksum_database(upstream, relay if relayed else "", "sums.example.com")
    go = ["env", "GOPROXY=https://go.example.com", f"GOSUMDB={database}", f"GOPATH={tmp_path}"]
    printed = sandbox.run(*go, "go", "mod", "download", "-modcacherw", "-json", f"{MODULE}@latest")
    assert json.loads(printed)["Sum"].startswith("h1:")
    assert [request for request in received if "/tile/" in request.path]
    assert logins(received) == {
        ("go.example.com", f"Bearer {SECRET}"),
        ("files.example.com", None),
        *([] if relayed else [("sums.example.com", None)]),
    }


def test_preset_with_no_credential_drops_the_sandboxs_own(sandbox, received):
    url = "https://debian.example.com/debian/dists/stable/InRelease"
    sandbox.run("curl", "--silent", "--fail", "--user", "mallory:its-own", url)
    assert logins(received) == {("debian.example.com", None)}


def test_git_pushes_only_to_its_own_branches_of_its_own_repository(sandbox, github, tmp_path):
    def git(*args, **options):
        return sandbox.run(*GIT, *args, cwd=tmp_path, **options)

    git("clone", "https://github.com/acme/shop.git", ".")
    git("commit", "--allow-empty", "--message", "Fix")
    before = github.git("-C", "acme/shop.git", "show-ref").decode()
    git("push", "origin", "HEAD:refs/heads/agent/fix")
    for refspec in ("HEAD:main", "HEAD:refs/tags/v1", ":agent/fix"):
        assert "no_matching_rule" in git("push", "origin", refspec, fails=True)
    assert "no_matching_rule" in git("fetch", "https://github.com/acme/payroll.git", fails=True)
    pushed = f"{git('rev-parse', 'HEAD').strip()} refs/heads/agent/fix\n"
    assert github.git("-C", "acme/shop.git", "show-ref").decode() == pushed + before


def test_pull_request_arrives_as_a_draft(sandbox, received):
    asked = {"title": "Fix", "head": "agent/fix", "base": "main", "draft": False}
    url = "https://api.github.com/repos/acme/shop/pulls"
    sandbox.run("curl", "--silent", "--fail", "--json", json.dumps(asked), url)
    assert [request.json() for request in received] == [asked | {"draft": True}]
    assert logins(received) == {("api.github.com", f"Bearer {SECRET}")}


def test_anthropic_sdk_streams_a_message(sandbox, upstream, received):
    go_on = threading.Event()
    go_on.set()
    upstream.script(messages_api(go_on), "/v1/messages")
    assert sandbox.run("python", PROGRAMS / "model.py").endswith("end_turn\n")
    assert [request.header("x-api-key") for request in received] == [SECRET]
