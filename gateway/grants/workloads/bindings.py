"""The operator's file: which subjects get a grant, and on what terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gateway.grants.workloads.subjects import Subject
from gateway.policy.load.substitution import BLANK


@dataclass(frozen=True, slots=True)
class PlatformKind:
    matched: tuple[str, ...]
    """The attributes that an entry must give patterns for."""
    attributes: tuple[str, ...]
    pattern: re.Pattern[str]
    spelling: str
    exact: tuple[str, ...] = ()
    """The attributes in whose patterns no `*` may stand."""
    lends: bool = False
    """Whether an entry may give `tenants` in place of terms."""


KINDS = {
    "kubernetes": PlatformKind(
        ("namespace", "service_account"),
        ("namespace", "service_account", "pod"),
        re.compile(r"[a-z0-9.*-]{1,253}"),
        "lower-case letters, digits, - and ., with * for any characters",
    ),
    "vercel": PlatformKind(
        ("team", "project"),
        ("team", "project", "sandbox", "sandbox_name"),
        re.compile(r"(?:team_|prj_|\*)[A-Za-z0-9_*-]{0,123}"),
        "the form of Vercel's ids, which start with team_ or prj_",
        exact=("team",),  # Every customer of Vercel has validly signed tokens.
        lends=True,
    ),
}


@dataclass(frozen=True, slots=True)
class GrantSpec:
    policy: str
    tenant: str
    params: Mapping[str, str]
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class WorkloadBinding:
    kind: str
    patterns: Mapping[str, tuple[str, ...]]
    terms: GrantSpec | None
    """With `${attribute}` still in them."""
    place: str = ""
    """Of its policy's name in the file."""
    tenants: tuple[str, ...] = ()
    """In place of terms: patterns for the tenants whose grants, made by a harness, it may use."""

    def lends(self, tenant: str | None) -> bool:
        return tenant is not None and any(fnmatchcase(tenant, each) for each in self.tenants)

    def matches(self, subject: Subject) -> bool:
        return subject.kind == self.kind and all(
            any(fnmatchcase(subject.attributes[name], each) for each in patterns)
            for name, patterns in self.patterns.items()
        )


@dataclass(frozen=True, slots=True, eq=False)
class WorkloadBindings:
    name: str = ""
    digest: str = ""
    entries: tuple[WorkloadBinding, ...] = ()

    def lender_to(self, subject: Subject) -> WorkloadBinding | None:
        return next((each for each in self.entries if each.tenants and each.matches(subject)), None)

    def terms_for(self, subject: Subject) -> GrantSpec | None:
        terms = next((e.terms for e in self.entries if e.terms and e.matches(subject)), None)
        if terms is None:
            return None
        values = subject.attributes
        params = {name: _filled(text, values) for name, text in terms.params.items()}
        labels = {name: _filled(text, values) for name, text in terms.labels.items()}
        return GrantSpec(terms.policy, _filled(terms.tenant, values), params, {**labels, **values})


def _filled(text: str, values: Mapping[str, str]) -> str:
    return BLANK.sub(lambda blank: values[blank[1]] if blank[1] else "${", text)
