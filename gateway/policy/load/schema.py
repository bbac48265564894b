"""The keys of a policy file."""

from abc import abstractmethod
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, model_validator

from gateway.policy.eval.conditions import Condition
from gateway.policy.eval.git import Git
from gateway.policy.eval.graphql import GraphQL
from gateway.policy.eval.mcp import Mcp
from gateway.policy.eval.model_calls import ModelCalls
from gateway.policy.eval.narrowing import Narrowing
from gateway.policy.load import (
    credential_values,
    expectation_values,
    rule_values,
    source_values,
    values,
)
from gateway.policy.load.section import FilledSection, Section
from gateway.policy.load.source_schema import PermitSpec, SourceSpec
from gateway.policy.load.validation import Entry, Many, Some, checked, is_spent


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


class SigV4Spec(Section):
    region: source_values.Region | None = None
    service: source_values.Service | None = None


class InjectSpec(Section):
    """With no key set, it is `bearer`."""

    header: credential_values.InjectedHeader | None = None
    format: credential_values.Format | None = None
    basic: credential_values.User | None = None
    query: values.Filled | None = None
    aws_sigv4: SigV4Spec | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_one(cls, value: object) -> object:
        if value == "bearer":
            return {}
        if value == "aws_sigv4":
            return {"aws_sigv4": {}}
        if isinstance(value, dict) and value and "bearer" not in value:
            keys = value.keys() & cls.model_fields.keys()
            if len(keys) < len(value) or keys in (
                {"header"},
                {"header", "format"},
                {"basic"},
                {"query"},
                {"aws_sigv4"},
            ):
                return value
        raise ValueError(
            "write one of bearer, {header: NAME} with an optional format, "
            "{basic: USER}, {query: NAME} and aws_sigv4"
        )


class PlaceholderSpec(Section):
    env: Some[values.Variable]
    value: values.Filled | None = None


class CredentialSpec(Section):
    hosts: Some[credential_values.CredentialHost]
    source: SourceSpec
    field: source_values.JsonField | None = None
    inject: InjectSpec | None = None
    placeholder: PlaceholderSpec | None = None

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        self.source.check_field(self.field)
        if self.field is not None and self.source.field is not None:
            raise ValueError("give `field` once: beside `source` or within it")
        signs = self.inject is not None and self.inject.aws_sigv4 is not None
        if self.source.aws is not None and not signs:
            raise ValueError("an `aws` source signs requests: write `inject: aws_sigv4`")
        if signs and self.source.aws is None:
            raise ValueError("`aws_sigv4` signs with AWS keys: write `source: {aws: {...}}`")
        return self


class ProtocolSpec(Section):
    @abstractmethod
    def condition(self) -> Condition:
        """Raises ValueError if the keys do not go together."""

    @model_validator(mode="after")
    def _is_sound(self, info: ValidationInfo) -> Self:
        if not is_spent(info):
            self.condition()
        return self


class GitSpec(ProtocolSpec):
    repos: Some[rule_values.Repo] | None = None
    push: Some[rule_values.Ref] | None = None
    delete: values.Flag | None = None

    def condition(self) -> Condition:
        return Git(self.repos, self.push, self.delete)


class GraphQLSpec(ProtocolSpec):
    operations: Some[rule_values.Operation] | None = None
    fields: Some[rule_values.RootField] | None = None

    def condition(self) -> Condition:
        return GraphQL(self.operations, self.fields)


class McpSpec(ProtocolSpec):
    tools: Some[rule_values.Tool] | None = None
    methods: Some[rule_values.McpMethod] | None = None

    def condition(self) -> Condition:
        return Mcp(self.tools, self.methods)


class ModelSpec(ProtocolSpec):
    names: Some[rule_values.ModelName] | None = None
    server_tools: Many[rule_values.ServerTools] | None = None
    extra_fields: Many[rule_values.ExtraFields] | None = None

    def condition(self) -> Condition:
        tools = [tool for listed in self.server_tools or () for tool in listed]
        fields = [name for listed in self.extra_fields or () for name in listed]
        return ModelCalls(self.names, tools, fields)


class NarrowSpec(FilledSection):
    set: dict[rule_values.Narrowed, Entry[rule_values.Setting]] | None = Field(None, min_length=1)
    max: dict[rule_values.Narrowed, Entry[rule_values.Number]] | None = Field(None, min_length=1)
    remove: Some[rule_values.Narrowed] | None = None

    def narrowing(self) -> Narrowing:
        return Narrowing(self.set or {}, self.max or {}, self.remove or [])

    @model_validator(mode="after")
    def _is_sound(self, info: ValidationInfo) -> Self:
        if not is_spent(info):
            self.narrowing()
        return self


class ConditionsSpec(Section):
    methods: Some[rule_values.Method] | None = None
    paths: Some[rule_values.Path] | None = None
    query: dict[rule_values.QueryName, Many[rule_values.ValuePattern]] | None = Field(
        None, min_length=1
    )
    headers: dict[rule_values.HeaderName, Some[rule_values.ValuePattern]] | None = Field(
        None, min_length=1
    )
    has_body: values.FixedFlag | None = None
    git: GitSpec | None = None
    graphql: GraphQLSpec | None = None
    mcp: McpSpec | None = None
    model: ModelSpec | None = None
    when: rule_values.Expression | None = None


class UnlessSpec(ConditionsSpec, FilledSection):
    hosts: Some[rule_values.Host] | None = None


class RuleSpec(ConditionsSpec):
    name: values.Name | None = None
    hosts: Some[rule_values.Host]
    unless: Some[UnlessSpec] | None = None


class LimitsSpec(Section):
    rate: values.Rate | None = None
    requests: values.Count | None = None
    upload: values.Size | None = None
    download: values.Size | None = None
    timeout: values.Duration | None = None
    per: values.Per = "grant"

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.model_fields_set - {"per"}:
            raise ValueError(
                "this limits nothing: give rate, requests, upload, download or timeout"
            )
        return self


class IncludeSpec(Section):
    use: values.Include
    given: dict[str, Entry[values.Unfilled]] = Field(default_factory=dict, alias="with")
    narrow: NarrowSpec | None = None
    limits: LimitsSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"use": value} if isinstance(value, str) else value


class AllowSpec(RuleSpec):
    credential: rule_values.CredentialName = None
    anonymous: values.FixedFlag = True
    ignore_case: values.FixedFlag = False
    websocket: values.FixedFlag = False
    private: Many[rule_values.Range] | None = None
    narrow: NarrowSpec | None = None
    record: Some[rule_values.Recorded] | None = None
    limits: LimitsSpec | None = None
    once: values.Span | None = None


class DenySpec(RuleSpec):
    message: values.Prose | None = None
    quiet: values.FixedFlag = False


class ApprovalSpec(RuleSpec):
    wait: values.Span = 300.0
    message: values.Prose | None = None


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
    request: expectation_values.TestRequest
    params: dict[str, Entry[values.Verbatim]] = Field(default_factory=dict)
    tenant: values.Verbatim = "default"
    headers: dict[str, Some[values.Verbatim]] = Field(default_factory=dict)
    body: expectation_values.TestBody = None
    push: Some[expectation_values.TestRef] | None = None
    expect: expectation_values.Verdict
    sends: dict[rule_values.Recorded, Entry[expectation_values.TestValue]] | None = Field(
        None, min_length=1
    )
    unreadable: values.FixedFlag = False
    rule: values.Verbatim | None = None
    reason: expectation_values.ReasonCode | None = None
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
