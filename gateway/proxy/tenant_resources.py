"""What one tenant's open requests have of the things that all tenants share."""

import asyncio

from gateway.core.memory_budget import MemoryBudget


class TenantResources:
    def __init__(self, name: str, budget: MemoryBudget, share: int) -> None:
        self.name = name
        self.requests = 0
        self.body_thread = asyncio.Lock()
        """For the thread that reads large bodies, which tenants so take in turn."""
        self.head_thread = asyncio.Lock()
        """Likewise for the thread that authorizes heavy heads."""
        self._budget = budget
        self._share = MemoryBudget(share)

    def hold(self, size: int) -> bool:
        if size > self._share.left or not self._budget.take(size):
            return False
        return self._share.take(size)

    def release(self, size: int) -> None:
        self._share.left += size
        self._budget.left += size
