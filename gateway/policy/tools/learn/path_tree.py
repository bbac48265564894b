"""Many paths as a few patterns, in memory that does not grow with the number of requests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from gateway.policy.eval.globs import PathPattern, path_views

_LONGEST = 2048
_DEEPEST = 32
_PER_SEGMENT = 16
# A pattern takes the escape of any of these for the character itself.
_TO_ESCAPE = re.compile(r'[^\x21-\x7e]|["<>^`{|}]')


@dataclass(frozen=True, slots=True)
class Bounds:
    siblings: int
    """More names than this in one place become `*`."""
    patterns: int
    """With more patterns than this, the deepest branches become `**`."""
    joins_stars: bool
    """Whether `*/*/*` becomes `**`."""


READS = Bounds(siblings=5, patterns=24, joins_stars=True)
WRITES = Bounds(siblings=12, patterns=100, joins_stars=False)


@dataclass(frozen=True, slots=True)
class Learnt:
    pattern: str
    count: int
    example: str
    """One of the paths, spelled as in a pattern."""


@lru_cache(maxsize=256)
def literal(path: str) -> str | None:
    """The pattern for this path and no other, if the language has one.

    It has none for a path with a `*`: in a pattern that is a wildcard, and `%2A` is another path.
    """
    if "*" in path:
        return None
    text = _TO_ESCAPE.sub(lambda found: f"%{ord(found[0]):02X}", path)
    try:
        fits = len(text) <= _LONGEST and PathPattern(text).matches_all(path_views(path))
    except ValueError:
        return None
    return text if fits else None


@dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    count: int = 0
    """Of the paths that end here, or if `deep`, here or below."""
    example: str = ""
    deep: bool = False


class PathTree:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._root = _Node()
        self.size = 0
        """Roughly the characters that it holds."""

    def add(self, path: str) -> None:
        """`path` is as `literal` gave it."""
        segments = path.split("/")[1:]
        node = _Node(count=1, example=path, deep=len(segments) > _DEEPEST)
        for segment in reversed(segments[:_DEEPEST]):
            node = _Node({segment: node})
        if self._merge(self._root, node):
            # The slack lets siblings that are still to come fold branches together first.
            found = self._cut_to(2 * self._bounds.patterns)
            self.size = sum(
                len(each.pattern) + 2 * len(each.example) + _PER_SEGMENT * each.pattern.count("/")
                for each in found
            )

    def patterns(self) -> list[Learnt]:
        """Call it once the last path is in."""
        if self._bounds.joins_stars:
            _join_stars(self._root)
        return self._cut_to(self._bounds.patterns)

    def _merge(self, into: _Node, other: _Node) -> bool:
        """Returns whether the tree's shape has changed."""
        changed = (other.deep and not into.deep) or (other.count > 0 and into.count == 0)
        if into.deep or other.deep:
            _flatten(into)
            _flatten(other)
        _absorb(into, other)
        for name, child in other.children.items():
            key = "*" if "*" in into.children and _star_fits(name) else name
            if key in into.children:
                changed |= self._merge(into.children[key], child)
            else:
                into.children[key] = child
                changed = True
        names = sorted(filter(_star_fits, into.children))
        if len(names) > (1 if "*" in names else self._bounds.siblings):
            star = _Node()
            for name in names:
                self._merge(star, into.children.pop(name))
            into.children["*"] = star
        return changed

    def _cut_to(self, most: int) -> list[Learnt]:
        while len(found := list(_walk(self._root, ""))) > most:
            _flatten(max(_forks(self._root, 0), key=lambda fork: fork[0])[1])
        return found


def _star_fits(segment: str) -> bool:
    """`*` is never an empty segment, nor one that is empty without its `;` parameters."""
    return segment[:1] not in ("", ";")


def _absorb(into: _Node, other: _Node) -> None:
    into.count += other.count
    into.example = min(filter(None, (into.example, other.example)), default="")


def _flatten(node: _Node) -> None:
    for child in node.children.values():
        _flatten(child)
        _absorb(node, child)
    node.children, node.deep = {}, True


def _join_stars(node: _Node) -> None:
    below: _Node | None = node
    for _ in range(3):
        below = below.children.get("*") if below else None
    if below:
        _flatten(node)
    for child in node.children.values():
        _join_stars(child)


def _forks(node: _Node, depth: int) -> Iterator[tuple[tuple[int, int], _Node]]:
    """Each node at which patterns part, ranked by its depth and then its branches."""
    if (branches := len(node.children) + bool(node.count)) > 1:
        yield (depth, branches), node
    for name in sorted(node.children):
        yield from _forks(node.children[name], depth + 1)


def _walk(node: _Node, prefix: str) -> Iterator[Learnt]:
    if node.count:
        yield Learnt(f"{prefix}/**" if node.deep else prefix, node.count, node.example)
    for name in sorted(node.children):
        yield from _walk(node.children[name], f"{prefix}/{name}")
