"""The real Daytona SDK against a local server, and Daytona's CONNECT against a real gateway."""

import asyncio
import inspect
import os
from urllib.parse import parse_qs, urlsplit

import pytest

from gateway.client import WayAround, daytona
from tests.e2e.providers.kit import HOST, NAME, examples, known_settings, uploaded

CREATE, POLICY = "/sandboxes", "/sandboxes/box/network-policy"
ROUTE = {"gateway": "https://gateway.example.com:3128", "hosts": [HOST]}
TIME = "2026-01-01T00:00:00Z"


@pytest.fixture
def sdk(recorder, disk, monkeypatch):
    def named(request):
        return disk / parse_qs(urlsplit(request.target).query)["path"][0]

    def write(request):
        [(_, content)] = uploaded(request)
        named(request).write_bytes(content)
        return {}

    def secret(request):
        name = request.path.rpartition("/")[2]
        return {"name": name, "allowed_domains": [NAME], "created_at": TIME, "updated_at": TIME}

    created = {"id": "box", "status": "running", "access_token": "t"}
    recorder.on(CREATE, created | {"toolbox_proxy_url": f"{recorder.url}/toolbox"}, 201)
    recorder.on("/toolbox/box/files/folder", lambda request: named(request).mkdir(parents=True))
    recorder.on("/toolbox/box/files/upload", write)
    recorder.on(POLICY, {"desired_revision": 1}, headers={"ETag": '"1"'})
    recorder.on("/sandboxes/box", {})
    recorder.on("/sandboxes/batch-wait", {"sandboxes": []})
    recorder.on("/secrets/*", secret)
    for name in list(os.environ):
        if name.startswith("DAYTONA_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DAYTONA_API_KEY", "test")
    monkeypatch.setenv("DAYTONA_V2_API_URL", recorder.url)
    monkeypatch.setenv("DAYTONA_SANDBOX_EVENTS", "0")
    import daytona as sdk

    return sdk


def blocking(sdk, grant, gateway, arguments):
    with sdk.Daytona() as api:
        daytona.store_token(api, grant, gateway=gateway)
        daytona.install_ca(api.v2.create("python:3.12", **arguments), grant)


def asynchronous(sdk, grant, gateway, arguments):
    async def start():
        async with sdk.AsyncDaytona() as api:
            await daytona.store_token(api, grant, gateway=gateway)
            await daytona.install_ca(await api.v2.create("python:3.12", **arguments), grant)

    asyncio.run(start())


@pytest.mark.parametrize("start", [blocking, asynchronous])
def test_recorded_call_gets_a_credential_a_denial_and_a_revocation(
    start, sdk, hosted, grant, recorder, disk
):
    own = {"env": {"MODE": "ci"}, "labels": {"job": "7"}, "ports": []}
    arguments = daytona.arguments(grant, gateway=hosted.public_url, hosts=[HOST], **own)
    start(sdk, grant, hosted.public_url, arguments)
    call = recorder.last(CREATE)
    assert grant.token not in str(call)
    env, policy = call["env"], call["network_policy"]
    assert (env["MODE"], call["labels"]) == ("ci", {"job": "7"})
    proxy = policy.pop("outbound_proxy")
    assert policy == {"block_all": True, "allow_domains": [HOST]}
    secret = recorder.last(f"/secrets/{proxy['credentials_secret']}")
    assert secret["allowed_domains"] == [NAME]

    def send(path, headers):
        bundle = disk / env["SSL_CERT_FILE"]
        with hosted.through_https_proxy(proxy["url"], secret["value"], bundle) as wire:
            return wire.request("GET", path, headers).status

    hosted.check(grant, send, env)


def test_example_runs_and_its_update_keeps_the_proxy(sdk, hosted, recorder, monkeypatch):
    monkeypatch.setenv("GATEWAY_STATE", str(hosted.state))
    [example] = examples("daytona")
    exec(example, {})
    created = recorder.last(CREATE)["network_policy"]
    assert recorder.last(POLICY) == created | {"allow_domains": [HOST, "*.example.org"]}
    calls = recorder.seen(f"/secrets/{created['outbound_proxy']['credentials_secret']}")
    assert [call.method for call in calls] == ["PUT", "DELETE"]


def test_two_grants_never_share_a_secret(harness, grant):
    with harness.grant() as other:
        first, second = (daytona.arguments(g, **ROUTE)["network_policy"] for g in (grant, other))
    assert first["outbound_proxy"] != second["outbound_proxy"]


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"network_policy": {"outbound_proxy": {"url": "https://o.example.com"}}}, "another proxy"),
        ({"network_policy": {"allow_cidrs": ["192.0.2.0/24"]}}, "reaches directly"),
        ({"network_policy": {"allow_domains": [HOST]}}, "as hosts="),
        ({"network_policy": {"block_all": False}}, "block_all=False"),
        ({"network_policy": {"allow_udp": True}}, "network_policy.allow_udp is not known"),
        ({"network_allow_list": "192.0.2.0/24"}, "network_allow_list is not known"),
        ({"secrets": ["OPENAI_API_KEY"]}, "add credentials"),
        ({"ports": [{"port": 80}]}, "way into"),
        ({"kvm": True}, "no network policy"),
        ({"hosts": ["192.0.2.7"]}, "names only"),
        ({"gateway": "https://192.0.2.7:3128"}, "DNS name"),
        ({"gateway": "http://gateway.example.com:3128"}, "in the clear"),
        ({"env": {"API_KEY": "real"}}, "API_KEY would replace"),
    ],
)
def test_way_around_is_refused(own, said, grant):
    with pytest.raises(WayAround, match=said):
        daytona.arguments(grant, **ROUTE | own)


def test_empty_list_of_hosts_is_refused(grant):
    with pytest.raises(ValueError, match="hosts is empty"):
        daytona.arguments(grant, **ROUTE | {"hosts": []})


def test_every_setting_of_the_installed_sdk_has_been_judged(sdk, grant):
    from daytona.v2 import NetworkPolicyInput

    with sdk.Daytona() as api:
        calls = [inspect.signature(call) for call in (api.v2.create, api.v2.create_from_build)]
    settings = {name for call in calls for name in call.parameters} - {"image", "builder"}
    known = known_settings(daytona, grant, **ROUTE, new=1)
    assert settings - known == {"secrets", "ports", "kvm"}
    known_policy = known_settings(daytona, grant, **ROUTE, network_policy={"new": 1})
    policy = set(NetworkPolicyInput.__annotations__)
    assert policy - known_policy == {"outbound_proxy", "allow_cidrs", "allow_domains"}
    assert known <= settings and known_policy <= policy
