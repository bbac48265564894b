"""The kinds of value that a rule's conditions and its `narrow` and `record` take."""

import re
from collections.abc import Callable
from ipaddress import ip_network
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from gateway.core.formats.models.shapes import ServerTool
from gateway.core.values import Network
from gateway.policy.eval.git import Git
from gateway.policy.eval.globs import PathPattern, as_sent, loosened
from gateway.policy.eval.graphql import GraphQL
from gateway.policy.eval.hosts import HostPattern
from gateway.policy.eval.mcp import Mcp
from gateway.policy.eval.model_calls import ModelCalls, listed, server_tools
from gateway.policy.eval.narrowing import Narrowing
from gateway.policy.eval.recording import Recording
from gateway.policy.eval.when import When
from gateway.policy.load.substitution import check_host, check_pattern
from gateway.policy.load.validation import any_text, anywhere, check_declared, checked, filled_in
from gateway.policy.load.values import (
    METHOD,
    Scalar,
    as_json,
    header_name,
    not_empty,
    tried,
    valid_name,
)


def _method(text: str) -> str:
    if not METHOD.fullmatch(text):
        raise ValueError("list methods as [GET, POST], or leave `methods` out for any method")
    if text.upper() == "CONNECT":
        raise ValueError("for a raw tunnel write a tls:// or tcp:// host, with no `methods`")
    return text.upper()


def _network(text: str) -> Network:
    try:
        wider = ip_network(text, strict=False)
    except ValueError:
        raise ValueError("expected an address range such as 10.0.0.0/8") from None
    try:
        return ip_network(text)
    except ValueError:
        raise ValueError(f"write {wider} for the range, or the address alone") from None


def _value_pattern(text: str) -> str:
    for literal in as_sent(text).split("*"):
        loosened(literal)
    return text


def _query_name(text: str) -> str:
    if "*" in text and text != "*":
        raise ValueError("a key's name takes no wildcard: name each key")
    return _value_pattern(not_empty(text))


def _expression(value: object, info: ValidationInfo) -> str:
    expression = not_empty(any_text(value))
    scope = check_declared((), info)
    When(expression, {name: value.text if value else "x" for name, value in scope.items()})
    return expression


def _setting(value: object, info: ValidationInfo) -> object:
    return as_json(value, lambda text: filled_in(text, info, str, anywhere))


def _number(text: str) -> int | float:
    if not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,18})?", text):
        raise ValueError("expected a number, such as 8192")
    return float(text) if "." in text else int(text)


def _or_none[T](parse: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: parse(text) if text else None


Host = Annotated[HostPattern, checked(HostPattern.parse, check_host)]
Method = Annotated[str, checked(_method, anywhere)]
Path = Annotated[PathPattern, checked(PathPattern, check_pattern)]
ValuePattern = Annotated[
    str, checked(_value_pattern, check_pattern, secret=True, written_as=Scalar)
]
QueryName = Annotated[str, checked(_query_name)]
HeaderName = Annotated[str, checked(header_name)]
Repo = Annotated[str, checked(tried(lambda t: Git([t], None, None)), check_pattern)]
Ref = Annotated[str, checked(tried(lambda t: Git(["**"], [t], None)), check_pattern)]
Operation = Annotated[str, checked(tried(lambda t: GraphQL([t], None)), anywhere)]
RootField = Annotated[str, checked(tried(lambda t: GraphQL(None, [t])), check_pattern)]
Tool = Annotated[str, checked(tried(lambda t: Mcp([t], None)), check_pattern)]
McpMethod = Annotated[str, checked(tried(lambda t: Mcp(None, [t])), check_pattern)]
ModelName = Annotated[str, checked(tried(lambda t: ModelCalls([t])), check_pattern)]
ServerTools = Annotated[list[ServerTool], checked(server_tools, anywhere)]
ExtraFields = Annotated[list[str], checked(listed, check_pattern)]
Expression = Annotated[str, PlainValidator(_expression, json_schema_input_type=str)]

CredentialName = Annotated[str | None, checked(_or_none(valid_name), anywhere)]
Range = Annotated[Network | None, checked(_or_none(_network), anywhere)]
Narrowed = Annotated[str, checked(tried(lambda t: Narrowing({}, {}, [t])))]
Recorded = Annotated[str, checked(tried(lambda t: Recording([t])))]
Setting = Annotated[Any, PlainValidator(_setting, json_schema_input_type=Any)]
Number = Annotated[float, checked(_number, anywhere, written_as=str | float)]
