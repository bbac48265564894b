"""skopeo through `container-pulls`, against the Distribution registry with token authentication."""

import base64
import gzip
import hashlib
import json
import subprocess
import time
from urllib.parse import parse_qs

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from tests.e2e.clients.offline import offline_fixture
from tests.e2e.clients.sandbox import SECRET
from tests.e2e.kit.waiting import eventually
from tests.e2e.kit.wire import response

POLICY = """
version: 1
credentials:
  login: {hosts: auth.example.com, source: {env: REAL_SECRET}, inject: {basic: reader}}
include:
  - use: "preset:container-pulls"
    with:
      host: images.example.com
      namespace: acme
      token_host: auth.example.com
      token_credential: login
      files_host: a.example.com
      second_files_host: b.example.com
"""
PORT = 5000  # The namespace is this module's own.
OCI = "application/vnd.oci.image"
LAYER = gzip.compress(bytes(1024))
CONFIG = json.dumps({"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers"}}).encode()
SKOPEO = ["skopeo", "--insecure-policy", "copy"]

offline = offline_fixture("auth.example.com", "a.example.com", "b.example.com")


def digest(data):
    return hashlib.sha256(data).hexdigest()


def write_image(directory):
    """In the layout of skopeo's `dir:` transport."""

    def blob(data, kind):
        (directory / digest(data)).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest(data)}", "size": len(data)}

    manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json"}
    manifest["config"] = blob(CONFIG, "config.v1+json")
    manifest["layers"] = [blob(LAYER, "layer.v1.tar+gzip")]
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return f"dir:{directory}"


@pytest.fixture(scope="module")
def token(authority):
    """Grants whatever scopes are asked for, so that only the gateway refuses."""
    certificate, key = authority.issue("auth.example.com")
    der = x509.load_pem_x509_certificate(certificate.read_bytes()).public_bytes(Encoding.DER)

    def token(*scopes):
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in scopes)
        ]
        claims = {"iss": "auth", "aud": "images", "exp": int(time.time()) + 3600, "access": access}
        return jwt.encode(
            claims, key.read_text(), "ES256", {"x5c": [base64.b64encode(der).decode()]}
        )

    return token


@pytest.fixture(scope="module")
def registry(offline, authority, token, tmp_path_factory):
    """Holds acme/shop and other/shop, and redirects each blob to a.example.com."""
    directory = tmp_path_factory.mktemp("registry")
    certificate, key = authority.issue("images.example.com")
    realm = {"realm": "https://auth.example.com/token", "service": "images", "issuer": "auth"}
    redirect = {"name": "redirect", "options": {"baseurl": "https://a.example.com"}}
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": directory}},
        "http": {"addr": f"127.0.0.1:{PORT}", "tls": {"certificate": certificate, "key": key}},
        "auth": {"token": realm | {"rootcertbundle": authority.certificate}},
        "middleware": {"storage": [redirect]},
    }
    (directory / "config.yml").write_text(json.dumps(settings, default=str))
    inside = [*offline.namespace.wrapper, "env", "-i", "PATH=/usr/bin", f"HOME={directory}"]
    with (directory / "log").open("wb") as log:
        command = [*inside, "docker-registry", "serve", directory / "config.yml"]
        process = subprocess.Popen(command, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (directory / "log").read_text()
        with offline.namespace.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    try:
        eventually(listens, "the registry")
        image = write_image(tmp_path_factory.mktemp("image"))
        for name in ("acme/shop", "other/shop"):
            login = f"--dest-registry-token={token(f'repository:{name}:pull,push')}"
            push = [login, "--dest-tls-verify=false", image, f"docker://127.0.0.1:{PORT}/{name}"]
            subprocess.run([*inside, *SKOPEO, *push], check=True)
        yield PORT
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def sandbox(offline, registry, token):
    def issue(wire, request):
        scopes = parse_qs(request.target.partition("?")[2]).get("scope", [])
        wire.send(response(json.dumps({"token": token(*scopes)}).encode()))

    offline.upstream.script(issue, "/token")
    return offline.start(POLICY, {"images.example.com:443": registry})


def test_skopeo_pulls_with_a_token_from_two_blob_hosts(sandbox, offline, tmp_path):
    def stored_at(data):
        return f"/docker/registry/v2/blobs/sha256/{digest(data)[:2]}/{digest(data)}/data"

    upstream = offline.upstream
    upstream.requests.clear()
    upstream.answer(CONFIG, sized=True, path=stored_at(CONFIG))
    onward = {"Location": "https://b.example.com/layer?signature=1"}
    upstream.answer(status=307, headers=onward, path=stored_at(LAYER))
    upstream.answer(LAYER, sized=True, path="/layer")
    sandbox.run(*SKOPEO, "docker://images.example.com/acme/shop", f"dir:{tmp_path}")
    assert (tmp_path / digest(LAYER)).read_bytes() == LAYER
    assert {(r.header("host"), r.header("authorization")) for r in upstream.requests} == {
        ("auth.example.com", "Basic " + base64.b64encode(f"reader:{SECRET}".encode()).decode()),
        ("a.example.com", None),
        ("b.example.com", None),
    }


def test_skopeo_lists_tags(sandbox):
    printed = sandbox.run("skopeo", "list-tags", "docker://images.example.com/acme/shop")
    assert json.loads(printed)["Tags"] == ["latest"]


def test_skopeo_neither_pushes_nor_pulls_from_another_namespace(sandbox, tmp_path):
    theirs = "docker://images.example.com/other/shop"
    assert "403" in sandbox.run(*SKOPEO, theirs, f"dir:{tmp_path}", fails=True)
    ours = "docker://images.example.com/acme/shop:loot"
    assert "403" in sandbox.run(*SKOPEO, write_image(tmp_path), ours, fails=True)
