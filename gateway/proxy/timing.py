"""The moments of one request, on the monotonic clock, and whose time lies between them."""

from dataclasses import dataclass, field
from time import monotonic


@dataclass(slots=True)
class Timing:
    """A moment that was never reached is None."""

    started: float = field(default_factory=monotonic)
    decided: float | None = None
    """The audit log has taken the decision, or failed to. Any approval lies before this."""
    upstream_started: float | None = None
    """Just before the dial, or before a pooled connection is taken."""
    upstream_answered: float | None = None
    """The head of the final response has come, or a tunnel is connected."""
    ended: float | None = None

    approval_wait: float = 0.0
    body_wait: float = 0.0
    """For as much of the sandbox's body as had to be read before the decision."""
    repeat_wait: float = 0.0
    """For `once` to say whether this is a repeat, which may take until the first is answered."""
    dns_wait: float = 0.0

    @property
    def added(self) -> float | None:
        """By how many seconds the gateway itself held back a request that it sent."""
        if self.upstream_started is None:
            return None
        others = self.approval_wait + self.body_wait + self.repeat_wait + self.dns_wait
        return max(0.0, self.upstream_started - self.started - others)

    @property
    def upstream(self) -> float | None:
        """The seconds that the upstream took to be found, to be reached and to answer."""
        if self.upstream_started is None or self.upstream_answered is None:
            return None
        return self.dns_wait + self.upstream_answered - self.upstream_started
