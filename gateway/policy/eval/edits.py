"""One change to one field of a request, made under every spelling that a server may read."""

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Literal
from urllib.parse import quote

from gateway.core.formats import forms, json_body
from gateway.core.values import Headers
from gateway.policy.eval.field_names import EACH, FieldName, FormKey, json_key
from gateway.policy.eval.views import header_key

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,100})?")
ABSENT: Any = object()


@dataclass(frozen=True, slots=True)
class Change:
    verb: Literal["set", "max", "remove"]
    field: FieldName
    value: Any = None
    is_inherited: bool = False
    """Whether it comes from an include, and not from the rule itself."""

    def implies(self, other: "Change") -> bool:
        """Whether a request that this has changed is as the other wants it."""
        if self.field != other.field:
            return False
        if other.verb == "max":
            return self.number is not None and self.number <= other.value
        return (self.verb, self.text) == (other.verb, other.text)

    @property
    def number(self) -> float | None:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return self.value if is_number else None

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else json_body.write(self.value).decode()


def in_json(value: Any, change: Change, depth: int = 0) -> Any:
    """The very same object if nothing changes. Otherwise a copy: other rules share the original."""
    steps = change.field.steps
    if depth == len(steps):
        return _new_json_value(value, change)
    step = steps[depth]
    if value is ABSENT or (value is None and depth):
        if change.verb == "remove" or EACH in steps[depth:]:
            return value
        value = {}
    kind: type = list if step == EACH else dict
    if not isinstance(value, kind):
        if change.verb == "remove" and depth and not isinstance(value, list | dict):
            return value
        where = ".".join(("json", *steps[:depth]))
        raise ValueError(f"{where} is not {'an array' if step == EACH else 'an object'}")
    return (_in_array if step == EACH else _in_object)(value, change, depth)


def _in_array(value: Any, change: Change, depth: int) -> Any:
    members = [in_json(member, change, depth + 1) for member in value]
    return value if all(a is b for a, b in zip(members, value, strict=True)) else members


def _in_object(value: Any, change: Change, depth: int) -> Any:
    step = change.field.steps[depth]
    wanted = json_key(step)
    spellings = [key for key in value if key == step or json_key(key) == wanted]
    # What came under another spelling is kept under the rule's, unless that one came too.
    old = value[step if step in value else spellings[0]] if spellings else ABSENT
    new = in_json(old, change, depth + 1)
    if new is old and spellings in ([], [step]):
        return value
    others = set(spellings) - {step}
    copy = {key: member for key, member in value.items() if key not in others}
    copy[step] = new
    if new is ABSENT:
        del copy[step]
    return copy


def _new_json_value(old: Any, change: Change) -> Any:
    if change.verb == "remove":
        return ABSENT
    if old is ABSENT:
        return change.value
    if change.verb == "set":
        # As written, since Python takes 1 for true.
        same = old == change.value and json_body.write(old) == json_body.write(change.value)
        return old if same else change.value
    if isinstance(old, bool) or not isinstance(old, int | float):
        raise ValueError("its value is not a number")
    return change.value if _exceeds(json_body.write(old).decode(), change) else old


def _exceeds(number: str, change: Change) -> bool:
    try:
        return Decimal(number) > Decimal(change.text)
    except InvalidOperation:
        raise ValueError("its value's exponent is too large") from None


def _new_text(old: list[str], change: Change) -> str:
    if change.verb == "max" and old:
        if not all(map(NUMBER.fullmatch, old)):
            raise ValueError("its value is not a plain decimal number")
        if not any(_exceeds(number, change) for number in old):
            return old[0]
    return change.text


def in_form(text: str, change: Change) -> str:
    key = FormKey(change.field.name)
    rest = without(text, [key])
    if change.verb == "remove":
        return rest
    found = [pair for pair in forms.pairs(text.replace(";", "&")) if key.may_be(pair[0])]
    value = _new_text([forms.decoded(v) for _, v in found] if change.verb == "max" else [], change)
    as_it_should_be = len(found) == 1 and found[0] in forms.pairs(text)
    pair = (change.field.name, value)
    # PHP reads only the first 1,000 fields, as does Node, so ours must be among those.
    if as_it_should_be and text.count("&") + text.count(";") < 999:
        try:
            if tuple(map(forms.decoded, found[0])) == pair:
                return text
        except ValueError:
            pass  # It is replaced.
    ours = "=".join([quote(part, safe="") for part in pair])
    many = rest.count("&") + rest.count(";") >= 900
    return "&".join(filter(None, (ours, rest) if many else (rest, ours)))


def without(text: str, keys: list[FormKey]) -> str:
    """The very same object if nothing is taken out."""
    kept = []
    for field in text.split("&"):
        pieces = field.split(";")  # Some servers also split there.
        unwanted = [any(key.may_be(p.partition("=")[0]) for key in keys) for p in pieces]
        if not unwanted[0]:
            kept.append(";".join([p for p, out in zip(pieces, unwanted, strict=True) if not out]))
    rest = "&".join(kept)
    return text if rest == text else rest


def in_headers(headers: Headers, change: Change) -> Headers:
    name = change.field.name
    key = header_key(name)
    found = [field for field in headers if header_key(field[0].decode("latin-1")) == key]
    rest = tuple([field for field in headers if header_key(field[0].decode("latin-1")) != key])
    if change.verb == "remove":
        return rest
    value = _new_text([v.decode("latin-1").strip(" \t") for _, v in found], change).encode()
    if [(n.lower(), v) for n, v in found] == [(name.lower().encode(), value)]:
        return headers
    return (*rest, (name.encode(), value))
