"""One bound for all the bodies that are held at one time, of requests and of responses."""

from dataclasses import dataclass


@dataclass(slots=True)
class MemoryBudget:
    left: int

    def take(self, size: int) -> bool:
        if size > self.left:
            return False
        self.left -= size
        return True
