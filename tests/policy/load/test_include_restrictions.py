"""`limits` and `narrow` on an include."""

import json

import pytest

from gateway.core.formats.body import Body
from gateway.policy.load.loader import load, load_template
from tests.policy.kit import refusal_of, request, save

CAP = "narrow: {max: {json.max_tokens: 4096}}"
BUDGET = "limits: {requests: 100}"
ANY = "allow: {name: any, hosts: a.test}"
ANTHROPIC = "https://api.anthropic.com"
CALL = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def decide(policy, url="/", body=None, method=None, headers=()):
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    method = method or ("GET" if body is None else "POST")
    asked = request(url, method, ["Content-Type: application/json", *headers])
    return policy.decide(asked, Body(asked, data))


def sent(policy, url, body):
    decision = decide(policy, url, body)
    assert decision.allowed, decision.detail
    return json.loads(decision.narrowed.body) if decision.narrowed else body


def keys(policy, url="/"):
    return [quota.key for quota in decide(policy, url).quotas]


@pytest.fixture
def anthropic(tmp_path):
    return load(save(tmp_path, p=f'include: {{use: "preset:anthropic", {CAP}, {BUDGET}}}'))


@pytest.mark.parametrize(("asked", "got"), [(64000, 4096), (64, 64), (None, 4096)])
def test_a_cap_on_a_preset_holds_for_its_messages(anthropic, asked, got):
    body = CALL | ({"max_tokens": asked} if asked else {})
    assert sent(anthropic, f"{ANTHROPIC}/v1/messages", body) == CALL | {"max_tokens": got}


def test_a_cap_leaves_the_presets_other_requests_and_its_denials_as_they_are(anthropic):
    listing = decide(anthropic, f"{ANTHROPIC}/v1/models")
    assert (listing.allowed, listing.narrowed) == (True, None)
    assert sent(anthropic, f"{ANTHROPIC}/v1/messages/count_tokens?beta=true", CALL) == CALL
    fetch = {"tools": [{"name": "web_fetch", "type": "web_fetch_20250910"}]}
    assert not decide(anthropic, f"{ANTHROPIC}/v1/messages", CALL | fetch).allowed


@pytest.mark.parametrize(
    ("cap", "path", "asked", "got"),
    [
        ("max_tokens", "responses", {}, {"max_output_tokens": 50}),
        ("max_tokens", "chat/completions", {}, {"max_tokens": 50}),
        (
            "max_completion_tokens",
            "responses",
            {"max_output_tokens": 99},
            {"max_output_tokens": 50},
        ),
        ("max_completion_tokens", "responses", {"max_output_tokens": 9}, {"max_output_tokens": 9}),
        ("max_output_tokens", "responses", {}, {"max_output_tokens": 50}),
        ("max_output_tokens", "responses/input_tokens", {}, {}),
        ("max_output_tokens", "chat/completions", {}, {"max_completion_tokens": 50}),
        ("max_output_tokens", "chat/completions", {"max_tokens": 99}, {"max_tokens": 50}),
        (
            "max_tokens",
            "chat/completions",
            {"max_tokens": 9, "max_completion_tokens": 99},
            {"max_tokens": 9, "max_completion_tokens": 50},
        ),
    ],
)
def test_one_cap_holds_for_both_of_openais_formats(tmp_path, cap, path, asked, got):
    narrow = f"narrow: {{max: {{json.{cap}: 50}}}}"
    policy = load(save(tmp_path, p=f'include: {{use: "preset:openai", {narrow}}}'))
    url = f"https://api.openai.com/v1/{path}"
    assert sent(policy, url, {"model": "m"} | asked) == {"model": "m"} | got


def test_a_cap_is_not_put_on_a_name_that_is_then_removed(tmp_path):
    narrow = "narrow: {max: {json.max_output_tokens: 50}, remove: json.max_tokens}"
    policy = load(save(tmp_path, p=f'include: {{use: "preset:openai", {narrow}}}'))
    url = "https://api.openai.com/v1/chat/completions"
    assert sent(policy, url, CALL | {"max_tokens": 99}) == CALL | {"max_completion_tokens": 50}


