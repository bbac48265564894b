"""The kinds of value that Vault's and the minting sources take, each with its check."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator

from gateway.core.units import parse_duration
from gateway.policy.load.credential_values import segment_pattern
from gateway.policy.load.endpoints import base_endpoint, check_endpoint, endpoint
from gateway.policy.load.session_policy import session_policy
from gateway.policy.load.substitution import check_path, check_pattern
from gateway.policy.load.validation import anywhere, checked
from gateway.policy.load.values import among, fitting, not_empty

OWN_IDENTITY = "self"
"""In the guardrails' `aws`: the gateway's own identity, used with no role."""


def _vault_segments(text: str) -> str:
    if set(text) & set("?#%\\"):
        raise ValueError("a Vault path holds no ? # % or backslash: take it out")
    if any(segment.strip() in ("", ".", "..") for segment in text.split("/")):
        raise ValueError("write a Vault path as a/b, not /a/b/, and with no empty, . or .. part")
    return text


def _vault_path(text: str) -> str:
    if "*" in text:
        raise ValueError("name one secret, with no wildcard")
    return _vault_segments(text)


def _session(text: str) -> float:
    if not 900 <= (seconds := parse_duration(text)) <= 12 * 3600:
        raise ValueError("an AWS session lasts from 15m to 12h: give a duration in that range")
    return seconds


def _word(pattern: str, fault: str, written_as: Any = str) -> PlainValidator:
    return checked(fitting(re.compile(pattern), fault), anywhere, written_as=written_as)


_role_pattern = fitting(
    re.compile(rf"{OWN_IDENTITY}|(?:arn:|\*)\S*"),
    f"expected a pattern such as arn:aws:iam::123456789012:role/agent-*, or {OWN_IDENTITY}",
)
_permission = fitting(re.compile(r"[a-z][a-z_]*"), "expected a name such as pull_requests")

Plain = Annotated[str, checked(not_empty, anywhere, secret=True, written_as=str | int)]
JsonField = Annotated[str, checked(not_empty, written_as=str | int)]
VaultPath = Annotated[str, checked(_vault_path, check_path)]
VaultPattern = Annotated[str, checked(lambda t: segment_pattern(_vault_segments(t)), check_pattern)]

Endpoint = Annotated[str, checked(endpoint, check_endpoint, secret=True)]
BaseEndpoint = Annotated[str, checked(base_endpoint, check_endpoint, secret=True)]

AppId = Annotated[
    str, _word(r"[A-Za-z0-9.]{1,32}", "expected the app's ID or client ID", str | int)
]
Installation = Annotated[str, _word(r"[0-9]{1,20}", "expected the ID, in digits", str | int)]
Owner = Annotated[str, _word(r"[A-Za-z0-9][A-Za-z0-9_-]*", "expected an account's name, as acme")]
Repository = Annotated[
    str, _word(r"[A-Za-z0-9._-]+", "write a repository's name alone, with no owner or wildcard")
]
Permission = Annotated[str, checked(_permission)]
Level = Annotated[str, checked(among("read", "write", "admin"), anywhere)]

# RFC 6749, section 3.3. A space would start another scope.
OAuthScope = Annotated[str, _word(r"[!#-\[\]-~]+", "list scopes as [a, b], each with no space")]

RoleArn = Annotated[
    str,
    _word(
        r"arn:[a-z0-9-]+:iam:[a-z0-9-]*:[0-9]*:role/[A-Za-z0-9_+=,.@/-]+",
        "expected a role, as in arn:aws:iam::123456789012:role/agent",
    ),
]
RolePattern = Annotated[str, checked(_role_pattern, check_pattern)]
SessionPolicy = Annotated[
    str, PlainValidator(session_policy, json_schema_input_type=dict[str, Any] | str)
]
SessionDuration = Annotated[float, checked(_session, anywhere, written_as=str | float)]
Region = Annotated[str, _word(r"[a-z0-9-]{1,64}", "expected a region, such as eu-west-1")]
Service = Annotated[str, _word(r"[a-z0-9-]{1,64}", "expected a signing name, such as s3")]
