"""The kinds of value that a credential takes: its hosts, its variable or file, and `inject`."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from gateway.policy.eval.hosts import HostPattern
from gateway.policy.eval.views import header_key
from gateway.policy.load import substitution
from gateway.policy.load.errors import TOKEN
from gateway.policy.load.substitution import check_host, check_path, check_pattern
from gateway.policy.load.validation import any_text, checked
from gateway.policy.load.values import fitting, header_name, not_empty, variable_name

_RANDOM = re.compile(r"(?=.*[0-9].*[0-9])(?=.*[a-z])[A-Za-z0-9]{24,256}")
_PASTED = (
    "this looks like a secret, which a policy never holds: put it in a variable or a file, "
    "name that here, and replace the secret if this file was shared"
)


def _credential_host(text: str) -> HostPattern:
    pattern = HostPattern.parse(text)
    if pattern.is_tunnel:
        raise ValueError("a raw tunnel takes no credential: use an https:// or http:// host")
    return pattern


def _injected_header(text: str) -> str:
    if header_key(text) in ("content-length", "trailer", "expect"):
        raise ValueError("this header frames the request: name another header")
    return header_name(text)


def _format(text: str) -> str:
    if text.count("{secret}") != 1 or not text.isascii() or text != text.strip():
        raise ValueError('a format is ASCII text with {secret} in it once: "token {secret}"')
    return text


def _user(text: str) -> str:
    if ":" in text:
        raise ValueError("give the user name alone, with no colon: the secret is the password")
    return text


def _source(parse: Callable[[str], str], *, is_variable: bool) -> PlainValidator:
    """Only what the author wrote can be a pasted secret: a tenant's id may well look like one."""

    def validate(value: object, info: ValidationInfo) -> object:
        written = any_text(value).partition("${")[0]
        if TOKEN.match(written) or (
            is_variable and any(map(_RANDOM.fullmatch, written.split("_")))
        ):
            raise ValueError(_PASTED)
        return inner(value, info)

    inner: Any = checked(parse, check_path, secret=True).func
    return PlainValidator(validate, json_schema_input_type=str)


def segment_pattern(text: str) -> str:
    if any("**" in segment and segment != "**" for segment in text.split("/")):
        raise ValueError("** must be a whole segment, as in /a/**; within a segment use *")
    if ".." in text.partition("*")[2].split("/"):
        raise ValueError("a .. cannot follow a wildcard: take it out")
    return not_empty(text)


def _check_file_pattern(filled: substitution.Text) -> None:
    check_pattern(filled)
    check_path(filled)


_variables = fitting(re.compile(r"[A-Za-z0-9_*]+"), "expected a name or a pattern such as TOKEN_*")

CredentialHost = Annotated[HostPattern, checked(_credential_host, check_host)]
SourceVariable = Annotated[str, _source(variable_name, is_variable=True)]
SourceFile = Annotated[str, _source(not_empty, is_variable=False)]
VariablePattern = Annotated[str, checked(_variables, check_pattern, secret=True)]
FilePattern = Annotated[str, checked(segment_pattern, _check_file_pattern)]
InjectedHeader = Annotated[str, checked(_injected_header)]
Format = Annotated[str, checked(_format, secret=True)]
User = Annotated[str, checked(_user, secret=True)]
