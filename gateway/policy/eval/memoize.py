"""Reads a body once for a decision, however many rules ask."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from gateway.policy.eval.views import Readings


class Remembered[T]:
    def __init__(self, read: Callable[[Readings], T]) -> None:
        self._read = read
        self._values: WeakKeyDictionary[Readings, T] = WeakKeyDictionary()
        self._doubts: WeakKeyDictionary[Readings, str] = WeakKeyDictionary()

    def __call__(self, readings: Readings) -> T:
        if readings in self._doubts:
            raise ValueError(self._doubts[readings])
        if readings not in self._values:
            try:
                self._values[readings] = self._read(readings)
            except ValueError as error:
                self._doubts[readings] = str(error)
                raise
        return self._values[readings]

    def so_far(self, readings: Readings) -> T | None:
        """What has been read already. A body is never held only to be recorded."""
        return self._values.get(readings)
