"""A rule's `record`: the fields of a request that are copied into its audit record."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from gateway.policy.field_names import EACH, FieldName, FormKey, json_key
from gateway.policy.readings import Readings, header_key
from gateway.protocols import forms, json_body

LONGEST = 1024
_DEEPEST = 8


class Recording:
    def __init__(self, fields: Iterable[str]) -> None:
        """Raises ValueError."""
        self._fields = [FieldName.parse(text) for text in dict.fromkeys(fields)]
        for field in self._fields:
            if field.place == "headers" and header_key(field.name) == "proxy-authorization":
                raise ValueError(f"{field.text} carries an identity, so it is never recorded")

    def of(self, readings: Readings) -> dict[str, object]:
        """May raise NeedsBody, or a Denial for a body that is too large."""
        recorded, unreadable = {}, []
        for field in self._fields:
            try:
                values = _values(field, readings)
            except ValueError:
                unreadable.append(field.text)
                continue
            if values:
                several = len(values) > 1 or EACH in field.steps
                recorded[field.text] = _capped(values if several else values[0])
        details = {"recorded": recorded, "unreadable": unreadable}
        return {key: value for key, value in details.items() if value}


def _values(field: FieldName, readings: Readings) -> list[Any]:
    """Under every spelling, so that none hides a value from the record."""
    if field.place == "headers":
        found = readings.headers.get(header_key(field.name), ())
        return [value.encode("latin-1").decode(errors="replace") for _, value in found]
    if field.place == "json":
        if not readings.body.data:
            return []
        values = [readings.body.json_if_labelled]
        for step in field.steps:
            values = [member for value in values for member in _members(value, step)]
        return values
    text = readings.body.form_text if field.place == "form" else readings.request.query or ""
    key = FormKey(field.name)
    pairs = [pair for pair in forms.pairs(text) if key.may_be(pair[0])]
    after_semicolon = (piece for whole in text.split("&") for piece in whole.split(";")[1:])
    pairs += [pair for pair in forms.pairs("&".join(after_semicolon)) if key.may_be(pair[0])]
    return [unquote(value.replace("+", " ").encode("latin-1")) for _, value in pairs]


def _members(value: Any, step: str) -> list[Any]:
    if step == EACH:
        return value if isinstance(value, list) else []
    wanted = json_key(step)
    members = value.items() if isinstance(value, dict) else ()
    return [member for key, member in members if json_key(key) == wanted]


def _capped(value: Any) -> object:
    """The value itself if it is small, and any JSON reader can take it. Otherwise text."""
    if isinstance(value, str):
        text = value
    else:
        text = ""
        for piece in json_body.pieces(value):
            text += piece[: LONGEST + 1]
            if len(text) > LONGEST:
                break
        if len(text) <= LONGEST and _is_plain(value):
            return json.loads(text)
    # PostgreSQL stores no NUL.
    text = json_body.well_formed(text[: LONGEST + 1]).replace("\x00", "\ufffd")
    return text if len(text) <= LONGEST else text[:LONGEST] + "…"


def _is_plain(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return depth < _DEEPEST and all(_is_plain(member, depth + 1) for member in value)
    if isinstance(value, str):
        return "\x00" not in value and json_body.well_formed(value) == value
    return value is None or abs(value) <= 2**53
