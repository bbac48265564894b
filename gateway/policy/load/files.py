"""One file of a policy, checked by itself."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from gateway.core.values import Limits
from gateway.policy.load.document import Document, Value, decode
from gateway.policy.load.errors import MOST_PROBLEMS, PolicyError, Problem
from gateway.policy.load.params import TENANT, Param
from gateway.policy.load.schema.credentials import CredentialSpec, PermitSpec
from gateway.policy.load.schema.errors import problems_of
from gateway.policy.load.schema.policy import IncludeSpec, ParamSpec, PolicySpec
from gateway.policy.load.schema.rules import AllowSpec, ApprovalSpec, DenySpec
from gateway.policy.load.schema.validation import Context, Section, as_list
from gateway.policy.load.substitution import SUBSTITUTION, read_by

type Slot = tuple[str, str | int]
"""A top-level key, and a name or index under it."""

_ENTRIES: dict[str, type[Section]] = {
    "params": ParamSpec,
    "include": IncludeSpec,
    "credentials": CredentialSpec,
    "allow": AllowSpec,
    "deny": DenySpec,
    "require_approval": ApprovalSpec,
    "sources": PermitSpec,
}
BOUND = ("credentials", "allow", "deny", "require_approval", "sources")
"""The keys whose entries a grant's parameters can change."""
_MOST_PARAMS = 256
_NAMED = ("params", "credentials")
_PROSE = ("message", "description")


class PolicyFile:
    """Raises PolicyError if the text cannot be read. Other errors are left in `problems`.

    A file with errors keeps what is valid in it, so that the checks between files still report.
    Where a parameter stands, the specs hold a stand-in.
    """

    def __init__(self, data: bytes, path: Path, limits: Limits, preset: str | None = None) -> None:
        self.path = path
        self.directory = path.absolute().parent
        self.preset = preset
        shown = f"preset:{preset}" if preset else str(path)
        text = decode(data, shown)
        self.digest = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
        self.document = document = Document(text, shown, limits.policy_size)
        self.size = max(len(text), document.size)
        self.problems = list(document.problems)
        if document.root is None:
            message = "the file is empty: a policy starts with `version: 1`"
            raise PolicyError([*self.problems, document.problem((), message)])
        self._root = document.root if isinstance(document.root, dict) else {}
        self.written = {(key, at): each for key in _ENTRIES for at, each in self._under(key)}
        self.names = [TENANT.name, *(str(name) for name, _ in self._under("params"))]
        if len(self.names) > 1 + _MOST_PARAMS:
            message = f"a file has at most {_MOST_PARAMS} parameters: declare fewer"
            raise PolicyError([*self.problems, self.at_key(("params",), message)])
        self.entries: dict[Slot, Section | None] = {}
        """None for one that is too broken to check further."""
        self.spec = self._validated()
        self.name = self.spec.name or path.stem
        self.params = {
            name: Param(name, spec.pattern, spec.default, spec.description, spec.wildcard)
            for (_, name), spec in self.entries.items()
            if isinstance(spec, ParamSpec) and isinstance(name, str)
        }
        self.uses: dict[Slot, set[str]] = {}
        """The parameters named by each entry that names any."""
        if document.substitutions or len(self.names) > 1 or "params" in text:
            self.uses = {
                slot: names
                for slot, each in self.written.items()
                if (names := self.named(_bound(slot, each)))
            }

    def has(self, key: str) -> bool:
        return key in self._root

    def named(self, value: Value) -> set[str]:
        """The declared parameters that a value names, at any depth."""
        if isinstance(value, str):
            found = SUBSTITUTION.findall(value) if "${" in value else ()
            return {name for name in found if name in self.names}
        if isinstance(value, list):
            return set().union(*map(self.named, value))
        names: set[str] = set()
        for key, each in (value or {}).items():
            if key == "when" and isinstance(each, str):
                names |= read_by(each, self.names)
            if key not in _PROSE or "hosts" not in (value or {}):
                names |= self.named(each)
        return names

    def at_key(self, location: tuple[str | int, ...], message: str) -> Problem:
        return self.document.problem(location, message, at_key=True)

    def _under(self, key: str) -> Iterator[tuple[str | int, Value]]:
        value = self._root.get(key)
        if key in _NAMED:
            yield from value.items() if isinstance(value, dict) else ()
        elif value is not None:
            yield from enumerate(as_list(value))

    def _validated(self) -> PolicySpec:
        scope = dict.fromkeys(self.names)
        try:
            spec = PolicySpec.model_validate(self.document.root, context=Context(scope))
        except ValidationError as error:
            self.problems += problems_of(error, self.document)
        else:
            self.entries = {(key, at): getattr(spec, key)[at] for key, at in self.written}
            return spec
        if len(self.problems) < MOST_PROBLEMS:
            for slot, value in self.written.items():
                self.entries[slot] = _valid_subset(_ENTRIES[slot[0]], value, scope)
        rest = {key: value for key, value in self._root.items() if key not in _ENTRIES}
        valid = _valid_subset(PolicySpec, rest | {"version": "1"}, scope)
        return valid or PolicySpec.model_construct(version=1)


def _bound(slot: Slot, entry: Value) -> Value:
    """What a grant's parameters can change in an entry. An include's `with` only passes them on."""
    if slot[0] == "include" and isinstance(entry, dict):
        return entry.get("narrow")
    return entry if slot[0] in BOUND else None


def _valid_subset[S: Section](section: type[S], value: object, scope: dict[str, None]) -> S | None:
    """The section without its invalid keys, if it can do without them."""
    try:
        return section.model_validate(value, context=Context(scope))
    except ValidationError as error:
        invalid = {step for each in error.errors() for step in each["loc"][:1]}
    # Without them, these would mean something else, and give problems that are not there.
    if not isinstance(value, dict) or invalid & {"with", "pattern", "default"}:
        return None
    rest = {key: each for key, each in value.items() if key not in invalid}
    return _valid_subset(section, rest, scope) if len(rest) < len(value) else None
