"""Keeps the parts of mitmproxy that its HTTP layers name, but never use here, from being loaded.

QUIC and the options file's YAML alone are a sixth of the time that a gateway takes to start.
"""

import sys
from types import ModuleType
from typing import NoReturn

_UNUSED = (
    "mitmproxy.certs",
    "mitmproxy.options",
    "mitmproxy.proxy.layers.dns",
    "mitmproxy.proxy.layers.http._http3",
    "mitmproxy.proxy.layers.http._upstream_proxy",
    "mitmproxy.proxy.layers.quic",
    "mitmproxy.proxy.layers.tls",
    "mitmproxy.proxy.layers.websocket",
)


class _Absent:
    """Good for an annotation or a base class, and for nothing else."""

    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(f"this part of mitmproxy is not loaded; see {__name__}")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent


def leave_out() -> None:
    """Has an effect only before mitmproxy is imported."""
    for name in _UNUSED:
        sys.modules.setdefault(name, _StandIn(name))
