"""A loaded policy as a person reads it. Of a credential's source it tells only the kind."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field

from gateway.policy.eval.guardrails import PREFIX
from gateway.policy.eval.policy import Policy
from gateway.policy.load import document
from gateway.policy.load.guardrails import Guardrails
from gateway.policy.load.includes import Origin
from gateway.policy.load.schema.credentials import CredentialSpec
from gateway.policy.load.schema.rules import RuleSpec
from gateway.policy.load.schema.validation import as_list
from gateway.policy.load.substitution import BLANK
from gateway.policy.load.template import LoadedPolicy, Template

type _Entries = Iterable[Origin[Any]]

# How a part's formula marks one of the policy's own parameters, and what stands for a long one.
_OWN, _DIGEST = re.compile(r"\0([^\0]*)\0"), re.compile(r"[0-9a-f]{64}")
_RESOLVER: Any = yaml.resolver.Resolver()


class ParameterDetails(BaseModel):
    name: str
    required: bool
    description: str | None
    default: str | None = Field(description="In a gateway for one sandbox, the value in force.")


class CredentialDetails(BaseModel):
    name: str
    hosts: list[str]
    source: str = Field(description="Its kind, such as env or vault.")


class RuleDetails(BaseModel):
    name: str = Field(description="As in the audit log.")
    effect: Literal["allow", "deny", "require_approval"]
    guardrail: bool = Field(description="The guardrails' `allow` is a ceiling, and allows nothing.")
    hosts: list[str]
    where: str = Field(description="FILE:LINE")
    text: str = Field(description="The rule in YAML, with its parameters not filled in.")


class PolicyDetails(BaseModel):
    name: str
    digest: str
    description: str | None
    params: list[ParameterDetails]
    credentials: list[CredentialDetails]
    rules: list[RuleDetails]


def of_templates(templates: Sequence[Template], over: Guardrails | None) -> list[PolicyDetails]:
    shared = _rules(over.written) if over else []
    return [
        PolicyDetails(
            name=template.name,
            digest=template.digest,
            description=template.parts[0].file.spec.description,
            params=[
                ParameterDetails(
                    name=each.name,
                    required=each.default is None,
                    description=each.description,
                    default=each.default,
                )
                for each in template.params.values()
            ],
            credentials=_credentials(template.written),
            rules=_rules(template.written) + shared,
        )
        for template in templates
    ]


def of_policy(policy: Policy) -> PolicyDetails:
    policy = LoadedPolicy.of(policy)
    own = [policy.rule_origins[rule.name] for rule in policy.rules.in_order]
    over = (
        [policy.rule_origins[r.name] for r in policy.guard.rules.in_order] if policy.guard else []
    )
    root = own[0].part.chain[0] if own else None
    return PolicyDetails(
        name=policy.name,
        digest=policy.digest,
        description=root.spec.description if root else None,
        params=[
            ParameterDetails(
                name=name,
                required=False,
                description=root.params[name].description if root else None,
                default=value,
            )
            for name, value in policy.params.items()
        ],
        credentials=_credentials(policy.origins.values()),
        rules=_rules(own + over),
    )


def _credentials(entries: _Entries) -> list[CredentialDetails]:
    return [
        CredentialDetails(
            name=origin.name, hosts=_hosts(origin), source=min(origin.spec.source.model_fields_set)
        )
        for origin in entries
        if isinstance(origin.spec, CredentialSpec)
    ]


def _rules(entries: _Entries) -> list[RuleDetails]:
    return [_rule(origin) for origin in entries if isinstance(origin.spec, RuleSpec)]


def _rule(origin: Origin[Any]) -> RuleDetails:
    at = origin.problem("")
    effect: Any = origin.location[0]
    return RuleDetails(
        name=origin.name,
        effect=effect,
        guardrail=origin.name.startswith(PREFIX),
        hosts=_hosts(origin),
        where=f"{at.file}:{at.line}",
        text=yaml.serialize(_node(_written(origin)), Dumper=yaml.CSafeDumper, allow_unicode=True),
    )


def _written(origin: Origin[Any]) -> Any:
    """Not its spec, which has stand-ins where the parameters are."""
    return origin.part.file.written[str(origin.location[0]), origin.location[1]]


def _hosts(origin: Origin[Any]) -> list[str]:
    """An included file's parameters are put in the policy's own terms."""

    def passed(blank: re.Match[str]) -> str:
        formula = origin.part.formulas.get(blank[1], blank[0])
        return blank[0] if _DIGEST.fullmatch(formula) else _OWN.sub(r"${\1}", formula)

    return [BLANK.sub(passed, str(host)) for host in as_list(_written(origin).get("hosts") or [])]


def _node(value: object) -> yaml.Node:
    """Nodes, so that a number that was written bare stays so, and a text stays a text."""
    if isinstance(value, Mapping):
        pairs = [(_node(key), _node(each)) for key, each in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=False)
    if isinstance(value, list):
        flat = all(isinstance(each, str) for each in value)
        return yaml.SequenceNode("tag:yaml.org,2002:seq", list(map(_node, value)), flow_style=flat)
    text = "null" if value is None else str(value)
    if value is None or isinstance(value, document.Bare):
        return yaml.ScalarNode(_RESOLVER.resolve(yaml.ScalarNode, text, (True, False)), text)
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)
