"""`${name}` in a policy's text, and the checks that keep a filled-in value a literal."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gateway.core.http.paths import has_dot_segment
from gateway.policy.eval.globs import as_sent

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
SUBSTITUTION = re.compile(rf"\$\$\{{|\$\{{(?:({NAME.pattern})\}})?")
"""Also matches `$${`, the way to write a plain `${`, and a `${` that starts no name."""

_READ = re.compile(r"""\bparams\b(?:\s*\.\s*(\w+)\b(?!\s*\()|\s*\[\s*["'](\w+)["']\s*\])?""")
_MALFORMED = "write a parameter as ${name}, in letters, digits and _, and a plain ${ as $${"
_BEFORE_NAME = re.compile(r"(?:\w+://)?(\*\*?\.)?")
_AFTER_NAME = re.compile(r"(?::\d+)?/?")
# Between them, these fit wherever a parameter can stand.
_STAND_INS = (
    *("x", "1", "/x", "https", "x:1", "x/x", "refs/x", "true", "query", "10.0.0.0", "32"),
    *("read", "1h", "900", "https://x", "arn:aws:iam::1:role/x", "mcp"),
)
_MOST_VARIED = 4


class Span(NamedTuple):
    """Where a parameter's value lies in a text."""

    name: str
    start: int
    end: int
    has_pattern: bool


@dataclass(frozen=True, slots=True)
class Text:
    """Text after substitution. A value passed on through `with` keeps its inner spans."""

    text: str
    spans: tuple[Span, ...] = ()


type Scope = Mapping[str, Text | None]
"""The parameters that a file may name. None for one whose value is not known before binding."""


def names_in(text: str) -> list[str]:
    """Raises ValueError for a `${` that is not well formed."""
    found = list(SUBSTITUTION.finditer(text))
    if any(match[0] == "${" for match in found):
        raise ValueError(_MALFORMED)
    return list(dict.fromkeys(match[1] for match in found if match[1]))


def read_by(expression: str, names: Iterable[str]) -> set[str]:
    """Those of the parameters that a CEL expression may read."""
    read = {dotted or indexed for dotted, indexed in _READ.findall(expression)}
    reads_all = "" in read
    read.update(SUBSTITUTION.findall(expression))
    return {name for name in names if name in read or (reads_all and name != "tenant")}


def fill(text: str, scope: Scope) -> Text | None:
    """None if a value is not known. One pass: a `${` in a value stays as it is."""
    filled, done = "", 0
    spans: list[Span] = []
    for match in SUBSTITUTION.finditer(text):
        value = scope.get(match[1]) if match[1] else Text("${")
        if value is None:
            return None
        filled += text[done : match.start()]
        at, done = len(filled), match.end()
        spans += [Span(s.name, s.start + at, s.end + at, s.has_pattern) for s in value.spans]
        filled += value.text
    return Text(filled + text[done:], tuple(spans))


def trials(text: str, scope: Scope) -> Iterator[Text]:
    """The text with its values, or with one stand-in after another for those not known yet."""
    if (filled := fill(text, scope)) is not None:
        yield filled
        return
    known = {name: scope[name] for name in names_in(text)}
    unknown = [name for name, value in known.items() if value is None]
    alike = [dict.fromkeys(unknown, Text(each)) for each in _STAND_INS]
    varied = (
        values | {name: Text(each)}
        for values in (alike if len(unknown) > 1 else ())
        for name in unknown[:_MOST_VARIED]
        for each in _STAND_INS
    )
    for group in (alike, varied):
        yield from filter(None, (fill(text, known | values) for values in group))


def check_pattern(filled: Text) -> None:
    """For text in which `*` is a wildcard."""
    for name, start, end, _ in filled.spans:
        if "*" in filled.text[start:end]:
            raise ValueError(f"the value of ${{{name}}} is a literal, so it may not hold a *")
        if start == end and filled.text[:start].endswith("*") and filled.text.startswith("*", end):
            raise ValueError(f"an empty ${{{name}}} would make ** of two *: give it a value")


def check_path(filled: Text) -> None:
    """For a file's path, where only the author may write a dot segment."""
    text = filled.text
    for name, start, end, _ in filled.spans:
        segments = text[text.rfind("/", 0, start) + 1 : end] + text[end:].partition("/")[0]
        if has_dot_segment(as_sent(f"/{segments}")):
            raise ValueError(f"the value of ${{{name}}} may not make a . or .. segment")


def check_host(filled: Text) -> None:
    """A value that is only part of a name cannot move the name's borders."""
    check_pattern(filled)
    for name, start, end, has_pattern in filled.spans:
        value = filled.text[start:end]
        before = _BEFORE_NAME.fullmatch(filled.text, 0, start)
        is_last = _AFTER_NAME.fullmatch(filled.text, end)
        if before and is_last and not before[1]:
            continue
        # IDNA makes dots of some other characters.
        if ":" in value or "/" in value or not value.isascii():
            raise ValueError(
                f"${{{name}}} is only part of the host, so its value is ASCII with no : or /"
            )
        if "." in value and not has_pattern and not (before and is_last):
            raise ValueError(
                f"${{{name}}} is only part of the host, so its value may hold a dot only if the "
                "parameter has a `pattern` that allows one"
            )
