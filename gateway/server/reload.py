"""Puts one sandbox's changed policy and guardrails in force, or says why it does not.

Guardrails that load always take effect. Under them goes the newest policy that fits them, or else
the one in force. If neither fits, nothing is allowed.
"""

import logging
from collections.abc import Awaitable, Callable

from gateway.core.logs import event
from gateway.core.watcher import follow
from gateway.grants.principal import Principal
from gateway.grants.records import Record
from gateway.policy.eval.policy import Policy
from gateway.policy.load.errors import PolicyError
from gateway.policy.load.guardrails import Guardrails
from gateway.policy.load.template import Template
from gateway.policy.load.watcher import Changes, PolicyWatcher, problems_of
from gateway.proxy.active_requests import ActiveRequests

_ACTOR = "file"
_UNFIT = (
    "this sandbox's policy does not fit the guardrails, so it allows nothing; see the gateway's log"
)

_log = logging.getLogger(__name__)


class Reloader:
    """`vet` may refuse a policy that loads, by raising PolicyError."""

    def __init__(
        self,
        watcher: PolicyWatcher,
        authority: Principal,
        traffic: ActiveRequests,
        record: Record,
        vet: Callable[[Policy], None],
    ) -> None:
        self.in_sync = True
        self.loaded = self.rejected = 0
        self._newest = self._in_force = watcher.template
        self._guardrails = watcher.guardrails
        self._policy_loads = self._guardrails_load = self._fits = True
        self._watcher = watcher
        self._authority = authority
        self._traffic = traffic
        self._record = record
        self._vet = vet

    def fields(self) -> dict[str, object]:
        """What names the policy in force."""
        policy = self._authority.policy
        return {"policy": policy.name, "policy_digest": policy.digest}

    def record_loaded(self) -> None:
        self._record("policy_loaded", actor=_ACTOR, grant=self._authority.grant.id, **self.fields())

    async def watch(self, on_loaded: Callable[[], Awaitable[None]]) -> None:
        async def apply(changes: Changes) -> None:
            loaded, errors = self._apply(changes)
            for error in errors:
                self._reject(error)
            if loaded:
                await on_loaded()
                event(logging.INFO, "policy_loaded", **self.fields())

        await follow(self._watcher.poll, apply)

    def _apply(self, changes: Changes) -> tuple[bool, list[Exception]]:
        """Whether anything new is in force, and what is wrong."""
        template, guardrails = changes
        errors = [each for each in changes if isinstance(each, Exception)]
        if template is not None:
            self._policy_loads = not isinstance(template, Exception)
        if guardrails is not None:
            self._guardrails_load = not isinstance(guardrails, Exception)
        candidates = []
        if isinstance(template, Template):
            self._newest = template
            candidates = [template]
        new_guardrails = False
        if isinstance(guardrails, Guardrails):
            self._guardrails, new_guardrails = guardrails, True
            candidates = list(dict.fromkeys([self._newest, self._in_force]))
        loaded = self._use_first(candidates, errors)
        if new_guardrails and not loaded:
            self._fits = False
            self._authority.allow_nothing(_UNFIT)
        if loaded or new_guardrails:
            self._traffic.reauthorize(self._authority)
        current = self._fits and self._in_force is self._newest
        self.in_sync = current and self._policy_loads and self._guardrails_load
        return loaded, errors

    def _use_first(self, templates: list[Template], errors: list[Exception]) -> bool:
        for template in templates:
            try:
                policy = self._watcher.bind(template, self._guardrails)
                self._vet(policy)
                self._authority.use(policy)
            except Exception as error:  # Not even a bug may keep the old guardrails in force.
                errors.append(error)
            else:
                self._in_force, self._fits = template, True
                self.loaded += 1
                self.record_loaded()
                return True
        return False

    def _reject(self, error: Exception) -> None:
        self.rejected += 1
        fields = self.fields() | {"problems": problems_of(error)}
        self._record("policy_rejected", actor=_ACTOR, grant=self._authority.grant.id, **fields)
        fields["detail"] = (
            "The last good policy stays in force."
            if self._fits
            else "Nothing is allowed until the policy fits the guardrails."
        )
        bug = None if isinstance(error, PolicyError) else error
        _log.error("policy_rejected", extra={"fields": fields}, exc_info=bug)
