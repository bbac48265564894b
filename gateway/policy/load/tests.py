"""An entry of a policy's `tests`: a request, and the decision that it should get."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from gateway.core.formats.git import Update
from gateway.core.values import Headers
from gateway.policy.eval.git import pushed
from gateway.policy.load.errors import Problem
from gateway.policy.load.files import PolicyFile
from gateway.policy.load.schema import TestSpec


@dataclass(frozen=True, slots=True)
class PolicyTest:
    name: str
    method: str
    url: str
    params: Mapping[str, str]
    headers: Headers
    body: bytes | None
    push: tuple[Update, ...]
    tenant: str
    expect: Literal["allow", "deny", "require_approval"]
    rule: str | None
    reason: str | None
    credential: str | None
    """None if it is not checked, and empty for a request that must get none."""
    sends: Mapping[str, object]
    unreadable: bool
    file: str
    line: int


def tests_of(file: PolicyFile) -> list[PolicyTest]:
    numbered = enumerate(file.spec.tests)
    return [_test(spec, file.document.problem(("tests", index), "")) for index, spec in numbered]


def _test(spec: TestSpec, place: Problem) -> PolicyTest:
    headers = [(name, value) for name, values in spec.headers.items() for value in values]
    body = spec.body
    if isinstance(body, dict | list):
        body = json.dumps(body)
        if all(name.lower() != "content-type" for name, _ in headers):
            headers.append(("Content-Type", "application/json"))
    method, url = spec.request
    return PolicyTest(
        name=spec.name or f"{method} {url}",
        method=method,
        url=url,
        params=spec.params,
        headers=tuple((name.encode(), value.encode()) for name, value in headers),
        body=None if body is None else str(body).encode(),
        push=tuple(map(pushed, spec.push or ())),
        tenant=spec.tenant,
        expect=spec.expect,
        rule=spec.rule,
        reason=spec.reason,
        credential=spec.credential,
        sends=spec.sends or {},
        unreadable=spec.unreadable,
        file=place.file,
        line=place.line,
    )
