"""A file as one policy uses it: with the values that its includer passes on."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gateway.policy.load.document import Location
from gateway.policy.load.errors import Problem
from gateway.policy.load.files import PolicyFile
from gateway.policy.load.params import TENANT
from gateway.policy.load.presets import name_of
from gateway.policy.load.schema import IncludeSpec
from gateway.policy.load.source import Selection
from gateway.policy.load.substitution import BLANK, Scope, Text, fill


class IncludedFile:
    """`given` holds the parameters that the includer supplies, as text in the includer's terms."""

    def __init__(
        self,
        file: PolicyFile,
        name: str,
        includer: "IncludedFile | None" = None,
        place: Location = (),
        given: Mapping[str, str] | None = None,
    ) -> None:
        self.file = file
        self.name = name
        self.is_repeat = False
        """Whether an earlier part is the same file with other values."""
        self.includer = includer
        self.included_by: list[Origin[IncludeSpec]] = []
        """Each include that names this file with these values, the includer's first."""
        self._place = place
        self._given = given or {}
        self.chain: tuple[PolicyFile, ...] = (*includer.chain, file) if includer else (file,)
        self.formulas = {TENANT.name: "\0tenant\0"}
        """For each parameter, a text that is the same wherever its value is bound to be."""
        self._roots = {TENANT.name: {TENANT.name}}
        for key, param in file.params.items():
            owner = includer if includer and key in self._given else self
            text = self._given.get(key, param.default or "")
            self._roots[key] = owner.roots(BLANK.findall(text)) | (set() if includer else {key})
            self.formulas[key] = owner._formula(text) if includer else f"\0{key}\0"

    @cached_property
    def includes(self) -> "list[Origin[IncludeSpec]]":
        """Those with `narrow` or `limits` that lead here by any way, the nearest first."""
        found, seen = list(self.included_by), {self}
        for include in found:  # It grows on the way.
            if include.part not in seen:
                seen.add(include.part)
                found += include.part.included_by
        return [each for each in found if each.spec.narrow or each.spec.limits]

    def roots(self, names: Iterable[str]) -> set[str]:
        """The policy's own parameters, and `tenant`, on which these of this part's depend."""
        return set().union(*(self._roots.get(name, ()) for name in names))

    def is_in(self, selection: Selection) -> bool:
        """False for a preset that is left out, and for all that it includes."""
        return all(selection.get(name_of(file.path) or "", True) for file in self.chain)

    def problem(self, location: Location, message: str, *, at_key: bool = False) -> Problem:
        return self.traced(self.file.document.problem(location, message, at_key=at_key))

    def traced(self, problem: Problem) -> Problem:
        """With the way to this part, which tells two uses of one file apart."""
        if self.includer is None:
            return problem
        return replace(problem, message=f"{problem.message} ({self.trail})")

    @property
    def trail(self) -> str:
        steps, part = [], self
        while part.includer is not None:
            at = part.includer.file.document.problem(part._place, "")
            steps.append(f"included from {at.file}:{at.line}")
            part = part.includer
        return ", ".join(steps)

    def scope(self, outer: Scope, problems: list[Problem]) -> Scope:
        """This part's values, from its includer's or, for the policy's own file, the grant's."""
        scope = dict.fromkeys(self.file.names, None) | {TENANT.name: outer.get(TENANT.name)}
        for name, param in self.file.params.items():
            is_given = name in (self._given if self.includer else outer)
            if not is_given:
                value = None if param.default is None else fill(param.default, scope)
            else:
                value = fill(self._given[name], outer) if self.includer else outer[name]
            try:
                scope[name] = value and param.accept(value)
            except ValueError as error:
                if is_given and self.includer:
                    problems.append(self.includer.problem((*self._place, "with", name), str(error)))
                else:
                    location = ("params", name) if is_given else ("params", name, "default")
                    problems.append(self.problem(location, str(error)))
        return scope

    def _formula(self, text: str) -> str:
        filled = fill(text, {name: Text(each) for name, each in self.formulas.items()})
        formula = text if filled is None else filled.text
        # Each include could double its length.
        return formula if len(formula) < 128 else hashlib.sha256(formula.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Origin[S]:
    """Where a rule or credential is written, and what it says with its parameters filled in."""

    part: IncludedFile
    location: Location
    spec: S
    name: str = ""
    """A rule's full name, or a credential's."""

    @property
    def file(self) -> str:
        return self.part.file.document.file

    @property
    def preset(self) -> str | None:
        return self.part.file.preset

    def problem(self, message: str, *steps: str | int, at_key: bool = False) -> Problem:
        return self.part.problem((*self.location, *steps), message, at_key=at_key)

    def __str__(self) -> str:
        at = self.part.file.document.problem(self.location, "")
        return f"{at.file}:{at.line}" + (f", {self.part.trail}" if self.part.includer else "")