def test_a_call_with_no_reply_gains_no_field_but_has_its_own_narrowed(tmp_path):
    narrow = "narrow: {set: {json.store: false, json.user: agent}}"
    policy = load(save(tmp_path, p=f'include: {{use: "preset:openai", {narrow}}}'))
    url, body = "https://api.openai.com/v1/embeddings", {"model": "m", "input": "Hello"}
    assert sent(policy, url, body | {"user": "root"}) == body | {"user": "agent"}


@pytest.mark.parametrize(
    "asked",
    [
        {"method": "POST"},
        {"body": b"max_tokens=9999"},
        {"body": {"max_tokens": "9999"}},
        {"headers": ["X-HTTP-Method-Override: POST"]},
        {"headers": ["Connection: Upgrade", "Upgrade: websocket"]},
    ],
)
def test_a_request_that_the_cap_cannot_be_put_on_is_denied(tmp_path, asked):
    rule = "allow: {hosts: a.test, websocket: true}"
    policy = load(save(tmp_path, p=f"include: {{use: b.yaml, {CAP}}}", b=rule))
    assert decide(policy).allowed
    assert decide(policy, **asked).reason == "denied_by_rule"


def test_a_get_has_its_headers_narrowed_and_its_body_if_it_has_one(tmp_path):
    narrow = "narrow: {max: {json.n: 1}, remove: headers.x-beta}"
    policy = load(save(tmp_path, p=f"include: {{use: b.yaml, {narrow}}}", b=ANY))
    assert decide(policy, headers=["X-Beta: 1"]).details == {
        "narrowed": {"headers.x-beta": "remove"}
    }
    assert decide(policy, body={"n": 2}, method="GET").narrowed.body == b'{"n":1}'


def test_a_git_rule_keeps_its_bodies(tmp_path):
    rule = "allow: {hosts: a.test, git: {repos: a/b}}"
    policy = load(save(tmp_path, p=f"include: {{use: b.yaml, {CAP}}}", b=rule))
    kind = ["Content-Type: application/x-git-upload-pack-request"]
    fetch = request("/a/b.git/git-upload-pack", "POST", kind)
    assert policy.decide(fetch, Body(fetch, b"0000")).allowed


def test_all_rules_of_an_include_share_one_budget(anthropic):
    [budget] = decide(anthropic, f"{ANTHROPIC}/v1/models").quotas
    assert decide(anthropic, f"{ANTHROPIC}/v1/messages", CALL).quotas == (budget,)
    assert budget.requests == 100


def test_nested_includes_add_to_the_rules_own_and_spare_the_includers_rules(tmp_path):
    path = save(
        tmp_path,
        p="include: {use: b.yaml, narrow: {max: {json.a: 5, json.b: 5}}, limits: {requests: 3}}\n"
        "allow: {hosts: own.test}",
        b="include: {use: c.yaml, narrow: {set: {json.c: 1}}, limits: {requests: 2}}",
        c="allow: {hosts: a.test, narrow: {max: {json.a: 2, json.b: 8}}, limits: {requests: 1}}",
    )
    policy = load(path)
    assert sent(policy, "/", {"a": 9, "b": 9}) == {"a": 2, "b": 5, "c": 1}
    assert [quota.requests for quota in decide(policy, "/", {}).quotas] == [1, 2, 3]
    own = decide(policy, "https://own.test/", {"a": 9})
    assert (own.allowed, own.narrowed, own.quotas) == (True, None, ())


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_is_reached_twice_is_under_both_includes(tmp_path, order):
    both = ["c.yaml", f"{{use: b.yaml, {CAP}, {BUDGET}}}"][::order]
    policy = load(save(tmp_path, p=f"include: [{', '.join(both)}]", b="include: c.yaml", c=ANY))
    assert sent(policy, "/", {}) == {"max_tokens": 4096}
    assert len(keys(policy)) == 1


