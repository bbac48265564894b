"""Reads a body once for a decision, however many rules ask."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from gateway.policy.eval.views import RequestViews


class Remembered[T]:
    def __init__(self, read: Callable[[RequestViews], T]) -> None:
        self._read = read
        self._values: WeakKeyDictionary[RequestViews, T] = WeakKeyDictionary()
        self._doubts: WeakKeyDictionary[RequestViews, str] = WeakKeyDictionary()

    def __call__(self, views: RequestViews) -> T:
        if views in self._doubts:
            raise ValueError(self._doubts[views])
        if views not in self._values:
            try:
                self._values[views] = self._read(views)
            except ValueError as error:
                self._doubts[views] = str(error)
                raise
        return self._values[views]

    def so_far(self, views: RequestViews) -> T | None:
        """What has been read already. A body is never held only to be recorded."""
        return self._values.get(views)
