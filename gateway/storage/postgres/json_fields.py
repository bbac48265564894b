"""Reads one field of an event in PostgreSQL, where parsing all of it takes several times as long.

A decision and an outcome are cut as text instead. That is exact, because:

- `,"name":` is always a key, since inside a string every quote is escaped.
- `details` comes last. The only other maps are a decision's `labels` and `params`, which hold only
  strings, and stand in this order between `policy_digest` and `client_address`.
- `query_keys` is the last field before `details`.
"""

from typing import Literal

from gateway.storage.sql import NEVER_ESCAPED, NUMBERS

_CASTS = {**dict.fromkeys(NUMBERS, "::numeric"), "enforced": "::boolean::int"}
_BEFORE_THE_MAPS = ("policy", "policy_digest")
_DETAILS = ',"details":{'


def member(event: Literal["d", "o"], name: str) -> str:
    """`name` is spliced in, so it must be one of the known fields."""
    if not name.isidentifier():
        raise ValueError(f"there is no field {name!r}.")
    body = f"{event}.body"
    parsed = f"event_json({body}) ->> '{name}'"
    # Only a parser undoes escapes. Few events have any, and fewer still in this very field.
    if name in ("labels", "params", "details"):
        text = _map(body, name)
        unescaped = f"event_json({text})::text"
    else:
        text = _value(event, name)
        unescaped = _if(_has_escape(text), parsed, text)
    if name not in NEVER_ESCAPED:
        text = _if(_has_escape(body), unescaped, text)
    if event == "d":
        text = _if("d.event = 'decision'", text, parsed)
    return text + _CASTS[name] if name in _CASTS else f'({text} COLLATE "C")'


def _map(body: str, name: str) -> str:
    if name == "details":
        start = f"nullif(strpos({body}, '{_DETAILS}'), 0) + {len(_DETAILS) - 1}"
        return f"left(substr({body}, {start}), -1)"
    maps = _part(_part(body, _DETAILS, 1), '},"client_address":', 1)
    entries = _part(_part(maps, f',"{name}":{{', 2), '},"params":{', 1)
    return f"'{{' || nullif({entries}, '') || '}}'"


def _value(event: str, name: str) -> str:
    text = f"{event}.body"
    if name not in _BEFORE_THE_MAPS:
        text = _part(text, _DETAILS, 1)
        if event == "d":
            text = _part(text, ',"client_address":', -1)
    if name != "client_address":
        text = f"""nullif({_part(text, f',"{name}":', 2)}, '')"""
    if name == "query_keys":
        return f"rtrim({text}, '}}')"
    return f"rtrim({_part(text, ',', 1)}, '}}')" if name in _CASTS else _part(text, '"', 2)


def _if(test: str, then: str, otherwise: str) -> str:
    return f"(CASE WHEN {test} THEN {then} ELSE {otherwise} END)"


def _has_escape(text: str) -> str:
    return rf"strpos({text}, E'\\') > 0"


def _part(text: str, separator: str, number: int) -> str:
    return f"split_part({text}, '{separator}', {number})"
