"""The `graphql` condition."""

import re
from collections.abc import Mapping, Sequence

from gateway.core.formats.graphql import Operation, read_operations
from gateway.policy.eval.conditions import Names, first_of, one_of, recorded
from gateway.policy.eval.views import Memoized, RequestViews

_KINDS = ("query", "mutation", "subscription")
_FIELD = re.compile(r"[A-Za-z_*][A-Za-z0-9_*]*")


@Memoized
def _operations(views: RequestViews) -> tuple[Operation, ...]:
    return read_operations(views.request, views.body)


def _named(fields: Sequence[str], views: RequestViews) -> str:
    """A document in the URL is a query value, which no denial quotes."""
    if views.request.query:
        return "a root field that the rule restricts"
    return f"the root field {first_of(fields)}"


class GraphQL:
    """Raises ValueError with the cause and the fix."""

    def __init__(self, operations: Sequence[str] | None, fields: Sequence[str] | None) -> None:
        for key, given in (("operations", operations), ("fields", fields)):
            if given is not None and not given:
                raise ValueError(f"`{key}` is empty: list some, or leave the key out for all")
        self._kinds = [kind.lower() for kind in operations or _KINDS]
        if not set(self._kinds) <= set(_KINDS):
            raise ValueError("`operations` are query, mutation and subscription, not their names")
        if not all(map(_FIELD.fullmatch, fields or ())):
            raise ValueError("`fields` are root fields, each a bare name such as viewer or get*")
        self._fields = Names(fields or ["*"])
        self.wants = f"a GraphQL {one_of(self._kinds)}"
        if fields:
            self.wants += f" with no root field but {self._fields.listed}"

    def matches_all(self, views: RequestViews) -> bool:
        operations = _operations(views)
        # Anything else is some other call of the API, with a query beside it for show.
        if not operations or not views.methods <= {"GET", "HEAD", "POST"}:
            return False
        return all(
            operation.kind in self._kinds
            and (name == "__typename" or self._fields.matches_all(name))
            for operation in operations
            for name in operation.fields
        )

    def matches_any(self, views: RequestViews) -> bool:
        return any(
            operation.kind in self._kinds and any(map(self._fields.matches_any, operation.fields))
            for operation in _operations(views)
        )

    def cause(self, views: RequestViews) -> str | None:
        operations = _operations(views)
        if not operations:
            return "it has no GraphQL operation"
        if others := [each.kind for each in operations if each.kind not in self._kinds]:
            return f"it is a {others[0]}"
        names = (name for each in operations for name in each.fields if name != "__typename")
        refused = [name for name in names if not self._fields.matches_all(name)]
        return f"it has {_named(refused, views)}" if refused else "it is no GET or POST"

    def match(self, views: RequestViews) -> str:
        kind, name = next(
            (operation.kind, name)
            for operation in _operations(views)
            for name in operation.fields
            if operation.kind in self._kinds and self._fields.matches_any(name)
        )
        return f"a GraphQL {kind} with {_named([name], views)}"

    def details(self, views: RequestViews) -> Mapping[str, object]:
        operations = _operations.so_far(views) or ()
        return recorded(
            operations=(operation.kind for operation in operations),
            fields=(name for operation in operations for name in operation.fields),
        )
