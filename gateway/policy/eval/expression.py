"""What the text of a CEL expression tells before it runs: what it reads, and the names in it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

FIELDS = {
    "request": ("method", "host", "path", "query", "headers", "json", "form"),
    "grant": ("id", "tenant", "labels"),
}
QUOTED = "params_as_patterns"
"""The variable that holds the parameters with their regular-expression syntax escaped."""

_PARAMETER = re.compile(r"\$\{([^{}]*)\}")
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*)
    |(?P<raw>[bB]?[rR])(?P<raw_quote>"{3}|'{3}|"|').*?(?P=raw_quote)
    |(?P<plain>[bB]?)(?P<quote>"{3}|'{3}|"|')(?:\\.|[^\\])*?(?P=quote)
    |\$\{[^{}]*\}|\w+|`[^`]*`|&&|\|\||.""",
    re.VERBOSE | re.DOTALL,
)
_BEFORE_AN_OPERAND = ("", "(", "&&", "||", ",", "?", ":")


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    value: str | None = None
    """For a string or a parameter: what it stands for."""


class Expression:
    """`evaluate` gives the value of a string literal. Raises ValueError."""

    def __init__(
        self, text: str, params: Mapping[str, str], evaluate: Callable[[str], str]
    ) -> None:
        self._params = params
        self._evaluate = evaluate
        self._tokens: list[_Token] = []
        self.source = self._rewritten(text)
        """Each `${name}` is now a look-up, so a parameter's value is never parsed."""
        self.reads: dict[str, set[str] | None] = {}
        """The request's fields that are read, each with the keys read of it, or None for any."""
        self.literals = [token.value for token in self._tokens if token.value is not None]
        self.places: dict[str, None] = {}
        """What is read of the request and the grant, such as `request.json.tool.name`."""
        selected = []
        for index, token in enumerate(self._tokens):
            if self._text(index - 1) != ".":
                self._note_variable(index)
            elif self._text(index + 1) != "(" and self._text(index - 2) not in FIELDS:
                selected.append(token.text.strip("`"))
        self.names = list(dict.fromkeys(selected + self.literals))
        """Whatever may be meant as a key."""

    def _text(self, index: int) -> str:
        return self._tokens[index].text if 0 <= index < len(self._tokens) else ""

    def _rewritten(self, text: str) -> str:
        pieces = []
        # For each open bracket: whether this is the pattern of `matches`, or a comma before it.
        brackets = [""]
        for match in _TOKEN.finditer(text):
            piece, value = match[0], None
            if match["space"]:
                pieces.append(piece)
                continue
            variable = QUOTED if "pattern" in brackets else "params"
            if quote := match["quote"] or match["raw_quote"]:
                piece, value = self._string(piece, match["raw"] or match["plain"], quote, variable)
            elif parameter := _PARAMETER.fullmatch(piece):
                value = self._parameter(parameter[1])
                piece = f'({variable}["{parameter[1]}"])'
            elif piece == "(" and self._text(len(self._tokens) - 1) == "matches":
                brackets.append("pattern" if self._text(len(self._tokens) - 2) == "." else "comma")
            elif piece in "([{":
                brackets.append("")
            elif piece in ")]}" and len(brackets) > 1:
                brackets.pop()
            elif piece == "," and brackets[-1] == "comma":
                brackets[-1] = "pattern"
            pieces.append(piece)
            self._tokens.append(_Token(match[0], value))
        return "".join(pieces)

    def _string(self, text: str, prefix: str, quote: str, variable: str) -> tuple[str, str | None]:
        parts = _PARAMETER.split(text[len(prefix + quote) : -len(quote)])
        if "b" in prefix.lower():
            if len(parts) > 1:
                raise ValueError('a parameter cannot stand in b"...": write bytes("${name}")')
            return text, None
        terms, value = [], ""
        for index, part in enumerate(parts):
            if index % 2:
                value += self._parameter(part)
                terms.append(f'{variable}["{part}"]')
            else:
                terms.append(prefix + quote + part + quote)
                value += self._evaluate(terms[-1]) if "\\" in part else part
        return (text if len(terms) == 1 else f"({' + '.join(terms)})"), value

    def _parameter(self, name: str) -> str:
        if name not in self._params:
            raise ValueError(f"there is no parameter {name}: {_choices(name, self._params)}")
        return self._params[name]

    def _note_variable(self, index: int) -> None:
        variable = self._text(index)
        if variable == "params" and (name := self._key_after(index)) is not None:
            self.literals.append(self._parameter(name))
        if variable not in FIELDS:
            return
        fields = FIELDS[variable]
        if self._text(index + 1) != ".":
            raise ValueError(f"write {variable}.FIELD, with one of {', '.join(fields)}")
        field = self._text(index + 2)
        if field not in fields:
            raise ValueError(f"{variable} has no field {field}: {_choices(field, fields)}")
        if [self._text(index + n) for n in (-2, -1, 3)] == ["has", "(", ")"]:
            raise ValueError(f"has() tests a key, as in has(request.json.KEY), not {field} itself")
        self.places[self._place(index)] = None
        if variable == "request":
            keys = self.reads.setdefault(field, set())
            key = self._key_after(index + 2) or self._key_before(index)
            self.reads[field] = None if keys is None or key is None else keys | {key}

    def _place(self, index: int) -> str:
        steps, end = [self._text(index), self._text(index + 2)], index + 2
        while (key := self._key_after(end)) is not None:
            steps.append(key)
            end += 2 if self._text(end + 1) == "." else 3
        # In JSON, the left side of `in` may be a list's value.
        if len(steps) == 2 and steps[1] != "json" and (key := self._key_before(index)):
            steps.append(key)
        return ".".join(steps)

    def _key_after(self, index: int) -> str | None:
        """The `key` of `map.key` or `map["key"]`."""
        if self._text(index + 1) == "." and self._text(index + 3) != "(":
            return self._text(index + 2).strip("`")
        if self._text(index + 1) == "[" and self._text(index + 3) == "]":
            return self._tokens[index + 2].value
        return None

    def _key_before(self, index: int) -> str | None:
        """The `key` of `"key" in request.map`."""
        alone = self._text(index + 3) in (*_BEFORE_AN_OPERAND, ")")
        if alone and self._text(index - 1) == "in" and self._text(index - 3) in _BEFORE_AN_OPERAND:
            return self._tokens[index - 2].value
        return None


def clauses(text: str) -> list[str]:
    """The parts that `&&` joins outside any bracket, or the whole if it is no such chain."""
    found, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0 and token[0] in ("||", "?"):
            return [text]
        if depth == 0 and token[0] == "&&":
            found.append(text[start : token.start()])
            start = token.end()
    return [*found, text[start:]]


def _choices(name: str, known: Iterable[str]) -> str:
    near = get_close_matches(name.lower(), list(known), 1)
    if near:
        return f"did you mean {near[0]}?"
    return f"use one of {', '.join(known)}" if known else "declare it under params"
