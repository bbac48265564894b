"""Every metric and every series that there can be. The names are a public interface.

All label values are listed here, so neither a sandbox nor a policy can add a series.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

from gateway.core.errors import Reason
from gateway.credentials.fetches import KINDS
from gateway.grants.approvals.answers import STEPS

type Series = tuple[str, ...]
"""A family's name, and then its labels' values. A histogram has each bucket's bound, and `sum`."""
type Figures = dict[Series, float]

SLOW = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0)
QUICK = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


@dataclass(frozen=True, slots=True)
class Family:
    kind: Literal["counter", "gauge", "histogram"]
    name: str
    """Without `gateway_`."""
    text: str
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    bounds: tuple[float, ...] = ()
    join: Callable[[Iterable[float]], float] = sum
    """Makes one figure of each worker's."""

    def series(self) -> list[Series]:
        if self.kind == "histogram":
            return [(self.name, cell) for cell in (*map(str, self.bounds), "+Inf", "sum")]
        return [(self.name, *values) for values in product(*self.labels.values())]


REQUESTS = Family(
    "counter",
    "requests_total",
    "Requests and tunnels that have ended.",
    {"decision": ("allow", "deny", "report"), "reason": tuple(each.value for each in Reason)},
)
DURATION = Family(
    "histogram",
    "request_duration_seconds",
    "From the start to the end of each request that the policy allowed.",
    bounds=SLOW,
)
ADDED = Family(
    "histogram",
    "added_latency_seconds",
    "How long the gateway itself held back each request that it sent.",
    bounds=QUICK,
)
UPSTREAM = Family(
    "histogram",
    "upstream_duration_seconds",
    "The lookup, the dial and the wait for the head of each upstream's answer.",
    bounds=SLOW,
)
FAMILIES = (
    REQUESTS,
    DURATION,
    ADDED,
    UPSTREAM,
    Family(
        "counter",
        "transferred_bytes_total",
        "Bytes of bodies and tunnels that have ended. Up is from the sandbox.",
        {"direction": ("up", "down")},
    ),
    Family("counter", "redactions_total", "Secrets masked in responses."),
    Family(
        "counter",
        "credential_fetches_total",
        "Reads of a secret's variable or file, and calls to the service that gives it.",
        {"source": KINDS, "result": ("ok", "failed")},
    ),
    Family("counter", "approvals_total", "Steps in the lives of approvals.", {"event": STEPS}),
    Family(
        "counter",
        "policy_reloads_total",
        "Changes to the policy file since the start.",
        {"result": ("ok", "failed")},
        join=max,  # Every worker sees each change.
    ),
    Family(
        "counter",
        "log_lines_dropped_total",
        "Log lines dropped because standard error was not read.",
    ),
    Family("counter", "cpu_seconds_total", "Processor time that the workers have used."),
    Family("counter", "worker_deaths_total", "Workers that ended without being told to."),
    Family("gauge", "workers", "Processes now serving."),
    Family("gauge", "open_requests", "Requests and tunnels now open."),
    Family("gauge", "open_connections", "Connections from sandboxes now open."),
    Family("gauge", "requests_awaiting_approval", "Requests now waiting for a person's answer."),
    Family("gauge", "draining", "1 once the gateway has been told to stop.", join=max),
    Family("gauge", "audit_healthy", "1 while the audit log can be written.", join=min),
    Family("gauge", "audit_lag_seconds", "The age of the oldest event not yet stored.", join=max),
    Family(
        "gauge", "store_used_ratio", "How full the database is. At 1, all is refused.", join=max
    ),
    Family("gauge", "policy_in_sync", "1 while the policy on disk is in force.", join=min),
    Family("gauge", "ca_expiry_timestamp_seconds", "When the CA's chain expires.", join=min),
)