@pytest.mark.parametrize(
    ("own", "outer", "result"),
    [
        ("set: {json.a: true}", "set: {json.a: true}", {"a": True}),
        ("set: {json.a: 8}", "max: {json.a: 5}", {"a": 5}),
        ("max: {json.a: 8}", "set: {json.a: 5}", {"a": 5}),
        ("remove: json.a", "remove: json.a", {}),
        ("set: {json.a: true}", "set: {json.a: false}", None),
        ("set: {json.a: true}", "remove: json.A", None),
        ("set: {json.a.b: true}", "set: {json.a: {}}", None),
        ("max: {json.a: 5}", "set: {json.a: 8}", None),
        ("max: {json.a: 5}", "remove: json.a", None),
        ("remove: json.a", "max: {json.a: 5}", None),
    ],
)
def test_an_include_may_tighten_a_rules_narrow_and_never_undo_it(tmp_path, own, outer, result):
    path = save(
        tmp_path,
        p=f"include: {{use: b.yaml, narrow: {{{outer}}}}}",
        b=f"allow: {{name: r, hosts: a.test, narrow: {{{own}}}}}",
    )
    if result is not None:
        assert sent(load(path), "/", {"a": 9}) == result
    else:
        refusal = refusal_of(path)
        assert refusal.startswith("p.yaml:2:")
        assert "the rule r, at b.yaml:2" in refusal
        assert "would undo each other" in refusal


def test_a_raw_tunnel_is_counted_and_cannot_be_narrowed(tmp_path):
    tunnel = "allow: {hosts: 'tcp://a.test:22'}"
    policy = load(save(tmp_path, p=f"include: {{use: b.yaml, {BUDGET}}}", b=tunnel))
    assert [quota.requests for quota in policy.allow[0].quotas] == [100]
    assert "is not read" in refusal_of(save(tmp_path, p=f"include: {{use: b.yaml, {CAP}}}"))


def test_narrow_takes_the_includers_parameters_for_each_grant(tmp_path):
    path = save(
        tmp_path,
        p="params: {most: {}}\ninclude: {use: b.yaml, with: {most: '7'}, "
        "narrow: {max: {json.n: '${most}'}, set: {json.user: '${tenant}'}}}",
        b=f"params: {{most: {{}}}}\n{ANY}",
    )
    template = load_template(path)
    for most, tenant in ((2, "acme"), (3, "globex")):
        policy = template.bind({"most": str(most)}, tenant)
        assert sent(policy, "/", {"n": 9}) == {"n": most, "user": tenant}
    assert "'most' is missing" in refusal_of(path)
    assert "expected a number" in refusal_of(path, params={"most": "many"})


def test_counters_keep_their_keys_through_new_numbers_and_a_new_order(tmp_path):
    def loaded(*includes):
        lines = [
            f"- {{use: b.yaml, with: {{host: {h}}}, limits: {{requests: {n}}}}}"
            for h, n in includes
        ]
        rule = "params: {host: {}}\nallow: {hosts: '${host}'}"
        policy = load(save(tmp_path, p="\n".join(["include:", *lines]), b=rule))
        return keys(policy), keys(policy, "https://b.test/")

    first = loaded(("a.test", 1), ("b.test", 2))
    assert first == loaded(("c.test", 1), ("b.test", 5), ("a.test", 6))
    assert first[0] != first[1]


def test_the_key_of_an_includes_counters_is_the_one_that_is_stored(tmp_path):
    policy = load(save(tmp_path, p=f"include: {{use: b.yaml, {BUDGET}}}", b=ANY))
    assert keys(policy) == [
        '["policy","p","include","","b","44136fa355b3678a1146ad16f7e8649e","1"]'
    ]


def test_the_guardrails_count_an_include_once_and_over_all_policies(tmp_path):
    ceiling = "allow: [{hosts: a.test}, {hosts: a.test, methods: GET}]"
    over = save(tmp_path, g=f"include: {{use: b.yaml, {BUDGET}}}", b=ceiling, p=ANY, q=ANY)
    [first], [second] = (keys(load(tmp_path / f"{name}.yaml", guardrails=over)) for name in "pq")
    assert first == second


def test_the_guardrails_do_not_narrow_an_include(tmp_path):
    over = save(tmp_path, g=f"include: {{use: b.yaml, {CAP}}}", b=ANY, p=ANY)
    assert "move `narrow` into one" in refusal_of(tmp_path / "p.yaml", guardrails=over)
