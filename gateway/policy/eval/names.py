"""Patterns for the names of tools, methods and fields, and lists of names for the audit record."""

from collections.abc import Iterable, Sequence

from gateway.core.formats.json_body import folded
from gateway.policy.eval.conditions import one_of
from gateway.policy.eval.globs import Glob

_MOST_RECORDED = 100
LONGEST_RECORDED = 255


class Names:
    """`*` is any text."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.listed = one_of(patterns)
        self._strict = [Glob(pattern.split("*")) for pattern in patterns]
        self._loose = [Glob(folded(pattern).split("*")) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._strict)

    def matches_all(self, name: str) -> bool:
        return any(glob.matches(name) for glob in self._strict)

    def matches_any(self, name: str) -> bool:
        loose = folded(name).strip()
        return any(glob.matches(loose) for glob in self._loose) or self.matches_all(name)


def recorded(**lists: Iterable[str]) -> dict[str, object]:
    """Those that are not empty, each name once. The sandbox wrote them, so they are bounded."""
    details: dict[str, object] = {}
    for key, names in lists.items():
        if distinct := list(dict.fromkeys(names)):
            details[key] = [name[:LONGEST_RECORDED] for name in distinct[:_MOST_RECORDED]]
        if len(distinct) > _MOST_RECORDED:
            details[f"{key}_omitted"] = len(distinct) - _MOST_RECORDED
    return details
