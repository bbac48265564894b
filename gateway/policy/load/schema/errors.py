"""A user's words for what validation found."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError

from gateway.policy.load.document import Document, Location
from gateway.policy.load.errors import MOST_PROBLEMS, Problem, quoted, suggestion
from gateway.policy.load.schema.policy import PolicySpec
from gateway.policy.load.schema.rules import AllowSpec, ApprovalSpec, DenySpec
from gateway.policy.load.schema.validation import EMPTY, Section

_RULES: dict[type[Section], str] = {
    AllowSpec: "an allow",
    DenySpec: "a deny",
    ApprovalSpec: "a require_approval",
}


def problems_of(
    error: ValidationError, document: Document, within: Location = ()
) -> Iterator[Problem]:
    """`within` is the place in the document of the value that was validated."""
    details = error.errors(include_url=False, include_input=False)[: 2 * MOST_PROBLEMS]
    for detail in details:
        location = (*within, *detail["loc"])
        at_key = detail["type"] == "extra_forbidden" or location[-1:] == ("[key]",)
        yield document.problem(location, _message(detail, location), at_key=at_key)


def _message(detail: Any, location: Location) -> str:
    match detail["type"]:
        case "value_error":
            return str(detail["ctx"]["error"])
        case "too_short":
            return EMPTY
        case "missing" if location == ("version",):
            return "'version' is missing: start the file with `version: 1`"
        case "missing":
            return f"{quoted(location[-1])} is missing: add it"
        case "extra_forbidden":
            return _unknown_key(str(location[-1]), _section_at(location[:-1]))
        case "model_type":
            keys = ", ".join(_keys(_section_at(location)))
            return f"expected `key: value` pairs here, with keys among {keys}"
        case "dict_type":
            return "expected `name: value` pairs here"
    return str(detail["msg"])


def _unknown_key(key: str, section: type[Section]) -> str:
    takers = " or ".join(name for spec, name in _RULES.items() if key in _keys(spec))
    if section in _RULES and takers:
        return f"unknown key {quoted(key)} in {_RULES[section]} rule: only {takers} rule takes it"
    if section is AllowSpec and key == "require_approval":
        return "`require_approval` is a list of rules of its own: write it at the top level"
    return f"unknown key {quoted(key)}: {suggestion(key, _keys(section))}"


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _section_at(location: Location) -> type[Section]:
    section: type[Section] = PolicySpec
    if location and location[0] in ("credentials", "params"):
        location = (location[0], *location[2:])  # The step between is a name.
    for step in location:
        if field := section.model_fields.get(str(step)):
            section = _section_in(field.annotation) or section
            section.model_rebuild()  # Sources name each other before they are defined.
    return section


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
