"""What a harness imports: the names in `__all__`, and the adapters. No other module is public.

It imports the standard library and nothing else. An adapter, such as `e2b`, turns a grant into a
sandbox provider's create call.
"""

from gateway.client.asynchronous import AsyncClient, AsyncGrant
from gateway.client.blocking import Client, Grant
from gateway.client.hosted import WayAround
from gateway.client.transport import GatewayError
from gateway.client.values import Approval, AuditEvent, AuditRow, GrantInfo

__all__ = [
    "Approval",
    "AsyncClient",
    "AsyncGrant",
    "AuditEvent",
    "AuditRow",
    "Client",
    "GatewayError",
    "Grant",
    "GrantInfo",
    "WayAround",
]
