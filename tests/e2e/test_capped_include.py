"""`limits` and `narrow` on an include, as a sandbox meets them."""

import json

API = "https://api.example.com"
POLICY = """
version: 1
include:
  - use: "preset:anthropic"
    with: {host: api.example.com}
    narrow: {max: {json.max_tokens: 4096}}
    limits: {requests: MOST}
"""
CALL = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def test_a_preset_is_capped_and_spends_one_budget_through_a_reload(serve, tls_upstream):
    gateway = serve(POLICY.replace("MOST", "3"), routes={"api.example.com:443": tls_upstream})

    def post(path, body):
        headers = [("Content-Type", "application/json")]
        return gateway.request("POST", API + path, headers, json.dumps(body).encode())

    assert post("/v1/messages", CALL | {"max_tokens": 64000}).status == 200
    assert json.loads(tls_upstream.seen("/v1/messages")[-1].body) == CALL | {"max_tokens": 4096}
    assert post("/v1/messages/count_tokens", CALL).status == 200
    assert json.loads(tls_upstream.seen("/v1/messages/count_tokens")[-1].body) == CALL
    assert gateway.get(f"{API}/v1/models").status == 200
    assert post("/v1/messages", CALL).reason == "budget_exhausted"
    assert gateway.row(reason="budget_exhausted")["rule"] is None
    assert gateway.rewrite_policy(POLICY.replace("MOST", "4"))["event"] == "policy_loaded"
    assert [gateway.get(f"{API}/v1/models").status for _ in range(2)] == [200, 429]
