import pytest

from gateway.policy.load.loader import load
from tests.policy.kit import request, save


@pytest.mark.parametrize("file", ["p", "g"])
@pytest.mark.parametrize(
    ("rule", "denied"),
    [
        ("hosts: 192.0.2.7", True),
        ("hosts: 192.0.2.8", False),
        ("hosts: '192.0.2.7:22'", False),
        ("hosts: 192.0.2.7, methods: POST", True),
        ("hosts: 192.0.2.7, methods: PUT", False),
        ("hosts: 192.0.2.7, unless: {hosts: a.test}", False),
        ("hosts: 192.0.2.7, when: 'request.json.a == 1'", True),
    ],
)
def test_a_rule_on_a_resolved_address_keeps_its_port_and_conditions(tmp_path, file, rule, denied):
    files = {"p": "", "g": ""} | {file: f"deny: {{{rule}}}"}
    policy = load(save(tmp_path, **files), guardrails=tmp_path / "g.yaml")
    views = policy.views(request("/", "POST", ["content-type: application/json"]), None, None)
    assert policy.denies_addresses
    assert bool(policy.refusal_at("192.0.2.7", 443, views, None, None)) == denied
