"""A declared parameter, the values that fit it, and examples of those for trying a policy."""

import re
import string
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from gateway.core.http.paths import has_dot_segment
from gateway.policy.eval.globs import as_sent
from gateway.policy.load.errors import quoted
from gateway.policy.load.substitution import Span, Text

LONGEST_VALUE = 1024
_MOST_SPANS = 256
_SEGMENT = re.compile(r"[A-Za-z0-9._-]+")
_COMMON = (
    *("example", "example.com", "1", "/example", "example/example", "10.0.0.0/8", "true"),
    *("read", "1h", "https://example.com", "arn:aws:iam::1:role/example"),
)
_CHARACTERS = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], object]:
    """Matches a whole value, in linear time. Raises ValueError for a bad pattern."""
    # Most policies have no pattern.
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        fullmatch: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise ValueError(
            f"expected a regular expression with no look-around or back-reference ({cause})"
        ) from None
    return fullmatch


@dataclass(frozen=True, slots=True)
class Param:
    name: str
    pattern: str | None = None
    """None stands for one segment of letters, digits, `.`, `_` and `-`."""
    default: str | None = None
    """As written: it may name earlier parameters."""
    description: str | None = None
    wildcard: bool = False
    """Whether the value `*` stands for any text, as if the author had written it."""

    def mismatch(self, value: str) -> str | None:
        """Why the value does not fit, or None if it does."""
        if len(value) > LONGEST_VALUE:
            return f"give at most {LONGEST_VALUE} characters"
        if not value.isprintable():
            return "take out the line break or invisible character"
        if value == "" == self.default or (self.wildcard and value == "*"):
            return None
        if self.pattern is None and not _SEGMENT.fullmatch(value):
            return "give letters, digits, . _ and - only, or declare a `pattern` that allows it"
        if self.pattern is not None and not matcher(self.pattern)(value):
            return f"give a value that matches the pattern {quoted(self.pattern)}"
        try:
            is_dots = has_dot_segment(as_sent(f"/{value}"))
        except ValueError as error:
            return f"it cannot be told from a . or .. segment, since {error}"
        return "a value is never a . or .. segment" if is_dots else None

    def accept(self, value: Text) -> Text:
        """The value as this parameter's. Raises ValueError if it does not fit."""
        mismatch = self.mismatch(value.text)
        if len(value.spans) > _MOST_SPANS:
            mismatch = f"make it of at most {_MOST_SPANS} other values"
        if mismatch is not None:
            raise ValueError(f"{quoted(value.text)} does not fit ${{{self.name}}}: {mismatch}")
        if self.wildcard and value.text == "*":
            return value  # Its spans stay, so an includer's plain parameter cannot supply it.
        own = Span(self.name, 0, len(value.text), self.pattern is not None)
        return Text(value.text, (*value.spans, own))


class _Tenant(Param):
    def mismatch(self, value: str) -> str | None:
        mismatch = super().mismatch(value)
        return mismatch and "name the tenant with letters, digits, . _ and - only, and not . or .."


TENANT: Param = _Tenant("tenant")


def examples(param: Param, preferred: Iterable[str]) -> list[str]:
    """The likeliest first. Empty for a pattern from which none can be made."""
    values = [*preferred, *_COMMON]
    if param.pattern is not None:
        values += _spelled_out(param.pattern)
    return [value for value in dict.fromkeys(values) if param.mismatch(value) is None]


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
