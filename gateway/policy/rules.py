"""The kinds of rule. Whatever lets a request out is strict; whatever keeps it in is generous."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from gateway.model import ApprovalNeeded, Denial, NeedsBody, Network, Quota
from gateway.policy.conditions import Condition, holds_generously, holds_strictly
from gateway.policy.hosts import HostPattern, HostSet
from gateway.policy.narrowing import Narrowing
from gateway.policy.parts import Origin
from gateway.policy.readings import Readings
from gateway.policy.recording import Recording
from gateway.policy.schema import AllowSpec, ApprovalSpec, DenySpec

type _Test[T] = Callable[[T, Readings], bool]


@dataclass(frozen=True, slots=True)
class Exemption:
    """An entry of `unless`."""

    hosts: HostSet | None
    conditions: tuple[Condition, ...]

    def strictly(self, readings: Readings) -> bool:
        if self.hosts is not None and not self.hosts.strictly(readings.request):
            return False
        return _applies(self.conditions, holds_strictly, (), Exemption.generously, readings)

    def generously(self, readings: Readings) -> bool:
        if self.hosts is not None and not self.hosts.generously(readings.request):
            return False
        return _applies(self.conditions, holds_generously, (), Exemption.strictly, readings)


def _applies(
    conditions: Iterable[Condition],
    holds: _Test[Condition],
    unless: Iterable[Exemption],
    exempts: _Test[Exemption],
    readings: Readings,
) -> bool:
    """Asks for the body only if nothing else settles it."""
    need = None
    for condition in conditions:
        try:
            if not holds(condition, readings):
                return False
        except NeedsBody as error:
            need = need or error
    for exemption in unless:
        try:
            if exempts(exemption, readings):
                return False
        except NeedsBody as error:
            need = need or error
    if need is not None:
        raise need
    return True


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    hosts: tuple[HostPattern, ...]
    conditions: tuple[Condition, ...]
    unless: tuple[Exemption, ...]

    def details(self, readings: Readings) -> dict[str, object]:
        """What its conditions see in the request, for the record. It asks for no body."""
        found: dict[str, object] = {}
        for group in (*(each.conditions for each in self.unless), self.conditions):
            for condition in group:
                if (details := getattr(condition, "details", None)) is not None:
                    with suppress(ValueError, NeedsBody, Denial):
                        found |= details(readings)
        return found


@dataclass(frozen=True, slots=True)
class AllowRule(Rule):
    origin: Origin[AllowSpec]
    credential: str | None
    anonymous: bool
    websocket: bool
    private: tuple[Network, ...]
    narrowing: Narrowing | None
    recording: Recording | None
    once: float | None
    quota: Quota | None

    def matches(self, readings: Readings) -> bool:
        """For a request to one of its hosts."""
        if readings.request.websocket and not self.websocket:
            return False
        return _applies(
            self.conditions, holds_strictly, self.unless, Exemption.generously, readings
        )

    def misses(self, readings: Readings) -> list[str]:
        """What the rule wants and the request lacks, but for the host. It asks for no body."""
        missed = []
        for condition in self.conditions:
            readings.doubt = None
            with suppress(NeedsBody, Denial):
                if not holds_strictly(condition, readings):
                    missed.append(_with_doubt(condition.wants, readings))
        if readings.request.websocket and not self.websocket:
            missed.append("a request that is no WebSocket upgrade (it lacks `websocket: true`)")
        for exemption in self.unless:
            readings.doubt = None
            with suppress(NeedsBody, Denial):
                if exemption.generously(readings):
                    wants = "a request that its `unless` does not cover"
                    return [*missed, _with_doubt(wants, readings)]
        return missed


def _with_doubt(wants: str, readings: Readings) -> str:
    return wants if readings.doubt is None else f"{wants} (this cannot be told: {readings.doubt})"


@dataclass(frozen=True, slots=True)
class RestrictingRule(Rule):
    def matches(self, readings: Readings) -> bool:
        """For a request to one of its hosts."""
        readings.doubt = None
        return _applies(
            self.conditions, holds_generously, self.unless, Exemption.strictly, readings
        )


@dataclass(frozen=True, slots=True)
class DenyRule(RestrictingRule):
    origin: Origin[DenySpec]
    message: str | None
    quiet: bool


@dataclass(frozen=True, slots=True)
class ApprovalRule(RestrictingRule):
    origin: Origin[ApprovalSpec]
    needed: ApprovalNeeded


type AnyRule = AllowRule | DenyRule | ApprovalRule
