"""The credentials of every grant that a process holds, taken together."""

from gateway.core.memory_budget import MemoryBudget
from gateway.credentials.cache import SecretCache
from gateway.credentials.credentials import Credentials
from gateway.credentials.disabled import Disabled
from gateway.credentials.health import WORST_FIRST, Health


class Keyring:
    def __init__(self, cache: SecretCache, budget: MemoryBudget) -> None:
        self.fetches = cache.fetches
        self._cache = cache
        self._budget = budget
        self._views: set[Credentials] = set()
        self._disabled: Disabled | None = None

    def for_a_grant(self) -> Credentials:
        view = Credentials(self._cache, self._budget, on_close=self._views.discard)
        view.disable(self._disabled)
        self._views.add(view)
        return view

    def disable(self, which: Disabled) -> None:
        """These, and no others."""
        self._disabled = which
        for view in self._views:
            view.disable(which)

    async def problems(self) -> list[str]:
        """Looks at each variable and file again, and mints nothing."""
        found = [line for view in list(self._views) for line in await view.problems()]
        return list(dict.fromkeys(found))

    def health(self) -> list[Health]:
        """For each name, the grant's that is doing worst."""
        rows = [row for view in self._views for row in view.health()]
        rows.sort(key=lambda row: WORST_FIRST.index(row.health), reverse=True)
        return list({row.name: row for row in rows}.values())
