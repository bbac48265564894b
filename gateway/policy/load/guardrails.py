"""The operator's policy over all others."""

from collections import ChainMap
from dataclasses import replace

from gateway.core.values import Limits
from gateway.policy.eval.guardrails import TenantGuardrails
from gateway.policy.load.allowed_sources import confined, endpoint_errors, source_errors
from gateway.policy.load.assembly import Assembly, Contents
from gateway.policy.load.errors import PolicyError, Problem
from gateway.policy.load.includes import Expansion
from gateway.policy.load.params import TENANT
from gateway.policy.load.substitution import Text
from gateway.policy.load.tests import tests_of


class Guardrails:
    """Raises PolicyError."""

    def __init__(self, expansion: Expansion, limits: Limits) -> None:
        self._assembly = Assembly(expansion, limits, is_guardrails=True)
        self.parts = parts = expansion.parts
        self.name = parts[0].name
        self.digest = expansion.digest
        self.files = expansion.files
        self.written = self._assembly.written
        self.quotas = self._assembly.quotas
        self.tests = tests_of(parts[0].file)
        # An empty list is present too, and permits nothing.
        self._has_ceiling = any(part.file.has("allow") for part in parts)
        self._has_sources = any(part.file.has("sources") for part in parts)

    def over(self, policy: Contents, tenant: str) -> tuple[TenantGuardrails, Contents]:
        """With the policy as it is under them. Raises PolicyError if it names what it may not."""
        problems: list[Problem] = []
        values = {}
        if TENANT.name in self._assembly.used:
            try:
                values[TENANT.name] = TENANT.accept(Text(tenant))
            except ValueError as error:
                raise PolicyError([self.parts[0].problem((), str(error))]) from None
        scopes = self._assembly.scopes(values, problems)
        if problems:
            raise PolicyError(problems)
        own = self._assembly.contents(scopes)
        permits, ceiling = own.permits if self._has_sources else None, self._has_ceiling
        for origin in policy.origins.values():
            problems += source_errors(origin, permits) if permits is not None else ()
            problems += endpoint_errors(origin, own.rules.in_order, permits, has_ceiling=ceiling)
        if problems:
            raise PolicyError(problems)
        credentials = {
            name: replace(each, source=confined(each.source, permits)) if permits else each
            for name, each in policy.credentials.items()
        }
        origins = ChainMap(policy.rule_origins, own.rule_origins)
        bounded = replace(policy, credentials=credentials, rule_origins=origins)
        return TenantGuardrails(own.rules, ceiling), bounded
