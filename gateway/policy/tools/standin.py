"""Guardrails hold only over a policy, so trying them alone takes one that stands in for any."""

import json
from pathlib import Path

from gateway.core.http.canonical import RawRequest, sketch
from gateway.core.http.hosts import join_authority
from gateway.core.values import Limits
from gateway.policy.load.guardrails import Guardrails
from gateway.policy.load.loader import load_template
from gateway.policy.load.template import LoadedPolicy


def standin_policy(
    guardrails: Guardrails, tenant: str = "default", allowing: RawRequest | None = None
) -> LoadedPolicy:
    """It allows anything to the place that this request goes to. Raises PolicyError."""
    allow = []
    if allowing is not None and (to := sketch(allowing)).host:
        rule = {"name": "any-policy", "hosts": f"{to.scheme}://{join_authority(to.host, to.port)}"}
        allow.append(rule if to.is_tunnel else rule | {"websocket": "true"})
    text = json.dumps({"version": 1, "allow": allow}).encode()
    template = load_template(Path("any-policy"), Limits(), lambda path, limits: text)
    return template.bind({}, tenant, guardrails)
