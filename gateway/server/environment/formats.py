"""An environment as text. Each writer raises ValueError for what its format cannot hold."""

import json
import re
import shlex
from collections.abc import Callable, Mapping

from gateway.server.environment.variables import Environment

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Readers of dotenv files agree on no escape, so a value is written only in a form that needs none.
_DOTENV_FORMS = (
    ("", re.compile(r"[A-Za-z0-9_@%+=:,./-]*")),
    ("'", re.compile(r"(?:(?!\$\{)[^'\\\r\n])*")),
    ('"', re.compile(r'[^"$`\\\r\n]*')),
)


def as_shell(environment: Environment) -> str:
    lines = [f"export {_name(n)}={shlex.quote(v)}\n" for n, v in environment.values.items()]
    return "".join([*lines, *(f"unset {_name(name)}\n" for name in environment.removed)])


def as_dotenv(environment: Environment) -> str:
    return "".join(_dotenv_line(name, value) for name, value in environment.values.items())


def as_json(environment: Environment) -> str:
    return json.dumps(dict(environment.values)) + "\n"


FORMATS: Mapping[str, Callable[[Environment], str]] = {
    "shell": as_shell,
    "dotenv": as_dotenv,
    "json": as_json,
}


def _name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot be a variable's name here. Rename it in the policy, or use "
            "--format json."
        )
    return name


def _dotenv_line(name: str, value: str) -> str:
    for quote, form in _DOTENV_FORMS:
        if form.fullmatch(value):
            return f"{_name(name)}={quote}{value}{quote}\n"
    raise ValueError(
        f"the value of {name} has a backslash, a line break, '${{' or a mix of quotes, which "
        "readers of dotenv files take in different ways. Use --format json or --format shell."
    )
