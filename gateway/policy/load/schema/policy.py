"""The top-level keys of a policy file, with `params`, `include`, `sandbox` and `tests`."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, model_validator

from gateway.core.errors import Reason
from gateway.core.http.canonical import from_url
from gateway.policy.eval.git import pushed
from gateway.policy.load.schema import values
from gateway.policy.load.schema.credentials import CredentialSpec, PermitSpec
from gateway.policy.load.schema.rules import (
    AllowSpec,
    ApprovalSpec,
    DenySpec,
    LimitsSpec,
    NarrowSpec,
    Recorded,
)
from gateway.policy.load.schema.validation import (
    Entry,
    Many,
    Section,
    Some,
    any_text,
    checked,
)


def _body(value: object) -> object:
    return values.as_json(value) if isinstance(value, list | dict) else any_text(value)


def _request(value: object) -> tuple[str, str]:
    words = any_text(value).split()
    if len(words) != 2 or not values.METHOD.fullmatch(words[0]):
        raise ValueError("write a method and a URL, as in GET https://example.com/")
    from_url(words[0], words[1])
    return words[0].upper(), words[1]


TestRequest = Annotated[tuple[str, str], PlainValidator(_request, json_schema_input_type=str)]
TestBody = Annotated[Any, PlainValidator(_body, json_schema_input_type=Any)]
TestRef = Annotated[str, checked(values.tried(pushed))]
TestValue = Annotated[Any, PlainValidator(lambda v: values.as_json(v), json_schema_input_type=Any)]
type _Verdict = Literal["allow", "deny", "require_approval"]
Verdict = Annotated[
    _Verdict, checked(values.among("allow", "deny", "require_approval"), written_as=_Verdict)
]
ReasonCode = Annotated[str, checked(values.among(*map(str, Reason)))]


class ParamSpec(Section):
    pattern: values.Regex | None = None
    default: values.Unfilled | None = None
    description: values.Prose | None = None
    wildcard: values.FixedFlag = False

    @model_validator(mode="before")
    @classmethod
    def _is_mapping(cls, value: object) -> object:
        if not isinstance(value, dict):
            raise ValueError("write {} for a parameter that must be given, or {default: VALUE}")
        return value


class IncludeSpec(Section):
    use: values.Include
    given: dict[str, Entry[values.Unfilled]] = Field(default_factory=dict, alias="with")
    narrow: NarrowSpec | None = None
    limits: LimitsSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"use": value} if isinstance(value, str) else value


class SandboxSpec(Section):
    read: Many[values.Filled] = Field(default_factory=list)
    write: Many[values.Filled] = Field(default_factory=lambda: ["."])
    env: Many[values.Variable] = Field(default_factory=list)
    set_env: dict[values.Variable, Entry[Annotated[str, checked(str)]]] = Field(
        default_factory=dict
    )
    memory: values.Memory | None = None
    cpu: values.Duration | None = None
    processes: values.Count | None = None
    file_size: values.Size | None = None
    timeout: values.Duration | None = None


class TestSpec(Section):
    name: values.Prose | None = None
    request: TestRequest
    params: dict[str, Entry[values.Verbatim]] = Field(default_factory=dict)
    tenant: values.Verbatim = "default"
    headers: dict[str, Some[values.Verbatim]] = Field(default_factory=dict)
    body: TestBody = None
    push: Some[TestRef] | None = None
    expect: Verdict
    sends: dict[Recorded, Entry[TestValue]] | None = Field(None, min_length=1)
    unreadable: values.FixedFlag = False
    rule: values.Verbatim | None = None
    reason: ReasonCode | None = None
    credential: values.Verbatim | None = None


class PolicySpec(Section):
    """A policy or guardrails. `lint` says which keys each may not have."""

    version: values.Version
    name: values.Name | None = None
    description: values.Prose | None = None
    tenants: Many[values.Tenant] | None = None
    include: Many[IncludeSpec] = Field(default_factory=list)
    params: dict[values.ParamName, Entry[ParamSpec]] = Field(default_factory=dict)
    credentials: dict[values.Name, Entry[CredentialSpec]] = Field(default_factory=dict)
    allow: Many[AllowSpec] = Field(default_factory=list)
    require_approval: Many[ApprovalSpec] = Field(default_factory=list)
    deny: Many[DenySpec] = Field(default_factory=list)
    limits: LimitsSpec | None = None
    sources: Many[PermitSpec] = Field(default_factory=list)
    sandbox: SandboxSpec | None = None
    tests: Many[TestSpec] = Field(default_factory=list)
