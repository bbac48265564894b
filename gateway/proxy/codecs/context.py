"""The little that mitmproxy's HTTP layers need of its surroundings."""

from collections import deque
from types import SimpleNamespace
from typing import cast

from mitmproxy.connection import ConnectionState
from mitmproxy.proxy.context import Context

# Its header checks are off because they answer for themselves, quoting what they read.
# `core.http.fields` makes the same checks on both sides.
_OPTIONS = SimpleNamespace(
    validate_inbound_headers=False, normalize_outbound_headers=False, http2_ping_keepalive=0
)
_PEER = SimpleNamespace(state=ConnectionState.OPEN, peername=None)
# Each layer adds itself to `layers`, which would be a cycle if this kept it.
_CONTEXT = SimpleNamespace(client=_PEER, server=_PEER, options=_OPTIONS, layers=deque(maxlen=0))


def bare_context() -> Context:
    return cast(Context, _CONTEXT)
