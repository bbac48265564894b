"""Values that fit a parameter, for trying a policy whose parameters are not given."""

import re
import string
import warnings
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from gateway.policy.load.params import LONGEST_VALUE, Param

_COMMON = (
    *("example", "example.com", "1", "/example", "example/example", "10.0.0.0/8", "true"),
    *("read", "1h", "https://example.com", "arn:aws:iam::1:role/example"),
)
_CHARACTERS = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation


def examples(param: Param, preferred: Iterable[str]) -> list[str]:
    """The likeliest first. Empty for a pattern from which none can be made."""
    values = [*preferred, *_COMMON]
    if param.pattern is not None:
        values += _spelled_out(param.pattern)
    return [value for value in dict.fromkeys(values) if param.fault(value) is None]


def _spelled_out(pattern: str) -> list[str]:
    # RE2 shows no syntax tree, and Python reads nearly all the same patterns.
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = import_module("re._parser").parse(pattern)
        except (re.error, RecursionError):
            return []
    return [_spell(tree, least) for least in (0, 1)]


def _spell(tree: Any, least: int) -> str:
    """`least` is how often to take a part that may be left out."""
    text = ""
    for operator, value in tree:
        match str(operator):
            case "LITERAL":
                text += chr(value)
            case "ANY" | "NOT_LITERAL":
                text += "y" if value == ord("x") else "x"
            case "IN":
                text += next((each for each in _CHARACTERS if _is_in(each, value)), "")
            case "BRANCH":
                text += max((_spell(branch, least) for branch in value[1]), key=bool)
            case "SUBPATTERN":
                text += _spell(value[-1], least)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _spell(value[2], least) * max(value[0], least)
    return text[: LONGEST_VALUE + 1]


def _is_in(character: str, members: Any) -> bool:
    negated = found = False
    for operator, value in members:
        match str(operator):
            case "NEGATE":
                negated = True
            case "LITERAL":
                found |= ord(character) == value
            case "RANGE":
                found |= value[0] <= ord(character) <= value[1]
            case "CATEGORY":
                letter = str(value).rpartition("_")[2][0].lower()
                found |= bool(re.match(rf"\{letter}", character)) != ("_NOT_" in str(value))
    return found != negated
