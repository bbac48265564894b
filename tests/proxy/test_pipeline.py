"""Promise 1 from the inside: a bug in any step denies the request, and the gateway serves on."""

import sys

import pytest

from tests import sabotage
from tests.e2e.kit.http2 import Http2
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.serve import Gateway
from tests.e2e.kit.upstream import Upstream, new_path
from tests.e2e.kit.waiting import eventually

SECRET = "canary-5c1d9e77b2a04f"
POLICY = """
version: 1
credentials:
  api: {hosts: [api.example.com], source: {env: API_SECRET}}
allow:
  - {hosts: [api.example.com], paths: ["/replay/**"], once: 1h}
  - {hosts: [api.example.com], paths: ["/anonymised/**"], anonymous: true}
  - {hosts: [api.example.com], credential: api}
  - {hosts: [models.example.com], model: {}}
"""


class Rig:
    def __init__(self, gateway, upstream, switch):
        self.gateway, self.upstream, self.switch = gateway, upstream, switch

    def post(self, version, step):
        path = new_path(f"/{step}")
        self.switch.write_text(step)
        try:
            wire = self.gateway.open("https://api.example.com", (version,))
            with Http2(wire) if version == "h2" else wire as client:
                answer = client.request("POST", path, body=b"payload")
                if step in sabotage.AT_THE_END:  # These run once the answer is on its way.
                    client.request("GET", "/")
                return path, answer
        finally:
            self.switch.write_text("")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sabotaged")
    authority = Authority(tmp_path_factory.mktemp("pki"))
    switch = directory / "switch"
    switch.write_text("")
    with (
        Upstream(authority.server_context("*.example.com")) as upstream,
        Gateway(
            directory,
            POLICY,
            routes={"api.example.com:443": upstream, "models.example.com:443": upstream},
            upstream_ca=authority.certificate,
            environ={"API_SECRET": SECRET},
            wrapper=[sys.executable, "-P", sabotage.__file__, switch],
        ) as gateway,
    ):
        yield Rig(gateway, upstream, switch)


@pytest.fixture(params=["http/1.1", "h2"])
def version(request):
    return request.param


@pytest.mark.parametrize("step", [step for step in sabotage.BEFORE_SENDING if step != "watch2"])
def test_promise_1_exception_in_a_step_denies_and_sends_nothing(rig, version, step):
    path, answer = rig.post(version, step)
    assert (answer.status, answer.reason) == (503, "internal_error")
    assert rig.post(version, "none")[1].status == 200
    assert not rig.upstream.seen(path)
    if step != "record":
        row = rig.gateway.row(id=answer.json()["request_id"])
        assert (row["decision"], row["reason"]) == ("deny", "internal_error")


@pytest.mark.parametrize("step", sabotage.AFTER_SENDING)
def test_promise_1_exception_on_the_way_back_passes_none_of_the_response(rig, version, step):
    _, answer = rig.post(version, step)
    assert (answer.status, answer.reason) == (503, "internal_error")
    assert SECRET.encode() not in answer.body


@pytest.mark.parametrize("step", sabotage.AT_THE_END)
def test_exception_in_recording_the_outcome_leaves_the_decision_on_record(rig, version, step):
    path, answer = rig.post(version, step)
    assert answer.status == 200
    assert [row["decision"] for row in rig.gateway.audit(path=path)] == ["allow"]


def test_promise_1_exception_in_answering_a_repeat_does_not_send_it_again(rig):
    path, first = rig.post("http/1.1", "replay")
    rig.switch.write_text("replay")
    again = rig.gateway.request("POST", f"https://api.example.com{path}", body=b"payload")
    rig.switch.write_text("")
    assert (first.status, again.reason) == (200, "internal_error")
    assert len(rig.upstream.seen(path)) == 1


def test_promise_1_exception_in_checking_a_compressed_range_passes_none_of_it(rig):
    headers = {"Content-Encoding": "gzip", "Content-Range": "bytes 1-9/99"}
    path = rig.upstream.answer(b"unchecked", status=206, headers=headers, sized=True)
    rig.switch.write_text("without_range")
    answer = rig.gateway.request("GET", f"https://api.example.com{path}", {"Range": "bytes=1-9"})
    rig.switch.write_text("")
    assert (answer.status, answer.reason) == (503, "internal_error")
    assert len(rig.upstream.seen(path)) == 1


def test_promise_4_a_bugs_message_is_not_logged_but_its_place_is(rig):
    request_id = rig.post("h2", "inject")[1].json()["request_id"]
    [line] = eventually(
        lambda: [e for e in rig.gateway.logs("internal_error") if e["request_id"] == request_id]
    )
    assert "KeyError" in str(line)
    assert "pipeline.py" in str(line)
    assert SECRET not in rig.gateway.log_file.read_text()


def test_promise_1_exception_in_preparing_to_judge_messages_opens_no_socket(rig):
    upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Version", "13")]
    upgrade.append(("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="))
    rig.switch.write_text("InspectedWebSocket")
    answer = rig.gateway.request("GET", "https://models.example.com/v1/responses", headers=upgrade)
    rig.switch.write_text("")
    assert (answer.status, answer.reason) == (503, "internal_error")
    assert not rig.upstream.seen("/v1/responses")
