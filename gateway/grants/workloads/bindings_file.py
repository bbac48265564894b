"""The workload bindings that are in force, kept up to date with their file."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path

from gateway.core.logs import event
from gateway.core.values import Limits
from gateway.core.watcher import follow
from gateway.grants.records import Record
from gateway.grants.workloads.bindings import WorkloadBindings
from gateway.grants.workloads.bindings_loader import load_bindings
from gateway.policy.load.errors import PolicyError, quoted
from gateway.policy.load.watcher import problems_of, watcher_of


class BindingsFile:
    """Raises PolicyError if it does not load at first. Unless `strict`, it then denies all."""

    def __init__(self, path: Path, limits: Limits, *, strict: bool = True) -> None:
        self.bindings = WorkloadBindings()
        self.in_sync = True
        self.loaded = self.rejected = 0
        self._watcher = watcher_of(path, load_bindings, limits)
        try:
            self.bindings = self._watcher.load()
        except PolicyError:
            if strict:
                raise
            self._watcher, self.in_sync = watcher_of(path, load_bindings, limits), False

    async def watch(self, record: Record, policies: Callable[[], Collection[str]]) -> None:
        """Until cancelled."""
        if self.in_sync:
            self._announce(record, policies())

        def apply(found: WorkloadBindings | Exception) -> None:
            if isinstance(found, Exception):
                self._reject(found, record)
            else:
                self.bindings, self.in_sync = found, True
                self.loaded += 1
                self._announce(record, policies())

        await follow(self._watcher.poll, apply)

    def _announce(self, record: Record, policies: Collection[str]) -> None:
        record("workloads_loaded", actor="file", digest=self.bindings.digest)
        event(logging.INFO, "workloads_loaded", digest=self.bindings.digest)
        # No error, since the policy's file may be about to arrive.
        for entry in self.bindings.entries:
            if entry.spec and entry.spec.policy not in policies:
                problem = f"{entry.place}: there is no policy {quoted(entry.spec.policy)}"
                event(logging.WARNING, "workloads_policy_missing", problem=problem)

    def _reject(self, error: Exception, record: Record) -> None:
        self.in_sync = False
        self.rejected += 1
        fields = {"digest": self.bindings.digest, "problems": problems_of(error)}
        record("workloads_rejected", actor="file", **fields)
        detail = "The last good version stays in force."
        event(logging.ERROR, "workloads_rejected", **fields, detail=detail)
