"""An AWS session policy. It is parsed before it is filled in, so a value stays in its string."""

import json
import re
from typing import Any

from pydantic import ValidationInfo

from gateway.policy.load.schema.validation import NO_VALUE, filled_in
from gateway.policy.load.substitution import SUBSTITUTION, Text, names_in

_LONGEST = 2048  # AssumeRole's limit on `Policy`.
_DEEPEST = 8
_SHAPE = "write an IAM policy, as a mapping or as JSON text, with a `Statement`"
# ${aws:username}, and ${*}, ${?} and ${$}, which are IAM's escapes.
_IAM_VARIABLE = re.compile(r"(?<!\$)\$\{(?=[\w./-]+:|[*?$]\})")


def session_policy(value: object, info: ValidationInfo) -> str:
    """As compact JSON text."""
    policy = _parsed(value) if isinstance(value, str) else value
    if not isinstance(policy, dict) or not policy.get("Statement"):
        raise ValueError(_SHAPE)
    text = json.dumps(_filled(policy, info, 0), separators=(",", ":"))
    if len(text) > _LONGEST:
        raise ValueError(f"AWS takes {_LONGEST} characters, and this has {len(text)}: shorten it")
    return text


def _parsed(text: str) -> object:
    try:
        policy = json.loads(
            text, object_pairs_hook=_unique, parse_int=str, parse_float=str, parse_constant=str
        )
        decoded = json.dumps(policy)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not JSON at its line {error.lineno}, column {error.colno}: check the "
            "commas and quotes, and keep each parameter inside a JSON string"
        ) from None
    except RecursionError:
        raise ValueError(_SHAPE) from None
    # Which parameters an entry uses is read from the text as written.
    if set(SUBSTITUTION.findall(decoded)) - {""} != set(SUBSTITUTION.findall(text)) - {""}:
        raise ValueError("write each parameter as ${name}, with no JSON escapes in it")
    return policy


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated in this JSON: make the two one")
    return found


def _filled(value: object, info: ValidationInfo, depth: int) -> object:
    """Numbers become text, which IAM takes for them: an account's id keeps its digits."""
    if value is None:
        raise ValueError(NO_VALUE)
    if depth > _DEEPEST:
        raise ValueError(f"this is nested too deep: {_SHAPE}")
    if isinstance(value, list):
        return [_filled(each, info, depth + 1) for each in value]
    if isinstance(value, dict):
        if any(names_in(_escaped(key)) for key in value):
            raise ValueError("a parameter cannot stand in a key of the policy: write the key out")
        return {key: _filled(each, info, depth + 1) for key, each in value.items()}
    if isinstance(value, str):
        return filled_in(_escaped(value), info, str, _check_literal)
    return value


def _escaped(text: str) -> str:
    return _IAM_VARIABLE.sub("$${", text)


def _check_literal(filled: Text) -> None:
    text = filled.text
    for name, start, end, _ in filled.spans:
        if set(text[start:end]) & set("*?${}"):
            raise ValueError(
                f"the value of ${{{name}}} is a literal, so it may not hold * ? $ {{ or }}, "
                "which IAM reads as wildcards and variables"
            )
        if text.rfind("${", 0, start) > text.rfind("}", 0, start):
            raise ValueError(f"${{{name}}} cannot stand inside an IAM variable: write that out")
